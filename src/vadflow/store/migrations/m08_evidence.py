"""Migration 8: add the table of intervals that are marked real, and of their saved clips."""

import sqlite3


def migrate(connection: sqlite3.Connection) -> None:
    # It has no foreign key, because its rows outlive their videos.
    connection.execute(
        """
        CREATE TABLE evidence (
            id TEXT PRIMARY KEY, video TEXT, video_state TEXT, verdict_keys TEXT,
            is_settled INTEGER, is_saved INTEGER, error TEXT, clips TEXT, interval TEXT)
        """
    )
    connection.execute(
        "CREATE INDEX evidence_by_state "
        "ON evidence (is_saved, is_settled, video, video_state, verdict_keys)"
    )

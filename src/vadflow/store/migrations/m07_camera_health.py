"""Migration 7: add the state from which a watch tells that a camera is offline."""

import sqlite3


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute(
        """
        CREATE TABLE camera_health (
            camera TEXT PRIMARY KEY, video_number INTEGER, source_key TEXT, arrival_time REAL,
            change_time REAL, end_timestamp REAL, paced_arrival_count INTEGER, is_live INTEGER,
            is_offline INTEGER, silent_seconds REAL, max_silent_seconds REAL, past_silences TEXT)
        """
    )

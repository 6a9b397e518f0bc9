"""Migration 2: split each video's `recording` JSON into metadata, thresholds and curves."""

import json
import sqlite3

from vadflow.store.migrations.helpers import rename_keys


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute(
        """
        CREATE TABLE video_summaries (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE,
            metadata TEXT, thresholds TEXT, curves TEXT)
        """
    )
    metadata_keys = {
        "partial": "is_partial",
        "time": "start_time",
        "content": "content_hash",
        "playable": "is_browser_playable",
    }
    for video, text in connection.execute("SELECT video, recording FROM contents"):
        metadata = rename_keys(json.loads(text), metadata_keys)
        old_curves = metadata.pop("curves")
        del metadata["label"], metadata["truth"]  # Always empty in a history.
        thresholds = {query: curve["threshold"] for query, curve in old_curves.items()}
        curves = {
            query: [curve["low"], curve["top"], curve["levels"]]
            for query, curve in old_curves.items()
        }
        connection.execute(
            "INSERT INTO video_summaries VALUES (?, ?, ?, ?)",
            (video, json.dumps(metadata), json.dumps(thresholds), json.dumps(curves)),
        )
    connection.execute("ALTER TABLE contents DROP COLUMN recording")

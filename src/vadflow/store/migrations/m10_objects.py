"""Migration 10: store visits, the objects for search and feedback, and score peaks."""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE activity_logs (
            camera TEXT, has_clock INTEGER, latest_hash TEXT, arrays BLOB,
            PRIMARY KEY (camera, has_clock));
        ALTER TABLE background_samples ADD COLUMN object_features BLOB;
        CREATE TABLE search_objects (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE, arrays BLOB);
        CREATE TABLE score_peaks (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE, baseline TEXT,
            end_seconds REAL, duration REAL, peaks TEXT);
        CREATE INDEX peaks_by_position ON score_peaks (baseline, end_seconds);
        CREATE INDEX nonempty_peaks ON score_peaks (baseline) WHERE peaks != '[]'
        """,
    )

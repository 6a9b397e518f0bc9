"""Migration 15: add the index of vadflow's own segments, and the state of retention."""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE segment_cameras (
            directory TEXT PRIMARY KEY, camera TEXT, size_bytes INTEGER DEFAULT 0);
        CREATE TABLE segments (
            id INTEGER PRIMARY KEY, name TEXT UNIQUE, directory TEXT, size_bytes INTEGER);
        CREATE TABLE deleted_segments (name TEXT PRIMARY KEY, prune_seconds REAL) WITHOUT ROWID;
        CREATE INDEX deleted_segments_by_time ON deleted_segments (prune_seconds);
        CREATE TABLE retention_state (id INTEGER PRIMARY KEY, state TEXT)
        """,
    )
    for operation, sign, row in ("insert", "+", "NEW"), ("delete", "-", "OLD"):
        connection.execute(
            f"CREATE TRIGGER sum_segment_sizes_on_{operation} AFTER {operation} ON segments BEGIN "
            f"UPDATE segment_cameras SET size_bytes = size_bytes {sign} {row}.size_bytes "
            f"WHERE directory = {row}.directory; END"
        )

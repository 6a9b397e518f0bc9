"""Migration 6: add the index of a watched directory, which is also the queue of files to score."""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements

INCREMENT_COUNT = """
    INSERT INTO skipped_file_counts SELECT NEW.reason, 1 WHERE NEW.status = 'skipped'
    ON CONFLICT DO UPDATE SET file_count = file_count + 1;
"""
DECREMENT_COUNT = """
    UPDATE skipped_file_counts SET file_count = file_count - 1
    WHERE reason = OLD.reason AND OLD.status = 'skipped';
"""


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE watched_directories (
            path BLOB PRIMARY KEY, stat_signature TEXT, first_listed_time REAL, is_settled INTEGER,
            subdirectories BLOB);
        CREATE TABLE watched_files (
            directory BLOB, name BLOB, stat_signature TEXT, change_time REAL, status TEXT,
            reason TEXT, sort_time REAL, attempt_count INTEGER, due_time REAL,
            PRIMARY KEY (directory, name));
        CREATE INDEX files_by_change ON watched_files (change_time);
        CREATE INDEX queued_files ON watched_files (sort_time, directory, name, due_time, status)
            WHERE due_time NOT NULL;
        CREATE INDEX failed_files ON watched_files (change_time) WHERE attempt_count > 0;
        CREATE TABLE skipped_file_counts (reason TEXT PRIMARY KEY, file_count INTEGER)
        """,
    )
    triggers = {
        "insert": INCREMENT_COUNT,
        "update": DECREMENT_COUNT + INCREMENT_COUNT,
        "delete": DECREMENT_COUNT,
    }
    for operation, statements in triggers.items():
        connection.execute(
            f"CREATE TRIGGER count_skipped_files_on_{operation} AFTER {operation} "
            f"ON watched_files BEGIN {statements} END"
        )

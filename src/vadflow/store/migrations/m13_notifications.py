"""Migration 13: add the tables behind `--notify` and `--digest`."""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE collected_events (
            number INTEGER PRIMARY KEY AUTOINCREMENT, event_id TEXT UNIQUE, camera TEXT,
            collect_time REAL, event_time REAL, incident INTEGER, state TEXT);
        CREATE INDEX collected_by_camera ON collected_events (camera);
        CREATE INDEX collected_by_incident ON collected_events (incident);
        CREATE INDEX collected_by_state ON collected_events (state, camera, event_time);
        CREATE TABLE queued_messages (
            number INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT, content TEXT);
        CREATE INDEX messages_by_target ON queued_messages (target);
        CREATE TABLE notification_state (name TEXT PRIMARY KEY, value TEXT)
        """,
    )

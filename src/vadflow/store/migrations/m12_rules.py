"""Migration 12: add the state of rule evaluation, and the zones of the cameras file."""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE rule_states (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE, state TEXT);
        CREATE TABLE configured_zones (camera TEXT, name TEXT, polygon TEXT, rules TEXT);
        CREATE INDEX rule_events_by_camera ON candidates (event ->> 'camera', event ->> 'label')
            WHERE query = ' rule';
        DROP INDEX events_by_end;
        CREATE INDEX events_by_end ON candidates (event ->> 'end')
            WHERE query NOT IN (' status', ' rule')
        """,
    )

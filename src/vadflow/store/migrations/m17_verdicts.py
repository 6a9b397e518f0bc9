"""Migration 17: add the table of the events that exist only because of a real verdict."""

import sqlite3


def migrate(connection: sqlite3.Connection) -> None:
    # It has no foreign key, because a scan replaces the candidates and reuses their ids.
    connection.execute("CREATE TABLE verdict_events (event_id TEXT PRIMARY KEY)")

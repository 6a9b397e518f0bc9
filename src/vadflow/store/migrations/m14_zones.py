"""Migration 14: store the zones that are drawn in the review app."""

import sqlite3


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute(
        "CREATE TABLE zones (camera TEXT, name TEXT, polygon TEXT, PRIMARY KEY (camera, name))"
    )

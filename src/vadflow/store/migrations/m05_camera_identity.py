"""Migration 5: move each camera's signature to a table that also has its sources.

The signature becomes the camera's first view. Revision 0 marks a camera whose sources have yet to
be derived from its videos.
"""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE camera_identities (
            name TEXT PRIMARY KEY, revision INTEGER, view_count INTEGER, sources TEXT, views BLOB);
        INSERT INTO camera_identities
            SELECT name, 0, 1, '[]', signature FROM cameras WHERE signature NOT NULL ORDER BY rowid;
        ALTER TABLE cameras DROP COLUMN signature
        """,
    )

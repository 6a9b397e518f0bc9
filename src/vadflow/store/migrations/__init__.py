"""The numbered migrations of history.sqlite. `PRAGMA user_version` counts those applied.

A new database runs all of them. A released migration never changes, and uses no other module's
serializers, since those follow the latest format.
"""

import sqlite3
from collections.abc import Callable

from vadflow.store.migrations import (
    m01_initial_schema,
    m02_video_summaries,
    m03_standard_names,
    m04_recordings,
    m05_camera_identity,
    m06_file_states,
    m07_camera_health,
    m08_evidence,
    m09_overview,
    m10_objects,
    m11_streams,
    m12_rules,
    m13_notifications,
    m14_zones,
    m15_retention,
    m16_review,
    m17_verdicts,
)

MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {
    1: m01_initial_schema.migrate,
    2: m02_video_summaries.migrate,
    3: m03_standard_names.migrate,
    4: m04_recordings.migrate,
    5: m05_camera_identity.migrate,
    6: m06_file_states.migrate,
    7: m07_camera_health.migrate,
    8: m08_evidence.migrate,
    9: m09_overview.migrate,
    10: m10_objects.migrate,
    11: m11_streams.migrate,
    12: m12_rules.migrate,
    13: m13_notifications.migrate,
    14: m14_zones.migrate,
    15: m15_retention.migrate,
    16: m16_review.migrate,
    17: m17_verdicts.migrate,
}
FORMAT_VERSION = max(MIGRATIONS)


def read_format_version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def apply_migrations(connection: sqlite3.Connection) -> None:
    """Apply the missing migrations in one transaction, so that a crash leaves the old format."""
    connection.execute("BEGIN IMMEDIATE")
    # Read under the write lock, since another process may have migrated in the meantime.
    for version in range(read_format_version(connection) + 1, FORMAT_VERSION + 1):
        MIGRATIONS[version](connection)
        connection.execute(f"PRAGMA user_version = {version}")
    connection.execute("COMMIT")

"""The `activity_logs` table: when each camera recorded, and when it saw people and vehicles."""

from typing import NamedTuple

from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.tracking.activity_log import ActivityLog


class StoredLog(NamedTuple):
    """A camera's log. Without a clock, time 0 is the start of the video with `latest_hash`."""

    log: ActivityLog
    latest_hash: str


class ActivityLogRepository:
    """Reads and writes two logs per camera: of its videos with a clock, and of those without."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_log(self, camera: str, has_clock: bool) -> StoredLog:
        """Return an empty log if none is stored."""
        row = self._database.fetch_one(
            "SELECT arrays, latest_hash FROM activity_logs WHERE camera = ? AND has_clock = ?",
            camera,
            has_clock,
        )
        if row is None:
            return StoredLog(ActivityLog(), "")
        return StoredLog(ActivityLog(serialization.deserialize_arrays(row[0])), row[1])

    def set_log(self, camera: str, has_clock: bool, stored: StoredLog) -> None:
        """Store the latest days of the log, which bounds the cost of a watch's update."""
        data = serialization.serialize_arrays(stored.log.select_latest_days().intervals)
        self._database.execute(
            "REPLACE INTO activity_logs VALUES (?, ?, ?, ?)",
            camera,
            has_clock,
            stored.latest_hash,
            data,
        )

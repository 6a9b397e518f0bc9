"""The state of each live camera, its reported outage, and the time of the watch's last poll."""

from collections.abc import Iterable
from typing import NamedTuple

from vadflow.store.database import Database


class StreamState(NamedTuple):
    """A live camera's connection, as the watch last stored it.

    Attributes:
        reason: Why the camera is not connected, as a clause without secrets. Otherwise "".
        last_packet_time: The POSIX time of its last video packet, or None if it never sent one.
    """

    camera: str
    is_connected: bool
    reason: str
    last_packet_time: float | None


class ReportedOutage(NamedTuple):
    """An outage that has its "camera offline" event, and no "camera online" event yet.

    `video_number` is that of the latest video that was stored before the event.
    """

    offline_time: float
    video_number: int


class StreamRepository:
    """Reads and writes what a watch publishes about itself and its live cameras."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_states(self) -> list[StreamState]:
        """Return the cameras of the latest watch, by name. A directory's watch has none."""
        rows = self._database.fetch_all("SELECT * FROM streams ORDER BY camera")
        return [
            StreamState(camera, bool(is_connected), *rest) for camera, is_connected, *rest in rows
        ]

    def replace_states(self, states: Iterable[StreamState]) -> None:
        with self._database.begin_write():
            self._database.execute("DELETE FROM streams")
            self._database.execute_many("INSERT INTO streams VALUES (?, ?, ?, ?)", states)

    def get_outages(self) -> dict[str, ReportedOutage]:
        rows = self._database.fetch_all("SELECT * FROM stream_outages")
        return {camera: ReportedOutage(*values) for camera, *values in rows}

    def add_outage(self, camera: str, offline_time: float) -> None:
        statement = "REPLACE INTO stream_outages SELECT ?, ?, max(number) FROM videos"
        self._database.execute(statement, camera, offline_time)

    def remove_outage(self, camera: str) -> None:
        self._database.execute("DELETE FROM stream_outages WHERE camera = ?", camera)

    def get_last_poll_time(self) -> float | None:
        """Return the POSIX time at which a watch last polled or stored a video, if one ever did."""
        row = self._database.fetch_one("SELECT poll_time FROM watch_polls")
        return row[0] if row else None

    def set_last_poll_time(self, poll_time: float) -> None:
        self._database.execute("REPLACE INTO watch_polls VALUES (1, ?)", poll_time)

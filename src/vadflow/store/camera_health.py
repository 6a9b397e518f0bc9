"""The `camera_health` table: when each camera last wrote, and how long it may stay silent."""

import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, fields
from typing import NamedTuple

from vadflow.store.database import Database

SELECT_VIDEOS = (
    "SELECT number, name, videos.camera, stat_signature, start_timestamp, length_seconds "
    "FROM videos JOIN video_positions ON video = number"
)


class VideoTiming(NamedTuple):
    """A stored video's position in time. `start_timestamp` is None if its time is unknown."""

    number: int
    name: str
    camera: str
    stat_signature: str
    start_timestamp: float | None
    length_seconds: float

    @property
    def end_timestamp(self) -> float | None:
        return None if self.start_timestamp is None else self.start_timestamp + self.length_seconds


@dataclass
class CameraHealth:
    """What a watch has observed of one camera. Times are on the watch's clock.

    Attributes:
        video_number: The number of the camera's last video, which was found at `arrival_time`.
            `source_key`, `change_time` and `end_timestamp` describe that video too.
        paced_arrival_count: How many videos in a row have arrived at about the rate of recording.
        is_live: Whether the camera has been seen recording. An archive's cameras have not.
        silent_seconds: How long the watch has observed no new footage.
        max_silent_seconds: The silence after which the camera is offline, if computed yet.
        past_silences: The end time and the length of the longest recent silences.
    """

    camera: str
    video_number: int = 0
    source_key: str = ""
    arrival_time: float | None = None
    change_time: float | None = None
    end_timestamp: float | None = None
    paced_arrival_count: int = 0
    is_live: bool = False
    is_offline: bool = False
    silent_seconds: float = 0
    max_silent_seconds: float | None = None
    past_silences: list[list[float]] = field(default_factory=list)


class RecordingPattern(NamedTuple):
    """The number and the maximum length of a camera's videos, and the gaps between them."""

    video_count: int
    max_length_seconds: float
    gap_seconds: list[float]


COLUMN_NAMES = [item.name for item in fields(CameraHealth)]


class CameraHealthRepository:
    """Reads and writes camera health, and reads the video times that it is derived from."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_cameras(self) -> dict[str, CameraHealth]:
        rows = self._database.fetch_all(f"SELECT {', '.join(COLUMN_NAMES)} FROM camera_health")
        return {row[0]: CameraHealth(*(*row[:-1], json.loads(row[-1]))) for row in rows}

    def set_camera(self, health: CameraHealth) -> None:
        placeholders = ", ".join("?" for _ in COLUMN_NAMES)
        self._database.execute(
            f"REPLACE INTO camera_health ({', '.join(COLUMN_NAMES)}) VALUES ({placeholders})",
            *astuple(health)[:-1],
            json.dumps(health.past_silences),
        )

    def iter_videos_after(self, number: int) -> Iterator[VideoTiming]:
        """Yield the videos that were inserted after the one with `number`, in that order."""
        with self._database.begin_read() as connection:
            query = f"{SELECT_VIDEOS} WHERE number > ? ORDER BY number"
            yield from map(VideoTiming._make, connection.execute(query, (number,)))

    def list_camera_videos_after(self, camera: str, number: int) -> list[VideoTiming]:
        """Return a camera's videos that were inserted after the one with `number`, in order."""
        query = f"{SELECT_VIDEOS} WHERE videos.camera = ? AND number > ? ORDER BY number"
        return list(map(VideoTiming._make, self._database.fetch_all(query, camera, number)))

    def find_last_video(self, health: CameraHealth) -> VideoTiming | None:
        """Return the video `health.video_number` or, if that was replaced, the camera's newest."""
        row = self._database.fetch_one(
            f"{SELECT_VIDEOS} WHERE number = ?", health.video_number
        ) or self._database.fetch_one(
            f"{SELECT_VIDEOS} WHERE videos.camera = ? ORDER BY number DESC LIMIT 1", health.camera
        )
        return VideoTiming._make(row) if row else None

    def get_recording_pattern(
        self, camera: str, start_timestamp: float, end_timestamp: float, min_gap_seconds: float
    ) -> RecordingPattern:
        """Describe the camera's videos that start between two timestamps."""
        count, max_length, gaps = self._database.fetch_one(
            "SELECT count(*), max(length_seconds), json_group_array(gap) FILTER (WHERE gap >= ?) "
            "FROM (SELECT length_seconds, start_timestamp - lag(start_timestamp + length_seconds) "
            "OVER (ORDER BY start_timestamp) AS gap FROM video_positions "
            "WHERE camera = ? AND start_timestamp BETWEEN ? AND ?)",
            min_gap_seconds,
            camera,
            start_timestamp,
            end_timestamp,
        )
        return RecordingPattern(count, max_length or 0, json.loads(gaps))

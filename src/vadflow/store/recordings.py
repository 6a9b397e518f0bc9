"""The `video_positions` table: which videos form a recording, and where each lies in it."""

from vadflow.cameras.continuity import to_timestamp
from vadflow.core.tracks import Offset
from vadflow.store.database import Database
from vadflow.store.records import VideoPosition
from vadflow.video.metadata import VideoMetadata

SELECT_POSITIONS = (
    "SELECT name, recording, offset_seconds, offset_frames, offset_snippets, length_seconds, "
    "length_frames, length_snippets FROM video_positions JOIN videos ON video = number"
)
TIME_TOLERANCE_SECONDS = 0.002  # Event times are rounded to milliseconds.


class RecordingRepository:
    """Reads and writes positions, by video name. No query's cost depends on the history's size."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_position(self, name: str) -> VideoPosition | None:
        return self._find_positions("WHERE name = ?", name).get(name)

    def find_videos(self, recording: str, start: float, end: float) -> dict[str, VideoPosition]:
        """Return the videos that overlap an interval in seconds of `recording`, in time order."""
        start += TIME_TOLERANCE_SECONDS
        return self._find_positions(
            "WHERE recording = ?1 AND offset_seconds >= coalesce((SELECT max(offset_seconds) "
            "FROM video_positions WHERE recording = ?1 AND offset_seconds <= ?2), ?2) "
            "AND offset_seconds < ?3 AND offset_seconds + length_seconds > ?2 "
            "ORDER BY offset_seconds",
            recording,
            start,
            end - TIME_TOLERANCE_SECONDS,
        )

    def find_videos_around(self, name: str, start: float, end: float) -> dict[str, float]:
        """Return the videos that overlap an interval in seconds of the video `name`, in order.

        `start` may be negative, and `end` may pass the video's length. Each value is the time at
        which that video starts, also in seconds of `name`.
        """
        with self._database.begin_read():
            position = self.get_position(name)
            if position is None:
                return {}
            origin = position.offset.seconds
            videos = self.find_videos(position.recording, origin + start, origin + end)
        return {other: item.offset.seconds - origin for other, item in videos.items()}

    def find_videos_by_start_time(
        self, camera: str, min_timestamp: float, max_timestamp: float
    ) -> dict[str, VideoPosition]:
        """Return a camera's videos that start in a range of `to_timestamp` values, in order."""
        return self._find_positions(
            "WHERE video_positions.camera = ? AND start_timestamp BETWEEN ? AND ? "
            "ORDER BY start_timestamp",
            camera,
            min_timestamp,
            max_timestamp,
        )

    def find_videos_by_end_time(
        self, camera: str, min_timestamp: float, max_timestamp: float
    ) -> dict[str, VideoPosition]:
        """Return a camera's videos that end in a range of `to_timestamp` values, in order."""
        return self._find_positions(
            "WHERE video_positions.camera = ? AND start_timestamp + length_seconds BETWEEN ? AND ? "
            "ORDER BY start_timestamp + length_seconds",
            camera,
            min_timestamp,
            max_timestamp,
        )

    def measure_offset(self, name: str, other_name: str) -> Offset:
        """Return the distance from the start of one video to that of another in its recording."""
        position, other_position = self.get_position(name), self.get_position(other_name)
        if position is None or other_position is None:
            return Offset(0, 0, 0)
        return other_position.offset - position.offset

    def has_video_after(self, camera: str, min_timestamp: float) -> bool:
        """Return whether a camera has a video that starts after a `to_timestamp` value."""
        query = "SELECT 1 FROM video_positions WHERE camera = ? AND start_timestamp > ? LIMIT 1"
        return bool(self._database.fetch_one(query, camera, min_timestamp))

    def set_position(self, name: str, position: VideoPosition, metadata: VideoMetadata) -> None:
        offset, length = position.offset, position.length
        self._database.execute(
            "REPLACE INTO video_positions SELECT number, ?, ?, ?, ?, ?, ?, ?, ?, ? "
            "FROM videos WHERE name = ?",
            metadata.camera,
            to_timestamp(metadata.start_time),
            position.recording,
            *(offset.seconds, offset.frames, offset.snippets),
            *(length.seconds, length.frames, length.snippets),
            name,
        )

    def move_videos(self, first: VideoPosition, recording: str, offset: Offset) -> None:
        """Move the video at `first` to `offset` in `recording`, with all videos that follow it."""
        shift = offset - first.offset
        if recording == first.recording and not shift.frames:
            return
        self._database.execute(
            "UPDATE video_positions SET recording = ?, offset_seconds = offset_seconds + ?, "
            "offset_frames = offset_frames + ?, offset_snippets = offset_snippets + ? "
            "WHERE recording = ? AND offset_seconds >= ?",
            recording,
            *(shift.seconds, shift.frames, shift.snippets),
            first.recording,
            first.offset.seconds,
        )

    def detach_earlier_videos(self, position: VideoPosition, recording: str) -> None:
        """Move the videos before `position` to the new `recording`, at the same offsets."""
        self._database.execute(
            "UPDATE video_positions SET recording = ? WHERE recording = ? AND offset_seconds < ?",
            recording,
            position.recording,
            position.offset.seconds,
        )

    def _find_positions(self, clause: str, *parameters: object) -> dict[str, VideoPosition]:
        rows = self._database.fetch_all(f"{SELECT_POSITIONS} {clause}", *parameters)
        return {
            name: VideoPosition(recording, Offset(*values[:3]), Offset(*values[3:]))
            for name, recording, *values in rows
        }

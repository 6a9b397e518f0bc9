"""The `recording_parts` table: a summary of each recording, at most an hour at a time.

A month of four cameras in 10 s files has a million videos, but only 2,880 parts. Triggers record
in `stale_parts` which summaries a write has outdated, and `update_stale_parts` recomputes those.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from vadflow.cameras.continuity import to_timestamp
from vadflow.core.tracks import Offset
from vadflow.events.score_curve import ScoreCurve, join_curves
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.records import VideoPosition
from vadflow.video.metadata import VideoMetadata

PART_SECONDS = 3600  # The triggers have this value too, so changing it needs a migration.
# After each new file, the app and the report read the same rows again, and few have changed.
MAX_CACHED_ROWS = 10_000
PART_COLUMNS = (
    "recording, hour, name, last_name, video_count, first_number, start_seconds, end_seconds, "
    "clock_seconds, metadata, thresholds, curves"
)
VIDEO_COLUMNS = (
    "name, metadata, recording, offset_seconds, offset_frames, offset_snippets, length_seconds, "
    "length_frames, length_snippets"
)
VIDEO_TABLES = (
    "videos JOIN video_positions ON video_positions.video = number "
    "JOIN video_summaries ON video_summaries.video = number"
)
START_TIME = "metadata ->> 'start_time'"  # Parts have an index on this expression.
# The range lets SQLite use its index, and the cast truncates as `PositionedVideo.part_key` does.
PART_CONDITION = (
    f"recording = ?1 AND offset_seconds > (?2 - (?2 <= 0)) * {PART_SECONDS} - 1 "
    f"AND offset_seconds < (?2 + 1) * {PART_SECONDS} "
    f"AND CAST(offset_seconds / {PART_SECONDS} AS INTEGER) = ?2"
)


class PartKey(NamedTuple):
    """Identifies the videos that start in one hour of a recording, counted from its start."""

    recording: str
    hour: int


class DateRange(NamedTuple):
    """An inclusive range of dates by the cameras' clocks. None leaves a side open."""

    first: date | None = None
    last: date | None = None

    @property
    def time_bounds(self) -> tuple[str, str]:
        """Strings between which the ISO 8601 times of the range sort, and no empty string does."""
        return str(self.first or date.min), f"{self.last or date.max}U"

    @property
    def part_start_bounds(self) -> tuple[str, str]:
        """`time_bounds`, with the day before, on which a part that passes midnight starts."""
        first = self.first - timedelta(1) if self.first and self.first > date.min else None
        return DateRange(first, self.last).time_bounds

    def may_overlap(self, part_start_time: str) -> bool:
        lower, upper = self.part_start_bounds
        return not part_start_time or lower <= part_start_time <= upper


class PositionedVideo(NamedTuple):
    """A stored video's metadata and position, without its source and its curves."""

    name: str
    metadata: VideoMetadata
    position: VideoPosition

    @property
    def part_key(self) -> PartKey:
        return PartKey(self.position.recording, int(self.position.offset.seconds / PART_SECONDS))


@dataclass(frozen=True)
class PartSummary:
    """Consecutive videos, summarized as if they were one file. A loose clip is a part by itself.

    Attributes:
        name: The first video's name, and `last_name` the last one's.
        first_number: The lowest number of the videos, which orders parts by insertion.
        start: The start in seconds of the recording, and `end` the end.
        clock_seconds: The length by the recorder's clock, which includes the short pauses
            between files that `start` and `end` omit.
        metadata: The first video's, but with the duration, gaps and flags of all.
        thresholds: The last video's.
    """

    key: PartKey
    name: str
    last_name: str
    video_count: int
    first_number: int
    start: float
    end: float
    clock_seconds: float
    metadata: VideoMetadata
    thresholds: dict[str, float]
    curves: dict[str, ScoreCurve]


class HistoryTotals(NamedTuple):
    """Aggregates of all stored videos. `duration` is in seconds."""

    cameras: list[str]
    part_count: int
    video_count: int
    duration: float
    has_partial_video: bool
    has_assumed_fps: bool


class OverviewRepository:
    """Reads parts and their videos. Only `list_video_names` reads all videos."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def update_stale_parts(self) -> None:
        """Summarize each part in which a video was added, rescored, renamed, moved or removed."""
        if not self._database.fetch_one("SELECT 1 FROM stale_parts"):
            return
        with self._database.begin_write():
            for row in self._database.fetch_all("SELECT recording, hour FROM stale_parts"):
                self._write_part(PartKey(*row))
            self._database.execute("DELETE FROM stale_parts")

    def get_totals(self) -> HistoryTotals:
        rows = self._database.fetch_all(
            "SELECT camera, count(*), sum(video_count), sum(duration), max(is_partial), "
            "max(is_fps_assumed) FROM recording_parts GROUP BY camera"
        )
        part_count, video_count, duration, partial_count, assumed_count = (
            sum(row[column] for row in rows) for column in range(1, 6)
        )
        cameras = [row[0] for row in rows]
        return HistoryTotals(
            cameras, part_count, video_count, duration, bool(partial_count), bool(assumed_count)
        )

    def get_latest_parts(self, max_count: int) -> list[PartSummary]:
        """Return the parts that most recently received a video, the latest first."""
        return self._find_parts("ORDER BY last_number DESC LIMIT ?", max_count)

    def find_latest_parts_in_range(self, dates: DateRange, max_count: int) -> list[PartSummary]:
        """Like `get_latest_parts`, for those that may overlap `dates` or have no date."""
        return self._find_parts(
            "WHERE rowid IN (SELECT rowid FROM recording_parts "
            f"WHERE {START_TIME} BETWEEN ? AND ? OR {START_TIME} = '' "
            "ORDER BY +last_number DESC LIMIT ?)",
            *dates.part_start_bounds,
            max_count,
        )

    def get_date_range(self) -> DateRange:
        """Return the dates on which the first and the last dated part start."""
        times = self._database.fetch_one(
            f"SELECT (SELECT min({START_TIME}) FROM recording_parts WHERE {START_TIME} > ''), "
            f"(SELECT max({START_TIME}) FROM recording_parts)"
        )
        return DateRange(*(datetime.fromisoformat(time).date() if time else None for time in times))

    def get_parts(self, keys: Iterable[PartKey]) -> list[PartSummary]:
        """Return those of `keys` that exist."""
        return self._find_parts(
            "WHERE (recording, hour) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))",
            json.dumps(list(keys)),
        )

    def find_parts(self, recording: str, start: float, end: float) -> list[PartSummary]:
        """Return the parts that overlap an interval in seconds of `recording`."""
        return self._find_parts(
            "WHERE recording = ?1 AND hour BETWEEN coalesce((SELECT max(hour) FROM recording_parts "
            "WHERE recording = ?1 AND hour < ?2), ?2) AND ?3 "
            "AND end_seconds > ?4 AND start_seconds < ?5",
            recording,
            *(int(seconds / PART_SECONDS) for seconds in (start, end)),
            start,
            end,
        )

    def get_videos(self, names: Iterable[str]) -> dict[str, PositionedVideo]:
        """Return those of `names` that are stored."""
        condition = "name IN (SELECT value FROM json_each(?))"
        return {video.name: video for video in self._find_videos(condition, json.dumps([*names]))}

    def get_part_videos(self, key: PartKey) -> list[PositionedVideo]:
        """Return a part's videos in time order."""
        return self._find_videos(f"{PART_CONDITION} ORDER BY offset_seconds", *key)

    def find_videos(self, recording: str, start: float, end: float) -> list[PositionedVideo]:
        """Return the videos that overlap an interval in seconds of `recording`, in time order."""
        return self._find_videos(
            "recording = ?1 AND offset_seconds >= coalesce((SELECT max(offset_seconds) "
            "FROM video_positions WHERE recording = ?1 AND offset_seconds <= ?2), ?2) "
            "AND offset_seconds <= ?3 AND offset_seconds + length_seconds > ?2 "
            "ORDER BY offset_seconds",
            recording,
            start,
            end,
        )

    def find_video_at_frame(self, video: PositionedVideo, frame: int) -> PositionedVideo | None:
        """Return `video` or a later one: that which has `frame`, counted from `video`."""
        offset = video.position.offset
        videos = self._find_videos(
            "recording = ? AND offset_seconds >= ? AND offset_frames + length_frames > ? "
            "ORDER BY offset_seconds LIMIT 1",
            video.position.recording,
            offset.seconds,
            offset.frames + frame,
        )
        return videos[0] if videos else None

    def list_video_names(self) -> list[str]:
        """Return the names of all videos, in insertion order."""
        return [
            name for (name,) in self._database.fetch_all("SELECT name FROM videos ORDER BY number")
        ]

    def list_latest_video_names(self, max_seconds: float) -> list[str]:
        """Return the videos of each camera's latest `max_seconds`, in insertion order."""
        names = {}
        with self._database.begin_read() as connection:
            for camera in self.get_totals().cameras:
                total_seconds = 0
                for number, name, duration in connection.execute(
                    "SELECT number, name, metadata ->> 'duration' FROM videos "
                    "JOIN video_summaries ON video = number WHERE camera = ? ORDER BY number DESC",
                    (camera,),
                ):
                    if total_seconds >= max_seconds:
                        break
                    names[number] = name
                    total_seconds += round(duration)
        return [names[number] for number in sorted(names)]

    def _write_part(self, key: PartKey) -> None:
        self._database.execute("DELETE FROM recording_parts WHERE recording = ? AND hour = ?", *key)
        rows = self._database.fetch_all(
            f"SELECT number, thresholds, curves, {VIDEO_COLUMNS} FROM {VIDEO_TABLES} "
            f"WHERE {PART_CONDITION} ORDER BY offset_seconds",
            *key,
        )
        if not rows:
            return
        numbers, thresholds, curves, *_ = zip(*rows, strict=True)
        videos = [_deserialize_video(*row[3:]) for row in rows]
        first, last, metadata = videos[0], videos[-1], _join_metadata(videos)
        first_time, last_time = (to_timestamp(item.metadata.start_time) for item in (first, last))
        values = (
            *(*key, first.name, last.name, len(videos), min(numbers), max(numbers)),
            *(metadata.camera, metadata.duration, metadata.is_partial),
            any(video.metadata.assumed_fps for video in videos),
            *(first.position.offset.seconds, last.position.end.seconds),
            (last_time or 0) - (first_time or 0) + last.position.length.seconds,
            serialization.serialize_video_metadata(metadata),
            thresholds[-1],
            _join_serialized_curves(curves, [video.metadata.duration for video in videos]),
        )
        placeholders = ", ".join("?" * len(values))
        self._database.execute(f"INSERT INTO recording_parts VALUES ({placeholders})", *values)

    def _find_parts(self, clause: str, *parameters: object) -> list[PartSummary]:
        query = f"SELECT {PART_COLUMNS} FROM recording_parts {clause}"
        return [_deserialize_part(row) for row in self._database.fetch_all(query, *parameters)]

    def _find_videos(self, condition: str, *parameters: object) -> list[PositionedVideo]:
        query = f"SELECT {VIDEO_COLUMNS} FROM {VIDEO_TABLES} WHERE {condition}"
        return [_deserialize_video(*row) for row in self._database.fetch_all(query, *parameters)]


@lru_cache(MAX_CACHED_ROWS)
def _deserialize_video(name: str, metadata: str, recording: str, *values: Any) -> PositionedVideo:
    position = VideoPosition(recording, Offset(*values[:3]), Offset(*values[3:]))
    return PositionedVideo(name, serialization.deserialize_video_metadata(metadata), position)


@lru_cache(MAX_CACHED_ROWS)
def _deserialize_part(row: tuple[Any, ...]) -> PartSummary:
    recording, hour, name, last_name, video_count, first_number, start, end = row[:8]
    clock_seconds, metadata, thresholds, curves = row[8:]
    return PartSummary(
        PartKey(recording, hour),
        name,
        last_name,
        video_count,
        first_number,
        start,
        end,
        clock_seconds,
        serialization.deserialize_video_metadata(metadata),
        json.loads(thresholds),
        serialization.deserialize_curves(curves),
    )


@lru_cache(MAX_CACHED_ROWS)
def _deserialize_curves(text: str) -> dict[str, ScoreCurve]:
    return serialization.deserialize_curves(text)


def _join_metadata(videos: Sequence[PositionedVideo]) -> VideoMetadata:
    origin = videos[0].position.offset.seconds
    # The first video may be the placeholder of a camera that had not connected yet.
    with_file = next((video for video in videos if video.metadata.path), videos[0]).metadata
    return replace(
        videos[0].metadata,
        path=with_file.path,
        width=with_file.width,
        height=with_file.height,
        duration=sum(video.metadata.duration for video in videos),
        gaps=[
            [video.position.offset.seconds - origin + seconds for seconds in gap]
            for video in videos
            for gap in video.metadata.gaps
        ],
        is_partial=any(video.metadata.is_partial for video in videos),
        is_browser_playable=all(video.metadata.is_browser_playable for video in videos),
    )


def _join_serialized_curves(texts: Sequence[str], durations: Sequence[float]) -> str:
    curves = list(map(_deserialize_curves, texts))
    return serialization.serialize_curves(
        {query: join_curves([item[query] for item in curves], durations) for query in curves[0]}
    )

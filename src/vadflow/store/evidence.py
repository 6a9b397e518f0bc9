"""The `evidence` table: each interval that was marked real, and the clips that are saved of it.

A row has all that an export needs, so it stays valid when a scan replaces the history's videos.
All times are in seconds of the video that the verdict names.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from vadflow.core.events import Event
from vadflow.core.names import EVENT_MEDIA_DIRECTORY
from vadflow.events.media import EventMedia
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository
from vadflow.store.records import SourceFile
from vadflow.video.metadata import VideoMetadata

EVIDENCE_DIRECTORY = Path(EVENT_MEDIA_DIRECTORY, "real")  # Relative to the output directory.
CLIP_PADDING_SECONDS = 3
# It changes when the video named {name} is scanned again or gains an event. It is NULL without one.
VIDEO_STATE_QUERY = (
    "(SELECT number || ' ' || (SELECT total(is_event) FROM candidates WHERE video = number) "
    "FROM videos WHERE name = {name})"
)


class PositionedSource(NamedTuple):
    """A video's file, and the time at which it starts."""

    name: str
    offset_seconds: float
    file: SourceFile


class SourceSummary(NamedTuple):
    """What an export states about a file that a clip was cut from. It is stored by position."""

    name: str
    start: float
    end: float
    content_hash: str
    is_partial: bool = False
    assumed_fps: float | None = None
    is_image_directory: bool = False


@dataclass(frozen=True)
class RealInterval:
    """An interval with a real verdict, extended to the whole of the `events` that it covers.

    Attributes:
        verdict_keys: The `Verdict.row_key` of each row that has marked it.
        content_hashes: Every hash that `video` has had.
        event_offsets: The start of `video` in the video that each event started in, by its id.
        sources: The videos that the interval and its padding overlap.
        is_settled: Whether it is too old for the camera's next files to change it.
    """

    id: str
    verdict_keys: list[str]
    video: str
    content_hashes: list[str]
    metadata: VideoMetadata
    start: float
    end: float
    events: list[Event]
    event_offsets: dict[str, float]
    sources: list[PositionedSource]
    is_settled: bool

    @property
    def peak(self) -> float:
        """The time of the snapshot: the top event's peak, or else the middle."""
        top_event = max(self.events, key=lambda event: event.score, default=None)
        return top_event.peak if top_event else (self.start + self.end) / 2


@dataclass(frozen=True)
class EvidenceClip:
    """An H.264 file in `EVIDENCE_DIRECTORY`, with every frame from `start` to `end`."""

    filename: str
    start: float
    end: float
    sources: list[SourceSummary]


@dataclass(frozen=True)
class Evidence:
    """An interval and its disjoint clips, in time order. `error` says why any part is missing."""

    interval: RealInterval
    clips: list[EvidenceClip]
    error: str

    @property
    def snapshot_filename(self) -> str:
        return f"{self.interval.id}.jpg"


class EvidenceRepository:
    """Reads and writes evidence. Nothing is ever deleted."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_evidence(self, interval_id: str) -> Evidence | None:
        return next(iter(self._find_evidence("WHERE id = ?", interval_id)), None)

    def list_evidence(self) -> list[Evidence]:
        return self._find_evidence("ORDER BY rowid")

    def list_unsaved_ids(self) -> list[str]:
        """Return the intervals that may have footage which their clips lack."""
        rows = self._database.fetch_all("SELECT id FROM evidence WHERE is_saved = 0")
        return [interval_id for (interval_id,) in rows]

    def get_finished_verdict_keys(self) -> set[str]:
        """Return the verdicts whose interval is settled and saved, and whose video is unchanged."""
        rows = self._database.fetch_all(
            "SELECT value FROM evidence, json_each(verdict_keys) "
            "WHERE is_saved = 1 AND is_settled = 1 AND video_state = "
            f"coalesce({VIDEO_STATE_QUERY.format(name='evidence.video')}, video_state)"
        )
        return {key for (key,) in rows}

    def has_verdict_key(self, row_key: str) -> bool:
        query = "SELECT 1 FROM evidence, json_each(verdict_keys) WHERE value = ?"
        return bool(self._database.fetch_one(query, row_key))

    def get_media(self, output_directory: Path) -> dict[str, EventMedia]:
        """Return the snapshot, and the clip that has the peak, of each event by its id."""
        directory, media = output_directory / EVIDENCE_DIRECTORY, {}
        for evidence in self.list_evidence():
            for event in evidence.interval.events:
                offset = evidence.interval.event_offsets[event.id]
                for clip in evidence.clips:
                    if clip.start <= event.peak <= clip.end:
                        paths = directory / evidence.snapshot_filename, directory / clip.filename
                        span = round(clip.start + offset, 3), round(clip.end + offset, 3)
                        media[event.id] = EventMedia(*paths, span)
        return media

    def update_intervals(self, intervals: Sequence[RealInterval]) -> None:
        """Store the intervals that have changed, as unsaved. Each keeps its earlier verdicts."""
        with self._database.begin_read():
            changed = [
                interval
                for interval in self._merge_verdict_keys(intervals)
                if not self._has_interval(interval)
            ]
        for interval in changed:
            self._database.execute(
                "INSERT INTO evidence (id, video, interval, verdict_keys, is_settled, "
                "video_state, is_saved, error, clips) "
                f"VALUES (?1, ?2, ?3, ?4, ?5, {VIDEO_STATE_QUERY.format(name='?2')}, 0, '', '[]') "
                "ON CONFLICT DO UPDATE SET video = ?2, interval = ?3, verdict_keys = ?4, "
                "is_settled = ?5, video_state = excluded.video_state, is_saved = 0",
                interval.id,
                interval.video,
                _serialize_interval(interval),
                json.dumps(interval.verdict_keys),
                interval.is_settled,
            )

    def set_clips(self, evidence: Evidence) -> None:
        """Store the clips and the error. If the interval has changed meanwhile, it is unsaved."""
        interval_id = evidence.interval.id
        clips = [[clip.filename, clip.start, clip.end, clip.sources] for clip in evidence.clips]
        with self._database.begin_write():
            previous = self.get_evidence(interval_id)
            assert previous is not None
            self._database.execute(
                "UPDATE evidence SET clips = ?, error = ?, is_saved = ? WHERE id = ?",
                json.dumps(clips),
                evidence.error,
                not evidence.error and previous.interval == evidence.interval,
                interval_id,
            )
            if previous.clips != evidence.clips:
                self._metadata.increment_revision()

    def _merge_verdict_keys(self, intervals: Sequence[RealInterval]) -> list[RealInterval]:
        """Return one interval per id, with the keys of all that have or had that id."""
        keys: dict[str, set[str]] = defaultdict(set)
        for interval in intervals:
            query = "SELECT value FROM evidence, json_each(verdict_keys) WHERE evidence.id = ?"
            stored_keys = [key for (key,) in self._database.fetch_all(query, interval.id)]
            keys[interval.id].update(stored_keys, interval.verdict_keys)
        latest = {interval.id: interval for interval in intervals}
        return [replace(item, verdict_keys=sorted(keys[item.id])) for item in latest.values()]

    def _has_interval(self, interval: RealInterval) -> bool:
        query = (
            "SELECT 1 FROM evidence WHERE id = ?1 AND interval = ?3 "
            f"AND video_state = {VIDEO_STATE_QUERY.format(name='?2')}"
        )
        values = interval.id, interval.video, _serialize_interval(interval)
        return bool(self._database.fetch_one(query, *values))

    def _find_evidence(self, clause: str, *parameters: str) -> list[Evidence]:
        query = f"SELECT interval, clips, error FROM evidence {clause}"
        return [
            Evidence(_deserialize_interval(interval), _deserialize_clips(clips), error)
            for interval, clips, error in self._database.fetch_all(query, *parameters)
        ]


def _serialize_interval(interval: RealInterval) -> str:
    return json.dumps(
        {
            "id": interval.id,
            "verdict_keys": interval.verdict_keys,
            "video": interval.video,
            "content_hashes": interval.content_hashes,
            "metadata": serialization.serialize_video_metadata(interval.metadata),
            "start": interval.start,
            "end": interval.end,
            "events": [serialization.serialize_event(event) for event in interval.events],
            "event_offsets": interval.event_offsets,
            "sources": [
                [name, offset_seconds, serialization.serialize_source(file)]
                for name, offset_seconds, file in interval.sources
            ],
            "is_settled": interval.is_settled,
        }
    )


def _deserialize_interval(text: str) -> RealInterval:
    stored = json.loads(text)
    video = stored["video"]
    return RealInterval(
        id=stored["id"],
        verdict_keys=stored["verdict_keys"],
        video=video,
        content_hashes=stored["content_hashes"],
        metadata=serialization.deserialize_video_metadata(stored["metadata"]),
        start=stored["start"],
        end=stored["end"],
        events=[serialization.deserialize_event(event, video) for event in stored["events"]],
        event_offsets=stored["event_offsets"],
        sources=[
            PositionedSource(name, offset_seconds, serialization.deserialize_source(file))
            for name, offset_seconds, file in stored["sources"]
        ],
        is_settled=stored["is_settled"],
    )


def _deserialize_clips(text: str) -> list[EvidenceClip]:
    return [
        EvidenceClip(filename, start, end, [SourceSummary(*source) for source in sources])
        for filename, start, end, sources in json.loads(text)
    ]

"""Finding the frames of an interval: in the scanned files, or else in the clips saved of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from vadflow.events.media import EventMedia
from vadflow.review.verdict_videos import get_stream_suffix
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import EVIDENCE_DIRECTORY, Evidence, SourceSummary
from vadflow.store.recordings import TIME_TOLERANCE_SECONDS
from vadflow.store.sources import (
    RecordingInterval,
    RecordingPart,
    join_parts,
    open_recording_interval,
    open_sources,
)
from vadflow.video.clips import FrameRange
from vadflow.video.index import VideoIndex
from vadflow.video.indexer import index_videos
from vadflow.video.previews import TimeSpan

# A saved clip replaces the scanned files only if it has this much more of the interval.
MIN_COVERAGE_GAIN_SECONDS = 0.5
PREVIEW_LOOKBACK_SECONDS = 30  # How long before an interval to look for an event with a preview.


class ClipOrigin(Enum):
    """The kind of file that has a clip's frames, from the best quality to the worst."""

    SCANNED_FILES = auto()
    EVIDENCE = auto()
    PREVIEW = auto()


@dataclass(frozen=True)
class ClipSource:
    """Frames to export. Their index starts at `offset_seconds` of the requested video.

    Attributes:
        sources: The scanned files that had these frames, in time order.
        source_indexes: The index of each of `sources` that the frames are read from, by name.
    """

    frame_range: FrameRange
    origin: ClipOrigin = ClipOrigin.SCANNED_FILES
    offset_seconds: float = 0
    sources: Sequence[SourceSummary] = ()
    source_indexes: Mapping[str, VideoIndex] = field(default_factory=dict)

    @property
    def start(self) -> float:
        """Seconds in the requested video, like `end`."""
        return self.frame_range.start_seconds + self.offset_seconds

    @property
    def end(self) -> float:
        return self.frame_range.end_seconds + self.offset_seconds

    def measure_coverage(self, start: float, end: float) -> float:
        """Return the seconds of footage that this has from `start` to `end`."""
        start, end = start - self.offset_seconds, end - self.offset_seconds
        return sum(
            max(min(frame_range.end_seconds, end) - max(frame_range.start_seconds, start), 0)
            for frame_range in self.frame_range.split_at_gaps()
        )


@dataclass(frozen=True)
class _Request:
    """An interval in seconds of `video`."""

    video: str
    content_hash: str
    start: float
    end: float
    padding_seconds: float

    @property
    def padded_span(self) -> TimeSpan:
        return self.start - self.padding_seconds, self.end + self.padding_seconds

    def select_frames(
        self, recording: RecordingInterval | None, origin: ClipOrigin
    ) -> ClipSource | None:
        if recording is None:
            return None
        offset = recording.offset_seconds
        frame_range = FrameRange.from_seconds(
            recording.index, self.start - offset, self.end - offset, self.padding_seconds
        )
        return ClipSource(frame_range, origin, offset) if frame_range else None


class ClipSourceFinder:
    """Finds the best footage that an output directory has of an interval."""

    def __init__(self, store: EventStore, evidence: Sequence[Evidence]) -> None:
        self._store = store
        # By a file's hash and stream: its evidence, and the time in it at which the file starts.
        self._evidence: dict[tuple[str, str], list[tuple[Evidence, float]]] = defaultdict(list)
        for item in evidence:
            for name, offset_seconds, file in item.interval.sources:
                for content_hash in file.content_hashes:
                    key = content_hash, get_stream_suffix(name)
                    self._evidence[key].append((item, offset_seconds))

    def find_clip_source(
        self, video: str, content_hash: str, start: float, end: float, padding_seconds: float = 0
    ) -> ClipSource | None:
        """Return the frames of an interval in seconds of `video`, or None if they are all gone."""
        request = _Request(video, content_hash, start, end, padding_seconds)
        best, best_seconds = None, 0.0
        for source in filter(None, self._iter_sources(request)):
            # Padding alone is no reason to use a preview, which is smaller.
            span = (start, end) if source.origin is ClipOrigin.PREVIEW else request.padded_span
            min_seconds = best.measure_coverage(*span) + MIN_COVERAGE_GAIN_SECONDS if best else 0
            if source.measure_coverage(*span) >= min_seconds:
                best, best_seconds = source, source.measure_coverage(*request.padded_span)
            if best_seconds + MIN_COVERAGE_GAIN_SECONDS > end - start + 2 * padding_seconds:
                break
        return best

    def _iter_sources(self, request: _Request) -> Iterator[ClipSource | None]:
        """Yield each way to cut the interval, in the order of `ClipOrigin`."""
        store, span = self._store, request.padded_span
        file = store.videos.get_source(request.video)
        is_stored = file is not None and request.content_hash in file.content_hashes
        if is_stored:
            yield _cut_scanned_files(request, open_recording_interval(store, request.video, *span))
        matches = self._evidence.get((request.content_hash, get_stream_suffix(request.video)), [])
        for evidence, origin_seconds in matches:
            sources = [
                source._replace(offset_seconds=source.offset_seconds - origin_seconds)
                for source in evidence.interval.sources
            ]
            parts = open_sources(store.output_directory, sources)
            yield _cut_scanned_files(request, join_parts(parts, *span))
        for evidence, origin_seconds in matches:
            yield self._cut_evidence(request, evidence, origin_seconds)
        if is_stored:
            yield from self._cut_previews(request)

    def _cut_evidence(
        self, request: _Request, evidence: Evidence, origin_seconds: float
    ) -> ClipSource | None:
        directory = self._store.output_directory / EVIDENCE_DIRECTORY
        starts = {directory / clip.filename: clip.start - origin_seconds for clip in evidence.clips}
        sources = {
            source.name: source._replace(
                start=source.start - origin_seconds, end=source.end - origin_seconds
            )
            for clip in evidence.clips
            for source in clip.sources
        }
        return _cut_saved_clips(request, ClipOrigin.EVIDENCE, starts, list(sources.values()))

    def _cut_previews(self, request: _Request) -> Iterator[ClipSource | None]:
        store = self._store
        with store.begin_read():
            offsets = store.recordings.find_videos_around(
                request.video, request.start - PREVIEW_LOOKBACK_SECONDS, request.end
            )
            offsets[request.video] = 0
            starts = {}
            for video, offset_seconds in offsets.items():
                for event_id, span in store.events.get_media_spans(video).items():
                    media = EventMedia.from_event_id(store.output_directory, event_id, span)
                    starts[media.clip_path] = span[0] + offset_seconds
            sources = self._summarize_stored_videos(request)
        for path, start in starts.items():
            yield _cut_saved_clips(request, ClipOrigin.PREVIEW, {path: start}, sources)

    def _summarize_stored_videos(self, request: _Request) -> list[SourceSummary]:
        offsets = self._store.recordings.find_videos_around(request.video, *request.padded_span)
        return [
            SourceSummary(
                video,
                offset_seconds,
                offset_seconds + record.metadata.length,
                record.metadata.content_hash,
                record.metadata.is_partial,
                record.metadata.assumed_fps,
            )
            for video, offset_seconds in offsets.items()
            if (record := self._store.videos.get_record(video))
        ]


def _cut_scanned_files(request: _Request, recording: RecordingInterval | None) -> ClipSource | None:
    clip = request.select_frames(recording, ClipOrigin.SCANNED_FILES)
    if clip is None or recording is None:
        return None
    parts = recording.find_parts(clip.start, clip.end)
    return replace(
        clip,
        sources=[part.summarize_source() for part in parts],
        source_indexes={part.name: part.index for part in parts},
    )


def _cut_saved_clips(
    request: _Request,
    origin: ClipOrigin,
    start_times: Mapping[Path, float],
    sources: Sequence[SourceSummary],
) -> ClipSource | None:
    """Cut from the disjoint clips that start at the ascending `start_times`."""
    indexes, _ = index_videos([path for path in start_times if path.is_file()])
    parts = [
        RecordingPart(path.name, start, indexes[path])
        for path, start in start_times.items()
        if path in indexes
    ]
    clip = request.select_frames(join_parts(parts, *request.padded_span), origin)
    if clip is None:
        return None
    shown_sources = [
        source
        for source in sources
        if clip.measure_coverage(source.start, source.end) > TIME_TOLERANCE_SECONDS
    ]
    return replace(clip, sources=shown_sources)

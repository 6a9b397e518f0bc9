"""Resolving stored videos to their files."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from vadflow.storage.files import MISSING_FILE_SIGNATURE, get_stat_signature, parse_file_size
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import PositionedSource, SourceSummary
from vadflow.store.recordings import TIME_TOLERANCE_SECONDS
from vadflow.store.records import SourceFile
from vadflow.video.index import VideoIndex
from vadflow.video.index_cache import load_index_by_hash
from vadflow.video.indexer import index_videos
from vadflow.video.joined_index import JoinedIndex, join_indexes
from vadflow.video.source_files import compute_video_hash, split_stream_suffix


class SourceResolver(Mapping[str, VideoIndex]):
    """Maps a stored video's name to its index, if its file still holds the scanned recording.

    A file that has only grown since it was scanned qualifies. Files are checked on each lookup.
    """

    def __init__(self, output_directory: Path, sources: Mapping[str, SourceFile]) -> None:
        self._output_directory, self._sources = output_directory, sources

    def __getitem__(self, name: str) -> VideoIndex:
        index = find_source_index(self._output_directory, self._sources[name])
        if index is None:
            raise KeyError(name)
        return index

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._sources if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True)
class RecordingPart:
    """An existing file, which starts at `offset_seconds` of the requested video."""

    name: str
    offset_seconds: float
    index: VideoIndex

    @property
    def end_seconds(self) -> float:
        return self.offset_seconds + float(self.index.frame_times[-1])

    def summarize_source(self) -> SourceSummary:
        index = self.index
        return SourceSummary(
            self.name,
            self.offset_seconds,
            self.end_seconds,
            index.content_hash,
            index.is_partial,
            assumed_fps=index.fallback_fps if index.is_fps_assumed else None,
            is_image_directory=not index.stream_number,
        )


@dataclass(frozen=True)
class RecordingInterval:
    """The existing files around an interval. `index` joins the indexes of `parts`."""

    index: VideoIndex
    parts: tuple[RecordingPart, ...]

    @property
    def offset_seconds(self) -> float:
        """The time at which `index` starts, in seconds of the requested video."""
        return self.parts[0].offset_seconds

    def find_parts(self, start: float, end: float) -> list[RecordingPart]:
        """Return the parts that have frames from `start` to `end` of the requested video."""
        return [
            part
            for part in self.parts
            if min(part.end_seconds, end) - max(part.offset_seconds, start) > TIME_TOLERANCE_SECONDS
        ]


def open_recording_interval(
    store: EventStore, name: str, start: float, end: float
) -> RecordingInterval | None:
    """Return the files that overlap an interval in seconds of the video `name`, or None.

    `start` may be negative, and `end` may pass the video's length. Files that are gone are left
    out, so the result may start after `start` or end before `end`. One that is gone from the
    middle becomes a gap, so address the index by time: its frame indices skip that file.
    """
    parts = open_sources(store.output_directory, find_sources_around(store, name, start, end))
    return join_parts(parts, start, end)


def find_sources_around(
    store: EventStore, name: str, start: float, end: float
) -> list[PositionedSource]:
    """Return the stored videos that overlap an interval in seconds of the video `name`."""
    with store.begin_read():
        # A file may have grown past its stored length.
        offsets = store.recordings.find_videos_around(name, start, end) or {name: 0.0}
        files = {video: store.videos.get_source(video) for video in offsets}
    return [PositionedSource(video, offsets[video], file) for video, file in files.items() if file]


def open_sources(
    output_directory: Path, sources: Iterable[PositionedSource]
) -> list[RecordingPart]:
    """Return a part for each of `sources` whose file still holds the scanned recording."""
    return [
        RecordingPart(name, offset_seconds, index)
        for name, offset_seconds, file in sources
        if (index := find_source_index(output_directory, file))
    ]


def join_parts(
    parts: Iterable[RecordingPart], start: float, end: float
) -> RecordingInterval | None:
    """Join those of the ascending `parts` that overlap an interval, with a gap for any missing."""
    parts = tuple(part for part in parts if part.offset_seconds < end and start < part.end_seconds)
    if not parts:
        return None
    index = join_indexes([part.index for part in parts])
    if isinstance(index, JoinedIndex):
        for part_index, (previous, part) in enumerate(pairwise(parts), 1):
            gap_seconds = part.offset_seconds - previous.end_seconds
            if gap_seconds > TIME_TOLERANCE_SECONDS:
                index = index.insert_gap(part_index, gap_seconds)
    return RecordingInterval(index, parts)


def find_source_index(output_directory: Path, source: SourceFile) -> VideoIndex | None:
    """Return the index of a stored video's file, or None if it was deleted or overwritten."""
    moved_path = (output_directory / source.relative_path).resolve()
    for path in dict.fromkeys([Path(source.path), moved_path]):
        index = _index_if_same_recording(path, source)
        if index is not None:
            return index
    return None


def load_scanned_index(source: SourceFile) -> VideoIndex | None:
    """Return the cached index from when the video was scanned. The file need not exist."""
    path, stream_number = split_stream_suffix(Path(source.path))
    content_hash = source.content_hashes[-1]
    index = load_index_by_hash(path, stream_number, source.stat_signature, content_hash)
    if index is None:
        return None
    return source.apply_encoding_settings(index)


def starts_with_scanned_bytes(index: VideoIndex, source: SourceFile) -> bool:
    """Return whether the file of `index` is the one of `source`, or has been appended to it."""
    content_hash = source.content_hashes[-1]
    if index.content_hash == content_hash:
        return True
    scanned = load_scanned_index(source)
    size = scanned.hashed_size if scanned else parse_file_size(source.stat_signature)
    if size is None or size >= index.hashed_size:
        return False
    return compute_video_hash(index.path, size) == content_hash


def _index_if_same_recording(path: Path, source: SourceFile) -> VideoIndex | None:
    stat_signature = get_stat_signature(split_stream_suffix(path)[0])
    if stat_signature == MISSING_FILE_SIGNATURE:
        return None
    if stat_signature == source.stat_signature:
        index = load_scanned_index(source)
        if index is not None:
            return index
    indexes, _ = index_videos([path])
    index = indexes.get(path)
    if index is None or not starts_with_scanned_bytes(index, source):
        return None
    return index.apply_fallback_fps(source.fallback_fps)

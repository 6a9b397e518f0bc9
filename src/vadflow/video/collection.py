"""Resolving input paths to named, indexed videos, and recording the files that were not used."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.core.names import (
    EVENT_MEDIA_DIRECTORY,
    EVENTS_FILENAME,
    HISTORY_FILENAME,
    REPORT_FILENAME,
    REPORT_FILES_DIRECTORY,
    SCORES_FILENAME,
    VERDICTS_FILENAME,
)
from vadflow.storage.files import to_absolute_paths
from vadflow.video.discovery import INIT_SEGMENT_REASON, DiscoveryResult, discover_videos
from vadflow.video.index import VideoIndex
from vadflow.video.indexer import index_videos
from vadflow.video.mp4_fragments import is_init_segment
from vadflow.video.substreams import SUBSTREAM_REASON, RedundancyChecker

# A stream with less than this fraction of the main stream's pixels is treated as a low-resolution
# substream of it, not as another camera.
MIN_CAMERA_STREAM_PIXEL_FRACTION = 0.5


@dataclass
class VideoCollection:
    """The videos and other files under the input paths.

    Keys are paths relative to the common ancestor directory of the inputs. The values of
    `unreadable` and `skipped_files` are reasons.
    """

    indexes: dict[str, VideoIndex] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    skipped_files: dict[str, str] = field(default_factory=dict)

    def index_and_add_videos(self, paths: dict[str, Path], fallback_fps: float | None) -> None:
        """Index the named `paths`, and record each in `indexes` or `unreadable`."""
        indexes, errors = index_videos_by_name(paths, dict.fromkeys(paths, fallback_fps))
        self.paths |= paths
        self.indexes |= indexes
        self.unreadable |= errors


def index_videos_by_name(
    paths: Mapping[str, Path],
    fallback_fps_by_name: Mapping[str, float | None],
    threads: int | None = None,
) -> tuple[dict[str, VideoIndex], dict[str, str]]:
    """Return the indexes and error messages of `index_videos`, keyed by video name.

    `fallback_fps_by_name` applies to raw streams and image sequences.
    """
    indexes, errors = index_videos(paths.values(), threads)
    indexes_by_name = {
        name: indexes[path].apply_fallback_fps(fallback_fps_by_name[name])
        for name, path in paths.items()
        if path in indexes
    }
    errors_by_name = {name: errors[path] for name, path in paths.items() if path in errors}
    return indexes_by_name, errors_by_name


def format_relative_name(base_directory: Path, path: Path) -> str:
    """Return `path` relative to `base_directory`, with bytes that are not UTF-8 escaped."""
    relative = path.name if path == base_directory else path.relative_to(base_directory).as_posix()
    return os.fsencode(relative).decode(errors="backslashreplace")


def get_scan_output_paths(output_directory: Path | None) -> set[Path]:
    """Return the files and directories that a scan writes, which must never be scanned."""
    names = (
        EVENTS_FILENAME,
        REPORT_FILENAME,
        SCORES_FILENAME,
        REPORT_FILES_DIRECTORY,
        VERDICTS_FILENAME,
        HISTORY_FILENAME,
        *(f"{HISTORY_FILENAME}-{suffix}" for suffix in ("wal", "shm", "journal")),
        EVENT_MEDIA_DIRECTORY,
    )
    return {directory / name for directory in to_absolute_paths(output_directory) for name in names}


def collect_videos(
    roots: list[Path],
    output_directory: Path | None = None,
    fallback_fps: float | None = None,
    base_directory: Path | None = None,
) -> VideoCollection:
    """Discover and index the videos under `roots`, except the outputs in `output_directory`.

    A file with several camera streams yields one video per stream. Names are relative to
    `base_directory`, which defaults to the common ancestor directory of `roots`.
    """
    collection = VideoCollection()
    if not roots:
        return collection
    discoveries = _discover_videos_in_roots(roots)
    if base_directory is None:
        base_directory = _find_common_directory(discoveries)
    format_name = partial(format_relative_name, base_directory)

    output_paths = get_scan_output_paths(output_directory)
    init_paths = set(filter(is_init_segment, roots))
    collection.skipped_files |= dict.fromkeys(map(format_name, init_paths), INIT_SEGMENT_REASON)
    video_paths = dict.fromkeys(
        path
        for discovery in discoveries.values()
        for path in discovery.video_paths
        if path not in init_paths and not _is_path_or_parent_in(path, output_paths)
    )
    known_paths = {*output_paths, *video_paths}
    for discovery in discoveries.values():
        # The files that it skips in its own image sequences are not frames.
        sequence_directories = set(discovery.video_paths) - output_paths
        for path, reason in discovery.unreadable_directories.items():
            collection.unreadable[format_name(path)] = reason
        for path, reason in discovery.skipped_files.items():
            if path.parent in sequence_directories or not _is_path_or_parent_in(path, known_paths):
                collection.skipped_files[format_name(path)] = reason

    collection.index_and_add_videos({format_name(path): path for path in video_paths}, fallback_fps)
    substream_paths = _find_needed_substreams(collection, discoveries)
    for path in substream_paths:
        collection.skipped_files.pop(format_name(path), None)
    stream_paths = [*substream_paths, *_find_additional_camera_streams(collection)]
    collection.index_and_add_videos(
        {format_name(path): path for path in stream_paths}, fallback_fps
    )
    return collection


def _discover_videos_in_roots(roots: list[Path]) -> dict[Path, DiscoveryResult]:
    discoveries = {
        root: discover_videos(root) if root.is_dir() else DiscoveryResult([root]) for root in roots
    }
    for root, discovery in discoveries.items():
        if not (discovery.video_paths or discovery.unreadable_directories):
            raise VadflowError(f"There are no video files in {root}.")
    return discoveries


def _find_common_directory(discoveries: Mapping[Path, DiscoveryResult]) -> Path:
    """Return the common ancestor of the roots. A root that is a video contributes its parent."""
    directories = [
        root.parent if root in discovery.video_paths else root
        for root, discovery in discoveries.items()
    ]
    return Path(os.path.commonpath(directories))


def _is_path_or_parent_in(path: Path, paths: set[Path]) -> bool:
    return path in paths or path.parent in paths


def _find_needed_substreams(
    collection: VideoCollection, discoveries: Mapping[Path, DiscoveryResult]
) -> list[Path]:
    """Return the skipped substreams whose main files turned out to be unreadable."""
    unreadable_paths = {
        path for name, path in collection.paths.items() if name in collection.unreadable
    }
    if not unreadable_paths:
        return []
    checkers = {root: RedundancyChecker(root, unreadable_paths) for root in discoveries}
    return [
        path
        for root, discovery in discoveries.items()
        for path, reason in discovery.skipped_files.items()
        if reason == SUBSTREAM_REASON and not checkers[root].get_skip_reason(path)
    ]


def _find_additional_camera_streams(collection: VideoCollection) -> list[Path]:
    """Return a `file#number` path for each secondary stream that is large enough to be a camera."""
    stream_paths = []
    for name, index in collection.indexes.items():
        if collection.paths[name] != index.path:  # The input path already selects one stream.
            continue
        min_pixel_count = MIN_CAMERA_STREAM_PIXEL_FRACTION * index.width * index.height
        for stream_number, width, height in index.other_streams:
            if width * height >= min_pixel_count:
                stream_paths.append(Path(f"{index.path}#{stream_number}"))
    return stream_paths

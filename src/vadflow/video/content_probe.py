"""Deciding whether files with an unknown extension are videos, and caching which are not."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vadflow.storage.cache import update_access_time
from vadflow.storage.files import get_cache_path, get_stat_signature, hash_values
from vadflow.video.container import NOT_VIDEO_MESSAGE
from vadflow.video.indexer import index_videos


def select_videos_by_content(paths: Iterable[Path]) -> set[Path]:
    """Return the `paths` that have several frames, or that might and cannot be read.

    A file in which FFmpeg found no video is not probed again until it changes.
    """
    # Opening a pipe or a device could block indefinitely.
    markers = {path: _get_marker_path(path) for path in paths if path.is_file()}
    unmarked_paths = [path for path, marker in markers.items() if not _has_marker(marker)]
    if not unmarked_paths:
        return set()
    indexes, errors = index_videos(unmarked_paths)
    video_paths = {path for path, index in indexes.items() if index.frame_count > 1}
    for path, message in errors.items():
        if message.startswith(NOT_VIDEO_MESSAGE):
            _write_marker(markers[path])
        else:
            video_paths.add(path)
    return video_paths


def _get_marker_path(path: Path) -> Path:
    """Return the cache file whose existence says that this version of `path` is not a video."""
    key = hash_values(str(path.absolute()), get_stat_signature(path), "not video")
    return get_cache_path("contents", key)


def _has_marker(marker: Path) -> bool:
    update_access_time(marker)
    return marker.exists()


def _write_marker(marker: Path) -> None:
    with suppress(OSError):  # Without the marker, the file is only probed again.
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()

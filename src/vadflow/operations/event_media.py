"""Listing the snapshots and clips in kept/, and deleting the expired ones."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from vadflow.core.names import EVENT_MEDIA_DIRECTORY, REPORT_FILES_DIRECTORY
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

FILENAME_PATTERN = re.compile(r"(?P<event_id>e[0-9a-f]{11})\.(?:jpg|mp4|webm)")
REPORT_FILENAME_PATTERN = re.compile(r"vadflow-[0-9a-f]{16}.*\.(?:jpg|mp4|webm)")


class MediaFile(NamedTuple):
    path: str
    modification_time: float


def list_event_media(output_directory: Path) -> dict[str, list[MediaFile]]:
    """Return the regular files by event id. The evidence in kept/real/ is not among them."""
    files = defaultdict(list)
    for event_id, path, stat in _iter_event_media(output_directory):
        files[event_id].append(MediaFile(path, stat.st_mtime))
    return files


def measure_event_media(output_directory: Path) -> dict[str, int]:
    """Return the total size in bytes of the files of `list_event_media`, by event id."""
    sizes: dict[str, int] = defaultdict(int)
    for event_id, _, stat in _iter_event_media(output_directory):
        sizes[event_id] += stat.st_size
    return sizes


def delete_event_media(
    store: EventStore, files: dict[str, list[MediaFile]], real_event_ids: Collection[str]
) -> None:
    """Delete `files`, except those of real events and of undelivered notifications.

    The history is updated first. After a kill, the next listing finds the files again.
    """
    event_ids = (
        files.keys()
        - real_event_ids
        - store.retention.find_undelivered_event_ids(store.notifications.get_enabled_targets())
    )
    stored_ids = store.retention.get_event_cameras(event_ids).keys()
    if stored_ids:
        with store.begin_write():
            store.retention.clear_media_spans(stored_ids)
            store.metadata.increment_revision()
    # An event that was merged into another leaves files whose id is no longer stored.
    for event_id in event_ids if _owns_media_directory(store) else stored_ids:
        for file in files[event_id]:
            Path(file.path).unlink(missing_ok=True)


def list_report_media(output_directory: Path) -> list[Path]:
    """Return the report's own snapshots and clips, such as those of near misses."""
    paths = (output_directory / REPORT_FILES_DIRECTORY).glob("*")
    return [path for path in paths if REPORT_FILENAME_PATTERN.fullmatch(path.name)]


def _iter_event_media(output_directory: Path) -> Iterator[tuple[str, str, os.stat_result]]:
    directory = output_directory / EVENT_MEDIA_DIRECTORY
    if not directory.is_dir():
        return
    with os.scandir(directory) as entries:
        for entry in entries:
            match = FILENAME_PATTERN.fullmatch(entry.name)
            if match and entry.is_file(follow_symlinks=False):
                try:
                    stat = entry.stat()
                except FileNotFoundError:  # A running watch has deleted it.
                    continue
                yield match["event_id"], entry.path, stat


def _owns_media_directory(store: EventStore) -> bool:
    """Return whether no recorder and no other history can have files in kept/."""
    directory = store.output_directory / EVENT_MEDIA_DIRECTORY
    source = store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY)
    return not directory.is_symlink() and not (
        source and Path(source).resolve() == directory.resolve()
    )

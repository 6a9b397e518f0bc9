"""Deciding which files are vadflow's own segments, and keeping the history's index of them current.

A file qualifies only if it is in the directory of a camera that this history has recorded, under a
name that the stream recorder gives, with no symlink below that directory. A recorder's files
therefore never qualify, wherever they are.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from vadflow.cameras.config import format_camera_directory
from vadflow.operations.clock import RetentionClock
from vadflow.storage.feature_cache import get_cache_entry_path
from vadflow.storage.files import get_cache_path, parse_modification_time
from vadflow.store.event_store import EventStore
from vadflow.store.records import SourceFile
from vadflow.streams.segments import SEGMENTS_DIRECTORY, format_segment_path
from vadflow.video.index_cache import evict_cached_hashes, evict_cached_index

# The three levels of `format_segment_path`.
DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
HOUR_PATTERN = re.compile(r"\d\d")
FILENAME_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT\d\d\.\d\d\.\d\d[+-]\d{4}\.mp4")
MAX_OPEN_SEGMENT_SECONDS = 120
# A segment's rows outlive it, because thresholds and schedules are learned from the last week.
MIN_ROW_SECONDS = 8 * 24 * 3600


class _Listing(NamedTuple):
    """A directory's mtime, and whether it had that mtime in two consecutive listings."""

    modification_ns: int
    is_settled: bool


class SegmentIndex:
    """Synchronizes `store.retention` with the disk. It lists only the hours that have changed."""

    def __init__(self, store: EventStore, clock: RetentionClock) -> None:
        self.root = store.output_directory / SEGMENTS_DIRECTORY
        self._store, self._clock = store, clock
        self._listings: dict[str, _Listing] | None = None

    def refresh_segments(self, now: float) -> None:
        """Add the new segments, remove those that are gone, and delete empty directories."""
        cameras = self._register_cameras()
        previous = self._load_listings(cameras) if self._listings is None else self._listings
        listings = {}
        for directory, modification_ns in self._iter_hour_directories(cameras):
            is_unchanged = previous.get(directory, (None,))[0] == modification_ns
            listings[directory] = _Listing(modification_ns, is_settled=is_unchanged)
        added: dict[str, os.stat_result] = {}
        for directory in sorted(listings.keys() | previous.keys()):
            listing = listings.get(directory)
            if listing and listing.is_settled and previous[directory].is_settled:
                continue
            names = self._list_segments(directory) if listing else set()
            indexed_names = self._store.retention.get_segment_names(directory)
            self._remove_segments(directory, indexed_names - names)
            added |= {name: (self.root / name).lstat() for name in names - indexed_names}
            if listing and not names and not self._delete_empty_directory(directory, now):
                listings[directory] = listing._replace(is_settled=False)
        if added:
            order = sorted(added, key=lambda name: (added[name].st_mtime_ns, name))
            self._store.retention.add_segments({name: added[name].st_size for name in order})
        self._listings = listings

    def stat_segment(self, name: str) -> os.stat_result | None:
        """Return None if the segment is gone, or if a symlink has replaced part of its path."""
        path = self.root / name
        try:
            return None if any(map(Path.is_symlink, [path, *path.parents[:2]])) else path.stat()
        except FileNotFoundError, NotADirectoryError:
            return None

    def _register_cameras(self) -> list[str]:
        """Return the cameras' directories. A camera stays after it leaves the cameras file."""
        known = self._store.retention.get_camera_directories()
        states = self._store.streams.list_states()
        current = {format_camera_directory(state.camera): state.camera for state in states}
        if current.items() - known.items():
            self._store.retention.add_camera_directories(current)
        return list(known | current)

    def _load_listings(self, cameras: list[str]) -> dict[str, _Listing]:
        """Return the indexed directories, so that one which was deleted meanwhile is noticed."""
        return {
            posixpath.dirname(name): _Listing(0, is_settled=False)
            for camera in cameras
            for name in self._store.retention.get_segment_names(camera)
        }

    def _iter_hour_directories(self, cameras: list[str]) -> Iterator[tuple[str, int]]:
        for camera in cameras:
            for date in _scan_directory(self.root / camera, DATE_PATTERN):
                is_directory = date.is_dir(follow_symlinks=False)
                for hour in _scan_directory(Path(date), HOUR_PATTERN) if is_directory else ():
                    if hour.is_dir(follow_symlinks=False):
                        yield f"{camera}/{date.name}/{hour.name}", hour.stat().st_mtime_ns

    def _list_segments(self, directory: str) -> set[str]:
        entries = _scan_directory(self.root / directory, FILENAME_PATTERN)
        return {
            f"{directory}/{entry.name}" for entry in entries if entry.is_file(follow_symlinks=False)
        }

    def _remove_segments(self, directory: str, names: Collection[str]) -> None:
        if not names:
            return
        store = self._store
        sources = {name: source for name in names if (source := store.videos.get_source(name))}
        prune_seconds = {name: self._compute_prune_seconds(sources.get(name)) for name in names}
        with store.begin_write():
            store.retention.remove_segments(prune_seconds)
            store.file_states.remove_files(directory, map(posixpath.basename, names))
        _evict_cache_entries(store, sources.values())

    def _compute_prune_seconds(self, source: SourceFile | None) -> float:
        write_time = parse_modification_time(source.stat_signature) if source else None
        seconds = self._clock.convert_time(write_time) if write_time else self._clock.seconds
        return seconds + MIN_ROW_SECONDS

    def _delete_empty_directory(self, directory: str, now: float) -> bool:
        """Return False if it must be tried again, because the recorder may be about to use it."""
        path = self.root / directory
        for time in now, now - MAX_OPEN_SEGMENT_SECONDS:
            start = datetime.fromtimestamp(time).astimezone()
            next_directory = format_segment_path(path.parents[1], start).parent
            if path == next_directory:
                return False
        with suppress(OSError):  # It fails if the directory has any other file.
            path.rmdir()
            path.parent.rmdir()
        return True


def _scan_directory(directory: Path, pattern: re.Pattern[str]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return [entry for entry in entries if pattern.fullmatch(entry.name)]
    except FileNotFoundError, NotADirectoryError:
        return []


def _evict_cache_entries(store: EventStore, sources: Iterable[SourceFile]) -> None:
    """Without this, a segment's dozen cache files, with its snapshots, would outlive it."""
    scoring = store.metadata.get_scoring_info()
    for source in sources:
        content_hash = source.content_hashes[-1]
        with suppress(OSError):  # The cache's own eviction remains.
            evict_cached_hashes(Path(source.path), source.stat_signature)
            # A still scene can give segments with equal bytes, which share the other entries.
            if scoring is None or store.retention.has_segment_with_hash(content_hash):
                continue
            evict_cached_index(content_hash)
            for recipe in scoring.recipes.values():
                get_cache_entry_path(recipe.id, source.cache_key).unlink(missing_ok=True)
            shutil.rmtree(get_cache_path("media", source.cache_key))

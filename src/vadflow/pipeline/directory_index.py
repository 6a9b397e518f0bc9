"""Finding the new and changed files of a watched directory without reading all of it.

A poll stats every directory, and lists only those that changed. A file that is rewritten in place
changes no directory, so each poll also stats the recently changed files, and sweeps a bounded part
of the others.
"""

import os
import posixpath
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vadflow.storage.files import get_stat_signature
from vadflow.store.event_store import EventStore
from vadflow.store.file_states import DirectoryState, FileState, FileStatus
from vadflow.store.metadata import MetadataKey
from vadflow.video.collection import format_relative_name, get_scan_output_paths
from vadflow.video.discovery import classify_directory
from vadflow.video.layouts import parse_path_timestamp
from vadflow.video.source_files import split_stream_suffix

RECENT_FILE_COUNT = 300
SWEEP_FILE_COUNT = 1500
SWEEP_DIRECTORY_COST = 10  # In files, for listing a directory again.
# A directory can change again without a new mtime for this long. FAT's resolution is 2 s.
MTIME_RESOLUTION_SECONDS = 3
MAX_CLOCK_SKEW_SECONDS = 60  # A file server's clock may be this far behind.
LOST_AND_FOUND = "lost+found"  # Most Linux file systems have one, which only root can read.


@dataclass
class TreeStatus:
    """What a poll found, besides the files that it queued.

    Attributes:
        root_error: Why the watched directory has no files to offer, or "".
        directory_errors: Why each unreadable subdirectory cannot be listed, by name.
    """

    root_error: str = ""
    directory_errors: dict[str, str] = field(default_factory=dict)


class _Listing(NamedTuple):
    """A directory's visible entries at `time`."""

    time: float
    file_names: set[str]
    subdirectories: list[str]


class DirectoryIndex:
    """Keeps `store.file_states` in step with the tree under `root`, and queues its new videos."""

    def __init__(self, root: Path, store: EventStore) -> None:
        self.root, self._store, self._states = root, store, store.file_states
        self._output_paths = get_scan_output_paths(store.output_directory)

    def get_path(self, file: FileState) -> Path:
        return self.root.joinpath(file.directory, file.name)

    def get_video_name(self, file: FileState) -> str:
        return format_relative_name(self.root, self.get_path(file))

    def poll_changes(self) -> TreeStatus:
        """Queue the videos that are new or changed, and forget the files that are gone."""
        status = TreeStatus(self._find_root_error())
        if status.root_error:
            return status  # The index stays, since the same files will probably return.
        known = self._states.get_directories()
        sweep_directories, sweep_files = self._advance_sweep(sorted(known))
        visited = set(self._walk_directories(known, sweep_directories, status))
        for directory in known.keys() - visited:
            self._states.remove_directory(directory)
        recent_files = self._states.list_recently_changed_files(RECENT_FILE_COUNT)
        failed_files = self._states.list_failed_files()
        files = {*recent_files, *failed_files, *sweep_files}
        self._reclassify_changed_files(file for file in files if file.directory in visited)
        return status

    def is_file_scored(self, path: Path) -> bool:
        file = self._find_file(split_stream_suffix(path)[0])
        return file is not None and file.status == FileStatus.SCORED

    def queue_files(self, paths: Iterable[Path]) -> None:
        """Queue files again, although they have not changed."""
        self._states.set_files([file.mark_pending() for file in self.find_files(paths)])

    def find_files(self, paths: Iterable[Path]) -> list[FileState]:
        return [file for file in map(self._find_file, paths) if file]

    def add_new_videos(self, paths: Iterable[Path]) -> None:
        """Queue video files that are known to be new, without listing their directories."""
        files = [
            self._stat_file(path.parent.relative_to(self.root).as_posix(), path.name)
            for path in paths
            if self._find_file(path) is None
        ]
        if files:
            self._states.set_files(list(map(self._queue_unless_scored, files)))

    def _find_file(self, path: Path) -> FileState | None:
        if not path.is_relative_to(self.root):
            return None
        parts = path.relative_to(self.root).parts
        if path.is_dir():
            return self._states.get_file("/".join(parts), "")
        return self._states.get_file("/".join(parts[:-1]), path.name)

    def _find_root_error(self) -> str:
        """An empty directory is an error only if it once had videos, as a mount point has."""
        excluded_names = self._get_excluded_names(self.root)
        try:
            with os.scandir(self.root) as entries:
                has_entries = any(
                    not (entry.name.startswith(".") or entry.name in excluded_names)
                    and Path(entry) != self._store.output_directory
                    for entry in entries
                )
        except OSError as error:
            return _format_directory_error(error)
        is_error = not has_entries and self._store.videos.get_latest_record() is not None
        return "the directory is empty" if is_error else ""

    def _advance_sweep(self, directories: list[str]) -> tuple[set[str], list[FileState]]:
        """Return the next directories to list again and files to stat, in a cycle over all."""
        position = self._store.metadata.get_value(MetadataKey.SWEEP_POSITION, ["", ""])
        start_directory, start_name = position
        next_position, budget = ["", ""], SWEEP_FILE_COUNT
        entered_directories, files = set(), []
        for directory in (item for item in directories if item >= start_directory):
            if budget <= SWEEP_DIRECTORY_COST:
                next_position = [directory, ""]
                break
            after_name = start_name if directory == start_directory else ""
            if not after_name:
                entered_directories.add(directory)
                budget -= SWEEP_DIRECTORY_COST
            batch = self._states.list_files(directory, after_name, budget)
            files += batch
            budget -= len(batch)
            if budget == 0:
                next_position = [directory, batch[-1].name]
                break
        if next_position != position:
            self._store.metadata.set_value(MetadataKey.SWEEP_POSITION, next_position)
        return entered_directories, files

    def _walk_directories(
        self, known: Mapping[str, DirectoryState], forced: Collection[str], status: TreeStatus
    ) -> Iterator[str]:
        """Yield each readable directory, after listing it if it may have changed or is `forced`."""
        first_paths: dict[tuple[int, int], str] = {}
        stack = [""]
        while stack:
            directory = stack.pop()
            path, state = f"{self.root}/{directory}", known.get(directory)
            try:
                stat = os.stat(path)
                first_path = first_paths.setdefault((stat.st_dev, stat.st_ino), path)
                if first_path != path and os.path.realpath(first_path) == os.path.realpath(path):
                    continue  # A symlink leads to a directory that was already visited.
                needs_listing = directory in forced or not _is_listing_current(state, stat)
                listing = self._list_directory(directory) if needs_listing else None
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError as error:
                name = format_relative_name(self.root, Path(path))
                status.directory_errors[name] = _format_directory_error(error)
                continue
            if listing:
                self._store_listing(directory, listing, stat, state)
            yield directory
            names = listing.subdirectories if listing else known[directory].subdirectories
            stack += (posixpath.join(directory, name) for name in reversed(names))

    def _store_listing(
        self,
        directory: str,
        listing: _Listing,
        stat: os.stat_result,
        previous: DirectoryState | None,
    ) -> None:
        """Store a directory's new state together with its new and deleted files."""
        now, file_names, subdirectories = listing
        signature = _format_directory_signature(stat)
        is_unchanged = previous is not None and previous.stat_signature == signature
        first_listed_time = previous.first_listed_time if previous and is_unchanged else now
        is_settled = (
            abs(now - first_listed_time) >= MTIME_RESOLUTION_SECONDS
            or now - stat.st_ctime >= MAX_CLOCK_SKEW_SECONDS
        )
        state = DirectoryState(signature, first_listed_time, is_settled, subdirectories)
        known_names = self._states.get_file_names(directory)
        if state != previous or file_names != known_names:
            new_files = self._classify_files(directory, file_names, file_names - known_names)
            with self._store.begin_write():
                self._states.remove_files(directory, known_names - file_names)
                self._states.set_files(new_files)
                self._states.set_directory(directory, state)

    def _list_directory(self, directory: str) -> _Listing:
        path, start_time = self.root / directory, time.time()
        with os.scandir(path) as iterator:
            entries = list(iterator)
        subdirectories = {entry.name for entry in entries if _is_directory(entry)}
        names = {entry.name for entry in entries if not entry.name.startswith(".")}
        names -= self._get_excluded_names(path)
        return _Listing(start_time, names - subdirectories, sorted(names & subdirectories))

    def _get_excluded_names(self, directory: Path) -> set[str]:
        output_names = (path.name for path in self._output_paths if path.parent == directory)
        return {LOST_AND_FOUND, *output_names}

    def _reclassify_changed_files(self, files: Iterable[FileState]) -> None:
        """A pending file is left out, because it is checked when its turn comes."""
        changed_names = defaultdict(set)
        for file in files:
            is_checked = file.name and file.status != FileStatus.PENDING
            if is_checked and get_stat_signature(self.get_path(file)) != file.stat_signature:
                changed_names[file.directory].add(file.name)
        for directory, names in changed_names.items():
            file_names = self._states.get_file_names(directory)
            self._states.set_files(self._classify_files(directory, file_names, names & file_names))

    def _classify_files(
        self, directory: str, file_names: Collection[str], selected_names: Collection[str]
    ) -> list[FileState]:
        """Return the states of the `selected_names`, and of the image sequence that they are in."""
        if not selected_names:
            return []
        # The signatures come first, so that a change during classification is noticed later.
        files = [self._stat_file(directory, name) for name in sorted(selected_names)]
        path = self.root / directory
        result = classify_directory(path, file_names, selected_names, self.root)
        video_paths = set(result.video_paths)
        if path in video_paths:
            files.append(self._stat_file(directory, ""))

        def assign_status(file: FileState) -> FileState:
            file_path = self.get_path(file)
            if file_path in result.skipped_files:
                return file.mark_done(FileStatus.SKIPPED, result.skipped_files[file_path])
            return self._queue_unless_scored(file) if file_path in video_paths else file

        return list(map(assign_status, files))

    def _stat_file(self, directory: str, name: str) -> FileState:
        path = self.root.joinpath(directory, name)
        signature, change_time = get_stat_signature(path), get_change_time(path)
        return FileState(directory, name, signature, change_time, FileStatus.SCORED)

    def _queue_unless_scored(self, file: FileState) -> FileState:
        file = file._replace(sort_time=_estimate_start_time(self.get_path(file)))
        is_scored = self._states.is_scored(self.get_video_name(file), file.stat_signature)
        return file if is_scored else file.mark_pending()


def get_change_time(path: Path) -> float:
    """Return the file's ctime, which a copy cannot preserve, or 0 if it is missing."""
    try:
        return path.stat().st_ctime
    except OSError:
        return 0


def _estimate_start_time(path: Path) -> float:
    """Return the time that the path states, or else the mtime. The file is not opened."""
    start_time = parse_path_timestamp(path)
    try:
        return start_time.timestamp() if start_time else path.stat().st_mtime
    except OSError:
        return 0


def _is_listing_current(state: DirectoryState | None, stat: os.stat_result) -> bool:
    signature = _format_directory_signature(stat)
    return state is not None and state.is_settled and state.stat_signature == signature


def _format_directory_signature(stat: os.stat_result) -> str:
    return f"{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # The entry is a symlink whose target cannot be read.
        return False


def _format_directory_error(error: OSError) -> str:
    return f"the directory cannot be read ({error.strerror})"

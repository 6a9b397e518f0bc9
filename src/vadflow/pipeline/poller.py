"""Taking the queued files of a watch in recording order, once the recorder has finished them."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vadflow.pipeline.directory_index import DirectoryIndex, get_change_time
from vadflow.storage.files import get_stat_signature
from vadflow.store.file_states import FileState, FileStateRepository
from vadflow.video.layouts import get_source_key

SETTLE_SECONDS = 4  # A file that has not changed for this long counts as complete.
GROWING_SETTLE_SECONDS = 30  # The same, for a camera's newest file if it was seen to grow.
MAX_CHUNK_FILE_COUNT = 200


class FileChunk(NamedTuple):
    """Consecutive files of the queue, with their current stat signatures."""

    completed: list[FileState]
    growing: list[FileState]
    is_last: bool


class FileQueuePoller:
    """Yields the files that are due, in chunks of bounded size.

    Without `files_can_grow`, a file is complete as soon as it has its name.
    """

    def __init__(
        self, index: DirectoryIndex, states: FileStateRepository, files_can_grow: bool = True
    ) -> None:
        self._index, self._states, self._files_can_grow = index, states, files_can_grow
        self._growing_paths: set[Path] = set()

    def iter_chunks(self, due_time: float, include_failed: bool) -> Iterator[FileChunk]:
        """Yield each due file once. `FileStateRepository.list_due_files` has the arguments."""
        last_file, growing_paths = None, set[Path]()
        while files := self._states.list_due_files(
            due_time, include_failed, last_file, MAX_CHUNK_FILE_COUNT
        ):
            last_file = files[-1]
            chunk = self._wait_for_completed_files(list(map(self._restat_file, files)))
            growing_paths.update(map(self._index.get_path, chunk.growing))
            yield chunk
        self._growing_paths = growing_paths

    def _restat_file(self, file: FileState) -> FileState:
        path = self._index.get_path(file)
        signature = get_stat_signature(path)
        if signature == file.stat_signature:
            return file
        file = file._replace(stat_signature=signature, change_time=get_change_time(path))
        return file.mark_pending()

    def _wait_for_completed_files(self, files: list[FileState]) -> FileChunk:
        is_last = len(files) < MAX_CHUNK_FILE_COUNT
        if not self._files_can_grow:
            return FileChunk(files, [], is_last)
        paths = {file: self._index.get_path(file) for file in files}
        ages = {file: time.time() - file.change_time for file in files}
        # A recorder that has begun a camera's next file has finished the previous one.
        newest_files = {get_source_key(path): file for file, path in paths.items()}
        growing = {
            file
            for file in newest_files.values()
            if paths[file] in self._growing_paths and 0 <= ages[file] < GROWING_SETTLE_SECONDS
        }
        recent = [file for file in files if file not in growing and ages[file] < SETTLE_SECONDS]
        if recent:
            # A network file system's clock may be ahead, so wait and compare signatures.
            min_age = max(min(ages[file] for file in recent), 0)
            time.sleep(SETTLE_SECONDS - min_age)
            growing.update(
                file for file in recent if get_stat_signature(paths[file]) != file.stat_signature
            )
        completed = [file for file in files if file not in growing]
        return FileChunk(completed, [file for file in files if file in growing], is_last)

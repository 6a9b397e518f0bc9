"""Scoring a chunk of queued files, and recording what became of each."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vadflow.core.errors import VadflowError, logger
from vadflow.pipeline import failures
from vadflow.pipeline.batch_runner import BatchRunner
from vadflow.pipeline.directory_index import DirectoryIndex
from vadflow.pipeline.incremental import FailedVideo, IngestedVideo
from vadflow.pipeline.poller import FileChunk
from vadflow.pipeline.watch_result import WatchResult
from vadflow.storage.files import get_stat_signature
from vadflow.store.file_states import FileState, FileStateRepository, FileStatus
from vadflow.video.layouts import get_source_key
from vadflow.video.substreams import SUBSTREAM_REASON, RedundancyChecker, is_substream

COPY_REASON = "copies of scored files"
# If this many new files in a row raise, the cause is probably not in the files.
MAX_CONSECUTIVE_EXCEPTION_COUNT = 3
MAIN_STREAM_TIMEOUT_SECONDS = 30  # A new substream file waits this long for its main file.
MAX_SUBSTREAM_DELAY_SECONDS = 3600  # Between the last changes of a main file and its substream.


@dataclass
class FileProcessor:
    """Processes the chunks of one poll, and adds what happens to `result`.

    Attributes:
        incomplete_seconds: A file that fails this soon after a change counts as unfinished.
        log_repeated_failures: Whether to log a failure that the file also had last time.
        active_source_keys: The `get_source_key` of each new file that did not become a video.
    """

    index: DirectoryIndex
    states: FileStateRepository
    runner: BatchRunner
    clock: Callable[[], float]
    result: WatchResult
    incomplete_seconds: float
    log_repeated_failures: bool
    active_source_keys: set[str] = field(default_factory=set)

    def process_chunk(self, chunk: FileChunk) -> Iterator[IngestedVideo]:
        """Yield each video once it is stored. An exception leaves the other files in the queue."""
        for file in chunk.growing:
            self._defer_file(file)
        files = self._select_files_to_score(chunk.completed)
        if files:
            yield from self._score_files({self.index.get_video_name(file): file for file in files})

    def _select_files_to_score(self, files: Sequence[FileState]) -> list[FileState]:
        """Leave out the files that are gone, that cannot be opened, or that became redundant."""
        selected, skipped = [], []
        paths = {file: self.index.get_path(file) for file in files}
        checker = self._create_checker() if any(map(is_substream, paths.values())) else None
        for file, path in paths.items():
            if _is_deleted(path):
                continue  # Its mount may return. If not, the directory's next listing removes it.
            if checker and checker.get_skip_reason(path) == SUBSTREAM_REASON:
                skipped.append(file.mark_done(FileStatus.SKIPPED, SUBSTREAM_REASON))
            elif checker and self._may_precede_main_file(file, path):
                self._defer_file(file)
            elif reason := failures.find_access_error(path):
                self._record_failure(file, reason)
            else:
                selected.append(file)
        if skipped:
            self.states.set_files(skipped)
        return selected

    def _may_precede_main_file(self, file: FileState, path: Path) -> bool:
        """Return whether `file` is a new substream file whose main file has yet to appear."""
        is_recent = abs(time.time() - file.change_time) < MAIN_STREAM_TIMEOUT_SECONDS
        if not (is_recent and is_substream(path)):
            return False
        return not RedundancyChecker(self.index.root).get_skip_reason(path)

    def _score_files(self, files: dict[str, FileState]) -> Iterator[IngestedVideo]:
        done = {name: file.mark_done(FileStatus.SCORED) for name, file in files.items()}
        paths = {name: self.index.get_path(file) for name, file in files.items()}
        exception_count = 0
        for name, video in self.runner.process_files(paths):
            if isinstance(video, IngestedVideo):
                exception_count = 0
                yield video
            elif isinstance(video, FailedVideo) and name in done:
                del done[name]
                self._handle_failed_video(files[name], video)
                is_exception = video.reason.startswith(failures.UNEXPECTED_ERROR_MESSAGE)
                exception_count += is_exception and files[name].attempt_count == 0
                if exception_count >= MAX_CONSECUTIVE_EXCEPTION_COUNT:
                    raise VadflowError(f"Several files in a row failed. {name}: {video.reason}.")
            elif video.name in done:
                done[name] = files[name].mark_done(FileStatus.SKIPPED, COPY_REASON)
                self.active_source_keys.add(get_source_key(paths[name]))
        self.states.set_files(done.values())

    def _handle_failed_video(self, file: FileState, video: FailedVideo) -> None:
        path = self.index.get_path(file)
        if _is_deleted(path):
            return
        has_changed = get_stat_signature(path) != file.stat_signature
        if has_changed or self._may_be_incomplete(file, video.reason):
            self._defer_file(file)
        elif video.name == self.index.get_video_name(file):
            self._record_failure(file, video.reason)
        else:
            self._record_failure(file, f"{video.name}: {video.reason}")

    def _may_be_incomplete(self, file: FileState, reason: str) -> bool:
        is_recent = abs(time.time() - file.change_time) < self.incomplete_seconds
        if not is_recent or reason.startswith(failures.UNEXPECTED_ERROR_MESSAGE):
            return False
        reported = self.states.get_unreadable_files().get(self.index.get_video_name(file))
        return reported is None or reported.stat_signature != file.stat_signature

    def _defer_file(self, file: FileState) -> None:
        self.result.unfinished.append(self.index.get_video_name(file))
        self.active_source_keys.add(get_source_key(self.index.get_path(file)))
        if file.status == FileStatus.PENDING:
            self.states.set_files([file])

    def _record_failure(self, file: FileState, reason: str) -> None:
        name, failed = (
            self.index.get_video_name(file),
            failures.schedule_retry(file, reason, self.clock()),
        )
        self.states.set_files([failed])
        if file.attempt_count == 0:
            self.active_source_keys.add(get_source_key(self.index.get_path(file)))
        if file.status == failed.status == FileStatus.CORRUPT:
            return
        self.result.unreadable[name] = reason
        if self.log_repeated_failures or reason != file.reason:
            logger.error("Not scanned: %s: %s", name, reason)
        if failed.status == FileStatus.CORRUPT:
            self._queue_needed_substreams(failed)

    def _queue_needed_substreams(self, corrupt_file: FileState) -> None:
        """Queue the skipped substreams that have footage which only `corrupt_file` also had."""
        substreams = self.states.list_skipped_files(
            SUBSTREAM_REASON,
            corrupt_file.change_time - MAX_SUBSTREAM_DELAY_SECONDS,
            corrupt_file.change_time + MAX_SUBSTREAM_DELAY_SECONDS,
        )
        if substreams:
            checker = self._create_checker()
            self.states.set_files(
                file._replace(sort_time=corrupt_file.sort_time).mark_pending()
                for file in substreams
                if not checker.get_skip_reason(self.index.get_path(file))
            )

    def _create_checker(self) -> RedundancyChecker:
        failed_files = self.states.list_failed_files()
        corrupt_files = (file for file in failed_files if file.status == FileStatus.CORRUPT)
        return RedundancyChecker(self.index.root, set(map(self.index.get_path, corrupt_files)))


def _is_deleted(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False

"""The loop of a watch: poll, score and ingest, check the cameras, and refresh the output files."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

from vadflow.core.backoff import Backoff
from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.errors import logger
from vadflow.core.events import Event
from vadflow.core.interval_timer import IntervalTimer
from vadflow.core.names import REPORT_FILENAME
from vadflow.notifications.outbox import Outbox
from vadflow.operations.retention import Retention, RetentionPolicy
from vadflow.pipeline.batch_runner import BatchRunner
from vadflow.pipeline.camera_monitor import CameraMonitor
from vadflow.pipeline.directory_index import DirectoryIndex, TreeStatus
from vadflow.pipeline.file_processor import FileProcessor
from vadflow.pipeline.incremental import IncrementalScanner, IngestedVideo
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.output_refresher import OutputRefresher
from vadflow.pipeline.poller import FileChunk, FileQueuePoller
from vadflow.pipeline.stale_videos import list_and_prune_stale_paths
from vadflow.pipeline.watch_result import WatchResult
from vadflow.store.event_store import EventStore
from vadflow.store.records import UnreadableFile
from vadflow.video.collection import format_relative_name

POLL_INTERVAL_SECONDS = 5
MAX_POLL_INTERVAL_SECONDS = 60  # After several polls in a row have failed.
# A file that fails to decode this soon after a change may be incomplete, like an unclosed MP4.
INCOMPLETE_FILE_SECONDS = 120
# A running watch waits this long for its directory to return, before its cameras are offline.
LOST_SOURCE_SECONDS = 60
POLL_TIME_INTERVAL_SECONDS = 30  # Between two writes of the time of the last poll.
RETRY_NOTICE = "The watch will try again."


class WatchLoop:
    """Keeps the history in `store` up to date with `source_directory`.

    New events are marked as pending if there is an `outbox`. `once` says that the process will poll
    only once, as in cron. `clock` returns the POSIX time for retries and for cameras' silences.
    """

    IS_LIVE = False  # Whether the files are the segments of live cameras.

    def __init__(
        self,
        options: ScanOptions,
        source_directory: Path,
        store: EventStore,
        outbox: Outbox | None = None,
        policy: RetentionPolicy | None = None,
        *,
        once: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._outbox, self._is_single_run, self._clock = store, outbox, once, clock
        self._camera_settings = options.read_camera_settings()
        mark_pending = outbox is not None
        self._index = DirectoryIndex(source_directory, store)
        self._poller = FileQueuePoller(self._index, store.file_states, not self.IS_LIVE)
        self._runner = BatchRunner(
            partial(
                IncrementalScanner, options, source_directory, store, mark_pending, self.IS_LIVE
            )
        )
        self._monitor = CameraMonitor(source_directory, store, mark_pending)
        self._refresher = OutputRefresher(store)
        self._retention = Retention(store, policy or RetentionPolicy())
        self._error_logs: dict[str, RepeatedErrorLog] = defaultdict(
            partial(RepeatedErrorLog, RETRY_NOTICE)
        )
        self._directory_errors: dict[str, str] = {}
        self._source_loss_time: float | None = None
        self._poll_time_timer = IntervalTimer(POLL_TIME_INTERVAL_SECONDS)

    def run_forever(self) -> NoReturn:
        """Poll until interrupted. A failed poll is logged once per distinct error, and retried."""
        self._record_poll_time()
        self._runner.get_or_create_scanner()  # An unusable model must fail now, not at every poll.
        logger.info("Watching %s. Press Ctrl-C to stop.", self._describe_source())
        error_log = RepeatedErrorLog(RETRY_NOTICE)
        backoff = Backoff(POLL_INTERVAL_SECONDS, MAX_POLL_INTERVAL_SECONDS)
        while True:
            with error_log.catch_errors():
                self.poll_once()
            if error_log.failure_count:
                time.sleep(backoff.compute_delay(error_log.failure_count))
            else:
                self._wait_for_next_poll()

    def poll_once(self) -> WatchResult:
        """Process the files that are due. Raise if the history or the cache cannot be written."""
        store, start_time = self._store, self._clock()
        processor = self._create_processor(INCOMPLETE_FILE_SECONDS)
        result = processor.result
        with store.reuse_connection():
            self._run_maintenance()
            tree = self._index.poll_changes()
            result.unreadable |= self._log_directory_errors(tree)
            try:
                if not tree.root_error:
                    self._process_queue(processor, include_failed=self._is_single_run)
                    self._process_stale_files(processor)
            finally:
                self._run_side_task("failures", self._publish_failures)
            is_source_lost = self._track_source_loss(tree, start_time)
            self._add_events(
                result,
                self._monitor.check_cameras(
                    start_time, processor.active_source_keys, is_source_lost
                ),
            )
            self._report_caught_up()
            if self._is_single_run:
                self._refresher.write_output_files(force=True)
            else:
                self._refresh_outputs()
        result.unfinished = sorted(set(result.unfinished))
        return result

    def _describe_source(self) -> str:
        return str(self._index.root)

    def _wait_for_next_poll(self) -> None:
        time.sleep(POLL_INTERVAL_SECONDS)

    def _create_processor(self, incomplete_seconds: float) -> FileProcessor:
        return FileProcessor(
            self._index,
            self._store.file_states,
            self._runner,
            self._clock,
            WatchResult(self._store.output_directory / REPORT_FILENAME),
            incomplete_seconds,
            log_repeated_failures=self._is_single_run,
        )

    def _process_queue(self, processor: FileProcessor, include_failed: bool) -> None:
        for chunk in self._poller.iter_chunks(self._clock(), include_failed):
            self._process_chunk(processor, chunk)
            self._run_maintenance()
            if not chunk.is_last:
                self._refresh_outputs()

    def _process_chunk(self, processor: FileProcessor, chunk: FileChunk) -> None:
        for video in processor.process_chunk(chunk):
            processor.result.videos.append(video.name)
            self._add_events(processor.result, video.new_events)
            self._record_poll_time()
            self._report_video(video)

    def _report_video(self, video: IngestedVideo) -> None:
        logger.info("%s: %d new event(s)", video.name, len(video.new_events))

    def _process_stale_files(self, processor: FileProcessor) -> None:
        """Score again what a removed mask hid. A running watch does one part of it per poll."""
        previous_paths = None
        while paths := list_and_prune_stale_paths(
            self._store, self._camera_settings, self._index.is_file_scored
        ):
            if paths == previous_paths:
                return
            self._index.queue_files(paths)
            self._process_queue(processor, include_failed=False)
            if not self._is_single_run:
                return
            previous_paths = paths

    def _add_events(self, result: WatchResult, events: list[Event]) -> None:
        result.events += events
        self._announce_events(events)

    def _announce_events(self, events: list[Event]) -> None:
        if events and self._outbox:
            self._outbox.notify_new_events()

    def _report_caught_up(self) -> None:
        if self._outbox:
            self._outbox.report_caught_up()

    def _record_poll_time(self) -> None:
        if self._poll_time_timer.restart_if_due():
            task = partial(self._store.streams.set_last_poll_time, self._clock())
            self._run_side_task("poll time", task)

    def _run_maintenance(self) -> None:
        self._record_poll_time()
        self._run_side_task("verdicts", self._refresher.save_changed_verdicts)
        self._run_side_task("evidence", self._refresher.preserve_evidence)
        self._run_side_task("retention", self._apply_retention)

    def _apply_retention(self) -> None:
        """A call deletes a bounded amount, so that it does not hold up a running watch."""
        has_more = self._retention.apply(self._clock())
        while has_more and self._is_single_run:
            has_more = self._retention.apply(self._clock())

    def _refresh_outputs(self) -> None:
        self._run_side_task("outputs", partial(self._refresher.write_output_files, force=False))

    def _run_side_task(self, name: str, task: Callable[[], None]) -> None:
        """Run a task whose failure must not stop the scoring."""
        with self._error_logs[name].catch_errors():
            task()

    def _log_directory_errors(self, tree: TreeStatus) -> dict[str, str]:
        """Log the errors that are new, and return all by name."""
        errors = dict(tree.directory_errors)
        if tree.root_error:
            name = format_relative_name(self._index.root, self._index.root)
            errors[name] = f"{tree.root_error}. Is the recorder's disk mounted?"
        for name, reason in errors.items() - self._directory_errors.items():
            logger.error("Not scanned: %s: %s", name, reason)
        self._directory_errors = errors
        return errors

    def _publish_failures(self) -> None:
        """Make the report list exactly the files and directories that are still unreadable."""
        states = self._store.file_states
        files = {name: UnreadableFile("", text) for name, text in self._directory_errors.items()}
        for file in states.list_failed_files():
            files[self._index.get_video_name(file)] = UnreadableFile(
                file.stat_signature, file.reason
            )
        states.replace_unreadable_files(files)

    def _track_source_loss(self, tree: TreeStatus, now: float) -> bool:
        """Return whether the directory has been unavailable for long enough to report it."""
        if not tree.root_error:
            self._source_loss_time = None
            return False
        if self._source_loss_time is None:
            self._source_loss_time = now
        return self._is_single_run or now - self._source_loss_time >= LOST_SOURCE_SECONDS

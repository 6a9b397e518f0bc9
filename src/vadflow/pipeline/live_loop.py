"""The loop of a watch on live cameras, which polls whenever a segment ends."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, override

from vadflow.core.errors import format_truncated_list, logger
from vadflow.core.events import Event
from vadflow.core.interval_timer import IntervalTimer
from vadflow.notifications.outbox import Outbox
from vadflow.operations.retention import RetentionPolicy
from vadflow.pipeline.background_outputs import BackgroundOutputWriter
from vadflow.pipeline.background_pruning import BackgroundCachePruner
from vadflow.pipeline.file_processor import FileProcessor
from vadflow.pipeline.incremental import IngestedVideo
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.poller import MAX_CHUNK_FILE_COUNT, FileChunk
from vadflow.pipeline.segment_priority import select_next_segments
from vadflow.pipeline.stale_videos import find_and_prune_stale_path
from vadflow.pipeline.stream_monitor import StreamMonitor
from vadflow.pipeline.watch_loop import WatchLoop
from vadflow.pipeline.watch_result import WatchResult
from vadflow.runtime.progress import format_approximate_duration
from vadflow.storage.cache import defer_cache_pruning
from vadflow.store.event_store import EventStore
from vadflow.streams.recorder_group import RecorderGroup

IDLE_POLL_SECONDS = 1
MAINTENANCE_INTERVAL_SECONDS = 10
# The recorders report their segments, so listing the tree only finds deletions and earlier runs'.
LISTING_INTERVAL_SECONDS = 300
# Scoring is behind once a segment has waited this long, and has caught up below the second value.
BEHIND_SECONDS = 60
CAUGHT_UP_SECONDS = 20


class LiveWatchLoop(WatchLoop):
    """Scores the segments that the running `recorders` write to `source_directory`."""

    IS_LIVE = True

    def __init__(
        self,
        options: ScanOptions,
        source_directory: Path,
        store: EventStore,
        outbox: Outbox | None,
        policy: RetentionPolicy,
        recorders: RecorderGroup,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__(options, source_directory, store, outbox, policy, clock=clock)
        self._recorders = recorders
        self._stream_monitor = StreamMonitor(store, recorders.recorders, outbox is not None)
        self._maintenance_timer = IntervalTimer(MAINTENANCE_INTERVAL_SECONDS)
        self._listing_timer = IntervalTimer(LISTING_INTERVAL_SECONDS)
        self._output_writer = BackgroundOutputWriter(store, self._error_logs["outputs"])
        self._cache_pruner = BackgroundCachePruner(self._error_logs["cache"])
        self._is_behind = self._is_listed = self._has_deferred_segments = False

    @override
    def run_forever(self) -> NoReturn:
        # Closing the connection after each poll would checkpoint the log every second.
        with self._store.reuse_connection():
            self._stream_monitor.publish_states()
            try:
                super().run_forever()
            finally:
                self._cache_pruner.stop_process()
                self._output_writer.finish_writing()

    @override
    def poll_once(self) -> WatchResult:
        processor = self._create_processor(incomplete_seconds=0)
        self._check_streams(is_scoring_next=True)
        segments = self._recorders.list_unscored_segments()
        try:
            if not self._is_listed:
                self._list_tree_if_due()
            self._index.add_new_videos(segments)
            self._log_backlog()
            deferred_paths = self._process_next_segments(processor)
            self._has_deferred_segments = bool(deferred_paths)
            self._recorders.release_segments(set(segments) - deferred_paths)
            self._list_tree_if_due()
            self._process_stale_files(processor)
        finally:
            self._run_maintenance()  # Retention matters most while a full disk stops the scoring.
            self._check_streams()
        if not (self._is_behind or self._has_deferred_segments):
            self._report_caught_up()
        self._refresh_outputs()
        return processor.result

    @override
    def _describe_source(self) -> str:
        return format_truncated_list([item.camera.name for item in self._recorders.recorders])

    @override
    def _wait_for_next_poll(self) -> None:
        if not self._has_deferred_segments:
            self._recorders.wait_for_segment(IDLE_POLL_SECONDS)

    def _process_next_segments(self, processor: FileProcessor) -> set[Path]:
        """Score the most urgent segments, and return those that are left for the next poll."""
        now = self._clock()
        chunk = next(self._poller.iter_chunks(now, False), FileChunk([], [], is_last=True))
        if not chunk.is_last:
            self._process_queue(processor, include_failed=False)
            return set()
        onsets = self._index.find_files(self._recorders.list_onset_segments())
        selected = select_next_segments(chunk.completed, onsets, now)
        self._process_chunk(processor, chunk._replace(completed=selected))
        deferred = [file for file in chunk.completed if file not in selected]
        return set(map(self._index.get_path, deferred))

    @override
    def _process_chunk(self, processor: FileProcessor, chunk: FileChunk) -> None:
        with defer_cache_pruning():
            super()._process_chunk(processor, chunk)

    @override
    def _process_stale_files(self, processor: FileProcessor) -> None:
        """Rescore one segment, unless a new one waits. Queueing it would report a backlog."""
        # The group's own method would reset the event that ends `_wait_for_next_poll`.
        if any(recorder.list_unscored_segments() for recorder in self._recorders.recorders):
            return
        path = find_and_prune_stale_path(
            self._store, self._camera_settings, self._index.is_file_scored
        )
        if path:
            self._process_chunk(processor, FileChunk(self._index.find_files([path]), [], True))

    @override
    def _report_video(self, video: IngestedVideo) -> None:
        if video.new_events:
            super()._report_video(video)
        self._check_streams()

    @override
    def _announce_events(self, events: list[Event]) -> None:
        if events:
            self._output_writer.report_new_events()
        super()._announce_events(events)

    @override
    def _run_maintenance(self) -> None:
        if self._maintenance_timer.restart_if_due():
            super()._run_maintenance()
            self._run_side_task("failures", self._publish_failures)
            self._run_side_task("cache reservation", self._cache_pruner.start_pruning_if_due)

    @override
    def _refresh_outputs(self) -> None:
        self._output_writer.start_write_if_due()

    def _list_tree_if_due(self) -> None:
        if self._listing_timer.restart_if_due() or not self._is_listed:
            self._log_directory_errors(self._index.poll_changes())
            self._is_listed = True

    def _check_streams(self, is_scoring_next: bool = False) -> None:
        with self._error_logs["streams"].catch_errors():
            self._announce_events(self._stream_monitor.check_streams(is_scoring_next))

    def _log_backlog(self) -> None:
        now = self._clock()
        files = self._store.file_states.list_due_files(now, False, None, MAX_CHUNK_FILE_COUNT)
        end_times = (file.change_time for file in files if not file.attempt_count)
        delay_seconds = now - min(end_times, default=now)
        if not self._is_behind and delay_seconds >= BEHIND_SECONDS:
            self._is_behind = True
            logger.warning(
                "Scoring is %s behind the cameras, so events are late. All video is still recorded "
                "and will be scored. If this lasts, use the cameras' substreams, or fewer cameras.",
                format_approximate_duration(delay_seconds),
            )
        elif self._is_behind and delay_seconds < CAUGHT_UP_SECONDS:
            self._is_behind = False
            logger.info("Scoring has caught up with the cameras.")

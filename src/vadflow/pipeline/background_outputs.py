"""Writing a live watch's output files in another process, so that scoring never waits."""

import time
from pathlib import Path

from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.interval_timer import IntervalTimer
from vadflow.pipeline.output_refresher import MAX_OUTPUT_TIME_FRACTION, OutputRefresher
from vadflow.runtime.background_worker import BackgroundWorker
from vadflow.store.event_store import EventStore

# The app reads the history, not these files.
OUTPUT_INTERVAL_SECONDS = 300
EVENT_OUTPUT_INTERVAL_SECONDS = 15


class BackgroundOutputWriter:
    """Writes one set of files at a time, and logs a failure to `error_log`.

    The lock of the staging directory excludes a writer that has outlived a killed watch.
    """

    def __init__(self, store: EventStore, error_log: RepeatedErrorLog) -> None:
        self._store, self._error_log = store, error_log
        self._worker = BackgroundWorker(error_log)
        self._timer = IntervalTimer(OUTPUT_INTERVAL_SECONDS)
        self._event_timer = IntervalTimer(EVENT_OUTPUT_INTERVAL_SECONDS)
        self._has_unwritten_events = False
        self._start_time = 0.0

    def report_new_events(self) -> None:
        self._has_unwritten_events = True

    def start_write_if_due(self) -> None:
        """Log the result of a write that has ended, and start the next one if it is due."""
        self._worker.poll_call()
        min_interval_seconds = self._worker.cpu_seconds / MAX_OUTPUT_TIME_FRACTION
        if self._worker.is_busy or time.monotonic() - self._start_time < min_interval_seconds:
            return
        if self._store.videos.get_latest_record() is None:
            return
        is_due = self._has_unwritten_events and self._event_timer.restart_if_due()
        if self._timer.restart_if_due() or is_due:
            self._start_time, self._has_unwritten_events = time.monotonic(), False
            self._worker.start_call(_write_output_files, self._store.output_directory)

    def finish_writing(self) -> None:
        """Stop the background process, and write in this one if the files may lack an event."""
        is_outdated = self._has_unwritten_events or self._worker.is_busy
        self._worker.stop_process()
        if is_outdated:
            with self._error_log.catch_errors():
                OutputRefresher(self._store).write_output_files(force=True)


def _write_output_files(output_directory: Path) -> None:
    store = EventStore(output_directory)
    with store.reuse_connection():
        OutputRefresher(store).write_output_files(force=True)

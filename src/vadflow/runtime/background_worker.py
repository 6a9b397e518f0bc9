"""A low-priority process for repeated work that must not delay its caller."""

import logging
import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from subprocess import TimeoutExpired
from typing import Any

from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.errors import VadflowError, logger
from vadflow.runtime.workers import TaskFinished, WorkerProcess

NICENESS_INCREMENT = 15
TERMINATION_TIMEOUT_SECONDS = 5


class BackgroundWorker:
    """Runs one call at a time. The process is kept between calls, so that it imports only once.

    If the caller is killed, the process finishes its call and exits.

    Attributes:
        is_busy: Whether a call has started whose end `poll_call` has not reported yet.
        cpu_seconds: The CPU time of the latest finished call.
    """

    def __init__(self, error_log: RepeatedErrorLog) -> None:
        self._error_log = error_log
        self.is_busy, self.cpu_seconds = False, 0.0
        self._worker: WorkerProcess | None = None
        self._error: OSError | None = None
        self._terminate_process: Callable[[], object] = lambda: None

    def start_call(self, function: Callable[..., object], *arguments: object) -> None:
        """Start `function(*arguments)`. Large `arguments` would block until the process is up."""
        assert not self.is_busy
        try:
            self._get_or_start_process().start_task(0, _run_call, (function, arguments))
        except OSError:
            with self._error_log.catch_errors():
                raise
        else:
            self.is_busy, self._error = True, None

    def poll_call(self) -> bool:
        """Return whether a call has just ended, and log its warnings and error. It never blocks."""
        while self.is_busy and self._worker and self._worker.connection.poll():
            try:
                item = self._worker.connection.recv()
            except EOFError, OSError:
                self.stop_process()
                item = TaskFinished("A background process crashed")
            match item:
                case logging.LogRecord():
                    logger.handle(item)
                case float():
                    self.cpu_seconds = item
                case OSError():
                    self._error = item
                case TaskFinished(error):
                    self.is_busy = False
                    with self._error_log.catch_errors():
                        if error or self._error:
                            raise self._error or VadflowError(error)
                    return True
        return False

    def stop_process(self) -> None:
        """Terminate the process, which abandons a running call. A later call starts another."""
        self._terminate_process()
        self._worker, self.is_busy = None, False

    def _get_or_start_process(self) -> WorkerProcess:
        if self._worker is None or not self._worker.is_reusable():
            self.stop_process()
            self._worker = WorkerProcess()
            self._terminate_process = weakref.finalize(self, _terminate_process, self._worker)
            niceness = os.getpriority(os.PRIO_PROCESS, 0) + NICENESS_INCREMENT
            os.setpriority(os.PRIO_PROCESS, self._worker.process.pid, niceness)
        return self._worker


def _terminate_process(worker: WorkerProcess) -> None:
    """Unlike SIGKILL, SIGTERM can be deferred by a call that is replacing several files."""
    if worker.parent_pid == os.getpid():
        worker.process.terminate()
        with suppress(TimeoutExpired):
            worker.process.wait(TERMINATION_TIMEOUT_SECONDS)
        worker.kill_process()


def _run_call(function: Callable[..., object], arguments: tuple[object, ...]) -> Iterator[Any]:
    """Yield the call's `OSError` if it raises one, its log records, and then its CPU seconds."""
    records = SimpleQueue[logging.LogRecord]()
    handler, start_seconds = QueueHandler(records), time.process_time()
    logger.addHandler(handler)
    try:
        function(*arguments)
    except OSError as error:  # Its text may name a temporary file, so the caller needs `strerror`.
        yield error
    finally:
        logger.removeHandler(handler)
        while not records.empty():
            yield records.get()
        yield time.process_time() - start_seconds

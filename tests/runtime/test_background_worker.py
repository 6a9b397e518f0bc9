"""The low-priority process: its errors, its log and its restart."""

import os
import time

import pytest

from tests.pipeline.watch_support import wait_until
from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.errors import VadflowError, logger
from vadflow.runtime.background_worker import BackgroundWorker


def log_process_state():
    logger.warning("%d %d", os.getpid(), os.nice(0))


def raise_error(error):
    raise error


@pytest.fixture
def worker():
    worker = BackgroundWorker(RepeatedErrorLog())
    yield worker
    worker.stop_process()


def run_call(worker, function, *arguments):
    worker.start_call(function, *arguments)
    wait_until(lambda: worker.poll_call() or not worker.is_busy)


def test_errors_are_logged_once_and_only_a_crash_replaces_the_process(worker, caplog):
    run_call(worker, log_process_state)
    for filename in "first.tmp", "second.tmp":
        run_call(worker, raise_error, OSError(28, "No space left on device", filename))
    run_call(worker, raise_error, VadflowError("The history is corrupt."))
    run_call(worker, log_process_state)
    run_call(worker, os._exit, 1)
    run_call(worker, log_process_state)

    first_state, disk_error, history_error, second_state, crash, third_state = caplog.messages
    pid, niceness = map(int, first_state.split())
    assert pid != os.getpid()
    assert niceness > os.nice(0) or niceness == 19
    assert first_state == second_state != third_state
    assert "No space left on device" in disk_error
    assert "The history is corrupt" in history_error
    assert "crashed" in crash


def test_running_call_blocks_neither_polling_nor_stopping(worker):
    worker.start_call(time.sleep, 3600)
    assert not worker.poll_call()
    assert worker.is_busy
    worker.stop_process()
    assert not worker.is_busy

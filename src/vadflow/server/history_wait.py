"""Waiting for the history of a watch that was started together with the app."""

import time
from pathlib import Path

from filelock import FileLock, Timeout

from vadflow.core.errors import logger
from vadflow.core.names import HISTORY_FILENAME, SCORES_FILENAME
from vadflow.pipeline.locking import LOCK_FILENAME
from vadflow.store.event_store import EventStore

WATCH_START_TIMEOUT_SECONDS = 20
POLL_INTERVAL_SECONDS = 0.5


def wait_for_history(output_directory: Path) -> None:
    """Return once the directory has a history, or once no scan or watch is about to write one."""
    has_old_outputs = (output_directory / SCORES_FILENAME).exists()
    if output_directory.is_file() or has_old_outputs or _has_history(output_directory):
        return
    logger.info(
        "%s has no history yet. Waiting for a watch or scan to write one.", output_directory
    )
    deadline = time.monotonic() + WATCH_START_TIMEOUT_SECONDS
    while not _has_history(output_directory):
        if time.monotonic() >= deadline:
            # The lock's holder may be downloading a model, which can take any length of time.
            if not _is_locked(output_directory / LOCK_FILENAME):
                return
            deadline += WATCH_START_TIMEOUT_SECONDS
        time.sleep(POLL_INTERVAL_SECONDS)


def _has_history(output_directory: Path) -> bool:
    # Reading a missing database would run every migration in memory, at each poll.
    if not (output_directory / HISTORY_FILENAME).exists():
        return False
    return EventStore(output_directory).metadata.get_scoring_info() is not None


def _is_locked(lock_path: Path) -> bool:
    if not lock_path.exists():  # Acquiring the lock would create its directory.
        return False
    try:
        with FileLock(lock_path, blocking=False):
            return False
    except Timeout:
        return True

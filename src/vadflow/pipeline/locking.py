"""The lock that lets only one scan or watch at a time write to an output directory."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vadflow.core.errors import VadflowError, logger
from vadflow.operations.liveness import announce_watch
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

LOCK_FILENAME = ".vadflow-watch"
RETRY_SECONDS = 1


@contextmanager
def hold_watch_lock(output_directory: Path, once: bool = False) -> Iterator[None]:
    """Hold the lock during the block. Raise `VadflowError` if another process holds it.

    `once` tells `vadflow status` that this watch is expected to exit.
    """
    try:
        held_lock = FileLock(output_directory / LOCK_FILENAME).acquire(blocking=False)
    except Timeout:
        message = f"Another watch or scan is already writing to {output_directory}."
        raise VadflowError(message) from None
    with held_lock, announce_watch(output_directory, once, time.time()):
        yield


@contextmanager
def hold_scan_lock(store: EventStore) -> Iterator[None]:
    """Wait for any other scan, then hold the lock. Raise if the history is a watch's."""
    lock = FileLock(store.output_directory / LOCK_FILENAME)
    if not _try_acquire(lock, timeout=0):
        _reject_watch_history(store)
        logger.info("Waiting for another process that is writing to %s", store.output_directory)
        # The holder may be a watch that has only just started, and that will never release it.
        while not _try_acquire(lock, RETRY_SECONDS):
            _reject_watch_history(store)
    try:
        _reject_watch_history(store)
        yield
    finally:
        lock.release()


def _try_acquire(lock: FileLock, timeout: float) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=timeout)
    return lock.is_locked


def _reject_watch_history(store: EventStore) -> None:
    watched_directory = store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY)
    if watched_directory:
        raise VadflowError(
            f"{store.output_directory} holds the history of a watch on {watched_directory}, which "
            "a scan would replace. Choose another --out directory."
        )

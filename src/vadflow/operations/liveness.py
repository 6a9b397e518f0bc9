"""Telling whether a watch is running, without touching the lock that excludes other writers.

A watch gives up if that lock is held, so even a brief probe of it could make cron skip a run. It
waits for the lock on this module's file instead. The kernel releases both if the watch is killed.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

LIVENESS_FILENAME = ".vadflow-running"
MAX_START_TIME_COUNT = 8


class WatchRuns(NamedTuple):
    """The latest watch, and the POSIX start times of the latest watches with the same `once`."""

    is_running: bool
    once: bool
    start_times: list[float]


@contextmanager
def announce_watch(output_directory: Path, once: bool, now: float) -> Iterator[None]:
    """Make `probe_watch` report a running watch during the block. Hold the watch's lock first."""
    descriptor = os.open(output_directory / LIVENESS_FILENAME, os.O_RDWR | os.O_CREAT, 0o666)
    with open(descriptor, "rb+", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        previous = _parse_runs(file.read(), is_running=False)
        start_times = [*previous.start_times, now] if previous.once == once else [now]
        text = json.dumps({"once": once, "start_times": start_times[-MAX_START_TIME_COUNT:]})
        with suppress(OSError):  # On a full disk, the watch must still start and free space.
            file.truncate(os.pwrite(descriptor, text.encode(), 0))
        yield


def probe_watch(output_directory: Path) -> WatchRuns:
    """Return the state of the directory's watch. It creates no file, and works in any process."""
    try:
        file = (output_directory / LIVENESS_FILENAME).open("rb")
    except FileNotFoundError:
        return WatchRuns(is_running=False, once=False, start_times=[])
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _parse_runs(file.read(), is_running=True)
        return _parse_runs(file.read(), is_running=False)


def _parse_runs(data: bytes, is_running: bool) -> WatchRuns:
    try:
        stored = json.loads(data)
    except ValueError:  # The file is new, or is being written.
        return WatchRuns(is_running, once=False, start_times=[])
    return WatchRuns(is_running, stored["once"], stored["start_times"])

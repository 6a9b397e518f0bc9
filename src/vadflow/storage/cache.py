"""The cache's size limit, enforced by least-recently-used eviction."""

import atexit
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from vadflow.core.errors import VadflowError
from vadflow.storage import number_parser
from vadflow.storage.files import get_cache_path, replace_atomically

CACHE_LIMIT_ENV_VAR = "VADFLOW_CACHE_GB"
DEFAULT_CACHE_LIMIT_GB = 50
# The other directories hold downloads or tiny files, and do not count toward the limit.
EVICTABLE_DIRECTORY_PREFIXES = ("features", "media", "index-", "contents", "masks")
LEASE_DIRECTORY = "runs"
# Listing a full cache takes seconds, so each listing makes room for this fraction of the limit.
RESERVATION_FRACTION = 0.02
RESERVATION_FILENAME = "reservation"  # The limit, and the bytes that are left of that room.
# File system timestamps may lag the process's clock by this much.
TIMESTAMP_TOLERANCE_NS = 20_000_000

_is_pruning_deferred = threading.Event()


@dataclass(frozen=True, order=True, slots=True)
class _CachedFile:
    """A file in the cache. Instances sort in eviction order."""

    last_used_ns: int
    size_bytes: int
    path: str


def get_cache_limit_bytes() -> int:
    """Return the size limit that `VADFLOW_CACHE_GB` sets, or the default."""
    text = os.environ.get(CACHE_LIMIT_ENV_VAR)
    with suppress(ValueError):
        gigabytes = number_parser.parse_float(text) if text else DEFAULT_CACHE_LIMIT_GB
        if gigabytes >= 0:
            return int(gigabytes * 1e9)
    raise VadflowError(
        f"{CACHE_LIMIT_ENV_VAR} must be a non-negative number of gigabytes, such as 50, "
        f"got {text!r}."
    )


def update_access_time(path: Path) -> None:
    """Set the access time of `path` to now, because many file systems do not do so on a read."""
    with suppress(OSError):
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


@contextmanager
def hold_cache_lease() -> Iterator[None]:
    """Prevent every process from evicting files that were used since this context was entered."""
    lease_path = get_cache_path(LEASE_DIRECTORY, f"{time.time_ns()}-{uuid.uuid4().hex}")
    try:
        with FileLock(lease_path):
            yield
    finally:
        lease_path.unlink(missing_ok=True)


def hold_cache_lease_until_exit() -> None:
    """Hold a lease until process exit, so that a workflow's jobs can read earlier jobs' entries."""
    stack = ExitStack()
    stack.enter_context(hold_cache_lease())
    atexit.register(stack.close)


def measure_cache_directory_sizes() -> dict[str, int]:
    """Return the size in bytes of each top-level cache directory, by name."""
    return {
        directory.name: sum(file.size_bytes for file in _iter_cached_files(directory))
        for directory in _list_cache_directories()
    }


def reserve_cache_space(size_bytes: int) -> None:
    """Make room for `size_bytes`. The cache is listed only when the last reservation is used up.

    Concurrent processes may each take the same bytes, which only delays the next listing.
    """
    remaining_bytes = _read_reserved_bytes() - size_bytes
    if remaining_bytes < 0 and not _is_pruning_deferred.is_set():
        renew_cache_reservation(size_bytes)
    else:
        _write_reserved_bytes(remaining_bytes)


@contextmanager
def defer_cache_pruning() -> Iterator[None]:
    """Keep `reserve_cache_space` from listing the cache. Another process must renew the room."""
    _is_pruning_deferred.set()
    try:
        yield
    finally:
        _is_pruning_deferred.clear()


def is_cache_reservation_low() -> bool:
    """Return whether more than half of the reservation is used up."""
    return _read_reserved_bytes() < RESERVATION_FRACTION * get_cache_limit_bytes() / 2


def renew_cache_reservation(size_bytes: int = 0) -> None:
    """List the cache, and make room for `size_bytes` and for a new reservation."""
    spare_bytes = int(RESERVATION_FRACTION * get_cache_limit_bytes())
    _, excess_bytes = prune_cache(size_bytes + spare_bytes)
    _write_reserved_bytes(spare_bytes - excess_bytes)


def prune_cache(reserve_bytes: int = 0) -> tuple[int, int]:
    """Evict the least recently used files until `reserve_bytes` are free under the limit.

    Return the bytes evicted, and the bytes that are still in excess.
    """
    files: list[_CachedFile] = []
    for directory in _list_cache_directories():
        if directory.name.startswith(EVICTABLE_DIRECTORY_PREFIXES):
            files.extend(_iter_cached_files(directory))
    excess_bytes = sum(file.size_bytes for file in files) + reserve_bytes - get_cache_limit_bytes()
    if excess_bytes <= 0:
        return 0, 0
    cutoff_ns = _prune_leases_and_get_oldest_start_ns() - TIMESTAMP_TOLERANCE_NS
    evicted_bytes = 0
    for file in sorted(file for file in files if file.last_used_ns < cutoff_ns):
        if evicted_bytes >= excess_bytes:
            break
        with suppress(OSError):
            # Another process may have used the file since it was listed.
            if os.stat(file.path).st_atime_ns < cutoff_ns:
                os.unlink(file.path)
                evicted_bytes += file.size_bytes
    return evicted_bytes, max(excess_bytes - evicted_bytes, 0)


def _read_reserved_bytes() -> int:
    """Return the bytes that are left of the reservation, or -1 if this limit has none."""
    with suppress(OSError, ValueError):
        text = get_cache_path(RESERVATION_FILENAME).read_text()
        limit_bytes, reserved_bytes = map(int, text.split())
        if limit_bytes == get_cache_limit_bytes():
            return reserved_bytes
    return -1


def _write_reserved_bytes(reserved_bytes: int) -> None:
    with replace_atomically(get_cache_path(RESERVATION_FILENAME), sync=False) as temp_path:
        temp_path.write_text(f"{get_cache_limit_bytes()} {reserved_bytes}")


def _list_cache_directories() -> list[Path]:
    return sorted(path for path in get_cache_path().glob("*") if path.is_dir())


def _iter_cached_files(directory: Path) -> Iterator[_CachedFile]:
    for parent, _, filenames in os.walk(directory):
        for filename in filenames:
            path = os.path.join(parent, filename)
            with suppress(OSError):
                stat = os.stat(path)
                yield _CachedFile(max(stat.st_atime_ns, stat.st_mtime_ns), stat.st_size, path)


def _prune_leases_and_get_oldest_start_ns() -> int:
    """Return the start time of the oldest active lease, or now plus the tolerance if none is.

    The lease file of a killed process is unlocked, and is deleted here.
    """
    for lease_path in sorted(get_cache_path(LEASE_DIRECTORY).glob("*-*")):
        try:
            with FileLock(lease_path, blocking=False):
                lease_path.unlink(missing_ok=True)
        except Timeout:
            return int(lease_path.name.partition("-")[0])
    return time.time_ns() + TIMESTAMP_TOLERANCE_NS

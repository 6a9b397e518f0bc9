"""Telling a corrupt file from a failure that may end, and scheduling the next attempt."""

import errno
import os
from pathlib import Path

from vadflow.core.backoff import Backoff
from vadflow.store.database import DatabaseError
from vadflow.store.file_states import FileState, FileStatus
from vadflow.video.source_files import (
    FILE_CHANGED_MESSAGE,
    MISSING_FILE_MESSAGE,
    READ_ERROR_MESSAGE,
)

FAILED_BACKOFF = Backoff(min_seconds=10, max_seconds=600)
CORRUPT_BACKOFF = Backoff(min_seconds=3600, max_seconds=7 * 24 * 3600)
MAX_CRASH_COUNT = 8  # A file that crashes or hangs the decoder this often in a row is corrupt.
UNEXPECTED_ERROR_MESSAGE = "scoring it failed"
CRASH_MESSAGES = "the decoder crashed", "the decoder hung", "MemoryError"
SYSTEM_ERROR_MESSAGES = (
    FILE_CHANGED_MESSAGE,
    MISSING_FILE_MESSAGE,
    READ_ERROR_MESSAGE,
    UNEXPECTED_ERROR_MESSAGE,
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.EACCES)),
)


def is_crash(reason: str) -> bool:
    return any(message in reason for message in CRASH_MESSAGES)


def is_system_error(reason: str) -> bool:
    """Return whether a failure says nothing about the file's content."""
    return any(message in reason for message in SYSTEM_ERROR_MESSAGES)


def is_storage_error(error: Exception) -> bool:
    """Return whether `error` would recur for any file, as it does when a disk is full."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_disk_full or isinstance(error, DatabaseError)


def find_access_error(path: Path) -> str:
    """Return why this process cannot open `path`, or "" if it can."""
    try:
        # Opening a pipe without O_NONBLOCK could block indefinitely.
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return f"{READ_ERROR_MESSAGE} ({error.strerror})"
    return ""


def schedule_retry(file: FileState, reason: str, now: float) -> FileState:
    """Return the state of `file` after an attempt that failed for `reason`."""
    is_same_cause = is_system_error(reason) == is_system_error(file.reason)
    attempt_count = file.attempt_count + 1 if is_same_cause else 1
    is_transient = is_system_error(reason) or (is_crash(reason) and attempt_count < MAX_CRASH_COUNT)
    backoff = FAILED_BACKOFF if is_transient else CORRUPT_BACKOFF
    return file._replace(
        status=FileStatus.FAILED if is_transient else FileStatus.CORRUPT,
        reason=reason,
        attempt_count=attempt_count,
        due_time=now + backoff.compute_delay(attempt_count),
    )

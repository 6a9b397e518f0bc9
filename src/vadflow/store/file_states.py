"""The index of a watched directory: what each file was when last seen, and what became of it.

Directories are relative to the watched one, which is "". Paths are stored as bytes, because a file
name need not be UTF-8. A file with a `due_time` is in the queue of files to score.
"""

import os
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository
from vadflow.store.records import UnreadableFile

MAX_LISTED_FAILURES = 1000
NAME_SEPARATOR = "/"  # No file name contains it.


class FileStatus(StrEnum):
    """The result of the latest attempt to score a file."""

    PENDING = "pending"
    SCORED = "scored"
    SKIPPED = "skipped"
    FAILED = "failed"  # The cause may be temporary.
    CORRUPT = "corrupt"


class FileState(NamedTuple):
    """A file when it had `stat_signature`.

    Attributes:
        name: The file's name, or "" for the directory itself if that is an image sequence.
        change_time: The file's ctime.
        reason: Why the file was skipped, or why it failed.
        sort_time: The estimated start of the recording, which orders the queue.
        attempt_count: The number of consecutive failures.
        due_time: The earliest time of the next attempt, or None if there will be none.
    """

    directory: str
    name: str
    stat_signature: str
    change_time: float
    status: FileStatus
    reason: str = ""
    sort_time: float = 0
    attempt_count: int = 0
    due_time: float | None = None

    def mark_pending(self) -> FileState:
        return self._replace(status=FileStatus.PENDING, reason="", attempt_count=0, due_time=0)

    def mark_done(self, status: FileStatus, reason: str = "") -> FileState:
        return self._replace(status=status, reason=reason, attempt_count=0, due_time=None)


class DirectoryState(NamedTuple):
    """A directory when it had `stat_signature`, which was first listed at `first_listed_time`.

    `is_settled` is true once any further change to the listing must also change the signature.
    """

    stat_signature: str
    first_listed_time: float
    is_settled: bool
    subdirectories: list[str]


FILE_COLUMNS = ", ".join(FileState._fields)


class FileStateRepository:
    """Reads and writes the state of watched files. No query reads all files."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_directories(self) -> dict[str, DirectoryState]:
        rows = self._database.fetch_all("SELECT * FROM watched_directories")
        return {
            os.fsdecode(path): DirectoryState(signature, time, is_settled, _split_names(names))
            for path, signature, time, is_settled, names in rows
        }

    def set_directory(self, directory: str, state: DirectoryState) -> None:
        self._database.execute(
            "REPLACE INTO watched_directories VALUES (?, ?, ?, ?, ?)",
            os.fsencode(directory),
            state.stat_signature,
            state.first_listed_time,
            state.is_settled,
            os.fsencode(NAME_SEPARATOR.join(state.subdirectories)),
        )

    def remove_directory(self, directory: str) -> None:
        """Delete a directory with its files, but not its subdirectories."""
        path = os.fsencode(directory)
        with self._database.begin_write():
            self._database.execute("DELETE FROM watched_directories WHERE path = ?", path)
            self._database.execute("DELETE FROM watched_files WHERE directory = ?", path)

    def get_file_names(self, directory: str) -> set[str]:
        (names,) = self._database.fetch_one(
            "SELECT CAST(group_concat(name, ?) AS BLOB) FROM watched_files WHERE directory = ?",
            NAME_SEPARATOR,
            os.fsencode(directory),
        )
        return set(_split_names(names)) - {""}

    def get_file(self, directory: str, name: str) -> FileState | None:
        keys = os.fsencode(directory), os.fsencode(name)
        return next(iter(self._find_files("WHERE directory = ? AND name = ?", *keys)), None)

    def list_files(self, directory: str, after_name: str, max_count: int) -> list[FileState]:
        """Return a directory's files whose names sort after `after_name`, in that order."""
        return self._find_files(
            "WHERE directory = ? AND name > ? ORDER BY name LIMIT ?",
            os.fsencode(directory),
            os.fsencode(after_name),
            max_count,
        )

    def list_recently_changed_files(self, max_count: int) -> list[FileState]:
        return self._find_files("ORDER BY change_time DESC LIMIT ?", max_count)

    def list_failed_files(self) -> list[FileState]:
        """Return the `MAX_LISTED_FAILURES` most recently changed files that failed."""
        clause = "WHERE attempt_count > 0 ORDER BY change_time DESC LIMIT ?"
        return self._find_files(clause, MAX_LISTED_FAILURES)

    def list_skipped_files(self, reason: str, min_time: float, max_time: float) -> list[FileState]:
        """Return the files that were skipped for `reason`, and last changed between two times."""
        clause = "WHERE change_time BETWEEN ? AND ? AND status = ? AND reason = ?"
        return self._find_files(clause, min_time, max_time, FileStatus.SKIPPED, reason)

    def list_due_files(
        self, time: float, include_failed: bool, after: FileState | None, max_count: int
    ) -> list[FileState]:
        """Return the files that follow `after` in the queue and are due at `time`.

        With `include_failed`, a file with the status `FAILED` is always due.
        """
        position = -float("inf"), b"", b""
        if after:
            position = after.sort_time, os.fsencode(after.directory), os.fsencode(after.name)
        return self._find_files(
            "WHERE due_time NOT NULL AND (sort_time, directory, name) > (?, ?, ?) "
            "AND (due_time <= ? OR ? AND status = ?) ORDER BY sort_time, directory, name LIMIT ?",
            *position,
            time,
            include_failed,
            FileStatus.FAILED,
            max_count,
        )

    def set_files(self, files: Iterable[FileState]) -> None:
        # REPLACE would not run the triggers that count the skipped files.
        assignments = ", ".join(f"{name} = excluded.{name}" for name in FileState._fields[2:])
        placeholders = ", ".join("?" for _ in FileState._fields)
        self._database.execute_many(
            f"INSERT INTO watched_files ({FILE_COLUMNS}) VALUES ({placeholders}) "
            f"ON CONFLICT DO UPDATE SET {assignments}",
            (
                (os.fsencode(file.directory), os.fsencode(file.name), *file[2:])
                for file in (file._replace(reason=_escape_text(file.reason)) for file in files)
            ),
        )

    def remove_files(self, directory: str, names: Iterable[str]) -> None:
        self._database.execute_many(
            "DELETE FROM watched_files WHERE directory = ? AND name = ?",
            ((os.fsencode(directory), os.fsencode(name)) for name in names),
        )

    def is_scored(self, video_name: str, stat_signature: str) -> bool:
        """Return whether the history has a video of this name that was read at this signature."""
        query = "SELECT 1 FROM videos WHERE name = ? AND stat_signature = ?"
        return bool(self._database.fetch_one(query, video_name, stat_signature))

    def count_skipped_files(self) -> dict[str, int]:
        """Return the number of skipped files by reason."""
        query = "SELECT * FROM skipped_file_counts WHERE file_count > 0 ORDER BY reason"
        return dict(self._database.fetch_all(query))

    def get_unreadable_files(self) -> dict[str, UnreadableFile]:
        """Return the files and directories that the report lists as unreadable, by video name."""
        rows = self._database.fetch_all("SELECT name, stat_signature, reason FROM unreadable_files")
        return {name: UnreadableFile(signature, reason) for name, signature, reason in rows}

    def replace_unreadable_files(self, files: Mapping[str, UnreadableFile]) -> None:
        if files == self.get_unreadable_files():
            return
        with self._database.begin_write():
            self._database.execute("DELETE FROM unreadable_files")
            self._database.execute_many(
                "INSERT INTO unreadable_files (name, stat_signature, reason) VALUES (?, ?, ?)",
                ((name, *file) for name, file in files.items()),
            )
            self._metadata.increment_revision()

    def _find_files(self, clause: str, *parameters: object) -> list[FileState]:
        query = f"SELECT {FILE_COLUMNS} FROM watched_files {clause}"
        rows = self._database.fetch_all(query, *parameters)
        return [
            FileState(
                os.fsdecode(directory),
                os.fsdecode(name),
                signature,
                change_time,
                FileStatus(status),
                *values,
            )
            for directory, name, signature, change_time, status, *values in rows
        ]


def _split_names(names: bytes | None) -> list[str]:
    return os.fsdecode(names).split(NAME_SEPARATOR) if names else []


def _escape_text(text: str) -> str:
    """Escape the surrogates that stand for a file name's non-UTF-8 bytes, which SQLite rejects."""
    return text.encode(errors="backslashreplace").decode()

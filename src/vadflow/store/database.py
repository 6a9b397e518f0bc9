"""The owner of the SQLite connection: transactions, migration on open, and error messages."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from vadflow.core.errors import VadflowError
from vadflow.storage.files import check_format_version
from vadflow.store.migrations import FORMAT_VERSION, apply_migrations, read_format_version

BUSY_TIMEOUT_SECONDS = 120


class DatabaseError(VadflowError):
    """The database cannot be read or written, for example because its disk is full."""


class _ThreadState(threading.local):
    """One thread's connections. `inode` is that of the file which `idle_connection` has open."""

    active_connection: sqlite3.Connection | None = None
    idle_connection: sqlite3.Connection | None = None
    inode: int | None = None
    reuses_connection = False


class Database:
    """Runs SQL on one file in WAL mode, in which readers and a writer never block each other.

    Threads may share an instance. Outside `reuse_connection`, each transaction opens and closes
    its connection, so the file is self-contained and replaceable while nobody uses it. A statement
    outside a transaction is a transaction by itself, and a nested transaction joins the outer one.
    A missing file reads as an empty database.

    With `read_only`, any write fails, and an older format is read through a migrated copy.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self._is_read_only = path, read_only
        self._thread_state = _ThreadState()
        self._copy_lock = threading.Lock()
        self._migrated_copy: Any = None

    @contextmanager
    def begin_read(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that sees one consistent state, and in which any write fails."""
        with self._begin_transaction(is_write=False) as connection:
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that commits if the block succeeds. Do no slow work inside it."""
        with self._begin_transaction(is_write=True) as connection:
            yield connection

    @contextmanager
    def reuse_connection(self) -> Iterator[None]:
        """Run this thread's transactions on one connection during the block.

        Closing a file's last connection checkpoints its log, which many short transactions should
        pay for only once. No lock is held between the transactions.
        """
        state = self._thread_state
        is_nested, state.reuses_connection = state.reuses_connection, True
        try:
            yield
        finally:
            state.reuses_connection = is_nested
            if not is_nested and state.idle_connection is not None:
                state.idle_connection.close()
                state.idle_connection = None

    def fetch_all(self, query: str, *parameters: object) -> list[Any]:
        with self.begin_read() as connection:
            return connection.execute(query, parameters).fetchall()

    def fetch_one(self, query: str, *parameters: object) -> Any:
        """Return the first row, or None."""
        with self.begin_read() as connection:
            return connection.execute(query, parameters).fetchone()

    def list_distinct_values(self, table: str, column: str) -> list[str]:
        """Return the nonempty values of an indexed column. Unlike DISTINCT, it seeks to each."""
        values, value = [], ""
        with self.begin_read():
            while value := self.fetch_one(
                f"SELECT min({column}) FROM {table} WHERE {column} > ?", value
            )[0]:
                values.append(value)
        return values

    def execute(self, statement: str, *parameters: object) -> int:
        """Run a write statement, and return the number of rows that it changed."""
        with self.begin_write() as connection:
            return connection.execute(statement, parameters).rowcount

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.begin_write() as connection:
            connection.executemany(statement, rows)

    @contextmanager
    def _begin_transaction(self, is_write: bool) -> Iterator[sqlite3.Connection]:
        state = self._thread_state
        if state.active_connection is not None:
            yield state.active_connection
            return
        if is_write and self._is_read_only:
            raise DatabaseError(f"{self.path} cannot be written, because read_only is set.")
        try:
            with self._acquire_connection(is_write) as connection:
                connection.execute(f"PRAGMA query_only = {not is_write}")
                connection.execute("BEGIN IMMEDIATE" if is_write else "BEGIN")
                state.active_connection = connection
                yield connection
                connection.execute("COMMIT")
        except sqlite3.Error as error:
            raise DatabaseError(self._format_error(error)) from None
        finally:
            state.active_connection = None

    @contextmanager
    def _acquire_connection(self, is_write: bool) -> Iterator[sqlite3.Connection]:
        """Yield a connection. An exception closes it, which rolls back its transaction."""
        state, inode = self._thread_state, self._get_inode()
        connection, state.idle_connection = state.idle_connection, None
        if connection is not None and inode != state.inode:
            connection.close()
            connection = None
            self._delete_log_files()
        is_reusable = connection is not None
        if connection is None:
            is_reusable = state.reuses_connection and inode is not None and self._may_modify()
            connection = self._connect_and_migrate(is_write or is_reusable)
            state.inode = inode
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if is_reusable:
            state.idle_connection = connection
        else:
            connection.close()

    def _connect_and_migrate(self, is_write: bool) -> sqlite3.Connection:
        """Return a connection to a database in the current format."""
        connection = _open_connection(self.path if is_write else self._get_read_location())
        try:
            version = read_format_version(connection)
            check_format_version(self.path, version, FORMAT_VERSION)
            if version != FORMAT_VERSION:
                if not (is_write or self._may_modify()):
                    with closing(connection):
                        return _open_connection(self._get_or_create_migrated_copy(connection))
                apply_migrations(connection)
            if is_write:
                _enable_durable_write_ahead_log(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            return connection
        except BaseException:
            connection.close()
            raise

    def _get_read_location(self) -> Path | str:
        if not self.path.exists():
            return ":memory:"
        has_log = self._get_log_path("wal").exists()
        if has_log and self._is_read_only:
            # Closing a writable connection would checkpoint the log of a killed process.
            return f"{self.path.absolute().as_uri()}?mode=ro"
        if has_log or self._is_writable():
            return self.path
        # Without a log, no writer has the file open. SQLite would need to create one to read it.
        return f"{self.path.absolute().as_uri()}?immutable=1"

    def _is_writable(self) -> bool:
        paths = self.path, self.path.parent
        return not self.path.exists() or all(os.access(path, os.W_OK) for path in paths)

    def _may_modify(self) -> bool:
        """A missing file is an in-memory database, which even a reader may modify."""
        return self._is_writable() and not (self._is_read_only and self.path.exists())

    def _get_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None

    def _get_log_path(self, suffix: str) -> Path:
        return Path(f"{self.path.resolve()}-{suffix}")

    def _delete_log_files(self) -> None:
        """Delete a replaced file's log, which SQLite would otherwise apply to the new file."""
        for suffix in "wal", "shm":
            self._get_log_path(suffix).unlink(missing_ok=True)

    def _get_or_create_migrated_copy(self, original: sqlite3.Connection) -> str:
        """Return the path of a temporary, migrated copy of a read-only database."""
        with self._copy_lock:
            if self._migrated_copy is None:
                # The file is deleted when this object is.
                file = tempfile.NamedTemporaryFile(prefix="vadflow-")  # noqa: SIM115
                with closing(_open_connection(file.name)) as copy:
                    original.backup(copy)
                    apply_migrations(copy)
                self._migrated_copy = file
            return self._migrated_copy.name

    def _format_error(self, error: sqlite3.Error) -> str:
        if _is_busy_error(error):
            return (
                f"{self.path} is busy: another process has locked it for more than "
                f"{BUSY_TIMEOUT_SECONDS} s. Try again when that process has finished."
            )
        return (
            f"{self.path} cannot be used ({error}). Check the disk's free space and permissions. "
            "If the file is corrupt, move it away and scan again."
        )


def _open_connection(location: Path | str) -> sqlite3.Connection:
    """Open a path, or a string that SQLite interprets."""
    if isinstance(location, Path):
        location = location.absolute()  # A relative path could start with "file:".
    return sqlite3.connect(location, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=True)


def _enable_durable_write_ahead_log(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        # Changing the mode does not wait for another writer. A later connection will change it.
        if not _is_busy_error(error):
            raise


def _is_busy_error(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")

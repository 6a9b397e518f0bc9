"""File system utilities: atomic writes, locks, hashes and the cache directory."""

import hashlib
import json
import os
import resource
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from vadflow.core.errors import VadflowError, logger
from vadflow.core.redaction import find_url_scheme

StrPath = str | os.PathLike[str]

MISSING_FILE_SIGNATURE = "missing"

SHORT_HASH_LENGTH = 24


def to_absolute_paths(paths: StrPath | Iterable[StrPath] | None) -> list[Path]:
    """Return one path, several or None as a list of absolute paths. Symlinks are not resolved."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    path_list = list(paths or [])
    reject_urls(path_list)
    return [Path(os.path.abspath(path)) for path in path_list]


def reject_urls(paths: Iterable[StrPath]) -> None:
    """Raise `VadflowError` if a path is a URL, whose password a later error would quote."""
    if any(find_url_scheme(os.fspath(path)) for path in paths):
        raise VadflowError(
            "A URL was given where a file or directory is expected. To read a live camera, run: "
            "vadflow watch URL --out DIRECTORY"
        )


def get_cache_path(*parts: str) -> Path:
    """Return a path in the cache directory that all datasets, workflows and scans share."""
    root = os.environ.get("VADFLOW_CACHE") or user_cache_path("vadflow")
    return Path(root).expanduser().absolute().joinpath(*parts)


@contextmanager
def replace_atomically(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds.

    Without `sync`, a power failure may leave `path` corrupt.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temp_path
        if sync:
            sync_file(temp_path)
        temp_path.replace(path)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise
    finally:
        temp_path.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    """Flush the contents of `path` to disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_bytes_atomically(path: Path, data: bytes) -> None:
    with replace_atomically(path) as temp_path:
        temp_path.write_bytes(data)


def write_text_atomically(path: Path, text: str) -> None:
    write_bytes_atomically(path, text.encode())


def read_utf8_text(path: Path) -> str:
    """Return a user's text file without its byte order mark. Raise if it is not UTF-8."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        if path.suffix.lower() == ".csv":
            remedy = "Save it as 'CSV UTF-8'."  # The name of the file type in Excel.
        else:
            remedy = "Save it with UTF-8 encoding."
        raise VadflowError(f"{path} is not UTF-8 text. {remedy}") from None


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold an inter-process lock for writing `path`. It is released if the process is killed."""
    lock = FileLock(get_cache_path("locks", hash_values(str(path.absolute()))))
    try:
        acquired_lock = lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process that is writing %s", path)
        acquired_lock = lock.acquire()
    with acquired_lock:
        yield


def increase_open_file_limit() -> None:
    """Raise the soft limit on file descriptors, often 256 or 1,024, to the hard limit."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS may reject an unlimited soft limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def hash_values(*values: object) -> str:
    """Return a truncated SHA-256 of the JSON of `values`, which is stable across processes."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:SHORT_HASH_LENGTH]


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the contents of `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_stat_signature(path: Path) -> str:
    """Return a string that changes whenever the file, or any file under the directory, changes.

    It includes ctime, because a copy can preserve both the size and mtime.
    """
    try:
        if path.is_dir():
            return hash_values(
                [(child.name, get_stat_signature(child)) for child in sorted(path.iterdir())]
            )
        stat = path.stat()
    except OSError:
        return MISSING_FILE_SIGNATURE
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def parse_file_size(stat_signature: str) -> int | None:
    """Return the size in a file's stat signature, or None for any other signature."""
    size, separator, _ = stat_signature.partition(":")
    return int(size) if separator else None


def parse_modification_time(stat_signature: str) -> float | None:
    """Return the mtime in a file's stat signature, or None for any other signature."""
    parts = stat_signature.split(":")
    return int(parts[1]) / 1e9 if len(parts) == 3 else None


def parse_change_time(stat_signature: str) -> float | None:
    """Return the ctime in a file's stat signature, or None for any other signature."""
    _, separator, nanoseconds = stat_signature.rpartition(":")
    return int(nanoseconds) / 1e9 if separator else None


def walk_visible_files(
    root: Path, on_skip: Callable[[Path, str | None], None] | None = None
) -> Iterator[Path]:
    """Yield the non-hidden files under `root` in a fixed order, following symlinks without cycles.

    `on_skip` is called with (path, None) for a hidden file or directory, and with (path, reason)
    for an unreadable directory. Without `on_skip`, an unreadable directory raises a `VadflowError`.
    """

    def handle_listing_error(error: OSError) -> None:
        is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
        # Most Linux file systems have a lost+found directory that only root can read.
        if is_missing or Path(error.filename).name == "lost+found":
            return
        if not on_skip:
            raise VadflowError(f"The directory {error.filename} cannot be read: {error.strerror}.")
        on_skip(Path(error.filename), f"the directory cannot be read ({error.strerror})")

    def select_visible_names(parent: Path, names: list[str]) -> list[str]:
        visible_names = []
        for name in sorted(names):
            if not name.startswith("."):
                visible_names.append(name)
            elif on_skip:
                on_skip(parent / name, None)
        return visible_names

    visited_paths = set()
    for directory, subdirectories, filenames in os.walk(
        root, onerror=handle_listing_error, followlinks=True
    ):
        real_path = os.path.realpath(directory)
        if real_path in visited_paths:
            subdirectories.clear()
            continue
        visited_paths.add(real_path)
        parent = Path(directory)
        subdirectories[:] = select_visible_names(parent, subdirectories)
        yield from (parent / name for name in select_visible_names(parent, filenames))


def check_format_version(path: Path, version: object, max_version: int) -> None:
    """Raise a `VadflowError` unless `version` is an integer of at most `max_version`."""
    if not isinstance(version, int) or version > max_version:
        raise VadflowError(
            f"{path} has format version {version}, and this vadflow reads up to {max_version}. "
            "Upgrade vadflow."
        )

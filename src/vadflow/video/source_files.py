"""Locating, reading and hashing the files that make up a video."""

import hashlib
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.core.names import IMAGE_SUFFIXES
from vadflow.video.image_sequences import select_sequence_frames

HASH_BLOCK_BYTES = 1 << 24
SORT_KEY_DIGITS = 20
FILE_CHANGED_MESSAGE = (
    "the file changed while it was being read; try again once the recorder has finished it"
)
MISSING_FILE_MESSAGE = "the file is missing"
READ_ERROR_MESSAGE = "the operating system cannot read it"


class SourceReader:
    """A binary file object for `header` followed by the first `byte_count` bytes of `path`.

    FFmpeg reports a failed read like corrupt data or the end of the file. A failed read therefore
    returns no data, and `raise_read_error` raises its error afterward.
    """

    def __init__(self, path: Path, byte_count: int, header: bytes = b"") -> None:
        self.name = str(path.absolute())  # FFmpeg uses the extension to detect the format.
        self._header = header
        self._size = len(header) + byte_count
        self._position = 0
        self._read_error: OSError | None = None
        with convert_read_errors():
            self._file = path.open("rb", buffering=0)

    def read(self, size: int) -> bytes:
        stop = min(self._position + size, self._size)
        data = self._header[self._position : stop]
        if not data and self._position < stop:
            offset = self._position - len(self._header)
            try:
                data = os.pread(self._file.fileno(), stop - self._position, offset)
            except OSError as error:
                self._read_error = error
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._file.close()

    def raise_read_error(self) -> None:
        """Raise `VadflowError` if any read has failed."""
        if self._read_error:
            with convert_read_errors():
                raise self._read_error


@contextmanager
def convert_read_errors() -> Iterator[None]:
    """Convert an `OSError` to a `VadflowError`, whose message marks the failure as transient."""
    try:
        yield
    except FileNotFoundError, NotADirectoryError:
        raise VadflowError(MISSING_FILE_MESSAGE) from None
    except OSError as error:
        raise VadflowError(f"{READ_ERROR_MESSAGE} ({error.strerror})") from None


def split_stream_suffix(path: Path) -> tuple[Path, int | None]:
    """Return the file path and the stream number, which is None without a `#number` suffix.

    `cameras.mkv#2` is the second video stream of `cameras.mkv`, unless a file has that exact name.
    """
    match = re.fullmatch(r"(.+)#([1-9]\d?)", path.name)
    if match and not path.exists():
        return path.with_name(match[1]), int(match[2])
    return path, None


def list_frame_files(directory: Path) -> list[Path]:
    """Return the frames in `directory` in natural order, with 9.jpg before 10.jpg.

    They are its numbered sequence if it has one, and otherwise all of its visible images.
    """
    image_paths = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    return sorted(select_sequence_frames(image_paths) or image_paths, key=_get_natural_sort_key)


def hash_content_with_heartbeat(path: Path, hashed_size: int) -> Generator[None, None, str]:
    """Return the SHA-256 hex digest of a video, yielding a heartbeat per block.

    It covers the first `hashed_size` bytes of a file, or that many images of a directory.
    """
    byte_counts = {path: hashed_size}
    if path.is_dir():
        image_paths = list_frame_files(path)[:hashed_size]
        byte_counts = {image_path: image_path.stat().st_size for image_path in image_paths}
    hasher = hashlib.sha256()
    for file_path, remaining_bytes in byte_counts.items():
        with file_path.open("rb") as file:
            while block := file.read(min(remaining_bytes, HASH_BLOCK_BYTES)):
                hasher.update(block)
                remaining_bytes -= len(block)
                yield None
    return hasher.hexdigest()


def compute_video_hash(path: Path, hashed_size: int) -> str:
    """Return the digest of `hash_content_with_heartbeat`, discarding the heartbeats."""
    heartbeats = hash_content_with_heartbeat(path, hashed_size)
    try:
        while True:
            next(heartbeats)
    except StopIteration as stop:
        return str(stop.value)


def _get_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda match: match[0].zfill(SORT_KEY_DIGITS), path.name)

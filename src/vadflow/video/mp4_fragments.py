"""Recognizing fragmented MP4 whose header is in a separate file, as HLS and DASH write it.

A fragment holds packets, and can be decoded only with the initialization segment in its directory.
"""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from vadflow.core.errors import VadflowError

INIT_NAME_PATTERN = re.compile(r"init(?:iali[sz]ation)?", re.IGNORECASE)
NAME_TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\d+")
DEFAULT_INIT_FILENAME = "init.mp4"
MAX_INIT_SEGMENT_BYTES = 1 << 20
MAX_LEADING_BOX_COUNT = 64
BOX_HEADER = struct.Struct(">I4s")
SIZE_TO_END_OF_FILE = 0
SIZE_IN_NEXT_FIELD = 1
LARGE_SIZE_BYTES = 8
MAX_BOX_BYTES = 1 << 36  # A larger size is corrupt, and a seek by it could fail.
MEDIA_BOX_TYPES = {b"moof", b"mdat"}
MISSING_INIT_MESSAGE = (
    f"it is an MP4 fragment without an initialization segment; copy its {DEFAULT_INIT_FILENAME} "
    "into the same directory"
)


def is_init_segment(path: Path) -> bool:
    """Return whether `path` has "init" in its name, and is an MP4 header without packets.

    A recording that was interrupted after its header has the same boxes, but is an error.
    """
    with suppress(OSError):
        if INIT_NAME_PATTERN.search(path.name) and path.is_file():
            return _has_only_header(path)
    return False


def read_init_segment(path: Path) -> bytes:
    """Return the initialization segment of the file `path`, or b"" if it is not a fragment."""
    box_types = _list_leading_box_types(path)
    if b"moof" not in box_types or b"moov" in box_types:
        return b""
    init_path = _find_init_segment(path)
    if init_path is None:
        raise VadflowError(MISSING_INIT_MESSAGE)
    return init_path.read_bytes()


def is_fragment_truncated(path: Path, byte_count: int) -> bool:
    """Return whether the first `byte_count` bytes of `path` end inside a box or after a `moof`."""
    for box_type, end_offset in _iter_boxes(path):
        if end_offset >= byte_count:
            return end_offset > byte_count or box_type == b"moof"
    return True


def _has_only_header(path: Path) -> bool:
    if path.stat().st_size > MAX_INIT_SEGMENT_BYTES:
        return False
    box_types = _list_leading_box_types(path)
    return b"moov" in box_types and MEDIA_BOX_TYPES.isdisjoint(box_types)


def _list_leading_box_types(path: Path) -> list[bytes]:
    """Return the types of the top-level boxes of `path`, up to the first that holds media."""
    box_types = []
    for box_type, _ in islice(_iter_boxes(path), MAX_LEADING_BOX_COUNT):
        box_types.append(box_type)
        if box_type in MEDIA_BOX_TYPES:
            break
    return box_types


def _iter_boxes(path: Path) -> Iterator[tuple[bytes, int]]:
    """Yield the type and end offset of each top-level box, up to the first invalid one."""
    with path.open("rb") as file:
        end_offset = 0
        while len(header := file.read(BOX_HEADER.size)) == BOX_HEADER.size:
            size, box_type = BOX_HEADER.unpack(header)
            if size == SIZE_TO_END_OF_FILE:
                size = path.stat().st_size - end_offset
            elif size == SIZE_IN_NEXT_FIELD:
                size = int.from_bytes(file.read(LARGE_SIZE_BYTES))
            if not (box_type.isalnum() and BOX_HEADER.size <= size <= MAX_BOX_BYTES):
                return
            end_offset += size
            yield box_type, end_offset
            file.seek(end_offset)


def _find_init_segment(fragment_path: Path) -> Path | None:
    """Return the initialization segment that belongs to `fragment_path`, if there is one."""
    directory = fragment_path.parent
    # The usual name is tried first, because the directory may hold thousands of fragments.
    default_path = directory / DEFAULT_INIT_FILENAME
    if default_path.is_file() and _has_only_header(default_path):
        return default_path
    named_paths = [
        directory / name for name in filter(INIT_NAME_PATTERN.search, os.listdir(directory))
    ]
    init_paths = [path for path in sorted(named_paths) if path.is_file() and _has_only_header(path)]
    if len(init_paths) == 1:
        return init_paths[0]
    # With several streams, init-stream1.m4s belongs to chunk-stream1-00007.m4s.
    fragment_label = _format_stream_label(fragment_path)
    matches = [
        (position, -len(label), path)
        for path in init_paths
        if (position := fragment_label.find(label := _format_stream_label(path))) >= 0
    ]
    return min(matches)[-1] if matches else None


def _format_stream_label(path: Path) -> str:
    """Return the words and numbers of a file's stem other than "init", each between spaces."""
    tokens = NAME_TOKEN_PATTERN.findall(INIT_NAME_PATTERN.sub(" ", path.stem))
    return " ".join(["", *tokens, ""])

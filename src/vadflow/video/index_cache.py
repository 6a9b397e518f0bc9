"""The content-addressed cache of video indexes, and its stored format."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vadflow.core.errors import VadflowError
from vadflow.core.tracks import Array
from vadflow.storage.cache import update_access_time
from vadflow.storage.files import (
    get_cache_path,
    get_stat_signature,
    hash_values,
    replace_atomically,
)
from vadflow.video.index import INDEX_VERSION, PROBE_VERSION, VideoIndex
from vadflow.video.mp4_fragments import read_init_segment
from vadflow.video.source_files import list_frame_files, split_stream_suffix
from vadflow.video.timestamps import MAX_HOLD_SECONDS

MAX_PREVIOUS_HASHES = 3  # Per path, in addition to the current content hash.
CONTENT_HASH_PATTERN = re.compile(rb"[0-9a-f]{64}")


def serialize_index(index: VideoIndex) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the JSON metadata and the arrays of the cache entry for `index`.

    The keys are the stored format and do not follow the field names. The path, the stat signature
    and the mask polygons are omitted, because every copy of a video uses the same entry.
    """
    metadata = {
        "content": index.content_hash,
        "size": index.hashed_size,
        "stream": index.stream_number,
        "others": index.other_streams,
        "codec": index.codec,
        "width": index.width,
        "height": index.height,
        "turn": index.orientation,
        "partial": index.is_partial,
        "playable": index.is_browser_playable,
        "fps": index.fallback_fps,
        "assumed": index.is_fps_assumed,
        "gaps": index.gaps,
        "created": index.creation_time_tag,
    }
    optional_metadata = {
        "raw": index.is_raw_stream,
        "lead": index.lost_lead_seconds,
        "init": index.init_segment.hex(),
        "probe": index.probe_version,
    }
    metadata |= {key: value for key, value in optional_metadata.items() if value}
    arrays = {
        "times": index.frame_times,
        "stamps": index.pts,
        "keyframes": index.keyframe_indices,
        "packets": index.packet_signatures,
    }
    return metadata, arrays


def deserialize_index(path: Path, stat_signature: str, entry: Mapping[str, Any]) -> VideoIndex:
    """Build the index of `path` from the merged metadata and arrays of `serialize_index`.

    Raises `KeyError` if `entry` lacks a key, as entries written before "created" was added do.
    """
    return VideoIndex(
        path=path,
        stat_signature=stat_signature,
        content_hash=entry["content"],
        hashed_size=entry["size"],
        stream_number=entry["stream"],
        other_streams=entry["others"],
        codec=entry["codec"],
        width=entry["width"],
        height=entry["height"],
        orientation=entry["turn"],
        is_partial=entry["partial"],
        is_browser_playable=entry["playable"],
        fallback_fps=entry["fps"],
        is_fps_assumed=entry["assumed"],
        gaps=entry["gaps"],
        frame_times=entry["times"],
        pts=entry["stamps"],
        keyframe_indices=entry["keyframes"],
        packet_signatures=entry["packets"],
        creation_time_tag=entry["created"],
        is_raw_stream=entry.get("raw", False),
        lost_lead_seconds=entry.get("lead", 0),
        init_segment=bytes.fromhex(entry.get("init", "")),
        probe_version=entry.get("probe", 0),
    )


def load_cached_index(path: Path) -> VideoIndex | None:
    """Return the cached index of `path`, or None if there is no current one for its content."""
    try:
        file_path, stream_number = split_stream_suffix(path)
        stat_signature = get_stat_signature(file_path)
        hash_path = _get_content_hash_path(file_path, stat_signature)
        update_access_time(hash_path)
        index = load_index_by_hash(file_path, stream_number, stat_signature, hash_path.read_text())
        return None if index is None or is_index_outdated(index) else index
    except OSError, ValueError, VadflowError:
        return None


def is_index_outdated(index: VideoIndex) -> bool:
    """Return whether probing the unchanged file again could give another result than `index`."""
    if index.init_segment:  # A fragment appears damaged if it is read with another stream's header.
        return index.is_partial and read_init_segment(index.path) != index.init_segment
    if index.probe_version >= PROBE_VERSION:
        return False
    if not index.stream_number:
        return index.hashed_size != len(list_frame_files(index.path))
    # Neither a raw stream nor a file that starts before a keyframe has `pts`.
    return not len(index.pts) or any(seconds <= MAX_HOLD_SECONDS for _, seconds in index.gaps)


def load_index_by_hash(
    path: Path, stream_number: int | None, stat_signature: str, content_hash: str
) -> VideoIndex | None:
    """Return the index cached for `content_hash`, or None if the entry is missing or corrupt.

    `path` and `stat_signature` are copied into the result. A `stream_number` of None selects the
    main stream.
    """
    entry_path = _get_index_path(content_hash, stream_number)
    update_access_time(entry_path)
    try:
        with entry_path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
            metadata = json.loads(str(arrays.pop("facts")))
            return deserialize_index(path, stat_signature, metadata | arrays)
    except OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile:
        return None


def cache_index(index: VideoIndex, stream_number: int | None) -> None:
    """Cache `index` under the requested `stream_number`, which is None for the main stream.

    The files are not synced to disk, because a corrupt one is only a cache miss.
    """
    metadata, arrays = serialize_index(index)
    entry_path = _get_index_path(index.content_hash, stream_number)
    with replace_atomically(entry_path, sync=False) as temporary_path:
        np.savez(temporary_path, facts=json.dumps(metadata), allow_pickle=False, **arrays)
    _write_hashes(_get_content_hash_path(index.path, index.stat_signature), [index.content_hash])
    hash_history = _read_hash_history(index.path)
    if index.content_hash not in hash_history:
        hash_history = [*hash_history[-MAX_PREVIOUS_HASHES:], index.content_hash]
        _write_hashes(_get_hash_history_path(index.path), hash_history)


def evict_cached_index(content_hash: str) -> None:
    _get_index_path(content_hash, None).unlink(missing_ok=True)


def evict_cached_hashes(path: Path, stat_signature: str) -> None:
    """Delete the content hashes that `cache_index` recorded for a file that no longer exists."""
    _get_content_hash_path(path, stat_signature).unlink(missing_ok=True)
    _get_hash_history_path(path).unlink(missing_ok=True)


def find_cached_prefix_indexes(index: VideoIndex) -> Iterator[tuple[VideoIndex, int]]:
    """Yield the earlier versions of the file that start with the same frames, newest first.

    Each item is the cached index of that version and the number of identical leading frames.
    """
    if not len(index.packet_signatures):
        return
    for content_hash in reversed(_read_hash_history(index.path)):
        if content_hash == index.content_hash:
            continue
        previous = load_index_by_hash(index.path, None, "", content_hash)
        if previous is None or _get_decode_parameters(previous) != _get_decode_parameters(index):
            continue
        common_frame_count = _count_common_prefix_frames(previous, index)
        if common_frame_count:
            yield previous.copy_encoding_settings(index), common_frame_count


def _count_common_prefix_frames(previous: VideoIndex, current: VideoIndex) -> int:
    """Return the number of leading frames in complete GOPs with equal packets and times."""
    count = min(len(previous.packet_signatures), current.frame_count)
    previous_signatures = previous.packet_signatures[:count].reshape(-1, 2)
    is_equal = (previous_signatures == current.packet_signatures[:count]).all(1)
    is_equal &= previous.frame_times[:count] == current.frame_times[:count]
    is_equal &= _mark_restart_frames(previous)[:count] == _mark_restart_frames(current)[:count]
    first_mismatch = np.append(is_equal, False).argmin()
    # A frame depends on others in its GOP, so only complete GOPs are certain to decode equally.
    return int(current.keyframe_indices[current.keyframe_indices <= first_mismatch][-1])


def _mark_restart_frames(index: VideoIndex) -> Array:
    """Return, per frame, 1 if it follows a held frame, 2 if it follows a gap, and otherwise 0.

    These determine the snippets, and may change when a file grows.
    """
    marks = np.zeros(index.frame_count + 1, np.uint8)
    marks[index.held_frame_indices + 1] = 1
    marks[[frame_index for frame_index, _ in index.gaps]] = 2
    return marks


def _get_decode_parameters(index: VideoIndex) -> tuple[object, ...]:
    """Return the fields that must be equal for equal packets to decode to equal frames."""
    return (
        index.stream_number,
        index.codec,
        index.width,
        index.height,
        index.orientation,
        index.fallback_fps,
        index.init_segment,
    )


def _read_hash_history(path: Path) -> list[str]:
    """Return the most recent content hashes of `path`, oldest first."""
    history_path = _get_hash_history_path(path)
    data = history_path.read_bytes() if history_path.exists() else b""
    return [content_hash.decode() for content_hash in CONTENT_HASH_PATTERN.findall(data)]


def _write_hashes(path: Path, content_hashes: list[str]) -> None:
    with replace_atomically(path, sync=False) as temporary_path:
        temporary_path.write_text(" ".join(content_hashes))


def _get_index_path(content_hash: str, stream_number: int | None) -> Path:
    file_name = f"{content_hash}-{stream_number or 'main'}.npz"
    return get_cache_path(f"index-v{INDEX_VERSION}", file_name)


def _get_content_hash_path(path: Path, stat_signature: str) -> Path:
    """Return the cache file that holds the content hash of `path` at `stat_signature`."""
    return get_cache_path("contents", hash_values(str(path.resolve()), stat_signature))


def _get_hash_history_path(path: Path) -> Path:
    return get_cache_path("contents", hash_values(str(path.resolve()), "versions"))

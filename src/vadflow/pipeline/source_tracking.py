"""Following a video while its file grows, or is renamed, copied or overwritten."""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from vadflow.cameras.config import CameraSettings
from vadflow.cameras.continuity import to_timestamp
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.events.scored_video import EncodedVideo
from vadflow.methods.interface import Footage
from vadflow.pipeline.neighbors import link_videos
from vadflow.storage.files import get_stat_signature
from vadflow.store.event_store import EventStore
from vadflow.store.records import SourceFile, VideoRecord
from vadflow.store.sources import find_source_index, starts_with_scanned_bytes
from vadflow.video.index import VideoIndex
from vadflow.video.layouts import infer_camera_name
from vadflow.video.source_files import split_stream_suffix
from vadflow.video.wall_clock import infer_recording_start


def build_source_file_record(
    video: EncodedVideo, footage: Footage, output_directory: Path
) -> SourceFile:
    index, prefix_snippet_count = video.index, len(footage.timeline) - 1
    return SourceFile(
        path=str(video.path),
        relative_path=os.path.relpath(video.path, output_directory),
        stat_signature=index.stat_signature,
        content_hashes=video.content_hashes,
        cache_key=index.cache_key,
        fallback_fps=index.fallback_fps,
        mask_polygons=index.mask_polygons,
        sampling_phase=index.sampling_phase,
        prefix_snippet_count=prefix_snippet_count,
        prefix_hash=_compute_prefix_hash(footage, prefix_snippet_count),
    )


def link_previous_version(video: EncodedVideo, source: SourceFile | None) -> EncodedVideo:
    """Attach the hashes of `source`, if `video` has the same content or has grown from it."""
    if source is None:
        return video
    if video.index.content_hash not in source.content_hashes:
        # Finalizing a file can change its first bytes, and a new mask changes its thumbnails.
        prefix_hash = _compute_prefix_hash(video.load_footage(), source.prefix_snippet_count)
        if prefix_hash != source.prefix_hash and not starts_with_scanned_bytes(video.index, source):
            return video
    return replace(video, previous_hashes=source.content_hashes)


def is_same_footage(
    path: Path, other_path: Path, times: Collection[str], settings: Mapping[str, CameraSettings]
) -> bool:
    """Return whether two files with equal bytes are copies. `times` are their start times.

    A still scene also gives equal bytes, but under names that state another time or camera.
    """
    if split_stream_suffix(path)[1] != split_stream_suffix(other_path)[1]:
        return False
    if len({to_timestamp(time) for time in times if time}) > 1:
        return False
    cameras = [_get_stated_camera(item, settings) for item in (path, other_path)]
    if all(cameras) and not any(times):  # The recorder numbers its files instead.
        return _is_one_inside_other(*cameras) and _is_one_inside_other(path.stem, other_path.stem)
    return _is_one_inside_other(*cameras)


def find_stored_original(
    store: EventStore,
    name: str,
    path: Path,
    index: VideoIndex,
    settings: Mapping[str, CameraSettings],
) -> VideoRecord | None:
    """Return the stored video that a file is the same as, after a touch, a rename or a copy."""
    record = store.videos.get_record(name)
    if record and record.source.content_hashes[-1] == index.content_hash:
        return record
    start_time = infer_recording_start(index)
    records = store.videos.find_records_by_hash(
        index.content_hash, to_timestamp(start_time), _get_size_and_mtime(index.stat_signature)
    )
    for record in records:
        stored_path, times = Path(record.source.path), (start_time, record.metadata.start_time)
        if is_same_footage(path, stored_path, times, settings) or _is_renamed(record, path, index):
            return record
    return None


def find_shorter_version(store: EventStore, path: Path, index: VideoIndex) -> VideoRecord | None:
    """Return the stored video whose file has grown and then been renamed to `path`."""
    for record in _iter_possible_versions(store, to_timestamp(infer_recording_start(index))):
        stored_path = Path(record.source.path)
        if (
            stored_path != path
            and split_stream_suffix(stored_path)[1] == split_stream_suffix(path)[1]
            and record.source.content_hashes[-1] != index.content_hash
            and not has_original_file(store, record)
            and starts_with_scanned_bytes(index, record.source)
        ):
            return record
    return None


def has_original_file(store: EventStore, record: VideoRecord) -> bool:
    """Return whether a stored video's path still holds it."""
    return find_source_index(store.output_directory, record.source) is not None


def update_moved_video(
    store: EventStore, record: VideoRecord, name: str, path: Path, index: VideoIndex
) -> None:
    """Point a stored video to its touched or renamed file, whose name may state a new time."""
    # A file that has also grown must not count as scored.
    has_grown = index.content_hash != record.source.content_hashes[-1]
    source = replace(
        record.source,
        path=str(path),
        relative_path=os.path.relpath(path, store.output_directory),
        stat_signature=record.source.stat_signature if has_grown else index.stat_signature,
    )
    start_time = infer_recording_start(index) or record.metadata.start_time
    metadata = replace(record.metadata, path=str(index.path), start_time=start_time)
    with store.begin_write():
        if record.name != name:
            archive_overwritten_video(store, name)
        store.videos.rename_video(record.name, name, source, metadata)
        position = store.recordings.get_position(name)
        if position and start_time != record.metadata.start_time:
            store.events.update_event_times(name, start_time)
            link_videos(store, [name], [position.length])
        store.overview.update_stale_parts()


def archive_overwritten_video(store: EventStore, name: str) -> None:
    """Free `name` by renaming the stored video, if there is one, to `NAME (overwritten N)`."""
    record = store.videos.get_record(name)
    if record is None:
        return
    archive_names = (f"{name} (overwritten {number})" for number in count(1))
    unused_name = next(item for item in archive_names if store.videos.get_source(item) is None)
    store.videos.rename_video(name, unused_name, record.source, record.metadata)


def _iter_possible_versions(store: EventStore, timestamp: float | None) -> Iterator[VideoRecord]:
    """Yield the videos that start at `timestamp`, and each camera's latest if a time is unknown."""
    for camera in store.videos.list_cameras():
        latest = store.videos.get_latest_camera_record(camera)
        if latest and (timestamp is None or not latest.metadata.start_time):
            yield latest
        if timestamp is not None:
            names = store.recordings.find_videos_by_start_time(camera, timestamp, timestamp)
            yield from filter(None, map(store.videos.get_record, names))


def _is_one_inside_other(name: str, other_name: str) -> bool:
    """Return whether one name contains the other, as "Copy of gate" does."""
    return name in other_name or other_name in name


def _get_stated_camera(path: Path, settings: Mapping[str, CameraSettings]) -> str:
    """Return the camera that the cameras file or else the path names, or an empty string."""
    configured = (name for name, item in settings.items() if item.matches_video_name(str(path)))
    return next(configured, infer_camera_name(path)).casefold()


def _is_renamed(record: VideoRecord, path: Path, index: VideoIndex) -> bool:
    """Return whether the stored file is gone, and this one has its size and modification time."""
    stored_path, stream_number = split_stream_suffix(Path(record.source.path))
    size_and_mtime = _get_size_and_mtime(record.source.stat_signature)
    return (
        stream_number == split_stream_suffix(path)[1]
        and _get_size_and_mtime(index.stat_signature) == size_and_mtime
        and _get_size_and_mtime(get_stat_signature(stored_path)) != size_and_mtime
    )


def _get_size_and_mtime(stat_signature: str) -> str:
    """Return the signature without its ctime, which a rename changes."""
    return stat_signature.rpartition(":")[0] or stat_signature


def _compute_prefix_hash(footage: Footage, snippet_count: int) -> str:
    thumbnails = np.asarray(footage.outputs[THUMBNAIL_OUTPUT][: max(snippet_count, 1)])
    return hashlib.sha256(thumbnails.tobytes()).hexdigest()[:24]

"""Telling a watch's new footage from files that were only touched, renamed or copied."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from vadflow.cameras.config import CameraSettings
from vadflow.cameras.continuity import to_timestamp
from vadflow.datasets.schema import Video
from vadflow.pipeline import source_tracking
from vadflow.pipeline.stale_videos import is_video_stale
from vadflow.store.event_store import EventStore
from vadflow.training.feature_set import FeatureSet
from vadflow.video.wall_clock import infer_recording_start


def follow_moves_and_select_new_videos(
    store: EventStore, videos: FeatureSet, settings: Mapping[str, CameraSettings]
) -> tuple[list[Video], dict[str, str]]:
    """Return the videos to score, oldest first, and the name of each copy's original.

    A stored video whose file was touched or renamed is updated.
    """
    entries, originals = [], {}
    selected_by_hash: dict[str, list[tuple[str, Path, str]]] = defaultdict(list)
    for entry, start_time in _sort_by_recording_time(videos):
        name, path, index = entry.id, entry.path, videos.video_indexes[entry.id]
        assert path
        record = source_tracking.find_stored_original(store, name, path, index, settings)
        if record and record.name != name and source_tracking.has_original_file(store, record):
            originals[name] = record.name
        elif record:
            source_tracking.update_moved_video(store, record, name, path, index)
            if is_video_stale(store, record, settings):
                entries.append(entry)
        else:
            shorter_version = source_tracking.find_shorter_version(store, path, index)
            if shorter_version:
                source_tracking.update_moved_video(store, shorter_version, name, path, index)
            selected = selected_by_hash[index.content_hash]
            original = _find_original(path, start_time, selected, settings)
            if original:
                originals[name] = original
            else:
                entries.append(entry)
                selected.append((name, path, start_time))
    return entries, originals


def _find_original(
    path: Path,
    start_time: str,
    equal_files: Sequence[tuple[str, Path, str]],
    settings: Mapping[str, CameraSettings],
) -> str | None:
    """Return the name of the (name, path, start time) that the file is a copy of, if any."""
    for name, other_path, other_time in equal_files:
        if source_tracking.is_same_footage(path, other_path, (start_time, other_time), settings):
            return name
    return None


def _sort_by_recording_time(videos: FeatureSet) -> list[tuple[Video, str]]:
    """Return each video with its start time. Those without one come first."""

    def get_sort_key(item: tuple[Video, str]) -> tuple[float, int, Path, bool, str]:
        entry, start_time = item
        index = videos.video_indexes[entry.id]
        # Of two copies, the original has the shorter path. A file counts as done once its main
        # stream is stored, so its other streams come first.
        path_length = len(str(index.path)) if start_time else 0
        timestamp = to_timestamp(start_time) or 0
        return timestamp, path_length, index.path, index.path == entry.path, entry.id

    items = [
        (entry, infer_recording_start(videos.video_indexes[entry.id]))
        for entry in videos.dataset.videos
    ]
    return sorted(items, key=get_sort_key)

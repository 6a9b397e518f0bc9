"""Finding the stored videos that were scored under a mask which has since been removed."""

from collections.abc import Callable, Mapping
from pathlib import Path

from vadflow.cameras.config import CameraSettings
from vadflow.cameras.masks import MaskPolygons
from vadflow.store.event_store import EventStore
from vadflow.store.records import SourceFile, VideoRecord
from vadflow.store.sources import find_source_index
from vadflow.video.source_files import split_stream_suffix

# Per call, so that a watch can alternate between them and new files.
MAX_STALE_VIDEOS = 60


def is_video_stale(
    store: EventStore, record: VideoRecord, settings: Mapping[str, CameraSettings]
) -> bool:
    return _has_removed_mask(store, record.metadata.camera, record.source.mask_polygons, settings)


def list_and_prune_stale_paths(
    store: EventStore, settings: Mapping[str, CameraSettings], is_scored: Callable[[Path], bool]
) -> list[Path]:
    """Return the oldest files to score again. It is cheap if there are none.

    A video is no longer tracked if its file is gone, or unless `is_scored` accepts the file: the
    watch then skips it, or has already queued it.
    """
    for camera, polygons in store.masked_videos.list_mask_settings():
        if not _has_removed_mask(store, camera, polygons, settings):
            continue
        while sources := store.masked_videos.get_sources(camera, polygons, MAX_STALE_VIDEOS):
            paths = {
                name: split_stream_suffix(Path(source.path))[0]
                for name, source in sources.items()
                if _can_rescore(store, source, is_scored)
            }
            store.masked_videos.remove_videos(sources.keys() - paths.keys())
            if paths:
                return list(dict.fromkeys(paths.values()))
    return []


def find_and_prune_stale_path(
    store: EventStore, settings: Mapping[str, CameraSettings], is_scored: Callable[[Path], bool]
) -> Path | None:
    """Like `list_and_prune_stale_paths`, for one file among the oldest `MAX_STALE_VIDEOS`."""
    for camera, polygons in store.masked_videos.list_mask_settings():
        if not _has_removed_mask(store, camera, polygons, settings):
            continue
        sources = store.masked_videos.get_sources(camera, polygons, MAX_STALE_VIDEOS)
        pruned_names, path = [], None
        for name, source in sources.items():
            if _can_rescore(store, source, is_scored):
                path = Path(source.path)
                break
            pruned_names.append(name)
        store.masked_videos.remove_videos(pruned_names)
        return path and split_stream_suffix(path)[0]
    return None


def _can_rescore(store: EventStore, source: SourceFile, is_scored: Callable[[Path], bool]) -> bool:
    return is_scored(Path(source.path)) and bool(find_source_index(store.output_directory, source))


def _has_removed_mask(
    store: EventStore, camera: str, polygons: MaskPolygons, settings: Mapping[str, CameraSettings]
) -> bool:
    if not polygons:
        return False
    configured = settings[camera].ignore if camera in settings else ()
    return not set(polygons) <= {*configured, *store.cameras.get_masks().get(camera, ())}

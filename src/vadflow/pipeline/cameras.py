"""Applying camera settings, names and masks to a set of videos."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from vadflow.cameras.config import CameraSettings, match_camera_name
from vadflow.cameras.identification import compute_background_signature
from vadflow.cameras.identified_videos import IdentifiedVideos
from vadflow.cameras.registry import CameraRegistry
from vadflow.cameras.sources import RecordedVideo
from vadflow.cameras.upgrade import bind_stored_sources
from vadflow.core.tracks import Array
from vadflow.extraction.recipe import Recipe
from vadflow.storage.lazy_array import select_first_crop
from vadflow.store.event_store import EventStore
from vadflow.training.feature_set import FeatureSet
from vadflow.video.metadata import VideoMetadata

MAX_UPGRADE_VIDEOS = 500  # Per camera.


def load_cameras(store: EventStore, registry: CameraRegistry) -> None:
    """Load the history's camera identities and masks into `registry`.

    A rescan keeps every identity, so that a name never passes to another camera. Changes that
    `registry` has not saved yet are kept too.
    """
    with store.begin_read():
        registry.masks = store.cameras.get_masks()
        stored_identities = store.cameras.get_identities()
        for name, camera in stored_identities.items():
            known_camera = registry.identities.get(name)
            if known_camera is None or known_camera.revision < camera.revision:
                registry.identities[name] = camera
        stored_videos = {
            camera: store.cameras.find_latest_videos(name, MAX_UPGRADE_VIDEOS)
            for name, camera in registry.identities.items()
            if camera.revision == 0
        }
    bind_stored_sources(stored_videos, registry.masks)
    registry.videos = IdentifiedVideos(store.cameras if stored_identities else None)


def save_cameras(store: EventStore, registry: CameraRegistry) -> None:
    """Store the camera identities that have changed. Only the app writes masks."""
    store.cameras.update_identities(registry.identities.values())


def apply_camera_settings(videos: FeatureSet, settings: Mapping[str, CameraSettings]) -> FeatureSet:
    """Give each video that the cameras file matches its camera's scene, frame rate and masks."""
    entries, indexes = [], dict(videos.video_indexes)
    for entry in videos.dataset.videos:
        camera = match_camera_name(entry.id, entry.path, settings)
        if camera:
            fps, masks = settings[camera].fps, settings[camera].ignore
            entry = replace(entry, scene=camera.casefold(), fps=fps or entry.fps)
            index = indexes[entry.id].apply_fallback_fps(fps)
            indexes[entry.id] = replace(index, mask_polygons=masks)
        entries.append(entry)
    return replace(videos, dataset=replace(videos.dataset, videos=entries), video_indexes=indexes)


def identify_cameras(
    videos: FeatureSet, registry: CameraRegistry, thumbnail_recipe: Recipe
) -> dict[str, str]:
    """Return each video's camera: its scene if it has one, or else its match in `registry`."""
    spellings = {name.casefold(): name for name in registry.settings}
    cameras = {entry.id: spellings.get(entry.scene, entry.scene) for entry in videos.dataset.videos}
    paths = {
        entry.id: entry.path for entry in videos.dataset.videos if entry.path and not entry.scene
    }
    relative_names = _make_names_relative_to_normal_paths(paths, registry.normal_paths)
    recorded_videos, signatures = [], []
    for name, path in paths.items():
        thumbnails = videos.load_stored_features(name, thumbnail_recipe)
        index = videos.video_indexes[name]
        metadata = VideoMetadata.from_timeline(thumbnails.timeline, thumbnails.is_partial, index)
        recorded_videos.append(RecordedVideo(relative_names[name], path, metadata))
        images = np.asarray(select_first_crop(thumbnails.array))
        signatures.append(compute_background_signature(images))
    assigned = registry.register_videos(recorded_videos, signatures, set(cameras.values()))
    return cameras | dict(zip(paths, assigned, strict=True))


def _make_names_relative_to_normal_paths(
    paths: Mapping[str, Path], normal_paths: Collection[Path]
) -> dict[str, str]:
    """Return each video's name below its normal path, or unchanged if any video is outside them.

    Several `--normal` directories are usually several periods, and not several cameras.
    """
    names, roots = {}, set(normal_paths)
    for name, path in paths.items():
        depth = next((depth for depth, parent in enumerate(path.parents) if parent in roots), None)
        if depth is None and path not in roots:
            return {name: name for name in paths}
        names[name] = name if depth is None else "/".join(name.split("/")[-depth - 1 :])
    return names


def load_thumbnails(videos: FeatureSet, name: str, thumbnail_recipe: Recipe) -> Array:
    return np.asarray(select_first_crop(videos.load_stored_features(name, thumbnail_recipe).array))


def apply_masks(videos: FeatureSet, cameras: Mapping[str, str], registry: CameraRegistry) -> None:
    """Add each camera's drawn masks to its videos' indexes, which hides them from all encoders."""
    for name, camera in cameras.items():
        index = videos.video_indexes[name]
        polygons = (*index.mask_polygons, *registry.masks.get(camera, ()))
        videos.video_indexes[name] = replace(index, mask_polygons=polygons)


def use_cameras_as_scenes(videos: FeatureSet, cameras: Mapping[str, str]) -> FeatureSet:
    entries = [
        replace(entry, scene=cameras[entry.id].casefold()) for entry in videos.dataset.videos
    ]
    return replace(videos, dataset=replace(videos.dataset, videos=entries))

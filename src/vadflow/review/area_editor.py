"""Changing the areas of a camera's image from the review app: its masks and its zones."""

from collections.abc import Callable, Collection, Iterable, Sequence

from vadflow.cameras.config import CameraSettings
from vadflow.cameras.masks import MaskPolygons
from vadflow.core.errors import VadflowError
from vadflow.core.settings import validate_settings
from vadflow.review.area_changes import AreaChanges, CameraAreas, apply_zone_changes
from vadflow.review.masking import find_masked_event_ids
from vadflow.review.state import Review
from vadflow.store.event_store import EventStore
from vadflow.store.sources import find_source_index
from vadflow.video.index import VideoIndex

MAX_IMAGE_CANDIDATES = 10


class AreaEditor:
    """Lists, saves and previews the drawn areas of each camera."""

    def __init__(self, store: EventStore, get_review: Callable[[], Review]) -> None:
        self._store, self._get_review = store, get_review

    def get_areas(self) -> dict[str, CameraAreas]:
        """Return the areas of every camera, including a live one that has no footage yet."""
        store = self._store
        with store.begin_read():
            masks, zones = store.cameras.get_masks(), store.zones.get_zones()
            configured_zones = store.rules.get_configured_zones()
            references = store.rules.get_zone_references()
            live_cameras = [state.camera for state in store.streams.list_states()]
            cameras = {*store.videos.list_cameras(), *live_cameras}
        return {
            camera: CameraAreas(
                masks.get(camera, ()),
                zones.get(camera, {}),
                configured_zones.get(camera, {}),
                references.get(camera, {}),
            )
            for camera in sorted(cameras.union(masks, zones, configured_zones, references))
        }

    def find_latest_video_index(self, camera: str) -> VideoIndex | None:
        """Return the index of one of the camera's latest videos, or None if those are deleted."""
        for video in reversed(self._store.cameras.find_latest_videos(camera, MAX_IMAGE_CANDIDATES)):
            source = self._store.videos.get_source(video.name)
            index = source and find_source_index(self._store.output_directory, source)
            if index:
                return index
        return None

    def save_changes(self, camera: str, changes: AreaChanges) -> None:
        """Apply all of `changes` or none. What another editor has saved meanwhile is kept."""
        with self._store.begin_write():
            areas = self._require_areas(camera)
            if changes.added_zones or changes.removed_zones:
                zones = apply_zone_changes(areas, changes)
                self._store.zones.set_zones(camera, zones)
            if changes.added_masks or changes.removed_masks:
                kept_masks = [mask for mask in areas.masks if mask not in changes.removed_masks]
                self.set_masks(camera, dict.fromkeys([*kept_masks, *changes.added_masks]))

    def set_masks(self, camera: str, polygons: Iterable[Sequence[Sequence[float]]]) -> None:
        """Replace a camera's drawn masks. Later scans and watches of this directory apply them."""
        self._store.cameras.set_masks(camera, self._validate_masks(camera, polygons))

    def find_events_hidden_by_masks(
        self, camera: str, polygons: Iterable[Sequence[Sequence[float]]], event_ids: Collection[str]
    ) -> list[str]:
        """Return those of `event_ids` that `set_masks` would hide."""
        review, masks = self._get_review(), {camera: self._validate_masks(camera, polygons)}
        events = [item.candidate.event for item in self._store.review.get_candidates(event_ids)]
        return sorted(find_masked_event_ids(self._store, events, masks, review.feedback))

    def _require_areas(self, camera: str) -> CameraAreas:
        areas = self.get_areas().get(camera)
        if areas is None:
            raise VadflowError(f"There is no camera named {camera}.")
        return areas

    def _validate_masks(
        self, camera: str, polygons: Iterable[Sequence[Sequence[float]]]
    ) -> MaskPolygons:
        self._require_areas(camera)
        values = {"files": "*", "ignore": list(polygons)}
        return validate_settings(CameraSettings, values, heading="This is not an area:").ignore

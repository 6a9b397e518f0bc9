"""Excluding the search matches inside a camera's masks, in footage that was encoded without them.

An object's match has a box. A whole frame's has none, so it is located by background subtraction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy import ndimage

from vadflow.cameras.masks import (
    MIN_MASKED_FRACTION,
    RASTER_SIZE,
    MaskPolygons,
    is_box_masked,
    rasterize_polygons,
)
from vadflow.core.errors import VadflowError
from vadflow.core.events import Event
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.events.localization import MIN_INTENSITY_CHANGE
from vadflow.extraction.feature_cache import read_cached_features
from vadflow.storage.lazy_array import select_first_crop
from vadflow.store.event_store import EventStore
from vadflow.store.sources import load_scanned_index


@dataclass(frozen=True)
class LocalizationConstants:
    """Set by hand, and checked on synthetic sprites and on `urfall`."""

    # The background is the median of the thumbnails within this time before and after a match.
    context_seconds: float = 60
    # A recording of short files is sampled, since each file is a separate read from the cache.
    max_videos_per_interval: int = 4
    max_checked_thumbnails: int = 8
    # A changed region is ignored if it has less than this fraction of the largest one's change.
    min_relative_change: float = 0.2


LOCALIZATION = LocalizationConstants()


class SearchMasks:
    """The current masks of each camera. It caches what it reads, so it serves one search."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._drawn_masks = store.cameras.get_masks()
        self._masks_by_camera: dict[str, MaskPolygons] = {}

    def find_masked_boxes(self, camera: str, boxes: Array) -> Array:
        """Return which of `boxes`, in fractions of the frame, lie mostly inside the masks."""
        polygons = self._get_masks(camera)
        if not polygons:
            return np.zeros(len(boxes), bool)
        sums = np.pad(rasterize_polygons(polygons).cumsum(0).cumsum(1), [(1, 0), (1, 0)])
        cells = (boxes.astype(float).clip(0, 1) * (RASTER_SIZE - 1)).astype(int)
        left, top, right, bottom = (cells + np.array([0, 0, 1, 1])).T
        counts = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return counts >= MIN_MASKED_FRACTION * (right - left) * (bottom - top)

    def is_event_masked(self, event: Event) -> bool:
        """Return whether a result's cause lies inside a mask that its video was encoded without."""
        # A result with a box is of an object that `find_masked_boxes` has passed.
        polygons = () if event.box else self._get_masks(event.camera)
        source = self._store.videos.get_source(event.video) if polygons else None
        if source is None or set(polygons) <= set(source.mask_polygons):
            return False
        raster = rasterize_polygons(polygons)
        thumbnails = self._load_thumbnails(event.video, event.start, event.end)
        if thumbnails:
            are_masked = self._locate_changed_regions(event, thumbnails, raster)
        else:
            are_masked = self._locate_stored_boxes(event, raster)
        return all(are_masked) if are_masked else bool(raster.mean() >= MIN_MASKED_FRACTION)

    def _get_masks(self, camera: str) -> MaskPolygons:
        """Return the drawn masks, and those of the cameras file as the latest video had them."""
        if camera not in self._masks_by_camera:
            latest = self._store.videos.get_latest_camera_record(camera)
            applied_masks = latest.source.mask_polygons if latest else ()
            self._masks_by_camera[camera] = (*applied_masks, *self._drawn_masks.get(camera, ()))
        return self._masks_by_camera[camera]

    def _locate_changed_regions(
        self, event: Event, thumbnails: Sequence[Array], raster: Array
    ) -> list[bool]:
        """Return whether each region that differs from the background is inside `raster`."""
        margin = LOCALIZATION.context_seconds
        context = [
            *self._load_thumbnails(event.video, event.start - margin, event.start),
            *self._load_thumbnails(event.video, event.end, event.end + margin),
        ]
        background = np.median(context or thumbnails, 0)
        coverage = _compute_coverage(raster, background.shape)
        return [
            is_masked
            for thumbnail in _sample_evenly(thumbnails, LOCALIZATION.max_checked_thumbnails)
            for is_masked in _locate_regions(thumbnail - background, coverage)
        ]

    def _locate_stored_boxes(self, event: Event, raster: Array) -> list[bool]:
        """Return whether each stored event or object during `event` is inside `raster`."""
        store = self._store
        record, tracks = store.videos.get_record(event.video), store.videos.get_tracks(event.video)
        if record is None or tracks is None:
            return []
        stored_events = (item.event for item in store.events.get_video_candidates(event.video))
        are_masked = [
            is_box_masked(other.box, record.metadata.width, record.metadata.height, raster)
            for other in stored_events
            if other.box and event.start <= other.peak <= event.end
        ]
        objects = store.search_objects.get_objects(event.video)
        if objects:
            start, stop = tracks.raw.timeline.find_snippet_range(event.start, event.end)
            crops = objects.crops[(start <= objects.crops["peak"]) & (objects.crops["peak"] < stop)]
            are_masked += self.find_masked_boxes(event.camera, crops["box"]).tolist()
        return are_masked

    def _load_thumbnails(self, video_name: str, start: float, end: float) -> list[Array]:
        """Return cached thumbnails from an interval in seconds of `video_name`."""
        scoring = self._store.metadata.get_scoring_info()
        recipe = scoring.recipes.get(THUMBNAIL_OUTPUT) if scoring else None
        offsets = list(self._store.recordings.find_videos_around(video_name, start, end).items())
        thumbnails: list[Array] = []
        for name, offset in _sample_evenly(offsets, LOCALIZATION.max_videos_per_interval):
            source = self._store.videos.get_source(name)
            index = load_scanned_index(source) if source else None
            if index is None or recipe is None:
                continue
            try:
                features = read_cached_features(index, recipe)
            except VadflowError:
                continue  # The cache has evicted them.
            first, stop = features.timeline.find_snippet_range(start - offset, end - offset)
            thumbnails += list(np.asarray(select_first_crop(features.array)[first:stop]))
        return thumbnails


def _sample_evenly[Item](items: Sequence[Item], max_count: int) -> Sequence[Item]:
    return items[:: max(math.ceil(len(items) / max_count), 1)]


def _compute_coverage(raster: Array, shape: tuple[int, ...]) -> Array:
    """Return the masked fraction of each pixel of an image of `shape`."""
    rows, columns = (np.arange(size + 1) * RASTER_SIZE // size for size in shape)
    sums = np.add.reduceat(np.add.reduceat(raster.astype(int), rows[:-1]), columns[:-1], axis=1)
    return sums / np.outer(np.diff(rows), np.diff(columns))


def _locate_regions(difference: Array, coverage: Array) -> list[bool]:
    """Return whether each major connected region of change lies mostly inside the masks."""
    # Subtracting the median removes a global change of brightness.
    change = np.abs(difference - np.median(difference))
    labels, region_count = ndimage.label(change > MIN_INTENSITY_CHANGE, np.ones((3, 3)))
    if not region_count:
        return []
    totals = np.bincount(labels.ravel(), change.ravel())[1:]
    masked_totals = np.bincount(labels.ravel(), (change * coverage).ravel())[1:]
    is_major = totals >= LOCALIZATION.min_relative_change * totals.max()
    return (masked_totals >= MIN_MASKED_FRACTION * totals)[is_major].tolist()

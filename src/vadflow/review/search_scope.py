"""Limiting a search to one camera and to a range of dates."""

from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Array
from vadflow.review.search_masks import SearchMasks
from vadflow.store.event_store import EventStore
from vadflow.store.overview import DateRange


class SearchScope(NamedTuple):
    """Where to search. An empty `camera` stands for all cameras."""

    camera: str = ""
    dates: DateRange = DateRange()


ALL_FOOTAGE = SearchScope()


class SearchFilter:
    """What one search may return: the videos in its scope, outside the cameras' `masks`."""

    def __init__(self, store: EventStore, scope: SearchScope) -> None:
        self._store, self._scope = store, scope
        self.masks = SearchMasks(store)
        self._numbers_by_camera: dict[str, Array] = {}

    def select_videos(self, camera: str, video_numbers: Array) -> Array:
        """Return a boolean mask of those of one camera's `video_numbers` that are in scope."""
        is_camera_selected = self._scope.camera in ("", camera)
        if not (is_camera_selected and any(self._scope.dates)):
            return np.full(len(video_numbers), is_camera_selected)
        if camera not in self._numbers_by_camera:
            numbers = self._store.search_embeddings.find_numbers(camera, self._scope.dates)
            self._numbers_by_camera[camera] = np.array(numbers, int)
        return np.isin(video_numbers, self._numbers_by_camera[camera])

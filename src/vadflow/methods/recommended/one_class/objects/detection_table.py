"""The detections of many tracklets in one table, for queries by snippet range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vadflow.core.tracks import Array
from vadflow.tracking.tracklet import Tracklet, find_majority_label


@dataclass(frozen=True)
class DetectionTable:
    """N detections in snippet order.

    Attributes:
        snippet_indices: (N,) ascending.
        tracklet_indices: (N,) equal for the detections of one object.
        boxes: (N, 4) as fractions of the frame.
        confidences: (N,) from 0 to 1.
        relative_speeds: (N,) as in `Tracklet`.
        labels: (N,) class names.
    """

    snippet_indices: Array
    tracklet_indices: Array
    boxes: Array
    confidences: Array
    relative_speeds: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.snippet_indices)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))

    @classmethod
    def from_tracklets(cls, tracklets: Sequence[Tracklet], interpolates: bool = False) -> Self:
        """Return a row per observation or, if `interpolates`, per snippet of each tracklet."""
        parts = [(*np.empty((2, 0), int), np.empty((0, 4)), *np.empty((2, 0)), np.empty(0, object))]
        for tracklet_index, tracklet in enumerate(tracklets):
            observed, detections = tracklet.snippet_indices, tracklet.detections
            indices = np.arange(tracklet.start, tracklet.stop) if interpolates else observed
            latest = np.searchsorted(observed, indices, "right") - 1
            columns = detections.confidences, tracklet.relative_speeds, detections.labels
            confidences, speeds, labels = (column[latest] for column in columns)
            boxes = tracklet.interpolate_boxes(indices)
            tracklet_indices = np.full(len(indices), tracklet_index)
            parts.append((indices, tracklet_indices, boxes, confidences, speeds, labels))
        table = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return table[np.argsort(table.snippet_indices, kind="stable")]

    def slice_snippets(self, start: int, stop: int) -> Self:
        return self[slice(*np.searchsorted(self.snippet_indices, [start, stop]))]

    def find_majority_label(self) -> str:
        return find_majority_label(self.labels, self.confidences)

"""A tracklet: the detections of one object over time."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vadflow.core.boxes import compute_box_centers, compute_box_sizes
from vadflow.core.tracks import Array
from vadflow.encoders.objects.records import Detections
from vadflow.tracking.categories import Category, get_category

MIN_SIZE = 1e-3  # Prevents division by zero.


@dataclass(frozen=True)
class Tracklet:
    """K observations of one object, about a second apart while anything in the view moves.

    Attributes:
        snippet_indices: (K,) the ascending snippets of the observations.
        times: (K,) their times in seconds.
        detections: The K observations.
        stop: The snippet at which the object was first found to be gone, or the snippet count.
        aspect_ratio: The frame's width divided by its height.
    """

    snippet_indices: Array
    times: Array
    detections: Detections
    stop: int
    aspect_ratio: float

    def __len__(self) -> int:
        return len(self.snippet_indices)

    @property
    def start(self) -> int:
        return int(self.snippet_indices[0])

    @cached_property
    def label(self) -> str:
        return find_majority_label(self.detections.labels, self.detections.confidences)

    @property
    def category(self) -> Category:
        return get_category(self.label)

    @cached_property
    def sizes(self) -> Array:
        """(K, 2) the widths and heights, in frame heights."""
        sizes = compute_box_sizes(self.detections.boxes) * [self.aspect_ratio, 1]
        return np.maximum(sizes, MIN_SIZE)

    @cached_property
    def centers(self) -> Array:
        """(K, 2) the centers, in frame heights."""
        return compute_box_centers(self.detections.boxes) * [self.aspect_ratio, 1]

    @cached_property
    def velocities(self) -> Array:
        """(K, 2) the velocities, in frame heights per second."""
        return self.detections.velocities * [self.aspect_ratio, 1]

    @cached_property
    def relative_speeds(self) -> Array:
        """(K,) the speeds in lengths of the box's longer side per second, such as body heights."""
        return np.linalg.norm(self.velocities, axis=1) / self.sizes.max(1)

    @cached_property
    def relative_extent(self) -> float:
        """The diagonal of the area that the center visits, in lengths of the box's longer side."""
        diagonal = np.linalg.norm(np.ptp(self.centers, axis=0))
        return float(diagonal / np.median(self.sizes.max(1)))

    def get_observed_range(self) -> Array:
        """Return the snippets from the first observation to the one after the last."""
        return np.arange(self.start, min(self.snippet_indices[-1] + 2, self.stop))

    def interpolate_boxes(self, snippet_indices: Array) -> Array:
        """Return the (N, 4) boxes at `snippet_indices`, as fractions of the frame."""
        sides = self.detections.boxes.T
        return np.stack([np.interp(snippet_indices, self.snippet_indices, x) for x in sides], 1)


def find_majority_label(labels: Array, confidences: Array) -> str:
    """Return the class with the highest sum of `confidences`, or "" if there are no `labels`."""
    sums: Counter[str] = Counter()
    for label, confidence in zip(labels, confidences, strict=True):
        sums[label] += confidence
    return max(sums, key=lambda label: sums[label], default="")

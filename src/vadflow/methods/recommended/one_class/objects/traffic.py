"""What one camera's tracklets are usually like."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from vadflow.core.tracks import Array
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.tracking.categories import Category
from vadflow.tracking.tracklet import Tracklet

# The categories that move by themselves. A model file stores their counts in this order.
TRAFFIC_CATEGORIES = (Category.PERSON, Category.VEHICLE, Category.TWO_WHEELER, Category.ANIMAL)
PARKING_CELL_SIZE = 0.05  # In frame heights.


@dataclass(frozen=True)
class TrafficBaseline:
    """Statistics of the objects that travel through a camera's view.

    Attributes:
        counts: The number of objects in each of `TRAFFIC_CATEGORIES`.
        median_speed: That of people in body heights per second, or 0 if there are too few.
    """

    counts: Array
    median_speed: float

    @classmethod
    def fit(cls, tracklets: Iterable[Tracklet]) -> Self:
        counts = np.zeros(len(TRAFFIC_CATEGORIES))
        speeds, parking_cells = [], set()
        for tracklet in tracklets:
            credibility = compute_traffic_credibility(tracklet)
            if credibility:
                counts[TRAFFIC_CATEGORIES.index(tracklet.category)] += credibility
            elif _is_parked_vehicle(tracklet):
                # Every clip shows it again, so its position is counted instead.
                parking_cells.add(tuple(np.median(tracklet.centers, 0) // PARKING_CELL_SIZE))
            if credibility == 1 and tracklet.category == Category.PERSON:
                speeds.append(np.median(tracklet.relative_speeds))
        counts[TRAFFIC_CATEGORIES.index(Category.VEHICLE)] += len(parking_cells)
        has_enough_people = len(speeds) >= OBJECTS.min_speed_sample_count
        return cls(counts, float(np.median(speeds)) if has_enough_people else 0)

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}traffic": np.r_[self.counts, self.median_speed]}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> Self:
        *counts, median_speed = arrays[f"{prefix}traffic"].tolist()
        return cls(np.array(counts), median_speed)


def _is_parked_vehicle(tracklet: Tracklet) -> bool:
    """Return whether `tracklet` is a vehicle that stays, which shows that vehicles belong here."""
    detection_count = np.sum(tracklet.detections.confidences >= OBJECTS.confidence_range[1])
    is_persistent = bool(detection_count >= OBJECTS.min_parked_detection_count)
    return is_persistent and tracklet.category == Category.VEHICLE


def compute_traffic_credibility(tracklet: Tracklet) -> float:
    """Return from 0 to 1 how certainly `tracklet` is a real object of its class that travels.

    The detector mistakes a walker's legs for a bicycle, and a shadow for a skateboard, so those
    classes count only at more than a walking pace.
    """
    if len(tracklet) < 2 or tracklet.category not in TRAFFIC_CATEGORIES:
        return 0
    if tracklet.relative_extent < OBJECTS.min_relative_extent:
        return 0
    speed_range = {
        "bicycle": OBJECTS.bicycle_speed_range,
        "skateboard": OBJECTS.skateboard_speed_range,
    }.get(tracklet.label, OBJECTS.travel_speed_range)
    weights = np.interp(tracklet.detections.confidences, OBJECTS.confidence_range, (0, 1))
    weights *= np.interp(tracklet.relative_speeds, speed_range, (0, 1))
    return min(float(weights.sum()) / OBJECTS.credible_detection_count, 1)

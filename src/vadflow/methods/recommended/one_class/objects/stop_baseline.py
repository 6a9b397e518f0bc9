"""Where a camera's objects come to rest: left objects, stopped vehicles and loiterers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from vadflow.core.boxes import compute_box_sizes
from vadflow.core.tracks import Array
from vadflow.methods.interface import Footage
from vadflow.methods.recommended.one_class.objects.findings import Finding
from vadflow.methods.recommended.one_class.objects.left_objects import find_left_objects
from vadflow.methods.recommended.one_class.objects.stops import (
    GRID_SHAPE,
    STOP_RULES,
    Stop,
    count_passes,
    count_stops,
    find_stops,
    find_unusual_stops,
    get_center_cell,
    has_arrived,
    rasterize_boxes,
)
from vadflow.tracking.tracklet import Tracklet

# The occurrences that make a position usual. Unverified footage may contain the anomaly itself,
# whereas one occurrence suffices in verified footage.
MIN_RECURRING_STOP_COUNT = 2
MIN_RECURRING_LEFT_OBJECT_COUNT = 3


@dataclass(frozen=True)
class StopBaseline:
    """Grids over the frame.

    Attributes:
        pass_counts: For each of `STOP_RULES`, the number of objects that have passed each cell, or
            0 if they usually stop there.
        recurring_left_mask: Whether objects are usually left in each cell.
    """

    pass_counts: Array
    recurring_left_mask: Array

    @classmethod
    def fit(cls, shots: Iterable[tuple[Footage, list[Tracklet]]], is_verified_normal: bool) -> Self:
        """Return the baseline of one camera. With no `shots`, it is that of an unknown camera."""
        pass_counts = np.zeros((len(STOP_RULES), *GRID_SHAPE), np.int32)
        left_counts = np.zeros(GRID_SHAPE, np.int32)
        stops_by_rule: list[dict[object, list[Stop]]] = [{} for _ in STOP_RULES]
        for footage, tracklets in shots:
            for rule, counts, stops in zip(STOP_RULES, pass_counts, stops_by_rule, strict=True):
                counts += count_passes(tracklets, rule)
                _add_unique_stops(stops, find_stops(tracklets, rule), footage)
            for finding in find_left_objects(footage, tracklets):
                margins = compute_box_sizes(finding.boxes)
                left_counts += rasterize_boxes([finding.boxes + np.r_[-margins, margins]])
        min_stop_count = 1 if is_verified_normal else MIN_RECURRING_STOP_COUNT
        for rule, counts, stops in zip(STOP_RULES, pass_counts, stops_by_rule, strict=True):
            counts[count_stops(stops.values(), rule) >= min_stop_count] = 0
            if sum(map(has_arrived, stops.values())) > rule.max_arrival_count:
                counts[:] = 0
        min_left_count = 1 if is_verified_normal else MIN_RECURRING_LEFT_OBJECT_COUNT
        return cls(pass_counts, left_counts >= min_left_count)

    def find_anomalies(self, footage: Footage, tracklets: list[Tracklet]) -> list[Finding]:
        """Return the left objects and the stops of one shot at unusual positions."""
        findings = [
            finding
            for finding in find_left_objects(footage, tracklets)
            if not get_center_cell(self.recurring_left_mask, finding.boxes)
        ]
        for rule, pass_counts in zip(STOP_RULES, self.pass_counts, strict=True):
            findings += find_unusual_stops(tracklets, pass_counts, rule)
        return findings

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays to store in a model file, with `prefix` before each key."""
        return {
            f"{prefix}passes": self.pass_counts,
            f"{prefix}recurring_left": self.recurring_left_mask.astype(np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> Self:
        return cls(arrays[f"{prefix}passes"], arrays[f"{prefix}recurring_left"].astype(bool))


def _add_unique_stops(
    stops_by_key: dict[object, list[Stop]], stops_by_object: list[list[Stop]], footage: Footage
) -> None:
    """Add each object's stops, unless an adjacent chunk of the recording has had them already."""
    times = footage.wall_clock_times
    for stops in stops_by_object:
        start, box = stops[0].start, stops[0].box.tobytes()
        key = len(stops_by_key) if times is None else (round(times[start]), box)
        if has_arrived(stops) or key not in stops_by_key:
            stops_by_key[key] = stops

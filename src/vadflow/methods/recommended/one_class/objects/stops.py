"""Where a camera's vehicles and people pass and stop, and finding one that stops where none do."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vadflow.core.boxes import (
    compute_box_centers,
    compute_box_coverages,
    compute_box_gaps,
    compute_box_ious,
)
from vadflow.core.tracks import Array, find_true_ranges
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.recommended.one_class.objects.background_changes import convert_box_to_slices
from vadflow.methods.recommended.one_class.objects.detection_table import DetectionTable
from vadflow.methods.recommended.one_class.objects.findings import Finding
from vadflow.tracking.categories import Category
from vadflow.tracking.tracklet import Tracklet

GRID_SHAPE = (24, 32)
PATH_SAMPLES_PER_SNIPPET = 4


@dataclass(frozen=True)
class StopRule:
    """What counts as an unusual stop for one `category`. `predicate` completes the event's `why`.

    Lengths are in the longer side of the object's box, and speeds in those per second.
    The values are physical estimates. No real dataset has such a stop, and none raises one.
    """

    category: Category
    predicate: str
    min_stop_seconds: float = 8
    max_still_speed: float = 0.05
    max_drift: float = 0.25  # The jitter of a still object's box.
    approach_seconds: float = 10  # Within this time before its stop, it moved `min_approach`.
    min_approach: float = 0.5
    min_moving_speed: float = 0.15
    max_queue_gap: float = 1.5  # A stop this near to another is in a queue or a car park.
    min_same_object_iou: float = 0.5
    event_seconds: float = 20
    # After this many passes without a stop, fewer than 1 in 20 objects are expected to stop.
    min_pass_count: int = 20
    max_arrival_count: float = math.inf  # With more on a camera, a stop is usual anywhere on it.
    # The score is `min_score` at that count, and approaches `max_score` with more passes.
    min_score: float = 0.6
    max_score: float = 0.8


# A model file stores a grid for each rule, in this order.
STOP_RULES = (
    StopRule(Category.VEHICLE, "stopped where none stop"),
    # People often pause briefly, and shift their weight while they stand.
    StopRule(
        Category.PERSON,
        "loitering where others pass by",
        min_stop_seconds=25,
        max_still_speed=0.1,
        max_drift=0.5,
        max_queue_gap=1,
        min_pass_count=50,
        max_arrival_count=3,
        max_score=0.7,
    ),
)


class Stop(NamedTuple):
    """An object that is still in the snippets [`start`, `stop`).

    `surroundings` is `box` enlarged by `max_queue_gap`. `has_arrived` is False for an object that
    was not seen moving before.
    """

    start: int
    stop: int
    box: Array
    surroundings: Array
    label: str
    has_arrived: bool


def count_passes(tracklets: Iterable[Tracklet], rule: StopRule) -> Array:
    """Return the number of objects that have moved over each cell of the grid."""
    counts = np.zeros(GRID_SHAPE, np.int32)
    for tracklet in _select_tracklets(tracklets, rule):
        is_moving = tracklet.relative_speeds >= rule.min_moving_speed
        paths = []
        for start, stop in find_true_ranges(is_moving):
            first, last = tracklet.snippet_indices[[start, stop - 1]]
            positions = np.linspace(first, last, PATH_SAMPLES_PER_SNIPPET * (last - first) + 1)
            boxes = tracklet.interpolate_boxes(positions)
            # The central half of a box does not overlap the adjacent lane or parking bay.
            paths.extend((boxes + np.tile(compute_box_centers(boxes), 2)) / 2)
        counts += rasterize_boxes(paths)
    return counts


def count_stops(stops_by_object: Iterable[list[Stop]], rule: StopRule) -> Array:
    """Return the number of objects that have stopped or been parked near each cell of the grid.

    An object that stays is seen again in later tracklets and shots, and is counted only once.
    """
    counts = np.zeros(GRID_SHAPE, np.int32)
    counted_boxes = np.empty((0, 4))
    for stops in sorted(stops_by_object, key=has_arrived, reverse=True):
        boxes = np.array([stop.box for stop in stops])
        is_counted = (compute_box_ious(boxes, counted_boxes) >= rule.min_same_object_iou).any(1)
        if has_arrived(stops) or not is_counted.any():
            counts += rasterize_boxes(stop.surroundings for stop in stops)
            counted_boxes = np.concatenate([counted_boxes, boxes[~is_counted]])
    return counts


def find_unusual_stops(
    tracklets: list[Tracklet], pass_counts: Array, rule: StopRule
) -> list[Finding]:
    """Return a finding for each object that stops alone in a cell with enough `pass_counts`."""
    stops = [stop for object_stops in find_stops(tracklets, rule) for stop in object_stops]
    findings = []
    for stop in stops:
        pass_count = get_center_cell(pass_counts, stop.box)
        if stop.has_arrived and pass_count >= rule.min_pass_count and _is_alone(stop, stops, rule):
            score_range = rule.max_score - rule.min_score
            score = rule.max_score - score_range * rule.min_pass_count / pass_count
            event_stop = min(stop.stop, stop.start + count_nominal_snippets(rule.event_seconds))
            reason = f"a {stop.label} {rule.predicate}"
            findings.append(Finding(stop.start, event_stop, score, stop.box, reason, stop.label))
    return findings


def rasterize_boxes(boxes: Iterable[Array]) -> Array:
    """Return a mask of the cells of the grid that any of `boxes` touches."""
    mask = np.zeros(GRID_SHAPE, bool)
    for box in boxes:
        mask[convert_box_to_slices(box, GRID_SHAPE)] = True
    return mask


def get_center_cell(grid: Array, box: Array) -> int:
    """Return the value of `grid` at the center of `box`."""
    cell = (compute_box_centers(box)[::-1] * GRID_SHAPE).astype(int)
    return int(grid[*cell.clip(0, np.subtract(GRID_SHAPE, 1))])


def _select_tracklets(tracklets: Iterable[Tracklet], rule: StopRule) -> list[Tracklet]:
    """Omit trains, which have their own stops and which detectors see in roads and barriers."""
    return [
        tracklet
        for tracklet in tracklets
        if tracklet.category == rule.category and tracklet.label != "train"
    ]


def has_arrived(stops: list[Stop]) -> bool:
    return any(stop.has_arrived for stop in stops)


def find_stops(tracklets: list[Tracklet], rule: StopRule) -> list[list[Stop]]:
    """Return the stops of each object that has any.

    A tracklet may jump from a passing object to a still one, which is not a second arrival.
    """
    stops_by_object = [
        list(_iter_stops(tracklet, rule)) for tracklet in _select_tracklets(tracklets, rule)
    ]
    all_stops = [stop for stops in stops_by_object for stop in stops]
    return [
        [
            stop._replace(has_arrived=stop.has_arrived and not _is_resumed(stop, all_stops, rule))
            for stop in stops
        ]
        for stops in stops_by_object
        if stops
    ]


def _is_resumed(stop: Stop, stops: list[Stop], rule: StopRule) -> bool:
    """Return whether an object was still at the position of `stop` just before it."""
    approach_start = stop.start - count_nominal_snippets(rule.approach_seconds)
    return any(
        compute_box_ious(other.box[None], stop.box[None]) >= rule.min_same_object_iou
        for other in stops
        if other.start < stop.start and other.stop >= approach_start
    )


def _iter_stops(tracklet: Tracklet, rule: StopRule) -> Iterator[Stop]:
    """Yield each period in which the object stays at one position for `min_stop_seconds`."""
    min_length = count_nominal_snippets(rule.min_stop_seconds)
    edges = np.r_[tracklet.snippet_indices, tracklet.stop]
    resume_index = 0
    for index in np.flatnonzero(tracklet.relative_speeds <= rule.max_still_speed).tolist():
        start = int(edges[index])
        if index < resume_index or tracklet.stop - start < min_length:
            continue
        offsets = np.linalg.norm(tracklet.centers - tracklet.centers[index], axis=1)
        distances = offsets / tracklet.sizes[index].max()
        # One displaced box is an occlusion by a passing object.
        is_away = distances[index:] > rule.max_drift
        stop_index = index + int(np.r_[is_away & np.r_[is_away[1:], True], True].argmax())
        if edges[stop_index] - start >= min_length:
            resume_index = stop_index
            yield _build_stop(tracklet, index, int(edges[stop_index]), distances, rule)


def _build_stop(
    tracklet: Tracklet, index: int, stop: int, distances: Array, rule: StopRule
) -> Stop:
    """Return the stop from observation `index`. Each observation is at `distances` from it."""
    start = int(tracklet.snippet_indices[index])
    approach_start = start - count_nominal_snippets(rule.approach_seconds)
    approach = slice(np.searchsorted(tracklet.snippet_indices, approach_start), index)
    is_moving = tracklet.relative_speeds[approach] >= rule.min_moving_speed
    was_moving = bool((is_moving & (distances[approach] >= rule.min_approach)).any())
    box = tracklet.detections.boxes[index]
    margins = rule.max_queue_gap * tracklet.sizes[index].max() / [tracklet.aspect_ratio, 1]
    detections = DetectionTable.from_tracklets([tracklet]).slice_snippets(approach_start, start + 1)
    surroundings = box + np.r_[-margins, margins]
    return Stop(start, stop, box, surroundings, detections.find_majority_label(), was_moving)


def _is_alone(stop: Stop, stops: list[Stop], rule: StopRule) -> bool:
    """Return whether no other object is still nearby in the first `min_stop_seconds` of `stop`."""
    window_stop = stop.start + count_nominal_snippets(rule.min_stop_seconds)
    return not any(
        not compute_box_gaps(other.box, stop.surroundings)
        and compute_box_coverages(other.box[None], stop.box[None]) < rule.min_same_object_iou
        for other in stops
        if other.start < window_stop and other.stop > stop.start
    )

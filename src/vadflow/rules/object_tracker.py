"""Tracking objects one snippet at a time, with a state that can be stored between files.

`tracking.tracker` links the detections of a fixed range. A rule needs objects that outlast any
range, and must tell one that stands still from one that left: neither is detected again, because
the detector runs only on motion.
"""

import math

import numpy as np

from vadflow.core.boxes import compute_box_centers, compute_box_sizes
from vadflow.core.tracks import Array
from vadflow.encoders.objects.records import Detections
from vadflow.encoders.objects.sampler import DETECTION_INTERVAL_SECONDS
from vadflow.rules.constants import RULES
from vadflow.rules.state import NormalizedBox, RuleState, TrackedObject
from vadflow.tracking.categories import Category, get_category
from vadflow.tracking.tracklet import MIN_SIZE
lazy from vadflow.tracking import tracker  # SciPy is slow to import.

# Without a detection for this long, the frame that was due next has not been inspected.
OVERDUE_SECONDS = 0.9 * DETECTION_INTERVAL_SECONDS


class ObjectTracker:
    """Updates the `objects` and `background` of `state` in place."""

    def __init__(self, state: RuleState, aspect_ratio: float) -> None:
        self._state, self._aspect_ratio = state, aspect_ratio
        self._scale = np.array([aspect_ratio, 1])

    def process_snippet(self, time: float, detections: Detections | None, thumbnail: Array) -> None:
        """Advance to the snippet at `time`. `detections` is None if it was not inspected."""
        state = self._state
        state.objects = [item for item in state.objects if not _is_lost(item, time)]
        if detections is not None:
            self._link_detections(time, detections)
            self._update_background(thumbnail)
        elif state.background is None or not state.objects:
            state.background = thumbnail
        for item in state.objects:
            if item.moved_time is not None:
                self._update_presence(item, time, thumbnail)

    def _link_detections(self, time: float, detections: Detections) -> None:
        objects = list(self._state.objects)
        previous = Detections(
            np.array([item.label for item in objects], object),
            np.ones(len(objects)),
            np.array([item.box for item in objects]),
            np.array([item.velocity for item in objects]),
        )
        # Nothing has moved in the intervals that were not inspected.
        seconds = DETECTION_INTERVAL_SECONDS * np.array([item.miss_count + 1 for item in objects])
        costs = tracker.compute_link_costs(previous, detections, seconds, self._aspect_ratio)
        matches = tracker.assign_detections(costs)
        for item in objects:
            item.miss_count += 1
        for index, confidence in enumerate(detections.confidences):
            if index in matches:
                self._add_detection(objects[matches[index]], time, detections, index)
            elif confidence >= tracker.MIN_INITIAL_CONFIDENCE:
                self._state.objects.append(TrackedObject())
                self._add_detection(self._state.objects[-1], time, detections, index)

    def _add_detection(
        self, item: TrackedObject, time: float, detections: Detections, index: int
    ) -> None:
        label, confidence = detections.labels[index], float(detections.confidences[index])
        box, velocity = detections.boxes[index], detections.velocities[index]
        is_person, is_first = get_category(label) is Category.PERSON, not item.label_scores
        size = self._measure_size(box, is_person)
        item.label_scores[label] = item.label_scores.get(label, 0) + confidence
        item.box, item.velocity = tuple(box.tolist()), tuple(velocity.tolist())
        item.is_moving = self._measure_speed(item) >= RULES.min_relative_speed * size
        item.miss_count, item.detected_time, item.present_time = 0, time, time
        is_clear_person = (
            is_person
            and confidence >= RULES.clear_person_confidence
            and size >= RULES.clear_person_size
        )
        if is_clear_person and is_first and item.is_moving:
            item.moved_time = time
        if is_clear_person or (item.is_moving and confidence >= RULES.min_confidence):
            self._update_anchor(item, time, is_person)

    def _update_anchor(self, item: TrackedObject, time: float, is_person: bool) -> None:
        """Record that `item` has moved if its latest box is far enough from its anchor."""
        if item.anchor_box and time - item.anchor_time <= RULES.max_movement_seconds:
            boxes = np.array([item.anchor_box, item.box])
            distance = math.dist(*compute_box_centers(boxes) * self._scale)
            size = self._measure_size(boxes, is_person)
            is_slow = not is_person and self._measure_speed(item) < RULES.slow_relative_speed * size
            if distance < size * (RULES.min_slow_shift if is_slow else RULES.min_relative_shift):
                return
            item.moved_time = time
        item.anchor_box, item.anchor_time = item.box, time

    def _measure_speed(self, item: TrackedObject) -> float:
        """Return the speed in frame heights per second."""
        return math.hypot(item.velocity[0] * self._aspect_ratio, item.velocity[1])

    def _measure_size(self, boxes: Array, is_person: bool) -> float:
        """Return the longest side of `boxes` in frame heights, which is capped for a person."""
        size = max(float((compute_box_sizes(boxes) * self._scale).max()), MIN_SIZE)
        return min(size, RULES.max_person_size) if is_person else size

    def _update_background(self, thumbnail: Array) -> None:
        """Copy `thumbnail` to the background, except where an object is or was just detected."""
        previous, background = self._state.background, thumbnail.copy()
        if previous is not None:
            for item in self._state.objects:
                region = _get_pixel_region(item.box, thumbnail)
                background[region] = previous[region]
        self._state.background = background

    def _update_presence(self, item: TrackedObject, time: float, thumbnail: Array) -> None:
        pixels = thumbnail[_get_pixel_region(item.box, thumbnail)].ravel().astype(int)
        contrast = self._measure_contrast(item, thumbnail)
        if item.detected_time == time:
            item.contrast, item.pixels = contrast, pixels.tolist()
        is_present = contrast >= RULES.min_contrast_fraction * item.contrast
        if item.miss_count:
            squared_change = np.square(pixels - item.pixels).sum()
            is_unchanged = squared_change <= len(pixels) * RULES.max_pixel_change**2
            is_present = is_present and is_unchanged and not item.is_moving
        elif time - item.detected_time < OVERDUE_SECONDS:
            is_present = True
        if is_present:
            item.present_time = time

    def _measure_contrast(self, item: TrackedObject, thumbnail: Array) -> float:
        """Return the difference from the background, wherever `item` can have stopped."""
        assert self._state.background is not None
        x_travel, y_travel = (DETECTION_INTERVAL_SECONDS * speed for speed in item.velocity)
        left, top, right, bottom = item.box
        reach = (
            left + min(x_travel, 0),
            top + min(y_travel, 0),
            right + max(x_travel, 0),
            bottom + max(y_travel, 0),
        )
        region = _get_pixel_region(reach, thumbnail)
        return float(
            np.square(thumbnail[region].astype(int) - self._state.background[region]).sum()
        )


def _is_lost(item: TrackedObject, time: float) -> bool:
    is_static = item.moved_time is not None and not item.is_moving
    max_miss_count = RULES.max_static_miss_count if is_static else tracker.MAX_MISS_COUNT
    return item.miss_count > max_miss_count or time - item.present_time > RULES.max_gap_seconds


def _get_pixel_region(box: NormalizedBox, image: Array) -> tuple[slice, slice]:
    """Return the rows and columns of `image` that `box` touches."""
    left, top, right, bottom = (max(side, 0) for side in box)
    height, width = image.shape
    return (
        slice(int(top * height), math.ceil(bottom * height)),
        slice(int(left * width), math.ceil(right * width)),
    )

"""The running signal: people on foot who are fast for their height."""

from collections.abc import Iterator, Sequence

import numpy as np

from vadflow.core.boxes import compute_box_coverages, enclose_boxes
from vadflow.core.tracks import Timeline
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.methods.recommended.one_class.objects.detection_table import DetectionTable
from vadflow.methods.recommended.one_class.objects.findings import Finding
from vadflow.methods.recommended.one_class.objects.traffic import TrafficBaseline
from vadflow.tracking.categories import Category
from vadflow.tracking.tracker import get_observation_interval
from vadflow.tracking.tracklet import Tracklet

SINGLE_RUNNER_REASON = "a person running"
GROUP_REASON = "people running"
ADJACENT_FRAME_INTERVALS = 1.2
# The next snippet scores less, so that an event peaks in the frame that its box is from.
SNIPPET_WEIGHTS = np.array([1, 0.85])
MIN_GROUP_SIZE = 3  # The detector often gives one person two boxes.


def find_runners(
    tracklets: Sequence[Tracklet], timeline: Timeline, baseline: TrafficBaseline
) -> Iterator[Finding]:
    """Yield a finding for each frame with a runner.

    Its score grows with the observations of running in it and in the adjacent frames. One
    observation is not an event, because it may be an error of the box or the flow.
    """
    min_speed = max(OBJECTS.running_speed, OBJECTS.median_speed_factor * baseline.median_speed)
    runners = _select_running_observations(tracklets, min_speed)
    times = timeline.seconds[runners.snippet_indices]
    # An observation has half of its weight at `min_speed`, and all of it a third above that.
    weights = np.interp(runners.relative_speeds / min_speed, (1, 4 / 3), (0.5, 1))
    window_seconds = ADJACENT_FRAME_INTERVALS * get_observation_interval(timeline)
    for snippet_index in np.unique(runners.snippet_indices).tolist():
        time = timeline.seconds[snippet_index]
        is_near = np.abs(times - time) <= window_seconds
        score = min(OBJECTS.running_weight * weights[is_near].sum(), OBJECTS.max_running_score)
        current = runners.slice_snippets(snippet_index, snippet_index + 1)
        is_group = len(current) >= MIN_GROUP_SIZE
        scores = score * SNIPPET_WEIGHTS[: len(timeline) - snippet_index]
        yield Finding(
            snippet_index,
            snippet_index + len(scores),
            scores,
            boxes=enclose_boxes(current.boxes) if is_group else current.boxes[0],
            reason=GROUP_REASON if is_group else SINGLE_RUNNER_REASON,
            label=Category.PERSON.value,
        )


def _select_running_observations(tracklets: Sequence[Tracklet], min_speed: float) -> DetectionTable:
    fast_people = [
        tracklet
        for tracklet in tracklets
        if tracklet.category == Category.PERSON
        and len(tracklet) > 1
        and tracklet.relative_speeds.max() >= min_speed
    ]
    if not fast_people:
        return DetectionTable.from_tracklets([])
    conveyances = DetectionTable.from_tracklets(
        [
            tracklet
            for tracklet in tracklets
            if tracklet.category in (Category.VEHICLE, Category.TWO_WHEELER)
        ]
    )
    conveyances = conveyances[conveyances.relative_speeds >= min_speed / 4]
    table = DetectionTable.from_tracklets(
        [tracklet for tracklet in fast_people if not _is_rider(tracklet, conveyances)]
    )
    left, top, right, bottom = table.boxes.T
    edge_distances = np.min([left, top, 1 - right, 1 - bottom], 0)
    return table[
        (table.confidences >= OBJECTS.min_person_confidence)
        & (edge_distances >= OBJECTS.min_edge_distance)  # A truncated box is too short.
        & (bottom - top >= OBJECTS.min_person_height)
        & (table.relative_speeds >= min_speed)
        & (table.relative_speeds <= OBJECTS.max_running_speed)
    ]


def _is_rider(person: Tracklet, conveyances: DetectionTable) -> bool:
    """Return whether `person` is often on or in one of `conveyances`."""
    overlap_count = 0
    for index, box in zip(person.snippet_indices, person.detections.boxes, strict=True):
        other_boxes = conveyances.slice_snippets(index, index + 1).boxes
        coverage = compute_box_coverages(box[None], other_boxes).max(initial=0)
        overlap_count += coverage >= OBJECTS.min_rider_coverage
    return bool(overlap_count >= OBJECTS.min_rider_fraction * len(person))

"""Linking detections into tracklets, by optimal assignment to their predicted positions."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from vadflow.core.boxes import compute_box_centers, compute_box_sizes
from vadflow.core.tracks import Array, Timeline
from vadflow.encoders.objects.records import Detections, unpack_detections
from vadflow.encoders.objects.sampler import DETECTION_INTERVAL_SECONDS
from vadflow.tracking.categories import get_category
from vadflow.tracking.tracklet import MIN_SIZE, Tracklet

# A link's cost is the distance from the predicted position, in object sizes, plus the logarithm of
# the ratio of the sizes. Fast objects are less predictable, so the distance traveled adds to the
# size with this weight.
MAX_LINK_COST = 1.0
TRAVEL_WEIGHT = 0.3
MAX_MISS_COUNT = 2  # An object may be undetected in this many consecutive inspected frames.
MIN_INITIAL_CONFIDENCE = 0.5  # A less confident detection can only continue a tracklet.


@dataclass
class _OpenTracklet:
    """Its rows among all detections, and the later inspected snippets that lacked it."""

    rows: list[int] = field(default_factory=list)
    missed_snippets: list[int] = field(default_factory=list)


def build_tracklets(output: Array, timeline: Timeline, aspect_ratio: float) -> list[Tracklet]:
    """Return the tracklets in the `detections` output, in the order of their first snippets.

    Objects persist while the image is still, because no frame is inspected then.
    """
    frames = unpack_detections(output)
    if not frames:
        return []
    detections = Detections.concatenate(list(frames.values()))
    snippet_indices = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    times = timeline.seconds[:-1] + timeline.snippet_durations / 2
    return [
        Tracklet(
            snippet_indices[tracklet.rows],
            times[snippet_indices[tracklet.rows]],
            detections[np.array(tracklet.rows)],
            stop=min(tracklet.missed_snippets, default=len(timeline)),
            aspect_ratio=aspect_ratio,
        )
        for tracklet in _link_detections(frames, detections, timeline, aspect_ratio)
    ]


def get_observation_interval(timeline: Timeline) -> float:
    """Return the seconds between the inspected frames of a view with constant motion."""
    return max(DETECTION_INTERVAL_SECONDS, float(np.median(timeline.snippet_durations)))


def _link_detections(
    frames: dict[int, Detections], detections: Detections, timeline: Timeline, aspect_ratio: float
) -> list[_OpenTracklet]:
    """Link the detections of `frames`, whose concatenation is `detections`."""
    interval, times = get_observation_interval(timeline), timeline.seconds
    tracklets: list[_OpenTracklet] = []
    active: list[_OpenTracklet] = []
    first_row = 0
    for snippet_index, frame in frames.items():
        # The time limit also closes the tracklet of an object that left before the image was still.
        min_time = times[snippet_index] - (MAX_MISS_COUNT + 0.5) * interval
        active = [
            item
            for item in active
            if not item.missed_snippets or times[item.missed_snippets[0]] >= min_time
        ]
        previous = detections[np.array([item.rows[-1] for item in active], int)]
        # Nothing has moved in the intervals that were not inspected.
        seconds = interval * np.array([len(item.missed_snippets) + 1 for item in active])
        matches = assign_detections(compute_link_costs(previous, frame, seconds, aspect_ratio))
        for tracklet in active:
            tracklet.missed_snippets.append(snippet_index)
        for index in range(len(frame)):
            if index in matches:
                tracklet = active[matches[index]]
            elif frame.confidences[index] >= MIN_INITIAL_CONFIDENCE:
                tracklet = _OpenTracklet()
                tracklets.append(tracklet)
                active.append(tracklet)
            else:
                continue
            tracklet.rows.append(first_row + index)
            tracklet.missed_snippets.clear()
        first_row += len(frame)
    return tracklets


def compute_link_costs(
    previous: Detections, detections: Detections, seconds: Array, aspect_ratio: float
) -> Array:
    """Return the costs of linking each of `previous`, `seconds` later, to each of `detections`.

    They are infinite between categories.
    """
    if not (previous and detections):
        return np.empty((0, 0))
    scale = np.array([aspect_ratio, 1])
    travels = (previous.velocities[:, None] + detections.velocities) / 2 * scale
    travels *= seconds[:, None, None]
    shifts = compute_box_centers(detections.boxes) - compute_box_centers(previous.boxes)[:, None]
    previous_sizes, sizes = (
        (compute_box_sizes(boxes) * scale).max(1).clip(MIN_SIZE)
        for boxes in (previous.boxes, detections.boxes)
    )
    tolerances = (previous_sizes[:, None] + sizes) / 2
    tolerances += TRAVEL_WEIGHT * np.linalg.norm(travels, axis=-1)
    costs = np.linalg.norm(shifts * scale - travels, axis=-1) / tolerances
    costs += np.abs(np.log(previous_sizes[:, None] / sizes))
    previous_categories, categories = (
        np.array(list(map(get_category, item.labels))) for item in (previous, detections)
    )
    return np.where(previous_categories[:, None] == categories, costs, np.inf)


def assign_detections(costs: Array) -> dict[int, int]:
    """Return the index of the tracklet that each linked detection continues."""
    pairs = zip(*linear_sum_assignment(np.minimum(costs, MAX_LINK_COST)), strict=True)
    return {int(column): int(row) for row, column in pairs if costs[row, column] < MAX_LINK_COST}

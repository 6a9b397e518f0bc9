"""The fall signal: an upright person who descends quickly, and ends low and horizontal."""

from collections.abc import Iterator, Sequence

import numpy as np

from vadflow.core.boxes import compute_box_coverages, compute_box_sizes
from vadflow.core.tracks import Array
from vadflow.encoders.motion import (
    FLOW_FRAME_HEIGHT,
    FLOW_GRID_HEIGHT,
    FLOW_GRID_WIDTH,
    FLOW_STEP_SECONDS,
    dequantize_velocities,
)
from vadflow.encoders.protocol import MOTION_OUTPUT
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.interface import Footage
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.methods.recommended.one_class.objects.detection_table import DetectionTable
from vadflow.methods.recommended.one_class.objects.findings import Finding
from vadflow.tracking.categories import Category
from vadflow.tracking.tracklet import Tracklet

FALL_REASON = "a person falling"
TORSO_AREA = 0.08  # In squared body heights.
# A later box is the same person if this fraction of it is within reach of the upright one.
MIN_REACH_COVERAGE = 0.3
MAX_BODY_PART_COVERAGE = 0.8  # A box that lies further inside a larger one is part of a body.
MIN_HEIGHT_LOSS = 0.15


def find_falls(tracklets: Sequence[Tracklet], footage: Footage) -> Iterator[Finding]:
    """Yield a finding for each upright person who is lower a moment later.

    A fall changes the box so much that it may break the tracklet, so any new box nearby counts.
    """
    people = [tracklet for tracklet in tracklets if tracklet.category == Category.PERSON]
    table = DetectionTable.from_tracklets(people)
    for tracklet_index, person in enumerate(people):
        widths, heights = person.sizes.T
        is_upright = (
            (person.detections.confidences >= OBJECTS.min_person_confidence)
            & (heights >= OBJECTS.min_falling_height)
            & (widths <= OBJECTS.max_upright_aspect_ratio * heights)
        )
        for observation in np.flatnonzero(is_upright).tolist():
            lowest = _find_lowest_box(person, tracklet_index, observation, table)
            if lowest is not None:
                yield _measure_fall(person, observation, lowest, footage)


def _find_lowest_box(
    person: Tracklet, tracklet_index: int, observation: int, table: DetectionTable
) -> Array | None:
    """Return the person's lowest box just after `observation`, or None if none is much lower."""
    start, box = person.snippet_indices[observation], person.detections.boxes[observation]
    later = table.slice_snippets(start + 1, start + 1 + _count_fall_snippets())
    losses = _compute_height_losses(box, later.boxes)
    is_same_person = later.tracklet_indices == tracklet_index
    is_followed = is_same_person.sum() >= 2 and losses[is_same_person].max() < MIN_HEIGHT_LOSS
    if is_followed or not (losses >= MIN_HEIGHT_LOSS).any():
        return None
    current = table.slice_snippets(start, start + 1)
    others = current[current.tracklet_indices != tracklet_index]
    if compute_box_coverages(box[None], others.boxes).max(initial=0) > MAX_BODY_PART_COVERAGE:
        return None
    reach = _compute_reach(box, person.aspect_ratio)
    is_candidate = (
        ~np.isin(later.tracklet_indices, others.tracklet_indices)
        & (later.confidences >= OBJECTS.confidence_range[0])
        & (compute_box_coverages(later.boxes, reach[None])[:, 0] >= MIN_REACH_COVERAGE)
    )
    later, losses = later[is_candidate], losses[is_candidate]
    # Of several boxes in one frame, the one with the least loss is the whole body.
    order = np.argsort(losses, kind="stable")
    _, first_rows = np.unique(later.snippet_indices[order], return_index=True)
    rows = order[first_rows]
    if not (losses[rows] >= MIN_HEIGHT_LOSS).any():
        return None
    return later.boxes[rows[losses[rows].argmax()]]


def _measure_fall(
    person: Tracklet, observation: int, lowest_box: Array, footage: Footage
) -> Finding:
    """Score the product of the speed of descent, the loss of height and the final posture."""
    start, box = int(person.snippet_indices[observation]), person.detections.boxes[observation]
    height = person.sizes[observation, 1]
    motion = np.asarray(footage.outputs[MOTION_OUTPUT][start : start + _count_fall_snippets()])
    speeds = _measure_downward_speeds(motion, _compute_reach(box, person.aspect_ratio), height)
    # Someone who walks out at the bottom of the frame was already moving down.
    earlier_speed = person.velocities[max(observation - 1, 0) : observation + 1, 1].min()
    descent = max(speeds.max() - max(earlier_speed, 0), 0) / height
    final_width, final_height = compute_box_sizes(lowest_box) * [person.aspect_ratio, 1]
    posture = min(final_width / max(final_height, 1e-3) / OBJECTS.lying_aspect_ratio, 1)
    intensity = descent * _compute_height_losses(box, lowest_box) * posture
    score = ONE_CLASS.half_saturation_score * (intensity / OBJECTS.fall_intensity) ** 2
    fall_start = start + int(speeds.argmax())
    stop = fall_start + count_nominal_snippets(OBJECTS.fall_event_seconds)
    return Finding(
        fall_start,
        min(stop, len(footage.timeline)),
        min(float(score), OBJECTS.max_fall_score),
        lowest_box,
        FALL_REASON,
        Category.PERSON.value,
    )


def _count_fall_snippets() -> int:
    return count_nominal_snippets(OBJECTS.fall_seconds)


def _compute_height_losses(box: Array, later_boxes: Array) -> Array:
    """Return the fraction of the height of `box` by which each top has sunk and each box shrunk."""
    height = box[3] - box[1]
    shrinkages = height - compute_box_sizes(later_boxes)[..., 1]
    return np.minimum(later_boxes[..., 1] - box[1], shrinkages) / height


def _compute_reach(box: Array, aspect_ratio: float) -> Array:
    """Return `box`, extended by half of its height to each side and toward the camera."""
    margins = np.array([-1 / aspect_ratio, 0, 1 / aspect_ratio, 1]) * (box[3] - box[1]) / 2
    return np.clip(box + margins, 0, 1)


def _measure_downward_speeds(motion: Array, region: Array, body_height: float) -> Array:
    """Return the speed of the fastest torso-sized area of `region`, in frame heights a second."""
    last_cells = np.tile([FLOW_GRID_WIDTH - 1, FLOW_GRID_HEIGHT - 1], 2)
    left, top, right, bottom = np.rint(region * last_cells).astype(int)
    flows = dequantize_velocities(motion[:, top : bottom + 1, left : right + 1, 1])
    cell_count = max(int(TORSO_AREA * (body_height * FLOW_GRID_HEIGHT) ** 2), 2)
    fastest = np.sort(flows.reshape(len(motion), -1))[:, -cell_count:]
    return fastest.mean(1) / FLOW_FRAME_HEIGHT / FLOW_STEP_SECONDS

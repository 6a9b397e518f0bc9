"""The geometry of boxes, which are arrays (..., 4) of left, top, right and bottom."""

import numpy as np

from vadflow.core.tracks import Array

MIN_AREA = 1e-9  # Prevents division by zero.


def compute_box_sizes(boxes: Array) -> Array:
    """Return the widths and heights, of shape (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_box_centers(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def enclose_boxes(boxes: Array) -> Array:
    """Return the smallest box that contains all of (N, 4) `boxes`."""
    return np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)]


def compute_box_coverages(boxes: Array, other_boxes: Array) -> Array:
    """Return the (N, M) fractions of each of `boxes` that lie inside each of `other_boxes`."""
    return _compute_intersections(boxes[:, None], other_boxes) / _compute_areas(boxes)[:, None]


def compute_box_ious(boxes: Array, other_boxes: Array) -> Array:
    """Return the (N, M) intersections over unions."""
    intersections = _compute_intersections(boxes[:, None], other_boxes)
    area_sums = _compute_areas(boxes)[:, None] + _compute_areas(other_boxes)
    return intersections / (area_sums - intersections)


def compute_box_gaps(boxes: Array, other_boxes: Array) -> Array:
    """Return the elementwise distances between the nearest points, which are 0 for an overlap."""
    gaps = np.maximum(boxes[..., :2] - other_boxes[..., 2:], other_boxes[..., :2] - boxes[..., 2:])
    return np.linalg.norm(np.maximum(gaps, 0), axis=-1)


def compute_paired_overlaps(boxes: Array, other_boxes: Array) -> tuple[Array, Array]:
    """Return each pair's intersection over the smaller box, and over their union."""
    intersections = _compute_intersections(boxes, other_boxes)
    areas = np.stack([_compute_areas(boxes), _compute_areas(other_boxes)])
    return intersections / areas.min(0), intersections / (areas.sum(0) - intersections)


def _compute_areas(boxes: Array) -> Array:
    return np.maximum(compute_box_sizes(boxes).prod(-1), MIN_AREA)


def _compute_intersections(boxes: Array, other_boxes: Array) -> Array:
    top_lefts = np.maximum(boxes[..., :2], other_boxes[..., :2])
    bottom_rights = np.minimum(boxes[..., 2:], other_boxes[..., 2:])
    return np.maximum(bottom_rights - top_lefts, 0).prod(-1)

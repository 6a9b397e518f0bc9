"""Choosing which of a frame's objects the image encoder sees, and cropping them.

An object is cropped at a rate proportional to its speed, so it gets a few crops on its way through
the view however long that takes. The choice depends only on one frame's detections, so it is
independent of where files are cut.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from vadflow.core.boxes import (
    compute_box_centers,
    compute_box_coverages,
    compute_box_ious,
    compute_box_sizes,
    enclose_boxes,
)
from vadflow.core.tracks import Array
from vadflow.encoders.objects.records import MAX_CROPS, UNCLASSIFIED_LABEL, Detections

PERSON_LABEL = "person"


@dataclass(frozen=True)
class CropConstants:
    """`scale` and `context_factor` were chosen on UCSD Ped1's odd-numbered test clips.

    The others are not fitted. Speeds are in lengths of the object's longer side per second.
    """

    # CLIP runs at this fraction of its resolution: 128 of 224 pixels.
    scale: float = 4 / 7
    context_factor: float = 1.6  # A crop's side, relative to the object's longer side.
    min_side: float = 0.2  # A crop's side, relative to the frame's shorter side.
    min_confidence: float = 0.6
    # An object is cropped in every inspected frame from the first speed on. Below the second, it
    # is static.
    full_rate_speed: float = 0.5
    static_speed: float = 0.1
    # The probability per inspected frame that one of its confident static objects is cropped.
    static_probability: float = 0.125
    min_static_confidence: float = 0.9
    # A box this near the frame's edge is truncated, so its speed is discounted in the ranking.
    edge_margin: float = 0.01
    edge_speed_factor: float = 0.5
    # A part, such as a bicycle or a backpack, lies inside its carrier's box by this fraction, and
    # the carrier is at most this many times as large.
    min_part_coverage: float = 0.3
    max_carrier_size_ratio: float = 3
    duplicate_iou: float = 0.4  # Two boxes that overlap this much get one crop.


CROPS = CropConstants()


def select_crop_boxes(detections: Detections, aspect_ratio: float) -> Array:
    """Return up to `MAX_CROPS` boxes: the fastest sampled object, then others of rare classes."""
    detections = detections[detections.confidences >= CROPS.min_confidence]
    if not detections:
        return detections.boxes
    scale = np.array([aspect_ratio, 1])
    sizes = (compute_box_sizes(detections.boxes) * scale).max(1)
    sizes = sizes.clip(CROPS.min_side / CROPS.context_factor)
    speeds = np.linalg.norm(detections.velocities * scale, axis=1) / sizes
    boxes: list[Array] = []
    for index in _sample_objects(detections, speeds):
        box = _join_with_carrier(detections, sizes, index)
        if not boxes or compute_box_ious(box[None], np.array(boxes)).max() < CROPS.duplicate_iou:
            boxes.append(box)
        if len(boxes) == MAX_CROPS:
            break
    return np.reshape(boxes, (-1, 4))


def extract_square_crop(image: Array, box: Array, output_size: int) -> Array:
    """Return the square around `box`, shifted to lie inside `image`, at `output_size` pixels."""
    image_size = np.array(image.shape[1::-1])
    object_side = (compute_box_sizes(box) * image_size).max()
    shorter_side = image_size.min()
    side = np.clip(CROPS.context_factor * object_side, CROPS.min_side * shorter_side, shorter_side)
    corner = np.clip(compute_box_centers(box) * image_size - side / 2, 0, image_size - side)
    (left, top), side = corner.astype(int), int(side)
    interpolation = cv2.INTER_AREA if side > output_size else cv2.INTER_CUBIC
    crop = image[top : top + side, left : left + side]
    return cv2.resize(crop, (output_size, output_size), interpolation=interpolation)


def _sample_objects(detections: Detections, speeds: Array) -> list[int]:
    """Return the indices of a random sample of `detections`, by descending priority."""
    generator = np.random.default_rng(int(1000 * detections.boxes.sum()))
    class_counts = (detections.labels[:, None] == detections.labels).sum(1)
    order = np.argsort(generator.exponential(class_counts))
    is_static = speeds < CROPS.static_speed
    is_sampled = ~is_static & (generator.random(len(speeds)) < speeds / CROPS.full_rate_speed)
    is_confident_static = (
        is_static
        & (detections.confidences >= CROPS.min_static_confidence)
        & (detections.labels != UNCLASSIFIED_LABEL)
    )
    if generator.random() < CROPS.static_probability:
        is_sampled[order[is_confident_static[order]][:1]] = True
    is_truncated = (abs(detections.boxes - 0.5) > 0.5 - CROPS.edge_margin).any(1)
    fastest = np.argmax(is_sampled * speeds * np.where(is_truncated, CROPS.edge_speed_factor, 1))
    return sorted(order[is_sampled[order]].tolist(), key=lambda index: index != fastest)


def _join_with_carrier(detections: Detections, sizes: Array, index: int) -> Array:
    """Return the box at `index`, extended by that of its rider or owner if it has one."""
    box = detections.boxes[index]
    if detections.labels[index] == PERSON_LABEL:  # A car or a screen behind them is no carrier.
        return box
    is_candidate = (
        (detections.labels != detections.labels[index])
        & (detections.boxes[:, 1] < box[1])
        & (sizes <= CROPS.max_carrier_size_ratio * sizes[index])
    )
    coverages = is_candidate * compute_box_coverages(box[None], detections.boxes)[0]
    if coverages.max() < CROPS.min_part_coverage:
        return box
    return enclose_boxes(np.array([box, detections.boxes[coverages.argmax()]]))

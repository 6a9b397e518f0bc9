"""Combining a frame's detections with its optical flow."""

from dataclasses import replace

import cv2
import numpy as np

from vadflow.core.boxes import (
    compute_box_coverages,
    compute_box_ious,
    compute_box_sizes,
)
from vadflow.core.tracks import Array
from vadflow.encoders.flow import FlowEstimator
from vadflow.encoders.motion import FLOW_FRAME_HEIGHT, FLOW_FRAME_WIDTH
from vadflow.encoders.objects.records import (
    MAX_DETECTIONS,
    UNCLASSIFIED_LABEL,
    Detections,
)

MAX_DUPLICATE_IOU = 0.7
# The part of a box whose flow is the object's: a person's torso, without the swinging limbs.
TORSO_FRACTIONS = np.array([0.3, 0.15, 0.7, 0.55])
# A moving region has this many connected flow cells that move by this fraction of the frame's
# height per second. It is unclassified unless this fraction of it lies inside detections.
MIN_REGION_CELL_COUNT = 8
MIN_REGION_SPEED = 0.025
MIN_REGION_COVERAGE = 0.1
MAX_REGION_COUNT = 4


def add_motion(
    detections: Detections, image: Array, earlier_image: Array, elapsed_seconds: float
) -> Detections:
    """Return `detections` without duplicates, with velocities and with unclassified regions."""
    detections = _remove_duplicates(detections)[: MAX_DETECTIONS - MAX_REGION_COUNT]
    if not elapsed_seconds:
        return detections
    gray_image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    region_boxes = _find_moving_regions(gray_image, earlier_image, elapsed_seconds)
    is_covered = compute_box_coverages(region_boxes, detections.boxes).sum(1) >= MIN_REGION_COVERAGE
    detections = _append_regions(detections, region_boxes[~is_covered][:MAX_REGION_COUNT])
    if not detections:
        return detections
    displacements = _measure_displacements(detections.boxes, gray_image, earlier_image)
    return replace(detections, velocities=displacements / elapsed_seconds)


def _remove_duplicates(detections: Detections) -> Detections:
    """Sort by descending confidence, and drop each box that repeats a more confident one."""
    detections = detections[np.argsort(-detections.confidences, kind="stable")]
    ious = compute_box_ious(detections.boxes, detections.boxes)
    return detections[~(np.triu(ious, 1) > MAX_DUPLICATE_IOU).any(0)]


def _find_moving_regions(image: Array, earlier_image: Array, elapsed_seconds: float) -> Array:
    """Return the (N, 4) boxes of the connected moving regions, largest first."""
    size = (FLOW_FRAME_WIDTH, FLOW_FRAME_HEIGHT)
    earlier_frame, frame = (
        cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) for pixels in (earlier_image, image)
    )
    flow = FlowEstimator(earlier_frame).estimate_flow(frame)
    if flow is None:
        return np.empty((0, 4))
    speeds = np.linalg.norm(flow, axis=-1) / FLOW_FRAME_HEIGHT / elapsed_seconds
    statistics = cv2.connectedComponentsWithStats((speeds >= MIN_REGION_SPEED).astype(np.uint8))[2]
    statistics = statistics[1:][np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")]
    statistics = statistics[statistics[:, cv2.CC_STAT_AREA] >= MIN_REGION_CELL_COUNT]
    corners, sizes = statistics[:, :2], statistics[:, 2:4]
    return np.hstack([corners, corners + sizes]) / np.tile(speeds.shape[::-1], 2)


def _append_regions(detections: Detections, boxes: Array) -> Detections:
    count = len(boxes)
    labels = np.full(count, UNCLASSIFIED_LABEL, object)
    regions = Detections(labels, np.ones(count), boxes, np.zeros((count, 2)))
    return Detections.concatenate([detections, regions])


def _measure_displacements(boxes: Array, image: Array, earlier_image: Array) -> Array:
    """Return the median flow in the torso of each of `boxes`, as fractions of the frame."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(1)
    image_size = np.array(image.shape[::-1])
    flow = -solver.calc(image, np.ascontiguousarray(earlier_image), None) / image_size
    flow -= np.median(flow[::8, ::8], (0, 1))  # A camera that shakes moves the whole image.
    displacements = np.zeros((len(boxes), 2))
    for index, box in enumerate(boxes):
        torso = np.tile(box[:2], 2) + TORSO_FRACTIONS * np.tile(compute_box_sizes(box), 2)
        left, top, right, bottom = (torso * np.tile(image_size - 1, 2)).astype(int)
        displacements[index] = np.median(flow[top : bottom + 1, left : right + 1], (0, 1))
    return displacements

"""Optical flow on small grayscale frames, robust to lighting changes, noise and camera shake.

A dense flow has shape (height, width, 2). A grid flow is its mean over each grid cell.
"""

import threading
from functools import cache

import cv2
import numpy as np

from vadflow.core.tracks import Array
from vadflow.encoders.motion import (
    FLOW_FRAME_HEIGHT,
    FLOW_FRAME_WIDTH,
    FLOW_GRID_HEIGHT,
    FLOW_GRID_WIDTH,
)

# A cell has changed if its mean intensity difference exceeds both this minimum and this multiple
# of the noise (the median difference).
MIN_INTENSITY_CHANGE = 2
NOISE_MULTIPLIER = 2.5
# Camera shake is suspected if more than this fraction of the cells has changed, and confirmed if
# compensating for it multiplies the mean difference by less than this ratio.
SHAKE_MIN_CHANGED_FRACTION = 0.25
SHAKE_MAX_RESIDUAL_RATIO = 0.8
# The flow between difference images replaces the flow between frames where it exceeds this speed
# (in pixels per step) and multiplies the warp error by less than this ratio.
FAST_OBJECT_MIN_SPEED = 3
FAST_OBJECT_MAX_ERROR_RATIO = 0.5
# A difference below this intensity, or below this multiple of the noise, may match by chance.
FAST_OBJECT_MIN_CHANGE = 4
GAIN_FIT_ITERATIONS = 2

PIXEL_COORDINATES = np.stack(
    np.meshgrid(np.arange(FLOW_FRAME_WIDTH), np.arange(FLOW_FRAME_HEIGHT)), -1
).astype(np.float32)


class FlowEstimator:
    """Estimates the flow from a reference frame to each next frame.

    A frame becomes the reference only if it has changed.
    """

    def __init__(self, first_frame: Array) -> None:
        self._reference_frame = first_frame
        self._previous_difference: Array | None = None

    def estimate_flow(self, frame: Array) -> Array | None:
        """Return each cell's displacement in pixels, or None if no cell has changed.

        The shape is (FLOW_GRID_HEIGHT, FLOW_GRID_WIDTH, 2).
        """
        if (
            _average_over_cells(cv2.absdiff(self._reference_frame, frame)).max()
            < MIN_INTENSITY_CHANGE
        ):
            return None
        reference = _compensate_gain(self._reference_frame, frame)
        difference = _compute_abs_difference(reference, frame)
        cell_differences = _average_over_cells(difference)
        if (
            not _find_changed_cells(cell_differences).any()
            and cell_differences.mean() < MIN_INTENSITY_CHANGE
        ):
            return None

        backward_flow = _get_flow_solver().calc(frame, reference, None)
        shake = _estimate_shake_and_residual_flow(reference, frame, backward_flow, cell_differences)
        if shake is not None:
            shift, backward_flow = shake
            stabilized_reference = _compensate_camera_shift(reference, frame, shift)
            difference = _compute_abs_difference(stabilized_reference, frame)
            cell_differences = _average_over_cells(difference)
            if self._previous_difference is not None:
                self._previous_difference = _compensate_camera_shift(
                    self._previous_difference, np.zeros_like(frame), shift
                )

        grid_flow = -_average_over_cells(backward_flow)
        current_difference = cv2.convertScaleAbs(difference)
        if self._previous_difference is not None:
            grid_flow = _refine_fast_object_flow(
                grid_flow, backward_flow, self._previous_difference, current_difference
            )
        self._reference_frame = frame
        self._previous_difference = current_difference
        # Flow is unconstrained in textureless regions, so it is used only next to a changed cell.
        is_near_change = cv2.dilate(_find_changed_cells(cell_differences).astype(np.uint8), None)
        return grid_flow * is_near_change[..., None]


def _estimate_shake_and_residual_flow(
    reference: Array, frame: Array, backward_flow: Array, cell_differences: Array
) -> tuple[Array, Array] | None:
    """Return the camera's shift and the dense backward flow without it, or None if it is static."""
    if (cell_differences > MIN_INTENSITY_CHANGE).mean() <= SHAKE_MIN_CHANGED_FRACTION:
        return None
    shift = _estimate_global_shift(backward_flow)
    stabilized_reference = _compensate_camera_shift(reference, frame, shift)
    residual = _compute_abs_difference(stabilized_reference, frame).mean()
    if residual >= SHAKE_MAX_RESIDUAL_RATIO * cell_differences.mean():
        return None
    # The remaining shift is small, so a second pass measures it more precisely.
    backward_flow = _get_flow_solver().calc(frame, stabilized_reference, None)
    remaining_shift = _estimate_global_shift(backward_flow)
    return shift + remaining_shift, backward_flow - remaining_shift


def _estimate_global_shift(dense_flow: Array) -> Array:
    """Return the median (x, y) displacement of a subsample of the pixels."""
    return np.median(dense_flow[::8, ::8].reshape(-1, 2), 0)


def _compensate_camera_shift(image: Array, border_source: Array, shift: Array) -> Array:
    """Return `image` warped by `shift`, with the newly visible border from `border_source`."""
    warped = _warp_image(image, shift, cv2.INTER_CUBIC)
    margin = int(np.abs(shift).max()) + 2
    stabilized = border_source.copy()
    stabilized[margin:-margin, margin:-margin] = warped[margin:-margin, margin:-margin]
    return stabilized


def _refine_fast_object_flow(
    grid_flow: Array, backward_flow: Array, previous_difference: Array, current_difference: Array
) -> Array:
    """Return `grid_flow`, corrected in the cells of small, fast objects.

    The background dominates the flow between frames there. Difference images have no background.
    """

    def compute_warp_error(dense_flow: Array) -> Array:
        warped = _warp_image(previous_difference, dense_flow, cv2.INTER_LINEAR)
        return cv2.blur(
            _average_over_cells(_compute_abs_difference(warped, current_difference)), (3, 3)
        )

    difference_flow = _get_flow_solver().calc(current_difference, previous_difference, None)
    object_flow = -_average_over_cells(difference_flow)
    is_fast = np.hypot(object_flow[..., 0], object_flow[..., 1]) > FAST_OBJECT_MIN_SPEED
    if not is_fast.any():
        return grid_flow
    cell_changes = cv2.blur(_average_over_cells(current_difference.astype(np.float32)), (3, 3))
    noise = float(np.median(cell_changes))
    is_significant = cell_changes > max(FAST_OBJECT_MIN_CHANGE, FAST_OBJECT_MIN_CHANGE * noise)
    baseline_error = np.minimum(compute_warp_error(backward_flow), cell_changes)
    fits_better = compute_warp_error(difference_flow) < FAST_OBJECT_MAX_ERROR_RATIO * baseline_error
    return np.where((is_fast & is_significant & fits_better)[..., None], object_flow, grid_flow)


def _compensate_gain(reference: Array, frame: Array) -> Array:
    """Return `reference` with the brightness and contrast of `frame`, by a robust linear fit."""
    source = reference[::4, ::4].astype(np.float32).ravel()
    target = frame[::4, ::4].astype(np.float32).ravel()
    residuals = np.abs(target - source - np.median(target - source))
    for _ in range(GAIN_FIT_ITERATIONS):
        is_inlier = residuals <= 2 * np.median(residuals) + 1
        variance, covariance = np.cov(source[is_inlier], target[is_inlier])[0]
        gain = (covariance + 1) / (variance + 1)
        offset = target[is_inlier].mean() - gain * source[is_inlier].mean()
        residuals = np.abs(target - gain * source - offset)
    return cv2.addWeighted(reference, float(gain), reference, 0, float(offset))


def _warp_image(image: Array, displacement: Array, interpolation: int) -> Array:
    """Return `image` sampled at each pixel plus `displacement`, a dense flow or an (x, y) pair."""
    coordinates = PIXEL_COORDINATES + displacement
    return cv2.remap(image, coordinates, None, interpolation, None, cv2.BORDER_REPLICATE)


def _compute_abs_difference(image: Array, other_image: Array) -> Array:
    return cv2.absdiff(image, other_image).astype(np.float32)


def _find_changed_cells(cell_differences: Array) -> Array:
    """Return a mask of the cells whose intensity difference is above the noise."""
    noise = float(np.median(cell_differences))
    return cell_differences > max(MIN_INTENSITY_CHANGE, NOISE_MULTIPLIER * noise)


def _average_over_cells(pixel_values: Array) -> Array:
    """Return the mean of `pixel_values` over each grid cell."""
    grid_size = (FLOW_GRID_WIDTH, FLOW_GRID_HEIGHT)
    return cv2.resize(pixel_values, grid_size, interpolation=cv2.INTER_AREA)


def _get_flow_solver() -> cv2.DISOpticalFlow:
    """Return this thread's solver. It has buffers that concurrent calls would corrupt."""
    return _get_thread_flow_solver(threading.get_ident())


@cache
def _get_thread_flow_solver(thread_id: int) -> cv2.DISOpticalFlow:
    cv2.setNumThreads(1)  # Videos are already processed in parallel, one per process.
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(1)
    return solver

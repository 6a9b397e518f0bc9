"""Repairing missing, repeated and invalid timestamps into monotonic frame times.

Timestamps and durations are in seconds. An interval is the time between two successive usable
timestamps, and may contain several frames. A long interval is either a gap, in which nothing was
recorded, or a held frame: some recorders write a frame only now and then while nothing moves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vadflow.core.tracks import Array

# An interval contains a gap if its excess over the local frame duration is larger than both of
# these. A camera that lowers its frame rate while nothing moves therefore has no gaps.
MIN_GAP_SECONDS = 2.0
MIN_GAP_FRAME_DURATIONS = 3
# The longest held frame, if it occurs alone and if it is adjacent to another one.
MAX_SINGLE_HOLD_SECONDS = 15.5
MAX_REPEATED_HOLD_SECONDS = 61
HOLD_TOLERANCE_FACTOR = 1.5  # An interval may exceed a video's longest certain hold by this factor.
MAX_HOLD_SECONDS = HOLD_TOLERANCE_FACTOR * MAX_REPEATED_HOLD_SECONDS
NEIGHBOR_COUNT = 4  # On each side.
MAX_REORDER_FRAMES = 16  # No codec stores a frame further than this from its display position.
# Muxers separate equal timestamps by one tick, which is up to a millisecond.
MAX_REPEAT_TOLERANCE_SECONDS = 0.0015
REPEAT_TOLERANCES_PER_FRAME = 8
# Timestamps are in decoding order if more than one in this many decreases.
DECODING_ORDER_PERIOD = 20
TIME_DECIMALS = 6


@dataclass(frozen=True)
class FrameTiming:
    """The times of a video's frames.

    `frame_times` has each frame's start relative to the first frame, then the video's end. `gaps`
    maps a frame index to the seconds without frames before it. `has_usable_pts` is false if the
    timestamps did not determine the frame rate.
    """

    frame_times: Array
    gaps: dict[int, float]
    has_usable_pts: bool


class _Gap(NamedTuple):
    interval_index: int
    local_frame_duration: float
    seconds: float


def create_constant_rate_timing(frame_count: int, fps: float) -> FrameTiming:
    frame_times = np.round(np.arange(frame_count + 1) / fps, TIME_DECIMALS)
    return FrameTiming(frame_times, gaps={}, has_usable_pts=False)


def repair_timestamps(
    timestamps: Array,
    fallback_fps: float,
    keyframe_indices: Array | None = None,
    last_frame_seconds: float = 0,
) -> FrameTiming:
    """Return the frame timing for one timestamp per frame, with NaN where it is missing.

    Frames without a usable timestamp are interpolated between their neighbors. Where timestamps
    decrease or stall, time advances by the median frame duration. If none is usable, the frame
    rate is `fallback_fps`. Without `keyframe_indices`, every frame counts as a keyframe.
    `last_frame_seconds` is the declared duration of the last frame, and is used if that is held.
    """
    frame_count = len(timestamps)
    frame_indices = np.flatnonzero(~np.isnan(timestamps))
    seconds = _restore_display_order(timestamps[frame_indices])
    tolerance = min(MAX_REPEAT_TOLERANCE_SECONDS, 1 / fallback_fps / REPEAT_TOLERANCES_PER_FRAME)
    median_duration = _estimate_frame_duration(frame_indices, seconds, tolerance)
    if not median_duration:
        return create_constant_rate_timing(frame_count, fallback_fps)
    is_inlier = ~_find_outliers(frame_indices, seconds, median_duration)
    frame_indices, seconds, is_stalled = _collapse_repeated_timestamps(
        frame_indices[is_inlier], seconds[is_inlier], median_duration, tolerance
    )

    frame_counts = np.diff(frame_indices)
    intervals = np.diff(seconds)
    is_invalid = (intervals <= 0) | is_stalled
    frame_durations = np.where(is_invalid, median_duration, intervals / frame_counts)
    ends_at_keyframe = np.isin(
        frame_indices[1:], frame_indices if keyframe_indices is None else keyframe_indices
    )
    is_held = _find_held_intervals(frame_durations, ends_at_keyframe)
    gaps = {}
    for gap in _find_gaps(
        intervals, frame_counts, frame_durations, is_invalid | is_held, fallback_fps
    ):
        frame_durations[gap.interval_index] = gap.local_frame_duration
        gaps[int(frame_indices[gap.interval_index + 1])] = round(float(gap.seconds), TIME_DECIMALS)

    # The frames before the first and from the last usable timestamp on belong to no interval.
    edge_duration = float(np.median(frame_durations)) if len(frame_durations) else median_duration
    all_durations = np.concatenate(
        [
            np.full(frame_indices[0], edge_duration),
            np.repeat(frame_durations, frame_counts),
            np.full(frame_count - frame_indices[-1], edge_duration),
        ]
    )
    min_hold_seconds = edge_duration + _get_min_gap_seconds(edge_duration)
    if min_hold_seconds < last_frame_seconds <= MAX_REPEATED_HOLD_SECONDS:
        all_durations[-1] = last_frame_seconds
    return FrameTiming(_accumulate_frame_times(all_durations, gaps), gaps, has_usable_pts=True)


def compute_max_reorder_distance(timestamps: Array) -> int:
    """Return the largest number of positions by which sorting would move a timestamp."""
    displacements = np.argsort(timestamps, kind="stable") - np.arange(len(timestamps))
    return int(np.abs(displacements).max(initial=0))


def _restore_display_order(seconds: Array) -> Array:
    """Sort the timestamps if they are in decoding order, as AVI and some recorders write them."""
    decrease_count = (np.diff(seconds) < 0).sum()
    decreases_often = decrease_count > max(len(seconds) / DECODING_ORDER_PERIOD, 1)
    if decreases_often and compute_max_reorder_distance(seconds) <= MAX_REORDER_FRAMES:
        return np.sort(seconds)
    return seconds


def _find_run_starts(seconds: Array, tolerance: float) -> Array:
    """Return the index at which each run of timestamps, equal within `tolerance`, starts."""
    return np.flatnonzero(np.abs(np.diff(seconds, prepend=-np.inf)) > tolerance)


def _compute_lower_median(values: Array) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def _estimate_frame_duration(frame_indices: Array, seconds: Array, tolerance: float) -> float:
    """Return the lower median of the positive frame durations, or 0 if there are none."""
    run_starts = _find_run_starts(seconds, tolerance)
    durations = np.diff(seconds[run_starts]) / np.diff(frame_indices[run_starts])
    positive_durations = durations[durations > 0]
    return _compute_lower_median(positive_durations) if len(positive_durations) else 0


def _find_outliers(frame_indices: Array, seconds: Array, frame_duration: float) -> Array:
    """Return a mask of the isolated timestamps that deviate from their neighbors' trend.

    Only the neighborhood of a decrease is tested. If all would be outliers, none is.
    """
    is_outlier = np.zeros(len(frame_indices), bool)
    decreases = np.flatnonzero(np.diff(seconds) < 0)
    if len(decreases):
        offsets = np.arange(1 - NEIGHBOR_COUNT, NEIGHBOR_COUNT + 1)
        candidates = np.clip(decreases[:, None] + offsets, 0, len(frame_indices) - 1)
        residuals = seconds - frame_duration * frame_indices
        padded_residuals = np.pad(residuals, NEIGHBOR_COUNT, "reflect")
        windows = sliding_window_view(padded_residuals, 2 * NEIGHBOR_COUNT + 1)
        deviations = np.abs(residuals[candidates] - np.median(windows[candidates], -1))
        is_outlier[candidates] = deviations > frame_duration
    return is_outlier & ~is_outlier.all()


def _collapse_repeated_timestamps(
    frame_indices: Array, seconds: Array, frame_duration: float, tolerance: float
) -> tuple[Array, Array, Array]:
    """Reduce each run of equal timestamps to one frame.

    Return the frame indices, their timestamps, and a mask of the intervals in which the clock
    stalled. A low-resolution clock gives a run the time of its first frame. Frames that arrived in
    a burst have the time of the last one, and belong in the preceding interval.
    """
    run_starts = _find_run_starts(seconds, tolerance)
    run_ends = np.append(run_starts[1:], len(frame_indices)) - 1  # Inclusive.
    run_durations = (frame_indices[run_ends] - frame_indices[run_starts]) * frame_duration
    intervals = np.r_[0, np.diff(seconds[run_starts]), 0]
    is_long_run = run_durations > NEIGHBOR_COUNT * frame_duration
    overflows_next_interval = (intervals[1:] < run_durations / 2) & is_long_run
    # The part of the preceding interval that the preceding run does not fill.
    preceding_slack = intervals[:-1] - np.r_[0, run_durations[:-1]]
    is_burst = overflows_next_interval & (preceding_slack >= run_durations / 2)
    is_stalled = overflows_next_interval & ~is_burst
    representatives = np.where(is_burst, run_ends, run_starts)
    return frame_indices[representatives], seconds[representatives], is_stalled[:-1]


def _find_held_intervals(frame_durations: Array, ends_at_keyframe: Array) -> Array:
    """Return a mask of the long intervals in which recording continued. Arrays are per interval.

    A recording resumes after a gap with a keyframe, and with more than one frame. A predicted frame
    or a lone frame after a long interval therefore shows how long this recorder holds a frame.
    """
    is_long = frame_durations > MIN_GAP_SECONDS
    padded_durations = np.pad(frame_durations, 1)
    neighbor_durations = np.maximum(padded_durations[:-2], padded_durations[2:])
    is_repeated = neighbor_durations > MIN_GAP_SECONDS
    # Of two adjacent long intervals, the longer may be a gap if it ends at a keyframe.
    is_continued = ~ends_at_keyframe | (frame_durations <= neighbor_durations)
    max_durations = np.where(is_repeated, MAX_REPEATED_HOLD_SECONDS, MAX_SINGLE_HOLD_SECONDS)
    is_certain = is_long & is_continued & (frame_durations <= max_durations)
    max_hold_seconds = HOLD_TOLERANCE_FACTOR * frame_durations[is_certain].max(initial=0)
    return np.asarray(is_long & (frame_durations <= max_hold_seconds))


def _get_min_gap_seconds(frame_duration: float) -> float:
    return max(MIN_GAP_SECONDS, MIN_GAP_FRAME_DURATIONS * frame_duration)


def _find_gaps(
    intervals: Array,
    frame_counts: Array,
    frame_durations: Array,
    is_excluded: Array,
    fallback_fps: float,
) -> list[_Gap]:
    """Return the intervals that are much longer than their frames. Arrays are per interval."""
    gaps = []
    for interval_index in np.flatnonzero(~is_excluded & (intervals > MIN_GAP_SECONDS)):
        before = frame_durations[max(interval_index - NEIGHBOR_COUNT, 0) : interval_index]
        after = frame_durations[interval_index + 1 : interval_index + 1 + NEIGHBOR_COUNT]
        # Use the slower side, and its lower median because its longer intervals may be gaps too.
        medians = [_compute_lower_median(side) for side in (before, after) if len(side)]
        local_duration = max(medians, default=1 / fallback_fps)
        excess = intervals[interval_index] - frame_counts[interval_index] * local_duration
        if excess > _get_min_gap_seconds(local_duration):
            gaps.append(_Gap(int(interval_index), local_duration, excess))
    return gaps


def _accumulate_frame_times(frame_durations: Array, gaps: dict[int, float]) -> Array:
    # Gaps are summed separately, so that a gap of years does not round the later frame durations.
    gap_seconds = np.zeros(len(frame_durations) + 1)
    gap_seconds[list(gaps)] = list(gaps.values())
    return np.round(np.cumsum(np.r_[0, frame_durations]) + np.cumsum(gap_seconds), TIME_DECIMALS)

"""Sets of time intervals, as (N, 2) arrays of sorted, disjoint [start, end] rows in seconds."""

import numpy as np

from vadflow.core.tracks import Array

NO_INTERVALS = np.empty((0, 2))


def merge_intervals(intervals: Array, max_gap: float) -> Array:
    """Return the union of unsorted `intervals`, with the gaps up to `max_gap` closed."""
    if not len(intervals):
        return NO_INTERVALS
    starts, ends = intervals[intervals[:, 0].argsort()].T
    ends = np.maximum.accumulate(ends)
    is_gap = starts[1:] - ends[:-1] > max_gap
    return np.column_stack([starts[np.r_[True, is_gap]], ends[np.r_[is_gap, True]]])


def clip_intervals(intervals: Array, start: float, end: float) -> Array:
    """Return the intersection of `intervals` with [`start`, `end`]."""
    first = np.searchsorted(intervals[:, 1], start)
    stop = np.searchsorted(intervals[:, 0], end, "right")
    return intervals[first:stop].clip(start, end)


def measure_overlaps(intervals: Array, starts: Array | float, ends: Array | float) -> Array:
    """Return the seconds that `intervals` cover between each of `starts` and `ends`."""
    if not len(intervals):
        return np.zeros(np.broadcast(starts, ends).shape)
    cumulative = np.r_[0, np.diff(intervals).cumsum()].repeat(2)[1:-1]
    edges = intervals.ravel()
    return np.asarray(np.interp(ends, edges, cumulative) - np.interp(starts, edges, cumulative))


def measure_distances(intervals: Array, starts: Array, ends: Array) -> Array:
    """Return the seconds from each [start, end] to the nearest of `intervals`, or infinity."""
    next_indices = np.searchsorted(intervals[:, 1], starts)
    previous_ends = np.r_[-np.inf, intervals[:, 1]][next_indices]
    next_starts = np.r_[intervals[:, 0], np.inf][next_indices]
    return np.minimum(starts - previous_ends, next_starts - ends).clip(min=0)

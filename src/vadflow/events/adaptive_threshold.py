"""The one-class detector's threshold for a camera without verified normal video.

It is estimated from the score peaks of the camera's own footage, which may contain real events.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vadflow.core.thresholds import CLEAR_EVENT_SCORE
from vadflow.core.tracks import SECONDS_PER_HOUR, Array, Timeline, Track

THRESHOLD_DECIMALS = 2


@dataclass(frozen=True)
class AdaptiveThresholdConstants:
    """None of them is fitted to data. `benchmarks/thresholds.py` simulates their effect.

    Attributes:
        peak_radius_snippets: A peak is the maximum within this distance (15 s), so that one passing
            object counts once. It must not exceed half of a scorer's context.
        continued_event_score: An event continues while the scores exceed this.
        incident_seconds: The interval of this length with the most peaks is excluded from the
            count, because a single real incident can fill it.
        full_range_seconds: The upper bound of the threshold increases linearly from the default at
            `incident_seconds` of footage to `CLEAR_EVENT_SCORE` at this duration.
        significance_z: The Poisson standard deviations by which a count must exceed the target.
        history_seconds: A watch counts this much of the latest footage: one weekly cycle.
        lowering_rates: Between these target rates per hour, the lower bound of the threshold
            decreases linearly from the default to `min_threshold`.
    """

    peak_radius_snippets: int = 30
    continued_event_score: float = 0.5
    incident_seconds: float = 3600
    full_range_seconds: float = 6 * 3600
    significance_z: float = 2
    history_seconds: float = 7 * 24 * 3600
    lowering_rates: tuple[float, float] = 1, 10
    min_threshold: float = 0.3


ADAPTIVE_THRESHOLD = AdaptiveThresholdConstants()


class ScorePeak(NamedTuple):
    """A local maximum. `seconds` is its video time, and `observed_seconds` that without gaps."""

    seconds: float
    observed_seconds: float
    score: float


class PeakSample(NamedTuple):
    """The peaks in `duration` seconds of one camera's footage, with their times in that footage."""

    times: Array
    scores: Array
    duration: float


def find_score_peaks(tracks: Sequence[Track]) -> list[list[ScorePeak]]:
    """Return the peaks in each of consecutive `tracks` that a threshold can admit or reject.

    Clear events, which include tampering, pass every threshold, so they are omitted.
    """
    scores = np.concatenate([track.score for track in tracks])
    ranges = Timeline.concatenate([track.timeline for track in tracks]).get_contiguous_ranges()
    is_peak = np.concatenate([_compute_peak_mask(scores[start:stop]) for start, stop in ranges])
    is_peak &= (scores > ADAPTIVE_THRESHOLD.min_threshold) & (scores <= CLEAR_EVENT_SCORE)
    masks = np.split(is_peak, np.cumsum([len(track.score) for track in tracks[:-1]], dtype=int))
    return [_select_peaks(track, mask) for track, mask in zip(tracks, masks, strict=True)]


def estimate_threshold(sample: PeakSample, default: float, false_alarms_per_hour: float) -> float:
    """Return the threshold that aims at the rate, or `default` if `sample` is inconclusive."""
    raised = _compute_raised_threshold(sample, default, false_alarms_per_hour)
    if raised > default:
        return raised
    return _compute_lowered_threshold(sample, default, false_alarms_per_hour)


def _compute_raised_threshold(sample: PeakSample, default: float, rate: float) -> float:
    """Return the lowest threshold from `default` whose rate is not significantly above `rate`."""
    constants = ADAPTIVE_THRESHOLD
    ramp_seconds = constants.incident_seconds, constants.full_range_seconds
    upper_bound = float(np.interp(sample.duration, ramp_seconds, (default, CLEAR_EVENT_SCORE)))
    counted_seconds = max(sample.duration - constants.incident_seconds, 0)
    # The square root of a Poisson count has a standard deviation of about 1/2.
    expected_count = rate * counted_seconds / SECONDS_PER_HOUR
    max_count = (math.sqrt(expected_count) + constants.significance_z / 2) ** 2
    *thresholds, max_threshold = _list_thresholds(default, upper_bound)
    for threshold in thresholds:
        if _count_outside_incident(sample.times[sample.scores > threshold]) <= max_count:
            return threshold
    return max_threshold


def _compute_lowered_threshold(sample: PeakSample, default: float, rate: float) -> float:
    """Return the lowest threshold up to `default` whose count is safely below the expected one.

    Real events can only increase the count, so this needs no protection from them.
    """
    constants = ADAPTIVE_THRESHOLD
    expected_count = rate * sample.duration / SECONDS_PER_HOUR
    max_count = expected_count - math.sqrt(expected_count)
    if max_count < 1:
        return default
    bounds = default, constants.min_threshold
    lower_bound = float(np.interp(rate, constants.lowering_rates, bounds))
    thresholds = _list_thresholds(lower_bound, default)
    return next((item for item in thresholds if (sample.scores > item).sum() <= max_count), default)


def _list_thresholds(lower_bound: float, upper_bound: float) -> list[float]:
    """Return each value with `THRESHOLD_DECIMALS` decimals in the rounded, closed interval."""
    scale = 10**THRESHOLD_DECIMALS
    steps = range(round(lower_bound * scale), round(upper_bound * scale) + 1)
    return [step / scale for step in steps]


def _count_outside_incident(times: Array) -> int:
    """Return the number of `times` outside the densest interval of `incident_seconds`."""
    times = np.sort(times)
    stops = np.searchsorted(times, times + ADAPTIVE_THRESHOLD.incident_seconds)
    return len(times) - int((stops - np.arange(len(times))).max(initial=0))


def _compute_peak_mask(scores: Array) -> Array:
    """Return whether each score is the maximum of its neighborhood. The first of equals wins.

    A maximum inside a long event is not a peak, because it raises no further alarm.
    """
    radius = ADAPTIVE_THRESHOLD.peak_radius_snippets
    padded = np.pad(scores.astype(float), radius, constant_values=-np.inf)
    windows = sliding_window_view(padded, radius)
    maxima = windows.max(1)
    is_continued = windows[: len(scores)].min(1) > ADAPTIVE_THRESHOLD.continued_event_score
    return (scores > maxima[: len(scores)]) & (scores >= maxima[radius + 1 :]) & ~is_continued


def _select_peaks(track: Track, mask: Array) -> list[ScorePeak]:
    durations = track.timeline.snippet_durations
    centers = track.timeline.end_times - durations / 2
    columns = centers, durations.cumsum() - durations / 2, track.score
    return list(map(ScorePeak._make, np.column_stack(columns)[mask].tolist()))

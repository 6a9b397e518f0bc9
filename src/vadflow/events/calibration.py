"""Computing event thresholds from the scores of normal videos."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from vadflow.cameras.tampering import TAMPERING_REASONS
from vadflow.core.thresholds import Calibration, ThresholdTable
from vadflow.core.tracks import SECONDS_PER_HOUR, Array, Track
from vadflow.events.extraction import MERGE_GAP_SECONDS

MAX_TABLE_THRESHOLDS = 500
UNCALIBRATED_WARNING = (
    "the threshold is not calibrated on normal video, so the events are the score outliers"
)

MAD_TO_STANDARD_DEVIATION = 1.4826
FALLBACK_STANDARD_DEVIATIONS = 3
FALLBACK_TOP_SNIPPETS = 60
FALLBACK_MIN_TOP_FRACTION = 0.005
FALLBACK_MAX_TOP_FRACTION = 0.2


def calibrate_thresholds(
    normal_tracks: Iterable[tuple[str, Track]],
    min_threshold: float | None = None,
    max_threshold: float | None = None,
) -> Calibration:
    """Return the pooled and per-scene threshold tables for (scene, track) pairs.

    The calibration never returns a threshold outside the given bounds. Tampering is an event at any
    threshold, so it does not raise one.
    """
    tracks_by_scene: dict[str, list[Track]] = defaultdict(list)
    for scene, track in normal_tracks:
        tracks_by_scene[scene].append(_remove_tampering_scores(track))
    all_tracks = [track for tracks in tracks_by_scene.values() for track in tracks]
    return Calibration(
        pooled_table=compute_false_alarm_thresholds(all_tracks),
        scene_tables={
            scene: compute_false_alarm_thresholds(tracks)
            for scene, tracks in tracks_by_scene.items()
            if scene
        },
        min_threshold=min_threshold,
        max_threshold=max_threshold,
    )


def compute_false_alarm_thresholds(tracks: list[Track]) -> ThresholdTable:
    """Return, for each k, the lowest threshold from which `tracks` yield at most k events."""
    scores = np.concatenate([track.score for track in tracks]).astype(float)
    # A snippet starts an event at every threshold in [its lower bound, its score).
    preceding_maxima = np.concatenate([_compute_preceding_maxima(track) for track in tracks])
    lower_bounds = np.minimum(preceding_maxima, scores)
    # Below the median, the event count decreases only because events merge.
    thresholds = np.unique(scores[scores >= np.median(scores)])[::-1]
    event_counts = np.searchsorted(np.sort(lower_bounds), thresholds, "right")
    event_counts -= np.searchsorted(np.sort(scores), thresholds, "right")
    max_event_counts = np.maximum.accumulate(event_counts)
    allowed_counts = np.arange(min(max_event_counts[-1] + 1, MAX_TABLE_THRESHOLDS))
    threshold_indices = np.searchsorted(max_event_counts, allowed_counts, "right") - 1
    total_seconds = sum(track.timeline.duration for track in tracks)
    return ThresholdTable(
        normal_hours=total_seconds / SECONDS_PER_HOUR,
        thresholds=thresholds[threshold_indices].tolist(),
    )


def compute_fallback_threshold(tracks: Iterable[Track]) -> float:
    """Return a threshold for uncalibrated scores: median + 3 * 1.4826 * MAD of the pooled scores.

    It is lowered if necessary, so that the top 60 snippets, clamped to 0.5-20% of all, exceed it.
    """
    scores = np.concatenate([track.score for track in tracks]).astype(float)
    median = np.median(scores)
    mad = np.median(np.abs(scores - median))
    outlier_threshold = median + FALLBACK_STANDARD_DEVIATIONS * MAD_TO_STANDARD_DEVIATION * mad
    top_fraction = np.clip(
        FALLBACK_TOP_SNIPPETS / len(scores), FALLBACK_MIN_TOP_FRACTION, FALLBACK_MAX_TOP_FRACTION
    )
    return float(min(outlier_threshold, np.quantile(scores, 1 - top_fraction)))


def _remove_tampering_scores(track: Track) -> Track:
    if "why" not in track.details:
        return track
    is_tampering = np.isin(track.details["why"], list(TAMPERING_REASONS.values()))
    return replace(track, score=np.where(is_tampering, min(track.score.min(), 0), track.score))


def _compute_preceding_maxima(track: Track) -> Array:
    """Return, per snippet, the maximum score of the earlier snippets that it would merge with."""
    seconds = track.timeline.seconds
    snippet_indices = np.arange(len(track.score))
    window_starts = np.searchsorted(seconds[1:], seconds[:-1] - MERGE_GAP_SECONDS, "right")
    window_sizes = snippet_indices - window_starts
    for start, stop in track.timeline.get_contiguous_ranges():
        window_sizes[start:stop] = np.minimum(window_sizes[start:stop], np.arange(stop - start))
    maxima = np.full(len(snippet_indices), -np.inf)
    for lag in range(1, window_sizes.max() + 1):
        is_in_window = window_sizes >= lag
        lagged_scores = track.score[snippet_indices[is_in_window] - lag]
        maxima[is_in_window] = np.maximum(maxima[is_in_window], lagged_scores)
    return maxima

"""Metrics at a fixed threshold: frame F1, missed events, detection delay and false alarm rate."""

import math
from collections.abc import Mapping, Sequence

from vadflow.core.tracks import SECONDS_PER_HOUR
from vadflow.evaluation.ground_truth import EvaluationCase
from vadflow.evaluation.ranking import compute_mean_or_nan
from vadflow.events.extraction import find_events


def compute_alarm_metrics(
    cases: Sequence[EvaluationCase], thresholds: Mapping[str, float]
) -> dict[str, float]:
    """Return `f1` and `missed` in percent, for `thresholds` by video id.

    If every video has timestamps, also return `delay_s` and `false_alarms_per_hour`.
    """
    true_positive_count = predicted_count = positive_count = false_alarm_count = 0
    delays = []
    for case in cases:
        threshold = thresholds[case.video.id]
        exceeds_threshold = case.track.score > threshold
        true_positive_count += case.positive_counts[exceeds_threshold].sum()
        predicted_count += case.snippet_lengths[exceeds_threshold].sum()
        positive_count += case.positive_counts.sum()
        false_alarm_count += _count_false_alarms(case, threshold)
        delays += _compute_detection_delays(case, threshold)

    metrics = {"f1": math.nan}
    if positive_count:
        metrics["f1"] = 100 * 2 * true_positive_count / (predicted_count + positive_count)
    metrics["missed"] = 100 * compute_mean_or_nan([math.isnan(delay) for delay in delays])
    if all(case.track.timeline.times is not None for case in cases):
        hours = sum(case.track.timeline.duration for case in cases) / SECONDS_PER_HOUR
        defined_delays = [delay for delay in delays if not math.isnan(delay)]
        metrics["delay_s"] = compute_mean_or_nan(defined_delays)
        metrics["false_alarms_per_hour"] = false_alarm_count / hours
    return metrics


def _count_false_alarms(case: EvaluationCase, threshold: float) -> int:
    """Count the detected events that contain no abnormal frame."""
    events = find_events(case.track, threshold)
    return sum(not case.positive_counts[slice(*event.rows)].any() for event in events)


def _compute_detection_delays(case: EvaluationCase, threshold: float) -> list[float]:
    """Return each annotated event's delay in seconds, or NaN if it was missed.

    The delay ends at the end of the event's first snippet whose score exceeds `threshold`.
    """
    timeline = case.track.timeline
    exceeds_threshold = case.track.score > threshold
    delays = []
    for span in case.abnormal_spans:
        overlaps_event = timeline.count_frames_in_ranges([span]) > 0
        alarm_times = timeline.end_times[exceeds_threshold & overlaps_event]
        start_seconds = timeline.frame_to_seconds(span[0])
        delays.append(alarm_times[0] - start_seconds if len(alarm_times) else math.nan)
    return delays

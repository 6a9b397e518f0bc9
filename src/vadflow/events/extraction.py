"""Extracting events and near misses from a track's scores."""

from collections.abc import Iterable, Mapping

import numpy as np

from vadflow.core.events import Box, Event
from vadflow.core.names import ANOMALY_LABEL, NORMAL_LABEL
from vadflow.core.tracks import Array, Track, find_true_ranges
from vadflow.events.ids import compute_event_id

MERGE_GAP_SECONDS = 2.0
NEAR_MISS_SEPARATION_SECONDS = 5.0
NEAR_MISS_RADIUS_SECONDS = 1.0
# A near miss ends where the score has dropped by this fraction of its height above the median.
NEAR_MISS_DROP_FRACTION = 0.25


def find_events(
    track: Track,
    threshold: float,
    video: str = "",
    label: str = "",
    pre_rolls: Mapping[int, float] | None = None,
) -> list[Event]:
    """Return the events whose scores exceed `threshold`, in chronological order.

    If `label` is empty, each event gets the abnormal class that scores highest at its peak.
    `pre_rolls` has the seconds of earlier video that are repeated from each of its snippet indices.
    """
    return [
        build_event(track, start, stop, video, label)
        for start, stop in _find_event_ranges(track, threshold, pre_rolls or {})
    ]


def find_near_misses(
    track: Track, threshold: float, max_count: int, video: str = "", label: str = ""
) -> list[Event]:
    """Return up to `max_count` of the highest peaks that do not exceed `threshold`.

    They are `NEAR_MISS_SEPARATION_SECONDS` away from every event and from each other.
    """
    start_times = track.timeline.seconds[:-1]
    remaining_scores = track.score.astype(float)

    def suppress_neighborhood(start: int, stop: int) -> None:
        min_time = start_times[start] - NEAR_MISS_SEPARATION_SECONDS
        max_time = start_times[stop - 1] + NEAR_MISS_SEPARATION_SECONDS
        window_start, window_stop = np.searchsorted(start_times, (min_time, max_time))
        remaining_scores[window_start:window_stop] = -np.inf

    for start, stop in _find_event_ranges(track, threshold, {}):
        suppress_neighborhood(start, stop)
    median_score = np.median(track.score)
    near_misses: list[Event] = []
    while len(near_misses) < max_count:
        peak_index = int(remaining_scores.argmax())
        peak_score = remaining_scores[peak_index]
        if not peak_score > -np.inf:
            break
        min_score = peak_score - (peak_score - median_score) * NEAR_MISS_DROP_FRACTION
        start, stop = _find_peak_range(track, peak_index, min_score)
        near_misses.append(build_event(track, start, stop, video, label))
        suppress_neighborhood(peak_index, peak_index + 1)
    return near_misses


def rank_events(events: Iterable[Event]) -> list[Event]:
    """Return `events` in descending order of score."""
    return sorted(events, key=lambda event: -event.score)


def build_event(track: Track, start: int, stop: int, video: str, label: str) -> Event:
    """Return the event that covers the snippets [`start`, `stop`) of `track`.

    If `label` is empty, it is the abnormal class that scores highest at the peak.
    """
    peak_index = start + int(track.score[start:stop].argmax())
    if not label:
        label = _find_top_abnormal_class(track, peak_index)
    peak_frame = int(track.timeline.edges[peak_index : peak_index + 2].sum()) // 2
    event_timeline = track.timeline.slice_snippets(start, stop)
    start_seconds = round(float(event_timeline.seconds[0]), 3)
    details = {name: str(values[peak_index]) for name, values in track.details.items()}
    reason = details.pop("why", _format_default_reason(label))
    return Event(
        video,
        label,
        start=start_seconds,
        end=round(float(event_timeline.end_times[-1]), 3),
        score=float(track.score[peak_index]),
        peak=round(event_timeline.frame_to_seconds(peak_frame), 3),
        frame=peak_frame,
        rows=(start, stop),
        box=None if track.boxes is None else to_pixel_box(track.boxes[peak_index]),
        why=reason,
        partial=track.partial,
        details=details,
        id=compute_event_id(video, label, start_seconds),
    )


def to_pixel_box(coordinates: Array) -> Box | None:
    """Return (left, top, right, bottom) rounded to integers, or None if any of them is NaN."""
    if np.isnan(coordinates).any():
        return None
    left, top, right, bottom = map(round, coordinates.tolist())
    return left, top, right, bottom


def _find_event_ranges(
    track: Track, threshold: float, pre_rolls: Mapping[int, float]
) -> list[tuple[int, int]]:
    """Return the half-open snippet ranges above `threshold`.

    Ranges less than `MERGE_GAP_SECONDS` apart are merged, but never across a gap in the video.
    """
    seconds = track.timeline.seconds

    def measure_elapsed_seconds(first: int, last: int) -> float:
        repeated = sum(length for index, length in pre_rolls.items() if first <= index <= last)
        return float(seconds[last] - seconds[first] - repeated)

    event_ranges = []
    for segment_start, segment_stop in track.timeline.get_contiguous_ranges():
        merged_ranges: list[tuple[int, int]] = []
        for start, stop in find_true_ranges(track.score[segment_start:segment_stop] > threshold):
            start += segment_start
            stop += segment_start
            if (
                merged_ranges
                and measure_elapsed_seconds(merged_ranges[-1][1], start) < MERGE_GAP_SECONDS
            ):
                start, _ = merged_ranges.pop()
            merged_ranges.append((start, stop))
        event_ranges += merged_ranges
    return event_ranges


def _find_peak_range(track: Track, peak_index: int, min_score: float) -> tuple[int, int]:
    """Return the half-open snippet range around a peak whose scores exceed `min_score`.

    It extends at most `NEAR_MISS_RADIUS_SECONDS` to each side, and stops at a higher score.
    """
    seconds = track.timeline.seconds

    def belongs_to_peak(index: int) -> bool:
        is_near = abs(seconds[index] - seconds[peak_index]) <= NEAR_MISS_RADIUS_SECONDS
        return is_near and min_score < track.score[index] <= track.score[peak_index]

    start = peak_index
    while start > 0 and belongs_to_peak(start - 1):
        start -= 1
    stop = peak_index + 1
    while stop < len(track.timeline) and belongs_to_peak(stop):
        stop += 1
    return start, stop


def _find_top_abnormal_class(track: Track, snippet_index: int) -> str:
    labels = [label for label in track.classes if label != NORMAL_LABEL]
    return max(labels, key=lambda label: track.classes[label][snippet_index], default=ANOMALY_LABEL)


def _format_default_reason(label: str) -> str:
    if label == ANOMALY_LABEL:
        return "unlike the normal footage"
    return f"looks like {label.removeprefix('like ')}"

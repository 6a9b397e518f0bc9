"""Maintaining each camera's score peaks in the history, and sampling the unverified ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vadflow.core.interval_timer import IntervalTimer
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.events.adaptive_threshold import (
    ADAPTIVE_THRESHOLD,
    PeakSample,
    find_score_peaks,
)
from vadflow.events.window import VideoWindow
from vadflow.feedback.cache import FeedbackCache
from vadflow.feedback.placement import VerdictLocator, shift_verdict
from vadflow.feedback.verdicts import Verdict, read_valid_verdicts
from vadflow.store.event_store import EventStore
from vadflow.store.score_peaks import VideoPeaks

# A threshold follows hours of footage, and a week of segments has tens of thousands of peaks.
SAMPLE_INTERVAL_SECONDS = 300


class PeakSampleCache:
    """The peak samples of a live watch, each at most `SAMPLE_INTERVAL_SECONDS` old."""

    def __init__(self, store: EventStore, feedback_cache: FeedbackCache) -> None:
        self._store, self._feedback_cache = store, feedback_cache
        self._samples: dict[str, PeakSample] = {}
        self._timers: dict[str, IntervalTimer] = {}

    def get_or_load_sample(self, baseline_id: str) -> PeakSample:
        timer = self._timers.setdefault(baseline_id, IntervalTimer(SAMPLE_INTERVAL_SECONDS))
        if timer.restart_if_due() or baseline_id not in self._samples:
            real_verdicts = self._feedback_cache.load_real_verdicts()
            self._samples[baseline_id] = load_peak_sample(self._store, baseline_id, real_verdicts)
        return self._samples[baseline_id]


def load_real_verdicts(
    store: EventStore, pending_windows: Sequence[VideoWindow] = ()
) -> dict[str, list[Verdict]]:
    """Return the real verdicts that may overlap each video, in the time of that video."""
    verdicts, _ = read_valid_verdicts(store.output_directory / VERDICTS_FILENAME)
    verdicts = [verdict for verdict in verdicts if verdict.is_true_positive]
    locator = VerdictLocator(store, pending_windows)
    with store.begin_read():
        matches, _ = locator.match_videos(verdicts)
        interval_lists = list(map(locator.list_intervals, verdicts, matches, strict=True))
    by_video: dict[str, list[Verdict]] = defaultdict(list)
    for intervals in interval_lists:
        for interval in intervals:
            by_video[interval.video].append(interval)
    # Within a pending window, the locator gives intervals in the time of its first video.
    for window in pending_windows:
        for video in window.videos[1:]:
            offset = window.offsets[video.name].seconds
            by_video[video.name] += [
                shift_verdict(interval, video.name, offset) for interval in by_video[window.name]
            ]
    return by_video


def build_peak_sample(
    videos: Iterable[VideoPeaks],
    real_verdicts: Mapping[str, Sequence[Verdict]],
    start_seconds: float,
    end_seconds: float,
) -> PeakSample:
    """Return the peaks in an interval of a camera's footage that no real verdict covers."""
    rows = [
        (video.start_seconds + peak.observed_seconds, peak.score)
        for video in videos
        for peak in video.peaks
        if not any(
            item.start <= peak.seconds <= item.end for item in real_verdicts.get(video.name, ())
        )
    ]
    times, scores = np.reshape(rows, (-1, 2)).T
    is_recent = times >= start_seconds
    return PeakSample(times[is_recent], scores[is_recent], end_seconds - start_seconds)


def load_peak_sample(
    store: EventStore,
    baseline_id: str,
    real_verdicts: Mapping[str, Sequence[Verdict]] | None = None,
) -> PeakSample:
    """Return the unverified peaks in the latest `history_seconds` of a baseline's footage."""
    with store.begin_read():
        end_seconds = store.score_peaks.get_observed_seconds(baseline_id)
        videos = store.score_peaks.list_video_peaks(baseline_id)
    start_seconds = max(end_seconds - ADAPTIVE_THRESHOLD.history_seconds, 0)
    if real_verdicts is None:
        real_verdicts = load_real_verdicts(store) if videos else {}
    return build_peak_sample(videos, real_verdicts, start_seconds, end_seconds)


def save_window_peaks(
    store: EventStore, baseline_id: str, window: VideoWindow, context_count: int
) -> None:
    """Update the peaks of a watch's `window`, in the transaction that stores its videos.

    A stored neighbor is updated only where its rescored `context_count` snippets affect the peaks,
    because the window lacks the context of its outer end.
    """
    new_videos = [video for video in window.videos if not video.is_stored]
    padding = context_count + ADAPTIVE_THRESHOLD.peak_radius_snippets
    start = window.offsets[new_videos[0].name].snippets - padding
    stop = window.offsets[new_videos[-1].name].snippets + len(new_videos[-1].timeline) + padding
    peak_lists = find_score_peaks([video.track for video in window.videos])
    for video, peaks in zip(window.videos, peak_lists, strict=True):
        stored_peaks = store.score_peaks.get_peaks(video.name) if video.is_stored else []
        if stored_peaks is None:
            continue
        offset = window.offsets[video.name].snippets
        first, last = video.timeline.seconds.take([start - offset, stop - offset], mode="clip")
        merged = [peak for peak in peaks if first <= peak.seconds <= last]
        merged += [peak for peak in stored_peaks if not first <= peak.seconds <= last]
        store.score_peaks.set_peaks(
            baseline_id, video.name, video.timeline.duration, sorted(merged)
        )
    store.score_peaks.prune_videos(baseline_id, ADAPTIVE_THRESHOLD.history_seconds)

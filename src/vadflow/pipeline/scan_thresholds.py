"""A scan's adaptive thresholds, each estimated from all scanned footage of one camera."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from vadflow.cameras.continuity import group_into_recordings
from vadflow.events.adaptive_threshold import ADAPTIVE_THRESHOLD, ScorePeak, find_score_peaks
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.peak_history import build_peak_sample, load_real_verdicts
from vadflow.pipeline.rolling_baseline import compute_baseline_id
from vadflow.pipeline.thresholds import (
    CameraThreshold,
    estimate_camera_threshold,
    uses_adaptive_threshold,
)
from vadflow.store.event_store import EventStore
from vadflow.store.score_peaks import VideoPeaks


class ScanPeaks:
    """The score peaks of a scan's `windows`. It is empty unless thresholds are adaptive."""

    def __init__(self, windows: Sequence[VideoWindow], context: ScoringContext) -> None:
        self._windows, self._context = windows, context
        self._videos_by_baseline: dict[str, list[ScoredVideo]] = defaultdict(list)
        self._peaks: dict[str, list[ScorePeak]] = {}
        if not uses_adaptive_threshold(context):
            return
        videos = {video.name: video for window in windows for video in window.videos}
        recordings = group_into_recordings({name: item.metadata for name, item in videos.items()})
        for names in sorted(recordings, key=lambda run: videos[run[0]].metadata.start_time):
            peak_lists = find_score_peaks([videos[name].track for name in names])
            self._peaks.update(zip(names, peak_lists, strict=True))
            for video in map(videos.__getitem__, names):
                self._videos_by_baseline[compute_baseline_id(video, context)].append(video)

    def apply_thresholds(self, store: EventStore) -> tuple[list[VideoWindow], list[str]]:
        """Return the windows with their cameras' thresholds, and the summary lines about those."""
        thresholds = self._estimate_thresholds(store)

        def set_threshold(video: ScoredVideo) -> ScoredVideo:
            threshold = thresholds.get(video.name)
            return replace(video, thresholds={"": threshold.value}) if threshold else video

        windows = [VideoWindow(list(map(set_threshold, item.videos))) for item in self._windows]
        return windows, list(dict.fromkeys(item.explanation for item in thresholds.values()))

    def save_peaks(self, store: EventStore) -> None:
        """Add the peaks to the ingested videos, for a watch that continues the scan."""
        for baseline_id, videos in self._videos_by_baseline.items():
            for video in videos:
                peaks = self._peaks[video.name]
                store.score_peaks.set_peaks(baseline_id, video.name, video.timeline.duration, peaks)
            store.score_peaks.prune_videos(baseline_id, ADAPTIVE_THRESHOLD.history_seconds)

    def _estimate_thresholds(self, store: EventStore) -> dict[str, CameraThreshold]:
        """Return the threshold of each video, by name."""
        real_verdicts = load_real_verdicts(store, self._windows) if self._peaks else {}
        thresholds: dict[str, CameraThreshold] = {}
        for videos in self._videos_by_baseline.values():
            *starts, end = accumulate((video.timeline.duration for video in videos), initial=0.0)
            video_peaks = [
                VideoPeaks(video.name, start, self._peaks[video.name])
                for video, start in zip(videos, starts, strict=True)
            ]
            sample = build_peak_sample(video_peaks, real_verdicts, 0, end)
            threshold = estimate_camera_threshold(videos[0].metadata.camera, sample, self._context)
            thresholds |= {video.name: threshold for video in videos}
        return thresholds

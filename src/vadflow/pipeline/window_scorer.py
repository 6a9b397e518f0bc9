"""Scoring a watch's new videos together with the stored videos that they are adjacent to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from vadflow.core.errors import logger
from vadflow.core.tracks import Track
from vadflow.events.adaptive_threshold import PeakSample
from vadflow.events.scored_video import EncodedVideo, ScoredVideo
from vadflow.events.window import VideoWindow, split_track
from vadflow.feedback.cache import FeedbackCache
from vadflow.methods.interface import Footage
from vadflow.pipeline import cameras
from vadflow.pipeline.activity import ActivityRecorder
from vadflow.pipeline.background_fitting import BackgroundFitter
from vadflow.pipeline.baseline import Baseline, fit_normal_baseline, open_normal_videos
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.neighbors import find_predecessor, find_successor
from vadflow.pipeline.peak_history import PeakSampleCache, load_peak_sample, save_window_peaks
from vadflow.pipeline.rolling_baseline import RollingBaseline, compute_baseline_id
from vadflow.pipeline.scoring import RecordingChunk, count_snippets, pad_snippet_range, score_range
from vadflow.pipeline.thresholds import (
    compute_scene_thresholds,
    estimate_camera_threshold,
    uses_adaptive_threshold,
)
from vadflow.store.event_store import EventStore
from vadflow.store.stored_videos import FootageCache, load_stored_video
from vadflow.video.metadata import VideoMetadata

type NeighborFinder = Callable[[EventStore, str, VideoMetadata], str | None]


class WindowScorer:
    """Holds a watch's baselines.

    A trained model's is fixed, and so is that of a camera with normal videos. Any other camera has
    a rolling baseline.
    """

    def __init__(
        self,
        context: ScoringContext,
        store: EventStore,
        is_live: bool = False,
        feedback_cache: FeedbackCache | None = None,
    ) -> None:
        self._context, self._store = context, store
        self._load_peak_sample: Callable[[str], PeakSample] = partial(load_peak_sample, store)
        if feedback_cache:
            self._load_peak_sample = PeakSampleCache(store, feedback_cache).get_or_load_sample
        self._fitter = BackgroundFitter(context.model, store.output_directory) if is_live else None
        self._rolling_baselines: dict[str, RollingBaseline] = {}
        self._footage_cache = FootageCache()
        self._activity = ActivityRecorder(context)
        self.fixed_baseline = self._fit_fixed_baseline()
        self._fitted_masks = context.cameras.masks

    def reload_cameras_and_refit_if_changed(self) -> None:
        """Load the stored cameras. If the app has changed a mask, refit the normal videos."""
        registry = self._context.cameras
        cameras.load_cameras(self._store, registry)
        if registry.masks != self._fitted_masks:
            self.fixed_baseline = self._fit_fixed_baseline()
            self._fitted_masks = registry.masks

    def has_rolling_baseline(self, video: EncodedVideo) -> bool:
        has_normal_videos = video.scene in self.fixed_baseline.normal_scenes
        return not (self._context.options.model or has_normal_videos)

    def score_window(
        self, videos: Sequence[EncodedVideo], pooled_tracks: Sequence[Track]
    ) -> tuple[RecordingChunk, VideoWindow, list[str]]:
        """Return consecutive `videos` with their stored neighbors, before and after scoring.

        Also return the notes on an adaptive threshold. An uncalibrated model's threshold is derived
        from `pooled_tracks`.
        """
        thresholds, notes = self._compute_thresholds(videos[0], pooled_tracks)
        chunk, tracks = self._score_with_neighbors(videos, thresholds)
        encoder_id = self._context.encoder_id
        scored_videos = [
            video.add_scores(track, self._get_fixed_thresholds(video) or thresholds, encoder_id)
            for video, track in zip([*chunk.before, *videos, *chunk.after], tracks, strict=True)
        ]
        return chunk, VideoWindow(scored_videos), notes

    def save_baseline(self, video: EncodedVideo) -> None:
        """Store what `score_window` has added to the baseline of `video`."""
        self._activity.save_logs(self._store.activity_logs)
        if self.has_rolling_baseline(video):
            self._get_or_load_baseline(video).save()

    def save_peaks(self, window: VideoWindow) -> None:
        """Store the score peaks of `window`, from which later thresholds are estimated."""
        context = self._context
        if uses_adaptive_threshold(context):
            baseline_id = compute_baseline_id(window.videos[0], context)
            save_window_peaks(self._store, baseline_id, window, context.context_snippet_count)

    def discard_unsaved_changes(self) -> None:
        self._rolling_baselines.clear()
        self._activity.discard_unsaved_logs()

    def _compute_thresholds(
        self, video: EncodedVideo, pooled_tracks: Sequence[Track]
    ) -> tuple[Mapping[str, float], list[str]]:
        context, scene = self._context, video.scene
        if uses_adaptive_threshold(context):
            sample = self._load_peak_sample(compute_baseline_id(video, context))
            threshold = estimate_camera_threshold(video.metadata.camera, sample, context)
            return {"": threshold.value}, [threshold.explanation]
        thresholds = compute_scene_thresholds([scene], pooled_tracks, self.fixed_baseline, context)
        return thresholds[scene], []

    def _get_fixed_thresholds(self, video: EncodedVideo) -> Mapping[str, float] | None:
        """Return the adaptive threshold with which `video` was first stored, if it was.

        Another threshold would add events to old footage, or shorten the reported ones.
        """
        was_stored = video.is_stored or video.has_previous_version
        if not (was_stored and uses_adaptive_threshold(self._context)):
            return None
        record = self._store.videos.get_record(video.name)
        return record.thresholds if record else None

    def _score_with_neighbors(
        self, videos: Sequence[EncodedVideo], thresholds: Mapping[str, float]
    ) -> tuple[RecordingChunk, list[Track]]:
        """Return consecutive `videos` with their stored neighbors, and the scores of all of them.

        The neighbors' nearest snippets are scored again, since they now have more context.
        """
        before = self._load_neighbors(videos[0], find_predecessor)[::-1]
        after = self._load_neighbors(videos[-1], find_successor)
        chunk = RecordingChunk(videos, before, after)
        footage = chunk.load_scorer_input(self._context)
        start, stop = chunk.snippet_range
        earlier_tracks = [video.track for video in before]
        scored_prefix = self._load_scored_prefix(videos[0])
        if scored_prefix:
            earlier_tracks.append(scored_prefix)
            start += len(scored_prefix.score)

        logs = self._store.activity_logs
        footage = self._activity.record_range(logs, videos[0], footage, (start, stop))
        first_scored, track = self._score_range(videos[0], footage, start, stop)
        if self.has_rolling_baseline(videos[0]) and "" in thresholds:  # A search has its own prior.
            baseline = self._get_or_load_baseline(videos[0])
            track = baseline.suppress_uncertain_events(track, thresholds[""])
        last_scored = first_scored + len(track.score)
        parts = [track]
        if first_scored:
            parts.insert(0, Track.concatenate(earlier_tracks).slice_snippets(0, first_scored))
        if last_scored < len(footage.timeline):
            later_track = Track.concatenate([video.track for video in after])
            parts.append(later_track.slice_snippets(last_scored - stop, count_snippets(after)))
        joined_track = Track.from_segments(footage.timeline, parts)
        return chunk, split_track(joined_track, [*before, *videos, *after])

    def _score_range(
        self, video: EncodedVideo, footage: Footage, start: int, stop: int
    ) -> tuple[int, Track]:
        """Return the first snippet whose score the range affects, and the scores from there."""
        if self.has_rolling_baseline(video):
            is_loose_clip = not (video.metadata.start_time or start)
            baseline = self._get_or_load_baseline(video)
            return baseline.score_and_observe(footage, start, stop, is_loose_clip)
        context_count = self._context.context_snippet_count
        start, stop = pad_snippet_range(footage, start, stop, context_count)
        return start, score_range(self.fixed_baseline.scorer, footage, start, stop, context_count)

    def _get_or_load_baseline(self, video: EncodedVideo) -> RollingBaseline:
        baseline_id = compute_baseline_id(video, self._context)
        if baseline_id not in self._rolling_baselines:
            self._rolling_baselines[baseline_id] = RollingBaseline(
                self._context, self._store, video, self._fitter
            )
        return self._rolling_baselines[baseline_id]

    def _load_neighbors(self, video: EncodedVideo, find_next: NeighborFinder) -> list[ScoredVideo]:
        """Return the stored videos on one side of `video`, nearest first.

        They cover the snippets that are scored again, and the context that those need.
        """
        context, scoring = self._context, self._context.build_scoring_info()
        neighbors: list[ScoredVideo] = []
        current = video
        while count_snippets(neighbors) < 2 * context.context_snippet_count:
            name = find_next(self._store, current.name, current.metadata)
            neighbor = name and load_stored_video(
                self._store, name, scoring, context.options.device, self._footage_cache
            )
            # Where a mask appears or disappears, the image changes although the scene does not.
            if not neighbor or neighbor.index.mask_polygons != video.index.mask_polygons:
                break
            if context.decodes_frames and not neighbor.has_unchanged_file():
                break
            current = replace(neighbor, scene=video.scene)
            neighbors.append(current)
        return neighbors

    def _load_scored_prefix(self, video: EncodedVideo) -> Track | None:
        """Return the stored scores that still hold for a file that has grown."""
        source = self._store.videos.get_source(video.name) if video.has_previous_version else None
        tracks = self._store.videos.get_tracks(video.name) if source else None
        if not (source and tracks):
            return None
        if source.apply_encoding_settings(video.index).cache_key != video.index.cache_key:
            return None
        snippet_count = min(len(tracks.raw.score), len(video.timeline) - 1)
        return tracks.raw.slice_snippets(0, snippet_count) if snippet_count else None

    def _fit_fixed_baseline(self) -> Baseline:
        context = self._context
        cameras.load_cameras(self._store, context.cameras)
        baseline = fit_normal_baseline(context, open_normal_videos(context))
        cameras.save_cameras(self._store, context.cameras)
        for name, reason in baseline.normal_videos.unreadable.items():
            logger.warning("Left out of the normal footage: %s: %s", name, reason)
        return baseline

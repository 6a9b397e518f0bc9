"""Scoring and ingesting a watch's new files, in an order that a restart does not change."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from vadflow.cameras.continuity import group_into_recordings
from vadflow.core.errors import UnreadableVideoError, logger
from vadflow.core.events import Event
from vadflow.core.interval_timer import IntervalTimer
from vadflow.core.tracks import Track
from vadflow.datasets.schema import Video
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.events.scored_video import EncodedVideo
from vadflow.events.window import VideoWindow
from vadflow.extraction.encoder_pool import EncoderPool
from vadflow.feedback.cache import FeedbackCache
from vadflow.feedback.loading import Feedback, load_feedback, save_feedback
from vadflow.pipeline import cameras, source_tracking
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.ingest import IngestPolicy, ingest_window
from vadflow.pipeline.new_videos import follow_moves_and_select_new_videos
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.sampling_phase import find_stored_phase
from vadflow.pipeline.scoring import score_chunks, split_into_chunks
from vadflow.pipeline.summary import list_video_warnings
from vadflow.pipeline.thresholds import (
    list_threshold_warnings,
    uses_pooled_threshold,
)
from vadflow.pipeline.window_scorer import WindowScorer
from vadflow.storage.cache import hold_cache_lease
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.training.feature_set import FeatureSet

BATCH_SECONDS = 600  # This much video is encoded together, so that short files use all cores.
MIN_NEAR_MISSES = 2
# An uncalibrated threshold pools the scores of the latest day, from at most this many videos.
MAX_POOLED_SECONDS = 24 * 3600
MAX_POOLED_VIDEOS = 500
# A live watch reloads a pool of at least this many videos only at this interval.
MIN_CACHED_POOL_VIDEOS = 50
POOL_INTERVAL_SECONDS = 300


@dataclass(frozen=True)
class IngestedVideo:
    """A video that is now in the history, with the events that were not reported before."""

    name: str
    new_events: list[Event]


@dataclass(frozen=True)
class FailedVideo:
    """A video that could not be decoded."""

    name: str
    reason: str


@dataclass(frozen=True)
class SkippedVideo:
    """A video that is not scored, because it is a copy of another."""

    name: str
    reason: str


type VideoResult = IngestedVideo | FailedVideo | SkippedVideo


class IncrementalScanner:
    """Adds files to a watch's history. With `mark_pending`, their events are marked as pending.

    With `is_live`, the models are loaded at once, the baselines are refitted in the background and
    the feedback is cached, so that none of them delays an event.
    """

    def __init__(
        self,
        options: ScanOptions,
        source_directory: Path,
        store: EventStore,
        mark_pending: bool,
        is_live: bool = False,
    ) -> None:
        self._source_directory, self._store = source_directory, store
        self._is_live = is_live
        self._policy = IngestPolicy(
            MIN_NEAR_MISSES, retain_events=True, mark_pending=mark_pending, device=options.device
        )
        self._context = ScoringContext(options, store.output_directory)
        for recipe in self._context.recipes.values():
            if recipe.uses_detector:  # This must fail before the history records the detector.
                recipe.fetch_detector()
        self._feedback_cache = FeedbackCache(store, options.device) if is_live else None
        self._scorer = WindowScorer(self._context, store, is_live, self._feedback_cache)
        self._encoder_pool = EncoderPool()
        if is_live:
            self._encoder_pool.preload_models(self._context.recipes.values(), options.device)
        self._stored_tracks: dict[str, Track] = {}
        self._pool_timer = IntervalTimer(POOL_INTERVAL_SECONDS)
        self._logged_warnings: set[str] = set()
        scoring_info = self._context.build_scoring_info()
        with store.begin_write():
            store.metadata.set_scoring_info(scoring_info)
            store.metadata.set_value(MetadataKey.WATCHED_DIRECTORY, str(source_directory))
            store.rules.set_configured_zones(self._context.cameras.settings)
            store.metadata.set_value(MetadataKey.UNREADABLE, {})

    def process_files(self, paths: list[Path]) -> Generator[VideoResult]:
        """Yield a result for each video in `paths` that the history does not already have."""
        sampling = self._context.recipes[THUMBNAIL_OUTPUT]
        find_phase = partial(
            find_stored_phase, self._store, self._store.videos.list_cameras(), sampling
        )
        videos = self._context.open_videos(paths, self._source_directory, find_phase)
        videos = replace(videos, encoder_pool=self._encoder_pool)
        yield from _list_failures(videos)
        entries, originals = follow_moves_and_select_new_videos(
            self._store, videos, self._context.cameras.settings
        )
        if entries and not self._is_live:
            self._context.log_runtime_estimate(videos.select_videos(entries))
        for batch in self._split_into_batches(videos, entries):
            # Subsets share one `unreadable` dict, so this one collects the batch's failures.
            yield from self._process_batch(replace(videos.select_videos(batch), unreadable={}))
        for name, original in originals.items():
            yield SkippedVideo(name, f"a copy of {original}")

    @property
    def _uses_pooled_threshold(self) -> bool:
        return uses_pooled_threshold(self._scorer.fixed_baseline, self._context)

    def _split_into_batches(
        self, videos: FeatureSet, entries: Sequence[Video]
    ) -> Iterator[list[Video]]:
        """A threshold from pooled scores needs all videos at once, as in a scan."""
        batch, seconds = [], 0.0
        for entry in entries:
            batch.append(entry)
            seconds += videos.video_indexes[entry.id].duration
            if seconds >= BATCH_SECONDS and not self._uses_pooled_threshold:
                yield batch
                batch, seconds = [], 0.0
        if batch:
            yield batch

    def _process_batch(self, feature_set: FeatureSet) -> Iterator[VideoResult]:
        with hold_cache_lease():
            self._scorer.reload_cameras_and_refit_if_changed()
            feature_set, encoded_videos = self._context.encode_videos(feature_set)
            yield from _list_failures(feature_set)
            videos = {
                video.name: source_tracking.link_previous_version(
                    video, self._store.videos.get_source(video.name)
                )
                for video in encoded_videos
            }
            # An overwritten video can be a neighbor in a window, whose names must be distinct.
            for name, video in videos.items():
                if not video.has_previous_version:
                    source_tracking.archive_overwritten_video(self._store, name)
            pooled_tracks = self._pool_tracks(encoded_videos)
            metadata = {name: video.metadata for name, video in videos.items()}
            for names in group_into_recordings(metadata):
                recording = [videos[name] for name in names]
                yield from self._process_recording(recording, feature_set, pooled_tracks)

    def _process_recording(
        self, videos: list[EncodedVideo], feature_set: FeatureSet, pooled_tracks: list[Track]
    ) -> Iterator[VideoResult]:
        """Score and ingest consecutive videos. If the scorer cannot decode them, try each alone."""
        try:
            results = self._score_and_ingest(videos, feature_set, pooled_tracks)
        except BaseException as error:
            self._scorer.discard_unsaved_changes()
            if not isinstance(error, UnreadableVideoError):
                raise
            if len(videos) == 1:
                yield FailedVideo(videos[0].name, str(error))
            for video in videos if len(videos) > 1 else ():
                yield from self._process_recording([video], feature_set, pooled_tracks)
        else:
            yield from results

    def _score_and_ingest(
        self, videos: list[EncodedVideo], feature_set: FeatureSet, pooled_tracks: list[Track]
    ) -> list[IngestedVideo]:
        context, store, first = self._context, self._store, videos[0]
        chunk, window, camera_warnings = self._scorer.score_window(videos, pooled_tracks)
        feedback = self._load_and_save_feedback(window)
        camera_warnings += list_threshold_warnings([chunk], self._scorer.fixed_baseline, context)
        video_warnings = _list_warnings_by_video(window, feature_set)
        self._log_new_warnings(chain(camera_warnings, *video_warnings.values()))

        def save_state() -> None:
            self._scorer.save_baseline(first)
            self._scorer.save_peaks(window)
            cameras.save_cameras(store, context.cameras)
            store.metadata.set_camera_warnings(first.metadata.camera, camera_warnings)
            store.videos.add_warnings(video_warnings)
            store.events.prune_near_misses()

        # The one-class detector knows whether the lights also go out in verified normal video.
        is_verified = context.detects_tampering and not self._scorer.has_rolling_baseline(first)
        policy = replace(self._policy, report_tampering=not is_verified, rules=context.rules)
        events = ingest_window(store, window, feedback, policy, save_state)
        return _assign_events_to_videos(events, [video.name for video in videos])

    def _load_and_save_feedback(self, window: VideoWindow) -> Feedback:
        if self._feedback_cache:
            return self._feedback_cache.load_window_feedback(window)
        feedback = load_feedback(self._store, [window], self._context.options.device)
        save_feedback(self._store, feedback)
        return feedback

    def _pool_tracks(self, videos: Sequence[EncodedVideo]) -> list[Track]:
        """Return the raw scores from which an uncalibrated threshold for `videos` is derived."""
        if not self._uses_pooled_threshold:
            return []
        context = self._context
        chunks = split_into_chunks(videos, context.context_snippet_count)
        tracks, _ = score_chunks(chunks, self._scorer.fixed_baseline.scorer, context)
        is_cached = self._is_live and len(self._stored_tracks) >= MIN_CACHED_POOL_VIDEOS
        if self._pool_timer.restart_if_due() or not is_cached:
            self._stored_tracks = self._store.videos.sample_recent_tracks(
                MAX_POOLED_SECONDS, MAX_POOLED_VIDEOS
            )
        return list((self._stored_tracks | tracks).values())

    def _log_new_warnings(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._logged_warnings:
                logger.info("Note: %s.", warning)
                self._logged_warnings.add(warning)


def _list_warnings_by_video(window: VideoWindow, feature_set: FeatureSet) -> dict[str, list[str]]:
    return {
        video.name: list_video_warnings(
            feature_set.select_names([video.name]), {video.name: video.track}
        )
        for video in window.videos
        if not video.is_stored
    }


def _assign_events_to_videos(events: Sequence[Event], names: Sequence[str]) -> list[IngestedVideo]:
    """An event that starts in a stored neighbor counts for the first new video."""
    events_by_name: dict[str, list[Event]] = {name: [] for name in names}
    for event in events:
        events_by_name.get(event.video, events_by_name[names[0]]).append(event)
    return [IngestedVideo(name, new_events) for name, new_events in events_by_name.items()]


def _list_failures(videos: FeatureSet) -> list[FailedVideo]:
    return [FailedVideo(name, reason) for name, reason in videos.unreadable.items()]

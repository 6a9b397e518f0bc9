"""A watch's baseline for one camera, which is refitted as the camera's video accumulates.

The baseline is refitted at fixed checkpoints of observed video, and each snippet is scored by the
fit before it. So no score depends on where the files are cut, or on when they arrive. Only a
live camera's fit, which must not delay its notifications, applies from when it happens to finish.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from vadflow.core.errors import logger
from vadflow.core.tracks import Array, Track
from vadflow.events.extraction import find_events
from vadflow.events.scored_video import EncodedVideo
from vadflow.methods.interface import Footage, PersistentScorer
from vadflow.pipeline.background_fitting import BackgroundFitter
from vadflow.pipeline.baseline_sample import (
    BLOCK_SECONDS,
    BOUNDARY_TOLERANCE_SECONDS,
    MAX_BLOCKS,
    BaselineSample,
    compute_observation_times,
)
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.scoring import score_range
from vadflow.storage.files import hash_values
from vadflow.store.event_store import EventStore
from vadflow.store.records import BaselineProgress
from vadflow.store.stored_videos import encode_latest_videos, load_stored_video
from vadflow.training.model import ModelScorer

# A camera's first seconds have nothing before them, so they are scored against each other.
FIRST_CHECKPOINT_SECONDS = 30
# Until then, an event must exceed the threshold by a fraction of its distance from 1, which falls
# from the first value to the second. They were chosen on cuts of four real recordings.
PROVISIONAL_MARGINS = 0.6, 0.15
CHECKPOINT_GROWTH_FACTOR = 1.5
MAX_CHECKPOINT_INTERVAL_SECONDS = 6 * 3600
# Until a camera has this much video, a clip with no time is part of its own baseline.
MIN_HISTORY_SECONDS = 600
MAX_BOOTSTRAP_SECONDS = 7 * 24 * 3600


def compute_baseline_id(video: EncodedVideo, context: ScoringContext) -> str:
    """Return an id that is equal for videos whose features can be compared."""
    recipe_ids = sorted(recipe.id for recipe in context.recipes.values())
    return hash_values(video.metadata.camera, video.index.mask_polygons, recipe_ids)


class RollingBaseline:
    """The baseline for videos like `video`. Its changes are in memory until `save`.

    After a failure, discard it and create another, which continues from the history.
    """

    def __init__(
        self,
        context: ScoringContext,
        store: EventStore,
        video: EncodedVideo,
        fitter: BackgroundFitter | None = None,
    ) -> None:
        self._context, self._store, self._scene = context, store, video.scene
        self._fitter = fitter
        self._id = compute_baseline_id(video, context)
        self._sample = BaselineSample(store.baselines, self._id)
        self._has_unsaved_fit = False
        progress = store.baselines.get_progress(self._id)
        self._observed_seconds, self._fitted_seconds = progress or (0.0, 0.0)
        if progress is None:
            self._observe_stored_videos(video)

    def score_and_observe(
        self, footage: Footage, start: int, stop: int, is_loose_clip: bool
    ) -> tuple[int, Track]:
        """Add the snippets [`start`, `stop`) of `footage` to the baseline, and score them.

        The neighboring snippets whose scores depend on them are scored again. Return the index of
        the first snippet that was scored, and the scores from there on.
        """
        self._apply_background_fit()
        times = compute_observation_times(footage.timeline, start, self._observed_seconds)
        if is_loose_clip and self._observed_seconds < max(MIN_HISTORY_SECONDS, 2 * np.ptp(times)):
            track = self._fit_and_score_out_of_fold(footage, self._observed_seconds)
            self._observe(footage, start, stop, times[stop])
            self._mark_fitted()
            return 0, track

        def find_snippet(seconds: float) -> int:
            return int(np.searchsorted(times, seconds - BOUNDARY_TOLERANCE_SECONDS))

        context_count = self._context.context_snippet_count
        first_scored = min(max(start - context_count, find_snippet(self._fitted_seconds)), start)
        tracks, score_start = [], first_scored
        while start < stop:
            checkpoint = max(find_snippet(_get_next_checkpoint(self._fitted_seconds)), start + 1)
            if self._fitter and self._fitted_seconds:
                checkpoint = stop + 1
            # The video after a checkpoint is hidden from the scores before it, which are final.
            visible = footage.slice_snippets(0, checkpoint) if checkpoint <= stop else footage
            observed_stop = min(checkpoint, stop)
            if self._fitted_seconds:
                score_stop = min(stop + context_count, len(visible.timeline))
                track = score_range(self._scorer, visible, score_start, score_stop, context_count)
            else:
                first_seconds = footage.slice_snippets(score_start, observed_stop)
                track = self._fit_and_score_out_of_fold(first_seconds, times[score_start])
            tracks.append(track)
            self._observe(footage, start, observed_stop, times[observed_stop])
            if checkpoint <= stop:
                self._fit_to_sample()
            start = score_start = observed_stop
        score_stop = first_scored + sum(len(track.score) for track in tracks)
        timeline = footage.timeline.slice_snippets(first_scored, score_stop)
        return first_scored, Track.from_segments(timeline, tracks)

    def suppress_uncertain_events(self, track: Track, threshold: float) -> Track:
        """Before the first fit, lower to `threshold` each event that does not clearly exceed it.

        Those scores change with each new file, and a reported event cannot be taken back.
        """
        if self._fitted_seconds:
            return track
        margin = np.interp(
            self._observed_seconds, (0, FIRST_CHECKPOINT_SECONDS), PROVISIONAL_MARGINS
        )
        scores = track.score.copy()
        for event in find_events(track, threshold):
            if event.score <= threshold + (1 - threshold) * margin:
                snippets = slice(*event.rows)
                scores[snippets] = np.minimum(scores[snippets], threshold)
        return replace(track, score=scores)

    def save(self) -> None:
        """Write the changes. Call it in the transaction that stores the scored videos."""
        repository = self._store.baselines
        progress = BaselineProgress(self._observed_seconds, self._fitted_seconds)
        repository.set_progress(self._id, progress)
        self._sample.save()
        if self._has_unsaved_fit:
            repository.set_parameters(self._id, _get_persistent(self._scorer).export_baseline())
            self._has_unsaved_fit = False

    @cached_property
    def _scorer(self) -> ModelScorer:
        scorer = self._create_scorer()
        _get_persistent(scorer).import_baseline(self._store.baselines.get_parameters(self._id))
        return scorer

    def _create_scorer(self) -> ModelScorer:
        return self._context.model.create_scorer(self._context.options.device)

    def _observe(self, footage: Footage, start: int, stop: int, stop_seconds: float) -> None:
        self._sample.add_footage(footage, start, stop, self._observed_seconds)
        self._observed_seconds = float(stop_seconds)

    def _fit_and_score_out_of_fold(self, footage: Footage, start_seconds: float) -> Track:
        """Fit to `footage` and to the sample before `start_seconds`, at which `footage` starts."""
        earlier = self._sample.load_footage(self._scene, start_seconds - BOUNDARY_TOLERANCE_SECONDS)
        self._scorer = self._create_scorer()
        self._scorer.fit_baseline([*earlier, footage], is_verified_normal=False)
        return self._scorer(footage)

    def _fit_to_sample(self) -> None:
        self._scorer = self._create_scorer()
        self._scorer.fit_baseline(self._sample.load_footage(self._scene), is_verified_normal=False)
        self._mark_fitted()

    def _apply_background_fit(self) -> None:
        """From a checkpoint on, ask for a new fit until it is there."""
        is_due = self._observed_seconds >= _get_next_checkpoint(self._fitted_seconds)
        if not (self._fitter and self._fitted_seconds and is_due):
            return
        try:
            parameters = self._fitter.request_parameters(self._id, self._scene)
        except ChildProcessError as error:
            logger.warning("The baseline of %s was not refitted: %s", self._scene, error)
            self._mark_fitted()  # The previous fit stays until the next checkpoint.
            return
        if parameters is not None:
            self._set_parameters(parameters)

    def _mark_fitted(self) -> None:
        """Record the fit, and drop its out-of-fold scores, which a restart would not have."""
        self._set_parameters(_get_persistent(self._scorer).export_baseline())

    def _set_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._scorer = self._create_scorer()
        _get_persistent(self._scorer).import_baseline(parameters)
        self._fitted_seconds, self._has_unsaved_fit = self._observed_seconds, True

    def _observe_stored_videos(self, video: EncodedVideo) -> None:
        """Start from the camera's stored videos, for a watch that continues a scan."""
        context, store = self._context, self._store
        durations = store.videos.list_recent_durations(
            video.metadata.camera, video.index.mask_polygons, MAX_BOOTSTRAP_SECONDS
        )
        durations.pop(video.name, None)
        sampled_fraction = MAX_BLOCKS * BLOCK_SECONDS / max(sum(durations.values()), 1)
        scoring = context.build_scoring_info()
        encode_latest_videos(store, durations, scoring, context.options.device)
        budget_seconds = 0.0
        for name, duration in durations.items():
            # Systematic sampling, which bounds the videos that are loaded.
            budget_seconds += duration * sampled_fraction
            if budget_seconds <= 0:
                continue
            stored = load_stored_video(store, name, scoring)
            if stored:
                footage = stored.load_footage()
                self._observe(footage, 0, len(footage.timeline), self._observed_seconds + duration)
                budget_seconds -= duration
        if self._observed_seconds + BOUNDARY_TOLERANCE_SECONDS >= FIRST_CHECKPOINT_SECONDS:
            self._fit_to_sample()


def _get_next_checkpoint(fitted_seconds: float) -> float:
    """Return the first checkpoint after the one at, or before, `fitted_seconds`."""
    seconds = fitted_seconds + 2 * BOUNDARY_TOLERANCE_SECONDS
    if seconds < FIRST_CHECKPOINT_SECONDS:
        return FIRST_CHECKPOINT_SECONDS
    step_count = math.floor(math.log(seconds / FIRST_CHECKPOINT_SECONDS, CHECKPOINT_GROWTH_FACTOR))
    geometric = FIRST_CHECKPOINT_SECONDS * CHECKPOINT_GROWTH_FACTOR ** (step_count + 1)
    periodic = (seconds // MAX_CHECKPOINT_INTERVAL_SECONDS + 1) * MAX_CHECKPOINT_INTERVAL_SECONDS
    return min(geometric, periodic)


def _get_persistent(scorer: ModelScorer) -> PersistentScorer:
    assert isinstance(scorer.method_scorer, PersistentScorer)
    return scorer.method_scorer

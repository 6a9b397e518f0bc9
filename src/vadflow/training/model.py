"""A trained model: scoring, saving and loading."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from vadflow.core.errors import UnreadableVideoError, VadflowError
from vadflow.core.settings import validate_settings
from vadflow.core.thresholds import MAX_THRESHOLD_KEY, MIN_THRESHOLD_KEY, Calibration
from vadflow.core.tracks import Array, Track
from vadflow.events.calibration import calibrate_thresholds
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import (
    AdaptableScorer,
    BaselineAwareScorer,
    Fitted,
    Footage,
    MethodOptions,
    Scorer,
)
from vadflow.methods.model_file import ModelCard, read_model, write_model
from vadflow.methods.registry import BUILTIN_METHODS, get_method
from vadflow.runtime.progress import create_progress_bar
from vadflow.storage.cache import hold_cache_lease
from vadflow.storage.files import StrPath
from vadflow.training.feature_set import FeatureSet, VideoPaths, open_feature_set


@dataclass(frozen=True)
class Model:
    """A trained model of any method.

    Attributes:
        card: The method, settings, classes, feature recipe and thresholds.
        arrays: The learned parameters.
        history: The losses of each training step. They are not saved.
    """

    card: ModelCard
    arrays: dict[str, Array] = field(repr=False)
    history: list[dict[str, float]] = field(default_factory=list, repr=False)

    @classmethod
    def load(cls, path: StrPath, trust: str | Collection[str] = ()) -> Model:
        """Read a model file. Raise if it runs user code whose name is not in `trust`."""
        trusted_names = {trust} if isinstance(trust, str) else set(trust)
        card, arrays = read_model(Path(path))
        # Reading `options` imports the method's module, so the module is checked first.
        if card.method not in BUILTIN_METHODS:
            _require_trust(card.method, trusted_names)
        model = cls(card, arrays)
        for plugin_name in model.options.list_plugins():
            _require_trust(plugin_name, trusted_names)
        return model

    def save(self, path: StrPath) -> None:
        """Write the model to a safetensors file."""
        write_model(Path(path), self.card, self.arrays)

    @hold_cache_lease()
    def score(self, videos: FeatureSet | VideoPaths, device: str | None = None) -> dict[str, Track]:
        """Return each video's scores by name, extracting any missing features first."""
        feature_set = open_feature_set(videos, device=device or "auto")
        return self.create_scorer(device or feature_set.device).score_videos(feature_set)

    def create_scorer(self, device: str = "auto") -> ModelScorer:
        """Load the method's scorer. Raise if the encoder's weights have changed since training."""
        self.card.recipe.verify_weights_hash()
        fitted = Fitted(self.arrays, self.card.metadata, recipe=self.card.recipe)
        method = get_method(self.card.method)
        return ModelScorer(self, method.load(self.options, fitted, self.card.classes, device))

    def replace_card_fields(self, **changes: object) -> Model:
        return replace(self, card=self.card.model_copy(update=changes))

    @cached_property
    def options(self) -> MethodOptions:
        """The card's settings, parsed by the method's `Options`."""
        options_class = get_method(self.card.method).Options
        return validate_settings(
            options_class, self.card.settings, heading="This model's settings are invalid:"
        )

    def resolve_recipes(self, feature_set: FeatureSet) -> dict[str, Recipe]:
        """Return the recipes, by output name, that the model needs to score `feature_set`."""
        recipe = self.card.recipe
        if recipe.root and feature_set.recipe.root:
            recipe = recipe.model_copy(update={"root": feature_set.recipe.root})
        elif recipe.root and recipe.clip and recipe.stride != "even":
            # Precomputed CLIP features with a fixed stride can be reproduced from the videos.
            recipe = recipe.model_copy(update={"root": None})
        elif recipe.root:
            raise VadflowError(
                f"This model was trained on precomputed features ({recipe.name}), which vadflow "
                "cannot compute from video. Train a model on videos."
            )
        recipes = self.options.recipes(recipe, self.card.classes)
        if any(item.uses_detector for item in recipes.values()):
            recipe.verify_detector_hash()
        return recipes

    def compute_calibration(self, normal_tracks: Iterable[tuple[str, Track]]) -> Calibration:
        """Calibrate thresholds on (scene, track) pairs of this model's scores of normal video."""
        metadata = self.card.metadata
        bounds = metadata.get(MIN_THRESHOLD_KEY), metadata.get(MAX_THRESHOLD_KEY)
        return calibrate_thresholds(normal_tracks, *bounds)


def _require_trust(name: str, trusted_names: Collection[str]) -> None:
    if name not in trusted_names:
        raise VadflowError(f"This model runs the code {name}. If it is yours, add --trust {name}.")


@dataclass(frozen=True)
class ModelScorer:
    """Wraps a method's scorer: splits its input at timestamp gaps, and validates its output."""

    model: Model
    method_scorer: Scorer

    def __call__(self, footage: Footage) -> Track:
        segment_tracks = [self._score_segment(segment) for segment in footage.split_at_gaps()]
        track = Track.from_segments(footage.timeline, segment_tracks)
        return replace(track, partial=track.partial or footage.partial)

    def score_videos(self, feature_set: FeatureSet) -> dict[str, Track]:
        """Return each video's scores by name. Unreadable videos are rejected from `feature_set`."""
        tracks = {}
        errors = {}
        with create_progress_bar("Scoring", len(feature_set), " videos") as progress_bar:
            for name, footage in self.extract_and_iter_video_features(feature_set):
                try:
                    tracks[name] = self(footage)
                except UnreadableVideoError as error:
                    errors[name] = str(error)
                progress_bar.update()
        feature_set.reject_videos(errors)
        return tracks

    def fit_baseline(self, normal: Iterable[Footage], is_verified_normal: bool = True) -> None:
        """Fit the method's camera baselines on `normal`, if it is an `AdaptableScorer`."""
        if isinstance(self.method_scorer, AdaptableScorer):
            segments = (segment for footage in normal for segment in footage.split_at_gaps())
            self.method_scorer.fit_baseline(segments, is_verified_normal)

    def lacks_baseline(self, footage: Footage) -> bool:
        """Return whether `footage` has a view for which a `BaselineAwareScorer` has no baseline."""
        scorer = self.method_scorer
        return isinstance(scorer, BaselineAwareScorer) and not scorer.has_baseline(footage)

    def extract_and_iter_video_features(
        self, feature_set: FeatureSet
    ) -> Iterable[tuple[str, Footage]]:
        """Extract missing features now, and return a lazy iterator of (name, footage) pairs.

        Videos are loaded one at a time, because each may hold a file open.
        """
        recipes = self.model.resolve_recipes(feature_set)
        feature_set.extract_missing_features(recipes.values())
        options = self.model.options
        return ((name, feature_set.load_footage(name, recipes, options)) for name in feature_set)

    def _score_segment(self, segment: Footage) -> Track:
        track = self.method_scorer(segment)
        method = self.model.card.method
        snippet_count = len(segment.timeline)
        if not isinstance(track, Track) or np.shape(track.score) != (snippet_count,):
            raise VadflowError(
                f"The scorer of {method} must return a vadflow.Track with one score for each "
                f"snippet, of shape ({snippet_count},)."
            )
        if not np.isfinite(track.score).all():
            raise VadflowError(f"The {method} model gave a score that is not finite. Retrain it.")
        return replace(track, score=np.asarray(track.score))

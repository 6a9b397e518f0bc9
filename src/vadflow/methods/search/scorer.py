"""Scoring snippets and objects against the queries of a search."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Array, Track
from vadflow.core.vectors import apply_in_batches, l2_normalize, subsample_features
from vadflow.encoders.objects.records import decode_label
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.interface import Footage
from vadflow.methods.object_observations import (
    OBSERVATION_DTYPE,
    ObjectObservations,
    has_object_outputs,
    iterate_observations,
)
from vadflow.methods.search.class_queries import names_class
from vadflow.methods.search.constants import SEARCH
from vadflow.methods.search.object_matches import add_object_matches
from vadflow.methods.search.options import Options
from vadflow.methods.search.queries import (
    CROP_IMAGE_EMBEDDINGS_KEY,
    CROP_NEGATIVE_EMBEDDINGS_KEY,
    CROP_NEGATIVE_MASK_KEY,
    CROP_PROMPT_EMBEDDINGS_KEY,
    IMAGE_EMBEDDINGS_KEY,
    NEGATIVE_EMBEDDINGS_KEY,
    NEGATIVE_MASK_KEY,
    PROMPT_EMBEDDINGS_KEY,
)

MAX_BASELINE_SNIPPETS = 2000
MAX_BASELINE_SNIPPETS_PER_VIDEO = MAX_BASELINE_SNIPPETS // 10
MEDIAN_CROP_FIELD = "median_crop"  # With the scene, a key of an exported baseline.


def compute_median_embedding(embeddings: Array) -> Array:
    sample = subsample_features([embeddings], MAX_BASELINE_SNIPPETS_PER_VIDEO)
    return np.median(l2_normalize(sample), 0)


class _SceneBaseline(NamedTuple):
    median_embedding: Array
    logits: Array | float  # One per query, or one for all.


class SearchScorer:
    """Scores each snippet for each query, relative to the baseline of its scene.

    Attributes:
        median_crops: The median crop embedding of each scene, which example images need.
    """

    def __init__(self, options: Options, arrays: dict[str, Array]) -> None:
        self._options = options
        self._arrays = arrays
        self._baselines: dict[str, _SceneBaseline] = {}
        self.median_crops: dict[str, Array] = {}

    def fit_baseline(self, normal: Iterable[Footage], is_verified_normal: bool = True) -> None:
        """Estimate the median embedding and the baseline logits of each scene in `normal`."""
        samples: dict[str, list[Array]] = defaultdict(list)
        snippet_counts: dict[str, int] = defaultdict(int)
        crop_samples: dict[str, list[Array]] = defaultdict(list)
        for footage in normal:
            if CROP_IMAGE_EMBEDDINGS_KEY in self._arrays:
                crop_samples[footage.scene] += _sample_crops(footage)
            sample = subsample_features([footage.features], MAX_BASELINE_SNIPPETS_PER_VIDEO)
            samples[footage.scene].append(sample)
            snippet_counts[footage.scene] += len(footage.timeline)
        for scene, scene_samples in samples.items():
            embeddings = l2_normalize(subsample_features(scene_samples, MAX_BASELINE_SNIPPETS))
            self._baselines[scene] = self._estimate_baseline(
                embeddings, snippet_counts[scene], is_verified_normal
            )
            if crop_samples[scene]:
                crops = np.concatenate(crop_samples[scene])
                self.median_crops[scene] = compute_median_embedding(crops)

    def export_baseline(self) -> dict[str, Array]:
        crops = {f"{MEDIAN_CROP_FIELD} {scene}": crop for scene, crop in self.median_crops.items()}
        return crops | {
            f"{field} {scene}": np.asarray(values)
            for scene, baseline in self._baselines.items()
            for field, values in baseline._asdict().items()
        }

    def import_baseline(self, arrays: Mapping[str, Array]) -> None:
        scenes = {key.partition(" ")[2] for key in arrays}
        self._baselines = {
            scene: _SceneBaseline(*(arrays[f"{field} {scene}"] for field in _SceneBaseline._fields))
            for scene in scenes
        }
        keys = {scene: f"{MEDIAN_CROP_FIELD} {scene}" for scene in scenes}
        self.median_crops = {scene: arrays[key] for scene, key in keys.items() if key in arrays}

    def __call__(self, footage: Footage) -> Track:
        baseline = self._baselines.get(footage.scene)
        if baseline is None:
            sample = l2_normalize(subsample_features([footage.features], MAX_BASELINE_SNIPPETS))
            baseline = _SceneBaseline(np.median(sample, 0), SEARCH.absent_logit)
        median_embedding = baseline.median_embedding
        logits = apply_in_batches(
            lambda features: self._compute_logits(l2_normalize(features), median_embedding),
            footage.features,
        )
        excess_logits = logits.astype(float) - baseline.logits
        is_match = (logits > 0) & (excess_logits > SEARCH.min_excess_logit)
        scores = _convert_to_scores(excess_logits, is_match)
        query_scores = dict(zip(self._options.query_labels, scores.T, strict=True))
        track = Track(footage.timeline, scores.max(1), query_scores)
        if self._options.objects and has_object_outputs(footage):
            return add_object_matches(track, self._match_objects(footage), footage.index)
        return track

    def score_objects(self, observations: ObjectObservations, scene: str) -> Array:
        """Return the (classes + crops, queries) scores, which are 0 where there is no match.

        They have no baseline, so that a search for cars finds them on a road that always has some.
        """
        logits = np.concatenate(
            [
                self._compute_class_logits(observations.classes),
                self._compute_crop_logits(observations, scene),
            ]
        )
        is_match = logits > 0
        return is_match * _convert_to_scores(logits - SEARCH.absent_logit, is_match)

    def _estimate_baseline(
        self, embeddings: Array, snippet_count: int, is_verified_normal: bool
    ) -> _SceneBaseline:
        """Estimate a baseline from `embeddings`, a sample of `snippet_count` snippets."""
        if is_verified_normal:
            quantile = SEARCH.verified_baseline_quantile
            data_weight = 1.0
        else:
            quantile = SEARCH.unverified_baseline_quantile
            prior_snippet_count = count_nominal_snippets(SEARCH.baseline_prior_seconds)
            data_weight = snippet_count / (snippet_count + prior_snippet_count)
        median_embedding = np.median(embeddings, 0)
        logits = np.quantile(self._compute_logits(embeddings, median_embedding), quantile, axis=0)
        shrunk_logits = SEARCH.absent_logit + data_weight * (logits - SEARCH.absent_logit)
        return _SceneBaseline(median_embedding, np.minimum(logits, shrunk_logits))

    def _compute_logits(self, embeddings: Array, median_embedding: Array) -> Array:
        """Return (snippets, queries) logits, which are positive where a query is present."""
        arrays, columns = self._arrays, []
        if self._options.find:
            negatives = arrays[NEGATIVE_EMBEDDINGS_KEY], arrays[NEGATIVE_MASK_KEY]
            columns.append(
                _compute_prompt_logits(embeddings, arrays[PROMPT_EMBEDDINGS_KEY], *negatives)
            )
        if self._options.like:
            images = arrays[IMAGE_EMBEDDINGS_KEY]
            columns.append(
                _compute_image_logits(embeddings, images, median_embedding, SEARCH.image_min_cosine)
            )
        return np.concatenate(columns, 1)

    def _match_objects(self, footage: Footage) -> dict[str, Array]:
        """Return the observations that match each query, with their scores."""
        queries = self._options.query_labels
        matches = [[np.empty(0, OBSERVATION_DTYPE)] for _ in queries]
        for observations in iterate_observations(footage, 0, len(footage.timeline)):
            rows = np.concatenate([observations.classes, observations.crops])
            scores = self.score_objects(observations, footage.scene)
            for query_matches, query_scores in zip(matches, scores.T, strict=True):
                rows["score"] = query_scores
                query_matches.append(rows[query_scores > 0])
        return dict(zip(queries, map(np.concatenate, matches), strict=True))

    def _compute_class_logits(self, classes: Array) -> Array:
        """Return the log-odds of the detector's confidence where a prompt names the class."""
        kinds, kind_indices = np.unique(classes[["labels", "is_moving"]], return_inverse=True)
        is_named = np.zeros((len(kinds), len(self._options.query_labels)), bool)
        for row, kind in enumerate(kinds):
            label, is_moving = decode_label(kind["labels"]), bool(kind["is_moving"])
            for column, prompt in enumerate(self._options.find):
                is_named[row, column] = names_class(prompt, label, is_moving)
        confidences = classes["score"].clip(max=SEARCH.max_class_confidence)[:, None]
        return np.where(is_named[kind_indices], np.log(confidences / (1 - confidences)), -np.inf)

    def _compute_crop_logits(self, observations: ObjectObservations, scene: str) -> Array:
        embeddings = observations.embeddings
        arrays, prompt_count = self._arrays, len(self._options.find)
        logits = np.full((len(embeddings), len(self._options.query_labels)), -np.inf)
        if CROP_NEGATIVE_EMBEDDINGS_KEY in arrays:
            negatives = arrays[CROP_NEGATIVE_EMBEDDINGS_KEY], arrays[CROP_NEGATIVE_MASK_KEY]
            prompts = arrays[CROP_PROMPT_EMBEDDINGS_KEY]
            is_single = observations.crops["crop_count"][:, None] == 1
            logits[:, :prompt_count] = _compute_prompt_logits(embeddings, prompts, *negatives)
            logits -= np.where(is_single, SEARCH.single_crop_min_logit, SEARCH.crop_min_logit)
        if CROP_IMAGE_EMBEDDINGS_KEY in arrays and len(embeddings):
            images, median_crop = arrays[CROP_IMAGE_EMBEDDINGS_KEY], self.median_crops.get(scene)
            if median_crop is None:
                median_crop = compute_median_embedding(embeddings)
            logits[:, prompt_count:] = _compute_image_logits(
                embeddings, images, median_crop, SEARCH.crop_min_cosine
            )
        return logits


def _compute_prompt_logits(
    embeddings: Array, prompts: Array, negatives: Array, negative_mask: Array
) -> Array:
    """Return the log-odds of each prompt against all of its negative prompts together."""
    negative_logits = (embeddings @ negatives.T).astype(float)
    max_logits = negative_logits.max(1, keepdims=True)
    masked_sums = np.exp(negative_logits - max_logits) @ negative_mask.T
    return embeddings @ prompts.T - (max_logits + np.log(masked_sums))


def _compute_image_logits(
    embeddings: Array, images: Array, median_embedding: Array, min_cosine: float
) -> Array:
    """Compare each embedding with each image, by their residuals from `median_embedding`."""
    residuals, image_residuals = embeddings - median_embedding, images - median_embedding
    cosines = l2_normalize(residuals) @ l2_normalize(image_residuals).T
    squared_norms = np.maximum(np.square(image_residuals).sum(1), SEARCH.image_min_squared_residual)
    projections = residuals @ image_residuals.T / squared_norms
    margins = np.minimum(cosines - min_cosine, projections - SEARCH.image_min_projection)
    return SEARCH.image_logit_scale * margins


def _convert_to_scores(excess_logits: Array, is_match: Array) -> Array:
    positive_excess = np.logaddexp(0, excess_logits)
    ranking_term = positive_excess / (positive_excess + SEARCH.ranking_half_saturation)
    return (ranking_term + is_match) / 2


def _sample_crops(footage: Footage) -> list[Array]:
    return [
        subsample_features([batch.embeddings], MAX_BASELINE_SNIPPETS_PER_VIDEO)
        for batch in iterate_observations(footage, 0, len(footage.timeline), with_classes=False)
        if len(batch.crops)
    ]

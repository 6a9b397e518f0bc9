"""Relevance feedback by kernel ridge regression on the embeddings of frames or of objects.

The targets are 1 for true positives, slightly below 0 for false positives, and 0 for background
samples. The model's influence depends on how well it separates held-out true positives from the
background, so unrelated true positives change nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vadflow.core.tracks import Array
from vadflow.feedback.margins import limit_offsets_preserving_sign

KERNEL_WIDTH = 0.5
FALSE_POSITIVE_TARGET = -0.3
VERDICT_NOISE_VARIANCE = 0.5
BACKGROUND_NOISE_VARIANCE = 10
FOLD_COUNT = 5
# Confidence rises from 0 to 1 as the out-of-fold separation goes from the first to the second.
MIN_SEPARATION = 0.2
FULL_CONFIDENCE_SEPARATION = 0.35
# With this many groups of true positives, the confidence is halved.
HALF_CONFIDENCE_GROUP_COUNT = 3
MAX_GAIN = 5
PROMOTION_MIN_SIMILARITY = 0.7


@dataclass(frozen=True)
class KernelRidgeFeedbackModel:
    """Predicts a similarity near 0 for background and near 1 for the confirmed kind of event.

    Without `reorders`, it has no effect below `PROMOTION_MIN_SIMILARITY`.
    """

    train_embeddings: Array
    weights: Array
    bias: float
    gain: float
    reorders: bool = True

    @classmethod
    def fit(
        cls,
        verdict_embeddings: Array,
        is_true_positive: Array,
        background_embeddings: Array,
        groups: Array,
        max_gain: float = MAX_GAIN,
    ) -> Self | None:
        """Return a model, or None if the true positives have too little in common.

        `groups` labels each verdict embedding and then each background embedding. Embeddings with
        the same label come from the same minute of video, and are held out together.
        """
        verdict_count, background_count = len(verdict_embeddings), len(background_embeddings)
        verdict_targets = np.where(is_true_positive, 1, FALSE_POSITIVE_TARGET)
        targets = np.r_[verdict_targets, np.zeros(background_count)]
        positive_groups = np.unique(groups[targets > 0])
        if len(positive_groups) < 2 or background_count == 0:
            return None

        embeddings = np.concatenate([verdict_embeddings, background_embeddings]).astype(np.float32)
        noise = np.repeat(
            [VERDICT_NOISE_VARIANCE, BACKGROUND_NOISE_VARIANCE], [verdict_count, background_count]
        )
        inverse = np.linalg.inv(_compute_rbf_kernel(embeddings, embeddings) + np.diag(noise))
        weights = inverse @ targets

        # Out-of-fold predictions follow in closed form from the inverse.
        predictions = targets.copy()
        folds = _assign_folds(groups, positive_groups)
        for fold in np.unique(folds):
            mask = folds == fold
            predictions[mask] -= np.linalg.solve(inverse[np.ix_(mask, mask)], weights[mask])
        background_mean = predictions[targets == 0].mean()
        separation = predictions[targets > 0].mean() - background_mean
        if separation <= MIN_SEPARATION:
            return None

        separation_range = FULL_CONFIDENCE_SEPARATION - MIN_SEPARATION
        confidence = min((separation - MIN_SEPARATION) / separation_range, 1)
        confidence *= len(positive_groups) / (len(positive_groups) + HALF_CONFIDENCE_GROUP_COUNT)
        scaled_weights = (weights / separation).astype(np.float32)
        return cls(embeddings, scaled_weights, background_mean / separation, max_gain * confidence)

    def predict_similarities(self, embeddings: Array) -> Array:
        return _compute_rbf_kernel(embeddings, self.train_embeddings) @ self.weights - self.bias

    def predict_logit_offsets(self, embeddings: Array, margins: Array) -> Array:
        """Return one logit offset per row of `embeddings`.

        An offset preserves the sign of `margins` unless the predicted similarity exceeds
        `PROMOTION_MIN_SIMILARITY`. So it can add an event, but never removes one.
        """
        similarities = self.predict_similarities(embeddings)
        offsets = self.gain * similarities
        limited_offsets = limit_offsets_preserving_sign(margins, offsets) if self.reorders else 0
        return np.where(similarities > PROMOTION_MIN_SIMILARITY, offsets, limited_offsets)


def _assign_folds(groups: Array, positive_groups: Array) -> Array:
    """Return a fold per sample. Positive groups are numbered apart, to spread over all folds."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    positive_indices = np.searchsorted(positive_groups, groups)
    return np.where(np.isin(groups, positive_groups), positive_indices, group_indices) % FOLD_COUNT


def _compute_rbf_kernel(left: Array, right: Array) -> Array:
    squared_norms = np.square(left).sum(1)[:, None] + np.square(right).sum(1)
    squared_distances = squared_norms - 2 * left @ right.T
    return np.exp(np.maximum(squared_distances, 0) / np.float32(-2 * KERNEL_WIDTH**2))

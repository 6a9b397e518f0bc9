"""The weakly supervised score: P(window is abnormal) * P(snippet is in the event | window).

Top-k training of a single network learns only the first factor, because recognizing the camera
is enough to minimize its loss. Each factor therefore has a separate model: the window classifier
and the snippet localizer.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vadflow.core.thresholds import MIN_THRESHOLD_KEY
from vadflow.core.tracks import Array, Track
from vadflow.core.vectors import softmax
from vadflow.methods.interface import Fitted, Footage, Training
from vadflow.methods.recommended.filters import apply_bilateral_filter, sigmoid
from vadflow.methods.recommended.options import Options
from vadflow.methods.recommended.weakly_supervised.preprocessing import (
    PreprocessedVideo,
    fit_preprocessor,
    preprocess_video,
)
from vadflow.methods.recommended.weakly_supervised.snippet_localizer import (
    fit_localizer,
    predict_snippet_logits,
)
from vadflow.methods.recommended.weakly_supervised.window_classifier import (
    compute_text_prior,
    fit_classifier,
    pool_window_features,
    predict_window_scores,
)
from vadflow.methods.recommended.weakly_supervised.window_labels import build_training_windows

CLASS_LOGIT_SCALE = 20
SCORING_OVERLAP_FACTOR = 4
BATCH_SNIPPETS = 1024


def fit_weakly_supervised_detector(options: Options, training: Training) -> Fitted:
    preprocessor = fit_preprocessor(options, training)
    windows = build_training_windows(preprocessor, options, training)
    localizer_arrays, history = fit_localizer(windows, options, training.seed)

    pooled_features = [pool_window_features(window.features, options) for window in windows]
    text_scores = np.array([window.text_score for window in windows])
    labels = np.zeros((len(windows), len(training.classes)), bool)
    for index, window in enumerate(windows):
        labels[index, window.class_indices] = True
    classifier_arrays = fit_classifier(
        np.stack(pooled_features), text_scores, labels[:, 1:], options
    )

    arrays = preprocessor.arrays | localizer_arrays | classifier_arrays
    # A threshold below `when_floor` would flag the entire window around every event.
    metadata = preprocessor.facts | {MIN_THRESHOLD_KEY: 2 * options.when_floor}
    return Fitted(arrays, metadata, preprocessor.notes, history)


@dataclass(frozen=True)
class WeaklySupervisedDetector:
    """Scores each snippet from logits averaged over the overlapping windows that contain it."""

    options: Options
    fitted: Fitted
    classes: list[str]

    def __call__(self, footage: Footage) -> Track:
        video = preprocess_video(self.fitted, footage)
        window_logits, snippet_logits, class_logits = self._predict_mean_logits(video)
        window_probabilities = sigmoid(window_logits + self.options.whether_bias)
        # If an event fills its window, no snippet differs from the others, so this has a floor.
        floor = self.options.when_floor
        snippet_probabilities = floor + (1 - floor) * sigmoid(snippet_logits)
        scores = window_probabilities * snippet_probabilities
        class_scores = [1 - scores, *(scores * softmax(class_logits).T)]
        return Track(footage.timeline, scores, dict(zip(self.classes, class_scores, strict=True)))

    def _predict_mean_logits(self, video: PreprocessedVideo) -> tuple[Array, Array, Array]:
        """Return the window logits, snippet logits and anomaly class logits of each snippet."""
        options = self.options
        arrays = self.fitted.arrays
        sigma = options.smooth_seconds / video.snippet_seconds
        text_prior = compute_text_prior(arrays, video.text_scores)

        def smooth_logits(logits: Array) -> Array:
            return apply_bilateral_filter(logits, sigma, options.edge)

        window_sums, snippet_sums, window_counts = np.zeros((3, len(video.features)))
        class_sums = np.zeros((len(video.features), len(self.classes) - 1))
        window_slices = video.compute_window_slices(options, SCORING_OVERLAP_FACTOR)
        for indices in _iter_window_batches(window_slices):
            windows = video.features[indices]
            window_scores = predict_window_scores(arrays, pool_window_features(windows, options))
            window_logits = options.whether_weight * window_scores[:, :1]
            snippet_logits = options.when_weight * predict_snippet_logits(arrays, windows, options)
            text_logits = smooth_logits(options.whether_weight * text_prior[indices])
            np.add.at(window_sums, indices, window_logits + text_logits)
            np.add.at(snippet_sums, indices, smooth_logits(snippet_logits) + text_logits)
            np.add.at(class_sums, indices, window_scores[:, None, 1:])
            np.add.at(window_counts, indices, 1)
        return (
            window_sums / window_counts,
            snippet_sums / window_counts,
            CLASS_LOGIT_SCALE * class_sums / window_counts[:, None],
        )


def _iter_window_batches(window_slices: list[slice]) -> Iterator[Array]:
    """Yield (windows, length) snippet indices, for batches of windows with the same length."""
    starts = np.array([window.start for window in window_slices])
    lengths = np.array([window.stop - window.start for window in window_slices])
    for length in np.unique(lengths):
        indices = starts[lengths == length, None] + np.arange(length)
        batch_count = min(math.ceil(indices.size / BATCH_SNIPPETS), len(indices))
        yield from np.array_split(indices, batch_count)

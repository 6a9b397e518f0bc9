"""Filtering and normalization of the anomaly signals, and their combination into one score.

A signal array has shape (snippets, signals), with the columns in the order of `PerSignal`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from vadflow.core.tracks import Array
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.one_class_constants import ONE_CLASS, PerSignal

SIGNAL_COUNT = len(PerSignal._fields)
MOTION_SIGNAL, APPEARANCE_SIGNAL, CHANGE_SIGNAL, TEXT_SIGNAL, POSTURE_SIGNAL = range(SIGNAL_COUNT)
VISUAL_SIGNALS = slice(MOTION_SIGNAL, CHANGE_SIGNAL + 1)
PATCH_SIGNALS = slice(APPEARANCE_SIGNAL, CHANGE_SIGNAL + 1)
PROMPT_SIGNALS = slice(TEXT_SIGNAL, POSTURE_SIGNAL + 1)

# Distances between the percentiles of a normal distribution, in standard deviations.
P5_TO_P25_SIGMAS = 0.97
P25_TO_P50_SIGMAS = 0.67


@dataclass(frozen=True)
class SignalNormalizer:
    """The robust location and scale of each signal on one camera.

    `is_fallback` is true if they were fitted on another camera than the one being scored, and
    `is_altered` if on the same camera in another illumination or position.
    """

    location: Array
    scale: Array
    is_fallback: bool = False
    is_altered: bool = False

    @classmethod
    def from_signals(cls, values: Array, motion_mask: Array, is_verified_normal: bool) -> Self:
        """Estimate the location and scale of `values` from quantiles.

        Unverified video contains events, which inflate the upper quantiles. Its estimates come
        from the lower half or the lowest quarter of the values, whichever gives the smaller scale.
        """
        values = _select_moving_snippets(values, motion_mask)
        p5, p16, p25, median, p84 = np.quantile(values, [0.05, 0.16, 0.25, 0.5, 0.84], 0)
        if is_verified_normal:
            location = median
            scale = (p84 - p16) / 2
        else:
            quarter_scale = (p25 - p5) / P5_TO_P25_SIGMAS
            quarter_location = p25 + P25_TO_P50_SIGMAS * quarter_scale
            half_scale = median - p16
            location = np.where(quarter_scale < half_scale, quarter_location, median)
            scale = np.minimum(quarter_scale, half_scale)
        prior_snippet_count = count_nominal_snippets(ONE_CLASS.scale_prior_seconds)
        min_scale = np.array(ONE_CLASS.min_signal_scales) * (1 + prior_snippet_count / len(values))
        return cls(location, np.maximum(scale, min_scale))

    def to_fallback(self) -> SignalNormalizer:
        """Return a normalizer for an unknown camera, with at least the scales of a busy one."""
        scale = np.maximum(self.scale, ONE_CLASS.fallback_signal_scales)
        return SignalNormalizer(self.location, scale, is_fallback=True)

    def to_altered(self) -> SignalNormalizer:
        """Return a normalizer for an altered view, which has other noise and no normal patches."""
        scale = self.scale.copy()
        scale[CHANGE_SIGNAL] = max(scale[CHANGE_SIGNAL], ONE_CLASS.fallback_signal_scales.change)
        return SignalNormalizer(self.location, scale, is_altered=True)

    def compute_z_scores(self, values: Array) -> Array:
        """Return `values` in units of their normal range, without drift."""
        if self.is_altered:
            values = self._remove_alteration(values)
        z_scores = (values - self.location) / self.scale
        # Noise, rain or camera shake raise the patch signals for as long as they last. An unknown
        # camera can raise any signal.
        min_drift_length = count_nominal_snippets(ONE_CLASS.min_drift_video_seconds)
        if self.is_altered or len(values) >= min_drift_length:
            columns = slice(None) if self.is_fallback else PATCH_SIGNALS
            drift = _compute_rolling_minimum(z_scores[:, columns])
            z_scores[:, columns] -= np.maximum(drift + ONE_CLASS.signal_drift_offset, 0)
        return z_scores

    def compute_signal_scores(self, values: Array) -> Array:
        """Return a non-negative score for each value, near 0 within or below its normal range."""
        scores = _softplus(self.compute_z_scores(values) - ONE_CLASS.z_score_margin)
        if self.is_altered:
            values = self._remove_alteration(values)
        max_text_scores = compute_max_text_scores(values[:, TEXT_SIGNAL], ONE_CLASS.text_cap_offset)
        scores[:, TEXT_SIGNAL] = np.minimum(scores[:, TEXT_SIGNAL], max_text_scores)
        # An extreme value is usually a failure of one signal, so it is compressed.
        compression = ONE_CLASS.compression_scale
        scores[:, VISUAL_SIGNALS] = compression * np.log1p(scores[:, VISUAL_SIGNALS] / compression)
        return scores * np.array(ONE_CLASS.signal_weights)

    def _remove_alteration(self, values: Array) -> Array:
        """Return `values` with a normal appearance, and without a small offset of the prompts."""
        values = values.copy()
        values[:, APPEARANCE_SIGNAL] = self.location[APPEARANCE_SIGNAL]
        offsets = np.median(values[:, PROMPT_SIGNALS], 0) - self.location[PROMPT_SIGNALS]
        values[:, PROMPT_SIGNALS] -= np.clip(offsets, 0, ONE_CLASS.max_altered_prompt_offset)
        return values


def compute_max_text_scores(log_odds: Array, offset: Array | float) -> Array:
    """Return a cap, so that anomaly prompts count only as far as they outscore normal prompts."""
    return _softplus(ONE_CLASS.text_cap_slope * (log_odds + offset))


def combine_signal_scores(signal_scores: Array, is_unknown_camera: bool = False) -> Array:
    """Sum each snippet's `signal_scores`, and map the sum to the range [0, 1)."""
    total = signal_scores.sum(1)
    if is_unknown_camera:
        total = total + ONE_CLASS.unknown_camera_score
    return total / (total + ONE_CLASS.half_saturation_score)


def stack_and_smooth_signals(columns: Sequence[Array]) -> Array:
    """Stack and smooth `columns`. A one-snippet spike, such as a light switching on, is removed."""
    values = np.stack(columns, 1).astype(float)
    values = median_filter(values, (ONE_CLASS.median_filter_snippets, 1), mode="mirror")
    # An end snippet has only one neighbor, whose unfiltered value would be the median.
    if len(values) > 2:
        values[[0, -1]] = values[[1, -2]]
    return gaussian_filter1d(values, ONE_CLASS.smoothing_sigma_snippets, axis=0, mode="nearest")


def subtract_distance_drift(distances: Array) -> Array:
    """Remove persistent and frame-wide changes from patch `distances` (snippets, height, width).

    Part of each cell's rolling minimum is subtracted, for a new date in the timestamp overlay or a
    moved chair. Then each snippet's median is subtracted, for a change of lighting.
    """
    smoothed = uniform_filter1d(distances, ONE_CLASS.distance_drift_smoothing_snippets, 0)
    distances = distances - ONE_CLASS.distance_drift_weight * _compute_rolling_minimum(smoothed)
    return distances - np.median(distances, (1, 2), keepdims=True)


def _select_moving_snippets(values: Array, motion_mask: Array) -> Array:
    """Return the `values` of snippets with motion, or all of them if there are too few.

    If static snippets set the range, any pedestrian in a mostly empty scene would be anomalous.
    """
    min_count = count_nominal_snippets(ONE_CLASS.min_motion_seconds)
    # Smoothing mixes the ends of a movement with the static snippets around it.
    eroded_mask = minimum_filter1d(motion_mask, ONE_CLASS.motion_erosion_snippets)
    for mask in (eroded_mask, motion_mask):
        if mask.sum() >= min_count:
            return values[mask]
    return values


def _compute_rolling_minimum(values: Array) -> Array:
    return minimum_filter1d(values, count_nominal_snippets(ONE_CLASS.drift_window_seconds), 0)


def _softplus(values: Array) -> Array:
    return np.logaddexp(0, values)

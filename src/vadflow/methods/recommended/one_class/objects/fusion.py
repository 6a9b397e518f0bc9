"""Summing the cell signals and the object signals of a shot into one score per snippet."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.special import expit

from vadflow.core.boxes import compute_box_sizes, compute_paired_overlaps
from vadflow.core.tracks import Array
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS, ObjectConstants
from vadflow.methods.recommended.one_class.signals import (
    APPEARANCE_SIGNAL,
    CHANGE_SIGNAL,
    MOTION_SIGNAL,
    SIGNAL_COUNT,
    TEXT_SIGNAL,
    VISUAL_SIGNALS,
    compute_max_text_scores,
)

RARITY_SIGNAL = SIGNAL_COUNT  # The first of the object signals, which follow the cell signals.


@dataclass(frozen=True)
class Evidence:
    """Everything that determines the scores of a shot's N snippets.

    Attributes:
        signal_scores: (N, signals) unweighted scores of the cell signals and the object signals.
        boxes: (signals, N, 4) their boxes as fractions of the frame, or NaN.
        text_log_odds: (N,) of the anomaly prompts against the normal prompts.
        is_subject_absent: (N,) whether the best prompt is about an object that is not there.
        has_traffic: (N,) whether a person or a moving vehicle is in view.
        activity: (N,) the mean z-score of motion and change, or -inf where nothing moves.
        baseline_seconds: The equivalent duration of unverified motion in the baseline.
        offset: A score that is added to every snippet.
    """

    signal_scores: Array
    boxes: Array
    text_log_odds: Array
    is_subject_absent: Array
    has_traffic: Array
    activity: Array
    baseline_seconds: float
    offset: float


def fuse_evidence(evidence: Evidence, constants: ObjectConstants = OBJECTS) -> tuple[Array, Array]:
    """Return the (N,) anomaly scores and the (N, signals) weighted scores that they sum."""
    scores = evidence.signal_scores.copy()
    scores[:, APPEARANCE_SIGNAL] *= constants.appearance_weight
    corroboration = _compute_corroboration(scores, evidence.boxes, constants)
    scores[:, RARITY_SIGNAL] *= constants.rarity_weight * corroboration
    seconds = evidence.baseline_seconds
    reliability = seconds / (seconds + constants.object_prior_seconds)
    window = count_nominal_snippets(constants.presence_seconds)
    has_traffic = maximum_filter1d(evidence.has_traffic, window)
    visual_weights = _compute_visual_weights(evidence, reliability, constants)
    scores[has_traffic, VISUAL_SIGNALS] *= visual_weights[has_traffic]

    offsets = np.where(has_traffic, constants.text_cap_offset, ONE_CLASS.text_cap_offset)
    max_text_scores = compute_max_text_scores(evidence.text_log_odds, offsets)
    text_scores = np.minimum(
        scores[:, TEXT_SIGNAL], ONE_CLASS.signal_weights.text * max_text_scores
    )
    text_scores[evidence.is_subject_absent] *= constants.absent_subject_weight
    scores[:, TEXT_SIGNAL] = text_scores

    totals = scores.sum(1) + evidence.offset
    # Where the baseline is too short to trust, activity ranks the near misses.
    margins = np.maximum(ONE_CLASS.half_saturation_score - totals, 0)
    activity_weights = has_traffic * (1 - reliability) * constants.activity_weight
    totals += margins * activity_weights * expit(evidence.activity)
    return totals / (totals + ONE_CLASS.half_saturation_score), scores


def measure_activity(z_scores: Array, enabled_signals: Array, motion_mask: Array) -> Array:
    """Return `Evidence.activity`, from the (N, signals) z-scores of the cell signals."""
    activity = (z_scores * enabled_signals)[:, [MOTION_SIGNAL, CHANGE_SIGNAL]].mean(1)
    sigma = count_nominal_snippets(OBJECTS.activity_sigma_seconds)
    is_active = maximum_filter1d(motion_mask, 2 * sigma + 1)
    return np.where(is_active, gaussian_filter1d(activity, sigma, mode="nearest"), -np.inf)


def _compute_visual_weights(
    evidence: Evidence, reliability: float, constants: ObjectConstants
) -> Array:
    """Return the weights of the visual cell signals while there is traffic.

    A short baseline has not seen every way to walk or drive through the view, so a person or a
    vehicle is unusual by its pixels alone only as far as the baseline has `reliability`.
    """
    # Someone who is entering the view is cut off, and so has an unusual shape and flow.
    is_truncated = _touches_frame_edge(evidence.boxes[VISUAL_SIGNALS]).T
    weights = reliability * np.where(is_truncated, constants.frame_edge_weight, 1)
    weights[:, CHANGE_SIGNAL] = 0  # Any traffic changes the patches.
    return weights


def _touches_frame_edge(boxes: Array) -> Array:
    return (boxes[..., :2] <= 0).any(-1) | (boxes[..., 2:] >= 1).any(-1)


def _compute_corroboration(scores: Array, boxes: Array, constants: ObjectConstants) -> Array:
    """Return a weight for the class signal. A misclassified walker moves and looks as usual."""
    margins = compute_box_sizes(boxes[RARITY_SIGNAL]) * constants.corroboration_margin
    surroundings = boxes[RARITY_SIGNAL] + np.hstack([-margins, margins])
    nearby_scores = sum(
        scores[:, signal] * (compute_paired_overlaps(boxes[signal], surroundings)[0] > 0)
        for signal in (MOTION_SIGNAL, APPEARANCE_SIGNAL)
    )
    window = count_nominal_snippets(constants.corroboration_seconds)
    weights = maximum_filter1d(nearby_scores, window) / constants.corroborating_cell_score
    return np.clip(weights, *constants.corroboration_bounds)

"""Detecting a covered, blinded or turned camera in its grayscale thumbnails.

Each snippet is compared with the median image of the seconds before it. An interval depends on at
most `REFERENCE_SECONDS + INCIDENT_SECONDS` before its start and `DECISION_SECONDS` after it, and
later footage can only move its `stop`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vadflow.cameras.view_structure import (
    MEMOIZED_COMPARISON_COUNT,
    compute_contrasts,
    compute_details,
    compute_unshifted_similarities,
    crop_borders,
    find_differing_pairs,
    match_structure,
)
from vadflow.core.memoization import memoize_arrays
from vadflow.core.tracks import Array, Timeline, find_true_ranges

COVERED_LABEL = "camera covered"
TURNED_LABEL = "camera turned"
TAMPERING_REASONS = {
    COVERED_LABEL: "the picture has gone blank: the lens is covered or blinded",
    TURNED_LABEL: "the view has changed: the camera was turned",
}
# Above every calibrated threshold, since the one-class detector's other scores are below 1.
TAMPERING_SCORE = 1.0

REFERENCE_SECONDS = 10
MIN_COVERED_SECONDS = 3  # The dark frames of a switch to infrared are shorter.
# A view that is lost for this long is not just hidden by a passing vehicle. It is also the maximum
# duration of an interval.
DECISION_SECONDS = 10
INCIDENT_SECONDS = 19  # Tampering within this time after other tampering is the same incident.
UNCOVERING_SECONDS = 1  # A hand takes this long to leave the image.
TIME_TOLERANCE_SECONDS = 0.01

# A turn is detected only after a stable view, which a moving camera does not have.
MIN_STABLE_SECONDS = 3
MIN_STABLE_FRACTION = 0.7
MIN_STABLE_SIMILARITY = 0.45

# In intensity levels. An image is blank if a clear one's contrast falls to this fraction.
MIN_CLEAR_CONTRAST = 24
MAX_BLANK_CONTRAST = 8
MAX_BLANK_CONTRAST_FRACTION = 1 / 8
# A hand or a cloth has shading and noise, but only this fraction of the detail of a clear image.
MIN_CLEAR_DETAIL = 1.5
MAX_COVERED_DETAIL_FRACTION = 0.35
MIN_GLARE_INTENSITY = 220

# Only snippets that are less similar than this to the one `CANDIDATE_LAG_SECONDS` before them are
# compared with their reference, which is much slower.
MAX_CANDIDATE_SIMILARITY = 0.8
CANDIDATE_LAG_SECONDS = 5
BLOCK_SNIPPETS = 256


@dataclass(frozen=True)
class TamperingInterval:
    """The half-open snippet range at the start of an incident. `label` states its kind."""

    start: int
    stop: int
    label: str
    reason: str


class _ViewLoss(NamedTuple):
    """A range of snippets without the preceding view. `label` is empty unless it is tampering."""

    start: int
    stop: int
    label: str


def detect_tampering(thumbnails: Array, timeline: Timeline) -> list[TamperingInterval]:
    """Return one interval per incident in `thumbnails` (snippets, height, width), in time order.

    A gap in `timeline` is ignored, so a view that differs after it counts as a change.
    """
    thumbnails = np.asarray(thumbnails)
    seconds = _compute_gapless_seconds(timeline)
    losses: list[_ViewLoss] = []
    intervals = []
    for start in _find_candidates(thumbnails, seconds):
        loss = _measure_view_loss(thumbnails, seconds, start)
        if not loss:
            continue
        incident_start = _find_edge(seconds, start, -INCIDENT_SECONDS)
        losses = [earlier for earlier in losses if earlier.start >= incident_start]
        if loss.label and not any(earlier.label or earlier.stop > start for earlier in losses):
            intervals.append(TamperingInterval(*loss, TAMPERING_REASONS[loss.label]))
        losses.append(loss)
    return intervals


def find_incident_stop(thumbnails: Array, timeline: Timeline, interval: TamperingInterval) -> int:
    """Return the first snippet at or after `interval.stop` that shows a view again."""
    if interval.label != COVERED_LABEL:
        return interval.stop
    seconds = _compute_gapless_seconds(timeline)
    reference = np.median(thumbnails[_find_history(seconds, interval.start)], 0)
    stop = interval.stop
    while stop < len(thumbnails):
        window_stop = max(_find_edge(seconds, stop, MIN_COVERED_SECONDS), stop + 1)
        is_covered, _ = _classify_images(reference, thumbnails[stop:window_stop])
        if not is_covered.any():
            break
        stop += int(np.flatnonzero(is_covered)[-1]) + 1
    return min(_find_edge(seconds, stop, UNCOVERING_SECONDS), len(thumbnails))


def is_covered_image(reference: Array, image: Array) -> bool:
    """Return whether `image` is what the camera that shows `reference` sees when it is covered."""
    is_covered, _ = _classify_images(reference, image[None])
    return bool(is_covered[0])


def _find_candidates(thumbnails: Array, seconds: Array) -> list[int]:
    """Return the snippets that have much less contrast or other edges than shortly before."""
    lagged_times = seconds[:-1] - CANDIDATE_LAG_SECONDS + TIME_TOLERANCE_SECONDS
    lagged_indices = np.maximum(np.searchsorted(seconds, lagged_times, "right") - 1, 0)
    candidates = []
    for start in range(0, len(thumbnails), BLOCK_SNIPPETS):
        block = slice(start, start + BLOCK_SNIPPETS)
        indices = start + find_differing_pairs(thumbnails[block], thumbnails[lagged_indices[block]])
        if not len(indices):
            continue
        current, lagged = thumbnails[indices], thumbnails[lagged_indices[indices]]
        lagged_contrasts = compute_contrasts(lagged)
        is_candidate = compute_unshifted_similarities(current, lagged) < MAX_CANDIDATE_SIMILARITY
        is_candidate |= compute_contrasts(current) < lagged_contrasts / 2
        candidates += indices[is_candidate & (lagged_contrasts > MAX_BLANK_CONTRAST)].tolist()
    return candidates


def _measure_view_loss(thumbnails: Array, seconds: Array, start: int) -> _ViewLoss | None:
    """Return the range from `start` in which the preceding view is absent, if it is not empty."""
    history_snippets = _find_history(seconds, start)
    history = thumbnails[history_snippets]
    reference = np.median(history, 0)
    if not np.any(_classify_images(reference, thumbnails[start : start + 1])):
        return None
    decision_stop = max(_find_edge(seconds, start, DECISION_SECONDS), start + 1)
    is_covered, is_other_view = _classify_images(reference, thumbnails[start:decision_stop])
    has_history = _lasts_at_least(seconds, history_snippets.start, start, MIN_STABLE_SECONDS)
    is_lost = is_covered | (is_other_view & (has_history and _is_stable(reference, history)))
    length = int(np.argmin(np.r_[is_lost, False]))
    if not length:
        return None
    label = ""
    if any(
        _lasts_at_least(seconds, start + first, start + stop, MIN_COVERED_SECONDS)
        for first, stop in find_true_ranges(is_covered[:length])
    ):
        label = COVERED_LABEL
    elif _lasts_at_least(seconds, start, start + length, DECISION_SECONDS):
        label = TURNED_LABEL
    return _ViewLoss(start, start + length, label)


@memoize_arrays(MEMOIZED_COMPARISON_COUNT)
def _classify_images(reference: Array, images: Array) -> tuple[Array, Array]:
    """Return the masks of the `images` that are covered, and of those that show another view."""
    reference, images = crop_borders(reference, images)
    (reference_contrast,) = compute_contrasts(reference[None])
    (reference_detail,) = compute_details(reference[None])
    details = compute_details(images)
    max_contrast = min(reference_contrast * MAX_BLANK_CONTRAST_FRACTION, MAX_BLANK_CONTRAST)
    is_blank = (compute_contrasts(images) <= max_contrast) & (
        reference_contrast >= MIN_CLEAR_CONTRAST
    )
    # If the reference itself has few details, then the lens is being uncovered.
    is_reference_clear = reference_detail >= np.maximum(
        details * MAX_COVERED_DETAIL_FRACTION, MIN_CLEAR_DETAIL
    )
    is_other_view = is_reference_clear & ~match_structure(reference, images).is_same_view
    has_few_details = details <= reference_detail * MAX_COVERED_DETAIL_FRACTION
    # Glare leaves traces of the view, which an equally faint image at night does too.
    has_glare = is_reference_clear & (np.median(images, (1, 2)) >= MIN_GLARE_INTENSITY)
    return is_blank | (has_few_details & (is_other_view | has_glare)), is_other_view


def _is_stable(reference: Array, history: Array) -> bool:
    """Return whether most images of `history` have the edges of `reference`."""
    similarities = compute_unshifted_similarities(reference[None], history)
    return bool(np.mean(similarities >= MIN_STABLE_SIMILARITY) >= MIN_STABLE_FRACTION)


def _compute_gapless_seconds(timeline: Timeline) -> Array:
    return np.r_[0, np.cumsum(timeline.snippet_durations)]


def _find_history(seconds: Array, start: int) -> slice:
    """Return the snippets whose median is the reference of the snippet `start`."""
    return slice(min(_find_edge(seconds, start, -REFERENCE_SECONDS), start - 1), start)


def _find_edge(seconds: Array, index: int, offset_seconds: float) -> int:
    """Return the first snippet edge at or after `offset_seconds` from the edge `index`."""
    time = seconds[index] + offset_seconds - TIME_TOLERANCE_SECONDS
    return int(np.searchsorted(seconds, time))


def _lasts_at_least(seconds: Array, start: int, stop: int, duration: float) -> bool:
    return bool(seconds[stop] - seconds[start] >= duration - TIME_TOLERANCE_SECONDS)

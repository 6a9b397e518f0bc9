"""Finding the regions in which the static background changes, and what kind of change each is."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from vadflow.core.tracks import Array
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.recommended.one_class.signal_extraction import iter_block_slices

UNOBSERVED = -1
EIGHT_CONNECTIVITY = np.ones((3, 3), bool)


@dataclass(frozen=True)
class BackgroundChangeConstants:
    """Intensities are gray levels, and areas are pixels of the `grayscale` output.

    The values were chosen on `left_objects`, and on objects composited into `ordinary`.
    """

    min_static_seconds: float = 2
    # The latest background may already contain parts of an object, or of the person who brings it.
    background_lag_seconds: float = 5
    max_noise_intensity: int = 10  # The range of a static pixel's values.
    min_change_intensity: int = 16
    min_seed_area: int = 3
    margin_pixels: int = 3  # The width of a region's surroundings.
    # An object's outline is this much stronger than the edges that were there before.
    min_outline_ratio: float = 1.2
    max_surrounding_change_fraction: float = 0.25  # Of the change inside the region.
    # A change of illumination preserves a texture of at least this standard deviation.
    min_texture_intensity: float = 4
    min_texture_area: int = 9
    min_texture_correlation: float = 0.85


BACKGROUND_CHANGE = BackgroundChangeConstants()


class BackgroundChange(NamedTuple):
    """Connected pixels that have become static at a new intensity.

    Attributes:
        snippet_index: The snippet at which they have been static for `min_static_seconds`.
        mask: (H, W) the pixels.
        background: (H, W) the background `background_lag_seconds` earlier.
        observed_snippets: (H, W) the snippet of each pixel of `background`, or `UNOBSERVED`.
    """

    snippet_index: int
    mask: Array
    background: Array
    observed_snippets: Array


def iter_background_changes(
    images: Array, get_occluder_boxes: Callable[[int], Array]
) -> Iterator[BackgroundChange]:
    """Yield the abrupt changes of the background of `images`, which may be a lazy array.

    A pixel's background is its latest static value outside the boxes of its snippet. It has no
    learning rate, so it does not depend on where the footage starts.
    """
    background = np.zeros(images.shape[1:], np.int16)
    observed_snippets = np.full(background.shape, UNOBSERVED, np.int32)
    history = deque(
        [(background, observed_snippets)],
        count_nominal_snippets(BACKGROUND_CHANGE.background_lag_seconds),
    )
    for snippet_index, image, is_visible in _iter_static_pixels(images):
        for box in get_occluder_boxes(snippet_index):
            is_visible[convert_box_to_slices(box, image.shape)] = False
        is_changed = is_visible & (
            np.abs(image - background) > BACKGROUND_CHANGE.min_change_intensity
        )
        if np.count_nonzero(is_changed) >= BACKGROUND_CHANGE.min_seed_area:
            lagged_background, lagged_snippets = history[0]
            is_changed &= lagged_snippets != UNOBSERVED
            is_changed &= np.abs(image - lagged_background) > BACKGROUND_CHANGE.min_change_intensity
            for mask in iter_connected_regions(is_changed, BACKGROUND_CHANGE.min_seed_area):
                yield BackgroundChange(snippet_index, mask, lagged_background, lagged_snippets)
        background = np.where(is_visible, image, background)
        observed_snippets = np.where(is_visible, snippet_index, observed_snippets)
        history.append((background, observed_snippets))


def iter_connected_regions(mask: Array, min_area: float) -> Iterator[Array]:
    """Yield a mask of each connected component of `mask` that has at least `min_area` pixels."""
    labels, _ = ndimage.label(mask, EIGHT_CONNECTIVITY)
    for label in np.flatnonzero(np.bincount(labels.ravel())[1:] >= min_area) + 1:
        yield labels == label


def convert_box_to_slices(box: Array, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the rows and columns of a grid of `shape` that the fractional `box` touches."""
    height, width = shape
    left, top, right, bottom = box.clip(0, 1) * (width, height, width, height)
    return slice(int(top), int(np.ceil(bottom))), slice(int(left), int(np.ceil(right)))


def compute_mask_box(mask: Array) -> Array:
    """Return the bounding box of `mask`, as fractions of the frame."""
    rows, columns = np.nonzero(mask)
    corners = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    return corners / np.tile(mask.shape[::-1], 2)


def compute_outline_ratio(before: Array, after: Array, mask: Array) -> float:
    """Return the edge strength along the outline of `mask` in `after`, relative to `before`.

    It is above 1 where an object has appeared, and below 1 where one has been removed.
    """
    outline = mask & ~ndimage.binary_erosion(mask, border_value=1)
    before_strength, after_strength = (
        ndimage.morphological_gradient(image, 3)[outline].sum() + 1 for image in (before, after)
    )
    return float(after_strength / before_strength)


def is_illumination_change(before: Array, after: Array, mask: Array) -> bool:
    """Return whether the change in `mask` fades out gradually or preserves the texture."""
    outer, inner = (
        ndimage.binary_dilation(mask, iterations=width)
        for width in (BACKGROUND_CHANGE.margin_pixels, 1)
    )
    differences = np.abs(after - before)
    max_surrounding_change = (
        BACKGROUND_CHANGE.max_surrounding_change_fraction * differences[mask].mean()
    )
    surroundings = differences[outer & ~inner]
    if not len(surroundings) or np.median(surroundings) > max_surrounding_change:
        return True
    # A small region has no interior, and the outline of a large one is a new edge.
    regions = inner, ndimage.binary_erosion(mask)
    return any(_has_same_texture(before[region], after[region]) for region in regions)


def _has_same_texture(before: Array, after: Array) -> bool:
    return bool(
        len(before) >= BACKGROUND_CHANGE.min_texture_area
        and before.std() >= BACKGROUND_CHANGE.min_texture_intensity
        and after.std()
        and np.corrcoef(before, after)[0, 1] >= BACKGROUND_CHANGE.min_texture_correlation
    )


def _iter_static_pixels(images: Array) -> Iterator[tuple[int, Array, Array]]:
    """Yield each snippet's index, its image, and a mask of the pixels that have been static."""
    window = count_nominal_snippets(BACKGROUND_CHANGE.min_static_seconds)
    for snippets in iter_block_slices(window - 1, len(images)):
        block = np.asarray(images[snippets.start - window + 1 : snippets.stop])
        shifted = [block[offset : len(block) - window + 1 + offset] for offset in range(window)]
        is_static = np.ptp(shifted, 0) <= BACKGROUND_CHANGE.max_noise_intensity
        yield from zip(range(snippets.start, snippets.stop), shifted[-1], is_static, strict=True)

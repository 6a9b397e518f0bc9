"""A camera's background thumbnails: one per illumination or position that its baseline has seen."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter

from vadflow.cameras.view_structure import detect_global_changes
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import PATCH_GRID_SIZE
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.one_class_constants import ONE_CLASS


def compute_background_thumbnail(shot_thumbnails: Sequence[Array]) -> Array:
    """Return the median of evenly spaced thumbnails of all shots."""
    stride = math.ceil(sum(map(len, shot_thumbnails)) / ONE_CLASS.background_sample_size)
    samples = np.concatenate([thumbnails[::stride] for thumbnails in shot_thumbnails])
    return np.median(samples, 0).round().astype(np.uint8)


def fit_background_thumbnails(shot_thumbnails: Sequence[Array]) -> Array:
    """Group the shots by illumination and position, and return the background of each group.

    A group is omitted if it is too short to show what is normal in it, unless it is the longest.
    """
    groups: list[list[Array]] = []
    first_backgrounds = np.empty((0, *shot_thumbnails[0].shape[1:]), np.uint8)
    for thumbnails in shot_thumbnails:
        background = compute_background_thumbnail([thumbnails])
        index = find_matching_background(first_backgrounds, background)
        if index is None:
            groups.append([thumbnails])
            first_backgrounds = np.concatenate([first_backgrounds, background[None]])
        else:
            groups[index].append(thumbnails)
    lengths = [sum(map(len, group)) for group in groups]
    min_length = min(count_nominal_snippets(ONE_CLASS.min_background_seconds), max(lengths))
    return np.array(
        [
            compute_background_thumbnail(group)
            for group, length in zip(groups, lengths, strict=True)
            if length >= min_length
        ]
    )


def find_matching_background(backgrounds: Array, image: Array) -> int | None:
    """Return the index of the nearest background with the illumination and position of `image`."""
    if not len(backgrounds):
        return None
    images = np.broadcast_to(image, backgrounds.shape)
    differs = detect_global_changes(backgrounds, images)
    distances = np.abs(backgrounds.astype(np.float32) - image).mean((1, 2))
    return None if differs.all() else int(np.where(differs, np.inf, distances).argmin())


def find_unchanged_cells(thumbnails: Array, background: Array) -> Array:
    """Return a (snippets, G, G) mask of the patch cells whose pixels equal those of `background`.

    A timestamp overlay counts as unchanged in the snippets in which everything else is.
    """
    pixels = thumbnails.astype(np.float32)
    exposure_gains = np.median((pixels + 1) / (background + 1.0), (1, 2), keepdims=True)
    differences = np.abs(pixels + 1 - exposure_gains * (background + 1.0))
    is_changed = differences > ONE_CLASS.max_unchanged_intensity
    is_changed[~(is_changed & ~_find_overlay_pixels(pixels)).any((1, 2))] = False
    # A cell's edges fall within pixels, so its neighboring pixels count too.
    is_changed = maximum_filter(is_changed, 3, axes=(1, 2))
    for axis in (1, 2):
        cell_starts = np.arange(PATCH_GRID_SIZE) * is_changed.shape[axis] // PATCH_GRID_SIZE
        is_changed = np.maximum.reduceat(is_changed, cell_starts, axis)
    return ~is_changed


def _find_overlay_pixels(pixels: Array) -> Array:
    """Return a mask of the text line around the pixels at the top or bottom that keep changing."""
    step_counts = np.sum(np.abs(np.diff(pixels, axis=0)) > ONE_CLASS.max_overlay_noise, 0)
    is_ticking = step_counts > ONE_CLASS.min_overlay_change_fraction * len(pixels)
    band_height = round(ONE_CLASS.overlay_height_fraction * len(is_ticking))
    is_ticking[band_height:-band_height] = False
    return maximum_filter(is_ticking, ONE_CLASS.overlay_size_pixels)

"""Identifying cameras by the background of their grayscale thumbnails.

`thumbnails` is always a (snippets, height, width) array.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vadflow.core.tracks import Array

# Two signatures belong to the same camera if their cosine similarity exceeds this.
SAME_CAMERA_MIN_SIMILARITY = 0.45
CUT_MAX_SIMILARITY = 0.3
MAX_STATIC_INTENSITY_CHANGE = 2
MIN_SHOT_SNIPPETS = 20  # A shorter change of background is an event, not another camera.
MAX_BACKGROUND_SAMPLES = 200
BLOCK_SNIPPETS = 1024
LOG_INTENSITY_OFFSET = 4
GRADIENT_SATURATION = 0.1
THUMBNAIL_SHAPE = 24, 32  # The height and width behind the signatures in saved models.
MAX_SHIFT_PIXELS = 2  # Of a thumbnail, which is 15 of 240 pixels across.


def compute_background_signature(thumbnails: Array) -> Array:
    """Return a unit vector of the median image's edges, robust to lighting and moving objects."""
    stride = math.ceil(len(thumbnails) / MAX_BACKGROUND_SAMPLES)
    background = np.median(thumbnails[::stride], 0)
    return _compute_edge_vectors(background[None])[0]


def compute_view_similarity(signature: Array, other_signature: Array) -> float:
    """Return the highest cosine similarity of two signatures over small shifts of the view."""
    return float(compute_view_similarities(signature, other_signature[None])[0])


def compute_view_similarities(signature: Array, other_signatures: Array) -> Array:
    """Return `compute_view_similarity` for each row of `other_signatures`.

    At each shift, only the area that both views show is compared.
    """
    indices = _build_shifted_indices()
    is_overlap = indices >= 0
    shifted = np.where(is_overlap, signature[indices], 0)
    other_norms = np.sqrt(np.square(other_signatures) @ is_overlap.T.astype(np.float32))
    norms = other_norms * np.linalg.norm(shifted, axis=1)
    return (other_signatures @ shifted.T / norms).max(1)


def cluster_camera_signatures(
    signatures: Sequence[Array], known_signatures: Sequence[Array] = ()
) -> list[int]:
    """Return a cluster index per signature, assigning each greedily to the nearest centroid.

    An index below `len(known_signatures)` refers to that known camera.
    """
    dimension = len(signatures[0]) if signatures else 0
    cluster_sums = np.array(known_signatures, np.float32).reshape(len(known_signatures), dimension)
    cluster_indices = []
    for signature in signatures:
        similarities = cluster_sums @ signature / np.linalg.norm(cluster_sums, axis=1)
        if similarities.max(initial=0) > SAME_CAMERA_MIN_SIMILARITY:
            cluster_index = int(similarities.argmax())
            cluster_sums[cluster_index] += signature
        else:
            cluster_index = len(cluster_sums)
            cluster_sums = np.concatenate([cluster_sums, signature[None]])
        cluster_indices.append(cluster_index)
    return cluster_indices


def detect_shots(thumbnails: Array) -> list[tuple[int, int]]:
    """Return the half-open snippet ranges between cuts, as in concatenated recordings.

    A cut is an abrupt change of background that persists for `MIN_SHOT_SNIPPETS`.
    """
    shot_starts = [0]
    for candidate in _find_cut_candidates(thumbnails):
        if shot_starts[-1] + MIN_SHOT_SNIPPETS <= candidate <= len(thumbnails) - MIN_SHOT_SNIPPETS:
            before = thumbnails[candidate - MIN_SHOT_SNIPPETS : candidate]
            after = thumbnails[candidate : candidate + MIN_SHOT_SNIPPETS]
            if _is_persistent_cut(before, after):
                shot_starts.append(candidate)
    return list(pairwise([*shot_starts, len(thumbnails)]))


@cache
def _build_shifted_indices() -> Array:
    """Return, per shift, the signature index that moves to each index, or -1 outside the view."""
    height, width = THUMBNAIL_SHAPE
    vertical = np.arange((height - 1) * width).reshape(height - 1, width)
    horizontal = vertical.size + np.arange(height * (width - 1)).reshape(height, width - 1)
    shifted_planes = [
        sliding_window_view(
            np.pad(plane, MAX_SHIFT_PIXELS, constant_values=-1), plane.shape
        ).reshape(-1, plane.size)
        for plane in (vertical, horizontal)
    ]
    constant = np.full((len(shifted_planes[0]), 1), vertical.size + horizontal.size)
    return np.concatenate([*shifted_planes, constant], 1)


def _is_persistent_cut(before: Array, after: Array) -> bool:
    """Return whether the backgrounds differ, and each matches its thumbnail next to the cut."""
    signature_before = compute_background_signature(before)
    signature_after = compute_background_signature(after)
    stability_before = _compute_edge_vectors(before[-1:])[0] @ signature_before
    stability_after = _compute_edge_vectors(after[:1])[0] @ signature_after
    return bool(
        signature_before @ signature_after < CUT_MAX_SIMILARITY
        and min(stability_after, stability_before) > SAME_CAMERA_MIN_SIMILARITY
    )


def _find_cut_candidates(thumbnails: Array) -> Iterator[int]:
    """Yield the index of each snippet whose edges are dissimilar to the previous snippet's."""
    for block_start in range(0, len(thumbnails) - 1, BLOCK_SNIPPETS):
        block = thumbnails[block_start : block_start + BLOCK_SNIPPETS + 1]
        # Most snippets are static, so edges are computed only where the intensity changes.
        max_changes = np.abs(np.diff(block.astype(np.int16), axis=0)).max((1, 2))
        pair_starts = np.flatnonzero(max_changes > MAX_STATIC_INTENSITY_CHANGE)
        if not len(pair_starts):
            continue
        needed_indices = np.union1d(pair_starts, pair_starts + 1)
        edge_vectors = _compute_edge_vectors(block[needed_indices])
        similarities = np.vecdot(edge_vectors[1:], edge_vectors[:-1])
        pair_similarities = similarities[np.searchsorted(needed_indices, pair_starts)]
        yield from (block_start + 1 + pair_starts[pair_similarities < CUT_MAX_SIMILARITY]).tolist()


def _compute_edge_vectors(images: Array) -> Array:
    """Return one unit vector of log-intensity gradients per image.

    The gradients saturate, because black borders would otherwise make all cameras similar.
    """
    image_count = len(images)
    log_intensities = np.log(images.astype(np.float32) + LOG_INTENSITY_OFFSET)
    gradients = [np.diff(log_intensities, axis=axis).reshape(image_count, -1) for axis in (1, 2)]
    saturated_gradients = np.tanh(np.concatenate(gradients, 1) / GRADIENT_SATURATION)
    # The constant component gives uniform images a direction, so that they match each other.
    vectors = np.concatenate([saturated_gradients, np.ones((image_count, 1), np.float32)], 1)
    # `l2_normalize` sums in a different order, which would change the stored signatures.
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

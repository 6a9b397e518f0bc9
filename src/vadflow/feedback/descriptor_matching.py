"""Deciding whether two events show the same kind of thing in the same part of one camera's view."""

from collections.abc import Callable, Sequence

import numpy as np

from vadflow.core.tracks import Array
from vadflow.core.vectors import l2_normalize
from vadflow.encoders.protocol import PATCHES_OUTPUT, THUMBNAIL_OUTPUT
from vadflow.feedback.descriptors import EMBEDDING_RESIDUAL
from vadflow.feedback.object_features import compute_category_conflicts
from vadflow.store.records import EventDescriptor

# Cosine similarities of the residuals of the whole event, of its peak, and of plain embeddings.
MIN_EVENT_SIMILARITY = 0.68
MIN_PEAK_SIMILARITY = 0.45
MIN_EMBEDDING_SIMILARITY = 0.96
MIN_BOX_OVERLAP = 0.3  # The fraction of the new event's box that the known one must cover.


def match_descriptors(new: Sequence[EventDescriptor], known: Sequence[EventDescriptor]) -> Array:
    """Return a (new, known) boolean matrix that is true where two descriptors match."""

    def compare_residuals(name: str) -> Array:
        return _compute_similarities(
            new, known, lambda descriptor: descriptor.background_residuals.get(name), 2
        )

    same_camera = _compute_string_equality_matrix(new, known, lambda descriptor: descriptor.camera)
    same_encoder = _compute_string_equality_matrix(
        new, known, lambda descriptor: descriptor.encoder_id
    )
    patch_similarities = compare_residuals(PATCHES_OUTPUT)
    local_similarities = np.where(
        np.isnan(patch_similarities) | ~same_encoder,
        compare_residuals(THUMBNAIL_OUTPUT),
        patch_similarities,
    )
    global_similarities = np.where(same_encoder, compare_residuals(EMBEDDING_RESIDUAL), np.nan)
    event_similarities, peak_similarities = np.where(
        np.isnan(global_similarities),
        local_similarities,
        (global_similarities + local_similarities) / 2,
    )
    residuals_match = (
        (event_similarities > MIN_EVENT_SIMILARITY)
        & (peak_similarities > MIN_PEAK_SIMILARITY)
        & _compute_box_overlap_mask(new, known)
    )

    # An event that fills its video, such as a poster that looks like a fire, has no residuals.
    (embedding_similarities,) = _compute_similarities(
        new, known, lambda descriptor: l2_normalize(descriptor.embedding)[None], 1
    )
    embeddings_match = same_encoder & (embedding_similarities > MIN_EMBEDDING_SIMILARITY)
    is_match = np.where(np.isnan(event_similarities), embeddings_match, residuals_match)
    # A verdict on an animal says nothing about a person who takes the same path.
    has_conflict = compute_category_conflicts(
        [descriptor.object_features for descriptor in new],
        [descriptor.object_features for descriptor in known],
    )
    return same_camera & is_match & ~has_conflict


def _compute_string_equality_matrix(
    new: Sequence[EventDescriptor],
    known: Sequence[EventDescriptor],
    get_string: Callable[[EventDescriptor], str],
) -> Array:
    strings = [get_string(descriptor) for descriptor in (*new, *known)]
    codes = np.unique(strings, return_inverse=True)[1]
    return codes[: len(new), None] == codes[len(new) :]


def _compute_similarities(
    new: Sequence[EventDescriptor],
    known: Sequence[EventDescriptor],
    get_vectors: Callable[[EventDescriptor], Array | None],
    vector_count: int,
) -> Array:
    """Return the (vector_count, new, known) dot products with each known descriptor's first vector.

    An entry is NaN where a descriptor has no such vectors, or where their dimensions differ.
    """
    new_vectors = [get_vectors(descriptor) for descriptor in new]
    known_vectors = [get_vectors(descriptor) for descriptor in known]
    new_dims, known_dims = _get_dimensions(new_vectors), _get_dimensions(known_vectors)
    similarities = np.full((vector_count, len(new), len(known)), np.nan, np.float32)
    for dim in (set(new_dims) & set(known_dims)) - {0}:
        rows, columns = np.flatnonzero(new_dims == dim), np.flatnonzero(known_dims == dim)
        left = np.array([new_vectors[row] for row in rows], np.float32).swapaxes(0, 1)
        right = np.array([known_vectors[column] for column in columns], np.float32)[:, 0]
        similarities[:, rows[:, None], columns] = left @ right.T
    return similarities


def _get_dimensions(arrays: Sequence[Array | None]) -> Array:
    return np.array([0 if array is None else array.shape[1] for array in arrays])


def _compute_box_overlap_mask(
    new: Sequence[EventDescriptor], known: Sequence[EventDescriptor]
) -> Array:
    new_boxes = np.array([descriptor.normalized_box for descriptor in new])[:, None]
    known_boxes = np.array([descriptor.normalized_box for descriptor in known])
    top_left = np.maximum(new_boxes[..., :2], known_boxes[:, :2])
    bottom_right = np.minimum(new_boxes[..., 2:], known_boxes[:, 2:])
    intersections = np.maximum(bottom_right - top_left, 0).prod(2)
    return intersections >= MIN_BOX_OVERLAP * (new_boxes[..., 2:] - new_boxes[..., :2]).prod(2)

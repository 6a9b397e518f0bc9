"""Computing an `EventDescriptor` from a video's features."""

import math

import numpy as np

from vadflow.core.events import Event
from vadflow.core.tracks import Array, Track
from vadflow.core.vectors import l2_normalize
from vadflow.encoders.protocol import PATCH_GRID_SIZE, PATCHES_OUTPUT, THUMBNAIL_OUTPUT
from vadflow.events.localization import BACKGROUND_CONTEXT_SNIPPETS
from vadflow.feedback.object_features import describe_event_objects
from vadflow.methods.interface import Footage
from vadflow.store.records import EventDescriptor

EMBEDDING_RESIDUAL = "vector"  # A stored key of `background_residuals`, like the output names.
MIN_CONTEXT_SNIPPETS = 4
MAX_SAMPLED_SNIPPETS = 12
FULL_FRAME_BOX = 0.0, 0.0, 1.0, 1.0


def compute_smoothed_embeddings(features: Array, snippets: Array) -> Array:
    """Return the unit embeddings of `snippets`, each averaged with its two neighbors."""
    neighborhoods = np.clip(np.asarray(snippets)[:, None] + [-1, 0, 1], 0, len(features) - 1)
    return l2_normalize(features[neighborhoods]).mean(1)


def compute_event_descriptor(
    event: Event, track: Track, footage: Footage, encoder_id: str
) -> EventDescriptor:
    """Describe `event`. `footage` must have thumbnails; embeddings and patches are optional."""
    timeline = footage.timeline
    start, stop = timeline.find_snippet_range(event.start, event.end)
    peak = min(int(np.searchsorted(timeline.edges, event.frame, "right")) - 1, len(timeline) - 1)
    snippets = np.r_[peak, _subsample_snippets(np.arange(start, stop))]
    context_start = max(start - BACKGROUND_CONTEXT_SNIPPETS, 0)
    context_stop = min(stop + BACKGROUND_CONTEXT_SNIPPETS, len(timeline))
    context = _subsample_snippets(np.r_[context_start:start, stop:context_stop])
    boxes = _get_normalized_boxes(event, track, footage, snippets)

    pooled_residuals = {}
    if len(context) >= MIN_CONTEXT_SNIPPETS:
        for name, residuals in _compute_residuals(footage, snippets, context, boxes).items():
            event_residual, peak_residual = l2_normalize(residuals).mean(0), residuals[0]
            pooled_residuals[name] = l2_normalize(np.stack([event_residual, peak_residual]))
    event_boxes = _get_normalized_boxes(event, track, footage, np.arange(start, stop))
    objects = describe_event_objects(footage, start, stop, peak, event_boxes)
    return EventDescriptor(
        event.camera,
        encoder_id,
        embedding=compute_smoothed_embeddings(footage.features, np.array([peak]))[0],
        background_residuals=pooled_residuals,
        normalized_box=(*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()),
        object_features=objects.in_box,
        peak_object_features=objects.at_peak,
    )


def _compute_residuals(
    footage: Footage, snippets: Array, context: Array, boxes: Array
) -> dict[str, Array]:
    """Return, for each output, how each of `snippets` differs from the median of `context`."""
    thumbnails = _subtract_median_grid(footage.outputs[THUMBNAIL_OUTPUT], snippets, context)
    count, height, width = thumbnails.shape
    downscaled = thumbnails.reshape(count, height // 2, 2, width // 2, 2).mean((2, 4))
    intensities = downscaled.reshape(count, -1)
    # Subtracting the median removes a global change of brightness.
    residuals = {THUMBNAIL_OUTPUT: intensities - np.median(intensities, 1, keepdims=True)}
    if footage.features.size:
        background = np.median(l2_normalize(footage.features[context]), 0)
        residuals[EMBEDDING_RESIDUAL] = l2_normalize(footage.features[snippets]) - background
    if PATCHES_OUTPUT in footage.outputs:
        grids = _subtract_median_grid(footage.outputs[PATCHES_OUTPUT], snippets, context)
        pooled = [_pool_patches_in_box(grid, box) for grid, box in zip(grids, boxes, strict=True)]
        residuals[PATCHES_OUTPUT] = np.array(pooled)
    return residuals


def _subsample_snippets(snippets: Array) -> Array:
    step = max(math.ceil(len(snippets) / MAX_SAMPLED_SNIPPETS), 1)
    return snippets[::step]


def _subtract_median_grid(grids: Array, snippets: Array, context: Array) -> Array:
    def read_grids(indices: Array) -> Array:
        # The grids are on disk, and support only slicing.
        slices = [np.asarray(grids[index : index + 1]) for index in indices]
        return np.concatenate(slices).astype(np.float32)

    return read_grids(snippets) - np.sort(read_grids(context), 0)[len(context) // 2]


def _get_normalized_boxes(event: Event, track: Track, footage: Footage, snippets: Array) -> Array:
    """Return the box of each snippet in fractions of the frame. The event's box is the default."""
    if footage.index is None or event.box is None:
        return np.tile(FULL_FRAME_BOX, (len(snippets), 1))
    boxes = np.tile(event.box, (len(snippets), 1))
    if track.boxes is not None and len(track.boxes) == len(footage.timeline):
        boxes = np.where(np.isnan(track.boxes[snippets]), boxes, track.boxes[snippets])
    width, height = footage.index.width, footage.index.height
    return boxes / [width, height, width, height]


def _pool_patches_in_box(grid: Array, box: Array) -> Array:
    """Sum the patch residuals inside `box`, weighted by the fourth power of their magnitude."""
    left, top = np.minimum(box[:2] * PATCH_GRID_SIZE, PATCH_GRID_SIZE - 1).astype(int)
    right, bottom = np.ceil(box[2:] * PATCH_GRID_SIZE + 1e-3).astype(int)
    patches = grid[top:bottom, left:right].reshape(-1, grid.shape[-1])
    return np.square(np.square(patches).mean(1)) @ patches

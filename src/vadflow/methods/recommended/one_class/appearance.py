"""A bounded memory bank of normal patch features for each grid cell, as in PatchCore.

In array shapes, G is `PATCH_GRID_SIZE`.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from vadflow.core.memoization import hash_array
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import PATCH_GRID_SIZE, PATCH_QUANTIZATION_STEP
from vadflow.methods.one_class_constants import ONE_CLASS

# Large enough that an excluded patch is never the nearest neighbor.
EXCLUDED_PATCH_PENALTY = 1e12
MAX_RECENT_SNIPPETS = 512


@dataclass(frozen=True)
class MemoryBank:
    """The normal patches of one camera.

    Attributes:
        patches: (G, G, samples, width), quantized.
        background: (G, G, width), each cell's median patch. It always counts as normal, and may
            be missing from `patches`.
        fold_indices: (G, G, samples), the fold from which each patch was sampled.
    """

    patches: Array
    background: Array
    fold_indices: Array
    _recent_distances: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    def compute_distances(self, patches: Array, excluded_folds: Array | None = None) -> Array:
        """Return the mean squared distance from each patch to its nearest normal patch nearby.

        `patches` is (snippets, G, G, width), and the result is (snippets, G, G). Stored patches
        from the folds in the mask `excluded_folds` are ignored.
        """
        # In static video most snippets are duplicates, and a watch scores each one several times.
        keys = list(map(hash_array, patches))
        known = self._recent_distances if excluded_folds is None else {}
        new_indices = {key: index for index, key in enumerate(keys) if key not in known}
        if new_indices:
            queries = patches[list(new_indices.values())].astype(np.float32)
            new_distances = self._compute_distances(queries, excluded_folds)
            known.update(zip(new_indices, new_distances, strict=True))
        distances = np.stack([known[key] for key in keys])
        for key in list(known)[:-MAX_RECENT_SNIPPETS]:
            del known[key]
        return distances

    def _compute_distances(self, queries: Array, excluded_folds: Array | None) -> Array:
        # BLAS threads spin at each of the many small products while another program uses a core.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            nearest_distances = self._compute_min_squared_distances(queries, excluded_folds)
        squared_distances = np.minimum(
            nearest_distances, compute_squared_norms(queries - self.background)
        )
        distances = squared_distances * PATCH_QUANTIZATION_STEP**2 / queries.shape[-1]
        return np.minimum(distances, ONE_CLASS.max_patch_distance)

    def _compute_min_squared_distances(self, queries: Array, excluded_folds: Array | None) -> Array:
        """Return each query's squared distance to the nearest stored patch in its neighborhood.

        This maximizes q·p - |p|² / 2 over patches p, which takes one matrix product per cell.
        """
        radius = ONE_CLASS.neighborhood_radius_cells
        max_affinities = np.empty(queries.shape[:3], np.float32)
        for y in range(PATCH_GRID_SIZE):
            rows = slice(max(y - radius, 0), y + radius + 1)
            # With the columns on the first axis, each cell's neighborhood is contiguous in memory.
            candidates = self.patches[rows].swapaxes(0, 1).astype(np.float32, order="C")
            penalties = compute_squared_norms(candidates) / 2
            if excluded_folds is not None:
                is_excluded = excluded_folds[self.fold_indices[rows].swapaxes(0, 1)]
                penalties[is_excluded] = EXCLUDED_PATCH_PENALTY
            for x in range(PATCH_GRID_SIZE):
                columns = slice(max(x - radius, 0), x + radius + 1)
                neighbors = candidates[columns].reshape(-1, candidates.shape[-1])
                affinities = queries[:, y, x] @ neighbors.T
                affinities -= penalties[columns].ravel()
                max_affinities[:, y, x] = affinities.max(1)
        return compute_squared_norms(queries) - 2 * max_affinities


class PatchReservoirSampler:
    """Samples each cell's patches from a stream, weighted by squared distance from `background`.

    A uniform sample would consist almost entirely of background.
    """

    def __init__(self, background: Array) -> None:
        empty_shape = (PATCH_GRID_SIZE, PATCH_GRID_SIZE, 0)
        self._background = background
        self._rng = np.random.default_rng(0)
        self._patches = np.empty((*empty_shape, background.shape[-1]), np.int8)
        self._fold_indices = np.empty(empty_shape, np.int16)
        self._sampling_keys = np.empty(empty_shape)

    def add_patches(self, patches: Array, fold_index: int) -> None:
        """Update the reservoir with `patches` (snippets, G, G, width) from one fold."""
        residuals = patches - self._background
        weights = np.einsum("n...i,n...i->...n", residuals, residuals) + 1
        # The smallest exponential keys form a weighted sample without replacement.
        keys = np.concatenate([self._sampling_keys, self._rng.exponential(1 / weights)], 2)
        y, x, _ = np.ogrid[:PATCH_GRID_SIZE, :PATCH_GRID_SIZE, :1]
        selection = (y, x, np.argsort(keys, 2)[..., : ONE_CLASS.patches_per_cell])
        new_fold_indices = np.full(weights.shape, fold_index, np.int16)
        self._sampling_keys = keys[selection]
        self._fold_indices = np.concatenate([self._fold_indices, new_fold_indices], 2)[selection]
        self._patches = np.concatenate([self._patches, np.moveaxis(patches, 0, 2)], 2)[selection]

    def build_memory_bank(self) -> MemoryBank:
        return MemoryBank(self._patches, self._background, self._fold_indices)


def compute_squared_norms(vectors: Array) -> Array:
    """Return the squared L2 norms along the last axis."""
    return np.einsum("...i,...i", vectors, vectors)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return one instance, because creating it inspects every loaded library."""
    return ThreadpoolController()

"""The patch memory bank and its reservoir sampler."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from vadflow.methods.recommended.one_class.appearance import MemoryBank, PatchReservoirSampler


def test_memory_bank_distances_match_brute_force_search():
    rng = np.random.default_rng(0)
    stored_patches = rng.integers(-20, 20, (14, 14, 6, 64), np.int8)
    queries = rng.integers(-20, 20, (3, 14, 14, 64), np.int8)
    fold_indices = rng.integers(3, size=(14, 14, 6))
    background = stored_patches[:, :, 0].astype(np.float32)
    memory_bank = MemoryBank(stored_patches, background, fold_indices)

    distances = memory_bank.compute_distances(queries, np.array([False, True, False]))

    for snippet, y, x in np.ndindex(3, 14, 14):
        neighborhood = np.s_[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        neighbors = stored_patches[neighborhood][fold_indices[neighborhood] != 1]
        candidates = np.vstack([neighbors, background[y, x]]).astype(float)
        expected = (((candidates - queries[snippet, y, x]) / 25) ** 2).mean(1).min()
        assert distances[snippet, y, x] == pytest.approx(expected, abs=1e-4)


def test_memory_bank_distance_is_zero_for_background_evicted_from_reservoir():
    rng = np.random.default_rng(0)
    background = rng.integers(-40, 40, (1, 14, 14, 64), np.int8)
    sampler = PatchReservoirSampler(background[0].astype(np.float32))
    sampler.add_patches(background.repeat(400, 0), fold_index=0)
    sampler.add_patches(rng.integers(-40, 40, (300, 14, 14, 64), np.int8), fold_index=1)
    memory_bank = sampler.build_memory_bank()
    assert (memory_bank.fold_indices == 0).mean() < 0.01
    assert memory_bank.compute_distances(background).max() == pytest.approx(0, abs=1e-4)


def test_nearest_patch_search_uses_one_blas_thread(monkeypatch):
    thread_counts, search = [], MemoryBank._compute_min_squared_distances

    def record_thread_counts(*arguments):
        pools = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
        thread_counts.append(min(pool["num_threads"] for pool in pools))
        return search(*arguments)

    monkeypatch.setattr(MemoryBank, "_compute_min_squared_distances", record_thread_counts)
    patches = np.zeros((14, 14, 1, 4), np.int8)
    memory_bank = MemoryBank(patches, patches[:, :, 0], np.zeros((14, 14, 1), int))
    with threadpool_limits(2, "blas"):
        memory_bank.compute_distances(np.ones((1, 14, 14, 4), np.int8))
    assert thread_counts == [1]

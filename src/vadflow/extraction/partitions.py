"""Splitting a video's uncached snippets into partitions, so that all cores decode a long file."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vadflow.core.tracks import Timeline
from vadflow.extraction.recipe import Recipe
from vadflow.storage.feature_cache import read_cache_entry
from vadflow.video.index import VideoIndex
from vadflow.video.index_cache import find_cached_prefix_indexes

TARGET_PARTITION_COUNT = 16
MIN_PARTITION_SECONDS = 60
MAX_PARTITION_SECONDS = 1800


def find_partition_keyframes(index: VideoIndex, start_frame: int) -> list[int]:
    """Return the keyframes at which the frames from `start_frame` onward are split.

    They depend only on the video, not on the core count, so features are equal on all machines.
    """
    partition_seconds = np.clip(
        index.duration / TARGET_PARTITION_COUNT, MIN_PARTITION_SECONDS, MAX_PARTITION_SECONDS
    )
    keyframe_times = index.frame_times[index.keyframe_indices]
    offset_seconds = keyframe_times - index.frame_times[start_frame]
    # The last partition must have at least half the target duration.
    max_keyframe_time = index.frame_times[-1] - partition_seconds / 2
    is_eligible = (offset_seconds >= partition_seconds) & (keyframe_times < max_keyframe_time)
    partition_numbers = offset_seconds[is_eligible] // partition_seconds
    _, first_occurrences = np.unique(partition_numbers, return_index=True)
    return index.keyframe_indices[is_eligible][first_occurrences].tolist()


def compute_partition_ranges(
    snippets: Timeline, start_snippet: int, keyframes: Sequence[int]
) -> list[tuple[int, int]]:
    """Return the half-open, possibly empty snippet ranges that `keyframes` delimit."""
    boundaries = np.maximum(np.searchsorted(snippets.edges[:-1], keyframes), start_snippet).tolist()
    return list(pairwise([start_snippet, *boundaries, len(snippets)]))


def find_cached_prefix(index: VideoIndex, recipes: Sequence[Recipe]) -> tuple[int, str]:
    """Return the frame count and cache key of an encoded prefix of a file that has since grown.

    Returns (0, "") if no prefix is cached for all `recipes`.
    """
    for prefix_index, frame_count in find_cached_prefix_indexes(index):
        if all(read_cache_entry(recipe.id, prefix_index.cache_key) for recipe in recipes):
            return frame_count, prefix_index.cache_key
    return 0, ""

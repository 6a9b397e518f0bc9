"""A bounded, weighted sample of one camera's features, which the history stores.

Time here is the seconds of video that the baseline has observed. It is divided into blocks, which
are sampled whole. The sample therefore depends neither on where files were cut nor on restarts.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from vadflow.core.tracks import Array, Timeline
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.methods.interface import Footage
from vadflow.store.baselines import BaselineRepository
from vadflow.store.records import BaselineSegment
from vadflow.store.serialization import deserialize_footage, serialize_footage

BLOCK_SECONDS = 60
MAX_BLOCKS = 60  # Besides the latest block, which is always kept.
MIN_BLOCK_WEIGHT = 0.1  # The weight of a still image, in gray levels of change per snippet.
WEIGHT_HALF_LIFE_SECONDS = 2 * 24 * 3600
# A snippet belongs to the block or interval that holds the time this long after its start.
BOUNDARY_TOLERANCE_SECONDS = 0.25


def compute_observation_times(timeline: Timeline, start: int, start_seconds: float) -> Array:
    """Return the N + 1 snippet edges without gaps, such that snippet `start` is at that time."""
    edges = np.r_[0, timeline.snippet_durations.cumsum()]
    return start_seconds + (edges - edges[start])


class BaselineSample:
    """The stored sample, with the changes that `save` has not yet written."""

    def __init__(self, repository: BaselineRepository, baseline_id: str) -> None:
        self._repository, self._baseline_id = repository, baseline_id
        self._block_activities = repository.get_block_activities(baseline_id)
        self._new_segments: list[BaselineSegment] = []
        self._removed_blocks: list[int] = []

    def add_footage(self, footage: Footage, start: int, stop: int, start_seconds: float) -> None:
        """Offer the snippets [`start`, `stop`), the first of which is at `start_seconds`."""
        timeline = footage.timeline
        times = compute_observation_times(timeline, start, start_seconds)
        blocks = ((times[:-1] + BOUNDARY_TOLERANCE_SECONDS) // BLOCK_SECONDS).astype(int)
        range_starts = {first for first, _ in timeline.get_contiguous_ranges()}
        block_starts = (np.flatnonzero(np.diff(blocks)) + 1).tolist()
        edges = sorted(
            edge for edge in {start, stop, *range_starts, *block_starts} if start <= edge <= stop
        )
        for first, last in pairwise(edges):
            segment = BaselineSegment(
                start_seconds=float(times[first]),
                block=int(blocks[first]),
                activity=_measure_activity(footage, first, last),
                is_continuation=first not in range_starts,
                data=serialize_footage(footage.slice_snippets(first, last)),
            )
            self._add_segment_and_prune(segment)

    def load_footage(self, scene: str, stop_seconds: float = math.inf) -> list[Footage]:
        """Return the contiguous runs of the segments that start before `stop_seconds`."""
        runs: list[list[Footage]] = []
        previous_block = None
        for segment in [*self._repository.get_segments(self._baseline_id), *self._new_segments]:
            if segment.block not in self._block_activities or segment.start_seconds >= stop_seconds:
                continue
            is_adjacent = previous_block in (segment.block, segment.block - 1)
            if not (segment.is_continuation and is_adjacent):
                runs.append([])
            runs[-1].append(deserialize_footage(segment.data))
            previous_block = segment.block
        return [replace(Footage.concatenate(run), scene=scene) for run in runs]

    def save(self) -> None:
        self._repository.remove_blocks(self._baseline_id, self._removed_blocks)
        self._repository.add_segments(self._baseline_id, self._new_segments)
        self._new_segments, self._removed_blocks = [], []

    def _add_segment_and_prune(self, segment: BaselineSegment) -> None:
        activities = self._block_activities
        activities[segment.block] = activities.get(segment.block, 0) + segment.activity
        self._new_segments.append(segment)
        complete_blocks = [block for block in activities if block != segment.block]
        if len(complete_blocks) > MAX_BLOCKS:
            removed = max(complete_blocks, key=lambda block: _compute_key(block, activities[block]))
            del activities[removed]
            self._removed_blocks.append(removed)
            self._new_segments = [item for item in self._new_segments if item.block != removed]


def _measure_activity(footage: Footage, start: int, stop: int) -> float:
    """Return the change from each snippet's thumbnail to the next, integrated over time."""
    start = max(start - 1, 0)
    thumbnails = np.asarray(footage.outputs[THUMBNAIL_OUTPUT][start:stop]).astype(np.float32)
    changes = np.diff(thumbnails, axis=0).std((1, 2))
    return float(changes @ footage.timeline.snippet_durations[start + 1 : stop])


def _compute_key(block: int, activity: float) -> float:
    """Return a random key. The lowest keys are a weighted sample without replacement.

    Later blocks get exponentially more weight, which is equivalent to decaying the earlier ones.
    """
    weight = MIN_BLOCK_WEIGHT + activity / BLOCK_SECONDS
    recency = block * BLOCK_SECONDS / WEIGHT_HALF_LIFE_SECONDS
    return math.log2(np.random.default_rng(block).exponential() / weight) - recency

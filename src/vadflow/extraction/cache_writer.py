"""Running encoders over videos, and committing each cache entry as soon as it is complete."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from vadflow.core.errors import VadflowError
from vadflow.encoders.protocol import Encoder, FrameSampler
from vadflow.extraction.decode_pass import DecodeTask, EncodedChunk, decode_and_encode_videos
from vadflow.extraction.partitions import (
    compute_partition_ranges,
    find_cached_prefix,
    find_partition_keyframes,
)
from vadflow.extraction.recipe import Recipe
from vadflow.runtime.progress import create_progress_bar
from vadflow.runtime.workers import TaskFinished
from vadflow.storage.feature_cache import CacheEntryWriter, read_cache_entry
from vadflow.video.index import VideoIndex

COPY_BLOCK_SNIPPETS = 1024

# Each video, with the recipes whose features are not cached for it.
MissingFeatures = list[tuple[VideoIndex, list[Recipe]]]


class _VideoFeatureWriter:
    """Writes one encoder's outputs for one video, as one cache entry per recipe.

    The first `prefix_snippet_count` snippets are copied from the entries of `prefix_cache_key`.
    """

    def __init__(
        self,
        cache_key: str,
        recipes: Sequence[Recipe],
        snippet_count: int,
        prefix_cache_key: str,
        prefix_snippet_count: int,
    ) -> None:
        self.cache_key = cache_key
        self.pending_partition_count = 0
        self._recipes = recipes
        self._snippet_count = snippet_count
        self._prefix_cache_key = prefix_cache_key
        self._prefix_snippet_count = prefix_snippet_count
        self._entry_writers: dict[str, CacheEntryWriter] = {}
        self._is_damaged = False
        self._has_failed = False

    def write_chunk(self, start_snippet: int, chunk: EncodedChunk) -> int:
        """Write `chunk` at `start_snippet` in each entry, and return its number of snippets."""
        self._is_damaged |= chunk.is_damaged
        for recipe in self._recipes:
            recipe_id = recipe.id
            if recipe_id not in self._entry_writers:
                self._entry_writers[recipe_id] = CacheEntryWriter(
                    recipe_id, self.cache_key, self._snippet_count
                )
                self._copy_cached_prefix(recipe_id)
            features = chunk.outputs[recipe.output]
            self._entry_writers[recipe_id].write_features(start_snippet, features)
        return len(features)

    def finish_partition(self, has_failed: bool) -> None:
        """Record a finished partition. After the last, commit the entries unless any has failed."""
        self.pending_partition_count -= 1
        self._has_failed |= has_failed
        if self.pending_partition_count:
            return
        if not self._has_failed:
            for entry_writer in self._entry_writers.values():
                entry_writer.commit(self._is_damaged)
        self.close()

    def close(self) -> None:
        while self._entry_writers:
            _, entry_writer = self._entry_writers.popitem()
            entry_writer.close()

    def _copy_cached_prefix(self, recipe_id: str) -> None:
        if not self._prefix_snippet_count:
            return
        prefix_entry = read_cache_entry(recipe_id, self._prefix_cache_key)
        if not prefix_entry:
            raise VadflowError(
                f"The {recipe_id} features were evicted from the cache while in use. Run again."
            )
        self._is_damaged |= prefix_entry.is_damaged
        for start in range(0, self._prefix_snippet_count, COPY_BLOCK_SNIPPETS):
            stop = min(start + COPY_BLOCK_SNIPPETS, self._prefix_snippet_count)
            features = np.asarray(prefix_entry.features[start:stop])
            self._entry_writers[recipe_id].write_features(start, features)


@dataclass
class _Partition:
    """The snippets that one worker decodes for one encoder. `next_snippet` is written next."""

    sampler: FrameSampler
    writer: _VideoFeatureWriter
    next_snippet: int
    stop_snippet: int


def populate_cache(
    missing: MissingFeatures, encoders: dict[str, Encoder], threads: int | None = None
) -> dict[str, str]:
    """Encode and cache `missing`, and return an error message by cache key for each failed video.

    `encoders` is keyed by `Recipe.encoder_pass_id`. All recipes must agree on `skips_static_gops`.
    """
    if not missing:
        return {}
    tasks: list[DecodeTask] = []
    partitions: dict[tuple[int, int], _Partition] = {}  # By task index and encoder index.
    for index, recipes in missing:
        for task_partitions in _plan_video_tasks(index, recipes, encoders):
            samplers = {}
            for encoder_index, partition in task_partitions.items():
                partitions[len(tasks), encoder_index] = partition
                samplers[encoder_index] = partition.sampler
            tasks.append((index, samplers))
    _, first_recipes = missing[0]
    results = decode_and_encode_videos(
        tasks, list(encoders.values()), threads, first_recipes[0].skips_static_gops
    )
    return _write_results(results, partitions)


def _plan_video_tasks(
    index: VideoIndex, recipes: list[Recipe], encoders: dict[str, Encoder]
) -> list[dict[int, _Partition]]:
    """Split a video's uncached snippets into tasks, each with its partitions by encoder index."""
    prefix_frame_count, prefix_cache_key = find_cached_prefix(index, recipes)
    keyframes = find_partition_keyframes(index, prefix_frame_count)
    tasks: dict[int, dict[int, _Partition]] = defaultdict(dict)
    for encoder_index, (pass_id, encoder) in enumerate(encoders.items()):
        encoder_recipes = [recipe for recipe in recipes if recipe.encoder_pass_id == pass_id]
        if not encoder_recipes:
            continue
        snippets = encoder_recipes[0].build_sampling_timeline(index)
        # The prefix's last snippet may have grown, so it is encoded again.
        prefix_snippet_count = max(int(np.searchsorted(snippets.edges, prefix_frame_count)) - 1, 0)
        writer = _VideoFeatureWriter(
            index.cache_key, encoder_recipes, len(snippets), prefix_cache_key, prefix_snippet_count
        )
        snippet_ranges = compute_partition_ranges(snippets, prefix_snippet_count, keyframes)
        for partition_index, (start, stop) in enumerate(snippet_ranges):
            if start < stop:
                sampler = encoder.create_sampler(index, snippets.slice_snippets(start, stop))
                tasks[partition_index][encoder_index] = _Partition(sampler, writer, start, stop)
                writer.pending_partition_count += 1
    return [tasks[partition_index] for partition_index in sorted(tasks)]


def _write_results(
    results: Iterator[tuple[int, int, EncodedChunk | TaskFinished]],
    partitions: dict[tuple[int, int], _Partition],
) -> dict[str, str]:
    """Write each result to its partition's entries, and return the error messages by cache key."""
    errors: dict[str, str] = {}
    snippet_count = sum(
        partition.stop_snippet - partition.next_snippet for partition in partitions.values()
    )
    with (
        create_progress_bar("Encoding", snippet_count, " snippets") as progress_bar,
        ExitStack() as stack,
    ):
        for writer in {partition.writer for partition in partitions.values()}:
            stack.callback(writer.close)
        for task_index, encoder_index, item in results:
            partition = partitions[task_index, encoder_index]
            if isinstance(item, TaskFinished):
                if item.error:
                    errors[partition.writer.cache_key] = item.error
                partition.writer.finish_partition(has_failed=bool(item.error))
            else:
                written_count = partition.writer.write_chunk(partition.next_snippet, item)
                partition.next_snippet += written_count
                progress_bar.update(written_count)
    return errors

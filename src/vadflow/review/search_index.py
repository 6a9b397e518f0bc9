"""The search index: one int8 embedding per window of four snippets, which is usually 2 seconds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vadflow.core.tracks import Array, Timeline
from vadflow.core.vectors import l2_normalize
from vadflow.store.event_store import EventStore
from vadflow.store.search_embeddings import VideoEmbeddings
from vadflow.store.search_objects import VideoObjects

SNIPPETS_PER_WINDOW = 4
BATCH_SIZE = 512  # This many embeddings fit in the CPU cache once converted to float32.
BATCH_BYTES = 16 * 2**20
MAX_CACHED_BYTES = 768 * 2**20
MAX_SAMPLE_SIZE = 20_000
SHORTLIST_SIZE = 2000


def compute_search_embeddings(features: Array, timeline: Timeline) -> Array:
    """Return the mean direction of each window's features, quantized to int8."""
    if not features.size:
        return np.empty(0, np.int8)
    edges = compute_window_edges(timeline)
    batches = []
    for batch_start in range(0, len(edges) - 1, BATCH_SIZE):
        batch_edges = edges[batch_start : batch_start + BATCH_SIZE + 1]
        start, stop = batch_edges[0], batch_edges[-1]
        sums = np.add.reduceat(l2_normalize(features[start:stop]), batch_edges[:-1] - start)
        batches.append(quantize_embeddings(sums))
    return np.concatenate(batches)


def quantize_embeddings(embeddings: Array) -> Array:
    """Return int8 vectors with the directions of `embeddings`."""
    max_magnitudes = abs(embeddings).max(1, keepdims=True) + 1e-9
    return np.rint(127 * embeddings / max_magnitudes).astype(np.int8)


def find_top_indices(scores: Array) -> Array:
    """Return the indices of the `SHORTLIST_SIZE` highest scores, in no particular order."""
    if len(scores) <= SHORTLIST_SIZE:
        return np.arange(len(scores))
    return np.argpartition(-scores, SHORTLIST_SIZE - 1)[:SHORTLIST_SIZE]


def find_top_selected_indices(scores: Array, is_selected: Array) -> Array:
    """Return `find_top_indices` among the scores that `is_selected` marks."""
    indices = np.flatnonzero(is_selected)
    return indices[find_top_indices(scores[indices])]


def build_window_timeline(timeline: Timeline) -> Timeline:
    """Return the timeline of the search windows, given that of the snippets."""
    edges = compute_window_edges(timeline)
    gaps = None if timeline.gaps is None else np.add.reduceat(timeline.gaps, edges[:-1])
    return Timeline(timeline.edges[edges], timeline.seconds[edges], gaps)


def compute_window_edges(timeline: Timeline) -> Array:
    """Return each window's first snippet, then the snippet count. No window spans a gap."""
    ranges = timeline.get_contiguous_ranges()
    starts = [np.arange(start, stop, SNIPPETS_PER_WINDOW) for start, stop in ranges]
    return np.r_[np.concatenate(starts), len(timeline)]


class EmbeddingBlock:
    """The search embeddings of some of one camera's videos, concatenated.

    Attributes:
        video_numbers: The store's number of each video.
        video_starts: The index in `embeddings` at which each video begins.
        max_negative_similarities: Each embedding's highest similarity to a negative prompt. It is
            filled in by the first text search that sees the block.
    """

    def __init__(self, videos: Sequence[VideoEmbeddings | VideoObjects]) -> None:
        self.camera = videos[0].camera
        self.embeddings = np.concatenate([video.embeddings for video in videos])
        self.video_numbers = np.array([video.number for video in videos])
        self.video_starts = np.cumsum([0, *(len(video.embeddings) for video in videos[:-1])])
        self.max_negative_similarities: Array | None = None
        squared_norms = _apply_in_float32_batches(
            lambda batch: np.einsum("ij,ij->i", batch, batch), self.embeddings
        )
        self._norms = np.sqrt(squared_norms + 1)

    @property
    def byte_count(self) -> int:
        return self.embeddings.nbytes

    def compute_similarities(self, queries: Array) -> Array:
        """Return the dot products of the normalized embeddings with `queries`."""
        products = _apply_in_float32_batches(lambda batch: batch @ queries.T, self.embeddings)
        return (products.T / self._norms).T

    def repeat_per_embedding(self, video_values: Array) -> Array:
        """Return each video's value once for each of its embeddings."""
        return np.repeat(video_values, np.diff(self.video_starts, append=len(self.embeddings)))

    def locate_windows(self, indices: Array) -> Array:
        """Return the (video number, window in that video) of each index in `embeddings`."""
        videos = np.searchsorted(self.video_starts, indices, "right") - 1
        return np.stack([self.video_numbers[videos], indices - self.video_starts[videos]], 1)


class EmbeddingSample:
    """At most `MAX_SAMPLE_SIZE` of one camera's embeddings, evenly spaced over all of them."""

    def __init__(self, embedding_dim: int) -> None:
        self.embeddings = np.empty((0, embedding_dim), np.int8)
        self._stride, self._total_count = 1, 0

    def extend(self, embeddings: Array) -> None:
        selected = embeddings[-self._total_count % self._stride :: self._stride]
        self.embeddings = np.concatenate([self.embeddings, selected])
        self._total_count += len(embeddings)
        while len(self.embeddings) > MAX_SAMPLE_SIZE:
            self.embeddings, self._stride = self.embeddings[::2], 2 * self._stride


@dataclass
class _Batch[Block]:
    """The videos in an inclusive range of numbers. `blocks` is None unless they are cached."""

    min_number: int
    max_number: int
    blocks: list[Block] | None


class BatchedIndex[Video: (VideoEmbeddings, VideoObjects), Block: EmbeddingBlock]:
    """A history's embeddings of one kind, in blocks.

    Up to `max_cached_bytes` stay in memory. Each search reads the others from the store again.
    """

    def __init__(
        self,
        store: EventStore,
        read_batch: Callable[[int, int, int], list[Video]],
        create_block: Callable[[Sequence[Video]], Block],
        max_cached_bytes: int,
    ) -> None:
        self.store = store
        self.samples: dict[str, EmbeddingSample] = {}
        self._read_batch: Callable[[int, int, int], list[Video]] = read_batch
        self._create_block: Callable[[Sequence[Video]], Block] = create_block
        self._max_cached_bytes = max_cached_bytes
        self._batches: list[_Batch[Block]] = []
        self._video_count = self._cached_bytes = 0

    def load_new_videos(self) -> None:
        """Add the videos stored since the last call, or start over if most have been replaced."""
        min_number, max_number = self.store.search_embeddings.get_number_range()
        next_number = self._batches[-1].max_number + 1 if self._batches else 0
        stored_count = self.store.overview.get_totals().video_count
        if min_number >= next_number or self._video_count > 2 * stored_count:
            self.samples, self._batches = {}, []
            self._video_count = self._cached_bytes = next_number = 0
        while videos := self._read_batch(next_number, max_number, BATCH_BYTES):
            self._add_batch(videos)
            next_number = videos[-1].number + 1

    def iterate_blocks(self) -> Iterator[Block]:
        for batch in self._batches:
            yield from batch.blocks or self._group_into_blocks(
                self._read_batch(batch.min_number, batch.max_number, BATCH_BYTES)
            )

    def _add_batch(self, videos: Sequence[Video]) -> None:
        blocks = self._group_into_blocks(videos)
        for block in blocks:
            sample = EmbeddingSample(block.embeddings.shape[1])
            self.samples.setdefault(block.camera, sample).extend(block.embeddings)
        byte_count = sum(block.byte_count for block in blocks)
        is_cached = self._cached_bytes + byte_count <= self._max_cached_bytes
        self._cached_bytes += byte_count if is_cached else 0
        self._video_count += len(videos)
        self._batches.append(
            _Batch(videos[0].number, videos[-1].number, blocks if is_cached else None)
        )

    def _group_into_blocks(self, videos: Iterable[Video]) -> list[Block]:
        videos_by_camera = defaultdict(list)
        for video in videos:
            videos_by_camera[video.camera].append(video)
        return [self._create_block(items) for items in videos_by_camera.values()]


class SearchIndex(BatchedIndex[VideoEmbeddings, EmbeddingBlock]):
    """A history's whole-frame search embeddings, which take about 22 MB per camera and day."""

    def __init__(self, store: EventStore) -> None:
        super().__init__(store, store.search_embeddings.get_batch, EmbeddingBlock, MAX_CACHED_BYTES)

    def load_snippet_timeline(self, video_name: str) -> Timeline | None:
        """Return None if the video has been renamed or removed."""
        tracks = self.store.videos.get_tracks(video_name)
        return tracks.raw.timeline if tracks else None


def _apply_in_float32_batches(function: Callable[[Array], Array], embeddings: Array) -> Array:
    starts = range(0, max(len(embeddings), 1), BATCH_SIZE)
    batches = (embeddings[start : start + BATCH_SIZE].astype(np.float32) for start in starts)
    return np.concatenate([function(batch) for batch in batches])

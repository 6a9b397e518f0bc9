"""The search index of objects: an int8 embedding per crop, and the intervals of each class."""

from collections.abc import Sequence

import numpy as np

from vadflow.core.tracks import Array
from vadflow.methods.interface import Footage
from vadflow.methods.object_observations import (
    ObjectObservations,
    iterate_observations,
    shift_rows,
)
from vadflow.review.search_index import BatchedIndex, EmbeddingBlock, quantize_embeddings
from vadflow.store.event_store import EventStore
from vadflow.store.search_objects import VideoObjects

MAX_CACHED_BYTES = 256 * 2**20


def compute_search_objects(footage: Footage, start: int, stop: int) -> ObjectObservations | None:
    """Return the objects of the video at the snippets [`start`, `stop`), or None if it has none."""
    batches = [
        (_merge_class_rows(classes), crops, quantize_embeddings(embeddings))
        for classes, crops, embeddings in iterate_observations(footage, start, stop)
        if len(classes) or len(crops)
    ]
    if not batches:
        return None
    classes, crops, embeddings = map(np.concatenate, zip(*batches, strict=True))
    return ObjectObservations(shift_rows(classes, -start), shift_rows(crops, -start), embeddings)


def _merge_class_rows(rows: Array) -> Array:
    """Return one row per interval in which a class is present, with its most confident box."""
    merged = [rows[:0]]
    for label, is_moving in np.unique(rows[["labels", "is_moving"]]).tolist():
        label_rows = rows[(rows["labels"] == label) & (rows["is_moving"] == is_moving)]
        label_rows = label_rows[np.argsort(label_rows["start"], kind="stable")]
        is_after_gap = label_rows["start"][1:] > np.maximum.accumulate(label_rows["stop"])[:-1]
        for interval_rows in np.split(label_rows, np.flatnonzero(is_after_gap) + 1):
            best = interval_rows[[interval_rows["score"].argmax()]]
            best["start"], best["stop"] = interval_rows["start"][0], interval_rows["stop"].max()
            merged.append(best)
    return np.concatenate(merged)


class ObjectBlock(EmbeddingBlock):
    """The objects of some of one camera's videos. `crops` has a row for each of `embeddings`."""

    def __init__(self, videos: Sequence[VideoObjects]) -> None:
        super().__init__(videos)
        self.crops = np.concatenate([video.crops for video in videos])
        self.classes = np.concatenate([video.classes for video in videos])
        self.class_video_numbers = np.repeat(
            self.video_numbers, [len(video.classes) for video in videos]
        )

    @property
    def byte_count(self) -> int:
        return super().byte_count + self.crops.nbytes + self.classes.nbytes


class ObjectIndex(BatchedIndex[VideoObjects, ObjectBlock]):
    """A history's objects, which take up to 100 MB per day of a camera that is always busy."""

    def __init__(self, store: EventStore) -> None:
        super().__init__(store, store.search_objects.get_batch, ObjectBlock, MAX_CACHED_BYTES)

"""The stored form of the `detections` and `crops` outputs.

A snippet has a variable number of objects. Both outputs are padded to a fixed capacity, so that
caches, shards and slices treat them like any other output.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from vadflow.core.tracks import Array

MAX_DETECTIONS = 48
MAX_CROPS = 2
# The label of a moving region in which the detector has recognized nothing.
UNCLASSIFIED_LABEL = "object"
BOX_SIZE = 4
RECORD_DTYPE = np.dtype(
    [
        ("is_inspected", "?"),
        ("count", "u1"),
        ("labels", "S24", MAX_DETECTIONS),
        ("confidences", "<f2", MAX_DETECTIONS),
        ("boxes", "<f2", (MAX_DETECTIONS, BOX_SIZE)),
        ("velocities", "<f2", (MAX_DETECTIONS, 2)),
    ]
)


@dataclass(frozen=True)
class Detections:
    """The N objects in one frame.

    Attributes:
        labels: (N,) lowercase class names.
        confidences: (N,) from 0 to 1.
        boxes: (N, 4) left, top, right and bottom, as fractions of the frame.
        velocities: (N, 2) rightward and downward, as fractions of the frame per second.
    """

    labels: Array
    confidences: Array
    boxes: Array
    velocities: Array

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


class Crops(NamedTuple):
    """The N crops of some snippets: (N,) snippet indices, (N, 4) object boxes, (N, dim) vectors."""

    snippet_indices: Array
    boxes: Array
    embeddings: Array


def pack_detections(detections: Detections | None) -> Array:
    """Return one snippet's `detections` output. None means that the snippet was not inspected."""
    record = np.zeros(1, RECORD_DTYPE)
    if detections is not None:
        count = len(detections)
        record["is_inspected"], record["count"] = True, count
        record["labels"][0, :count] = [label.encode() for label in detections.labels]
        for name in "confidences", "boxes", "velocities":
            record[name][0, :count] = getattr(detections, name)
    return record.view(np.uint8)[None]


def unpack_detections(output: Array) -> dict[int, Detections]:
    """Return the detections of each inspected snippet of `output`, by snippet index."""
    records = np.asarray(output).view(RECORD_DTYPE).ravel()
    return {
        index: _unpack_record(records[index])
        for index in np.flatnonzero(records["is_inspected"]).tolist()
    }


def pack_crops(boxes: Array, embeddings: Array) -> Array:
    """Return one snippet's `crops` output, of shape (MAX_CROPS, 4 + dim)."""
    rows = np.concatenate([boxes, embeddings], 1)
    return np.pad(rows, [(0, MAX_CROPS - len(rows)), (0, 0)]).astype(np.float16)


def unpack_crops(output: Array) -> Crops:
    """Return the crops of all snippets of `output`. Their embeddings are unit vectors."""
    rows = np.asarray(output)
    is_used = rows[..., :BOX_SIZE].any(-1)
    used_rows = rows[is_used].astype(np.float32)
    return Crops(np.nonzero(is_used)[0], used_rows[:, :BOX_SIZE], used_rows[:, BOX_SIZE:])


def decode_label(label: bytes) -> str:
    return label.decode(errors="ignore")  # It may have been truncated inside a character.


def _unpack_record(record: np.void) -> Detections:
    count = record["count"]
    labels = [decode_label(label) for label in record["labels"][:count]]
    arrays = (
        record[name][:count].astype(np.float32) for name in ("confidences", "boxes", "velocities")
    )
    return Detections(np.array(labels, object), *arrays)

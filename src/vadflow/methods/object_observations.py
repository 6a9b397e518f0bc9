"""A video's objects as search and feedback use them: confirmed classes, and crop embeddings.

Both are structured arrays with one row per observation. A row depends only on the detections
within `CONTEXT_SNIPPETS` of it, so it is independent of where files are cut.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vadflow.core.boxes import compute_box_coverages, compute_box_ious
from vadflow.core.events import OBJECT_SEPARATOR
from vadflow.core.tracks import Array, Timeline
from vadflow.core.vectors import l2_normalize
from vadflow.encoders.objects.records import BOX_SIZE, UNCLASSIFIED_LABEL, Crops, unpack_crops
from vadflow.encoders.protocol import CROPS_OUTPUT, OBJECT_OUTPUTS
from vadflow.methods.interface import Footage

if TYPE_CHECKING:
    from vadflow.tracking.tracklet import Tracklet

BATCH_SNIPPETS = 1200  # Bounds the memory that the tracklets of a long video need.
CONTEXT_SNIPPETS = 40
# `box` (in fractions of the frame) was observed at snippet `peak`. The row applies to the snippets
# [`start`, `stop`). `score` is the detector's confidence, or a match's score.
# A history stores rows of this dtype, so changing it needs a migration.
OBSERVATION_DTYPE = np.dtype(
    [
        ("start", "<i4"),
        ("stop", "<i4"),
        ("peak", "<i4"),
        ("box", "<f2", BOX_SIZE),
        ("labels", "S32"),
        ("score", "<f4"),
        ("speed", "<f2"),  # Of a crop: in lengths of the object's longer side per second.
        ("is_moving", "?"),  # Of a class: whether its tracklet confirms that it moves.
        ("crop_count", "u1"),  # Of a crop: how many crops its embedding averages.
    ]
)
SNIPPET_FIELDS = "start", "stop", "peak"


@dataclass(frozen=True)
class ObservationConstants:
    """Chosen on `ordinary`, `crowd`, `left_objects` and UCSD Ped1's odd-numbered test clips."""

    # A tracklet's observations within this time confirm each other, and average their crops.
    radius_seconds: float = 4.25
    # Less similar crops are not averaged: the posture has changed, or the tracker has erred.
    min_crop_similarity: float = 0.85
    # An observation applies until the tracklet's next one, but no longer than this.
    max_hold_seconds: float = 10
    # A class is confirmed by this many detections with this confidence. The detector hallucinates
    # static objects, so those need more.
    moving_count: int = 2
    moving_confidence: float = 0.9
    static_count: int = 5
    static_confidence: float = 0.95
    # An object moves if it travels this far at this median speed, both relative to its size.
    min_moving_extent: float = 0.5
    min_moving_speed: float = 0.1
    # A crop is labeled with the confident detections that lie inside its box by this fraction.
    min_label_coverage: float = 0.7
    min_label_confidence: float = 0.8


OBSERVATION = ObservationConstants()


class ObjectObservations(NamedTuple):
    """`classes` and `crops` have `OBSERVATION_DTYPE`. `embeddings` has a unit vector per crop."""

    classes: Array
    crops: Array
    embeddings: Array


def has_object_outputs(footage: Footage) -> bool:
    return all(name in footage.outputs for name in OBJECT_OUTPUTS)


def iterate_observations(
    footage: Footage, start: int, stop: int, with_classes: bool = True
) -> Iterator[ObjectObservations]:
    """Yield the observations made in the snippets [`start`, `stop`), in batches."""
    if not has_object_outputs(footage):
        return
    for range_start, range_stop in footage.timeline.get_contiguous_ranges():
        for first in range(max(start, range_start), min(stop, range_stop), BATCH_SNIPPETS):
            last = min(first + BATCH_SNIPPETS, stop, range_stop)
            offset = max(first - CONTEXT_SNIPPETS, range_start)
            padded = footage.slice_snippets(offset, min(last + CONTEXT_SNIPPETS, range_stop))
            classes, crops, embeddings = _observe_objects(padded, with_classes)
            classes, crops = shift_rows(classes, offset), shift_rows(crops, offset)
            class_mask, crop_mask = (
                (first <= rows["peak"]) & (rows["peak"] < last) for rows in (classes, crops)
            )
            yield ObjectObservations(classes[class_mask], crops[crop_mask], embeddings[crop_mask])


def shift_rows(rows: Array, snippet_count: int) -> Array:
    shifted = rows.copy()
    for name in SNIPPET_FIELDS:
        shifted[name] += snippet_count
    return shifted


def _observe_objects(footage: Footage, with_classes: bool) -> ObjectObservations:
    tracklets = footage.build_tracklets()
    classes = [np.empty(0, OBSERVATION_DTYPE)]
    if with_classes:
        persistent = (item for item in tracklets if len(item) >= OBSERVATION.moving_count)
        classes += [_confirm_classes(tracklet, footage.timeline) for tracklet in persistent]
    return ObjectObservations(np.concatenate(classes), *_observe_crops(footage, tracklets))


def _confirm_classes(tracklet: Tracklet, timeline: Timeline) -> Array:
    """Return the observations of `tracklet` whose class the nearby ones confirm."""
    detections = tracklet.detections
    is_near = _compute_neighbor_mask(tracklet.times)
    confidences = (
        is_near * (detections.labels[:, None] == detections.labels) * detections.confidences
    )
    static_counts = (confidences >= OBSERVATION.static_confidence).sum(1)
    moving_counts = (confidences >= OBSERVATION.moving_confidence).sum(1)
    is_moving = _compute_moving_mask(tracklet, is_near)
    is_confirmed = (static_counts >= OBSERVATION.static_count) | (
        is_moving & (moving_counts >= OBSERVATION.moving_count)
    )
    rows = _create_rows(tracklet.snippet_indices, tracklet.stop, timeline)
    rows["box"], rows["score"] = detections.boxes, detections.confidences
    rows["labels"] = [label.encode() for label in detections.labels]
    rows["is_moving"] = is_moving
    return rows[is_confirmed & (detections.labels != UNCLASSIFIED_LABEL)]


def _compute_neighbor_mask(times: Array) -> Array:
    return abs(times[:, None] - times) <= OBSERVATION.radius_seconds


def _compute_moving_mask(tracklet: Tracklet, is_near: Array) -> Array:
    """Return where both the boxes and the optical flow of the nearby observations show motion."""
    distances = np.linalg.norm(tracklet.centers[:, None] - tracklet.centers, axis=-1)
    extents = (is_near * distances).max(1) / tracklet.sizes.max(1)
    has_flow = is_near & (tracklet.relative_speeds >= OBSERVATION.min_moving_speed)
    return (extents >= OBSERVATION.min_moving_extent) & (2 * has_flow.sum(1) >= is_near.sum(1))


def _observe_crops(footage: Footage, tracklets: Sequence[Tracklet]) -> tuple[Array, Array]:
    """Return a row per tracked crop, and the mean embedding of its tracklet's nearby crops."""
    crops = unpack_crops(footage.outputs[CROPS_OUTPUT])
    owners, labels = _assign_crops(crops, tracklets)
    rows, embeddings = np.zeros(len(owners), OBSERVATION_DTYPE), crops.embeddings.copy()
    for number in np.unique(owners[owners >= 0]):
        mask, tracklet = owners == number, tracklets[number]
        snippets = crops.snippet_indices[mask]
        is_near = _compute_neighbor_mask(footage.timeline.seconds[snippets])
        vectors = crops.embeddings[mask]
        is_near &= vectors @ vectors.T >= OBSERVATION.min_crop_similarity
        embeddings[mask] = l2_normalize(is_near @ vectors)
        rows[mask] = _create_rows(snippets, tracklet.stop, footage.timeline)
        rows["crop_count"][mask] = is_near.sum(1)
        rows["speed"][mask] = _compute_median_speeds(tracklet, snippets)
    rows["box"], rows["labels"] = crops.boxes, labels
    return rows[owners >= 0], embeddings[owners >= 0]


def _compute_median_speeds(tracklet: Tracklet, snippets: Array) -> Array:
    """Return the median relative speed of the observations near each of `snippets`."""
    times = np.interp(snippets, tracklet.snippet_indices, tracklet.times)
    is_near = abs(times[:, None] - tracklet.times) <= OBSERVATION.radius_seconds
    return np.array([np.median(tracklet.relative_speeds[mask]) for mask in is_near])


def _assign_crops(crops: Crops, tracklets: Sequence[Tracklet]) -> tuple[Array, list[bytes]]:
    """Return the index of each crop's tracklet, or -1 if it has none, and the crop's labels."""
    observations_by_snippet = defaultdict(list)
    for number, tracklet in enumerate(tracklets):
        for position, snippet in enumerate(tracklet.snippet_indices.tolist()):
            observations_by_snippet[snippet].append((number, position))
    owners, labels = np.full(len(crops.boxes), -1), [b""] * len(crops.boxes)
    for row, snippet in enumerate(crops.snippet_indices.tolist()):
        observations = observations_by_snippet[snippet]
        if observations:
            candidates = [(tracklets[number], position) for number, position in observations]
            best, labels[row] = _identify_crop(crops.boxes[row], candidates)
            owners[row] = observations[best][0]
    return owners, labels


def _identify_crop(box: Array, candidates: Sequence[tuple[Tracklet, int]]) -> tuple[int, bytes]:
    """Return which of a frame's (tracklet, observation) pairs `box` is of, and its labels."""
    boxes, labels, confidences = (
        np.array([getattr(tracklet.detections, name)[index] for tracklet, index in candidates])
        for name in ("boxes", "labels", "confidences")
    )
    ious = compute_box_ious(boxes, box[None])[:, 0]
    is_labeled = (
        (compute_box_coverages(boxes, box[None])[:, 0] >= OBSERVATION.min_label_coverage)
        & (confidences >= OBSERVATION.min_label_confidence)
        & (labels != UNCLASSIFIED_LABEL)
    )
    order = np.argsort(-ious, kind="stable")
    names = dict.fromkeys(labels[order][is_labeled[order]].tolist())
    return int(order[0]), OBJECT_SEPARATOR.join(names).encode()


def _create_rows(snippets: Array, stop: int, timeline: Timeline) -> Array:
    """Return rows that each last until the next of `snippets`, and the last one until `stop`."""
    rows = np.zeros(len(snippets), OBSERVATION_DTYPE)
    rows["start"] = rows["peak"] = snippets
    expiry_seconds = timeline.seconds[snippets] + OBSERVATION.max_hold_seconds
    stops = np.minimum(np.r_[snippets[1:], stop], np.searchsorted(timeline.seconds, expiry_seconds))
    rows["stop"] = np.maximum(stops, snippets + 1)
    return rows

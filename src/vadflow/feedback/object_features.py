"""The feature vectors by which feedback compares objects: appearance, speed and category."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vadflow.core.boxes import compute_box_coverages
from vadflow.core.events import OBJECT_SEPARATOR
from vadflow.core.tracks import Array
from vadflow.encoders.objects.records import decode_label
from vadflow.methods.interface import Footage
from vadflow.methods.object_observations import iterate_observations
from vadflow.store.records import NO_OBJECT_FEATURES
from vadflow.tracking.categories import Category, get_category

# The last components of a vector. Histories store the vectors, so their layout cannot change.
CATEGORIES = Category.PERSON, Category.VEHICLE, Category.TWO_WHEELER, Category.ANIMAL, Category.BAG


@dataclass(frozen=True)
class ObjectFeatureConstants:
    """Chosen on UCSD Ped1's odd-numbered test clips."""

    # The weights beside a unit embedding, of the logarithm of the speed and of each category.
    speed_weight: float = 0.5
    category_weight: float = 0.4
    speed_offset: float = 0.2  # Added before the logarithm, in object sizes per second.
    # A crop describes the snippets from this far before it to this far after it.
    snippets_before: int = 1
    snippets_after: int = 2
    # An object with fewer crops is too noisy to be compared, unless an event is about it.
    min_crop_count: int = 2
    min_box_coverage: float = 0.3  # Of the crop's box by the event's, or the reverse.
    max_search_snippets: int = 20  # How far from an event's peak its object is looked for.


OBJECT_FEATURES = ObjectFeatureConstants()


class EventObjects(NamedTuple):
    """The (1, dim) features of the object in an event's box, and those of all at its peak."""

    in_box: Array
    at_peak: Array


def iterate_object_features(footage: Footage) -> Iterator[tuple[Array, Array]]:
    """Yield batches of (N,) snippets and the (N, dim) features of an object visible in each."""
    for _, crops, embeddings in iterate_observations(
        footage, 0, len(footage.timeline), with_classes=False
    ):
        snippets, indices = _list_described_snippets(crops)
        if len(indices):
            yield snippets, _compute_features(crops, embeddings)[indices]


def describe_event_objects(
    footage: Footage, start: int, stop: int, peak: int, boxes: Array
) -> EventObjects:
    """Describe the snippets [`start`, `stop`). `boxes` has the event's normalized box in each."""
    first = max(start - OBJECT_FEATURES.snippets_after, peak - OBJECT_FEATURES.max_search_snippets)
    last = min(stop + OBJECT_FEATURES.snippets_before, peak + OBJECT_FEATURES.max_search_snippets)
    batches = [
        (crops, embeddings)
        for _, crops, embeddings in iterate_observations(footage, first, last, with_classes=False)
        if len(crops)
    ]
    if not batches or start == stop:
        return EventObjects(NO_OBJECT_FEATURES, NO_OBJECT_FEATURES)
    crops, embeddings = map(np.concatenate, zip(*batches, strict=True))
    features = _compute_features(crops, embeddings)
    crop_boxes = crops["box"].astype(float)
    event_boxes = boxes[np.clip(crops["peak"], start, stop - 1) - start]
    coverages = np.maximum(
        compute_box_coverages(crop_boxes, event_boxes),
        compute_box_coverages(event_boxes, crop_boxes),
    ).diagonal()
    in_box = np.flatnonzero(coverages >= OBJECT_FEATURES.min_box_coverage)
    order = np.lexsort([-coverages[in_box], abs(crops["peak"][in_box] - peak)])
    snippets, indices = _list_described_snippets(crops)
    return EventObjects(features[in_box[order[:1]]], features[indices[snippets == peak]])


def compute_category_conflicts(new: list[Array], known: list[Array]) -> Array:
    """Return a (new, known) mask of the pairs of classified objects that share no category."""
    new_masks, known_masks = _get_category_masks(new), _get_category_masks(known)
    return new_masks.any(1)[:, None] & known_masks.any(1) & ~(new_masks @ known_masks.T)


def _get_category_masks(object_features: list[Array]) -> Array:
    masks = np.zeros((len(object_features), len(CATEGORIES)), bool)
    for mask, features in zip(masks, object_features, strict=True):
        if len(features):
            mask[:] = features[0, -len(CATEGORIES) :]
    return masks


def _compute_features(crops: Array, embeddings: Array) -> Array:
    log_speeds = np.log(crops["speed"].astype(float) + OBJECT_FEATURES.speed_offset)
    category_masks = [
        np.isin(CATEGORIES, list(map(get_category, decode_label(labels).split(OBJECT_SEPARATOR))))
        for labels in crops["labels"]
    ]
    columns = [
        embeddings,
        OBJECT_FEATURES.speed_weight * log_speeds,
        OBJECT_FEATURES.category_weight * np.array(category_masks),
    ]
    return np.column_stack(columns).astype(np.float32)


def _list_described_snippets(crops: Array) -> tuple[Array, Array]:
    """Return each snippet that one of `crops` describes, and the index of that crop."""
    offsets = np.arange(-OBJECT_FEATURES.snippets_before, OBJECT_FEATURES.snippets_after + 1)
    snippets = crops["peak"][:, None] + offsets
    is_reliable = crops["crop_count"] >= OBJECT_FEATURES.min_crop_count
    mask = is_reliable[:, None] & (snippets >= 0) & (snippets < crops["stop"][:, None])
    return snippets[mask], np.nonzero(mask)[0]

"""Each snippet's reason, box and object classes, from the signal that explains its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vadflow.core.boxes import compute_paired_overlaps
from vadflow.core.events import OBJECT_SEPARATOR, OBJECTS_DETAIL
from vadflow.core.tracks import Array, Track
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.methods.recommended.one_class.objects.detection_table import DetectionTable
from vadflow.methods.recommended.one_class.objects.traffic import (
    compute_traffic_credibility,
)
from vadflow.methods.recommended.one_class.objects.wording import add_subject, is_about_object
from vadflow.methods.recommended.one_class.signal_extraction import Signals
from vadflow.methods.recommended.one_class.signals import SIGNAL_COUNT
from vadflow.tracking.categories import Category
from vadflow.tracking.tracklet import Tracklet

MIN_OVERLAP = 0.3  # Of the smaller of two boxes.
MIN_CREDIBILITY = 0.5
NO_ROW = -1


def explain_snippets(
    signals: Signals,
    object_signals: Sequence[Track],
    signal_scores: Array,
    tracklets: Sequence[Tracklet],
    is_unknown_camera: bool,
) -> tuple[Array, Array, Array]:
    """Return the reasons, the boxes as fractions of the frame, and the `objects` column.

    An object signal is preferred to a somewhat higher cell signal, because it says more.
    """
    cell_scores, object_scores = np.hsplit(signal_scores, [SIGNAL_COUNT])
    reasons, boxes = signals.explain_scores(cell_scores, is_unknown_camera)
    visible = _VisibleObjects.from_tracklets(tracklets)
    rows = visible.find_rows(boxes)
    indices = np.flatnonzero(rows != NO_ROW)
    pairs = zip(reasons[indices], visible.labels[rows[indices]], strict=True)
    indices = indices[np.array([is_about_object(*pair) for pair in pairs], bool)]
    boxes[indices] = visible.table.boxes[rows[indices]]
    reasons[indices] = list(
        map(add_subject, reasons[indices], visible.labels[rows[indices]], strict=True)
    )

    is_explained = object_scores.max(1) > OBJECTS.min_reason_fraction * cell_scores.max(1)
    top_signals = np.where(is_explained, object_scores.argmax(1), -1)
    labels = np.full(len(reasons), "", object)
    for signal_index, signal in enumerate(object_signals):
        assert signal.boxes is not None
        is_top = top_signals == signal_index
        reasons[is_top], boxes[is_top] = signal.details["why"][is_top], signal.boxes[is_top]
        labels[is_top] = signal.details[OBJECTS_DETAIL][is_top]
    return reasons, boxes, visible.join_labels(boxes, labels)


@dataclass(frozen=True)
class _VisibleObjects:
    """The confidently detected people, and moving vehicles and animals, of each snippet.

    Attributes:
        table: One row per object and snippet.
        labels: The class of each row's tracklet.
    """

    table: DetectionTable
    labels: Array

    @classmethod
    def from_tracklets(cls, tracklets: Sequence[Tracklet]) -> Self:
        selected = list(filter(_is_reliable, tracklets))
        table = DetectionTable.from_tracklets(selected, interpolates=True)
        labels = np.array([tracklet.label for tracklet in selected], object)
        is_person = np.array([tracklet.category == Category.PERSON for tracklet in selected], bool)
        is_moving = table.relative_speeds >= OBJECTS.min_moving_speed
        table = table[is_person[table.tracklet_indices] | is_moving]
        return cls(table, labels[table.tracklet_indices])

    def find_rows(self, boxes: Array) -> Array:
        """Return the row that best matches each snippet's entry in `boxes`, or `NO_ROW`."""
        table = self.table
        overlaps, ious = compute_paired_overlaps(table.boxes, boxes[table.snippet_indices])
        candidates = np.flatnonzero(overlaps >= MIN_OVERLAP)
        candidates = candidates[np.argsort(ious[candidates], kind="stable")]
        rows = np.full(len(boxes), NO_ROW)
        rows[table.snippet_indices[candidates]] = candidates  # The last assignment wins.
        return rows

    def join_labels(self, boxes: Array, known_labels: Array) -> Array:
        """Return each snippet's known label with the classes in its box, as in `person|bicycle`."""
        snippet_indices = self.table.snippet_indices
        overlaps, _ = compute_paired_overlaps(self.table.boxes, boxes[snippet_indices])
        joined_labels = np.full(len(boxes), "", object)
        all_labels = {*self.labels, *known_labels} - {""}
        for label in sorted(all_labels, key=lambda name: (name != Category.PERSON, name)):
            has_label = known_labels == label
            has_label[snippet_indices[(self.labels == label) & (overlaps >= MIN_OVERLAP)]] = True
            is_first = joined_labels[has_label] == ""
            joined_labels[has_label] += np.where(is_first, label, OBJECT_SEPARATOR + label)
        return joined_labels


def _is_reliable(tracklet: Tracklet) -> bool:
    if tracklet.category in (Category.PERSON, Category.VEHICLE):
        return bool(tracklet.detections.confidences.max() >= OBJECTS.min_person_confidence)
    return compute_traffic_credibility(tracklet) >= MIN_CREDIBILITY

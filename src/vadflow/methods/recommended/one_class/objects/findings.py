"""Findings about single objects, and their merging into a track."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from vadflow.core.events import OBJECTS_DETAIL
from vadflow.core.tracks import Array, Timeline, Track
from vadflow.methods.boxes import denormalize_boxes
from vadflow.video.index import VideoIndex


@dataclass(frozen=True)
class Finding:
    """Something unusual about one object during the snippets [`start`, `stop`).

    Attributes:
        scores: One score for each snippet or for all of them, on the scale of the track.
        boxes: The object's (4,) box or (snippets, 4) boxes, as fractions of the frame.
        reason: The event's `why`.
        label: The object's class, or empty if it is unknown.
    """

    start: int
    stop: int
    scores: Array | float
    boxes: Array
    reason: str
    label: str


def build_signal(timeline: Timeline, findings: Iterable[Finding]) -> Track:
    """Return the highest of `findings` in each snippet, with boxes as fractions of the frame."""
    blanks = np.full(len(timeline), "", object)
    empty_track = Track(
        timeline,
        np.zeros(len(timeline)),
        details={"why": blanks, OBJECTS_DETAIL: blanks},
        boxes=np.full((len(timeline), 4), np.nan),
    )
    return add_findings(empty_track, findings)


def add_findings(
    track: Track, findings: Iterable[Finding], index: VideoIndex | None = None
) -> Track:
    """Return `track` with the score, box, reason and class of each finding that exceeds it.

    With `index`, the boxes of `track` are in pixels of that video.
    """
    scores = track.score.copy()
    reasons = track.details["why"].copy()
    objects = track.details[OBJECTS_DETAIL].copy()
    boxes = None if track.boxes is None else track.boxes.copy()
    for finding in findings:
        snippet_count = finding.stop - finding.start
        finding_scores = np.broadcast_to(finding.scores, snippet_count)
        offsets = np.flatnonzero(finding_scores > scores[finding.start : finding.stop])
        indices = finding.start + offsets
        scores[indices] = finding_scores[offsets]
        reasons[indices] = finding.reason
        objects[indices] = finding.label
        if boxes is not None:
            finding_boxes = np.broadcast_to(finding.boxes, (snippet_count, 4))[offsets]
            boxes[indices] = denormalize_boxes(finding_boxes, index) if index else finding_boxes
    return replace(
        track, score=scores, details={"why": reasons, OBJECTS_DETAIL: objects}, boxes=boxes
    )

"""Tampering events in a track, except for the kinds that verified normal footage also has."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from vadflow.cameras.tampering import TAMPERING_SCORE, TURNED_LABEL, TamperingInterval
from vadflow.cameras.view_structure import has_same_geometry
from vadflow.core.tracks import Array, Track
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.interface import Footage
from vadflow.methods.one_class_constants import ONE_CLASS

NORMAL_TAMPERING_KEY = "normal_tampering"


@dataclass
class NormalTampering:
    """What only looks like tampering, such as lights that go out or a camera on a preset tour.

    Attributes:
        image_pairs: The thumbnails before and after each such change, each (2, height, width).
    """

    image_pairs: list[Array] = field(default_factory=list)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(list(arrays.get(NORMAL_TAMPERING_KEY, ())))

    def to_arrays(self) -> dict[str, Array]:
        return {NORMAL_TAMPERING_KEY: np.array(self.image_pairs)} if self.image_pairs else {}

    def add_interval(self, footage: Footage, interval: TamperingInterval) -> None:
        if not self.contains_interval(footage, interval):
            self.image_pairs.append(_compute_image_pair(footage, interval))

    def contains_interval(self, footage: Footage, interval: TamperingInterval) -> bool:
        """Return whether the same view has changed to the same image in normal footage."""
        before, after = _compute_image_pair(footage, interval)
        is_turned = interval.label == TURNED_LABEL
        return any(
            (_has_same_pixels(before, normal_before) or has_same_geometry(before, normal_before))
            and (
                _has_same_pixels(after, normal_after)
                or (is_turned and has_same_geometry(after, normal_after))
            )
            for normal_before, normal_after in self.image_pairs
        )


def add_tampering_events(
    track: Track, footage: Footage, intervals: list[TamperingInterval]
) -> Track:
    """Return `track` with a full-frame event in each of `intervals`."""
    scores = track.score.copy()
    details = {name: values.copy() for name, values in track.details.items()}
    boxes = None if track.boxes is None else track.boxes.copy()
    for interval in intervals:
        snippets = slice(interval.start, interval.stop)
        scores[snippets] = TAMPERING_SCORE
        for name, values in details.items():
            values[snippets] = interval.reason if name == "why" else ""
        if boxes is not None and footage.index:
            boxes[snippets] = 0, 0, footage.index.width, footage.index.height
    return replace(track, score=scores, details=details, boxes=boxes)


def _compute_image_pair(footage: Footage, interval: TamperingInterval) -> Array:
    """Return the median thumbnails of the seconds before `interval`, and of its last seconds."""
    window = count_nominal_snippets(ONE_CLASS.tampering_image_seconds)
    thumbnails = footage.outputs[THUMBNAIL_OUTPUT]
    before = thumbnails[max(interval.start - window, 0) : interval.start]
    after = thumbnails[max(interval.stop - window, interval.start) : interval.stop]
    medians = [np.median(np.asarray(images), 0) for images in (before, after)]
    return np.round(medians).astype(np.uint8)


def _has_same_pixels(image: Array, other_image: Array) -> bool:
    difference = np.abs(image.astype(np.float32) - other_image).mean()
    return bool(difference <= ONE_CLASS.max_normal_tampering_difference)

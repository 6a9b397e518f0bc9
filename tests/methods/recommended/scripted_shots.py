"""Synthetic shots whose grayscale images and detections are built from scripted boxes."""

from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Timeline
from vadflow.encoders.motion import GRAYSCALE_HEIGHT, GRAYSCALE_WIDTH
from vadflow.encoders.objects.records import Detections, pack_detections
from vadflow.methods.interface import Footage
from vadflow.tracking.tracker import build_tracklets

SNIPPET_SECONDS = 0.5
FRAME_SIZE = np.array([GRAYSCALE_WIDTH, GRAYSCALE_HEIGHT])
FLOOR_INTENSITY = 140


class Actor(NamedTuple):
    """A rectangle that moves linearly between `waypoints`: (seconds, left, top) in pixels.

    Without a `label` it is not detected, and without an `intensity` it is not drawn.
    """

    label: str
    waypoints: list[tuple[float, float, float]]
    size: tuple[int, int]
    intensity: int | None = 40
    confidence: float = 0.95

    def compute_box(self, seconds):
        times, lefts, tops = np.transpose(self.waypoints)
        corner = np.array([np.interp(seconds, times, values) for values in (lefts, tops)])
        return np.r_[corner, corner + self.size]

    def is_present(self, seconds):
        return self.waypoints[0][0] <= seconds <= self.waypoints[-1][0]


def build_footage(seconds, actors, edit_images=None):
    """Return `seconds` of footage. `edit_images` may change the floor's images in place."""
    count = round(seconds / SNIPPET_SECONDS)
    rng = np.random.default_rng(0)
    floor = rng.normal(FLOOR_INTENSITY, 6, FRAME_SIZE[::-1])
    images = floor + rng.standard_normal((count, *floor.shape), np.float32)
    if edit_images:
        edit_images(images)
    records = []
    for index, image in enumerate(images):
        time = index * SNIPPET_SECONDS
        present = [actor for actor in actors if actor.is_present(time)]
        for actor in present:
            left, top, right, bottom = actor.compute_box(time).round().clip(0).astype(int)
            if actor.intensity is not None:
                image[top:bottom, left:right] = actor.intensity
        records.append(pack_detections(None if index % 2 else _detect_actors(present, time)))
    edges = np.arange(count + 1)
    outputs = {"grayscale": images.astype(np.uint8), "detections": np.concatenate(records)}
    return Footage(
        Timeline(edges, edges * SNIPPET_SECONDS), np.empty((count, 1, 0)), outputs=outputs
    )


def attach_tracklets(footage):
    aspect_ratio = GRAYSCALE_WIDTH / GRAYSCALE_HEIGHT
    return footage, build_tracklets(footage.outputs["detections"], footage.timeline, aspect_ratio)


def build_shot(*args, **kwargs):
    return attach_tracklets(build_footage(*args, **kwargs))


def _detect_actors(actors, time):
    actors = [actor for actor in actors if actor.label]
    boxes, later_boxes = (
        np.reshape([actor.compute_box(time + delay) for actor in actors], (-1, 4))
        / np.tile(FRAME_SIZE, 2)
        for delay in (0, 0.1)
    )
    labels = np.array([actor.label for actor in actors], object)
    confidences = np.array([actor.confidence for actor in actors])
    return Detections(labels, confidences, boxes, (later_boxes - boxes)[:, :2] / 0.1)

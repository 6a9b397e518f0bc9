"""Synthetic video of colored objects, and a detector that recognizes them by their colors."""

from typing import NamedTuple

import cv2
import numpy as np

from tests.support import write_video
from tests.synthetic_scene import FPS, generate_texture
from vadflow.encoders.objects.records import Detections

# The RGB channels that are bright in each class's sprite.
CHANNELS_BY_LABEL = {
    "person": (1, 0, 1),
    "car": (0, 1, 1),
    "bicycle": (0, 1, 0),
    "suitcase": (1, 1, 0),
}
MIN_CHANNEL_DIFFERENCE = 60
MIN_SPRITE_AREA = 40


class Sprite(NamedTuple):
    """An object that moves linearly between `waypoints`: (seconds, left, top) in pixels."""

    label: str
    waypoints: list[tuple[float, float, float]]
    size: tuple[int, int] = (12, 30)


class SpriteDetector:
    def detect_objects(self, image):
        differences = image - np.minimum.reduce(cv2.split(image))[..., None]
        is_bright = differences > MIN_CHANNEL_DIFFERENCE
        labels, boxes = [], []
        for label, channels in CHANNELS_BY_LABEL.items() if is_bright.any() else ():
            mask = cv2.inRange(is_bright.view(np.uint8), channels, channels)
            for left, top, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:]:
                if area >= MIN_SPRITE_AREA and min(width, height) > 4:
                    labels.append(label)
                    boxes.append([left, top, left + width, top + height])
        count = len(labels)
        fractions = np.reshape(boxes, (count, 4)) / np.tile(image.shape[1::-1], 2)
        return Detections(np.array(labels, object), np.ones(count), fractions, np.zeros((count, 2)))


def render_sprite_frames(seconds, sprites, background_seed=0):
    """Yield `seconds` of 240 x 160 RGB frames."""
    background = generate_texture(background_seed)[..., None].repeat(3, 2)
    for frame_index in range(round(seconds * FPS)):
        frame = background.copy()
        for sprite in sprites:
            _draw_sprite(frame, sprite, frame_index / FPS)
        yield frame


def write_sprite_video(path, *args, **kwargs):
    """Encode `render_sprite_frames(*args, **kwargs)`, and return `path`."""
    frames = render_sprite_frames(*args, **kwargs)
    return write_video(path, frames, FPS, preset="ultrafast", crf="10")


def _draw_sprite(frame, sprite, seconds):
    times, lefts, tops = np.transpose(sprite.waypoints)
    if not times[0] <= seconds <= times[-1]:
        return
    left, top = (round(np.interp(seconds, times, values)) for values in (lefts, tops))
    width, height = sprite.size
    texture = generate_texture(99, height, width, cell_size=3).clip(70, 190) + 60
    pixels = texture[..., None] * np.array(CHANNELS_BY_LABEL[sprite.label], np.uint8)
    region = frame[top : top + height, left : left + width]
    region[:] = pixels[: region.shape[0], : region.shape[1]]

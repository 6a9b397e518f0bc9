"""A simulated recorder: four cameras that write 10 s files in Frigate's layout.

All times are in seconds since `START_TIME`.
"""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tests.support import write_video
from tests.synthetic_scene import generate_texture
from vadflow.core.tracks import Array

CAMERAS = ["drive", "gate", "porch", "yard"]
START_TIME = datetime(2026, 11, 1, tzinfo=UTC)
FILE_SECONDS = 10
FPS = 4
FRAME_HEIGHT, FRAME_WIDTH = 96, 128
# Normal traffic repeats with this period, so a clone of one period can be followed by any other.
PERIOD_SECONDS = 60
PEDESTRIAN_SECONDS = 6  # The time in which a pedestrian crosses the frame.
PEDESTRIAN_ROWS = slice(70, 90)
PEDESTRIAN_WIDTH = 10
MAX_SENSOR_NOISE = 2  # In gray levels. It makes each file's bytes unique.
INTRUDER_ROWS = slice(8, 56)
INTRUDER_WIDTH = 40
INTRUDER_PIXELS_PER_SECOND = 24


class PlantedEvent(NamedTuple):
    """An interval in which a large object moves through a region that is otherwise still."""

    camera: str
    start: float
    end: float
    is_cloned: bool = False

    @property
    def crosses_file_boundary(self) -> bool:
        return math.ceil(self.end / FILE_SECONDS) - self.start // FILE_SECONDS > 1


class Recorder:
    """Writes video under `directory`. `seconds` is the time up to which it has recorded."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.seconds = 0
        self.planted_events: list[PlantedEvent] = []
        self.rendered_file_count = self.cloned_file_count = 0

    def plant_event(self, camera: str, delay_seconds: float, duration: float) -> None:
        start = self.seconds + delay_seconds
        self.planted_events.append(PlantedEvent(camera, start, start + duration))

    def record_files(self, duration: int = FILE_SECONDS) -> None:
        """Write each camera's next `duration` seconds. Each file appears complete, by a rename."""
        temporary_path = self.directory / ".recording.mp4"
        for start in range(self.seconds, self.seconds + duration, FILE_SECONDS):
            for camera in CAMERAS:
                frames = self._render_frames(camera, start)
                write_video(temporary_path, frames, FPS, preset="ultrafast", crf="18", threads="1")
                path = self.directory / format_video_name(camera, start)
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary_path.rename(path)
                self.rendered_file_count += 1
        self.seconds += duration

    def _render_frames(self, camera: str, start: int) -> Iterator[Array]:
        camera_index = CAMERAS.index(camera)
        texture = generate_texture(camera_index, FRAME_HEIGHT, FRAME_WIDTH)
        rng = np.random.default_rng([camera_index, start])
        noise = rng.integers(MAX_SENSOR_NOISE, size=texture.shape, dtype=np.uint8)
        background = cv2.cvtColor(texture + noise, cv2.COLOR_GRAY2RGB)
        events = [event for event in self.planted_events if event.camera == camera]
        for seconds in start + np.arange(FILE_SECONDS * FPS) / FPS:
            frame = background.copy()
            progress = seconds % PEDESTRIAN_SECONDS / PEDESTRIAN_SECONDS
            left = int(progress * (FRAME_WIDTH - PEDESTRIAN_WIDTH))
            frame[PEDESTRIAN_ROWS, left : left + PEDESTRIAN_WIDTH] = 20
            for event in events:
                if event.start <= seconds < event.end:
                    _draw_intruder(frame, event, seconds)
            yield frame


def format_video_name(camera: str, start: int) -> str:
    return f"{START_TIME + timedelta(seconds=start):%Y-%m-%d/%H/{camera}/%M.%S.mp4}"


def parse_video_start(name: str) -> float:
    """Return the start time of the file that `format_video_name` gave `name`."""
    date, hour, _, filename = name.split("/")
    time = datetime.strptime(f"{date} {hour} {filename}", "%Y-%m-%d %H %M.%S.mp4")
    return (time.replace(tzinfo=UTC) - START_TIME).total_seconds()


def _draw_intruder(frame: Array, event: PlantedEvent, seconds: float) -> None:
    """Each event has its own texture, so that the baseline cannot learn it from an earlier one."""
    rng = np.random.default_rng([CAMERAS.index(event.camera), int(event.start)])
    height = INTRUDER_ROWS.stop - INTRUDER_ROWS.start
    cells = 255 * rng.integers(2, size=(height // 8, INTRUDER_WIDTH // 8, 3), dtype=np.uint8)
    distance = int((seconds - event.start) * INTRUDER_PIXELS_PER_SECOND)
    left = distance % (FRAME_WIDTH - INTRUDER_WIDTH)
    frame[INTRUDER_ROWS, left : left + INTRUDER_WIDTH] = cells.repeat(8, 0).repeat(8, 1)

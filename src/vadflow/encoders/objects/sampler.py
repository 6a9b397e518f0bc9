"""The sampler of the object encoder. It emits one frame per second, if something has moved."""

import math

import numpy as np
from PIL import Image

from vadflow.core.tracks import Array, Timeline
from vadflow.encoders.motion import FLOW_STEP_SECONDS
from vadflow.encoders.protocol import InputChunk
from vadflow.video.change_detection import (
    MIN_LUMA_THRESHOLD,
    SALIENT_LUMA_THRESHOLD,
    ChangeDetector,
)
from vadflow.video.frames import Frame
from vadflow.video.index import VideoIndex
lazy from vadflow.encoders.flow import FlowEstimator  # OpenCV is slow to import.

DETECTION_INTERVAL_SECONDS = 1
DETECTION_PIXEL_COUNT = 320 * 512  # The detector's cost is proportional to it.
DETECTION_SIZE_MULTIPLE = 32
# Something has moved if this many flow cells are displaced by this many pixels.
MIN_MOVED_CELL_COUNT = 3
MIN_DISPLACEMENT_PIXELS = 0.3
ROWS_WITHOUT_OVERLAY = slice(5, -5)  # The flow's rows, without the top and bottom eighth.
MAX_SNIPPETS_PER_CHUNK = 600
FRAME_TIME_TOLERANCE_SECONDS = 0.02


def create_input_dtype(width: int, height: int) -> np.dtype[np.void]:
    """Return the dtype of one input: a frame, and a grayscale frame from just before it."""
    return np.dtype(
        [
            ("elapsed_seconds", "f4"),
            ("image", "u1", (height, width, 3)),
            ("earlier_image", "u1", (height, width)),
        ]
    )


def compute_detection_size(index: VideoIndex) -> tuple[int, int]:
    """Return the (width, height) with about `DETECTION_PIXEL_COUNT` pixels and the same shape."""
    scale = math.sqrt(DETECTION_PIXEL_COUNT / (index.width * index.height))
    width, height = (
        max(round(side * scale / DETECTION_SIZE_MULTIPLE), 1) * DETECTION_SIZE_MULTIPLE
        for side in (index.width, index.height)
    )
    return width, height


def has_displacement(reference: Frame, frame: Frame, rows: slice = slice(None)) -> bool:
    """Return whether these `rows` of the flow from `reference` to `frame` show a moving object."""
    flow = FlowEstimator(reference.downscaled_gray).estimate_flow(frame.downscaled_gray)
    if flow is None:
        return False
    is_moved = np.linalg.norm(flow[rows], axis=-1) >= MIN_DISPLACEMENT_PIXELS
    return bool(is_moved.sum() >= MIN_MOVED_CELL_COUNT)


class ObjectSampler:
    """Emits the middle frame of the snippet at each `DETECTION_INTERVAL_SECONDS`.

    If nothing has moved since the previous such frame, and for all other snippets, it emits an
    input without pixels.
    """

    def __init__(self, index: VideoIndex, snippets: Timeline, is_fast: bool) -> None:
        edges = snippets.edges
        interval_starts = index.build_timeline_by_seconds(DETECTION_INTERVAL_SECONDS).edges[:-1]
        snippet_indices = np.flatnonzero(np.diff(np.searchsorted(interval_starts, edges)))
        frames = (edges[snippet_indices] + edges[snippet_indices + 1]) // 2
        earlier_frames = _find_earlier_frames(index, frames, FLOW_STEP_SECONDS)
        first_reference = _find_earlier_frames(index, frames[:1], DETECTION_INTERVAL_SECONDS)
        sampled_frames = np.unique(np.r_[first_reference, earlier_frames, frames])
        self.frame_indices = sampled_frames if len(frames) else edges[:1]
        self._snippets_by_frame = dict(zip(frames.tolist(), snippet_indices.tolist(), strict=True))
        self._frame_times = index.frame_times
        self._size = compute_detection_size(index)
        self._snippet_count = len(snippets)
        self._emitted_count = 0
        self._change_detector = ChangeDetector(
            SALIENT_LUMA_THRESHOLD if is_fast else MIN_LUMA_THRESHOLD
        )
        self._reference_frame: Frame | None = None
        self._previous_frame: Frame | None = None

    def process_frame(self, frame: Frame) -> list[InputChunk]:
        chunks = []
        self._reference_frame = self._reference_frame or frame
        if frame.frame_index in self._snippets_by_frame:
            snippet_index = self._snippets_by_frame[frame.frame_index]
            if self._has_moved(self._reference_frame, frame):
                chunks += self._emit_empty_inputs(snippet_index)
                chunks.append(self._emit_input(self._previous_frame or frame, frame))
            elif snippet_index - self._emitted_count >= MAX_SNIPPETS_PER_CHUNK:
                chunks += self._emit_empty_inputs(snippet_index)
            self._reference_frame = frame
        self._previous_frame = frame
        if frame.frame_index == self.frame_indices[-1]:
            chunks += self._emit_empty_inputs(self._snippet_count)
        return chunks

    def _has_moved(self, reference: Frame, frame: Frame) -> bool:
        """Return whether there is motion, as opposed to noise, a clock or a change of light."""
        if not self._change_detector.has_changed(
            reference.downscaled_yuv, frame.downscaled_yuv, update_mask=True
        ):
            return False
        if has_displacement(reference, frame, ROWS_WITHOUT_OVERLAY):
            return True
        # A clock ticks either before or after the previous frame, and an object moves in both.
        previous = self._previous_frame or reference
        pairs = [(reference, frame)]
        if previous is not reference:
            pairs += [(reference, previous), (previous, frame)]
        return all(has_displacement(*pair) for pair in pairs)

    def _emit_input(self, earlier_frame: Frame, frame: Frame) -> InputChunk:
        inputs = np.zeros((1, 1), create_input_dtype(*self._size))
        times = self._frame_times[[earlier_frame.frame_index, frame.frame_index]]
        inputs["elapsed_seconds"] = times[1] - times[0]
        inputs["image"] = self._resize_frame(frame)
        inputs["earlier_image"] = self._resize_frame(earlier_frame).convert("L")
        self._emitted_count += 1
        return InputChunk(inputs, [1])

    def _emit_empty_inputs(self, stop_snippet: int) -> list[InputChunk]:
        repeat_count = stop_snippet - self._emitted_count
        self._emitted_count = stop_snippet
        inputs = np.zeros((1, 1), create_input_dtype(0, 0))
        return [InputChunk(inputs, [repeat_count])] if repeat_count else []

    def _resize_frame(self, frame: Frame) -> Image.Image:
        return frame.image.resize(self._size, Image.Resampling.BICUBIC, reducing_gap=2)


def _find_earlier_frames(index: VideoIndex, frames: Array, seconds: float) -> Array:
    """Return the frame about `seconds` before each of `frames`, or else the video's first."""
    times = index.frame_times[frames] - seconds + FRAME_TIME_TOLERANCE_SECONDS
    return np.maximum(np.searchsorted(index.frame_times, times, "right") - 1, 0)

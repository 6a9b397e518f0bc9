"""The `motion:flow` backend: the velocity of each grid cell in each snippet. It has no weights.

All computation happens in the decoder process, on ten downscaled frames per second.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from vadflow.core.tracks import Array, Timeline
from vadflow.encoders.protocol import (
    GRAYSCALE_OUTPUT,
    MOTION_OUTPUT,
    THUMBNAIL_OUTPUT,
    EncoderOutputs,
    InputChunk,
)
from vadflow.encoders.settings import EncoderSettings
from vadflow.video.frames import DOWNSCALED_HEIGHT, DOWNSCALED_WIDTH, Frame
from vadflow.video.index import VideoIndex
lazy from vadflow.encoders.flow import FlowEstimator  # OpenCV is slow to import.

if TYPE_CHECKING:
    import torch

FLOW_FRAME_WIDTH = DOWNSCALED_WIDTH
FLOW_FRAME_HEIGHT = DOWNSCALED_HEIGHT
FLOW_CELL_SIZE = 4
FLOW_GRID_WIDTH = FLOW_FRAME_WIDTH // FLOW_CELL_SIZE
FLOW_GRID_HEIGHT = FLOW_FRAME_HEIGHT // FLOW_CELL_SIZE
FLOW_STEP_SECONDS = 0.1
# A file with a higher frame rate than its camera may repeat a frame for this long.
MAX_REPEATED_FRAME_SECONDS = 0.5
MAX_SPEED = 20  # In pixels of the downscaled frame per step.
INT8_MAX = 127
THUMBNAIL_WIDTH = 32
THUMBNAIL_HEIGHT = 24
GRAYSCALE_WIDTH = 96
GRAYSCALE_HEIGHT = 64
SNIPPETS_PER_CHUNK = 32
RECORD_DTYPE = np.dtype(
    [
        (MOTION_OUTPUT, "i1", (FLOW_GRID_HEIGHT, FLOW_GRID_WIDTH, 2)),
        (THUMBNAIL_OUTPUT, "u1", (THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH)),
        (GRAYSCALE_OUTPUT, "u1", (GRAYSCALE_HEIGHT, GRAYSCALE_WIDTH)),
    ]
)


def dequantize_velocities(quantized: Array) -> Array:
    """Convert the `motion` output to (rightward, downward) velocities.

    The unit is pixels of the 240 x 160 frame per 0.1 s.
    """
    values = quantized.astype(np.float32)
    return values * np.abs(values) * np.float32(MAX_SPEED / INT8_MAX**2)


def _quantize_velocities(velocities: Array) -> Array:
    """Map velocities to the int8 range. A square root gives slow motion the finest resolution."""
    magnitudes = np.sqrt(np.minimum(np.abs(velocities) / MAX_SPEED, 1))
    return np.rint(np.sign(velocities) * INT8_MAX * magnitudes)


class MotionSampler:
    """Computes the motion and the two grayscale images of each snippet.

    The motion is the median over the snippet's flow steps, which is robust to one outlier frame.
    The images are of the middle frame. Without `computes_flow`, only that frame is decoded.
    """

    def __init__(self, index: VideoIndex, snippets: Timeline, computes_flow: bool) -> None:
        self._middle_frames = (snippets.edges[:-1] + snippets.edges[1:]) // 2
        if computes_flow:
            step_frames = index.build_timeline_by_seconds(FLOW_STEP_SECONDS).edges[:-1]
        else:
            step_frames = self._middle_frames[:0]
        # A later partition of a video also needs the two steps that its first flow depends on.
        start, stop = np.searchsorted(step_frames, snippets.edges[[0, -1]])
        self._step_frames = step_frames[max(start - 2, 0) : stop].copy()
        self.frame_indices = np.union1d(self._step_frames, self._middle_frames)
        last_positions = np.searchsorted(self.frame_indices, snippets.edges[1:]) - 1
        self._last_sampled_frames = self.frame_indices[last_positions]  # One per snippet.
        self._frame_times = index.frame_times
        self._segment_start_frames = {frame for frame, _ in index.get_contiguous_ranges()}
        self._partition_start_frame = snippets.edges[0]
        self._snippet_index = 0
        self._step_index = 0
        self._reference_time = 0.0
        self._flow_estimator: FlowEstimator | None = None
        self._snippet_flows: list[Array] = []
        self._records = np.empty(0, RECORD_DTYPE)

    def process_frame(self, frame: Frame) -> list[InputChunk]:
        # The buffer is allocated lazily, because thousands of samplers may be queued.
        if not len(self._records):
            self._records = np.zeros((SNIPPETS_PER_CHUNK, 1), RECORD_DTYPE)
        if self._is_next_scheduled_frame(frame):
            self._step_index += 1
            self._accumulate_flow(frame)
        record_index = self._snippet_index % SNIPPETS_PER_CHUNK
        if frame.frame_index == self._middle_frames[self._snippet_index]:
            image = Image.fromarray(frame.downscaled_gray)
            for name in THUMBNAIL_OUTPUT, GRAYSCALE_OUTPUT:
                height, width = RECORD_DTYPE[name].shape
                resized = image.resize((width, height), Image.Resampling.BOX)
                self._records[name][record_index] = resized
        if frame.frame_index == self._last_sampled_frames[self._snippet_index]:
            return self._finish_snippet(record_index)
        return []

    def _is_next_scheduled_frame(self, frame: Frame) -> bool:
        return (
            self._step_index < len(self._step_frames)
            and frame.frame_index == self._step_frames[self._step_index]
        )

    def _finish_snippet(self, record_index: int) -> list[InputChunk]:
        """Store the snippet's motion. Return a chunk if the buffer is full or complete."""
        if self._snippet_flows:
            median_flow = np.median(self._snippet_flows, 0)
            self._records[MOTION_OUTPUT][record_index] = _quantize_velocities(median_flow)
        else:
            self._records[MOTION_OUTPUT][record_index] = 0
        self._snippet_flows = []
        self._snippet_index += 1
        record_count = record_index + 1
        has_more_snippets = self._snippet_index < len(self._last_sampled_frames)
        if record_count < SNIPPETS_PER_CHUNK and has_more_snippets:
            return []
        return [InputChunk(self._records[:record_count].copy(), [1] * record_count)]

    def _accumulate_flow(self, frame: Frame) -> None:
        """Add the flow since the reference frame to the snippet, scaled to `FLOW_STEP_SECONDS`."""
        if frame.is_duplicate:
            self._flow_estimator = None
            return
        frame_time = self._frame_times[frame.frame_index]
        elapsed_seconds = frame_time - self._reference_time
        if not self._flow_estimator or frame.frame_index in self._segment_start_frames:
            self._flow_estimator = FlowEstimator(frame.downscaled_gray)
        else:
            flow = self._flow_estimator.estimate_flow(frame.downscaled_gray)
            if flow is None and elapsed_seconds < MAX_REPEATED_FRAME_SECONDS:
                return  # The frame may be a repeat, so the reference stays.
            if flow is None:
                self._flow_estimator = FlowEstimator(frame.downscaled_gray)
            elif frame.frame_index >= self._partition_start_frame:
                self._snippet_flows.append(flow * (FLOW_STEP_SECONDS / elapsed_seconds))
        self._reference_time = frame_time


@dataclass
class MotionEncoder:
    """Splits the records that `MotionSampler` has computed into named outputs."""

    device: torch.device
    computes_flow: bool
    batch_size: int = SNIPPETS_PER_CHUNK

    def create_sampler(self, index: VideoIndex, snippets: Timeline) -> MotionSampler:
        return MotionSampler(index, snippets, self.computes_flow)

    def encode_batch(self, inputs: Array) -> EncoderOutputs:
        return {name: inputs[name] for name in (MOTION_OUTPUT, THUMBNAIL_OUTPUT, GRAYSCALE_OUTPUT)}


def load_encoder(
    settings: EncoderSettings, device: torch.device, output_names: Collection[str]
) -> MotionEncoder:
    return MotionEncoder(device, computes_flow=MOTION_OUTPUT in output_names)

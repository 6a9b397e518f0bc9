"""The frame index of a video."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Array, Timeline
from vadflow.storage.files import (
    hash_values,
)
from vadflow.video.timestamps import MIN_GAP_SECONDS, create_constant_rate_timing

# Part of every video's cache key. Increment it with any change to the decoded times or pixels, to
# invalidate everything that is cached about videos.
INDEX_VERSION = 2
# Stored in each index. Increment it with a change that affects only some videos, and identify those
# in `is_index_outdated`.
PROBE_VERSION = 1
FRAME_TIME_RESOLUTION = 1e-6  # Frame times are rounded to microseconds.
# Relative to the shortest frame. A time-lapse video has no held frames.
MIN_HELD_DURATION_RATIO = 2
PHASE_TOLERANCE_SECONDS = 1e-4  # A phase accumulates the rounding errors of many files.


class SamplingPhase(NamedTuple):
    """How much of a snippet has passed when a video starts, if it continues another video."""

    seconds: float = 0
    frames: int = 0


@dataclass(frozen=True)
class VideoIndex:
    """The verified frames and timing of one video stream, or of a directory of images."""

    path: Path
    stat_signature: str  # Of `path`, at a time when it had this content.
    content_hash: str  # Of the first `hashed_size` bytes, or images for a directory.
    hashed_size: int
    stream_number: int  # Counts the file's video streams from 1. It is 0 for a directory.
    other_streams: list[list[int]]  # [number, width, height] of each other multi-frame stream.
    codec: str
    width: int  # The display size, after applying the sample aspect ratio and `orientation`.
    height: int
    orientation: int | None  # The `PIL.Image.Transpose` from stored to display orientation.
    is_partial: bool
    is_browser_playable: bool  # Browsers display the same frames at the same times.
    fallback_fps: float | None  # The frame rate that replaces missing timestamps.
    is_fps_assumed: bool  # `fallback_fps` is a default, not set by the user.
    gaps: list[tuple[int, float]]  # (frame index, seconds without frames before that frame).
    frame_times: Array  # Each frame's start in seconds, then the video's end.
    pts: Array  # Each frame's PTS if that identifies the frames, otherwise empty.
    keyframe_indices: Array
    packet_signatures: Array  # (frames, 2): each packet's size and CRC-32. Empty if `pts` is.
    mask_polygons: tuple[tuple[tuple[float, float], ...], ...] = ()  # Hidden from all encoders.
    sampling_phase: SamplingPhase = SamplingPhase()  # noqa: RUF009 (It is immutable.)
    creation_time_tag: str = ""  # The unparsed recording time from the container's metadata.
    is_raw_stream: bool = False  # It has no container, so its declared frame rate may be wrong.
    lost_lead_seconds: float = 0  # The undecodable start of the file, which precedes time 0.
    # The header of an MP4 fragment. It is kept, because a recorder overwrites it when it restarts.
    init_segment: bytes = b""
    probe_version: int = PROBE_VERSION

    @cached_property
    def cache_key(self) -> str:
        """The hash that identifies these pixels and frame times in the cache."""
        return hash_values(
            INDEX_VERSION,
            self.content_hash,
            self.stream_number,
            self.fallback_fps,
            *self.mask_polygons,
            *(["phase", *map(float, self.sampling_phase)] if any(self.sampling_phase) else []),
            *([self.init_segment.hex()] if self.init_segment else []),
            *([self.held_frame_indices.tolist()] if len(self.held_frame_indices) else []),
        )

    @cached_property
    def held_frame_indices(self) -> Array:
        """The frames that are displayed for seconds, in a video whose other frames are not."""
        durations = np.diff(self.frame_times)
        for frame_index, seconds in self.gaps:
            durations[frame_index - 1] -= seconds
        min_held_seconds = max(MIN_GAP_SECONDS, MIN_HELD_DURATION_RATIO * durations.min())
        return np.flatnonzero(durations > min_held_seconds + FRAME_TIME_RESOLUTION)

    @property
    def frame_count(self) -> int:
        return len(self.frame_times) - 1

    @property
    def duration(self) -> float:
        """The length in seconds, excluding gaps."""
        return float(self.frame_times[-1]) - sum(seconds for _, seconds in self.gaps)

    def apply_fallback_fps(self, fps: float | None) -> VideoIndex:
        """Return the index retimed to `fps`, or unchanged if a container times its frames."""
        if not (fps and (self.fallback_fps or self.is_raw_stream)):
            return self
        lost_frame_count = self.lost_lead_seconds * self.frame_count / self.duration
        return replace(
            self,
            fallback_fps=float(fps),
            is_fps_assumed=False,
            gaps=[],
            lost_lead_seconds=round(lost_frame_count) / fps,
            frame_times=create_constant_rate_timing(self.frame_count, fps).frame_times,
        )

    def find_frame_indices(self, seconds: Array | float) -> Array:
        """Return the index of the frame displayed at each time, clamped to the video."""
        times = np.asarray(seconds) + FRAME_TIME_RESOLUTION
        frame_indices = np.searchsorted(self.frame_times, times, "right") - 1
        return np.clip(frame_indices, 0, self.frame_count - 1)

    def build_timeline(self, edges: Array) -> Timeline:
        """Return the timeline of the snippets between the frame indices `edges`.

        A gap inside a snippet is treated as following that snippet.
        """
        if not self.gaps:
            return Timeline(edges, self.frame_times[edges])
        gap_frames, gap_seconds = np.array(self.gaps).T
        snippet_indices = np.searchsorted(edges, gap_frames) - 1
        snippet_gaps = np.bincount(snippet_indices, gap_seconds, len(edges) - 1)
        return Timeline(edges, self.frame_times[edges], snippet_gaps)

    def get_contiguous_ranges(self) -> list[tuple[int, int]]:
        """Return the half-open ranges of frames between the gaps."""
        gap_frames = [frame for frame, _ in self.gaps]
        return list(pairwise([0, *gap_frames, self.frame_count]))

    def build_timeline_by_frames(self, stride: int) -> Timeline:
        """Return a timeline with a snippet every `stride` frames, restarting after each gap.

        With a `sampling_phase`, the first snippet may start after frame 0.
        """
        starts = []
        for start, stop in self.get_contiguous_ranges():
            skipped_count = 0 if start else -self.sampling_phase.frames % stride
            frames = np.arange(start + skipped_count, stop, stride)
            starts.append(frames if len(frames) else np.array([start]))
        return self.build_timeline(np.concatenate([*starts, [self.frame_count]]))

    def build_timeline_by_seconds(self, step_seconds: float) -> Timeline:
        """Return a timeline with a snippet every `step_seconds`, restarting after each gap.

        A snippet starts at each frame that is displayed at a multiple of `step_seconds`. A held
        frame is a snippet by itself, so that a later frame's score does not cover its seconds.
        With a `sampling_phase`, the first snippet may start after frame 0.
        """
        gap_seconds_by_frame = dict(self.gaps)
        starts = []
        for start, stop in self.get_contiguous_ranges():
            times = self.frame_times[start : stop + 1] - self.frame_times[start]
            times[-1] -= gap_seconds_by_frame.get(stop, 0)
            if self.sampling_phase.seconds and not start:
                times += self.sampling_phase.seconds - PHASE_TOLERANCE_SECONDS
            step_counts = np.ceil((times - 2 * FRAME_TIME_RESOLUTION) / step_seconds)
            frames = start + np.flatnonzero(np.diff(step_counts))
            starts.append(frames if len(frames) else np.array([start]))
        starts += [self.held_frame_indices, self.held_frame_indices + 1]
        return self.build_timeline(np.unique(np.concatenate([*starts, [self.frame_count]])))

    def copy_encoding_settings(self, source: VideoIndex) -> VideoIndex:
        """Return this index with the masks and the sampling phase of `source`."""
        return replace(
            self, mask_polygons=source.mask_polygons, sampling_phase=source.sampling_phase
        )

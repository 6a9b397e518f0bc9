"""Exporting frame ranges as H.264 MP4 clips, in display orientation and with the source timing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image

from vadflow.core.tracks import Array
from vadflow.runtime.progress import create_progress_bar
from vadflow.runtime.workers import TaskFinished, stream_task_results
from vadflow.video.index import VideoIndex
from vadflow.video.joined_index import JoinedIndex
from vadflow.video.reader import FrameReader

TICKS_PER_SECOND = 90_000
TIME_BASE = Fraction(1, TICKS_PER_SECOND)
MAX_FRAME_RATE_DENOMINATOR = 1001  # As in the NTSC rate 30000/1001.
END_TOLERANCE_SECONDS = 1e-4  # Excludes the frame that starts exactly at an interval's end.
ENCODER_OPTIONS = {
    "crf": "18",
    "preset": "veryfast",
    # Without B-frames, each packet is stored at its frame's time, even at a variable frame rate.
    "bf": "0",
    # Players guess the color space of a file that does not declare it.
    "x264-params": "colorprim=bt709:transfer=bt709:colormatrix=bt709",
}


@dataclass(frozen=True)
class FrameRange:
    """The half-open range [`start_frame`, `stop_frame`) of a video's frames."""

    index: VideoIndex
    start_frame: int
    stop_frame: int

    @classmethod
    def from_seconds(
        cls, index: VideoIndex, start: float, end: float, margin: float = 0
    ) -> Self | None:
        """Return the frames displayed from `start` to `end` seconds, or None if there are none.

        The range is extended by `margin` seconds on each side, but not across a gap.
        """
        start_frame, stop_frame = _find_frame_bounds(index, start, end)
        if end <= 0 or start >= index.frame_times[-1] or stop_frame <= start_frame:
            return None
        padded_start, padded_stop = _find_frame_bounds(index, start - margin, end + margin)
        earlier_gaps = [frame for frame, _ in index.gaps if frame <= start_frame]
        later_gaps = [frame for frame, _ in index.gaps if frame >= stop_frame]
        return cls(index, max([padded_start, *earlier_gaps]), min([padded_stop, *later_gaps]))

    @property
    def is_whole_file(self) -> bool:
        is_whole_index = (self.start_frame, self.stop_frame) == (0, self.index.frame_count)
        return is_whole_index and not isinstance(self.index, JoinedIndex)

    @property
    def start_seconds(self) -> float:
        return float(self.index.frame_times[self.start_frame])

    @property
    def end_seconds(self) -> float:
        """The end of the last frame, excluding a gap that follows it."""
        trailing_gap = dict(self.index.gaps).get(self.stop_frame, 0)
        return float(self.index.frame_times[self.stop_frame]) - trailing_gap

    @property
    def relative_frame_times(self) -> Array:
        """Each frame's start in the clip, then the clip's end, in seconds with gaps removed."""
        times = self.index.frame_times[self.start_frame : self.stop_frame + 1] - self.start_seconds
        for frame, gap_seconds in self.index.gaps:
            if self.start_frame < frame <= self.stop_frame:
                times[frame - self.start_frame :] -= gap_seconds
        return times

    def split_at_gaps(self) -> list[FrameRange]:
        """Return the parts of this range that have no gap."""
        gap_frames = [
            frame for frame, _ in self.index.gaps if self.start_frame < frame < self.stop_frame
        ]
        edges = [self.start_frame, *gap_frames, self.stop_frame]
        return [FrameRange(self.index, start, stop) for start, stop in pairwise(edges)]


type ClipRequest = tuple[FrameRange, Path]


def write_clips(clips: Sequence[ClipRequest]) -> dict[Path, str]:
    """Write each frame range to its path, and return the error message of each path that failed.

    A failed file may be incomplete, so the paths should be in a staging directory.
    """
    passes = _group_into_decode_passes(clips)
    tasks = [(pass_clips,) for pass_clips in passes]
    errors: dict[Path, str] = {}
    with create_progress_bar("Cutting clips", len(clips), " clips") as progress_bar:
        for task_index, result in stream_task_results(_encode_clips, tasks):
            if not isinstance(result, TaskFinished):
                progress_bar.update()
            elif result.error:
                errors |= {path: result.error for _, path in passes[task_index]}
    return {path: errors[path.absolute()] for _, path in clips if path.absolute() in errors}


def _find_frame_bounds(index: VideoIndex, start: float, end: float) -> tuple[int, int]:
    start_frame = int(index.find_frame_indices(start))
    stop_frame = int(index.find_frame_indices(end - END_TOLERANCE_SECONDS)) + 1
    return start_frame, stop_frame


def _group_into_decode_passes(clips: Sequence[ClipRequest]) -> list[list[ClipRequest]]:
    """Group the clips into ascending, non-overlapping lists per video, with absolute paths.

    Many formats cannot seek, so each list is encoded from a single pass over its video.
    """
    passes_by_video: dict[str, list[list[ClipRequest]]] = defaultdict(list)
    for frame_range, path in sorted(clips, key=lambda clip: clip[0].start_frame):
        passes = passes_by_video[frame_range.index.cache_key]
        for pass_clips in passes:
            previous_range, _ = pass_clips[-1]
            if previous_range.stop_frame <= frame_range.start_frame:
                pass_clips.append((frame_range, path.absolute()))
                break
        else:
            passes.append([(frame_range, path.absolute())])
    return [pass_clips for passes in passes_by_video.values() for pass_clips in passes]


def _encode_clips(clips: list[ClipRequest], threads: int) -> Iterator[Path | None]:
    """Encode the clips of one decode pass. Yield each finished path, and None as a heartbeat."""
    frame_ranges = [frame_range for frame_range, _ in clips]
    frame_indices = np.concatenate(
        [np.arange(frame_range.start_frame, frame_range.stop_frame) for frame_range in frame_ranges]
    )
    images = FrameReader(frame_ranges[0].index, threads).read_unmasked_images_with_heartbeat(
        frame_indices
    )
    reformatter = VideoReformatter()
    for frame_range, path in clips:
        yield from _encode_clip(frame_range, path, images, reformatter, threads)
        yield path


def _encode_clip(
    frame_range: FrameRange,
    path: Path,
    images: Iterator[Image.Image | None],
    reformatter: VideoReformatter,
    threads: int,
) -> Iterator[None]:
    """Write the next frames of `images` to `path`, yielding heartbeats."""
    index = frame_range.index
    ticks = np.rint(frame_range.relative_frame_times * TICKS_PER_SECOND)
    durations = np.maximum(np.diff(ticks), 1).astype(int).tolist()
    duration_by_pts = dict(zip(np.cumsum([0, *durations[:-1]]).tolist(), durations, strict=True))
    exact_rate = Fraction(TICKS_PER_SECOND / float(np.median(durations)))
    frame_rate = exact_rate.limit_denominator(MAX_FRAME_RATE_DENOMINATOR)
    with av.open(f"file:{path}", "w", "mp4", {"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", frame_rate, ENCODER_OPTIONS, time_base=TIME_BASE)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width = index.width + index.width % 2
        encoder.height = index.height + index.height % 2
        encoder.time_base = TIME_BASE
        encoder.thread_count = threads
        for pts in [*duration_by_pts, None]:  # None flushes the encoder.
            frame = None
            if pts is not None:
                while (image := next(images)) is None:
                    yield None
                frame = _convert_to_yuv_frame(image, index, reformatter)
                frame.pts = pts
                frame.time_base = TIME_BASE
            for packet in stream.encode(frame):
                packet.duration = duration_by_pts[packet.pts]
                container.mux(packet)
            yield None


def _convert_to_yuv_frame(
    image: Image.Image, index: VideoIndex, reformatter: VideoReformatter
) -> av.VideoFrame:
    """Return `image` as a BT.709 frame, edge-padded to the even dimensions that H.264 requires."""
    pixels = np.asarray(image.resize((index.width, index.height)))
    pixels = np.pad(pixels, [(0, index.height % 2), (0, index.width % 2), (0, 0)], "edge")
    return reformatter.reformat(
        av.VideoFrame.from_ndarray(pixels, "rgb24"),
        format="yuv420p",
        dst_colorspace=Colorspace.ITU709,
        dst_color_range=ColorRange.MPEG,
        threads=1,
    )

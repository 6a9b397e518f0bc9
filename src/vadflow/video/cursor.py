"""Forward-only frame access to a video file, by sequential decoding and keyframe seeks."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain

import av
import numpy as np
from av.video.frame import PictureType

from vadflow.core.errors import VadflowError
from vadflow.core.tracks import Array
from vadflow.video.container import NO_DECODABLE_FRAMES_MESSAGE, PtsFilter, VideoContainer
from vadflow.video.frames import Frame
from vadflow.video.index import VideoIndex

HEARTBEAT_INTERVAL_FRAMES = 100


class FrameCursor(ExitStack):
    """A forward-only decoder for the frames in `frame_indices`. Other frames may be skipped.

    It seeks when the target's keyframe is more than `seek_threshold_frames` ahead. `is_damaged`
    becomes true if the stream is corrupt or a frame had to be replaced by a neighbor.
    """

    def __init__(
        self, index: VideoIndex, threads: int, frame_indices: Array, seek_threshold_frames: int
    ) -> None:
        super().__init__()
        self.index = index
        self.is_damaged = False
        self._threads = threads
        self._seek_threshold_frames = seek_threshold_frames
        self._is_needed: PtsFilter | None = None
        if len(index.pts):
            self._is_needed = set(index.pts[frame_indices].tolist()).__contains__
        self._seekable_keyframes = index.keyframe_indices
        self._decoded_count = 0
        self._frame: av.VideoFrame | None = None
        self._frame_index = -1
        self._reopen_container()

    @property
    def is_at_intra_frame(self) -> bool:
        """Whether seeking is still enabled and the current frame is an I-frame."""
        if not len(self._seekable_keyframes) or self._frame is None:
            return False
        return self._frame.pict_type == PictureType.I

    def decode_frame_with_heartbeat(self, target_index: int) -> Generator[None, None, Frame]:
        """Advance to the frame `target_index` and return it, yielding heartbeats."""
        self._seek_toward_frame(target_index)
        while self._frame_index < target_index:
            frame = next(self._frames, None)
            if frame is None:
                break
            self._frame = frame
            if self._is_needed:
                self._frame_index = int(self.index.pts.searchsorted(frame.pts or 0))
            else:
                self._frame_index += 1
            self._decoded_count += 1
            if self._decoded_count % HEARTBEAT_INTERVAL_FRAMES == 0:
                yield None
        if self._frame is None:
            raise VadflowError(NO_DECODABLE_FRAMES_MESSAGE)
        self.is_damaged |= self._container.is_damaged or bool(self._frame_index != target_index)
        return Frame(target_index, self._frame, self.index.orientation, self.index.mask_polygons)

    def decode_frames(self, frame_indices: Array) -> Iterator[Frame | None]:
        """Yield a frame for each of the ascending `frame_indices`, and None as a heartbeat."""
        for frame_index in frame_indices:
            frame = yield from self.decode_frame_with_heartbeat(frame_index)
            yield frame

    def _reopen_container(self) -> None:
        self.close()
        index = self.index
        self._container = self.enter_context(
            VideoContainer(
                index.path,
                index.hashed_size,
                index.stream_number,
                self._threads,
                index.init_segment,
            )
        )
        self._frames: Iterator[av.VideoFrame] = self._container.decode_frames(self._is_needed)
        self._frame = None
        self._frame_index = -1

    def _seek_toward_frame(self, target_index: int) -> None:
        """Seek to the target's keyframe if it is far enough ahead.

        A failed seek disables seeking and restarts decoding from the beginning of the file.
        """
        preceding_count = np.searchsorted(self._seekable_keyframes, target_index, "right")
        if not preceding_count:
            return
        keyframe_index = self._seekable_keyframes[preceding_count - 1]
        if keyframe_index <= self._frame_index + self._seek_threshold_frames:
            return
        if not self._seek_to_keyframe(keyframe_index):
            self._seekable_keyframes = self._seekable_keyframes[:0]
            self._reopen_container()

    def _seek_to_keyframe(self, keyframe_index: int) -> bool:
        """Seek, and return whether all subsequent frames are guaranteed to decode exactly.

        Intra-refresh streams flag frames as keyframes that refresh only part of the image.
        """
        keyframe_pts = int(self.index.pts[keyframe_index])
        try:
            frames = self._container.decode_from_keyframe(keyframe_pts, self._is_needed)
        except av.FFmpegError:
            return False
        first_frame = next(frames, None)
        if first_frame is None or first_frame.pts is None:
            return False
        self._frames = chain([first_frame], frames)
        return first_frame.pict_type == PictureType.I and first_frame.pts <= keyframe_pts

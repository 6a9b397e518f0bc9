"""Reading selected frames of an indexed video. All decoding of pixels goes through this module."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from vadflow.core.errors import VadflowError
from vadflow.core.tracks import Array
from vadflow.video.container import NO_DECODABLE_FRAMES_MESSAGE
from vadflow.video.cursor import FrameCursor
from vadflow.video.frames import Frame, read_image_file
from vadflow.video.index import VideoIndex
from vadflow.video.joined_index import JoinedIndex
from vadflow.video.probe import verify_source_unchanged
from vadflow.video.source_files import list_frame_files
from vadflow.video.static_gops import skip_static_gops

SEEK_THRESHOLD_FRAMES = 50  # A seek is faster than decoding if it skips more frames than this.
STATIC_GOP_SEEK_THRESHOLD_FRAMES = 3


class FrameReader:
    """Reads frames by index. `is_damaged` becomes true if one had to be replaced by a neighbor.

    With `skip_static`, static GOPs are not decoded, and an earlier frame is duplicated instead.
    """

    def __init__(self, index: VideoIndex, threads: int = 1, skip_static: bool = False) -> None:
        self.index = index
        self.threads = threads
        self.is_damaged = False
        self._skip_static = skip_static

    def read_unmasked_images_with_heartbeat(
        self, frame_indices: Array
    ) -> Iterator[Image.Image | None]:
        """Like `read_frames_with_heartbeat`, but yield display images without exclusion masks."""
        for frame in self.read_frames_with_heartbeat(frame_indices):
            yield None if frame is None else replace(frame, mask_polygons=()).image

    def read_frames_with_heartbeat(self, frame_indices: Array) -> Iterator[Frame | None]:
        """Yield a frame for each of the ascending `frame_indices`, and None as a heartbeat.

        The last frame is yielded only after the file is verified to be unchanged. A caller that
        waits for it before caching therefore never stores one video's data under another's key.
        """
        if isinstance(self.index, JoinedIndex):
            return self._read_parts(self.index, np.asarray(frame_indices))
        return self._read_and_verify_source(frame_indices)

    def _read_parts(self, index: JoinedIndex, frame_indices: Array) -> Iterator[Frame | None]:
        """Open one part at a time, and only the parts that have any of `frame_indices`."""
        first_frames = index.first_frames
        groups = np.split(frame_indices, np.searchsorted(frame_indices, first_frames[1:]))
        for part, first_frame, group in zip(index.parts, first_frames, groups, strict=True):
            if not len(group):
                continue
            reader = FrameReader(part, self.threads, self._skip_static)
            for frame in reader.read_frames_with_heartbeat(group - first_frame):
                self.is_damaged |= reader.is_damaged
                yield frame and replace(frame, frame_index=frame.frame_index + first_frame)

    def _read_and_verify_source(self, frame_indices: Array) -> Iterator[Frame | None]:
        read_source = self._read_video_file if self.index.stream_number else self._read_image_files
        remaining_count = len(frame_indices)
        try:
            for frame in read_source(frame_indices):
                if frame is not None:
                    remaining_count -= 1
                    if remaining_count == 0:
                        break
                yield frame
        except Exception:
            # If the file has changed, report that instead of the error that it caused.
            yield from verify_source_unchanged(self.index)
            raise
        yield from verify_source_unchanged(self.index)
        yield frame

    def _read_image_files(self, frame_indices: Array) -> Iterator[Frame | None]:
        image_paths = list_frame_files(self.index.path)[: self.index.hashed_size]
        for frame_index in frame_indices:
            image = self._read_image_or_neighbor(image_paths, frame_index)
            yield Frame(frame_index, image, mask_polygons=self.index.mask_polygons)

    def _read_image_or_neighbor(self, image_paths: list[Path], frame_index: int) -> Image.Image:
        """Return the first readable image from `frame_index` on, or else the last one before it."""
        later_indices = range(frame_index, len(image_paths))
        for candidate_index in chain(later_indices, reversed(range(frame_index))):
            try:
                return read_image_file(image_paths[candidate_index])
            except OSError:
                self.is_damaged = True
        raise VadflowError(NO_DECODABLE_FRAMES_MESSAGE)

    def _read_video_file(self, frame_indices: Array) -> Iterator[Frame | None]:
        index = self.index
        keyframes = index.keyframe_indices
        with ExitStack() as stack:
            if self._skip_static and len(keyframes) > 1:
                needed_indices = np.union1d(frame_indices, keyframes)
                cursor = stack.enter_context(
                    FrameCursor(
                        index, self.threads, needed_indices, STATIC_GOP_SEEK_THRESHOLD_FRAMES
                    )
                )
                lookahead = stack.enter_context(
                    FrameCursor(index, threads=1, frame_indices=keyframes, seek_threshold_frames=0)
                )
                frames = skip_static_gops(cursor, lookahead, frame_indices)
            else:
                cursor = stack.enter_context(
                    FrameCursor(index, self.threads, frame_indices, SEEK_THRESHOLD_FRAMES)
                )
                frames = cursor.decode_frames(frame_indices)
            for frame in frames:
                self.is_damaged |= cursor.is_damaged
                yield frame

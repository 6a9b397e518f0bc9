"""The index of consecutive videos, which are read as if they were one file."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from vadflow.core.tracks import concatenate_edges
from vadflow.storage.files import hash_values
from vadflow.video.index import VideoIndex


@dataclass(frozen=True)
class JoinedIndex(VideoIndex):
    """The frames of `parts` in order, counted and timed from the start of the first part.

    The fields that describe a file, such as `path` and `content_hash`, are the first part's.
    """

    parts: tuple[VideoIndex, ...] = ()

    @cached_property
    def cache_key(self) -> str:
        return hash_values(*(part.cache_key for part in self.parts))

    @cached_property
    def first_frames(self) -> list[int]:
        """The index of each part's first frame."""
        return _compute_first_frames(self.parts)

    def insert_gap(self, part_index: int, seconds: float) -> JoinedIndex:
        """Return the index with `seconds` without frames before the part `part_index`."""
        frame = self.first_frames[part_index]
        frame_times = self.frame_times.copy()
        frame_times[frame:] += seconds
        return replace(self, frame_times=frame_times, gaps=sorted([*self.gaps, (frame, seconds)]))


def join_indexes(indexes: Sequence[VideoIndex]) -> VideoIndex:
    """Return the index of consecutive videos with the same frame size. One index is unchanged."""
    if len(indexes) == 1:
        return indexes[0]
    first_frames = _compute_first_frames(indexes)
    gaps, keyframe_indices = [], []
    for index, first_frame in zip(indexes, first_frames, strict=True):
        gaps += [(first_frame + frame, seconds) for frame, seconds in index.gaps]
        keyframe_indices.append(first_frame + index.keyframe_indices)
    values = {field.name: getattr(indexes[0], field.name) for field in fields(VideoIndex)}
    values |= {
        "is_partial": any(index.is_partial for index in indexes),
        "is_browser_playable": False,
        "gaps": gaps,
        "frame_times": concatenate_edges([index.frame_times for index in indexes]),
        "keyframe_indices": np.concatenate(keyframe_indices),
        "pts": np.empty(0, np.int64),
        "packet_signatures": np.empty((0, 2), np.int64),
    }
    return JoinedIndex(**values, parts=tuple(indexes))


def locate_frame(index: VideoIndex, frame_index: int) -> tuple[VideoIndex, int]:
    """Return the index of the file that has a frame of `index`, and the frame's index in it."""
    if not isinstance(index, JoinedIndex):
        return index, frame_index
    part_index = bisect_right(index.first_frames, frame_index) - 1
    return locate_frame(index.parts[part_index], frame_index - index.first_frames[part_index])


def _compute_first_frames(indexes: Sequence[VideoIndex]) -> list[int]:
    return np.cumsum([0, *(index.frame_count for index in indexes[:-1])]).tolist()

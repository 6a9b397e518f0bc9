"""The division of a video into snippets (`Timeline`), and its scores over time (`Track`).

A snippet is a run of consecutive frames that has one feature vector and one score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# The frame rate that is assumed where seconds are needed and precomputed features have none.
NOMINAL_FPS = 30.0
SECONDS_PER_HOUR = 3600
BOX_SIDES = ["left", "top", "right", "bottom"]


@dataclass(frozen=True)
class Offset:
    """A distance along a recording, in each of the three units that an event uses."""

    seconds: float = 0
    frames: int = 0
    snippets: int = 0

    def __add__(self, other: Offset) -> Offset:
        return Offset(
            self.seconds + other.seconds, self.frames + other.frames, self.snippets + other.snippets
        )

    def __sub__(self, other: Offset) -> Offset:
        return Offset(
            self.seconds - other.seconds, self.frames - other.frames, self.snippets - other.snippets
        )


@dataclass(frozen=True)
class Timeline:
    """The snippet boundaries of one video. Its length is the snippet count, N.

    Attributes:
        edges: Frame indices, shape (N + 1,). Snippet i covers [`edges[i]`, `edges[i + 1]`).
        times: The edges in seconds of video time, shape (N + 1,), or None if the frame rate is
            unknown.
        gaps: The seconds without frames between snippet i and the next, shape (N,), which are
            nonzero where the timestamps jump forward. None means that there are no gaps.
    """

    edges: Array
    times: Array | None = None
    gaps: Array | None = None

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def frame_count(self) -> int:
        return int(self.edges[-1])

    @property
    def seconds(self) -> Array:
        """The edges in seconds, shape (N + 1,): `times`, or an estimate at `NOMINAL_FPS`."""
        return self.edges / NOMINAL_FPS if self.times is None else self.times

    @property
    def end_times(self) -> Array:
        """The end of each snippet in seconds, before any gap that follows it."""
        return self.seconds[1:] if self.gaps is None else self.seconds[1:] - self.gaps

    @property
    def snippet_durations(self) -> Array:
        """The duration of each snippet in seconds, excluding gaps."""
        return self.end_times - self.seconds[:-1]

    @property
    def duration(self) -> float:
        """The total duration in seconds, excluding gaps."""
        return float(np.ptp(self.seconds) - (0 if self.gaps is None else self.gaps.sum()))

    @property
    def length(self) -> Offset:
        """The distance from the first edge to the last, including gaps."""
        seconds, edges = self.seconds, self.edges
        return Offset(float(seconds[-1] - seconds[0]), int(edges[-1] - edges[0]), len(self))

    @classmethod
    def concatenate(cls, timelines: Sequence[Timeline]) -> Timeline:
        """Return one timeline in which each of `timelines` starts where the previous one ends."""
        if len(timelines) == 1:
            return timelines[0]
        gaps = np.concatenate(
            [np.zeros(len(part)) if part.gaps is None else part.gaps for part in timelines]
        )
        return cls(
            concatenate_edges([part.edges for part in timelines]),
            concatenate_edges([part.seconds for part in timelines]),
            gaps if gaps.any() else None,
        )

    def get_contiguous_ranges(self) -> list[tuple[int, int]]:
        """Return the half-open snippet range of each gap-free segment."""
        boundaries = [] if self.gaps is None else (np.flatnonzero(self.gaps) + 1).tolist()
        return list(pairwise([0, *boundaries, len(self)]))

    def slice_snippets(self, start: int, stop: int) -> Timeline:
        """Return the timeline of the snippets [`start`, `stop`), without a trailing gap."""
        edges = self.edges[start : stop + 1]
        if self.times is None:
            return Timeline(edges)
        if self.gaps is None:
            return Timeline(edges, self.times[start : stop + 1])
        times = self.times[start : stop + 1].copy()
        gaps = self.gaps[start:stop].copy()
        times[-1] = times[-1] - gaps[-1]
        gaps[-1] = 0
        return Timeline(edges, times, gaps if gaps.any() else None)

    def frame_to_seconds(self, frame: float, is_range_end: bool = False) -> float:
        """Return the start time of `frame`, or with `is_range_end` the end of the previous frame.

        The two differ only for the first frame after a gap.
        """
        index = np.searchsorted(self.edges, frame, "left" if is_range_end else "right") - 1
        snippet = self._slice_nearest_snippet(int(index))
        return float(np.interp(frame, snippet.edges, snippet.seconds))

    def seconds_to_frame(self, seconds: float) -> float:
        """Return the fractional frame index at `seconds`. In a gap, that is the frame after it."""
        index = np.searchsorted(self.seconds, seconds, "right") - 1
        snippet = self._slice_nearest_snippet(int(index))
        return float(np.interp(seconds, snippet.seconds, snippet.edges))

    def find_snippet_range(self, start_seconds: float, end_seconds: float) -> tuple[int, int]:
        """Return the half-open range of snippets that overlap the interval. It may be empty."""
        tolerance = 2e-3  # Times are stored rounded to milliseconds.
        start = int(np.searchsorted(self.end_times, start_seconds + tolerance, "right"))
        stop = int(np.searchsorted(self.seconds[:-1], end_seconds - tolerance))
        return start, max(stop, start)

    def count_frames_in_ranges(self, frame_ranges: list[tuple[int, int]]) -> Array:
        """Return, per snippet, the number of frames in the union of half-open `frame_ranges`."""
        cumulative_counts = np.zeros(len(self.edges), np.int64)
        previous_stop = 0
        for start, stop in sorted(frame_ranges):
            start = max(start, previous_stop)
            if stop > start:
                cumulative_counts += np.clip(self.edges - start, 0, stop - start)
                previous_stop = stop
        return np.diff(cumulative_counts)

    def _slice_nearest_snippet(self, index: int) -> Timeline:
        """Return the timeline of the single snippet `index`, clamped to the valid range."""
        index = min(max(index, 0), len(self) - 1)
        return self.slice_snippets(index, index + 1)


@dataclass(frozen=True)
class Track:
    """The anomaly scores of one video's N snippets. It is not an object track.

    Attributes:
        timeline: The snippet boundaries.
        score: The anomaly score of each snippet, shape (N,).
        classes: The scores of each class label or query, each of shape (N,).
        details: Named text columns that explain each snippet's score, each of shape (N,).
        partial: Whether the video is damaged, so that only part of it could be decoded.
        boxes: The bounding box that each score refers to, shape (N, 4), as (left, top, right,
            bottom) in pixels of the frame in display orientation. A snippet without one has NaN.
    """

    timeline: Timeline
    score: Array
    classes: dict[str, Array] = field(default_factory=dict)
    details: dict[str, Array] = field(default_factory=dict)
    partial: bool = False
    boxes: Array | None = None

    def select_query(self, query: str) -> Track:
        """Return the track with the scores of the class `query`, or unchanged if it is empty."""
        return replace(self, score=self.classes[query]) if query else self

    def slice_snippets(self, start: int, stop: int) -> Track:
        """Return the track of the snippets [`start`, `stop`)."""
        return Track(
            self.timeline.slice_snippets(start, stop),
            self.score[start:stop],
            classes={name: scores[start:stop] for name, scores in self.classes.items()},
            details={name: values[start:stop] for name, values in self.details.items()},
            partial=self.partial,
            boxes=None if self.boxes is None else self.boxes[start:stop],
        )

    @classmethod
    def concatenate(cls, tracks: list[Track]) -> Track:
        """Return one track in which each of `tracks` starts where the previous one ends."""
        return cls.from_segments(Timeline.concatenate([track.timeline for track in tracks]), tracks)

    @classmethod
    def from_segments(cls, timeline: Timeline, segments: list[Track]) -> Track:
        """Concatenate the tracks of consecutive ranges that together cover `timeline`."""
        if len(segments) == 1:
            return replace(segments[0], timeline=timeline)
        boxes = [segment.boxes for segment in segments if segment.boxes is not None]
        return cls(
            timeline,
            score=np.concatenate([segment.score for segment in segments]),
            classes=_concatenate_columns([segment.classes for segment in segments]),
            details=_concatenate_details(segments),
            partial=any(segment.partial for segment in segments),
            boxes=np.concatenate(boxes) if boxes else None,
        )


def _concatenate_columns(tables: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _concatenate_details(segments: list[Track]) -> dict[str, Array]:
    """A detail is empty in the segments that lack it, such as those that 0.3.0 has scored."""
    names = dict.fromkeys(name for segment in segments for name in segment.details)
    tables = [
        dict.fromkeys(names, np.full(len(segment.score), "", object)) | segment.details
        for segment in segments
    ]
    return _concatenate_columns(tables)


def concatenate_edges(edge_arrays: Sequence[Array]) -> Array:
    """Shift each array of boundaries to start at the end of the previous one, and join them."""
    parts = [edge_arrays[0]]
    for edges in edge_arrays[1:]:
        parts.append(edges[1:] - edges[0] + parts[-1][-1])
    return np.concatenate(parts)


def find_true_ranges(mask: Array) -> list[tuple[int, int]]:
    """Return the half-open index range of each run of true values in `mask`."""
    transitions = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(transitions[::2], transitions[1::2], strict=True))

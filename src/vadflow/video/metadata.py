"""Metadata of a scored video that remains available after its file is deleted."""

from dataclasses import dataclass, replace
from typing import Self

from vadflow.core.events import Event
from vadflow.core.tracks import Timeline, Track
from vadflow.video.index import VideoIndex
from vadflow.video.wall_clock import format_wall_clock_time, infer_recording_start


@dataclass(frozen=True)
class VideoMetadata:
    """The timing, camera and file properties of one video.

    `duration` is in seconds and excludes `gaps`, the [start, end] intervals without frames.
    `start_time` is an ISO 8601 wall-clock time, or empty if unknown. The fields from `path` on
    keep their defaults for a video that exists only as precomputed features.
    """

    duration: float
    gaps: list[list[float]]
    is_partial: bool = False
    camera: str = ""
    start_time: str = ""
    path: str = ""
    content_hash: str = ""
    width: int = 0
    height: int = 0
    is_browser_playable: bool = False
    assumed_fps: float | None = None

    @property
    def length(self) -> float:
        """The seconds from the first frame to the end, including `gaps`."""
        return self.duration + sum(end - start for start, end in self.gaps)

    @classmethod
    def from_track(cls, track: Track, index: VideoIndex | None, camera: str = "") -> Self:
        return cls.from_timeline(track.timeline, track.partial, index, camera)

    @classmethod
    def from_timeline(
        cls, timeline: Timeline, is_partial: bool, index: VideoIndex | None, camera: str = ""
    ) -> Self:
        end_times, start_times = timeline.end_times.tolist(), timeline.seconds.tolist()
        gaps = [
            [end_times[start - 1], start_times[start]]
            for start, _ in timeline.get_contiguous_ranges()[1:]
        ]
        if index is None:
            return cls(timeline.duration, gaps, is_partial, camera)
        return cls(
            timeline.duration,
            gaps,
            is_partial,
            camera,
            start_time=infer_recording_start(index),
            path=str(index.path),
            content_hash=index.content_hash,
            width=index.width,
            height=index.height,
            is_browser_playable=index.is_browser_playable,
            assumed_fps=index.fallback_fps if index.is_fps_assumed else None,
        )


def add_camera_and_time(event: Event, metadata: VideoMetadata) -> Event:
    """Return `event` with the camera name and wall-clock start time that `metadata` implies."""
    time = format_wall_clock_time(metadata.start_time, event.start)
    return replace(event, camera=metadata.camera, time=time)

"""Finding identified videos by file or by time, in the history and among those not yet stored."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from vadflow.cameras.continuity import CLOCK_CHANGE_SECONDS, MAX_GAP_SECONDS
from vadflow.cameras.identity import CameraIdentity
from vadflow.cameras.sources import RecordedVideo
from vadflow.cameras.timing import get_end_timestamp, get_start_timestamp

MAX_NEIGHBORS = 6

type IdentifiedVideo = tuple[RecordedVideo, CameraIdentity]


class VideoHistory(Protocol):
    """The stored videos. `metadata.camera` is set in each result."""

    def find_videos_by_name_or_hash(self, name: str, content_hash: str) -> list[RecordedVideo]: ...

    def find_videos_ending_after(
        self, camera: str, timestamp: float, limit: int
    ) -> list[RecordedVideo]: ...


class IdentifiedVideos:
    """The videos of `history`, and those that were added since."""

    def __init__(self, history: VideoHistory | None = None) -> None:
        self._history = history
        self._by_path: dict[Path, IdentifiedVideo] = {}
        self._by_hash: dict[str, list[IdentifiedVideo]] = defaultdict(list)
        self._by_camera: dict[CameraIdentity, list[RecordedVideo]] = defaultdict(list)

    def add_video(self, video: RecordedVideo, camera: CameraIdentity) -> None:
        self._by_path[video.path] = video, camera
        copies = self._by_hash[video.metadata.content_hash]
        if not any(camera is other_camera for _, other_camera in copies):
            copies.append((video, camera))
        if video.metadata.start_time:
            insort(self._by_camera[camera], video, key=get_end_timestamp)

    def find_versions_and_copies(
        self, video: RecordedVideo, cameras: Mapping[str, CameraIdentity]
    ) -> list[IdentifiedVideo]:
        """Return videos with the path, name or hash of `video`. `cameras` is by name."""
        content_hash = video.metadata.content_hash
        matches = [self._by_path[video.path]] if video.path in self._by_path else []
        matches += self._by_hash.get(content_hash, [])
        if self._history:
            for stored in self._history.find_videos_by_name_or_hash(video.name, content_hash):
                if stored.metadata.camera in cameras:
                    matches.append((stored, cameras[stored.metadata.camera]))
        return matches

    def find_neighbors(self, video: RecordedVideo, camera: CameraIdentity) -> list[RecordedVideo]:
        """Return videos of `camera` that may overlap or adjoin `video`, also if clocks changed."""
        if not video.metadata.start_time:
            return []
        neighbors, added_videos = [], self._by_camera.get(camera, [])
        for clock_change in 0, -CLOCK_CHANGE_SECONDS, CLOCK_CHANGE_SECONDS:
            min_end = get_start_timestamp(video) + clock_change - MAX_GAP_SECONDS
            index = bisect_left(added_videos, min_end, key=get_end_timestamp)
            neighbors += added_videos[index : index + MAX_NEIGHBORS]
            if self._history and camera.name:
                neighbors += self._history.find_videos_ending_after(
                    camera.name, min_end, MAX_NEIGHBORS
                )
        return neighbors

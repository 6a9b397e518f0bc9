"""Matching a video to a known camera: by its path first, then by its time, and last by its view."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from vadflow.cameras.identification import compute_view_similarities
from vadflow.cameras.identified_videos import IdentifiedVideos
from vadflow.cameras.identity import CameraIdentity
from vadflow.cameras.sources import RecordedVideo, VideoSource
from vadflow.cameras.timing import are_adjacent, are_simultaneous
from vadflow.core.tracks import Array

# On real footage, different cameras reach 0.34, and a view that is shifted keeps at least 0.46.
SAME_VIEW_MIN_SIMILARITY = 0.4
NAME_TOKEN_PATTERN = re.compile(r"\d+|\D+")


class CameraMatcher:
    """Finds the camera of one video among `cameras`. `signature` is that of its background."""

    def __init__(
        self,
        video: RecordedVideo,
        signature: Array,
        cameras: Sequence[CameraIdentity],
        identified_videos: IdentifiedVideos,
    ) -> None:
        self._video, self._source, self._signature = video, video.source, signature
        self._identified_videos = identified_videos
        self._mixed_directories = find_mixed_directories(cameras)
        self._cameras = [
            camera
            for camera in cameras
            if not is_contradicted(camera, self._source, self._mixed_directories)
        ]

    def find_previous_camera(self) -> CameraIdentity | None:
        """Return the camera that this file, or an earlier version or a copy of it, was given."""
        cameras_by_name = {camera.name: camera for camera in self._cameras}
        matches = self._identified_videos.find_versions_and_copies(self._video, cameras_by_name)
        matches = [(other, camera) for other, camera in matches if camera in self._cameras]
        versions = [camera for other, camera in matches if self._video.is_version_of(other)]
        copies = [camera for other, camera in matches if self._video.is_copy_of(other)]
        if self._source.is_conclusive:
            # Two cameras' files are identical if both show the recorder's "no signal" image.
            owners = [camera for camera in self._cameras if camera.has_source(self._source)]
            copies = [camera for camera in copies if camera in owners or not owners]
        return next(iter(versions + copies), None)

    def find_camera(self) -> CameraIdentity | None:
        """Return the camera with the strongest evidence, or None if the video is of a new one."""
        if self._source.has_own_channel:
            for camera in self._cameras:
                if camera.has_source(self._source):
                    return camera
        neighbors = {
            camera: self._identified_videos.find_neighbors(self._video, camera)
            for camera in self._cameras
        }
        candidates = [
            camera
            for camera, others in neighbors.items()
            if not any(are_simultaneous(self._video, other) for other in others)
        ]
        return (
            self._select_by_adjacency({camera: neighbors[camera] for camera in candidates})
            or self._select_most_similar(filter(self._has_same_label, candidates))
            or self._select_most_similar(filter(self._has_same_view, candidates))
        )

    def _select_by_adjacency(
        self, neighbors: dict[CameraIdentity, list[RecordedVideo]]
    ) -> CameraIdentity | None:
        """If several cameras' files end together, the view decides, and then the file name."""
        ranks = {
            camera: (
                self._has_same_view(camera),
                _count_equal_name_tokens(self._video, other),
                self._similarities[camera],
            )
            for camera, others in neighbors.items()
            for other in others
            if are_adjacent(self._video, other)
        }
        return max(ranks, key=ranks.__getitem__, default=None)

    def _select_most_similar(self, cameras: Iterable[CameraIdentity]) -> CameraIdentity | None:
        return max(cameras, key=lambda camera: self._similarities[camera], default=None)

    def _has_same_label(self, camera: CameraIdentity) -> bool:
        if _is_in_mixed_directory(self._source, self._mixed_directories):
            return False
        return any(
            (self._source.is_conclusive or source.is_conclusive)
            and self._source.is_same_label(source)
            and not _is_in_mixed_directory(source, self._mixed_directories)
            for source in camera.sources
        )

    def _has_same_view(self, camera: CameraIdentity) -> bool:
        return self._similarities[camera] > SAME_VIEW_MIN_SIMILARITY

    @cached_property
    def _similarities(self) -> dict[CameraIdentity, float]:
        """The similarity of the video's view to each camera's closest view."""
        views = [camera.views for camera in self._cameras]
        similarities = compute_view_similarities(self._signature, np.concatenate(views))
        first_rows = np.cumsum([0, *map(len, views[:-1])])
        maxima = np.maximum.reduceat(similarities, first_rows).tolist()
        return dict(zip(self._cameras, maxima, strict=True))


def find_mixed_directories(cameras: Iterable[CameraIdentity]) -> set[str]:
    """Return the directories whose loose clips have turned out to be of several cameras."""
    cameras_by_channel = defaultdict(set)
    for camera in cameras:
        for source in camera.sources:
            if source.is_loose:
                cameras_by_channel[source.directory, source.channel, source.stream_suffix].add(
                    camera
                )
    return {key[0] for key, owners in cameras_by_channel.items() if len(owners) > 1}


def is_contradicted(
    camera: CameraIdentity, source: VideoSource, mixed_directories: set[str]
) -> bool:
    """Return whether the paths show that `source` is another camera than `camera`."""
    if camera.has_source(source):
        return False
    if any(map(source.has_other_channel, camera.sources)):
        return True
    if _is_in_mixed_directory(source, mixed_directories):
        return False
    return any(
        source.has_other_camera_directory(known)
        for known in camera.sources
        if not _is_in_mixed_directory(known, mixed_directories)
    )


def _is_in_mixed_directory(source: VideoSource, mixed_directories: set[str]) -> bool:
    return source.is_loose and source.directory in mixed_directories


def _count_equal_name_tokens(video: RecordedVideo, other: RecordedVideo) -> int:
    tokens, other_tokens = (NAME_TOKEN_PATTERN.findall(item.path.name) for item in (video, other))
    return sum(first == second for first, second in zip(tokens, other_tokens, strict=False))

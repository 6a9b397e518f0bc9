"""The cameras that a scan or watch knows, and how a video is assigned to one."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vadflow.cameras.config import CameraSettings
from vadflow.cameras.identified_videos import IdentifiedVideos
from vadflow.cameras.identity import CameraIdentity
from vadflow.cameras.masks import MaskPolygons
from vadflow.cameras.matching import CameraMatcher, find_mixed_directories
from vadflow.cameras.naming import choose_camera_names, list_possible_names
from vadflow.cameras.sources import RecordedVideo, VideoSource
from vadflow.cameras.timing import get_start_timestamp
from vadflow.core.tracks import Array


@dataclass
class CameraRegistry:
    """Camera state, by camera name.

    Attributes:
        settings: The entries of the user's cameras file.
        normal_paths: The paths that were given with `--normal`.
        identities: The cameras that are not in the cameras file, in order of appearance.
        masks: The exclusion masks that were drawn in the review app.
        videos: The videos whose cameras are known.
    """

    settings: Mapping[str, CameraSettings] = field(default_factory=dict)
    normal_paths: Collection[Path] = ()
    identities: dict[str, CameraIdentity] = field(default_factory=dict)
    masks: Mapping[str, MaskPolygons] = field(default_factory=dict)
    videos: IdentifiedVideos = field(default_factory=IdentifiedVideos)

    def register_videos(
        self,
        videos: Sequence[RecordedVideo],
        signatures: Sequence[Array],
        reserved_names: Collection[str] = (),
    ) -> list[str]:
        """Return each video's camera name, given its background signature. Update `identities`.

        The videos are matched one by one in time order, so a batch is grouped as it would be if
        they arrived singly. Only the names of new cameras depend on the rest of the batch.
        """
        reserved_keys = {name.casefold() for name in (*self.settings, *reserved_names)}
        cameras = [
            camera
            for name, camera in self.identities.items()
            if name.casefold() not in reserved_keys
        ]
        assigned: dict[int, CameraIdentity] = {}
        for index, video in sorted(enumerate(videos), key=lambda item: _get_sort_key(item[1])):
            assigned[index] = self._assign_camera(video, signatures[index], cameras)
            self.videos.add_video(video, assigned[index])

        new_cameras = [camera for camera in cameras if not camera.name]
        clips = [(videos[index].source, camera) for index, camera in assigned.items()]
        sources = _select_naming_sources(new_cameras, cameras, clips)
        names = choose_camera_names(sources, [*reserved_keys, *self.identities])
        for camera, name in zip(new_cameras, names, strict=True):
            camera.name, self.identities[name] = name, camera
        return [assigned[index].name for index in range(len(videos))]

    def _assign_camera(
        self, video: RecordedVideo, signature: Array, cameras: list[CameraIdentity]
    ) -> CameraIdentity:
        """Return the video's camera, updated with it. A new one is appended to `cameras`."""
        matcher = CameraMatcher(video, signature, cameras, self.videos)
        camera = matcher.find_previous_camera()
        if camera:
            # The file may have moved, and the next one will then arrive beside it.
            if not any(other.has_source(video.source) for other in cameras):
                camera.add_source(video.source)
            return camera
        camera = matcher.find_camera()
        if camera is None:
            camera = CameraIdentity("", signature[None])
            cameras.append(camera)
        camera.add_source(video.source)
        camera.add_view(signature)
        return camera


def _get_sort_key(video: RecordedVideo) -> tuple[float, Path]:
    return get_start_timestamp(video), video.path


def _select_naming_sources(
    new_cameras: Sequence[CameraIdentity],
    cameras: Sequence[CameraIdentity],
    clips: Sequence[tuple[VideoSource, CameraIdentity]],
) -> list[VideoSource | None]:
    """Return the source to name each new camera after, if any.

    A directory with loose clips of several cameras names only a camera that has most of `clips`
    in it, and only when it first appears.
    """
    mixed_directories = find_mixed_directories(cameras)
    known_directories = {
        source.directory for camera in cameras if camera.name for source in camera.sources
    }
    total_counts = Counter(source.directory for source, _ in clips)
    clip_counts = Counter((source.directory, camera) for source, camera in clips)

    def can_name_camera(source: VideoSource, camera: CameraIdentity) -> bool:
        directory = source.directory
        if source.is_loose and directory in mixed_directories:
            has_majority = clip_counts[directory, camera] > total_counts[directory] / 2
            if directory in known_directories or not has_majority:
                return False
        return bool(list_possible_names(source))

    return [
        next((source for source in camera.sources if can_name_camera(source, camera)), None)
        for camera in new_cameras
    ]

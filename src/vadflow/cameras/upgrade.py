"""Deriving the sources of cameras that a history knows only by their view, as 0.3.0's does."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from vadflow.cameras.identity import CameraIdentity
from vadflow.cameras.matching import find_mixed_directories, is_contradicted
from vadflow.cameras.sources import RecordedVideo
from vadflow.core.errors import logger


def bind_stored_sources(
    stored_videos: Mapping[CameraIdentity, Sequence[RecordedVideo]], masked_names: Collection[str]
) -> None:
    """Add to each camera the sources of its `stored_videos`, which are oldest first.

    A source that was split among cameras goes to one with masks, or else to the one with most of
    its videos. Sources that were merged are separated: the first keeps the camera and its masks.
    """
    sources = {
        video.source.key: video.source for videos in stored_videos.values() for video in videos
    }
    video_counts = Counter(
        (camera, video.source.key) for camera, videos in stored_videos.items() for video in videos
    )
    pairs = sorted(
        video_counts, key=lambda pair: (pair[0].name not in masked_names, -video_counts[pair])
    )
    bound_keys = set()
    for camera, key in pairs:
        source = sources[key]
        if source.is_conclusive and key in bound_keys:
            continue
        if not is_contradicted(camera, source, find_mixed_directories(stored_videos)):
            camera.add_source(source)
            bound_keys.add(key)
        elif camera.name in masked_names:
            # Which of the merged cameras an area was drawn on is unknown, and a wrong one blinds.
            logger.warning(
                "%s included another camera, %s, which is now separate and does not inherit its "
                "ignored areas. Check the areas of both in the review app.",
                camera.name,
                source.channel or "/".join(source.camera_directories),
            )
    for camera in stored_videos:
        camera.revision += 1

"""User-facing warnings about how videos were read."""

import os
from collections.abc import Mapping

from vadflow.core.errors import format_truncated_list
from vadflow.runtime.progress import format_approximate_duration
from vadflow.video.index import VideoIndex

MAX_LISTED_VIDEOS = 20


def format_timing_warnings(indexes: Mapping[str, VideoIndex], fps_setting: str) -> list[str]:
    """Return warnings that list the videos with an assumed frame rate, gaps or a lost start.

    `fps_setting` names the option with which the user can set the frame rate.
    """
    assumed_fps_videos = [
        f"{name} ({index.fallback_fps:g} fps)"
        for name, index in indexes.items()
        if index.is_fps_assumed
    ]
    videos_with_gaps = [
        f"{name} ({_format_gaps(index)})" for name, index in indexes.items() if index.gaps
    ]
    videos_with_lost_lead = [
        f"{name} ({round(index.lost_lead_seconds, 2):g} s)"
        for name, index in indexes.items()
        if index.lost_lead_seconds
    ]
    return _format_warnings(
        {
            f"times may be wrong without {fps_setting}, because the frame rate is assumed": (
                assumed_fps_videos
            ),
            "the timestamps have gaps, which count toward event times but not toward duration": (
                videos_with_gaps
            ),
            "the start was not scanned, because it precedes the first decodable keyframe": (
                videos_with_lost_lead
            ),
        }
    )


def format_unread_stream_warnings(indexes: Mapping[str, VideoIndex]) -> list[str]:
    """Return a warning that lists the video streams of these files that are not in `indexes`."""
    read_streams = {(index.path, index.stream_number) for index in indexes.values()}
    unread_streams = {}
    for name, index in indexes.items():
        # The name may end in a stream suffix, such as "#2", and a dataset's may lack the extension.
        base_name = os.fsencode(index.path.name).decode(errors="backslashreplace")
        file_name = name.rpartition(base_name)[0] + base_name
        for number, width, height in index.other_streams:
            if (index.path, number) not in read_streams:
                unread_streams[index.path, number] = f"{file_name}#{number} ({width} x {height})"
    message = "additional video streams are read only when passed by name"
    return _format_warnings({message: list(unread_streams.values())})


def _format_gaps(index: VideoIndex) -> str:
    total_seconds = sum(seconds for _, seconds in index.gaps)
    return f"{format_approximate_duration(total_seconds)} in {len(index.gaps):,} gap(s)"


def _format_warnings(videos_by_message: Mapping[str, list[str]]) -> list[str]:
    return [
        f"{message}: {format_truncated_list(videos, MAX_LISTED_VIDEOS)}"
        for message, videos in videos_by_message.items()
        if videos
    ]

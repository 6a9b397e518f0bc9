"""Each camera's last footage, backlog and disk usage, as the history records them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from vadflow.runtime.progress import format_approximate_duration
from vadflow.storage.files import parse_modification_time
from vadflow.store.camera_health import CameraHealth, VideoTiming
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.streams import StreamState
from vadflow.video.layouts import get_source_key
from vadflow.video.wall_clock import format_wall_clock_time

MAX_PACKET_AGE_SECONDS = 60
# A recorder's camera that is offline for longer counts as removed, since no file lists them.
MAX_OFFLINE_SECONDS = 7 * 24 * 3600
MAX_SAMPLED_FILES = 1000  # Of a longer backlog, each camera's share is estimated from a sample.


@dataclass(frozen=True)
class CameraStatus:
    """The field names are the keys of a camera in `vadflow status --json`.

    Attributes:
        is_live: Whether vadflow records its stream. Otherwise its footage comes from files.
        last_footage: The ISO 8601 time at which its footage ends, by its own clock, or "".
        last_footage_time: The POSIX time of its last packet, or its last file's mtime, or None.
        backlog_count: How many of its files wait to be scored.
        segment_bytes: The size of the segments that vadflow has recorded of it.
        problem: What is wrong, as a clause, or "".
    """

    name: str
    is_live: bool = False
    last_footage: str = ""
    last_footage_time: float | None = None
    backlog_count: int = 0
    segment_bytes: int = 0
    problem: str = ""


class Backlog(NamedTuple):
    """The files that wait to be scored.

    `oldest_time` is the earliest ctime of those that were never scored.
    """

    file_count: int
    oldest_time: float | None
    counts_by_camera: Mapping[str, int]


def load_camera_statuses(
    store: EventStore, now: float, is_running: bool
) -> tuple[list[CameraStatus], Backlog]:
    """Return the cameras by name, and the backlog. `is_running` says whether a watch runs."""
    cameras = {
        state.camera: _describe_stream(state, now, is_running)
        for state in store.streams.list_states()
    }
    health = store.camera_health.get_cameras()
    last_videos = {}
    for name in store.videos.list_cameras():
        camera_health = health.get(name, CameraHealth(name))
        video = store.camera_health.find_last_video(camera_health)
        if video and name not in cameras:
            last_videos[name] = video
            cameras[name] = _describe_files(store, video, camera_health, now)
    backlog = _load_backlog(store, last_videos)
    segment_bytes = store.retention.get_segment_bytes()
    statuses = [
        replace(
            camera,
            backlog_count=backlog.counts_by_camera.get(name, 0),
            segment_bytes=segment_bytes.get(name, 0),
        )
        for name, camera in sorted(cameras.items())
    ]
    return statuses, backlog


def format_age(seconds: float) -> str:
    """Return a duration such as `20 min` or `3 days`. A negative one is due to clock skew."""
    days = seconds / (24 * 3600)
    return f"{days:,.0f} days" if days >= 2 else format_approximate_duration(max(seconds, 0))


def _describe_stream(state: StreamState, now: float, is_running: bool) -> CameraStatus:
    """A stopped watch's states are outdated, so they are no problem of the camera."""
    packet_time, problem, last_footage = state.last_packet_time, "", ""
    if is_running and not state.is_connected:
        problem = f"not connected, because {state.reason}" if state.reason else "not connected yet"
    elif is_running and packet_time is not None and now - packet_time > MAX_PACKET_AGE_SECONDS:
        problem = f"no video for {format_age(now - packet_time)}"
    if packet_time is not None:
        last_footage = datetime.fromtimestamp(int(packet_time)).astimezone().isoformat()
    return CameraStatus(state.camera, True, last_footage, packet_time, problem=problem)


def _describe_files(
    store: EventStore, video: VideoTiming, health: CameraHealth, now: float
) -> CameraStatus:
    record = store.videos.get_record(video.name)
    assert record
    last_footage = format_wall_clock_time(record.metadata.start_time, video.length_seconds)
    modification_time = parse_modification_time(video.stat_signature)
    problem, silent_seconds = "", now - (health.arrival_time or now)
    if health.is_offline and silent_seconds <= MAX_OFFLINE_SECONDS:
        problem = f"offline, with no new video for {format_age(silent_seconds)}"
    return CameraStatus(health.camera, False, last_footage, modification_time, problem=problem)


def _load_backlog(store: EventStore, last_videos: Mapping[str, VideoTiming]) -> Backlog:
    """A file has no camera until it is scored, so it counts for the one with similar paths."""
    files, file_count = store.retention.sample_pending_files(MAX_SAMPLED_FILES)
    if not files:
        return Backlog(0, None, {})
    root = Path(store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY, ""))
    cameras_by_directory = store.retention.get_camera_directories()
    cameras_by_key = {
        get_source_key(root / video.name): camera for camera, video in last_videos.items()
    }
    sample_counts = Counter(
        cameras_by_directory.get(file.path.partition("/")[0])
        or cameras_by_key.get(get_source_key(root / file.path), "")
        for file in files
    )
    counts = {
        camera: round(count * file_count / len(files)) for camera, count in sample_counts.items()
    }
    # A file that is queued again after a mask was removed still has its old ctime.
    new_file_times = (
        file.change_time
        for file in sorted(files, key=lambda file: file.change_time)
        if not store.file_states.is_scored(file.path, file.stat_signature)
    )
    return Backlog(file_count, next(new_file_times, None), counts)

"""Deciding which of a camera's videos are adjacent, so that they form one recording."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from vadflow.cameras.directories import remove_times, select_camera_directories
from vadflow.video.layouts import infer_camera_name, is_live_segment
from vadflow.video.metadata import VideoMetadata

# File names have whole seconds, so a start time can be up to a second early.
MAX_GAP_SECONDS = 1.5
# Some recorders repeat the last seconds of a file at the start of the next one.
MAX_OVERLAP_SECONDS = 5
MIN_PRE_ROLL_SECONDS = 1  # A shorter overlap can come from the whole seconds in file names.
CLOCK_CHANGE_SECONDS = 3600


def to_timestamp(start_time: str) -> float | None:
    """Return the POSIX time of an ISO 8601 time, or None if it is empty.

    A time without a zone counts as UTC, so that the result does not depend on the machine.
    """
    if not start_time:
        return None
    time = datetime.fromisoformat(start_time)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def is_continuation(previous: VideoMetadata, following: VideoMetadata) -> bool:
    """Return whether `following` starts where `previous` ends, on the same camera."""
    if previous.camera != following.camera:
        return False
    if (previous.width, previous.height) != (following.width, following.height):
        return False
    if _find_overlap(previous, following) is None:
        return False
    # One name can cover several cameras, as `--scene` does.
    return not _states_different_cameras(Path(previous.path), Path(following.path))


def measure_pre_roll(previous: VideoMetadata, following: VideoMetadata) -> float:
    """Return the seconds at the end of `previous` that its continuation `following` repeats."""
    if is_live_segment(Path(following.path)):
        return 0  # Its name overlaps only to correct the drift of the camera's clock.
    overlap = _find_overlap(previous, following) or 0
    return overlap if overlap > MIN_PRE_ROLL_SECONDS else 0


def group_into_recordings(videos: Mapping[str, VideoMetadata]) -> list[list[str]]:
    """Return the names of each run of adjacent videos, in time order.

    The runs are in the order in which `videos` has their first video. A video with no start time
    is a run by itself.
    """
    recordings = [[name] for name, video in videos.items() if not video.start_time]
    timestamps = {name: to_timestamp(video.start_time) for name, video in videos.items()}
    timed_names = sorted((time, name) for name, time in timestamps.items() if time is not None)
    # A camera has several open recordings only if its files overlap, as a copy's do.
    open_recordings: dict[str, list[list[str]]] = defaultdict(list)
    for timestamp, name in timed_names:
        video = videos[name]
        candidates = open_recordings[video.camera]
        recording = next(
            (run for run in candidates if is_continuation(videos[run[-1]], video)), None
        )
        if recording is None:
            recording = []
            recordings.append(recording)
            min_end = timestamp - CLOCK_CHANGE_SECONDS - MAX_GAP_SECONDS
            candidates[:] = [
                run
                for run in candidates
                if (timestamps[run[-1]] or 0) + videos[run[-1]].length >= min_end
            ]
            candidates.append(recording)
        recording.append(name)
    order = {name: index for index, name in enumerate(videos)}
    return sorted(recordings, key=lambda run: order[run[0]])


def _find_overlap(previous: VideoMetadata, following: VideoMetadata) -> float | None:
    """Return the overlap in seconds, negative for a gap, or None if the times are not adjacent."""
    if not (previous.start_time and following.start_time):
        return None
    max_overlap = max(min(MAX_OVERLAP_SECONDS, previous.length / 2), MIN_PRE_ROLL_SECONDS)
    for interval in _list_possible_intervals(previous.start_time, following.start_time):
        if interval > 0 and -MAX_GAP_SECONDS <= previous.length - interval <= max_overlap:
            return previous.length - interval
    return None


def _states_different_cameras(path: Path, other_path: Path) -> bool:
    """Compare the camera names in two paths or, if one has none, their camera directories."""
    names = {infer_camera_name(item).casefold() for item in (path, other_path)}
    if all(names):
        return len(names) > 1
    directories, other_directories = (
        select_camera_directories(remove_times(item.parent.parts)) for item in (path, other_path)
    )
    return directories != other_directories


def _list_possible_intervals(start_time: str, end_time: str) -> set[float]:
    """Return the seconds between two ISO 8601 times, as written and in this machine's zone.

    These differ for times without a zone if daylight saving time starts or ends between them.
    """
    start, end = datetime.fromisoformat(start_time), datetime.fromisoformat(end_time)
    return {
        (to_timestamp(end_time) or 0) - (to_timestamp(start_time) or 0),
        end.timestamp() - start.timestamp(),
        end.replace(fold=1).timestamp() - start.timestamp(),
    }

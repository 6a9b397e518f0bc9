"""What the times of two videos show about their cameras."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from vadflow.cameras.continuity import MAX_OVERLAP_SECONDS, is_continuation, to_timestamp
from vadflow.cameras.sources import RecordedVideo

MIN_OVERLAP_SECONDS = 1  # File names have whole seconds.
NO_OFFSET = timedelta()


def get_start_timestamp(video: RecordedVideo) -> float:
    return to_timestamp(video.metadata.start_time) or 0


def get_end_timestamp(video: RecordedVideo) -> float:
    return get_start_timestamp(video) + video.metadata.length


def are_adjacent(video: RecordedVideo, other: RecordedVideo) -> bool:
    """Return whether one continues the other, with the same name pattern in the same directory."""
    if video.source.key != other.source.key:
        return False
    metadata = replace(video.metadata, camera=other.metadata.camera)
    return is_continuation(other.metadata, metadata) or is_continuation(metadata, other.metadata)


def are_simultaneous(video: RecordedVideo, other: RecordedVideo) -> bool:
    """Return whether two videos with start times overlap by more than one camera's files can."""
    if video.path == other.path or video.is_copy_of(other):
        return False
    # Tools that cut or convert a series of clips give them all about the same creation time tag.
    if not video.source.is_timed and video.source.key == other.source.key:
        return False
    earlier, later = sorted((video, other), key=get_start_timestamp)
    is_same_start = get_start_timestamp(earlier) == get_start_timestamp(later)
    if earlier.metadata.assumed_fps:  # Its length is a guess.
        return is_same_start
    overlap = min(map(get_end_timestamp, (video, other))) - get_start_timestamp(later)
    shorter_length = min(video.metadata.length, other.metadata.length)
    max_pre_roll = max(min(MAX_OVERLAP_SECONDS, shorter_length / 2), MIN_OVERLAP_SECONDS)
    if overlap <= max_pre_roll:
        return False
    start = datetime.fromisoformat(later.metadata.start_time)
    return bool(start.tzinfo) or not _is_repeated_hour(start.replace(minute=0, second=0))


@lru_cache(1024)
def _is_repeated_hour(local_time: datetime) -> bool:
    """Return whether `local_time` occurs twice in any time zone, since a recorder's is unknown."""
    return any(
        (zone.utcoffset(local_time) or NO_OFFSET)
        > (zone.utcoffset(local_time.replace(fold=1)) or NO_OFFSET)
        for zone in _load_time_zones()
    )


@cache
def _load_time_zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]

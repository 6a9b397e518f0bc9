"""The wall-clock time of a recording, from its path or container tags, never from file times."""

from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from vadflow.core.tracks import Array, Timeline
from vadflow.video.filename_timestamps import is_plausible_date, parse_filename_dates
from vadflow.video.index import VideoIndex
from vadflow.video.layouts import parse_path_timestamp

MAX_TAG_DATE_DIFFERENCE_DAYS = 1
MAX_TIMESTAMP = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def infer_recording_start(index: VideoIndex) -> str:
    """Return the first frame's time in ISO 8601, or "" if it is unknown or ambiguous."""
    start_time = parse_path_timestamp(index.path)
    if start_time is None:
        start_time = _parse_creation_time_tag(index)
    if start_time is None:
        return ""
    return format_wall_clock_time(start_time.isoformat(), round(index.lost_lead_seconds))


def convert_to_timezone(time: str, timezone: tzinfo) -> str:
    """Return an ISO 8601 `time` in `timezone`. It is unchanged if it is empty or has no zone."""
    parsed = datetime.fromisoformat(time) if time else None
    return parsed.astimezone(timezone).isoformat() if parsed and parsed.tzinfo else time


def compute_wall_clock_times(
    start_time: str, timeline: Timeline, timezone: tzinfo | None = None
) -> Array | None:
    """Return each snippet's start in seconds since 1970, or None if `start_time` is empty.

    The seconds are those of a clock in `timezone`, where a `start_time` without a zone is taken to
    be. With no `timezone`, they are those of the recorder's clock, whatever its zone.
    """
    if not start_time:
        return None
    start, offsets = datetime.fromisoformat(start_time), timeline.seconds[:-1].astype(float)
    if timezone is None:
        return start.replace(tzinfo=UTC).timestamp() + offsets
    timestamps = start.replace(tzinfo=start.tzinfo or timezone).timestamp() + offsets
    # A zone's offset changes only on a whole minute.
    minutes, minute_indices = np.unique(timestamps // 60, return_inverse=True)
    utc_offsets = np.array([_get_utc_offset(minute * 60, timezone) for minute in minutes])
    return timestamps + utc_offsets[minute_indices]


def format_wall_clock_time(start_time: str, offset_seconds: float) -> str:
    """Return the ISO 8601 time `offset_seconds` after `start_time`, in the same time zone.

    The result is empty if `start_time` is empty or the sum is out of range.
    """
    if not start_time:
        return ""
    try:
        timestamp = datetime.fromisoformat(start_time) + timedelta(seconds=offset_seconds)
    except OverflowError:  # A corrupt PTS can be thousands of years in the future.
        return ""
    return timestamp.isoformat(timespec="seconds")


def _parse_creation_time_tag(index: VideoIndex) -> datetime | None:
    """Return the container's creation time if it is plausible as the recording time."""
    text = index.creation_time_tag.strip()
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        return None
    is_date_only = len(text) <= len("YYYY-MM-DD")
    # A clock that was never set reports midnight on January 1.
    is_clock_unset = timestamp.replace(tzinfo=None) == datetime(timestamp.year, 1, 1)
    if is_date_only or is_clock_unset or not is_plausible_date(timestamp.date()):
        return None
    # If the file name has a different date, the tag is the time of a later conversion.
    differences = [abs(date - timestamp.date()).days for date in parse_filename_dates(index.path)]
    return timestamp if min(differences, default=0) <= MAX_TAG_DATE_DIFFERENCE_DAYS else None


def _get_utc_offset(timestamp: float, timezone: tzinfo) -> float:
    # A corrupt PTS can be thousands of years in the future.
    time = datetime.fromtimestamp(min(timestamp, MAX_TIMESTAMP), timezone)
    return (time.utcoffset() or timedelta()).total_seconds()

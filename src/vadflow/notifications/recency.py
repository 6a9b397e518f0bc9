"""Estimating when an event happened on the watch's clock, and whether it is recent."""

from datetime import datetime, tzinfo
from enum import Enum, auto
from typing import NamedTuple

from vadflow.storage.files import parse_modification_time
from vadflow.store.notifications import CollectedEvent

# Counted from the end of the event's file, because no event is known before its file is finished.
MAX_RECENT_SECONDS = 600
MAX_CLOCK_LEAD_SECONDS = 120


class Recency(Enum):
    RECENT = auto()  # By the time of the footage.
    RECENT_FILE = auto()  # Only by the file's modification time, which a copy has too.
    OLD = auto()


class EventAge(NamedTuple):
    recency: Recency
    event_time: float


def estimate_event_age(
    item: CollectedEvent, now: float, max_age_seconds: float, timezone: tzinfo | None
) -> EventAge:
    """Use the footage's time if it is recent. Otherwise the camera's clock may be wrong."""
    event = item.event
    known_after_seconds = max(item.video_seconds, event.end) - event.start
    footage_time = _parse_footage_time(event.time, timezone)
    if footage_time is not None:
        age_seconds = now - footage_time - known_after_seconds
        if -MAX_CLOCK_LEAD_SECONDS <= age_seconds <= max_age_seconds:
            return EventAge(Recency.RECENT, footage_time)
    modification_time = min(parse_modification_time(item.stat_signature) or now, now)
    file_time = modification_time - item.video_seconds + event.start
    if now - file_time - known_after_seconds <= max_age_seconds:
        return EventAge(Recency.RECENT_FILE, file_time)
    return EventAge(Recency.OLD, file_time)


def _parse_footage_time(text: str, timezone: tzinfo | None) -> float | None:
    """A time without a zone is in the camera's `timezone`, or else in this machine's."""
    try:
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or timezone).timestamp()
    except ValueError, OverflowError:
        return None

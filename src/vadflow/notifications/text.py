"""The sentences of a message. They are plain text, in which each name is one short line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from vadflow.core.errors import format_truncated_list
from vadflow.core.events import Event
from vadflow.notifications.incidents import Incident
from vadflow.notifications.message import sanitize_text
from vadflow.runtime.progress import format_approximate_duration

MAX_REASON_LENGTH = 200
MAX_LISTED_NAMES = 8
MAX_TITLE_LABELS = 3
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_timestamp(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M}"


def format_camera(incident: Incident) -> str:
    return sanitize_text(incident.event.camera or incident.event.video)


def format_title(incident: Incident) -> str:
    labels = format_truncated_list(list(map(sanitize_text, incident.labels)), MAX_TITLE_LABELS)
    return f"{format_camera(incident)}: {labels}"


def format_event_time(incident: Incident) -> str:
    """Return the footage's time or, if it has none, an estimate from its file's time."""
    if not incident.event.time:
        return f"about {format_timestamp(incident.event_time)}"
    time = datetime.fromisoformat(incident.event.time)
    is_local = (
        time.utcoffset() == datetime.fromtimestamp(incident.event_time).astimezone().utcoffset()
    )
    return f"{time:{TIME_FORMAT}}" if is_local else f"{time:{TIME_FORMAT} %Z}".rstrip()


def format_incident_lines(incident: Incident) -> list[str]:
    """Return what happened, where and when. Some services show no title, so this has it all."""
    reasons = dict.fromkeys(_format_reason(item.event) for item in incident.items)
    lines = list(reasons)[:MAX_TITLE_LABELS]
    if incident.objects:
        lines.append(f"Objects: {_format_names(incident.objects)}")
    return [*lines, f"{format_camera(incident)}, {format_event_time(incident)}"]


def format_list_entry(incident: Incident) -> str:
    reason = sanitize_text(incident.event.why, MAX_REASON_LENGTH // 2)
    entry = f"{format_title(incident)}, {format_event_time(incident)}"
    return f"{entry} ({reason})" if reason else entry


def format_held_count(incidents: Sequence[Incident]) -> str:
    labels = _format_names([label for incident in incidents for label in incident.labels])
    return f"The cooldown held back {format_count(len(incidents), 'event')}: {labels}."


def format_camera_counts(incidents: Sequence[Incident]) -> str:
    counts = Counter(map(format_camera, incidents)).most_common()
    entries = [f"{camera} ({count:,})" for camera, count in counts]
    return f"By camera: {format_truncated_list(entries, MAX_LISTED_NAMES)}"


def format_outages(changes: Sequence[Incident]) -> list[str]:
    """Return a sentence for each camera that went offline or came online in `changes`."""
    entries: dict[str, list[str]] = {}
    for change in changes:
        entry = f"{sanitize_text(change.event.label)} at {format_event_time(change)}"
        entries.setdefault(format_camera(change), []).append(entry)
    return [f"{camera}: {format_truncated_list(items, 4)}." for camera, items in entries.items()]


def format_scored_video(seconds_by_camera: Mapping[str, float]) -> str:
    entries = [
        f"{sanitize_text(camera)} {format_approximate_duration(seconds)}"
        for camera, seconds in sorted(seconds_by_camera.items())
    ]
    return f"Video scored: {format_truncated_list(entries, MAX_LISTED_NAMES) or 'none'}."


def format_missing_video(camera: str, seconds: float) -> str:
    return f"{sanitize_text(camera)}: {format_approximate_duration(seconds)} of video is missing."


def _format_reason(event: Event) -> str:
    label, reason = sanitize_text(event.label), sanitize_text(event.why, MAX_REASON_LENGTH)
    return f"{label}: {reason}" if reason else label


def _format_names(names: Sequence[str]) -> str:
    return format_truncated_list(list(dict.fromkeys(map(sanitize_text, names))), MAX_LISTED_NAMES)

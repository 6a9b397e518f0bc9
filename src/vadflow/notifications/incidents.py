"""Grouping the events of one camera that overlap in time, so that they share a message."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vadflow.cameras.tampering import TAMPERING_REASONS
from vadflow.core.events import Event
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.loading import load_feedback
from vadflow.storage.files import get_stat_signature, parse_modification_time
from vadflow.store.event_store import EventStore
from vadflow.store.notifications import CollectedEvent
from vadflow.store.records import STATUS_QUERY

type Span = tuple[float, float]

# Without a limit, one event that stays open for hours would silence its camera.
MAX_INCIDENT_SECONDS = 600


@dataclass(frozen=True)
class Incident:
    """The remaining events of an incident, the most informative first."""

    items: Sequence[CollectedEvent]

    @property
    def number(self) -> int | None:
        return self.main_item.incident

    @property
    def main_item(self) -> CollectedEvent:
        return self.items[0]

    @property
    def event(self) -> Event:
        return self.main_item.event

    @property
    def event_time(self) -> float:
        return self.main_item.event_time or self.main_item.collect_time

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(item.event.label for item in self.items))

    @property
    def objects(self) -> list[str]:
        return list(dict.fromkeys(name for item in self.items for name in item.event.objects))


class Overlap(NamedTuple):
    """The incident that an event overlaps, and whether the event's rule is new in that incident."""

    incident: int
    is_new_rule: bool


def is_tampering(item: CollectedEvent) -> bool:
    event = item.event
    is_explained = any(reason in event.why for reason in TAMPERING_REASONS.values())
    return is_explained or event.label in TAMPERING_REASONS


def is_connectivity_change(item: CollectedEvent) -> bool:
    """Return whether the event says that a camera went offline or came online."""
    return item.query == STATUS_QUERY and not is_tampering(item)


def is_camera_state(item: CollectedEvent) -> bool:
    return item.query == STATUS_QUERY or is_tampering(item)


def compute_priority(item: CollectedEvent) -> tuple[bool, bool, float]:
    """Return a sort key that ranks tampering highest, then a rule's event, and then by score."""
    return is_tampering(item), bool(item.event.rule), item.event.score


def find_overlapping_incident(store: EventStore, item: CollectedEvent) -> Overlap | None:
    """Return the incident that a new event overlaps. A camera's state is always its own."""
    if is_camera_state(item):
        return None
    span, rule = _get_recording_span(item), item.event.rule
    spans: dict[int, list[Span]] = defaultdict(list)
    rule_spans = []
    for other in store.notifications.get_latest_camera_events(item.event.camera, item.number):
        if other.incident and other.recording == item.recording and not is_camera_state(other):
            spans[other.incident].append(_get_recording_span(other))
            if other.event.rule == rule:
                rule_spans.append(_get_recording_span(other))
    for incident, incident_spans in spans.items():
        is_open = span[0] - min(incident_spans)[0] <= MAX_INCIDENT_SECONDS
        if is_open and _overlaps_any(span, incident_spans):
            # The rule's first event may have become an incident of its own.
            has_fired = any(_overlaps_any(other, incident_spans) for other in rule_spans)
            return Overlap(incident, is_new_rule=bool(rule) and not has_fired)
    return None


def load_incidents(store: EventStore, numbers: Collection[int]) -> list[Incident]:
    """Return the incidents in order, without the events that were merged or dismissed."""
    groups: dict[int | None, list[CollectedEvent]] = defaultdict(list)
    for item in _drop_dismissed_events(store, store.notifications.get_incident_events(numbers)):
        groups[item.incident].append(item)
    return [
        Incident(sorted(items, key=compute_priority, reverse=True)) for items in groups.values()
    ]


def _overlaps_any(span: Span, others: Sequence[Span]) -> bool:
    return any(span[0] <= end and start <= span[1] for start, end in others)


def _get_recording_span(item: CollectedEvent) -> Span:
    return item.offset_seconds + item.event.start, item.offset_seconds + item.event.end


def _get_file_start_time(item: CollectedEvent) -> float:
    end_time = min(parse_modification_time(item.stat_signature) or 0, item.collect_time)
    return end_time - item.video_seconds


def _drop_dismissed_events(store: EventStore, items: list[CollectedEvent]) -> list[CollectedEvent]:
    # Loading every verdict would delay a new event, which no earlier verdict can be about.
    signature = get_stat_signature(store.output_directory / VERDICTS_FILENAME)
    verdict_time = parse_modification_time(signature)
    if verdict_time is None or all(verdict_time < _get_file_start_time(item) for item in items):
        return items
    feedback = load_feedback(store)
    if not feedback.examples:
        return items
    verdicts = [feedback.find_verdict(item.event) for item in items]
    return [
        item
        for item, verdict in zip(items, verdicts, strict=True)
        if verdict is None or verdict.is_true_positive
    ]

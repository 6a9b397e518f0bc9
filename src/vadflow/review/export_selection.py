"""Choosing what an export contains: events by id, or everything with a real verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from vadflow.core.errors import VadflowError, format_truncated_list
from vadflow.core.events import Event
from vadflow.core.names import EVENTS_FILENAME
from vadflow.feedback.matching import MIN_TRUE_POSITIVE_OVERLAP, covers_event
from vadflow.feedback.scopes import normalize_scope
from vadflow.feedback.verdicts import TIME_TOLERANCE_SECONDS, Verdict
from vadflow.review.state import Review, load_review
from vadflow.review.verdict_videos import LocatedVerdict, locate_latest_verdicts
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import Evidence
from vadflow.video.metadata import VideoMetadata
from vadflow.video.wall_clock import format_wall_clock_time


@dataclass(frozen=True)
class ExportItem:
    """An event, or an interval that only a verdict marks. An unknown video has no `metadata`.

    `verdict` may be on a neighbor of `video`, which starts at `verdict_offset_seconds` of it.
    """

    video: str
    start: float
    end: float
    metadata: VideoMetadata | None
    verdict: Verdict | None
    event: Event | None = None
    verdict_offset_seconds: float = 0

    @property
    def wall_clock_time(self) -> str:
        return format_wall_clock_time(self.metadata.start_time, self.start) if self.metadata else ""

    def has_verdict(self, located: LocatedVerdict) -> bool:
        if self.verdict is None or self.verdict.row_key != located.verdict.row_key:
            return False
        # Two scans may have had different footage under one name.
        return self.video != located.verdict.video or self.metadata == located.metadata


class _Incident(NamedTuple):
    """A real item, whose video starts at `offset_seconds` of `recording`."""

    item: ExportItem
    verdict: Verdict
    recording: str
    offset_seconds: float

    @property
    def start(self) -> float:
        return self.offset_seconds + self.item.start

    @property
    def end(self) -> float:
        return self.offset_seconds + self.item.end

    @property
    def is_single_event(self) -> bool:
        event = self.item.event
        return event is not None and self.end - self.start < event.duration + TIME_TOLERANCE_SECONDS

    def is_duplicate(self, other: _Incident) -> bool:
        """Return whether both have the same footage and scope, and are not two events."""
        if self.recording != other.recording or (self.is_single_event and other.is_single_event):
            return False
        overlap = min(self.end, other.end) - max(self.start, other.start)
        shorter_duration = min(self.end - self.start, other.end - other.start)
        is_same_scope = normalize_scope(self.verdict.scope) == normalize_scope(other.verdict.scope)
        return is_same_scope and overlap >= MIN_TRUE_POSITIVE_OVERLAP * shorter_duration


def select_export_items(
    store: EventStore, evidence: Sequence[Evidence], event_ids: Sequence[str]
) -> list[ExportItem]:
    """Return the items in time order: those of `event_ids`, or if it is empty, all real ones.

    They include the real events of earlier scans, which are known from their `evidence`.
    """
    output_directory, review = store.output_directory, load_review(store)
    if review.feedback.invalid_row_errors and not event_ids:
        raise VadflowError(
            review.feedback.invalid_row_errors[0]
        )  # That row may mark something real.
    verdicts = locate_latest_verdicts(store, review.verdicts, evidence)
    event_items = [*_list_archived_events(verdicts), *_list_stored_events(store, review, event_ids)]
    if event_ids:
        items = _select_by_id(
            [*_list_saved_events(evidence), *event_items], event_ids, output_directory
        )
        items = [_extend_to_real_verdict(item, verdicts) for item in items]
    else:
        items = _select_true_positives(store, verdicts, event_items)
    if not items:
        raise VadflowError(
            f"Nothing in {output_directory} is marked real. Mark some events in `vadflow review`, "
            "or name them with --event."
        )
    return sorted(
        items,
        key=lambda item: (not item.wall_clock_time, item.wall_clock_time, item.video, item.start),
    )


def _create_item(
    event: Event, metadata: VideoMetadata | None, verdict: Verdict | None
) -> ExportItem:
    return ExportItem(event.video, event.start, event.end, metadata, verdict, event)


def _list_stored_events(
    store: EventStore, review: Review, event_ids: Sequence[str]
) -> list[ExportItem]:
    """Return the ranked events and near misses, and those of `event_ids` that are not ranked.

    The app also shows the near misses of a date range, and a link's suppressed or masked event.
    """
    events = [*review.ranking.near_misses, *review.events]
    unranked_ids = set(event_ids) - {event.id for event in events}
    items = []
    with store.begin_read():
        for event in [*filter(None, map(review.find_event, unranked_ids)), *events]:
            record = store.videos.get_record(event.video)
            verdict = review.event_verdicts.get(event.id)
            item = _create_item(event, record.metadata if record else None, verdict)
            if verdict and verdict.video != event.video:
                offset = store.recordings.measure_offset(event.video, verdict.video)
                item = replace(item, verdict_offset_seconds=offset.seconds)
            items.append(item)
    return items


def _list_saved_events(evidence: Sequence[Evidence]) -> list[ExportItem]:
    """Return every event that was ever marked real, without its verdict."""
    return [
        _create_item(event, item.interval.metadata, None)
        for item in evidence
        for event in item.interval.events
    ]


def _list_archived_events(verdicts: Sequence[LocatedVerdict]) -> list[ExportItem]:
    """Return the saved events of videos that have left the history, with their current verdicts."""
    items = {}
    for located in verdicts:
        for interval in located.archived_intervals:
            for event in interval.events:
                if covers_event(located.verdict, event):
                    renamed = replace(event, video=located.verdict.video)
                    key = interval.content_hashes[0], event.id
                    items[key] = _create_item(renamed, located.metadata, located.verdict)
    return list(items.values())


def _select_by_id(
    event_items: Sequence[ExportItem], event_ids: Sequence[str], output_directory: Path
) -> list[ExportItem]:
    """Return the last of `event_items` that has each id."""
    items_by_id = {item.event.id: item for item in event_items if item.event}
    unknown_ids = [event_id for event_id in event_ids if event_id not in items_by_id]
    if unknown_ids:
        raise VadflowError(
            f"{output_directory} has no event {format_truncated_list(unknown_ids)}. "
            f"Take the ids from {output_directory / EVENTS_FILENAME}."
        )
    return [items_by_id[event_id] for event_id in dict.fromkeys(event_ids)]


def _extend_to_real_verdict(item: ExportItem, verdicts: Sequence[LocatedVerdict]) -> ExportItem:
    for located in verdicts:
        if located.verdict.is_true_positive and item.has_verdict(located):
            return _join_events(located, [item])
    return item


def _select_true_positives(
    store: EventStore, verdicts: Sequence[LocatedVerdict], event_items: Sequence[ExportItem]
) -> list[ExportItem]:
    """Return one item per incident: overlapping real verdicts, with the events that they decide."""
    real_items = [item for item in event_items if item.verdict and item.verdict.is_true_positive]
    incidents: list[_Incident] = []
    for located in verdicts:
        if not located.verdict.is_true_positive:
            continue
        item = _join_events(located, [item for item in real_items if item.has_verdict(located)])
        incident = _locate_incident(store, item, located)
        for other in list(incidents):
            if other.is_duplicate(incident):
                incidents.remove(other)
                incident = _merge_incidents(other, incident)
        incidents.append(incident)
    return [replace(incident.item, verdict=incident.verdict) for incident in incidents]


def _locate_incident(store: EventStore, item: ExportItem, located: LocatedVerdict) -> _Incident:
    """Position `item` in its recording. A video that has left the history is one by itself."""
    position = None if located.archived_intervals else store.recordings.get_position(item.video)
    if position:
        return _Incident(item, located.verdict, position.recording, position.offset.seconds)
    content_hash = item.metadata.content_hash if item.metadata else ""
    return _Incident(item, located.verdict, f"{content_hash} {item.video}", 0)


def _join_events(located: LocatedVerdict, items: Sequence[ExportItem]) -> ExportItem:
    """Return the union of a verdict and its event `items`, with the highest-scoring event."""
    verdict = located.verdict
    if not items:
        return ExportItem(verdict.video, verdict.start, verdict.end, located.metadata, verdict)
    start = min([verdict.start, *(item.start - item.verdict_offset_seconds for item in items)])
    end = max([verdict.end, *(item.end - item.verdict_offset_seconds for item in items)])
    # The item is named after the earliest video, so that its start is not negative.
    interval = ExportItem(verdict.video, start, end, located.metadata, verdict)
    first = max([interval, *items], key=lambda item: item.verdict_offset_seconds)
    offset = first.verdict_offset_seconds
    return replace(first, start=start + offset, end=end + offset, event=_find_top_event(items))


def _find_top_event(items: Sequence[ExportItem]) -> Event | None:
    events = (item.event for item in items if item.event)
    return max(events, key=lambda event: event.score, default=None)


def _merge_incidents(first: _Incident, second: _Incident) -> _Incident:
    """Return the union under the video in which it starts, with the labels and notes of both."""
    verdicts = first.verdict, second.verdict
    label = "|".join(dict.fromkeys(verdict.label for verdict in verdicts if verdict.label))
    note = "\n".join(dict.fromkeys(verdict.note for verdict in verdicts if verdict.note))
    earliest = min(first, second, key=lambda incident: incident.start)
    item = replace(
        earliest.item,
        end=max(first.end, second.end) - earliest.offset_seconds,
        event=_find_top_event([first.item, second.item]),
    )
    return earliest._replace(item=item, verdict=replace(second.verdict, label=label, note=note))

"""The app's page of a date range, and the changes that keep an open page up to date.

A cursor names what a page has: its position in the change log, the revision of its notes and
totals, and a digest of the verdicts and masks that ranked its events.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

from vadflow.core.events import Event
from vadflow.events.extraction import rank_events
from vadflow.events.media import EventMedia
from vadflow.report.view_models import Page
from vadflow.review.page_builder import (
    MAX_LATEST_PARTS,
    build_partial_page,
    select_status_event_ids,
)
from vadflow.review.state import Review
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.overview import DateRange, PartSummary
from vadflow.store.records import StoredCandidate
from vadflow.store.review import HistoryChanges

# A watch with more events or parts than these opens on its latest days and its unseen events.
MAX_DEFAULT_EVENTS = 1000
MAX_DEFAULT_PARTS = 700
DEFAULT_DAY_COUNT = 7


class FeedQuery(NamedTuple):
    """What a page asks for.

    Attributes:
        dates: None for the default range.
        linked_id: An event to include even if it is outside `dates`, dismissed or masked.
        cursor: That of the page's last update, or "" if it needs everything.
    """

    dates: DateRange | None = None
    linked_id: str = ""
    cursor: str = ""


@dataclass(frozen=True)
class FeedUpdate:
    """A whole page or, with `changes`, the replacements of the events and parts that it names.

    Attributes:
        default_first_date: Where the default range starts, or None if it is not limited.
        linked_id: The requested event or the one that it was merged into, or "" if neither exists.
        unlisted_ids: Those of `page.near_misses` that are there only because they are linked.
    """

    review: Review
    cursor: str
    page: Page
    changes: HistoryChanges | None
    default_first_date: date | None
    unseen_ids: Collection[str]
    linked_id: str
    unlisted_ids: Collection[str]


def build_feed_update(review: Review, query: FeedQuery) -> FeedUpdate | None:
    """Return what the page at `query.cursor` lacks, or None if it is up to date."""
    store, digest = review.history.store, review.ranking_digest
    with store.begin_read():
        cursor = f"{store.review.get_change_cursor()} {review.history.revision} {digest}"
        if cursor == query.cursor:
            return None
        is_same_ranking = query.cursor.endswith(f" {digest}")
        changes = store.review.find_changes(query.cursor.split()[0]) if is_same_ranking else None
        default_first_date = None if query.dates else _find_default_first_date(review)
        dates = query.dates or DateRange(default_first_date)
        linked_id = _resolve_event_id(review, query.linked_id)
        if changes:
            candidates, parts = _load_changed_rows(review, changes, dates)
        else:
            candidates, parts = _load_all_rows(store, dates, bool(default_first_date))
        required_id = linked_id if not changes or linked_id in changes.event_ids else ""
        if required_id and all(item.candidate.event.id != required_id for item in candidates):
            candidates += store.review.get_candidates([required_id])
        page, unlisted_ids = _rank_and_build_page(review, candidates, parts, required_id)
        unseen_ids = store.review.select_unseen_ids([event.id for event in page.events])
    return FeedUpdate(
        review, cursor, page, changes, default_first_date, unseen_ids, linked_id, unlisted_ids
    )


def _find_default_first_date(review: Review) -> date | None:
    store = review.history.store
    if not store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY):
        return None
    has_many_parts = review.history.totals.part_count > MAX_DEFAULT_PARTS
    if not (has_many_parts or store.review.has_more_events_than(MAX_DEFAULT_EVENTS)):
        return None
    dates = store.overview.get_date_range()
    if not (dates.first and dates.last):
        return None
    # One camera whose clock is set to the future must not hide the others.
    first_date = min(dates.last, date.today()) - timedelta(DEFAULT_DAY_COUNT - 1)
    return first_date if first_date > dates.first else None


def _resolve_event_id(review: Review, event_id: str) -> str:
    """Return `event_id` if it exists, else the id of the event that now covers it, else ""."""
    if not event_id or review.find_event(event_id):
        return event_id
    store = review.history.store
    removed = store.review.find_removed_event(event_id)
    if removed is None:
        return ""
    peak = removed.peak
    for stored, offset in store.events.find_events_reaching(removed.recording, peak, peak + 1):
        event = stored.candidate.event
        if stored.candidate.query == removed.query and offset.seconds + event.start <= peak:
            return event.id
    return ""


def _load_all_rows(
    store: EventStore, dates: DateRange, includes_unseen: bool
) -> tuple[list[StoredCandidate], list[PartSummary]]:
    event_ids = store.review.list_candidate_ids(dates)
    if includes_unseen:
        event_ids += store.review.list_unseen_ids(MAX_DEFAULT_EVENTS)
    parts = store.overview.find_latest_parts_in_range(dates, MAX_LATEST_PARTS)
    return store.review.get_candidates(event_ids), parts


def _load_changed_rows(
    review: Review, changes: HistoryChanges, dates: DateRange
) -> tuple[list[StoredCandidate], list[PartSummary]]:
    store = review.history.store
    # Ranked without the event that its real verdict is for, a near miss would become an event.
    candidates = [
        stored
        for stored in store.review.get_candidates(changes.event_ids)
        if stored.is_event or not review.feedback.find_verdict(stored.candidate.event)
    ]
    parts = store.overview.get_parts(changes.part_keys)
    return candidates, [part for part in parts if dates.may_overlap(part.metadata.start_time)]


def _rank_and_build_page(
    review: Review, stored: Sequence[StoredCandidate], parts: Sequence[PartSummary], linked_id: str
) -> tuple[Page, set[str]]:
    """Return the page, and `linked_id` if the ranking omits that event."""
    candidates = [item.candidate for item in stored]
    ranking = review.rank_candidates(candidates)
    events = rank_events([*ranking.events, *ranking.dismissed])
    unlisted: list[Event] = []
    if linked_id and all(event.id != linked_id for event in [*events, *ranking.near_misses]):
        unlisted = list(filter(None, [review.find_event(linked_id)]))
    page = replace(
        build_partial_page(review, events, [*ranking.near_misses, *unlisted], parts),
        media=_collect_media(review, stored, [*events, *unlisted]),
        status_event_ids=select_status_event_ids(candidates),
    )
    return page, {event.id for event in unlisted}


def _collect_media(
    review: Review, stored: Sequence[StoredCandidate], events: Sequence[Event]
) -> dict[str, EventMedia]:
    history, evidence = review.history, review.history.evidence_media
    media = {event.id: evidence[event.id] for event in events if event.id in evidence}
    for item in stored:
        event_id, directory = item.candidate.event.id, history.store.output_directory
        if item.media_span:
            media[event_id] = EventMedia.from_event_id(directory, event_id, item.media_span)
    return media

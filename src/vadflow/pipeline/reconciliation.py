"""Matching a window's candidates with the stored ones, so that an event grows and keeps its id.

Events here are in window time, unless a name or a comment says otherwise.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from vadflow.core.events import Event
from vadflow.core.tracks import Offset
from vadflow.events.extraction import MERGE_GAP_SECONDS
from vadflow.events.ids import assign_default_id, make_id_unique, match_previous_ids
from vadflow.events.window import VideoWindow
from vadflow.feedback.loading import Feedback
from vadflow.pipeline.neighbors import find_predecessor
from vadflow.store.event_store import EventStore
from vadflow.store.records import RULE_QUERY, STATUS_QUERY, Candidate, StoredCandidate, VideoRecord
from vadflow.video.metadata import add_camera_and_time
from vadflow.video.previews import TimeSpan


@dataclass(frozen=True)
class PreviousCandidate:
    """A stored candidate near a window. Its video starts at `offset` in window time."""

    stored: StoredCandidate
    offset: Offset
    event: Event

    @classmethod
    def from_stored(cls, stored: StoredCandidate, offset: Offset, window: VideoWindow) -> Self:
        return cls(stored, offset, stored.candidate.event.rebase(window.name, Offset() - offset))

    @property
    def query(self) -> str:
        return self.stored.candidate.query

    @property
    def media_span(self) -> TimeSpan | None:
        span, seconds = self.stored.media_span, self.offset.seconds
        return (span[0] + seconds, span[1] + seconds) if span else None


class StartVideo(NamedTuple):
    """A stored video that starts at `offset` in window time."""

    record: VideoRecord
    offset: Offset


@dataclass(frozen=True)
class Match:
    """A candidate with its final id and extent, and the stored event that it continues, if any."""

    candidate: Candidate
    adjusted_score: float
    previous: PreviousCandidate | None = None
    start_video: StartVideo | None = None  # Set for a rule's event that starts before the window.

    @property
    def is_event(self) -> bool:
        """Whether it passes its threshold before or after feedback."""
        return max(self.adjusted_score, self.candidate.event.score) > self.candidate.threshold

    def is_same_incident(self, previous: PreviousCandidate) -> bool:
        """Return whether it continues `previous`, or overlaps it and answers the same query."""
        is_same_query = previous.query == self.candidate.query
        return previous is self.previous or (
            is_same_query and overlaps(previous.event, self.candidate.event)
        )


def overlaps(event: Event, other: Event, max_gap_seconds: float = 0) -> bool:
    return min(event.end, other.end) - max(event.start, other.start) > -max_gap_seconds


def load_previous_candidates(store: EventStore, window: VideoWindow) -> list[PreviousCandidate]:
    """Return the candidates of the window's videos, and the earlier events that reach the window.

    Any stored video that one of them has overwritten must have been archived under another name.
    The events of rules are left out.
    """
    first, offsets = window.videos[0], dict(window.offsets)
    with store.begin_read():
        candidates = store.events.get_stored_candidates(offsets)
        predecessor = find_predecessor(store, first.name, first.metadata)
        position = store.recordings.get_position(predecessor) if predecessor else None
        if position:
            start_seconds = position.end.seconds
            for stored, offset in store.events.find_events_reaching(
                position.recording, start_seconds - MERGE_GAP_SECONDS, start_seconds
            ):
                offsets[stored.candidate.event.video] = offset - position.end
                candidates.append(stored)
    previous = [
        PreviousCandidate.from_stored(stored, offsets[stored.candidate.event.video], window)
        for stored in candidates
        if stored.candidate.query != RULE_QUERY
    ]
    return sorted(previous, key=lambda item: item.event.start)


def match_stored_events(
    window: VideoWindow,
    matches: Sequence[Match],
    previous: Sequence[PreviousCandidate],
    feedback: Feedback,
) -> list[Match]:
    """Give each event the id of the earliest stored event that it continues.

    Events choose in list order, and each id is used once. An event also takes over the parts of
    those stored events that lie outside the window.
    """
    unmatched = [item for item in previous if item.stored.is_event and item.query != STATUS_QUERY]
    earlier = [item for item in unmatched if item.event.start < 0]

    def is_continued_by(item: PreviousCandidate, match: Match) -> bool:
        if item.query != match.candidate.query or not match.is_event:
            return False
        if item.event.start >= 0 and _overlaps_any_event(item, matches):
            return overlaps(item.event, match.candidate.event)
        # It started before the window, or rescoring has shifted it.
        return _would_merge(item, match, feedback)

    def continues_from_start(match: Match) -> bool:
        is_at_start = match.candidate.event.start < MERGE_GAP_SECONDS
        return is_at_start and any(is_continued_by(item, match) for item in earlier)

    result = []
    # If a later part took over an event from before the window, it would overlap the first part.
    for match in sorted(matches, key=continues_from_start, reverse=True):
        continued = [item for item in unmatched if is_continued_by(item, match)]
        for item in continued:
            match = _extend_beyond_window(match, item, window.length.seconds)
        if continued:
            unmatched.remove(continued[0])
            match = replace(_set_id(match, continued[0].event.id), previous=continued[0])
        result.append(match)
    return result


def assign_remaining_ids(
    store: EventStore, window: VideoWindow, matches: Sequence[Match], reserved_ids: Collection[str]
) -> list[Match]:
    """Give each match without a stored event the id that an earlier scan gave it, or a new one.

    `reserved_ids` are those that other windows will inherit. The store's near misses in this
    window are about to be replaced, so their ids are free.
    """
    scanned_events = [
        event.rebase(window.name, Offset() - window.offsets[video.name])
        for video in window.videos
        for event in video.previous_events
        if not event.rule
    ]
    unmatched = [match for match in matches if not match.previous]
    inherited_ids = match_previous_ids(
        [match.candidate.event for match in unmatched],
        scanned_events,
        match_labels=any(window.videos[0].thresholds),  # In a search, the label is the query.
    )
    result = [match for match in matches if match.previous]
    taken_ids: set[str] = set()

    def is_taken(event_id: str) -> bool:
        is_reserved = event_id in taken_ids or event_id in reserved_ids
        return is_reserved or store.events.has_event_id(event_id, window.offsets)

    with store.begin_read():
        for match, inherited_id in zip(unmatched, inherited_ids, strict=True):
            default_id = assign_default_id(window.convert_to_video_time(match.candidate.event)).id
            event_id = inherited_id or make_id_unique(default_id, is_taken)
            taken_ids.add(event_id)
            result.append(_set_id(match, event_id))
    return sorted(result, key=lambda match: match.candidate.event.start)


def convert_to_video_time(window: VideoWindow, match: Match) -> tuple[Event, Offset]:
    """Return the event under the video in which it starts, and that video's offset."""
    event = match.candidate.event
    if match.start_video:
        record, offset = match.start_video
        return add_camera_and_time(event.rebase(record.name, offset), record.metadata), offset
    if match.previous and event.start < 0:
        stored_event, offset = match.previous.stored.candidate.event, match.previous.offset
        return replace(event.rebase(stored_event.video, offset), time=stored_event.time), offset
    event = window.convert_to_video_time(event)
    return event, window.offsets[event.video]


def _overlaps_any_event(previous: PreviousCandidate, matches: Sequence[Match]) -> bool:
    return any(
        overlaps(previous.event, match.candidate.event)
        for match in matches
        if match.is_event and match.candidate.query == previous.query
    )


def _would_merge(previous: PreviousCandidate, match: Match, feedback: Feedback) -> bool:
    """Return whether event extraction would make one event of the two, if it saw both."""
    event = match.candidate.event
    if not overlaps(previous.event, event, MERGE_GAP_SECONDS):
        return False
    verdicts = feedback.find_verdict(previous.stored.candidate.event), feedback.find_verdict(event)
    was_dismissed, is_dismissed = (bool(item and not item.is_true_positive) for item in verdicts)
    return was_dismissed == is_dismissed


def _extend_beyond_window(
    match: Match, previous: PreviousCandidate, window_seconds: float
) -> Match:
    event, other = match.candidate.event, previous.event
    first = other if other.start < 0 else event
    last = other if other.end > round(window_seconds, 3) else event
    if not 0 <= other.peak <= window_seconds and other.score >= event.score:
        candidate = replace(previous.stored.candidate, event=other)
        match = Match(candidate, previous.stored.adjusted_score)
    extended = replace(
        match.candidate.event, start=first.start, end=last.end, rows=(first.rows[0], last.rows[1])
    )
    return replace(match, candidate=replace(match.candidate, event=extended))


def _set_id(match: Match, event_id: str) -> Match:
    candidate = match.candidate
    return replace(match, candidate=replace(candidate, event=replace(candidate.event, id=event_id)))

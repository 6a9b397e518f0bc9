"""The second step of the pipeline: from a window of scored videos to events in the store."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from vadflow.core.events import Event
from vadflow.core.tracks import Track
from vadflow.events.media import save_event_media
from vadflow.events.window import VideoWindow
from vadflow.feedback.candidates import extract_candidates
from vadflow.feedback.describer import EventDescriber
from vadflow.feedback.loading import Feedback
from vadflow.feedback.ranking import rerank_and_partition_candidates
from vadflow.pipeline.reconciliation import (
    Match,
    PreviousCandidate,
    assign_remaining_ids,
    convert_to_video_time,
    load_previous_candidates,
    match_stored_events,
)
from vadflow.pipeline.rule_events import RuleUpdate, plan_rule_update, write_rule_update
from vadflow.pipeline.tampering_events import find_tampering_candidates
from vadflow.pipeline.video_storage import build_video_rows, write_video_rows
from vadflow.rules.rule_set import RuleSet
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.records import STATUS_QUERY, Candidate, StoredCandidate


@dataclass(frozen=True)
class IngestPolicy:
    """How `scan` and `watch` differ in what they store.

    Attributes:
        min_near_misses: How many near misses to store per window and query, at least.
        retain_events: Save each event's snapshot and clip, and keep a reported event even if the
            video that followed has lowered its score.
        mark_pending: Mark new events as pending, for a notifier to deliver.
        report_tampering: Report a covered or turned camera even if the scorer does not.
        reserved_ids: Ids that other videos will inherit, which no new candidate may take.
        device: Where to extract features again that the cache has evicted.
        rules: The rules to evaluate on the new videos.
    """

    min_near_misses: int
    retain_events: bool = False
    mark_pending: bool = False
    report_tampering: bool = False
    reserved_ids: Collection[str] = ()
    device: str = "auto"
    rules: RuleSet | None = None


class _CandidateUpdate(NamedTuple):
    rows: list[StoredCandidate]
    removed_ids: set[str]
    new_events: list[Event]


def ingest_window(
    store: EventStore,
    window: VideoWindow,
    feedback: Feedback,
    policy: IngestPolicy,
    save_state: Callable[[], None] | None = None,
) -> list[Event]:
    """Extract the events of `window`, and store them with its videos in one transaction.

    Return the events that no earlier window has reported, with those of rules last. Their snapshots
    and clips are on disk before the transaction starts. `save_state` runs inside the transaction.
    """
    describer = EventDescriber(window.join_videos())
    adjusted_track, candidates = extract_candidates(
        describer, feedback.rerankers, policy.min_near_misses
    )
    previous = load_previous_candidates(store, window)
    matches = _match_candidates(window, candidates, adjusted_track, previous, feedback)
    if policy.report_tampering:
        known_events = _list_known_events(matches, previous)
        tampering = find_tampering_candidates(store, window, describer, known_events, policy.device)
        matches += [Match(candidate, candidate.event.score) for candidate in tampering]
    matches = assign_remaining_ids(store, window, matches, policy.reserved_ids)
    update = _save_media_and_plan_update(store, window, matches, previous, feedback, policy)
    rule_update = None
    if policy.rules:
        rule_update = plan_rule_update(store, window, describer.footage, policy.rules)
        update = _add_rule_events(store, window, update, rule_update, policy)
    video_rows = build_video_rows(window, adjusted_track, store.output_directory)

    with store.begin_write():
        write_video_rows(store, video_rows)
        store.events.replace_candidates(update.rows, update.removed_ids)
        if rule_update:
            write_rule_update(store, rule_update)
        if policy.mark_pending:
            for event in update.new_events:
                store.events.set_pending(event.id, True)
        store.metadata.set_value(MetadataKey.DETAIL_COLUMNS, list(adjusted_track.details))
        if save_state:
            save_state()
    return update.new_events


def _save_media_and_plan_update(
    store: EventStore,
    window: VideoWindow,
    matches: Sequence[Match],
    previous: Sequence[PreviousCandidate],
    feedback: Feedback,
    policy: IngestPolicy,
) -> _CandidateUpdate:
    candidates = [match.candidate for match in matches]
    ranking = rerank_and_partition_candidates(candidates, feedback.rerankers)
    event_scores = {event.id: event.score for event in ranking.events}
    retained_ids = {
        item.event.id for item in previous if _is_retained(item, matches, event_scores, policy)
    }
    reported = [item for item in previous if item.stored.was_reported]
    rows, new_events = [], []
    for match in matches:
        event_id = match.candidate.event.id
        if event_id in retained_ids:
            continue
        is_reportable = event_id in event_scores
        if is_reportable:
            # A peak outside the window still has the score of the feedback at that time.
            match = replace(match, adjusted_score=event_scores[event_id])
        row = _build_row(store, window, match, saves_media=is_reportable and policy.retain_events)
        rows.append(row)
        if is_reportable and not any(map(match.is_same_incident, reported)):
            new_events.append(replace(row.candidate.event, score=event_scores[event_id]))
    remaining_ids = retained_ids | {row.candidate.event.id for row in rows}
    return _CandidateUpdate(rows, {item.event.id for item in previous} - remaining_ids, new_events)


def _add_rule_events(
    store: EventStore,
    window: VideoWindow,
    update: _CandidateUpdate,
    rule_update: RuleUpdate,
    policy: IngestPolicy,
) -> _CandidateUpdate:
    rows = [_build_row(store, window, match, policy.retain_events) for match in rule_update.matches]
    new_ids = {match.candidate.event.id for match in rule_update.matches if not match.previous}
    new_events = [row.candidate.event for row in rows if row.candidate.event.id in new_ids]
    return _CandidateUpdate(
        update.rows + rows,
        update.removed_ids | rule_update.merged_ids,
        update.new_events + new_events,
    )


def _list_known_events(
    matches: Sequence[Match], previous: Sequence[PreviousCandidate]
) -> list[Event]:
    events = [match.candidate.event for match in matches if match.is_event]
    return events + [item.event for item in previous if item.stored.is_event]


def _match_candidates(
    window: VideoWindow,
    candidates: Sequence[Candidate],
    adjusted_track: Track,
    previous: Sequence[PreviousCandidate],
    feedback: Feedback,
) -> list[Match]:
    """Return a match per candidate, in the order in which they choose their ids: best first."""
    matches = []
    for candidate in candidates:
        scores = adjusted_track.select_query(candidate.query).score
        matches.append(Match(candidate, float(scores[slice(*candidate.event.rows)].max())))
    matches.sort(
        key=lambda match: (
            match.adjusted_score <= match.candidate.threshold,
            -match.candidate.event.score,
        )
    )
    return match_stored_events(window, matches, previous, feedback)


def _is_retained(
    previous: PreviousCandidate,
    matches: Sequence[Match],
    event_ids: Collection[str],
    policy: IngestPolicy,
) -> bool:
    """Return whether a stored candidate stays as it is, and is neither updated nor removed."""
    if previous.query == STATUS_QUERY:
        return True
    successors = [match for match in matches if match.is_same_incident(previous)]
    if policy.retain_events and previous.stored.was_reported:
        return all(match.candidate.event.id not in event_ids for match in successors)
    # The window has too little of an event that started before it to contradict that event.
    return previous.event.start < 0 and all(match.previous is not previous for match in successors)


def _build_row(
    store: EventStore, window: VideoWindow, match: Match, saves_media: bool
) -> StoredCandidate:
    """Convert `match` to the time of its own video. If asked, save its snapshot and clip."""
    event, offset = convert_to_video_time(window, match)
    span = match.previous.media_span if match.previous else None
    if span:
        span = round(span[0] - offset.seconds, 3), round(span[1] - offset.seconds, 3)
    if saves_media:
        index, start = window.join_existing_files()
        media = save_event_media(store.output_directory, event, index, start - offset.seconds, span)
        span = media.span if media else None
    candidate = replace(match.candidate, event=event)
    return StoredCandidate(candidate, match.adjusted_score, match.is_event, span)

"""The reviewable state of a history: its contents, ranked with the current verdicts."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from vadflow.cameras.masks import MaskPolygons
from vadflow.core.errors import VadflowError
from vadflow.core.events import Event
from vadflow.core.names import HISTORY_FILENAME, SCORES_FILENAME
from vadflow.events.extraction import rank_events
from vadflow.events.media import EventMedia
from vadflow.feedback.loading import Feedback, load_feedback
from vadflow.feedback.ranking import EventRanking, rerank_and_partition_candidates
from vadflow.feedback.verdicts import Verdict
from vadflow.review.masking import find_masked_event_ids
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.overview import HistoryTotals
from vadflow.store.records import Candidate, ScoringInfo, VideoRecord
from vadflow.store.sources import SourceResolver
from vadflow.store.video_mapping import VideoMapping


@dataclass(frozen=True)
class HistoryContents:
    """What `store` held at one `revision`. What grows with the history is read on first use.

    `unreadable` is by name, and `masks` by camera.
    """

    store: EventStore
    revision: int
    scoring: ScoringInfo
    notes: list[str]
    unreadable: dict[str, str]
    masks: dict[str, MaskPolygons]

    @cached_property
    def totals(self) -> HistoryTotals:
        return self.store.overview.get_totals()

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        """Every event and the top near misses, by event id."""
        candidates = self.store.events.get_events_and_top_near_misses()
        return {candidate.event.id: candidate for candidate in candidates}

    @cached_property
    def evidence_media(self) -> dict[str, EventMedia]:
        """The media that were saved for real verdicts, by event id."""
        return self.store.evidence.get_media(self.store.output_directory)

    @cached_property
    def media(self) -> dict[str, EventMedia]:
        """The saved media of all events, by event id."""
        return self.evidence_media | {
            event_id: EventMedia.from_event_id(self.store.output_directory, event_id, span)
            for event_id, span in self.store.events.get_media_spans().items()
        }

    def find_media(self, event_id: str) -> EventMedia | None:
        """Return `media.get(event_id)`, without reading the other events."""
        for stored in self.store.review.get_candidates([event_id]):
            if stored.media_span:
                directory = self.store.output_directory
                return EventMedia.from_event_id(directory, event_id, stored.media_span)
        return self.evidence_media.get(event_id)

    @property
    def videos(self) -> Mapping[str, VideoRecord]:
        return VideoMapping(self.store, self.store.videos.get_record)

    @property
    def video_indexes(self) -> SourceResolver:
        sources = VideoMapping(self.store, self.store.videos.get_source)
        return SourceResolver(self.store.output_directory, sources)


@dataclass(frozen=True)
class Review:
    """A history's events as the current verdicts rank them.

    `ranking`, `events` and `event_verdicts` read all events on first use.
    """

    history: HistoryContents

    @cached_property
    def feedback(self) -> Feedback:
        return load_feedback(self.history.store)

    @cached_property
    def ranking(self) -> EventRanking:
        return self.rank_candidates(self.history.candidates.values())

    @cached_property
    def ranking_digest(self) -> str:
        """A hash of the verdicts, masks and saved clips, which can affect any event of a page."""
        feedback, history = self.feedback, self.history
        inputs = (
            [(item.verdict, item.intervals, bool(item.descriptor)) for item in feedback.examples],
            [candidate.event.id for candidate in feedback.missed_events],
            feedback.errors,
            history.masks,
            history.evidence_media,
        )
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    @cached_property
    def events(self) -> list[Event]:
        """The events by rank, including those with a false verdict."""
        return rank_events([*self.ranking.events, *self.ranking.dismissed])

    @cached_property
    def event_verdicts(self) -> dict[str, Verdict]:
        """The verdict on each of `events` that has one, by event id."""
        return self.find_verdicts(self.events)

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdicts as verdicts.csv has them."""
        return [example.verdict for example in self.feedback.examples]

    @property
    def notes(self) -> list[str]:
        """The summary, the warnings about videos, and the errors in verdicts.csv."""
        return list(dict.fromkeys([*self.history.notes, *self.feedback.errors]))

    def find_verdicts(self, events: Iterable[Event]) -> dict[str, Verdict]:
        """Return the verdict on each of `events` that has one, by event id."""
        verdicts = {event.id: self.feedback.find_verdict(event) for event in events}
        return {event_id: verdict for event_id, verdict in verdicts.items() if verdict}

    def load_summaries(self) -> None:
        """Load now what every page needs: the feedback, its models and the totals."""
        _ = self.feedback.rerankers, self.ranking_digest, self.history.totals

    def find_event(self, event_id: str) -> Event | None:
        """Return an event or a near miss with its raw score, even if it is dismissed or masked."""
        candidates = [
            item.candidate for item in self.history.store.review.get_candidates([event_id])
        ]
        events = (item.event for item in [*candidates, *self.feedback.missed_events])
        return next((event for event in events if event.id == event_id), None)

    def rank_candidates(self, candidates: Iterable[Candidate]) -> EventRanking:
        """Rank `candidates` and the events that real verdicts add, without the masked ones."""
        history, feedback = self.history, self.feedback
        by_id = {item.event.id: item for item in [*candidates, *feedback.missed_events]}
        events = [candidate.event for candidate in by_id.values()]
        masked_ids = find_masked_event_ids(history.store, events, history.masks, feedback)
        unmasked = [item for event_id, item in by_id.items() if event_id not in masked_ids]
        return rerank_and_partition_candidates(unmasked, feedback.rerankers)


def load_review(store: EventStore, history: HistoryContents | None = None) -> Review:
    """Return the review of the whole history, whose events and media are read in one transaction.

    Pass `history` if it is already loaded.
    """
    with store.begin_read():
        history = history or load_history_contents(store)
        _ = history.candidates, history.media, history.totals
    return Review(history)


def load_history_contents(store: EventStore) -> HistoryContents:
    with store.begin_read():
        scoring = require_scoring_info(store)
        unreadable = store.metadata.get_value(MetadataKey.UNREADABLE, {})
        unreadable |= {
            name: file.reason for name, file in store.file_states.get_unreadable_files().items()
        }
        return HistoryContents(
            store,
            store.metadata.get_revision(),
            scoring,
            [
                *store.metadata.get_value(MetadataKey.NOTES, []),
                *store.videos.get_warnings(),
                *_format_skipped_file_notes(store.file_states.count_skipped_files()),
            ],
            unreadable,
            store.cameras.get_masks(),
        )


def _format_skipped_file_notes(counts: dict[str, int]) -> list[str]:
    listing = "; ".join(f"{reason}: {count:,}" for reason, count in counts.items())
    return [f"Files that the watch skipped ({listing})"] if counts else []


def require_scoring_info(store: EventStore) -> ScoringInfo:
    """Return the history's scoring info. Raise `VadflowError` if the directory has no history."""
    scoring = store.metadata.get_scoring_info()
    if scoring:
        return scoring
    directory = store.output_directory
    if (directory / SCORES_FILENAME).exists():
        remedy = "Repeat its scan, which creates one."
    else:
        remedy = "Give the --out directory of a scan or a watch."
    raise VadflowError(f"{directory} has no {HISTORY_FILENAME}. {remedy}")


def require_video_record(store: EventStore, video: str) -> VideoRecord:
    record = store.videos.get_record(video)
    if record is None:
        raise VadflowError(f"{video} is not among the scanned videos.")
    return record

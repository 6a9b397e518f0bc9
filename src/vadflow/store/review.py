"""What the review app tracks: the changes that an open page lacks, and the unseen events.

Triggers fill both tables. `review_changes` has about the latest 10,000 changes of candidates and
parts. `event_arrivals` has a row for each id that has been an event, in the order of arrival.
"""

import json
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.events import MAX_LOADED_NEAR_MISSES
from vadflow.store.overview import MAX_CACHED_ROWS, DateRange, PartKey
from vadflow.store.records import Candidate, StoredCandidate

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
HAS_TIME_IN_RANGE = "event ->> 'time' BETWEEN ? AND ?"


class HistoryChanges(NamedTuple):
    """The candidates and parts that were added, updated or removed."""

    event_ids: set[str]
    part_keys: set[PartKey]


class RemovedEvent(NamedTuple):
    """The position of a deleted event's peak, in seconds of its recording."""

    recording: str
    peak: float
    query: str


class ReviewRepository:
    """Reads bounded subsets of the candidates, and records which events have been seen."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_change_cursor(self) -> str:
        """Return the position of the latest change. Its nonce tells two histories apart."""
        return self._database.fetch_one(
            "SELECT number || ':' || nonce FROM review_changes ORDER BY number DESC LIMIT 1"
        )[0]

    def find_changes(self, cursor: str) -> HistoryChanges | None:
        """Return the changes after `cursor`, or None if the log does not have that position."""
        number, _, nonce = cursor.partition(":")
        with self._database.begin_read():
            query = "SELECT 1 FROM review_changes WHERE number = ? AND nonce = ?"
            if not self._database.fetch_one(query, number, nonce):
                return None
            rows = self._database.fetch_all(
                "SELECT event_id, recording, hour FROM review_changes WHERE number > ?", number
            )
        return HistoryChanges(
            {event_id for event_id, *_ in rows if event_id is not None},
            {PartKey(recording, hour) for _, recording, hour in rows if recording is not None},
        )

    def get_candidates(self, event_ids: Collection[str]) -> list[StoredCandidate]:
        """Return those of `event_ids` that are stored, in insertion order."""
        rows = self._database.fetch_all(
            "SELECT name, event, threshold, query, descriptor_header, "
            "descriptor_arrays, adjusted_score, is_event, media_span "
            f"FROM candidates JOIN videos ON video = number WHERE id {IN_JSON_ARRAY} "
            "ORDER BY +candidates.rowid",
            json.dumps(list(event_ids)),
        )
        return [_deserialize_candidate(row) for row in rows]

    def list_candidate_ids(self, dates: DateRange) -> list[str]:
        """Return the events and the top near misses that are in `dates` or have no date."""
        rows = self._database.fetch_all(
            f"SELECT id FROM candidates WHERE is_event = 1 AND {HAS_TIME_IN_RANGE} UNION ALL "
            "SELECT id FROM candidates WHERE is_event = 1 AND event ->> 'time' = '' UNION ALL "
            "SELECT id FROM (SELECT id FROM candidates WHERE is_event = 0 "
            f"AND ({HAS_TIME_IN_RANGE} OR event ->> 'time' = '') "
            "ORDER BY adjusted_score DESC LIMIT ?)",
            *dates.time_bounds,
            *dates.time_bounds,
            MAX_LOADED_NEAR_MISSES,
        )
        return [event_id for (event_id,) in rows]

    def has_more_events_than(self, count: int) -> bool:
        query = "SELECT 1 FROM candidates WHERE is_event = 1 LIMIT 1 OFFSET ?"
        return bool(self._database.fetch_one(query, count))

    def list_unseen_ids(self, max_count: int) -> list[str]:
        """Return the unseen events that arrived last, whatever the time of their footage."""
        rows = self._database.fetch_all(
            "SELECT id FROM event_arrivals WHERE NOT is_seen AND NOT is_removed "
            "ORDER BY number DESC LIMIT ?",
            max_count,
        )
        return [event_id for (event_id,) in rows]

    def select_unseen_ids(self, event_ids: Collection[str]) -> set[str]:
        rows = self._database.fetch_all(
            f"SELECT id FROM event_arrivals WHERE id {IN_JSON_ARRAY} AND NOT is_seen",
            json.dumps(list(event_ids)),
        )
        return {event_id for (event_id,) in rows}

    def set_seen(self, event_ids: Collection[str], is_seen: bool) -> None:
        self._database.execute(
            f"UPDATE event_arrivals SET is_seen = ? WHERE is_seen != ? AND id {IN_JSON_ARRAY}",
            is_seen,
            is_seen,
            json.dumps(list(event_ids)),
        )

    def find_removed_event(self, event_id: str) -> RemovedEvent | None:
        """Return None unless the event was deleted and its video is still stored."""
        row = self._database.fetch_one(
            "SELECT recording, offset_seconds + removed_peak, removed_query FROM event_arrivals "
            "JOIN video_positions ON video = removed_video WHERE id = ? AND is_removed",
            event_id,
        )
        return RemovedEvent(*row) if row else None


# Each verdict makes the app rank the same rows again.
@lru_cache(MAX_CACHED_ROWS)
def _deserialize_candidate(row: tuple[Any, ...]) -> StoredCandidate:
    video, event, threshold, query, header, arrays, adjusted_score, is_event, media_span = row
    candidate = Candidate(
        serialization.deserialize_event(event, video),
        threshold,
        serialization.deserialize_descriptor(header, arrays),
        query,
    )
    span = tuple(json.loads(media_span)) if media_span else None
    return StoredCandidate(candidate, adjusted_score, bool(is_event), span)

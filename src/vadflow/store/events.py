"""The `candidates` table: events and near misses, with their media and notification state.

`is_event` is true for a candidate that passed its threshold before or after feedback, so an event
that feedback has dismissed returns when the verdict is removed. `is_pending` is true until the
event's notification has been delivered.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace

from vadflow.core.events import Event
from vadflow.core.tracks import Offset
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository
from vadflow.store.records import RULE_QUERY, STATUS_QUERY, Candidate, StoredCandidate
from vadflow.video.previews import TimeSpan
from vadflow.video.wall_clock import format_wall_clock_time

MAX_LOADED_NEAR_MISSES = 2000
MAX_WATCH_NEAR_MISSES = 2 * MAX_LOADED_NEAR_MISSES
MAX_LATEST_RULE_EVENTS = 20
STORED_COLUMNS = (
    "name, event, threshold, query, descriptor_header, descriptor_arrays, adjusted_score, "
    "is_event, media_span"
)
IS_SCORED = f"query NOT IN ('{STATUS_QUERY}', '{RULE_QUERY}')"
# No event reaches further than the longest one, which bounds the videos that must be searched.
EVENTS_REACHING = f"""
    video_positions CROSS JOIN candidates USING (video) JOIN videos ON video = number
    WHERE recording = ?1 AND offset_seconds < ?3 - 0.002 AND offset_seconds > ?2 - (
        SELECT max(event ->> 'end') FROM candidates WHERE {IS_SCORED})
    AND +is_event AND {IS_SCORED} AND offset_seconds + (event ->> 'end') > ?2
"""
# A rule's event can last for hours, which would make that bound useless. It is followed this far.
MAX_RULE_EVENT_REACH_SECONDS = 300
RULE_EVENTS_REACHING = f"""
    SELECT name, offset_seconds
    FROM video_positions CROSS JOIN candidates USING (video) JOIN videos ON video = number
    WHERE recording = ?1 AND offset_seconds < ?3 - 0.002
    AND offset_seconds > ?2 - {MAX_RULE_EVENT_REACH_SECONDS}
    AND +query = '{RULE_QUERY}' AND offset_seconds + (event ->> 'end') > ?2
"""


class EventRepository:
    """Reads and writes candidates. Results are in insertion order."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_video_candidates(self, video_name: str) -> list[Candidate]:
        return self._find_candidates("name = ?", video_name)

    def get_events_and_top_near_misses(self) -> list[Candidate]:
        """Return every event, and the `MAX_LOADED_NEAR_MISSES` highest-scoring near misses."""
        return self._find_candidates(
            "is_event = 1 OR candidates.rowid IN (SELECT rowid FROM candidates WHERE is_event = 0 "
            "ORDER BY adjusted_score DESC LIMIT ?)",
            MAX_LOADED_NEAR_MISSES,
        )

    def get_video_events(self, video_name: str) -> list[Event]:
        return self._find_events("is_event = 1 AND name = ?", video_name)

    def get_pending_events(self) -> list[Event]:
        """Return the events whose notification has not been delivered."""
        return self._find_events("is_pending")

    def get_stored_candidates(self, video_names: Collection[str]) -> list[StoredCandidate]:
        condition = "name IN (SELECT value FROM json_each(?))"
        rows = self._select_rows(STORED_COLUMNS, condition, json.dumps(list(video_names)))
        return [_deserialize_stored_candidate(*row) for row in rows]

    def get_rule_events(
        self, video_names: Collection[str], rule_name: str
    ) -> list[StoredCandidate]:
        condition = (
            "name IN (SELECT value FROM json_each(?)) "
            f"AND +query = '{RULE_QUERY}' AND event ->> 'label' = ?"
        )
        rows = self._select_rows(
            STORED_COLUMNS, condition, json.dumps(list(video_names)), rule_name
        )
        return [_deserialize_stored_candidate(*row) for row in rows]

    def find_events_reaching(
        self, recording: str, seconds: float, max_video_start: float
    ) -> list[tuple[StoredCandidate, Offset]]:
        """Return the events that end after `seconds` of `recording`, with their videos' offsets.

        Only videos that start before `max_video_start` count.
        """
        rows = self._database.fetch_all(
            f"SELECT offset_seconds, offset_frames, offset_snippets, {STORED_COLUMNS} "
            f"FROM {EVENTS_REACHING}",
            recording,
            seconds,
            max_video_start,
        )
        return [(_deserialize_stored_candidate(*row[3:]), Offset(*row[:3])) for row in rows]

    def find_videos_with_events_reaching(self, recording: str, seconds: float) -> dict[str, float]:
        """Return the start of each earlier video that has an event which ends after `seconds`."""
        query = f"SELECT name, offset_seconds FROM {EVENTS_REACHING} UNION {RULE_EVENTS_REACHING}"
        rows = self._database.fetch_all(f"{query} ORDER BY 2", recording, seconds, seconds)
        return dict(rows)

    def get_latest_rule_events(self, camera: str, rule_name: str) -> list[StoredCandidate]:
        """Return the `MAX_LATEST_RULE_EVENTS` events of a camera's rule that were added last."""
        condition = (
            f"candidates.rowid IN (SELECT rowid FROM candidates WHERE query = '{RULE_QUERY}' "
            "AND event ->> 'camera' = ? AND event ->> 'label' = ? ORDER BY rowid DESC LIMIT ?)"
        )
        rows = self._select_rows(
            STORED_COLUMNS, condition, camera, rule_name, MAX_LATEST_RULE_EVENTS
        )
        return [_deserialize_stored_candidate(*row) for row in rows]

    def has_event_id(self, event_id: str, replaced_videos: Collection[str] = ()) -> bool:
        """Return whether the id is in use. The near misses of `replaced_videos` do not count."""
        rows = self._select_rows("name, is_event", "id = ?", event_id)
        return any(is_event or name not in replaced_videos for name, is_event in rows)

    def replace_candidates(
        self, candidates: Iterable[StoredCandidate], removed_ids: Iterable[str]
    ) -> None:
        """Insert or update `candidates`. An updated one stays pending if it is."""
        with self._database.begin_write():
            self._database.execute_many(
                "DELETE FROM candidates WHERE id = ?", [(event_id,) for event_id in removed_ids]
            )
            for stored in candidates:
                self.add_candidate(stored.candidate, stored.adjusted_score, stored.is_event)
                if stored.media_span:
                    self.set_media_span(stored.candidate.event.id, stored.media_span)

    def prune_near_misses(self) -> None:
        """Delete all but the `MAX_WATCH_NEAR_MISSES` highest-scoring near misses."""
        self._database.execute(
            "DELETE FROM candidates WHERE rowid IN (SELECT rowid FROM candidates "
            "WHERE is_event = 0 ORDER BY adjusted_score DESC LIMIT -1 OFFSET ?)",
            MAX_WATCH_NEAR_MISSES,
        )

    def update_event_times(self, video_name: str, start_time: str) -> None:
        """Set the wall-clock times of a video's candidates from the video's new `start_time`."""
        self._database.execute_many(
            "UPDATE candidates SET event = json_set(event, '$.time', ?) WHERE id = ?",
            [
                (format_wall_clock_time(start_time, event.start), event.id)
                for event in self._find_events("name = ?", video_name)
            ],
        )

    def add_candidate(self, candidate: Candidate, adjusted_score: float, is_event: bool) -> None:
        """Insert a candidate of a stored video, or update the one with its id."""
        self._database.execute(
            "INSERT INTO candidates (id, video, is_pending, is_event, adjusted_score, threshold, "
            "query, event, descriptor_header, descriptor_arrays) "
            "SELECT ?, number, 0, ?, ?, ?, ?, ?, ?, ? FROM videos WHERE name = ? "
            "ON CONFLICT (id) DO UPDATE SET video = excluded.video, is_event = excluded.is_event, "
            "adjusted_score = excluded.adjusted_score, threshold = excluded.threshold, "
            "event = excluded.event, descriptor_header = excluded.descriptor_header, "
            "descriptor_arrays = excluded.descriptor_arrays",
            candidate.event.id,
            is_event,
            adjusted_score,
            candidate.threshold,
            candidate.query,
            serialization.serialize_event(candidate.event),
            *serialization.serialize_descriptor(candidate.descriptor),
            candidate.event.video,
        )

    def promote_to_event(self, candidate: Candidate) -> None:
        """Mark a candidate as an event, and insert it if it is not stored."""
        event = candidate.event
        with self._database.begin_write():
            if not self.has_event_id(event.id):
                self.add_candidate(candidate, event.score, is_event=False)
            statement = "UPDATE candidates SET is_event = 1 WHERE id = ? AND is_event = 0"
            if self._database.execute(statement, event.id):
                self._metadata.increment_revision()

    def get_media_spans(self, video_name: str | None = None) -> dict[str, TimeSpan]:
        """Return the interval of each saved clip, by event id, for one video or for all."""
        query = "SELECT id, media_span FROM candidates WHERE media_span NOT NULL"
        if video_name is None:
            rows = self._database.fetch_all(query)
        else:
            video_filter = "video = (SELECT number FROM videos WHERE name = ?)"
            rows = self._database.fetch_all(f"{query} AND {video_filter}", video_name)
        return {event_id: tuple(json.loads(span)) for event_id, span in rows}

    def set_media_span(self, event_id: str, span: TimeSpan) -> None:
        statement = "UPDATE candidates SET media_span = ? WHERE id = ?"
        self._database.execute(statement, json.dumps(span), event_id)

    def set_pending(self, event_id: str, is_pending: bool) -> None:
        statement = "UPDATE candidates SET is_pending = ? WHERE id = ?"
        self._database.execute(statement, is_pending, event_id)

    def _find_candidates(self, condition: str, *parameters: object) -> list[Candidate]:
        rows = self._select_rows(STORED_COLUMNS, condition, *parameters)
        return [_deserialize_stored_candidate(*row).candidate for row in rows]

    def _find_events(self, condition: str, *parameters: object) -> list[Event]:
        """Return events with the adjusted scores that they had when they were ingested."""
        rows = self._select_rows("name, event, adjusted_score", condition, *parameters)
        return [
            replace(serialization.deserialize_event(event, video_name), score=adjusted_score)
            for video_name, event, adjusted_score in rows
        ]

    def _select_rows(self, columns: str, condition: str, *parameters: object) -> list[tuple]:
        # The unary plus keeps SQLite from scanning the table in rowid order to avoid a sort.
        return self._database.fetch_all(
            f"SELECT {columns} FROM candidates JOIN videos ON video = number "
            f"WHERE {condition} ORDER BY +candidates.rowid",
            *parameters,
        )


def _deserialize_stored_candidate(
    video_name: str,
    event: str,
    threshold: float,
    query: str,
    descriptor_header: str,
    descriptor_arrays: bytes,
    adjusted_score: float,
    is_event: int,
    media_span: str | None,
) -> StoredCandidate:
    descriptor = serialization.deserialize_descriptor(descriptor_header, descriptor_arrays)
    candidate = Candidate(
        serialization.deserialize_event(event, video_name), threshold, descriptor, query
    )
    span = tuple(json.loads(media_span)) if media_span else None
    return StoredCandidate(candidate, adjusted_score, bool(is_event), span)

"""The tables behind `--notify`: collected events, each target's queue, and the planner's state.

An incident is a group of overlapping events, identified by the number of its first. A target is
identified by an opaque key, never by its URL. Times are POSIX times on the watch's clock.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from vadflow.core.events import Event
from vadflow.storage.files import parse_change_time
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository

# Values of `candidates.is_pending`. `--on-event` delivers both kinds.
UNCOLLECTED, COLLECTED_AND_PENDING = 1, 2
MAX_COMPARED_EVENTS = 50
SELECT_EVENTS = """
    SELECT name, event, adjusted_score, collected_events.number, incident, collect_time,
        event_time, query, coalesce(stat_signature, ''), coalesce(recording, name),
        coalesce(offset_seconds, 0), coalesce(length_seconds, 0)
    FROM collected_events CROSS JOIN candidates ON id = event_id
    JOIN videos ON videos.number = candidates.video
    LEFT JOIN video_positions ON video_positions.video = candidates.video
"""


class IncidentState(StrEnum):
    """What has become of a collected event. Only an incident's first event has its state."""

    NEW = "new"
    JOINED = "joined"  # It is part of an earlier event's incident.
    ANNOUNCED = "announced"  # It has its own message, which started a cooldown.
    HELD = "held"  # A cooldown has held it back, and no message counts it yet.
    BACKLOG = "backlog"  # It is in old footage, and no summary counts it yet.
    CLOSED = "closed"


class MessageKind(StrEnum):
    """The values are the documented `kind` field of a message."""

    EVENT = "event"
    CAMERA = "camera"
    COOLDOWN = "cooldown"
    SUMMARY = "summary"
    DIGEST = "digest"
    TEST = "test"


class StateKey(StrEnum):
    TARGETS = "targets"  # The keys of the targets that may have a queue.
    SINGLE_RUN_TIME = "single_run_time"  # When the last completed `--once` run started.
    FIRST_RUN_TIME = "first_run_time"  # When a watch first started with a target.
    DIGEST_CURSOR = "digest_cursor"
    ENABLED_TARGETS = "enabled_targets"


class EnabledTargets(NamedTuple):
    """Whether the latest watch had `--on-event` and `--notify`. The defaults mean unknown."""

    has_hook: bool = True
    has_urls: bool = True


class CollectedEvent(NamedTuple):
    """A stored event as it is now, with the properties of the video in which it starts.

    `event_time` is the estimated start of the event. It and `incident` are None for a new event.
    """

    event: Event
    number: int
    incident: int | None
    collect_time: float
    event_time: float | None
    query: str
    stat_signature: str
    recording: str
    offset_seconds: float
    video_seconds: float


class WaitingIncidents(NamedTuple):
    """When the first and the last of a camera's incidents in one state were collected."""

    camera: str
    first_collect_time: float
    last_collect_time: float


@dataclass(frozen=True)
class QueuedMessage:
    """What a message is about. Its text is composed on delivery, from the events as they are then.

    Attributes:
        held_incidents: The incidents that the preceding cooldown held back.
        period_start_time: For a digest, the time of the previous one.
        scored_seconds: For a digest, the length of the video scored since then, by camera.
    """

    kind: MessageKind
    create_time: float
    incidents: list[int]
    held_incidents: list[int] = field(default_factory=list)
    period_start_time: float = 0
    scored_seconds: dict[str, float] = field(default_factory=dict)


class NotificationRepository:
    """Reads and writes the notification tables."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_state(self, key: StateKey, default: Any = None) -> Any:
        row = self._database.fetch_one("SELECT value FROM notification_state WHERE name = ?", key)
        return json.loads(row[0]) if row else default

    def set_state(self, key: StateKey, value: object) -> None:
        self._database.execute(
            "REPLACE INTO notification_state VALUES (?, ?)", key, json.dumps(value)
        )

    def get_enabled_targets(self) -> EnabledTargets:
        return EnabledTargets(*self.get_state(StateKey.ENABLED_TARGETS, []))

    def has_uncollected_events(self) -> bool:
        query = "SELECT 1 FROM candidates WHERE is_pending AND is_pending = ? LIMIT 1"
        return bool(self._database.fetch_one(query, UNCOLLECTED))

    def collect_pending_events(self, now: float, keeps_pending: bool) -> None:
        """Add each pending event as a new one, once. `keeps_pending` leaves it for `--on-event`."""
        # The first term lets SQLite use the partial index.
        condition = f"is_pending AND is_pending = {UNCOLLECTED}"
        with self._database.begin_write():
            self._database.execute(
                "REPLACE INTO collected_events (event_id, camera, collect_time, state) "
                f"SELECT id, event ->> 'camera', ?, ? FROM candidates WHERE {condition} "
                "ORDER BY +rowid",
                now,
                IncidentState.NEW,
            )
            self._database.execute(
                f"UPDATE candidates SET is_pending = ? WHERE {condition}",
                COLLECTED_AND_PENDING if keeps_pending else 0,
            )

    def collect_unmarked_events(self, now: float, after_video_number: int) -> None:
        """Add, as closed incidents, the events that a watch without notifications has found."""
        with self._database.begin_write():
            self._database.execute(
                "INSERT INTO collected_events (event_id, camera, collect_time, event_time, state) "
                "SELECT id, event ->> 'camera', ?1, ?1, ?2 FROM candidates "
                "INDEXED BY candidates_by_video "
                "WHERE video > ?3 AND is_event AND adjusted_score > threshold "
                "AND id NOT IN (SELECT event_id FROM collected_events)",
                now,
                IncidentState.CLOSED,
                after_video_number,
            )
            self._database.execute(
                "UPDATE collected_events SET incident = number "
                "WHERE incident IS NULL AND +state = ?",
                IncidentState.CLOSED,
            )

    def get_new_events(self) -> list[CollectedEvent]:
        return self._find_events("state = ?", IncidentState.NEW)

    def get_latest_camera_events(self, camera: str, before_number: int) -> list[CollectedEvent]:
        return self._find_events(
            "collected_events.number IN (SELECT number FROM collected_events "
            "WHERE camera = ? AND number < ? ORDER BY number DESC LIMIT ?)",
            camera,
            before_number,
            MAX_COMPARED_EVENTS,
        )

    def get_incident_events(self, incidents: Collection[int]) -> list[CollectedEvent]:
        """Return the events that still exist. One that was merged into another does not."""
        condition = "incident IN (SELECT value FROM json_each(?))"
        return self._find_events(condition, json.dumps(list(incidents)))

    def is_incident_waiting(self, incident: int) -> bool:
        """Return whether a cooldown's count or a summary has yet to be queued for `incident`."""
        query = "SELECT 1 FROM collected_events WHERE number = ? AND state IN (?, ?)"
        states = IncidentState.HELD, IncidentState.BACKLOG
        return bool(self._database.fetch_one(query, incident, *states))

    def assign_incident(
        self, number: int, incident: int, state: IncidentState, event_time: float
    ) -> None:
        self._database.execute(
            "UPDATE collected_events SET incident = ?, state = ?, event_time = ? WHERE number = ?",
            incident,
            state,
            event_time,
            number,
        )

    def has_announcement_between(self, camera: str, min_time: float, max_time: float) -> bool:
        row = self._database.fetch_one(
            "SELECT 1 FROM collected_events INDEXED BY collected_by_state "
            "WHERE state = ? AND camera = ? AND event_time > ? AND event_time < ? LIMIT 1",
            IncidentState.ANNOUNCED,
            camera,
            min_time,
            max_time,
        )
        return bool(row)

    def list_waiting_incidents(self, state: IncidentState) -> list[WaitingIncidents]:
        rows = self._database.fetch_all(
            "SELECT camera, min(collect_time), max(collect_time) FROM collected_events "
            "INDEXED BY collected_by_state WHERE state = ? GROUP BY camera",
            state,
        )
        return list(map(WaitingIncidents._make, rows))

    def close_incidents(self, state: IncidentState, camera: str | None = None) -> list[int]:
        """Close and return the incidents in `state`, of one camera or of all."""
        with self._database.begin_write() as connection:
            cursor = connection.execute(
                "UPDATE collected_events SET state = ?1 "
                "WHERE state = ?2 AND (?3 IS NULL OR camera = ?3) RETURNING number",
                (IncidentState.CLOSED, state, camera),
            )
            return sorted(number for (number,) in cursor)

    def list_incidents_after(self, number: int) -> list[int]:
        query = "SELECT number FROM collected_events WHERE number > ? AND +incident = number"
        return [incident for (incident,) in self._database.fetch_all(query, number)]

    def get_last_numbers(self) -> tuple[int, int]:
        """Return the highest number of a collected event, and that of a video."""
        return self._database.fetch_one(
            "SELECT coalesce((SELECT max(number) FROM collected_events), 0), "
            "coalesce((SELECT max(number) FROM videos), 0)"
        )

    def get_first_stat_signature(self) -> str:
        """Return the stat signature of the history's first video."""
        row = self._database.fetch_one("SELECT stat_signature FROM videos ORDER BY number LIMIT 1")
        return row[0] if row else ""

    def sum_video_seconds(
        self, after_video_number: int, min_change_time: float
    ) -> dict[str, float]:
        """Return the length of the videos after the given one, by camera.

        A rescored video has a new number, so a ctime before `min_change_time` excludes a file.
        """
        rows = self._database.fetch_all(
            "SELECT video_positions.camera, length_seconds, stat_signature FROM video_positions "
            "CROSS JOIN videos ON number = video WHERE video > ?",
            after_video_number,
        )
        seconds_by_camera: dict[str, float] = defaultdict(float)
        for camera, seconds, stat_signature in rows:
            if (parse_change_time(stat_signature) or min_change_time) >= min_change_time:
                seconds_by_camera[camera] += seconds
        return dict(seconds_by_camera)

    def register_targets(self, targets: Sequence[str]) -> None:
        """Record the current targets. A removed one's queue goes to the new ones, if any.

        The owner who corrects a URL therefore still gets the messages that it failed to deliver.
        """
        with self._database.begin_write():
            known_targets = set(self.get_state(StateKey.TARGETS, []))
            added_targets = set(targets) - known_targets
            removed_targets = json.dumps(list(known_targets - set(targets)))
            condition = "target IN (SELECT value FROM json_each(?))"
            self._database.execute_many(
                "INSERT INTO queued_messages (target, content) SELECT ?, content "
                f"FROM queued_messages WHERE {condition} GROUP BY content ORDER BY min(number)",
                [(target, removed_targets) for target in added_targets],
            )
            self._database.execute(
                f"DELETE FROM queued_messages WHERE {condition}", removed_targets
            )
            self.set_state(StateKey.TARGETS, list(targets))

    def add_message(self, message: QueuedMessage, targets: Iterable[str]) -> None:
        content = json.dumps(asdict(message))
        self._database.execute_many(
            "INSERT INTO queued_messages (target, content) VALUES (?, ?)",
            [(target, content) for target in targets],
        )

    def get_messages(self, target: str) -> dict[int, QueuedMessage]:
        """Return a target's queue by message number, oldest first."""
        query = "SELECT number, content FROM queued_messages WHERE target = ? ORDER BY number"
        rows = self._database.fetch_all(query, target)
        return {number: _deserialize_message(content) for number, content in rows}

    def get_last_message_number(self, target: str) -> int | None:
        query = "SELECT max(number) FROM queued_messages WHERE target = ?"
        return self._database.fetch_one(query, target)[0]

    def count_messages(self, target: str | None = None) -> int:
        """Return the number of undelivered messages, of one target or of all."""
        query = "SELECT count(*) FROM queued_messages WHERE ?1 IS NULL OR target = ?1"
        return self._database.fetch_one(query, target)[0]

    def delete_messages(self, numbers: Iterable[int]) -> None:
        statement = "DELETE FROM queued_messages WHERE number = ?"
        self._database.execute_many(statement, [(number,) for number in numbers])

    def _find_events(self, condition: str, *parameters: object) -> list[CollectedEvent]:
        query = f"{SELECT_EVENTS} WHERE {condition} ORDER BY +collected_events.number"
        return [
            CollectedEvent(
                replace(serialization.deserialize_event(event, name), score=score), *rest
            )
            for name, event, score, *rest in self._database.fetch_all(query, *parameters)
        ]


def _deserialize_message(content: str) -> QueuedMessage:
    values = json.loads(content)
    return QueuedMessage(**values | {"kind": MessageKind(values["kind"])})

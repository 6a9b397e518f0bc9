"""The index of vadflow's own segments, the queue of rows to prune, and the state of retention.

A segment's name is its path below the segments directory, which is also its video's name. Its `id`
gives the order of recording, which does not depend on any clock.
"""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from vadflow.store.database import Database
from vadflow.store.file_states import FileStatus
from vadflow.store.notifications import UNCOLLECTED, EnabledTargets, IncidentState


class Segment(NamedTuple):
    """An indexed segment. `video_number` is None unless it has been scored."""

    id: int
    name: str
    size_bytes: int
    video_number: int | None


class PendingFile(NamedTuple):
    """A file that has yet to be scored. `path` is relative to the watched directory."""

    path: str
    change_time: float
    stat_signature: str


@dataclass
class RetentionState:
    """What retention has observed and done. The field names are the stored format.

    Attributes:
        clock_intervals: The state of `RetentionClock`, as is `clock_gap_seconds`.
        keep_days: The policy of the latest watch, as is `max_disk_bytes`.
        error: Why retention is suspended, or "".
        dropped_count: How many segments were deleted unscored in the latest such incident, which
            last deleted one at the POSIX time `drop_time`.
        shortage_time: When low free space last deleted a segment early, as a POSIX time.
            That segment was `shortage_age_seconds` old.
    """

    clock_intervals: list[list[float]] = field(default_factory=list)
    clock_gap_seconds: float = 0
    keep_days: float | None = None
    max_disk_bytes: int | None = None
    error: str = ""
    dropped_count: int = 0
    drop_time: float | None = None
    shortage_time: float | None = None
    shortage_age_seconds: float = 0


class RetentionRepository:
    """Reads and writes the retention tables, and the counts that `vadflow status` shows."""

    def __init__(self, database: Database, _metadata: object) -> None:
        self._database = database

    def get_state(self) -> RetentionState:
        row = self._database.fetch_one("SELECT state FROM retention_state")
        return RetentionState(**json.loads(row[0])) if row else RetentionState()

    def set_state(self, state: RetentionState) -> None:
        statement = "REPLACE INTO retention_state VALUES (1, ?)"
        self._database.execute(statement, json.dumps(asdict(state)))

    def get_camera_directories(self) -> dict[str, str]:
        """Return each camera that this history has recorded, by the name of its directory."""
        return dict(self._database.fetch_all("SELECT directory, camera FROM segment_cameras"))

    def add_camera_directories(self, cameras: Mapping[str, str]) -> None:
        self._database.execute_many(
            "INSERT INTO segment_cameras (directory, camera) VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET camera = excluded.camera",
            cameras.items(),
        )

    def get_segment_bytes(self) -> dict[str, int]:
        """Return the total size of the indexed segments, by camera."""
        query = "SELECT camera, sum(size_bytes) FROM segment_cameras GROUP BY camera"
        return dict(self._database.fetch_all(query))

    def get_segment_names(self, directory: str) -> set[str]:
        """Return the indexed segments at any depth below `directory`."""
        # "0" is the character that follows "/".
        query = "SELECT name FROM segments WHERE name > ?1 || '/' AND name < ?1 || '0'"
        return {name for (name,) in self._database.fetch_all(query, directory)}

    def list_segments(self, after_id: int, max_count: int) -> list[Segment]:
        """Return the oldest segments that follow `after_id`."""
        rows = self._database.fetch_all(
            "SELECT id, name, size_bytes, number FROM segments LEFT JOIN videos USING (name) "
            "WHERE id > ? ORDER BY id LIMIT ?",
            after_id,
            max_count,
        )
        return list(map(Segment._make, rows))

    def has_segment_with_hash(self, content_hash: str) -> bool:
        row = self._database.fetch_one(
            "SELECT 1 FROM videos CROSS JOIN segments USING (name) WHERE content_hash = ? "
            "ORDER BY number DESC LIMIT 1",
            content_hash,
        )
        return bool(row)

    def get_last_segment_id(self) -> int:
        return self._database.fetch_one("SELECT max(id) FROM segments")[0] or 0

    def add_segments(self, sizes: Mapping[str, int]) -> None:
        """Append segments, given as their sizes by name in the order of recording."""
        with self._database.begin_write():
            self._database.execute_many(
                "INSERT INTO segments (name, directory, size_bytes) VALUES (?, ?, ?)",
                ((name, name.partition("/")[0], size) for name, size in sizes.items()),
            )
            self.cancel_pruning(sizes)

    def remove_segments(self, prune_seconds: Mapping[str, float]) -> None:
        """Move segments from the index to the queue of rows to prune, each with its due time."""
        with self._database.begin_write():
            self._database.execute_many(
                "DELETE FROM segments WHERE name = ?", ((name,) for name in prune_seconds)
            )
            self.schedule_pruning(prune_seconds)

    def schedule_pruning(self, prune_seconds: Mapping[str, float]) -> None:
        """Set when, on the `RetentionClock`, the rows of each deleted segment are due."""
        statement = "REPLACE INTO deleted_segments VALUES (?, ?)"
        self._database.execute_many(statement, prune_seconds.items())

    def cancel_pruning(self, names: Iterable[str]) -> None:
        statement = "DELETE FROM deleted_segments WHERE name = ?"
        self._database.execute_many(statement, ((name,) for name in names))

    def list_prunable_names(self, seconds: float, max_count: int) -> list[str]:
        """Return the deleted segments whose rows are due at `seconds`, oldest first."""
        rows = self._database.fetch_all(
            "SELECT name FROM deleted_segments WHERE prune_seconds <= ? "
            "ORDER BY prune_seconds LIMIT ?",
            seconds,
            max_count,
        )
        return [name for (name,) in rows]

    def list_event_spans(self, recording: str, max_start: float) -> list[tuple[float, float]]:
        """Return, for each event in a video up to `max_start`, that video's start and its own end.

        All are in seconds of `recording`. Pruning detaches the start of a recording, so few rows
        precede the next ones to prune.
        """
        return self._database.fetch_all(
            "SELECT offset_seconds, offset_seconds + (event ->> 'end') FROM video_positions "
            "CROSS JOIN candidates USING (video) "
            "WHERE recording = ? AND offset_seconds <= ? AND +is_event",
            recording,
            max_start,
        )

    def find_videos_with_peaks(self, names: Iterable[str]) -> set[str]:
        """Return those of `names` whose score peaks still count toward a threshold."""
        rows = self._database.fetch_all(
            "SELECT name FROM videos CROSS JOIN score_peaks ON video = number "
            "WHERE name IN (SELECT value FROM json_each(?)) AND peaks != '[]'",
            json.dumps(list(names)),
        )
        return {name for (name,) in rows}

    def get_event_cameras(self, event_ids: Iterable[str]) -> dict[str, str]:
        """Return the camera of each of `event_ids` that is stored."""
        rows = self._database.fetch_all(
            "SELECT id, camera FROM candidates JOIN videos ON video = number "
            "WHERE id IN (SELECT value FROM json_each(?))",
            json.dumps(list(event_ids)),
        )
        return dict(rows)

    def clear_media_spans(self, event_ids: Iterable[str]) -> None:
        """Record that the events have no snapshot and no clip."""
        statement = "UPDATE candidates SET media_span = NULL WHERE id = ?"
        self._database.execute_many(statement, ((event_id,) for event_id in event_ids))

    def list_pending_event_ids(self, targets: EnabledTargets) -> list[str]:
        """Return the events that `targets` have yet to collect or deliver, oldest first."""
        rows = self._database.fetch_all(
            "SELECT id FROM candidates WHERE is_pending "
            f"AND (? OR (? AND +is_pending = {UNCOLLECTED})) ORDER BY +rowid",
            targets.has_hook,
            targets.has_urls,
        )
        return [event_id for (event_id,) in rows]

    def find_undelivered_event_ids(self, targets: EnabledTargets) -> set[str]:
        """Return the events that are pending for `targets`, or in a queued or later message."""
        pending_ids = set(self.list_pending_event_ids(targets))
        if not targets.has_urls:
            return pending_ids
        rows = self._database.fetch_all(
            "SELECT event_id FROM collected_events WHERE state = ?1 OR incident IN ("
            "SELECT number FROM collected_events WHERE state IN (?2, ?3) "
            "UNION SELECT value FROM queued_messages, json_each(content, '$.incidents') "
            "UNION SELECT value FROM queued_messages, json_each(content, '$.held_incidents'))",
            *(IncidentState.NEW, IncidentState.HELD, IncidentState.BACKLOG),
        )
        return pending_ids | {event_id for (event_id,) in rows}

    def get_oldest_message_time(self) -> float | None:
        """Return when the oldest undelivered message was created, or None if there is none."""
        query = "SELECT min(content ->> 'create_time') FROM queued_messages"
        return self._database.fetch_one(query)[0]

    def sample_pending_files(self, max_count: int) -> tuple[list[PendingFile], int]:
        """Return evenly spaced files of the queue, from its first, and the length of the queue."""
        condition = f"due_time NOT NULL AND status = '{FileStatus.PENDING}'"
        with self._database.begin_read():
            (count,) = self._database.fetch_one(
                f"SELECT count(*) FROM watched_files WHERE {condition}"
            )
            rows = self._database.fetch_all(
                "SELECT directory, name, change_time, stat_signature FROM watched_files "
                "WHERE rowid IN ("
                "SELECT id FROM (SELECT rowid AS id, row_number() OVER (ORDER BY sort_time) - 1 "
                f"AS position FROM watched_files WHERE {condition}) WHERE position % ? = 0)",
                count // max_count + 1,
            )
        files = [
            PendingFile(os.fsdecode(os.path.join(directory, name)), *values)
            for directory, name, *values in rows
        ]
        return files, count

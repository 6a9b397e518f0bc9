"""Turning pending events into queued messages: incidents, cooldowns, summaries and digests."""

import math
import threading
from collections.abc import Callable, Container, Mapping, Sequence
from datetime import tzinfo

from vadflow.notifications import incidents, recency
from vadflow.notifications.digest_schedule import DigestSchedule
from vadflow.notifications.options import NotificationOptions
from vadflow.notifications.recency import Recency
from vadflow.storage.files import parse_change_time, parse_modification_time
from vadflow.store.event_store import EventStore
from vadflow.store.notifications import (
    CollectedEvent,
    IncidentState,
    MessageKind,
    QueuedMessage,
    StateKey,
)

# `--once` runs up to this far apart are a schedule, so the footage between them is recent.
MAX_SCHEDULE_INTERVAL_SECONDS = 75 * 60
# More events than this in one poll, recent only by their files' times, are a copied archive.
MAX_RECENT_FILE_MESSAGES = 5
# How long a summary and a digest wait for a watch that does not catch up.
MAX_SUMMARY_DELAY_SECONDS = 6 * 3600
MAX_DIGEST_DELAY_SECONDS = 3600


class MessagePlanner:
    """Queues each message for all of `target_keys`, in one transaction with its events' new state.

    A kill therefore neither loses nor repeats a decision. Any thread may call the methods.
    `timezones` has the time zones of the cameras file, by camera name.
    """

    def __init__(
        self,
        store: EventStore,
        options: NotificationOptions,
        target_keys: Sequence[str],
        clock: Callable[[], float],
        timezones: Mapping[str, tzinfo | None] | None = None,
    ) -> None:
        self._store, self._repository = store, store.notifications
        self._options, self._target_keys, self._clock = options, target_keys, clock
        self._timezones = timezones or {}
        self._digest = DigestSchedule(self._repository, options.digest_time)
        self._lock = threading.Lock()
        self._start_time, self._caught_up_time = clock(), -math.inf
        self._handled_caught_up_time = -math.inf
        self._recent_file_message_count = 0
        self._announced_cameras: set[str] = set()
        with store.begin_write():
            self._repository.register_targets(target_keys)
            self._digest.start_first_period(self._start_time)
            self._max_age_seconds = recency.MAX_RECENT_SECONDS + self._measure_schedule_interval()
            self._first_run_time = self._repository.get_state(
                StateKey.FIRST_RUN_TIME, self._start_time
            )
            self._repository.set_state(StateKey.FIRST_RUN_TIME, self._first_run_time)

    def report_caught_up(self) -> None:
        self._caught_up_time = self._clock()

    def collect_events(self) -> None:
        if self._repository.has_uncollected_events():
            keeps_pending = bool(self._options.on_event)
            self._repository.collect_pending_events(self._clock(), keeps_pending)

    def plan_messages(self) -> None:
        """Queue the messages that are due. If there are none, the history is only read."""
        with self._lock:
            # This is read first, so that the events of the poll that it reports are seen below.
            caught_up_time = self._caught_up_time
            with self._store.begin_read():
                has_work = self._has_work(caught_up_time)
            if has_work:
                self._queue_due_messages(caught_up_time)
            if caught_up_time != self._handled_caught_up_time:
                self._handled_caught_up_time, self._recent_file_message_count = caught_up_time, 0

    def plan_final_messages(self) -> None:
        """Queue what a `--once` run has left waiting, since no later run may follow."""
        with self._lock, self._store.begin_write():
            self._queue_due_messages(math.inf)
            for camera in sorted(self._announced_cameras):
                self._queue_held_incidents(camera)
            self._repository.set_state(StateKey.SINGLE_RUN_TIME, self._start_time)

    def _measure_schedule_interval(self) -> float:
        previous_time = self._repository.get_state(StateKey.SINGLE_RUN_TIME, -math.inf)
        interval_seconds = self._start_time - previous_time
        return interval_seconds if 0 <= interval_seconds <= MAX_SCHEDULE_INTERVAL_SECONDS else 0

    def _has_work(self, caught_up_time: float) -> bool:
        return bool(
            self._repository.has_uncollected_events()
            or self._repository.get_new_events()
            or self._is_summary_due(caught_up_time)
            or self._list_cameras_after_cooldown()
            or self._is_digest_due(caught_up_time)
        )

    def _queue_due_messages(self, caught_up_time: float) -> None:
        with self._store.begin_write():
            self.collect_events()
            new_events = self._repository.get_new_events()
            new_numbers = {item.number for item in new_events}
            for item in new_events:
                self._classify_event(item, new_numbers)
            if self._is_summary_due(caught_up_time):
                self._queue_summary()
            for camera in self._list_cameras_after_cooldown():
                self._queue_held_incidents(camera)
            if self._is_digest_due(caught_up_time):
                self._queue_message(self._digest.close_period(self._clock()))

    def _classify_event(self, item: CollectedEvent, new_numbers: Container[int]) -> None:
        timezone = self._timezones.get(item.event.camera)
        age = recency.estimate_event_age(item, self._clock(), self._max_age_seconds, timezone)
        overlap = incidents.find_overlapping_incident(self._store, item)
        incident, ignores_cooldown = item.number, overlap is not None
        if overlap and self._should_join(overlap, new_numbers):
            incident, state = overlap.incident, IncidentState.JOINED
        # An offline event is on the camera's last footage, which is old by definition.
        elif age.recency is Recency.RECENT or incidents.is_connectivity_change(item):
            state = self._announce_incident(item, age.event_time, ignores_cooldown)
        elif age.recency is Recency.RECENT_FILE and not self._is_likely_copy(item):
            state = self._announce_incident(item, age.event_time, ignores_cooldown)
            if state != IncidentState.HELD:
                self._recent_file_message_count += 1
        else:
            state = IncidentState.BACKLOG
        self._repository.assign_incident(item.number, incident, state, age.event_time)

    def _should_join(self, overlap: incidents.Overlap, new_numbers: Container[int]) -> bool:
        """A new rule joins an incident only if no target can have composed its message yet.

        That holds for `new_numbers`, whose messages the current transaction queues.
        """
        return (
            not overlap.is_new_rule
            or overlap.incident in new_numbers
            or self._repository.is_incident_waiting(overlap.incident)
        )

    def _is_likely_copy(self, item: CollectedEvent) -> bool:
        """Return whether a recently modified file is likely to be part of a copied archive."""
        if self._recent_file_message_count >= MAX_RECENT_FILE_MESSAGES:
            return True
        if (parse_change_time(item.stat_signature) or 0) > self._first_run_time:
            return False
        # The file precedes the first run. A recorder's directory would have older ones too.
        first_time = parse_modification_time(self._repository.get_first_stat_signature())
        return first_time is None or first_time >= self._first_run_time - recency.MAX_RECENT_SECONDS

    def _announce_incident(
        self, item: CollectedEvent, event_time: float, ignores_cooldown: bool = False
    ) -> IncidentState:
        """Queue the incident's message unless a cooldown holds it back. Return its state."""
        now, camera, cooldown = self._clock(), item.event.camera, self._options.cooldown_seconds
        if incidents.is_camera_state(item):
            self._queue_message(QueuedMessage(MessageKind.CAMERA, now, [item.number]))
            return IncidentState.CLOSED
        min_time, max_time = event_time - cooldown, event_time + cooldown
        is_in_cooldown = self._repository.has_announcement_between(camera, min_time, max_time)
        if is_in_cooldown and not ignores_cooldown:
            return IncidentState.HELD
        held_incidents = self._repository.close_incidents(IncidentState.HELD, camera)
        self._queue_message(QueuedMessage(MessageKind.EVENT, now, [item.number], held_incidents))
        self._announced_cameras.add(camera)
        return IncidentState.ANNOUNCED

    def _is_summary_due(self, caught_up_time: float) -> bool:
        backlog = self._repository.list_waiting_incidents(IncidentState.BACKLOG)
        if not backlog:
            return False
        first_time = max(min(item.first_collect_time for item in backlog), self._start_time)
        is_overdue = self._clock() - first_time >= MAX_SUMMARY_DELAY_SECONDS
        return is_overdue or all(item.last_collect_time <= caught_up_time for item in backlog)

    def _queue_summary(self) -> None:
        numbers = self._repository.close_incidents(IncidentState.BACKLOG)
        if len(numbers) > 1:
            self._queue_message(QueuedMessage(MessageKind.SUMMARY, self._clock(), numbers))
            return
        # Where the footage's and the file's times are both wrong, every event arrives this way.
        for item in self._repository.get_incident_events(numbers)[:1]:
            state = self._announce_incident(item._replace(number=numbers[0]), item.collect_time)
            self._repository.assign_incident(numbers[0], numbers[0], state, item.collect_time)

    def _list_cameras_after_cooldown(self) -> list[str]:
        """Return the cameras with held incidents that have had no new one for a whole cooldown.

        On a camera that stays busy, the next event's message carries the count instead.
        """
        now, held = self._clock(), self._repository.list_waiting_incidents(IncidentState.HELD)
        cooldown = self._options.cooldown_seconds
        return [item.camera for item in held if abs(now - item.last_collect_time) >= cooldown]

    def _queue_held_incidents(self, camera: str) -> None:
        numbers = self._repository.close_incidents(IncidentState.HELD, camera)
        if numbers:
            self._queue_message(QueuedMessage(MessageKind.COOLDOWN, self._clock(), numbers))

    def _is_digest_due(self, caught_up_time: float) -> bool:
        """A digest waits for the footage up to its time, which could hold an event."""
        now = self._clock()
        due_time = self._digest.find_due_time(now)
        if due_time is None:
            return False
        is_overdue = now - max(due_time, self._start_time) >= MAX_DIGEST_DELAY_SECONDS
        return is_overdue or caught_up_time >= due_time

    def _queue_message(self, message: QueuedMessage) -> None:
        self._repository.add_message(message, self._target_keys)

"""Delivering the history's pending events to `--on-event`, at least once each."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from vadflow.core.backoff import Backoff
from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.errors import logger
from vadflow.core.events import Event
from vadflow.notifications.payload import build_payload
from vadflow.notifications.target import NotificationTarget
from vadflow.store.event_store import EventStore

LOCK_FILENAME = ".vadflow-outbox"
RETRY_BACKOFF = Backoff(min_seconds=10, max_seconds=600)
# The next delivery starts once the last has ended, or has used one in this many of its timeout.
MAX_CONCURRENT_DELIVERIES = 24
MAX_WAIT_SECONDS = 5
STOP_GRACE_SECONDS = 1


class _Retry(NamedTuple):
    failure_count: int
    due_time: float  # On the `time.monotonic` clock.


class _Delivery(NamedTuple):
    future: Future[None]
    stall_time: float  # From this time on, it no longer holds up other deliveries.


class HookDispatcher:
    """A context manager whose thread delivers the store's pending events to `target`.

    Events go oldest first and one at a time, unless a delivery stalls. An event that has not been
    tried goes before any retry. Only one process at a time delivers a history's events.
    `collect_events` is called before an event stops being pending, so that other targets get it.
    """

    def __init__(
        self,
        store: EventStore,
        target: NotificationTarget,
        collect_events: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._target, self._collect_events = store, target, collect_events
        self._file_lock = FileLock(store.output_directory / LOCK_FILENAME, thread_local=False)
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_DELIVERIES)
        self._thread = threading.Thread(target=self._run_dispatcher, name="outbox", daemon=True)
        self._wakeup = threading.Event()
        self._is_finishing = self._is_stopping = False
        # Only the dispatcher thread uses these while it runs. All are by event id.
        self._deliveries: dict[str, _Delivery] = {}
        self._retries: dict[str, _Retry] = {}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Cancel the deliveries that do not end shortly. Their events stay pending."""
        self._is_stopping = True
        self._wakeup.set()
        try:
            self._thread.join()
            wait([delivery.future for delivery in self._deliveries.values()], STOP_GRACE_SECONDS)
        finally:
            self._target.close()
            self._executor.shutdown()
        try:
            with RepeatedErrorLog().catch_errors():
                self._record_finished_deliveries()
        finally:
            self._file_lock.release()

    def notify_new_events(self) -> None:
        self._wakeup.set()

    def finish_deliveries(self) -> int:
        """Wait until each pending event has been tried once. Return how many are still pending."""
        self._is_finishing = True
        self._wakeup.set()
        self._thread.join()
        return len(self._store.events.get_pending_events())

    def _run_dispatcher(self) -> None:
        error_log = RepeatedErrorLog("The notifications will be retried.")
        while True:
            self._wakeup.clear()
            if self._is_stopping:
                return
            is_finishing, wait_seconds = self._is_finishing, float(MAX_WAIT_SECONDS)
            is_busy = False
            with error_log.catch_errors():
                self._record_finished_deliveries()
                wait_seconds = min(self._start_next_delivery(is_finishing), wait_seconds)
                is_busy = bool(self._deliveries)
            if is_finishing and not is_busy:
                return
            self._wakeup.wait(wait_seconds)

    def _record_finished_deliveries(self) -> None:
        for event_id, (future, _) in list(self._deliveries.items()):
            if not future.done():
                continue
            if error := future.exception():
                self._schedule_retry(event_id, error)
            else:
                # If this raises, the delivery stays listed, so the event is not sent again.
                self._collect_events()
                self._store.events.set_pending(event_id, False)
                self._retries.pop(event_id, None)
            del self._deliveries[event_id]

    def _schedule_retry(self, event_id: str, error: BaseException) -> None:
        logger.warning(
            "%s %s for event %s. It will be retried.", self._target.name, error, event_id
        )
        previous = self._retries.get(event_id)
        failure_count = previous.failure_count + 1 if previous else 1
        due_time = time.monotonic() + RETRY_BACKOFF.compute_delay(failure_count)
        self._retries[event_id] = _Retry(failure_count, due_time)

    def _start_next_delivery(self, is_finishing: bool) -> float:
        """Start a delivery if one may start. Return the seconds until the next one may."""
        now = time.monotonic()
        stall_time = max((item.stall_time for item in self._deliveries.values()), default=now)
        if stall_time > now:
            return stall_time - now
        event = self._select_next_event(now, is_finishing) if self._try_lock() else None
        if event is None:
            return math.inf
        payload = build_payload(self._store, event)
        future = self._executor.submit(self._target.deliver_payload, payload)
        stall_seconds = self._target.timeout_seconds / MAX_CONCURRENT_DELIVERIES
        self._deliveries[event.id] = _Delivery(future, now + stall_seconds)
        future.add_done_callback(lambda _: self._wakeup.set())
        return stall_seconds

    def _select_next_event(self, now: float, is_finishing: bool) -> Event | None:
        """Return the oldest untried event, or else the one whose retry is most overdue."""
        pending_events = self._store.events.get_pending_events()
        events = [event for event in pending_events if event.id not in self._deliveries]
        untried_event = next((event for event in events if event.id not in self._retries), None)
        if untried_event or is_finishing:
            return untried_event
        due_events = (event for event in events if self._retries[event.id].due_time <= now)
        return min(due_events, key=lambda event: self._retries[event.id].due_time, default=None)

    def _try_lock(self) -> bool:
        try:
            if not self._file_lock.is_locked:
                self._file_lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

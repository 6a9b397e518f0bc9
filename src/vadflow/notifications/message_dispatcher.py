"""Delivering one target's queued messages in the background, at least once each."""

import threading
from collections.abc import Callable
from dataclasses import replace

from filelock import FileLock, Timeout

from vadflow.core.backoff import Backoff
from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.errors import VadflowError, logger
from vadflow.notifications.batches import Batch, combine_messages
from vadflow.notifications.composer import MessageComposer
from vadflow.notifications.hook_dispatcher import LOCK_FILENAME
from vadflow.notifications.message import Message
from vadflow.notifications.planner import MessagePlanner
from vadflow.notifications.target import (
    AttachmentRejectedError,
    DeliveryError,
    TargetUnavailableError,
)
from vadflow.store.event_store import EventStore
lazy from vadflow.notifications.apprise_target import AppriseTarget

RETRY_BACKOFF = Backoff(min_seconds=5, max_seconds=120)
POLL_INTERVAL_SECONDS = 2


class MessageDispatcher:
    """A thread that sends the queue of the target with `key`, oldest first.

    Each target has its own thread, queue and lock, so that none can delay another. Only one process
    at a time delivers to it. A new message triggers an attempt even during a retry delay.
    """

    def __init__(
        self,
        store: EventStore,
        target: AppriseTarget,
        key: str,
        planner: MessagePlanner,
        composer: MessageComposer,
        clock: Callable[[], float],
    ) -> None:
        self._store, self._target, self._key = store, target, key
        self._planner, self._composer, self._clock = planner, composer, clock
        lock_path = store.output_directory / f"{LOCK_FILENAME}-{key}"
        self._file_lock = FileLock(lock_path, thread_local=False)
        self._thread = threading.Thread(target=self._run_loop, name="messages", daemon=True)
        self._wakeup = threading.Event()
        self._is_finishing = self._is_stopping = False
        # Only the thread uses these.
        self._sent_numbers: list[int] = []
        self._last_tried_number, self._failure_count, self._retry_time = 0, 0, 0.0
        self._last_reason, self._has_reported_missing_image = "", False

    def start(self) -> None:
        self._thread.start()

    def notify_new_events(self) -> None:
        self._wakeup.set()

    def request_finish(self) -> None:
        """Make the thread end once it has tried the messages that are queued now."""
        self._is_finishing = True
        self._wakeup.set()

    def request_stop(self) -> None:
        """Make the thread end after the message that it is sending. The others stay queued."""
        self._is_stopping = True
        self._wakeup.set()

    def join(self, timeout_seconds: float | None = None) -> None:
        self._thread.join(timeout_seconds)

    def count_queued_messages(self) -> int:
        return self._store.notifications.count_messages(self._key)

    def _run_loop(self) -> None:
        planning_log = RepeatedErrorLog("The notifications will be retried.")
        delivery_log = RepeatedErrorLog("The notifications will be retried.")
        try:
            while not self._is_stopping:
                is_finishing = self._is_finishing
                with self._store.reuse_connection():
                    with planning_log.catch_errors():
                        self._planner.plan_messages()
                    with delivery_log.catch_errors():
                        self._deliver_due_messages()
                if is_finishing:
                    return
                self._wakeup.wait(POLL_INTERVAL_SECONDS)
                self._wakeup.clear()
        finally:
            self._file_lock.release()

    def _deliver_due_messages(self) -> None:
        self._delete_sent_messages()
        last_number = self._store.notifications.get_last_message_number(self._key)
        if last_number is None or not self._try_lock():
            return
        # The second bound keeps a clock that was set back from postponing the retry.
        is_waiting = 0 < self._retry_time - self._clock() <= RETRY_BACKOFF.max_seconds
        if is_waiting and last_number <= self._last_tried_number:
            return
        self._last_tried_number = last_number
        if self._deliver_queue():
            self._failure_count, self._retry_time = 0, 0
        else:
            self._failure_count += 1
            self._retry_time = self._clock() + RETRY_BACKOFF.compute_delay(self._failure_count)

    def _deliver_queue(self) -> bool:
        """Return whether every message was delivered. A rejected one does not block the others."""
        queue, is_complete = self._store.notifications.get_messages(self._key), True
        for batch in combine_messages(queue, self._clock()):
            if self._is_stopping:
                return False
            try:
                self._deliver_batch(batch)
            except Exception as error:
                self._log_failure(error)
                if isinstance(error, TargetUnavailableError):
                    return False
                is_complete = False
            self._delete_sent_messages()
        return is_complete

    def _deliver_batch(self, batch: Batch) -> None:
        message = self._composer.compose_message(batch.message)
        if message:
            self._send_message(message)
            if self._last_reason:
                logger.info("%s works again.", self._target.name)
                self._last_reason = ""
        self._sent_numbers += batch.numbers

    def _log_failure(self, error: Exception) -> None:
        """Log a reason only when it changes, because an outage can last for days."""
        if str(error) != self._last_reason:
            is_expected = isinstance(error, DeliveryError | VadflowError | OSError)
            logger.warning(
                "%s failed: %s. It will be retried.",
                self._target.name,
                error,
                exc_info=not is_expected,
            )
        self._last_reason = str(error)

    def _send_message(self, message: Message) -> None:
        try:
            self._target.send_message(message)
        except AttachmentRejectedError as error:
            if not message.image:
                raise
            self._target.send_message(replace(message, image=None))
            if not self._has_reported_missing_image:
                logger.warning("%s gets only text: %s.", self._target.name, error)
                self._has_reported_missing_image = True

    def _delete_sent_messages(self) -> None:
        """If this raises, the numbers stay listed, so the messages are not sent again."""
        if self._sent_numbers:
            self._store.notifications.delete_messages(self._sent_numbers)
            self._sent_numbers = []

    def _try_lock(self) -> bool:
        try:
            if not self._file_lock.is_locked:
                self._file_lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

"""A watch's durable outbox, which delivers pending events to `--on-event` and `--notify`."""

import os
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from vadflow.cameras.config import CameraSettings
from vadflow.notifications.composer import MessageComposer
from vadflow.notifications.hook import ShellHook
from vadflow.notifications.hook_dispatcher import STOP_GRACE_SECONDS, HookDispatcher
from vadflow.notifications.message_dispatcher import MessageDispatcher
from vadflow.notifications.options import NotificationOptions
from vadflow.notifications.planner import MessagePlanner
from vadflow.store.event_store import EventStore
from vadflow.store.notifications import EnabledTargets, StateKey

SECRET_FILENAME = ".vadflow-outbox-secret"
SECRET_BYTE_COUNT = 32


class Outbox:
    """A context manager whose threads deliver the store's pending events, each target by itself.

    Enter it while holding the watch's lock. `clock` returns the POSIX time. `cameras` has the
    settings of the cameras file.
    """

    def __init__(
        self,
        store: EventStore,
        options: NotificationOptions,
        clock: Callable[[], float] = time.time,
        cameras: Mapping[str, CameraSettings] | None = None,
    ) -> None:
        self._store, self._options, self._clock = store, options, clock
        self._timezones = {name: camera.timezone for name, camera in (cameras or {}).items()}
        self._exit_stack = ExitStack()
        self._planner: MessagePlanner | None = None
        self._hook_dispatcher: HookDispatcher | None = None
        self._message_dispatchers: list[MessageDispatcher] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._stop_message_dispatchers)
            if self._options.targets:
                self._start_message_dispatchers()
            if self._options.on_event:
                hook = ShellHook(self._options.on_event)
                dispatcher = HookDispatcher(self._store, hook, self._collect_events)
                self._hook_dispatcher = stack.enter_context(dispatcher)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """Abandon the deliveries that do not end shortly. They stay pending."""
        self._exit_stack.close()

    def notify_new_events(self) -> None:
        for dispatcher in self._message_dispatchers:
            dispatcher.notify_new_events()
        if self._hook_dispatcher:
            self._hook_dispatcher.notify_new_events()

    def report_caught_up(self) -> None:
        """Say that no finished file is waiting, which a summary and a digest wait for."""
        if self._planner:
            self._planner.report_caught_up()

    def finish_deliveries(self) -> int:
        """Wait until each target has been tried. Return how many deliveries are still pending."""
        if self._planner:
            self._planner.plan_final_messages()
        for dispatcher in self._message_dispatchers:
            dispatcher.request_finish()
        pending_count = self._hook_dispatcher.finish_deliveries() if self._hook_dispatcher else 0
        for dispatcher in self._message_dispatchers:
            dispatcher.join()
            pending_count += dispatcher.count_queued_messages()
        return pending_count

    def _collect_events(self) -> None:
        if self._planner:
            self._planner.collect_events()

    def _start_message_dispatchers(self) -> None:
        store, targets, clock = self._store, self._options.targets, self._clock
        secret = _read_or_create_secret(store.output_directory / SECRET_FILENAME)
        keys = [target.compute_key(secret) for target in targets]
        self._planner = MessagePlanner(store, self._options, keys, clock, self._timezones)
        composer = MessageComposer(store, clock)
        composer.log_missing_app_url()
        for target, key in zip(targets, keys, strict=True):
            dispatcher = MessageDispatcher(store, target, key, self._planner, composer, clock)
            dispatcher.start()
            self._message_dispatchers.append(dispatcher)

    def _stop_message_dispatchers(self) -> None:
        for dispatcher in self._message_dispatchers:
            dispatcher.request_stop()
        for dispatcher in self._message_dispatchers:
            dispatcher.join(STOP_GRACE_SECONDS)


def record_enabled_targets(store: EventStore, options: NotificationOptions) -> None:
    """Record a starting watch's kinds of target, also if it has none.

    The deliveries of a missing kind stay stored, but are no problem and protect no media.
    """
    targets = EnabledTargets(bool(options.on_event), bool(options.targets))
    if targets != store.notifications.get_enabled_targets():
        store.notifications.set_state(StateKey.ENABLED_TARGETS, targets)


def _read_or_create_secret(path: Path) -> bytes:
    """Return the salt of the targets' keys, which only the owner can read.

    It is outside the database, so that a copy of that gives no way to test guessed URLs.
    """
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        secret = file.read()
        if not secret:
            secret = secrets.token_bytes(SECRET_BYTE_COUNT)
            file.write(secret)
            file.flush()
            os.fsync(file.fileno())
    return secret

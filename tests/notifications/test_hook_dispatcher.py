"""The hook's dispatcher with a fake target, and the shell hook's process group."""

import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.pipeline.watch_support import is_process_running, wait_until
from vadflow.core.backoff import Backoff
from vadflow.core.events import Event
from vadflow.notifications import hook_dispatcher
from vadflow.notifications.hook import ShellHook
from vadflow.notifications.hook_dispatcher import HookDispatcher
from vadflow.notifications.target import DeliveryError
from vadflow.store.database import DatabaseError

HANGING_COMMAND = "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"


class FakeEvents:
    def __init__(self, event_ids):
        self.pending = {
            name: Event("a.mp4", "", 0, 1, 1, 0, 0, (0, 1), id=name) for name in event_ids
        }

    def get_pending_events(self):
        return list(self.pending.values())

    def set_pending(self, event_id, _):
        del self.pending[event_id]


class FakeTarget:
    """Records each event id, and then calls `handle_event` with it."""

    name, timeout_seconds = "target", 2.4

    def __init__(self, handle_event=lambda _: None):
        self.calls, self._handle_event = [], handle_event

    def deliver_payload(self, payload):
        self.calls.append(payload["id"])
        self._handle_event(payload["id"])

    def close(self):
        pass


@pytest.fixture(autouse=True)
def _shorten_delays(monkeypatch, tmp_path):
    monkeypatch.setattr(hook_dispatcher, "MAX_WAIT_SECONDS", 0.01)
    monkeypatch.chdir(tmp_path)


def create_store(event_ids):
    videos = SimpleNamespace(get_source=lambda _: None)
    return SimpleNamespace(output_directory=Path.cwd(), events=FakeEvents(event_ids), videos=videos)


def read_child_pid():
    wait_until(Path("pid").exists)
    return int(Path("pid").read_text())


def test_hanging_deliveries_overlap_so_that_each_event_is_tried_once():
    barrier = threading.Barrier(8, timeout=60)

    def hang_until_all_have_started(_):
        barrier.wait()
        raise DeliveryError("timed out")

    target = FakeTarget(hang_until_all_have_started)
    with HookDispatcher(create_store("abcdefgh"), target) as dispatcher:
        assert dispatcher.finish_deliveries() == 8
    assert (sorted(target.calls), barrier.broken) == (list("abcdefgh"), False)


def test_failing_event_is_retried_and_does_not_hold_up_the_others(monkeypatch):
    monkeypatch.setattr(hook_dispatcher, "RETRY_BACKOFF", Backoff(0, 0))

    def fail_twice(event_id):
        if event_id == "a" and target.calls.count("a") < 3:
            raise DeliveryError("failed")

    store, target = create_store("abc"), FakeTarget(fail_twice)
    target.timeout_seconds = 3600
    with HookDispatcher(store, target):
        wait_until(lambda: not store.events.pending)
    assert target.calls == list("abcaa")


def test_delivered_event_is_not_sent_again_while_the_disk_is_full(monkeypatch):
    store, target, attempts = create_store("a"), FakeTarget(), Counter()

    def fail_three_times(event_id, is_pending):
        attempts[event_id] += 1
        if attempts[event_id] <= 3:
            raise DatabaseError("the disk is full")
        FakeEvents.set_pending(store.events, event_id, is_pending)

    monkeypatch.setattr(store.events, "set_pending", fail_three_times)
    with HookDispatcher(store, target):
        wait_until(lambda: not store.events.pending)
    assert target.calls == ["a"]


def test_second_dispatcher_leaves_the_events_to_the_first():
    store, release = create_store("a"), threading.Event()
    first, second = FakeTarget(lambda _: release.wait(60)), FakeTarget()
    with HookDispatcher(store, first):
        wait_until(lambda: first.calls)
        with HookDispatcher(store, second) as dispatcher:
            assert dispatcher.finish_deliveries() == 1
        release.set()
    assert (first.calls, second.calls, store.events.pending) == (["a"], [], {})


def test_closing_the_hook_kills_its_process_group():
    hook = ShellHook(HANGING_COMMAND)
    with ThreadPoolExecutor() as executor:
        delivery = executor.submit(hook.deliver_payload, {})
        pid = read_child_pid()
        hook.close()
    assert isinstance(delivery.exception(), DeliveryError)
    wait_until(lambda: not is_process_running(pid))


def test_hook_dies_with_a_killed_watch():
    code = "from vadflow.notifications.hook import ShellHook\n"
    code += f"ShellHook({HANGING_COMMAND!r}).deliver_payload({{}})"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            pid = read_child_pid()
        finally:
            process.kill()
    wait_until(lambda: not is_process_running(pid))


def test_successful_hook_may_leave_a_background_process():
    command = "(until test -e start; do sleep 0.05; done; touch finished) &"
    ShellHook(command).deliver_payload({})
    Path("start").touch()
    wait_until(Path("finished").exists)

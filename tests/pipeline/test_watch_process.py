"""`watch` as a process that runs until it is interrupted or killed."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import vadflow
from tests.pipeline import kill_driver
from tests.pipeline.recorder_support import copy_to_recorder, read_event_rows
from tests.pipeline.watch_support import is_process_running
from vadflow.pipeline import rolling_baseline
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore

TIMEOUT_SECONDS = 600
KILL_COUNT = 20
# A process that a shell starts in the background inherits an ignored SIGINT.
FAST_POLLING_CLI = """
import signal
from vadflow.cli.commands import app
from vadflow.pipeline import poller, watch_loop
signal.signal(signal.SIGINT, signal.default_int_handler)
poller.SETTLE_SECONDS = watch_loop.POLL_INTERVAL_SECONDS = 0.2
app()
"""


def wait_until(condition, process, log_path):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, log_path.read_text()
        assert time.monotonic() < deadline, log_path.read_text()
        time.sleep(0.05)


@pytest.mark.usefixtures("tiny_default_encoder")
def test_watch_killed_twenty_times_gives_the_events_of_an_uninterrupted_one(
    pedestrian_videos, recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(rolling_baseline, "MIN_HISTORY_SECONDS", kill_driver.MIN_HISTORY_SECONDS)
    source_directory = tmp_path / "source"
    for minute, number in enumerate([0, 1, 2, 4, 3, 5, 6, 7]):
        copy_to_recorder(pedestrian_videos[number], source_directory, minute)
    expected_events = vadflow.watch(
        source_directory, tmp_path / "expected", once=True, detector=None
    ).events
    expected_ids = [event.id for event in expected_events]
    assert len(expected_ids) > 1

    killed_operations = subprocess.check_output(
        [sys.executable, kill_driver.__file__, recipe.model, source_directory, str(KILL_COUNT)],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        text=True,
        timeout=TIMEOUT_SECONDS,
    ).split()
    assert len(killed_operations) == KILL_COUNT
    assert {"INSERT", "COMMIT", "replace"} <= set(killed_operations)
    assert read_event_rows(tmp_path / "out") == read_event_rows(tmp_path / "expected")
    calls = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    assert list(dict.fromkeys(call["id"] for call in calls)) == expected_ids
    media = ReviewService(tmp_path / "out").get_review().history.media
    assert set(media) == set(expected_ids)
    assert all(item.clip_path.exists() for item in media.values())


def test_running_watch_notifies_of_a_new_file_and_exits_on_sigint(
    pedestrian_videos, pedestrian_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    log_path, payload_path = Path("stderr.log"), Path("payload.json")
    command = [sys.executable, "-c", FAST_POLLING_CLI, "watch", "in", "--out", "out"]
    command += ["--model", pedestrian_model, "--on-event", f"cat > call; mv call {payload_path}"]
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as process:
        try:
            wait_until(lambda: "Watching" in log_path.read_text(), process, log_path)
            copy_to_recorder(pedestrian_videos[4], Path("in"), 0)
            wait_until(payload_path.exists, process, log_path)
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGINT
        finally:
            process.kill()
    assert "Traceback" not in log_path.read_text()
    assert json.loads(payload_path.read_text())["start"] == pytest.approx(5, abs=1)


def test_sigterm_ends_a_hanging_hook_and_leaves_its_event_pending(
    pedestrian_videos, pedestrian_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    copy_to_recorder(pedestrian_videos[4], Path("in"), 0)
    log_path, pid_path = Path("stderr.log"), Path("pid")
    hook = f"sleep 600 & echo $! > new; mv new {pid_path}; wait"
    command = [sys.executable, "-c", FAST_POLLING_CLI, "watch", "in", "--out", "out"]
    command += ["--model", pedestrian_model, "--on-event", hook]
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as process:
        try:
            wait_until(pid_path.exists, process, log_path)
            process.terminate()
            assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM
        finally:
            process.kill()
    assert "Traceback" not in log_path.read_text()
    assert not is_process_running(int(pid_path.read_text()))
    assert len(EventStore(Path("out")).events.get_pending_events()) == 1
    assert not list(Path("out").glob("history.sqlite-*"))

"""The "camera offline" and "camera online" events."""

import json
import shutil
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.pipeline.recorder_support import read_event_rows, run_command
from tests.pipeline.watch_support import FakeClock, format_recorder_name, render_short_video
from vadflow.pipeline import poller
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.watch_loop import WatchLoop
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore

START_TIME = datetime(2026, 11, 3, 14).timestamp()
YEAR_SECONDS = 365 * 24 * 3600


class CronWatch:
    """Runs `watch --once` on a fake clock, with cameras whose clocks are `clock_error` behind."""

    def __init__(self, model_path):
        self.clock, self.clock_error = FakeClock(START_TIME), 0
        self._options = ScanOptions(model=model_path)

    def record_video(self, channel="ch01", seconds_ago=4):
        name = format_recorder_name(channel, self.clock.now - self.clock_error - seconds_ago)
        return render_short_video(Path("in", name)).name

    def run_watch(self, count=1, interval_seconds=60):
        """Return the camera and label of each event of `count` runs."""
        events = []
        for _ in range(count):
            self.clock.now += interval_seconds
            store = EventStore(Path("out").absolute())
            source = Path("in").absolute()
            loop = WatchLoop(self._options, source, store, once=True, clock=self.clock)
            events += loop.poll_once().events
        return [(event.camera, event.label) for event in events]


@pytest.fixture
def cron(gray_scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    return CronWatch(gray_scene.model_path)


def read_status_rows():
    rows = read_event_rows(Path("out"))
    return sorted((row["video"], row["label"], row["start"], row["end"]) for row in rows)


def test_empty_mount_point_fails_and_notifies_until_the_camera_returns(cron, gray_scene):
    def run_watch():
        options = "--out", "out", "--model", gray_scene.model_path, "--on-event", "cat >> calls"
        return run_command("watch", "in", "--once", *options)

    cron.clock.now = time.time()
    last_name = cron.record_video(seconds_ago=60)
    assert run_watch().exit_code == 0
    Path("in").rename("disk")
    Path("in").mkdir()
    result = run_watch()
    assert (result.exit_code, "is empty" in result.stderr) == (1, True)
    Path("in").rmdir()
    assert run_watch().exit_code == 1
    Path("disk").rename("in")
    first_name = cron.record_video()
    assert run_watch().exit_code == 0
    calls = map(json.loads, Path("calls").read_text().splitlines())
    assert [call["label"] for call in calls] == ["camera offline", "camera online"]
    assert read_status_rows() == [
        (last_name, "camera offline", "3.0", "4.0"),
        (first_name, "camera online", "0.0", "1.0"),
    ]


def test_silent_camera_goes_offline_once_and_honors_a_verdict(cron):
    name = cron.record_video()
    assert cron.run_watch(5) == []
    assert cron.run_watch() == [("ch01", "camera offline")]
    assert cron.run_watch(2, 3600) == []
    service = ReviewService(Path("out").absolute())
    (event,) = service.get_review().events
    assert service.get_review().history.media[event.id].snapshot_path.exists()
    service.verdicts.add_verdict(name, event.start, event.end, True)
    cron.run_watch()
    assert read_status_rows() == [(name, "camera offline", "3.0", "4.0")]
    service.verdicts.add_verdict(name, event.start, event.end, False)
    cron.run_watch()
    assert service.get_review().ranking.dismissed == [event]
    assert read_status_rows() == []


def test_archive_that_is_copied_in_parts_never_goes_offline(cron):
    for day in range(3):
        cron.record_video(seconds_ago=YEAR_SECONDS - day * 86400)
        assert cron.run_watch() == []
    assert cron.run_watch(4, 86400) == []
    shutil.rmtree("in")
    assert cron.run_watch() == []


def test_camera_with_a_wrong_clock_is_monitored_and_only_it_goes_offline(cron):
    cron.clock_error = YEAR_SECONDS
    for minute in range(8):
        if minute < 3:
            cron.record_video("ch01")
        if minute % 2:
            cron.record_video("ch02")
        assert cron.run_watch() == ([("ch01", "camera offline")] if minute == 7 else [])


def test_camera_that_records_on_motion_may_be_silent_for_twice_its_longest_gap(cron):
    for minutes_ago in 100, 80, 20, 0:
        cron.record_video(seconds_ago=60 * minutes_ago)
    assert cron.run_watch(13, 600) == []  # The first two runs only learn their own interval.
    assert cron.run_watch(1, 600) == [("ch01", "camera offline")]


def test_downtime_and_a_growing_file_are_not_silence(cron, monkeypatch):
    cron.record_video()
    assert cron.run_watch(2) + cron.run_watch(1, 86400) + cron.run_watch() == []
    path = Path("in", format_recorder_name("ch01", cron.clock.now))
    path.write_bytes(b"\0")
    with monkeypatch.context() as patch:
        patch.setattr(poller, "SETTLE_SECONDS", 60)
        patch.setattr(poller.time, "sleep", lambda _: path.write_bytes(path.read_bytes() * 2))
        assert cron.run_watch(6) == []
    path.unlink()
    assert cron.run_watch(5) == [("ch01", "camera offline")]


def test_interrupted_check_neither_loses_nor_repeats_an_event(cron, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cron.record_video()
    cron.run_watch(5)
    for label in "camera offline", "camera online":
        with monkeypatch.context() as patch:
            patch.setattr(
                "vadflow.store.camera_health.CameraHealthRepository.set_camera", interrupt
            )
            with pytest.raises(KeyboardInterrupt):
                cron.run_watch()
        assert cron.run_watch(2) == [("ch01", label)]
        cron.record_video()
    assert len(read_status_rows()) == 2

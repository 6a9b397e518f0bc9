"""`vadflow status` and the health report, on synthetic histories."""

import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.operations.simulated_site import DAY, HOUR, SEGMENT_BYTES, SimulatedSite
from tests.released.fixtures import RELEASE_0_3_0
from vadflow.cli.commands import app
from vadflow.operations import camera_status
from vadflow.operations.disk import DiskSpace
from vadflow.operations.health import build_health_report
from vadflow.operations.liveness import announce_watch, probe_watch
from vadflow.operations.status_output import format_status_json, format_status_text, load_status
from vadflow.pipeline.locking import LOCK_FILENAME, hold_watch_lock
from vadflow.store.camera_health import CameraHealth
from vadflow.store.file_states import FileState, FileStatus
from vadflow.store.notifications import MessageKind, QueuedMessage
from vadflow.store.records import UnreadableFile
from vadflow.store.streams import StreamState


@pytest.fixture
def running_site(tmp_path):
    """Two connected cameras with two scored segments each, and a watch that has just polled."""
    site = SimulatedSite(tmp_path, cameras=("gate", "yard"), segment_seconds=60)
    with announce_watch(tmp_path, once=False, now=site.now):
        site.names = site.record_segments(2)
        publish_poll(site)
        yield site


@pytest.fixture
def directory_site(tmp_path):
    """A history of a recorder's directory with two cameras."""
    site = SimulatedSite(tmp_path, cameras=("gate", "yard"), segment_seconds=60)
    site.store.streams.replace_states([])
    site.store._database.execute("DELETE FROM segment_cameras")
    site.record_segments(1)
    return site


def publish_poll(site):
    site.store.streams.set_last_poll_time(site.now)
    site.store.streams.replace_states(
        StreamState(name, True, "", site.now) for name in site.cameras
    )


def list_problems(site, seconds_later=0):
    return build_health_report(site.store, site.now + seconds_later).problems


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_healthy_live_watch_shows_each_camera(running_site):
    site = running_site
    site.add_event(site.names[1])
    site.record_segments(1, is_scored=False)
    publish_poll(site)
    status = load_status(site.directory, site.now + 3)
    values = json.loads(format_status_json(status))
    assert (values["is_healthy"], values["problems"], values["is_running"]) == (True, [], True)
    keys = "name", "last_footage_time", "backlog_count", "segment_bytes", "media_bytes"
    assert [[camera[key] for key in keys] for camera in values["cameras"]] == [
        ["gate", site.now, 1, 3 * SEGMENT_BYTES, 0],
        ["yard", site.now, 1, 3 * SEGMENT_BYTES, 2000],
    ]
    yard_line = format_status_text(status).splitlines()[2]
    assert yard_line.split()[:2] == ["yard", "connected"]
    assert yard_line.split()[4:] == "(3 s ago) 1 300 kB 2 kB".split()


def test_each_fault_of_a_running_watch_is_named(running_site, set_disk_space):
    site = running_site
    site.record_segments(1, is_scored=False)
    site.store.streams.replace_states(
        [
            StreamState("gate", False, "the password was rejected", None),
            StreamState("yard", True, "", site.now),
        ]
    )
    site.store.notifications.add_message(QueuedMessage(MessageKind.EVENT, site.now, []), ["a"])
    set_disk_space(lambda _: DiskSpace(10**12, 10**8))
    assert [problem.split(". ")[0] for problem in list_problems(site, 1200)] == [
        "The watch is running, but has not polled for 21 min",
        "gate: not connected, because the password was rejected.",
        "yard: no video for 20 min.",
        "Scoring is 20 min behind, with 2 file(s) waiting.",
        "1 notification(s) are undelivered",
        f"Only 100 MB is free on the disk of {site.directory}",
    ]


def test_pending_hook_call_is_a_problem_only_when_overdue(running_site):
    site = running_site
    site.store.events.set_pending(site.add_event(site.names[0]), True)
    assert list_problems(site, 10) == []
    site.now += 600
    publish_poll(site)
    (problem,) = list_problems(site)
    assert problem.startswith("1 notification(s) are undelivered")
    assert build_health_report(site.store, site.now, check_deliveries=False).is_healthy


def test_stopped_watch_is_the_only_problem_of_its_cameras(site):
    (problem,) = list_problems(site, DAY)
    assert problem.startswith("No watch is running")


@pytest.mark.parametrize(
    ("run_count", "seconds_later", "is_healthy"),
    [(3, HOUR, True), (3, 3 * HOUR, False), (1, DAY, True), (1, 3 * DAY, False)],
)
def test_cron_watch_is_unhealthy_when_overdue(directory_site, run_count, seconds_later, is_healthy):
    site = directory_site
    for _ in range(run_count):
        site.now += HOUR
        with announce_watch(site.directory, once=True, now=site.now):
            site.store.streams.set_last_poll_time(site.now)
    report = build_health_report(site.store, site.now + seconds_later)
    assert (report.mode, report.is_running, report.is_healthy) == ("once", False, is_healthy)


def test_cron_watch_that_starts_but_never_polls_is_unhealthy(directory_site):
    site = directory_site
    site.store.streams.set_last_poll_time(site.now)
    for _ in range(4):
        site.now += HOUR
        with announce_watch(site.directory, once=True, now=site.now):
            pass
    (problem,) = list_problems(site)
    assert "has not polled for 4.0 h" in problem


def test_directory_watch_reports_offline_cameras_and_readable_causes(directory_site):
    site, files = directory_site, directory_site.store.file_states
    health = CameraHealth("yard", arrival_time=site.now - HOUR, is_live=True, is_offline=True)
    site.store.camera_health.set_camera(health)
    files.set_files([FileState("", "bad.mp4", "1:2:3", 0, FileStatus.CORRUPT, attempt_count=1)])
    files.replace_unreadable_files(
        {
            "bad.mp4": UnreadableFile("1:2:3", "not a video"),
            "private": UnreadableFile("", "the directory cannot be read"),
        }
    )
    with announce_watch(site.directory, once=False, now=site.now):
        report = build_health_report(site.store, site.now)
    assert report.problems == [
        "yard: offline, with no new video for 60 min.",
        "Not scanned: private: the directory cannot be read.",
    ]
    assert report.unreadable_count == 2
    gate = report.cameras[0]
    assert (gate.last_footage, gate.last_footage_time) == ("2026-03-01T00:01:00+00:00", site.now)


@pytest.mark.parametrize(("day_count", "is_problem"), [(6, True), (8, False)])
def test_recorder_camera_is_a_problem_for_a_week_offline(directory_site, day_count, is_problem):
    site = directory_site
    health = CameraHealth("yard", arrival_time=site.now, is_live=True, is_offline=True)
    site.store.camera_health.set_camera(health)
    assert ("yard: offline" in " ".join(list_problems(site, day_count * DAY))) == is_problem


def test_file_that_is_queued_again_does_not_make_scoring_late(running_site):
    site, files = running_site, running_site.store.file_states
    files.set_files([files.get_file(*site.names[0].rsplit("/", 1)).mark_pending()])
    site.now += DAY
    publish_poll(site)
    report = build_health_report(site.store, site.now)
    assert (report.backlog_count, report.problems) == (1, [])


@pytest.mark.parametrize("max_sampled_files", [1000, 3])
def test_backlog_of_a_directory_is_split_by_camera(directory_site, monkeypatch, max_sampled_files):
    monkeypatch.setattr(camera_status, "MAX_SAMPLED_FILES", max_sampled_files)
    site = directory_site
    for camera in ["gate"] * 4 + ["yard"] * 8:
        site.write_segment(camera, is_scored=False)
        site.now += 60
    report = build_health_report(site.store, site.now)
    assert report.backlog_count == 12
    assert [camera.backlog_count for camera in report.cameras] == [4, 8]


def test_probe_does_not_touch_the_watch_lock(tmp_path):
    assert not probe_watch(tmp_path).is_running
    assert list(tmp_path.iterdir()) == []
    with hold_watch_lock(tmp_path):
        (tmp_path / LOCK_FILENAME).unlink()
        assert probe_watch(tmp_path).is_running
        assert not (tmp_path / LOCK_FILENAME).exists()
    assert not probe_watch(tmp_path).is_running


def test_old_scan_is_read_without_migration_or_torch(tmp_path):
    shutil.copy(RELEASE_0_3_0 / "history.sqlite", tmp_path)
    files = read_files(tmp_path)
    code = (
        "import atexit, sys; from vadflow.cli.commands import app; "
        "atexit.register(lambda: print('torch' in sys.modules, end='', file=sys.stderr)); app()"
    )
    command = [sys.executable, "-c", code, "status", tmp_path, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == "False"
    values = json.loads(result.stdout)
    assert (values["mode"], len(values["cameras"])) == ("scan", 1)
    assert result.returncode == (1 if values["problems"] else 0)
    assert read_files(tmp_path) == files


def test_log_of_a_killed_watch_is_read_but_not_checkpointed(site, tmp_path):
    with site.store.reuse_connection():
        site.record_segments(1)
        copy = shutil.copytree(site.directory, tmp_path / "copy")
    database_bytes = (copy / "history.sqlite").read_bytes()
    assert load_status(copy, site.now).health.segment_bytes == SEGMENT_BYTES
    assert (copy / "history.sqlite").read_bytes() == database_bytes


def test_command_exits_with_1_and_names_the_problem(site):
    result = CliRunner().invoke(app, ["status", str(site.directory)])
    assert result.exit_code == 1
    assert "Unhealthy:\n  - No watch is running." in result.stdout


@pytest.mark.parametrize(
    ("name", "message"), [("", "has no readable"), ("typo", "not a directory")]
)
def test_directory_without_history_is_an_error(tmp_path, name, message):
    result = CliRunner().invoke(app, ["status", str(tmp_path / name)])
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []

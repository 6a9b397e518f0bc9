"""What retention deletes, and what it never does, on synthetic histories with a fake clock."""

import os
import shutil
from pathlib import Path

import pytest

from tests.operations.simulated_site import (
    DAY,
    HOUR,
    RECIPE,
    SEGMENT_BYTES,
    START_TIME,
    SimulatedSite,
    write_file,
)
from vadflow import VadflowError
from vadflow.core.errors import logger
from vadflow.events.adaptive_threshold import ScorePeak
from vadflow.notifications.options import NotificationOptions
from vadflow.notifications.outbox import record_enabled_targets
from vadflow.operations import segment_index
from vadflow.operations.disk import DiskSpace
from vadflow.operations.health import build_health_report
from vadflow.operations.retention import RetentionPolicy
from vadflow.review.state import load_review
from vadflow.storage.feature_cache import get_cache_entry_path
from vadflow.store.database import DatabaseError
from vadflow.store.notifications import IncidentState, MessageKind, QueuedMessage

SIX_HOURS = {"keep_days": 0.25}
RECORDER_PATH = "gate/2020-01-01/00/2020-01-01T00.00.00+0000.mp4"


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logger, "propagate", True)
    return caplog


def get_problems(site):
    return " ".join(build_health_report(site.store, site.now).problems)


def simulate_small_disk(site, set_disk_space, segment_capacity):
    """Make the disk's unreserved part hold `segment_capacity` segments."""
    total_bytes = int(segment_capacity * SEGMENT_BYTES / 0.9) + 10
    set_disk_space(
        lambda _: DiskSpace(total_bytes, total_bytes - len(site.list_segments()) * SEGMENT_BYTES)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("50GB", 50e9),
        ("50 G", 50e9),
        ("500mb", 500e6),
        (" 1.5 tb ", 1.5e12),
        ("2GiB", 2**31),
        (None, 50e9),
    ],
)
def test_max_disk_spellings(text, expected):
    assert RetentionPolicy(max_disk=text).max_disk_bytes == expected


@pytest.mark.parametrize("text", ["50", "5000000", "", "-1GB", "0GB", "1,5GB", "80%", "GB", 50])
def test_invalid_max_disk_raises(text):
    with pytest.raises(VadflowError, match=r"--max-disk must .* such as 50GB"):
        RetentionPolicy(max_disk=text)


@pytest.mark.parametrize("days", [0, -1, float("nan"), float("inf"), "a week"])
def test_invalid_keep_days_raises(days):
    with pytest.raises(VadflowError, match="--keep-days must"):
        RetentionPolicy(keep_days=days)


def test_nothing_expires_until_keep_days_is_set(site):
    names = site.record_segments(3)
    old_id = site.add_event(names[0])
    site.apply_retention(2 * DAY)
    new_id = site.add_event(names[1])
    assert (site.list_segments(), site.list_media_ids()) == (names, {old_id, new_id})

    site.restart_watch(keep_days=1)
    assert (site.list_segments(), site.list_media_ids()) == ([], {new_id})
    assert site.store.events.get_media_spans().keys() == {new_id}
    assert {event.id for event in load_review(site.store).events} == {old_id, new_id}


def test_keep_days_deletes_segments_with_their_directories_and_cache_entries(site):
    site.restart_watch(**SIX_HOURS)
    names = site.record_segments(1)
    cache_key = site.store.videos.get_source(names[0]).cache_key
    cache_path = write_file(get_cache_entry_path(RECIPE.id, cache_key), site.now)
    names += site.record_segments(32)
    assert site.list_segments() == names[-7:]
    assert os.listdir(site.root / "gate") == ["2026-03-02"]
    assert len(os.listdir(site.root / "gate/2026-03-02")) == 7
    assert site.store.file_states.get_file(*names[0].rsplit("/", 1)) is None
    assert site.store.retention.get_segment_bytes() == {"gate": 7 * SEGMENT_BYTES}
    assert not cache_path.exists()


def test_cache_entry_stays_while_a_segment_with_equal_content_exists(site):
    site.content = "a still scene"
    site.restart_watch(**SIX_HOURS)
    names = site.record_segments(3)
    cache_key = site.store.videos.get_source(names[0]).cache_key
    cache_path = write_file(get_cache_entry_path(RECIPE.id, cache_key), site.now)
    site.apply_retention(6 * HOUR)
    assert (site.list_segments(), cache_path.exists()) == (names[2:], True)
    site.apply_retention()
    assert not cache_path.exists()


def test_max_disk_deletes_oldest_segments_of_all_cameras_but_no_media(tmp_path):
    site = SimulatedSite(tmp_path, cameras=("gate", "yard"))
    site.restart_watch(max_disk="600kB")
    names = site.record_segments(1)
    event_id = site.add_event(names[0])
    names += site.record_segments(6)
    assert site.list_segments() == sorted(names[-6:])
    assert site.list_media_ids() == {event_id}


def test_small_disk_keeps_its_reserve(site, set_disk_space):
    simulate_small_disk(site, set_disk_space, segment_capacity=4)
    names = site.record_segments(9)
    assert site.list_segments() == names[-4:]


@pytest.mark.parametrize(
    ("policy", "segment_capacity", "is_reported"),
    [
        ({}, 4, True),
        ({}, 27, False),
        ({"keep_days": 7}, 27, True),
        ({"max_disk": "200kB"}, 4, False),
    ],
)
def test_early_deletion_for_free_space_is_logged_once_and_reported(
    site, set_disk_space, log, policy, segment_capacity, is_reported
):
    simulate_small_disk(site, set_disk_space, segment_capacity)
    site.restart_watch(**policy)
    site.record_segments(segment_capacity + 3)
    message = "segments are deleted after only"
    assert log.text.count(message) == (message in get_problems(site)) == is_reported
    set_disk_space(lambda _: DiskSpace(10**12, 10**12))
    site.record_segments(1)
    assert message not in get_problems(site)


def test_space_is_freed_while_the_history_cannot_be_written(site, set_disk_space, monkeypatch):
    def raise_disk_full(*_):
        raise DatabaseError("database or disk is full")

    names = site.record_segments(4)
    names.append(site.write_segment("gate"))
    simulate_small_disk(site, set_disk_space, segment_capacity=3)
    monkeypatch.setattr(site.store, "begin_write", raise_disk_full)
    monkeypatch.setattr(site.store.retention, "add_segments", raise_disk_full)
    with pytest.raises(DatabaseError):
        site.apply_retention()
    assert site.list_segments() == names[-3:]


def test_recorder_files_are_never_deleted(site, tmp_path):
    names = site.record_segments(3)
    recorder_file = write_file(tmp_path / "recorder" / RECORDER_PATH, 0)
    (site.root / "gate/2020-01-01").symlink_to(recorder_file.parents[1])
    (site.root / "gate/2026-03-01/23").symlink_to(recorder_file.parent)
    (site.root / "gate/2026-03-01/00" / recorder_file.name).symlink_to(recorder_file)
    # An indexed directory is moved to the recorder's disk, and replaced by a symlink.
    moved_directory = (site.root / names[1]).parent
    moved_directory.symlink_to(moved_directory.rename(tmp_path / "recorder/moved"))
    other_files = [
        recorder_file,
        site.root / "gate/2026-03-01/00" / recorder_file.name,
        site.root / names[1],
        write_file(site.root / RECORDER_PATH.replace("gate", "unrecorded"), 0),
        write_file(site.root / "gate/2026-03-01/00/ch01_20260301000000.mp4", 0),
        write_file(site.root / "gate/.2026-03-01T00.00.00+0000.mp4", 0),
        write_file(site.directory / "kept/holiday.mp4", 0),
        write_file(site.directory / "kept/real/e0123456789a.mp4", 0),
    ]
    site.restart_watch(keep_days=0.01, max_disk="100kB")
    site.apply_retention(3 * HOUR)
    assert [path for path in other_files if not path.exists()] == []
    assert not any((site.root / name).exists() for name in (names[0], names[2]))


def test_source_directory_called_segments_is_never_deleted(tmp_path):
    site = SimulatedSite(tmp_path, cameras=())
    path = write_file(site.root / RECORDER_PATH, 0, 10 * SEGMENT_BYTES)
    site.restart_watch(keep_days=0.01, max_disk="100kB")
    site.apply_retention()
    assert path.exists()


@pytest.mark.parametrize("is_symlink", [False, True])
def test_media_without_an_event_expires_unless_kept_is_a_symlink(site, tmp_path, is_symlink):
    if is_symlink:
        (tmp_path / "shared").mkdir()
        (site.directory / "kept").symlink_to(tmp_path / "shared")
    path = write_file(site.directory / "kept/e0123456789a.webm", START_TIME - DAY)
    site.restart_watch(**SIX_HOURS)
    assert path.exists() == is_symlink


def test_report_snapshots_of_a_live_history_expire(site):
    old, new, receipt = (
        write_file(site.directory / "report_files" / name, time)
        for name, time in [
            (f"vadflow-{'0' * 16}.jpg", START_TIME - DAY),
            (f"vadflow-{'1' * 16}.jpg", START_TIME),
            ("vadflow-receipt.json", START_TIME - DAY),
        ]
    )
    site.restart_watch(**SIX_HOURS)
    assert [path.exists() for path in (old, new, receipt)] == [False, True, True]


def test_real_footage_stays_until_its_verdict_is_removed(site):
    names = site.record_segments(8)
    real_id = site.add_event(names[1], start=100, end=HOUR + 100)
    site.add_event(names[4], start=100, end=110)
    hand_written_row = f"{Path(names[6]).stem},100,200,yes"
    site.write_verdicts(f"{names[1]},100,200,real", f"{names[4]},100,110,false", hand_written_row)
    site.restart_watch(**SIX_HOURS, max_disk="100kB")
    site.apply_retention(8 * HOUR)
    assert site.list_segments() == [names[1], names[2], names[6]]
    assert site.list_media_ids() == {real_id}

    site.write_verdicts(hand_written_row)
    site.apply_retention()
    assert (site.list_segments(), site.list_media_ids()) == ([names[6]], set())


@pytest.mark.parametrize("content", [b"\xff\xfe\x00", b"video,start,end,verdict\na.mp4,1,2,rael\n"])
def test_unreadable_verdicts_suspend_retention(site, log, content):
    names = site.record_segments(3)
    event_id = site.add_event(names[0])
    (site.directory / "verdicts.csv").write_bytes(content)
    site.restart_watch(**SIX_HOURS, max_disk="100kB")
    site.apply_retention(8 * HOUR)
    assert (site.list_segments(), site.list_media_ids()) == (names, {event_id})
    assert log.text.count("Retention is suspended") == 1
    assert "Retention is suspended" in get_problems(site)

    site.write_verdicts()
    site.apply_retention()
    assert (site.list_segments(), site.list_media_ids()) == ([], set())
    assert "Retention" not in get_problems(site)


def test_unreadable_verdicts_do_not_let_later_footage_fill_the_disk(
    site, set_disk_space, monkeypatch
):
    monkeypatch.setattr("vadflow.operations.protection.OPEN_EVENT_SEGMENT_COUNT", 1)
    simulate_small_disk(site, set_disk_space, segment_capacity=5)
    site.restart_watch(keep_days=30)
    names = site.record_segments(2)
    site.write_verdicts(f"{names[0]},1,2,rael")
    site.apply_retention()
    names += site.record_segments(7)
    assert site.list_segments() == names[:3] + names[-2:]


def test_unscored_segments_do_not_expire_and_are_reported_if_dropped(site, log):
    site.restart_watch(**SIX_HOURS, max_disk="1MB")
    names = site.record_segments(10, is_scored=False)
    assert site.list_segments() == names
    assert "before they were scored" not in get_problems(site)

    names += site.record_segments(2, is_scored=False)
    assert site.list_segments() == names[2:]
    assert (
        f"never scored, to stay within --max-disk or to keep the disk from filling: {names[1]}"
        in (log.text)
    )
    assert "2 segment(s) were deleted before they were scored" in get_problems(site)
    assert build_health_report(site.store, site.now).backlog_count == 10


def test_undelivered_notifications_keep_their_media(site):
    (name,) = site.record_segments(1)
    hook_id, queued_id, _ = (site.add_event(name, start, start + 1) for start in (10, 20, 30))
    events, notifications = site.store.events, site.store.notifications
    events.set_pending(queued_id, True)
    notifications.collect_pending_events(site.now, keeps_pending=False)
    (collected,) = notifications.get_new_events()
    number = collected.number
    notifications.assign_incident(number, number, IncidentState.ANNOUNCED, site.now)
    notifications.add_message(QueuedMessage(MessageKind.EVENT, site.now, [number]), ["target"])
    events.set_pending(hook_id, True)
    site.restart_watch(**SIX_HOURS)
    site.apply_retention(8 * HOUR)
    assert site.list_media_ids() == {hook_id, queued_id}

    events.set_pending(hook_id, False)
    notifications.delete_messages(notifications.get_messages("target"))
    site.apply_retention()
    assert site.list_media_ids() == set()


@pytest.mark.parametrize(
    ("options", "expected_kinds"),
    [({}, []), ({"on_event": "true"}, ["hook"]), ({"notify": "json://127.0.0.1:1"}, ["url"])],
)
def test_removed_target_has_no_undelivered_notifications(site, options, expected_kinds):
    (name,) = site.record_segments(1)
    event_ids, notifications = {}, site.store.notifications
    for number, kind in enumerate(["url", "hook"], start=1):
        event_ids[kind] = site.add_event(name, 10 * number, 10 * number + 1)
        site.store.events.set_pending(event_ids[kind], True)
        notifications.collect_pending_events(site.now, keeps_pending=kind == "hook")
        notifications.assign_incident(number, number, IncidentState.ANNOUNCED, site.now)
    notifications.add_message(QueuedMessage(MessageKind.EVENT, site.now, [1]), ["target"])
    record_enabled_targets(site.store, NotificationOptions(**options))
    site.restart_watch(**SIX_HOURS)
    site.apply_retention(8 * HOUR)
    assert site.list_media_ids() == {event_ids[kind] for kind in expected_kinds}
    assert build_health_report(site.store, site.now).undelivered_count == len(expected_kinds)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("jumps", [[400 * DAY], [-400 * DAY], [-START_TIME, START_TIME + DAY]])
def test_clock_jump_neither_deletes_early_nor_stops_retention(site, jumps, restarts):
    site.restart_watch(**SIX_HOURS)
    names = site.record_segments(2)
    event_id = site.add_event(names[1])
    for jump in jumps:
        site.now += jump
        if restarts:
            site.restart_watch(**SIX_HOURS)
        names += site.record_segments(1)
    assert (site.list_segments(), site.list_media_ids()) == (sorted(names), {event_id})

    site.apply_retention(7 * HOUR)
    assert (site.list_segments(), site.list_media_ids()) == ([], set())


def test_regular_intervals_of_a_daily_cron_job_count(site):
    event_id = site.add_event(site.record_segments(1)[0])
    media_ids = []
    for _ in range(4):
        site.now += DAY
        site.restart_watch(keep_days=2.5)
        media_ids.append(site.list_media_ids())
    assert media_ids == [{event_id}] * 3 + [set()]


def test_run_after_a_kill_completes_the_deletion(site, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    names = site.record_segments(10)
    with monkeypatch.context() as patch:
        patch.setattr(site.store.retention, "remove_segments", interrupt)
        with pytest.raises(KeyboardInterrupt):
            site.restart_watch(max_disk="400kB")
    assert site.store.retention.get_segment_bytes() == {"gate": 10 * SEGMENT_BYTES}
    shutil.rmtree((site.root / names[7]).parent)

    site.restart_watch(max_disk="400kB")
    assert site.list_segments() == [names[6], *names[8:]]
    assert site.store.retention.get_segment_bytes() == {"gate": 3 * SEGMENT_BYTES}


def test_idle_check_lists_no_unchanged_hour(site, monkeypatch):
    site.restart_watch(keep_days=30)
    site.record_segments(6)
    site.apply_retention()
    listed_paths, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed_paths.append(path) or scandir(path))
    site.apply_retention(60)
    assert listed_paths == [site.root / "gate", site.root / "gate/2026-03-01"]


def test_pruning_bounds_the_rows_and_keeps_events_verdicts_and_peaks(tmp_path, monkeypatch):
    monkeypatch.setattr(segment_index, "MIN_ROW_SECONDS", 12 * HOUR)
    site = SimulatedSite(tmp_path, segment_seconds=HOUR // 2)
    site.restart_watch(**SIX_HOURS)
    names = site.record_segments(12)
    event_id = site.add_event(names[1], start=100, end=site.segment_seconds + 100)
    site.write_verdicts(f"{names[5]},10,20,false")
    store = site.store
    store.score_peaks.set_peaks("baseline", names[8], 1800, [ScorePeak(1, 1, 0.4)])
    names += site.record_segments(38)
    kept_names = [names[index] for index in (1, 2, 5, 8)]
    assert store.overview.list_video_names() == kept_names + names[-24:]

    review = load_review(store)
    assert ([event.id for event in review.events], review.feedback.errors) == ([event_id], [])
    assert list(store.recordings.find_videos_around(names[1], -HOUR, DAY)) == names[1:3]
    parts = store.overview.get_latest_parts(100)
    assert sum(part.video_count for part in parts) == 28
    assert all(part.metadata.duration == part.end - part.start for part in parts)

    store.score_peaks.set_peaks("baseline", names[8], 1800, [])
    site.apply_retention(DAY + HOUR)
    assert store.overview.list_video_names() == [*kept_names[:3], names[-1]]

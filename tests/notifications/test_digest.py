"""The daily digest, with synthetic events on a fake clock that starts at noon."""

import io
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.notifications.history_support import APP_URL, DAY, HOUR, list_event_ids
from tests.support import make_track
from vadflow.notifications import composer
from vadflow.notifications.planner import MAX_DIGEST_DELAY_SECONDS
from vadflow.store.records import ScoreTracks


@pytest.fixture
def berlin_time(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def run_digests(history, digest="7am"):
    messages = history.run_once(digest=digest)
    return [message for message in messages if message.fields["kind"] == "digest"]


def test_digest_lists_the_top_events_once_and_then_says_that_all_was_quiet(history):
    assert run_digests(history) == []
    events = [history.add_event(age=20 * index, score=0.6 + index / 100) for index in range(7)]
    rule_event = history.add_event("yard", rule="visitor", score=0.55)
    for event in [*events, rule_event]:
        history.save_snapshot(event)
    history.clock.now += 19 * HOUR - 1
    assert run_digests(history) == []
    history.clock.now += 1
    (digest,) = run_digests(history)
    assert digest.title == "Daily digest: 8 events"
    assert list_event_ids(digest) == [event.id for event in [rule_event, *events[:1:-1]]]
    assert f"{APP_URL}?event={rule_event.id}" in digest.body
    assert Image.open(io.BytesIO(digest.image)).size == (960, 900)
    assert run_digests(history) == []
    history.clock.now += DAY
    (digest,) = run_digests(history)
    assert digest.title == "Daily digest: all quiet"


def test_one_digest_covers_missed_days_and_a_watch_without_notifications(history):
    run_digests(history)
    event = history.add_event(is_pending=False)
    history.clock.now += 3 * DAY
    (digest,) = run_digests(history)
    assert (list_event_ids(digest), "since 2027-01-12" in digest.body) == ([event.id], True)


def test_digests_that_an_outage_has_delayed_are_one_message(history):
    history.start_planner(digest="7:00")
    for _ in range(3):
        history.add_event()
        history.clock.now += DAY
        history.planner.report_caught_up()
        history.planner.plan_messages()
    (digest,) = (item for item in history.deliver_messages() if item.fields["kind"] == "digest")
    assert (digest.fields["count"], "gate 30 s" in digest.body) == (3, True)


def test_digest_waits_for_the_backlog_but_not_for_ever(history):
    history.start_planner(digest="13:00")
    history.clock.now += HOUR
    assert history.deliver_messages() == []
    history.clock.now += MAX_DIGEST_DELAY_SECONDS
    assert len(history.deliver_messages()) == 1


def test_camera_that_was_offline_is_not_quiet(history):
    run_digests(history)
    history.add_event(label="camera offline")
    history.add_event(label="camera online")
    history.clock.now += DAY
    (digest,) = run_digests(history)
    assert digest.title == "Daily digest: no events, but 1 problem"
    assert "gate: camera offline at 2027-01-12 11:59:50, camera online at" in digest.body


def test_unhealthy_watch_is_not_quiet(history, monkeypatch):
    report = SimpleNamespace(problems=["yard: offline for 3 days."], cameras=[])
    monkeypatch.setattr(composer, "build_health_report", lambda *_, **__: report)
    (digest,) = run_digests(history, "12:00")
    assert "quiet" not in digest.title + digest.body
    assert report.problems[0] in digest.body


def test_stream_that_was_not_recorded_is_not_quiet(history, monkeypatch):
    report = SimpleNamespace(problems=[], cameras=[SimpleNamespace(name="gate", is_live=True)])
    monkeypatch.setattr(composer, "build_health_report", lambda *_, **__: report)
    run_digests(history)
    history.clock.now += 19 * HOUR
    (digest,) = run_digests(history)
    assert digest.fields["problems"] == ["gate: 19.0 h of video is missing."]


def test_single_run_does_not_count_its_own_digest_as_a_problem(history, webhook):
    assert history.run_outbox_once(webhook.url, digest="12:00") == 0
    assert [message["title"] for message in webhook.messages] == ["Daily digest: all quiet"]


@pytest.mark.usefixtures("berlin_time")
@pytest.mark.parametrize(
    ("month", "day", "expected_times"),
    [(3, 27, ["27 02:30", "28 03:30", "29 02:30"]), (10, 30, ["30 02:30", "31 02:30", "01 02:30"])],
)
def test_daylight_saving_neither_skips_nor_repeats_a_digest(history, month, day, expected_times):
    history.clock.now = datetime(2027, month, day, tzinfo=UTC).timestamp() - HOUR
    history.start_planner(digest="02:30")
    times = []
    for _ in range(3 * 48):
        if history.finish_poll():
            times.append(f"{datetime.fromtimestamp(history.clock.now):%d %H:%M}")
        history.clock.now += HOUR / 2
    assert times == expected_times


def test_rescored_video_does_not_count_as_scored_again(history):
    history.add_event()
    history.clock.now += HOUR
    run_digests(history)
    videos = history.store.videos
    track = make_track([0.0])
    videos.add_or_replace_video(
        videos.get_record("1.mp4"), ScoreTracks(track, track), np.zeros((1, 2))
    )
    history.add_event()
    history.clock.now += DAY
    (digest,) = run_digests(history)
    assert "Video scored: gate 10 s." in digest.body

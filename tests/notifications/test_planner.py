"""Incidents, cooldowns and summaries, with synthetic events on a fake clock."""

import os

import pytest

from tests.notifications.history_support import APP_URL, DAY, HOUR, list_event_ids, list_kinds
from vadflow.cameras.tampering import COVERED_LABEL, TAMPERING_REASONS
from vadflow.notifications.planner import MAX_RECENT_FILE_MESSAGES, MAX_SUMMARY_DELAY_SECONDS

YEAR = 365 * DAY


def test_message_has_event_camera_time_and_link(history):
    history.start_planner()
    event = history.add_event(rule="night visitor", why="a person in driveway")
    (message,) = history.deliver_messages()
    assert message.title == "gate: night visitor"
    assert message.body.splitlines() == [
        "night visitor: a person in driveway",
        "gate, 2027-01-12 11:59:50",
        f"{APP_URL}?event={event.id}",
    ]
    assert history.deliver_messages() == history.store.events.get_pending_events() == []


def test_overlapping_events_share_a_message_that_opens_the_rule_event(history):
    history.start_planner()
    unusual = history.add_event(score=2)
    rule_event = history.add_video_event(unusual.video, rule="visitor", start=3, end=6)
    history.add_event("yard")
    first, second = history.deliver_messages()
    assert (first.title, first.fields["id"]) == ("gate: visitor, anomaly", rule_event.id)
    assert second.title == "yard: anomaly"


@pytest.mark.parametrize(("age", "end", "expected_count"), [(0, 25, 0), (0, 15, 1), (700, 725, 1)])
def test_later_event_joins_an_open_incident(history, age, end, expected_count):
    history.start_planner()
    history.add_event(age=age, end=end)
    assert len(history.deliver_messages()) == 1
    history.clock.now += 20
    history.start_planner()
    history.add_event()
    assert len(history.deliver_messages()) == expected_count


@pytest.mark.parametrize("first_rule", ["", "visitor"])
def test_each_new_rule_of_a_sent_incident_is_sent_once_despite_the_cooldown(history, first_rule):
    history.start_planner(cooldown=60)
    first = history.add_event(rule=first_rule, end=10)
    assert len(history.deliver_messages()) == 1
    history.add_video_event(first.video, time=first.time, rule="fall", start=2, end=3)
    assert [message.title for message in history.deliver_messages()] == ["gate: fall"]
    for rule in "fall", first_rule, "":
        history.add_video_event(first.video, time=first.time, rule=rule, start=6, end=7)
    history.clock.now += 60
    assert history.finish_poll() == []


def test_new_rule_is_queued_while_the_incident_message_may_be_in_transit(history):
    history.start_planner()
    first = history.add_event(rule="visitor")
    history.planner.plan_messages()
    history.add_video_event(first.video, time=first.time, rule="fall")
    titles = [message.title for message in history.deliver_messages()]
    assert titles == ["gate: visitor", "gate: fall"]


def test_new_rule_joins_an_incident_that_the_cooldown_holds_back(history):
    history.start_planner(cooldown=60)
    history.add_event(age=30)
    held = history.add_event()
    assert len(history.deliver_messages()) == 1
    history.add_video_event(held.video, time=held.time, rule="fall")
    assert history.deliver_messages() == []
    history.clock.now += 60
    (message,) = history.deliver_messages()
    assert "held back 1 event: fall, anomaly" in message.body


def test_event_that_started_long_ago_and_has_just_ended_is_recent(history):
    history.start_planner()
    history.add_event(age=HOUR, rule="loitering", end=HOUR + 5)
    assert list_kinds(history.deliver_messages()) == ["event"]


def add_events_every(history, interval_seconds, count):
    messages = []
    for _ in range(count):
        history.add_event()
        messages += history.finish_poll()
        history.clock.now += interval_seconds
    return messages


def test_cooldown_count_arrives_without_a_further_event_after_a_restart(history):
    history.start_planner(cooldown=60)
    assert list_kinds(add_events_every(history, 15, 4)) == ["event"]
    history.start_planner(cooldown=60)
    assert history.finish_poll() == []
    history.clock.now += 45
    (message,) = history.finish_poll()
    assert (message.title, message.fields["held_count"]) == ("gate: 3 more events", 3)
    assert message.body.count("?event=") == 3
    assert history.finish_poll() == []


def test_busy_camera_sends_one_message_per_cooldown_with_the_count(history):
    history.start_planner(cooldown=60)
    messages = add_events_every(history, 20, 7)
    assert [message.fields["held_count"] for message in messages] == [0, 2, 2]
    assert "The cooldown held back 2 events" in messages[1].body


def test_cooldown_spares_other_cameras_and_camera_states(history):
    history.start_planner(cooldown="5m")
    history.add_event(age=50)
    history.add_event("yard")
    history.add_event(age=50, label=COVERED_LABEL)
    history.add_event(age=30, why=TAMPERING_REASONS[COVERED_LABEL])
    history.add_event(age=HOUR, label="camera offline")
    history.add_event(label="camera online")
    assert list_kinds(history.deliver_messages()) == ["event"] * 2 + ["camera"] * 4


def test_single_run_reports_its_own_cooldown_and_leaves_an_earlier_one_running(history):
    history.add_event(age=40)
    history.add_event(age=20)
    assert list_kinds(history.run_once(cooldown="5m")) == ["event", "cooldown"]
    history.clock.now += 60
    history.add_event()
    assert history.run_once(cooldown="5m") == []
    history.clock.now += 300
    assert list_kinds(history.run_once(cooldown="5m")) == ["cooldown"]


@pytest.mark.parametrize("clock_error", [0, -YEAR, YEAR, None])
def test_first_run_summarizes_old_footage_once_and_sends_a_recent_event(history, clock_error):
    history.start_planner()
    for age in range(9, 0, -1):
        latest = history.add_event(age=age * HOUR, clock_error=clock_error)
        assert history.deliver_messages() == []
    recent = history.add_event(age=30, clock_error=clock_error)
    message, summary = history.finish_poll()
    assert message.fields["id"] == recent.id
    assert (summary.title, list_event_ids(summary)[0]) == ("9 earlier events", latest.id)
    assert summary.body.endswith(f"And 3 more.\n{APP_URL}")


@pytest.mark.parametrize("clock_error", [0, None])
def test_first_run_summarizes_an_archive_that_was_just_copied(history, clock_error):
    history.start_planner()
    history.finish_poll()  # The files have not settled yet.
    for number in range(3):
        history.add_event(f"camera{number}", age=DAY, file_age=5, clock_error=clock_error)
    assert list_kinds(history.finish_poll()) == ["summary"]


def test_archive_that_is_copied_later_is_capped(history):
    history.run_once()
    history.clock.now += 60
    for age in range(20):
        history.add_event(age=DAY + age * 60, file_age=0)
    messages = history.run_once()
    assert list_kinds(messages) == ["event"] * MAX_RECENT_FILE_MESSAGES + ["summary"]
    assert sum(message.fields["count"] for message in messages) == 20


@pytest.mark.parametrize(("clock_error", "file_age"), [(-YEAR, 0), (None, 0), (-YEAR, YEAR)])
def test_camera_with_a_wrong_clock_gets_messages_and_a_cooldown(history, clock_error, file_age):
    history.start_planner(cooldown=30)
    history.finish_poll()
    messages = []
    for _ in range(15):
        history.clock.now += 20
        history.add_event(clock_error=clock_error, file_age=file_age)
        messages += history.finish_poll()
    assert list_kinds(messages) == ["event"] * 8


@pytest.mark.parametrize(
    ("interval_seconds", "expected_kinds"), [(HOUR, ["event", "event"]), (DAY, ["summary"])]
)
def test_footage_since_the_previous_scheduled_run_is_recent(
    history, interval_seconds, expected_kinds
):
    history.run_once()
    history.clock.now += interval_seconds
    history.add_event(age=55 * 60, clock_error=None)
    history.add_event(age=30 * 60, clock_error=None)
    assert list_kinds(history.run_once(cooldown=60)) == expected_kinds


def test_watch_that_never_catches_up_still_sends_its_summary(history):
    history.start_planner()
    history.add_event(age=2 * HOUR)
    history.add_event(age=HOUR)
    assert history.deliver_messages() == []
    history.clock.now += MAX_SUMMARY_DELAY_SECONDS
    assert list_kinds(history.deliver_messages()) == ["summary"]


def test_long_target_outage_gives_one_summary_that_keeps_the_camera_state(history):
    history.start_planner()
    offline = history.add_event("yard", label="camera offline")
    for _ in range(10):
        history.planner.plan_messages()
        history.clock.now += HOUR
        recent = history.add_event()
    summary, message = history.deliver_messages()
    assert (summary.fields["count"], message.fields["id"]) == (10, recent.id)
    assert offline.id in list_event_ids(summary)


def test_dismissed_and_merged_events_are_not_sent(history):
    history.start_planner()
    dismissed, merged, confirmed = (history.add_event(age=age) for age in (60, 40, 20))
    history.planner.plan_messages()
    history.store.events.replace_candidates([], [merged.id])
    verdicts_path = history.store.output_directory / "verdicts.csv"
    verdicts_path.write_text(
        f"video,start,end,verdict\n{dismissed.video},0,4,false alarm\n{confirmed.video},0,4,real\n"
    )
    os.utime(verdicts_path, (history.clock.now, history.clock.now))
    assert [message.fields["id"] for message in history.deliver_messages()] == [confirmed.id]

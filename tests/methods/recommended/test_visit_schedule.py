"""Judging the times of visits, on activity logs and detections that are built directly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vadflow.core.tracks import Timeline
from vadflow.encoders.objects.records import Detections, pack_detections
from vadflow.methods.interface import Footage
from vadflow.methods.recommended.one_class.schedule.baseline import ScheduleBaseline
from vadflow.methods.recommended.one_class.schedule.sightings import build_activity_log
from vadflow.methods.recommended.one_class.schedule.visits import judge_visit, measure_idle_seconds
from vadflow.tracking.activity_log import RETENTION_DAYS, ActivityLog
from vadflow.tracking.categories import Category
from vadflow.video.wall_clock import compute_wall_clock_times

HOUR, DAY = 3600, 24 * 3600
UNUSUAL_HOUR = "a person at an hour when there is usually nobody"
UNUSUAL_WEEKDAY = "a person at a time of the week when there is usually nobody"


def list_times(days, hours=range(8, 18)):
    return [day * DAY + hour * HOUR for day in days for hour in hours]


def list_weekdays(day_count):
    return [day for day in range(day_count) if day % 7 < 5]


def build_log(visit_times, recorded, category="person"):
    visits = np.add.outer(visit_times, [0.0, 8.0])
    intervals = {category: visits, "motion": visits, "recorded": np.array(recorded, float)}
    return ActivityLog.merge_logs([ActivityLog(intervals)])


def judge_latest_visit(earlier_times, time, recorded=None, category=Category.PERSON):
    """Return the reason, or None. By default, the footage is continuous from time 0."""
    recorded = [[0, time]] if recorded is None else recorded
    log = build_log([*earlier_times, time], recorded, category)
    result = judge_visit(log, category, time, measure_idle_seconds(log, category, time), True)
    return result and result.reason


def build_clips(times):
    return np.add.outer(times, [-5, 15])


def build_footage(lefts, velocity=0.1, confidence=1.0, label="person", start_time="", scene=""):
    """Return one snippet of 1 s per item of `lefts`: an object's left side, or None."""

    def detect_object(left):
        values = [confidence], [[left, 0.3, left + 0.1, 0.6]], [[velocity, 0]]
        return Detections(np.array([label], object), *map(np.array, values))

    records = [pack_detections(None if left is None else detect_object(left)) for left in lefts]
    edges = np.arange(len(lefts) + 1)
    timeline = Timeline(edges, edges.astype(float))
    return Footage(
        timeline,
        np.empty((len(lefts), 1, 0)),
        scene=scene,
        outputs={"detections": np.concatenate(records)},
        wall_clock_times=compute_wall_clock_times(start_time, timeline),
    )


@pytest.mark.parametrize(("hour", "expected"), [(3, UNUSUAL_HOUR), (8, None), (12.5, None)])
def test_visit_is_unusual_only_outside_the_usual_hours(hour, expected):
    assert judge_latest_visit(list_times(range(5)), 5 * DAY + hour * HOUR) == expected


def test_vehicle_is_judged_against_vehicles():
    reason = judge_latest_visit(list_times(range(5)), 5 * DAY + 3 * HOUR, None, Category.VEHICLE)
    assert reason == "a vehicle at an hour when there is usually none"


def test_score_increases_with_the_number_of_days():
    scores = []
    for day_count in 4, 8, 30:
        time = day_count * DAY + 3 * HOUR
        log = build_log([*list_times(range(day_count)), time], [[0, time]])
        scores.append(judge_visit(log, Category.PERSON, time, 0, True).score)
    assert 0.7 < scores[0] < scores[1] < scores[2] < 1


@pytest.mark.parametrize("period_days", [1, 7])
def test_recurring_night_visit_is_usual_from_its_third_occurrence(period_days):
    guard_times = list_times(range(20, 20 + 3 * period_days, period_days), [3])
    reasons = [
        judge_latest_visit(list_times(range(time // DAY)) + guard_times[:index], time)
        for index, time in enumerate(guard_times)
    ]
    assert reasons == [UNUSUAL_HOUR, UNUSUAL_HOUR, None]


def test_window_spans_midnight():
    assert judge_latest_visit(list_times(range(6), [10, 14, 18, 23.9]), 7 * DAY + 300) is None


@pytest.mark.parametrize(("day", "expected"), [(13, None), (20, UNUSUAL_WEEKDAY), (21, None)])
def test_sunday_visit_is_unusual_after_two_empty_sundays(day, expected):
    assert judge_latest_visit(list_times(list_weekdays(day)), day * DAY + 12 * HOUR) == expected


def test_hour_that_was_never_recorded_is_not_unusual():
    time = 7 * DAY + 3 * HOUR
    recorded = [*np.add.outer(list_times(range(7), [8]), [0, 9.1 * HOUR]), [time - 60, time]]
    assert judge_latest_visit(list_times(range(7)), time, recorded) is None


def test_gaps_are_exposure_only_if_the_recorder_is_motion_triggered():
    time, visit_times = 7 * DAY + 3 * HOUR, list_times(range(7))
    motion_clips = build_clips([*visit_times, time])
    assert judge_latest_visit(visit_times, time, motion_clips) == UNUSUAL_HOUR
    empty_clips = build_clips(np.add(visit_times, 1500))
    assert judge_latest_visit(visit_times, time, [*motion_clips, *empty_clips]) is None


def test_outage_of_a_motion_triggered_recorder_is_not_exposure():
    time, visit_times = 20 * DAY + 3 * HOUR, list_times([0])
    assert judge_latest_visit(visit_times, time, build_clips([*visit_times, time])) is None


@pytest.mark.parametrize(
    ("hours", "expected"),
    [(0.2, None), (1.9, None), (5, "the first person in 5 hours")],
)
def test_first_person_is_unusual_after_hours_of_footage(hours, expected):
    assert judge_latest_visit([], hours * HOUR) == expected


def test_idle_time_counts_only_footage_since_the_previous_visit():
    log = build_log([HOUR, 9 * HOUR], [[0, 2 * HOUR], [8 * HOUR, 10 * HOUR]])
    assert measure_idle_seconds(log, Category.PERSON, 9 * HOUR) == 2 * HOUR - 8


def test_first_arrival_is_usual_from_the_second_morning():
    assert judge_latest_visit([], 8 * HOUR) == "the first person in 8 hours"
    assert judge_latest_visit(list_times([0]), DAY + 8.5 * HOUR) is None


def test_retention_counts_days_with_footage():
    times = list_times([*range(50), 5000], [12])
    days = build_log(times, build_clips(times)).select_latest_days().days
    assert days.tolist() == [*range(51 - RETENTION_DAYS, 50), 5000]


@given(st.lists(st.integers(0, DAY), min_size=1), st.data())
def test_union_ignores_order_cuts_and_repetition(times, data):
    parts = [build_log([time], build_clips([time])) for time in times]
    log = ActivityLog()
    for part in data.draw(st.permutations(parts + parts)):
        log = ActivityLog.merge_logs([log, part])
    np.testing.assert_equal(log.intervals, build_log(times, build_clips(times)).intervals)


@pytest.mark.parametrize(
    ("lefts", "settings", "expected_channels"),
    [
        ([0.1, 0.2, 0.3], {}, {"person"}),
        ([0.1, 0.2, 0.3], {"label": "truck"}, {"vehicle"}),
        ([0.1, 0.2, 0.3], {"label": "dog"}, set()),
        ([0.1, 0.2, 0.3], {"confidence": 0.6}, set()),
        ([0.1, 0.2, 0.3], {"velocity": 0}, set()),  # The box of a static object jitters.
        ([0.1, 0.1, 0.1], {}, set()),  # Something else moves inside its box.
        ([0.1, None, None], {}, set()),
    ],
)
def test_only_confident_moving_objects_are_visits(lefts, settings, expected_channels):
    log = build_activity_log(build_footage(lefts, **settings))
    assert log.intervals.keys() - {"recorded", "motion"} == expected_channels


def test_wall_clock_times_follow_each_file_and_ignore_the_time_zone():
    first = build_footage([None] * 3, start_time="1970-01-02T01:59:57+01:00")
    second = build_footage([None] * 3, start_time="1970-01-02T03:00:00+02:00")
    times = Footage.concatenate([first, second]).slice_snippets(2, 5).wall_clock_times
    assert (times - DAY).tolist() == [2 * HOUR - 1, 3 * HOUR, 3 * HOUR + 1]


def test_baseline_keeps_scenes_apart_after_serialization():
    baseline = ScheduleBaseline()
    gate = build_footage([0.1, 0.2], start_time="1970-01-01T00:01:00", scene="gate")
    baseline.fit_logs([gate, *[build_footage([None] * 4, scene="yard")] * 2], True)
    loaded = ScheduleBaseline.from_arrays(baseline.to_arrays())
    assert loaded.get_dated_log("gate").get_intervals("person").tolist() == [[60, 62]]
    assert not loaded.get_dated_log("yard").intervals
    assert loaded.measure_unvisited_seconds("yard", Category.PERSON) == 8
    assert loaded.measure_unvisited_seconds("gate", Category.PERSON) == 0

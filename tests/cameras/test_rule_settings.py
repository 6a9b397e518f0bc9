"""The time zone, zones and rules of the cameras file, as people type them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from vadflow.cameras.config import read_cameras_file
from vadflow.cameras.rules import Rule
from vadflow.cameras.schedules import compute_schedule_mask
from vadflow.core.errors import VadflowError
from vadflow.core.tracks import Timeline
from vadflow.video.wall_clock import compute_wall_clock_times


@pytest.fixture
def read_camera(tmp_path):
    def read_settings(text):
        path = tmp_path / "cameras.yaml"
        path.write_text(f'gate:\n  files: "*"\n  {text}\n')
        return read_cameras_file(path)["gate"]

    return read_settings


def to_wall_clock_times(*times):
    return np.array([datetime.fromisoformat(t).replace(tzinfo=UTC).timestamp() for t in times])


@pytest.mark.parametrize(
    ("text", "expected_hours"),
    [
        ("22:00-06:00", [(22, 30)]),
        ("22-6", [(22, 30)]),
        ("10pm-6am", [(22, 30)]),
        ("from 10:30 P.M. to 6 a.m.", [(22.5, 30)]),
        ("22.00 \N{EN DASH} 6.00", [(22, 30)]),
        ("2200-0600", [(22, 30)]),
        ("22h30-6h", [(22.5, 30)]),
        ("18:00-24:00", [(18, 24)]),
        ("18:00-23:59", [(18, 24)]),
        ("24:00-6:00", [(0, 6)]),
        ("midnight-noon", [(0, 12)]),
        ("0-24", [(0, 24)]),
        ("09:00-05:00", [(9, 29)]),
        ("[6-8, 17:00-19:30]", [(6, 8), (17, 19.5)]),
        ("'6-8, 17-19'", [(6, 8), (17, 19)]),
    ],
)
def test_hours_spellings(read_camera, text, expected_hours):
    (rule,) = read_camera(f"rules: [{{name: a, hours: {text}}}]").rules
    assert [(start / 3600, end / 3600) for start, end in rule.hours] == expected_hours


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mon-fri", {0, 1, 2, 3, 4}),
        ("Friday to Monday", {4, 5, 6, 0}),
        ("weekend", {5, 6}),
        ("[Weekdays, Saturday]", {0, 1, 2, 3, 4, 5}),
        ("Tues and Thurs", {1, 3}),
        ("'Sa, Sundays'", {5, 6}),
    ],
)
def test_days_spellings(read_camera, text, expected):
    assert read_camera(f"rules: [{{name: a, days: {text}}}]").rules[0].days == expected


@pytest.mark.parametrize(
    "text",
    [
        "[{name: a, objects: [person, car], min_seconds: 120}]",
        "{name: a, objects: 'Person, CAR', min_seconds: 2 min}",
        "{a: {objects: [person, car], min_seconds: 120s}}",
    ],
)
def test_rule_list_spellings(read_camera, text):
    expected = Rule(name="a", objects=["person", "car"], min_seconds=120)
    assert read_camera(f"rules: {text}").rules == (expected,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule: []", "gate.rule: unknown key. Valid keys: files, fps, ignore, rules, timezone"),
        (
            "rules: [{name: a, object: car}]",
            "gate.rules.0.object: unknown key. "
            "Valid keys: days, find, hours, min_seconds, name, objects, zone",
        ),
        ("rules: [{name: a, hours: 9-5}]", "'9-5' is ambiguous"),
        ("rules: [{name: a, hours: 1-5pm}]", "'1-5pm' is ambiguous"),
        ("rules: [{name: a, hours: 22-25}]", "'25' is not a time of day"),
        ("rules: [{name: a, hours: 6-6}]", "starts when it ends"),
        ("rules: [{name: a, hours: [22, 6]}]", "'22' is not a range of times"),
        ("rules: [{name: a, hours: }]", "hours: it is empty"),
        ("rules: [{name: a, days: Montag}]", "unknown day 'montag'. Valid days: mon, tue"),
        ("rules: [{name: a, min_seconds: -1}]", "min_seconds: .* greater than or equal to 0"),
        ("rules: [{name: a, zone: [b, c]}]", "zone: expected one value, got 2"),
        ("rules: [{name: a}, {name: A}]", "2 rules are named 'a'"),
        ("rules: [person]", "write each rule as in"),
        ("timezone: Berlin", "unknown time zone 'Berlin'. .* Europe/Berlin"),
        ("zones: {a: [[0, 360], [640, 360], [0, 0]]}", "zones.a: 360 .* not pixels"),
        ("zones: {a: [[0, 0], [1, 1]]}", "at least 3"),
        ("zones: {a: [[0, 0], [0.5, 0.5], [1, 1]]}", "on a line"),
        ("zones: [[0, 0], [1, 0], [1, 1]]", "give each zone a name"),
    ],
)
def test_invalid_setting_names_its_cause(read_camera, text, message):
    with pytest.raises(VadflowError, match=message):
        read_camera(text)


def test_overnight_range_belongs_to_the_day_on_which_it_starts():
    rule = Rule(name="a", hours="22-6", days="fri")
    friday, saturday = "2027-01-08", "2027-01-09"
    times = to_wall_clock_times(
        *(f"{friday} {time}" for time in ("02:00", "21:59:59", "22:00")),
        *(f"{saturday} {time}" for time in ("05:59:59", "06:00", "23:00")),
    )
    mask = compute_schedule_mask(times, rule.hours, rule.days)
    assert mask.tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize("start_time", ["2027-03-28T00:59:59+00:00", "2027-03-28T01:59:59"])
def test_wall_clock_follows_daylight_saving_time_within_a_file(start_time):
    timeline = Timeline(np.arange(3), np.arange(3.0))
    times = compute_wall_clock_times(start_time, timeline, ZoneInfo("Europe/Berlin"))
    assert times.tolist() == to_wall_clock_times("2027-03-28 01:59:59", "2027-03-28 03:00").tolist()

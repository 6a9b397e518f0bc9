"""Vehicles and people that stop where none stop, and those that park or queue."""

from dataclasses import replace

import numpy as np
import pytest

from tests.methods.recommended.scripted_shots import FRAME_SIZE, Actor, build_shot
from vadflow.methods.recommended.one_class.objects.stop_baseline import StopBaseline

CAR_SIZE = (12, 7)


def create_car(arrival=10, departure=25, left=40, top=30):
    """Return a car that drives in, waits until `departure` and drives out."""
    waypoints = [(arrival - 4, left - 32), (arrival, left), (departure, left), (departure + 4, 84)]
    return Actor("car", [(seconds, x, top) for seconds, x in waypoints], CAR_SIZE)


def build_traffic(count):
    starts = range(0, 4 * count, 4)
    cars = [Actor("car", [(start, 0, 30), (start + 7, 84, 30)], CAR_SIZE) for start in starts]
    return build_shot(4 * count + 8, cars)


@pytest.fixture(scope="module")
def traffic():
    return build_traffic(25)


def scan_shot(shot, other_shots):
    """Return the findings of `shot`, which is a part of its own baseline."""
    fitted = StopBaseline.fit([shot, *other_shots], is_verified_normal=False)
    return StopBaseline.from_arrays(fitted.to_arrays("a."), "a.").find_anomalies(*shot)


def test_stop_in_a_lane_is_a_finding(traffic):
    (finding,) = scan_shot(build_shot(40, [create_car()]), [traffic])
    assert (finding.reason, finding.label) == ("a car stopped where none stop", "car")
    assert finding.start == 20
    assert 50 <= finding.stop <= 54
    assert finding.scores > 0.5
    np.testing.assert_allclose(finding.boxes * np.tile(FRAME_SIZE, 2), [40, 30, 52, 37], atol=0.5)


def test_vehicle_that_stays_does_not_make_its_own_stop_usual(traffic):
    later_shot = build_shot(20, [create_car(0, 99)])
    (finding,) = scan_shot(build_shot(90, [create_car(departure=99)]), [later_shot] * 2 + [traffic])
    assert (finding.start, finding.stop) == (20, 60)


def test_tracklet_that_jumps_to_a_stopped_vehicle_is_not_a_second_stop(traffic):
    lost_car = Actor("car", [(6, 8, 30), (10, 40, 30), (24, 40, 30)], CAR_SIZE)
    (finding,) = scan_shot(build_shot(50, [lost_car, create_car(32, 99)]), [traffic])
    assert finding.start == 20


NOT_UNUSUAL = {
    "brief": [create_car(departure=14)],
    "off the lane": [create_car(top=50)],
    "already there": [create_car(arrival=0)],
    "crawling": [Actor("car", [(6, 0, 30), (10, 32, 30), (39, 46, 30)], CAR_SIZE)],
}


@pytest.mark.parametrize("case", NOT_UNUSUAL)
def test_other_vehicles_are_not_findings(case, traffic):
    assert scan_shot(build_shot(40, NOT_UNUSUAL[case]), [traffic]) == []


def test_queue_is_not_a_finding_even_where_none_has_stopped(traffic):
    baseline = StopBaseline.fit([traffic], is_verified_normal=True)
    assert len(baseline.find_anomalies(*build_shot(40, [create_car()]))) == 1
    queue = build_shot(40, [create_car(left=56), create_car(arrival=14)])
    assert baseline.find_anomalies(*queue) == []


def test_new_camera_has_no_findings():
    shot = build_shot(40, [create_car()])
    assert scan_shot(shot, [build_traffic(10)]) == []
    assert StopBaseline.fit([], is_verified_normal=False).find_anomalies(*shot) == []


@pytest.mark.parametrize("other_car", [create_car(left=44), create_car(0, 99, top=40)])
def test_stop_is_usual_where_another_vehicle_has_stopped_or_parked(other_car, traffic):
    shot = build_shot(40, [create_car()])
    other_shots = [traffic, build_shot(40, [other_car])]
    assert scan_shot(shot, other_shots) == []
    assert StopBaseline.fit(other_shots, is_verified_normal=True).find_anomalies(*shot) == []


def build_pause(seconds, left=40):
    """Return a shot in which a person walks in, stands for `seconds` and walks out."""
    waypoints = [(0, 4, 20), (4, left, 20), (4 + seconds, left, 20), (9 + seconds, 84, 20)]
    return build_shot(50, [Actor("person", waypoints, (5, 14))])


@pytest.mark.parametrize(
    ("seconds", "passer_count", "earlier_pause_count", "is_loitering"),
    [(35, 60, 0, True), (12, 60, 0, False), (35, 10, 0, False), (35, 60, 2, False)],
    ids=["long pause", "short pause", "new camera", "usual position to wait"],
)
def test_loitering(seconds, passer_count, earlier_pause_count, is_loitering):
    passer = build_shot(12, [Actor("person", [(0, 4, 20), (9, 84, 20)], (5, 14))])
    baseline_shots = [passer] * passer_count
    baseline_shots += [build_pause(35, 42 + index) for index in range(earlier_pause_count)]
    reasons = [finding.reason for finding in scan_shot(build_pause(seconds), baseline_shots)]
    assert reasons == (["a person loitering where others pass by"] if is_loitering else [])


@pytest.mark.parametrize(("delay", "finding_count"), [(0, 1), (3600, 0)], ids=["overlap", "repeat"])
def test_stop_in_the_overlap_of_two_chunks_counts_once(traffic, delay, finding_count):
    footage, tracklets = build_shot(40, [create_car()])
    shot, other_shot = (
        (replace(footage, wall_clock_times=footage.timeline.seconds[:-1] + offset), tracklets)
        for offset in (0, delay)
    )
    assert len(scan_shot(shot, [other_shot, traffic])) == finding_count


def test_loitering_is_usual_anywhere_on_a_camera_where_people_often_stop():
    passer = build_shot(12, [Actor("person", [(0, 4, 20), (9, 84, 20)], (5, 14))])
    shot, distant_pause = build_pause(35, left=20), build_pause(35, left=70)
    assert scan_shot(shot, [passer] * 60 + [distant_pause])
    assert not scan_shot(shot, [passer] * 60 + [distant_pause] * 4)

"""Rule evaluation on synthetic detections and thumbnails, at two snippets per second."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from vadflow.cameras.rules import Rule
from vadflow.core.tracks import Offset, Timeline
from vadflow.encoders.objects.records import Detections, pack_detections
from vadflow.methods.interface import Footage
from vadflow.methods.object_observations import OBSERVATION_DTYPE
from vadflow.rules.evaluator import BoundRule, RuleEvaluator
from vadflow.rules.prompts import PromptMatches
from vadflow.rules.state import RuleState, deserialize_state, serialize_state
from vadflow.rules.visits import merge_visits
from vadflow.rules.zones import is_box_in_zone

LOWER_HALF = (0, 0.5), (1, 0.5), (1, 1), (0, 1)
RIGHT_HALF = (0.5, 0), (1, 0), (1, 1), (0.5, 1)


class MovingObject(NamedTuple):
    """An object of 0.1 x 0.2 frames that moves linearly between (seconds, left) `waypoints`."""

    label: str
    waypoints: list[tuple[float, float]]
    top: float = 0.4
    confidence: float = 0.9

    def get_box(self, seconds):
        times, lefts = np.transpose(self.waypoints)
        left = np.interp(seconds, times, lefts)
        is_visible = times[0] <= seconds <= times[-1]
        return (left, self.top, left + 0.1, self.top + 0.2) if is_visible else None

    def get_speed(self, seconds):
        return np.diff(np.interp([seconds - 0.1, seconds], *np.transpose(self.waypoints)))[0] * 10


def detect_objects(objects, seconds):
    boxes = np.reshape([item.get_box(seconds) for item in objects], (-1, 4))
    velocities = np.reshape([(item.get_speed(seconds), 0) for item in objects], (-1, 2))
    labels = np.array([item.label for item in objects], object)
    return Detections(labels, np.array([item.confidence for item in objects]), boxes, velocities)


def build_footage(duration, objects, missed_seconds=(), mask_polygons=()):
    """A frame is inspected only while an object moves, so an object's exit is never detected."""
    times = np.arange(2 * duration + 1) / 2
    records, thumbnails = [], np.full((2 * duration, 24, 32), 60, np.uint8)
    for seconds, thumbnail in zip(times[:-1], thumbnails, strict=True):
        visible = [item for item in objects if item.get_box(seconds)]
        for item in visible:
            left, top, right, bottom = np.rint(np.multiply(item.get_box(seconds), [32, 24] * 2))
            thumbnail[int(top) : int(bottom), int(left) : int(right)] = 200
        detections = None
        if seconds in missed_seconds:
            detections = detect_objects([], seconds)
        elif seconds % 1 == 0 and any(item.get_speed(seconds) for item in visible):
            detections = detect_objects(visible, seconds)
        records.append(pack_detections(detections))
    index = SimpleNamespace(width=100, height=100, mask_polygons=mask_polygons)
    outputs = {"detections": np.concatenate(records), "thumbnail": thumbnails}
    return Footage(Timeline((times * 10).astype(int), times), np.empty(0), index, outputs=outputs)


def find_visits(footage, polygon=None, schedule_mask=None, matches=None, **conditions):
    """Return the visits, which must not change if the state is stored after every 3 snippets."""
    rule, count = Rule(name="rule", **conditions), len(footage.timeline)
    mask = np.ones(count, bool) if schedule_mask is None else schedule_mask
    rules = [BoundRule(rule, polygon, mask, matches)]
    evaluator = RuleEvaluator(rules, footage, RuleState(), "video")
    evaluator.process_snippets(0, count)

    state, parts = RuleState(), []
    for start in range(0, count, 3):
        resumed = RuleEvaluator(rules, footage, state, "video")
        resumed.process_snippets(start, min(start + 3, count))
        parts += resumed.get_visits(rule)
        origin = Offset(start / 2, start * 5, start)
        state = deserialize_state(serialize_state(state, origin), origin)
    assert merge_visits(parts, rule) == evaluator.get_visits(rule)
    return evaluator.get_visits(rule)


def find_intervals(*args, **kwargs):
    return [(visit.start, visit.end) for visit in find_visits(*args, **kwargs)]


@pytest.mark.parametrize(("confidence", "expected"), [(0.99, [(1, 7)]), (0.9, [(2, 7)]), (0.7, [])])
def test_confidence_decides_how_many_detections_a_person_needs(confidence, expected):
    person = MovingObject("person", [(0.5, 0), (6.7, 0.8)], confidence=confidence)
    assert find_intervals(build_footage(20, [person]), objects="person") == expected


def test_static_detection_does_not_match():
    poster = MovingObject("person", [(0, 0.2), (20, 0.2)], top=0, confidence=1)
    footage = build_footage(20, [poster, MovingObject("car", [(0, 0), (8, 0.9)])])
    assert find_intervals(footage, objects="person") == []


def test_parked_car_neither_matches_again_nor_absorbs_the_next_car():
    parked = MovingObject("car", [(0, 0), (4, 0.5), (60, 0.5)])
    walker = MovingObject("person", [(20, 0), (28, 0.9)], top=0.7)
    passing = MovingObject("truck", [(45, 0), (50, 0.9)], top=0)
    footage = build_footage(60, [parked, walker, passing])
    assert find_intervals(footage, objects="vehicles") == [(2, 9.5), (47, 51)]
    assert find_intervals(footage, objects="car", min_seconds="30") == [(2, 39.5)]


def test_parked_car_whose_box_wobbles_does_not_match():
    """People who pass in front of a car give it optical flow, and shift its box."""
    car = MovingObject("car", [(seconds, 0.5 + 0.05 * (seconds % 2)) for seconds in range(10)])
    assert find_intervals(build_footage(10, [car])) == []


@pytest.mark.parametrize("missed_seconds", [(), (6, 7, 8, 9)])
def test_min_seconds_counts_a_person_who_stands_still(missed_seconds):
    person = MovingObject("person", [(0, 0), (4, 0.5), (5, 0.505), (100, 0.505), (104, 0.9)])
    footage = build_footage(120, [person], missed_seconds)
    (visit,) = find_visits(footage, min_seconds="90")
    assert (visit.start, visit.end, visit.box) == (2, 105, (50, 40, 60, 60))
    assert visit.peak == pytest.approx(92, abs=0.5)


def test_person_who_left_without_a_final_detection_does_not_loiter():
    footage = build_footage(60, [MovingObject("person", [(1, 0), (5.2, 0.5)])])
    assert find_intervals(footage) == [(3, 6)]
    assert find_intervals(footage, min_seconds="20") == []


def test_min_seconds_applies_to_each_object():
    people = [MovingObject("person", [(t, 0), (t + 8, 0.9)]) for t in range(0, 60, 5)]
    footage = build_footage(60, people)
    assert find_intervals(footage) == [(2, 60)]
    assert find_intervals(footage, min_seconds="15") == []


def test_zone_schedule_and_mask_restrict_a_visit():
    person = MovingObject("person", [(0, 0), (10, 0.9)])
    footage = build_footage(10, [person])
    assert find_intervals(footage, RIGHT_HALF) == [(6, 10)]
    assert find_intervals(footage, RIGHT_HALF, np.arange(20) < 16) == [(6, 8)]
    assert find_intervals(build_footage(10, [person], mask_polygons=(RIGHT_HALF,))) == [(2, 6)]


@pytest.mark.parametrize(
    ("box", "expected"),
    [((0.4, 0, 0.6, 0.55), True), ((0.4, 0, 0.6, 0.45), False), ((0.9, 0.8, 1, 1), True)],
)
def test_bottom_center_decides_the_zone(box, expected):
    assert is_box_in_zone(box, LOWER_HALF) == expected


def test_frame_match_combines_with_the_other_conditions():
    footage = build_footage(30, [MovingObject("person", [(0, 0), (10, 0.9)])])
    matches = PromptMatches(np.arange(60) >= 10, np.empty(0, OBSERVATION_DTYPE))
    options = {"matches": matches, "find": "smoke"}
    assert find_intervals(footage, **options) == [(5, 30)]
    assert find_intervals(footage, objects="person", **options) == [(5, 11)]
    assert find_intervals(footage, objects="car", **options) == []
    assert find_intervals(footage, min_seconds="26", **options) == []


@pytest.mark.parametrize(("waypoints", "expected"), [([(0, 0), (4, 0.5)], [(4, 9.5)]), ([], [])])
def test_crop_match_needs_an_object_that_has_moved(waypoints, expected):
    footage = build_footage(30, [MovingObject("car", [*(waypoints or [(0, 0.5)]), (30, 0.5)])])
    observations = np.zeros(1, OBSERVATION_DTYPE)
    observations["stop"], observations["box"] = 60, (0.5, 0.4, 0.6, 0.6)
    matches = PromptMatches(np.zeros(60, bool), observations)
    assert find_intervals(footage, matches=matches, find="a red car") == expected

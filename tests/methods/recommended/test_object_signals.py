"""The class, running and fall signals, on scripted detections in a frame of 96 x 64 pixels."""

from dataclasses import replace

import numpy as np
import pytest

from tests.methods.recommended.scripted_shots import FRAME_SIZE, Actor, build_shot
from vadflow.encoders.motion import FLOW_GRID_HEIGHT, FLOW_GRID_WIDTH, dequantize_velocities
from vadflow.methods.recommended.one_class.objects.falls import find_falls
from vadflow.methods.recommended.one_class.objects.findings import build_signal
from vadflow.methods.recommended.one_class.objects.rarity import find_rare_objects
from vadflow.methods.recommended.one_class.objects.running import find_runners
from vadflow.methods.recommended.one_class.objects.subjects import (
    find_absent_subjects,
    find_traffic,
)
from vadflow.methods.recommended.one_class.objects.traffic import TrafficBaseline

EVENT_SCORE = 4
NEW_CAMERA = TrafficBaseline.fit([])


def create_traveler(label, speed, height=10, start=0, top=20):
    """Return an object that crosses the frame at `speed` times its `height` per second."""
    seconds = 80 / (speed * height)
    return Actor(label, [(start, 4, top), (start + seconds, 84, top)], (height // 2, height))


def fit_traffic(label, speed, count):
    _, tracklets = build_shot(20, [create_traveler(label, speed)])
    return TrafficBaseline.fit(tracklets * count)


def score_running(actors, baseline=NEW_CAMERA):
    footage, tracklets = build_shot(12, actors)
    return build_signal(footage.timeline, find_runners(tracklets, footage.timeline, baseline))


def test_far_runner_scores_and_near_walker_with_the_same_pixel_speed_does_not():
    runner = score_running([create_traveler("person", speed=2.4, height=8)])
    walker = score_running([create_traveler("person", speed=0.6, height=32)])
    assert runner.score.max() > EVENT_SCORE
    assert runner.details["why"][runner.score.argmax()] == "a person running"
    assert not walker.score.any()


def test_group_of_runners_has_one_box_around_all():
    signal = score_running([create_traveler("person", 2.4, 8, top=top) for top in (5, 25, 45)])
    peak = signal.score.argmax()
    assert signal.details["why"][peak] == "people running"
    assert signal.boxes[peak, 1::2] * FRAME_SIZE[1] == pytest.approx([5, 53], abs=0.1)


def test_cyclist_is_not_running():
    actors = [create_traveler("person", 2.4), create_traveler("bicycle", 2.4, top=25)]
    assert not score_running(actors).score.any()


@pytest.mark.parametrize(("median_speed", "is_event"), [(0.6, True), (2, False)])
def test_running_is_usual_where_most_people_run(median_speed, is_event):
    baseline = fit_traffic("person", median_speed, count=12)
    signal = score_running([create_traveler("person", 2.4, 8)], baseline)
    assert (signal.score.max() > EVENT_SCORE) == is_event


def find_rare_reasons(actor, baseline):
    _, tracklets = build_shot(20, [actor])
    return [finding.reason for finding in find_rare_objects(tracklets, baseline, False)]


def test_bicycle_is_rare_only_after_many_people_have_passed():
    bicycle = create_traveler("bicycle", 2)
    assert find_rare_reasons(bicycle, fit_traffic("person", 0.6, count=4)) == []
    assert find_rare_reasons(bicycle, fit_traffic("person", 0.6, count=200)) == [
        "a bicycle where there are usually only people"
    ]


def test_recurring_class_is_not_rare():
    people, bicycles = fit_traffic("person", 0.6, count=200), fit_traffic("bicycle", 2, count=80)
    baseline = replace(people, counts=people.counts + bicycles.counts)
    assert find_rare_reasons(create_traveler("bicycle", 2), baseline) == []


def test_bicycle_at_a_walking_pace_is_taken_for_a_false_detection():
    baseline = fit_traffic("person", 0.6, count=200)
    assert find_rare_reasons(create_traveler("bicycle", 0.5), baseline) == []


def test_numerous_class_is_not_rare_however_small_its_share():
    baseline = TrafficBaseline(np.array([500.0, 50_000, 0, 0]), median_speed=0)
    assert find_rare_reasons(create_traveler("person", 0.6), baseline) == []


def park_cars(count):
    lefts = range(0, 7 * count, 7)
    return build_shot(10, [Actor("car", [(0, x, 40), (10, x, 40)], (6, 4)) for x in lefts])[1]


def test_parked_cars_make_a_moving_car_usual():
    _, people = build_shot(20, [create_traveler("person", 0.6)])
    car = create_traveler("car", 1)
    assert find_rare_reasons(car, TrafficBaseline.fit(people * 40))
    assert not find_rare_reasons(car, TrafficBaseline.fit(people * 40 + park_cars(12)))


def test_parked_car_counts_once_in_any_number_of_clips():
    assert TrafficBaseline.fit(park_cars(3) * 100).counts.tolist() == [0, 3, 0, 0]


def test_only_a_moving_car_is_traffic():
    _, moving_car = build_shot(10, [create_traveler("car", 1)])
    assert find_traffic(moving_car, 20).any()
    assert not find_traffic(park_cars(3), 20).any()


STANDING_PERSON = Actor("person", [(0, 40, 16), (3.4, 40, 16)], (10, 32))
LYING_PERSON = Actor("person", [(3.5, 36, 40), (8, 36, 40)], (28, 9))
SITTING_PERSON = Actor("person", [(3.5, 38, 26), (8, 38, 26)], (14, 22))


def score_fall(actors, downward_speed):
    """Return the fall signal if the upper body moves at `downward_speed` body heights a second."""
    footage, tracklets = build_shot(8, actors)
    motion = np.zeros((16, FLOW_GRID_HEIGHT, FLOW_GRID_WIDTH, 2), np.int8)
    pixels_per_step = downward_speed * 80 / 10  # The person is 80 of the flow's 160 pixels high.
    level = np.searchsorted(dequantize_velocities(np.arange(128)), pixels_per_step)
    motion[7, 10:24, 24:32, 1] = level
    footage = replace(footage, outputs={"motion": motion})
    return build_signal(footage.timeline, find_falls(tracklets, footage))


def test_fast_descent_to_the_floor_is_a_clear_fall():
    signal = score_fall([STANDING_PERSON, LYING_PERSON], downward_speed=1.1)
    assert np.flatnonzero(signal.score > 4 * EVENT_SCORE)[0] == 7
    assert signal.details["why"][7] == "a person falling"
    assert signal.boxes[7] * np.tile(FRAME_SIZE, 2) == pytest.approx([36, 40, 64, 49], abs=0.1)


@pytest.mark.parametrize(
    ("actors", "downward_speed"),
    [
        ([STANDING_PERSON, LYING_PERSON], 0.3),
        ([STANDING_PERSON, SITTING_PERSON], 1.1),
        ([STANDING_PERSON, LYING_PERSON._replace(waypoints=[(0, 50, 40), (8, 50, 40)])], 1.1),
    ],
    ids=["lying down slowly", "sitting down quickly", "another person was already lying"],
)
def test_other_descents_are_not_falls(actors, downward_speed):
    assert score_fall(actors, downward_speed).score.max() < EVENT_SCORE


@pytest.mark.parametrize(
    ("prompt", "actors", "is_absent"),
    [
        ("a person lying on the floor", [STANDING_PERSON], True),
        ("a person lying on the floor", [STANDING_PERSON, LYING_PERSON], False),
        ("a person lying on the floor", [], False),
        ("people fighting", [STANDING_PERSON], False),
        ("a car crash", [STANDING_PERSON], True),
        ("a fire", [STANDING_PERSON], False),
    ],
)
def test_prompt_needs_its_subject(prompt, actors, is_absent):
    _, tracklets = build_shot(8, actors)
    assert find_absent_subjects(np.full(16, prompt, object), tracklets)[8] == is_absent

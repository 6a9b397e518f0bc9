"""Left objects, and the changes of the background that are not left objects."""

import numpy as np
import pytest

from tests.methods.recommended.scripted_shots import (
    FRAME_SIZE,
    Actor,
    attach_tracklets,
    build_footage,
    build_shot,
)
from tests.synthetic_objects import Sprite, write_sprite_video
from vadflow.extraction.recipe import Recipe
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.recommended.one_class.objects.left_objects import (
    LEFT_OBJECT,
    find_left_objects,
)
from vadflow.methods.recommended.one_class.objects.stop_baseline import StopBaseline
from vadflow.methods.recommended.options import Options
from vadflow.pipeline.context import CONTEXT_SNIPPETS
from vadflow.tracking.tracker import build_tracklets
from vadflow.training.feature_set import open_unlabeled_feature_set

OBJECT_BOX = np.array([48, 42, 55, 50])
OBJECT_PIXELS = np.s_[42:50, 48:55]


def create_person(arrival=10, departure=14, left=40):
    """Return a person who walks in, stands next to `OBJECT_BOX` and walks out."""
    waypoints = [(arrival - 2, 0), (arrival, left), (departure, left), (departure + 2, 0)]
    return Actor("person", [(seconds, x, 24) for seconds, x in waypoints], (9, 26), intensity=80)


def create_object(start=12, stop=999, label="", left=48, top=42, size=(7, 8)):
    return Actor(label, [(start, left, top), (stop, left, top)], size)


def find_reasons(actors, edit_images=None, seconds=40):
    shot = build_shot(seconds, actors, edit_images)
    return [finding.reason for finding in find_left_objects(*shot)]


@pytest.mark.parametrize(
    ("label", "expected_reason"), [("suitcase", "a bag left here"), ("", "something left here")]
)
def test_left_object_is_one_finding_from_the_departure(label, expected_reason):
    shot = build_shot(120, [create_object(label=label), create_person()])
    (finding,) = find_left_objects(*shot)
    assert (finding.reason, finding.label) == (expected_reason, label)
    assert 28 <= finding.start <= 34
    assert 20 <= finding.stop - finding.start <= 24
    assert finding.scores > 0.5
    np.testing.assert_allclose(finding.boxes * np.tile(FRAME_SIZE, 2), OBJECT_BOX, atol=1)


def test_passers_by_neither_attend_an_object_nor_repeat_its_finding():
    passers_by = [
        Actor("person", [(start, 87, 26), (start + 4, 0, 26)], (9, 26), intensity=140)
        for start in range(18, 90, 6)
    ]
    actors = [create_object(), create_person(), *passers_by]
    assert find_reasons(actors, seconds=100) == ["something left here"]


def test_parcel_is_found_if_the_courier_fills_the_frame():
    courier = Actor("person", [(10, 30, 0), (14, 30, 0)], (40, 64), intensity=80)
    parcel = create_object(top=48, left=40, size=(20, 14))
    assert find_reasons([parcel, courier]) == ["something left here"]


def test_bag_that_is_mistaken_for_a_person_is_found():
    bag = create_object(label="person")._replace(confidence=0.6)
    assert find_reasons([bag, create_person()]) == ["something left here"]


NOT_LEFT = {
    "attended": [create_object(), create_person(departure=99)],
    "collected": [create_object(stop=22), create_person()],
    "removed": [create_object(start=0, stop=12), create_person()],
    "no carrier": [create_object(), create_person(left=10)],
    "no pause": [create_object(), Actor("person", [(10, 0, 24), (14, 87, 24)], (9, 26))],
    "on a wall": [create_object(top=20), create_person()],
    "door": [create_object(top=20, size=(12, 30)), create_person()],
    "chair": [create_object(label="chair"), create_person()],
    "dog": [create_object(label="dog"), create_person()],
    "displaced": [create_object(0, 12, left=62), create_object(), create_person()],
    "uncovered": [create_object(0), create_object(5, 12)._replace(intensity=140), create_person()],
    "part of a car": [
        create_object(0, label="car", left=46, top=34, size=(40, 18))._replace(intensity=200),
        create_object(),
        create_person(),
    ],
    "seated and undetected": [
        Actor("person", [(8, 0, 24), (10, 46, 24), (12, 46, 24)], (9, 26)),
        create_object(left=46, top=36, size=(9, 14)),
    ],
}


@pytest.mark.parametrize("case", NOT_LEFT)
def test_other_changes_are_not_left_objects(case):
    assert find_reasons(NOT_LEFT[case]) == []


def test_shadow_on_a_textured_floor_is_not_a_left_object():
    def add_shadow(images):
        images[24:, *OBJECT_PIXELS] *= 0.6

    assert find_reasons([create_person()], add_shadow) == []


def test_soft_patch_of_light_is_not_a_left_object():
    def add_light(images):
        rows, columns = np.indices(images.shape[1:])
        images[:] = 140
        images[24:] += 25 * np.exp(-((rows - 46) ** 2 + (columns - 55) ** 2) / 50)

    assert find_reasons([create_person()], add_light) == []


def test_clock_digit_is_not_a_left_object():
    def draw_digits(images):
        images[:24, 42:50, 50:53] = 250
        images[24:, 42:50, 54:57] = 250

    assert find_reasons([create_person()], draw_digits) == []


@pytest.mark.parametrize("departure", [54, 85])
def test_finding_depends_only_on_the_context_of_its_snippets(departure):
    assert count_nominal_snippets(LEFT_OBJECT.context_seconds) == CONTEXT_SNIPPETS
    footage = build_footage(140, [create_object(52), create_person(50, departure)])
    (finding,) = find_left_objects(*attach_tracklets(footage))
    for index in finding.start - 1, finding.start, finding.stop - 1, finding.stop:
        start = index - CONTEXT_SNIPPETS
        context = footage.slice_snippets(start, index + CONTEXT_SNIPPETS + 1)
        findings = find_left_objects(*attach_tracklets(context))
        is_reported = any(item.start <= index - start < item.stop for item in findings)
        assert is_reported == (finding.start <= index < finding.stop)


@pytest.mark.parametrize(
    ("occurrence_count", "is_verified_normal", "is_usual"),
    [(1, False, False), (2, False, False), (3, False, True), (1, True, True)],
)
def test_position_where_objects_recur_is_usual(occurrence_count, is_verified_normal, is_usual):
    shot = build_shot(30, [create_object(), create_person()])
    fitted = StopBaseline.fit([shot] * occurrence_count, is_verified_normal)
    baseline = StopBaseline.from_arrays(fitted.to_arrays("camera0."), "camera0.")
    assert len(baseline.find_anomalies(*shot)) == (not is_usual)
    other_shot = build_shot(30, [create_object(left=23), create_person(left=15)])
    assert len(baseline.find_anomalies(*other_shot)) == 1


def test_left_bag_is_found_in_the_outputs_of_a_video(tmp_path):
    person = Sprite("person", [(3, 0, 60), (5, 100, 60), (8, 100, 60), (10, 0, 60)], (22, 64))
    bag = Sprite("suitcase", [(6, 124, 104), (99, 124, 104)], (18, 20))
    path = write_sprite_video(tmp_path / "hall.mp4", 16, [person, bag])
    all_recipes = Options().recipes(Recipe(), [])
    recipes = {name: all_recipes[name] for name in ("grayscale", "detections")}
    videos = open_unlabeled_feature_set([path], recipes["grayscale"], "cpu", None)
    videos.extract_missing_features(recipes.values())
    footage = videos.load_footage("hall.mp4", recipes)
    tracklets = build_tracklets(footage.outputs["detections"], footage.timeline, 1.5)
    (finding,) = find_left_objects(footage, tracklets)
    assert finding.reason == "a bag left here"
    np.testing.assert_allclose(finding.boxes * [240, 160, 240, 160], [124, 104, 142, 124], atol=5)

"""Search by an object's class and by its crop, on synthetic detections and embeddings."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from vadflow.core.tracks import Timeline
from vadflow.encoders.objects.crops import select_crop_boxes
from vadflow.encoders.objects.records import Detections, pack_crops, pack_detections
from vadflow.events.extraction import find_events
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import Footage
from vadflow.methods.migration import migrate_header
from vadflow.methods.search import queries
from vadflow.methods.search.class_queries import names_class, names_different_classes
from vadflow.methods.search.constants import SCORE_THRESHOLD
from vadflow.methods.search.options import Options
from vadflow.methods.search.scorer import SearchScorer

BACKGROUND, WALKER, CYCLIST = np.eye(3)
PROMPT_ARRAYS = {
    queries.PROMPT_EMBEDDINGS_KEY: 10 * CYCLIST[None],
    queries.NEGATIVE_EMBEDDINGS_KEY: 10 * BACKGROUND[None],
    queries.NEGATIVE_MASK_KEY: np.ones((1, 1)),
    queries.CROP_PROMPT_EMBEDDINGS_KEY: 10 * CYCLIST[None],
    queries.CROP_NEGATIVE_EMBEDDINGS_KEY: 10 * WALKER[None],
    queries.CROP_NEGATIVE_MASK_KEY: np.ones((1, 1)),
}


def make_detections(*objects):
    """Each object is (label, confidence, left, speed). Its box is 0.1 by 0.2 of the frame."""
    labels, confidences, lefts, speeds = (np.array(column) for column in zip(*objects, strict=True))
    boxes = np.outer(lefts, [1, 0, 1, 0]) + np.array([0, 0.4, 0.1, 0.6])
    return Detections(labels.astype(object), confidences, boxes, np.outer(speeds, [1, 0]))


def make_footage(*passes, seconds=60):
    """Each pass is (first second, duration, label, confidence, speed, crop embedding)."""
    detections = [pack_detections(None)] * (2 * seconds)
    crops = [pack_crops(np.empty((0, 4)), np.empty((0, 3)))] * (2 * seconds)
    for start, duration, label, confidence, speed, embedding in passes:
        for step in range(duration):
            frame = make_detections((label, confidence, 0.1 + speed * step, speed))
            detections[2 * (start + step)] = pack_detections(frame)
            crops[2 * (start + step)] = pack_crops(frame.boxes, embedding[None])
        for step in range(duration, duration + 3):
            detections[2 * (start + step)] = pack_detections(frame[:0])
    edges = np.arange(2 * seconds + 1)
    return Footage(
        Timeline(5 * edges, edges / 2),
        np.tile(BACKGROUND, (2 * seconds, 1, 1)),
        SimpleNamespace(width=100, height=100),
        outputs={"detections": np.concatenate(detections), "crops": np.stack(crops)},
    )


def find_prompt(footage, prompt, **options):
    scorer = SearchScorer(Options(find=[prompt], **options), PROMPT_ARRAYS)
    return find_events(scorer(footage), SCORE_THRESHOLD)


def get_intervals(events):
    return [(event.start, event.end) for event in events]


@pytest.mark.parametrize(
    ("prompt", "label", "expected"),
    [
        ("A person.", "person", True),
        ("people", "person", True),
        ("buses", "bus", True),
        ("a bus", "bus", True),
        ("any vehicle", "truck", True),
        ("a forklift", "forklift", True),
        ("the traffic lights", "traffic light", True),
        ("a car", "truck", False),
        ("a red car", "car", False),
        ("a person lying on the floor", "person", False),
        ("a hot dog", "dog", False),
        ("a", "", False),
    ],
)
def test_prompt_names_a_class_only_if_it_says_nothing_else(prompt, label, expected):
    assert names_class(prompt, label) is expected


def test_prompts_name_different_classes_only_if_no_object_satisfies_both():
    assert names_different_classes("a truck", "a car")
    assert not names_different_classes("a vehicle", "a car")
    assert not names_different_classes("a cyclist", "a bicycle")
    assert not names_different_classes("a white car", "a car")


def test_class_match_has_the_interval_box_and_class_of_the_object():
    footage = make_footage((10, 5, "person", 0.99, 0.1, WALKER), (30, 5, "car", 0.99, 0.1, WALKER))
    (event,) = find_prompt(footage, "people")
    assert (event.start, event.end, event.objects) == (10, 15, ("person",))
    assert (event.peak, event.box) == (10.2, (10, 40, 20, 60))
    assert not find_prompt(footage, "a person lying on the floor")
    assert not find_prompt(footage, "people", objects=False)


@pytest.mark.parametrize(
    ("duration", "confidence", "speed", "is_found"),
    [
        (1, 0.99, 0.1, False),
        (6, 0.8, 0.1, False),
        (6, 0.92, 0, False),
        (3, 0.99, 0, False),
        (6, 0.92, 0.1, True),
        (6, 0.99, 0, True),
    ],
)
def test_class_needs_persistence_and_either_motion_or_high_confidence(
    duration, confidence, speed, is_found
):
    footage = make_footage((10, duration, "dog", confidence, speed, WALKER))
    assert bool(find_prompt(footage, "a dog")) is is_found


def test_prompt_matches_a_crop_that_the_whole_frame_does_not_show():
    footage = make_footage(
        (10, 5, "person", 0.7, 0.1, WALKER), (30, 4, "person", 0.9, 0.1, CYCLIST)
    )
    (event,) = find_prompt(footage, "someone on two wheels")
    assert (event.start, event.end, event.objects) == (30, 34, ("person",))
    assert event.box == (10, 40, 20, 60)


@pytest.mark.parametrize(("duration", "is_found"), [(1, False), (2, True)])
def test_weak_crop_match_needs_a_second_crop(duration, is_found):
    weak_cyclist = 0.755 * CYCLIST + 0.655 * WALKER  # Its logit is 1.
    footage = make_footage((10, duration, "person", 0.7, 0.1, weak_cyclist))
    assert bool(find_prompt(footage, "someone on two wheels")) is is_found


def test_dissimilar_crops_of_one_tracklet_are_not_averaged():
    footage = make_footage((10, 8, "person", 0.7, 0.1, WALKER))
    footage.outputs["crops"][[32, 34], 0, 4:] = CYCLIST
    assert get_intervals(find_prompt(footage, "someone on two wheels")) == [(16, 18)]


def test_cyclist_matches_a_moving_bicycle_and_no_parked_one():
    footage = make_footage(
        (10, 6, "bicycle", 0.99, 0, WALKER), (30, 6, "bicycle", 0.99, 0.1, WALKER)
    )
    assert get_intervals(find_prompt(footage, "cyclists")) == [(30, 36)]
    assert get_intervals(find_prompt(footage, "a bicycle")) == [(10, 16), (30, 36)]


def test_example_image_matches_crops_by_their_difference_from_the_median_crop():
    walkers = [(start, 5, "person", 0.9, 0.1, WALKER) for start in (0, 10, 20)]
    footage = make_footage(*walkers, (40, 4, "person", 0.9, 0.1, CYCLIST))
    arrays = dict.fromkeys(
        [queries.IMAGE_EMBEDDINGS_KEY, queries.CROP_IMAGE_EMBEDDINGS_KEY], CYCLIST[None]
    )
    fitted, restored = (SearchScorer(Options(like=["a.png"]), arrays) for _ in "ab")
    fitted.fit_baseline([footage])
    restored.import_baseline(fitted.export_baseline())
    events = find_events(restored(footage.slice_snippets(70, 120)), SCORE_THRESHOLD)
    assert get_intervals(events) == [(40, 44)]


def test_scores_do_not_depend_on_batch_boundaries(monkeypatch):
    footage = make_footage((10, 8, "person", 0.92, 0.05, WALKER), (30, 8, "car", 0.7, 0.1, CYCLIST))
    expected = find_prompt(footage, "a person")
    monkeypatch.setattr("vadflow.methods.object_observations.BATCH_SNIPPETS", 3)
    assert get_intervals(expected) == [(10, 18), (30, 38)]
    assert find_prompt(footage, "a person") == expected


def test_footage_without_object_outputs_is_searched_by_whole_frames():
    footage = replace(make_footage(), outputs={})
    footage.rows[20:24] = CYCLIST
    assert get_intervals(find_prompt(footage, "a cyclist")) == [(10, 12)]


def test_stored_models_and_precomputed_features_extract_no_objects(tmp_path):
    header = migrate_header({"format_version": 3, "method": "search", "settings": {"find": ["x"]}})
    assert list(Options(**header["settings"]).recipes(Recipe(), [])) == ["features"]
    options = Options(find=["x"])
    assert list(options.recipes(Recipe(root=tmp_path, clip=True), [])) == ["features"]
    assert list(options.recipes(Recipe(), [])) == ["features", "detections", "crops"]


def test_fastest_object_is_always_cropped_and_static_objects_rarely():
    static_count = 0
    for shift in np.linspace(0, 0.09, 80):
        walkers = [("person", 0.99, left + shift, 0.1) for left in (0.1, 0.25, 0.4)]
        crowd = make_detections(*walkers, ("person", 0.7, 0.7, 0.3))
        assert select_crop_boxes(crowd, 1)[0, 0] == 0.7
        furniture = make_detections(("sink", 0.7, 0.1, 0), ("car", 0.99, 0.5 + shift, 0))
        boxes = select_crop_boxes(furniture, 1)
        assert (boxes[:, 0] >= 0.5).all()
        static_count += len(boxes)
    assert 3 <= static_count <= 20


def test_person_is_cropped_without_the_car_behind_them():
    detections = make_detections(("person", 0.9, 0.3, 0.3), ("car", 0.8, 0.3, 0))
    detections.boxes[1] -= [0, 0.1, 0, 0.1]
    assert select_crop_boxes(detections, 1) == pytest.approx(detections.boxes[:1])


def test_bicycle_and_rider_get_one_crop():
    detections = make_detections(("bicycle", 0.9, 0.3, 0.3), ("person", 0.9, 0.3, 0.2))
    detections.boxes[1] -= [0, 0.1, 0, 0.1]
    assert select_crop_boxes(detections, 1) == pytest.approx(np.array([[0.3, 0.3, 0.4, 0.6]]))

"""The cell detector's events when the whole image changes, and when nearly nothing does."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

import vadflow
from tests.synthetic_scene import (
    FPS,
    PEDESTRIAN_TOP_Y,
    generate_pedestrians,
    generate_texture,
    write_pedestrian_video,
)
from vadflow.core.tracks import Timeline, Track
from vadflow.encoders.objects.records import pack_detections
from vadflow.events.calibration import calibrate_thresholds
from vadflow.events.extraction import find_events
from vadflow.methods.interface import Fitted, Footage
from vadflow.methods.recommended.one_class.cell_detector import CellDetector
from vadflow.methods.recommended.options import Options

CHANGE_SECONDS = 14
RUNNER = (30, 7, PEDESTRIAN_TOP_Y)
Y, X = np.mgrid[:160, :240]
VIGNETTE = 1 - ((X - 120) ** 2 + (Y - 80) ** 2) / 40000
OTHER_VIEW = generate_texture(5)


def switch_to_infrared(frame, seconds):
    if seconds < 1.5:
        return np.full_like(frame, 255 * (seconds >= 1))
    return (240 - frame) * VIGNETTE


def switch_off_lights(frame, seconds):
    return np.zeros_like(frame) if seconds < 12 else frame


CHANGES = {
    "none": lambda frame, _: frame,
    "infrared": switch_to_infrared,
    "nudge": lambda frame, _: np.pad(frame, ((0, 0), (10, 0)), "reflect")[:, :240],
    "dark": switch_off_lights,
    "blinded": lambda frame, _: np.full_like(frame, 250),
    "hand": lambda _, seconds: 70 + 50 * np.sin(X / 70 + Y / 110 + seconds),
    "turned": lambda _, seconds: OTHER_VIEW,
    "van": lambda frame, _: np.where((abs(X - 60) < 40) & (abs(Y - 40) < 25), 250, frame),
}


@pytest.fixture(scope="module")
def load_footage(tmp_path_factory, recipe):
    """A function that returns 36 s of pedestrians with the named change, the last 6 s a runner."""
    directory = tmp_path_factory.mktemp("changes")
    for name, change in CHANGES.items():

        def transform_frame(frame, frame_index, change=change):
            seconds = frame_index / FPS - CHANGE_SECONDS
            return change(frame, seconds) if seconds >= 0 else frame

        pedestrians = generate_pedestrians(36, int(name == "none"))
        if name in {"infrared", "nudge", "dark"}:
            pedestrians.append(RUNNER)
        path = directory / f"{name}.mp4"
        write_pedestrian_video(path, 36, pedestrians, transform_frame=transform_frame)
    features = vadflow.features(directory, model=recipe.model)
    recipes = Options().recipes(features.recipe, [])
    features.extract_missing_features(recipes.values())
    return lambda name: features.load_footage(f"{name}.mp4", recipes)


def fit_detector(*videos, is_verified_normal=False):
    detector = CellDetector(Options(alarming=()), Fitted({}, {"cameras": []}))
    detector.fit_baseline(videos, is_verified_normal)
    return detector


def list_event_starts(track, threshold=0.5):
    return [event.start for event in find_events(track, threshold)]


@pytest.mark.parametrize("is_scan", [False, True])
@pytest.mark.parametrize(
    ("name", "expected_word"), [("blinded", "covered"), ("hand", "covered"), ("turned", "turned")]
)
def test_tampering_is_one_event_at_any_threshold(load_footage, name, expected_word, is_scan):
    track = fit_detector(load_footage(name if is_scan else "none"))(load_footage(name))
    for threshold in (0.5, 0.99):
        assert list_event_starts(track, threshold) == pytest.approx([CHANGE_SECONDS], abs=1)
        assert expected_word in find_events(track, threshold)[0].why


@pytest.mark.parametrize("is_scan", [False, True])
@pytest.mark.parametrize("name", ["infrared", "nudge"])
def test_only_the_runner_is_an_event_after_a_switch(load_footage, name, is_scan):
    track = fit_detector(load_footage(name if is_scan else "none"))(load_footage(name))
    assert list_event_starts(track) == pytest.approx([RUNNER[0]], abs=1)


@pytest.mark.parametrize("name", ["infrared", "nudge"])
def test_footage_that_ends_during_or_after_a_switch_has_no_event(load_footage, name):
    detector, footage = fit_detector(load_footage("none")), load_footage(name)
    assert detector.has_baseline(footage)
    for stop in range(2 * CHANGE_SECONDS + 1, 2 * CHANGE_SECONDS + 10):
        assert list_event_starts(detector(footage.slice_snippets(0, stop))) == []


def test_van_that_appears_and_stays_is_an_event(load_footage):
    track = fit_detector(load_footage("none"))(load_footage("van"))
    assert list_event_starts(track)[0] == pytest.approx(CHANGE_SECONDS, abs=1)


def test_lights_that_go_out_in_normal_footage_hide_no_other_event(load_footage):
    normal = load_footage("dark").slice_snippets(0, 58)
    detector = fit_detector(load_footage("none"), normal, is_verified_normal=True)
    calibration = calibrate_thresholds([("", detector(normal))], min_threshold=0.5)
    assert calibration.get_threshold(1) == 0.5
    assert list_event_starts(detector(load_footage("dark"))) == pytest.approx([RUNNER[0]], abs=1)
    assert list_event_starts(detector(load_footage("blinded"))) == [CHANGE_SECONDS]


def test_tampering_does_not_raise_a_calibrated_threshold(load_footage):
    track = fit_detector(load_footage("none"))(load_footage("blinded"))
    assert calibrate_thresholds([("", track)], min_threshold=0.5).get_threshold(1) == 0.5


def test_imported_baseline_gives_identical_scores(load_footage):
    normal = replace(load_footage("dark"), scene="T\udcfcr")
    detector = fit_detector(normal, load_footage("turned"), is_verified_normal=True)
    imported = fit_detector(load_footage("hand"))
    imported.import_baseline(
        safetensors.numpy.load(safetensors.numpy.save(detector.export_baseline()))
    )
    assert [baseline.name for baseline in imported.baselines] == ["T\udcfcr", "", ""]
    for name in ("dark", "infrared", "van"):
        footage = load_footage(name).slice_snippets(1, 70)
        assert np.array_equal(imported(footage).score, detector(footage).score)


def score_still_scene(cell, changes_pixels) -> Track:
    """Score 2 minutes with a clock, in which the patches around `cell` change from 40 s to 50 s."""
    rng = np.random.default_rng(0)
    thumbnails = generate_texture(0, 24, 32, cell_size=2)[None].repeat(240, 0)
    thumbnails[:, 0, 6] += rng.integers(0, 20, 120, np.uint8).repeat(2)
    thumbnails[80:100, 0, 3] += 20
    patches = rng.integers(-40, 40, (1, 14, 14, 64), np.int8).repeat(240, 0)
    row, column = cell
    patches[80:100, row, column : column + 2] *= -1
    if changes_pixels:
        thumbnails[80:100, row * 24 // 14, column * 32 // 14 + 2] += 6
    motion = np.zeros((240, 40, 60, 2), np.int8)
    outputs = {"thumbnail": thumbnails, "patches": patches, "motion": motion}
    outputs["detections"] = pack_detections(None).repeat(240, 0)
    outputs["grayscale"] = np.zeros((240, 64, 96), np.uint8)
    footage = Footage(Timeline(np.arange(241) * 15), np.zeros((240, 1, 8)), outputs=outputs)
    return fit_detector(footage)(footage)


@pytest.mark.parametrize("cell", [(7, 7), (0, 1)], ids=["unchanged pixels", "clock"])
def test_still_scene_with_a_clock_has_no_event(cell):
    assert list_event_starts(score_still_scene(cell, changes_pixels=False)) == []


def test_faint_change_in_a_still_scene_is_an_event():
    track = score_still_scene((7, 7), changes_pixels=True)
    assert list_event_starts(track) == pytest.approx([40], abs=1)

"""Default scans of synthetic sprites, from the video to `events.csv`."""

import csv
from functools import partial

import numpy as np
import pytest

import vadflow
from tests.support import write_video
from tests.synthetic_objects import Sprite, render_sprite_frames, write_sprite_video
from tests.synthetic_scene import FPS
from vadflow.extraction.recipe import Recipe
from vadflow.pipeline import model_loading

FAR_WALKERS = [Sprite("person", [(start, 10, 20), (start + 14, 210, 20)]) for start in (0, 7, 15)]
RUNNER = Sprite("person", [(20, 10, 100), (23.2, 210, 100)])
# It has the runner's speed in pixels, and three times the height.
NEAR_WALKER = Sprite("person", [(20, 5, 60), (23.2, 200, 60)], size=(32, 90))


@pytest.fixture(autouse=True)
def _use_tiny_encoder(monkeypatch, recipe):
    monkeypatch.setattr(model_loading, "Recipe", partial(Recipe, model=recipe.model))
    options = partial(model_loading.RecommendedOptions, alarming=())  # Its text tower is random.
    monkeypatch.setattr(model_loading, "RecommendedOptions", options)


def scan_sprites(directory, sprites):
    return vadflow.scan(write_sprite_video(directory / "a.mp4", 30, sprites), directory / "output")


def test_runner_is_named_and_boxed(tmp_path):
    (event,) = scan_sprites(tmp_path, [*FAR_WALKERS, RUNNER]).events
    assert event.why == "a person running"
    assert 20 <= event.start < event.end <= 24.5
    left = np.interp(event.peak, [20, 23.2], [10, 210])
    assert event.box == pytest.approx((left, 100, left + 12, 130), abs=5)
    with (tmp_path / "output/events.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert list(row.items())[-1] == ("objects", "person")


def test_near_walker_is_no_event_although_no_pixel_has_moved_as_fast(tmp_path):
    result = scan_sprites(tmp_path, [*FAR_WALKERS, NEAR_WALKER])
    assert result.events == []
    assert 19 <= result.closest[0].peak <= 25


def test_runner_is_found_while_the_exposure_changes(tmp_path):
    frames = render_sprite_frames(30, [*FAR_WALKERS, RUNNER])
    gains = np.array([1, 0.75, 0.55]).repeat([20 * FPS, 3 * FPS, 7 * FPS])
    darkened = ((frame * gain).astype(np.uint8) for frame, gain in zip(frames, gains, strict=True))
    path = write_video(tmp_path / "a.mp4", darkened, FPS, preset="ultrafast", crf="10")
    events = vadflow.scan(path, tmp_path / "output").events
    assert [event.why for event in events] == ["a person running"]


def test_camera_shake_is_not_running(tmp_path):
    frames = render_sprite_frames(30, [Sprite("person", [(0, 100, 60), (30, 140, 60)])])
    shaken = (
        np.roll(frame, 6 * (index % 2) * (200 <= index < 240), 1)
        for index, frame in enumerate(frames)
    )
    path = write_video(tmp_path / "a.mp4", shaken, FPS, preset="ultrafast", crf="10")
    assert vadflow.scan(path, tmp_path / "output").events == []


def test_left_bag_is_named_and_boxed(tmp_path):
    owner = Sprite("person", [(6, 10, 60), (10, 100, 60), (13, 100, 60), (18, 215, 60)], (22, 60))
    bag = Sprite("suitcase", [(12, 80, 100), (30, 80, 100)], (18, 20))
    (event,) = scan_sprites(tmp_path, [owner, bag]).events
    assert (event.why, event.objects) == ("a bag left here", ("suitcase",))
    assert event.box == pytest.approx((80, 100, 98, 120), abs=5)

from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

import vadflow
from tests.pipeline.recorder_support import RUNNER, render_gray_video
from tests.support import build_video_indexes, extract_feature_array
from tests.synthetic_scene import generate_pedestrians, write_pedestrian_video
from vadflow.extraction.recipe import Recipe
from vadflow.methods.baselines import knn
from vadflow.methods.interface import Example, Footage, Training
from vadflow.pipeline import model_loading, poller
from vadflow.training.fit import train_model


class GrayScene(NamedTuple):
    """A gray video with a red box from 8 s to 12 s, one without, and a model of the latter."""

    anomalous_path: Path
    normal_path: Path
    model_path: Path


@pytest.fixture(autouse=True)
def _disable_settle_delay(monkeypatch):
    monkeypatch.setattr(poller, "SETTLE_SECONDS", 0)


@pytest.fixture
def tiny_default_encoder(monkeypatch, recipe):
    """Use the tiny encoder where a scan or watch without a model would use CLIP."""
    monkeypatch.setattr(model_loading, "Recipe", partial(Recipe, model=recipe.model))


@pytest.fixture(scope="session")
def pedestrian_videos(tmp_path_factory):
    """Eight videos of 10 s. The last four have a runner."""
    directory, paths = tmp_path_factory.mktemp("pedestrians"), []
    for number in range(8):
        pedestrians = generate_pedestrians(10, number)
        if number >= 4:
            pedestrians.append(RUNNER)
        paths.append(write_pedestrian_video(directory / f"{number}.mp4", 10, pedestrians))
    return paths


@pytest.fixture(scope="session")
def pedestrian_model(pedestrian_videos, recipe):
    """The path of a model that was fitted to the videos without a runner."""
    path = pedestrian_videos[0].with_name("model")
    # Subprocesses score with this model, and they would load the pretrained detector.
    features = vadflow.features(pedestrian_videos[:4], model=recipe.model, detector=None)
    vadflow.fit(features, alarming=()).save(path)
    return path


@pytest.fixture(scope="session")
def gray_scene(tmp_path_factory, recipe):
    directory = tmp_path_factory.mktemp("gray")
    scene = GrayScene(
        render_gray_video(directory / "plain.mkv", 25, "-bf", "0", "-g", "25"),
        render_gray_video(directory / "normal.mkv", 25, "-bf", "0", video_filter="null"),
        directory / "model.safetensors",
    )
    (index,) = build_video_indexes(scene.normal_path)
    recipe = recipe.model_copy(update={"seconds": 0.5})
    timeline = recipe.build_snippet_timeline(index)
    footage = Footage(timeline, extract_feature_array(index, recipe), scene="gate")
    model = train_model("knn", knn.Options(), Training([Example(footage)], ["normal"], recipe), 1)
    calibration = model.card.calibration.model_copy(update={"min_threshold": 0.01})
    model.replace_card_fields(calibration=calibration).save(scene.model_path)
    return scene

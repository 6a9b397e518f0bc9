"""Saving and loading a model, and the metadata that training records."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support import generate_synthetic_examples
from vadflow import Model
from vadflow.core.errors import VadflowError
from vadflow.methods import model_file
from vadflow.methods.baselines import knn, mil
from vadflow.methods.interface import Training
from vadflow.methods.wsvad_clip.options import Options as WsvadClipOptions
from vadflow.training.fit import train_model


@pytest.fixture(scope="module")
def training(recipe):
    return Training(generate_synthetic_examples(), ["normal", "fire"], recipe)


@pytest.fixture(scope="module")
def model(training):
    return train_model("knn", knn.Options(), training, false_alarms_per_hour=1)


@pytest.fixture
def model_path(model, tmp_path):
    path = tmp_path / "model.safetensors"
    model.save(path)
    return path


def test_save_and_load_preserve_card_and_scores(model, model_path, training):
    loaded_model = Model.load(model_path)
    query = training.examples[1].footage
    assert loaded_model.card == model.card
    assert np.array_equal(
        loaded_model.create_scorer()(query).score, model.create_scorer()(query).score
    )


@pytest.mark.parametrize(
    "corrupt_content",
    [lambda content: content[:-9], lambda content: content[:-2] + b"\1\2", lambda content: b"x"],
    ids=["truncated", "modified", "not_safetensors"],
)
def test_load_raises_on_corrupt_file(model_path, corrupt_content):
    model_path.write_bytes(corrupt_content(model_path.read_bytes()))
    with pytest.raises(VadflowError, match="is damaged"):
        Model.load(model_path)


def test_load_raises_on_newer_format_version(model_path, monkeypatch):
    monkeypatch.setattr(model_file, "FORMAT_VERSION", 0)
    with pytest.raises(VadflowError, match=r"format version 4.*Upgrade"):
        Model.load(model_path)


def test_load_raises_on_untrusted_code_without_importing_it(model, model_path):
    plugin_settings = WsvadClipOptions(temporal="this:Module").model_dump(mode="json")
    for card_fields in [{"method": "wsvad_clip", "settings": plugin_settings}, {"method": "this"}]:
        model.replace_card_fields(**card_fields).save(model_path)
        with pytest.raises(VadflowError, match="add --trust this"):
            Model.load(model_path, trust="this:Other")
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("method", "options", "expected_scenes"),
    [
        ("mil", mil.Options(epochs=1, min_steps=1), ["gate", "roof", "yard"]),
        ("knn", knn.Options(), ["gate", "yard"]),  # The only video of the roof is abnormal.
    ],
    ids=["mil", "knn"],
)
def test_card_lists_training_scenes_without_calibration(training, method, options, expected_scenes):
    scenes = ["yard", "roof", "", "", "gate"]
    examples = [
        replace(example, footage=replace(example.footage, scene=scene))
        for example, scene in zip(training.examples, scenes, strict=False)
    ]
    model = train_model(method, options, replace(training, examples=examples), None)
    assert model.card.training_scenes == expected_scenes

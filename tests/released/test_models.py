"""Model files written by earlier releases load completely and reproduce their scores."""

import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from tests.released.fixtures import (
    RELEASE_0_1_0,
    RELEASE_0_2_0,
    RELEASE_0_3_0,
    assert_track_matches,
    read_json,
)
from tests.support import build_video_indexes, generate_synthetic_features, make_video_features
from vadflow import Model, VadflowError
from vadflow.encoders.settings import DEFAULT_DETECTOR

MODELS_0_3_0 = RELEASE_0_3_0 / "models"
EXPECTED_0_2_0 = read_json(RELEASE_0_2_0 / "expected.json")
EXPECTED_0_3_0 = read_json(MODELS_0_3_0 / "expected.json")
QUERY = make_video_features(
    generate_synthetic_features(np.random.default_rng(1), 24, (8, 14)), "yard"
)


@pytest.fixture(autouse=True)
def _change_to_backbone_directory(tmp_path, monkeypatch):
    """The context models store their backbones' paths relative to 0.2.0/."""
    monkeypatch.chdir(shutil.copytree(RELEASE_0_2_0, tmp_path / "copy"))


def load_model(name):
    return Model.load(Path(f"{name}.safetensors"))


def extract_0_3_0_model(name, directory):
    """Copy the model file into `directory`, decompressed if it is stored as .xz."""
    (source,) = MODELS_0_3_0.glob(f"{name}.safetensors*")
    data, path = source.read_bytes(), directory / f"{name}_0_3_0.safetensors"
    path.write_bytes(lzma.decompress(data) if source.suffix == ".xz" else data)
    return path


def read_header(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["vadflow"])


@pytest.mark.usefixtures("released_cache")
@pytest.mark.parametrize("name", EXPECTED_0_3_0)
def test_0_3_0_model_reproduces_scores_and_thresholds(name, tmp_path):
    model, expected = Model.load(extract_0_3_0_model(name, tmp_path)), EXPECTED_0_3_0[name]
    if name == "recommended_cameras":
        (track,) = model.score(RELEASE_0_3_0 / "watch/recorder/ch01_20270103140200.mp4").values()
    elif name == "context":
        (index,) = build_video_indexes(Path("grey.mp4").absolute())
        track = model.create_scorer("cpu")(
            model.options.create_frame_input(index, "hall", "a quiet hall")
        )
    else:
        track = model.create_scorer("cpu")(QUERY)
    tolerance = 0.02 if name == "context" else 1e-4
    assert np.ptp(expected["track"]["score"]) > 20 * tolerance
    assert_track_matches(track, expected["track"], tolerance)
    thresholds = {
        scene: model.card.get_threshold(scene) for scene in ["", *model.card.training_scenes]
    }
    assert thresholds == pytest.approx(expected["thresholds"])


@pytest.mark.parametrize("name", EXPECTED_0_3_0)
def test_0_3_0_model_is_saved_with_only_the_keys_of_format_4_added(name, tmp_path):
    """The header includes a checksum of every array's name, shape and data."""
    model_path = extract_0_3_0_model(name, tmp_path)
    Model.load(model_path).save(tmp_path / "saved.safetensors")
    expected = read_header(model_path)
    assert expected["format_version"] == 3
    expected["format_version"] = 4
    expected["recipe"]["detector"] = DEFAULT_DETECTOR
    if expected["method"] == "recommended":
        expected["settings"]["objects"] = False
    assert read_header(tmp_path / "saved.safetensors") == expected


@pytest.mark.parametrize("name", EXPECTED_0_2_0)
def test_0_2_0_model_reproduces_scores(name):
    model, expected, query = load_model(name), EXPECTED_0_2_0[name], QUERY
    if name == "context":
        query = model.options.create_frame_input(
            *build_video_indexes(Path("grey.mp4").absolute()), "hall", ""
        )
    track = model.create_scorer("cpu")(query)
    # The context method keeps its frozen features in float16, and divides by a small spread.
    tolerance = 0.02 if name == "context" else 1e-4
    assert np.ptp(expected["score"]) > 20 * tolerance
    assert track.score == pytest.approx(expected["score"], abs=tolerance)
    assert track.classes.keys() == expected["classes"].keys()
    for label, values in expected["classes"].items():
        assert track.classes[label] == pytest.approx(values, abs=tolerance)
    assert {key: list(track.details[key]) for key in expected["details"]} == expected["details"]
    assert model.card.get_threshold("yard") == pytest.approx(expected["threshold"])


def test_0_2_0_model_migration_adds_scenes_but_no_weights_hash():
    cards = {name: load_model(name).card for name in EXPECTED_0_2_0}
    scenes = {name: card.training_scenes for name, card in cards.items()}
    assert scenes == dict.fromkeys(EXPECTED_0_2_0, ["gate", "yard"]) | {"context": ["hall"]}  # noqa: RUF024
    assert {(card.format_version, card.recipe.pin) for card in cards.values()} == {(4, None)}


def test_0_2_0_model_migration_sets_named_activation_only_if_ambiguous():
    ambiguous, default = (load_model(name).card.recipe for name in ("knn", "mil"))
    assert (ambiguous.model, ambiguous.activation) == ("ViT-B-16", "named")
    assert default == type(default)()


@pytest.mark.parametrize("extra_files", [["README.md"], ["README.md", "pytorch_model.bin"]])
def test_0_2_0_context_model_ignores_extra_files_in_backbone_directory(extra_files):
    for name in extra_files:
        Path("timesformer", name).write_text("This is never read.")
    assert load_model("context").create_scorer("cpu")


@pytest.mark.parametrize("name", ["timesformer/model.safetensors", "dpc.safetensors"])
def test_0_2_0_context_model_raises_for_changed_backbones(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-4] + b"\0\0\x80\x3e")
    with pytest.raises(VadflowError, match="have changed since this model was trained"):
        load_model("context").create_scorer("cpu")


def test_0_1_0_model_reproduces_scores_and_keeps_resolution():
    model, expected = (
        load_model(RELEASE_0_1_0 / "recommended"),
        np.load(RELEASE_0_1_0 / "scored.npz"),
    )
    score = model.create_scorer()(make_video_features(expected["features"])).score
    assert np.allclose(score, expected["score"], atol=1e-5)
    assert (model.card.recipe.preset, round(14 * model.card.recipe.scale)) == ("default", 10)

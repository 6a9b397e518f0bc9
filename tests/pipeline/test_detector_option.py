"""Choosing the detector of a scan, a watch and a stored model."""

import shutil
from pathlib import Path

import pytest

import vadflow
from tests.pipeline.recorder_support import run_command
from tests.synthetic_objects import Sprite, SpriteDetector, write_sprite_video
from tests.tiny_detectors import write_tiny_detector
from vadflow import VadflowError
from vadflow.encoders.objects import detector
from vadflow.encoders.objects.detector_files import DetectorError
from vadflow.encoders.settings import DEFAULT_DETECTOR
from vadflow.pipeline.options import ScanOptions
from vadflow.storage.files import hash_values
from vadflow.store.event_store import EventStore

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")
VIDEO_NAME = "ch01_20270103140000.mp4"


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("detector_option")
    walker = Sprite("person", [(0, 20, 60), (4, 100, 60)])
    write_sprite_video(directory / "recorder" / VIDEO_NAME, 4, [walker])
    write_tiny_detector(directory / "tiny")
    return directory


@pytest.fixture(autouse=True)
def _use_private_copy(source_directory, tmp_path, monkeypatch):
    """The working directory has `recorder` and the detector `tiny`, whose path is in its ID."""
    shutil.copytree(source_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loaded_names(monkeypatch):
    names = []

    def load_detector(name, *_):
        names.append(name)
        return SpriteDetector()

    monkeypatch.setattr(detector, "load_detector", load_detector)
    return names


def change_detector_files():
    with Path("tiny/config.json").open("a") as file:
        file.write("\n")


def compute_fingerprint(**options):
    return ScanOptions(**options).compute_scoring_fingerprint()


@pytest.mark.parametrize(("command", "name"), [(["scan"], "tiny"), (["watch", "--once"], "none")])
def test_option_selects_the_detector(command, name, loaded_names, tmp_path):
    result = run_command(*command, "recorder", "--out", "out", "--detector", name)
    assert result.exit_code == 0, result.output
    expected_name = str(tmp_path / "tiny") if name == "tiny" else None
    assert loaded_names == ([expected_name] if expected_name else [])
    recipes = EventStore(Path("out")).metadata.get_scoring_info().recipes
    assert recipes["detections"].detector == expected_name


def test_fingerprint_depends_on_the_detector_and_its_files():
    assert compute_fingerprint() == hash_values([], [])  # As in release 0.3.0.
    assert compute_fingerprint(detector=None) == compute_fingerprint(detector="None")
    assert compute_fingerprint(detector="tiny") == compute_fingerprint(detector=Path("tiny"))
    names = DEFAULT_DETECTOR, None, "owner/other", "tiny"
    fingerprints = {compute_fingerprint(detector=name) for name in names}
    change_detector_files()
    assert len({*fingerprints, compute_fingerprint(detector="tiny")}) == len(names) + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detector": ""}, "detector: .*got no text"),
        ({"detector": "none", "model": "model.safetensors"}, "cannot be combined with --detector"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(VadflowError, match=message):
        vadflow.scan("recorder", "out", **options)


@pytest.mark.parametrize("command", [["scan"], ["watch", "--once"]])
def test_missing_detector_fails_before_anything_is_stored(command, loaded_names):
    result = run_command(*command, "recorder", "--out", "out", "--detector", "./tyni")
    assert result.exit_code == 1
    assert "tyni/config.json does not exist" in result.stderr
    assert not loaded_names
    assert EventStore(Path("out")).metadata.get_scoring_info() is None


def test_watch_keeps_its_queue_if_the_detector_fails_to_load(monkeypatch):
    def raise_error(*_):
        raise DetectorError("The checkpoint is incomplete.")

    with monkeypatch.context() as patch:
        patch.setattr(detector, "load_detector", raise_error)
        with pytest.raises(VadflowError, match="incomplete"):
            vadflow.watch("recorder", "out", once=True, detector="tiny")
    assert not EventStore(Path("out")).file_states.list_failed_files()
    assert vadflow.watch("recorder", "out", once=True, detector="tiny").videos == [VIDEO_NAME]
    with pytest.raises(VadflowError, match="--detector as before"):
        vadflow.watch("recorder", "out", once=True)


def test_stored_model_raises_if_its_local_detector_has_changed(recipe):
    features = vadflow.features("recorder", model=recipe.model, detector="./tiny")
    vadflow.fit(features, alarming=()).save("objects.safetensors")
    model_without_objects = vadflow.fit(features, alarming=(), objects=False)
    model = vadflow.Model.load("objects.safetensors")
    assert model.score(features)
    change_detector_files()
    assert model_without_objects.score(features)
    with pytest.raises(VadflowError, match="tiny has changed"):
        model.score(features)

"""Loading and running transformers detectors, which here are tiny and have random weights."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.tiny_detectors import LABELS, write_tiny_detector
from vadflow.encoders.objects.detector import MIN_CONFIDENCE, ObjectDetector
from vadflow.encoders.objects.detector_files import DetectorError, fetch_detector
from vadflow.runtime.compute import CPU


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    return write_tiny_detector(tmp_path_factory.mktemp("yolos"))


@pytest.fixture
def directory(source_directory, tmp_path):
    return shutil.copytree(source_directory, tmp_path / "detector")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty hub cache, in offline mode."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


def update_config(directory, **values):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.mark.parametrize(
    ("architecture", "has_fixed_size"), [("detr", False), ("rt_detr", True), ("yolos", False)]
)
def test_detections_equal_those_of_the_unmodified_model(architecture, has_fixed_size, tmp_path):
    write_tiny_detector(tmp_path, architecture)
    image = np.random.default_rng(0).integers(256, size=(96, 160, 3), dtype=np.uint8)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    model = transformers.AutoModelForObjectDetection.from_pretrained(tmp_path)
    with torch.no_grad():
        outputs = model(**processor(image, do_resize=has_fixed_size, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, MIN_CONFIDENCE, [(1, 1)])

    detector = ObjectDetector(str(tmp_path), CPU, "float32")
    actual = detector.detect_objects(image)
    assert len(actual) > 0
    assert sorted(actual.labels) == sorted(LABELS[int(i)].lower() for i in expected["labels"])
    # Random weights give ties, whose order is arbitrary.
    assert np.sort(actual.confidences) == pytest.approx(np.sort(expected["scores"]), abs=1e-5)
    expected_boxes = expected["boxes"].clamp(0, 1).numpy()
    assert np.sort(actual.boxes, 0) == pytest.approx(np.sort(expected_boxes, 0), abs=1e-5)
    assert "FrozenBatchNorm" not in repr(detector._module)


@pytest.mark.parametrize(
    ("damage_directory", "message"),
    [
        (shutil.rmtree, r"config\.json does not exist"),
        (lambda path: update_config(path, architectures=["ViTModel"]), "not a .* detector.*ViT"),
        (lambda path: update_config(path, text_config={}), "needs text queries"),
        (lambda path: (path / "model.safetensors").unlink(), "must contain"),
        (lambda path: (path / "preprocessor_config.json").unlink(), "must contain"),
        (lambda path: (path / "model.safetensors").write_bytes(b"truncated"), "header"),
    ],
)
def test_fetch_raises_for_an_unusable_directory(directory, damage_directory, message):
    assert fetch_detector(str(directory)) == directory
    damage_directory(directory)
    with pytest.raises(DetectorError, match=message):
        fetch_detector(str(directory))


def test_load_raises_for_missing_weights(directory):
    path = directory / "model.safetensors"
    weights = {key: value for key, value in load_file(path).items() if "bbox" not in key}
    save_file(weights, path)
    with pytest.raises(DetectorError, match="lacks bbox_predictor"):
        ObjectDetector(str(directory), CPU)


@pytest.mark.usefixtures("hub_cache")
@pytest.mark.parametrize("name", ["owner/uncached", "not a/valid/name"])
def test_fetch_raises_for_an_unavailable_repository(name):
    with pytest.raises(DetectorError, match=f"(?s){name} could not be loaded.*Check its name"):
        fetch_detector(name)


def test_cached_repository_is_found_without_a_download_call(directory, hub_cache, monkeypatch):
    repository, revision = hub_cache / "models--owner--tiny", "0" * 40
    snapshot = shutil.copytree(directory, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert fetch_detector("owner/tiny") == snapshot

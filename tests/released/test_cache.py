"""The cache that 0.3.0 wrote is reused without decoding or encoding."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import vadflow
from tests.released.fixtures import RELEASE_0_3_0, format_stat_signature, read_json
from vadflow.encoders.protocol import CROPS_OUTPUT, DETECTIONS_OUTPUT, GRAYSCALE_OUTPUT
from vadflow.extraction.recipe import Recipe

EXPECTED = read_json(RELEASE_0_3_0 / "cache.json")
VIDEO_PATH = RELEASE_0_3_0 / "watch/recorder/ch01_20270103140200.mp4"

# The attribute of `VideoIndex` for each 0.3.0 name that differs from it.
INDEX_ATTRIBUTES = {
    "content": "content_hash",
    "size": "hashed_size",
    "stream": "stream_number",
    "others": "other_streams",
    "turn": "orientation",
    "partial": "is_partial",
    "playable": "is_browser_playable",
    "fps": "fallback_fps",
    "assumed": "is_fps_assumed",
    "times": "frame_times",
    "stamps": "pts",
    "keyframes": "keyframe_indices",
    "packets": "packet_signatures",
    "ignored": "mask_polygons",
    "created": "creation_time_tag",
    "key": "cache_key",
}


def compute_cache_key(*values):
    """Compute a key as 0.3.0 did, for an entry that depends on a file's path and ctime."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def undecodable_video(released_cache, tmp_path):
    """A text file that the cache maps to the content hash of VIDEO_PATH. Decoding it fails."""
    path = tmp_path / VIDEO_PATH.name
    path.write_text("This is not a video.")
    key = compute_cache_key(str(path.resolve()), format_stat_signature(path))
    (released_cache / "contents").mkdir()
    (released_cache / "contents" / key).write_text(EXPECTED["index"]["content"])
    return path


@pytest.mark.parametrize("output", EXPECTED["outputs"])
def test_feature_entry_is_read_without_decoding(output, undecodable_video):
    expected = EXPECTED["outputs"][output]
    (footage,) = vadflow.features(undecodable_video, **expected["settings"]).values()
    features = np.array(footage.rows, float)
    assert list(features.shape) == expected["shape"]
    assert features.reshape(len(features), -1).sum(1) == pytest.approx(expected["row_sums"])


def test_index_entry_loads_all_fields(undecodable_video):
    (footage,) = vadflow.features(undecodable_video).values()
    actual = {
        name: getattr(footage.index, INDEX_ATTRIBUTES.get(name, name)) for name in EXPECTED["index"]
    }
    np.testing.assert_equal(actual, EXPECTED["index"])


def test_copied_video_reuses_feature_entries(released_cache, tmp_path):
    expected = get_modification_times(released_cache / "features")
    video_path = shutil.copy(VIDEO_PATH, tmp_path / "copy.mp4")
    assert list(vadflow.features(video_path, method="recommended")) == ["copy.mp4"]
    actual = get_modification_times(released_cache / "features")
    assert expected.items() <= actual.items()
    added_outputs = {
        path.parent.name.rpartition("-")[2] for path in actual.keys() - expected.keys()
    }
    assert added_outputs == {CROPS_OUTPUT, DETECTIONS_OUTPUT, GRAYSCALE_OUTPUT}


def test_weights_entry_reproduces_features(released_cache):
    expected = EXPECTED["outputs"]["vector"]
    entry_path = released_cache / expected["path"]
    expected_features = np.load(entry_path)
    entry_path.unlink()
    weights_times = get_modification_times(released_cache / "weights")
    vadflow.features(VIDEO_PATH)
    np.testing.assert_allclose(np.load(entry_path), expected_features, atol=0.02)
    assert weights_times.items() <= get_modification_times(released_cache / "weights").items()


def test_video_key_is_unchanged_with_mask_or_assumed_frame_rate(undecodable_video):
    (footage,) = vadflow.features(undecodable_video).values()
    polygons = (((0.9, 0.0), (1.0, 0.0), (1.0, 0.1)),)
    assert replace(footage.index, mask_polygons=polygons).cache_key == EXPECTED["key_with_area"]
    assert replace(footage.index, fallback_fps=12.5).cache_key == EXPECTED["key_with_fps"]


@pytest.mark.parametrize(("settings", "expected_id"), EXPECTED["recipe_ids"])
def test_feature_directory_name_is_unchanged(settings, expected_id):
    assert Recipe(**settings).id == expected_id

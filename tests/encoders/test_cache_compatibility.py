"""Cache keys and cached weights must stay compatible with release 0.3.0."""

import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from vadflow.encoders.clip.weights_cache import read_cached_weights
from vadflow.encoders.weights import get_cached_file_hash, get_cached_tensor_hash
from vadflow.extraction.recipe import Recipe
from vadflow.storage.files import (
    get_cache_path,
    get_stat_signature,
    hash_values,
    write_text_atomically,
)

CLIP_CONFIG = {
    "image_heads": 12,
    "text_heads": 8,
    "quick_gelu": True,
    "mean": [0.1, 0.2, 0.3],
    "std": [0.4, 0.5, 0.6],
}


@pytest.mark.parametrize(
    ("settings", "expected_id"),
    [
        ({}, "vit-b-16-quickgelu-whole-16f-39294438"),
        ({"output": "patches", "seconds": 0.5}, "vit-b-16-quickgelu-whole-0.5s-7c8035ca-patches"),
        (
            {"preset": "fast", "skip_quiet": True, "scale": 0.5},
            "vit-b-16-quickgelu-whole-16f-68c0738c",
        ),
        ({"model": "ViT-B-32", "view": "ten_crop"}, "vit-b-32-ten_crop-16f-2435bb03"),
        ({"model": "motion:flow", "output": "motion"}, "flow-whole-16f-463161fc-motion"),
        ({"detector": None}, "vit-b-16-quickgelu-whole-16f-39294438"),
        ({"root": "/data/i3d"}, "imported-325e055d"),
    ],
)
def test_recipe_id_matches_release_0_3_0(settings, expected_id):
    assert Recipe(**settings).id == expected_id


@pytest.mark.parametrize(
    ("hash_function", "namespace"),
    [(get_cached_file_hash, "file_digest"), (get_cached_tensor_hash, "_hash_tensors")],
)
def test_hash_cached_by_release_0_3_0_is_reused(tmp_path, hash_function, namespace):
    checkpoint_path = tmp_path / "model.safetensors"
    save_file({"weight": torch.ones(1)}, checkpoint_path)
    cache_key = hash_values(namespace, str(checkpoint_path), get_stat_signature(checkpoint_path))
    cached_hash = "ab" * 32
    write_text_atomically(get_cache_path("weights", "hashes", cache_key), cached_hash)
    assert hash_function(checkpoint_path) == cached_hash


def test_clip_weights_are_read_with_release_0_3_0_keys(tmp_path):
    weights_path = tmp_path / "encoder.safetensors"
    save_file({"weight": torch.ones(1)}, weights_path, {"clip": json.dumps(CLIP_CONFIG)})
    weights = read_cached_weights(weights_path)
    assert weights.image_head_count == 12
    assert weights.text_head_count == 8
    assert weights.uses_quick_gelu is True
    assert weights.pixel_mean == CLIP_CONFIG["mean"]
    assert weights.pixel_std == CLIP_CONFIG["std"]


def test_clip_weights_are_written_with_release_0_3_0_keys(recipe):
    with safe_open(recipe.weights_path, "pt") as file:
        assert json.loads(file.metadata()["clip"]).keys() == CLIP_CONFIG.keys()

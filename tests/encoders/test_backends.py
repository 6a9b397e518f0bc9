"""Each backend against the library that it wraps, on small models with random weights."""

import json
from unittest.mock import Mock

import numpy as np
import open_clip
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from tests.support import (
    TINY_CLIP_CONFIG,
    build_video_indexes,
    compute_cosine_similarities,
    extract_feature_array,
    generate_scene_frames,
    read_frame_images,
    write_random_clip_model,
    write_video,
)
from vadflow import VadflowError
from vadflow.encoders.module_encoder import ModuleEncoder
from vadflow.encoders.objects.records import unpack_crops
from vadflow.encoders.open_clip_models import load_text_tower, tokenize_texts
from vadflow.encoders.text import encode_texts, read_logit_scale
from vadflow.extraction import decode_pass
from vadflow.extraction.feature_cache import extract_features, read_cached_features
from vadflow.extraction.recipe import Recipe
from vadflow.runtime.compute import CPU

MIDDLE_FRAMES = [8, 24, 40]
CROPS_SETTINGS = {"output": "crops", "detector": None}


@pytest.fixture(scope="module")
def video_index(tmp_path_factory):
    frames = generate_scene_frames(5, 48, anomaly_range=(16, 32))
    (index,) = build_video_indexes(write_video(tmp_path_factory.mktemp("video") / "a.mp4", frames))
    return index


@pytest.fixture(scope="module")
def siglip_like_recipe(tmp_path_factory):
    """A model that the optimized CLIP cannot run: average pooling and bidirectional text."""
    model_config = TINY_CLIP_CONFIG | {
        "init_logit_scale": 3,
        "vision_cfg": TINY_CLIP_CONFIG["vision_cfg"] | {"pool_type": "avg"},
        "text_cfg": TINY_CLIP_CONFIG["text_cfg"] | {"no_causal_mask": True, "pool_type": "last"},
    }
    directory = tmp_path_factory.mktemp("siglip_like")
    torch.manual_seed(0)
    model = open_clip.CustomTextCLIP(**model_config)
    save_file(model.state_dict(), directory / "open_clip_model.safetensors")
    config = {
        "model_cfg": model_config | {"custom_text": True},
        "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.2] * 3, "interpolation": "bilinear"},
    }
    (directory / "open_clip_config.json").write_text(json.dumps(config))
    return Recipe(model=f"local-dir:{directory}", view="center_crop")


def assert_features_match_reference(recipe, index, preprocess, reference_model):
    images = read_frame_images(index, MIDDLE_FRAMES)
    with torch.no_grad():
        expected = reference_model(torch.stack([preprocess(image) for image in images]))
    float32_recipe = recipe.model_copy(update={"precision": "float32"})
    float32_features = extract_feature_array(index, float32_recipe)[:, 0]
    assert np.allclose(float32_features, expected, atol=0.01 * expected.std())
    features = extract_feature_array(index, recipe)[:, 0]
    assert compute_cosine_similarities(features, expected).min() > 0.999
    crops = unpack_crops(
        extract_feature_array(index, recipe.model_copy(update=CROPS_SETTINGS))[:, 0]
    )
    assert len(crops.embeddings) > 0
    assert crops.embeddings.shape[1] == features.shape[1]


def test_generic_open_clip_model_matches_open_clip(siglip_like_recipe, video_index):
    recipe = siglip_like_recipe
    model, _, preprocess = open_clip.create_model_and_transforms(recipe.model)
    assert isinstance(recipe.load_encoder(CPU), ModuleEncoder)
    assert_features_match_reference(recipe, video_index, preprocess, model.eval().encode_image)

    texts = ["a fire", "word " * 100]
    with torch.no_grad():
        expected = model.encode_text(open_clip.tokenize(texts))
    assert np.allclose(encode_texts(recipe, texts), expected, atol=1e-5)
    assert read_logit_scale(recipe) == pytest.approx(np.exp(3), abs=1e-3)

    tower = load_text_tower(recipe, CPU, torch.float32)
    token_sequences = tokenize_texts(recipe, texts)
    assert np.allclose(tower.encode_tokens(token_sequences), expected, atol=1e-5)
    embeddings = tower.embed_tokens(token_sequences[0]).clone().requires_grad_()
    tower(embeddings[:2], [embeddings[2:]]).square().sum().backward()
    assert embeddings.grad.abs().sum(1).min() > 0


def test_timm_backend_matches_timm(tmp_path, video_index):
    torch.manual_seed(0)
    model = timm.create_model("test_vit", num_classes=0).eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    recipe = Recipe(model=f"timm:{tmp_path}", view="center_crop")
    assert_features_match_reference(recipe, video_index, preprocess, model)


def test_hf_backend_matches_transformers_and_raises_for_missing_weights(tmp_path, video_index):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=56
    )
    model = transformers.Dinov2Model(config).eval()
    processor = transformers.BitImageProcessor(size={"shortest_edge": 72}, crop_size=56)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    recipe = Recipe(model=f"hf:{tmp_path}", view="center_crop")
    assert_features_match_reference(
        recipe,
        video_index,
        preprocess=lambda image: processor(image, return_tensors="pt").pixel_values[0],
        reference_model=lambda pixels: model(pixels).pooler_output,
    )
    with pytest.raises(VadflowError, match="has no text encoder"):
        encode_texts(recipe, ["a fire"])

    config_path = tmp_path / "config.json"
    config_path.write_text(config_path.read_text().replace('layers": 1', 'layers": 2'))
    with pytest.raises(VadflowError, match="its checkpoint lacks"):
        recipe.load_encoder(CPU)


def test_one_decode_pass_feeds_all_encoders(siglip_like_recipe, tmp_path, monkeypatch):
    frames = generate_scene_frames(6, 200, anomaly_range=(50, 90))
    (index,) = build_video_indexes(write_video(tmp_path / "a.mp4", frames))
    clip_model = write_random_clip_model(tmp_path / "clip", TINY_CLIP_CONFIG)
    recipes = [siglip_like_recipe, Recipe(model=clip_model, seconds=0.5)]
    stream_spy = Mock(wraps=decode_pass.stream_task_results)
    monkeypatch.setattr(decode_pass, "stream_task_results", stream_spy)

    assert not extract_features([index], recipes)
    joint_features = [read_cached_features(index, recipe).array for recipe in recipes]
    assert stream_spy.call_count == 1
    assert [len(features) for features in joint_features] == [13, 25]

    monkeypatch.setenv("VADFLOW_CACHE", str(tmp_path / "cache"))
    for recipe, expected in zip(recipes, joint_features, strict=True):
        assert np.array_equal(extract_feature_array(index, recipe), expected)

"""Encoding the prompts and example images of a search, for full frames and for crops."""

from collections.abc import Iterable, Sequence

import numpy as np

from vadflow.core.tracks import Array
from vadflow.core.vectors import l2_normalize
from vadflow.encoders.text import encode_texts, read_logit_scale
from vadflow.extraction.images import encode_image_files, encode_object_files
from vadflow.extraction.recipe import Recipe
from vadflow.methods.default_prompts import NORMAL_PROMPTS, PROMPT_PREFIX
from vadflow.methods.search.class_queries import names_different_classes
from vadflow.methods.search.constants import SEARCH
from vadflow.methods.search.options import Options

# The names of the arrays in a model file.
PROMPT_EMBEDDINGS_KEY = "wanted"  # (prompts, width), multiplied by the logit scale.
NEGATIVE_EMBEDDINGS_KEY = "rivals"  # (negative prompts, width), multiplied by the logit scale.
NEGATIVE_MASK_KEY = "differs"  # (prompts, negative prompts), false for paraphrases.
IMAGE_EMBEDDINGS_KEY = "pictures"  # (images, width).
# Their counterparts for crops.
CROP_PROMPT_EMBEDDINGS_KEY = "crop_prompts"
CROP_NEGATIVE_EMBEDDINGS_KEY = "crop_negatives"
CROP_NEGATIVE_MASK_KEY = "crop_negative_mask"
CROP_IMAGE_EMBEDDINGS_KEY = "crop_images"

# A crop's prompts are the mean of their embeddings with this prefix and with `PROMPT_PREFIX`.
CROP_PROMPT_PREFIX = "a photo of "
# What a crop usually shows, including the detector's mistakes.
CROP_NEGATIVE_PROMPTS = (
    "a person",
    "a person walking",
    "a person standing",
    "a person sitting",
    "a person running",
    "a person with a backpack",
    "a person carrying a bag",
    "a group of people",
    "a person's head",
    "a person's legs",
    "a car",
    "a truck",
    "a bicycle",
    "a dog",
    "a suitcase",
    "a chair",
    "a table",
    "a door",
    "a wall",
    "the floor",
    "a road",
    "a tree",
    "a shadow",
    "a light",
    "a blurry shape",
)


def encode_queries(options: Options, recipe: Recipe, device: str) -> dict[str, Array]:
    """Return the arrays of a search model."""
    arrays = {}
    if options.like:
        image_embeddings = encode_image_files(options.like, recipe, device)
        arrays[IMAGE_EMBEDDINGS_KEY] = l2_normalize(image_embeddings)
    if options.like and options.uses_objects(recipe):
        crop_embeddings = encode_object_files(options.like, recipe, device)
        arrays[CROP_IMAGE_EMBEDDINGS_KEY] = l2_normalize(crop_embeddings)
    if options.find:
        arrays |= _build_prompt_arrays(options.find, recipe)
    if options.find and options.uses_objects(recipe):
        arrays |= _build_crop_prompt_arrays(options.find, recipe)
    return arrays


def _build_prompt_arrays(prompts: Iterable[str], recipe: Recipe) -> dict[str, Array]:
    prompt_embeddings = _encode_prompts(prompts, recipe)
    negative_embeddings = _encode_prompts(NORMAL_PROMPTS, recipe)
    logit_scale = read_logit_scale(recipe)
    return {
        NEGATIVE_MASK_KEY: _compute_negative_mask(prompt_embeddings, negative_embeddings),
        PROMPT_EMBEDDINGS_KEY: logit_scale * prompt_embeddings,
        NEGATIVE_EMBEDDINGS_KEY: logit_scale * negative_embeddings,
    }


def _build_crop_prompt_arrays(prompts: Sequence[str], recipe: Recipe) -> dict[str, Array]:
    texts = {
        CROP_PROMPT_EMBEDDINGS_KEY: prompts,
        CROP_NEGATIVE_EMBEDDINGS_KEY: CROP_NEGATIVE_PROMPTS,
    }
    embeddings = {key: _encode_prompts(values, recipe) for key, values in texts.items()}
    logit_scale = read_logit_scale(recipe)
    # The text encoder takes "a car" for a paraphrase of "a truck".
    is_other_class = [
        [names_different_classes(prompt, negative) for negative in CROP_NEGATIVE_PROMPTS]
        for prompt in prompts
    ]
    arrays = {CROP_NEGATIVE_MASK_KEY: _compute_negative_mask(*embeddings.values()) | is_other_class}
    for key, values in texts.items():
        photo_embeddings = _encode_prompts(values, recipe, CROP_PROMPT_PREFIX)
        arrays[key] = logit_scale * l2_normalize(embeddings[key] + photo_embeddings)
    return arrays


def _compute_negative_mask(prompt_embeddings: Array, negative_embeddings: Array) -> Array:
    similarities = prompt_embeddings @ negative_embeddings.T
    # The median keeps at least half of the negative prompts.
    max_similarities = np.maximum(np.median(similarities, 1), SEARCH.paraphrase_similarity)
    return similarities <= max_similarities[:, None]


def _encode_prompts(prompts: Iterable[str], recipe: Recipe, prefix: str = PROMPT_PREFIX) -> Array:
    return l2_normalize(encode_texts(recipe, [prefix + prompt for prompt in prompts]))

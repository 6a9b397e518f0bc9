"""Embedding image files, such as the example images of a search."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageOps

from vadflow.core.errors import VadflowError
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import VECTOR_OUTPUT, ImageEncoder
from vadflow.extraction.recipe import Recipe
from vadflow.runtime.devices import select_device_and_reserve_gpu
from vadflow.video.crops import extract_crops
from vadflow.video.frames import read_image_file
lazy from vadflow.encoders.objects.encoder import load_crop_encoder


def encode_image_files(paths: Sequence[Path], recipe: Recipe, device: str) -> Array:
    """Return embeddings (images, embedding_dim), preprocessed like a frame's first crop."""
    images = [_load_image(path) for path in paths]
    encoder = cast(ImageEncoder, recipe.load_encoder(select_device_and_reserve_gpu(device)))
    crops = [
        extract_crops(image, recipe.view, encoder.resize_config, image.width / image.height)[0]
        for image in images
    ]
    return encoder.encode_batch(np.stack(crops))[VECTOR_OUTPUT]


def encode_object_files(paths: Sequence[Path], recipe: Recipe, device: str) -> Array:
    """Return embeddings like those of the `crops` output. An image is padded to a square."""
    encoder = load_crop_encoder(recipe, select_device_and_reserve_gpu(device))
    size = encoder.resize_config.size
    squares = []
    for path in paths:
        pixels = np.asarray(ImageOps.contain(_load_image(path).convert("RGB"), (size, size)))
        margins = [(excess // 2, excess - excess // 2) for excess in size - np.r_[pixels.shape[:2]]]
        squares.append(np.pad(pixels, [*margins, (0, 0)], "edge"))
    return encoder.encode_batch(np.stack(squares))[VECTOR_OUTPUT]


def _load_image(path: Path) -> Image.Image:
    if not path.is_file():
        raise VadflowError(f"There is no image file {path}. To search by text, use --find.")
    try:
        return read_image_file(path)
    except OSError, VadflowError, Image.DecompressionBombError:
        raise VadflowError(f"{path} cannot be read as an image. Save it as JPEG or PNG.") from None

"""Selecting the backend that runs a model, by the prefix of the model's name.

A backend is a module with `load_encoder(settings, device, output_names)`. One that has weights also
has `fetch_weights(settings)`. One that has a text encoder also has `encode_texts`, `tokenize_texts`
and `load_text_tower`. A backend is imported on first use.
"""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from vadflow.encoders.protocol import (
    GRAYSCALE_OUTPUT,
    MOTION_OUTPUT,
    OBJECT_OUTPUTS,
    PATCHES_OUTPUT,
    THUMBNAIL_OUTPUT,
    VECTOR_OUTPUT,
)


@dataclass(frozen=True)
class EncoderBackend:
    """A backend's module name and capabilities, which are known without importing it."""

    module_name: str
    has_text_encoder: bool = False
    output_names: tuple[str, ...] = (VECTOR_OUTPUT, PATCHES_OUTPUT, *OBJECT_OUTPUTS)
    has_weights: bool = True

    @property
    def module(self) -> ModuleType:
        return import_module(f"vadflow.encoders.{self.module_name}")


BACKENDS = {
    "timm:": EncoderBackend("timm_models"),
    "hf:": EncoderBackend("hf_models"),
    "motion:": EncoderBackend(
        "motion",
        output_names=(MOTION_OUTPUT, THUMBNAIL_OUTPUT, GRAYSCALE_OUTPUT),
        has_weights=False,
    ),
}
OPEN_CLIP_BACKEND = EncoderBackend("open_clip_models", has_text_encoder=True)


def get_backend(model_name: str) -> EncoderBackend:
    """Return the backend whose prefix `model_name` has, or open_clip's if there is none."""
    for prefix, backend in BACKENDS.items():
        if model_name.startswith(prefix):
            return backend
    return OPEN_CLIP_BACKEND

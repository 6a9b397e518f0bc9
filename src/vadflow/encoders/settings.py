"""The settings that select an encoder, and the identity of its weights."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from vadflow.core.errors import VadflowError
from vadflow.core.settings import Settings
from vadflow.encoders.objects import detector_files
from vadflow.encoders.protocol import OBJECT_OUTPUTS, VECTOR_OUTPUT, Encoder
from vadflow.encoders.registry import OPEN_CLIP_BACKEND, EncoderBackend, get_backend
from vadflow.encoders.weights import (
    get_cached_file_hash,
    get_cached_tensor_hash,
    list_model_files,
    list_open_clip_files,
)
from vadflow.storage.files import get_cache_path, hash_values
from vadflow.video.crops import CropMode
lazy from vadflow.encoders.objects.encoder import ObjectEncoder

if TYPE_CHECKING:
    import torch

FAST_VERSION = 2  # Increment it if the fast preset's features no longer mix with earlier ones.
QUIET_VERSION = "quiet 1"  # Increment it with any change to what `skip_quiet` computes.
OBJECTS_VERSION = 1  # Increment it with any change to what `ObjectEncoder` computes.
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
NO_DETECTOR = "none"

LOCAL_MODEL_PATTERN = re.compile(r"(?P<prefix>local-dir:|(?:timm|hf):(?=[./~]))(?P<path>.*)")
PRETRAINED_TAG_PATTERN = re.compile(r"[\w-]*")  # open_clip's tags contain no dot and no slash.

Preset = Literal["default", "fast"]


def _make_path_absolute(path: str) -> str:
    """Return `path` as an absolute path, because model files store these settings."""
    return str(Path(os.path.expanduser(path)).absolute())


class EncoderSettings(Settings):
    """The model to run, the crop mode (`view`), and the permitted approximations.

    `activation: trained` uses the activation function that the weights were trained with. Models
    stored by release 0.2.0 and earlier have `named`, which uses the one that `model` names. `pin`
    is the hash of the weights that a stored model was trained with. `skip_quiet` encodes only
    changed patches and, with the fast preset, does not decode static GOPs. `detector` is a
    repository or directory of a transformers object detector. With None, moving regions stay
    unclassified. `detector_pin` is the hash of a stored model's local detector.
    """

    model: str = "ViT-B-16-quickgelu"
    pretrained: str = "openai"
    activation: Literal["trained", "named"] = "trained"
    pin: str | None = None
    view: CropMode = "whole"
    precision: Literal["auto", "float32"] = "auto"
    preset: Preset = "default"
    skip_quiet: bool = False
    scale: Annotated[float, Field(ge=0.25, le=1)] = 1
    detector: str | None = DEFAULT_DETECTOR
    detector_pin: str | None = Field(default=None, exclude_if=lambda pin: pin is None)

    @field_validator("detector", mode="before")
    @classmethod
    def _normalize_detector(cls, detector: object) -> object:
        """Distinguish a path from a repository by syntax alone, as for `pretrained`."""
        if isinstance(detector, Path):
            return _make_path_absolute(str(detector))
        if not isinstance(detector, str):
            return detector
        if not detector.strip():
            raise ValueError(f"expected a repository, a directory or {NO_DETECTOR}, got no text")
        if detector.casefold() == NO_DETECTOR:
            return None
        return _make_path_absolute(detector) if detector.startswith((".", "/", "~")) else detector

    @field_validator("model")
    @classmethod
    def _normalize_model_path(cls, model: str) -> str:
        match = LOCAL_MODEL_PATTERN.fullmatch(model)
        return match["prefix"] + _make_path_absolute(match["path"]) if match else model

    @field_validator("pretrained")
    @classmethod
    def _normalize_pretrained_path(cls, pretrained: str) -> str:
        """Distinguish a path from a tag by syntax alone, whatever the working directory holds."""
        if PRETRAINED_TAG_PATTERN.fullmatch(pretrained):
            return pretrained
        return _make_path_absolute(pretrained)

    @model_validator(mode="after")
    def _validate_open_clip_options(self) -> Self:
        sets_open_clip_options = self.pretrained != "openai" or self.scale != 1
        if sets_open_clip_options and self.backend is not OPEN_CLIP_BACKEND:
            raise ValueError(
                f"`pretrained` and `scale` do not apply to {self.model}, only to open_clip models"
            )
        return self

    @property
    def backend(self) -> EncoderBackend:
        return get_backend(self.model)

    def load_encoder(
        self, device: torch.device, output_names: Collection[str] = (VECTOR_OUTPUT,)
    ) -> Encoder:
        """Load the model onto `device`. It may omit outputs that are not in `output_names`."""
        if set(output_names) & set(OBJECT_OUTPUTS):
            self.fetch_detector()
            return ObjectEncoder(self, device, output_names)
        return self.backend.module.load_encoder(self, device, output_names)

    def fetch_detector(self) -> None:
        """Download the detector if necessary, and raise if its files are unusable."""
        if self.detector:
            detector_files.fetch_detector(self.detector)

    @property
    def local_directory(self) -> Path | None:
        """The directory that `model` names, or None if the model is not local."""
        match = LOCAL_MODEL_PATTERN.fullmatch(self.model)
        return Path(match["path"]) if match else None

    @property
    def pretrained_tag(self) -> str | None:
        """open_clip's tag of the weights, or None if they are a file, directory or repository."""
        if ":" not in self.model and PRETRAINED_TAG_PATTERN.fullmatch(self.pretrained):
            return self.pretrained
        return None

    @property
    def weights_description(self) -> str:
        """The name of the weights in log and error messages."""
        return self.model if ":" in self.model else f"{self.model} ({self.pretrained})"

    @property
    def local_weight_files(self) -> list[Path]:
        """The user's files that the weights are read from. It is empty for downloaded weights."""
        directory = self.local_directory
        if directory and self.backend is OPEN_CLIP_BACKEND:
            return list_open_clip_files(directory)
        if directory:
            return list_model_files(directory)
        if ":" in self.model or self.pretrained_tag:
            return []
        return [Path(self.pretrained)]

    @property
    def activation_may_differ(self) -> bool:
        """Whether the activation that `model` names may differ from the one used in training."""
        return bool(self.pretrained_tag) and not self.model.endswith("-quickgelu")

    @property
    def weights_id(self) -> str:
        """A hash that identifies local weights by content, and downloaded weights by name."""
        if self.local_weight_files:
            return hash_values(self.model, self._get_weights_hash())
        overrides_activation = self.activation_may_differ and self.activation == "trained"
        return hash_values(self.model, self.pretrained, overrides_activation)

    @property
    def detector_id(self) -> str:
        """A hash that identifies a local detector by content, and a downloaded one by name."""
        return hash_values(OBJECTS_VERSION, self.detector, self.list_detector_file_hashes())

    def list_detector_file_hashes(self) -> list[str]:
        """Return the hashes of a local detector's files. Any other detector has none."""
        if not (self.detector and Path(self.detector).is_absolute()):
            return []
        paths = list_model_files(Path(self.detector))
        return [get_cached_file_hash(path) for path in paths if path.is_file()]

    @property
    def weights_path(self) -> Path:
        """The cache file of the weights, or of their hash if their library stores the weights."""
        return get_cache_path("weights", f"encoder-{self.weights_id}.safetensors")

    def _get_weights_hash(self) -> str | None:
        """Return a content hash of the weights, or None if they are not on this machine."""
        paths = self.local_weight_files
        if not paths:
            return get_cached_tensor_hash(self.weights_path)
        if not all(path.is_file() for path in paths):
            return None
        return hash_values(*map(get_cached_file_hash, paths))

    def with_weights_hash(self) -> Self:
        """Return these settings with each unset pin set to the hash of the current weights."""
        pins = {
            "pin": self.pin or self._get_weights_hash(),
            "detector_pin": self.detector_pin or self._get_detector_hash(),
        }
        return self.model_copy(update=pins)

    def _get_detector_hash(self) -> str | None:
        file_hashes = self.list_detector_file_hashes()
        return hash_values(*file_hashes) if file_hashes else None

    def verify_detector_hash(self) -> None:
        """Raise if a local detector does not match `detector_pin`."""
        if self.detector_pin and self._get_detector_hash() != self.detector_pin:
            raise VadflowError(
                f"The detector {self.detector} has changed or is missing since this model was "
                "trained. Restore the original directory, or train the model again."
            )

    def verify_weights_hash(self) -> None:
        """Raise if the weights do not match `pin`. Absent weights are verified once fetched."""
        if self.pin and self._get_weights_hash() not in (None, self.pin):
            paths = self.local_weight_files or [self.weights_path]
            raise VadflowError(
                f"The weights of {self.weights_description} have changed since this model was "
                f"trained. Restore the original {' and '.join(map(str, paths))}, "
                "or train the model again."
            )

    @property
    def numerics_key(self) -> list[object]:
        """The settings that select numerical approximations, as part of a cache key."""
        key: list[object] = [self.precision, self.preset]
        if self.preset == "fast":
            key.append(FAST_VERSION)
        if self.scale != 1:
            key.append(round(self.scale, 3))
        if self.skip_quiet:
            key.append(QUIET_VERSION)
        return key

    @property
    def skips_static_gops(self) -> bool:
        return self.skip_quiet and self.preset == "fast"

    @property
    def model_basename(self) -> str:
        """The model's name without its backend prefix, repository owner or parent directory."""
        return Path(self.model.partition(":")[2] or self.model).name

    @property
    def crop_count(self) -> int:
        return 10 if self.view == "ten_crop" else 1

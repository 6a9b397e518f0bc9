"""Locating, downloading and checking a detector's files, without importing transformers.

That import takes seconds, so a detector is loaded only when something moves. These checks report
the common mistakes before any video is decoded.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import safe_open
lazy import huggingface_hub

from vadflow.core.errors import VadflowError, logger

CONFIG_FILENAME = "config.json"
PROCESSOR_PATTERN = "*processor_config.json"
WEIGHTS_PATTERNS = "*.safetensors", "pytorch_model*.bin"  # In order of preference.


class DetectorError(VadflowError):
    """The detector is unusable, so every video with motion would fail in the same way."""


@contextmanager
def guard_detector_loading(name: str) -> Iterator[None]:
    """Convert any exception to a `DetectorError` that names the detector."""
    try:
        yield
    except Exception as error:  # The hub client, torch and transformers raise different types.
        remedy = "Check the directory"
        if not Path(name).is_absolute():
            remedy = "Check its name (a directory starts with ./) and the connection to the hub"
        raise DetectorError(
            f"The detector {name} could not be loaded: {str(error).strip().rstrip('.')}.\n"
            f"{remedy}, or choose another with --detector or features.detector. "
            "With `none`, moving regions stay unclassified."
        ) from None


def fetch_detector(name: str) -> Path:
    """Return the checked directory of the detector `name`, an absolute path or a hub repository.

    The network is used only if the repository is not in the hub's cache.
    """
    with guard_detector_loading(name):
        directory = Path(name)
        if not directory.is_absolute():
            directory = _find_cached_snapshot(name) or _download_snapshot(name)
        _validate_config(directory / CONFIG_FILENAME)
        if not _is_complete(directory):
            patterns = f"{PROCESSOR_PATTERN} and one of {', '.join(WEIGHTS_PATTERNS)}"
            raise ValueError(f"{directory} must contain {patterns}")
        for path in directory.glob("*.safetensors"):
            with safe_open(path, "numpy"):  # This raises if the file is truncated.
                pass
    return directory


def _find_cached_snapshot(name: str) -> Path | None:
    config_path = huggingface_hub.try_to_load_from_cache(name, CONFIG_FILENAME)
    if isinstance(config_path, str) and _is_complete(Path(config_path).parent):
        return Path(config_path).parent
    return None


def _download_snapshot(name: str) -> Path:
    """Download the config first, so that the weights of another kind of model are not fetched."""
    config_path = Path(huggingface_hub.hf_hub_download(name, CONFIG_FILENAME))
    _validate_config(config_path)
    logger.info("Fetching %s. This happens once.", name)
    for pattern in WEIGHTS_PATTERNS:
        directory = Path(
            huggingface_hub.snapshot_download(name, allow_patterns=["*.json", pattern])
        )
        if _is_complete(directory):
            break
    return directory


def _is_complete(directory: Path) -> bool:
    has_weights = any(any(directory.glob(pattern)) for pattern in WEIGHTS_PATTERNS)
    return has_weights and any(directory.glob(PROCESSOR_PATTERN))


def _validate_config(path: Path) -> None:
    if not path.is_file():
        raise ValueError(f"{path} does not exist")
    config = json.loads(path.read_bytes())
    architectures = config.get("architectures") or []
    if not any(architecture.endswith("ForObjectDetection") for architecture in architectures):
        description = ", ".join(architectures) or "not stated"
        raise ValueError(f"it is not a transformers object detector (architecture: {description})")
    if "text_config" in config:
        raise ValueError(
            "it needs text queries, and only detectors with fixed classes are supported"
        )

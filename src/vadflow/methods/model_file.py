"""The model file: arrays in safetensors, and everything else as JSON in its header."""

import json
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vadflow.core.errors import VadflowError
from vadflow.core.settings import Settings
from vadflow.core.thresholds import Calibration, ThresholdTable
from vadflow.core.tracks import Array
from vadflow.extraction.recipe import Recipe
from vadflow.methods.migration import migrate_header
from vadflow.storage.files import check_format_version, hash_values, write_bytes_atomically

FORMAT_VERSION = 4
_JSON_OBJECT = TypeAdapter(dict[str, Any])


class ModelCard(Settings):
    """A model's metadata.

    Attributes:
        format_version: The version of the model file format.
        method: The name of a built-in method, or of a user's module.
        settings: The method's `Options`, as JSON values.
        classes: The class labels, with the normal class at index 0.
        recipe: The feature extraction settings used in training.
        metadata: The method's `Fitted.facts`.
        warnings: The method's `Fitted.notes`.
        training_scenes: The scenes of the training videos, including the holdout set.
        calibration: The threshold tables, or None if no held-out normal video was scored.
        false_alarms_per_hour: The target rate for which `get_threshold` returns the threshold.
    """

    format_version: int = FORMAT_VERSION
    method: str
    settings: dict[str, Any]
    classes: list[str]
    recipe: Recipe
    metadata: dict[str, Any]
    warnings: list[str]
    training_scenes: list[str] = Field(default_factory=list)
    calibration: Calibration | None = None
    false_alarms_per_hour: float = 1

    def get_threshold(self, scene: str = "") -> float | None:
        """Return the calibrated threshold for `scene`, or None if there is no calibration."""
        if self.calibration is None:
            return None
        return self.calibration.get_threshold(self.false_alarms_per_hour, scene)


def write_model(path: Path, card: ModelCard, arrays: dict[str, Array]) -> None:
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    header = json.dumps(serialize_card(card) | {"checksum": _compute_checksum(arrays)})
    write_bytes_atomically(path, save(arrays, {"vadflow": header}))


def read_model_card(path: Path) -> ModelCard:
    return read_model(path, with_arrays=False)[0]


def read_model(path: Path, with_arrays: bool = True) -> tuple[ModelCard, dict[str, Array]]:
    """Return a model file's card and arrays, without running code or importing its method.

    If `with_arrays` is false, the arrays are empty and the checksum is not verified.
    """
    if not path.is_file():
        raise VadflowError(f"There is no model file {path}. Pass a run's model.safetensors.")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["vadflow"])
            check_format_version(path, header["format_version"], FORMAT_VERSION)
            array_names = file.keys() if with_arrays else []
            arrays = {name: file.get_tensor(name) for name in array_names}
        stored_checksum = header.pop("checksum")
        if not with_arrays or stored_checksum == _compute_checksum(arrays):
            return deserialize_card(migrate_header(header)), arrays
    except SafetensorError, ValueError, KeyError, TypeError:
        pass
    raise VadflowError(f"{path} is damaged, or is not a vadflow model. Copy or train it again.")


def serialize_card(card: ModelCard) -> dict[str, Any]:
    """Return the JSON header for `card`. The keys and their order are part of the file format."""
    calibration = None if card.calibration is None else _serialize_calibration(card.calibration)
    header = {
        "format_version": card.format_version,
        "method": card.method,
        "settings": card.settings,
        "classes": card.classes,
        "recipe": card.recipe.model_dump(mode="json"),
        "facts": card.metadata,
        "notes": card.warnings,
        "scenes": card.training_scenes,
        "calibration": calibration,
        "false_alarms_per_hour": float(card.false_alarms_per_hour),
    }
    # A method may supply values that `json` rejects, such as paths and sets.
    return dict(_JSON_OBJECT.dump_python(header, mode="json"))


def deserialize_card(header: dict[str, Any]) -> ModelCard:
    """Parse a migrated JSON header. An invalid one raises `KeyError` or `ValueError`."""
    required_keys = ["format_version", "method", "settings", "classes", "recipe", "facts", "notes"]
    optional_keys = ["scenes", "calibration", "false_alarms_per_hour"]
    _reject_unknown_keys(header, [*required_keys, *optional_keys])
    calibration = header.get("calibration")
    return ModelCard(
        format_version=header["format_version"],
        method=header["method"],
        settings=header["settings"],
        classes=header["classes"],
        recipe=header["recipe"],
        metadata=header["facts"],
        warnings=header["notes"],
        training_scenes=header.get("scenes", []),
        calibration=None if calibration is None else _deserialize_calibration(calibration),
        false_alarms_per_hour=header.get("false_alarms_per_hour", 1),
    )


def _serialize_calibration(calibration: Calibration) -> dict[str, Any]:
    scene_tables = calibration.scene_tables.items()
    upper_bound = {} if calibration.max_threshold is None else {"max": calibration.max_threshold}
    return {
        "pooled": _serialize_threshold_table(calibration.pooled_table),
        "scenes": {scene: _serialize_threshold_table(table) for scene, table in scene_tables},
        "least": calibration.min_threshold,
        **upper_bound,
    }


def _deserialize_calibration(data: Any) -> Calibration:
    _reject_unknown_keys(data, ["pooled", "scenes", "least", "max"])
    scene_tables = _JSON_OBJECT.validate_python(data["scenes"]).items()
    return Calibration(
        pooled_table=_deserialize_threshold_table(data["pooled"]),
        scene_tables={scene: _deserialize_threshold_table(table) for scene, table in scene_tables},
        min_threshold=data.get("least"),
        max_threshold=data.get("max"),
    )


def _serialize_threshold_table(table: ThresholdTable) -> dict[str, Any]:
    return {"hours": table.normal_hours, "thresholds": table.thresholds}


def _deserialize_threshold_table(data: Any) -> ThresholdTable:
    _reject_unknown_keys(data, ["hours", "thresholds"])
    return ThresholdTable(normal_hours=data["hours"], thresholds=data["thresholds"])


def _reject_unknown_keys(data: object, allowed_keys: Collection[str]) -> None:
    """Raise `ValueError` unless `data` is a JSON object whose keys are all in `allowed_keys`."""
    unknown_keys = _JSON_OBJECT.validate_python(data).keys() - allowed_keys
    if unknown_keys:
        raise ValueError(f"Unknown keys in the model header: {sorted(unknown_keys)}.")


def _compute_checksum(arrays: dict[str, Array]) -> str:
    return hash_values(
        {name: [array.shape, zlib.crc32(array.data)] for name, array in arrays.items()}
    )

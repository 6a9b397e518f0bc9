"""The stored keys of a model file's header, which must not follow the Python field names."""

import json

import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from vadflow.core.errors import VadflowError
from vadflow.extraction.recipe import Recipe
from vadflow.methods.migration import MIGRATIONS
from vadflow.methods.model_file import (
    FORMAT_VERSION,
    deserialize_card,
    read_model_card,
    write_model,
)

TABLE = {"hours": 2.0, "thresholds": [0.9, 0.5]}
CALIBRATION = {"pooled": TABLE, "scenes": {"gate": TABLE | {"hours": 1.0}}, "least": 0.25}
HEADER = {
    "format_version": 4,
    "method": "knn",
    "settings": {"neighbours": 1},
    "classes": ["normal"],
    "recipe": Recipe().model_dump(mode="json"),
    "facts": {"own_threshold": 0.5},
    "notes": ["a note"],
    "scenes": ["gate"],
    "calibration": CALIBRATION,
    "false_alarms_per_hour": 0.5,
}


@pytest.fixture
def model_path(tmp_path):
    path = tmp_path / "model.safetensors"
    write_model(path, deserialize_card(HEADER), {})
    return path


def read_header_text(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()["vadflow"]


def test_round_trip_preserves_stored_keys_and_their_order(model_path):
    text = read_header_text(model_path)
    assert text == json.dumps(HEADER | {"checksum": json.loads(text)["checksum"]})


@pytest.mark.parametrize(
    "overrides",
    [
        {"unknown": 1},
        {"facts": []},
        {"calibration": {}},
        {"calibration": []},
        {"calibration": CALIBRATION | {"unknown": 1}},
        {"calibration": CALIBRATION | {"scenes": []}},
        {"calibration": CALIBRATION | {"pooled": None}},
        {"calibration": CALIBRATION | {"pooled": TABLE | {"unknown": 1}}},
        {"calibration": CALIBRATION | {"pooled": TABLE | {"hours": float("nan")}}},
    ],
)
def test_read_card_raises_on_invalid_header(model_path, overrides):
    header = json.loads(read_header_text(model_path)) | overrides
    save_file({}, model_path, {"vadflow": json.dumps(header)})
    with pytest.raises(VadflowError, match="is damaged"):
        read_model_card(model_path)


def test_every_older_format_version_has_a_migration():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))

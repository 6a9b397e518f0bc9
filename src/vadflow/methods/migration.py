"""Numbered migrations that upgrade an older model file's header and preserve its scores.

A migration edits the stored JSON in place, so it uses stored keys and not `ModelCard` field names.
"""

from collections.abc import Callable
from typing import Any

from vadflow.extraction.recipe import Recipe

Header = dict[str, Any]


def _migrate_v1_to_v2(header: Header) -> None:
    """Replace the `fast` preset by its scale, and add the `recommended` method's new keys."""
    if header["recipe"]["preset"] == "fast":  # In version 1, `fast` was 160 of 224 pixels.
        header["recipe"].update(preset="default", scale=5 / 7)
    if header["method"] == "recommended":
        header["settings"]["whether_bias"] = 0
        header["facts"]["window_seconds"] = header["settings"]["window_seconds"]


def _migrate_v2_to_v3(header: Header) -> None:
    """Add `scenes`, and store the values that version 2 implied for the encoder and method."""
    if Recipe.model_validate(header["recipe"]).activation_may_differ:
        header["recipe"]["activation"] = "named"
    calibrated_scenes = (header.get("calibration") or {}).get("scenes", [])
    header["scenes"] = sorted({*calibrated_scenes, *header["facts"].get("scenes", [])} - {""})
    if header["method"] in ("prompted", "recommended"):
        header["facts"]["logit_scale"] = 100
    if header["method"] == "recommended":
        header["settings"] |= {"places": False, "edge": 0}
    if header["method"] == "context":
        header["settings"]["alarming"] = []
        header["facts"]["rivals"] = header["facts"].pop("everyday")
        header["facts"]["rival_temperature"] = header["settings"]["temperature"]


def _migrate_v3_to_v4(header: Header) -> None:
    """Disable objects, which version 3 did not have."""
    if header["method"] in ("recommended", "search"):
        header["settings"]["objects"] = False


# MIGRATIONS[n] converts a header from format version n to n + 1.
MIGRATIONS: dict[int, Callable[[Header], None]] = {
    1: _migrate_v1_to_v2,
    2: _migrate_v2_to_v3,
    3: _migrate_v3_to_v4,
}


def migrate_header(header: Header) -> Header:
    """Apply all migrations from the `format_version` of `header` in place, and return `header`."""
    while header["format_version"] in MIGRATIONS:
        MIGRATIONS[header["format_version"]](header)
        header["format_version"] += 1
    return header

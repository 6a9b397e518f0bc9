"""Checking the cameras file's rules against the options and the zones, before any work starts."""

from collections.abc import Mapping
from pathlib import Path

from vadflow.cameras.rules import Polygon, Rule
from vadflow.core.errors import VadflowError
from vadflow.pipeline.options import ScanOptions
from vadflow.rules.object_classes import validate_object_names
from vadflow.rules.zones import find_zone
from vadflow.store.event_store import EventStore


def validate_rules(options: ScanOptions, output_directory: Path) -> None:
    """Raise `VadflowError` for a rule with an unknown zone or object, or without a detector.

    `RuleSet` checks the rules against a trained model, once that is loaded.
    """
    for camera_name, camera in options.read_camera_settings().items():
        for rule in camera.rules:
            if rule.zone and not find_zone(rule.zone, camera.zones):
                drawn_zones = EventStore(output_directory).zones.get_zones().get(camera_name, {})
                _validate_zone(camera_name, rule, camera.zones | drawn_zones)
            if rule.requires_object and not options.model:
                _validate_detector(camera_name, rule, options.detector_settings.detector)


def _validate_zone(camera_name: str, rule: Rule, zones: Mapping[str, Polygon]) -> None:
    if not find_zone(rule.zone, zones):
        listing = f"Valid zones: {', '.join(zones)}" if zones else "The camera has no zones"
        raise VadflowError(
            f"The rule {rule.name!r} of {camera_name} has the unknown zone {rule.zone!r}. "
            f"{listing}. Add it to the camera's `zones`, or run without the rule and draw the "
            "zone in `vadflow review`."
        )


def _validate_detector(camera_name: str, rule: Rule, detector: str | None) -> None:
    if detector is None:
        raise VadflowError(
            f"The rule {rule.name!r} of {camera_name} matches objects, so it needs a detector. "
            "Omit --detector none, or remove the rule."
        )
    validate_object_names(camera_name, rule, detector)

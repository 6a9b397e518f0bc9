"""A camera's areas, one editor's changes to them, and the rules for merging changed zones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vadflow.cameras.masks import MaskPolygons
from vadflow.core.errors import VadflowError
from vadflow.store.zones import Polygon

MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class CameraAreas:
    """The areas of one camera.

    Attributes:
        zones: The drawn zones by name. `configured_zones` has those of the cameras file.
        rules_by_zone: The names of the rules that use each zone.
    """

    masks: MaskPolygons
    zones: Mapping[str, Polygon]
    configured_zones: Mapping[str, Polygon]
    rules_by_zone: Mapping[str, list[str]]


@dataclass(frozen=True)
class AreaChanges:
    """What one editor has changed. A renamed or redrawn zone is both removed and added."""

    added_masks: Sequence[Polygon] = ()
    removed_masks: Sequence[Polygon] = ()
    added_zones: Mapping[str, Polygon] = field(default_factory=dict)
    removed_zones: Mapping[str, Polygon] = field(default_factory=dict)


def apply_zone_changes(areas: CameraAreas, changes: AreaChanges) -> dict[str, Polygon]:
    """Return the drawn zones after `changes`. Applying them twice has the same result.

    Raises `VadflowError` if they would overwrite another editor's zone, or leave a rule without
    its zone. Names are compared as rules compare them, ignoring letter case.
    """
    zones = dict(areas.zones)
    for name, polygon in changes.removed_zones.items():
        if zones.pop(name, polygon) not in (polygon, changes.added_zones.get(name)):
            raise VadflowError(
                f"The zone “{name}” was redrawn in another tab. Cancel, and open the editor again."
            )
    for name, polygon in changes.added_zones.items():
        _validate_zone(name, polygon)
        if _has_zone(name, areas.configured_zones):
            raise VadflowError(f"The cameras file has a zone “{name}”. Choose another name.")
        if _has_zone(name, zones) and zones.get(name) != polygon:
            raise VadflowError(f"There is already a zone “{name}”. Choose another name.")
        zones[name] = polygon
    _check_rules_keep_zones(areas, zones)
    return zones


def _validate_zone(name: str, polygon: Polygon) -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise VadflowError(
            f"A zone's name must have 1 to {MAX_NAME_LENGTH} printable characters, without spaces "
            f"around them, but is {name!r}."
        )
    if np.linalg.matrix_rank(np.subtract(polygon, polygon[0])) < 2:
        raise VadflowError(f"The corners of the zone “{name}” lie on one line. Draw it again.")


def _check_rules_keep_zones(areas: CameraAreas, zones: Mapping[str, Polygon]) -> None:
    remaining_zones = {**zones, **areas.configured_zones}
    for name, rules in areas.rules_by_zone.items():
        if _has_zone(name, areas.zones) and not _has_zone(name, remaining_zones):
            listing = " and ".join(f"“{rule}”" for rule in rules)
            raise VadflowError(
                f"The zone “{name}” cannot be removed or renamed while the rule {listing} uses "
                "it. Change the cameras file first, and run the scan or watch again."
            )


def _has_zone(name: str, zones: Mapping[str, Polygon]) -> bool:
    return name.casefold() in map(str.casefold, zones)

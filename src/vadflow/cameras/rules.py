"""The keys of the cameras file that define a camera's time zone, zones and rules."""

import re
from collections import Counter
from difflib import get_close_matches
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from vadflow.cameras.schedules import HourRange, parse_days, parse_hour_range
from vadflow.core.settings import Settings

MIN_VERTEX_COUNT = 3
POLYGON_EXAMPLE = "[[0, 0.5], [1, 0.5], [1, 1], [0, 1]]"
DURATION_PATTERN = re.compile(r"([\d.]+)\s*(s|sec|second|m|min|minute|h|hr|hour)s?", re.IGNORECASE)
SECONDS_BY_UNIT_INITIAL = {"s": 1, "m": 60, "h": 3600}
MAX_TIMEZONE_SUGGESTIONS = 5

type Polygon = tuple[tuple[float, float], ...]


def _validate_polygon(value: Any) -> Any:
    """Raise `ValueError` unless `value` has enough [x, y] vertices, all from 0 to 1."""
    try:
        vertices = np.array(value, float)
    except TypeError, ValueError:
        vertices = np.empty(0)
    if vertices.shape[1:] != (2,) or len(vertices) < MIN_VERTEX_COUNT:
        raise ValueError(
            f"a polygon needs at least {MIN_VERTEX_COUNT} [x, y] points, as in {POLYGON_EXAMPLE}"
        )
    outliers = vertices[~((vertices >= 0) & (vertices <= 1))]
    if len(outliers):
        raise ValueError(
            f"{outliers[0]:g} is not between 0 and 1. Coordinates are fractions of the frame, not "
            "pixels or percentages: divide x by the frame's width, and y by its height"
        )
    return value


def _require_area(polygon: Polygon) -> Polygon:
    if np.linalg.matrix_rank(np.subtract(polygon, polygon[0])) < 2:
        raise ValueError(f"the points lie on a line. Enclose an area, as in {POLYGON_EXAMPLE}")
    return polygon


def _normalize_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty. Give a value")
    return " ".join(text.split())


def _split_items(value: Any) -> list[str]:
    """Return the items of a list, or of a comma-separated text. At least one is required."""
    values = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in values):
        raise ValueError(f"expected a text or a list of texts, got {value}")
    items = [" ".join(item.split()) for text in values for item in re.split("[,;|]", text)]
    if not any(items):
        raise ValueError("it is empty. Give a value, or remove the key")
    return list(filter(None, items))


MaskPolygon = Annotated[tuple[tuple[float, float], ...], BeforeValidator(_validate_polygon)]
ZonePolygon = Annotated[MaskPolygon, AfterValidator(_require_area)]
Text = Annotated[str, AfterValidator(_normalize_text)]


class Rule(Settings):
    """Conditions that raise an event when all of them have held for `min_seconds`.

    Attributes:
        name: The label of its events.
        objects: Lowercase names of classes or categories, of which any one matches.
        zone: The name of the polygon that must contain the bottom center of the object's box.
        days: Weekdays, with 0 for Monday. An overnight range of `hours` starts on one of them.
        find: A text prompt, as for `--find`.
    """

    name: Text
    objects: tuple[str, ...] = ()
    zone: Text = ""
    hours: tuple[HourRange, ...] = ()
    days: frozenset[int] = frozenset()
    min_seconds: Annotated[float, Field(ge=0)] = 0
    find: Text = ""

    @property
    def has_schedule(self) -> bool:
        return bool(self.hours or self.days)

    @property
    def requires_object(self) -> bool:
        """Whether it matches tracked objects. With only `find`, it can match the whole frame."""
        return bool(self.objects or self.zone or not self.find)

    @field_validator("objects", mode="before")
    @classmethod
    def _parse_objects(cls, value: Any) -> list[str]:
        return [name.casefold() for name in _split_items(value)]

    @field_validator("hours", mode="before")
    @classmethod
    def _parse_hours(cls, value: Any) -> list[HourRange]:
        return [parse_hour_range(text) for text in _split_items(value)]

    @field_validator("days", mode="before")
    @classmethod
    def _parse_days(cls, value: Any) -> set[int]:
        return {day for text in _split_items(value) for day in parse_days(text)}

    @field_validator("min_seconds", mode="before")
    @classmethod
    def _convert_duration_unit(cls, value: Any) -> Any:
        match = DURATION_PATTERN.fullmatch(str(value).strip())
        return float(match[1]) * SECONDS_BY_UNIT_INITIAL[match[2][0].lower()] if match else value

    @field_validator("name", "zone", "find", mode="before")
    @classmethod
    def _unwrap_single_item(cls, value: Any) -> Any:
        if isinstance(value, list) and len(value) != 1:
            raise ValueError(f"expected one value, got {len(value)}. Write a rule for each")
        return value[0] if isinstance(value, list) else value


class CameraRules(Settings):
    """`timezone` is the one in which the camera's hours, days and usual times of day are read."""

    timezone: ZoneInfo | None = None
    zones: dict[Text, ZonePolygon] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()

    @field_validator("timezone", mode="before")
    @classmethod
    def _resolve_timezone(cls, value: Any) -> Any:
        return _find_timezone_name(value) if isinstance(value, str) else value

    @field_validator("zones", mode="before")
    @classmethod
    def _require_zone_names(cls, value: Any) -> Any:
        if value and not isinstance(value, dict):
            raise ValueError(f"give each zone a name, as in driveway: {POLYGON_EXAMPLE}")
        _require_unique_names(list(value or ()), "zone")
        return value or {}

    @field_validator("rules", mode="before")
    @classmethod
    def _convert_to_rule_list(cls, value: Any) -> Any:
        """Accept a single rule, and rules by name, as well as a list."""
        if isinstance(value, dict) and all(isinstance(item, dict) for item in value.values()):
            return [{"name": name} | rule for name, rule in value.items()]
        rules = value if isinstance(value, list | tuple) else [value]
        if value and not all(isinstance(rule, dict | Rule) for rule in rules):
            raise ValueError("write each rule as in: - {name: visitor, objects: [person]}")
        return rules if value else ()

    @field_validator("rules")
    @classmethod
    def _require_unique_rule_names(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        _require_unique_names([rule.name for rule in rules], "rule")
        return rules


def _require_unique_names(names: list[str], kind: str) -> None:
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise ValueError(f"{count} {kind}s are named {name!r}. Give each a distinct name")


def _find_timezone_name(text: str) -> str:
    """Return the IANA name that `text` spells, in any letter case and with spaces for `_`."""
    names = {name.casefold(): name for name in sorted(available_timezones())}
    key = "_".join(text.casefold().split())
    if key in names:
        return names[key]
    similar = [name for name in names if name.rpartition("/")[2] == key.rpartition("/")[2]]
    similar = similar or get_close_matches(key, names, MAX_TIMEZONE_SUGGESTIONS)
    examples = [names[name] for name in similar] or ["Europe/Berlin", "America/New_York", "UTC"]
    raise ValueError(
        f"unknown time zone {text!r}. Valid names are those of the IANA database, such as "
        f"{', '.join(examples)}. `timedatectl list-timezones` prints them all"
    )

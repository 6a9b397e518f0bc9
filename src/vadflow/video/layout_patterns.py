"""The notation in which a recorder's layout is declared, and matching a path against it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from functools import cached_property

from vadflow.video.filename_timestamps import (
    CLOCK_CHANGE,
    TIME_REGEX,
    is_plausible_date,
    parse_time_match,
)

CENTURY_START_YEAR = 2000
REGEX_BY_PLACEHOLDER = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>\d\d)",
    "%d": r"(?P<day>\d\d)",
    "%F": r"(?P<year>20\d\d)[-_./]?(?P<month>\d\d)[-_./]?(?P<day>\d\d)",
    "%H": r"(?P<hour>\d\d)",
    "%M": r"(?P<minute>\d\d)",
    "%S": r"(?P<second>\d\d)",
    "%X": f"(?xi:{TIME_REGEX})",  # A time in any notation, with its zone if it has one.
    "%s": r"(?P<unix_time>\d{10})",
    "%E": r"(?P<end_hour>\d\d)\.?(?P<end_minute>\d\d)\.?(?P<end_second>\d\d)",
    "%N": r"(?P<camera>[^/]+?)",
    "%D": r"(?P<camera>(?![-_.\d]+/)[^/]+)",  # A directory whose name is not a date or a number.
}

type Fields = Mapping[str, str | None]


@dataclass(frozen=True)
class Layout:
    """How one recorder names its files.

    `pattern` is a regex for the last components of a path, in which the extension is optional. It
    may contain the keys of `REGEX_BY_PLACEHOLDER`, and these named groups:

    - `camera`, which `camera_aliases` translates and `camera_format` formats
    - `channel`, which is appended to the camera's name
    - `substream` or `preview`, which matches only in the path of a low-resolution copy

    `main_globs` locate the main stream's files for a substream, relative to its directory. They
    take `strftime` directives and `{camera}`, and wildcards in the last component.
    `recordings_directory` locates the footage of a preview in the same way. `segment_seconds` is
    the usual length of a file whose name has no end time.
    """

    recorder: str
    pattern: str
    is_utc: bool = False
    camera_format: str = "{}"
    camera_aliases: Mapping[str, str] = field(default_factory=dict)
    main_globs: tuple[str, ...] = ()
    recordings_directory: str = ""
    segment_seconds: int = 0
    sidecar_suffixes: tuple[str, ...] = ()
    sidecar_directories: tuple[str, ...] = ()

    @cached_property
    def regex(self) -> re.Pattern[str]:
        pattern = re.sub(r"%\w", lambda match: REGEX_BY_PLACEHOLDER[match[0]], self.pattern)
        return re.compile(rf"/(?:{pattern})(?:\.\w+)?$", re.ASCII)

    @property
    def has_time(self) -> bool:
        """Whether the recorder writes the start time into the path."""
        return not self.regex.groupindex.keys().isdisjoint({"hour", "unix_time"})

    def match_path(self, path: str) -> LayoutMatch | None:
        """Return what the POSIX path `path` states, or None if it does not have this layout."""
        match = self.regex.search(f"/{path}")
        if match is None:
            return None
        fields = match.groupdict()
        start = self._parse_start(match) if self.has_time else None
        return LayoutMatch(
            layout=self,
            camera=self._format_camera_name(fields),
            start=start,
            end=start and start + self._parse_duration(fields, start),
            is_substream=bool(fields.get("substream")),
            is_preview=bool(fields.get("preview")),
        )

    def _parse_start(self, match: re.Match[str]) -> datetime | None:
        try:
            start = _build_datetime(match)
        except ValueError:
            return None
        if not is_plausible_date(start.date()):
            return None
        return start.replace(tzinfo=UTC) if self.is_utc else start

    def _parse_duration(self, fields: Fields, start: datetime) -> timedelta:
        if not fields.get("end_hour"):
            return timedelta(seconds=self.segment_seconds)
        hours, minutes, seconds = _get_integers(fields, "end_hour", "end_minute", "end_second")
        duration = timedelta(
            hours=hours - start.hour, minutes=minutes - start.minute, seconds=seconds - start.second
        )
        if -CLOCK_CHANGE < duration < timedelta():
            return duration + CLOCK_CHANGE
        return duration % timedelta(days=1)

    def _format_camera_name(self, fields: Fields) -> str:
        camera = fields.get("camera") or ""
        name = camera and self.camera_format.format(self.camera_aliases.get(camera, camera))
        return f"{name} {fields.get('channel') or ''}".strip()


@dataclass(frozen=True)
class LayoutMatch:
    """What a path states about its file. `start` and `end` are None without a valid time."""

    layout: Layout
    camera: str
    start: datetime | None
    end: datetime | None
    is_substream: bool
    is_preview: bool


def _build_datetime(match: re.Match[str]) -> datetime:
    """Return the time in the groups of `match`. Raise `ValueError` if a field is out of range."""
    fields = match.groupdict()
    if "unix_time" in fields:
        return datetime.fromtimestamp(int(fields["unix_time"]), UTC)
    year, month, day = _get_integers(fields, "year", "month", "day")
    if len(fields["year"]) == len("yy"):
        year += CENTURY_START_YEAR
    if "compact_time" not in fields:
        hour, minute, second = _get_integers(fields, "hour", "minute", "second")
        time_of_day: time | None = time(hour, minute, second)
    else:
        time_of_day = parse_time_match(match)
    if time_of_day is None:
        raise ValueError(f"{match[0]} has no valid time of day")
    return datetime.combine(datetime(year, month, day), time_of_day)


def _get_integers(fields: Fields, *names: str) -> list[int]:
    return [int(fields.get(name) or 0) for name in names]

"""Parsing the dates and times in paths that follow no known recorder's layout."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from pathlib import Path

from vadflow.core.names import strip_video_suffix

MIN_DATE = date(2001, 1, 2)  # Earlier dates come from clocks that were never set.
MAX_DATE = date.today() + timedelta(days=2 * 365)  # Later dates are serial numbers.
MIN_UNIX_TIME = 1_262_304_000  # 2010-01-01. Smaller ten-digit numbers are mostly counters.
MAX_RANGE_DURATION = timedelta(days=1)  # Between a start and an end in the same name.
CLOCK_CHANGE = timedelta(hours=1)  # Clocks go back by this much when daylight saving time ends.
CLOCK_CHANGE_HOURS = frozenset({23, 0, 1, 2, 3})  # The local hours that some country repeats.
MAX_UTC_OFFSET_HOURS = 14
# Up to this year, YYYYMMDDhhmm is also a valid YYMMDDhhmmss.
MAX_AMBIGUOUS_YEAR = 2012
MAX_DATE_DIRECTORY_DEPTH = 4  # A date directory is at most this many levels above its files.
MAX_DATE_DIRECTORY_PARTS = 3  # As in YYYY/MM/DD.

# The date is year-first, or year-last with an unknown order of day and month.
DATE_REGEX = r"""(?<!\d)(?:
    (?P<year>20\d\d)(?:
        (?P<date_separator>[-_.])(?P<month>\d\d?)(?P=date_separator)(?P<day>\d\d?)(?!\d)
      | _?(?P<month_day>\d{4}))
  | (?P<first_number>\d\d?)(?P<year_last_separator>[-_.])
    (?P<second_number>\d\d?)(?P=year_last_separator)(?P<trailing_year>20\d\d)(?!\d))"""
# The time is 14.00.10, 14h00m10s or 140010, with an optional am or pm and UTC offset.
TIME_REGEX = r"""(?:
    (?P<hour>\d\d?)(?:
        (?P<time_separator>[-_.:])(?P<minute>\d\d)(?:(?P=time_separator)(?P<second>\d\d))?
      | h(?P<hms_minute>\d\d)(?:m(?:(?P<hms_second>\d\d)s?)?)?)
  | (?P<compact_time>\d{6}(?=(?:\d{3})?(?!\d))|\d{4})(?:\d{3})?)(?!\d)
    (?:\.\d+(?=[+z]))?
    (?:\s?(?P<meridiem>[ap])m(?![a-z]))?
    (?P<zone>(?:z|[\s_]?(?:utc|gmt)(?![+-]\d))(?![a-z])
      | (?P<zone_name>[\s_]?(?:utc|gmt))?(?P<offset_sign>[+-])
        (?P<offset_hours>[01]\d|(?(zone_name)\d|(?!)))
        (?:[:_.]?(?P<offset_minutes>00|30|45))?(?!\d))?"""
REGEX_FLAGS = re.VERBOSE | re.IGNORECASE | re.ASCII

DATE_PATTERN = re.compile(DATE_REGEX, REGEX_FLAGS)
TIME_PATTERN = re.compile(rf"(?<![a-z\d.]){TIME_REGEX}", REGEX_FLAGS)
DATETIME_PATTERN = re.compile(
    rf"{DATE_REGEX}(?P<delimiter>\sat\s|[-_.,\st@]{{0,3}}){TIME_REGEX}", REGEX_FLAGS
)
UNIX_TIME_PATTERN = re.compile(r"(?<![a-z\d])([12]\d{9})(?:\d{3}|\.\d+)?(?![a-z\d])", REGEX_FLAGS)
SERIAL_PREFIX_PATTERN = re.compile(r"(?<![a-z])(?:sn|serial|imei|id)[-_\s\#]?$", REGEX_FLAGS)
# Digits directly after a letter belong to an identifier, except after these recorder prefixes.
IDENTIFIER_PREFIX_PATTERN = re.compile(
    r"(?<!vid)(?<!video)(?<!rec)(?<!file)(?<=[a-z])$", REGEX_FLAGS
)
RANGE_DELIMITER_PATTERN = re.compile(r"[-_~\s]*(?:to|[a-z]{1,2}[sd]?t)?[-_~\s]*", REGEX_FLAGS)
FOUR_NUMBERS_PATTERN = re.compile(r"\d\d?([-_.:])\d\d\1\d\d\1\d\d(?!\d)")
DATE_DIRECTORY_PATTERN = re.compile(
    r"(?:^|/)(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?:[AP]M)?(?=/|$)", re.ASCII
)

# A regex match, and every timestamp that it could denote.
type TimestampMatch = tuple[re.Match[str], list[datetime]]


def parse_filename_timestamp(path: Path) -> datetime | None:
    """Return the start time encoded in `path`, or None if it is absent or ambiguous.

    The result is timezone-aware only if the name has a UTC offset or a Unix time.
    """
    stem = strip_video_suffix(path.name)
    if matches := _find_full_timestamps(stem):
        return _select_start_time(stem, matches)

    directories = path.parts[-MAX_DATE_DIRECTORY_DEPTH - MAX_DATE_DIRECTORY_PARTS : -1]
    directory_date, subdirectories = _find_date_directory(directories)
    if directory_date is None or parse_filename_dates(path):
        return None
    time_of_day = _parse_time_below_date_directory(subdirectories, stem)
    return None if time_of_day is None else datetime.combine(directory_date, time_of_day)


def find_timestamp_span(path: Path) -> tuple[int, int] | None:
    """Return the start and end index of the first timestamp in the file name, if it has one."""
    stem = strip_video_suffix(path.name)
    if matches := _find_full_timestamps(stem):
        return matches[0][0].span()
    time_match = TIME_PATTERN.search(stem)
    return time_match.span() if time_match and parse_filename_timestamp(path) else None


def parse_filename_dates(path: Path) -> list[date]:
    """Return every date that the file name could denote, ignoring the directories."""
    matches = DATE_PATTERN.finditer(path.name)
    return [candidate for match in matches for candidate in _parse_date_match(match)]


def is_plausible_date(value: date) -> bool:
    return MIN_DATE <= value <= MAX_DATE


def _find_full_timestamps(stem: str) -> list[TimestampMatch]:
    """Return the matches of a date with a time or, if there are none, of a Unix time."""
    matches = _find_timestamp_matches(stem, DATETIME_PATTERN, _parse_datetime_match)
    return matches or _find_timestamp_matches(stem, UNIX_TIME_PATTERN, _parse_unix_time_match)


def _find_timestamp_matches(
    stem: str, pattern: re.Pattern[str], parse_match: Callable[[re.Match[str]], list[datetime]]
) -> list[TimestampMatch]:
    """Return the matches of `pattern` for which `parse_match` finds at least one timestamp."""
    matches = [(match, parse_match(match)) for match in pattern.finditer(stem)]
    return [(match, timestamps) for match, timestamps in matches if timestamps]


def _select_start_time(stem: str, matches: list[TimestampMatch]) -> datetime | None:
    """Return the only timestamp or the start of a range. Any other combination is ambiguous."""
    start_match, start_candidates = matches[0]
    end_match, end_candidates = matches[-1]
    if len(matches) > 2 or len(start_candidates) > 1:
        return None
    start = start_candidates[0]
    end = end_candidates[0]
    if start.tzinfo and end.tzinfo:
        duration = end - start
    else:
        duration = end.replace(tzinfo=None) - start.replace(tzinfo=None)
    if not duration:
        return start
    if duration < timedelta() and start.hour in CLOCK_CHANGE_HOURS:
        duration += CLOCK_CHANGE
    is_range = RANGE_DELIMITER_PATTERN.fullmatch(stem, start_match.end(), end_match.start())
    return start if is_range and timedelta() < duration <= MAX_RANGE_DURATION else None


def _parse_datetime_match(match: re.Match[str]) -> list[datetime]:
    """Return the timestamps that a match of `DATETIME_PATTERN` could denote.

    There are none if it is not a timestamp, and two if its day and month are interchangeable.
    """
    if _is_false_datetime_match(match):
        return []
    time_of_day = parse_time_match(match, is_iso_format=match["delimiter"].upper() == "T")
    if time_of_day is None:
        return []
    dates = _parse_date_match(match)
    return [datetime.combine(candidate, time_of_day) for candidate in dates]


def _is_false_datetime_match(match: re.Match[str]) -> bool:
    """Return whether a match of `DATETIME_PATTERN` may be an identifier or another format."""
    prefix = match.string[: match.start()]
    if SERIAL_PREFIX_PATTERN.search(prefix):
        return True
    compact_time = match["compact_time"] or ""
    has_four_digit_time = len(compact_time) == 4
    if match["delimiter"]:
        # After a delimiter, 00nn is more likely a counter than a time.
        return has_four_digit_time and compact_time.startswith("00")
    if has_four_digit_time and int(match["year"]) <= MAX_AMBIGUOUS_YEAR:
        return True
    return bool(IDENTIFIER_PREFIX_PATTERN.search(prefix))


def _parse_date_match(match: re.Match[str]) -> list[date]:
    """Return the plausible dates of a match of `DATE_REGEX`, month-first before day-first."""
    month_day = match["month_day"]
    if month_day:
        orderings = [(match["year"], month_day[:2], month_day[2:])]
    elif match["year"]:
        orderings = [(match["year"], match["month"], match["day"])]
    else:
        year, first, second = match.group("trailing_year", "first_number", "second_number")
        orderings = [(year, first, second), (year, second, first)]
    dates = [_build_plausible_date(*ordering) for ordering in orderings]
    return list(dict.fromkeys(filter(None, dates)))


def _build_plausible_date(year: str, month: str, day: str) -> date | None:
    try:
        value = date(int(year), int(month), int(day))
    except ValueError:
        return None
    return value if is_plausible_date(value) else None


def parse_time_match(match: re.Match[str], is_iso_format: bool = False) -> time | None:
    """Return the time of day of a match of `TIME_REGEX`, or None if a field is out of range."""
    compact_time = match["compact_time"] or ""
    hour = int(match["hour"] or compact_time[:2])
    minute = int(match["minute"] or match["hms_minute"] or compact_time[2:4])
    second = int(match["second"] or match["hms_second"] or compact_time[4:] or 0)
    if match["meridiem"] and hour <= 12:
        hour %= 12
        if match["meridiem"].lower() == "p":
            hour += 12
    if not _is_valid_time(hour, minute, second):
        return None
    return time(hour, minute, second, tzinfo=_parse_timezone(match, is_iso_format))


def _is_valid_time(hour: int, minute: int, second: int) -> bool:
    return hour < 24 and minute < 60 and second < 60


def _parse_timezone(match: re.Match[str], is_iso_format: bool) -> timezone | None:
    """Return the UTC offset of a match of `TIME_REGEX`, or None if it is absent or ambiguous."""
    sign = match["offset_sign"]
    if not sign:
        return UTC if match["zone"] else None
    # A dash followed by digits is more often a counter or an end time than a negative offset.
    is_compact_offset = match["time_separator"] in (".", ":") and len(match["zone"]) == len("-hhmm")
    has_offset_format = match["offset_minutes"] and (is_iso_format or is_compact_offset)
    if not (match["zone_name"] or sign == "+" or has_offset_format):
        return None
    hours = int(match["offset_hours"])
    if hours > MAX_UTC_OFFSET_HOURS:
        return None
    offset = timedelta(hours=hours, minutes=int(match["offset_minutes"] or 0))
    return timezone(offset if sign == "+" else -offset)


def _parse_unix_time_match(match: re.Match[str]) -> list[datetime]:
    """Return the timestamp of a match of `UNIX_TIME_PATTERN`, or an empty list if implausible."""
    seconds = int(match[1])
    if seconds < MIN_UNIX_TIME or SERIAL_PREFIX_PATTERN.search(match.string[: match.start()]):
        return []
    timestamp = datetime.fromtimestamp(seconds, UTC)
    return [timestamp] if is_plausible_date(timestamp.date()) else []


@lru_cache(1024)
def _find_date_directory(directories: tuple[str, ...]) -> tuple[date | None, str]:
    """Return the innermost date in `directories`, and the subdirectories below it as "a/b/"."""
    path = "/".join(directories) + "/"
    for match in reversed(list(DATE_DIRECTORY_PATTERN.finditer(path))):
        subdirectories = path[match.end() + 1 :]
        if subdirectories.count("/") < MAX_DATE_DIRECTORY_DEPTH:
            return _build_plausible_date(*match.groups()), subdirectories
    return None, ""


def _parse_time_below_date_directory(subdirectories: str, stem: str) -> time | None:
    """Return the time of day in the part of a path that follows its date directory."""
    match = TIME_PATTERN.search(stem)
    if match and _is_unambiguous_time_match(match, subdirectories):
        return parse_time_match(match)
    return None


def _is_unambiguous_time_match(match: re.Match[str], subdirectories: str) -> bool:
    """Return whether a match of `TIME_PATTERN` in a file name can only be a time of day."""
    stem = match.string
    compact_time = match["compact_time"]
    if compact_time:
        # After other text, or with leading zeros, the digits may be a counter.
        return len(compact_time) == 6 and match.start() == 0 and not compact_time.startswith("00")
    # Of four numbers, either the first or the last may be the camera number.
    if FOUR_NUMBERS_PATTERN.match(stem, match.start()):
        return False
    if match["second"] or match["hms_minute"]:
        return True
    # Two numbers may be minutes and seconds, unless they directly follow the date directory.
    return match[0] == stem and not subdirectories and match["time_separator"] != "."

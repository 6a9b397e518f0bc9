"""Parsing a rule's `hours` and `days`, and testing wall-clock times against them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import SECONDS_PER_HOUR, Array

SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR
DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday".split()
DAYS_BY_GROUP = {
    "weekday": range(5),
    "workday": range(5),
    "weekend": range(5, 7),
    "daily": range(7),
    "all": range(7),
}
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday.
MIN_DAY_PREFIX_LENGTH = 2
RANGE_SEPARATOR_PATTERN = re.compile(
    r"\s*(?:[-\u2010-\u2015\u2212~]+|\b(?:to|until|till|through)\b)\s*"
)
TIME_PATTERN = re.compile(
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?"
    r"\s*(?:h|(?P<meridiem>[ap])\.?(?:m\.?)?)?"
)
TIMES_BY_WORD = {"midnight": "12am", "noon": "12pm"}
HOURS_EXAMPLE = 'Write a range such as "22:00-06:00" or "10pm-6am"'


class HourRange(NamedTuple):
    """[`start`, `end`) in seconds from a day's midnight. Overnight, `end` exceeds a day."""

    start: int
    end: int


class _TimeOfDay(NamedTuple):
    """`needs_meridiem` is true if the text is also valid on a 12-hour clock, as in "5:30"."""

    seconds: int
    has_meridiem: bool
    needs_meridiem: bool


def parse_hour_range(text: str) -> HourRange:
    """Parse a range such as "22:00-06:00". Raise `ValueError` if it is invalid or ambiguous."""
    parts = RANGE_SEPARATOR_PATTERN.split(text.casefold().strip().removeprefix("from "))
    if len(parts) != 2 or not all(parts):
        raise ValueError(f"{text!r} is not a range of times. {HOURS_EXAMPLE}")
    start, end = map(_parse_time_of_day, parts)
    is_mixed = any(a.has_meridiem and b.needs_meridiem for a, b in [(start, end), (end, start)])
    is_reversed = start.needs_meridiem and end.needs_meridiem and end.seconds < start.seconds
    if is_mixed or is_reversed:
        raise ValueError(
            f'{text!r} is ambiguous. Write am or pm after both times, or use "HH:MM-HH:MM"'
        )
    start_seconds = start.seconds % SECONDS_PER_DAY
    # An end of 23:59 is how many recorders spell midnight.
    end_seconds = SECONDS_PER_DAY if end.seconds >= SECONDS_PER_DAY - 60 else end.seconds
    if 0 < start_seconds == end_seconds:
        raise ValueError(f"{text!r} starts when it ends. Omit hours to match the whole day")
    is_overnight = end_seconds <= start_seconds
    return HourRange(start_seconds, end_seconds + (SECONDS_PER_DAY if is_overnight else 0))


def parse_days(text: str) -> set[int]:
    """Return the days in a text such as "mon-fri" or "Sat Sun", with 0 for Monday."""
    normalized = RANGE_SEPARATOR_PATTERN.sub("-", text.casefold()).replace("every day", "daily")
    days: set[int] = set()
    for word in re.findall(r"[^\s/&+]+", normalized.replace(" and ", " ")):
        group = DAYS_BY_GROUP.get(word.removesuffix("s"))
        first_name, separator, last_name = word.partition("-")
        if group:
            days.update(group)
        else:
            first = _parse_day(first_name)
            day_count = (_parse_day(last_name) - first) % 7 + 1 if separator else 1
            days.update((first + index) % 7 for index in range(day_count))
    return days


def compute_schedule_mask(
    wall_clock_times: Array, hours: Sequence[HourRange], days: Collection[int]
) -> Array:
    """Return which times lie in `hours` on `days`. Either matches every time if it is empty.

    An overnight range belongs to the day on which it starts.
    """
    mask = np.zeros(len(wall_clock_times), bool)
    for start, end in hours or [HourRange(0, SECONDS_PER_DAY)]:
        day_numbers, elapsed_seconds = np.divmod(wall_clock_times - start, SECONDS_PER_DAY)
        is_on_day = np.isin((day_numbers + EPOCH_WEEKDAY) % 7, list(days or range(7)))
        mask |= is_on_day & (elapsed_seconds < end - start)
    return mask


def _parse_time_of_day(text: str) -> _TimeOfDay:
    match = TIME_PATTERN.fullmatch(TIMES_BY_WORD.get(text, text))
    error = ValueError(f"{text!r} is not a time of day. {HOURS_EXAMPLE}")
    if not match:
        raise error
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    meridiem, is_12_hour = match["meridiem"], 1 <= hour <= 12
    if meridiem and not is_12_hour:
        raise error
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    seconds = hour * SECONDS_PER_HOUR + minute * 60 + second
    if seconds > SECONDS_PER_DAY:
        raise error
    needs_meridiem = is_12_hour and not (meridiem or text.startswith("0"))
    return _TimeOfDay(seconds, bool(meridiem) and text not in TIMES_BY_WORD, needs_meridiem)


def _parse_day(word: str) -> int:
    prefix = word.removesuffix(".").removesuffix("s")
    for index, name in enumerate(DAY_NAMES):
        if len(prefix) >= MIN_DAY_PREFIX_LENGTH and name.startswith(prefix):
            return index
    abbreviations = ", ".join(name[:3] for name in DAY_NAMES)
    raise ValueError(
        f"unknown day {word!r}. Valid days: {abbreviations}, weekdays, weekend, "
        "or a range such as mon-fri"
    )

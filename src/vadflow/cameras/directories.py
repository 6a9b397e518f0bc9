"""Classifying directory and file names: times, event classes, generic words, or a camera's name."""

import re
from collections.abc import Sequence

# A year with an optional month, day and time, a date that ends in its year, or a Unix time.
DATE_PATTERN = re.compile(
    r"""(?<!\d)(?:
        1\d{9}(?:\d{3})?
      | \d\d?[-_.]\d\d?[-_.]20\d\d(?:[-_. T]\d\d){0,3}
      | 20\d\d(?:[-_. T:]?\d\d?){0,5}
      | \d\d-\d\d-\d\d
    )(?:[AP]M|Z)?(?!\d)""",
    re.VERBOSE,
)
TWO_DIGITS_PATTERN = re.compile(r"\d\d")
WORD_PATTERN = re.compile(r"[^\W\d_]+")
MIN_SERIAL_NUMBER_DIGITS = 4

# What a clip shows. Collections are sorted by these, and hold clips of many cameras.
CLASS_WORDS = frozenset(
    "abnormal abuse accident anomalies anomalous anomaly arrest arson assault burglary caraccident "
    "crash crime explosion fall falling fight fighting fire incident intrusion loitering negative "
    "nofight nonfight nonviolence normal ordinary positive riot roadaccident robbery shooting "
    "shoplifting smoke stealing theft vandalism violence".split()
)
GENERIC_WORDS = CLASS_WORDS | frozenset(
    # Storage, and the fixed directories of recorders.
    "alarm alert archive avi backup cameras cctv clip continuous copy data dataset dav dcim disk "
    "download event export file folder footage frame input main manual media misc mkv motion movie "
    "mp other output raw rec recentclip record recorded recording saved savedclip segment "
    "sentryclip storage stream surveillance temp tmp upload vid video "
    # Dataset splits and review states.
    "dev eval false quiet real reviewed sample split test testing train training true val "
    "validation "
    # Periods.
    "afternoon am current day evening hour last latest month morning new night old pm previous "
    "this today tonight week weekend year yesterday "
    "mon monday tue tuesday wed wednesday thu thursday fri friday sat saturday sun sunday "
    "jan january feb february mar march apr april may jun june jul july aug august sep september "
    "oct october nov november dec december".split()
)


def remove_times(directories: Sequence[str]) -> list[str]:
    """Return a path's `directories` without dates, hours and event numbers, which leave ""."""
    has_two_digits = [bool(TWO_DIGITS_PATTERN.fullmatch(name)) for name in ("", *directories, "")]
    names, is_below_date = [], False
    for index, name in enumerate(directories):
        remainder, date_count = DATE_PATTERN.subn("", name)
        if name.isdecimal():
            is_split_date = has_two_digits[index + 1] and (
                has_two_digits[index] or has_two_digits[index + 2]
            )
            if is_below_date or is_split_date or len(name) >= MIN_SERIAL_NUMBER_DIGITS:
                remainder = ""
        is_below_date = is_below_date or date_count > 0
        names.append(remainder.strip("-_. ") if date_count else remainder)
    return names


def select_camera_directories(directories: Sequence[str]) -> tuple[str, ...]:
    """Return those of the `remove_times` results that may be named after a camera or its site."""
    return tuple(name for name in directories if name and not is_generic_name(name))


def is_generic_name(name: str) -> bool:
    """Return whether `name` has only generic words, as `quiet-week` and `Backup 2` do."""
    words = WORD_PATTERN.findall(name.casefold())
    if not words:
        return False
    return _is_listed("".join(words), GENERIC_WORDS) or all(
        _is_listed(word, GENERIC_WORDS) for word in words
    )


def has_class_word(name: str) -> bool:
    return any(_is_listed(word, CLASS_WORDS) for word in WORD_PATTERN.findall(name.casefold()))


def _is_listed(word: str, words: frozenset[str]) -> bool:
    return word in words or word.removesuffix("s") in words

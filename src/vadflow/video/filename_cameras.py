"""Parsing a camera's name from a file name that follows no known recorder's layout."""

import re
from pathlib import Path

from vadflow.core.names import strip_video_suffix
from vadflow.video.filename_timestamps import find_timestamp_span

# The lookahead rejects the start of a date, as in cam_03-11-2026.
CHANNEL_REGEX = (
    r"(?<![a-z])(?:ch|chn|channel|cam|camera)[-_ ]?\d{1,3}(?!\d|[-_.]\d\d?[-_.]20\d\d(?!\d))"
)
CHANNEL_PATTERN = re.compile(CHANNEL_REGEX, re.IGNORECASE)
WORD_PATTERN = re.compile(rf"(?P<channel>{CHANNEL_REGEX})|[^-_.,@#()\[\]\s]+", re.IGNORECASE)
# Words for a kind of file or a trigger, and counters. None of them distinguishes cameras.
GENERIC_WORD_PATTERN = re.compile(
    r"""(?:alarm|alert|backup|cam|camera|capture|ch|channel|chunk|clip|dji|event|export|file
         | footage|img|mdalarm|motion|mov|movie|out|output|part|pxl|rec|record|recording|screen
         | screencast|seg|segment|stream|temp|tmp|untitled|vid|video|whatsapp)\d*
      | 0\d\d | \d{4,}""",
    re.IGNORECASE | re.VERBOSE,
)


def parse_filename_camera(path: Path) -> str:
    """Return the name before the timestamp and any channel after it, or "" if there is neither.

    Without a timestamp, only a channel such as `cam2` counts, since other text may be a title.
    """
    stem = strip_video_suffix(path.name)
    span = find_timestamp_span(path)
    prefix, remainder = (stem[: span[0]], stem[span[1] :]) if span else ("", stem)
    channel = CHANNEL_PATTERN.search(remainder)
    return f"{_strip_generic_words(prefix)} {channel[0] if channel else ''}".strip()


def _strip_generic_words(prefix: str) -> str:
    """Return `prefix` without leading and trailing generic words, or "" if a number remains."""
    words = [
        word
        for word in WORD_PATTERN.finditer(prefix)
        if word["channel"] or not GENERIC_WORD_PATTERN.fullmatch(word[0])
    ]
    name = prefix[words[0].start() : words[-1].end()] if words else ""
    return "" if name.isdecimal() else name

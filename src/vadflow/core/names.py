"""Shared labels and file names, and spelling-tolerant matching of labels and video names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from vadflow.core.errors import VadflowError, format_truncated_list

NORMAL_LABEL = "normal"
ANOMALY_LABEL = "anomaly"

# The contents of an output directory.
EVENTS_FILENAME = "events.csv"
REPORT_FILENAME = "report.html"
SCORES_FILENAME = "scores.parquet"
VERDICTS_FILENAME = "verdicts.csv"
HISTORY_FILENAME = "history.sqlite"
REPORT_FILES_DIRECTORY = "report_files"
EVENT_MEDIA_DIRECTORY = "kept"

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dav .f4v .flv .h264 .h265 .hevc .m2t .m2ts .m2v .m4s .m4v "
    ".mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ps .ts .vob .webm .wmv .y4m".split()
)
IMAGE_SUFFIXES = frozenset(".bmp .jpeg .jpg .png .tif .tiff .webp".split())


def strip_video_suffix(name: str) -> str:
    """Return `name` without its video extension. Other dots, as in XD-Violence's names, stay."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and f".{suffix.lower()}" in VIDEO_SUFFIXES else name


def get_lowercase_suffix(name: str) -> str:
    """Return the extension of `name` with its dot, or an empty string if it has none."""
    _, dot, suffix = name.rpartition(".")
    return dot and f".{suffix.lower()}"


def has_video_suffix(name: str) -> bool:
    return get_lowercase_suffix(name) in VIDEO_SUFFIXES


def is_video_file(path: Path) -> bool:
    """Return whether `path` has a video extension and is not a report's preview clip."""
    return path.suffix.lower() in VIDEO_SUFFIXES and path.parent.name != REPORT_FILES_DIRECTORY


def normalize_label(text: str) -> str:
    """Return `text` as lowercase words separated by single spaces, without a trailing period."""
    text = re.sub(r"[_\x00-\x1f\u200b\ufeff]", " ", unicodedata.normalize("NFKC", text))
    return " ".join(text.lower().split()).rstrip(". ")


def compute_label_key(label: str) -> str:
    """Return a comparison key that is equal for `road accident` and `RoadAccidents`."""
    return re.sub(r"[\s_-]", "", label.lower()).removesuffix("s")


def _split_normalized_path(name: str) -> tuple[str, ...]:
    """Return the case-folded path components of `name`, without its video extension."""
    text = unicodedata.normalize("NFC", strip_video_suffix(name)).casefold().replace("\\", "/")
    return tuple(part for part in text.split("/") if part not in ("", "."))


def normalize_stem(name: str) -> str:
    """Return the last component of a video name, in the form that `VideoNameResolver` compares."""
    return "".join(_split_normalized_path(name)[-1:])


class VideoNameResolver:
    """Looks up video names, ignoring case, slash direction, extension and leading directories."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)

    @cached_property
    def _names_by_trailing_parts(self) -> dict[tuple[str, ...], list[str]]:
        names_by_trailing_parts = defaultdict(list)
        for name in self._names:
            parts = _split_normalized_path(name)
            for start in range(len(parts)):
                names_by_trailing_parts[parts[start:]].append(name)
        return names_by_trailing_parts

    def resolve_name(self, name: str, location: str) -> str | None:
        """Return the known name that is a path suffix of `name`, or that ends in `name`.

        Return None if there is none. If there are several, raise a `VadflowError` whose message
        begins with `location`.
        """
        if name in self._names:
            return name
        parts = _split_normalized_path(name)
        for start in range(len(parts)):
            candidates = self._names_by_trailing_parts.get(parts[start:], [])
            matches = [
                candidate
                for candidate in candidates
                if _split_normalized_path(candidate) == parts[start:]
            ]
            # A longer known name may match only if no directory of `name` was discarded.
            if not matches and start == 0:
                matches = candidates
            if matches:
                return _select_unique_match(name, matches, location)
        return None


def _select_unique_match(name: str, matches: list[str], location: str) -> str:
    """Return the only match, using the extension of `name` to break a tie."""
    if len(matches) > 1:
        extension = name[len(strip_video_suffix(name)) :].lower()
        same_extension = [match for match in matches if match.lower().endswith(extension)]
        if same_extension:
            matches = same_extension
    if len(matches) > 1:
        raise VadflowError(
            f"{location}: {name} could be {format_truncated_list(matches)}. Give its full path."
        )
    return matches[0]

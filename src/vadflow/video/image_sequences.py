"""Deciding which of a directory's images are the frames of one video."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

MIN_SEQUENCE_LENGTH = 10
MIN_CONSECUTIVE_FRACTION = 0.9
NUMBER_PATTERN = re.compile(r"\d+")
NUMBERED_STEM_PATTERN = re.compile(r"(?P<prefix>.*?)(?P<number>\d+)\D*")
# Marks an image that was computed from a frame, such as ZoneMinder's 00041-analyse.jpg.
DERIVED_NAME_PATTERN = re.compile(r"analy[sz]|mask|thumb")


def select_sequence_frames(image_paths: Collection[Path]) -> set[Path]:
    """Return the consecutively numbered frames among one directory's `image_paths`.

    Snapshots and other versions of a frame are omitted. The result is empty if there are too few
    frames, or if at least as many images are unrelated to them.
    """
    frame_paths: set[Path] = set()
    frame_keys: set[tuple[str, int] | None] = set()
    templates: set[str] = set()
    for template, paths in _group_by_name_template(image_paths):
        keys = set(map(_parse_frame_key, paths))
        is_derived = bool(frame_paths and DERIVED_NAME_PATTERN.search(template))
        is_sequence = template in templates or (not is_derived and _is_consecutive(keys))
        if is_sequence and frame_keys.isdisjoint(keys):
            frame_paths.update(paths)
            frame_keys |= keys
            templates.add(template)
    unrelated_count = sum(
        _parse_frame_key(path) not in frame_keys
        and not DERIVED_NAME_PATTERN.search(path.stem.lower())
        for path in image_paths
        if path not in frame_paths
    )
    return frame_paths if unrelated_count < len(frame_paths) else set()


def _group_by_name_template(image_paths: Collection[Path]) -> list[tuple[str, list[Path]]]:
    """Group the names that differ only in numbers. Return each stem's template and its paths.

    The groups that are most likely to be the frames come first.
    """
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in image_paths:
        groups[NUMBER_PATTERN.sub("#", path.stem.lower()), path.suffix.lower()].append(path)

    def get_sort_key(key: tuple[str, str]) -> tuple[object, ...]:
        template, _ = key
        return bool(DERIVED_NAME_PATTERN.search(template)), -len(groups[key]), len(template), key

    return [(key[0], groups[key]) for key in sorted(groups, key=get_sort_key)]


def _parse_frame_key(path: Path) -> tuple[str, int] | None:
    """Return the last number in the name of `path` with the text before it, or None."""
    match = NUMBERED_STEM_PATTERN.fullmatch(path.stem)
    return (match["prefix"], int(match["number"])) if match else None


def _is_consecutive(frame_keys: set[tuple[str, int] | None]) -> bool:
    """Return whether there are enough frames, and nearly all have a successor."""
    successor_count = sum((key[0], key[1] + 1) in frame_keys for key in frame_keys if key)
    min_count = MIN_CONSECUTIVE_FRACTION * len(frame_keys)
    return len(frame_keys) >= MIN_SEQUENCE_LENGTH and successor_count + 1 >= min_count

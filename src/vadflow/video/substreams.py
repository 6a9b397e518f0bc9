"""Recognizing substreams and previews whose footage the recorder also saved in full quality."""

import fnmatch
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from vadflow.core.names import has_video_suffix
from vadflow.video.layout_patterns import Layout, LayoutMatch
from vadflow.video.layouts import LAYOUTS

SUBSTREAM_REASON = "substreams"
PREVIEW_REASON = "previews"
# Each stream is cut at its own keyframes, so the times in their names differ by a few seconds.
CUT_TOLERANCE = timedelta(seconds=3)
# A main file that starts this long before a substream file can still be found in the previous
# day's or hour's directory.
MAIN_LOOKBEHIND = timedelta(hours=1)
LAYOUTS_WITH_COPIES = [
    layout for layout in LAYOUTS if layout.main_globs or layout.recordings_directory
]

type Interval = tuple[datetime, datetime]


def is_substream(path: Path) -> bool:
    match = _match_copy(path)
    return match is not None and match.is_substream


@dataclass
class RedundancyChecker:
    """Compares copies with the main stream by their names, without opening any file.

    Only main files under `root` count, and none of `unreadable_paths`. An instance lists each
    directory once, so it does not notice later changes.
    """

    root: Path | None = None
    unreadable_paths: Collection[Path] = ()
    _intervals: dict[tuple[str, str], list[Interval]] = field(default_factory=dict)

    def get_skip_reason(self, path: Path) -> str | None:
        """Return the reason to skip the video at `path`, or None if it has footage of its own."""
        match = _match_copy(path)
        if match is None:
            return None
        if match.is_preview:
            directory = os.path.abspath(path.parent / match.layout.recordings_directory)
            return PREVIEW_REASON if self._is_searched_directory(directory) else None
        if not (match.start and match.end):
            return None
        times = (match.start - MAIN_LOOKBEHIND, match.start, match.end)
        globs = {
            os.path.abspath(path.parent / time.strftime(template).format(camera=match.camera))
            for template in match.layout.main_globs
            for time in times
        }
        intervals = (interval for glob in globs for interval in self._get_intervals(glob, match))
        return SUBSTREAM_REASON if _is_covered(match.start, match.end, intervals) else None

    def _get_intervals(self, glob: str, copy: LayoutMatch) -> list[Interval]:
        key = (glob, copy.camera)
        if key not in self._intervals:
            self._intervals[key] = self._list_main_intervals(glob, copy.layout, copy.camera)
        return self._intervals[key]

    def _list_main_intervals(self, glob: str, layout: Layout, camera: str) -> list[Interval]:
        """Return the intervals of the main files of `camera` that match `glob`."""
        intervals = []
        for path in self._list_video_paths(glob):
            main = layout.match_path(path)
            if main and main.start and main.end and main.camera == camera:
                intervals.append((main.start, main.end))
        return intervals

    def _list_video_paths(self, glob: str) -> list[str]:
        directory, name_pattern = os.path.split(glob)
        try:
            names = os.listdir(directory) if self._is_searched_directory(directory) else []
        except OSError:
            return []
        paths = (f"{directory}/{name}" for name in fnmatch.filter(names, name_pattern))
        return [
            path
            for path in paths
            if has_video_suffix(path)
            and not (self.unreadable_paths and Path(path) in self.unreadable_paths)
        ]

    def _is_searched_directory(self, directory: str) -> bool:
        is_under_root = self.root is None or Path(directory).is_relative_to(
            os.path.abspath(self.root)
        )
        return is_under_root and os.path.isdir(directory)


def _match_copy(path: Path) -> LayoutMatch | None:
    """Return the layout match of `path` if it is a substream or a preview."""
    text = path.as_posix()
    matches = (layout.match_path(text) for layout in LAYOUTS_WITH_COPIES)
    return next(
        (match for match in matches if match and (match.is_substream or match.is_preview)), None
    )


def _is_covered(start: datetime, end: datetime, intervals: Iterable[Interval]) -> bool:
    """Return whether `intervals` leave no gap longer than `CUT_TOLERANCE` in [start, end]."""
    earliest, latest = start - CUT_TOLERANCE, end + CUT_TOLERANCE
    nearby = sorted(item for item in intervals if item[1] >= earliest and item[0] <= latest)
    covered_until = start
    for interval_start, interval_end in nearby:
        if interval_start > covered_until + CUT_TOLERANCE:
            break
        covered_until = max(covered_until, interval_end)
    return bool(nearby) and covered_until >= end - CUT_TOLERANCE

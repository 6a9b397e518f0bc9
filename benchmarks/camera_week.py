"""Measure the time-of-day findings on a week of one camera, assembled from a real recording.

The week repeats five cuts of `corridor.mp4` under a recorder's file names, so only 41 s of video
are encoded. On its last day, the same visitor appears at night and at noon.
"""

import shutil
import tempfile
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import vadflow
from tests.support import run_ffmpeg
from vadflow.core.events import Event

if TYPE_CHECKING:
    from benchmarks.accuracy import Runner

SOURCE_FILENAME = "corridor.mp4"
# The start and end of each cut, in seconds.
CUTS = {"one": (0, 9), "two": (13, 22), "three": (27, 36), "empty": (36, 42), "visitor": (41, 49)}
DAYTIME_CUTS = "one", "two", "three"
FIRST_DAY = datetime(2026, 11, 2)
DAY_COUNT = 7
CLIP_HOURS = range(1, 24, 2)
BUSY_HOURS = range(8, 18)
LAST_DAY = FIRST_DAY + timedelta(DAY_COUNT - 1)
NIGHT_VISIT_TIME = LAST_DAY.replace(hour=3, minute=20)
NOON_VISIT_TIME = LAST_DAY.replace(hour=12)


def measure_week(ordinary_directory: Path, runner: Runner) -> None:
    """Print a row for `scan` and for `watch`, with and without the recorder's empty clips."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        cut_paths = _write_cuts(ordinary_directory / SOURCE_FILENAME, root)
        for title, has_empty_clips in ("a clip every 2 hours", True), ("motion clips only", False):
            directory = root / title / "videos"
            _assemble_week(cut_paths, directory, has_empty_clips)
            for command in vadflow.scan, vadflow.watch:
                options = {"once": True} if command is vadflow.watch else {}
                output_directory = directory.with_name(command.__name__)
                result = command(directory, output_directory, preset=runner.preset, **options)
                _print_result(f"{title}, `{command.__name__}`", result.events)


def _write_cuts(source_path: Path, directory: Path) -> dict[str, Path]:
    paths = {name: directory / f"{name}.mp4" for name in CUTS}
    for name, (start, end) in CUTS.items():
        run_ffmpeg("-i", source_path, "-ss", str(start), "-to", str(end), "-crf", "18", paths[name])
    return paths


def _assemble_week(cut_paths: dict[str, Path], directory: Path, has_empty_clips: bool) -> None:
    cuts_by_time = {NIGHT_VISIT_TIME: "visitor", NOON_VISIT_TIME: "visitor"}
    daytime_cuts = cycle(DAYTIME_CUTS)
    for day in range(DAY_COUNT):
        for hour in CLIP_HOURS:
            time = FIRST_DAY + timedelta(day, hours=hour)
            if hour in BUSY_HOURS:
                cuts_by_time[time] = next(daytime_cuts)
            elif has_empty_clips:
                cuts_by_time[time] = "empty"
    directory.mkdir(parents=True)
    for time, name in cuts_by_time.items():
        shutil.copyfile(cut_paths[name], directory / _format_filename(time))


def _format_filename(time: datetime) -> str:
    return f"corridor_{time:%Y%m%d_%H%M%S}.mp4"


def _print_result(title: str, events: Sequence[Event]) -> None:
    night_reasons, noon_reasons = (
        [f"“{event.why}”" for event in events if event.video == _format_filename(time)]
        for time in (NIGHT_VISIT_TIME, NOON_VISIT_TIME)
    )
    other_count = len(events) - len(night_reasons) - len(noon_reasons)
    values = [", ".join(reasons) or "none" for reasons in (night_reasons, noon_reasons)]
    print(
        f"| A week assembled from `corridor`, {title} | the visitor's events at night; at noon; "
        f"other events | {'; '.join(values)}; {other_count} |",
        flush=True,
    )

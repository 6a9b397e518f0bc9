"""Counting the annotated events that a default scan finds, and its false events."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from vadflow.core.events import Event
from vadflow.core.tracks import Timeline, Track
from vadflow.events.extraction import find_events
from vadflow.storage.csv import read_csv

COLUMN_NAMES = "events found; false events; minutes without an event"
# When each bag is put down, in seconds. The times are model-labelled.
LEFT_OBJECT_TIMES = {"lobby_a": 21, "platform": 32}


class Interval(NamedTuple):
    start: float
    end: float
    is_in_seconds: bool = False

    def to_frames(self, timeline: Timeline) -> tuple[int, int]:
        convert = timeline.seconds_to_frame if self.is_in_seconds else float
        return round(convert(self.start)), round(convert(self.end))


@dataclass(frozen=True)
class Case:
    """The videos of one scan, with their annotated intervals by file stem."""

    title: str
    paths: list[Path]
    intervals: Mapping[str, list[Interval]] = field(default_factory=dict)

    def get_frame_ranges(self, name: str, timeline: Timeline) -> list[tuple[int, int]]:
        return [item.to_frames(timeline) for item in self.intervals.get(Path(name).stem, [])]

    def is_annotated(self, name: str, timeline: Timeline, event: Event) -> bool:
        frame_counts = timeline.count_frames_in_ranges(self.get_frame_ranges(name, timeline))
        return bool(frame_counts[slice(*event.rows)].any())


@dataclass(frozen=True)
class AlarmCounts:
    found_count: int = 0
    annotated_count: int = 0
    false_count: int = 0
    normal_seconds: float = 0

    def __add__(self, other: AlarmCounts) -> AlarmCounts:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return AlarmCounts(*map(sum, pairs))

    @property
    def false_events_per_hour(self) -> float:
        return 3600 * self.false_count / self.normal_seconds

    def format_values(self) -> str:
        return (
            f"{self.found_count} of {self.annotated_count}; "
            f"{self.false_count} ({self.false_events_per_hour:.0f} an hour); "
            f"{self.normal_seconds / 60:.1f}"
        )


def read_case(directory: Path) -> Case:
    """Return all videos of a dataset, with the annotations that it has in any form."""
    intervals = defaultdict(list)
    if directory.name == "left_objects":
        for stem, seconds in LEFT_OBJECT_TIMES.items():
            intervals[stem].append(Interval(seconds, float("inf"), is_in_seconds=True))
    elif (directory / "annotations.txt").exists():
        for line in (directory / "annotations.txt").read_text().splitlines():
            stem, _, *frames = line.split()
            pairs = zip(map(int, frames[::2]), map(int, frames[1::2]), strict=True)
            intervals[stem] += [Interval(start, end) for start, end in pairs if start >= 0]
    elif (directory / "events.csv").exists():
        for row in read_csv(directory / "events.csv", ["video"]):
            is_in_seconds = not row["start_frame"]
            names = ("start", "end") if is_in_seconds else ("start_frame", "end_frame")
            interval = Interval(*map(row.parse_float, names), is_in_seconds)
            intervals[Path(row["video"]).stem].append(interval)
    return Case(f"`{directory.name}`", sorted(directory.rglob("*.mp4")), intervals)


def read_cases(data_directories: Sequence[Path], names: Collection[str]) -> Iterator[Case]:
    """Yield the scans of the untrimmed datasets in `names`. Ped1's two splits are separate."""
    for name in "ordinary", "crowd", "left_objects", "crimes", "ped1", "urfall", "falls":
        directory = next((path / name for path in data_directories if (path / name).is_dir()), None)
        if not directory or name not in names:
            continue
        case = read_case(directory)
        if name != "ped1":
            yield case
            continue
        for prefix, split in ("Train", "training"), ("Test", "test"):
            paths = [path for path in case.paths if path.name.startswith(prefix)]
            yield replace(case, title=f"{case.title}, {split} clips", paths=paths)


def count_alarms(case: Case, tracks: Mapping[str, Track], threshold: float) -> AlarmCounts:
    """An event is false if it overlaps no annotation, which is found if an event overlaps it."""
    counts = AlarmCounts()
    for name, track in tracks.items():
        timeline, events = track.timeline, find_events(track, threshold)
        ranges = case.get_frame_ranges(name, timeline)
        event_ranges = [timeline.edges[list(event.rows)] for event in events]
        is_normal = timeline.count_frames_in_ranges(ranges) == 0
        counts += AlarmCounts(
            sum(any(a < stop and start < b for a, b in event_ranges) for start, stop in ranges),
            len(ranges),
            sum(not case.is_annotated(name, timeline, event) for event in events),
            float(timeline.snippet_durations[is_normal].sum()),
        )
    return counts


def print_row(title: str, metric_names: str, values: str) -> None:
    print(f"| {title} | {metric_names} | {values} |", flush=True)

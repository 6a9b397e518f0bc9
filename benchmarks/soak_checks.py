"""Comparing a site's outputs with what its recorder has planted and written."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from benchmarks.common import print_result
from benchmarks.soak_recorder import CAMERAS, PlantedEvent, parse_video_start
from benchmarks.soak_site import Site
from vadflow.core.events import OFFLINE_LABEL, ONLINE_LABEL
from vadflow.core.names import EVENTS_FILENAME

STATUS_LABELS = OFFLINE_LABEL, ONLINE_LABEL
MAX_BOUNDARY_ERROR_SECONDS = 3  # The detector smooths its scores over time.

type Row = dict[str, Any]  # An event in events.csv, or a hook's payload.


def read_event_rows(site: Site) -> list[Row]:
    with (site.settings.output_directory / EVENTS_FILENAME).open(newline="") as file:
        return list(csv.DictReader(file))


def check_site(site: Site) -> list[str]:
    """Print the counts of files, faults and events. Return a description of each discrepancy."""
    rows = read_event_rows(site)
    calls = list(map(json.loads, site.settings.calls_path.read_text().splitlines()))
    first_calls, repeat_count, problems = _separate_repeated_calls(calls, site.call_counts_at_kills)
    planted = site.recorder.planted_events
    replayed = [event for event in planted if not event.is_cloned]
    problems += _check_files(site)
    faults = ", ".join(f"{name}: {count}" for name, count in site.fault_counts.items())
    print_result("Faults", faults)
    crossing_count = sum(event.crosses_file_boundary for event in replayed)
    print_result(
        "Planted events",
        f"{len(replayed):,} replayed ({crossing_count:,} across files), "
        f"{len(planted) - len(replayed):,} cloned",
    )
    problems += _check_events(EVENTS_FILENAME, rows, planted, check_bounds=True)
    problems += _check_events("the hook's calls", first_calls, replayed, check_bounds=False)
    print_result("Hook calls repeated with the same id after a kill", str(repeat_count))
    for title, items in (EVENTS_FILENAME, rows), ("the hook's calls", first_calls):
        problems += _check_status_events(title, items, site.outage_count)
    unlisted_ids = {call["id"] for call in calls} - {row["id"] for row in rows}
    return problems + [f"Event {item} is not in {EVENTS_FILENAME}." for item in unlisted_ids]


def _check_files(site: Site) -> list[str]:
    recorder, totals = site.recorder, site.store.overview.get_totals()
    file_count = recorder.rendered_file_count + recorder.cloned_file_count
    print_result(
        "Files",
        f"{file_count:,}: {recorder.rendered_file_count:,} through the real pipeline, "
        f"{recorder.cloned_file_count:,} cloned; {totals.video_count:,} in the history",
    )
    if (totals.video_count, sorted(totals.cameras)) == (file_count, CAMERAS):
        return []
    return [f"The history has {totals.video_count} of {file_count} files, from {totals.cameras}."]


def _separate_repeated_calls(
    calls: Sequence[Row], call_counts_at_kills: Sequence[int]
) -> tuple[list[Row], int, list[str]]:
    """Return each id's first call, the number of repeats after a kill, and any other repeats."""
    first_calls, last_indices, repeat_count, problems = [], {}, 0, []
    for index, call in enumerate(calls):
        previous_index = last_indices.get(call["id"])
        if previous_index is None:
            first_calls.append(call)
        elif any(previous_index < count <= index for count in call_counts_at_kills):
            repeat_count += 1
        else:
            problems.append(f"The hook's call was repeated without a kill: {call}")
        last_indices[call["id"]] = index
    return first_calls, repeat_count, problems


def _check_events(
    title: str, rows: Sequence[Row], planted: Sequence[PlantedEvent], check_bounds: bool
) -> list[str]:
    """Match by camera and overlap. A notification is sent before its event has its final bounds."""
    intervals = defaultdict(list)
    for row in rows:
        if row["label"] not in STATUS_LABELS:
            origin = parse_video_start(row["video"])
            intervals[row["camera"]].append(
                (origin + float(row["start"]), origin + float(row["end"]))
            )
    problems: dict[str, list[object]] = {"lost": [], "duplicated": [], "unplanted": []}
    if check_bounds:
        problems["with wrong bounds"] = []
    unmatched = {(camera, item) for camera, items in intervals.items() for item in items}
    for event in planted:
        matches = [
            (start, end)
            for start, end in intervals[event.camera]
            if start < event.end and event.start < end
        ]
        unmatched -= {(event.camera, match) for match in matches}
        if len(matches) != 1:
            problems["duplicated" if matches else "lost"].append((event, matches))
        elif check_bounds and not _has_planted_bounds(event, *matches[0]):
            problems["with wrong bounds"].append((event, matches))
    problems["unplanted"] += sorted(unmatched)
    counts = ", ".join(f"{len(items)} {kind}" for kind, items in problems.items())
    print_result(f"Events in {title}", f"{sum(map(len, intervals.values())):,}: {counts}")
    return [f"In {title}, {kind}: {item}" for kind, items in problems.items() for item in items]


def _has_planted_bounds(event: PlantedEvent, start: float, end: float) -> bool:
    return max(abs(start - event.start), abs(end - event.end)) <= MAX_BOUNDARY_ERROR_SECONDS


def _check_status_events(title: str, rows: Sequence[Row], outage_count: int) -> list[str]:
    """Each outage must make each camera offline once, and online once."""
    counts = Counter((row["camera"], row["label"]) for row in rows if row["label"] in STATUS_LABELS)
    expected = Counter(
        {(camera, label): outage_count for camera in CAMERAS for label in STATUS_LABELS}
    )
    print_result(f"Offline and online events in {title}", f"{counts.total()} of {expected.total()}")
    return [] if counts == expected else [f"In {title}, the status events are {dict(counts)}."]

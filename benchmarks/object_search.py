"""Measure text search for objects on real video.

Usage: python -m benchmarks.object_search DIRECTORY

DIRECTORY contains the datasets `ped1` and `ordinary`. Results are printed as Markdown table rows.
"""

import argparse
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import vadflow
from benchmarks.alarms import print_row
from vadflow.core.events import Event
from vadflow.pipeline.scan import ScanResult

# Model-labelled, from three frames of each annotated event.
PED1_CLIPS_BY_PROMPT = {
    "a cyclist": {1, 2, 3, 5, 6, 7, 14, 15, 16, 17, 26, 28, 29, 30, 31, 32, 33, 36},
    "a vehicle": {14, 19, 20, 24, 27, 36},
}
PED1_CLIPS_BY_PROMPT["a person riding a bicycle"] = PED1_CLIPS_BY_PROMPT["a cyclist"]
PED1_TEST_CLIP_COUNT = 36
ABSENT_PROMPTS = (
    "an elephant",
    "a giraffe",
    "a horse",
    "a bear",
    "a cow",
    "an airplane",
    "a boat",
    "a tractor",
    "a clown",
    "a snowman",
)

# Takes the videos, and the prompts as `find`.
type ScanFunction = Callable[..., ScanResult]


def measure_ped1_search(directory: Path, scan_videos: ScanFunction) -> None:
    """Count the test clips with an event. The even-numbered ones decided no constant."""
    paths = sorted((directory / "videos").glob("Test*"))
    events = scan_videos(paths, find=[*PED1_CLIPS_BY_PROMPT, *ABSENT_PROMPTS]).events
    for prompt, expected_clips in PED1_CLIPS_BY_PROMPT.items():
        found_clips = {
            int(Path(event.video).stem[-3:]) for event in _select_events(events, [prompt])
        }
        for title, first_clip in ("odd", 1), ("even", 2):
            clips = set(range(first_clip, PED1_TEST_CLIP_COUNT + 1, 2))
            counts = [
                f"{len(found_clips & subset)} of {len(subset)}"
                for subset in (clips & expected_clips, clips - expected_clips)
            ]
            print_row(
                f'Ped1, {title} clips, `--find "{prompt}"`',
                "clips that show one, with an event; other clips",
                "; ".join(counts),
            )
    _print_absent_events("Ped1", events)


def measure_ordinary_search(directory: Path, scan_videos: ScanFunction) -> None:
    """List when a person is found in the corridor, and which cameras have cars."""
    paths = sorted(directory.rglob("*.mp4"))
    events = scan_videos(paths, find=["a person", "a car", *ABSENT_PROMPTS]).events
    intervals = sorted(
        (event.start, event.end)
        for event in _select_events(events, ["a person"])
        if Path(event.video).stem == "corridor"
    )
    print_row(
        '`ordinary/corridor`, `--find "a person"`',
        "events, in seconds",
        ", ".join(f"{start:.0f} to {end:.0f}" for start, end in intervals) or "none",
    )
    for prompt in "a person", "a car":
        names = sorted({Path(event.video).stem for event in _select_events(events, [prompt])})
        print_row(f'`ordinary`, `--find "{prompt}"`', "videos with an event", ", ".join(names))
    _print_absent_events("`ordinary`", events)


def _select_events(events: Sequence[Event], prompts: Collection[str]) -> list[Event]:
    return [event for event in events if event.label in prompts]


def _print_absent_events(title: str, events: Sequence[Event]) -> None:
    labels = [event.label for event in _select_events(events, ABSENT_PROMPTS)]
    print_row(
        f"{title}, `--find` for {len(ABSENT_PROMPTS)} absent things",
        "events",
        f"{len(labels)} ({', '.join(sorted(set(labels)))})" if labels else "0",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory that contains the datasets")
    directory = parser.parse_args().directory
    print("| Data | Metric | Result |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as output_directory:

        def scan_videos(paths: Sequence[Path], find: Sequence[str]) -> ScanResult:
            return vadflow.scan(paths, output_directory, find=find)

        measure_ped1_search(directory / "ped1", scan_videos)
        measure_ordinary_search(directory / "ordinary", scan_videos)


if __name__ == "__main__":
    main()

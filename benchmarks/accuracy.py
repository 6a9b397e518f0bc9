"""Measure vadflow's accuracy on the available real datasets, with its default settings.

Usage: python -m benchmarks.accuracy DIRECTORY... [--demo DIRECTORY] [--only NAME...]
       [--preset fast] [--skip-quiet]

docs/results.md lists the datasets that the directories may contain. Results are printed as
Markdown table rows.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import vadflow
from benchmarks import alarms, camera_week, object_search
from benchmarks.alarms import print_row
from vadflow.core.events import Event
from vadflow.core.tracks import BOX_SIDES, Track
from vadflow.datasets.schema import Dataset
from vadflow.datasets.sheet import find_table_file
from vadflow.encoders.settings import Preset
from vadflow.evaluation.evaluate import create_evaluator
from vadflow.events.extraction import find_events, find_near_misses
from vadflow.pipeline.scan import ScanResult
from vadflow.storage.csv import read_csv
from vadflow.training.feature_set import FeatureSet, VideoPaths
from vadflow.training.model import Model

FALL_PROMPT = "a person lying on the floor"
DEFAULT_SCAN_THRESHOLD = 0.5  # The threshold of a scan without a model or normal videos.
MIN_BOX_IOU = 0.1

# The annotated boxes of one video, by frame index.
BoxesByFrame = dict[int, list[list[float]]]


class TrainingResult(NamedTuple):
    """A dataset's features, the model trained on its training split, and the test scores."""

    features: FeatureSet
    model: Model
    test_tracks: dict[str, Track]

    def compute_metrics(self, test_dataset: Dataset | None = None) -> dict[str, float]:
        """Evaluate on `test_dataset`, a subset of the test split, or by default on all of it."""
        if test_dataset is None:
            test_dataset = self.features.test.dataset
        return create_evaluator(self.test_tracks, test_dataset, self.model.card).compute_metrics()


@dataclass(frozen=True)
class Runner:
    """Calls vadflow's API with the encoder settings from the command line."""

    output_directory: Path
    preset: Preset
    skip_quiet: bool

    def scan_videos(self, videos: VideoPaths, **options: Any) -> ScanResult:
        return vadflow.scan(videos, self.output_directory, preset=self.preset, **options)

    def train_on_videos(self, directory: Path, **settings: Any) -> TrainingResult:
        return train_recommended(
            directory, preset=self.preset, skip_quiet=self.skip_quiet, **settings
        )


def train_recommended(directory: Path, **settings: Any) -> TrainingResult:
    """Train the default method on the dataset in `directory`, and score its test split."""
    features = vadflow.features(directory, method="recommended", **settings)
    model = vadflow.fit(features)
    return TrainingResult(features, model, model.score(features.test))


def select_even_clips(ped1_test: Dataset) -> Dataset:
    """Return Ped1's even-numbered test clips, which no design choice was based on."""
    return ped1_test.select_videos(
        [video for video in ped1_test.videos if int(Path(video.id).stem[-3:]) % 2 == 0]
    )


def compute_iou(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the IoU of two (start, end) intervals, or of two (left, top, right, bottom) boxes."""
    first_min, first_max = np.reshape(first, (2, -1))
    second_min, second_max = np.reshape(second, (2, -1))
    overlaps = np.minimum(first_max, second_max) - np.maximum(first_min, second_min)
    intersection = np.maximum(overlaps, 0).prod()
    union = (first_max - first_min).prod() + (second_max - second_min).prod() - intersection
    return intersection / union


def measure_ped1(directory: Path, runner: Runner) -> None:
    """Measure detection, localization and false alarms, with and without normal videos."""
    result = runner.train_on_videos(directory)
    test_dataset = result.features.test.dataset
    scan_tracks = runner.scan_videos([video.path for video in test_dataset.videos]).scores
    subsets = {"Ped1": test_dataset, "Ped1, even clips": select_even_clips(test_dataset)}
    for title, subset in subsets.items():
        _print_metrics(
            f"{title}, from normal videos",
            result.compute_metrics(subset),
            ["auc", "missed", "false_alarms_per_hour", "macro_auc", "rbdc", "tbdc"],
        )
        evaluator = create_evaluator(scan_tracks, subset, threshold=DEFAULT_SCAN_THRESHOLD)
        metric_names = ["auc", "missed", "false_alarms_per_hour"]
        _print_metrics(f"{title}, default `scan`", evaluator.compute_metrics(), metric_names)

    boxes_by_video = _read_boxes(directory)
    threshold = result.model.card.get_threshold()
    _print_localization("Ped1, from normal videos", result.test_tracks, threshold, boxes_by_video)
    _print_localization("Ped1, default `scan`", scan_tracks, DEFAULT_SCAN_THRESHOLD, boxes_by_video)

    normal_paths = [video.path for video in result.features.train.dataset.videos]
    odd_clips, even_clips = normal_paths[0::2], normal_paths[1::2]  # Clips are numbered from 1.
    odd_events = runner.scan_videos(odd_clips, normal=even_clips).events
    even_events = runner.scan_videos(even_clips, normal=odd_clips).events
    print_row(
        "Ped1, normal clips",
        "events in the odd half against the even; the reverse",
        f"{_list_clip_names(odd_events)}; {_list_clip_names(even_events)}",
    )
    object_search.measure_ped1_search(directory, runner.scan_videos)


def measure_ordinary(directory: Path, runner: Runner) -> None:
    object_search.measure_ordinary_search(directory, runner.scan_videos)
    camera_week.measure_week(directory, runner)


def measure_crowd(directory: Path, runner: Runner) -> None:
    """Print each clip's top event, and whether it is during the annotated running."""
    case = alarms.read_case(directory)
    result = runner.scan_videos(case.paths)
    for name, track in result.scores.items():
        event = next((event for event in result.events if event.video == name), None)
        description = "none"
        if event:
            is_annotated = case.is_annotated(name, track.timeline, event)
            description = f"{event.why}; {'yes' if is_annotated else 'no'}"
        print_row(f"`crowd`, {name}", "the top event's `why`; annotated", description)


def measure_left_objects(directory: Path, runner: Runner) -> None:
    events = runner.scan_videos(directory).events
    descriptions = [f"{event.why} ({event.video}, {event.start:.0f} s)" for event in events]
    print_row("`left_objects`, default `scan`", "events", "; ".join(descriptions) or "none")


def measure_falls(directory: Path, runner: Runner) -> None:
    """Measure one-class training and a text search on a fall detection dataset."""
    result = runner.train_on_videos(directory)
    _print_metrics(
        f"`{directory.name}`, from normal videos",
        result.compute_metrics(),
        ["auc", "ano_auc", "missed", "false_alarms_per_hour"],
    )
    videos = result.features.dataset.videos
    events = runner.scan_videos([video.path for video in videos], find=FALL_PROMPT).events
    detected_names = {event.video for event in events}
    fall_names = [video.path.name for video in videos if video.labels]
    other_names = [video.path.name for video in videos if not video.labels]
    counts = [
        f"{sum(name in detected_names for name in names)} of {len(names)}"
        for names in (fall_names, other_names)
    ]
    print_row(
        f'`{directory.name}`, `--find "{FALL_PROMPT}"`',
        "fall clips with an event; other clips",
        "; ".join(counts),
    )


def measure_crimes(directory: Path, runner: Runner) -> None:
    tracks = runner.scan_videos(directory / "videos").scores
    metrics = vadflow.evaluate(tracks, directory / "annotations.txt")
    _print_metrics("`crimes`, default `scan`", metrics, ["within_video_auc", "auc"])


def measure_fights(directory: Path, runner: Runner) -> None:
    result = runner.train_on_videos(directory, trimmed=True)
    _print_metrics("`fights`, from video labels", result.compute_metrics(), ["auc"])


def measure_ucf_i3d(directory: Path, runner: Runner) -> None:
    """Evaluate on every second test video of each class. The features are precomputed."""
    result = train_recommended(
        directory,
        format="ucf-crime",
        frame_counts=directory / "test_frame_counts.csv",
        root=directory / "features",
        stride="even",
    )
    test_dataset = result.features.test.dataset
    counts_by_labels: Counter[tuple[str, ...]] = Counter()
    holdout_videos = []
    for video in test_dataset.videos:
        counts_by_labels[video.labels] += 1
        if counts_by_labels[video.labels] % 2 == 0:
            holdout_videos.append(video)
    metrics = result.compute_metrics(test_dataset.select_videos(holdout_videos))
    _print_metrics("UCF-Crime I3D, held-out half, from video labels", metrics, ["auc", "ano_auc"])


def measure_demo(directory: Path, runner: Runner) -> None:
    """Measure the mean, over the annotated events, of the highest IoU with a detected event."""
    result = runner.train_on_videos(directory)
    threshold = result.model.card.get_threshold()
    best_ious = []
    for annotation in result.features.test.dataset.events:
        ious = [
            compute_iou((event.start, event.end), (annotation.start, annotation.end))
            for event in find_events(result.test_tracks[annotation.video], threshold)
        ]
        best_ious.append(max(ious, default=0))
    print_row(
        "The demo (synthetic), from video labels",
        "mean IoU of events with the ground truth",
        f"{np.mean(best_ious):.2f}",
    )


def _list_clip_names(events: Sequence[Event]) -> str:
    return ", ".join(Path(event.video).stem for event in events) or "none"


def _read_boxes(directory: Path) -> dict[str, BoxesByFrame]:
    boxes_by_video: dict[str, BoxesByFrame] = defaultdict(dict)
    for row in read_csv(find_table_file(directory, "boxes"), ["video", "frame", *BOX_SIDES]):
        box = [row.parse_float(side) for side in BOX_SIDES]
        boxes_by_video[row["video"]].setdefault(row.parse_integer("frame"), []).append(box)
    return boxes_by_video


def _print_localization(
    title: str,
    tracks: Mapping[str, Track],
    threshold: float,
    boxes_by_video: Mapping[str, BoxesByFrame],
) -> None:
    """Print how many videos have a correct box at their highest score, and also an event there."""
    localized_peaks = []
    for video_name, boxes_by_frame in boxes_by_video.items():
        # A scan names a video without the dataset's subdirectory.
        track = tracks[video_name if video_name in tracks else Path(video_name).name]
        (peak,) = find_near_misses(track, threshold=np.inf, max_count=1)
        annotated_boxes = boxes_by_frame.get(peak.frame, [])
        if any(compute_iou(peak.box, box) >= MIN_BOX_IOU for box in annotated_boxes):
            localized_peaks.append(peak)
    event_count = sum(peak.score > threshold for peak in localized_peaks)
    print_row(
        title,
        f"clips whose top event's box has IoU {MIN_BOX_IOU}; whose highest peak's has",
        f"{event_count} of {len(boxes_by_video)}; {len(localized_peaks)}",
    )


def _print_metrics(title: str, metrics: Mapping[str, float | None], names: Sequence[str]) -> None:
    print_row(title, "; ".join(names), "; ".join(f"{metrics[name]:.1f}" for name in names))


BENCHMARKS_BY_DATASET = {
    "ordinary": measure_ordinary,
    "crowd": measure_crowd,
    "left_objects": measure_left_objects,
    "ped1": measure_ped1,
    "urfall": measure_falls,
    "falls": measure_falls,
    "crimes": measure_crimes,
    "fights": measure_fights,
    "ucf_i3d": measure_ucf_i3d,
    "demo": measure_demo,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--demo", type=Path, help="the output directory of demo/render.py")
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS_BY_DATASET, default=BENCHMARKS_BY_DATASET
    )
    parser.add_argument("--preset", choices=["default", "fast"], default="default")
    parser.add_argument(
        "--skip-quiet", action="store_true", help="set skip_quiet for training, as scans always do"
    )
    arguments = parser.parse_args()
    print("| Data | Metric | Result |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as output_directory:
        runner = Runner(Path(output_directory), arguments.preset, arguments.skip_quiet)
        total_counts = alarms.AlarmCounts()
        for case in alarms.read_cases(arguments.directories, arguments.only):
            tracks = runner.scan_videos(case.paths).scores
            counts = alarms.count_alarms(case, tracks, DEFAULT_SCAN_THRESHOLD)
            print_row(f"{case.title}, default `scan`", alarms.COLUMN_NAMES, counts.format_values())
            total_counts += counts
        if total_counts.normal_seconds:
            print_row("All of these", alarms.COLUMN_NAMES, total_counts.format_values())
        for name in arguments.only:
            candidates = [directory / name for directory in arguments.directories]
            if name == "demo":
                candidates = [arguments.demo] if arguments.demo else []
            dataset_directory = next(filter(Path.is_dir, candidates), None)
            if dataset_directory:
                BENCHMARKS_BY_DATASET[name](dataset_directory, runner)
            else:
                print_row(f"`{name}`", "", "not found in these directories")


if __name__ == "__main__":
    main()

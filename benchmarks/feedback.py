"""The accuracy gain from verdicts, with a simulated reviewer who answers from the annotations.

Usage: python -m benchmarks.feedback DIRECTORY [--only NAME...] [--odd]

The reviewer adds a verdict to the app's highest-ranked event that has none, and the videos are
scanned again after every five verdicts. Each cell is the AUC without and then with the verdicts,
on the frames that no verdict covers.
"""

import argparse
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import vadflow
from benchmarks.accuracy import FALL_PROMPT
from vadflow.core.events import Event
from vadflow.core.tracks import Array, Track
from vadflow.datasets.frame_ranges import annotation_to_frame_range
from vadflow.datasets.schema import Dataset, Video
from vadflow.review.service import ReviewService
from vadflow.training.feature_set import open_feature_set

# The `find` argument of each dataset's scan. Ped1 uses the default detector.
PROMPTS_BY_DATASET = {
    "urfall": FALL_PROMPT,
    "falls": FALL_PROMPT,
    "fights": "people fighting",
    "ped1": (),
}
ROUND_COUNT = 4
VERDICTS_PER_ROUND = 5


class RoundResult(NamedTuple):
    """The AUC in percent without and with feedback, and the number of true positives so far."""

    raw_auc: float
    adjusted_auc: float
    true_positive_count: int


def build_frame_labels(
    dataset: Dataset, videos: Sequence[Video], tracks: Mapping[str, Track], is_trimmed: bool
) -> dict[str, Array]:
    """Return a mask of each video's abnormal frames, under the video's name in `tracks`."""
    frame_labels = {}
    for video in videos:
        name = next(name for name in tracks if video.path.as_posix().endswith(f"/{name}"))
        timeline = tracks[name].timeline
        is_abnormal = np.full(timeline.frame_count, is_trimmed and bool(video.labels))
        for annotation in dataset.events or []:
            if annotation.video == video.id:
                start, stop = annotation_to_frame_range(annotation, timeline)
                is_abnormal[start:stop] = True
        frame_labels[name] = is_abnormal
    return frame_labels


def compute_unreviewed_auc(
    tracks: Mapping[str, Track],
    frame_labels: Mapping[str, Array],
    reviewed_masks: Mapping[str, Array],
) -> float:
    """Return the frame-level AUC in percent, excluding the frames in `reviewed_masks`."""
    scores = np.concatenate(
        [np.repeat(track.score, np.diff(track.timeline.edges)) for track in tracks.values()]
    )
    labels = np.concatenate([frame_labels[name] for name in tracks])
    is_unreviewed = ~np.concatenate([reviewed_masks[name] for name in tracks])
    return 100 * roc_auc_score(labels[is_unreviewed], scores[is_unreviewed])


def find_top_unreviewed_event(service: ReviewService) -> Event:
    """Return the highest-ranked event without a verdict, or else the highest such near miss."""
    review = service.get_review()
    events = [*review.events, *review.ranking.near_misses]
    verdicts_by_event_id = review.find_verdicts(events)
    return next(event for event in events if event.id not in verdicts_by_event_id)


def simulate_review(
    dataset_directory: Path, output_directory: Path, odd_clips_only: bool
) -> Iterator[RoundResult]:
    """Scan a dataset, and yield the result after each round of verdicts."""
    dataset_name = dataset_directory.name
    prompts = PROMPTS_BY_DATASET[dataset_name]
    is_trimmed = dataset_name == "fights"
    dataset = open_feature_set(dataset_directory, trimmed=is_trimmed).dataset
    videos = dataset.videos
    if dataset_name == "ped1":
        videos = dataset.get_split("test").videos
        if odd_clips_only:
            videos = videos[::2]
    paths = [video.path for video in videos]
    raw_tracks = vadflow.scan(paths, output_directory, find=prompts).scores
    frame_labels = build_frame_labels(dataset, videos, raw_tracks, is_trimmed)
    reviewed_masks = {name: np.zeros_like(labels) for name, labels in frame_labels.items()}
    service = ReviewService(output_directory)
    true_positive_count = 0
    for _ in range(ROUND_COUNT):
        for _ in range(VERDICTS_PER_ROUND):
            event = find_top_unreviewed_event(service)
            start_frame, stop_frame = raw_tracks[event.video].timeline.edges[list(event.rows)]
            reviewed_masks[event.video][start_frame:stop_frame] = True
            is_true_positive = bool(frame_labels[event.video][start_frame:stop_frame].any())
            service.verdicts.add_verdict(event.video, event.start, event.end, is_true_positive)
            true_positive_count += is_true_positive
        adjusted_tracks = vadflow.scan(paths, output_directory, find=prompts).scores
        yield RoundResult(
            compute_unreviewed_auc(raw_tracks, frame_labels, reviewed_masks),
            compute_unreviewed_auc(adjusted_tracks, frame_labels, reviewed_masks),
            true_positive_count,
        )


def print_results(dataset_name: str, results: Sequence[RoundResult]) -> None:
    """Print a table row. Its last cell is the fraction of 100 - AUC that feedback removes."""
    final = results[-1]
    error_reduction = (final.adjusted_auc - final.raw_auc) / (100 - final.raw_auc)
    cells = [f"{result.raw_auc:.1f} → {result.adjusted_auc:.1f}" for result in results]
    cells += [str(final.true_positive_count), f"{error_reduction:.0%}"]
    print(f"| `{dataset_name}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory that contains the datasets")
    parser.add_argument("--only", nargs="+", choices=PROMPTS_BY_DATASET, default=PROMPTS_BY_DATASET)
    parser.add_argument("--odd", action="store_true", help="exclude Ped1's even-numbered clips")
    arguments = parser.parse_args()
    verdict_counts = [str(VERDICTS_PER_ROUND * (index + 1)) for index in range(ROUND_COUNT)]
    columns = ["Data", *verdict_counts, "True positives", "Error reduction"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as output_directory:
            rounds = simulate_review(
                arguments.directory / name, Path(output_directory), arguments.odd
            )
            print_results(name, list(rounds))


if __name__ == "__main__":
    main()

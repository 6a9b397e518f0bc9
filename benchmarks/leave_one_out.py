"""Choose the fusion's constants without each dataset in turn, and measure them on that dataset.

Usage: python -m benchmarks.leave_one_out DIRECTORY...

Each dataset is scored as by a default scan, and only the fusion is repeated for each
candidate. Ped1's even-numbered test clips are in its baseline, but in no count.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.accuracy import BENCHMARKS_BY_DATASET, DEFAULT_SCAN_THRESHOLD
from benchmarks.alarms import COLUMN_NAMES, AlarmCounts, Case, count_alarms, read_cases
from vadflow.core.tracks import Array, Track
from vadflow.methods.interface import Footage
from vadflow.methods.recommended.one_class.objects import baseline
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS, ObjectConstants
from vadflow.methods.recommended.one_class.objects.fusion import Evidence, fuse_evidence
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.options import ScanOptions

CANDIDATE_VALUES = {
    "object_prior_seconds": [30, 60, 120, 240],
    "appearance_weight": [0.75, 1.25, 1.75],
    "rarity_weight": [0, 1.2, 1.8, 2.4],
    "text_cap_offset": [0.4, 0.7, 1],
}
# One false event an hour costs as much as missing this fraction of the events.
FALSE_EVENT_COST = 0.01
FIRST_ROW = 1  # Above every score.


class RecordedScan:
    """The evidence of a default scan of `case`, which can be fused with any constants."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._evidence: list[Evidence] = []
        self._next_row = FIRST_ROW
        context = ScoringContext(ScanOptions(), Path("unused"))
        _, videos = context.encode_videos(context.open_videos(case.paths))
        inputs = {video.name: context.load_scorer_input(video) for video in videos}
        self._row_tracks = _score_with_fusion(context, inputs, self._record_evidence)
        # Tampering, left objects and the like do not pass through the fusion.
        self._other_tracks = _score_with_fusion(context, inputs, _fuse_to_zero)

    def count_alarms(self, constants: ObjectConstants) -> AlarmCounts:
        fused_scores = [fuse_evidence(evidence, constants)[0] for evidence in self._evidence]
        scores_by_row = np.concatenate([np.zeros(FIRST_ROW), *fused_scores])
        tracks = {}
        for name, track in self._other_tracks.items():
            scores = scores_by_row[self._row_tracks[name].score.astype(int)]
            tracks[name] = replace(track, score=np.maximum(track.score, scores))
        return count_alarms(self.case, tracks, DEFAULT_SCAN_THRESHOLD)

    def _record_evidence(self, evidence: Evidence) -> tuple[Array, Array]:
        """Return each snippet's row in the recorded evidence, instead of its score."""
        self._evidence.append(evidence)
        rows = self._next_row + np.arange(len(evidence.signal_scores), dtype=float)
        self._next_row += len(rows)
        return rows, evidence.signal_scores


def _score_with_fusion(
    context: ScoringContext, inputs: dict[str, Footage], fuse: Callable[[Evidence], tuple]
) -> dict[str, Track]:
    scorer = context.model.create_scorer()
    with mock.patch.object(baseline, "fuse_evidence", fuse):
        scorer.fit_baseline(inputs.values(), is_verified_normal=False)
        return {name: scorer(item) for name, item in inputs.items() if not _is_even_test_clip(name)}


def _fuse_to_zero(evidence: Evidence) -> tuple[Array, Array]:
    return np.zeros(len(evidence.signal_scores)), evidence.signal_scores


def _is_even_test_clip(name: str) -> bool:
    stem = Path(name).stem
    return stem.startswith("Test") and int(stem[-3:]) % 2 == 0


def compute_utility(counts: list[AlarmCounts]) -> float:
    """Return the mean fraction of each dataset's events that is found, less the false events."""
    fractions = [item.found_count / item.annotated_count for item in counts if item.annotated_count]
    false_rate = sum(counts, AlarmCounts()).false_events_per_hour
    return float(np.mean(fractions)) - FALSE_EVENT_COST * false_rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    cases = read_cases(parser.parse_args().directories, BENCHMARKS_BY_DATASET)
    scans = [RecordedScan(case) for case in cases]
    datasets = [scan.case.title.partition(",")[0] for scan in scans]
    counts_by_values = {}
    for values in itertools.product(*CANDIDATE_VALUES.values()):
        constants = replace(OBJECTS, **dict(zip(CANDIDATE_VALUES, values, strict=True)))
        counts_by_values[values] = [scan.count_alarms(constants) for scan in scans]

    def choose_values(excluded_dataset: str | None) -> tuple[float, ...]:
        is_included = [dataset != excluded_dataset for dataset in datasets]
        return max(
            counts_by_values,
            key=lambda key: compute_utility(
                list(itertools.compress(counts_by_values[key], is_included))
            ),
        )

    print(f"| Left out | {'; '.join(CANDIDATE_VALUES)} | {COLUMN_NAMES} |\n|---|---|---|")
    total = AlarmCounts()
    for index, scan in enumerate(scans):
        values = choose_values(datasets[index])
        counts = counts_by_values[values][index]
        total += counts
        print(f"| {scan.case.title} | {'; '.join(map(str, values))} | {counts.format_values()} |")
    print(f"| Each in turn | | {total.format_values()} |")
    default_values = tuple(getattr(OBJECTS, name) for name in CANDIDATE_VALUES)
    for title, values in ("None", choose_values(None)), ("The defaults", default_values):
        total = sum(counts_by_values[values], AlarmCounts())
        print(f"| {title} | {'; '.join(map(str, values))} | {total.format_values()} |")


if __name__ == "__main__":
    main()

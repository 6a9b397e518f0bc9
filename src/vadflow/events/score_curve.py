"""A fixed-size summary of a video's scores, for plotting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vadflow.core.tracks import Array, Track

MAX_POINTS = 600
MAX_POINTS_PER_SNIPPET = 8


@dataclass(frozen=True)
class ScoreCurve:
    """Scores at equal steps of a video's duration.

    `quantized_scores` is hexadecimal, one byte per step: 0 is `min_score` and 255 is `max_score`.
    """

    min_score: float
    max_score: float
    quantized_scores: str

    @classmethod
    def from_scores(cls, scores: Array, snippet_durations: Array) -> Self:
        """Max-pool `scores` into steps, so that no peak is lost."""
        edge_seconds = np.r_[0, snippet_durations.cumsum()]
        min_score, max_score = float(scores.min()), float(scores.max())
        point_count = min(MAX_POINTS_PER_SNIPPET * len(scores), MAX_POINTS)
        step_seconds = np.linspace(0, edge_seconds[-1], point_count, endpoint=False)
        step_starts = np.searchsorted(edge_seconds, step_seconds, "right") - 1
        peaks = np.maximum.reduceat(scores, step_starts)
        score_range = max_score - min_score or 1
        quantized = np.rint((peaks - min_score) / score_range * 255).astype(np.uint8)
        return cls(min_score, max_score, quantized.tobytes().hex())

    @property
    def points(self) -> Array:
        """The bytes of `quantized_scores`."""
        return np.frombuffer(bytes.fromhex(self.quantized_scores), np.uint8)

    def downsample(self, max_points: int) -> Self:
        """Max-pool the curve into at most `max_points` steps."""
        points = self.points
        if len(points) <= max_points:
            return self
        peaks = np.maximum.reduceat(points, np.arange(max_points) * len(points) // max_points)
        return replace(self, quantized_scores=peaks.tobytes().hex())


def join_curves(curves: Sequence[ScoreCurve], durations: Sequence[float]) -> ScoreCurve:
    """Return one curve of consecutive videos, which last `durations` seconds."""
    if len(curves) == 1:
        return curves[0]
    # An hour of a live camera has up to 1,800 curves, so no NumPy call is made per curve.
    text = "".join(curve.quantized_scores for curve in curves)
    counts = np.array([len(curve.quantized_scores) // 2 for curve in curves])
    min_scores = np.repeat([curve.min_score for curve in curves], counts)
    max_scores = np.repeat([curve.max_score for curve in curves], counts)
    points = np.frombuffer(bytes.fromhex(text), np.uint8)
    scores = min_scores + points / 255 * (max_scores - min_scores)
    step_durations = np.repeat(np.divide(durations, counts), counts)
    return ScoreCurve.from_scores(scores, step_durations)


def compute_score_curves(track: Track, queries: Iterable[str]) -> dict[str, ScoreCurve]:
    """Return one curve per query. The empty query stands for the track's overall score."""
    durations = track.timeline.snippet_durations
    return {
        query: ScoreCurve.from_scores(track.select_query(query).score, durations)
        for query in queries
    }

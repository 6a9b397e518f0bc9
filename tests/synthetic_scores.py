"""Synthetic score streams of the one-class detector, and a simulation of its adaptive threshold."""

from typing import NamedTuple

import numpy as np

from tests.support import make_track
from vadflow.events.adaptive_threshold import PeakSample, estimate_threshold, find_score_peaks
from vadflow.events.extraction import find_events

DEFAULT_THRESHOLD = 0.5
SNIPPETS_PER_HOUR = 7200
EVIDENCE_AT_DEFAULT = 4  # The detector's score is E / (E + 4).
PASSING_OBJECTS_PER_HOUR = 120
BUMP_SHAPE = np.array([0.4, 0.8, 1, 0.8, 0.4])
REAL_SCORE_RANGE = 0.55, 0.95


class SimulationResult(NamedTuple):
    threshold: float
    false_alarms_per_hour: float
    real_event_recall: float


def generate_noise_track(rng, hours, alarms_per_hour):
    """Return normal footage with about `alarms_per_hour` events at the default threshold.

    Objects pass as a Poisson process, and the evidence of each is exponentially distributed.
    """
    evidence = np.zeros(round(hours * SNIPPETS_PER_HOUR))
    count = rng.poisson(hours * PASSING_OBJECTS_PER_HOUR)
    scale = EVIDENCE_AT_DEFAULT / np.log(PASSING_OBJECTS_PER_HOUR / alarms_per_hour)
    indices = rng.integers(len(evidence) - len(BUMP_SHAPE), size=(count, 1))
    bumps = rng.exponential(scale, (count, 1)) * BUMP_SHAPE
    np.maximum.at(evidence, indices + np.arange(len(BUMP_SHAPE)), bumps)
    return make_track(evidence / (evidence + EVIDENCE_AT_DEFAULT), fps=2)


def estimate_track_threshold(track, target_rate=1):
    (peaks,) = find_score_peaks([track])
    _, times, scores = np.reshape(peaks, (-1, 3)).T
    sample = PeakSample(times, scores, track.timeline.duration)
    return estimate_threshold(sample, DEFAULT_THRESHOLD, target_rate)


def simulate_camera(rng, hours, test_track, alarms_per_hour, real_per_hour, target_rate=1):
    """Estimate a threshold from `hours` that include real events, and apply it to `test_track`."""
    track = generate_noise_track(rng, hours, alarms_per_hour)
    real_scores = rng.uniform(*REAL_SCORE_RANGE, rng.poisson(hours * real_per_hour))
    track.score[rng.integers(len(track.score), size=len(real_scores))] = real_scores
    threshold = estimate_track_threshold(track, target_rate)
    test_hours = len(test_track.score) / SNIPPETS_PER_HOUR
    recall = (rng.uniform(*REAL_SCORE_RANGE, 1000) > threshold).mean()
    return SimulationResult(threshold, len(find_events(test_track, threshold)) / test_hours, recall)

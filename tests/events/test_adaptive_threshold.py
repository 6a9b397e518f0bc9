"""The adaptive threshold, on synthetic score streams."""

import numpy as np
import pytest

from tests.support import make_track
from tests.synthetic_scores import (
    SNIPPETS_PER_HOUR,
    estimate_track_threshold,
    generate_noise_track,
    simulate_camera,
)
from vadflow.cameras.tampering import TAMPERING_SCORE
from vadflow.events.adaptive_threshold import find_score_peaks
from vadflow.events.calibration import calibrate_thresholds


def make_event_track(hours, event_hours, score):
    scores = np.zeros(round(hours * SNIPPETS_PER_HOUR))
    scores[(np.asarray(event_hours) * SNIPPETS_PER_HOUR).astype(int)] = score
    return make_track(scores, fps=2)


@pytest.mark.parametrize(
    ("hours", "event_count", "span_hours"),
    [(200 / 3600, 10, 200 / 3600), (0.2, 30, 0.2), (1, 100, 1), (24, 100, 0.95)],
)
def test_real_events_within_one_hour_do_not_raise_threshold(hours, event_count, span_hours):
    event_hours = (hours - span_hours) / 2 + np.linspace(0, span_hours, event_count, endpoint=False)
    assert estimate_track_threshold(make_event_track(hours, event_hours, 0.7)) == 0.5


@pytest.mark.parametrize("score", [0.81, TAMPERING_SCORE])
def test_clear_events_do_not_raise_threshold(score):
    assert estimate_track_threshold(make_event_track(12, np.arange(0, 12, 0.1), score)) == 0.5


def test_threshold_rises_gradually_to_its_maximum():
    thresholds = [
        estimate_track_threshold(make_event_track(hours, np.arange(0, hours - 0.01, 0.02), 0.8))
        for hours in np.arange(0.5, 8, 0.25)
    ]
    assert (thresholds[2], thresholds[-1]) == (0.5, 0.8)
    assert 0 <= np.diff(thresholds).min() <= np.diff(thresholds).max() < 0.021


@pytest.mark.parametrize(("target_rate", "min_rate", "max_rate"), [(1, 0.8, 2), (4, 3, 6)])
def test_noisy_camera_approaches_target_rate(target_rate, min_rate, max_rate):
    rng = np.random.default_rng(0)
    test_track = generate_noise_track(rng, 100, 20)
    result = simulate_camera(rng, 48, test_track, 20, 0.25, target_rate)
    assert min_rate < result.false_alarms_per_hour < max_rate
    assert result.real_event_recall > 0.5


@pytest.mark.parametrize("hours", [2, 6, 24])
def test_camera_at_target_rate_rarely_gets_higher_threshold(hours):
    rng = np.random.default_rng(0)
    thresholds = [estimate_track_threshold(generate_noise_track(rng, hours, 1)) for _ in range(20)]
    assert min(thresholds) == 0.5
    assert thresholds.count(0.5) >= 19


def test_only_rate_above_one_lowers_threshold():
    track = generate_noise_track(np.random.default_rng(0), 24, 0.05)
    thresholds = [estimate_track_threshold(track, rate) for rate in (0.1, 1, 3, 10, 1000)]
    assert thresholds[:2] == [0.5, 0.5]
    assert 0.5 > thresholds[2] > thresholds[3] >= thresholds[4] == 0.3
    assert estimate_track_threshold(track.slice_snippets(0, 120), 10) == 0.5


def test_peak_counts_once_across_tracks_and_plateaus():
    scores = np.zeros(400)
    scores[[95, 105]], scores[200:350] = (0.6, 0.7), 0.55
    tracks = [make_track(part, fps=2) for part in np.split(scores, [100, 300])]
    assert find_score_peaks(tracks) == [[], [(2.75, 2.75, 0.7), (50.25, 50.25, 0.55)], []]


def test_long_event_is_at_most_one_peak():
    scores = np.r_[np.zeros(50), np.random.default_rng(0).uniform(0.6, 0.75, 1200), np.zeros(50)]
    (peaks,) = find_score_peaks([make_track(scores, fps=2)])
    assert len(peaks) <= 1


def test_calibration_is_limited_by_max_threshold_and_warns():
    tracks = [("gate", make_event_track(0.1, [0.05], 0.93))]
    assert calibrate_thresholds(tracks, 0.5).get_threshold(1) == 0.93
    calibration = calibrate_thresholds(tracks, 0.5, 0.8)
    assert calibration.get_threshold(1, "gate") == 0.8
    (warning,) = calibration.get_insufficient_data_warnings(1)
    assert "limited to 0.8" in warning
    assert "up to 0.93" in warning

"""The detector's part of the runtime estimate."""

import pytest

from tests.support import build_video_indexes
from tests.synthetic_objects import Sprite, write_sprite_video
from vadflow.extraction import runtime_estimate
from vadflow.extraction.recipe import Recipe


@pytest.mark.parametrize(
    "sampling", [{"seconds": 0.5}, {"stride": 15}, {"seconds": 0.5, "view": "ten_crop"}]
)
def test_detector_runs_once_per_second(sampling):
    with_detector, without_detector = (
        runtime_estimate.estimate_encoding_seconds(
            Recipe(output="detections", **sampling, **settings), 200, threads=2, uses_gpu=False
        )
        for settings in ({}, {"detector": None})
    )
    expected_seconds = 100 * runtime_estimate.DETECTOR_CORE_SECONDS / 2
    assert with_detector - without_detector == pytest.approx(expected_seconds)


@pytest.mark.parametrize(("final_left", "expected_fraction"), [(20, 0), (80, 1)])
def test_only_moving_video_counts(final_left, expected_fraction, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime_estimate, "SAMPLE_INTERVAL_SECONDS", 1)
    sprite = Sprite("person", [(0, 20, 60), (3, final_left, 60)])
    indexes = build_video_indexes(write_sprite_video(tmp_path / "a.mp4", 3, [sprite]))
    assert runtime_estimate._measure_workload(indexes).inspected_fraction == expected_fraction

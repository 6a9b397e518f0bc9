"""The effect of verdicts and masks on later scans and on the review, with synthetic pedestrians."""

import shutil
from functools import partial

import numpy as np
import pytest

import vadflow
from tests.support import run_ffmpeg
from tests.synthetic_scene import PEDESTRIAN_TOP_Y, generate_pedestrians, write_pedestrian_video
from vadflow.extraction import feature_cache
from vadflow.review.service import ReviewService

# The start in seconds, the speed in pixels per frame, and the top y of each anomalous pedestrian.
RUNNER = 3, 8, PEDESTRIAN_TOP_Y
TRESPASSER = 12, 4, 20
MAX_RUNNER_PEAK_SECONDS = 9


@pytest.fixture(scope="module")
def model_path(tmp_path_factory, recipe):
    directory = tmp_path_factory.mktemp("normal")
    for seed in range(3):
        write_pedestrian_video(directory / f"{seed}.mp4", 20, generate_pedestrians(20, seed))
    model = vadflow.fit(vadflow.features(directory, model=recipe.model), alarming=())
    model.save(directory / "model")
    return directory / "model"


@pytest.fixture(scope="module")
def anomalous_path(tmp_path_factory):
    pedestrians = [*generate_pedestrians(20, 9), RUNNER, TRESPASSER]
    return write_pedestrian_video(tmp_path_factory.mktemp("day") / "day.mp4", 20, pedestrians)


@pytest.fixture
def run_scan(model_path, anomalous_path, tmp_path):
    """Scans `in`, which starts with day.mp4, into `out`."""
    (tmp_path / "in").mkdir()
    shutil.copy(anomalous_path, tmp_path / "in")
    return partial(vadflow.scan, tmp_path / "in", tmp_path / "out", model=model_path)


def is_runner(event):
    return event.peak < MAX_RUNNER_PEAK_SECONDS


def classify_events(events):
    return sorted((event.video, "runner" if is_runner(event) else "trespasser") for event in events)


def test_false_verdict_dismisses_matching_events_in_new_files_only(run_scan, tmp_path):
    runner, trespasser = sorted(run_scan().events, key=lambda event: event.start)
    verdicts_text = f"Video;Start;End;Verdict\nDAY.MP4;{runner.start};{runner.end};FALSE\n"
    (tmp_path / "out/verdicts.csv").write_text(verdicts_text)
    result = run_scan()
    remaining = [(event.id, event.score) for event in result.events]
    assert remaining == [(trespasser.id, trespasser.score)]
    assert result.scores["day.mp4"].score[slice(*runner.rows)].max() < 0.5

    # The verdict's descriptor outlives its video.
    path = tmp_path / "in/day.mp4"
    run_ffmpeg("-i", path, "-qp", "0", path.with_name("copy.mp4"))
    path.unlink()
    assert classify_events(run_scan().events) == [("copy.mp4", "trespasser")]
    assert (tmp_path / "out/verdicts.csv").read_text() == verdicts_text


def test_verdict_applies_only_to_its_interval_and_content(run_scan, tmp_path):
    before = run_scan()
    service = ReviewService(tmp_path / "out")
    service.verdicts.add_verdict("day.mp4", 8.5, 10, True, "a cat")
    service.verdicts.add_verdict("day.mp4", 0, 1.5, False)
    review = service.get_review()
    (cat,) = (event for event in review.events if event.id in review.event_verdicts)
    assert (cat.start, cat.end, review.event_verdicts[cat.id].label) == (8.5, 10, "a cat")

    after = run_scan()
    assert {event.id for event in after.events} == {event.id for event in [*before.events, cat]}
    changes = after.scores["day.mp4"].score - before.scores["day.mp4"].score
    assert np.flatnonzero(changes > 0).tolist() == [17, 18, 19]
    # The false verdict's snippets are already far below the threshold, so it lowers nothing.
    assert np.flatnonzero(changes < 0).tolist() == []

    write_pedestrian_video(tmp_path / "in/day.mp4", 20, generate_pedestrians(20, 5))
    assert not run_scan().events


def test_review_follows_added_changed_and_removed_verdicts(run_scan, tmp_path, monkeypatch):
    write_pedestrian_video(tmp_path / "in/next.mp4", 20, [*generate_pedestrians(20, 9), RUNNER])
    raw_events = run_scan().events
    monkeypatch.delattr(feature_cache, "populate_cache")
    reader, writer = ReviewService(tmp_path / "out"), ReviewService(tmp_path / "out")
    assert reader.get_review().events == raw_events
    runner = next(event for event in raw_events if event.video == "next.mp4")
    interval = runner.video, runner.start, runner.end

    writer.verdicts.add_verdict(*interval, False)
    expected = [("day.mp4", "trespasser"), ("next.mp4", "runner")]
    assert classify_events(reader.get_review().events) == expected
    assert classify_events(run_scan().events) == [("day.mp4", "trespasser")]
    writer.verdicts.add_verdict(*interval, True)
    scores = {event.id: event.score for event in reader.get_review().events}
    is_boosted = [scores[event.id] > event.score for event in raw_events]
    assert is_boosted == list(map(is_runner, raw_events))
    (verdict,) = reader.get_review().verdicts
    writer.verdicts.remove_verdict(verdict.row_key, expected={})
    assert reader.get_review().events == raw_events


def test_mask_hides_existing_events_and_applies_to_later_scans(run_scan, tmp_path):
    assert len(run_scan().events) == 2
    service = ReviewService(tmp_path / "out")
    service.areas.set_masks("camera 1", [[[0, 0], [1, 0], [1, 0.4], [0, 0.4]]])
    assert classify_events(service.get_review().events) == [("day.mp4", "runner")]
    write_pedestrian_video(tmp_path / "in/a first.mp4", 4, background_seed=3)
    result = run_scan()
    assert result.cameras == {"a first.mp4": "camera 2", "day.mp4": "camera 1"}
    events = [event for event in result.events if event.video == "day.mp4"]
    assert classify_events(events) == [("day.mp4", "runner")]
    with pytest.raises(vadflow.VadflowError, match="not an area"):
        service.areas.set_masks("camera 1", [[[0, 0], [640, 0], [640, 40]]])


def test_summary_lists_verdicts_that_match_no_video(run_scan, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/verdicts.csv").write_text("video,start,end,verdict\ndya.mp4,3,6,false\n")
    assert "These verdicts match no scanned video: dya.mp4 at 3 s." in run_scan().account

"""A watch's baseline is in its history, and is a bounded sample of the camera's video."""

import shutil

import numpy as np
import pytest

import vadflow
from tests.pipeline.cut_recordings import (
    cut_recording,
    read_recording_intervals,
    watch_arriving_files,
)
from tests.pipeline.recorder_support import copy_to_recorder
from tests.pipeline.test_file_boundaries import render_pedestrian_recording
from tests.synthetic_scene import PEDESTRIAN_TOP_Y, write_pedestrian_video
from vadflow.core.tracks import Timeline, Track
from vadflow.methods.interface import Footage
from vadflow.methods.recommended.one_class.cell_detector import CellDetector
from vadflow.pipeline import baseline_sample
from vadflow.store.event_store import EventStore

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")


def build_footage(seconds, busy_minutes=()):
    """Return footage whose one feature is the snippet's index, and that flickers while busy."""
    snippets = np.arange(2 * seconds)
    thumbnails = np.zeros((len(snippets), 2, 2), np.uint8)
    thumbnails[:, 0, 0] = 100 * (snippets % 2) * np.isin(snippets // 120, busy_minutes)
    timeline = Timeline(np.arange(len(snippets) + 1), np.arange(len(snippets) + 1) / 2)
    return Footage(timeline, snippets[:, None, None], outputs={"thumbnail": thumbnails})


def sample_in_steps(footage, step, directory):
    """Return the runs of sampled snippets, after a restart every `step` snippets."""
    directory.mkdir()
    store = EventStore(directory)
    with store.begin_write():
        for start in range(0, len(footage.timeline), step):
            sample = baseline_sample.BaselineSample(store.baselines, "gate")
            sample.add_footage(footage, start, min(start + step, len(footage.timeline)), start / 2)
            sample.save()
    runs = baseline_sample.BaselineSample(store.baselines, "gate").load_footage("gate")
    return [run.features[:, 0].tolist() for run in runs]


def test_sample_is_bounded_prefers_activity_and_does_not_depend_on_cuts(tmp_path, monkeypatch):
    monkeypatch.setattr(baseline_sample, "MAX_BLOCKS", 4)
    footage = build_footage(30 * 60, busy_minutes=[3, 4, 17])
    runs = sample_in_steps(footage, len(footage.timeline), tmp_path / "whole")
    assert sample_in_steps(footage, 23, tmp_path / "cut") == runs
    assert list(range(3 * 120, 5 * 120)) in runs
    minutes = {snippet // 120 for run in runs for snippet in run}
    assert (len(minutes), sum(map(len, runs))) == (5, 5 * 120)
    assert {3, 4, 17, 29} <= minutes


@pytest.mark.parametrize("first_command", ["watch", "scan"])
def test_deleting_the_cache_changes_no_score(
    pedestrian_videos, first_command, tmp_path, empty_cache
):
    # Runners fill this video, so they are no event if it is its own baseline.
    runners = [(start, 8, PEDESTRIAN_TOP_Y) for start in range(-3, 10)]
    busy_path = write_pedestrian_video(tmp_path / "runners.mp4", 10, runners)
    scores = []
    for deletes_cache in False, True:
        recorder, output_directory = (
            tmp_path / f"in{deletes_cache}",
            tmp_path / f"out{deletes_cache}",
        )
        for minute in range(4):
            copy_to_recorder(pedestrian_videos[minute], recorder, minute)
        if first_command == "watch":
            vadflow.watch(recorder, output_directory, once=True)
        else:
            vadflow.scan(recorder, output_directory)
        if deletes_cache:
            shutil.rmtree(empty_cache)
        if deletes_cache and first_command == "watch":
            shutil.rmtree(recorder)
        name = copy_to_recorder(busy_path, recorder, 4).name
        (event,) = vadflow.watch(recorder, output_directory, once=True).events
        assert (event.video, event.duration) == (name, pytest.approx(10, abs=1))
        scores.append(EventStore(output_directory).videos.get_tracks(name).raw.score)
    np.testing.assert_array_equal(*scores)


def test_backlog_gets_the_scores_of_files_that_arrive_one_at_a_time(tmp_path):
    path = render_pedestrian_recording(tmp_path / "a.mp4", 80, [50])
    files = cut_recording(path, [130, 260, 520, 650], tmp_path / "files")
    watch_arriving_files(files, tmp_path)
    vadflow.watch(tmp_path / "files", tmp_path / "backlog", once=True)
    for file in files:
        actual, expected = (
            EventStore(tmp_path / name).videos.get_tracks(file.path.name).raw.score
            for name in ("out", "backlog")
        )
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_marginal_event_waits_for_the_first_fit_and_a_clear_one_does_not(tmp_path, monkeypatch):
    def score_by_position(_, footage):
        scores = np.zeros(len(footage.timeline))
        scores[4:8], scores[14:20], scores[16] = 0.55, 0.55, 0.9
        return Track(footage.timeline, scores)

    monkeypatch.setattr(CellDetector, "__call__", score_by_position)
    path = render_pedestrian_recording(tmp_path / "a.mp4", 34)
    files = cut_recording(path, [130, 299], tmp_path / "files")
    intervals = []

    def record_intervals(_):
        intervals.append(read_recording_intervals(tmp_path / "out", files))

    assert len(watch_arriving_files(files, tmp_path, record_intervals)) == 2
    assert intervals == [[(7, 10)], [(2, 4), (7, 10)], [(2, 4), (7, 10)]]

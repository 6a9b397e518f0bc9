"""The history stays consistent when commands overlap, fail midway, or meet colliding names."""

import shutil

import pytest

import vadflow
from tests.pipeline.recorder_support import copy_to_recorder
from vadflow.pipeline import scan as scan_module
from vadflow.pipeline import watch_loop
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.window_scorer import WindowScorer
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore


def test_watch_raises_while_a_scan_of_its_output_directory_runs(
    pedestrian_videos, pedestrian_model, tmp_path, monkeypatch
):
    path = copy_to_recorder(pedestrian_videos[4], tmp_path / "in", 0)
    arguments = path.parent, tmp_path / "out"
    score_chunks, errors = scan_module.score_chunks, []

    def start_watch_and_score(*score_arguments):
        with pytest.raises(vadflow.VadflowError) as error:
            vadflow.watch(*arguments, once=True, model=pedestrian_model)
        errors.append(str(error.value))
        return score_chunks(*score_arguments)

    monkeypatch.setattr(scan_module, "score_chunks", start_watch_and_score)
    assert len(vadflow.scan(*arguments, model=pedestrian_model).events) == 1
    assert errors == [f"Another watch or scan is already writing to {tmp_path / 'out'}."]


def test_rescan_gives_distinct_ids_when_a_new_video_takes_a_stored_name(
    pedestrian_videos, pedestrian_model, tmp_path
):
    (tmp_path / "site/z").mkdir(parents=True)
    shutil.copy(pedestrian_videos[4], tmp_path / "site/z/camera.mp4")
    (first_event,) = vadflow.scan(
        tmp_path / "site/z", tmp_path / "out", model=pedestrian_model
    ).events
    shutil.copy(pedestrian_videos[4], tmp_path / "site/camera.mp4")
    events = vadflow.scan(tmp_path / "site", tmp_path / "out", model=pedestrian_model).events
    ids = {event.video: event.id for event in events}
    assert ids.keys() == {"camera.mp4", "z/camera.mp4"}
    assert ids["z/camera.mp4"] == first_event.id != ids["camera.mp4"]


def test_baseline_refit_after_a_mask_change_is_retried_after_a_failure(
    pedestrian_videos, pedestrian_model, tmp_path
):
    path = copy_to_recorder(pedestrian_videos[0], tmp_path / "normal", 0)
    context = ScoringContext(ScanOptions(model=pedestrian_model, normal=[path]), tmp_path)
    store = EventStore(tmp_path)
    scorer = WindowScorer(context, store)
    polygons = (((0.0, 0.0), (1.0, 0.0), (1.0, 0.3)),)
    store.cameras.set_masks("ch01", polygons)

    moved_path = path.rename(tmp_path / "unavailable")
    with pytest.raises(vadflow.VadflowError):
        scorer.reload_cameras_and_refit_if_changed()
    moved_path.rename(path)
    scorer.reload_cameras_and_refit_if_changed()
    normal_videos = scorer.fixed_baseline.normal_videos
    assert [index.mask_polygons for index in normal_videos.video_indexes.values()] == [polygons]


def test_restored_file_is_no_longer_listed_as_unreadable(
    pedestrian_videos, pedestrian_model, tmp_path, monkeypatch
):
    def watch_once():
        return vadflow.watch(path.parent, tmp_path / "out", once=True, model=pedestrian_model)

    monkeypatch.setattr(watch_loop, "INCOMPLETE_FILE_SECONDS", 0)
    path = copy_to_recorder(pedestrian_videos[4], tmp_path / "in", 0)
    assert watch_once().videos == [path.name]
    path.write_bytes(b"corrupt" * 1000)
    assert list(watch_once().unreadable) == [path.name]
    shutil.copy(pedestrian_videos[4], path)
    assert watch_once().videos == []
    assert ReviewService(tmp_path / "out").get_review().history.unreadable == {}

"""A watch follows files that are copied or renamed, and scores again what a mask had hidden."""

import os
import shutil
from functools import partial

import pytest

import vadflow
from tests.pipeline.recorder_support import read_event_rows
from vadflow.pipeline import stale_videos
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore
from vadflow.store.file_states import FileStatus

NAME = "gate_20270103140000.mkv"
FULL_FRAME = [[0, 0], [1, 0], [1, 1], [0, 1]]


@pytest.fixture
def recorder_directory(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watch_once(recorder_directory, gray_scene, tmp_path):
    model = gray_scene.model_path
    return partial(vadflow.watch, recorder_directory, tmp_path / "out", once=True, model=model)


@pytest.mark.parametrize("copy_name", [f"backup/{NAME}", f"Copy of {NAME}", "incident.mkv"])
def test_copy_of_a_scored_file_raises_no_second_event(
    watch_once, gray_scene, recorder_directory, copy_name, tmp_path
):
    shutil.copy(gray_scene.anomalous_path, recorder_directory / NAME)
    (event,) = watch_once().events
    (recorder_directory / "backup").mkdir()
    shutil.copy(recorder_directory / NAME, recorder_directory / copy_name)
    assert watch_once().events == []
    assert [(row["id"], row["video"]) for row in read_event_rows(tmp_path / "out")] == [
        (event.id, NAME)
    ]


def test_equal_bytes_at_another_time_or_on_another_channel_are_other_footage(
    watch_once, gray_scene, recorder_directory
):
    names = ["ch01_20270103140000.mkv", "ch01_20270103150000.mkv", "ch02_20270103150000.mkv"]
    for name in *names, f"Copy of {names[0]}":
        shutil.copy(gray_scene.anomalous_path, recorder_directory / name)
    assert sorted(event.video for event in watch_once().events) == names


def test_equal_bytes_in_two_numbered_events_of_a_recorder_are_other_footage(
    watch_once, gray_scene, recorder_directory
):
    names = [f"1/2026-11-03/{number}/{number}-video.mp4" for number in (71, 72)]
    for name in names:
        (recorder_directory / name).parent.mkdir(parents=True)
        shutil.copy(gray_scene.anomalous_path, recorder_directory / name)
    assert [event.video for event in watch_once().events] == names


def test_rename_to_a_timestamped_name_sets_the_time_even_if_the_old_name_is_reused(
    watch_once, gray_scene, recorder_directory, tmp_path
):
    path = recorder_directory / "current.mkv"
    shutil.copy(gray_scene.anomalous_path, path)
    (event,) = watch_once().events
    assert event.time == ""
    path.rename(recorder_directory / NAME)
    shutil.copy(gray_scene.normal_path, path)
    result = watch_once()
    assert (result.videos, result.events) == (["current.mkv"], [])
    (row,) = read_event_rows(tmp_path / "out")
    assert (row["id"], row["video"], row["time"]) == (event.id, NAME, "2027-01-03T14:00:08")


def test_file_with_a_latin_1_name_can_be_touched_and_renamed(
    watch_once, gray_scene, recorder_directory, tmp_path
):
    path = recorder_directory / os.fsdecode(b"T\xfcr_20270103140000.mkv")
    shutil.copy(gray_scene.anomalous_path, path)
    (event,) = watch_once().events
    path.chmod(0o664)
    shutil.copy(gray_scene.normal_path, recorder_directory / NAME)
    assert watch_once().videos == [NAME]
    path.rename(path.with_suffix(".MKV"))
    assert watch_once().videos == []
    (row,) = read_event_rows(tmp_path / "out")
    assert (row["id"], row["video"]) == (event.id, "T\\xfcr_20270103140000.MKV")


@pytest.mark.parametrize("is_drawn", [True, False])
def test_removing_a_mask_yields_the_events_that_it_hid(
    watch_once, gray_scene, recorder_directory, is_drawn, tmp_path
):
    cameras_path = tmp_path / "cameras.yaml"

    def set_masks(polygons):
        if is_drawn:
            ReviewService(tmp_path / "out").areas.set_masks("gate", polygons)
        else:
            cameras_path.write_text(f"gate: {{files: 'gate*', ignore: {polygons}}}")

    cameras_path.write_text("gate: {files: 'gate*'}")
    shutil.copy(gray_scene.normal_path, recorder_directory / "gate_20270103130000.mkv")
    watch_once(cameras=cameras_path)
    set_masks([FULL_FRAME])
    shutil.copy(gray_scene.anomalous_path, recorder_directory / NAME)
    result = watch_once(cameras=cameras_path)
    assert (result.videos, result.events) == ([NAME], [])
    assert watch_once(cameras=cameras_path).videos == []

    set_masks([])
    (event,) = watch_once(cameras=cameras_path).events
    assert (event.video, event.start, event.end) == (NAME, 8, 12)
    assert watch_once(cameras=cameras_path).videos == []


def test_report_keeps_the_warning_about_an_earlier_file(
    watch_once, gray_scene, recorder_directory, tmp_path
):
    data = gray_scene.anomalous_path.read_bytes()
    (recorder_directory / "cut.mkv").write_bytes(data[: len(data) * 3 // 4])
    watch_once()
    shutil.copy(gray_scene.normal_path, recorder_directory / NAME)
    watch_once()
    warning = "damaged, and read in part: cut.mkv"
    assert warning in (tmp_path / "out/report.html").read_text()
    (recorder_directory / "cut.mkv").write_bytes(data)
    watch_once()
    assert warning not in (tmp_path / "out/report.html").read_text()


def test_masked_video_that_cannot_be_queued_does_not_block_the_others(
    watch_once, gray_scene, recorder_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(stale_videos, "MAX_STALE_VIDEOS", 1)
    cameras_path = tmp_path / "cameras.yaml"
    cameras_path.write_text(f"gate: {{files: 'gate*', ignore: {FULL_FRAME}}}")
    shutil.copy(gray_scene.normal_path, recorder_directory / "gate_20270103130000.mkv")
    shutil.copy(gray_scene.anomalous_path, recorder_directory / NAME)
    assert watch_once(cameras=cameras_path).events == []
    states = EventStore(tmp_path / "out").file_states
    states.set_files([states.get_file("", "gate_20270103130000.mkv").mark_done(FileStatus.SKIPPED)])

    cameras_path.write_text("gate: {files: 'gate*'}")
    assert [event.video for event in watch_once(cameras=cameras_path).events] == [NAME]

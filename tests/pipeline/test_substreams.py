"""Footage is scored once, in whichever streams and order a recorder saves it."""

import shutil

import pytest

import vadflow
from tests.support import run_ffmpeg
from vadflow.pipeline import file_processor

MAIN_NAME = "2026-11-03/14/gate/00.10.mp4"
SUBSTREAM_NAME = "2026-11-03/14/gate@sub/00.10.mp4"


@pytest.fixture
def add_file_and_watch(tmp_path, gray_scene):
    """A function that copies `source_path` to `name`, and returns the result of one poll."""

    def copy_and_poll(source_path, name):
        path = tmp_path / "recordings" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, path)
        return vadflow.watch(
            tmp_path / "recordings", out=tmp_path / "out", model=gray_scene.model_path, once=True
        )

    return copy_and_poll


def test_substream_that_precedes_its_main_file_is_not_scored(add_file_and_watch, gray_scene):
    assert add_file_and_watch(gray_scene.normal_path, SUBSTREAM_NAME).videos == []
    result = add_file_and_watch(gray_scene.anomalous_path, MAIN_NAME)
    assert result.videos == [MAIN_NAME]
    assert result.unfinished == []
    assert [event.time for event in result.events] == ["2026-11-03T14:00:18+00:00"]


def test_substream_is_scored_if_no_main_file_arrives(add_file_and_watch, gray_scene, monkeypatch):
    result = add_file_and_watch(gray_scene.anomalous_path, SUBSTREAM_NAME)
    assert result.unfinished == [SUBSTREAM_NAME]
    monkeypatch.setattr(file_processor, "MAIN_STREAM_TIMEOUT_SECONDS", 0)
    result = add_file_and_watch(gray_scene.anomalous_path, ".hidden")
    assert result.videos == [SUBSTREAM_NAME]
    assert [event.camera for event in result.events] == ["gate"]


@pytest.mark.parametrize(
    ("main_name", "reasons_by_copy_name", "event_time"),
    [
        (
            "RecM02_DST20260710_140010_140030_6732828_983366.mp4",
            {"RecS02_DST20260710_140010_140030_6732828_13366.mp4": "substreams"},
            "2026-07-10T14:00:18",
        ),
        (
            f"recordings/{MAIN_NAME}",
            {
                f"recordings/{SUBSTREAM_NAME}": "substreams",
                "clips/previews/gate/1793714410.0-1793714430.0.mp4": "previews",
            },
            "2026-11-03T14:00:18+00:00",
        ),
    ],
)
def test_scan_reports_an_event_once(
    tmp_path, gray_scene, main_name, reasons_by_copy_name, event_time
):
    root = tmp_path / "recorder"
    for name in [main_name, *reasons_by_copy_name]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        options = ["-c", "copy"] if name == main_name else ["-s", "64x48"]
        run_ffmpeg("-i", gray_scene.anomalous_path, *options, root / name)
    result = vadflow.scan(root, out=tmp_path / "out", model=gray_scene.model_path)
    assert [(event.video, event.time) for event in result.events] == [(main_name, event_time)]
    assert result.passed_over == reasons_by_copy_name

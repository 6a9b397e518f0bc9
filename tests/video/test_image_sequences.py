"""Which images of a directory are read as frames."""

from dataclasses import replace

import pytest

from tests.support import build_video_indexes
from tests.video.recorder_files import read_frame_numbers, write_images
from vadflow.video.collection import collect_videos
from vadflow.video.index_cache import cache_index
from vadflow.video.source_files import list_frame_files


def format_names(template, start=1, stop=13):
    return [template.format(number) for number in range(start, stop)]


CAPTURE_NAMES = format_names("{:05d}-capture.jpg")
SNAPSHOT_NAMES = ["alarm.jpg", "objdetect.jpg", "snapshot-48x64.jpg", "snapshot.jpg"]


@pytest.mark.parametrize("analysis_count", [0, 3, 12])
def test_zoneminder_event_is_only_its_captured_frames(tmp_path, analysis_count):
    other_names = SNAPSHOT_NAMES + format_names("{:05d}-analyse.jpg", 1, analysis_count + 1)
    write_images(tmp_path / "71", CAPTURE_NAMES + other_names)
    assert read_frame_numbers(*build_video_indexes(tmp_path / "71")) == list(range(12))
    collection = collect_videos([tmp_path])
    assert list(collection.indexes) == ["71"]
    assert set(collection.skipped_files) == {f"71/{name}" for name in other_names}


@pytest.mark.parametrize(
    ("frame_names", "other_names"),
    [
        (format_names("{}.jpg"), format_names("{}_depth.png")),
        (format_names("frame{}.jpg"), format_names("mask{}.png")),
        (format_names("day{}.jpg") + format_names("night{}.jpg"), ["cover.jpg"]),
        ([*format_names("{}.jpg"), "13.png"], []),
        (["11-59-59AM.jpg", "12-00-04PM.jpg", "last.jpg"], []),
    ],
)
def test_list_frame_files_omits_only_images_outside_a_sequence(tmp_path, frame_names, other_names):
    for name in frame_names + other_names:
        (tmp_path / name).touch()
    assert [path.name for path in list_frame_files(tmp_path)] == frame_names


@pytest.mark.usefixtures("empty_cache")
def test_0_3_0_index_that_includes_snapshots_is_replaced(tmp_path):
    write_images(tmp_path / "71", CAPTURE_NAMES + SNAPSHOT_NAMES)
    (index,) = build_video_indexes(tmp_path / "71")
    cache_index(replace(index, probe_version=0, hashed_size=16, content_hash="0" * 64), None)
    assert build_video_indexes(tmp_path / "71")[0].cache_key == index.cache_key

"""A camera keeps its name and masks across files, scans and restarts, and two never merge."""

import shutil
import sqlite3
from contextlib import closing
from itertools import count

import numpy as np
import pytest

import vadflow
from tests.released.fixtures import RELEASE_0_3_0
from tests.support import write_video
from tests.synthetic_scene import generate_texture
from vadflow.store.event_store import EventStore

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")

MASK = (((0, 0), (1, 0), (1, 0.25)),)
WIDE_VIEW = generate_texture(0, width=260)
DAY, NUDGED = WIDE_VIEW[:, :240], WIDE_VIEW[:, 10:250]
INFRARED = (255 - DAY) // 2
COVERED = np.full_like(DAY, 20)
TURNED, OTHER_VIEW = generate_texture(1), generate_texture(2)
FILE_NUMBERS = count()


def write_videos(directory, views_by_name):
    """Write 4 s of each view. No two files have the same content."""
    for name, view in views_by_name.items():
        frame = view[..., None].repeat(3, 2)
        frame[:2, :8] = np.unpackbits(np.uint8([next(FILE_NUMBERS)]))[:, None] * 255
        write_video(directory / name, [frame] * 4, 1, preset="ultrafast")


def scan_cameras(tmp_path, **options):
    return vadflow.scan(tmp_path / "today", tmp_path / "out", find="a van", **options).cameras


def watch_cameras(tmp_path):
    """Run a new watch once, and return the camera of each video in the history."""
    vadflow.watch(tmp_path / "today", tmp_path / "out", find="a van", once=True)
    records = EventStore(tmp_path / "out").videos.get_records()
    return {name: record.metadata.camera for name, record in records.items()}


def get_applied_masks(tmp_path, name):
    return EventStore(tmp_path / "out").videos.get_source(name).mask_polygons


def test_mask_on_one_channel_does_not_apply_to_another_with_the_same_view(tmp_path):
    first, second = "ch01_20261103140000.mp4", "ch02_20261103140000.mp4"
    write_videos(tmp_path / "today", {first: DAY, second: DAY})
    EventStore(tmp_path / "out").cameras.set_masks(scan_cameras(tmp_path)[first], MASK)
    cameras = scan_cameras(tmp_path)
    assert (get_applied_masks(tmp_path, first), get_applied_masks(tmp_path, second)) == (MASK, ())
    assert cameras == {first: "ch01", second: "ch02"}


def test_nudged_camera_keeps_its_name_and_mask(tmp_path):
    write_videos(tmp_path / "today", {"before.mp4": DAY})
    assert scan_cameras(tmp_path) == {"before.mp4": "camera 1"}
    EventStore(tmp_path / "out").cameras.set_masks("camera 1", MASK)
    write_videos(tmp_path / "today", {"after.mp4": NUDGED, "another.mp4": OTHER_VIEW})
    cameras = scan_cameras(tmp_path)
    assert cameras == {"after.mp4": "camera 1", "another.mp4": "camera 2", "before.mp4": "camera 1"}
    assert get_applied_masks(tmp_path, "after.mp4") == MASK


@pytest.mark.parametrize("view", [INFRARED, COVERED, TURNED], ids=["infrared", "covered", "turned"])
def test_watch_keeps_the_camera_when_its_view_changes_between_files(view, tmp_path):
    """The last file follows a gap, so only the view that was learned before identifies it."""
    views = {"20261103140000.mp4": DAY, "20261103140004.mp4": view, "20261103150000.mp4": view}
    for name in views:
        write_videos(tmp_path / "today", {name: views[name]})
        cameras = watch_cameras(tmp_path)
    assert cameras == dict.fromkeys(views, "camera 1")


def test_watch_separates_a_file_that_overlaps_a_stored_one(tmp_path):
    for name in "20261103140000.mp4", "20261103140001.mp4":
        write_videos(tmp_path / "today", {name: DAY})
        cameras = watch_cameras(tmp_path)
    assert list(cameras.values()) == ["camera 1", "camera 2"]


def test_cameras_are_named_after_their_directories(tmp_path):
    views = {
        "garage/1.mp4": DAY,
        "room/adl-01-cam0.mp4": TURNED,
        "room/fall-01-cam0.mp4": OTHER_VIEW,
        "walkway/Test001.mp4": DAY,
    }
    write_videos(tmp_path / "today", views)
    assert scan_cameras(tmp_path) == {name: name.partition("/")[0] for name in views}


@pytest.mark.parametrize(
    ("scanned_name", "normal_name", "normal_view"),
    [
        ("gate/1.mp4", "gate/1.mp4", INFRARED),
        ("gate/1.mp4", "1.mp4", DAY),
        ("1.mp4", "gate/1.mp4", DAY),
        ("ch01_20261103140000.mp4", "ch01_20261027020000.mp4", INFRARED),
    ],
    ids=["directory", "only scanned directory", "only normal directory", "channel"],
)
def test_normal_directories_reach_the_scanned_camera(
    scanned_name, normal_name, normal_view, tmp_path
):
    write_videos(tmp_path / "today", {scanned_name: DAY})
    write_videos(tmp_path / "calm", {normal_name: normal_view})
    write_videos(tmp_path / "vacation", {normal_name.replace("27", "28"): normal_view})
    cameras = scan_cameras(tmp_path, normal=[tmp_path / "calm", tmp_path / "vacation"])
    assert list(EventStore(tmp_path / "out").cameras.get_identities()) == [cameras[scanned_name]]


def restore_released_scan(tmp_path, *statements):
    """Copy 0.3.0's history of ch01 as `camera 1` and ch02 as `camera 2`, and edit it."""
    shutil.copytree(RELEASE_0_3_0 / "scan/recorder", tmp_path / "today")
    (tmp_path / "out").mkdir()
    path = shutil.copy(RELEASE_0_3_0 / "scan/output/history.sqlite", tmp_path / "out")
    with closing(sqlite3.connect(path)) as database, database:
        for statement in "UPDATE cameras SET ignored = '[]'", *statements:
            database.execute(statement)
    EventStore(tmp_path / "out").cameras.set_masks("camera 1", MASK)


def test_released_history_keeps_its_names_and_masks_at_night(tmp_path):
    restore_released_scan(tmp_path)
    night_names = "ch01_20270104020000.mp4", "ch02_20270104010000.mp4"
    write_videos(tmp_path / "today", dict.fromkeys(night_names, COVERED))
    cameras = scan_cameras(tmp_path)
    assert {(name[:4], camera) for name, camera in cameras.items()} == {
        ("ch01", "camera 1"),
        ("ch02", "camera 2"),
    }
    assert [get_applied_masks(tmp_path, name) for name in night_names] == [MASK, ()]


def test_channels_that_a_released_history_merged_are_separated(tmp_path, caplog):
    restore_released_scan(
        tmp_path,
        "DELETE FROM cameras WHERE name = 'camera 2'",
        "UPDATE videos SET camera = 'camera 1'",
        "UPDATE contents SET recording = json_set(recording, '$.camera', 'camera 1')",
    )
    cameras = scan_cameras(tmp_path)
    assert {
        (name[:4], camera, get_applied_masks(tmp_path, name)) for name, camera in cameras.items()
    } == {
        ("ch01", "camera 1", MASK),
        ("ch02", "ch02", ()),
    }
    assert "camera 1 included another camera, ch02" in caplog.text

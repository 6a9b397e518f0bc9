"""Which camera a video is assigned to, given its path, its time and its view."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.synthetic_scene import generate_texture
from vadflow.cameras.config import CameraSettings
from vadflow.cameras.identification import compute_background_signature, compute_view_similarity
from vadflow.cameras.identity import MAX_VIEWS
from vadflow.cameras.registry import CameraRegistry
from vadflow.cameras.sources import RecordedVideo
from vadflow.video.layouts import parse_path_timestamp
from vadflow.video.metadata import VideoMetadata


def compute_signature(seed, left=0, top=0):
    image = generate_texture(seed, 200, 280)[top : top + 160, left : left + 240]
    thumbnail = cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA)
    return compute_background_signature(thumbnail[None])


def describe_video(name, base_directory="/site", content_hash=None, duration=10):
    path = Path(base_directory, name)
    start = parse_path_timestamp(path)
    metadata = VideoMetadata(
        duration,
        [],
        start_time=start.isoformat() if start else "",
        content_hash=content_hash or str(path),
        width=240,
        height=160,
    )
    return RecordedVideo(name, path, metadata)


def register_videos(registry, seeds_by_name, base_directory="/site"):
    videos = [describe_video(name, base_directory) for name in seeds_by_name]
    return registry.register_videos(videos, list(map(compute_signature, seeds_by_name.values())))


def list_group_indices(names):
    return [names.index(name) for name in names]


# Each row is a video's name, the seed of its view, and its expected camera, in order of arrival.
CASES = {
    "channels with one view": [
        ("ch01_20261103140000.mp4", 0, "ch01"),
        ("ch02_20261103150000.mp4", 0, "ch02"),
        ("ch01_20261103230000.mp4", 1, "ch01"),
    ],
    "one channel on two recorders": [
        ("back/ch01_20261103140000.mp4", 0, "back/ch01"),
        ("front/ch01_20261103150000.mp4", 0, "front/ch01"),
        ("front/ch02_20261103160000.mp4", 0, "ch02"),
    ],
    "one channel in generic directories": [
        ("monday/ch01_20261102140000.mp4", 0, "ch01"),
        ("Backup 2/ch01_20261103140000.mp4", 1, "ch01"),
    ],
    "simultaneous channels in generic directories": [
        ("disk1/ch01_20261103140000.mp4", 0, "disk1/ch01"),
        ("disk2/ch01_20261103140000.mp4", 0, "disk2/ch01"),
    ],
    "date and hour directories": [
        ("gate/2026/11/03/14/20261103140000.mp4", 0, "gate"),
        ("yard/2026/11/03/15/20261103150000.mp4", 0, "yard"),
        ("gate/2026/11/04/02/20261104020000.mp4", 1, "gate"),
    ],
    "date directories directly in the scanned directory": [
        ("record/20261103/14/07.mp4", 0, "site"),
        ("record/20261104/02/30.mp4", 1, "site"),
    ],
    "Reolink, with and without daylight saving time": [
        ("Mp4Record/2026-07-10/RecM02_DST20260710_140010_140040_6732828_983366.mp4", 0, "site"),
        ("Mp4Record/2026-11-11/RecM02_20261111_140010_140040_6732828_98AB6F.mp4", 1, "site"),
    ],
    "ZoneMinder's event directories": [
        ("1/71/71-video.mp4", 0, "monitor 1"),
        ("1/72/72-video.mp4", 1, "monitor 1"),
        ("2/73/73-video.mp4", 0, "monitor 2"),
    ],
    "Frigate": [
        ("recordings/2026-11-03/14/gate/00.10.mp4", 0, "gate"),
        ("recordings/2026-11-03/14/yard/00.10.mp4", 0, "yard"),
        ("recordings/2026-11-04/02/gate/00.10.mp4", 1, "gate"),
    ],
    "continuation, and then the view": [
        ("20261103140000.mp4", 0, "camera 1"),
        ("20261103140010.mp4", 1, "camera 1"),
        ("20261103150000.mp4", 1, "camera 1"),
        ("20261103160000.mp4", 2, "camera 2"),
        ("20261103170000.mp4", 0, "camera 1"),
    ],
    "simultaneous files, and a turn between two": [
        ("20261103140000_1.mp4", 0, "camera 1"),
        ("20261103140000_2.mp4", 1, "camera 2"),
        ("20261103140010_1.mp4", 7, "camera 1"),
        ("20261103140010_2.mp4", 8, "camera 2"),
    ],
    "overlap with one view": [
        ("20261103140000.mp4", 0, "camera 1"),
        ("20261103140002.mp4", 0, "camera 2"),
    ],
    "pre-roll": [("20261103140000.mp4", 0, "camera 1"), ("20261103140007.mp4", 1, "camera 1")],
    "repeated hour": [
        ("gate/20261025023000.mp4", 0, "gate"),
        ("gate/20261025023002.mp4", 0, "gate"),
    ],
    "loose clips in camera directories": [
        ("garage/1.mp4", 0, "garage"),
        ("room/adl-01-cam0.mp4", 1, "room"),
        ("room/fall-01-cam0.mp4", 2, "room"),
        ("walkway/Test001.mp4", 0, "walkway"),
        ("walkway/Train001.mp4", 3, "walkway"),
    ],
    "loose clips in class directories": [
        ("RoadAccidents/1.mp4", 0, "camera 1"),
        ("fighting/1.mp4", 0, "camera 1"),
        ("fighting/2.mp4", 1, "camera 2"),
        ("normal/1.mp4", 1, "camera 2"),
        ("train/1.mp4", 2, "camera 3"),
    ],
    "camera directories below class directories": [
        ("fighting/gate/1.mp4", 0, "gate"),
        ("normal/gate/1.mp4", 1, "gate"),
        ("normal/yard/1.mp4", 0, "yard"),
    ],
    "loose clips with titles": [
        ("holiday/beach.mp4", 0, "camera 1"),
        ("holiday/hotel.mp4", 1, "camera 2"),
        ("ucf/Arson011_x264.mp4", 2, "camera 3"),
        ("ucf/Arson016_x264.mp4", 3, "camera 4"),
    ],
    "a dataset's channels": [
        ("fall-01-cam0.mp4", 0, "camera 1"),
        ("fall-01-cam1.mp4", 0, "camera 2"),
        ("fall-02-cam0.mp4", 1, "camera 3"),
    ],
    "streams of one file": [
        ("ch01_20261103140000.mkv", 0, "ch01"),
        ("ch01_20261103140000.mkv#2", 0, "ch01#2"),
    ],
    "a name that is not UTF-8": [("T\udcfcr_20261103140000.mp4", 0, "T\\xfcr")],
}


@pytest.mark.parametrize("case", CASES)
def test_batch_gets_the_expected_cameras_in_any_order(case):
    for rows in CASES[case], CASES[case][::-1]:
        names = register_videos(CameraRegistry(), {name: seed for name, seed, _ in rows})
        assert names == [camera for *_, camera in rows]


@pytest.mark.parametrize("case", CASES)
def test_single_arrivals_are_grouped_as_in_a_batch(case):
    registry = CameraRegistry()
    names = [register_videos(registry, {name: seed})[0] for name, seed, _ in CASES[case]]
    assert list_group_indices(names) == list_group_indices([camera for *_, camera in CASES[case]])


def test_later_camera_does_not_rename_an_earlier_one():
    registry = CameraRegistry()
    assert register_videos(registry, {"front/ch01_20261103140000.mp4": 0}) == ["ch01"]
    videos = {"back/ch01_20261103150000.mp4": 0, "front/ch01_20261103150000.mp4": 0}
    assert register_videos(registry, videos) == ["back/ch01", "ch01"]


def test_camera_keeps_its_name_when_its_parent_directory_is_scanned():
    registry = CameraRegistry()
    assert register_videos(registry, {"ch01_20261103140000.mp4": 0}, "/site/front") == ["ch01"]
    videos = {"back/ch01_20261103150000.mp4": 0, "front/ch01_20261103160000.mp4": 1}
    assert register_videos(registry, videos) == ["back/ch01", "ch01"]


def test_any_sibling_of_normal_is_a_class_directory(tmp_path):
    (tmp_path / "normal").mkdir()
    videos = {"climbing/1.mp4": 0, "climbing/2.mp4": 1, "running/1.mp4": 1}
    assert register_videos(CameraRegistry(), videos, tmp_path) == [
        "camera 1",
        "camera 2",
        "camera 2",
    ]


def test_copy_and_grown_file_keep_their_camera():
    registry = CameraRegistry()
    for video, seed in (
        (describe_video("20261103140000.mp4", content_hash="a"), 0),
        (describe_video("backup/20261103140000.mp4", content_hash="a"), 0),
        (describe_video("20261103140000.mp4", content_hash="b", duration=60), 1),
    ):
        assert registry.register_videos([video], [compute_signature(seed)]) == ["camera 1"]


def test_views_are_bounded_and_include_the_first():
    registry = CameraRegistry()
    register_videos(registry, {f"ch01_2026110314{seed:02}00.mp4": seed for seed in range(30)})
    views = registry.identities["ch01"].views
    assert len(views) == MAX_VIEWS
    np.testing.assert_array_equal(views[[0, -1]], [compute_signature(0), compute_signature(29)])


def test_new_camera_name_differs_from_configured_names_in_any_case():
    settings = CameraSettings.model_validate({"files": "other/*"})
    registry = CameraRegistry({"Camera 1": settings, "Gate": settings})
    assert register_videos(registry, {"a.mp4": 0, "gate/a.mp4": 1}) == ["camera 2", "gate 2"]


@pytest.mark.parametrize(("left", "top"), [(4, 3), (10, 0), (0, 10), (11, 10), (15, 0)])
def test_view_similarity_tolerates_a_shift(left, top):
    signature, shifted = compute_signature(0), compute_signature(0, left, top)
    similarity = compute_view_similarity(signature, shifted)
    assert similarity == pytest.approx(compute_view_similarity(shifted, signature), abs=1e-5)
    assert similarity > 0.55
    assert compute_view_similarity(compute_signature(1), shifted) < 0.25

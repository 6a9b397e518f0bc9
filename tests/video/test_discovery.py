"""Which files in a recorder's directory are scanned, and why the others are skipped."""

import shutil

import pytest

from tests.support import generate_numbered_frames, run_ffmpeg, write_video
from vadflow.video import discovery, indexer
from vadflow.video.collection import collect_videos
from vadflow.video.discovery import discover_videos
from vadflow.video.layouts import infer_camera_name
from vadflow.video.wall_clock import infer_recording_start

REOLINK_MAIN = "2026-07-10/RecM02_DST20260710_140010_140040_6732828_983366.mp4"
REOLINK_SUBSTREAM = "2026-07-10/RecS02_DST20260710_140010_140040_6732828_13366.mp4"
FRIGATE_MAIN = "recordings/2026-11-03/14/gate/00.10.mp4"
FRIGATE_SUBSTREAM = "recordings/2026-11-03/14/gate@sub/00.10.mp4"
FRIGATE_PREVIEW = "clips/previews/gate/1793714410.0-1793714440.0.mp4"
DAHUA_MAIN = "NVR_ch1_main_20261103140000_20261103150000.dav"


@pytest.fixture
def probed_names(monkeypatch):
    """The names of the files that have been sent to a worker process for probing."""
    names = []
    stream_task_results = indexer.stream_task_results

    def record_and_run_tasks(function, tasks, threads):
        names.extend(task[0].name for task in tasks)
        return stream_task_results(function, tasks, threads)

    monkeypatch.setattr(indexer, "stream_task_results", record_and_run_tasks)
    return names


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", generate_numbered_frames(4))


def create_files(root, names, source_path=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(source_path.read_bytes() if source_path else b"text")


def discover_names(root):
    """Return the relative names of the videos, and the reason for each skipped name."""
    result = discover_videos(root)
    return (
        {path.relative_to(root).as_posix() for path in result.video_paths},
        {path.relative_to(root).as_posix(): text for path, text in result.skipped_files.items()},
    )


@pytest.mark.parametrize(
    ("main_names", "substream_name"),
    [
        ([REOLINK_MAIN], REOLINK_SUBSTREAM),
        ([REOLINK_MAIN], "2026-07-10/RecS02_DST20260710_140008_140038_6732828_13366.mp4"),
        (
            ["2026-07-10/RecM02_20260710_235959_000030_6732828_983366.mp4"],
            "2026-07-11/RecS02_20260711_000001_000031_6732828_13366.mp4",
        ),
        ([FRIGATE_MAIN], FRIGATE_SUBSTREAM),
        (
            ["2026-11-03/23/gate/59.50.mp4", "2026-11-04/00/gate/00.00.mp4"],
            "2026-11-03/23/gate@sub/59.55.mp4",
        ),
        ([DAHUA_MAIN], "NVR_ch1_extra1_20261103141000_20261103142000.dav"),
        (["ch01_main_20261103140000.mp4"], "ch01_sub_20261103140001.mp4"),
        (["20261103140000-gate-main.mp4"], "20261103140000-gate-sub.mp4"),
        (
            ["gate/hi_quality/2026/11/03/1793714410250000.mp4"],
            "gate/lo_quality/2026/11/03/1793714411000000.mp4",
        ),
    ],
)
def test_substream_is_skipped_if_main_files_cover_it(tmp_path, main_names, substream_name):
    create_files(tmp_path, [*main_names, substream_name])
    assert discover_names(tmp_path) == (set(main_names), {substream_name: "substreams"})


@pytest.mark.parametrize(
    "names",
    [
        [REOLINK_SUBSTREAM],
        [REOLINK_MAIN, "2026-07-10/RecS02_DST20260710_140010_140500_6732828_13366.mp4"],
        [FRIGATE_SUBSTREAM, "recordings/2026-11-03/14/yard/00.10.mp4"],
        [
            FRIGATE_SUBSTREAM,
            "recordings/2026-11-03/14/gate/00.00.mp4",
            "recordings/2026-11-03/14/gate/00.20.mp4",
        ],
        [DAHUA_MAIN, "NVR_ch2_extra1_20261103140000_20261103150000.dav"],
        [
            "NVR_ch1_main_20261101015950_20261101010020.dav",
            "NVR_ch1_extra1_20261101120000_20261101130000.dav",
        ],
        [FRIGATE_PREVIEW],
    ],
)
def test_footage_that_only_a_copy_has_is_scanned(tmp_path, names):
    create_files(tmp_path, names)
    assert discover_names(tmp_path) == (set(names), {})


def test_frigate_footage_is_collected_once(tmp_path, video_path):
    create_files(tmp_path, [FRIGATE_MAIN, FRIGATE_SUBSTREAM, FRIGATE_PREVIEW], video_path)
    collection = collect_videos([tmp_path])
    assert list(collection.indexes) == [FRIGATE_MAIN]
    assert collection.skipped_files == {
        FRIGATE_SUBSTREAM: "substreams",
        FRIGATE_PREVIEW: "previews",
    }


def test_substream_is_scanned_if_the_user_names_it_or_its_directory(tmp_path, video_path):
    create_files(tmp_path, [FRIGATE_MAIN, FRIGATE_SUBSTREAM], video_path)
    path = tmp_path / FRIGATE_SUBSTREAM
    assert list(collect_videos([path]).paths.values()) == [path]
    assert list(collect_videos([path.parent]).paths.values()) == [path]


def test_substream_replaces_an_unreadable_main_file(tmp_path, video_path):
    create_files(tmp_path, [REOLINK_MAIN])
    create_files(tmp_path, [REOLINK_SUBSTREAM], video_path)
    collection = collect_videos([tmp_path])
    assert list(collection.indexes) == [REOLINK_SUBSTREAM]
    assert list(collection.unreadable) == [REOLINK_MAIN]
    assert collection.skipped_files == {}


def test_sidecars_are_skipped_without_probing(tmp_path, probed_names):
    sidecar_names = ["a.idx", "a.JSON", "a.mp4.thumb", "a.mp4.tmp", "a.dav_", "a.xml", "a.db"]
    metadata_names = ["@SSRECMETA/Preview/20261103PM/1793714410", "@eaDir/a.mp4/film.mp4"]
    create_files(tmp_path, ["a.mp4", *sidecar_names, *metadata_names])
    video_names, reasons = discover_names(tmp_path)
    assert probed_names == []
    assert video_names == {"a.mp4"}
    assert reasons == dict.fromkeys(sidecar_names, "not video") | dict.fromkeys(
        metadata_names, "a recorder's metadata"
    )


def test_unknown_file_is_probed_again_only_after_it_changes(tmp_path, probed_names, video_path):
    root = tmp_path / "recordings"
    create_files(root, ["a.unknown"])
    assert discover_names(root) == discover_names(root) == (set(), {"a.unknown": "not video"})
    assert probed_names == ["a.unknown"]
    shutil.copyfile(video_path, root / "a.unknown")
    assert discover_names(root) == ({"a.unknown"}, {})


def test_selected_names_are_classified_in_the_context_of_the_whole_listing(tmp_path):
    frame_names = [f"{number:03}.jpg" for number in range(12)]
    sequence = discovery.classify_directory(tmp_path, frame_names, ["011.jpg"])
    assert (sequence.video_paths, sequence.skipped_files) == ([tmp_path], {})
    stills = discovery.classify_directory(tmp_path, [*frame_names, "a.mp4"], ["011.jpg"])
    assert stills.video_paths == []
    assert stills.skipped_files == {tmp_path / "011.jpg": "still pictures"}


def test_viseron_fragments_are_videos_with_a_time_and_a_camera(tmp_path):
    directory = tmp_path / "segments" / "gate"
    directory.mkdir(parents=True)
    run_ffmpeg(
        *["-f", "lavfi", "-i", "color=gray:s=64x48:r=10:d=2", "-g", "10", "-f", "hls"],
        *["-hls_time", "1", "-hls_segment_type", "fmp4", "-start_number", "1793714400"],
        *["-hls_segment_filename", directory / "%d.m4s", directory / "index.m3u8"],
    )
    collection = collect_videos([tmp_path / "segments"])
    assert collection.skipped_files == {
        "gate/index.m3u8": "not video",
        "gate/init.mp4": "initialization segments",
    }
    assert [infer_recording_start(index) for index in collection.indexes.values()] == [
        "2026-11-03T14:00:00+00:00",
        "2026-11-03T14:00:01+00:00",
    ]
    assert {infer_camera_name(path) for path in collection.paths.values()} == {"gate"}

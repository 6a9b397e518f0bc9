"""Recording start times from paths and container tags."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import build_video_indexes, generate_numbered_frames, run_ffmpeg, write_video
from vadflow.video.wall_clock import format_wall_clock_time, infer_recording_start

START_TIME = "2027-01-03T14:00:10"
START_TIME_BY_PATH = {
    "ch01_20270103140010.mp4": START_TIME,
    "Yard_ch3_main_20241001100001_20241001110001.mp4": "2024-10-01T10:00:01",
    "192.168.1.64_01_20270103140010123_MOTION.mp4": START_TIME,
    "backup 2027-01-04/2027-01-03/14/gate/00.10.mp4": START_TIME + "+00:00",
    "2027-01/03/14/gate/00.10.mp4": START_TIME,
    "2027-01-03/001/dav/14/14.00.10-14.10.00[R][0@0][0].dav": START_TIME,
    "2027-01-03/001/dav/09/09.00.10-09.30.00[R][0@0][0].dav": "2027-01-03T09:00:10",
    "2027-01-03/RecM02_DST20270103_140010_140136_5328810_3B7A46D.mp4": START_TIME,
    "2027/01/03/Gate_00_20270103140010.mp4": START_TIME,
    "Gate.20270103_140010Z.mp4": START_TIME + "+00:00",
    "Gate.20270103_140010_Zone.mp4": START_TIME,
    "Camera1/2027-01-03/14-00-10.mp4": START_TIME,
    "2027/01/03/gate/cam2_14-00-10.mp4": START_TIME,
    "2027-01-03/14-00.mp4": "2027-01-03T14:00:00",
    "20270103/140010.mp4": START_TIME,
    "20270103PM/Gate-20270103-140010-1798981210123-7.mp4": START_TIME,
    "Gate 1-3-2027, 2.00.10pm GMT+2 - 1-3-2027, 2.00.37pm GMT+2.mp4": START_TIME + "+02:00",
    "Gate 1-3-2027, 12.00.10am CST - 1-3-2027, 12.00.37am CST.mp4": "2027-01-03T00:00:10",
    "Gate - 2027-01-03 - 14.00.10-0500.mp4": START_TIME + "-05:00",
    "record/20270103/14/07.mp4": "2027-01-03T14:07:00",
    "2027_0103_140010_001F.MP4": START_TIME,
    "NO20270103-140010-000123F.mp4": START_TIME,
    "REC_2027_01_03_14_00_10_F.MP4": START_TIME,
    "VID20270103140010.mp4": START_TIME,
    "2027-01-03_14-09-55/2027-01-03_14-00-10-front.mp4": START_TIME,
    "2027-01-03_14-00-10-123456.mp4": START_TIME,
    "cam-20270103-140010-0100.mkv": START_TIME,
    "2027-01-03T14_00_10+05_30.mp4": START_TIME + "+05:30",
    "2027-01-03T14:00:10.250Z.ts": START_TIME + "+00:00",
    "2027-01-03 14h00m10s.mkv": START_TIME,
    "Recording 2027-01-03 at 2.00.10 PM.mov": START_TIME,
    "out_202701031400.mp4": "2027-01-03T14:00:00",
    "25.12.2026 14.00.10.avi": "2026-12-25T14:00:10",
    "1798984810-1798984870.mp4": START_TIME + "+00:00",
    "gate-1798984810.123456-ab12cd.mp4": START_TIME + "+00:00",
    "gate_1798984810123.mp4": START_TIME + "+00:00",
}
PATHS_WITHOUT_START_TIME = [
    "03-01-2027 14-00-10.mp4",
    "FILE270103-140010.mp4",
    "200103140010.mp4",
    "20270103140010_20241001110001.mp4",
    "20270103140010_copied_20270103150000.mp4",
    "SN_20190103123456.mp4",
    "4K0A20190103123456.mp4",
    "20190103123456789012.mp4",
    "20271303140010.mp4",
    "20270103250010.mp4",
    "20990103140010.mp4",
    "ch01_20000101000312.mp4",
    "00010000123000000.mp4",
    "1000012345.mp4",
    "a1612345678f.mp4",
    "gate_2027-01-03.mp4",
    "20270103_0001.mp4",
    "2027-01-03/000012.mp4",
    "2027-01-03/gate/00.10.mp4",
    "2027-01-03/25/gate/00.10.mp4",
    "2027-01-03/192.168.1.10.11.12.mp4",
    "2027-01-03/gate_12-11-2026.mp4",
    "2027-01-03_14-00-10/clip2.mp4",
    "2027-01-03/cam_01_14_00_10.mp4",
    "14-00-10.mp4",
    "Bad.Boys.1995__#01-11-55_01-12-40_label_G-B2-B6.mp4",
]


@pytest.fixture(scope="module")
def untagged_index(tmp_path_factory):
    path = write_video(tmp_path_factory.mktemp("untagged") / "a.mp4", generate_numbered_frames(4))
    return build_video_indexes(path)[0]


@pytest.mark.parametrize(("path", "expected"), list(START_TIME_BY_PATH.items()))
def test_recording_start_is_parsed_from_path(untagged_index, path, expected):
    assert infer_recording_start(replace(untagged_index, path=Path("/footage", path))) == expected


@pytest.mark.parametrize("path", PATHS_WITHOUT_START_TIME)
def test_recording_start_is_empty_for_ambiguous_or_invalid_path(untagged_index, path):
    assert infer_recording_start(replace(untagged_index, path=Path("/footage", path))) == ""


@pytest.mark.parametrize(
    ("name", "tag", "utc_offset"),
    [
        ("a.mp4", "creation_time=2027-01-03T14:00:10Z", "+00:00"),
        ("a.mkv", "creation_time=2027-01-03T14:00:10Z", "+00:00"),
        ("a.mov", "com.apple.quicktime.creationdate=2027-01-03T14:00:10-0800", "-08:00"),
    ],
)
def test_creation_time_tag_is_probed_and_cached(untagged_index, tmp_path, name, tag, utc_offset):
    path = tmp_path / name
    muxer_options = ["-movflags", "use_metadata_tags"] if path.suffix == ".mov" else []
    run_ffmpeg("-i", untagged_index.path, "-c", "copy", "-metadata", tag, *muxer_options, path)
    (probed_index,) = build_video_indexes(path)
    (cached_index,) = build_video_indexes(path)
    assert infer_recording_start(probed_index) == START_TIME + utc_offset
    assert infer_recording_start(cached_index) == START_TIME + utc_offset


@pytest.mark.parametrize(
    ("name", "tag", "expected"),
    [
        ("ch01_20270103140010.mp4", "2026-05-05T05:05:05Z", START_TIME),
        ("03-01-2027 14-00-10.mp4", "2027-01-03 14:00:10", START_TIME),
        ("gate_2026-06-01.mp4", "2027-01-03T14:00:10Z", ""),
        ("a.mp4", "1970-01-01T00:00:07.000000Z", ""),
        ("a.mp4", "1904-01-01T00:00:00.000000Z", ""),
        ("a.mp4", "2015-01-01T00:00:00.000000Z", ""),
        ("a.mp4", "2027-01-03", ""),
        ("a.mp4", "soon", ""),
    ],
)
def test_creation_time_tag_is_used_only_if_plausible_and_path_has_no_time(
    untagged_index, name, tag, expected
):
    index = replace(untagged_index, path=Path(name), creation_time_tag=tag)
    assert infer_recording_start(index) == expected


def test_cache_entry_without_creation_time_is_probed_again(untagged_index, tmp_path, empty_cache):
    path = tmp_path / "a.mp4"
    run_ffmpeg("-i", untagged_index.path, "-metadata", f"creation_time={START_TIME}Z", path)
    (original_index,) = build_video_indexes(path)
    (entry_path,) = empty_cache.glob("index-*/*.npz")
    with np.load(entry_path) as archive:
        arrays = dict(archive)
    metadata = json.loads(str(arrays.pop("facts")))
    del metadata["created"]
    np.savez(entry_path, facts=json.dumps(metadata), **arrays)

    (index,) = build_video_indexes(path)
    assert infer_recording_start(index) == START_TIME + "+00:00"
    assert index.cache_key == original_index.cache_key


@pytest.mark.parametrize(
    ("start_time", "offset_seconds", "expected"),
    [
        ("2026-12-31T23:59:30-05:00", 45.9, "2027-01-01T00:00:15-05:00"),
        (START_TIME, 60, "2027-01-03T14:01:10"),
        ("", 5, ""),
        (START_TIME, 1e13, ""),
    ],
)
def test_format_wall_clock_time_adds_offset(start_time, offset_seconds, expected):
    assert format_wall_clock_time(start_time, offset_seconds) == expected


def test_consecutive_recordings_have_distinct_start_times(untagged_index):
    templates = "2027-01-03/{0:02}/gate/{1:02}.{2:02}.mp4", "ch01_20270103{0:02}{1:02}{2:02}.mp4"
    path_count = 20_000
    start_times = set()
    for seconds in range(path_count):
        name = templates[seconds % 2].format(seconds // 3600, seconds // 60 % 60, seconds % 60)
        start_times.add(infer_recording_start(replace(untagged_index, path=Path("/footage", name))))
    assert len(start_times) == path_count

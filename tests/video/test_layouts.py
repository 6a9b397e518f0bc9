"""The start time and camera name that each recorder's paths state."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import build_video_indexes, generate_numbered_frames, write_video
from vadflow.video.layouts import LAYOUTS, infer_camera_name
from vadflow.video.wall_clock import infer_recording_start

LOCAL_TIME = "2026-11-03T14:00:10"
UTC_TIME = f"{LOCAL_TIME}+00:00"
# Each row has a path, its start time and its camera.
RECORDER_EXAMPLES = [
    ("segments/gate/2026-11-03/14/2026-11-03T14.00.10-0500.mp4", f"{LOCAL_TIME}-05:00", "gate"),
    ("recordings/2026-11-03/14/gate/00.10.mp4", UTC_TIME, "gate"),
    ("recordings/2026-11-03/14/gate@sub/00.10.mp4", UTC_TIME, "gate"),
    ("clips/previews/gate/1793714410.0-1793714440.0.mp4", UTC_TIME, "gate"),
    ("recordings/2026-11/03/14/gate/00.10.mp4", LOCAL_TIME, "gate"),
    ("events/1/26/11/03/14/00/10/71-video.mp4", LOCAL_TIME, "monitor 1"),
    ("events/12/26/11/03/14/00/10", LOCAL_TIME, "monitor 12"),
    ("26/11/03/14/00/10/71-video.mp4", LOCAL_TIME, ""),
    ("events/1/2026-11-03/120345/120345-video.mp4", "", "monitor 1"),
    ("events/1/2026-11-03/120345/120345-video.h264.mp4", "", "monitor 1"),
    ("events/1/2026-11-03/120345/incomplete.mp4", "", "monitor 1"),
    ("events/1/2026-11-03/120345", "", "monitor 1"),
    ("events/2/120345/120345-video.mp4", "", "monitor 2"),
    ("2026-11-03/120345-video.mp4", "", ""),
    ("segments/gate/1793714410.m4s", UTC_TIME, "gate"),
    ("ex_nvr/abc-123/hi_quality/2026/11/03/1793714410250000.mp4", UTC_TIME, "abc-123"),
    ("ex_nvr/abc-123/lo_quality/2026/11/03/1793714410250000.mp4", UTC_TIME, "abc-123"),
    ("20261103140010-back-door-main.mp4", LOCAL_TIME, "back-door"),
    ("recordings/gate/2026-11-03_14-00-10-250000.mp4", LOCAL_TIME, "gate"),
    ("Camera1/2026-11-03/14-00-10.mp4", LOCAL_TIME, "Camera1"),
    ("videos/Xy12AbCd/gate/2026-11-03T14-00-10.mp4", LOCAL_TIME, "gate"),
    ("ing-cam2-8B67/records/20261103/14/20261103T140010.mp4", LOCAL_TIME, "ing-cam2-8B67"),
    ("Media/video/QWERT/3_2026-11-03_14-00-10_250.mkv", LOCAL_TIME, "device 3"),
    ("Gate.20261103_140010Z.mp4", UTC_TIME, "Gate"),
    ("Gate.20261103_140010.mp4", LOCAL_TIME, "Gate"),
    ("2026-11-03/RecM02_DST20261103_140010_140040_6732828_983366.mp4", LOCAL_TIME, ""),
    ("2026/11/03/Gate_00_20261103140010.mp4", LOCAL_TIME, "Gate"),
    ("2026/11/03/NVR_02_20261103140010.mp4", LOCAL_TIME, "NVR 02"),
    ("gate/2026-11-03/001/dav/14/14.00.10-14.10.00[R][0@0][0].dav", LOCAL_TIME, "gate"),
    ("nvr/2026-11-03/002/dav/14/14.00.10-14.10.00[M][0@0][0].mp4", LOCAL_TIME, "nvr 002"),
    ("NVR_ch1_main_20261101015950_20261101010020.mp4", "2026-11-01T01:59:50", "NVR_ch1"),
    ("NVR_ch1_extra1_20261103140010_20261103150000.asf", LOCAL_TIME, "NVR_ch1"),
    ("ch01_20261103140010.mp4", LOCAL_TIME, "ch01"),
    ("192.168.1.64_01_20261103140010123_MOTION.mp4", LOCAL_TIME, "192.168.1.64_01"),
    ("Gate 11-03-2026, 14.00.10 EST - 11-03-2026, 14.00.40 EST.mp4", LOCAL_TIME, "Gate"),
    ("Gate 11-03-2026, 14.00.10 UTC - 11-03-2026, 14.00.40 UTC.mp4", UTC_TIME, "Gate"),
    ("Front Door - 11-3-2026, 2.00.10pm.mp4", LOCAL_TIME, "Front Door"),
    ("Gate 25-11-2026, 14.00.10 CET.mp4", "2026-11-25T14:00:10", "Gate"),
    ("20261103PM/Gate-20261103-140010-1793714410123-7.mp4", LOCAL_TIME, "Gate"),
    ("record/20261103/14/07.mp4", "2026-11-03T14:07:00", ""),
    ("2026-11-03_14-09-55/2026-11-03_14-00-10-left_repeater.mp4", LOCAL_TIME, "left_repeater"),
    ("20261103_140010_NR.mp4", LOCAL_TIME, "rear"),
    ("2026_1103_140010_000538PF.MP4", LOCAL_TIME, "front"),
    ("NO20261103-140010-000123B.mp4", LOCAL_TIME, "rear"),
    ("EV20261103-140010-000123.mp4", LOCAL_TIME, ""),
    ("REC_2026_11_03_14_00_10_F.MP4", LOCAL_TIME, "front"),
]
OTHER_EXAMPLES = [
    ("gate_20261103140010.mp4", LOCAL_TIME, "gate"),
    ("Back Door 2026-11-03 14.00.10.mp4", LOCAL_TIME, "Back Door"),
    ("room_101_20261103140010.mp4", LOCAL_TIME, "room_101"),
    ("motion_gate_0042_20261103140010.mp4", LOCAL_TIME, "gate"),
    ("gate_1793714410.mp4", UTC_TIME, "gate"),
    ("gate_20261101015950-20261101010020.mp4", "2026-11-01T01:59:50", "gate"),
    ("gate_20261103140010-20261103135000.mp4", "", "gate"),
    ("gate_20261103140010_ch2.mp4", LOCAL_TIME, "gate ch2"),
    ("2026-11-03/cam2_14-00-10.mp4", LOCAL_TIME, "cam2"),
    ("2026-11-03/cam-14-00-10.mp4", LOCAL_TIME, ""),
    ("1/2026-11-03/140010.mp4", LOCAL_TIME, ""),
    ("videos/gate/2026-11-03/2026-11-03T14-00-10.mp4", LOCAL_TIME, ""),
    ("VID_20261103_140010.mp4", LOCAL_TIME, ""),
    ("Screen Recording 2026-11-03 at 2.00.10 PM.mov", LOCAL_TIME, ""),
    ("07-20261103140010.mkv", LOCAL_TIME, ""),
    ("ch01_0007.mp4", "", "ch01"),
    ("take channel-3.mp4", "", "channel-3"),
    ("cam_03-11-2026.mp4", "", ""),
    ("beach2.mp4", "", ""),
    ("Abuse001_x264.mp4", "", ""),
    ("Bad.Boys.1995__#01-11-55_01-12-40_label_G-B2-B6.mp4", "", ""),
]


@pytest.fixture(scope="module")
def untagged_index(tmp_path_factory):
    path = write_video(tmp_path_factory.mktemp("untagged") / "a.mp4", generate_numbered_frames(4))
    return build_video_indexes(path)[0]


@pytest.mark.parametrize(("name", "start_time", "camera"), RECORDER_EXAMPLES + OTHER_EXAMPLES)
def test_path_states_start_time_and_camera(untagged_index, name, start_time, camera):
    path = Path("/footage", name)
    assert infer_recording_start(replace(untagged_index, path=path)) == start_time
    assert infer_camera_name(path) == camera


def test_every_layout_is_the_first_match_of_an_example():
    matched_recorders = {
        next(layout.recorder for layout in LAYOUTS if layout.match_path(name))
        for name, _, _ in RECORDER_EXAMPLES
    }
    assert matched_recorders == {layout.recorder for layout in LAYOUTS}


def test_zoneminder_event_takes_its_time_from_the_tag_not_its_id(untagged_index):
    path = Path("/events/1/2026-11-03/120345/120345-video.mp4")
    index = replace(untagged_index, path=path, creation_time_tag="2026-11-03T22:30:00Z")
    assert infer_recording_start(index) == "2026-11-03T22:30:00+00:00"

"""The times of files with held frames, a lost start or a wrong frame rate in their header."""

import re
from dataclasses import replace

import av
import numpy as np
import pytest

from tests.support import build_video_indexes, run_ffmpeg
from tests.video.recorder_files import (
    FPS,
    IDLE_FRAME_NUMBERS,
    drop_idle_frames,
    drop_leading_packets,
    read_frame_numbers,
    write_recording,
)
from vadflow.video.diagnostics import format_timing_warnings
from vadflow.video.index_cache import cache_index
from vadflow.video.timestamps import repair_timestamps
from vadflow.video.wall_clock import infer_recording_start


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("recording") / "a.ts")


def write_raw_stream_that_declares_100_fps(source_path, path):
    run_ffmpeg("-i", source_path, "-c", "copy", "-bsf:v", "h264_metadata=tick_rate=200", path)
    return path


def cache_as_release_0_3_0(index, **fields):
    """Overwrite the cache entry of `index` with one that has only the keys of 0.3.0."""
    outdated = replace(index, probe_version=0, is_raw_stream=False, lost_lead_seconds=0, **fields)
    cache_index(outdated, None)
    return outdated


@pytest.mark.parametrize(
    ("name", "encoder_options"),
    [
        ("a.mp4", "-bf 0 -g 9999 -sc_threshold 0"),
        ("b_frames.mp4", "-bf 3"),
        ("keyframes.mkv", "-g 1"),
        ("a.ts", "-c:v libx264 -g 5"),
        ("a.avi", "-c:v mpeg4"),
    ],
)
def test_held_frames_count_as_footage(recording_path, tmp_path, name, encoder_options):
    path = drop_idle_frames(recording_path, tmp_path / name, *encoder_options.split())
    (index,) = build_video_indexes(path)
    assert index.duration == pytest.approx(25)
    assert index.frame_times[:-1] == pytest.approx(np.array(IDLE_FRAME_NUMBERS) / FPS)
    assert not index.is_partial
    assert format_timing_warnings({name: index}, "--fps") == []
    assert read_frame_numbers(index) == IDLE_FRAME_NUMBERS


def test_held_frame_is_a_snippet_by_itself(recording_path, tmp_path):
    (index,) = build_video_indexes(drop_idle_frames(recording_path, tmp_path / "a.mp4"))
    timeline = index.build_timeline_by_seconds(0.5)
    is_long = timeline.snippet_durations > 2
    assert timeline.seconds[:-1][is_long] == pytest.approx([0.9, 5, 10, 15, 20])
    assert np.diff(timeline.edges)[is_long].tolist() == [1] * 5


def test_file_that_ends_with_a_held_frame_has_its_full_length(tmp_path):
    source_path, path = write_recording(tmp_path / "a.mp4", 20), tmp_path / "b.mp4"
    with av.open(source_path) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        packets[-1].duration *= 81
        for packet in packets:
            packet.stream = stream
            output.mux(packet)
    assert build_video_indexes(path)[0].duration == pytest.approx(10)


@pytest.mark.parametrize(
    ("intervals", "keyframe_positions", "expected_gap_positions"),
    [
        pytest.param([10], [], [], id="one hold"),
        pytest.param([10], [0], [0], id="restart at a keyframe"),
        pytest.param([20], [], [0], id="long jump"),
        pytest.param([18, 30, 12], [], [], id="a frame every 30 s"),
        pytest.param([7, 10, 10, 3], [0, 1, 2, 3], [], id="only keyframes while idle"),
        pytest.param([10, 10, 50, 10], [2], [2], id="outage while idle"),
        pytest.param([600, 600], [0, 1], [0, 1], id="one frame between outages"),
    ],
)
def test_long_interval_is_a_gap_unless_recording_continued(
    intervals, keyframe_positions, expected_gap_positions
):
    timestamps = np.cumsum([0, *[0.1] * 19, *intervals, *[0.1] * 20])
    keyframe_indices = np.array([0, *(20 + position for position in keyframe_positions)])
    timing = repair_timestamps(timestamps, FPS, keyframe_indices)
    assert timing.frame_times[:-1] == pytest.approx(timestamps)
    assert [frame_index - 20 for frame_index in timing.gaps] == expected_gap_positions


@pytest.mark.parametrize("suffix", ["ts", "avi", "mkv", "264"])
@pytest.mark.parametrize("b_frame_count", [0, 2])
def test_file_that_starts_before_a_keyframe_has_the_right_time(tmp_path, suffix, b_frame_count):
    source_path = write_recording(tmp_path / "a.ts", 100, b_frame_count=b_frame_count)
    path = drop_leading_packets(source_path, tmp_path / f"ch01_20261103140000.{suffix}", 20)
    (index,) = build_video_indexes(path)
    assert infer_recording_start(index) == "2026-11-03T14:00:03"
    assert index.is_partial
    assert index.duration == pytest.approx(5, abs=0.15)
    assert read_frame_numbers(index, [0, 49]) == [50, 99]
    (warning,) = format_timing_warnings({"a": index}, "--fps")
    assert re.search(r"precedes the first decodable keyframe: a \(3(\.1)? s\)$", warning)


def test_frames_that_an_edit_list_excludes_are_not_lost(tmp_path):
    source_path, path = write_recording(tmp_path / "a.mp4"), tmp_path / "ch01_20261103140000.mp4"
    run_ffmpeg("-ss", "3", "-i", source_path, "-c", "copy", path)
    (index,) = build_video_indexes(path)
    assert (infer_recording_start(index), index.is_partial) == ("2026-11-03T14:00:00", False)


def test_explicit_fps_replaces_the_rate_in_a_raw_stream_header(recording_path, tmp_path):
    path = write_raw_stream_that_declares_100_fps(recording_path, tmp_path / "a.264")
    (index,) = build_video_indexes(path)
    assert (index.duration, index.is_fps_assumed) == (2.5, False)
    retimed_index = index.apply_fallback_fps(FPS)
    assert retimed_index.duration == 25
    assert retimed_index.cache_key != index.cache_key


def test_explicit_fps_retimes_the_lost_start_of_a_raw_stream(recording_path, tmp_path):
    cut_path = drop_leading_packets(recording_path, tmp_path / "ch01_20261103140000.264", 20)
    (index,) = build_video_indexes(cut_path)
    assert infer_recording_start(index.apply_fallback_fps(5)) == "2026-11-03T14:00:06"


def test_explicit_fps_does_not_replace_container_timestamps(recording_path):
    assert build_video_indexes(recording_path)[0].apply_fallback_fps(5).duration == 25


@pytest.mark.usefixtures("empty_cache")
def test_0_3_0_index_with_held_frames_as_gaps_is_replaced(recording_path, tmp_path):
    (index,) = build_video_indexes(drop_idle_frames(recording_path, tmp_path / "a.mp4"))
    durations = np.diff(index.frame_times)
    gaps = [(int(frame) + 1, durations[frame] - 0.1) for frame in np.flatnonzero(durations > 2)]
    outdated = cache_as_release_0_3_0(index, gaps=gaps)
    (current,) = build_video_indexes(index.path)
    assert current.duration == pytest.approx(25)
    assert current.cache_key != outdated.cache_key


@pytest.mark.usefixtures("empty_cache")
def test_0_3_0_index_of_a_raw_stream_is_updated_and_keeps_its_features(recording_path, tmp_path):
    path = drop_leading_packets(recording_path, tmp_path / "a.264", 20)
    outdated = cache_as_release_0_3_0(build_video_indexes(path)[0], is_partial=False)
    (current,) = build_video_indexes(path)
    assert (current.is_partial, current.lost_lead_seconds) == (True, 3)
    assert current.apply_fallback_fps(5).duration == 40
    assert current.cache_key == outdated.cache_key

"""Cutting encoded packets into segments, without a server."""

import logging
import resource
import shutil
from pathlib import Path

import av
import pytest
from pydantic import SecretStr

from tests.streams.segment_support import (
    ENCODERS,
    FPS,
    create_segmenter,
    encode_packets,
    write_segments,
)
from tests.support import build_video_indexes, decode_frame_number
from vadflow.streams.connection import StreamError
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.packet_timing import TICKS_PER_SECOND, ReceivedPacket
from vadflow.streams.recorder import CameraRecorder


def decode_frame_numbers(paths):
    numbers = []
    for path in paths:
        with av.open(path) as container:
            numbers += [decode_frame_number(frame.to_image()) for frame in container.decode()]
    return numbers


@pytest.mark.parametrize("codec", ENCODERS)
def test_change_of_resolution_in_mid_stream_loses_no_frame(codec, tmp_path):
    small_packets, parameter_sets = encode_packets(codec, range(55))
    large_packets, _ = encode_packets(codec, range(55, 110), scale=2)
    paths = write_segments(tmp_path, codec, small_packets + large_packets, parameter_sets)
    assert decode_frame_numbers(paths) == list(range(110))
    indexes = build_video_indexes(*paths)
    assert sum(index.frame_count for index in indexes) == 110
    assert sum(index.duration for index in indexes) == pytest.approx(11)
    assert (indexes[0].width, indexes[-1].width) == (128, 256)
    assert not any(index.is_partial for index in indexes)
    assert all(index.is_browser_playable == (codec == "h264") for index in indexes)


@pytest.mark.parametrize("codec", ["h264", "hevc", "mpeg4"])
def test_stream_joined_between_keyframes_with_out_of_band_parameter_sets(codec, tmp_path):
    packets, parameter_sets = encode_packets(codec, range(60), has_global_header=True)
    paths = write_segments(tmp_path, codec, packets[3:], parameter_sets)
    assert decode_frame_numbers(paths) == list(range(FPS, 60))


def test_segments_are_private_and_never_replace_each_other(tmp_path):
    packets, _ = encode_packets("h264", range(20))
    paths = write_segments(tmp_path, "h264", packets) + write_segments(tmp_path, "h264", packets)
    assert decode_frame_numbers(paths) == 2 * list(range(20))
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o600, 0o700}


def write_partial_segment(tmp_path):
    """Return the open segment that a killed process would leave in `tmp_path / "killed"`."""

    def copy_files_during_stream():
        for index, packet in enumerate(encode_packets("h264", range(19))[0]):
            if index == 18:
                shutil.copytree(tmp_path / "running", tmp_path / "killed")
            yield packet

    write_segments(tmp_path / "running", "h264", copy_files_during_stream())
    (partial_path,) = (tmp_path / "killed").rglob(".*.mp4")
    return partial_path


@pytest.mark.parametrize("has_fragment", [False, True])
def test_open_segment_of_a_killed_process_is_recovered(has_fragment, tmp_path):
    partial_path = write_partial_segment(tmp_path)
    if not has_fragment:
        partial_path.write_bytes(partial_path.read_bytes()[:40])
    paths = []
    create_segmenter(tmp_path / "killed", paths).recover_segments()
    assert not partial_path.exists()
    assert decode_frame_numbers(paths)[:10] == list(range(10 if has_fragment else 0))
    assert all(index.is_browser_playable for index in build_video_indexes(*paths))


def test_segment_that_is_cut_inside_its_header_is_deleted(tmp_path):
    partial_path = write_partial_segment(tmp_path)
    data, paths = partial_path.read_bytes(), []
    segmenter = create_segmenter(tmp_path / "killed", paths)
    for size in range(data.index(b"moov"), data.index(b"moof")):
        partial_path.write_bytes(data[:size])
        segmenter.recover_segments()
        assert (partial_path.exists(), paths) == (False, [])


def test_failed_recovery_does_not_prevent_the_connection(tmp_path, monkeypatch):
    def refuse_connection(_):
        recorder.request_stop()
        raise StreamError("it refused the connection")

    monkeypatch.setattr("vadflow.streams.recorder.open_connection", refuse_connection)
    (tmp_path / ".2027-01-09T22.13.57+0100.mp4").mkdir()
    recorder = CameraRecorder(LiveCamera("gate", SecretStr(""), tmp_path), lambda: None)
    recorder.start_recording()
    recorder.wait_until_stopped(5)
    recorder.request_stop()
    assert recorder.status.reason == "it refused the connection"


def test_failed_write_raises_and_keeps_the_fragments_before_it(tmp_path):
    packets, _ = encode_packets("mjpeg", range(19))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    max_bytes = 1000 + sum(len(packet.data) for packet in packets[:12])
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        with pytest.raises((OSError, av.FFmpegError), match="too large"):
            write_segments(tmp_path, "mjpeg", packets)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    create_segmenter(tmp_path, []).recover_segments()
    (index,) = build_video_indexes(*Path(tmp_path).rglob("2*.mp4"))
    assert index.frame_count >= 10


def test_long_keyframe_interval_is_logged_once(tmp_path, caplog):
    caplog.set_level(logging.INFO, "vadflow")
    paths = write_segments(tmp_path, "h264", encode_packets("h264", range(250), gop_size=80)[0])
    assert decode_frame_numbers(paths) == list(range(250))
    assert caplog.text.count("keyframes 8 s apart") == 1


def test_stream_without_keyframes_fails(tmp_path):
    packets = [ReceivedPacket(b"x", True, time, time * TICKS_PER_SECOND) for time in range(200)]
    with pytest.raises(StreamError, match="no decodable keyframe"):
        write_segments(tmp_path, "h264", packets)

"""Scans of files that need more than their timestamps. Each is red from 8 s to 12 s."""

import pytest

from tests.pipeline.recorder_support import RED_BOX_FILTER, read_event_rows, render_gray_video
from tests.video.recorder_files import drop_leading_packets, write_fragments
from vadflow import scan


def scan_and_read_event(path, gray_scene, tmp_path, **options):
    """Return the only row of `events.csv`, and the summary as one string."""
    result = scan(path, tmp_path / "out", model=gray_scene.model_path, **options)
    assert not result.unreadable
    (row,) = read_event_rows(tmp_path / "out")
    assert float(row["end"]) - float(row["start"]) == pytest.approx(4, abs=0.1)
    return row, " ".join(result.account)


def test_fragments_are_scanned_with_their_init_segment(gray_scene, tmp_path):
    write_fragments(gray_scene.anomalous_path, tmp_path / "gate", seconds=7)
    row, summary = scan_and_read_event(tmp_path / "gate", gray_scene, tmp_path)
    assert row["time"] == "2026-11-03T14:00:08+00:00"
    assert "20 s of footage" in summary


def test_event_continues_through_held_frames(gray_scene, tmp_path):
    selection = "select='lt(t,1)+between(t,8,8.7)+between(t,12,12.7)+gt(t,19)+not(mod(n,50))'"
    options = "-fps_mode vfr -sc_threshold 0".split()
    video_filter = f"{RED_BOX_FILTER},{selection}"
    path = render_gray_video(tmp_path / "a.mp4", 10, *options, video_filter=video_filter)
    row, summary = scan_and_read_event(path, gray_scene, tmp_path)
    assert float(row["start"]) == 8
    assert "20 s of footage" in summary
    assert "gap" not in summary
    assert "can miss short events" not in summary


def test_lost_start_shifts_the_time_and_is_reported(gray_scene, tmp_path):
    options = "-c:v libx264 -g 50 -sc_threshold 0".split()
    source_path = render_gray_video(tmp_path / "a.ts", 10, *options)
    path = drop_leading_packets(source_path, tmp_path / "ch01_20261103140002.ts", 20)
    row, summary = scan_and_read_event(path, gray_scene, tmp_path)
    assert row["time"] == "2026-11-03T14:00:08"
    assert row["partial"].lower() == "true"
    assert "ch01_20261103140002.ts (3 s)" in summary


def test_fps_option_overrides_a_raw_stream_header(gray_scene, tmp_path):
    path = render_gray_video(tmp_path / "a.264", 10, "-bsf:v", "h264_metadata=tick_rate=200")
    row, summary = scan_and_read_event(path, gray_scene, tmp_path, fps=10)
    assert float(row["start"]) == 8
    assert "no effect" not in summary

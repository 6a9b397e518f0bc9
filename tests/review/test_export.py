"""`export`, and the clips that `init` cuts from a scan's verdicts."""

import csv
import hashlib
import os
import re
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.support import decode_frame_number, generate_numbered_frames, run_ffmpeg, write_video
from vadflow import VadflowError, export
from vadflow.cli.starter.project import create_project
from vadflow.feedback.verdicts import Verdict, add_verdict
from vadflow.review import export as export_module
from vadflow.review.service import ReviewService

FPS = 10
PADDING_FRAMES = 3 * FPS
TS_PACKET_SIZE = 188


def confirm_only_event(output_directory, **texts):
    service = ReviewService(output_directory)
    (event,) = service.get_review().events
    service.verdicts.add_verdict(event.video, event.start, event.end, True, **texts)
    service.evidence_preserver.wait_until_idle()
    return event


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_frame_numbers(path):
    """Return the index in the original video of each frame of a clip."""
    data = run_ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "gray", "-")
    frames = np.frombuffer(data, np.uint8).reshape(-1, 64, 128)
    return [decode_frame_number(Image.fromarray(frame)) for frame in frames]


def list_frame_numbers(start, end, padding_frames=0):
    return list(range(round(FPS * start) - padding_frames, round(FPS * end) + padding_frames))


def test_export_writes_real_intervals_with_times_and_hashes(output_directory, video_path, tmp_path):
    event = confirm_only_event(output_directory, label="theft", note='=1 <b>"x",\ny')
    for start, is_true_positive in (20, True), (1, True), (1, False):
        verdict = Verdict(video_path.name, start, start + 1, is_true_positive)
        add_verdict(output_directory / "verdicts.csv", verdict)
    directory = export(output_directory, tmp_path / "for you")
    event_row, interval_row = read_table(directory / "clips.csv")

    expected_frames = list_frame_numbers(event.start, event.end, PADDING_FRAMES)
    assert read_frame_numbers(directory / event_row["clip"]) == expected_frames
    assert (event_row["id"], event_row["label"]) == (event.id, "theft")
    assert event_row["note"] == '\'=1 <b>"x",\ny'
    assert read_frame_numbers(directory / interval_row["clip"]) == list(range(170, 240))
    assert interval_row["clip"] == "002-gate-2027-01-03-14-00-20.mp4"
    assert interval_row["time"] == "2027-01-03T14:00:20"
    assert interval_row["clip_time"] == "2027-01-03T14:00:17"
    seconds = [float(interval_row[name]) for name in ("clip_start", "start", "end", "clip_end")]
    assert seconds == [17, 20, 21, 24]
    for row in event_row, interval_row:
        assert (row["source"], row["camera"], row["remark"]) == (video_path.name, "gate", "")
        assert row["source_sha256"] == compute_sha256(video_path)
        assert row["clip_sha256"] == compute_sha256(directory / row["clip"])
    html = (directory / "index.html").read_text()
    assert "<b>" not in html
    links = set(re.findall(r'(?:src|href)="(.*?)"', html)) - {"data:,"}
    assert links == set(os.listdir(directory)) - {"index.html"}


def test_export_by_id_writes_a_zip_and_never_overwrites(output_directory, tmp_path):
    (event,) = ReviewService(output_directory).get_review().events
    with pytest.raises(VadflowError, match="is marked real"):
        export(output_directory, tmp_path / "a")
    with pytest.raises(VadflowError, match="has no event e404"):
        export(output_directory, tmp_path / "a", [event.id, "e404"])
    zip_path = export(output_directory, tmp_path / "a.ZIP", [event.id, event.id])
    (tmp_path / "empty").mkdir()
    directory = export(output_directory, tmp_path / "empty", [event.id])
    with zipfile.ZipFile(zip_path) as archive:
        assert archive.namelist() == sorted(os.listdir(directory))
        assert archive.read("clips.csv") == (directory / "clips.csv").read_bytes()
    for existing_name in "a.ZIP", "in", "empty":
        with pytest.raises(VadflowError, match="already exists"):
            export(output_directory, tmp_path / existing_name, [event.id])
    assert sorted(os.listdir(tmp_path)) == ["a.ZIP", "empty", "in", "out"]


def test_interrupted_export_leaves_no_files(output_directory, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        assert not (tmp_path / "a").exists()
        raise KeyboardInterrupt

    confirm_only_event(output_directory)
    monkeypatch.setattr(export_module, "write_text_atomically", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        export(output_directory, tmp_path / "a")
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_export_hashes_the_current_bytes_of_a_grown_source(
    output_directory, video_path, run_scan, tmp_path
):
    confirm_only_event(output_directory)
    data = video_path.read_bytes()
    video_path.write_bytes(data + data[: 20 * TS_PACKET_SIZE])
    (row,) = read_table(export(output_directory, tmp_path / "before") / "clips.csv")
    assert row["source_sha256"] == compute_sha256(video_path)
    run_scan()
    (row,) = read_table(export(output_directory, tmp_path / "after") / "clips.csv")
    assert row["source_sha256"] == compute_sha256(video_path)


def test_hand_written_verdict_that_covers_near_misses_is_one_clip(
    output_directory, video_path, tmp_path
):
    near_miss = ReviewService(output_directory).get_review().ranking.near_misses[0]
    start, end = max(near_miss.start - 2, 0), min(near_miss.end + 2, 25)
    add_verdict(output_directory / "verdicts.csv", Verdict(video_path.name, start, end, True))
    (row,) = read_table(export(output_directory, tmp_path / "a") / "clips.csv")
    assert (float(row["start"]), float(row["end"])) == (start, end)


def test_export_uses_the_saved_clip_if_the_source_was_overwritten(
    watch_once, video_path, original_path, tmp_path
):
    output_directory = watch_once().report.parent
    write_video(video_path, generate_numbered_frames(250))
    event = confirm_only_event(output_directory)
    add_verdict(output_directory / "verdicts.csv", Verdict(video_path.name, 22, 23, True))
    directory = export(output_directory, tmp_path / "a")
    saved_row, missing_row = read_table(directory / "clips.csv")
    assert "source is gone" in saved_row["remark"]
    assert saved_row["source_sha256"] == compute_sha256(original_path)
    start, end = float(saved_row["clip_start"]), float(saved_row["clip_end"])
    assert start < event.start < event.end < end
    assert read_frame_numbers(directory / saved_row["clip"]) == list_frame_numbers(start, end)
    assert missing_row["clip"] == ""
    assert missing_row["remark"].startswith("There is no clip")


def test_init_cuts_verdicts_from_the_source_or_the_saved_clip(watch_once, video_path, tmp_path):
    output_directory, project = watch_once().report.parent, tmp_path / "project"
    event = confirm_only_event(output_directory, label="Theft")
    verdicts_path = output_directory / "verdicts.csv"
    add_verdict(verdicts_path, Verdict(video_path.stem.upper(), 20, 22, False))
    add_verdict(verdicts_path, Verdict(video_path.name, 0, 2, False, hash_prefix="0f" * 8))
    create_project(project, None, verdict_paths=[output_directory])

    video_path.unlink()
    first_clip_name = read_table(project / "videos.csv")[0]["video"]
    for name in "videos.csv", "events.csv", first_clip_name:
        (project / name).unlink()
    create_project(project, None, verdict_paths=[verdicts_path])
    clips = [
        (row["label"], row["scene"], read_frame_numbers(project / row["video"]))
        for row in read_table(project / "videos.csv")
    ]
    assert clips == [
        ("theft", "gate", list_frame_numbers(event.start, event.end)),
        ("normal", "gate", list(range(200, 220))),
    ]

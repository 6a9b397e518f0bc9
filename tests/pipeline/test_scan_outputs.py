"""What a scan does to its output directory, and to others who are using it."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from vadflow import VadflowError, scan
from vadflow.cli.starter.project import create_project
from vadflow.pipeline import ingest, scan_ingest
from vadflow.pipeline.context import ScoringContext
from vadflow.review.service import ReviewService
from vadflow.store import database

TIMEOUT_SECONDS = 300
# It raises the signal that its first argument numbers while it writes the report.
INTERRUPTED_CLI = """
import signal, sys
from vadflow.cli.commands import app
from vadflow.video import previews
signal_number = int(sys.argv.pop(1))
signal.signal(signal.SIGINT, signal.default_int_handler)
previews.get_or_create_previews = lambda *_: signal.raise_signal(signal_number)
app()
"""


def read_directory_contents(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def test_scan_raises_for_an_events_csv_that_it_did_not_write(gray_scene, tmp_path):
    (tmp_path / "events.csv").write_text("user data")
    with pytest.raises(VadflowError, match="is not from a scan"):
        scan(gray_scene.anomalous_path, tmp_path, model=gray_scene.model_path)
    assert (tmp_path / "events.csv").read_text() == "user data"


@pytest.mark.parametrize("output_directory", ["project", "file/out"])
def test_dataset_or_unwritable_output_directory_raises_before_encoding(
    gray_scene, tmp_path, monkeypatch, output_directory
):
    create_project(tmp_path / "project", None)
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(ScoringContext, "encode_videos")
    with pytest.raises(VadflowError, match=f"{output_directory}.* Choose another --out"):
        scan(gray_scene.anomalous_path, output_directory, model=gray_scene.model_path)
    assert not (tmp_path / "project/events.csv").exists()


@pytest.mark.parametrize("signal_number", [signal.SIGINT.value, signal.SIGTERM.value])
def test_interrupted_scan_leaves_previous_results_unchanged(gray_scene, tmp_path, signal_number):
    scan(gray_scene.anomalous_path, tmp_path, model=gray_scene.model_path)
    expected = read_directory_contents(tmp_path)
    command = [sys.executable, "-c", INTERRUPTED_CLI, str(signal_number), "scan"]
    command += [gray_scene.normal_path, "--model", gray_scene.model_path, "--out", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert process.returncode == 128 + signal_number, process.stderr
    assert "Traceback" not in process.stderr
    assert read_directory_contents(tmp_path) == expected


def test_scan_backs_up_an_edited_events_csv(gray_scene, tmp_path):
    def scan_and_list_event_files(video_path):
        scan(video_path, tmp_path, model=gray_scene.model_path)
        return sorted(path.name for path in tmp_path.glob("events*"))

    assert scan_and_list_event_files(gray_scene.normal_path) == ["events.csv"]
    assert scan_and_list_event_files(gray_scene.anomalous_path) == ["events.csv"]
    for note in "called the police", "a fox":
        (tmp_path / "events.csv").write_text(note)
        backup_name = scan_and_list_event_files(gray_scene.anomalous_path)[-2]
        assert (tmp_path / backup_name).read_text() == note
    assert (tmp_path / "events-edited-1.csv").read_text() == "called the police"


def test_history_stays_unlocked_and_readable_while_a_scan_ingests(
    gray_scene, tmp_path, monkeypatch
):
    scan(gray_scene.normal_path, tmp_path, model=gray_scene.model_path)
    service, visible_videos = ReviewService(tmp_path), []
    polygons = (((0.0, 0.0), (0.1, 0.0), (0.1, 0.1)),)

    def ingest_and_use_history(*arguments):
        ingest.ingest_window(*arguments)
        visible_videos.append(list(service.get_review().history.videos))
        service.areas.set_masks("camera 1", polygons)
        # An exclusive lock is granted only if the scan holds no lock at all.
        with closing(sqlite3.connect(tmp_path / "history.sqlite", timeout=0)) as connection:
            connection.execute("BEGIN EXCLUSIVE")

    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(scan_ingest, "ingest_window", ingest_and_use_history)
    scan(gray_scene.anomalous_path, tmp_path, model=gray_scene.model_path)
    assert visible_videos == [["normal.mkv"]]
    history = service.get_review().history
    assert (list(history.videos), history.masks) == (["plain.mkv"], {"camera 1": polygons})

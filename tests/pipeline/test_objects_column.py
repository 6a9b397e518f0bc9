"""An event's objects in every output. A wrapper around the scorer supplies the detail."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import vadflow
from tests.pipeline.recorder_support import read_event_rows
from tests.support import make_track
from vadflow.core.tracks import Track
from vadflow.events.score_file import read_scores, write_scores
from vadflow.training.model import ModelScorer


def make_objects_track(objects):
    return replace(
        make_track([0] * len(objects), fps=1), details={"objects": np.array(objects, object)}
    )


@pytest.fixture
def _add_objects_detail(monkeypatch):
    """Only the snippet with the highest score has objects. Another detail follows that one."""
    score_footage = ModelScorer.__call__

    def score_with_objects(scorer, footage):
        track = score_footage(scorer, footage)
        is_peak = track.score == track.score.max()
        details = {"objects": np.where(is_peak, "person|bicycle", ""), "extra": is_peak.astype(str)}
        return replace(track, details=details)

    monkeypatch.setattr(ModelScorer, "__call__", score_with_objects)


@pytest.mark.usefixtures("_add_objects_detail")
def test_objects_reach_every_output_of_a_watch(gray_scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    shutil.copy(gray_scene.anomalous_path, "in")
    options = {"model": gray_scene.model_path, "on_event": "cat > payload.json"}
    (event,) = vadflow.watch("in", "out", once=True, **options).events
    assert event.objects == ("person", "bicycle")
    assert json.loads((tmp_path / "payload.json").read_text())["objects"] == "person|bicycle"
    (row,) = read_event_rows(tmp_path / "out")
    assert list(row.items())[-2:] == [("extra", "True"), ("objects", "person|bicycle")]
    assert "person, bicycle" in (tmp_path / "out/report.html").read_text()
    export_directory = vadflow.export("out", "export", [event.id])
    (row,) = csv.DictReader((export_directory / "clips.csv").read_text().splitlines())
    assert list(row.items())[-1] == ("objects", "person|bicycle")
    assert "person, bicycle" in (export_directory / "index.html").read_text()


def test_column_is_last_and_empty_for_a_model_without_objects(gray_scene, tmp_path):
    (event,) = vadflow.scan(gray_scene.anomalous_path, tmp_path, model=gray_scene.model_path).events
    (row,) = read_event_rows(tmp_path)
    assert (event.objects, list(row.items())[-1]) == ((), ("objects", ""))


def test_concatenation_fills_a_detail_that_some_tracks_lack():
    old_track = make_track([0], fps=1)
    joined = Track.concatenate([old_track, make_objects_track(["car"]), old_track])
    assert joined.details["objects"].tolist() == ["", "car", ""]


@pytest.mark.parametrize("filename", ["scores.parquet", "scores.csv"])
def test_score_file_round_trips_partly_empty_objects(filename, tmp_path):
    objects = ["", "person|bicycle", ""]
    tracks = {"old": make_track([0], fps=1), "new": make_objects_track(objects)}
    write_scores(tmp_path / "scores.parquet", tracks)
    pl.read_parquet(tmp_path / "scores.parquet").write_csv(tmp_path / "scores.csv")
    actual = read_scores(tmp_path / filename)
    assert actual["old"].details == {}
    assert actual["new"].details["objects"].tolist() == objects

"""What rewriting a watch's output files reads, and what they then hold."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.review.recording_support import clone_first_video, get_filename
from vadflow.events.score_file import read_scores
from vadflow.pipeline.outputs import write_outputs
from vadflow.report.atomic_output import stage_output_files
from vadflow.review.service import ReviewService
from vadflow.store import overview
from vadflow.store.event_store import EventStore
from vadflow.store.migrations import m09_overview


@pytest.fixture
def store(recording_root, tmp_path):
    return EventStore(shutil.copytree(recording_root / "mp4_out", tmp_path / "out"))


def refresh_outputs(store, max_score_seconds):
    """Return the names of the videos whose scores were loaded."""
    with stage_output_files(store.output_directory) as staging_directory:
        return list(write_outputs(store, staging_directory, max_score_seconds)[1])


def execute_statement(store, statement, *parameters):
    path = store.output_directory / "history.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA foreign_keys = ON")
        return connection.execute(statement, parameters).fetchall()


def test_score_file_is_updated_with_only_the_changed_videos(store):
    names = [get_filename(index) for index in range(5)]
    assert refresh_outputs(store, 20) == names[1:]
    assert refresh_outputs(store, 20) == []
    execute_statement(
        store,
        "UPDATE video_arrays SET tracks = (SELECT tracks FROM video_arrays JOIN videos "
        "ON video = number WHERE name = ?) WHERE video = (SELECT max(number) FROM videos)",
        names[3],
    )
    execute_statement(store, "UPDATE videos SET name = 'renamed.mp4' WHERE name = ?", names[2])
    assert refresh_outputs(store, 15) == ["renamed.mp4", names[4]]
    scores = read_scores(store.output_directory / "scores.parquet")
    assert scores.keys() == {"renamed.mp4", names[3], names[4]}
    for name, track in scores.items():
        assert np.array_equal(track.score, store.videos.get_tracks(name).adjusted.score)
    assert np.array_equal(scores[names[3]].score, scores[names[4]].score)


@pytest.mark.parametrize("is_corrupt", [True, False])
def test_score_file_is_rebuilt_if_corrupt_or_from_another_history(store, is_corrupt):
    refresh_outputs(store, 100)
    if is_corrupt:
        (store.output_directory / "scores.parquet").write_bytes(b"PAR1")
    else:
        execute_statement(store, "UPDATE score_changes SET nonce = 0")
    assert len(refresh_outputs(store, 100)) == 5


def test_outputs_read_a_bounded_number_of_videos_and_no_file_per_event(store, monkeypatch):
    clone_first_video(store.output_directory, 14_400, 100, videos_per_recording=14_400)
    refresh_outputs(store, 10)
    calls = {"_deserialize_video": 0, "stat": 0}

    def count_calls(module, name):
        function = getattr(module, name)

        def record_call(*arguments, **options):
            calls[name] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(module, name, record_call)

    count_calls(overview, "_deserialize_video")
    count_calls(os, "stat")
    refresh_outputs(store, 10)
    assert calls["_deserialize_video"] < 4500
    assert calls["stat"] < 50
    assert (store.output_directory / "report.html").stat().st_size < 1e6
    assert len((store.output_directory / "events.csv").read_text().splitlines()) == 1 + 101
    assert len(list(store.output_directory.glob("report_files/*.jpg"))) >= 101


def test_migration_summarizes_parts_as_updates_do(store):
    clone_first_video(store.output_directory, 800, 1, videos_per_recording=790)
    store.overview.update_stale_parts()
    expected_parts = store.overview.get_latest_parts(10)
    assert [part.video_count for part in expected_parts] == [10, 70, 720, 5]
    with closing(sqlite3.connect(store.output_directory / "history.sqlite")) as connection:
        for name in (*m09_overview.STALE_PART_TRIGGERS, *m09_overview.SCORE_CHANGE_TRIGGERS):
            connection.execute(f"DROP TRIGGER {name}")
        for name in ("recording_parts", "stale_parts", "score_changes"):
            connection.execute(f"DROP TABLE {name}")
        m09_overview.migrate(connection)
        connection.commit()
    assert store.overview.get_latest_parts(10) == expected_parts


def test_part_follows_renamed_and_removed_videos(store):
    execute_statement(store, "DELETE FROM videos WHERE name = ?", get_filename(4))
    execute_statement(store, "UPDATE videos SET name = 'first.mp4' WHERE name = ?", get_filename(0))
    store.overview.update_stale_parts()
    (part,) = store.overview.get_latest_parts(10)
    assert (part.name, part.last_name, part.end) == ("first.mp4", get_filename(3), 20)


def test_notes_have_video_warnings_and_invalid_verdict_rows(store):
    execute_statement(store, "INSERT INTO video_warnings SELECT max(number), 'lens' FROM videos")
    verdicts_path = store.output_directory / "verdicts.csv"
    verdicts_path.write_text(f"video,start,end,verdict\n{get_filename(0)},1,2,perhaps\n")
    *_, warning, error = ReviewService(store.output_directory).get_review().notes
    assert warning == "lens"
    assert "perhaps" in error
    refresh_outputs(store, 100)
    html = (store.output_directory / "report.html").read_text()
    assert '"lens"' in html
    assert "perhaps" in html

"""A recording that is cut into five files, with one event across them, and copies of its rows."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import vadflow
from tests.support import (
    build_video_indexes,
    extract_feature_array,
    generate_numbered_frames,
    write_video,
)
from vadflow.methods.baselines import knn
from vadflow.methods.interface import Example, Footage, Training
from vadflow.training.fit import train_model

FPS = 10
FRAMES_PER_FILE = 50
# The event lasts from 10.5 s to 17 s of the recording, and is strongest after 15 s.
EVENT_COLORS = {range(105, 155): (200, 64, 64), range(155, 170): (255, 0, 0)}


def get_filename(index, suffix=".mp4"):
    return f"ch01_202701031400{5 * index:02}{suffix}"


def generate_frames(colors):
    """Yield 250 frames. A stripe encodes the frame's index, and the rest is gray or in `colors`."""
    for index, numbered_frame in enumerate(generate_numbered_frames(250)):
        color = next((color for frames, color in colors.items() if index in frames), 128)
        frame = np.full((64, 128, 3), color, np.uint8)
        frame[14:36] = numbered_frame[14:36]
        yield frame


def write_recording(directory, suffix=".mp4", codec="libx264"):
    frames = list(generate_frames(EVENT_COLORS))
    for index, start in enumerate(range(0, len(frames), FRAMES_PER_FILE)):
        path = directory / get_filename(index, suffix)
        write_video(path, frames[start : start + FRAMES_PER_FILE], FPS, codec)
    return directory


@pytest.fixture(scope="session")
def recording_root(tmp_path_factory, recipe):
    """A directory with model.safetensors, the recording in mp4/ and avi/, and their scans."""
    root = tmp_path_factory.mktemp("recording")
    (index,) = build_video_indexes(write_video(root / "normal.mp4", generate_frames({}), FPS))
    recipe = recipe.model_copy(update={"seconds": 0.5})
    footage = Footage(recipe.build_snippet_timeline(index), extract_feature_array(index, recipe))
    model = train_model("knn", knn.Options(), Training([Example(footage)], ["normal"], recipe), 1)
    calibration = model.card.calibration.model_copy(update={"min_threshold": 0.01})
    model.replace_card_fields(calibration=calibration).save(root / "model.safetensors")
    for name, codec in {"mp4": "libx264", "avi": "mpeg4"}.items():
        write_recording(root / name, f".{name}", codec)
        vadflow.scan(root / name, root / f"{name}_out", model=root / "model.safetensors")
    return root


def clone_first_video(output_directory, video_count, event_count, videos_per_recording):
    """Insert copies of the first video before it in time, with copies of the top event."""
    copies = (
        "WITH RECURSIVE copies(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM copies WHERE i < :count)"
    )
    statements = [
        "INSERT INTO videos (number, name, camera, source) SELECT :base + i, "
        "printf('copy%07d.mp4', i), camera, source FROM copies, videos WHERE number = :first",
        "INSERT INTO video_summaries SELECT :base + i, json_set(metadata, '$.start_time', "
        "strftime('%Y-%m-%dT%H:%M:%S', '2026-10-01', (5 * i) || ' seconds')), thresholds, curves "
        "FROM copies, video_summaries WHERE video = :first",
        "INSERT INTO video_arrays (video, embedding_dim, tracks, search_embeddings) "
        "SELECT :base + i, embedding_dim, tracks, search_embeddings "
        "FROM copies, video_arrays WHERE video = :first",
        "INSERT INTO video_positions SELECT :base + i, camera, 5 * i, 'copy' || ((i - 1) / :run), "
        "(i - 1) % :run * length_seconds, (i - 1) % :run * length_frames, "
        "(i - 1) % :run * length_snippets, length_seconds, length_frames, length_snippets "
        "FROM copies, video_positions WHERE video = :first",
        "INSERT INTO candidates (id, video, is_pending, is_event, adjusted_score, threshold, "
        "query, event, descriptor_header, descriptor_arrays, media_span) "
        "SELECT 'copy' || i, :base + i, 0, 1, adjusted_score, threshold, query, "
        "json_set(event, '$.id', 'copy' || i), descriptor_header, descriptor_arrays, media_span "
        "FROM copies, (SELECT * FROM candidates ORDER BY adjusted_score DESC LIMIT 1) "
        "WHERE i % :stride = 1",
    ]
    with closing(sqlite3.connect(output_directory / "history.sqlite")) as connection, connection:
        first, base = connection.execute("SELECT min(number), max(number) FROM videos").fetchone()
        parameters = {
            "count": video_count,
            "first": first,
            "base": base,
            "run": videos_per_recording,
            "stride": video_count // event_count,
        }
        for statement in statements:
            connection.execute(f"{copies} {statement}", parameters)

"""Migration 4: join adjacent videos into recordings, and add tables for the cameras' baselines."""

import io
import json
import sqlite3
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vadflow.core.names import normalize_stem
from vadflow.store.migrations.helpers import execute_statements
from vadflow.video.layouts import infer_camera_name

MAX_GAP_SECONDS = 1.5


class _Position(NamedTuple):
    """A row of `video_positions`."""

    video: int
    camera: str
    start_timestamp: float | None
    recording: str
    offset: tuple[float, ...]
    length: tuple[float, ...]


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE video_positions (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE,
            camera TEXT, start_timestamp REAL, recording TEXT,
            offset_seconds REAL, offset_frames INTEGER, offset_snippets INTEGER,
            length_seconds REAL, length_frames INTEGER, length_snippets INTEGER);
        CREATE INDEX positions_by_offset ON video_positions (recording, offset_seconds);
        CREATE INDEX positions_by_start ON video_positions (camera, start_timestamp);
        CREATE INDEX positions_by_end ON video_positions (camera, start_timestamp + length_seconds);
        CREATE TABLE video_hashes (
            video INTEGER REFERENCES videos ON DELETE CASCADE, content_hash TEXT);
        INSERT INTO video_hashes
            SELECT number, value FROM videos, json_each(source, '$.content_hashes');
        CREATE INDEX hashes_by_video ON video_hashes (video);
        CREATE INDEX hashes_by_content ON video_hashes (content_hash);
        CREATE TABLE video_warnings (
            video INTEGER REFERENCES videos ON DELETE CASCADE, warning TEXT);
        CREATE INDEX warnings_by_video ON video_warnings (video);
        CREATE INDEX events_by_end ON candidates (event ->> 'end') WHERE query != ' status';
        CREATE TABLE baselines (
            id TEXT PRIMARY KEY, observed_seconds REAL, fitted_seconds REAL);
        CREATE TABLE baseline_parameters (baseline TEXT PRIMARY KEY, arrays BLOB);
        CREATE TABLE baseline_segments (
            baseline TEXT, start_seconds REAL, block INTEGER, activity REAL,
            is_continuation INTEGER, arrays BLOB, PRIMARY KEY (baseline, start_seconds));
        CREATE TABLE masked_videos (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE, mask_setting TEXT);
        CREATE INDEX masked_videos_by_setting ON masked_videos (mask_setting);
        ALTER TABLE videos DROP COLUMN cumulative_snippet_count;
        ALTER TABLE videos DROP COLUMN block_activity;
        UPDATE videos SET source = json_set(source, '$.sampling_phase', json_array(0, 0));
        ALTER TABLE videos ADD COLUMN stem TEXT;
        CREATE INDEX videos_by_stem ON videos (stem)
        """,
    )
    _add_stems_and_mask_settings(connection)
    _add_positions(connection)


def _add_stems_and_mask_settings(connection: sqlite3.Connection) -> None:
    rows = connection.execute("SELECT number, name, camera, source FROM videos").fetchall()
    for number, name, camera, source in rows:
        statement = "UPDATE videos SET stem = ? WHERE number = ?"
        connection.execute(statement, (normalize_stem(name), number))
        polygons = json.loads(source)["mask_polygons"]
        if polygons:
            setting = json.dumps([camera, polygons])
            connection.execute("INSERT INTO masked_videos VALUES (?, ?)", (number, setting))


def _add_positions(connection: sqlite3.Connection) -> None:
    # A stored camera can be several channels with similar views, which must not be joined.
    channels = {
        number: infer_camera_name(Path(json.loads(source)["path"]))
        for number, source in connection.execute("SELECT number, source FROM videos")
    }
    positions = sorted(
        _read_unjoined_positions(connection),
        key=lambda item: (item.camera, channels[item.video], item.start_timestamp or 0),
    )
    previous, previous_stream = None, None
    for position in positions:
        size = connection.execute(
            "SELECT metadata ->> 'width', metadata ->> 'height' FROM video_summaries "
            "WHERE video = ?",
            (position.video,),
        ).fetchone()
        stream = channels[position.video], size
        if previous and stream == previous_stream and _is_adjacent(previous, position):
            offset = tuple(np.add(previous.offset, previous.length).tolist())
            position = position._replace(recording=previous.recording, offset=offset)
        connection.execute(
            "INSERT INTO video_positions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*position[:4], *position.offset, *position.length),
        )
        previous, previous_stream = position, stream


def _read_unjoined_positions(connection: sqlite3.Connection) -> list[_Position]:
    """Return a position for each video, as if it were a recording by itself."""
    positions = []
    for number, camera, metadata, tracks in connection.execute(
        "SELECT number, camera, metadata, tracks FROM videos "
        "JOIN video_summaries ON video_summaries.video = number "
        "JOIN video_arrays ON video_arrays.video = number"
    ):
        with np.load(io.BytesIO(tracks)) as arrays:
            edges = arrays["edges"]
            length = float(arrays["times"][-1]), int(edges[-1]), len(edges) - 1
        timestamp = None
        start_time = json.loads(metadata)["start_time"]
        if start_time:
            time = datetime.fromisoformat(start_time)
            timestamp = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        positions.append(_Position(number, camera, timestamp, f"v{number}", (0, 0, 0), length))
    return positions


def _is_adjacent(previous: _Position, position: _Position) -> bool:
    if previous.start_timestamp is None or position.start_timestamp is None:
        return False
    gap_seconds = position.start_timestamp - previous.start_timestamp - previous.length[0]
    return previous.camera == position.camera and abs(gap_seconds) <= MAX_GAP_SECONDS

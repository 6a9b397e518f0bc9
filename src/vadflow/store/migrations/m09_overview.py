"""Migration 9: summarize recordings by hour, and log score changes."""

import json
import sqlite3
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from vadflow.store.migrations.helpers import execute_statements

MAX_CURVE_POINTS = 600
# Each trigger marks the part of the `video_positions` rows that match its condition.
STALE_PART_TRIGGERS = {
    # A row that REPLACE deletes fires no DELETE trigger.
    "position_replaced": ("BEFORE INSERT ON video_positions", "video = NEW.video"),
    "position_inserted": ("AFTER INSERT ON video_positions", "video = NEW.video"),
    "position_moved_out": ("BEFORE UPDATE ON video_positions", "video = OLD.video"),
    "position_moved_in": ("AFTER UPDATE ON video_positions", "video = NEW.video"),
    "position_deleted": ("BEFORE DELETE ON video_positions", "video = OLD.video"),
    "summary_inserted": ("AFTER INSERT ON video_summaries", "video = NEW.video"),
    "summary_updated": ("AFTER UPDATE ON video_summaries", "video = NEW.video"),
    "video_renamed": ("AFTER UPDATE OF name ON videos", "video = NEW.number"),
}
# Each trigger logs the name of the video with this number.
SCORE_CHANGE_TRIGGERS = {
    "scores_inserted": ("AFTER INSERT ON video_arrays", "NEW.video"),
    "scores_updated": ("AFTER UPDATE ON video_arrays", "NEW.video"),
    "scores_renamed": ("AFTER UPDATE OF name ON videos", "NEW.number"),
}


class _Video(NamedTuple):
    """A video's position and its JSON summaries."""

    recording: str
    hour: int
    number: int
    name: str
    start_timestamp: float | None
    offset: float
    length: float
    metadata: str
    thresholds: str
    curves: str


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE recording_parts (
            recording TEXT, hour INTEGER, name TEXT, last_name TEXT, video_count INTEGER,
            first_number INTEGER, last_number INTEGER, camera TEXT, duration REAL,
            is_partial INTEGER, is_fps_assumed INTEGER, start_seconds REAL, end_seconds REAL,
            clock_seconds REAL, metadata TEXT, thresholds TEXT, curves TEXT,
            PRIMARY KEY (recording, hour));
        CREATE INDEX parts_by_number ON recording_parts (last_number);
        CREATE INDEX part_totals
            ON recording_parts (camera, video_count, duration, is_partial, is_fps_assumed);
        CREATE TABLE stale_parts (
            recording TEXT, hour INTEGER, PRIMARY KEY (recording, hour)) WITHOUT ROWID;
        CREATE TABLE score_changes (
            id INTEGER PRIMARY KEY, nonce INTEGER DEFAULT (random()), name TEXT)
        """,
    )
    _create_triggers(connection)
    rows = connection.execute(
        "SELECT recording, CAST(offset_seconds / 3600 AS INTEGER), number, name, start_timestamp, "
        "offset_seconds, length_seconds, metadata, thresholds, curves "
        "FROM video_positions JOIN videos ON video = number JOIN video_summaries USING (video) "
        "ORDER BY recording, offset_seconds"
    )
    for _, videos in groupby(map(_Video._make, rows), lambda video: video[:2]):
        row = _summarize_part(list(videos))
        connection.execute(f"INSERT INTO recording_parts VALUES ({', '.join('?' * len(row))})", row)


def _create_triggers(connection: sqlite3.Connection) -> None:
    for name, (timing, condition) in STALE_PART_TRIGGERS.items():
        connection.execute(
            f"CREATE TRIGGER {name} {timing} BEGIN INSERT INTO stale_parts "
            "SELECT recording, CAST(offset_seconds / 3600 AS INTEGER) FROM video_positions "
            f"WHERE {condition} ON CONFLICT DO NOTHING; END"
        )
    for name, (timing, number) in SCORE_CHANGE_TRIGGERS.items():
        connection.execute(
            f"CREATE TRIGGER {name} {timing} BEGIN INSERT INTO score_changes (name) "
            f"SELECT name FROM videos WHERE number = {number}; END"
        )


def _summarize_part(videos: Sequence[_Video]) -> tuple[object, ...]:
    """Return a row of `recording_parts`."""
    first, last = videos[0], videos[-1]
    items = [json.loads(video.metadata) for video in videos]
    durations = [item["duration"] for item in items]
    metadata = items[0] | {
        "duration": sum(durations),
        "gaps": [
            [video.offset - first.offset + seconds for seconds in gap]
            for video, item in zip(videos, items, strict=True)
            for gap in item["gaps"]
        ],
        "is_partial": any(item["is_partial"] for item in items),
        "is_browser_playable": all(item["is_browser_playable"] for item in items),
    }
    curves = [json.loads(video.curves) for video in videos]
    joined_curves = {
        query: _join_curves([item[query] for item in curves], durations) for query in curves[0]
    }
    numbers = [video.number for video in videos]
    return (
        *(first.recording, first.hour, first.name, last.name, len(videos)),
        *(min(numbers), max(numbers), metadata["camera"], metadata["duration"]),
        *(metadata["is_partial"], any(item["assumed_fps"] for item in items)),
        *(first.offset, last.offset + last.length),
        (last.start_timestamp or 0) - (first.start_timestamp or 0) + last.length,
        *(json.dumps(metadata), last.thresholds, json.dumps(joined_curves)),
    )


def _join_curves(curves: Sequence[list[Any]], durations: Sequence[float]) -> list[Any]:
    """Max-pool consecutive [minimum, maximum, hexadecimal points] curves into one."""
    if len(curves) == 1:
        return curves[0]
    arrays = [
        minimum + np.frombuffer(bytes.fromhex(points), np.uint8) / 255 * (maximum - minimum)
        for minimum, maximum, points in curves
    ]
    counts = [len(array) for array in arrays]
    scores = np.concatenate(arrays)
    edges = np.r_[0, np.repeat(np.divide(durations, counts), counts).cumsum()]
    steps = np.linspace(0, edges[-1], min(8 * len(scores), MAX_CURVE_POINTS), endpoint=False)
    peaks = np.maximum.reduceat(scores, np.searchsorted(edges, steps, "right") - 1)
    minimum, maximum = float(scores.min()), float(scores.max())
    points = np.rint((peaks - minimum) / (maximum - minimum or 1) * 255).astype(np.uint8)
    return [minimum, maximum, points.tobytes().hex()]

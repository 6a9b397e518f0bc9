"""Writing scores.parquet: all of a scan's scores, or an update of a watch's latest ones."""

import math
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from vadflow.core.names import SCORES_FILENAME
from vadflow.core.tracks import Track
from vadflow.events.score_file import build_score_table, write_score_table, write_scores
from vadflow.store.event_store import EventStore

# The Parquet metadata entry that tells which of the history's score changes the file has.
CURSOR_KEY = "vadflow_cursor"


def write_score_file(
    store: EventStore, staging_directory: Path, max_seconds: float
) -> dict[str, Track]:
    """Write each camera's latest `max_seconds` of scores. Return the tracks that were loaded.

    If `max_seconds` is finite, the rows of unchanged videos come from the existing file.
    """
    path = staging_directory / SCORES_FILENAME
    if math.isinf(max_seconds):
        tracks = _load_tracks(store, store.overview.list_video_names())
        write_scores(path, tracks)
        return tracks

    store.score_changes.prune_entries()
    with store.begin_read():
        cursor = store.score_changes.get_cursor()
        names = store.overview.list_latest_video_names(max_seconds)
        tables = _read_unchanged_rows(store, names)
        reused_names = {name for table in tables for name in table["video"].unique()}
        tracks = _load_tracks(store, (name for name in names if name not in reused_names))
    # A placeholder for missing video has no frames, and lacks a trained model's classes.
    scored_tracks = {name: track for name, track in tracks.items() if track.timeline.frame_count}
    if scored_tracks or not tables:
        tables.append(build_score_table(scored_tracks or tracks))
    write_score_table(path, pl.concat(tables, how="diagonal_relaxed"), {CURSOR_KEY: cursor})
    return tracks


def _read_unchanged_rows(store: EventStore, names: list[str]) -> list[pl.DataFrame]:
    """Return the existing file's rows of `names` that are up to date, as at most one table."""
    try:
        data = (store.output_directory / SCORES_FILENAME).read_bytes()
        cursor = pl.read_parquet_metadata(data).get(CURSOR_KEY, "")
        changed_names = store.score_changes.find_changed_names(cursor)
        if changed_names is None:
            return []
        unchanged_names = [name for name in names if name not in changed_names]
        return [pl.read_parquet(data).filter(pl.col("video").is_in(unchanged_names))]
    except OSError, pl.exceptions.PolarsError:
        return []


def _load_tracks(store: EventStore, names: Iterable[str]) -> dict[str, Track]:
    with store.begin_read():
        tracks = {name: store.videos.get_tracks(name) for name in names}
    return {name: item.adjusted for name, item in tracks.items() if item}

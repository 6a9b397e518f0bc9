"""The tables of scored videos.

A video is split by row size, so that listing videos reads no arrays: `videos` has its identity,
`video_summaries` its metadata, thresholds and curves, and `video_arrays` its scores and search
embeddings. A video's `number` increases with each insertion and is never reused.
"""

import json
import math
from collections.abc import Mapping, Sequence

from vadflow.cameras.masks import MaskPolygons
from vadflow.core.names import normalize_stem
from vadflow.core.tracks import Array, Track
from vadflow.events.score_curve import ScoreCurve
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository
from vadflow.store.records import (
    ScoreTracks,
    SourceFile,
    VideoRecord,
)
from vadflow.video.metadata import VideoMetadata

MAX_LISTED_WARNINGS = 50
MAX_VIDEOS_PER_HASH = 200  # A still scene can give any number of files with equal bytes.
SELECT_RECORDS = (
    "SELECT name, source, metadata, thresholds, curves "
    "FROM videos JOIN video_summaries ON video = number"
)


class VideoRepository:
    """Reads and writes videos, by name. Results are in insertion order unless stated."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_records(self) -> dict[str, VideoRecord]:
        rows = self._database.fetch_all(f"{SELECT_RECORDS} ORDER BY number")
        return {row[0]: _deserialize_record(*row) for row in rows}

    def get_record(self, name: str) -> VideoRecord | None:
        return self._find_record("WHERE name = ?", name)

    def get_latest_record(self) -> VideoRecord | None:
        return self._find_record("ORDER BY number DESC LIMIT 1")

    def get_latest_camera_record(self, camera: str) -> VideoRecord | None:
        return self._find_record("WHERE camera = ? ORDER BY number DESC LIMIT 1", camera)

    def get_sources(self) -> dict[str, SourceFile]:
        return self._find_sources("ORDER BY number")

    def get_source(self, name: str) -> SourceFile | None:
        return self._find_sources("WHERE name = ?", name).get(name)

    def find_sources_by_hash(self, content_hash: str) -> dict[str, SourceFile]:
        return self._find_sources("WHERE content_hash = ?", content_hash)

    def list_cameras(self) -> list[str]:
        return self._database.list_distinct_values("videos", "camera")

    def get_tracks(self, name: str) -> ScoreTracks | None:
        row = self._database.fetch_one(
            "SELECT tracks FROM videos JOIN video_arrays ON video = number WHERE name = ?", name
        )
        return serialization.deserialize_tracks(row[0]) if row else None

    def find_records_by_hash(
        self, content_hash: str, start_timestamp: float | None, size_and_mtime: str
    ) -> list[VideoRecord]:
        """Return the latest videos with this content, without those that start at another time.

        A video whose stat signature begins with `size_and_mtime` is returned whatever its time.
        """
        rows = self._database.fetch_all(
            f"{SELECT_RECORDS} WHERE number IN "
            "(SELECT number FROM videos WHERE content_hash = ?1 ORDER BY number DESC LIMIT ?4) "
            "AND (stat_signature LIKE ?3 || '%' OR (SELECT coalesce(start_timestamp = ?2, TRUE) "
            "FROM video_positions WHERE video = number)) ORDER BY number DESC",
            content_hash,
            start_timestamp,
            size_and_mtime,
            MAX_VIDEOS_PER_HASH,
        )
        return [_deserialize_record(*row) for row in rows]

    def find_content_hashes(self, name: str, hash_prefix: str) -> dict[str, list[str]]:
        """Return every hash of the videos that a verdict with this name and prefix may refer to."""
        sources = self._find_sources("WHERE name = ?", name)
        if hash_prefix:
            sources |= self._find_sources(
                "WHERE number IN (SELECT video FROM video_hashes "
                "WHERE content_hash >= ?1 AND content_hash < ?1 || 'g' LIMIT ?2) ORDER BY number",
                hash_prefix,
                MAX_VIDEOS_PER_HASH,
            )
        elif not sources:
            sources = self._find_sources("WHERE stem = ? ORDER BY number", normalize_stem(name))
        return {name: source.content_hashes for name, source in sources.items()}

    def list_recent_durations(
        self, camera: str, mask_polygons: MaskPolygons, max_seconds: float
    ) -> dict[str, float]:
        """Return the durations in a camera's latest `max_seconds` of video that has these masks."""
        durations, total_seconds = {}, 0.0
        with self._database.begin_read() as connection:
            for name, source, duration in connection.execute(
                "SELECT name, source, metadata ->> 'duration' FROM videos "
                "JOIN video_summaries ON video = number WHERE camera = ? ORDER BY number DESC",
                (camera,),
            ):
                if total_seconds >= max_seconds:
                    break
                total_seconds += duration
                if serialization.deserialize_source(source).mask_polygons == mask_polygons:
                    durations[name] = duration
        return dict(reversed(durations.items()))

    def sample_recent_tracks(self, max_seconds: float, max_count: int) -> dict[str, Track]:
        """Return the raw scores of up to `max_count` videos from the latest `max_seconds`."""
        names, total_seconds = [], 0.0
        with self._database.begin_read() as connection:
            for name, seconds in connection.execute(
                "SELECT name, length_seconds FROM videos JOIN video_positions ON video = number "
                "ORDER BY number DESC"
            ):
                if total_seconds >= max_seconds:
                    break
                total_seconds += seconds
                names.append(name)
            step = max(math.ceil(len(names) / max_count), 1)
            tracks = {name: self.get_tracks(name) for name in names[::step]}
        return {name: stored.raw for name, stored in tracks.items() if stored}

    def add_or_replace_video(
        self, record: VideoRecord, tracks: ScoreTracks, search_embeddings: Array
    ) -> None:
        """Insert a video. It inherits the candidates, position and peaks stored under its name."""
        name = record.name
        with self._database.begin_write():
            replaced = self._database.fetch_one("SELECT number FROM videos WHERE name = ?", name)
            if replaced:
                self._database.execute("UPDATE videos SET name = NULL WHERE name = ?", name)
            number = self._insert_video(record, tracks, search_embeddings)
            if replaced:
                for table in "candidates", "video_positions", "score_peaks":
                    statement = f"UPDATE {table} SET video = ? WHERE video = ?"
                    self._database.execute(statement, number, *replaced)
                self._database.execute("DELETE FROM videos WHERE number = ?", *replaced)
                self._database.execute("DELETE FROM background_samples WHERE video = ?", name)
            self._database.execute("DELETE FROM unreadable_files WHERE name = ?", name)
            self._metadata.increment_revision()

    def update_scores(
        self,
        name: str,
        tracks: ScoreTracks,
        thresholds: Mapping[str, float],
        curves: Mapping[str, ScoreCurve],
    ) -> None:
        """Replace the scores of a stored video."""
        condition = "video = (SELECT number FROM videos WHERE name = ?)"
        with self._database.begin_write():
            self._database.execute(
                f"UPDATE video_arrays SET tracks = ? WHERE {condition}",
                serialization.serialize_tracks(tracks),
                name,
            )
            self._database.execute(
                f"UPDATE video_summaries SET thresholds = ?, curves = ? WHERE {condition}",
                json.dumps(dict(thresholds)),
                serialization.serialize_curves(curves),
                name,
            )

    def rename_video(
        self, name: str, new_name: str, source: SourceFile, metadata: VideoMetadata
    ) -> None:
        """Give a video another name, source file and metadata. Its events follow it."""
        with self._database.begin_write():
            self._database.execute(
                "UPDATE videos SET name = ?, stem = ?, stat_signature = ?, source = ? "
                "WHERE name = ?",
                new_name,
                normalize_stem(new_name),
                source.stat_signature,
                serialization.serialize_source(source),
                name,
            )
            self._database.execute(
                "UPDATE video_summaries SET metadata = ? "
                "WHERE video = (SELECT number FROM videos WHERE name = ?)",
                serialization.serialize_video_metadata(metadata),
                new_name,
            )
            self._database.execute(
                "UPDATE background_samples SET video = ? WHERE video = ?", new_name, name
            )
            self._database.execute("DELETE FROM unreadable_files WHERE name = ?", new_name)
            self._metadata.increment_revision()

    def delete_video(self, name: str) -> None:
        """Delete a video with its scores, its position and its candidates."""
        with self._database.begin_write():
            if self._database.execute("DELETE FROM videos WHERE name = ?", name):
                self._metadata.increment_revision()

    def add_warnings(self, warnings_by_video: Mapping[str, Sequence[str]]) -> None:
        """Store warnings that hold until their video is replaced."""
        self._database.execute_many(
            "INSERT INTO video_warnings SELECT number, ? FROM videos WHERE name = ?",
            [(text, name) for name, texts in warnings_by_video.items() for text in texts],
        )

    def get_warnings(self) -> list[str]:
        """Return the latest `MAX_LISTED_WARNINGS` warnings about single videos, oldest first."""
        rows = self._database.fetch_all(
            "SELECT warning FROM video_warnings ORDER BY rowid DESC LIMIT ?", MAX_LISTED_WARNINGS
        )
        return [warning for (warning,) in reversed(rows)]

    def _insert_video(self, record: VideoRecord, tracks: ScoreTracks, embeddings: Array) -> int:
        """Insert the rows of a video whose name is not in use, and return its number."""
        source, camera = record.source, record.metadata.camera
        with self._database.begin_write() as connection:
            (number,) = connection.execute(
                "INSERT INTO videos (name, stem, camera, stat_signature, content_hash, source) "
                "VALUES (?, ?, ?, ?, ?, ?) RETURNING number",
                (
                    record.name,
                    normalize_stem(record.name),
                    camera,
                    source.stat_signature,
                    source.content_hashes[-1],
                    serialization.serialize_source(source),
                ),
            ).fetchone()
            self._database.execute(
                "INSERT INTO video_summaries (video, metadata, thresholds, curves) "
                "VALUES (?, ?, ?, ?)",
                number,
                serialization.serialize_video_metadata(record.metadata),
                json.dumps(dict(record.thresholds)),
                serialization.serialize_curves(record.curves),
            )
            self._database.execute(
                "INSERT INTO video_arrays (video, embedding_dim, tracks, search_embeddings) "
                "VALUES (?, ?, ?, ?)",
                number,
                embeddings.shape[-1],
                serialization.serialize_tracks(tracks),
                embeddings.tobytes(),
            )
            hash_rows = [(number, content_hash) for content_hash in source.content_hashes]
            self._database.execute_many("INSERT INTO video_hashes VALUES (?, ?)", hash_rows)
            if source.mask_polygons:
                setting = serialization.serialize_mask_setting(camera, source.mask_polygons)
                self._database.execute("INSERT INTO masked_videos VALUES (?, ?)", number, setting)
        return number

    def _find_record(self, clause: str, *parameters: str) -> VideoRecord | None:
        row = self._database.fetch_one(f"{SELECT_RECORDS} {clause}", *parameters)
        return _deserialize_record(*row) if row else None

    def _find_sources(self, clause: str, *parameters: object) -> dict[str, SourceFile]:
        rows = self._database.fetch_all(f"SELECT name, source FROM videos {clause}", *parameters)
        return {name: serialization.deserialize_source(source) for name, source in rows}


def _deserialize_record(
    name: str, source: str, metadata: str, thresholds: str, curves: str
) -> VideoRecord:
    return VideoRecord(
        name,
        serialization.deserialize_source(source),
        serialization.deserialize_video_metadata(metadata),
        json.loads(thresholds),
        serialization.deserialize_curves(curves),
    )

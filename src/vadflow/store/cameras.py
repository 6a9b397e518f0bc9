"""The tables of cameras: `camera_identities`, and `cameras`, which has their exclusion masks."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from vadflow.cameras.identity import CameraIdentity
from vadflow.cameras.masks import MaskPolygons, freeze_polygons
from vadflow.cameras.sources import RecordedVideo, VideoSource
from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository
from vadflow.store.serialization import deserialize_source, deserialize_video_metadata

MAX_COPIES = 20


class CameraRepository:
    """Reads and writes camera state, by camera name."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_identities(self) -> dict[str, CameraIdentity]:
        """Return the identities in the order in which their cameras appeared."""
        rows = self._database.fetch_all(
            "SELECT name, revision, view_count, sources, views FROM camera_identities "
            "ORDER BY rowid"
        )
        return {
            name: CameraIdentity(
                name,
                np.frombuffer(views, np.float32).reshape(view_count, -1),
                [_deserialize_video_source(values) for values in json.loads(sources)],
                revision,
            )
            for name, revision, view_count, sources, views in rows
        }

    def update_identities(self, identities: Iterable[CameraIdentity]) -> None:
        """Store those of `identities` that are new, or whose revision is higher than stored."""
        with self._database.begin_write():
            query = "SELECT name, revision FROM camera_identities"
            revisions = dict(self._database.fetch_all(query))
            self._database.execute_many(
                "INSERT INTO camera_identities VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE "
                "SET revision = ?2, view_count = ?3, sources = ?4, views = ?5",
                [
                    (
                        camera.name,
                        camera.revision,
                        len(camera.views),
                        json.dumps([asdict(source) for source in camera.sources]),
                        camera.views.astype(np.float32).tobytes(),
                    )
                    for camera in identities
                    if camera.revision > revisions.get(camera.name, -1)
                ],
            )

    def replace_identities(self, source: CameraRepository) -> None:
        """Replace what identifies the cameras with that of `source`. The masks stay."""
        with self._database.begin_write():
            self._database.execute("DELETE FROM camera_identities")
            self.update_identities(source.get_identities().values())

    def find_videos_by_name_or_hash(self, name: str, content_hash: str) -> list[RecordedVideo]:
        """Return the video `name`, and up to `MAX_COPIES` videos with `content_hash`."""
        with self._database.begin_read():
            return self._find_videos("WHERE name = ?", name) + self._find_videos(
                "WHERE content_hash = ? ORDER BY number LIMIT ?", content_hash, MAX_COPIES
            )

    def find_videos_ending_after(
        self, camera: str, timestamp: float, limit: int
    ) -> list[RecordedVideo]:
        """Return the first `limit` videos of `camera` that end at or after `timestamp`."""
        return self._find_videos(
            "JOIN video_positions AS positions ON positions.video = number "
            "WHERE positions.camera = ? AND start_timestamp + length_seconds >= ? "
            "ORDER BY start_timestamp + length_seconds LIMIT ?",
            camera,
            timestamp,
            limit,
        )

    def find_latest_videos(self, camera: str, limit: int) -> list[RecordedVideo]:
        """Return the last `limit` videos that were stored for `camera`, oldest first."""
        clause = "WHERE camera = ? ORDER BY number DESC LIMIT ?"
        return self._find_videos(clause, camera, limit)[::-1]

    def get_masks(self) -> dict[str, MaskPolygons]:
        """Return the masks of the cameras that have any."""
        rows = self._database.fetch_all("SELECT name, masks FROM cameras WHERE masks != '[]'")
        return {name: freeze_polygons(json.loads(masks)) for name, masks in rows}

    def set_masks(self, camera: str, polygons: MaskPolygons) -> None:
        with self._database.begin_write():
            self._database.execute(
                "INSERT INTO cameras (name, masks) VALUES (?, ?) "
                "ON CONFLICT DO UPDATE SET masks = excluded.masks",
                camera,
                json.dumps(polygons),
            )
            self._metadata.increment_revision()

    def _find_videos(self, clause: str, *parameters: object) -> list[RecordedVideo]:
        rows = self._database.fetch_all(
            "SELECT name, source, metadata FROM videos "
            f"JOIN video_summaries ON video_summaries.video = number {clause}",
            *parameters,
        )
        return [
            RecordedVideo(
                name, Path(deserialize_source(source).path), deserialize_video_metadata(metadata)
            )
            for name, source, metadata in rows
        ]


def _deserialize_video_source(values: dict[str, Any]) -> VideoSource:
    source = VideoSource(**values)
    return replace(source, camera_directories=tuple(source.camera_directories))

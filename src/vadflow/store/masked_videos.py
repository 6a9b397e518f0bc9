"""The `masked_videos` table: which videos were scored under which masks."""

import json
from collections.abc import Collection

from vadflow.cameras.masks import MaskPolygons, freeze_polygons
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.records import SourceFile


class MaskedVideoRepository:
    """Finds videos by their *mask setting*, which is a camera with its polygons."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_mask_settings(self) -> list[tuple[str, MaskPolygons]]:
        keys = self._database.list_distinct_values("masked_videos", "mask_setting")
        return [(camera, freeze_polygons(polygons)) for camera, polygons in map(json.loads, keys)]

    def get_sources(self, camera: str, polygons: MaskPolygons, limit: int) -> dict[str, SourceFile]:
        """Return the oldest videos with this setting, by name."""
        rows = self._database.fetch_all(
            "SELECT name, source FROM masked_videos JOIN videos ON video = number "
            "WHERE mask_setting = ? ORDER BY video LIMIT ?",
            serialization.serialize_mask_setting(camera, polygons),
            limit,
        )
        return {name: serialization.deserialize_source(source) for name, source in rows}

    def remove_videos(self, names: Collection[str]) -> None:
        if names:
            self._database.execute_many(
                "DELETE FROM masked_videos "
                "WHERE video = (SELECT number FROM videos WHERE name = ?)",
                [(name,) for name in names],
            )

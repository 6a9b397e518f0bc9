"""The `metadata` table: JSON values that describe a history as a whole."""

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from vadflow.extraction.recipe import Recipe
from vadflow.store.database import Database
from vadflow.store.records import ScoringInfo


class MetadataKey(StrEnum):
    """The stored keys, besides those of `ScoringInfo` and the revision."""

    WATCHED_DIRECTORY = "watched_directory"  # Absent unless a watch has written the history.
    NOTES = "notes"  # Summary lines and warnings for the report.
    CAMERA_WARNINGS = "camera_warnings"  # A watch's part of the notes, by camera.
    UNREADABLE = "unreadable"  # The error of each file that a scan could not read, by name.
    DETAIL_COLUMNS = "detail_columns"  # The method's extra columns in events.csv.
    OUTPUTS_REVISION = "outputs_revision"  # The state from which a watch last wrote its outputs.
    SWEEP_POSITION = "sweep_position"  # The directory and file that a watch last checked in turn.
    HEALTH_PROGRESS = "health_progress"  # What a watch's last check of the cameras covered.
    APP_URL = "app_url"  # Where the app with a login was last served, ending in a slash.


class MetadataRepository:
    """Reads and writes a history's metadata."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_value(self, key: MetadataKey, default: Any = None) -> Any:
        row = self._database.fetch_one("SELECT value FROM metadata WHERE name = ?", key)
        return json.loads(row[0]) if row else default

    def set_value(self, key: MetadataKey, value: object) -> None:
        self._write_values({key: value})

    def set_camera_warnings(self, camera: str, warnings: Sequence[str]) -> None:
        """Replace one camera's warnings, and make those of all cameras the notes."""
        with self._database.begin_write():
            by_camera = self.get_value(MetadataKey.CAMERA_WARNINGS, {}) | {camera: list(warnings)}
            notes = dict.fromkeys(note for notes in by_camera.values() for note in notes)
            self._write_values(
                {MetadataKey.CAMERA_WARNINGS: by_camera, MetadataKey.NOTES: list(notes)}
            )

    def get_scoring_info(self) -> ScoringInfo | None:
        """Return None if no scan or watch has written this history."""
        rows = self._database.fetch_all("SELECT name, value FROM metadata")
        values = {name: json.loads(value) for name, value in rows}
        if "title" not in values:
            return None
        recipes = values["recipes"]
        return ScoringInfo(
            title=values["title"],
            queries=values["queries"],
            encoder_id=values["encoder_id"],
            recipes={name: Recipe.model_validate(recipe) for name, recipe in recipes.items()},
            fingerprint=values["scoring_fingerprint"],
        )

    def set_scoring_info(self, info: ScoringInfo) -> None:
        # A recipe's keys are config keys, so they are fixed too.
        recipes = {name: recipe.model_dump(mode="json") for name, recipe in info.recipes.items()}
        self._write_values(
            {
                "title": info.title,
                "queries": info.queries,
                "encoder_id": info.encoder_id,
                "recipes": recipes,
                "scoring_fingerprint": info.fingerprint,
            }
        )

    def get_revision(self) -> int:
        """Return a counter that increases whenever a reviewer would see something different."""
        row = self._database.fetch_one("SELECT value FROM metadata WHERE name = 'revision'")
        return int(row[0]) if row else 0

    def increment_revision(self) -> None:
        self._database.execute(
            "INSERT INTO metadata VALUES ('revision', 1) "
            "ON CONFLICT DO UPDATE SET value = value + 1"
        )

    def _write_values(self, values: Mapping[str, object]) -> None:
        rows = [(name, json.dumps(value)) for name, value in values.items()]
        self._database.execute_many("REPLACE INTO metadata VALUES (?, ?)", rows)

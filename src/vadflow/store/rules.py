"""The tables `rule_states`, from which rule evaluation resumes, and `configured_zones`."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping

from vadflow.cameras.rules import CameraRules, Polygon
from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository

SELECT_ZONES = "SELECT camera, name, polygon, rules FROM configured_zones ORDER BY rowid"


class RuleRepository:
    """Reads and writes the state of the rules by video name, and the zones by camera name."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_state(self, video_name: str) -> str | None:
        """Return the serialized state at the end of a video, or None if it is not stored."""
        row = self._database.fetch_one(
            "SELECT state FROM rule_states JOIN videos ON video = number WHERE name = ?", video_name
        )
        return str(row[0]) if row else None

    def replace_states(self, states: Mapping[str, str], removed_names: Collection[str]) -> None:
        """Delete the states of the videos `removed_names`, and then store `states`."""
        with self._database.begin_write():
            self._database.execute(
                "DELETE FROM rule_states WHERE video IN "
                "(SELECT number FROM videos WHERE name IN (SELECT value FROM json_each(?)))",
                json.dumps(list(removed_names)),
            )
            self._database.execute_many(
                "REPLACE INTO rule_states SELECT number, ? FROM videos WHERE name = ?",
                [(state, name) for name, state in states.items()],
            )

    def get_configured_zones(self) -> dict[str, dict[str, Polygon]]:
        """Return each camera's zones in the cameras file by name, in fractions of the frame."""
        zones: dict[str, dict[str, Polygon]] = defaultdict(dict)
        for camera, name, polygon, _ in self._database.fetch_all(SELECT_ZONES):
            if polygon:
                zones[camera][name] = tuple((x, y) for x, y in json.loads(polygon))
        return dict(zones)

    def get_zone_references(self) -> dict[str, dict[str, list[str]]]:
        """Return the names of the rules that use a zone, by camera and then by zone name."""
        references: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for camera, name, _, rule_names in self._database.fetch_all(SELECT_ZONES):
            if rule_names:
                references[camera][name] = json.loads(rule_names)
        return dict(references)

    def set_configured_zones(self, cameras: Mapping[str, CameraRules]) -> None:
        """Record the zones that `cameras` define or use, in place of any earlier ones."""
        rows = [row for name, camera in cameras.items() for row in _list_zone_rows(name, camera)]
        with self._database.begin_write():
            if rows != self._database.fetch_all(SELECT_ZONES):
                self._database.execute("DELETE FROM configured_zones")
                self._database.execute_many(
                    "INSERT INTO configured_zones VALUES (?, ?, ?, ?)", rows
                )
                self._metadata.increment_revision()


def _list_zone_rows(camera_name: str, camera: CameraRules) -> list[tuple[str | None, ...]]:
    """A zone that is only used has no polygon, and one that is only defined has no rules."""
    spellings: dict[str, str] = {}
    for name in (*camera.zones, *(rule.zone for rule in camera.rules if rule.zone)):
        spellings.setdefault(name.casefold(), name)
    rows: list[tuple[str | None, ...]] = []
    for key, name in spellings.items():
        rule_names = [rule.name for rule in camera.rules if rule.zone.casefold() == key]
        values = camera.zones.get(name), rule_names
        rows.append((camera_name, name, *(json.dumps(item) if item else None for item in values)))
    return rows

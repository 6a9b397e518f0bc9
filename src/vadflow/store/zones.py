"""The `zones` table: the named polygons that were drawn in the review app. A scan keeps them."""

import json
from collections.abc import Mapping

from vadflow.store.database import Database
from vadflow.store.metadata import MetadataRepository

# (x, y) vertices, in fractions of the frame's width and height.
type Polygon = tuple[tuple[float, float], ...]


class ZoneRepository:
    """Reads and writes drawn zones, by camera name."""

    def __init__(self, database: Database, metadata: MetadataRepository) -> None:
        self._database, self._metadata = database, metadata

    def get_zones(self) -> dict[str, dict[str, Polygon]]:
        """Return the zones by camera and then by name, for the cameras that have any."""
        zones: dict[str, dict[str, Polygon]] = {}
        query = "SELECT camera, name, polygon FROM zones ORDER BY rowid"
        for camera, name, polygon in self._database.fetch_all(query):
            zones.setdefault(camera, {})[name] = tuple((x, y) for x, y in json.loads(polygon))
        return zones

    def set_zones(self, camera: str, zones: Mapping[str, Polygon]) -> None:
        """Replace all zones of `camera`."""
        rows = [(camera, name, json.dumps(polygon)) for name, polygon in zones.items()]
        with self._database.begin_write():
            self._database.execute("DELETE FROM zones WHERE camera = ?", camera)
            self._database.execute_many("INSERT INTO zones VALUES (?, ?, ?)", rows)
            self._metadata.increment_revision()

"""The stored objects of each video, which the app's search reads a bounded batch at a time."""

from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Array
from vadflow.methods.object_observations import OBSERVATION_DTYPE, ObjectObservations
from vadflow.store.database import Database
from vadflow.store.serialization import deserialize_arrays, serialize_arrays

SELECT_OBJECTS = "SELECT number, camera, arrays FROM search_objects JOIN videos ON video = number"


class VideoObjects(NamedTuple):
    """A video's `ObjectObservations`, with int8 `embeddings`."""

    number: int
    camera: str
    embeddings: Array
    crops: Array
    classes: Array


class SearchObjectRepository:
    """Reads and writes `search_objects`. A video without objects has no row."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_objects(self, name: str, observations: ObjectObservations) -> None:
        arrays = {
            "embeddings": observations.embeddings,
            "crops": observations.crops.view(np.uint8),
            "classes": observations.classes.view(np.uint8),
        }
        self._database.execute(
            "INSERT INTO search_objects SELECT number, ? FROM videos WHERE name = ?",
            serialize_arrays(arrays),
            name,
        )

    def get_objects(self, name: str) -> VideoObjects | None:
        row = self._database.fetch_one(f"{SELECT_OBJECTS} WHERE name = ?", name)
        return _deserialize_row(*row) if row else None

    def get_batch(self, min_number: int, max_number: int, max_bytes: int) -> list[VideoObjects]:
        """Return the videos in a range of numbers, up to the one that reaches `max_bytes`."""
        videos, byte_count = [], 0
        with self._database.begin_read() as connection:
            for row in connection.execute(
                f"{SELECT_OBJECTS} WHERE video BETWEEN ? AND ? ORDER BY video",
                (min_number, max_number),
            ):
                video = _deserialize_row(*row)
                videos.append(video)
                byte_count += video.embeddings.nbytes + video.crops.nbytes + video.classes.nbytes
                if byte_count >= max_bytes:
                    break
        return videos


def _deserialize_row(number: int, camera: str, data: bytes) -> VideoObjects:
    arrays = deserialize_arrays(data)
    crops, classes = (arrays[name].view(OBSERVATION_DTYPE) for name in ("crops", "classes"))
    return VideoObjects(number, camera, arrays["embeddings"], crops, classes)

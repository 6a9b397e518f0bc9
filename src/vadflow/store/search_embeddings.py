"""Reading the stored search embeddings, a bounded batch at a time."""

import json
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Array
from vadflow.store.database import Database
from vadflow.store.overview import DateRange

SECONDS_PER_DAY = 86_400
MAX_UTC_OFFSET_SECONDS = 14 * 3600
SELECT_EMBEDDINGS = (
    "SELECT number, camera, embedding_dim, search_embeddings "
    "FROM video_arrays JOIN videos ON video = number"
)


class VideoEmbeddings(NamedTuple):
    """A video's int8 search embeddings, of shape (windows, dim)."""

    number: int
    camera: str
    embeddings: Array


class SearchEmbeddingRepository:
    """Reads the search embeddings in `video_arrays`, and the names of their videos."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_number_range(self) -> tuple[int, int]:
        """Return the lowest and the highest video number, which are 0 if there is no video."""
        min_number, max_number = self._database.fetch_one(
            "SELECT (SELECT min(number) FROM videos), (SELECT max(number) FROM videos)"
        )
        return min_number or 0, max_number or 0

    def get_embeddings(self, name: str) -> Array | None:
        row = self._database.fetch_one(
            f"{SELECT_EMBEDDINGS} WHERE name = ? AND embedding_dim", name
        )
        return _deserialize_row(*row).embeddings if row else None

    def get_batch(self, min_number: int, max_number: int, max_bytes: int) -> list[VideoEmbeddings]:
        """Return the videos in a range of numbers, up to the one that reaches `max_bytes`."""
        videos, byte_count = [], 0
        with self._database.begin_read() as connection:
            for row in connection.execute(
                f"{SELECT_EMBEDDINGS} WHERE video BETWEEN ? AND ? AND embedding_dim ORDER BY video",
                (min_number, max_number),
            ):
                videos.append(_deserialize_row(*row))
                byte_count += videos[-1].embeddings.nbytes
                if byte_count >= max_bytes:
                    break
        return videos

    def find_numbers(self, camera: str, dates: DateRange) -> list[int]:
        """Return the numbers of a camera's videos that overlap `dates` by the camera's clock."""
        start = _to_wall_seconds(dates.first or date.min)
        end = _to_wall_seconds(dates.last or date.max) + SECONDS_PER_DAY
        # Only a video near a bound needs its metadata, which has its time zone.
        rows = self._database.fetch_all(
            "SELECT video FROM video_positions AS positions WHERE camera = ?1 "
            "AND start_timestamp + length_seconds > ?2 - ?4 AND start_timestamp < ?3 + ?4 "
            "AND CASE WHEN start_timestamp BETWEEN ?2 + ?4 AND ?3 - ?4 - 1 THEN TRUE ELSE "
            "(SELECT unixepoch(substr(metadata ->> 'start_time', 1, 19)) "
            "BETWEEN ?2 - length_seconds AND ?3 - 1 "
            "FROM video_summaries WHERE video = positions.video) END",
            camera,
            start,
            end,
            MAX_UTC_OFFSET_SECONDS,
        )
        return [number for (number,) in rows]

    def get_names(self, numbers: Iterable[int]) -> dict[int, str]:
        """Return the name of each of `numbers` that is still stored."""
        query = "SELECT number, name FROM videos WHERE number IN (SELECT value FROM json_each(?))"
        return dict(self._database.fetch_all(query, json.dumps(list(numbers))))


def _to_wall_seconds(day: date) -> int:
    return (day - date(1970, 1, 1)).days * SECONDS_PER_DAY


def _deserialize_row(number: int, camera: str, dim: int, data: bytes) -> VideoEmbeddings:
    return VideoEmbeddings(number, camera, np.frombuffer(data, np.int8).reshape(-1, dim))

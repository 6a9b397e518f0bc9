"""The tables of a watch's baselines: their progress, fitted parameters and sampled features."""

from collections.abc import Collection, Mapping

from vadflow.core.tracks import Array
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.records import BaselineProgress, BaselineSegment


class BaselineRepository:
    """Reads and writes baselines, by an id that stands for a camera with its masks and recipes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_progress(self, baseline_id: str) -> BaselineProgress | None:
        row = self._database.fetch_one(
            "SELECT observed_seconds, fitted_seconds FROM baselines WHERE id = ?", baseline_id
        )
        return BaselineProgress(*row) if row else None

    def set_progress(self, baseline_id: str, progress: BaselineProgress) -> None:
        self._database.execute("REPLACE INTO baselines VALUES (?, ?, ?)", baseline_id, *progress)

    def get_parameters(self, baseline_id: str) -> dict[str, Array]:
        (data,) = self._database.fetch_one(
            "SELECT arrays FROM baseline_parameters WHERE baseline = ?", baseline_id
        )
        return serialization.deserialize_arrays(data)

    def set_parameters(self, baseline_id: str, arrays: Mapping[str, Array]) -> None:
        data = serialization.serialize_arrays(arrays)
        self._database.execute("REPLACE INTO baseline_parameters VALUES (?, ?)", baseline_id, data)

    def get_block_activities(self, baseline_id: str) -> dict[int, float]:
        """Return the summed activity of each sampled block's segments."""
        return dict(
            self._database.fetch_all(
                "SELECT block, sum(activity) FROM baseline_segments WHERE baseline = ? "
                "GROUP BY block",
                baseline_id,
            )
        )

    def get_segments(self, baseline_id: str) -> list[BaselineSegment]:
        """Return the sample in time order."""
        rows = self._database.fetch_all(
            "SELECT start_seconds, block, activity, is_continuation, arrays "
            "FROM baseline_segments WHERE baseline = ? ORDER BY start_seconds",
            baseline_id,
        )
        return [BaselineSegment(*row) for row in rows]

    def add_segments(self, baseline_id: str, segments: Collection[BaselineSegment]) -> None:
        self._database.execute_many(
            "REPLACE INTO baseline_segments VALUES (?, ?, ?, ?, ?, ?)",
            [(baseline_id, *segment) for segment in segments],
        )

    def remove_blocks(self, baseline_id: str, blocks: Collection[int]) -> None:
        self._database.execute_many(
            "DELETE FROM baseline_segments WHERE baseline = ? AND block = ?",
            [(baseline_id, block) for block in blocks],
        )

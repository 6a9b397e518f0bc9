"""The tables that feedback learns from: `verdict_descriptors` and `background_samples`.

`verdict_events` has the ids of the candidates that exist only because of a real verdict.
"""

import json
from collections.abc import Iterable, Mapping

import numpy as np

from vadflow.core.events import Event
from vadflow.store import serialization
from vadflow.store.database import Database
from vadflow.store.records import BackgroundSample, VerdictDescriptor

MAX_BACKGROUND_SAMPLES = 400


class FeedbackRepository:
    """Reads and writes the training data of the feedback reranker."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_descriptors(self, keys: list[str] | None = None) -> dict[str, VerdictDescriptor]:
        """Return the stored descriptors of `keys`, or all, by `Verdict.row_key`."""
        statement = (
            "SELECT verdict_key, query, margin, descriptor_header, descriptor_arrays "
            "FROM verdict_descriptors"
        )
        if keys is None:
            rows = self._database.fetch_all(statement)
        else:
            condition = "verdict_key IN (SELECT value FROM json_each(?))"
            rows = self._database.fetch_all(f"{statement} WHERE {condition}", json.dumps(keys))
        return {
            key: VerdictDescriptor(query, margin, serialization.deserialize_descriptor(*descriptor))
            for key, query, margin, *descriptor in rows
        }

    def update_descriptors(self, descriptors: Mapping[str, VerdictDescriptor]) -> None:
        self._database.execute_many(
            "REPLACE INTO verdict_descriptors "
            "(verdict_key, query, margin, descriptor_header, descriptor_arrays) "
            "VALUES (?, ?, ?, ?, ?)",
            [
                (key, item.query, item.margin, *serialization.serialize_descriptor(item.descriptor))
                for key, item in descriptors.items()
            ],
        )

    def add_verdict_event(self, event_id: str) -> None:
        self._database.execute("REPLACE INTO verdict_events VALUES (?)", event_id)

    def get_verdict_events(self) -> list[Event]:
        """Return the events that were stored for a verdict, unless a later scan detected them."""
        rows = self._database.fetch_all(
            "SELECT name, event FROM verdict_events CROSS JOIN candidates ON id = event_id "
            "JOIN videos ON video = number WHERE event ->> 'score' <= threshold + 1e-9"
        )
        return [serialization.deserialize_event(event, name) for name, event in rows]

    def remove_verdict_event(self, event_id: str) -> None:
        with self._database.begin_write():
            self._database.execute("DELETE FROM verdict_events WHERE event_id = ?", event_id)
            self._database.execute("DELETE FROM candidates WHERE id = ?", event_id)

    def get_background_samples(self) -> list[BackgroundSample]:
        rows = self._database.fetch_all(
            "SELECT sampling_key, video, seconds, margin, embedding, object_features "
            "FROM background_samples ORDER BY sampling_key"
        )
        return [
            BackgroundSample(
                key,
                video,
                seconds,
                margin,
                np.frombuffer(embedding, np.float32),
                np.frombuffer(object_features, np.float32) if object_features else None,
            )
            for key, video, seconds, margin, embedding, object_features in rows
        ]

    def add_and_prune_background_samples(self, samples: Iterable[BackgroundSample]) -> None:
        """Add `samples`, then keep the `MAX_BACKGROUND_SAMPLES` with the lowest sampling keys."""
        rows = [
            (
                item.sampling_key,
                item.video,
                item.seconds,
                item.margin,
                item.embedding.tobytes(),
                None if item.object_features is None else item.object_features.tobytes(),
            )
            for item in samples
        ]
        with self._database.begin_write():
            self._database.execute_many(
                "INSERT INTO background_samples "
                "(sampling_key, video, seconds, margin, embedding, object_features) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                rows,
            )
            self._database.execute(
                "DELETE FROM background_samples WHERE rowid NOT IN "
                "(SELECT rowid FROM background_samples ORDER BY sampling_key LIMIT ?)",
                MAX_BACKGROUND_SAMPLES,
            )

"""The `score_peaks` table: the recent footage from which a camera's threshold is estimated.

Each video has one row, so rescoring it counts nothing twice. `end_seconds` is the duration of its
baseline's footage up to the end of the video.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from vadflow.events.adaptive_threshold import ScorePeak
from vadflow.store.database import Database


class VideoPeaks(NamedTuple):
    """The peaks of a video that starts after `start_seconds` of its baseline's footage."""

    name: str
    start_seconds: float
    peaks: Sequence[ScorePeak]


class ScorePeakRepository:
    """Reads and writes score peaks, by video name and by the id of a baseline."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_observed_seconds(self, baseline_id: str) -> float:
        """Return the duration of all footage that was added, including what has been pruned."""
        query = "SELECT max(end_seconds) FROM score_peaks WHERE baseline = ?"
        return self._database.fetch_one(query, baseline_id)[0] or 0.0

    def list_video_peaks(self, baseline_id: str) -> list[VideoPeaks]:
        """Return the videos that have any peaks."""
        rows = self._database.fetch_all(
            "SELECT name, end_seconds - duration, peaks FROM score_peaks "
            "CROSS JOIN videos ON video = number WHERE baseline = ? AND peaks != '[]'",
            baseline_id,
        )
        return [VideoPeaks(name, start, _deserialize_peaks(peaks)) for name, start, peaks in rows]

    def get_peaks(self, name: str) -> list[ScorePeak] | None:
        """Return None if the video was never added, or has been pruned."""
        row = self._database.fetch_one(
            "SELECT peaks FROM score_peaks JOIN videos ON video = number WHERE name = ?", name
        )
        return _deserialize_peaks(row[0]) if row else None

    def set_peaks(
        self, baseline_id: str, name: str, duration: float, peaks: Sequence[ScorePeak]
    ) -> None:
        """Append a stored video to the baseline's footage, or update it at its position."""
        with self._database.begin_write():
            row = self._database.fetch_one(
                "SELECT end_seconds, duration FROM score_peaks JOIN videos ON video = number "
                "WHERE name = ? AND baseline = ?",
                name,
                baseline_id,
            )
            end_seconds, stored_duration = row or (self.get_observed_seconds(baseline_id), 0)
            added_seconds = duration - stored_duration
            if added_seconds:
                self._database.execute(
                    "UPDATE score_peaks SET end_seconds = end_seconds + ? "
                    "WHERE baseline = ? AND end_seconds > ?",
                    added_seconds,
                    baseline_id,
                    end_seconds,
                )
            self._database.execute(
                "REPLACE INTO score_peaks SELECT number, ?, ?, ?, ? FROM videos WHERE name = ?",
                baseline_id,
                end_seconds + added_seconds,
                duration,
                json.dumps(peaks),
                name,
            )

    def prune_videos(self, baseline_id: str, max_seconds: float) -> None:
        """Delete the rows that end before the baseline's latest `max_seconds` of footage."""
        with self._database.begin_write():
            self._database.execute(
                "DELETE FROM score_peaks WHERE baseline = ? AND end_seconds <= ?",
                baseline_id,
                self.get_observed_seconds(baseline_id) - max_seconds,
            )


def _deserialize_peaks(text: str) -> list[ScorePeak]:
    return list(map(ScorePeak._make, json.loads(text)))

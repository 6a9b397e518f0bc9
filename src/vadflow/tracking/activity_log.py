"""When a camera recorded, and when it saw motion, people and vehicles."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vadflow.core.intervals import NO_INTERVALS, clip_intervals, merge_intervals
from vadflow.core.tracks import Array

SECONDS_PER_DAY = 24 * 3600
# A log has these channels, and one of visits per object category. Their names are stored.
RECORDED_CHANNEL = "recorded"
MOTION_CHANNEL = "motion"
MAX_RECORDING_GAP_SECONDS = 2  # File names have whole seconds.
# A visitor who keeps still or is out of view for less than this continues the same visit.
MAX_VISIT_GAP_SECONDS = 20 * 60
RETENTION_DAYS = 35  # Days with footage: at least four earlier ones for each day of the week.


@dataclass(frozen=True)
class ActivityLog:
    """A set of time intervals per channel. See `core.intervals`.

    Logs combine by union, so the result depends neither on the order of the footage, nor on where
    it was cut, nor on how often it was added.
    """

    intervals: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def merge_logs(cls, logs: Iterable[ActivityLog]) -> ActivityLog:
        """Return the union of `logs`, whose own intervals may be unsorted and may overlap."""
        parts: dict[str, list[Array]] = {}
        for log in logs:
            for channel, intervals in log.intervals.items():
                parts.setdefault(channel, []).append(intervals)
        return cls(
            {
                channel: merge_intervals(np.concatenate(arrays), _get_max_gap(channel))
                for channel, arrays in parts.items()
            }
        )

    @cached_property
    def days(self) -> Array:
        """The ascending numbers of the days that have footage."""
        ranges = merge_intervals(self.get_intervals(RECORDED_CHANNEL) // SECONDS_PER_DAY, 1)
        return np.array([day for first, last in ranges for day in np.arange(first, last + 1)])

    @property
    def end_time(self) -> float:
        """The end of the latest footage, or 0 if there is none."""
        recorded = self.get_intervals(RECORDED_CHANNEL)
        return float(recorded[-1, 1]) if len(recorded) else 0

    def get_intervals(self, channel: str) -> Array:
        return self.intervals.get(channel, NO_INTERVALS)

    def clip_times(self, start: float, end: float) -> ActivityLog:
        return ActivityLog(
            {channel: clip_intervals(rows, start, end) for channel, rows in self.intervals.items()}
        )

    def select_nearest_days(self, time: float) -> ActivityLog:
        """Return the `RETENTION_DAYS` with footage that are nearest to `time`.

        Calendar days would let an outage, or one file with a wrong date, discard the whole log.
        """
        if len(self.days) <= RETENTION_DAYS:
            return self
        days = self.days[np.abs(self.days - time // SECONDS_PER_DAY).argsort()[:RETENTION_DAYS]]
        return self.clip_times(days.min() * SECONDS_PER_DAY, (days.max() + 1) * SECONDS_PER_DAY)

    def select_latest_days(self) -> ActivityLog:
        return self.select_nearest_days(self.end_time)

    def append_undated(self, following: ActivityLog) -> ActivityLog:
        """Return `following`, on its own time axis, with this log's footage just before it."""
        shift = following.get_intervals(RECORDED_CHANNEL)[0, 0] - self.end_time
        intervals = self.select_latest_days().intervals
        shifted = ActivityLog({channel: rows + shift for channel, rows in intervals.items()})
        return ActivityLog.merge_logs([shifted, following])


def _get_max_gap(channel: str) -> float:
    return MAX_RECORDING_GAP_SECONDS if channel == RECORDED_CHANNEL else MAX_VISIT_GAP_SECONDS

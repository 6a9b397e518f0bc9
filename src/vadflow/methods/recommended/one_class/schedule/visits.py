"""Judging the time at which a visit starts against a camera's `ActivityLog`.

Each other day is one trial: was the camera observing around that time of day, and was anybody
there? A crowd, or a long stay, therefore counts no more than one visitor.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vadflow.core.intervals import measure_distances, measure_overlaps, merge_intervals
from vadflow.core.tracks import SECONDS_PER_HOUR, Array
from vadflow.tracking.activity_log import (
    MAX_VISIT_GAP_SECONDS,
    MOTION_CHANNEL,
    RECORDED_CHANNEL,
    SECONDS_PER_DAY,
    ActivityLog,
)
from vadflow.tracking.categories import Category

DAYS_PER_WEEK = 7
ABSENCE_SUBJECTS = {Category.PERSON: "nobody", Category.VEHICLE: "none"}


@dataclass(frozen=True)
class ScheduleConstants:
    """Set by their physical meaning, and checked only on simulated visits."""

    # A visit on another day counts fully within the first distance in time of day, and not at all
    # beyond the second. Footage counts as exposure within their mean.
    tolerance_seconds: tuple[float, float] = (3600, 7200)
    # A time is unusual if it has less than this fraction of the expected days with a visit,
    max_frequency: float = 0.25
    min_expected_days: float = 2.5  # and at least this many were expected at that time of day,
    min_expected_weeks: float = 1.5  # or this many on that day of the week.
    max_wait_seconds: float = 6 * 3600  # Bounds the exposure in which one visit is expected.
    recurrence_count: int = 3  # A visit recurs if most of this many nearest days or weeks had it.
    min_idle_seconds: float = 2 * 3600
    # A recorder is motion-triggered if its median recording is shorter than the first value, and
    # that fraction of them has motion. Its gaps are exposure, unless they exceed a long weekend.
    max_clip_seconds: float = 600
    min_motion_fraction: float = 0.8
    max_quiet_seconds: float = 4 * SECONDS_PER_DAY
    scores: tuple[float, float] = (0.95, 0.7)  # With unlimited evidence, and with the minimum.


SCHEDULE = ScheduleConstants()


class UnusualTime(NamedTuple):
    score: float
    reason: str


class _Trials(NamedTuple):
    """The other days on which the camera observed one time of day, nearest first.

    Attributes:
        offsets: The days after the visit.
        exposures: The observed seconds around that time.
        presences: From 1 if there was a visit at that time, to 0 if there was none near it.
    """

    offsets: Array
    exposures: Array
    presences: Array


def judge_visit(
    log: ActivityLog, category: Category, start_time: float, idle_seconds: float, has_clock: bool
) -> UnusualTime | None:
    """Return why a visit at `start_time`, after `idle_seconds` of footage, is unusual, if it is."""
    idle = _judge_idle_time(category, idle_seconds)
    if not has_clock:
        return idle
    schedule = _VisitSchedule(log, category, start_time)
    if schedule.is_recurrent(DAYS_PER_WEEK):
        return None
    if schedule.is_recurrent(1) or schedule.is_frequent():
        idle = None  # Such as the first arrival of every morning.
    return schedule.judge_time_of_day() or idle or schedule.judge_day_of_week()


def measure_idle_seconds(log: ActivityLog, category: Category, start_time: float) -> float:
    """Return the seconds of footage between the visit at `start_time` and the previous one."""
    visit_ends = log.get_intervals(category)[:, 1]
    previous_end = visit_ends[visit_ends < start_time].max(initial=-np.inf)
    return float(measure_overlaps(log.get_intervals(RECORDED_CHANNEL), previous_end, start_time))


class _VisitSchedule:
    """What the other days of `log` show about the time of day `time`."""

    def __init__(self, log: ActivityLog, category: Category, time: float) -> None:
        self._log, self._category, self._time = log, category, time
        self._visits = log.get_intervals(category)
        self._observed = _infer_observed_intervals(log)

    def is_recurrent(self, period_days: int) -> bool:
        offsets, _, presences = self._trials
        nearest = presences[offsets % period_days == 0][: SCHEDULE.recurrence_count]
        return bool(nearest.sum() >= SCHEDULE.recurrence_count / 2)

    def is_frequent(self) -> bool:
        presences = self._trials.presences
        return bool(len(presences) and presences.mean() >= SCHEDULE.max_frequency)

    def judge_time_of_day(self) -> UnusualTime | None:
        """Compare with a time of day that is as busy as those at which visits usually occur."""
        if self.is_recurrent(1):
            return None
        _, exposures, presences = self._trials
        expected = (exposures / self._measure_median_wait()).clip(presences, 1)
        return self._judge_counts(presences, expected, SCHEDULE.min_expected_days, "an hour")

    def judge_day_of_week(self) -> UnusualTime | None:
        """Compare each same weekday with the days around it, so that a new routine is exempt."""
        offsets, exposures, presences = self._trials
        is_same_weekday = offsets % DAYS_PER_WEEK == 0
        distances = np.abs(offsets[is_same_weekday, None] - offsets)
        is_neighbor = (distances > 0) & (distances <= DAYS_PER_WEEK // 2)
        weights = is_neighbor / is_neighbor.sum(1, keepdims=True).clip(min=1)
        needed_seconds = (weights @ exposures).clip(1, self._measure_median_wait())
        coverages = (exposures[is_same_weekday] / needed_seconds).clip(max=1)
        return self._judge_counts(
            presences[is_same_weekday],
            coverages * (weights @ presences),
            SCHEDULE.min_expected_weeks,
            "a time of the week",
        )

    @cached_property
    def _trials(self) -> _Trials:
        # The window of a time near midnight includes footage of the adjacent days.
        observed_days = ActivityLog({RECORDED_CHANNEL: self._observed}).days
        days = np.unique(observed_days[:, None] + [-1, 0, 1])
        offsets = days - self._time // SECONDS_PER_DAY
        offsets = offsets[np.abs(offsets).argsort(kind="stable")]
        times = self._time + offsets * SECONDS_PER_DAY
        radius = np.mean(SCHEDULE.tolerance_seconds)
        exposures = measure_overlaps(self._observed, times - radius, times + radius)
        distances = measure_distances(self._visits, times, times)
        presences = np.interp(distances, SCHEDULE.tolerance_seconds, (1, 0))
        is_trial = (offsets != 0) & (exposures > 0)
        return _Trials(offsets[is_trial], exposures[is_trial], presences[is_trial])

    def _measure_median_wait(self) -> float:
        """Return the typical observed seconds before the next visit, and at least 1."""
        visits = self._visits
        waits = measure_overlaps(self._observed, visits[:-1, 1], visits[1:, 0])
        # A long visit is a stream of visitors, for whom there is no wait.
        merged_count = int((np.diff(visits) // MAX_VISIT_GAP_SECONDS).sum())
        waits = np.r_[waits, np.zeros(merged_count), SCHEDULE.max_wait_seconds]
        return float(np.median(waits).clip(1, SCHEDULE.max_wait_seconds))

    def _judge_counts(
        self, presences: Array, expected: Array, min_expected: float, period: str
    ) -> UnusualTime | None:
        frequency = (presences.sum() + 0.5) / (expected.sum() + 1)  # With the Jeffreys prior.
        if expected.sum() < min_expected or frequency >= SCHEDULE.max_frequency:
            return None
        subject = ABSENCE_SUBJECTS[self._category]
        reason = f"a {self._category} at {period} when there is usually {subject}"
        return UnusualTime(_compute_score(frequency / SCHEDULE.max_frequency), reason)


def _infer_observed_intervals(log: ActivityLog) -> Array:
    """Return the footage, and the gaps in which a motion-triggered recorder saw nothing move."""
    recorded = log.get_intervals(RECORDED_CHANNEL)
    has_motion = measure_distances(log.get_intervals(MOTION_CHANNEL), *recorded.T) == 0
    is_motion_triggered = (
        len(recorded)
        and np.median(np.diff(recorded)) < SCHEDULE.max_clip_seconds
        and has_motion.mean() >= SCHEDULE.min_motion_fraction
    )
    return (
        merge_intervals(recorded, SCHEDULE.max_quiet_seconds) if is_motion_triggered else recorded
    )


def _judge_idle_time(category: Category, idle_seconds: float) -> UnusualTime | None:
    if idle_seconds < SCHEDULE.min_idle_seconds:
        return None
    hours = round(idle_seconds / SECONDS_PER_HOUR)
    duration = f"{hours} hours" if hours < 48 else f"{hours // 24} days"
    score = _compute_score(SCHEDULE.min_idle_seconds / idle_seconds)
    return UnusualTime(score, f"the first {category} in {duration}")


def _compute_score(fraction_of_limit: float) -> float:
    return float(np.interp(fraction_of_limit, (0, 1), SCHEDULE.scores))

"""The clock by which retention measures age. A jump of the system clock does not advance it."""

from typing import NamedTuple

from vadflow.operations.policy import SECONDS_PER_DAY

# A longer step is a gap: downtime or a jump, which cannot be told apart after a restart.
MAX_STEP_SECONDS = 2 * 3600
# A gap counts if it is about as long as the previous one, as between the runs of a cron job.
MAX_GAP_DEVIATION = 0.25
MAX_REGULAR_GAP_SECONDS = 8 * SECONDS_PER_DAY
MAX_INTERVAL_COUNT = 200


class ClockInterval(NamedTuple):
    """A range of POSIX times without a jump. At `start`, the clock read `start_seconds`."""

    start: float
    end: float
    start_seconds: float

    def clamp_time(self, time: float) -> float:
        return min(max(time, self.start), self.end)


class RetentionClock:
    """Counts the seconds that watches have observed, and converts a file's mtime to that scale.

    Attributes:
        intervals: In the order in which they occurred. They overlap after a backward jump.
        gap_seconds: The length of the latest gap.
    """

    def __init__(self, intervals: list[list[float]], gap_seconds: float) -> None:
        self.intervals = list(map(ClockInterval._make, intervals))
        self.gap_seconds = gap_seconds

    @property
    def seconds(self) -> float:
        start, end, start_seconds = self.intervals[-1]
        return start_seconds + end - start

    def advance_to(self, now: float) -> float:
        """Observe the POSIX time `now`. Return the step from the last one if it does not count."""
        if not self.intervals:
            self.intervals.append(ClockInterval(now, now, 0))
        step_seconds = now - self.intervals[-1].end
        is_counted = step_seconds >= 0
        if step_seconds > MAX_STEP_SECONDS:
            is_regular = abs(step_seconds - self.gap_seconds) <= MAX_GAP_DEVIATION * step_seconds
            is_counted = is_regular and step_seconds <= MAX_REGULAR_GAP_SECONDS
            self.gap_seconds = step_seconds
        if is_counted:
            self.intervals[-1] = self.intervals[-1]._replace(end=now)
            return 0
        self.intervals.append(ClockInterval(now, now, self.seconds))
        del self.intervals[:-MAX_INTERVAL_COUNT]
        return step_seconds

    def convert_time(self, time: float) -> float:
        """Return what the clock read at a POSIX time. If that occurred twice, the later counts."""
        interval = min(reversed(self.intervals), key=lambda item: abs(item.clamp_time(time) - time))
        predates_clock = interval is self.intervals[0] and time < interval.start
        time = time if predates_clock else interval.clamp_time(time)
        return interval.start_seconds + time - interval.start

    def measure_age(self, time: float) -> float:
        """Return the observed seconds since a POSIX time."""
        return self.seconds - self.convert_time(time)

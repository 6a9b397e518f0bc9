"""Limiting how often a repeated task runs."""

import math
import time


class IntervalTimer:
    """A timer that is due at first, and then `interval_seconds` after each restart."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval_seconds, self._due_time = interval_seconds, -math.inf

    def restart_if_due(self) -> bool:
        """Return whether the timer was due."""
        now = time.monotonic()
        is_due = now >= self._due_time
        if is_due:
            self._due_time = now + self._interval_seconds
        return is_due

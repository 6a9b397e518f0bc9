"""Exponential backoff."""

from typing import NamedTuple

MAX_DOUBLING_COUNT = 64  # Keeps the delay from overflowing a float.


class Backoff(NamedTuple):
    """A retry delay that starts at `min_seconds`, and doubles up to `max_seconds`."""

    min_seconds: float
    max_seconds: float

    def compute_delay(self, failure_count: int) -> float:
        """Return the seconds to wait after `failure_count` consecutive failures, from 1."""
        doubling_count = min(failure_count - 1, MAX_DOUBLING_COUNT)
        return min(self.min_seconds * 2**doubling_count, self.max_seconds)

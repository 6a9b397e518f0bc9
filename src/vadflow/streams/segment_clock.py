"""Choosing the start times that the names of a camera's segments state.

A name has whole seconds, and the camera's clock drifts from this machine's. Each start follows this
machine's clock, but stays close enough to the previous segment's end to continue its recording.
"""

import math

# `cameras.continuity` tolerates a gap of 1.5 s, and an overlap of 1 s or of half the earlier file.
MAX_GAP_SECONDS = 1.25
MAX_OVERLAP_SECONDS = 1.25
MAX_SHORT_OVERLAP_SECONDS = 0.75
SHORT_SEGMENT_SECONDS = 2.75
MIN_CORRECTED_ERROR_SECONDS = 0.75  # A smaller error may be the network's jitter.
# Larger differences, as after this machine's clock was set, start a new recording.
MAX_DELAY_SECONDS = 30
MAX_LEAD_SECONDS = 300


class SegmentClock:
    """Times are POSIX times."""

    def __init__(self) -> None:
        self._previous_start, self._previous_end = 0, -math.inf

    def choose_start_time(self, measured_time: float, is_continuation: bool) -> int:
        """Return the start of the next segment, which began at `measured_time` by this clock.

        `is_continuation` says that no packet lies between it and the previous segment.
        """
        start, delay = round(measured_time), measured_time - self._previous_end
        if not -MAX_LEAD_SECONDS < delay < MAX_DELAY_SECONDS:
            return start
        previous_start, previous_end = self._previous_start, self._previous_end
        if abs(round(previous_end) - measured_time) < MIN_CORRECTED_ERROR_SECONDS:
            start = round(previous_end)
        if is_continuation:
            start = min(start, math.floor(previous_end + MAX_GAP_SECONDS))
        is_short = previous_end - previous_start < SHORT_SEGMENT_SECONDS
        max_overlap = MAX_SHORT_OVERLAP_SECONDS if is_short else MAX_OVERLAP_SECONDS
        return max(start, math.ceil(previous_end - max_overlap), previous_start + 1)

    def record_segment(self, start_time: int, length_seconds: float) -> None:
        self._previous_start, self._previous_end = start_time, start_time + length_seconds

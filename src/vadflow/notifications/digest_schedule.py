"""When the daily digest is due, and which incidents it covers."""

from datetime import datetime, time, timedelta
from typing import NamedTuple

from vadflow.store.notifications import (
    MessageKind,
    NotificationRepository,
    QueuedMessage,
    StateKey,
)

# A first run this soon after the digest's time still sends it, like cron's run at that minute.
FIRST_DIGEST_GRACE_SECONDS = 120


class _Cursor(NamedTuple):
    """The end of the previous digest's period: its time, last event and last video."""

    end_time: float
    event_number: int
    video_number: int


class DigestSchedule:
    """Plans one digest a day at the local `time_of_day`, or none if that is None.

    One digest covers all days that the watch has missed. The caller holds the write transaction.
    """

    def __init__(self, repository: NotificationRepository, time_of_day: time | None) -> None:
        self._repository, self._time_of_day = repository, time_of_day

    def start_first_period(self, now: float) -> None:
        if self._time_of_day is not None and self._get_cursor() is None:
            self._move_cursor(now - FIRST_DIGEST_GRACE_SECONDS)

    def find_due_time(self, now: float) -> float | None:
        """Return the scheduled time that has passed since the previous digest, if any."""
        cursor = None if self._time_of_day is None else self._get_cursor()
        if self._time_of_day is None or cursor is None:
            return None
        scheduled_time = find_previous_occurrence(self._time_of_day, now)
        # A cursor that is days ahead was written while the system clock was wrong.
        is_cursor_invalid = cursor.end_time > now + timedelta(days=1).total_seconds()
        return scheduled_time if scheduled_time > cursor.end_time or is_cursor_invalid else None

    def close_period(self, now: float) -> QueuedMessage:
        """Return the digest of the period that ends now, and start the next one."""
        repository, cursor = self._repository, self._get_cursor()
        assert cursor
        repository.collect_unmarked_events(now, cursor.video_number)
        self._move_cursor(now)
        start_time = min(cursor.end_time, now)
        # If the history was empty, every video was first scored in this period, however old.
        min_change_time = start_time if cursor.video_number else 0
        return QueuedMessage(
            MessageKind.DIGEST,
            now,
            repository.list_incidents_after(cursor.event_number),
            period_start_time=start_time,
            scored_seconds=repository.sum_video_seconds(cursor.video_number, min_change_time),
        )

    def _get_cursor(self) -> _Cursor | None:
        values = self._repository.get_state(StateKey.DIGEST_CURSOR)
        return _Cursor(*values) if values else None

    def _move_cursor(self, end_time: float) -> None:
        cursor = _Cursor(end_time, *self._repository.get_last_numbers())
        self._repository.set_state(StateKey.DIGEST_CURSOR, cursor)


def find_previous_occurrence(time_of_day: time, now: float) -> float:
    """Return the latest POSIX time up to `now` that is a local day's `time_of_day`.

    A time that daylight saving repeats counts the first time. One that it skips is an hour later.
    """
    today = datetime.fromtimestamp(now).date()
    dates = (today - timedelta(days=day_count) for day_count in range(3))
    timestamps = (datetime.combine(date, time_of_day).timestamp() for date in dates)
    return next(timestamp for timestamp in timestamps if timestamp <= now)

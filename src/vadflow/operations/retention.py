"""Applying a retention policy: deleting old segments, their rows, and old event media.

The disk is the source of truth. A segment's file is deleted first, and the index then follows it,
so a kill at any point leaves nothing that the next run does not complete. Deleting a file also
needs no write to the history, which may be impossible on a full disk.
"""

import math
from dataclasses import replace

from vadflow.core.errors import format_truncated_list, logger
from vadflow.operations.camera_status import format_age
from vadflow.operations.clock import MAX_STEP_SECONDS, RetentionClock
from vadflow.operations.event_media import delete_event_media, list_event_media, list_report_media
from vadflow.operations.policy import SECONDS_PER_DAY, RetentionPolicy
from vadflow.operations.protection import VerdictProtection
from vadflow.operations.row_pruning import prune_video_rows
from vadflow.operations.segment_index import SegmentIndex
from vadflow.operations.segment_selection import MAX_BATCH_SEGMENTS, SegmentSelector
from vadflow.store.event_store import EventStore

__all__ = ["Retention", "RetentionPolicy", "format_shortage"]

CHECK_INTERVAL_SECONDS = 15
# Pruning rewrites the summary of an hour, however few of its rows it deletes.
PRUNE_INTERVAL_SECONDS = 600
MAX_MEDIA_INTERVAL_SECONDS = 3600  # So that a removed verdict takes effect.


class Retention:
    """Applies `policy` to the history in `store`. It requires the watch's lock."""

    def __init__(self, store: EventStore, policy: RetentionPolicy) -> None:
        self._store, self._policy = store, policy
        self._state = replace(
            store.retention.get_state(),
            keep_days=policy.keep_days,
            max_disk_bytes=policy.max_disk_bytes,
            error="",
        )
        self._clock = RetentionClock(self._state.clock_intervals, self._state.clock_gap_seconds)
        self._index = SegmentIndex(store, self._clock)
        self._protection = VerdictProtection(store)
        self._selector = SegmentSelector(store, policy, self._index, self._clock, self._protection)
        self._check_time = -math.inf
        # These two are on `_clock`.
        self._next_prune_seconds = self._next_media_seconds = -math.inf

    def apply(self, now: float) -> bool:
        """Delete a batch of what is due at the POSIX time `now`. Return whether more is due."""
        if 0 <= now - self._check_time < CHECK_INTERVAL_SECONDS:
            return False
        self._check_time = now
        self._advance_clock(now)
        with self._store.reuse_connection():
            try:
                self._index.refresh_segments(now)
            finally:
                has_more, errors = self._delete_segments(now)
            errors = errors or self._delete_expired_media()
            has_more |= not errors and self._prune_rows()
            self._set_verdict_errors(errors)
            self._save_state()
        if has_more:
            self._check_time = -math.inf
        return has_more

    def _advance_clock(self, now: float) -> None:
        skipped_seconds = self._clock.advance_to(now)
        if skipped_seconds > MAX_STEP_SECONDS and self._policy.keep_days is not None:
            logger.info(
                "--keep-days ignores a gap of %s, in which no watch ran or the clock jumped.",
                format_age(skipped_seconds),
            )

    def _delete_segments(self, now: float) -> tuple[bool, list[str]]:
        """Return whether the batch was full, and the errors in verdicts.csv that limited it."""
        selection = self._selector.select_segments(now)
        if selection.unscored_names:
            self._report_unscored_segments(selection.unscored_names, now)
        if selection.shortage_age_seconds is not None:
            self._report_shortage(selection.shortage_age_seconds, now)
        for name in selection.names:
            (self._index.root / name).unlink(missing_ok=True)
        if selection.names:
            self._index.refresh_segments(now)
        return len(selection.names) >= MAX_BATCH_SEGMENTS, selection.errors

    def _report_unscored_segments(self, names: list[str], now: float) -> None:
        logger.error(
            "Deleting %d segment(s) that were never scored, to stay within --max-disk or to keep "
            "the disk from filling: %s",
            len(names),
            format_truncated_list(names),
        )
        state = self._state
        if state.drop_time is None or abs(now - state.drop_time) >= SECONDS_PER_DAY:
            state.dropped_count = 0
        state.dropped_count += len(names)
        state.drop_time = now

    def _report_shortage(self, age_seconds: float, now: float) -> None:
        state = self._state
        if state.shortage_time is None or abs(now - state.shortage_time) >= SECONDS_PER_DAY:
            logger.warning("%s", format_shortage(age_seconds))
        state.shortage_time, state.shortage_age_seconds = now, age_seconds

    def _delete_expired_media(self) -> list[str]:
        """Return the errors in verdicts.csv that prevent it. It lists kept/ only when due."""
        clock, keep_seconds = self._clock, self._policy.keep_seconds
        if self._policy.keep_days is None or clock.seconds < self._next_media_seconds:
            return []
        if errors := self._protection.get_or_load_footage().errors:
            return errors
        expired, wait_seconds = {}, min(keep_seconds, MAX_MEDIA_INTERVAL_SECONDS)
        for event_id, files in list_event_media(self._store.output_directory).items():
            age = min(clock.measure_age(file.modification_time) for file in files)
            if age > keep_seconds:
                expired[event_id] = files
            else:
                wait_seconds = min(wait_seconds, keep_seconds - age)
        footage = self._protection.get_or_load_footage(0)  # The listing may have taken a while.
        if not footage.errors:
            delete_event_media(self._store, expired, footage.event_ids)
            self._delete_expired_report_media()
            self._next_media_seconds = clock.seconds + wait_seconds
        return footage.errors

    def _delete_expired_report_media(self) -> None:
        """The report keeps these after their segments are gone, so they expire too.

        A history of files is left alone, because a scan's events may have no other media.
        """
        if not self._store.retention.get_camera_directories():
            return
        paths = [
            path
            for path in list_report_media(self._store.output_directory)
            if self._clock.measure_age(path.lstat().st_mtime) > self._policy.keep_seconds
        ]
        if paths:
            self._store.metadata.increment_revision()  # The report is then written again.
        for path in paths:
            path.unlink(missing_ok=True)

    def _prune_rows(self) -> bool:
        """Return whether the batch was full."""
        seconds = self._clock.seconds
        if seconds < self._next_prune_seconds:
            return False
        names = self._store.retention.list_prunable_names(seconds, MAX_BATCH_SEGMENTS)
        footage = self._protection.get_or_load_footage() if names else None
        if footage and not footage.errors:
            prune_video_rows(self._store, names, footage.videos, seconds)
            if len(names) >= MAX_BATCH_SEGMENTS:
                return True
        self._next_prune_seconds = seconds + PRUNE_INTERVAL_SECONDS
        return False

    def _set_verdict_errors(self, errors: list[str]) -> None:
        message = ""
        if errors:
            message = (
                "Retention is suspended, because verdicts.csv may mark footage as real in a row "
                f"that cannot be read. {errors[0]}"
            )
        if message and message != self._state.error:
            logger.error("%s", message)
        self._state.error = message

    def _save_state(self) -> None:
        self._state.clock_intervals = list(map(list, self._clock.intervals))
        self._state.clock_gap_seconds = self._clock.gap_seconds
        self._store.retention.set_state(self._state)


def format_shortage(age_seconds: float) -> str:
    return (
        f"Free disk space is low, so segments are deleted after only {format_age(age_seconds)}. "
        "Free some space, or set a --max-disk that fits the disk."
    )

"""Choosing the segments to delete: the oldest, for their age or for disk space."""

import math
import posixpath
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import islice

from vadflow.operations.clock import RetentionClock
from vadflow.operations.disk import measure_disk_space
from vadflow.operations.policy import SECONDS_PER_DAY, RetentionPolicy
from vadflow.operations.protection import VerdictProtection
from vadflow.operations.segment_index import SegmentIndex
from vadflow.store.event_store import EventStore
from vadflow.store.file_states import FileStatus
from vadflow.store.retention import Segment

MAX_BATCH_SEGMENTS = 500
PAGE_SIZE = 100
# The search for expired segments passes this many others, whose mtimes may be out of order.
MAX_UNEXPIRED_SEGMENTS = 50
# The scorer and an open event's clip still read the latest segments.
MIN_SEGMENT_AGE_SECONDS = 60


@dataclass
class SegmentSelection:
    """The segments to delete. `errors` are those of verdicts.csv, if they limited the choice.

    `shortage_age_seconds` is the age of the newest one, if low free space deletes it early.
    """

    names: list[str] = field(default_factory=list)
    unscored_names: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    shortage_age_seconds: float | None = None


@dataclass(frozen=True)
class SegmentSelector:
    """Reads only the oldest rows of the index, so its cost follows the size of its result."""

    store: EventStore
    policy: RetentionPolicy
    index: SegmentIndex
    clock: RetentionClock
    protection: VerdictProtection

    def select_segments(self, now: float) -> SegmentSelection:
        total_bytes = sum(self.store.retention.get_segment_bytes().values())
        if not (total_bytes and self.index.root.is_dir()):
            return SegmentSelection()
        disk = measure_disk_space(self.index.root)
        missing_bytes = disk.reserved_bytes - disk.free_bytes
        excess_bytes = max(total_bytes - self.policy.max_disk_bytes, missing_bytes)
        if excess_bytes <= 0 and self.policy.keep_days is None:
            return SegmentSelection()
        footage = self.protection.get_or_load_footage(0)
        if footage.errors:
            # A full disk would stop the cameras, so what no row can concern may go for that reason.
            segments = self._iter_due_segments(
                now, self.protection.last_segment_id, missing_bytes, math.inf, footage.videos
            )
        else:
            segments = self._iter_due_segments(
                now, 0, excess_bytes, self.policy.keep_seconds, footage.videos
            )
        selection = self._build_selection(
            list(islice(segments, MAX_BATCH_SEGMENTS)), footage.errors
        )
        if selection.names and missing_bytes > max(total_bytes - self.policy.max_disk_bytes, 0):
            selection.shortage_age_seconds = self._measure_shortage_age(selection.names[-1], now)
        return selection

    def _measure_shortage_age(self, name: str, now: float) -> float | None:
        """Return a segment's age if it is below `keep_days`, or below a day without that limit."""
        stat = self.index.stat_segment(name)
        age_seconds = now - stat.st_mtime if stat else math.inf
        min_age_seconds = (self.policy.keep_days or 1) * SECONDS_PER_DAY
        return age_seconds if age_seconds < min_age_seconds else None

    def _build_selection(self, segments: list[Segment], errors: list[str]) -> SegmentSelection:
        """Check verdicts.csv again, since it or a real event may have changed since it was read."""
        if not segments:
            return SegmentSelection(errors=errors)
        max_number = max(segment.video_number or 0 for segment in segments)
        footage = self.protection.get_or_load_footage(max_number)
        min_id = self.protection.last_segment_id if footage.errors else 0
        segments = [
            item for item in segments if item.id > min_id and item.name not in footage.videos
        ]
        unscored_names = [segment.name for segment in segments if self._is_unscored(segment)]
        names = [segment.name for segment in segments]
        return SegmentSelection(names, unscored_names, footage.errors)

    def _iter_due_segments(
        self,
        now: float,
        after_id: int,
        excess_bytes: int,
        keep_seconds: float,
        real_videos: Container[str],
    ) -> Iterator[Segment]:
        """Yield the oldest `excess_bytes`, and the scored segments older than `keep_seconds`."""
        unexpired_count = 0
        for segment in self._iter_segments(after_id):
            stat = None if segment.name in real_videos else self.index.stat_segment(segment.name)
            if stat is None or abs(now - stat.st_mtime) < MIN_SEGMENT_AGE_SECONDS:
                continue
            if excess_bytes <= 0 and self.clock.measure_age(stat.st_mtime) <= keep_seconds:
                unexpired_count += 1
                if unexpired_count >= MAX_UNEXPIRED_SEGMENTS:
                    return
            elif excess_bytes > 0 or not self._is_unscored(segment):
                excess_bytes -= segment.size_bytes
                yield segment

    def _iter_segments(self, after_id: int) -> Iterator[Segment]:
        while segments := self.store.retention.list_segments(after_id, PAGE_SIZE):
            yield from segments
            after_id = segments[-1].id

    def _is_unscored(self, segment: Segment) -> bool:
        """A corrupt or skipped file has been reported as such, and will never be scored."""
        if segment.video_number is not None:
            return False
        file = self.store.file_states.get_file(*posixpath.split(segment.name))
        return file is None or file.status not in (FileStatus.CORRUPT, FileStatus.SKIPPED)

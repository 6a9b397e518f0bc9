"""Resolving what a verdict from the review app is about: an event, or a marked interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vadflow.core.errors import VadflowError
from vadflow.core.events import RULE_DETAIL, Event
from vadflow.feedback.matching import find_covering_verdict
from vadflow.feedback.placement import VerdictLocator
from vadflow.feedback.scopes import (
    add_search_detail,
    format_search_scope,
    get_event_scope,
    normalize_scope,
)
from vadflow.feedback.verdicts import HASH_PREFIX_LENGTH, Verdict, VerdictRow
from vadflow.review.state import require_video_record
from vadflow.store.event_store import EventStore
from vadflow.store.records import RULE_QUERY, UNSCORED_QUERIES

MIN_MARKED_SECONDS = 0.1


@dataclass(frozen=True)
class VerdictTarget:
    """An interval in seconds of `video`. It has an `event` unless it is an arbitrary interval."""

    video: str
    start: float
    end: float
    scope: str = ""
    event: Event | None = None

    def is_decided_by(self, interval: Verdict) -> bool:
        """Return whether a verdict with this scope, in seconds of `video`, decides the target."""
        if self.event is None:
            return interval.has_interval(self.start, self.end)
        return find_covering_verdict(self.event, [interval]) is not None


def resolve_event_target(
    store: EventStore,
    video: str,
    start: float,
    end: float,
    event_id: str = "",
    search: str = "",
    rule: str = "",
) -> VerdictTarget:
    """Return a result of `search` or an event of `rule`, else the stored event, else the interval.

    A rule's event is not looked up, because it may have been merged or moved since it was shown.
    """
    if rule:
        event = Event(video, rule, start, end, 0, start, 0, (0, 0), details={RULE_DETAIL: rule})
        return VerdictTarget(video, start, end, get_event_scope(event), event)
    if search:
        event = add_search_detail(Event(video, search, start, end, 0, start, 0, (0, 0)), search)
        return VerdictTarget(video, start, end, get_event_scope(event), event)
    interval = Verdict(video, start, end, True)
    candidates = [
        item
        for item in store.events.get_video_candidates(video)
        if item.event.id == event_id or interval.has_interval(item.event.start, item.event.end)
    ]
    if not candidates:
        return VerdictTarget(video, start, end)
    candidate = min(
        candidates, key=lambda item: (item.event.id != event_id, item.query == RULE_QUERY)
    )
    if candidate.query in UNSCORED_QUERIES:
        scope = get_event_scope(candidate.event)
    else:
        scope = format_search_scope(candidate.query)
    # An open event may have grown since it was reviewed, and the verdict covers what was seen.
    return VerdictTarget(video, start, end, scope, replace(candidate.event, start=start, end=end))


def resolve_marked_target(
    store: EventStore, video: str, start: float, end_video: str, end: float
) -> VerdictTarget:
    """Return the interval between `start` of `video` and `end` of `end_video`, in either order."""
    with store.begin_read():
        require_video_record(store, video)
        require_video_record(store, end_video)
        first, last = map(store.recordings.get_position, (video, end_video))
        if video != end_video and not (first and last and first.recording == last.recording):
            raise VadflowError(
                f"{video} and {end_video} are not in one continuous recording. Mark the footage "
                "on each side of the gap separately."
            )
        start, end = sorted(
            [start, end + store.recordings.measure_offset(video, end_video).seconds]
        )
        if end - start < MIN_MARKED_SECONDS:
            raise VadflowError("The start and the end are equal. Play or seek, then mark the end.")
        return rebase_to_first_video(store, VerdictTarget(video, start, end))


def rebase_to_first_video(store: EventStore, target: VerdictTarget) -> VerdictTarget:
    """Return the interval in seconds of the video in which it starts."""
    offsets = store.recordings.find_videos_around(target.video, target.start, target.end)
    if not offsets:
        raise VadflowError(
            f"{target.video} has no footage from {target.start:g} s to {target.end:g} s."
        )
    video, offset = next(iter(offsets.items()))
    return VerdictTarget(video, max(target.start - offset, 0), target.end - offset, target.scope)


def build_verdict(store: EventStore, target: VerdictTarget, is_true_positive: bool) -> Verdict:
    """Return the verdict of a new row on `target`, as it is parsed once it has been written."""
    content_hash = require_video_record(store, target.video).metadata.content_hash
    verdict = Verdict(
        target.video.encode(errors="backslashreplace").decode(),
        round(target.start, 3),
        round(target.end, 3),
        is_true_positive,
        hash_prefix=content_hash[:HASH_PREFIX_LENGTH],
        scope=target.scope,
    )
    return replace(verdict, row_key=verdict.key)


def locate_rows(
    store: EventStore, rows: Sequence[VerdictRow], target: VerdictTarget
) -> dict[str, Verdict]:
    """Return the verdicts near `target` in seconds of its video, by row key and in file order."""
    verdicts = [row.verdict for row in rows]
    locator = VerdictLocator(store, ())
    intervals: dict[str, Verdict] = {}
    with store.begin_read():
        matches, _ = locator.match_videos(verdicts)
        for verdict, names in zip(verdicts, matches, strict=True):
            for interval in locator.list_intervals(verdict, names):
                if interval.video == target.video:
                    intervals.pop(verdict.row_key, None)
                    intervals[verdict.row_key] = interval
    return intervals


def list_deciding_keys(intervals: dict[str, Verdict], target: VerdictTarget) -> list[str]:
    """Return the keys of those `intervals` that decide `target`. The last takes precedence."""
    scope = normalize_scope(target.scope)
    return [
        row_key
        for row_key, interval in intervals.items()
        if normalize_scope(interval.scope) == scope and target.is_decided_by(interval)
    ]

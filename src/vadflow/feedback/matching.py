"""Matching verdicts to the videos and events that they apply to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from vadflow.core.events import Event
from vadflow.core.names import VERDICTS_FILENAME, VideoNameResolver
from vadflow.feedback.scopes import (
    OUTAGE_SCOPES,
    format_search_scope,
    get_event_scope,
    normalize_scope,
)
from vadflow.feedback.verdicts import Verdict

HASH_BUCKET_LENGTH = 2
MIN_TRUE_POSITIVE_OVERLAP = 0.5  # Of the shorter of the event and the verdict.
MIN_FALSE_POSITIVE_OVERLAP = 0.8  # Of the event.


class VerdictMatcher:
    """Finds the videos that a verdict applies to. `content_hashes` has every hash of each video."""

    def __init__(self, content_hashes: Mapping[str, Sequence[str]]) -> None:
        self._resolver = VideoNameResolver(content_hashes)
        self._buckets = defaultdict(list)
        for name, hashes in content_hashes.items():
            for content_hash in hashes:
                self._buckets[content_hash[:HASH_BUCKET_LENGTH]].append((content_hash, name))

    def find_video_names(self, verdict: Verdict) -> list[str]:
        """Return the names, the best match first. Raise `VadflowError` for an ambiguous name.

        A verdict with a hash prefix matches that content under any name, and nothing else. One
        without matches by name.
        """
        prefix = verdict.hash_prefix
        if not prefix:
            name = self._resolver.resolve_name(verdict.video, verdict.location or VERDICTS_FILENAME)
            return [name] if name else []
        bucket = self._buckets[prefix[:HASH_BUCKET_LENGTH]]
        names = [name for content_hash, name in bucket if content_hash.startswith(prefix)]
        # The streams of one file have the same hash, and differ only in their `#N` suffix.
        stream = verdict.video.partition("#")[2]
        same_stream = [name for name in dict.fromkeys(names) if name.partition("#")[2] == stream]
        return sorted(same_stream or names, key=lambda name: name != verdict.video)


def is_in_scope(event: Event, verdict: Verdict) -> bool:
    """Return whether `event` is of the kind that `verdict`, in the time of its video, is about."""
    event_scope = get_event_scope(event)
    if not verdict.scope:
        accepts_exact_row = bool(event.rule) or event.label in OUTAGE_SCOPES
        return not event_scope or (
            accepts_exact_row and verdict.has_interval(event.start, event.end)
        )
    # In a scan for prompts, an event's label is its prompt.
    event_scope = event_scope or format_search_scope(event.label)
    return normalize_scope(verdict.scope) == normalize_scope(event_scope)


def covers_event(verdict: Verdict, event: Event) -> bool:
    """Return whether `verdict`, in the time of the event's video, has its scope and its overlap."""
    return find_covering_verdict(event, [verdict]) is not None and is_in_scope(event, verdict)


def find_covering_verdict(event: Event, verdicts: Sequence[Verdict]) -> Verdict | None:
    """Return the last of a video's `verdicts` that overlaps `event` enough to decide it."""
    for verdict in reversed(verdicts):
        overlap = min(event.end, verdict.end) - max(event.start, verdict.start)
        # A rule event may grow without limit after its verdict.
        if verdict.is_true_positive or event.rule:
            shorter_duration = min(event.duration, verdict.end - verdict.start)
            min_overlap = MIN_TRUE_POSITIVE_OVERLAP * shorter_duration
        else:
            min_overlap = MIN_FALSE_POSITIVE_OVERLAP * event.duration
        if overlap >= min_overlap:
            return verdict
    return None

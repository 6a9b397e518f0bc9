"""Looking up the verdict that decides an event."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vadflow.core.events import Event
from vadflow.feedback.matching import find_covering_verdict, is_in_scope
from vadflow.feedback.scopes import (
    OUTAGE_SCOPES,
    format_search_scope,
    get_event_scope,
    normalize_scope,
)
from vadflow.feedback.verdicts import Verdict
from vadflow.store.records import RULE_QUERY, STATUS_QUERY, VerdictDescriptor

# Each interval in the time of one video, and the verdict that it stands for.
type VerdictsByInterval = dict[Verdict, Verdict]


@dataclass(frozen=True)
class FeedbackExample:
    """A verdict as written, the stored videos that it applies to, and its descriptor if known.

    `intervals` has the verdict in the time of each neighboring video whose events it can decide,
    as well as of those in `video_names`.
    """

    verdict: Verdict
    video_names: Sequence[str]
    descriptor: VerdictDescriptor | None
    intervals: Sequence[Verdict]

    @property
    def is_on_rule_event(self) -> bool:
        """Whether the row has no scope, but had exactly the interval of a rule event."""
        return self.descriptor is not None and self.descriptor.query == RULE_QUERY

    def applies_to_query(self, query: str) -> bool:
        """Return whether the verdict decides the scored events of `query`, and trains its model."""
        if self.verdict.scope:
            return normalize_scope(self.verdict.scope) == normalize_scope(
                format_search_scope(query)
            )
        if self.is_on_rule_event:
            return False
        answered_query = self.descriptor.query if self.descriptor else ""
        return not query or answered_query in ("", STATUS_QUERY, query)


class VerdictIndex:
    """The verdicts on the scored events of `query`, on rule events and on search results."""

    def __init__(self, examples: Sequence[FeedbackExample], query: str = "") -> None:
        self._query_verdicts: dict[str, VerdictsByInterval] = defaultdict(dict)
        self._scoped_verdicts: dict[str, VerdictsByInterval] = defaultdict(dict)
        for example in examples:
            if example.applies_to_query(query):
                _add_example(self._query_verdicts, example)
            if example.verdict.scope or example.is_on_rule_event:
                _add_example(self._scoped_verdicts, example)

    def get_video_verdicts(self, video_name: str) -> list[Verdict]:
        """Return the query's verdicts on a video and its neighbors, in seconds of that video."""
        return list(self._query_verdicts.get(video_name, ()))

    def find_verdict(self, event: Event) -> Verdict | None:
        """Return the verdict that decides `event`, under the video that it was given for."""
        scope = get_event_scope(event)
        verdicts = (self._scoped_verdicts if scope else self._query_verdicts).get(event.video, {})
        intervals = list(verdicts)
        if scope:
            scopes = (normalize_scope(scope), "") if event.rule else (normalize_scope(scope),)
            intervals = [item for item in intervals if normalize_scope(item.scope) in scopes]
        interval = find_covering_verdict(event, intervals)
        if interval is None and event.label in OUTAGE_SCOPES:
            # A row without a scope, such as a hand-written one, needs the outage's exact interval.
            verdicts = self._query_verdicts.get(event.video, {})
            interval = next((item for item in verdicts if is_in_scope(event, item)), None)
        return verdicts[interval] if interval else None


def _add_example(
    verdicts_by_video: dict[str, VerdictsByInterval], example: FeedbackExample
) -> None:
    verdict = replace(example.verdict, video=next(iter(example.video_names), ""))
    for interval in example.intervals:
        is_named = interval.video in example.video_names
        verdicts_by_video[interval.video][interval] = interval if is_named else verdict

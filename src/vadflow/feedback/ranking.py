"""Splitting candidates into events, dismissed events and near misses, each by rank."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vadflow.core.events import Event
from vadflow.events.extraction import rank_events
from vadflow.feedback.reranker import FeedbackReranker
from vadflow.store.records import UNSCORED_QUERIES, Candidate

MAX_NEAR_MISSES_PER_QUERY = 12


class EventRanking(NamedTuple):
    """Each list is sorted by descending score. `dismissed` has raw scores, the others adjusted."""

    events: list[Event]
    dismissed: list[Event]
    near_misses: list[Event]


def rerank_and_partition_candidates(
    candidates: Sequence[Candidate], rerankers: Mapping[str, FeedbackReranker]
) -> EventRanking:
    """Apply each query's reranker. A candidate is dismissed if it has a false verdict itself."""
    events, dismissed = _partition_unscored_events(candidates, rerankers)
    status_events, near_misses = [event for event in events if not event.rule], []
    for query, reranker in rerankers.items():
        query_candidates = [candidate for candidate in candidates if candidate.query == query]
        query_candidates = _drop_redundant_near_misses(query_candidates, status_events, reranker)
        adjusted_events = reranker.compute_adjusted_events(query_candidates)
        below_threshold = []
        for candidate, event in zip(query_candidates, adjusted_events, strict=True):
            if event.score > candidate.threshold:
                events.append(event)
            elif reranker.find_verdict(event):
                dismissed.append(candidate.event)
            else:
                below_threshold.append(event)
        near_misses += rank_events(below_threshold)[:MAX_NEAR_MISSES_PER_QUERY]
    return EventRanking(rank_events(events), rank_events(dismissed), rank_events(near_misses))


def _partition_unscored_events(
    candidates: Sequence[Candidate], rerankers: Mapping[str, FeedbackReranker]
) -> tuple[list[Event], list[Event]]:
    """Return the events of rules and cameras' states, and those of them with a false verdict.

    They belong to no query, and no verdict on a similar event affects them.
    """
    events: list[Event] = []
    dismissed: list[Event] = []
    for event in (item.event for item in candidates if item.query in UNSCORED_QUERIES):
        verdicts = (reranker.find_verdict(event) for reranker in rerankers.values())
        verdict = next(filter(None, verdicts), None)
        (dismissed if verdict and not verdict.is_true_positive else events).append(event)
    return events, dismissed


def _drop_redundant_near_misses(
    candidates: Sequence[Candidate], status_events: Sequence[Event], reranker: FeedbackReranker
) -> list[Candidate]:
    """Keep a real verdict from promoting several near misses: it prefers events, then length."""

    def is_near_miss(candidate: Candidate) -> bool:
        return candidate.event.score <= candidate.threshold

    redundant_ids = set()
    used_verdicts = set(filter(None, map(reranker.find_verdict, status_events)))
    for candidate in sorted(
        candidates, key=lambda item: (is_near_miss(item), -item.event.duration)
    ):
        verdict = reranker.find_verdict(candidate.event)
        if is_near_miss(candidate) and verdict in used_verdicts:
            redundant_ids.add(id(candidate))
        if verdict and verdict.is_true_positive:
            used_verdicts.add(verdict)
    return [candidate for candidate in candidates if id(candidate) not in redundant_ids]

"""Events about a camera's state pass through the ranking of any kind of history."""

import numpy as np
import pytest

from vadflow.core.events import Event
from vadflow.feedback.loading import Feedback
from vadflow.feedback.ranking import rerank_and_partition_candidates
from vadflow.feedback.verdict_index import FeedbackExample
from vadflow.feedback.verdicts import Verdict
from vadflow.store.records import STATUS_QUERY, Candidate, EventDescriptor, VerdictDescriptor

DESCRIPTOR = EventDescriptor("gate", "", np.zeros(0), {}, (0, 0, 1, 1))
OFFLINE_EVENT = Event("a.mp4", "camera offline", 3, 4, 1, 3.9, 15, (7, 8), id="offline")
NEAR_MISS = Event("a.mp4", "fire", 3, 4, 0.1, 3.5, 14, (6, 8), id="near miss")


@pytest.mark.parametrize("queries", [[""], ["fire", "smoke"]])
@pytest.mark.parametrize("is_true_positive", [None, True, False])
def test_status_event_is_dismissed_only_by_a_false_verdict(queries, is_true_positive):
    feedback = Feedback(queries, "encoder")
    if is_true_positive is not None:
        verdict = Verdict("a.mp4", 3, 4, is_true_positive)
        descriptor = VerdictDescriptor(STATUS_QUERY, 1, DESCRIPTOR)
        feedback.examples.append(FeedbackExample(verdict, ["a.mp4"], descriptor, [verdict]))
    candidates = [Candidate(OFFLINE_EVENT, 0.5, DESCRIPTOR, STATUS_QUERY)]
    if is_true_positive is not False:
        candidates.append(Candidate(NEAR_MISS, 0.5, DESCRIPTOR, queries[0]))
    ranking = rerank_and_partition_candidates(candidates, feedback.rerankers)
    expected = ([], [OFFLINE_EVENT]) if is_true_positive is False else ([OFFLINE_EVENT], [])
    assert (ranking.events, ranking.dismissed) == expected

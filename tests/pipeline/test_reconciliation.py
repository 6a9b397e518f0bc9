"""Which of a window's events continues a stored one."""

from types import SimpleNamespace

from vadflow.core.events import Event
from vadflow.core.tracks import Offset
from vadflow.feedback.loading import Feedback
from vadflow.pipeline.reconciliation import Match, PreviousCandidate, match_stored_events
from vadflow.store.records import Candidate, StoredCandidate


def create_candidate(event_id, start, end, score):
    rows = 2 * start, 2 * end
    event = Event(
        "a.mp4", "anomaly", start, end, score, peak=start, frame=0, rows=rows, id=event_id
    )
    return Candidate(event, threshold=0.5, descriptor=None)


def test_long_event_that_rescoring_splits_continues_in_its_first_part():
    stored = create_candidate("stored", -100, 72, 0.6)
    previous = PreviousCandidate(StoredCandidate(stored, 0.6, True), Offset(), stored.event)
    matches = [
        Match(create_candidate("second", 70, 82, 0.9), 0.9),
        Match(create_candidate("first", 0, 65, 0.6), 0.6),
    ]
    window = SimpleNamespace(length=Offset(82, 820, 164))
    result = match_stored_events(window, matches, [previous], Feedback(queries=[""]))
    events = [match.candidate.event for match in result]
    assert {event.id: (event.start, event.end) for event in events} == {
        "stored": (-100, 65),
        "second": (70, 82),
    }


def test_brief_event_that_rescoring_shifts_keeps_its_id():
    stored = create_candidate("stored", 18, 19, 0.6)
    previous = PreviousCandidate(StoredCandidate(stored, 0.6, True), Offset(), stored.event)
    matches = [
        Match(create_candidate("distant", 30, 31, 0.9), 0.9),
        Match(create_candidate("shifted", 19, 20, 0.6), 0.6),
    ]
    window = SimpleNamespace(length=Offset(82, 820, 164))
    result = match_stored_events(window, matches, [previous], Feedback(queries=[""]))
    events = [match.candidate.event for match in result]
    assert {event.id: event.start for event in events} == {"stored": 19, "distant": 30}

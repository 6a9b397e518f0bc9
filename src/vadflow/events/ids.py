"""Event ids, which are derived from an event and stay the same when its video is scored again."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from vadflow.core.events import Event


def compute_event_id(video: str, label: str, start: float) -> str:
    """Return a 12-character id. It starts with a letter so that spreadsheets read it as text."""
    text = f"{video}\n{label}\n{start}".encode(errors="backslashreplace")
    return "e" + hashlib.sha256(text).hexdigest()[:11]


def assign_default_id(event: Event) -> Event:
    """Return `event` with the id that its video, label and start give."""
    return replace(event, id=compute_event_id(event.video, event.label, event.start))


def make_id_unique(event_id: str, is_taken: Callable[[str], bool]) -> str:
    """Rehash `event_id` until it is unused. Ids collide when a recorder reuses a file name."""
    while is_taken(event_id):
        event_id = compute_event_id(event_id, "", 0)
    return event_id


def match_previous_ids(
    events: Sequence[Event], previous_events: Sequence[Event], match_labels: bool
) -> list[str | None]:
    """Return for each event the id of the previous event that it overlaps most, or None.

    Events choose in list order, and each id is used once. With `match_labels`, only a previous
    event with the same label qualifies.
    """
    unmatched = list(previous_events)
    matched_ids: list[str | None] = []
    for event in events:
        overlaps = [
            (min(previous.end, event.end) - max(previous.start, event.start), index)
            for index, previous in enumerate(unmatched)
            if not match_labels or previous.label == event.label
        ]
        overlap_seconds, best_index = max(overlaps, default=(0, 0))
        matched_ids.append(unmatched.pop(best_index).id if overlap_seconds > 0 else None)
    return matched_ids

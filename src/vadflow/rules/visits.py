"""Visits: the intervals in which a rule matches, each of which is one event."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from vadflow.cameras.rules import Rule
from vadflow.core.events import OBJECTS_DETAIL, RULE_DETAIL, Box, Event
from vadflow.core.tracks import Offset
from vadflow.rules.constants import RULES

EVENT_SCORE = 1.0


@dataclass(frozen=True)
class Observation:
    """What a rule has matched in one snippet. `label` and `box` are empty for the whole frame."""

    seconds: float
    frame: int
    label: str = ""
    box: Box | None = None


def create_visit(
    rule: Rule, start: Offset, end: Offset, observation: Observation, video: str
) -> Event:
    """Return the event of a run of matches, whose peak is `observation`."""
    return Event(
        video,
        rule.name,
        start=round(start.seconds, 3),
        end=round(end.seconds, 3),
        score=EVENT_SCORE,
        peak=round(observation.seconds, 3),
        frame=observation.frame,
        rows=(start.snippets, end.snippets),
        box=observation.box,
        why=_format_reason(rule, observation.label),
        details={OBJECTS_DETAIL: observation.label, RULE_DETAIL: rule.name},
    )


def merge_visits(visits: Iterable[Event], rule: Rule) -> list[Event]:
    """Return the union of the `visits` of `rule` in time order, with short gaps closed."""
    merged: list[Event] = []
    for visit in sorted(visits, key=lambda visit: (visit.start, visit.peak)):
        if merged and is_same_visit(merged[-1], visit):
            merged[-1] = join_visits(merged[-1], visit, rule)
        else:
            merged.append(visit)
    return merged


def is_same_visit(visit: Event, other: Event) -> bool:
    gap_seconds = max(visit.start, other.start) - min(visit.end, other.end)
    return round(gap_seconds, 2) <= RULES.max_gap_seconds


def join_visits(visit: Event, other: Event, rule: Rule) -> Event:
    """Return one event that spans both, with the earlier peak unless the later is a better view."""
    start = min(visit.start, other.start)
    best, later = sorted((visit, other), key=lambda event: event.peak)
    is_early = later.peak <= start + rule.min_seconds + RULES.snapshot_seconds
    if is_early and _compute_box_area(later.box) > _compute_box_area(best.box):
        best = later
    rows = min(visit.rows[0], other.rows[0]), max(visit.rows[1], other.rows[1])
    return replace(best, start=start, end=max(visit.end, other.end), rows=rows)


def _compute_box_area(box: Box | None) -> int:
    left, top, right, bottom = box or (0, 0, 0, 0)
    return (right - left) * (bottom - top)


def _format_reason(rule: Rule, label: str) -> str:
    article = "an" if label.startswith(tuple("aeiou")) else "a"
    words = [f"looks like {rule.find}" if rule.find else f"{article} {label}"]
    if rule.zone:
        words.append(f"in {rule.zone}")
    if rule.min_seconds:
        words.append(f"for {rule.min_seconds:g} s or more")
    return " ".join(words)

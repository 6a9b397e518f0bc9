"""Finding the events and videos that real verdicts cover, which retention must not delete."""

from dataclasses import dataclass

from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.placement import VerdictLocator
from vadflow.feedback.verdicts import Verdict, read_valid_verdicts
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import CLIP_PADDING_SECONDS


@dataclass(frozen=True)
class RealFootage:
    """What the real rows of verdicts.csv cover in a history.

    Attributes:
        event_ids: The stored events that overlap a real interval, whatever its scope.
        videos: The videos that overlap a real interval, its events or its clip's padding.
        errors: A message for each row that cannot be parsed or matched, and so may be real.
    """

    event_ids: frozenset[str]
    videos: frozenset[str]
    errors: list[str]


def find_real_footage(store: EventStore) -> RealFootage:
    """Read verdicts.csv, and locate its real rows. The cost is independent of the history size."""
    verdicts, errors = read_valid_verdicts(store.output_directory / VERDICTS_FILENAME)
    verdicts = [verdict for verdict in verdicts if verdict.is_true_positive]
    event_ids: set[str] = set()
    videos: set[str] = set()
    locator = VerdictLocator(store, ())
    with store.begin_read():
        matches, name_errors = locator.match_videos(verdicts)
        for verdict, names in zip(verdicts, matches, strict=True):
            videos.update(names)
            for interval in locator.list_intervals(verdict, names):
                covered_ids, start, end = _extend_to_events(store, interval)
                event_ids.update(covered_ids)
                if covered_ids or interval.video in names:
                    videos.update(
                        store.recordings.find_videos_around(
                            interval.video, start - CLIP_PADDING_SECONDS, end + CLIP_PADDING_SECONDS
                        )
                    )
    return RealFootage(frozenset(event_ids), frozenset(videos), errors + name_errors)


def _extend_to_events(store: EventStore, interval: Verdict) -> tuple[list[str], float, float]:
    """Return the ids of its video's events that `interval` overlaps, and the span of the union."""
    events = [
        event
        for event in store.events.get_video_events(interval.video)
        if event.start < interval.end and interval.start < event.end
    ]
    start = min([interval.start, *(event.start for event in events)])
    end = max([interval.end, *(event.end for event in events)])
    return [event.id for event in events], start, end

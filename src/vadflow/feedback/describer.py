"""Turning the events and verdict intervals of one video into candidates with descriptors."""

import numpy as np

from vadflow.core.events import Event
from vadflow.core.names import normalize_label
from vadflow.events.extraction import build_event
from vadflow.events.localization import localize_event
from vadflow.events.scored_video import ScoredVideo
from vadflow.feedback.descriptors import compute_event_descriptor
from vadflow.feedback.margins import compute_margins
from vadflow.feedback.verdicts import Verdict
from vadflow.store.records import Candidate, VerdictDescriptor
from vadflow.video.metadata import add_camera_and_time


class EventDescriber:
    """Holds one video's features open, and describes intervals of that video."""

    def __init__(self, video: ScoredVideo) -> None:
        self.video = video
        self.footage = video.load_footage()

    def create_candidate(self, event: Event, query: str) -> Candidate:
        """Add a box (if the method gave none), the camera, the time and a descriptor to `event`."""
        video = self.video
        if event.box is None:
            event = localize_event(event, self.footage, video.index)
        event = add_camera_and_time(event, video.metadata)
        descriptor = compute_event_descriptor(event, video.track, self.footage, video.encoder_id)
        start, stop = event.rows
        peak = start + video.track.select_query(query).score[start:stop].argmax()
        return Candidate(event, float(video.get_snippet_thresholds(query)[peak]), descriptor, query)

    def describe_verdict_interval(
        self, verdict: Verdict
    ) -> tuple[Candidate, VerdictDescriptor] | None:
        """Return a candidate for the verdict's whole interval, and the verdict's descriptor.

        The descriptor covers the part of the interval above the threshold, if there is one.
        Return None if the interval is outside the video.
        """
        track = self.video.track
        start, stop = track.timeline.find_snippet_range(verdict.start, verdict.end)
        if start == stop:
            return None
        scores = {
            query: track.select_query(query).score[start:stop] for query in self.video.thresholds
        }
        named_queries = [
            query for query in scores if normalize_label(query) == normalize_label(verdict.label)
        ]
        query = max(named_queries[:1] or scores, key=lambda query: scores[query].max())
        # A false verdict that names none of several queries rejects the interval for all of them.
        is_for_one_query = named_queries or verdict.is_true_positive or len(scores) == 1

        candidate = core = self._create_range_candidate(start, stop, query)
        above = (start + np.flatnonzero(scores[query] > candidate.threshold)).tolist()
        if above:
            core = self._create_range_candidate(above[0], above[-1] + 1, query)
        return candidate, create_verdict_descriptor(core, query if is_for_one_query else "")

    def _create_range_candidate(self, start: int, stop: int, query: str) -> Candidate:
        track = self.video.track.select_query(query)
        return self.create_candidate(build_event(track, start, stop, self.video.name, query), query)


def create_verdict_descriptor(candidate: Candidate, query: str) -> VerdictDescriptor:
    """Return the descriptor of a verdict that is about `candidate` and answers `query`."""
    margin = float(compute_margins(candidate.event.score, candidate.threshold))
    return VerdictDescriptor(query, margin, candidate.descriptor)

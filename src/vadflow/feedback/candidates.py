"""Extracting a video's events and near misses, with feedback applied to its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vadflow.core.events import Event
from vadflow.core.tracks import Array, Track
from vadflow.core.vectors import apply_in_batches
from vadflow.events.extraction import build_event, find_events, find_near_misses
from vadflow.feedback.describer import EventDescriber
from vadflow.feedback.descriptors import compute_smoothed_embeddings
from vadflow.feedback.margins import apply_logit_offsets, compute_margins
from vadflow.feedback.matching import find_covering_verdict
from vadflow.feedback.object_features import iterate_object_features
from vadflow.feedback.reranker import MAX_DISMISSED_MARGIN, FeedbackReranker
from vadflow.store.records import Candidate

SECONDS_PER_NEAR_MISS = 300
# A rescan may lengthen a dismissed event. A remainder up to this long is dropped with it.
MAX_REMAINDER_SECONDS = 1.5
MIN_APPLIED_OFFSET = 1e-3


def extract_candidates(
    describer: EventDescriber, rerankers: Mapping[str, FeedbackReranker], min_near_misses: int
) -> tuple[Track, list[Candidate]]:
    """Return the adjusted track of `describer.video`, and its candidates for every query.

    Each query gets up to `min_near_misses` near misses, or more in a long video.
    """
    video = describer.video
    near_miss_count = max(min_near_misses, 1 + int(video.timeline.duration / SECONDS_PER_NEAR_MISS))
    adjusted_scores, candidates = {}, []
    for query in video.thresholds:
        extractor = _QueryExtractor(describer, query, rerankers[query])
        adjusted_scores[query], query_candidates = extractor.extract_candidates(near_miss_count)
        candidates += query_candidates
    classes = video.track.classes if "" in adjusted_scores else adjusted_scores
    overall_scores = np.max(list(adjusted_scores.values()), 0)
    return replace(video.track, score=overall_scores, classes=classes), candidates


class _QueryExtractor:
    """Candidate extraction for one query of one video."""

    def __init__(self, describer: EventDescriber, query: str, reranker: FeedbackReranker) -> None:
        self._describer, self._query, self._reranker = describer, query, reranker
        self._video_name = describer.video.name
        self._raw_track = describer.video.track.select_query(query)
        self._thresholds = describer.video.get_snippet_thresholds(query)
        self._verdicts = reranker.get_video_verdicts(self._video_name)
        self._dismissed_mask = np.zeros(len(self._raw_track.score), bool)
        for verdict in self._verdicts:
            start, stop = self._raw_track.timeline.find_snippet_range(verdict.start, verdict.end)
            self._dismissed_mask[start:stop] = not verdict.is_true_positive

    def extract_candidates(self, near_miss_count: int) -> tuple[Array, list[Candidate]]:
        """Return the adjusted scores, and the candidates with their raw scores."""
        scores = self._apply_object_model(self._apply_frame_model())
        events = self._find_events_with_verdicts(scores)
        events += self._find_near_misses(scores, events, near_miss_count)
        peaks = [event.rows[0] + int(scores[slice(*event.rows)].argmax()) for event in events]
        candidates = [
            self._describer.create_candidate(
                replace(event, score=float(self._raw_track.score[peak])), self._query
            )
            for event, peak in zip(events, peaks, strict=True)
        ]
        if self._reranker.has_examples:
            adjusted_events = self._reranker.compute_adjusted_events(candidates)
            scores = self._shift_scores_to_adjusted_peaks(scores, adjusted_events, peaks)
        return scores, candidates

    def _apply_frame_model(self) -> Array:
        scores, model = self._raw_track.score, self._reranker.model
        features = self._describer.footage.features
        if model is None or not features.size:
            return scores
        margins = compute_margins(scores, self._thresholds)

        def predict_offsets(snippets: Array) -> Array:
            embeddings = compute_smoothed_embeddings(features, snippets)
            return model.predict_logit_offsets(embeddings, margins[snippets])

        offsets = apply_in_batches(predict_offsets, np.arange(len(scores)))
        return apply_logit_offsets(scores, self._thresholds, offsets)

    def _apply_object_model(self, scores: Array) -> Array:
        objects = iterate_object_features(self._describer.footage)
        margins = compute_margins(scores, self._thresholds)
        offsets = self._reranker.predict_object_offsets(objects, margins)
        return apply_logit_offsets(scores, self._thresholds, offsets) if offsets.any() else scores

    def _find_events_with_verdicts(self, scores: Array) -> list[Event]:
        """Split events at the edges of false verdicts, and add one for each missed real verdict."""
        dismissed_events = self._find_events_in_mask(scores, self._dismissed_mask)
        dismissed_edges = {edge for event in dismissed_events for edge in event.rows}
        events = dismissed_events + [
            event
            for event in self._find_events_in_mask(scores, ~self._dismissed_mask)
            if event.duration > MAX_REMAINDER_SECONDS or dismissed_edges.isdisjoint(event.rows)
        ]
        track = replace(self._raw_track, score=scores)
        for verdict in self._verdicts:
            if not verdict.is_true_positive:
                continue
            start, stop = track.timeline.find_snippet_range(verdict.start, verdict.end)
            has_event = any(find_covering_verdict(event, [verdict]) for event in events)
            if start < stop and not has_event:
                events.append(build_event(track, start, stop, self._video_name, self._query))
        return events

    def _find_events_in_mask(self, scores: Array, mask: Array) -> list[Event]:
        is_event = mask & (scores > self._thresholds)
        track = replace(self._raw_track, score=np.where(is_event, scores, -np.inf))
        pre_rolls = self._describer.video.pre_rolls
        return find_events(track, -np.inf, self._video_name, self._query, pre_rolls)

    def _find_near_misses(self, scores: Array, events: Sequence[Event], count: int) -> list[Event]:
        # Putting every event above the threshold keeps near misses away from it.
        scores = scores.astype(float)
        for event in events:
            scores[slice(*event.rows)] = np.inf
        track = replace(self._raw_track, score=scores)
        threshold = float(self._thresholds.max())
        return find_near_misses(track, threshold, count, self._video_name, self._query)

    def _shift_scores_to_adjusted_peaks(
        self, scores: Array, adjusted_events: Sequence[Event], peaks: Sequence[int]
    ) -> Array:
        """Shift each event's snippets so that its peak has the event's adjusted score."""
        margins = compute_margins(scores, self._thresholds)
        targets = margins.copy()
        for event, peak in zip(adjusted_events, peaks, strict=True):
            event_margin = compute_margins(event.score, self._thresholds[peak])
            targets[slice(*event.rows)] += event_margin - margins[peak]
        mask = self._dismissed_mask
        targets[mask] = np.minimum(targets[mask], MAX_DISMISSED_MARGIN)
        offsets = np.where(abs(targets - margins) > MIN_APPLIED_OFFSET, targets - margins, 0)
        return apply_logit_offsets(scores, self._thresholds, offsets)

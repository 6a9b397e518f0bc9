"""Adjusting the scores of candidates from verdicts.

Three rules apply, from the strongest to the weakest:

1. A verdict decides its own interval.
2. A candidate whose descriptor matches a verdict's is dismissed or boosted with it.
3. A kernel ridge model of what the true positives have in common reorders all candidates. There is
   one of whole frames, and one of objects.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from vadflow.core.events import Event
from vadflow.core.tracks import Array
from vadflow.feedback.descriptor_matching import match_descriptors
from vadflow.feedback.kernel_ridge import MAX_GAIN, KernelRidgeFeedbackModel
from vadflow.feedback.margins import (
    apply_logit_offsets,
    compute_margins,
    limit_offsets_preserving_sign,
)
from vadflow.feedback.verdict_index import FeedbackExample, VerdictIndex
from vadflow.feedback.verdicts import Verdict
from vadflow.store.records import (
    STATUS_QUERY,
    BackgroundSample,
    Candidate,
    EventDescriptor,
    VerdictDescriptor,
)

MIN_CONFIRMED_MARGIN = 0.1
MAX_DISMISSED_MARGIN = -1.0
MATCH_LOGIT_OFFSET = 0.7
# A candidate whose margin exceeds a false positive's by this much is not dismissed with it.
DISMISSAL_MARGIN_TOLERANCE = 1.0
GROUP_SECONDS = 60
# The higher-scoring background samples may be unreviewed events, so they are not trained on.
BACKGROUND_MARGIN_QUANTILE = 0.6
MAX_TRAINING_VERDICTS = 600
# These were chosen on UCSD Ped1's odd-numbered test clips.
MAX_OBJECT_GAIN = 2.5
MAX_OBJECT_SIMILARITY = 1.5


class FeedbackReranker:
    """Applies the verdicts on one query. It learns from `examples`, and `index` finds verdicts."""

    def __init__(
        self,
        examples: Sequence[FeedbackExample],
        background: Sequence[BackgroundSample],
        encoder_id: str,
        is_search: bool = False,
        index: VerdictIndex | None = None,
    ) -> None:
        self.has_examples = bool(examples)
        self._encoder_id = encoder_id
        self._index = index or VerdictIndex(examples)
        self._described: list[tuple[Verdict, VerdictDescriptor]] = []
        for example in examples:
            verdict = replace(example.verdict, video=next(iter(example.video_names), ""))
            if example.descriptor and example.descriptor.query != STATUS_QUERY:
                self._described.append((verdict, example.descriptor))
        negatives = _select_negatives(background)
        self.model = self._fit_model(
            [(sample, sample.embedding) for sample in negatives],
            lambda descriptor: descriptor.embedding[None],
            MAX_GAIN,
        )
        self.object_model = self._fit_model(
            [
                (sample, sample.object_features)
                for sample in negatives
                if sample.object_features is not None
            ],
            lambda descriptor: descriptor.object_features,
            MAX_OBJECT_GAIN,
        )
        if self.model and self.object_model and not is_search:
            # If the confirmed events are objects, a frame's slight similarity to them is noise,
            # which would replace the detector's order.
            self.model = replace(self.model, reorders=False)

    def get_video_verdicts(self, video_name: str) -> list[Verdict]:
        """Return the verdicts on a video and its neighbors, in seconds of that video."""
        return self._index.get_video_verdicts(video_name)

    def find_verdict(self, event: Event) -> Verdict | None:
        """Return the verdict that decides `event`, under the video that it was given for."""
        return self._index.find_verdict(event)

    def compute_adjusted_events(self, candidates: Sequence[Candidate]) -> list[Event]:
        """Return each candidate's event with its adjusted score."""
        events = [candidate.event for candidate in candidates]
        if not (candidates and self.has_examples):
            return events
        raw_scores = np.array([event.score for event in events])
        thresholds = np.array([candidate.threshold for candidate in candidates])
        raw_margins = compute_margins(raw_scores, thresholds)
        offsets = self._adjust_margins(candidates, raw_margins) - raw_margins
        scores = apply_logit_offsets(raw_scores, thresholds, offsets).tolist()
        return [
            event if score == event.score else replace(event, score=score)
            for event, score in zip(events, scores, strict=True)
        ]

    def predict_object_offsets(
        self, objects: Iterable[tuple[Array, Array]], margins: Array
    ) -> Array:
        """Return a logit offset for each of `margins`, from its most similar object.

        `objects` has batches of indices into `margins`, with the features of an object at each.
        No offset changes the sign of its margin, so objects add no event and remove none.
        """
        similarities = np.zeros(len(margins))
        if self.object_model is None:
            return similarities
        for indices, features in objects:
            np.maximum.at(similarities, indices, self.object_model.predict_similarities(features))
        offsets = self.object_model.gain * similarities.clip(max=MAX_OBJECT_SIMILARITY)
        return limit_offsets_preserving_sign(margins, offsets)

    def _fit_model(
        self,
        negatives: Sequence[tuple[BackgroundSample, Array]],
        get_vectors: Callable[[EventDescriptor], Array],
        max_gain: float,
    ) -> KernelRidgeFeedbackModel | None:
        described = [
            (verdict, vector)
            for verdict, item in self._described
            if item.descriptor.encoder_id == self._encoder_id
            for vector in get_vectors(item.descriptor)
        ][-MAX_TRAINING_VERDICTS:]
        if not (described and negatives):
            return None
        positions = [(verdict.video, verdict.start) for verdict, _ in described]
        positions += [(sample.video, sample.seconds) for sample, _ in negatives]
        return KernelRidgeFeedbackModel.fit(
            np.array([vector for _, vector in described]),
            np.array([verdict.is_true_positive for verdict, _ in described]),
            np.array([vector for _, vector in negatives]),
            np.array([f"{video} {seconds // GROUP_SECONDS}" for video, seconds in positions]),
            max_gain,
        )

    def _adjust_margins(self, candidates: Sequence[Candidate], raw_margins: Array) -> Array:
        margins = raw_margins + self._predict_model_offsets(candidates, raw_margins)
        margins += self.predict_object_offsets(self._iterate_peak_objects(candidates), margins)
        if self._described:
            is_confirmed, is_dismissed = self._compute_confirmed_and_dismissed_masks(
                candidates, raw_margins
            )
            margins = np.where(
                is_dismissed,
                np.minimum(margins, MAX_DISMISSED_MARGIN),
                margins + MATCH_LOGIT_OFFSET * is_confirmed,
            )
        for index, candidate in enumerate(candidates):
            verdict = self.find_verdict(candidate.event)
            if verdict and verdict.is_true_positive:
                margins[index] = max(margins[index], MIN_CONFIRMED_MARGIN)
            elif verdict:
                margins[index] = min(margins[index], MAX_DISMISSED_MARGIN)
        return margins

    def _predict_model_offsets(self, candidates: Sequence[Candidate], raw_margins: Array) -> Array:
        offsets = np.zeros(len(candidates))
        indices = [
            index
            for index, candidate in enumerate(candidates)
            if candidate.descriptor.encoder_id == self._encoder_id
        ]
        if self.model and indices:
            embeddings = [candidates[index].descriptor.embedding for index in indices]
            offsets[indices] = self.model.predict_logit_offsets(
                np.array(embeddings, np.float32), raw_margins[indices]
            )
        return offsets

    def _iterate_peak_objects(
        self, candidates: Sequence[Candidate]
    ) -> Iterator[tuple[Array, Array]]:
        for index, candidate in enumerate(candidates):
            features = candidate.descriptor.peak_object_features
            if len(features) and candidate.descriptor.encoder_id == self._encoder_id:
                yield np.full(len(features), index), features.astype(np.float32)

    def _compute_confirmed_and_dismissed_masks(
        self, candidates: Sequence[Candidate], raw_margins: Array
    ) -> tuple[Array, Array]:
        """Return masks of the candidates that match a true positive, and only a false positive."""
        matches = match_descriptors(
            [candidate.descriptor for candidate in candidates],
            [item.descriptor for _, item in self._described],
        )
        is_true_positive = np.array([verdict.is_true_positive for verdict, _ in self._described])
        verdict_margins = np.maximum([item.margin for _, item in self._described], 0)
        is_within_tolerance = raw_margins[:, None] < verdict_margins + DISMISSAL_MARGIN_TOLERANCE
        is_confirmed = (matches & is_true_positive).any(1)
        is_dismissed = (matches & ~is_true_positive & is_within_tolerance).any(1)
        return is_confirmed, is_dismissed & ~is_confirmed


def _select_negatives(background: Sequence[BackgroundSample]) -> list[BackgroundSample]:
    if not background:
        return []
    max_margin = np.quantile([sample.margin for sample in background], BACKGROUND_MARGIN_QUANTILE)
    return [sample for sample in background if sample.margin <= max_margin]

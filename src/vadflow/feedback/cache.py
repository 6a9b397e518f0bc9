"""The feedback of a live watch, kept in memory so that a segment does not reload every verdict."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from vadflow.core.errors import VadflowError
from vadflow.core.interval_timer import IntervalTimer
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.events.window import VideoWindow
from vadflow.feedback.loading import Feedback, build_feedback, save_feedback
from vadflow.feedback.matching import VerdictMatcher
from vadflow.feedback.verdict_index import FeedbackExample
from vadflow.feedback.verdicts import Verdict, read_valid_verdicts
from vadflow.storage.files import get_stat_signature
from vadflow.store.event_store import EventStore

# New background samples change the rerankers little, and fitting them takes longer than scoring.
BACKGROUND_INTERVAL_SECONDS = 300


class FeedbackCache:
    """Places a verdict once, and again only when a window may change its videos or intervals.

    It stores the descriptors and missed events that it finds. `device` is as in `load_feedback`.
    """

    def __init__(self, store: EventStore, device: str | None) -> None:
        self._store, self._device = store, device
        self._signature = ""
        self._verdicts: list[Verdict] = []
        self._examples: dict[Verdict, FeedbackExample] = {}
        self._outdated_verdicts: set[Verdict] = set()
        self._verdicts_by_video: dict[str, set[Verdict]] = {}
        self._feedback = Feedback()
        self._background_timer = IntervalTimer(BACKGROUND_INTERVAL_SECONDS)

    def load_window_feedback(self, window: VideoWindow) -> Feedback:
        """Return the feedback with which to ingest `window`."""
        self._update_examples()
        verdicts = self._find_window_verdicts(window)
        if not verdicts:
            self._update_background_if_due()
            return self._feedback
        # Their intervals are in the time of `window`, so the next call must place them again.
        self._outdated_verdicts = set(verdicts)
        feedback, examples = self._place_verdicts(verdicts, [window])
        examples = self._examples | examples
        return replace(feedback, examples=[examples[verdict] for verdict in self._verdicts])

    def load_real_verdicts(self) -> dict[str, list[Verdict]]:
        """Return the real verdicts that may overlap each stored video, in that video's time."""
        self._update_examples()
        by_video = defaultdict(list)
        for example in self._feedback.examples:
            for interval in example.intervals if example.verdict.is_true_positive else ():
                by_video[interval.video].append(interval)
        return by_video

    def _update_examples(self) -> None:
        """Place the verdicts that are new in verdicts.csv, or that the last window has outdated."""
        path = self._store.output_directory / VERDICTS_FILENAME
        signature = get_stat_signature(path)
        if signature == self._signature and not self._outdated_verdicts:
            return
        verdicts = self._verdicts if signature == self._signature else read_valid_verdicts(path)[0]
        unplaced = [
            verdict
            for verdict in verdicts
            if verdict not in self._examples or verdict in self._outdated_verdicts
        ]
        feedback, examples = self._place_verdicts(unplaced, [])
        examples = self._examples | examples
        self._examples = {verdict: examples[verdict] for verdict in verdicts}
        self._signature, self._verdicts, self._outdated_verdicts = signature, verdicts, set()
        self._feedback = replace(feedback, examples=[examples[verdict] for verdict in verdicts])
        if verdicts and not unplaced:
            self._feedback.background = self._store.feedback.get_background_samples()
        self._verdicts_by_video = defaultdict(set)
        for verdict, example in self._examples.items():
            for interval in example.intervals:
                self._verdicts_by_video[interval.video].add(verdict)

    def _place_verdicts(
        self, verdicts: Sequence[Verdict], windows: Sequence[VideoWindow]
    ) -> tuple[Feedback, dict[Verdict, FeedbackExample]]:
        feedback = build_feedback(self._store, verdicts, windows, self._device)
        save_feedback(self._store, feedback)
        return feedback, dict(zip(verdicts, feedback.examples, strict=True))

    def _find_window_verdicts(self, window: VideoWindow) -> list[Verdict]:
        """Return the verdicts that reach a stored video of `window`, or that match a new one."""
        reaching = {
            verdict
            for video in window.videos
            for verdict in self._verdicts_by_video.get(video.name, ())
        }
        matcher = VerdictMatcher(
            {video.name: video.content_hashes for video in window.videos if not video.is_stored}
        )
        return [
            verdict
            for verdict in self._verdicts
            if verdict in reaching or _may_match(matcher, verdict)
        ]

    def _update_background_if_due(self) -> None:
        if not (self._verdicts and self._background_timer.restart_if_due()):
            return
        samples = self._store.feedback.get_background_samples()
        cached_keys = [sample.sampling_key for sample in self._feedback.background]
        if [sample.sampling_key for sample in samples] != cached_keys:
            self._feedback = replace(self._feedback, background=samples)


def _may_match(matcher: VerdictMatcher, verdict: Verdict) -> bool:
    with suppress(VadflowError):  # The name is ambiguous.
        return bool(matcher.find_video_names(verdict))
    return True

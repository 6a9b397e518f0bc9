"""Loading an output directory's verdicts as feedback, for `scan`, `watch` and the app alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vadflow.core.events import Event
from vadflow.core.names import EVENTS_FILENAME, VERDICTS_FILENAME
from vadflow.events.ids import make_id_unique
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.feedback.background import sample_background
from vadflow.feedback.describer import EventDescriber, create_verdict_descriptor
from vadflow.feedback.matching import covers_event
from vadflow.feedback.placement import VerdictLocator, shift_verdict
from vadflow.feedback.reranker import FeedbackReranker
from vadflow.feedback.scopes import SEARCH_PREFIX, format_search_scope, normalize_scope
from vadflow.feedback.stored_intervals import (
    build_search_candidate,
    describe_stored_interval,
    find_exact_candidate,
)
from vadflow.feedback.verdict_index import FeedbackExample, VerdictIndex
from vadflow.feedback.verdicts import Verdict, read_valid_verdicts
from vadflow.store.event_store import EventStore
from vadflow.store.feedback import MAX_BACKGROUND_SAMPLES
from vadflow.store.records import (
    RULE_QUERY,
    BackgroundSample,
    Candidate,
    ScoringInfo,
    VerdictDescriptor,
)


@dataclass
class Feedback:
    """The verdicts of one output directory, matched to its videos.

    Attributes:
        examples: One per verdict, in the order of verdicts.csv.
        new_descriptors: The descriptors that the store does not have yet, by `Verdict.row_key`.
        missed_events: A candidate for each real verdict on a stored video that has no event there.
        errors: The rows of verdicts.csv that could not be applied, as messages for the user.
        invalid_row_errors: Those of `errors` that are about rows which could not be parsed.
    """

    queries: Sequence[str] = ()
    encoder_id: str = ""
    examples: list[FeedbackExample] = field(default_factory=list)
    background: list[BackgroundSample] = field(default_factory=list)
    new_descriptors: dict[str, VerdictDescriptor] = field(default_factory=dict)
    missed_events: list[Candidate] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    invalid_row_errors: list[str] = field(default_factory=list)

    @cached_property
    def indexes(self) -> dict[str, VerdictIndex]:
        """The verdict index of each query."""
        return {query: VerdictIndex(self.examples, query) for query in self.queries}

    @cached_property
    def rerankers(self) -> dict[str, FeedbackReranker]:
        """The reranker of each query."""
        return {
            query: FeedbackReranker(
                [example for example in self.examples if example.applies_to_query(query)],
                self.background,
                self.encoder_id,
                is_search=bool(query),
                index=self.indexes[query],
            )
            for query in self.queries
        }

    def find_verdict(self, event: Event) -> Verdict | None:
        """Return the verdict on `event`. A label that is not a query uses the first query's."""
        index = self.indexes.get(event.label) or self.indexes[self.queries[0]]
        return index.find_verdict(event)


def load_feedback(
    store: EventStore, pending_windows: Sequence[VideoWindow] = (), device: str | None = None
) -> Feedback:
    """Read verdicts.csv and describe each verdict's interval. The history is not written.

    `pending_windows` are about to be ingested. Their videos count as stored, and replace any stored
    video of the same name. With a `device`, features that the cache has evicted are extracted
    again where a verdict needs them.
    """
    verdicts, errors = read_valid_verdicts(store.output_directory / VERDICTS_FILENAME)
    feedback = build_feedback(store, verdicts, pending_windows, device)
    return replace(feedback, errors=errors + feedback.errors, invalid_row_errors=errors)


def build_feedback(
    store: EventStore,
    verdicts: Sequence[Verdict],
    pending_windows: Sequence[VideoWindow] = (),
    device: str | None = None,
) -> Feedback:
    """Like `load_feedback`, for only `verdicts`."""
    feedback = Feedback()
    locator = VerdictLocator(store, pending_windows)
    with store.begin_read():
        scoring = store.metadata.get_scoring_info()
        if scoring is None:
            return feedback
        feedback.queries, feedback.encoder_id = scoring.queries, scoring.encoder_id
        if not verdicts:
            return feedback
        descriptors = store.feedback.get_descriptors([item.row_key for item in verdicts])
        background = store.feedback.get_background_samples()
        matches, name_errors = locator.match_videos(verdicts)
        examples = [
            FeedbackExample(
                locator.resolve_times(verdict, names),
                names,
                descriptors.get(verdict.row_key),
                locator.list_intervals(verdict, names),
            )
            for verdict, names in zip(verdicts, matches, strict=True)
        ]
        feedback.errors += name_errors + _list_placement_errors(
            store, locator, examples, name_errors
        )

    feedback.background = _merge_pending_background_samples(background, pending_windows)
    for example in examples:
        verdict, descriptor = example.verdict, example.descriptor
        query = _find_scope_query(verdict, scoring.queries)
        if query or not verdict.scope:
            # The describers select the query that the label names.
            labeled = replace(example, verdict=replace(verdict, label=query or verdict.label))
            descriptor = _describe_example(store, scoring, locator, labeled, feedback, device)
        elif verdict.is_true_positive and example.video_names and not pending_windows:
            _add_search_event(feedback.missed_events, store, example)
        if descriptor and descriptor is not example.descriptor:
            feedback.new_descriptors[verdict.row_key] = descriptor
        feedback.examples.append(replace(example, descriptor=descriptor))
    return feedback


def save_feedback(store: EventStore, feedback: Feedback) -> None:
    """Store what `load_feedback` computed from the cache, so that it outlives the cache."""
    missed_events = [item for item in feedback.missed_events if item.query != RULE_QUERY]
    if not (feedback.new_descriptors or missed_events):
        return
    with store.begin_write():
        store.feedback.update_descriptors(feedback.new_descriptors)
        for candidate in missed_events:
            if not store.events.has_event_id(candidate.event.id):
                store.feedback.add_verdict_event(candidate.event.id)
            store.events.promote_to_event(candidate)


def remove_undone_events(store: EventStore, feedback: Feedback) -> None:
    """Delete the events that were stored for a verdict which no longer exists."""
    if feedback.invalid_row_errors:
        return
    for event in store.feedback.get_verdict_events():
        if feedback.find_verdict(event) is None:
            with store.begin_write():
                store.feedback.remove_verdict_event(event.id)
                store.metadata.increment_revision()


def _list_placement_errors(
    store: EventStore,
    locator: VerdictLocator,
    examples: Sequence[FeedbackExample],
    name_errors: Sequence[str],
) -> list[str]:
    """Return a message for each hand-written row that has never matched any footage."""
    errors = []
    for example in examples:
        verdict, names = example.verdict, example.video_names
        is_ambiguous = any(error.startswith(f"{verdict.location}:") for error in name_errors)
        if verdict.hash_prefix or example.descriptor or is_ambiguous:
            continue
        if names and not locator.has_footage(verdict, names[0]):
            errors.append(
                f"{verdict.location}: {names[0]} has no footage from {verdict.start:g} s to "
                f"{verdict.end:g} s. Write start and end in seconds from the video's beginning, "
                "or name the video that was recorded at that time."
            )
        elif not (names or store.evidence.has_verdict_key(verdict.row_key)):
            errors.append(
                f"{verdict.location}: the video {verdict.video!r} is not among the scanned videos. "
                f"Copy its name from {EVENTS_FILENAME} or the app, or delete the row."
            )
    return errors


def _find_scope_query(verdict: Verdict, queries: Sequence[str]) -> str:
    """Return the one of the history's `queries` that the verdict is scoped to, or ""."""
    scope = normalize_scope(verdict.scope)
    return next(
        (item for item in queries if normalize_scope(format_search_scope(item)) == scope), ""
    )


def _describe_example(
    store: EventStore,
    scoring: ScoringInfo,
    locator: VerdictLocator,
    example: FeedbackExample,
    feedback: Feedback,
    device: str | None,
) -> VerdictDescriptor | None:
    """Return the example's descriptor. If it is a missed event, append that to `feedback`."""
    verdict, stored = example.verdict, example.descriptor
    if not example.video_names:
        return stored
    name = example.video_names[0]
    pending = locator.find_pending_window(name)
    if pending:
        # The stored event decides the query, as it does if the app reads the verdict first.
        is_new_verdict = stored is None and pending[1].is_stored
        exact = find_exact_candidate(store, scoring, verdict, name) if is_new_verdict else None
        if exact:
            return create_verdict_descriptor(exact, exact.query)
        return _describe_in_pending_window(verdict, *pending, stored)
    is_missed = verdict.is_true_positive and not _has_stored_event(store, example)
    if stored and not is_missed:
        return stored
    candidate, described = describe_stored_interval(store, scoring, verdict, name, device)
    if candidate and is_missed:
        _add_missed_event(feedback.missed_events, store, candidate)
    return stored or described


def _add_search_event(
    missed_events: list[Candidate], store: EventStore, example: FeedbackExample
) -> None:
    if example.verdict.scope.startswith(SEARCH_PREFIX):
        candidate = build_search_candidate(store, example.verdict, example.video_names[0])
        if candidate:
            missed_events.append(candidate)


def _merge_pending_background_samples(
    stored_samples: Sequence[BackgroundSample], windows: Sequence[VideoWindow]
) -> list[BackgroundSample]:
    """Return the reservoir as it will be once the videos of `windows` are ingested."""
    videos = {
        video.name: video for window in windows for video in window.videos if not video.is_stored
    }
    samples = [sample for sample in stored_samples if sample.video not in videos]
    for video in videos.values():
        samples += sample_background(video, video.load_footage())
        samples = sorted(samples, key=lambda sample: sample.sampling_key)[:MAX_BACKGROUND_SAMPLES]
    return samples


def _describe_in_pending_window(
    verdict: Verdict, window: VideoWindow, video: ScoredVideo, stored: VerdictDescriptor | None
) -> VerdictDescriptor | None:
    """Describe the interval with the new scores. The verdict keeps the query that it answered."""
    if stored and stored.query == RULE_QUERY:
        return stored
    is_same_footage = bool(verdict.hash_prefix) or video.has_previous_version
    if stored and (video.is_stored or not is_same_footage):
        return stored
    interval = shift_verdict(verdict, window.name, -window.offsets[video.name].seconds)
    described = EventDescriber(window.join_videos()).describe_verdict_interval(interval)
    if described is None:
        return stored
    _, descriptor = described
    return replace(descriptor, query=stored.query) if stored else descriptor


def _has_stored_event(store: EventStore, example: FeedbackExample) -> bool:
    """Return whether the verdict covers a stored event. One on a rule event needs no other."""
    if example.is_on_rule_event:
        return True
    with store.begin_read():
        return any(
            covers_event(interval, event)
            for interval in example.intervals
            for event in store.events.get_video_events(interval.video)
        )


def _add_missed_event(missed_events: list[Candidate], store: EventStore, new: Candidate) -> None:
    """Append the stored candidate with the same snippets as `new`, or `new` with an unused id."""
    event = new.event

    def covers_same_snippets(other: Candidate) -> bool:
        other_key = other.event.video, other.query, other.event.rows
        return other_key == (event.video, new.query, event.rows)

    def is_id_taken(event_id: str) -> bool:
        is_listed = any(missed.event.id == event_id for missed in missed_events)
        return is_listed or store.events.has_event_id(event_id)

    if any(map(covers_same_snippets, missed_events)):
        return
    stored = next(
        filter(covers_same_snippets, store.events.get_video_candidates(event.video)), None
    )
    # The capped score keeps it from remaining an event once its verdict is removed.
    unique_event = replace(
        event, id=make_id_unique(event.id, is_id_taken), score=min(event.score, new.threshold)
    )
    missed_events.append(stored or replace(new, event=unique_event))

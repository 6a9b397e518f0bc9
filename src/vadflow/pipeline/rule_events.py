"""Evaluating the rules on a window's new videos, and merging their visits with the stored events.

Evaluation resumes from the state that is stored with the preceding video, and a stored event only
ever grows. Events here are in window time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vadflow.cameras.rules import Rule
from vadflow.core.events import Event
from vadflow.core.tracks import Offset
from vadflow.events.ids import compute_event_id, make_id_unique, match_previous_ids
from vadflow.events.localization import localize_event
from vadflow.events.window import VideoWindow
from vadflow.methods.interface import Footage
from vadflow.pipeline.neighbors import find_predecessor
from vadflow.pipeline.reconciliation import Match, PreviousCandidate, StartVideo
from vadflow.rules.evaluator import RuleEvaluator
from vadflow.rules.rule_set import RuleSet
from vadflow.rules.state import RuleState, deserialize_state, serialize_state
from vadflow.rules.visits import EVENT_SCORE, merge_visits
from vadflow.store.event_store import EventStore
from vadflow.store.records import RULE_QUERY, Candidate, EventDescriptor
from vadflow.video.previews import PREVIEW_PADDING_SECONDS

EVENT_THRESHOLD = EVENT_SCORE / 2
# The next video resumes from the last state, and the last video, if it grows, from the one before.
STORED_STATE_COUNT = 2


@dataclass
class RuleUpdate:
    """What the rules add to the store for one window.

    Attributes:
        matches: The new events, and the stored ones that have grown.
        merged_ids: The stored events that have become part of an earlier one.
        states: The serialized state at the end of a video, by its name.
        obsolete_states: The videos whose stored states no later window needs.
        warnings: Why a rule was not applied, by video name.
    """

    matches: list[Match] = field(default_factory=list)
    merged_ids: set[str] = field(default_factory=set)
    states: dict[str, str] = field(default_factory=dict)
    obsolete_states: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)


def plan_rule_update(
    store: EventStore, window: VideoWindow, footage: Footage, rule_set: RuleSet
) -> RuleUpdate:
    """Evaluate the camera's rules on `footage`, which joins the window's videos."""
    update = RuleUpdate()
    camera = window.videos[0].metadata.camera
    if not rule_set.has_rules(camera):
        return update
    # The stored videos after a late file are evaluated again, since a visit can continue there.
    first_index = next(index for index, video in enumerate(window.videos) if not video.is_stored)
    videos = window.videos[first_index:]
    start = window.offsets[videos[0].name]
    # A scan's staged store does not have the zones that were drawn in the app.
    drawn_zones = EventStore(store.output_directory).zones.get_zones().get(camera, {})
    rules, warnings = rule_set.bind_rules(window.videos, footage, start.snippets, drawn_zones)
    update.warnings[videos[0].name] = warnings

    predecessor = find_predecessor(store, videos[0].name, videos[0].metadata)
    stored_state = store.rules.get_state(predecessor) if predecessor else None
    state = deserialize_state(stored_state, start) if stored_state else RuleState()
    evaluator = RuleEvaluator(rules, footage, state, window.name)
    stored_names = [video.name for video in window.videos[-STORED_STATE_COUNT:]]
    for video in videos:
        end = window.offsets[video.name] + video.timeline.length
        evaluator.process_snippets(window.offsets[video.name].snippets, end.snippets)
        if video.name in stored_names:
            update.states[video.name] = serialize_state(state, end)
    update.obsolete_states = [name for name in window.offsets if name not in stored_names]

    reconciler = _VisitReconciler(store, window, start.seconds, update)
    with store.begin_read():
        for bound in rules:
            visits = [
                _add_missing_box(visit, footage) for visit in evaluator.get_visits(bound.rule)
            ]
            reconciler.add_visits(bound.rule, visits)
    return update


def write_rule_update(store: EventStore, update: RuleUpdate) -> None:
    """Store all but the events. Call it in the transaction that has stored the window's videos."""
    if update.states:
        store.rules.replace_states(update.states, update.obsolete_states)
    store.videos.add_warnings(update.warnings)


def _add_missing_box(visit: Event, footage: Footage) -> Event:
    """Localize a prompt's match on the whole frame, as a search does."""
    assert footage.index
    return visit if visit.box else localize_event(visit, footage, footage.index)


class _VisitReconciler:
    """Adds a match per event to `update`. The new video starts at `start_seconds` of `window`."""

    def __init__(
        self, store: EventStore, window: VideoWindow, start_seconds: float, update: RuleUpdate
    ) -> None:
        self._store, self._window, self._update = store, window, update
        self._start_seconds = start_seconds
        first = window.videos[0]
        self._camera = first.metadata.camera
        predecessor = find_predecessor(store, first.name, first.metadata)
        # The window starts at the end of this position, which is None if no video precedes it.
        self._preceding = store.recordings.get_position(predecessor) if predecessor else None

    def add_visits(self, rule: Rule, visits: Sequence[Event]) -> None:
        previous = self._load_stored_events(rule)
        scanned_events = self._list_scanned_events(rule)
        for event in merge_visits([*visits, *(item.event for item in previous)], rule):
            parts = [item for item in previous if event.start <= item.event.start < event.end]
            self._update.merged_ids.update(item.event.id for item in parts[1:])
            if not parts:
                self._add_match(event, None, scanned_events)
            elif self._needs_update(event, parts[0]):
                self._add_match(replace(event, id=parts[0].event.id), parts[0], scanned_events)

    def _needs_update(self, event: Event, previous: PreviousCandidate) -> bool:
        """Return whether `event` has changed, or its clip can be padded with the new video."""
        is_padding_new = event.end + PREVIEW_PADDING_SECONDS > self._start_seconds
        return is_padding_new or event != previous.event

    def _add_match(
        self, event: Event, previous: PreviousCandidate | None, scanned_events: Sequence[Event]
    ) -> None:
        start_video = self._find_start_video(event) if event.start < 0 else None
        if event.start < 0 and not start_video:  # Retention has deleted that video.
            event = replace(event, start=0.0, rows=(0, event.rows[1]))
        if not previous:
            event = replace(event, id=self._choose_id(event, start_video, scanned_events))
        descriptor = EventDescriptor(self._camera, "", np.zeros(0), {}, (0, 0, 1, 1))
        candidate = Candidate(event, EVENT_THRESHOLD, descriptor, RULE_QUERY)
        self._update.matches.append(Match(candidate, EVENT_SCORE, previous, start_video))

    def _load_stored_events(self, rule: Rule) -> list[PreviousCandidate]:
        """Return the rule's events that start in the window or shortly precede it, in order."""
        events = self._store.events
        candidates = events.get_rule_events(self._window.offsets, rule.name)
        if self._preceding:
            candidates += events.get_latest_rule_events(self._camera, rule.name)
        previous = {}
        for stored in candidates:
            event = stored.candidate.event
            offset = self._find_video_offset(event.video)
            if offset:
                previous[event.id] = PreviousCandidate.from_stored(stored, offset, self._window)
        return sorted(previous.values(), key=lambda item: item.event.start)

    def _list_scanned_events(self, rule: Rule) -> list[Event]:
        """Return the rule's events from an earlier scan of the window, whose ids persist."""
        window = self._window
        return [
            event.rebase(window.name, Offset() - window.offsets[video.name])
            for video in window.videos
            for event in video.previous_events
            if event.rule == rule.name
        ]

    def _find_video_offset(self, name: str) -> Offset | None:
        """Return a video's start, or None unless it is in the window or precedes it."""
        if name in self._window.offsets:
            return self._window.offsets[name]
        position, preceding = self._store.recordings.get_position(name), self._preceding
        if not (position and preceding and position.recording == preceding.recording):
            return None
        offset = position.offset - preceding.end
        return offset if offset.snippets < 0 else None

    def _find_start_video(self, event: Event) -> StartVideo | None:
        if not self._preceding:
            return None
        origin = self._preceding.end
        seconds = origin.seconds + event.start
        positions = self._store.recordings.find_videos(
            self._preceding.recording, seconds, seconds + 1
        )
        name = next(iter(positions), "")
        record = self._store.videos.get_record(name)
        return StartVideo(record, positions[name].offset - origin) if record else None

    def _choose_id(
        self, event: Event, start_video: StartVideo | None, scanned_events: Sequence[Event]
    ) -> str:
        """Return the id of the scanned event that `event` overlaps most, or else an unused one."""
        (inherited_id,) = match_previous_ids([event], scanned_events, match_labels=True)
        if inherited_id and not self._is_id_taken(inherited_id):
            return inherited_id
        if start_video:
            event = event.rebase(start_video.record.name, start_video.offset)
        else:
            event = self._window.convert_to_video_time(event)
        # The query keeps the id distinct from that of a search's event with the same label.
        event_id = compute_event_id(event.video, RULE_QUERY + event.label, event.start)
        return make_id_unique(event_id, self._is_id_taken)

    def _is_id_taken(self, event_id: str) -> bool:
        is_pending = any(match.candidate.event.id == event_id for match in self._update.matches)
        return is_pending or self._store.events.has_event_id(event_id)

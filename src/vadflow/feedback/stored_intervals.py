"""Describing a verdict's interval of a video that is already in the history."""

from dataclasses import replace

import numpy as np

from vadflow.core.events import Event
from vadflow.core.tracks import Track
from vadflow.events.extraction import build_event
from vadflow.events.ids import assign_default_id
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.feedback.describer import EventDescriber, create_verdict_descriptor
from vadflow.feedback.descriptors import FULL_FRAME_BOX
from vadflow.feedback.placement import shift_verdict
from vadflow.feedback.scopes import SEARCH_PREFIX, add_search_detail
from vadflow.feedback.verdicts import Verdict
from vadflow.store.event_store import EventStore
from vadflow.store.records import (
    RULE_QUERY,
    UNSCORED_QUERIES,
    Candidate,
    EventDescriptor,
    ScoringInfo,
    VerdictDescriptor,
)
from vadflow.store.stored_videos import load_stored_video
from vadflow.video.metadata import add_camera_and_time

CONTEXT_SECONDS = 30  # On each side, for the background that the interval is compared with.


def describe_stored_interval(
    store: EventStore, scoring: ScoringInfo, verdict: Verdict, video_name: str, device: str | None
) -> tuple[Candidate | None, VerdictDescriptor | None]:
    """Return a candidate for the interval, and the verdict's descriptor.

    They come from the stored candidate with that interval, or else from the features. Without
    features there is no descriptor, and outside the video there is neither.
    """
    candidate = find_exact_candidate(store, scoring, verdict, video_name)
    if candidate:
        return candidate, create_verdict_descriptor(candidate, candidate.query)
    window = _load_window(store, scoring, verdict, video_name, device)
    if window is None:
        return _build_undescribed_candidate(store, verdict, video_name), None
    interval = shift_verdict(verdict, window.name, -window.offsets[video_name].seconds)
    described = EventDescriber(window.join_videos()).describe_verdict_interval(interval)
    if described is None:
        return None, None
    candidate, descriptor = described
    event = window.convert_to_video_time(candidate.event)
    return replace(candidate, event=_trim_to_verdict(store, event, verdict, video_name)), descriptor


def find_exact_candidate(
    store: EventStore, scoring: ScoringInfo, verdict: Verdict, video_name: str
) -> Candidate | None:
    """Return the stored candidate with the verdict's interval, preferring its label's query."""
    candidates = [
        candidate
        for candidate in store.events.get_video_candidates(video_name)
        if verdict.has_interval(candidate.event.start, candidate.event.end)
        and (
            candidate.descriptor.encoder_id == scoring.encoder_id
            or candidate.query in UNSCORED_QUERIES
        )
    ]
    return min(
        candidates,
        key=lambda item: (item.query != verdict.label, item.query == RULE_QUERY),
        default=None,
    )


def build_search_candidate(
    store: EventStore, verdict: Verdict, video_name: str
) -> Candidate | None:
    """Return the event that lists a search result with a real verdict, which the history lacks."""
    candidate = _build_undescribed_candidate(store, verdict, video_name)
    if candidate is None:
        return None
    search = verdict.scope.removeprefix(SEARCH_PREFIX)
    event = replace(candidate.event, label=search, why="marked real in a search", details={})
    event = assign_default_id(add_search_detail(event, search))
    # Like a rule event, it does not come from the scores, and must not be reranked.
    return replace(candidate, event=event, query=RULE_QUERY)


def _trim_to_verdict(store: EventStore, event: Event, verdict: Verdict, video_name: str) -> Event:
    """Return `event`, which spans whole snippets, within the verdict's times and with an id."""
    offset = store.recordings.measure_offset(event.video, video_name).seconds
    start = round(max(event.start, verdict.start + offset), 3)
    end = round(min(event.end, verdict.end + offset), 3)
    if start < end:
        event = replace(event, start=start, end=end, peak=min(max(event.peak, start), end))
    record = store.videos.get_record(event.video)
    return assign_default_id(add_camera_and_time(event, record.metadata) if record else event)


def _load_window(
    store: EventStore, scoring: ScoringInfo, verdict: Verdict, video_name: str, device: str | None
) -> VideoWindow | None:
    """Return the video with the neighbors around the interval, as far as they have features."""
    start, end = verdict.start - CONTEXT_SECONDS, verdict.end + CONTEXT_SECONDS
    videos: list[ScoredVideo] = []
    has_passed_video = False
    for name in store.recordings.find_videos_around(video_name, min(start, 0), end):
        video = load_stored_video(store, name, scoring, device)
        if video:
            videos.append(video)
        elif has_passed_video:
            break
        elif name == video_name:
            return None
        else:
            videos.clear()
        has_passed_video |= name == video_name
    return VideoWindow(videos) if has_passed_video else None


def _build_undescribed_candidate(
    store: EventStore, verdict: Verdict, video_name: str
) -> Candidate | None:
    """Return a candidate from the stored scores alone, which has no box and matches nothing."""
    with store.begin_read():
        record = store.videos.get_record(video_name)
        names = store.recordings.find_videos_around(video_name, 0, verdict.end)
        tracks = [stored.raw for stored in map(store.videos.get_tracks, names) if stored]
    if record is None or not tracks:
        return None
    track = Track.concatenate(tracks)
    start, stop = track.timeline.find_snippet_range(verdict.start, verdict.end)
    if start == stop:
        return None
    query = max(
        record.thresholds, key=lambda item: track.select_query(item).score[start:stop].max()
    )
    event = build_event(track.select_query(query), start, stop, video_name, query)
    descriptor = EventDescriptor(record.metadata.camera, "", np.empty(0), {}, FULL_FRAME_BOX)
    event = _trim_to_verdict(store, event, verdict, video_name)
    return Candidate(event, record.thresholds[query], descriptor, query)

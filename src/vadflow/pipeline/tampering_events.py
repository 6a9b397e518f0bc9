"""Events for a covered or turned camera that the scorer has not raised.

A scorer may look for something else, and it never sees across a gap in the recording.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from vadflow.cameras.continuity import MAX_GAP_SECONDS, is_continuation, to_timestamp
from vadflow.cameras.tampering import DECISION_SECONDS, TAMPERING_SCORE, detect_tampering
from vadflow.core.events import Event
from vadflow.core.tracks import Track
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.events.extraction import MERGE_GAP_SECONDS, build_event
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.feedback.describer import EventDescriber
from vadflow.feedback.descriptors import compute_event_descriptor
from vadflow.methods.interface import Footage
from vadflow.pipeline.reconciliation import overlaps
from vadflow.store.event_store import EventStore
from vadflow.store.records import STATUS_QUERY, Candidate
from vadflow.store.stored_videos import load_stored_video

TAMPERING_THRESHOLD = TAMPERING_SCORE / 2
# Across a longer gap, nightfall could pass for a covered lens.
MAX_COMPARED_GAP_SECONDS = 600


def find_tampering_candidates(
    store: EventStore,
    window: VideoWindow,
    describer: EventDescriber,
    known_events: Sequence[Event],
    device: str,
) -> list[Candidate]:
    """Return a candidate for each incident that none of `known_events` already reports.

    Features that the cache has evicted are extracted again on `device`.
    """
    video, footage = describer.video, describer.footage
    timeline = footage.timeline
    # The stored videos were searched before, with more of what preceded them.
    stored_videos = takewhile(lambda item: item.is_stored, window.videos)
    stored_seconds = sum(item.metadata.duration for item in stored_videos)
    min_start_seconds = stored_seconds - DECISION_SECONDS - MERGE_GAP_SECONDS
    earlier = (
        _load_footage_before_gap(store, window.videos[0], device)
        if min_start_seconds <= 0
        else None
    )
    compared = Footage.concatenate([earlier, footage]) if earlier else footage
    offset = len(compared.timeline) - len(timeline)

    track = Track(timeline, np.full(len(timeline), TAMPERING_SCORE))
    candidates = []
    for interval in detect_tampering(compared.outputs[THUMBNAIL_OUTPUT], compared.timeline):
        start, stop = interval.start - offset, interval.stop - offset
        if start < 0 or timeline.snippet_durations[:start].sum() < min_start_seconds:
            continue
        event = build_event(track, start, stop, video.name, interval.label)
        if any(overlaps(event, known, MERGE_GAP_SECONDS) for known in known_events):
            continue
        # Rows count the scorer's snippets, which need not be those of the thumbnails.
        rows = video.timeline.find_snippet_range(event.start, event.end)
        event = replace(event, why=interval.reason, camera=video.metadata.camera, rows=rows)
        descriptor = compute_event_descriptor(event, track, footage, video.encoder_id)
        candidates.append(Candidate(event, TAMPERING_THRESHOLD, descriptor, STATUS_QUERY))
    return candidates


def _load_footage_before_gap(store: EventStore, video: ScoredVideo, device: str) -> Footage | None:
    """Return the camera's previous video, if a short gap separates it from `video`."""
    timestamp = to_timestamp(video.metadata.start_time)
    if timestamp is None:
        return None
    positions = store.recordings.find_videos_by_end_time(
        video.metadata.camera, timestamp - MAX_COMPARED_GAP_SECONDS, timestamp + MAX_GAP_SECONDS
    )
    # A placeholder for an outage has no frames to compare.
    records = (store.videos.get_record(name) for name in reversed(positions) if name != video.name)
    record = next((record for record in records if record and record.metadata.path), None)
    scoring = store.metadata.get_scoring_info()
    if not (record and scoring):
        return None
    earlier = load_stored_video(store, record.name, scoring, device)
    if earlier is None or is_continuation(earlier.metadata, video.metadata):
        return None
    sizes = {(item.index.width, item.index.height) for item in (earlier, video)}
    is_comparable = len(sizes) == 1 and earlier.index.mask_polygons == video.index.mask_polygons
    return earlier.load_footage() if is_comparable else None

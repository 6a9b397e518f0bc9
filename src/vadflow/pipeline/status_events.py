"""Creating and storing the events that say that a camera went offline or came online."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vadflow.core.errors import VadflowError, logger
from vadflow.core.events import OFFLINE_LABEL, ONLINE_LABEL, Event
from vadflow.events.ids import compute_event_id, make_id_unique
from vadflow.events.media import EventMedia, save_event_media
from vadflow.store.event_store import EventStore
from vadflow.store.records import STATUS_QUERY, Candidate, EventDescriptor, VideoRecord
from vadflow.store.sources import find_source_index
from vadflow.video.metadata import add_camera_and_time

EVENT_SECONDS = 1.0
EVENT_SCORE = 1.0
EVENT_THRESHOLD = 0.5


class StatusEvent(NamedTuple):
    """An event that is not stored yet. `media` is on disk, or None if its video is gone."""

    event: Event
    media: EventMedia | None


def prepare_offline_event(store: EventStore, video_name: str, reason: str) -> StatusEvent:
    """Return an event on the end of a stored video, whose snapshot is the last frame."""
    record, position = (
        store.videos.get_record(video_name),
        store.recordings.get_position(video_name),
    )
    assert record
    assert position
    seconds, length = record.metadata.length, position.length
    event = Event(
        video_name,
        OFFLINE_LABEL,
        start=round(max(seconds - EVENT_SECONDS, 0), 3),
        end=round(seconds, 3),
        score=EVENT_SCORE,
        peak=round(seconds - record.metadata.duration / length.frames / 2, 3),
        frame=length.frames - 1,
        rows=(length.snippets - 1, length.snippets),
        why=reason,
    )
    return _assign_id_and_save_media(store, event, record)


def prepare_online_event(store: EventStore, video_name: str) -> StatusEvent:
    """Return an event on the start of a stored video."""
    record = store.videos.get_record(video_name)
    assert record
    return _prepare_start_event(store, record, ONLINE_LABEL, "it wrote video again")


def prepare_placeholder_event(store: EventStore, record: VideoRecord, reason: str) -> StatusEvent:
    """Return an offline event on a video that has no frames, and need not be stored yet."""
    return _prepare_start_event(store, record, OFFLINE_LABEL, reason)


def add_status_event(store: EventStore, status_event: StatusEvent, mark_pending: bool) -> None:
    event, media = status_event
    descriptor = EventDescriptor(event.camera, "", np.zeros(0), {}, (0, 0, 1, 1))
    candidate = Candidate(event, EVENT_THRESHOLD, descriptor, STATUS_QUERY)
    with store.begin_write():
        store.events.add_candidate(candidate, event.score, is_event=True)
        store.events.set_pending(event.id, mark_pending)
        if media:
            store.events.set_media_span(event.id, media.span)
        store.metadata.increment_revision()


def _prepare_start_event(
    store: EventStore, record: VideoRecord, label: str, reason: str
) -> StatusEvent:
    event = Event(
        record.name,
        label,
        start=0.0,
        end=round(min(EVENT_SECONDS, record.metadata.length), 3),
        score=EVENT_SCORE,
        peak=0.0,
        frame=0,
        rows=(0, 1),
        why=reason,
    )
    return _assign_id_and_save_media(store, event, record)


def _assign_id_and_save_media(store: EventStore, event: Event, record: VideoRecord) -> StatusEvent:
    event_id = compute_event_id(event.video, event.label, event.start)
    event = replace(event, id=make_id_unique(event_id, store.events.has_event_id))
    event = add_camera_and_time(event, record.metadata)
    try:
        index = find_source_index(store.output_directory, record.source)
        media = save_event_media(store.output_directory, event, index) if index else None
    except (VadflowError, OSError) as error:
        logger.warning("The event %s has no snapshot: %s", event.id, error)
        media = None
    return StatusEvent(event, media)

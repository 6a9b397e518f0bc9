"""The description of an event that a notification carries."""

from pathlib import Path
from typing import Any

from vadflow.core.events import OBJECT_SEPARATOR, Event
from vadflow.core.tracks import BOX_SIDES
from vadflow.events.media import EventMedia
from vadflow.store.event_store import EventStore
from vadflow.video.source_files import split_stream_suffix

EVENT_FIELDS = "id video label start end score camera time peak why".split()


def build_payload(store: EventStore, event: Event) -> dict[str, Any]:
    """Return the JSON values that describe a stored event."""
    payload = {name: getattr(event, name) for name in EVENT_FIELDS}
    payload["objects"] = OBJECT_SEPARATOR.join(event.objects)
    # A video's name is not its path if it has a suffix, or if bytes in it were escaped.
    source = store.videos.get_source(event.video)
    payload["path"] = str(split_stream_suffix(Path(source.path))[0]) if source else None
    payload |= dict(zip(BOX_SIDES, event.box or [None] * len(BOX_SIDES), strict=True))
    media = EventMedia.from_event_id(store.output_directory, event.id, (event.start, event.end))
    if media.clip_path.exists():
        payload |= {"still": str(media.snapshot_path), "clip": str(media.clip_path)}
    return payload

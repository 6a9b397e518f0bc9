"""Serializing a `Page` to the JSON that page/model.js loads."""

from collections.abc import Iterable
from typing import Any

from vadflow.core.events import OBJECTS_DETAIL, Box, Event
from vadflow.report.view_models import FileView, Page, VideoView
from vadflow.video.metadata import VideoMetadata

JsonObject = dict[str, Any]
EVENT_LIST_NAMES = "events", "misses", "nearMisses"
BOX_DECIMALS = 4
TIME_DECIMALS = 4
VERSION_LENGTH = 12  # A prefix of the content hash, which tells apart the files of a reused name.


def serialize_page(page: Page, include_quantized_scores: bool) -> JsonObject:
    """Return the page's videos, events and notes.

    Without `include_quantized_scores`, each curve has only its score range and its threshold,
    which makes the result far smaller. An event's times count from the start of its file.
    """
    totals = page.get_totals()
    return {
        "title": page.title,
        "fileCount": totals.video_count,
        "duration": totals.duration,
        "notes": list(page.notes),
        "unreadable": dict(page.unreadable),
        "videos": [
            _serialize_video(name, video, include_quantized_scores)
            for name, video in page.videos.items()
        ],
        "events": _serialize_events(page, page.events),
        "misses": _serialize_events(page, page.misses),
        "nearMisses": _serialize_events(page, page.near_misses),
    }


def serialize_file(name: str, file: FileView) -> JsonObject:
    """Return a file of a video that has several. `start` is in seconds of the recording."""
    metadata = file.metadata
    return {
        "name": name,
        "start": round(file.offset.seconds, TIME_DECIMALS),
        "length": round(metadata.length, TIME_DECIMALS),
        "startTime": metadata.start_time,
        "isPlayable": metadata.is_browser_playable,
        "version": metadata.content_hash[:VERSION_LENGTH],
    }


def normalize_box(box: Box | None, metadata: VideoMetadata) -> list[float] | None:
    """Return a pixel `box` as fractions of the frame size, or None if either is unknown."""
    if not (box and metadata.width):
        return None
    extents = [metadata.width, metadata.height, metadata.width, metadata.height]
    return [
        round(coordinate / extent, BOX_DECIMALS)
        for coordinate, extent in zip(box, extents, strict=True)
    ]


def _serialize_events(page: Page, events: Iterable[Event]) -> list[JsonObject]:
    """Return the events whose file is in `page`, with boxes as fractions of the frame size."""
    return [_serialize_event(page, event) for event in events if event.video in page.all_files]


def _serialize_event(page: Page, event: Event) -> JsonObject:
    result: JsonObject = {
        "id": event.id,
        "video": event.video,
        "label": event.label,
        "start": event.start,
        "end": event.end,
        "score": event.score,
        "peak": event.peak,
        "frame": page.get_snapshot_frame(event),
        "reason": event.why,
    }
    file = page.all_files[event.video]
    details = event.details | {OBJECTS_DETAIL: ", ".join(event.objects)}
    result |= _drop_empty_values(
        {
            "camera": event.camera,
            "time": event.time,
            "details": _drop_empty_values(details),
            "objects": event.objects,
            "box": normalize_box(event.box, file.metadata),
            "part": file.video if file.video != event.video else "",
            "fileStart": round(file.offset.seconds, TIME_DECIMALS),
            "fileVersion": file.metadata.content_hash[:VERSION_LENGTH],
            "isPartial": event.partial or file.metadata.is_partial,
            "isStatus": event.id in page.status_event_ids,
            "isRule": bool(event.rule),
        }
    )
    outcome = page.outcomes.get(event.id)
    if outcome:
        result |= {"outcome": outcome.name, "classes": list(outcome.classes)}
    return result


def _serialize_video(name: str, video: VideoView, include_quantized_scores: bool) -> JsonObject:
    curves: dict[str, JsonObject] = {}
    for query, curve in video.curves.items():
        curves[query] = {
            "minScore": curve.min_score,
            "maxScore": curve.max_score,
            "threshold": video.thresholds[query],
        }
        if include_quantized_scores:
            curves[query]["quantizedScores"] = curve.quantized_scores
    metadata = video.metadata
    optional_fields = {
        "gaps": metadata.gaps,
        "isPartial": metadata.is_partial,
        "camera": metadata.camera,
        "startTime": metadata.start_time,
        "width": metadata.width,
        "height": metadata.height,
        "isPlayable": metadata.is_browser_playable,
        "label": video.label,
        "annotatedSpans": video.annotated_spans,
        "version": metadata.content_hash[:VERSION_LENGTH],
        "recording": video.recording,
        "hour": video.hour,
        "start": round(video.start, TIME_DECIMALS),
    }
    if video.file_count > 1:
        optional_fields |= {
            "fileCount": video.file_count,
            "lastFileName": video.last_file_name,
            "clockSeconds": round(video.clock_seconds, TIME_DECIMALS),
        }
    return {
        "name": name,
        "duration": metadata.duration,
        "hasFile": bool(metadata.path),
        "curves": curves,
        **_drop_empty_values(optional_fields),
    }


def _drop_empty_values(fields: JsonObject) -> JsonObject:
    return {key: value for key, value in fields.items() if value}

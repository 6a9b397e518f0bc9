"""The snapshot and clip of an event, saved so that they outlive the recorder's file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vadflow.core.errors import logger
from vadflow.core.events import Event
from vadflow.core.names import EVENT_MEDIA_DIRECTORY
from vadflow.runtime.workers import stream_task_results
from vadflow.storage.files import write_bytes_atomically
from vadflow.video import previews
from vadflow.video.index import VideoIndex
from vadflow.video.joined_index import locate_frame
from vadflow.video.previews import TimeSpan
from vadflow.video.transcoder import (
    PREVIEW_FPS,
    PREVIEW_SUFFIX,
    count_preview_frames,
    encode_previews_with_heartbeat,
    extend_preview_with_heartbeat,
)

WEBM_SUFFIX = ".webm"  # The format of the clips that vadflow 0.3.0 saved.
PEAK_ROUNDING_SECONDS = 0.001  # `Event.peak` can be this much before the start of its frame.
START_TOLERANCE_SECONDS = 0.0025  # Each conversion between files rounds a span to milliseconds.
MIN_SPAN_GAIN_SECONDS = 1 / PREVIEW_FPS  # A smaller gain would add no frame to a clip.


@dataclass(frozen=True)
class EventMedia:
    """An event's JPEG snapshot (without its box) and clip. `span` is the clip's interval."""

    snapshot_path: Path
    clip_path: Path
    span: TimeSpan

    @classmethod
    def from_event_id(cls, output_directory: Path, event_id: str, span: TimeSpan) -> Self:
        """Return the event's paths. The clip is an MP4 file, unless it exists only as WebM."""
        directory = output_directory / EVENT_MEDIA_DIRECTORY
        clip_path = directory / f"{event_id}{PREVIEW_SUFFIX}"
        webm_path = directory / f"{event_id}{WEBM_SUFFIX}"
        if os.path.exists(webm_path) and not os.path.exists(clip_path):
            clip_path = webm_path
        return cls(directory / f"{event_id}.jpg", clip_path, span)

    def exists(self) -> bool:
        return self.snapshot_path.is_file() and self.clip_path.is_file()


def save_event_media(
    output_directory: Path,
    event: Event,
    index: VideoIndex,
    offset_seconds: float = 0,
    saved_span: TimeSpan | None = None,
) -> EventMedia | None:
    """Write or update the snapshot and clip of `event`, and return what is then saved.

    `index` may be joined, and starts at `offset_seconds` of the event's video. `saved_span` is the
    span that an earlier call returned. Its clip is replaced only by a better one, and its snapshot
    only if the peak has moved.

    Return None if nothing was saved before and nothing can be decoded. Raise `OSError` if a file
    cannot be written.
    """
    saved = _find_saved_media(output_directory, event.id, saved_span)
    segment = _find_nearest_segment(index, offset_seconds, event.peak)
    has_peak = segment[0] - PEAK_ROUNDING_SECONDS <= event.peak <= segment[1]
    ideal_span = _compute_ideal_span(event)
    span = max(ideal_span[0], segment[0]), min(ideal_span[1], segment[1])
    if span[1] <= span[0] or (saved and not has_peak):
        return saved

    snapshot = encode_snapshot(event.video, index, event.peak - offset_seconds)
    if snapshot is None:
        return saved
    media = saved
    if not media or _is_better_span(span, media.span, ideal_span, event.peak):
        clip = _encode_clip(event.video, index, span, offset_seconds, saved)
        if clip is not None:
            media = _write_clip(output_directory, event.id, span, clip)
    if media and not (saved and saved.snapshot_path.read_bytes() == snapshot):
        write_bytes_atomically(media.snapshot_path, snapshot)
    return media


def encode_snapshot(video: str, index: VideoIndex, seconds: float) -> bytes | None:
    """Return the JPEG file of the frame at `seconds` of `index`, or None if it is undecodable."""
    # It is cached under its own file, so it is decoded once whichever files are joined with it.
    frame_index = int(index.find_frame_indices(seconds + PEAK_ROUNDING_SECONDS))
    part, part_frame_index = locate_frame(index, frame_index)
    key = video, part_frame_index
    path = previews.get_or_create_snapshots({video: part}, [key]).get(key)
    return path.read_bytes() if path else None


def _find_saved_media(
    output_directory: Path, event_id: str, span: TimeSpan | None
) -> EventMedia | None:
    if span is None:
        return None
    media = EventMedia.from_event_id(output_directory, event_id, span)
    return media if media.exists() else None


def _encode_clip(
    video: str, index: VideoIndex, span: TimeSpan, offset_seconds: float, saved: EventMedia | None
) -> bytes | None:
    """Return the MP4 file of `span`, or None if it is undecodable.

    An open event's clip grows with each file, so it continues the `saved` one where it can. For the
    same reason, its versions are not cached.
    """
    index_span = _shift_span(span, -offset_seconds)
    if saved and saved.clip_path.suffix == PREVIEW_SUFFIX and _is_extension(span, saved.span):
        task = index, index_span, saved.clip_path.absolute(), count_preview_frames(*saved.span)
        results = stream_task_results(extend_preview_with_heartbeat, [task])
    else:
        results = stream_task_results(encode_previews_with_heartbeat, [(index, [index_span])])
    *clips, finished = (result for _, result in results)
    if finished.error:
        logger.warning("Cannot create a preview of %s: %s", video, finished.error)
        return None
    return clips[0]


def _is_extension(span: TimeSpan, saved_span: TimeSpan) -> bool:
    has_same_start = abs(span[0] - saved_span[0]) <= START_TOLERANCE_SECONDS
    return has_same_start and count_preview_frames(*span) > count_preview_frames(*saved_span)


def _write_clip(output_directory: Path, event_id: str, span: TimeSpan, clip: bytes) -> EventMedia:
    clip_path = output_directory / EVENT_MEDIA_DIRECTORY / f"{event_id}{PREVIEW_SUFFIX}"
    write_bytes_atomically(clip_path, clip)
    clip_path.with_suffix(WEBM_SUFFIX).unlink(missing_ok=True)
    return EventMedia.from_event_id(output_directory, event_id, span)


def _compute_ideal_span(event: Event) -> TimeSpan:
    """Return the padded event or, for a long event, the padded part around its peak."""
    max_seconds, padding = previews.MAX_EVENT_PREVIEW_SECONDS, previews.PREVIEW_PADDING_SECONDS
    start = max(event.start, min(event.peak - max_seconds / 2, event.end - max_seconds))
    end = min(event.end, start + max_seconds)
    return round(start - padding, 3), round(end + padding, 3)


def _find_nearest_segment(index: VideoIndex, offset_seconds: float, seconds: float) -> TimeSpan:
    """Return the span without gaps that is nearest to `seconds`. Both include `offset_seconds`."""
    spans = previews.get_contiguous_time_spans(index)
    segments = [_shift_span(span, offset_seconds) for span in spans]
    return min(segments, key=lambda segment: max(segment[0] - seconds, seconds - segment[1]))


def _is_better_span(
    span: TimeSpan, saved_span: TimeSpan, ideal_span: TimeSpan, peak: float
) -> bool:
    """Return whether a clip of `span` should replace the one of `saved_span`."""
    saved_start, saved_end = saved_span
    if not saved_start - PEAK_ROUNDING_SECONDS <= peak <= saved_end:
        return True
    # The ideal span of a long, open event moves with each file, until it stops around the peak.
    if span[1] < ideal_span[1] and saved_end - saved_start >= previews.MAX_EVENT_PREVIEW_SECONDS:
        return False
    saved_seconds = min(saved_end, ideal_span[1]) - max(saved_start, ideal_span[0])
    return span[1] - span[0] >= saved_seconds + MIN_SPAN_GAIN_SECONDS


def _shift_span(span: TimeSpan, seconds: float) -> TimeSpan:
    return round(float(span[0] + seconds), 3), round(float(span[1] + seconds), 3)

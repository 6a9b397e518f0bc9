"""Encoding the snapshot and clips of an interval that is marked real.

An interval normally has one clip. It has several if its footage has a gap, or while a long event
is still open: then only the new footage is encoded, and the clips are merged once it is settled.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vadflow.core.errors import format_truncated_list
from vadflow.events.media import encode_snapshot
from vadflow.storage.files import sync_file, write_bytes_atomically
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import (
    CLIP_PADDING_SECONDS,
    EVIDENCE_DIRECTORY,
    Evidence,
    EvidenceClip,
    RealInterval,
)
from vadflow.store.recordings import TIME_TOLERANCE_SECONDS
from vadflow.store.sources import RecordingInterval, join_parts, open_sources
from vadflow.video.clips import FrameRange, write_clips

# A clip up to this length is encoded again when its interval grows, so that it stays one file.
MAX_REENCODED_SECONDS = 60


def save_evidence_clips(store: EventStore, evidence: Evidence) -> str:
    """Encode and store the footage that `evidence` lacks. Return why any is missing, or "".

    A clip is deleted only after a longer one has been stored. The caller must hold the lock.
    """
    directory, interval = store.output_directory / EVIDENCE_DIRECTORY, evidence.interval
    saved_clips = [clip for clip in evidence.clips if (directory / clip.filename).is_file()]
    parts = open_sources(store.output_directory, interval.sources)
    recording = join_parts(parts, *_compute_padded_span(interval))
    clips, error = saved_clips, ""
    if recording:
        try:
            clips, error = _update_clips(directory, interval, recording, saved_clips)
            _save_snapshot(directory / evidence.snapshot_filename, interval, recording)
        except OSError as os_error:
            error = f"{directory} cannot be written ({os_error.strerror})"
    found_names = {part.name for part in parts}
    found_names |= {source.name for clip in clips for source in clip.sources}
    missing_names = [source.name for source in interval.sources if source.name not in found_names]
    if missing_names and not error:
        error = f"{format_truncated_list(missing_names)} no longer exists, or has changed"
    updated = replace(evidence, clips=clips, error=error)
    if not error or updated != evidence:
        store.evidence.set_clips(updated)
    for filename in {clip.filename for clip in saved_clips} - {clip.filename for clip in clips}:
        (directory / filename).unlink(missing_ok=True)
    return error


def _compute_padded_span(interval: RealInterval) -> tuple[float, float]:
    return interval.start - CLIP_PADDING_SECONDS, interval.end + CLIP_PADDING_SECONDS


def _update_clips(
    directory: Path,
    interval: RealInterval,
    recording: RecordingInterval,
    saved_clips: list[EvidenceClip],
) -> tuple[list[EvidenceClip], str]:
    """Return the clips after encoding, and the first error or ""."""
    offset = recording.offset_seconds
    start, end = _compute_padded_span(interval)
    padded_range = FrameRange.from_seconds(recording.index, start - offset, end - offset)
    frame_ranges = [
        selected_range
        for frame_range in (padded_range.split_at_gaps() if padded_range else [])
        for selected_range in _select_ranges(frame_range, offset, saved_clips, interval.is_settled)
    ]
    new_clips, error = _encode_clips(directory, interval.id, recording, frame_ranges)
    kept_clips = [
        clip
        for clip in saved_clips
        if not any(_contains_clip(new.start, new.end, clip) for new in new_clips)
    ]
    return sorted([*kept_clips, *new_clips], key=lambda clip: clip.start), error


def _select_ranges(
    frame_range: FrameRange, offset: float, saved_clips: Sequence[EvidenceClip], is_settled: bool
) -> list[FrameRange]:
    """Return what to encode of a range without gaps: all of it, or what `saved_clips` lack."""
    start, end = frame_range.start_seconds + offset, frame_range.end_seconds + offset
    clips = [
        clip
        for clip in saved_clips
        if min(clip.end, end) - max(clip.start, start) > TIME_TOLERANCE_SECONDS
    ]
    missing_spans = zip(
        [start, *(clip.end for clip in clips)], [*(clip.start for clip in clips), end], strict=True
    )
    missing_ranges = [
        FrameRange.from_seconds(
            frame_range.index,
            span_start - offset + TIME_TOLERANCE_SECONDS,
            span_end - offset - TIME_TOLERANCE_SECONDS,
        )
        for span_start, span_end in missing_spans
        if span_end - span_start > 2 * TIME_TOLERANCE_SECONDS
    ]
    is_fragmented = len(clips) + len(missing_ranges) > 1
    can_merge = all(_contains_clip(start, end, clip) for clip in clips)
    if is_fragmented and can_merge and (is_settled or end - start <= MAX_REENCODED_SECONDS):
        return [frame_range]
    return list(filter(None, missing_ranges))


def _contains_clip(start: float, end: float, clip: EvidenceClip) -> bool:
    return max(start - clip.start, clip.end - end) <= TIME_TOLERANCE_SECONDS


def _encode_clips(
    directory: Path, interval_id: str, recording: RecordingInterval, ranges: Sequence[FrameRange]
) -> tuple[list[EvidenceClip], str]:
    """Return the clips that were written to `directory`, and the first error or ""."""
    if not ranges:
        return [], ""
    directory.mkdir(parents=True, exist_ok=True)
    clips = [_describe_clip(interval_id, recording, frame_range) for frame_range in ranges]
    with tempfile.TemporaryDirectory(prefix=".vadflow-", dir=directory) as staging_directory:
        paths = [Path(staging_directory, clip.filename) for clip in clips]
        errors = write_clips(list(zip(ranges, paths, strict=True)))
        if errors:
            return [], next(iter(errors.values())).replace(staging_directory, str(directory))
        for path in paths:
            sync_file(path)
            path.replace(directory / path.name)
    return clips, ""


def _describe_clip(
    interval_id: str, recording: RecordingInterval, frame_range: FrameRange
) -> EvidenceClip:
    start = frame_range.start_seconds + recording.offset_seconds
    end = frame_range.end_seconds + recording.offset_seconds
    sources = [part.summarize_source() for part in recording.find_parts(start, end)]
    return EvidenceClip(f"{interval_id}_{start:.3f}_{end:.3f}.mp4", start, end, sources)


def _save_snapshot(path: Path, interval: RealInterval, recording: RecordingInterval) -> None:
    """Write the frame at the peak. If that is gone, keep the saved snapshot or use the nearest."""
    has_peak = any(
        part.offset_seconds <= interval.peak < part.end_seconds for part in recording.parts
    )
    if has_peak or not path.exists():
        seconds = interval.peak - recording.offset_seconds
        snapshot = encode_snapshot(interval.video, recording.index, seconds)
        if snapshot is not None:
            write_bytes_atomically(path, snapshot)

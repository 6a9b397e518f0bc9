"""JPEG snapshots and H.264 previews, cached by video content."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from vadflow.core.errors import VadflowError, logger
from vadflow.runtime.progress import create_progress_bar
from vadflow.runtime.workers import TaskFinished, TaskFunction, stream_task_results
from vadflow.storage.cache import update_access_time
from vadflow.storage.files import get_cache_path, replace_atomically
from vadflow.video.index import VideoIndex
from vadflow.video.transcoder import (
    PREVIEW_SUFFIX,
    encode_previews_with_heartbeat,
    encode_snapshots_with_heartbeat,
)

TimeSpan = tuple[float, float]  # The start and end, in seconds.

MAX_FULL_PREVIEW_SECONDS = 60
PREVIEW_PADDING_SECONDS = 2
MAX_EVENT_PREVIEW_SECONDS = 20
PREVIEW_BEFORE_PEAK_SECONDS = 5
MIN_SPAN_SECONDS = 1e-3


def get_or_create_snapshots(
    indexes: Mapping[str, VideoIndex], frames: Iterable[tuple[str, int]]
) -> dict[tuple[str, int], Path]:
    """Return the cached JPEG file of each readable (video name, frame index)."""
    paths = {
        (name, frame_index): _get_media_path(indexes[name], f"{frame_index}.jpg")
        for name, frame_index in frames
    }
    return _populate_media_cache(encode_snapshots_with_heartbeat, indexes, paths)


def get_or_create_previews(
    indexes: Mapping[str, VideoIndex], spans: Iterable[tuple[str, TimeSpan]]
) -> dict[tuple[str, TimeSpan], Path]:
    """Return the cached MP4 file of each readable (video name, time span)."""
    paths = {
        (name, span): _get_media_path(indexes[name], f"{span[0]}-{span[1]}{PREVIEW_SUFFIX}")
        for name, span in spans
    }
    return _populate_media_cache(encode_previews_with_heartbeat, indexes, paths)


def get_contiguous_time_spans(index: VideoIndex) -> list[TimeSpan]:
    """Return the time spans between the video's gaps, rounded to milliseconds."""
    stop_frames = [stop for _, stop in index.get_contiguous_ranges()]
    timeline = index.build_timeline(np.array([0, *stop_frames]))
    spans = zip(timeline.seconds[:-1].tolist(), timeline.end_times.tolist(), strict=True)
    return [
        (round(start, 3), round(end, 3)) for start, end in spans if end - start > MIN_SPAN_SECONDS
    ]


def select_preview_spans(index: VideoIndex, event_spans: Iterable[TimeSpan]) -> list[TimeSpan]:
    """Return the disjoint spans to transcode: all of a short video, or the start of each event."""
    if index.duration <= MAX_FULL_PREVIEW_SECONDS:
        return get_contiguous_time_spans(index)
    video_end = float(index.frame_times[-1])
    spans: list[TimeSpan] = []
    for event_start, event_end in sorted(event_spans):
        start: float = max(int(event_start) - PREVIEW_PADDING_SECONDS, 0)
        max_end = event_start + MAX_EVENT_PREVIEW_SECONDS
        end = round(min(event_end + PREVIEW_PADDING_SECONDS, max_end, video_end), 3)
        if spans and start <= spans[-1][1]:
            start, previous_end = spans.pop()
            end = max(end, previous_end)
        spans.append((start, float(end)))
    return spans


def _get_media_path(index: VideoIndex, file_name: str) -> Path:
    return get_cache_path("media", index.cache_key, file_name)


def _populate_media_cache[Position: (int, TimeSpan)](
    encode: TaskFunction,
    indexes: Mapping[str, VideoIndex],
    paths: dict[tuple[str, Position], Path],
) -> dict[tuple[str, Position], Path]:
    """Create the missing files in `paths` with `encode`, and return the entries that then exist.

    The files of one video are committed together, and only if its task finishes without an error.
    """
    pending_positions: dict[str, deque[Position]] = defaultdict(deque)
    for (name, position), path in sorted(paths.items()):
        update_access_time(path)
        if not path.exists():
            pending_positions[name].append(position)
    names = list(pending_positions)
    tasks = [(indexes[name], list(pending_positions[name])) for name in names]
    with (
        create_progress_bar("Preparing previews", len(names), " videos") as progress_bar,
        ExitStack() as stack,
    ):
        transactions = {name: stack.enter_context(ExitStack()) for name in names}
        for task_index, result in stream_task_results(encode, tasks):
            name = names[task_index]
            if isinstance(result, TaskFinished):
                progress_bar.update()
                # An exception makes `replace_atomically` discard the temporary files.
                with suppress(VadflowError), transactions[name]:
                    if result.error:
                        logger.warning("Cannot create a preview of %s: %s", name, result.error)
                        raise VadflowError(result.error)
            else:
                path = paths[name, pending_positions[name].popleft()]
                temporary_path = transactions[name].enter_context(replace_atomically(path))
                temporary_path.write_bytes(result)
    return {key: path for key, path in paths.items() if path.exists()}

"""Transcoding video for the browser on demand, in segments of a few seconds.

One decoder produces consecutive segments, so an unseekable stream is decoded up to the requested
time once, and not once per segment. Segments stay in memory, so playback never fills the disk.
"""

import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterable
from functools import partial
from itertools import islice
from typing import cast

import numpy as np

from vadflow.core.errors import VadflowError
from vadflow.runtime.workers import TaskFinished, stream_task_results
from vadflow.video.index import VideoIndex
from vadflow.video.previews import TimeSpan, get_contiguous_time_spans
from vadflow.video.transcoder import encode_previews_with_heartbeat, warm_up_worker

# The page receives this value, and requests each segment where the previous one ends.
SEGMENT_SECONDS = 4
MAX_SIDE_PIXELS = 960
MAX_SESSIONS = 4  # Each unfinished session holds a decoder process.
MAX_SEGMENTS_PER_SESSION = 900
MAX_REWIND_SEGMENTS = 30
# Larger than the rewind limit, since a session may advance while a request waits for its lock.
MAX_CACHED_SEGMENTS = 2 * MAX_REWIND_SEGMENTS
TIME_TOLERANCE_SECONDS = 0.005


class SegmentTranscoder:
    """A least-recently-used pool of transcoding sessions. Threads may share it."""

    def __init__(self) -> None:
        self._sessions_lock = threading.Lock()
        self._sessions: deque[_TranscodingSession] = deque(maxlen=MAX_SESSIONS)
        self._warm_up_lock = threading.Lock()

    def get_segment(self, index: VideoIndex, start: float) -> bytes:
        """Return MP4 data from `start`: `SEGMENT_SECONDS` long, or up to a gap or the end."""
        segment = self._get_or_create_session(index, start).get_segment(start)
        # Starting a process takes longer than a segment, so an idle one awaits the next seek.
        if self._warm_up_lock.acquire(blocking=False):
            threading.Thread(target=self._warm_up_idle_worker, daemon=True).start()
        return segment

    def _get_or_create_session(self, index: VideoIndex, start: float) -> _TranscodingSession:
        with self._sessions_lock:
            for session in self._sessions:
                if session.can_serve_segment(index, start):
                    self._sessions.remove(session)
                    break
            else:
                session = _TranscodingSession(index, start)
            self._sessions.append(session)
            return session

    def _warm_up_idle_worker(self) -> None:
        try:
            _exhaust_iterator(stream_task_results(warm_up_worker, [()]))
        finally:
            self._warm_up_lock.release()


class _TranscodingSession:
    """Consecutive segments of one video, from one decoder process.

    The decoder blocks until the next segment is requested, and stops when the session is dropped.
    """

    def __init__(self, index: VideoIndex, start: float) -> None:
        spans = _compute_segment_spans(index, start)
        if not spans:
            raise VadflowError(f"{index.path.name} has no frames at or after {start:g} s.")
        self._video_index = index
        self._segment_starts = np.array([start, *(span_start for span_start, _ in spans[1:])])
        self._results = stream_task_results(
            partial(encode_previews_with_heartbeat, max_side_pixels=MAX_SIDE_PIXELS),
            [(index, spans)],
        )
        # The garbage collector would close the decoder's pipe before the decoder is stopped.
        weakref.finalize(self, cast(Generator, self._results).close).atexit = False
        self._segments: dict[int, bytes] = {}
        self._received_count = 0
        self._error = ""
        self._lock = threading.Lock()

    def can_serve_segment(self, index: VideoIndex, start: float) -> bool:
        """Return whether the segment at `start` is cached here, or is one of the next two."""
        if self._error or self._video_index.cache_key != index.cache_key:
            return False
        segment_index = self._find_nearest_segment_index(start)
        is_aligned = (
            abs(float(self._segment_starts[segment_index]) - start) < TIME_TOLERANCE_SECONDS
        )
        return is_aligned and -MAX_REWIND_SEGMENTS <= segment_index - self._received_count <= 1

    def get_segment(self, start: float) -> bytes:
        """Return the segment nearest to `start`. Block until it has been transcoded."""
        segment_index = self._find_nearest_segment_index(start)
        with self._lock:
            while self._received_count <= segment_index and not self._error:
                self._receive_segment()
            if segment_index not in self._segments:
                raise VadflowError(f"{self._video_index.path.name} cannot be read: {self._error}.")
            return self._segments[segment_index]

    def _find_nearest_segment_index(self, start: float) -> int:
        return int(np.abs(self._segment_starts - start).argmin())

    def _receive_segment(self) -> None:
        _, result = next(self._results, (0, TaskFinished()))
        if isinstance(result, TaskFinished):
            self._error = result.error or "the decoder stopped"
            return
        self._segments[self._received_count] = result
        self._segments.pop(self._received_count - MAX_CACHED_SEGMENTS, None)
        self._received_count += 1
        if self._received_count == len(self._segment_starts):
            _exhaust_iterator(self._results)  # This releases the worker process for other tasks.


def _compute_segment_spans(index: VideoIndex, start: float) -> list[TimeSpan]:
    """Return the spans of a session's segments from `start` on. No span crosses a gap."""
    spans = (
        (float(segment_start), min(float(segment_start) + SEGMENT_SECONDS, range_end))
        for range_start, range_end in get_contiguous_time_spans(index)
        for segment_start in np.arange(
            max(range_start, start), range_end - TIME_TOLERANCE_SECONDS, SEGMENT_SECONDS
        )
    )
    return list(islice(spans, MAX_SEGMENTS_PER_SESSION))


def _exhaust_iterator(items: Iterable[object]) -> None:
    deque(items, maxlen=0)

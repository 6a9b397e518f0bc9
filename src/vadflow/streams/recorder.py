"""The thread that records one live camera, and reconnects for as long as it runs."""

import errno
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import av

from vadflow.core.backoff import Backoff
from vadflow.core.errors import logger
from vadflow.streams.connection import AuthenticationError, StreamError, open_connection
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.packet_timing import assign_timestamps
from vadflow.streams.segmenter import Segmenter

RECONNECT_BACKOFF = Backoff(min_seconds=0.25, max_seconds=5)
# Cameras lock an account after repeated failures.
AUTHENTICATION_BACKOFF = Backoff(min_seconds=2, max_seconds=60)
STABLE_CONNECTION_SECONDS = 10  # A connection that lasts this long resets the backoff.
MAX_WAITING_SEGMENTS = 4  # With more, the scoring is behind, and segments become longer.
MIN_OUTAGE_SECONDS = 20
CONNECTING_REASON = "the watch is still connecting to it"


class Outage(NamedTuple):
    """At least `MIN_OUTAGE_SECONDS` without recorded video, from the POSIX time `start_time`.

    `last_segment` precedes it, or is None if this recorder has written none.
    """

    start_time: float
    reason: str
    last_segment: Path | None
    has_ended: bool = False

    @property
    def offline_time(self) -> float:
        """The POSIX time at which the silence had lasted long enough to be an outage."""
        return self.start_time + MIN_OUTAGE_SECONDS


@dataclass(frozen=True)
class RecorderStatus:
    """`reason` is why the camera is not being recorded, or "" if it is."""

    reason: str = CONNECTING_REASON
    last_packet_time: float | None = None


class CameraRecorder:
    """Records `camera` once started, and calls `on_segment` from its thread for each segment."""

    def __init__(self, camera: LiveCamera, on_segment: Callable[[], None]) -> None:
        self.camera, self.status = camera, RecorderStatus()
        self.onset_segment: Path | None = None
        self._on_segment = on_segment
        self._segmenter = Segmenter(camera, self._add_segment, self._has_backlog)
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._stop_requested, self._lock = threading.Event(), threading.Lock()
        self._unscored_paths: list[Path] = []
        self._last_segment: Path | None = None
        self._ended_outage: Outage | None = None
        self._silence_start = time.time(), time.monotonic()
        self._recovery_reason = ""

    def start_recording(self) -> None:
        self._thread.start()

    def request_stop(self) -> None:
        self._stop_requested.set()

    def wait_until_stopped(self, timeout_seconds: float) -> None:
        self._thread.join(timeout_seconds)

    def list_unscored_segments(self) -> list[Path]:
        with self._lock:
            return list(self._unscored_paths)

    def release_segments(self, paths: Iterable[Path]) -> None:
        """Note that `paths` were processed."""
        released_paths = set(paths)
        with self._lock:
            self._unscored_paths = [
                path for path in self._unscored_paths if path not in released_paths
            ]

    def get_outage(self) -> Outage | None:
        """Return the current outage, or else one that has ended and is not acknowledged."""
        with self._lock:
            return self._get_current_outage() or self._ended_outage

    def acknowledge_outage(self, outage: Outage) -> None:
        with self._lock:
            if self._ended_outage and self._ended_outage.start_time == outage.start_time:
                self._ended_outage = None

    def _get_current_outage(self) -> Outage | None:
        start_time, monotonic_start_time = self._silence_start
        is_long = time.monotonic() - monotonic_start_time >= MIN_OUTAGE_SECONDS
        if is_long and self.status.reason not in ("", CONNECTING_REASON):
            return Outage(start_time, self.status.reason, self._last_segment)
        return None

    def _run(self) -> None:
        failure_count = 0
        while not self._stop_requested.is_set():
            start_time = time.monotonic()
            try:
                self._record_connection()
            except Exception as error:  # No failure may end the recording for good.
                was_stable = self._silence_start[1] - start_time >= STABLE_CONNECTION_SECONDS
                failure_count = 1 if was_stable else failure_count + 1
                self._record_failure(error)
                is_rejected = isinstance(error, AuthenticationError)
                backoff = AUTHENTICATION_BACKOFF if is_rejected else RECONNECT_BACKOFF
                self._stop_requested.wait(backoff.compute_delay(failure_count))

    def _record_connection(self) -> None:
        """Return only if a stop was requested."""
        self._recover_segments()
        with open_connection(self.camera.url) as connection:
            packets = takewhile(
                lambda _: not self._stop_requested.is_set(),
                assign_timestamps(connection.packets, connection.reorder_depth),
            )
            self._segmenter.write_packets(packets, connection.decoder, self._record_progress)

    def _recover_segments(self) -> None:
        """A failure must not prevent the connection. It is retried before the next one."""
        reason = ""
        try:
            self._segmenter.recover_segments()
        except Exception as error:
            reason = _format_reason(error)
        if reason and reason != self._recovery_reason:
            logger.warning(
                "%s: an unfinished segment in %s was not recovered, because %s.",
                self.camera.name,
                self.camera.directory,
                reason,
            )
        self._recovery_reason = reason

    def _record_progress(self) -> None:
        now, was_failing = time.time(), bool(self.status.reason)
        with self._lock:
            outage = self._get_current_outage()
            if outage:
                self._ended_outage = outage._replace(has_ended=True)
            self._silence_start = now, time.monotonic()
            self.status = RecorderStatus("", now)
        if was_failing:
            logger.info("%s: recording.", self.camera.name)

    def _record_failure(self, error: Exception) -> None:
        reason = _format_reason(error)
        if reason != self.status.reason:
            logger.warning(
                "%s: not recording, because %s. The watch will keep trying.",
                self.camera.name,
                reason,
            )
        self.status = replace(self.status, reason=reason)

    def _has_backlog(self) -> bool:
        return len(self._unscored_paths) > MAX_WAITING_SEGMENTS

    def _add_segment(self, path: Path) -> None:
        with self._lock:
            self._unscored_paths.append(path)
            self._last_segment = path
        if self._segmenter.policy.has_ended_onset:
            self.onset_segment = path
        self._on_segment()


def _format_reason(error: Exception) -> str:
    """The message of an unexpected exception is left out, because it might contain the URL."""
    if isinstance(error, StreamError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk of the output directory is full"
    if isinstance(error, OSError | av.FFmpegError):
        return f"its video cannot be written ({error.strerror})"
    return f"an unexpected {type(error).__name__} occurred"

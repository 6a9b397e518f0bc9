"""Noticing that a camera has stopped writing, and that it has resumed.

A check reads the videos that were stored since the previous one, and commits its events together
with its own progress. A kill therefore neither loses nor repeats an event.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import localtime
from typing import NamedTuple

from vadflow.core.errors import logger
from vadflow.core.events import Event
from vadflow.pipeline import silence, status_events
from vadflow.pipeline.status_events import StatusEvent
from vadflow.storage.files import parse_change_time
from vadflow.store.camera_health import CameraHealth, VideoTiming
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.video.layouts import get_source_key

# A video that ended this recently, plus its own length, shows that its camera is live.
MAX_LIVE_DELAY_SECONDS = 600
# A camera with a wrong clock or none is live once its videos arrive at the rate of recording.
MIN_PACED_ARRIVAL_COUNT = 2
MAX_PACE_RATIO = 2
# A longer interval between checks than this multiple of the last, plus the margin, is downtime.
MAX_INTERVAL_RATIO = 3
INTERVAL_MARGIN_SECONDS = 60


class _Progress(NamedTuple):
    """The last video that a check read, the check's time, and the interval that preceded it."""

    video_number: int = 0
    time: float | None = None
    interval_seconds: float = 0


@dataclass
class _Arrival:
    """The new videos of one camera."""

    first: VideoTiming
    last: VideoTiming
    total_seconds: float = 0


class CameraMonitor:
    """Stores "camera offline" and "camera online" events, as pending ones with `mark_pending`."""

    def __init__(self, root: Path, store: EventStore, mark_pending: bool) -> None:
        self._root, self._store, self._mark_pending = root, store, mark_pending

    def check_cameras(
        self, now: float, active_source_keys: Collection[str], is_source_lost: bool
    ) -> list[Event]:
        """Store and return the new events. The files that existed at `now` must be processed.

        A camera is not silent if its `get_source_key` is in `active_source_keys`. With
        `is_source_lost`, all live cameras are offline.
        """
        store = self._store
        progress = _Progress(*store.metadata.get_value(MetadataKey.HEALTH_PROGRESS, []))
        cameras = store.camera_health.get_cameras()
        arrivals, video_number = self._read_arrivals(progress.video_number, cameras)
        self._deactivate_renamed_cameras(cameras, arrivals)
        online_cameras = [item for item in cameras.values() if item.is_live and not item.is_offline]
        if video_number == progress.video_number and not online_cameras:
            return []

        interval_seconds = 0 if progress.time is None else max(now - progress.time, 0)
        max_interval = MAX_INTERVAL_RATIO * progress.interval_seconds + INTERVAL_MARGIN_SECONDS
        observed_seconds = interval_seconds if interval_seconds <= max_interval else 0
        events = []
        for camera, arrival in arrivals.items():
            health = cameras.setdefault(camera, CameraHealth(camera))
            events += self._record_arrival(health, arrival, now)
        for health in (item for item in online_cameras if item.camera not in arrivals):
            if health.source_key in active_source_keys:
                silence.end_silence(health, now)
            else:
                health.silent_seconds += observed_seconds
                events += self._check_silence(health, now, is_source_lost)
        self._commit_check(cameras, events, _Progress(video_number, now, interval_seconds))
        return [item.event for item in events]

    def _read_arrivals(
        self, video_number: int, cameras: Mapping[str, CameraHealth]
    ) -> tuple[dict[str, _Arrival], int]:
        """Return each camera's new footage after `video_number`, and the last number read."""
        arrivals: dict[str, _Arrival] = {}
        last_number = video_number
        for video in self._store.camera_health.iter_videos_after(video_number):
            last_number = video.number
            if video.camera in cameras and _is_rescored(video, cameras[video.camera]):
                continue
            arrival = arrivals.setdefault(video.camera, _Arrival(video, video))
            arrival.first = min(arrival.first, video, key=_get_recording_order)
            arrival.last = max(arrival.last, video, key=_get_recording_order)
            arrival.total_seconds += video.length_seconds
        return arrivals, last_number

    def _deactivate_renamed_cameras(
        self, cameras: Mapping[str, CameraHealth], arrivals: Mapping[str, _Arrival]
    ) -> None:
        """Stop monitoring a camera whose source key a new camera has taken over.

        If they only share a directory, the camera's next videos make it live again.
        """
        new_source_keys = {
            get_source_key(self._root / arrival.last.name)
            for camera, arrival in arrivals.items()
            if camera not in cameras
        }
        for camera, health in cameras.items():
            if camera not in arrivals and health.source_key in new_source_keys:
                health.is_live = health.is_offline = False

    def _record_arrival(
        self, health: CameraHealth, arrival: _Arrival, now: float
    ) -> list[StatusEvent]:
        was_offline, last = health.is_offline, arrival.last
        is_paced = _is_paced(health, arrival, now)
        health.paced_arrival_count = health.paced_arrival_count + 1 if is_paced else 0
        health.is_live |= health.paced_arrival_count >= MIN_PACED_ARRIVAL_COUNT
        health.is_live |= _has_just_ended(last, now)
        health.is_offline = False
        health.video_number, health.arrival_time = last.number, now
        health.source_key = get_source_key(self._root / last.name)
        health.change_time = parse_change_time(last.stat_signature)
        health.end_timestamp = last.end_timestamp
        silence.end_silence(health, now)
        if not was_offline:
            return []
        return [status_events.prepare_online_event(self._store, arrival.first.name)]

    def _check_silence(
        self, health: CameraHealth, now: float, is_source_lost: bool
    ) -> list[StatusEvent]:
        if not is_source_lost and health.silent_seconds < silence.MIN_OFFLINE_SECONDS:
            return []
        repository = self._store.camera_health
        video = repository.find_last_video(health)
        if video is None:  # The camera was renamed.
            health.is_live = False
            return []
        if health.max_silent_seconds is None:
            health.max_silent_seconds = silence.compute_max_silence(repository, health, video, now)
        if is_source_lost:
            reason = "the recorder's directory is empty or unavailable"
        elif health.silent_seconds >= health.max_silent_seconds:
            reason = silence.format_silence(health.silent_seconds)
        else:
            return []
        health.is_offline = True
        return [status_events.prepare_offline_event(self._store, video.name, reason)]

    def _commit_check(
        self, cameras: Mapping[str, CameraHealth], events: list[StatusEvent], progress: _Progress
    ) -> None:
        store = self._store
        with store.begin_write():
            for status_event in events:
                status_events.add_status_event(store, status_event, self._mark_pending)
            stored_cameras = store.camera_health.get_cameras()
            for camera, health in cameras.items():
                if health != stored_cameras.get(camera):
                    store.camera_health.set_camera(health)
            store.metadata.set_value(MetadataKey.HEALTH_PROGRESS, progress)
        for event, _ in events:
            logger.warning("%s: %s, because %s.", event.camera, event.label, event.why)


def _get_recording_order(video: VideoTiming) -> tuple[float, int]:
    return video.end_timestamp or 0, video.number


def _is_rescored(video: VideoTiming, health: CameraHealth) -> bool:
    """Return whether `video` was neither written nor recorded after the camera's last video."""
    change_time = parse_change_time(video.stat_signature)
    if change_time is not None and change_time > (health.change_time or 0):
        return False
    if video.end_timestamp is None or health.end_timestamp is None:
        return change_time is not None
    return video.end_timestamp <= health.end_timestamp


def _has_just_ended(video: VideoTiming, now: float) -> bool:
    if video.end_timestamp is None:
        return False
    # A time without a zone is stored as if it were UTC, and is usually local time.
    times = now, now + localtime(now).tm_gmtoff
    max_delay = MAX_LIVE_DELAY_SECONDS + video.length_seconds
    return any(abs(time - video.end_timestamp) <= max_delay for time in times)


def _is_paced(health: CameraHealth, arrival: _Arrival, now: float) -> bool:
    """Return whether the recording has advanced about as far as the watch's clock."""
    if health.arrival_time is None:
        return False
    elapsed_seconds, recorded_seconds = now - health.arrival_time, arrival.total_seconds
    if arrival.last.end_timestamp is not None and health.end_timestamp is not None:
        recorded_seconds = arrival.last.end_timestamp - health.end_timestamp
    return elapsed_seconds / MAX_PACE_RATIO < recorded_seconds < elapsed_seconds * MAX_PACE_RATIO

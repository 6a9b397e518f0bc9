"""Publishing the state of live cameras, and raising their offline and online events.

An event is committed together with the outage that it starts or ends, so a restart or a kill
neither loses nor repeats it.
"""

from collections.abc import Sequence

from vadflow.core.errors import logger
from vadflow.core.events import Event
from vadflow.core.interval_timer import IntervalTimer
from vadflow.pipeline import status_events
from vadflow.pipeline.placeholder_video import add_placeholder_video, create_placeholder_video
from vadflow.storage.files import parse_change_time
from vadflow.store.event_store import EventStore
from vadflow.store.streams import ReportedOutage, StreamState
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.recorder import CameraRecorder, Outage
from vadflow.video.collection import format_relative_name

STATE_INTERVAL_SECONDS = 10  # Between two writes of states in which only the times differ.


class StreamMonitor:
    """Stores "camera offline" and "camera online" events, as pending ones with `mark_pending`."""

    def __init__(
        self, store: EventStore, recorders: Sequence[CameraRecorder], mark_pending: bool
    ) -> None:
        self._store, self._recorders, self._mark_pending = store, recorders, mark_pending
        self._state_timer = IntervalTimer(STATE_INTERVAL_SECONDS)
        self._published_reasons: list[str] = []

    def check_streams(self, is_scoring_next: bool = False) -> list[Event]:
        """Store the cameras' states, and store and return the new events.

        With `is_scoring_next`, an offline event waits if only its own segment is not scored yet.
        """
        self.publish_states()
        reported_outages = self._store.streams.get_outages()
        events = []
        for recorder in self._recorders:
            outage, reported = recorder.get_outage(), reported_outages.get(recorder.camera.name)
            is_last_unscored = outage and recorder.list_unscored_segments() == [outage.last_segment]
            if is_scoring_next and is_last_unscored:
                continue
            if reported:
                events += self._report_recovery(recorder.camera, reported, outage)
            elif outage:
                events.append(self._report_outage(recorder.camera, outage))
            if outage:
                recorder.acknowledge_outage(outage)
        for event in events:
            logger.warning("%s: %s, because %s.", event.camera, event.label, event.why)
        return events

    def publish_states(self) -> None:
        statuses = {recorder.camera.name: recorder.status for recorder in self._recorders}
        reasons = [status.reason for status in statuses.values()]
        if not self._state_timer.restart_if_due() and reasons == self._published_reasons:
            return
        repository = self._store.streams
        stored_times = {state.camera: state.last_packet_time for state in repository.list_states()}
        repository.replace_states(
            StreamState(
                name,
                not status.reason,
                status.reason,
                status.last_packet_time or stored_times.get(name),
            )
            for name, status in statuses.items()
        )
        self._published_reasons = reasons

    def _report_outage(self, camera: LiveCamera, outage: Outage) -> Event:
        """Put the event on the last segment or, if that is not stored, on a placeholder."""
        store, placeholder = self._store, None
        segment = outage.last_segment
        name = format_relative_name(camera.directory.parent, segment) if segment else ""
        if store.videos.get_source(name):
            status_event = status_events.prepare_offline_event(store, name, outage.reason)
        else:
            placeholder = create_placeholder_video(store, camera, outage.start_time)
            status_event = status_events.prepare_placeholder_event(
                store, placeholder.record, outage.reason
            )
        with store.begin_write():
            if placeholder:
                add_placeholder_video(store, placeholder)
            status_events.add_status_event(store, status_event, self._mark_pending)
            store.streams.add_outage(camera.name, outage.offline_time)
        return status_event.event

    def _report_recovery(
        self, camera: LiveCamera, reported: ReportedOutage, outage: Outage | None
    ) -> list[Event]:
        """Put the event on the first stored segment that ended after the outage was certain."""
        store = self._store
        if outage and not outage.has_ended:
            return []
        videos = store.camera_health.list_camera_videos_after(camera.name, reported.video_number)
        for video in videos:
            if (parse_change_time(video.stat_signature) or 0) > reported.offline_time:
                status_event = status_events.prepare_online_event(store, video.name)
                with store.begin_write():
                    status_events.add_status_event(store, status_event, self._mark_pending)
                    store.streams.remove_outage(camera.name)
                return [status_event.event]
        return []

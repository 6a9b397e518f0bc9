"""A history of synthetic events, written without scoring any video."""

import os
from datetime import datetime

import numpy as np
from PIL import Image

from tests.pipeline.watch_support import FakeClock
from vadflow.core.events import RULE_DETAIL, Event
from vadflow.core.tracks import Offset, Timeline, Track
from vadflow.events.media import EventMedia
from vadflow.notifications.batches import combine_messages
from vadflow.notifications.composer import MessageComposer
from vadflow.notifications.options import NotificationOptions
from vadflow.notifications.outbox import Outbox
from vadflow.notifications.planner import MessagePlanner
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.records import (
    RULE_QUERY,
    STATUS_QUERY,
    Candidate,
    EventDescriptor,
    ScoreTracks,
    ScoringInfo,
    SourceFile,
    VideoPosition,
    VideoRecord,
)
from vadflow.video.index import SamplingPhase
from vadflow.video.metadata import VideoMetadata

START_TIME = datetime(2027, 1, 12, 12).timestamp()
APP_URL = "https://home.example/cams/"
VIDEO_SECONDS = 10
FRAME_SIZE, SNAPSHOT_SIZE = (1280, 720), (640, 360)
HOUR, DAY = 3600, 24 * 3600
TARGET_KEY = "target"


class History:
    """Adds events as a watch would, and plans and composes their messages on a fake clock."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.store, self.clock = EventStore(directory), FakeClock(START_TIME)
        self.planner, self._video_count = None, 0
        self.store.metadata.set_value(MetadataKey.APP_URL, APP_URL)
        self.store.metadata.set_scoring_info(ScoringInfo("", [""], "encoder", {}, ""))

    def add_event(self, camera="gate", age=0, file_age=None, clock_error=0, **fields):
        """Add a video that ended `age` seconds ago, with a pending event.

        Its file is `file_age` seconds old, by default `age`. A `clock_error` of None means that the
        camera has no clock.
        """
        start_time = self.clock.now - age - VIDEO_SECONDS
        time = ""
        if clock_error is not None:
            time = datetime.fromtimestamp(start_time + clock_error).isoformat(timespec="seconds")
        file_time = self.clock.now - (age if file_age is None else file_age)
        with self.store.begin_write():
            name = self._add_video(camera, time, file_time, start_time)
            return self.add_video_event(name, camera, time=time, **fields)

    def add_video_event(self, video, camera="gate", rule="", is_pending=True, **fields):
        values = {"label": rule or "anomaly", "start": 0, "end": 4, "score": 0.8} | fields
        event_id = f"e{self._video_count}-{os.urandom(4).hex()}"
        details = {RULE_DETAIL: rule} if rule else {}
        event = Event(
            video,
            peak=1,
            frame=1,
            rows=(0, 1),
            camera=camera,
            details=details,
            id=event_id,
            **values,
        )
        query = RULE_QUERY if rule else STATUS_QUERY if event.label.startswith("camera ") else ""
        descriptor = EventDescriptor(camera, "encoder", np.zeros(0), {}, (0, 0, 1, 1))
        with self.store.begin_write():
            self.store.events.add_candidate(
                Candidate(event, 0.5, descriptor, query), event.score, True
            )
            self.store.events.set_pending(event.id, is_pending)
        return event

    def save_snapshot(self, event, color="gray"):
        path = EventMedia.from_event_id(self.store.output_directory, event.id, (0, 1)).snapshot_path
        path.parent.mkdir(exist_ok=True)
        Image.new("RGB", SNAPSHOT_SIZE, color).save(path)

    def start_planner(self, cooldown=0, digest=None):
        """Start a watch, or restart it."""
        options = NotificationOptions(notify="json://127.0.0.1:1", digest=digest, cooldown=cooldown)
        self.planner = MessagePlanner(self.store, options, [TARGET_KEY], self.clock)

    def finish_poll(self):
        """End a poll that leaves no file waiting, and return the messages that it delivers."""
        self.planner.plan_messages()
        self.planner.report_caught_up()
        return self.deliver_messages()

    def run_once(self, **options):
        self.start_planner(**options)
        self.planner.plan_final_messages()
        return self.deliver_messages()

    def deliver_messages(self):
        self.planner.plan_messages()
        queue = self.store.notifications.get_messages(TARGET_KEY)
        self.store.notifications.delete_messages(queue)
        composer = MessageComposer(self.store, self.clock)
        batches = combine_messages(queue, self.clock.now)
        return list(filter(None, (composer.compose_message(item.message) for item in batches)))

    def create_outbox(self, *urls, cameras=None, **options):
        options = NotificationOptions(notify=urls, **{"cooldown": 0} | options)
        return Outbox(self.store, options, self.clock, cameras)

    def run_outbox_once(self, *urls, **options):
        with self.create_outbox(*urls, **options) as outbox:
            return outbox.finish_deliveries()

    def _add_video(self, camera, time, file_time, offset_seconds):
        self._video_count += 1
        name, content_hash = f"{self._video_count}.mp4", f"{self._video_count:x}".ljust(64, "f")
        signature = f"1:{int(file_time * 1e9)}:{int(self.clock.now * 1e9)}"
        source = SourceFile(
            name, name, signature, [content_hash], "", None, (), SamplingPhase(), 0, ""
        )
        width, height = FRAME_SIZE
        metadata = VideoMetadata(
            VIDEO_SECONDS, [], camera=camera, start_time=time, width=width, height=height
        )
        track = Track(Timeline(np.array([0, 10]), np.array([0.0, VIDEO_SECONDS])), np.zeros(1))
        record = VideoRecord(name, source, metadata, {"": 0.5}, {})
        self.store.videos.add_or_replace_video(record, ScoreTracks(track, track), np.zeros((1, 2)))
        offset, length = Offset(offset_seconds, 0, 0), Offset(VIDEO_SECONDS, 10, 1)
        self.store.recordings.set_position(name, VideoPosition(camera, offset, length), metadata)
        return name


def list_kinds(messages):
    return [message.fields["kind"] for message in messages]


def list_event_ids(message):
    return [event["id"] for event in message.fields["events"]]

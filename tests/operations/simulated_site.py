"""A live watch's output directory with synthetic rows and files, on a fake clock."""

import hashlib
import os
from datetime import UTC, datetime

import numpy as np

from tests.support import make_track
from vadflow.core.events import Event
from vadflow.core.tracks import Offset
from vadflow.events.ids import assign_default_id
from vadflow.events.score_curve import compute_score_curves
from vadflow.extraction.recipe import Recipe
from vadflow.operations.retention import Retention, RetentionPolicy
from vadflow.storage.files import get_stat_signature
from vadflow.store.event_store import EventStore
from vadflow.store.file_states import FileState, FileStatus
from vadflow.store.metadata import MetadataKey
from vadflow.store.records import (
    Candidate,
    EventDescriptor,
    ScoreTracks,
    ScoringInfo,
    SourceFile,
    VideoPosition,
    VideoRecord,
)
from vadflow.store.streams import StreamState
from vadflow.streams.segments import format_segment_path
from vadflow.video.index import SamplingPhase
from vadflow.video.metadata import VideoMetadata

START_TIME = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 24 * 3600
SEGMENT_BYTES = 100_000
SNIPPET_COUNT = 4
RECIPE = Recipe()


class SimulatedSite:
    """Each camera records one continuous recording, in segments of `segment_seconds`."""

    def __init__(self, directory, cameras=("gate",), segment_seconds=HOUR):
        self.directory, self.root = directory, directory / "segments"
        self.cameras, self.segment_seconds = cameras, segment_seconds
        self.now, self.store = START_TIME, EventStore(directory)
        self._offsets = dict.fromkeys(cameras, Offset(0, 0, 0))
        self.content = None  # If it is set, all later segments have the same content hash.
        self.root.mkdir(parents=True)
        scoring = ScoringInfo("Unusual", [""], "clip", {"embedding": RECIPE}, "fingerprint")
        with self.store.begin_write():
            self.store.metadata.set_scoring_info(scoring)
            self.store.metadata.set_value(MetadataKey.WATCHED_DIRECTORY, str(self.root))
            self.store.streams.replace_states(
                StreamState(camera, True, "", self.now) for camera in cameras
            )
        self.restart_watch()

    def restart_watch(self, **policy):
        self.retention = Retention(self.store, RetentionPolicy(**policy))
        self.apply_retention(0)

    def apply_retention(self, seconds_later=HOUR):
        """Advance the clock in hourly steps, as a running watch would see it."""
        end = self.now + seconds_later
        with self.store.reuse_connection():
            while True:
                self.now = min(self.now + HOUR, end)
                while self.retention.apply(self.now):
                    pass
                if self.now >= end:
                    return

    def record_segments(self, count, is_scored=True):
        """Record `count` segments per camera, with retention running. Return their names."""
        names = []
        with self.store.reuse_connection():
            for _ in range(count):
                names += [self.write_segment(camera, is_scored) for camera in self.cameras]
                self.apply_retention(self.segment_seconds)
        return names

    def write_segment(self, camera, is_scored=True):
        start = datetime.fromtimestamp(self.now, UTC)
        path = format_segment_path(self.root / camera, start)
        write_file(path, self.now + self.segment_seconds, SEGMENT_BYTES)
        name = path.relative_to(self.root).as_posix()
        signature, end_time = get_stat_signature(path), self.now + self.segment_seconds
        file = FileState(*name.rsplit("/", 1), signature, end_time, FileStatus.SCORED)
        with self.store.begin_write():
            self.store.file_states.set_files([file if is_scored else file.mark_pending()])
            if is_scored:
                self._add_video(name, camera, start, signature)
        return name

    def add_event(self, video, start=1.0, end=2.0):
        """Store an event with a snapshot and a clip that are written now. Return its id."""
        metadata = self.store.videos.get_record(video).metadata
        event = Event(video, "unusual", start, end, 0.9, start, 0, (0, 1), camera=metadata.camera)
        event = assign_default_id(event)
        descriptor = EventDescriptor(event.camera, "clip", np.ones(4), {}, (0, 0, 1, 1))
        with self.store.begin_write():
            self.store.events.add_candidate(Candidate(event, 0.5, descriptor), 0.9, is_event=True)
            self.store.events.set_media_span(event.id, (start, end))
        for suffix in ".jpg", ".mp4":
            write_file(self.directory / "kept" / f"{event.id}{suffix}", self.now)
        return event.id

    def write_verdicts(self, *rows):
        text = "\n".join(["video,start,end,verdict", *rows, ""])
        (self.directory / "verdicts.csv").write_text(text)

    def list_segments(self):
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.rglob("*.mp4"))

    def list_media_ids(self):
        return {path.stem for path in (self.directory / "kept").glob("e*")}

    def _add_video(self, name, camera, start, signature):
        seconds, path = self.segment_seconds, str(self.root / name)
        content_hash = hashlib.sha256((self.content or name).encode()).hexdigest()
        source = SourceFile(
            *(path, f"segments/{name}", signature, [content_hash], content_hash[:24]),
            *(None, (), SamplingPhase(), SNIPPET_COUNT - 1, ""),
        )
        metadata = VideoMetadata(
            seconds, [], False, camera, start.isoformat(), path, content_hash, 64, 48, True
        )
        track = make_track(np.full(SNIPPET_COUNT, 0.1), fps=SNIPPET_COUNT / seconds)
        record = VideoRecord(name, source, metadata, {"": 0.5}, compute_score_curves(track, [""]))
        embeddings = np.ones((SNIPPET_COUNT, 512), np.int8)
        self.store.videos.add_or_replace_video(record, ScoreTracks(track, track), embeddings)
        length = Offset(seconds, SNIPPET_COUNT, SNIPPET_COUNT)
        position = VideoPosition(camera, self._offsets[camera], length)
        self.store.recordings.set_position(name, position, metadata)
        self.store.overview.update_stale_parts()
        self._offsets[camera] = position.end


def write_file(path, modification_time, size_bytes=1000):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size_bytes)
    os.utime(path, (modification_time, modification_time))
    return path

"""A watch's history that is written row by row, with no video files and no model."""

import hashlib
from datetime import datetime

import numpy as np

from tests.support import make_track
from vadflow.core.events import OBJECTS_DETAIL, RULE_DETAIL, Event
from vadflow.core.tracks import Offset
from vadflow.events.score_curve import compute_score_curves
from vadflow.pipeline.neighbors import link_videos
from vadflow.storage.files import MISSING_FILE_SIGNATURE
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.records import (
    RULE_QUERY,
    Candidate,
    EventDescriptor,
    ScoreTracks,
    ScoringInfo,
    SourceFile,
    VideoRecord,
)
from vadflow.video.index import SamplingPhase
from vadflow.video.metadata import VideoMetadata, add_camera_and_time

THRESHOLD = 0.5
SNIPPET_SECONDS = 10


class SyntheticHistory:
    """Each video has one frame per second. Its file does not exist."""

    def __init__(self, output_directory):
        output_directory.mkdir(exist_ok=True)
        self.directory = output_directory
        self.store = EventStore(output_directory)
        with self.store.begin_write():
            self.store.metadata.set_scoring_info(ScoringInfo("Synthetic", [""], "none", {}, "1"))
            self.store.metadata.set_value(MetadataKey.WATCHED_DIRECTORY, "recordings")

    def add_video(self, camera, start_time, seconds=600, content=""):
        """Store a video that starts at the ISO 8601 `start_time`, and return its name.

        Videos with the same nonempty `content` have the same content hash.
        """
        name = f"{camera}/{datetime.fromisoformat(start_time):%Y%m%d-%H%M%S}.mp4"
        content_hash = hashlib.sha256((content or name).encode()).hexdigest()
        source = SourceFile(
            path=str(self.directory / name),
            relative_path=name,
            stat_signature=MISSING_FILE_SIGNATURE,
            content_hashes=[content_hash],
            cache_key=content_hash,
            fallback_fps=None,
            mask_polygons=(),
            sampling_phase=SamplingPhase(),
            prefix_snippet_count=0,
            prefix_hash="",
        )
        metadata = VideoMetadata(
            seconds, [], camera=camera, start_time=start_time, content_hash=content_hash
        )
        snippet_count = seconds // SNIPPET_SECONDS
        track = make_track(np.linspace(0.1, 0.2, snippet_count), SNIPPET_SECONDS, fps=1)
        record = VideoRecord(
            name, source, metadata, {"": THRESHOLD}, compute_score_curves(track, [""])
        )
        with self.store.begin_write():
            embeddings = np.empty((0, 0), np.int8)
            self.store.videos.add_or_replace_video(record, ScoreTracks(track, track), embeddings)
            link_videos(self.store, [name], [Offset(seconds, seconds, snippet_count)])
            self.store.overview.update_stale_parts()
        return name

    def add_event(self, event_id, video, start, score=0.9, seconds=10, objects="", rule=""):
        """Store or update an event, or a near miss if `score` is below the threshold."""
        details = {OBJECTS_DETAIL: objects} | ({RULE_DETAIL: rule} if rule else {})
        rows = start // SNIPPET_SECONDS, (start + seconds) // SNIPPET_SECONDS
        event = Event(
            video,
            rule or "anomaly",
            start=start,
            end=start + seconds,
            score=score,
            peak=start + 1,
            frame=start + 1,
            rows=rows,
            details=details,
            id=event_id,
        )
        event = add_camera_and_time(event, self.store.videos.get_record(video).metadata)
        descriptor = EventDescriptor(event.camera, "", np.zeros(0), {}, (0, 0, 1, 1))
        candidate = Candidate(event, THRESHOLD, descriptor, RULE_QUERY if rule else "")
        with self.store.begin_write():
            self.store.events.add_candidate(candidate, score, is_event=score > THRESHOLD)
            self.store.metadata.increment_revision()

    def remove_event(self, event_id):
        with self.store.begin_write():
            self.store.events.replace_candidates([], [event_id])
            self.store.metadata.increment_revision()

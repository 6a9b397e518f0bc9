"""A stored video without frames, for an event about a camera that has delivered no video.

Every event belongs to a stored video. This one reads as a video whose file was deleted.
"""

import hashlib
import os
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Offset, Timeline, Track
from vadflow.events.score_curve import compute_score_curves
from vadflow.pipeline.neighbors import link_videos
from vadflow.pipeline.status_events import EVENT_SECONDS, EVENT_THRESHOLD
from vadflow.storage.files import MISSING_FILE_SIGNATURE
from vadflow.store.event_store import EventStore
from vadflow.store.records import ScoreTracks, SourceFile, VideoRecord
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.segments import TIME_FORMAT
from vadflow.video.index import SamplingPhase
from vadflow.video.metadata import VideoMetadata

PLACEHOLDER_LENGTH = Offset(EVENT_SECONDS, frames=1, snippets=1)


class PlaceholderVideo(NamedTuple):
    record: VideoRecord
    track: Track


def create_placeholder_video(
    store: EventStore, camera: LiveCamera, start_time: float
) -> PlaceholderVideo:
    """Return a video of `camera` at the POSIX time `start_time`. It is not stored yet."""
    start = datetime.fromtimestamp(round(start_time), UTC).astimezone(camera.timezone)
    path = camera.directory / f"no video {start:{TIME_FORMAT}}"
    name = f"{camera.directory.name}/{path.name}"
    content_hash = hashlib.sha256(name.encode()).hexdigest()
    source = SourceFile(
        path=str(path),
        relative_path=os.path.relpath(path, store.output_directory),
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
        EVENT_SECONDS,
        gaps=[],
        camera=camera.name,
        start_time=start.isoformat(),
        content_hash=content_hash,
    )
    scoring = store.metadata.get_scoring_info()
    queries = scoring.queries if scoring else [""]
    scores = np.zeros(1, np.float32)
    timeline = Timeline(np.zeros(2, np.int64), np.array([0, EVENT_SECONDS]))
    track = Track(timeline, scores, classes=dict.fromkeys(filter(None, queries), scores))
    thresholds = dict.fromkeys(queries, EVENT_THRESHOLD)
    curves = compute_score_curves(track, queries)
    return PlaceholderVideo(VideoRecord(name, source, metadata, thresholds, curves), track)


def add_placeholder_video(store: EventStore, video: PlaceholderVideo) -> None:
    record, track = video
    with store.begin_write():
        no_embeddings = np.empty((0, 0), np.int8)
        store.videos.add_or_replace_video(record, ScoreTracks(track, track), no_embeddings)
        link_videos(store, [record.name], [PLACEHOLDER_LENGTH])
        store.overview.update_stale_parts()

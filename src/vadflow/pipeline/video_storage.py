"""Writing the videos of a window to the store: their records, scores, samples and positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vadflow.core.tracks import Array, Track
from vadflow.events.score_curve import compute_score_curves
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow, split_track
from vadflow.feedback.background import sample_background
from vadflow.methods.object_observations import ObjectObservations
from vadflow.pipeline.neighbors import link_videos
from vadflow.pipeline.source_tracking import build_source_file_record
from vadflow.review.object_index import compute_search_objects
from vadflow.review.search_index import compute_search_embeddings
from vadflow.store.event_store import EventStore
from vadflow.store.records import BackgroundSample, ScoreTracks, VideoRecord


@dataclass(frozen=True)
class VideoRows:
    """What the store holds for one video. It is computed before the transaction starts."""

    video: ScoredVideo
    tracks: ScoreTracks
    record: VideoRecord | None = None  # None if only the scores of a stored video are updated.
    search_embeddings: Array | None = None
    background: Sequence[BackgroundSample] = ()
    search_objects: ObjectObservations | None = None


def build_video_rows(
    window: VideoWindow, adjusted_track: Track, output_directory: Path
) -> list[VideoRows]:
    """Return the rows of each video. `adjusted_track` covers the whole window."""
    rows = []
    window_footage = window.join_videos().load_footage()
    for video, track in zip(window.videos, split_track(adjusted_track, window.videos), strict=True):
        tracks = ScoreTracks(video.track, track)
        if video.is_stored:
            rows.append(VideoRows(video, tracks))
            continue
        footage = video.load_footage()
        source = build_source_file_record(video, footage, output_directory)
        curves = compute_score_curves(track, video.thresholds)
        record = VideoRecord(video.name, source, video.metadata, video.thresholds, curves)
        search_embeddings = compute_search_embeddings(footage.features, footage.timeline)
        background = sample_background(video, footage)
        start = window.offsets[video.name].snippets
        objects = compute_search_objects(window_footage, start, start + len(video.timeline))
        rows.append(VideoRows(video, tracks, record, search_embeddings, background, objects))
    return rows


def write_video_rows(store: EventStore, window_rows: Sequence[VideoRows]) -> None:
    """Store consecutive videos, and link them into their recording. Call it in a transaction."""
    for rows in window_rows:
        video = rows.video
        if rows.record is None or rows.search_embeddings is None:
            curves = compute_score_curves(rows.tracks.adjusted, video.thresholds)
            store.videos.update_scores(video.name, rows.tracks, video.thresholds, curves)
            continue
        store.videos.add_or_replace_video(rows.record, rows.tracks, rows.search_embeddings)
        if rows.search_objects:
            store.search_objects.add_objects(video.name, rows.search_objects)
    store.feedback.add_and_prune_background_samples(
        sample for rows in window_rows for sample in rows.background
    )
    videos = [rows.video for rows in window_rows]
    link_videos(
        store,
        [video.name for video in videos],
        [video.timeline.length for video in videos],
        unchanged={video.name for video in videos if video.is_stored},
    )
    store.overview.update_stale_parts()

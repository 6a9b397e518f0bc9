"""Filling a scan's staged store, with the event ids of the history that it will replace."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from vadflow.core.tracks import Track
from vadflow.events.scored_video import EncodedVideo, ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.feedback.loading import Feedback, load_feedback, save_feedback
from vadflow.feedback.ranking import MAX_NEAR_MISSES_PER_QUERY
from vadflow.pipeline.baseline import (
    Baseline,
)
from vadflow.pipeline.cameras import save_cameras
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.ingest import IngestPolicy, ingest_window
from vadflow.pipeline.scoring import RecordingChunk
from vadflow.pipeline.source_tracking import link_previous_version
from vadflow.pipeline.thresholds import compute_scene_thresholds
from vadflow.runtime.progress import create_progress_bar
from vadflow.store.event_store import EventStore


def build_windows(
    chunks: Sequence[RecordingChunk],
    tracks: Mapping[str, Track],
    baseline: Baseline,
    context: ScoringContext,
    store: EventStore,
) -> list[VideoWindow]:
    """Return a window per run of scored videos, which are linked to their versions in `store`."""
    scenes = {chunk.videos[0].scene for chunk in chunks}
    thresholds = compute_scene_thresholds(scenes, tracks.values(), baseline, context)
    sources = store.videos.get_sources()
    # A video's name depends on which directories a scan was given, so its path identifies it.
    names_by_path = {source.path: name for name, source in sources.items()}

    def build_scored_video(video: EncodedVideo) -> ScoredVideo:
        stored_name = names_by_path.get(str(video.path))
        if stored_name:
            video = link_previous_version(video, sources[stored_name])
        if stored_name and video.has_previous_version:
            video = replace(video, previous_events=store.events.get_video_events(stored_name))
        return video.add_scores(tracks[video.name], thresholds[video.scene], context.encoder_id)

    return [
        VideoWindow([build_scored_video(video) for video in videos])
        for chunk in chunks
        for is_scored, videos in groupby(chunk.videos, lambda video: video.name in tracks)
        if is_scored
    ]


def ingest_windows(
    store: EventStore, windows: Sequence[VideoWindow], baseline: Baseline, context: ScoringContext
) -> Feedback:
    """Fill an empty store, and return the feedback that was applied."""
    store.metadata.set_scoring_info(context.build_scoring_info())
    save_cameras(store, context.cameras)
    store.rules.set_configured_zones(context.cameras.settings)
    feedback = load_feedback(store, windows)
    save_feedback(store, feedback)
    videos = [video for window in windows for video in window.videos]
    policy = IngestPolicy(
        min_near_misses=math.ceil(MAX_NEAR_MISSES_PER_QUERY / len(windows)),
        reserved_ids={event.id for video in videos for event in video.previous_events},
        device=context.options.device,
        rules=context.rules,
    )
    normal_scenes = baseline.normal_scenes
    with create_progress_bar("Finding events", len(videos), " videos") as progress_bar:
        for window in windows:
            # The detector finds tampering within a recording, but not across a gap before it.
            video = window.videos[0]
            is_self_fitted = not (context.options.model or video.scene in normal_scenes)
            reports_tampering = (
                context.detects_tampering and is_self_fitted and bool(video.metadata.start_time)
            )
            ingest_window(
                store, window, feedback, replace(policy, report_tampering=reports_tampering)
            )
            progress_bar.update(len(window.videos))
    return feedback

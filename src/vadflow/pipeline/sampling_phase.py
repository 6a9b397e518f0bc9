"""Making each file's snippets continue those of the file before it.

Otherwise a cut would shift which frames are sampled, and so every later score. This happens before
encoding, when the cameras are not yet known, so files are grouped by their paths.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from vadflow.cameras.continuity import group_into_recordings
from vadflow.encoders.motion import FLOW_STEP_SECONDS
from vadflow.encoders.objects.sampler import DETECTION_INTERVAL_SECONDS
from vadflow.extraction.recipe import Recipe
from vadflow.pipeline.neighbors import iter_adjacent_earlier_videos
from vadflow.store.event_store import EventStore
from vadflow.training.feature_set import FeatureSet
from vadflow.video.index import PHASE_TOLERANCE_SECONDS, SamplingPhase, VideoIndex
from vadflow.video.layouts import infer_camera_name
from vadflow.video.metadata import VideoMetadata
from vadflow.video.source_files import split_stream_suffix

# Returns the phase that a history requires of the video with this name, path and metadata, if any.
type PhaseFinder = Callable[[str, Path, VideoMetadata], SamplingPhase | None]


def align_sampling_phases(
    videos: FeatureSet, sampling: Recipe, find_phase: PhaseFinder | None = None
) -> None:
    """Set the sampling phase in the index of each of `videos`, for the snippets of `sampling`."""
    indexes = videos.video_indexes
    paths = {entry.id: entry.path for entry in videos.dataset.videos if entry.path}
    metadata = {name: _describe_video(indexes[name], path) for name, path in paths.items()}
    for names in group_into_recordings(metadata):
        phase = SamplingPhase()
        for name in names:
            stored_phase = find_phase(name, paths[name], metadata[name]) if find_phase else None
            if stored_phase is not None:
                phase = stored_phase
            indexes[name] = replace(indexes[name], sampling_phase=phase)
            phase = _advance_phase(phase, metadata[name], indexes[name].frame_count, sampling)


def find_stored_phase(
    store: EventStore,
    cameras: Iterable[str],
    sampling: Recipe,
    name: str,
    path: Path,
    metadata: VideoMetadata,
) -> SamplingPhase | None:
    """Return the phase of the stored video `name`, or else one that continues a stored video."""
    source = store.videos.get_source(name)
    if source:
        return source.sampling_phase
    for camera in cameras:
        for record, position in iter_adjacent_earlier_videos(
            store, replace(metadata, camera=camera)
        ):
            if _compute_path_key(Path(record.source.path)) == _compute_path_key(path):
                phase, frame_count = record.source.sampling_phase, position.length.frames
                return _advance_phase(phase, record.metadata, frame_count, sampling)
    return None


def _advance_phase(
    phase: SamplingPhase, metadata: VideoMetadata, frame_count: int, sampling: Recipe
) -> SamplingPhase:
    """Return the phase at the end of a video that starts at `phase`. A gap resets it."""
    seconds = metadata.length + (-metadata.gaps[-1][1] if metadata.gaps else phase.seconds)
    step_seconds = sampling.seconds or FLOW_STEP_SECONDS
    period_seconds = step_seconds * math.ceil(DETECTION_INTERVAL_SECONDS / step_seconds)
    seconds %= period_seconds
    if min(seconds, period_seconds - seconds) < PHASE_TOLERANCE_SECONDS:
        seconds = 0
    frames = 0 if sampling.seconds else (phase.frames + frame_count) % int(sampling.stride)
    return SamplingPhase(round(seconds, 6), frames)


def _describe_video(index: VideoIndex, path: Path) -> VideoMetadata:
    timeline = index.build_timeline_by_frames(index.frame_count)
    return VideoMetadata.from_timeline(timeline, index.is_partial, index, _compute_path_key(path))


def _compute_path_key(path: Path) -> str:
    """Return the stated camera and stream, and the directory without its dates and numbers."""
    file_path, stream_number = split_stream_suffix(path)
    directories = [part for part in file_path.parent.parts if any(map(str.isalpha, part))]
    return ascii([infer_camera_name(file_path), stream_number, directories])

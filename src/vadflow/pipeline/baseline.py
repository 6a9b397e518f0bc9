"""The baseline: what a video is compared with, and what its thresholds are derived from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vadflow.core.errors import VadflowError
from vadflow.core.thresholds import Calibration
from vadflow.core.tracks import Track
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.scoring import RecordingChunk, score_chunks, split_into_chunks
from vadflow.training.feature_set import FeatureSet
from vadflow.training.model import ModelScorer


@dataclass(frozen=True)
class Baseline:
    """A fitted scorer, with the data that sets its thresholds.

    Attributes:
        normal_videos: The videos given with `--normal`, and `normal_tracks` their scores.
        calibrations: By query, from the normal videos or else from the model, if either has one.
    """

    scorer: ModelScorer
    normal_videos: FeatureSet
    normal_tracks: Mapping[str, Track]
    calibrations: Mapping[str, Calibration]

    @property
    def normal_scenes(self) -> set[str]:
        return {entry.scene for entry in self.normal_videos.dataset.videos}


def open_normal_videos(context: ScoringContext) -> FeatureSet:
    videos = context.open_videos(list(context.options.normal))
    _require_normal_videos(context, videos)
    return videos


def fit_normal_baseline(context: ScoringContext, normal_videos: FeatureSet) -> Baseline:
    """Fit `context.scorer` to `normal_videos`, which may be empty, and calibrate it on them."""
    feature_set, videos = context.encode_videos(normal_videos)
    chunks = split_into_chunks(videos, context.context_snippet_count)
    if chunks:
        context.scorer.fit_baseline(chunk.load_padded_input(context) for chunk in chunks)
    tracks, errors = score_chunks(chunks, context.scorer, context)
    feature_set.reject_videos(errors)
    _require_normal_videos(context, feature_set)

    calibrations = {}
    for query in context.queries:
        if tracks:
            calibrations[query] = context.model.compute_calibration(
                (scene, track.select_query(query)) for scene, track in _join_tracks(chunks, tracks)
            )
        elif context.model.card.calibration:
            calibrations[query] = context.model.card.calibration
    return Baseline(context.scorer, feature_set, tracks, calibrations)


def make_all_unreadable_error(kind: str, unreadable: Mapping[str, str]) -> VadflowError:
    """Return the error for a set of videos of which none could be decoded."""
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in unreadable.items())
    return VadflowError(f"No {kind} could be read:{reasons}")


def _join_tracks(
    chunks: Sequence[RecordingChunk], tracks: Mapping[str, Track]
) -> Iterator[tuple[str, Track]]:
    """Yield each chunk's scene and scores, so that an alarm across two files counts once."""
    for chunk in chunks:
        parts = [tracks[video.name] for video in chunk.videos if video.name in tracks]
        if parts:
            yield chunk.videos[0].scene, Track.concatenate(parts)


def _require_normal_videos(context: ScoringContext, videos: FeatureSet) -> None:
    if context.options.normal and not videos:
        raise make_all_unreadable_error("normal video", videos.unreadable)

"""The thresholds of scored videos, and the warnings that apply to them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from vadflow.core.errors import format_truncated_list
from vadflow.core.thresholds import CLEAR_EVENT_SCORE, DEFAULT_THRESHOLD_KEY
from vadflow.core.tracks import Track
from vadflow.events.adaptive_threshold import ADAPTIVE_THRESHOLD, PeakSample, estimate_threshold
from vadflow.events.calibration import UNCALIBRATED_WARNING, compute_fallback_threshold
from vadflow.pipeline.baseline import Baseline
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.scoring import RecordingChunk


class CameraThreshold(NamedTuple):
    """An adaptive threshold, and the summary line that states it."""

    value: float
    explanation: str


def uses_adaptive_threshold(context: ScoringContext) -> bool:
    """Return whether each camera's threshold is estimated from its own unverified footage."""
    return not (context.options.model or context.options.normal or any(context.queries))


def estimate_camera_threshold(
    camera: str, sample: PeakSample, context: ScoringContext
) -> CameraThreshold:
    default = context.model.card.metadata[DEFAULT_THRESHOLD_KEY]
    rate = _get_false_alarm_rate(context)
    value = estimate_threshold(sample, default, rate)
    # The line has no counts or durations, because a watch logs each distinct line.
    subject = f"the threshold of {camera} is {value:g}"
    target = f"the target of {rate:g} false alarm(s) per hour"
    if value >= CLEAR_EVENT_SCORE:
        explanation = f"{subject}, the maximum, because its footage exceeds {target} at lower ones"
    elif value > default:
        explanation = f"{subject}, because its footage exceeds {target} at {default:g}"
    elif value < default:
        explanation = f"{subject}, because its footage stays below {target} at {default:g}"
    elif sample.duration > ADAPTIVE_THRESHOLD.incident_seconds:
        explanation = f"{subject}, the default, because its footage is not clearly above {target}"
    else:
        explanation = (
            f"the threshold is {value:g} on a camera with up to an hour of footage, which is too "
            f"little to raise it for {target}"
        )
    return CameraThreshold(value, explanation)


def uses_pooled_threshold(baseline: Baseline, context: ScoringContext) -> bool:
    """Return whether the threshold must be derived from the scored videos themselves."""
    return not (baseline.calibrations or context.model.card.metadata.get(DEFAULT_THRESHOLD_KEY))


def compute_scene_thresholds(
    scenes: Iterable[str], tracks: Collection[Track], baseline: Baseline, context: ScoringContext
) -> dict[str, dict[str, float]]:
    """Return the thresholds by scene and query. An uncalibrated model's come from `tracks`.

    If thresholds are adaptive, these are only the defaults.
    """
    queries = context.queries
    if baseline.calibrations:
        rate = _get_false_alarm_rate(context)
        return {
            scene: {
                query: baseline.calibrations[query].get_threshold(rate, scene) for query in queries
            }
            for scene in scenes
        }
    if uses_pooled_threshold(baseline, context):
        thresholds = {
            query: compute_fallback_threshold(track.select_query(query) for track in tracks)
            for query in queries
        }
    else:
        thresholds = dict.fromkeys(queries, context.model.card.metadata[DEFAULT_THRESHOLD_KEY])
    return dict.fromkeys(scenes, thresholds)


def list_threshold_warnings(
    chunks: Sequence[RecordingChunk], baseline: Baseline, context: ScoringContext
) -> list[str]:
    """Return the reasons why the thresholds of `chunks` may not give the requested alarm rate."""
    warnings = []
    for calibration in baseline.calibrations.values():
        warnings += calibration.get_insufficient_data_warnings(_get_false_alarm_rate(context))
    has_target_rate = baseline.calibrations or uses_adaptive_threshold(context)
    if context.options.false_alarms_per_hour and not has_target_rate:
        warnings.append("--false-alarms-per-hour has no effect without --normal")
    if uses_pooled_threshold(baseline, context):
        warnings.append(UNCALIBRATED_WARNING)
    if context.options.model and not baseline.normal_tracks:
        warnings += _list_domain_shift_warnings(chunks, baseline, context)
    return list(dict.fromkeys(warnings))


def _get_false_alarm_rate(context: ScoringContext) -> float:
    return context.options.false_alarms_per_hour or context.model.card.false_alarms_per_hour


def _list_domain_shift_warnings(
    chunks: Sequence[RecordingChunk], baseline: Baseline, context: ScoringContext
) -> list[str]:
    """Return the ways in which `chunks` differ from what the model's threshold was set on."""
    warnings = []
    if context.trained_preset != context.model.card.recipe.preset:
        warnings.append(f"the threshold was set for the {context.trained_preset} preset")
    if any(video.index.mask_polygons for chunk in chunks for video in chunk.videos):
        warnings.append("ignored areas change the frames, so add --normal to reset the threshold")
    names = [
        chunk.videos[0].name
        for chunk in chunks
        if baseline.scorer.lacks_baseline(chunk.load_padded_input(context))
    ]
    if names:
        warnings.append(
            f"the model has no baseline for the camera in {format_truncated_list(names)}, "
            "so add --normal"
        )
    return warnings

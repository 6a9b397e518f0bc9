"""`vadflow scan`: find the events in a set of videos, and replace the history with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vadflow.core.errors import VadflowError, format_truncated_list, logger
from vadflow.core.events import Event
from vadflow.core.names import REPORT_FILENAME
from vadflow.core.tracks import Track
from vadflow.encoders.settings import DEFAULT_DETECTOR, Preset
from vadflow.feedback.loading import load_feedback, save_feedback
from vadflow.pipeline import summary
from vadflow.pipeline.activity import ActivityRecorder
from vadflow.pipeline.baseline import (
    Baseline,
    fit_normal_baseline,
    make_all_unreadable_error,
    open_normal_videos,
)
from vadflow.pipeline.cameras import load_cameras
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.locking import hold_scan_lock
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.outputs import validate_output_directory, write_outputs
from vadflow.pipeline.scan_ingest import build_windows, ingest_windows
from vadflow.pipeline.scan_thresholds import ScanPeaks
from vadflow.pipeline.scoring import RecordingChunk, score_chunks, split_into_chunks
from vadflow.pipeline.thresholds import list_threshold_warnings
from vadflow.report.atomic_output import stage_output_files
from vadflow.review.evidence import preserve_real_events
from vadflow.storage.cache import hold_cache_lease
from vadflow.storage.files import StrPath, to_absolute_paths
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.training.feature_set import FeatureSet, VideoPaths
from vadflow.video.index import SamplingPhase, VideoIndex


@dataclass(frozen=True)
class ScanResult:
    """What `scan` found.

    Attributes:
        events: The events, by descending score.
        closest: The highest peaks below the threshold.
        scores: Each video's scores, with feedback applied.
        cameras: Each video's camera name.
        unreadable: The error of each file that may hold video but was not scanned.
        passed_over: The reason for each file that was skipped because it holds no video.
        account: The summary, as sentences.
        report: The path of report.html.
    """

    events: list[Event]
    closest: list[Event]
    scores: dict[str, Track]
    cameras: dict[str, str]
    unreadable: dict[str, str]
    passed_over: dict[str, str]
    account: list[str]
    report: Path


@hold_cache_lease()
def scan(
    videos: VideoPaths,
    out: StrPath,
    *,
    model: StrPath | None = None,
    find: str | Sequence[str] = (),
    like: StrPath | Iterable[StrPath] = (),
    normal: VideoPaths | None = None,
    cameras: StrPath | None = None,
    scene: str = "",
    false_alarms_per_hour: float | None = None,
    preset: Preset | None = None,
    detector: StrPath | None = DEFAULT_DETECTOR,
    fps: float | None = None,
    device: str = "auto",
    trust: Sequence[str] = (),
) -> ScanResult:
    """Score videos, and write events.csv, scores.parquet, report.html and the history to `out`.

    By default, it detects what is unusual for each camera.

    Args:
        videos: Video files or directories.
        out: The output directory.
        model: A trained model file to score with.
        find: Text prompts to search for.
        like: Example images to search for.
        normal: Videos in which nothing happens, to set the baseline and the threshold.
        cameras: A YAML file that names cameras, and their ignored areas, zones and rules.
        scene: A scene that `model` knows, or a description of what is normal.
        false_alarms_per_hour: The rate that the threshold aims at.
        preset: `fast` trades some accuracy for speed.
        detector: A transformers object detector's hub repository or directory, or None for none.
        fps: The frame rate of raw streams and image sequences.
        device: `auto`, `cpu`, `cuda` or `mps`.
        trust: The user modules that `model` may import.
    """
    options = ScanOptions(
        model=model,
        find=find,
        like=to_absolute_paths(like),
        normal=to_absolute_paths(normal),
        cameras=cameras,
        scene=scene,
        false_alarms_per_hour=false_alarms_per_hour,
        preset=preset,
        detector=detector,
        fps=fps,
        device=device,
        trust=trust,
    )
    paths = to_absolute_paths(videos)
    if not paths:
        raise VadflowError("Give at least one video or directory.")
    context = ScoringContext(options, Path(out))
    validate_output_directory(Path(out))
    store = EventStore(Path(out))
    with hold_scan_lock(store):
        # What the new verdicts refer to must be saved while their videos are still stored.
        save_feedback(store, load_feedback(store, device=options.device))
        preserve_real_events(store)
        load_cameras(store, context.cameras)
        return _run_scan(paths, store, context)


def _run_scan(paths: list[Path], store: EventStore, context: ScoringContext) -> ScanResult:
    # A file keeps its phase, and so its cached features, after the recorder deletes earlier ones.
    phases = {source.path: source.sampling_phase for source in store.videos.get_sources().values()}
    videos = context.open_videos(paths, find_phase=lambda _name, path, _: phases.get(str(path)))
    normal_videos = open_normal_videos(context)
    normal_videos, overlap_warnings = _exclude_scanned_videos(normal_videos, videos)
    context.log_runtime_estimate(videos, normal_videos)
    videos, encoded_videos = context.encode_videos(videos)
    baseline = fit_normal_baseline(context, normal_videos)
    chunks = split_into_chunks(encoded_videos, context.context_snippet_count)
    activity = ActivityRecorder(context)
    chunks = activity.record_chunks(chunks)
    notes = (
        []
        if context.options.model
        else _fit_cameras_without_normal_videos(baseline, chunks, context)
    )

    tracks, errors = score_chunks(chunks, baseline.scorer, context)
    videos.reject_videos(errors)
    unreadable = summary.merge_scanned_and_normal_by_name(
        videos.unreadable, normal_videos.unreadable
    )
    if not tracks:
        raise make_all_unreadable_error("video", unreadable)
    notes += list_threshold_warnings(chunks, baseline, context)
    for note in notes:
        logger.info("Note: %s.", note)

    cameras = {
        video.name: video.metadata.camera for video in encoded_videos if video.name in tracks
    }
    summary_lines = [
        *summary.summarize_totals(tracks, len(set(cameras.values())), baseline),
        *summary.list_video_warnings(videos, tracks, baseline),
        *overlap_warnings,
        *summary.list_unused_setting_warnings(context, videos, normal_videos),
        *summary.list_view_change_warnings(context, videos),
    ]
    with (
        stage_output_files(store.output_directory) as staging_directory,
        store.stage_replacement(staging_directory) as staged_store,
    ):
        peaks = ScanPeaks(build_windows(chunks, tracks, baseline, context, store), context)
        windows, threshold_lines = peaks.apply_thresholds(staged_store)
        feedback = ingest_windows(staged_store, windows, baseline, context)
        peaks.save_peaks(staged_store)
        activity.save_logs(staged_store.activity_logs)
        for error in feedback.errors:
            logger.warning("Ignored: %s", error)
        summary_lines += threshold_lines + summary.summarize_feedback(feedback)
        staged_store.metadata.set_value(MetadataKey.NOTES, notes + summary_lines)
        staged_store.metadata.set_value(MetadataKey.UNREADABLE, unreadable)
        review, scores = write_outputs(staged_store, staging_directory)
    preserve_real_events(store)
    return ScanResult(
        events=review.ranking.events,
        closest=review.ranking.near_misses,
        scores=scores,
        cameras=cameras,
        unreadable=unreadable,
        passed_over=summary.merge_scanned_and_normal_by_name(
            videos.passed_over, normal_videos.passed_over
        ),
        account=[f"{line[0].upper()}{line[1:]}." for line in summary_lines],
        report=store.output_directory / REPORT_FILENAME,
    )


def _exclude_scanned_videos(
    normal_videos: FeatureSet, videos: FeatureSet
) -> tuple[FeatureSet, list[str]]:
    """Remove scanned videos from the normal ones, unless none would remain. Also return warnings.

    A video that calibrates its own threshold can exceed it only if the threshold is capped.
    """

    def get_key(index: VideoIndex) -> str:
        return replace(index, sampling_phase=SamplingPhase()).cache_key

    scanned_keys = set(map(get_key, videos.video_indexes.values()))
    remaining = [
        entry
        for entry in normal_videos.dataset.videos
        if get_key(normal_videos.video_indexes[entry.id]) not in scanned_keys
    ]
    overlap = sorted(set(normal_videos) - {entry.id for entry in remaining})
    if not overlap:
        return normal_videos, []
    names = format_truncated_list(overlap)
    if not remaining:
        return normal_videos, [
            f"given as normal footage too, so at most a clear event is raised there: {names}"
        ]
    warning = f"left out of the normal footage, because it is scanned: {names}"
    return normal_videos.select_videos(remaining), [warning]


def _fit_cameras_without_normal_videos(
    baseline: Baseline, chunks: Sequence[RecordingChunk], context: ScoringContext
) -> list[str]:
    """Fit each camera that has no normal videos to its scanned ones. Return warnings."""
    normal_scenes = baseline.normal_scenes
    chunks = [chunk for chunk in chunks if chunk.videos[0].scene not in normal_scenes]
    footage = (chunk.load_padded_input(context) for chunk in chunks)
    baseline.scorer.fit_baseline(footage, is_verified_normal=False)
    if not (chunks and normal_scenes):
        return []
    names = format_truncated_list(sorted({chunk.videos[0].metadata.camera for chunk in chunks}))
    return [f"no normal footage shows {names}, so each is its own baseline"]

"""Extracting each verdict's interval as a dataset clip, so that its label covers nothing else."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from vadflow.cli.starter.labeled_videos import Interval, LabeledVideo
from vadflow.core.errors import VadflowError, format_truncated_list, logger
from vadflow.core.names import NORMAL_LABEL, strip_video_suffix
from vadflow.review.clip_sources import ClipOrigin
from vadflow.storage.files import hash_file, hash_values
from vadflow.video.clips import FrameRange, write_clips

CLIPS_DIRECTORY = "clips"
MAX_STEM_LENGTH = 40


@dataclass(frozen=True)
class DatasetClip:
    """A labeled interval of `source`, stored at `relative_path` in the project directory.

    `frame_range` is the frames to extract, or None if an earlier run has written the file.
    """

    relative_path: str
    label: str
    source: LabeledVideo
    frame_range: FrameRange | None

    @property
    def table_row(self) -> dict[str, str]:
        """The clip's row in videos.csv, without its split."""
        return {
            "video": self.relative_path,
            "label": self.label,
            "scene": self.source.scene,
            "group": _format_group_name(self.source),
        }


def plan_dataset_clips(project_directory: Path, videos: list[LabeledVideo]) -> list[DatasetClip]:
    """Return one clip for each labeled interval whose frames still exist. Nothing is written."""
    clips = []
    missing_intervals = []
    saved_clip_count = 0
    for video in videos:
        labels_by_interval: dict[Interval, list[str]] = {}
        for interval, label in video.iter_labeled_intervals():
            labels_by_interval.setdefault(interval, []).append(label)
        for (start, end), labels in sorted(labels_by_interval.items()):
            relative_path = _format_clip_path(video, start, end)
            frame_range = None
            if not (project_directory / relative_path).exists():
                clip_source = video.find_clip_source(start, end)
                if not clip_source:
                    missing_intervals.append(f"{video.name} at {start:g} s")
                    continue
                frame_range = clip_source.frame_range
                if clip_source.origin is not ClipOrigin.SCANNED_FILES:
                    saved_clip_count += 1
            clips.append(DatasetClip(relative_path, "|".join(labels), video, frame_range))
    if missing_intervals:
        logger.warning(
            "Skipped %d interval(s) whose frames are missing: %s",
            len(missing_intervals),
            format_truncated_list(missing_intervals),
        )
    if saved_clip_count:
        logger.info(
            "For %d interval(s) the source video is missing, so a saved clip is used.",
            saved_clip_count,
        )
    if not clips:
        raise VadflowError(
            "No verdict has footage. Check that the videos have not moved since the scan, and that "
            "the verdict file is still in the scan's output directory."
        )
    return clips


def write_dataset_clips(project_directory: Path, clips: list[DatasetClip]) -> None:
    """Write the clips that do not exist yet. If any fails, keep the others and raise."""
    (project_directory / CLIPS_DIRECTORY).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".vadflow-", dir=project_directory) as temp_directory:
        clips_by_temp_path = {
            Path(temp_directory, Path(clip.relative_path).name): clip
            for clip in clips
            if clip.frame_range
        }
        errors = write_clips(
            [
                (clip.frame_range, temp_path)
                for temp_path, clip in clips_by_temp_path.items()
                if clip.frame_range
            ]
        )
        for temp_path, clip in clips_by_temp_path.items():
            if temp_path not in errors:
                temp_path.rename(project_directory / clip.relative_path)
    if errors:
        temp_path, reason = next(iter(errors.items()))
        raise VadflowError(
            f"Cannot extract a clip from {clips_by_temp_path[temp_path].source.path}: {reason}. "
            "Repair the video or delete its verdicts, and run this again."
        )


def reconcile_rows_with_clips(
    project_directory: Path, rows: list[dict[str, str]], clips: list[DatasetClip]
) -> list[dict[str, str]]:
    """Return the `rows` of full-length videos, made consistent with `clips`.

    A clip's source video, or a copy of it, joins the clip's group so that both get the same split.
    Its row is dropped if it is labeled normal but one of its clips is abnormal.
    """
    sources_by_path = {clip.source.path.resolve(): clip.source for clip in clips}
    sources_by_hash = {clip.source.content_hash: clip.source for clip in clips}
    source_sizes = {path.stat().st_size for path in sources_by_path if path.is_file()}
    abnormal_hashes = {clip.source.content_hash for clip in clips if clip.label != NORMAL_LABEL}
    reconciled_rows = []
    mislabeled_names = []
    for row in rows:
        path = (project_directory / row["video"]).resolve()
        source = sources_by_path.get(path)
        # Comparing sizes first avoids hashing every video.
        if not source and path.is_file() and path.stat().st_size in source_sizes:
            source = sources_by_hash.get(hash_file(path))
        if not source:
            reconciled_rows.append(dict(row))
        elif source.content_hash in abnormal_hashes and row["label"] == NORMAL_LABEL:
            mislabeled_names.append(row["video"])
        else:
            reconciled_rows.append(row | {"group": _format_group_name(source)})
    if mislabeled_names:
        logger.warning(
            "Not listed as normal, because an interval is marked real: %s",
            format_truncated_list(mislabeled_names),
        )
    return reconciled_rows


def _format_clip_path(video: LabeledVideo, start: float, end: float) -> str:
    """Return a unique, deterministic path for the clip, relative to the project directory."""
    stem = re.sub(r"[^\w-]+", "_", strip_video_suffix(video.name))[-MAX_STEM_LENGTH:].lstrip("_-")
    clip_hash = hash_values(video.content_hash, video.name, start, end)[:8]
    return f"{CLIPS_DIRECTORY}/{stem}_{start:.0f}-{end:.0f}s_{clip_hash}.mp4"


def _format_group_name(video: LabeledVideo) -> str:
    return f"source-{video.content_hash[:12]}"

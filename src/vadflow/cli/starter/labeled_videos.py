"""Loading the paths passed to `--verdicts` as videos with labeled time intervals."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vadflow.core.errors import VadflowError, format_truncated_list, logger
from vadflow.core.names import (
    ANOMALY_LABEL,
    HISTORY_FILENAME,
    NORMAL_LABEL,
    SCORES_FILENAME,
    VERDICTS_FILENAME,
    normalize_label,
)
from vadflow.feedback.verdicts import Verdict, read_verdicts
from vadflow.review.clip_sources import ClipSource, ClipSourceFinder
from vadflow.review.state import require_scoring_info
from vadflow.review.verdict_videos import locate_latest_verdicts
from vadflow.store.event_store import EventStore
from vadflow.video.clips import FrameRange
from vadflow.video.index import VideoIndex
from vadflow.video.indexer import index_videos
from vadflow.video.source_files import split_stream_suffix

# (start, end), in seconds.
Interval = tuple[float, float]


@dataclass
class LabeledVideo:
    """A video that has verdicts.

    `find_clip_source(start, end)` returns the frames of an interval in seconds, or None if they
    no longer exist.
    """

    name: str
    path: Path
    content_hash: str
    scene: str
    find_clip_source: Callable[[float, float], ClipSource | None]
    labels_by_interval: dict[Interval, list[str]] = field(default_factory=dict)

    def iter_labeled_intervals(self) -> Iterator[tuple[Interval, str]]:
        """Yield (interval, label) pairs.

        Overlapping intervals of one label are merged, and abnormal intervals are subtracted from
        normal ones.
        """
        intervals_by_label: dict[str, list[Interval]] = {}
        abnormal_intervals = []
        for interval, labels in sorted(self.labels_by_interval.items()):
            for label in labels:
                intervals_by_label.setdefault(label, []).append(interval)
            if labels != [NORMAL_LABEL]:
                abnormal_intervals.append(interval)
        for label, intervals in sorted(intervals_by_label.items()):
            excluded_intervals = abnormal_intervals if label == NORMAL_LABEL else []
            for interval in _merge_overlapping_intervals(intervals):
                for remainder in _subtract_intervals(interval, excluded_intervals):
                    yield remainder, label


def load_labeled_videos(verdict_paths: Sequence[Path]) -> list[LabeledVideo]:
    """Return the videos that `verdict_paths`, verdict files or output directories, refer to.

    Videos are identified by content. Of two verdicts on the same interval, the later one applies.
    """
    videos: dict[object, LabeledVideo] = {}
    for path in verdict_paths:
        verdicts_path = path / VERDICTS_FILENAME if path.is_dir() else path
        unresolved_names = []
        for verdict, video in _read_verdicts_with_videos(verdicts_path):
            if verdict.scope and not verdict.is_true_positive:
                continue  # A wrong match for one search or rule may be abnormal in another way.
            if video is None:
                unresolved_names.append(verdict.video)
                continue
            _, stream = split_stream_suffix(Path(video.name))
            video = videos.setdefault((video.content_hash, stream), video)
            interval = (round(verdict.start, 3), round(verdict.end, 3))
            video.labels_by_interval[interval] = _parse_labels(verdicts_path, verdict)
        if unresolved_names:
            logger.warning(
                "Skipped %d of the verdicts in %s, whose videos are unknown or replaced: %s",
                len(unresolved_names),
                verdicts_path,
                format_truncated_list(sorted(set(unresolved_names))),
            )
    return list(videos.values())


def _read_verdicts_with_videos(
    verdicts_path: Path,
) -> Iterator[tuple[Verdict, LabeledVideo | None]]:
    """Read a verdict file, and pair each verdict with its video, or None if that is unknown."""
    verdicts = read_verdicts(verdicts_path)
    if not verdicts:
        raise VadflowError(
            f"There are no verdicts in {verdicts_path}. Pass --verdicts an output directory in "
            f"which you have marked events with `vadflow review`, or its {VERDICTS_FILENAME}."
        )
    directory = verdicts_path.parent
    if any((directory / name).exists() for name in (HISTORY_FILENAME, SCORES_FILENAME)):
        return _find_verdict_videos_in_event_store(directory, verdicts)
    return _find_verdict_videos_by_relative_path(directory, verdicts)


def _find_verdict_videos_in_event_store(
    output_directory: Path, verdicts: list[Verdict]
) -> Iterator[tuple[Verdict, LabeledVideo | None]]:
    store = EventStore(output_directory.absolute())
    require_scoring_info(store)
    evidence = store.evidence.list_evidence()
    finder = ClipSourceFinder(store, evidence)
    for located in locate_latest_verdicts(store, verdicts, evidence):
        verdict, metadata = located.verdict, located.metadata
        if metadata is None:
            yield verdict, None
            continue
        # An automatically numbered camera may get a different number in the next scan.
        is_numbered_camera = re.fullmatch(r"camera \d+", metadata.camera)
        video = LabeledVideo(
            name=verdict.video,
            path=Path(metadata.path),
            content_hash=metadata.content_hash,
            scene="" if is_numbered_camera else metadata.camera,
            find_clip_source=partial(finder.find_clip_source, verdict.video, metadata.content_hash),
        )
        yield verdict, video


def _find_verdict_videos_by_relative_path(
    directory: Path, verdicts: list[Verdict]
) -> Iterator[tuple[Verdict, LabeledVideo | None]]:
    paths = [directory / verdict.video.replace("\\", "/") for verdict in verdicts]
    indexes, _ = index_videos(paths)
    for verdict, path in zip(verdicts, paths, strict=True):
        index = indexes.get(path)
        if not (index and index.content_hash.startswith(verdict.hash_prefix)):
            yield verdict, None
            continue
        video = LabeledVideo(
            name=path.name,
            path=index.path,
            content_hash=index.content_hash,
            scene="",
            find_clip_source=partial(_find_clip_source_in_video, index),
        )
        yield verdict, video


def _find_clip_source_in_video(index: VideoIndex, start: float, end: float) -> ClipSource | None:
    frame_range = FrameRange.from_seconds(index, start, end)
    return ClipSource(frame_range) if frame_range else None


def _parse_labels(verdicts_path: Path, verdict: Verdict) -> list[str]:
    """Return the training labels of the verdict's interval.

    A false positive is normal, although its label may name its cause, such as "cat".
    """
    if not verdict.is_true_positive:
        return [NORMAL_LABEL]
    labels = [label for label in map(normalize_label, verdict.label.split("|")) if label]
    if NORMAL_LABEL in labels:
        raise VadflowError(
            f"{verdicts_path} marks {verdict.video} at {verdict.start:g} s as real, but labels it "
            "normal. Change the label or the verdict."
        )
    return labels or [ANOMALY_LABEL]


def _merge_overlapping_intervals(intervals: list[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start < merged[-1][1]:
            previous_start, previous_end = merged[-1]
            merged[-1] = (previous_start, max(end, previous_end))
        else:
            merged.append((start, end))
    return merged


def _subtract_intervals(
    interval: Interval, excluded_intervals: list[Interval]
) -> Iterator[Interval]:
    """Yield the non-empty parts of `interval` outside the sorted `excluded_intervals`."""
    start, end = interval
    for excluded_start, excluded_end in excluded_intervals:
        remainder_end = min(excluded_start, end)
        if start < remainder_end:
            yield start, remainder_end
        start = max(start, excluded_end)
    if start < end:
        yield start, end

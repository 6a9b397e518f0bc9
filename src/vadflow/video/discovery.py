"""Discovering the videos in a directory tree by name and by content."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from vadflow.core.names import (
    IMAGE_SUFFIXES,
    REPORT_FILES_DIRECTORY,
    VIDEO_SUFFIXES,
    get_lowercase_suffix,
    has_video_suffix,
)
from vadflow.storage.files import walk_visible_files
from vadflow.video.content_probe import select_videos_by_content
from vadflow.video.image_sequences import select_sequence_frames
from vadflow.video.layouts import SIDECAR_DIRECTORIES, SIDECAR_SUFFIXES
from vadflow.video.mp4_fragments import is_init_segment
from vadflow.video.substreams import RedundancyChecker

HIDDEN_REASON = "hidden"
INIT_SEGMENT_REASON = "initialization segments"
NOT_VIDEO_REASON = "not video"
STILL_IMAGE_REASON = "still pictures"
NON_VIDEO_SUFFIXES = SIDECAR_SUFFIXES | frozenset(
    ".aac .cfg .conf .crdownload .csv .db .db-journal .db-shm .db-wal .filepart .gpx .htm .html "
    ".ini .json .jsonl .lock .log .m3u8 .md .md5 .mp3 .mpd .nfo .nmea .npy .npz .parquet .part "
    ".partial .pdf .pid .sha256 .sqlite .sqlite-journal .sqlite-shm .sqlite-wal .sqlite3 .srt "
    ".temp .tmp .toml .txt .vtt .wav .xml .yaml .yml".split()
)
KNOWN_SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES | NON_VIDEO_SUFFIXES


@dataclass
class DiscoveryResult:
    """The videos in a directory tree, and the reason why each other path was not used.

    `skipped_files` contain no footage of their own. `unreadable_directories` might, but cannot be
    listed.
    """

    video_paths: list[Path] = field(default_factory=list)
    skipped_files: dict[Path, str] = field(default_factory=dict)
    unreadable_directories: dict[Path, str] = field(default_factory=dict)


def discover_videos(root: Path) -> DiscoveryResult:
    """Classify every file under `root`, as `classify_directory` does."""
    result = DiscoveryResult()

    def record_skipped_path(path: Path, error_message: str | None) -> None:
        if error_message:
            result.unreadable_directories[path] = error_message
        else:
            result.skipped_files[path] = HIDDEN_REASON

    names_by_directory: dict[Path, list[str]] = defaultdict(list)
    for path in walk_visible_files(root, record_skipped_path):
        names_by_directory[path.parent].append(path.name)
    # One batch fills the cache, so that worker processes are not started for each directory.
    select_videos_by_content(
        path
        for directory, names in names_by_directory.items()
        for path in _select_unknown_paths(directory, names)
    )
    for directory, names in names_by_directory.items():
        directory_result = classify_directory(directory, names, root=root)
        result.video_paths += directory_result.video_paths
        result.skipped_files |= directory_result.skipped_files
    result.video_paths.sort()
    return result


def classify_directory(
    directory: Path,
    file_names: Collection[str],
    selected_names: Collection[str] | None = None,
    root: Path | None = None,
) -> DiscoveryResult:
    """Classify the `selected_names`, by default all, of the `file_names` in `directory`.

    A file is a video if it has a video extension, or an unknown one and several frames. A directory
    of consecutively numbered images is one video, unless it also contains videos. A substream or a
    preview is skipped if its footage is also under `root` in full quality.
    """
    names = file_names if selected_names is None else selected_names
    if reason := _get_directory_skip_reason(directory):
        return DiscoveryResult(skipped_files={directory / name: reason for name in names})

    result = DiscoveryResult()
    probed_videos = select_videos_by_content(_select_unknown_paths(directory, names))
    has_selected_image = any(map(_is_visible_image, names))
    frame_paths = _find_sequence_frames(directory, file_names) if has_selected_image else set()
    if frame_paths:
        result.video_paths.append(directory)
    checker = RedundancyChecker(root)
    for name in names:
        path = directory / name
        if path in frame_paths:
            continue
        if reason := _get_file_skip_reason(path, probed_videos) or checker.get_skip_reason(path):
            result.skipped_files[path] = reason
        else:
            result.video_paths.append(path)
    return result


def _get_directory_skip_reason(directory: Path) -> str | None:
    if directory.name == REPORT_FILES_DIRECTORY:
        return "part of a report"
    return None if SIDECAR_DIRECTORIES.isdisjoint(directory.parts) else "a recorder's metadata"


def _get_file_skip_reason(path: Path, probed_videos: Collection[Path]) -> str | None:
    """Return why `path` is not a video file, or None if it is one."""
    name = path.name
    if name.startswith("."):
        return HIDDEN_REASON
    if is_init_segment(path):
        return INIT_SEGMENT_REASON
    if has_video_suffix(name) or path in probed_videos:
        return None
    return STILL_IMAGE_REASON if _is_visible_image(name) else NOT_VIDEO_REASON


def _select_unknown_paths(directory: Path, names: Collection[str]) -> list[Path]:
    """Return the paths of the `names` that only their content can classify."""
    if _get_directory_skip_reason(directory):
        return []
    return [
        directory / name
        for name in names
        if not name.startswith(".") and get_lowercase_suffix(name) not in KNOWN_SUFFIXES
    ]


def _is_visible_image(name: str) -> bool:
    return not name.startswith(".") and get_lowercase_suffix(name) in IMAGE_SUFFIXES


def _find_sequence_frames(directory: Path, file_names: Collection[str]) -> set[Path]:
    """Return the frames of the image sequence in `directory`, unless it contains a video file."""
    if any(has_video_suffix(name) and not name.startswith(".") for name in file_names):
        return set()
    image_paths = [directory / name for name in file_names if _is_visible_image(name)]
    frame_paths = select_sequence_frames(image_paths)
    if frame_paths and select_videos_by_content(_select_unknown_paths(directory, file_names)):
        return set()
    return frame_paths

"""Where the segments of live cameras are stored, and how their names state their start times."""

from datetime import datetime
from pathlib import Path

SEGMENTS_DIRECTORY = "segments"
SEGMENT_SUFFIX = ".mp4"
TIME_FORMAT = "%Y-%m-%dT%H.%M.%S%z"  # `video.layouts` parses it.
DIRECTORY_MODE = 0o700
FILE_MODE = 0o600


def format_segment_path(camera_directory: Path, start: datetime) -> Path:
    """Return a finished segment's path. A directory per hour keeps each listing short."""
    return camera_directory / f"{start:%Y-%m-%d/%H}" / f"{start:{TIME_FORMAT}}{SEGMENT_SUFFIX}"


def format_partial_path(camera_directory: Path, start: datetime) -> Path:
    """Return the path of a segment that is being written. It is hidden, so no watch reads it."""
    return camera_directory / f".{start:{TIME_FORMAT}}{SEGMENT_SUFFIX}"


def find_partial_segments(camera_directory: Path) -> dict[Path, datetime]:
    """Return the start time of each unfinished segment, oldest first."""
    return {
        path: datetime.strptime(path.stem, f".{TIME_FORMAT}")
        for path in sorted(camera_directory.glob(f".????-??-??T??.??.??[+-]????{SEGMENT_SUFFIX}"))
    }


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, each accessible only by its owner."""
    if not directory.parent.is_dir():
        create_private_directory(directory.parent)
    directory.mkdir(DIRECTORY_MODE, exist_ok=True)

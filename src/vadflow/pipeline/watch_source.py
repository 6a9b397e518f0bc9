"""What a watch reads: a recorder's directory, or live cameras."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from vadflow.cameras.config import CameraSettings
from vadflow.core.errors import VadflowError, format_truncated_list, logger
from vadflow.core.redaction import find_url_scheme
from vadflow.pipeline.options import ScanOptions
from vadflow.storage.files import StrPath, to_absolute_paths
from vadflow.streams.live_cameras import LiveCamera, add_source_camera, list_live_cameras
from vadflow.streams.segments import SEGMENTS_DIRECTORY
from vadflow.streams.urls import URL_EXAMPLE, VARIABLE_PATTERN

STREAM_SCHEMES = "rtsp", "rtsps"


@dataclass(frozen=True, kw_only=True)
class WatchOptions(ScanOptions):
    """`source_url` is a live camera that is given as the source, and not in the cameras file."""

    source_url: SecretStr | None = None

    def read_camera_settings(self) -> dict[str, CameraSettings]:
        settings = super().read_camera_settings()
        return add_source_camera(settings, self.source_url) if self.source_url else settings


class WatchSource(NamedTuple):
    """The directory to score. It is that of the segments if there are `live_cameras`."""

    directory: Path
    live_cameras: list[LiveCamera]


def parse_source_url(source: StrPath | None) -> SecretStr | None:
    """Return `source` if it is a camera's URL, or None if it is a directory or absent."""
    text = os.fspath(source or "").strip()
    scheme = find_url_scheme(text)
    if scheme in STREAM_SCHEMES or VARIABLE_PATTERN.match(text):
        return SecretStr(text)
    # Without its scheme, a URL would be quoted as the name of a missing directory.
    has_credentials = ":" in text.rpartition("@")[0] or "password=" in text.casefold()
    if scheme or (has_credentials and not os.path.isdir(text)):
        raise VadflowError(
            f"The source must be a directory, or a URL such as {URL_EXAMPLE}. "
            "To give several notification URLs, repeat --notify for each."
        )
    return None


def resolve_watch_source(
    source: StrPath | None, options: WatchOptions, output_directory: Path, once: bool
) -> WatchSource:
    """Raise `VadflowError` unless there are either live cameras or a directory."""
    settings = options.read_camera_settings()
    live_names = [name for name, camera in settings.items() if camera.url is not None]
    if source is not None and options.source_url is None:
        if live_names:
            raise VadflowError(
                "A watch reads either a directory or live cameras, and the cameras file has a "
                f"`url` for {format_truncated_list(live_names)}. Omit the directory to record "
                "them. To read both, run two watches, each with its own cameras file and --out."
            )
        return WatchSource(to_absolute_paths(source)[0], [])
    if not live_names:
        raise VadflowError(
            "There is nothing to watch. Give a recorder's directory, an rtsp:// URL, or --cameras "
            "with a file in which a camera has a `url`."
        )
    if once:
        raise VadflowError("A live camera never ends, so it cannot be watched with --once.")
    live_cameras = list_live_cameras(settings, output_directory)
    _warn_about_cameras_without_url(settings)
    return WatchSource(output_directory / SEGMENTS_DIRECTORY, live_cameras)


def _warn_about_cameras_without_url(settings: Mapping[str, CameraSettings]) -> None:
    names = [name for name, camera in settings.items() if camera.url is None]
    if names:
        logger.warning(
            "Not watched, because they have no `url`: %s. Their files need a second watch.",
            format_truncated_list(names),
        )

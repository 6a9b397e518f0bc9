"""Deciding which live cameras a watch records, from its source and its cameras file."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from vadflow.cameras.config import CameraSettings, format_camera_directory, match_camera_name
from vadflow.core.errors import VadflowError
from vadflow.streams.segments import SEGMENTS_DIRECTORY, format_segment_path
from vadflow.streams.urls import resolve_stream_url


class LiveCamera(NamedTuple):
    """A camera to record. `directory` holds its segments, whose names are in `timezone`.

    If `timezone` is None, they are in this machine's.
    """

    name: str
    url: SecretStr
    directory: Path
    timezone: tzinfo | None = None


def add_source_camera(
    settings: Mapping[str, CameraSettings], url: SecretStr
) -> dict[str, CameraSettings]:
    """Return `settings` with a camera for `url`, unless one has that URL already.

    It is the camera whose `files` match its segments, if there is one. Otherwise it is named after
    the URL's host, because even a path can hold a secret.
    """
    resolved_url, host = resolve_stream_url(url, "The URL")
    if any(camera.url == resolved_url for camera in list_live_cameras(settings, Path())):
        return dict(settings)
    segment_path = format_segment_path(Path(format_camera_directory(host)), datetime.now(UTC))
    name = match_camera_name(segment_path.as_posix(), None, settings) or host
    if name not in settings:
        return {**settings, name: CameraSettings(url=url)}
    if settings[name].url is not None:
        raise VadflowError(
            f"The URL would be recorded as the camera {name}, which has another `url`. "
            "Add it to the cameras file under its own name."
        )
    return {**settings, name: settings[name].model_copy(update={"url": url})}


def list_live_cameras(
    settings: Mapping[str, CameraSettings], output_directory: Path
) -> list[LiveCamera]:
    """Return the cameras that have a URL, with its variables read from the environment."""
    return [
        LiveCamera(
            name,
            resolve_stream_url(camera.url, f"The `url` of the camera {name}")[0],
            output_directory / SEGMENTS_DIRECTORY / format_camera_directory(name),
            camera.timezone,
        )
        for name, camera in settings.items()
        if camera.url is not None
    ]

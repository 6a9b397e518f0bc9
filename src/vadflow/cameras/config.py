"""The cameras file, which assigns videos to named cameras and defines their exclusion masks."""

import hashlib
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import Field, SecretStr, field_validator, model_validator

from vadflow.cameras.rules import CameraRules, MaskPolygon
from vadflow.core.errors import VadflowError
from vadflow.core.redaction import find_url_scheme
from vadflow.core.settings import validate_settings
from vadflow.storage.files import read_utf8_text, reject_urls
from vadflow.storage.yaml_validation import check_unique_yaml_keys

MAX_DIRECTORY_STEM_LENGTH = 40
SEGMENT_NAME_PATTERN = re.compile(
    r"(?:^|/)(?P<directory>[^/]+)/\d{4}-\d\d-\d\d/\d\d/[-\d]+T[.\d]+[+-]\d{4}\.mp4$"
)
# A comma, a brace or a missing space makes YAML read a URL, or a part of one, as a key.
URL_PART_PATTERN = re.compile(r"://|@")
QUOTING_REMEDY = 'Put URLs, and patterns such as "*ch01*", in quotes, with a space after each key.'


class CameraSettings(CameraRules):
    """The settings of one camera.

    `url` is its live stream, with any variables unexpanded. `files` has glob patterns for its video
    names. `ignore` has exclusion polygons, in fractions of the frame's width and height. `fps`
    applies to raw streams and image sequences.
    """

    url: SecretStr | None = None
    files: tuple[str, ...] = ()
    ignore: tuple[MaskPolygon, ...] = ()
    fps: Annotated[float, Field(ge=1e-3, le=1e4)] | None = None

    @model_validator(mode="after")
    def _require_source(self) -> Self:
        if self.url is None and not self.files:
            raise ValueError("give the camera's `url`, or the `files` that its recorder writes")
        return self

    @field_validator("files", mode="before")
    @classmethod
    def _wrap_single_pattern(cls, value: Any) -> Any:
        patterns = value if isinstance(value, list | tuple) else [value]
        if any(find_url_scheme(str(pattern)) for pattern in patterns):
            raise ValueError("it takes patterns of file names. Give a live camera's URL as `url`")
        return patterns

    @field_validator("ignore", mode="before")
    @classmethod
    def _wrap_single_polygon(cls, value: Any) -> Any:
        match value:
            case [[int() | float() | str(), _], *_]:
                return [value]
        return value or ()

    def matches_video_name(self, video_name: str) -> bool:
        """Return whether a pattern matches the name or its part after any slash, ignoring case."""
        parts = video_name.casefold().split("/")
        suffixes = ["/".join(parts[start:]) for start in range(len(parts))]
        patterns = [
            pattern.casefold().replace("\\", "/").removeprefix("./") for pattern in self.files
        ]
        return any(fnmatchcase(suffix, pattern) for suffix in suffixes for pattern in patterns)


def read_cameras_file(path: Path) -> dict[str, CameraSettings]:
    """Return the validated settings by camera name from the YAML file at `path`."""
    reject_urls([path])
    try:
        # BaseLoader reads every scalar as a string, so that a camera can be named 01 or no.
        document = yaml.load(read_utf8_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        position = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise VadflowError(f"{path} is not valid YAML{position}. {QUOTING_REMEDY}") from None
    if not (isinstance(document, dict) and document):
        raise VadflowError(f'{path} must list cameras by name, such as gate: {{files: "*ch01*"}}')
    _validate_structure(path, document)
    check_unique_yaml_keys(path)
    heading = f"Correct these settings in {path}:"
    return {
        name: validate_settings(CameraSettings, values, f"{name}.", heading)
        for name, values in document.items()
    }


def _validate_structure(path: Path, document: Mapping[str, Any]) -> None:
    """Reject the mistakes whose usual message would quote a part of a URL."""
    for number, (name, values) in enumerate(document.items(), 1):
        if "://" in name:
            raise VadflowError(
                f"Camera {number} in {path} has a URL as its name. Write a name, and below it "
                "an indented line with url: and the URL."
            )
        if not isinstance(values, dict):
            raise VadflowError(
                f"{name} in {path} has no settings. Write them on indented lines below the name, "
                "starting with url: or files: and a space."
            )
        bare_keys = {key for key, value in values.items() if value == ""}
        is_split_url = "url" in values and bare_keys - CameraSettings.model_fields.keys()
        if is_split_url or any(map(URL_PART_PATTERN.search, values)):
            raise VadflowError(
                f"{name} in {path} has a key that may be a part of a URL. {QUOTING_REMEDY}"
            )


def format_camera_directory(camera_name: str) -> str:
    """Return the name of the directory of a live camera's segments, which is safe and distinct."""
    stem = re.sub(r"[^\w-]+", "_", camera_name)[:MAX_DIRECTORY_STEM_LENGTH]
    if stem and stem == camera_name:
        return stem
    return f"{stem}-{hashlib.sha256(camera_name.encode()).hexdigest()[:6]}"


def match_camera_name(
    video_name: str, video_path: Path | None, cameras: Mapping[str, CameraSettings]
) -> str:
    """Return the name of the camera whose patterns match the video, or an empty string.

    A live camera's segment belongs to it, whatever the patterns of other cameras match. If
    `video_name` matches no camera, it is tried again with the scanned directory's name as a
    prefix. Raises `VadflowError` if several cameras match.
    """
    segment = SEGMENT_NAME_PATTERN.search(video_path.as_posix() if video_path else video_name)
    directory = segment["directory"] if segment else None
    camera_names = [name for name in cameras if format_camera_directory(name) == directory]
    camera_names = camera_names or _find_matching_cameras(video_name, cameras)
    if video_path and not camera_names:
        scanned_directory = video_path.parents[video_name.count("/")]
        camera_names = _find_matching_cameras(f"{scanned_directory.name}/{video_name}", cameras)
    if len(camera_names) > 1:
        raise VadflowError(
            f"{video_name} matches the cameras {' and '.join(camera_names)}. "
            "Make their `files` patterns more specific."
        )
    return camera_names[0] if camera_names else ""


def _find_matching_cameras(video_name: str, cameras: Mapping[str, CameraSettings]) -> list[str]:
    return [name for name, settings in cameras.items() if settings.matches_video_name(video_name)]

"""The options that `scan` and `watch` share, validated before any work starts."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vadflow.cameras.config import CameraSettings, read_cameras_file
from vadflow.core.errors import VadflowError
from vadflow.core.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from vadflow.core.settings import validate_settings
from vadflow.core.thresholds import validate_false_alarm_rate
from vadflow.encoders.settings import DEFAULT_DETECTOR, NO_DETECTOR, EncoderSettings, Preset
from vadflow.storage.files import StrPath, hash_file, hash_values, to_absolute_paths

MIN_FPS = 0.001
MAX_FPS = 10_000
MEDIA_SUFFIXES = {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".heic"}


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """The keyword arguments of `vadflow.scan`, which documents them."""

    model: StrPath | None = None
    find: str | Sequence[str] = ()
    like: Sequence[Path] = ()
    normal: Sequence[Path] = ()
    cameras: StrPath | None = None
    scene: str = ""
    false_alarms_per_hour: float | None = None
    preset: Preset | None = None
    detector: StrPath | None = DEFAULT_DETECTOR
    fps: float | None = None
    device: str = "auto"
    trust: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.false_alarms_per_hour is not None:
            validate_false_alarm_rate(self.false_alarms_per_hour)
        if self.fps is not None and not MIN_FPS <= self.fps <= MAX_FPS:
            raise VadflowError(f"fps must be between {MIN_FPS} and {MAX_FPS:,}, got {self.fps}.")
        if self.preset not in (None, "default", "fast"):
            raise VadflowError(f"preset must be default or fast, got {self.preset!r}.")
        if self.scene and not self.model:
            raise VadflowError("--scene names one of a model's scenes, so it needs --model.")
        _validate_prompts(self.prompts)
        if self.model and (self.prompts or self.like):
            raise VadflowError(f"--model ({self.model}) cannot be combined with --find or --like.")
        if self.detector_settings.detector != DEFAULT_DETECTOR and self.model:
            raise VadflowError(
                f"--model ({self.model}) cannot be combined with --detector, because a model runs "
                "the detector that it was trained with. Set features.detector, and train it again."
            )

    @property
    def detector_settings(self) -> EncoderSettings:
        """The settings with `detector` normalized. An existing directory precedes a repository."""
        detector = self.detector
        if isinstance(detector, str) and detector not in ("", NO_DETECTOR, DEFAULT_DETECTOR):
            detector = Path(detector) if Path(detector).is_dir() else detector
        return validate_settings(EncoderSettings, {"detector": detector})

    @property
    def prompts(self) -> tuple[str, ...]:
        """The distinct `find` texts, with whitespace normalized."""
        texts = [self.find] if isinstance(self.find, str) else self.find
        return tuple(dict.fromkeys(" ".join(str(text).split()) for text in texts))

    @property
    def example_images(self) -> tuple[Path, ...]:
        """The distinct `like` paths."""
        return tuple(dict.fromkeys(self.like))

    def compute_scoring_fingerprint(self) -> str:
        """Return a hash that is equal for options whose scores mean the same."""
        files = [*to_absolute_paths(self.model), *self.example_images]
        values: list[object] = [self.prompts, [hash_file(path) for path in files]]
        settings = self.detector_settings
        if settings.detector != DEFAULT_DETECTOR:  # Release 0.3.0's fingerprints have no detector.
            values.append(settings.list_detector_file_hashes() or settings.detector)
        return hash_values(*values)

    def read_camera_settings(self) -> dict[str, CameraSettings]:
        return read_cameras_file(Path(self.cameras)) if self.cameras else {}


def _validate_prompts(prompts: Iterable[str]) -> None:
    for prompt in prompts:
        if not prompt:
            raise VadflowError("--find is empty. Give a text prompt, or omit the option.")
        suffix = re.sub(r".*(?=\.)", "", prompt.lower())
        if suffix in MEDIA_SUFFIXES:
            raise VadflowError(
                f"--find takes a text prompt, and {prompt} is a file name. "
                "For an image, use --like."
            )

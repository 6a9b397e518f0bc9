"""The types that a method receives and returns.

Users' own methods depend on the names of these types, their fields and the `MethodOptions` hooks.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

import numpy as np

from vadflow.concepts.table import Concept
from vadflow.core.settings import Settings
from vadflow.core.tracks import Array, Timeline, Track
from vadflow.datasets.schema import Caption
from vadflow.encoders.protocol import DETECTIONS_OUTPUT
from vadflow.extraction.recipe import DEFAULT_SNIPPET_SECONDS, Recipe
from vadflow.storage.lazy_array import ConcatenatedArray
from vadflow.tracking.activity_log import ActivityLog
from vadflow.tracking.tracklet import Tracklet
from vadflow.video.index import VideoIndex
from vadflow.video.joined_index import join_indexes
lazy from vadflow.tracking.tracker import build_tracklets  # SciPy is slow to import.

# An input that a method can require.
Requirement = Literal[
    "features",  # One embedding per snippet.
    "clip_features",  # Embeddings in the same space as the text encoder's.
    "frames",  # The video itself, which the method decodes.
    "text",  # The encoder's text tower.
    "concepts",  # `Training.concepts`.
    "captions",  # `Example.captions`.
    "descriptions",  # `Training.descriptions`.
    "events",  # `Example.events`.
]
# The scores of normal video on which the threshold is calibrated.
ThresholdSource = Literal[
    "folds",  # Cross-validation: each fold is scored by a model trained on the others.
    "aside",  # A holdout set of one fifth, which `fit` receives as `Training.aside`.
    "fit",  # The out-of-fold scores that `fit` returns as `Fitted.left_out`.
]


class MethodOptions(Settings):
    """Base class of a method's settings, with hooks that declare what the pipeline must provide.

    Attributes:
        learns_from: The training videos that the method uses: `both` normal and abnormal ones,
            only `normal` ones, `any` (abnormal ones are optional), or `nothing`.
    """

    learns_from: ClassVar[Literal["both", "normal", "any", "nothing"]] = "both"

    def needs(self) -> set[Requirement]:
        """Return the inputs that the method requires with these settings."""
        return {"features"}

    def recipes(self, features: Recipe, classes: list[str]) -> dict[str, Recipe]:
        """Return the recipes to extract, by output name, for the configured recipe `features`.

        The output named `features` becomes `Footage.rows`, and the others `Footage.outputs`. All
        recipes must sample the same snippets.
        """
        return {"features": features} if "features" in self.needs() else {}

    def threshold_from(self, training: Training) -> ThresholdSource:
        """Return the source of the scores that calibrate the threshold.

        `folds` uses all normal video but trains once per fold, so a slow method returns `aside`.
        """
        return "folds"

    def list_plugins(self) -> list[str]:
        """Return the `module:Class` names of the user code that these settings run."""
        return []

    def downloads(self) -> list[str]:
        """Return the weights, other than the encoder's, that the module's `download` fetches."""
        return []

    def files(self) -> list[Path]:
        """Return the user files that training reads. The workflow retrains when one changes."""
        return [Path(name) for name in self.downloads()]

    def timeline(self, index: VideoIndex) -> Timeline:
        """Return the snippets to score. Called only if `recipes` is empty."""
        return index.build_timeline_by_seconds(DEFAULT_SNIPPET_SECONDS)

    def format_runtime_estimate(self, indexes: list[VideoIndex]) -> str:
        """Return the message logged before a scan of `indexes`. Called only if `recipes` is empty.

        The default states only the amount of video, because the method's cost per frame is unknown.
        """
        hours = sum(index.duration for index in indexes) / 3600
        return f"{len(indexes):,} video(s), {hours:.2f} hours."

    def estimate_scoring_seconds(
        self, video_seconds: float, cpu_count: int, has_gpu: bool, /
    ) -> float:
        """Estimate the time to score `video_seconds` of video, for a cluster job's time limit.

        The default is a generous estimate for a method that reads cached features.
        """
        return video_seconds / 100 / cpu_count

    def estimate_training_seconds(
        self, video_seconds: float, cpu_count: int, has_gpu: bool, /
    ) -> float:
        """Estimate the time to train on `video_seconds` of video and to score the holdout set."""
        return 10 * self.estimate_scoring_seconds(video_seconds, cpu_count, has_gpu)

    def create_frame_input(self, index: VideoIndex, scene: str, description: str) -> Footage:
        """Return a `Footage` with zero-width features, for a method that decodes the frames."""
        timeline = self.timeline(index)
        features = np.empty((len(timeline), 1, 0))
        return Footage(timeline, features, index, scene, description, partial=index.is_partial)


@dataclass(frozen=True)
class Footage:
    """A method's input for one video, for adjacent videos of a camera, or for a range of them.

    Attributes:
        timeline: The frame and time boundaries of the snippets.
        rows: The features, of shape (snippets, crops, width). The width is 0 if the method has no
            recipe named `features`.
        index: The video's index, for decoding frames. None if only its features are available.
        scene: The identifier of the camera view, or empty if it is unknown.
        description: The user's text description of normal activity in `scene`, or empty.
        test_crop: The index of the crop that is scored.
        partial: Whether the video is damaged, so that only part of it could be decoded.
        outputs: The outputs of the method's other recipes by name, each with one entry per snippet.
            Spatial grids are lazy arrays, which `np.asarray` reads from disk.
        wall_clock_times: Each snippet's start on the recorder's clock, in seconds since 1970-01-01
            00:00 on that clock. None if the video has no start time.
        activity_log: The camera's activity, including this footage, if a scan or watch records it.
            Its times are `wall_clock_times`, or else the seconds of `timeline`.
        stored_aspect_ratio: The frame's width divided by its height, for use without `index`.
    """

    timeline: Timeline
    rows: Array
    index: VideoIndex | None = None
    scene: str = ""
    description: str = ""
    test_crop: int = 0
    partial: bool = False
    outputs: Mapping[str, Any] = field(default_factory=dict)
    wall_clock_times: Array | None = None
    activity_log: ActivityLog | None = None
    stored_aspect_ratio: float = 1

    @property
    def aspect_ratio(self) -> float:
        return self.index.width / self.index.height if self.index else self.stored_aspect_ratio

    @property
    def features(self) -> Array:
        """The (snippets, width) features of `test_crop`."""
        return self.rows[:, self.test_crop]

    @classmethod
    def concatenate(cls, parts: Sequence[Footage]) -> Footage:
        """Join consecutive, unsliced videos. The result has an index only if all of them have."""
        if len(parts) == 1:
            return parts[0]
        indexes = [part.index for part in parts if part.index]
        times = [part.wall_clock_times for part in parts if part.wall_clock_times is not None]
        return replace(
            parts[0],
            timeline=Timeline.concatenate([part.timeline for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            index=join_indexes(indexes) if len(indexes) == len(parts) else None,
            partial=any(part.partial for part in parts),
            outputs={
                name: ConcatenatedArray([part.outputs[name] for part in parts])
                for name in parts[0].outputs
            },
            wall_clock_times=np.concatenate(times) if len(times) == len(parts) else None,
        )

    def slice_snippets(self, start: int, stop: int) -> Footage:
        times = self.wall_clock_times
        return replace(
            self,
            timeline=self.timeline.slice_snippets(start, stop),
            rows=self.rows[start:stop],
            outputs={name: output[start:stop] for name, output in self.outputs.items()},
            wall_clock_times=None if times is None else times[start:stop],
        )

    def remove_embeddings(self) -> Footage:
        """Return it with zero-width `rows`, which are too large to hold for days of video."""
        return replace(self, rows=np.empty((len(self.timeline), 1, 0)))

    def build_tracklets(self) -> list[Tracklet]:
        """Link the objects of the `detections` output, which must be in `outputs`."""
        return build_tracklets(self.outputs[DETECTIONS_OUTPUT], self.timeline, self.aspect_ratio)

    def split_at_gaps(self) -> list[Footage]:
        """Return the contiguous segments between the gaps in the video's timestamps."""
        ranges = self.timeline.get_contiguous_ranges()
        if len(ranges) == 1:
            return [self]
        return [self.slice_snippets(start, stop) for start, stop in ranges]


@dataclass(frozen=True)
class Example:
    """One training video with its annotations.

    Attributes:
        footage: The video's features.
        labels: Its video-level anomaly classes. Empty for a normal video.
        events: The half-open frame ranges of each label that has temporal annotations.
        captions: Its timed text captions.
        group: The identifier that it shares with related videos, such as clips of one recording,
            or empty. Holdout sets and folds of normal-only training keep a group together.
    """

    footage: Footage
    labels: tuple[str, ...] = ()
    events: Mapping[str, list[tuple[int, int]]] = field(default_factory=dict)
    captions: list[Caption] = field(default_factory=list)
    group: str = ""


@dataclass(frozen=True)
class Training:
    """The input of a method's `fit`.

    Attributes:
        examples: The training set.
        classes: The class labels, with the normal class at index 0.
        recipe: The configured feature extraction settings, which name the encoder.
        seed: The random seed.
        device: `auto`, `cpu`, `cuda` or `mps`.
        checkpoint: The file in which to save progress and from which to resume, if any.
        concepts: The knowledge-graph concepts related to each class.
        aside: The holdout set: normal video that calibrates the threshold. A method may normalize
            its scores on it, but must not train on it.
        descriptions: The text prompts of each class, by label.
    """

    examples: list[Example]
    classes: list[str]
    recipe: Recipe
    seed: int = 0
    device: str = "cpu"
    checkpoint: Path | None = None
    concepts: list[Concept] = field(default_factory=list)
    aside: list[Footage] = field(default_factory=list)
    descriptions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Fitted:
    """The output of a method's `fit`. Its `load` receives `arrays`, `facts` and `recipe`.

    Attributes:
        arrays: The learned parameters, which the model file stores as tensors.
        facts: JSON-serializable metadata. The pipeline reads `least_threshold` and
            `max_threshold`, the bounds of a calibrated threshold, and `own_threshold`, the default
            without calibration.
        notes: Caveats to show in the experiment's row of a results table.
        history: The losses of each training step. They are not saved in the model file.
        recipe: The model card's recipe, for a method that encodes frames itself. `fit` does not
            need to set it.
        left_out: The out-of-fold scores: a (scene, track) pair for each training video, computed
            without that video. Used if `threshold_from` returns `fit`.
    """

    arrays: dict[str, Array] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    recipe: Recipe | None = None
    left_out: list[tuple[str, Track]] = field(default_factory=list)


# What a method's `load` returns: a callable that gives one score per snippet.
Scorer = Callable[[Footage], Track]


@runtime_checkable
class AdaptableScorer(Protocol):
    """A scorer that can fit a baseline for a new camera without retraining."""

    def fit_baseline(self, normal: Iterable[Footage], is_verified_normal: bool = True) -> None:
        """Fit baselines on `normal`, which may contain anomalies unless `is_verified_normal`."""
        ...


@runtime_checkable
class PersistentScorer(AdaptableScorer, Protocol):
    """A scorer whose fitted baselines a watch can store in its history."""

    def export_baseline(self) -> dict[str, Array]:
        """Return all that `fit_baseline` has learned, as numeric arrays."""
        ...

    def import_baseline(self, arrays: Mapping[str, Array]) -> None:
        """Replace the baselines with those that `export_baseline` returned."""
        ...


@runtime_checkable
class BaselineAwareScorer(Protocol):
    """A scorer that can report whether it has a baseline for a video's camera."""

    def has_baseline(self, footage: Footage) -> bool:
        """Return whether every camera view in `footage` has a baseline."""
        ...


class MethodModule(Protocol):
    """The module that implements a method. Importing it must not import torch or SciPy."""

    __name__: str
    Options: type[MethodOptions]

    def fit(self, options: Any, training: Training) -> Fitted: ...

    def load(self, options: Any, fitted: Fitted, classes: list[str], device: str) -> Scorer: ...

"""The domain records that the event store holds. `serialization.py` defines their stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from vadflow.cameras.masks import MaskPolygons
from vadflow.core.events import Event
from vadflow.core.tracks import Array, Offset, Track
from vadflow.events.score_curve import ScoreCurve
from vadflow.extraction.recipe import Recipe
from vadflow.video.index import SamplingPhase, VideoIndex
from vadflow.video.metadata import VideoMetadata

# The query of events about a camera's state, such as going offline. No prompt starts with a space.
STATUS_QUERY = " status"
RULE_QUERY = " rule"  # The query of the events that the cameras file's rules raise.
# The events of these queries do not come from the scores, and feedback does not rerank them.
UNSCORED_QUERIES = STATUS_QUERY, RULE_QUERY
NO_OBJECT_FEATURES = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class ScoringInfo:
    """What produced a history's scores. It lets the history be read without loading the model.

    `fingerprint` is equal for two runs whose scores mean the same.
    """

    title: str
    queries: list[str]
    encoder_id: str
    recipes: Mapping[str, Recipe]
    fingerprint: str


@dataclass(frozen=True)
class SourceFile:
    """The identity of a video's file, and what is needed to find its features in the cache.

    Attributes:
        relative_path: The path from the output directory, for when both are moved together.
        content_hashes: Every hash that the file has had while it grew, the latest last.
        prefix_hash: The hash of the thumbnails of the first `prefix_snippet_count` snippets, which
            identifies a longer version of the same recording.
        prefix_snippet_count: All snippets but the last, which changes when the file grows.
    """

    path: str
    relative_path: str
    stat_signature: str
    content_hashes: list[str]
    cache_key: str
    fallback_fps: float | None
    mask_polygons: MaskPolygons
    sampling_phase: SamplingPhase
    prefix_snippet_count: int
    prefix_hash: str

    @property
    def snippet_count(self) -> int:
        return self.prefix_snippet_count + 1

    def apply_encoding_settings(self, index: VideoIndex) -> VideoIndex:
        """Return the file's `index` with the settings under which its features were extracted."""
        index = index.apply_fallback_fps(self.fallback_fps)
        return replace(index, mask_polygons=self.mask_polygons, sampling_phase=self.sampling_phase)


@dataclass(frozen=True)
class VideoRecord:
    """A stored video. `thresholds` and `curves` are by query; the curves include feedback."""

    name: str
    source: SourceFile
    metadata: VideoMetadata
    thresholds: Mapping[str, float]
    curves: Mapping[str, ScoreCurve]


@dataclass(frozen=True)
class VideoPosition:
    """Where a video lies in its recording, which is a run of adjacent videos of one camera.

    Attributes:
        recording: The recording's id. A video without neighbors is a recording by itself.
        offset: The distance from the start of the recording to the start of the video.
        length: The video's length, including any gaps in its timestamps.
    """

    recording: str
    offset: Offset
    length: Offset

    @property
    def end(self) -> Offset:
        return self.offset + self.length


class ScoreTracks(NamedTuple):
    """A video's scores before feedback, and with the feedback that existed when it was ingested."""

    raw: Track
    adjusted: Track


class BaselineProgress(NamedTuple):
    """The seconds of video that a rolling baseline has observed, in all and at its latest fit."""

    observed_seconds: float
    fitted_seconds: float


class BaselineSegment(NamedTuple):
    """Consecutive snippets of a baseline's sample, from one video and one sampling block.

    Attributes:
        start_seconds: How much video the baseline had observed before them.
        activity: How much the image changes, integrated over time.
        is_continuation: Whether they follow the previous segment without a gap.
        data: Their features, from `serialize_footage`.
    """

    start_seconds: float
    block: int
    activity: float
    is_continuation: bool
    data: bytes


class UnreadableFile(NamedTuple):
    """A file that failed to decode when it had `stat_signature`."""

    stat_signature: str
    reason: str


@dataclass(frozen=True)
class EventDescriptor:
    """The appearance of an event, compact enough to store and compare with other events.

    Attributes:
        embedding: The encoder's output at the peak, or an empty array.
        background_residuals: For each encoder output, how the event differs from the snippets
            around it: a (2, dim) array of unit vectors, for the whole event and for its peak. An
            event that fills its video has none.
        normalized_box: The box around the event's whole path, in fractions of the frame.
        object_features: The (1, dim) features of the object in the box, or an empty array.
        peak_object_features: The (objects, dim) features of all cropped objects at the peak.
    """

    camera: str
    encoder_id: str
    embedding: Array
    background_residuals: dict[str, Array]
    normalized_box: tuple[float, ...]
    object_features: Array = field(default_factory=NO_OBJECT_FEATURES.copy)
    peak_object_features: Array = field(default_factory=NO_OBJECT_FEATURES.copy)


@dataclass(frozen=True)
class Candidate:
    """An event, or a near miss that feedback may promote to one. `event.score` is the raw score."""

    event: Event
    threshold: float
    descriptor: EventDescriptor
    query: str = ""


@dataclass(frozen=True)
class StoredCandidate:
    """A candidate with its state in the store.

    Attributes:
        adjusted_score: The score with the feedback that existed when it was ingested.
        is_event: Whether it passed its threshold before or after that feedback.
        media_span: The interval of its saved clip, in seconds of its video.
    """

    candidate: Candidate
    adjusted_score: float
    is_event: bool
    media_span: tuple[float, float] | None = None

    @property
    def was_reported(self) -> bool:
        """Whether it is an event that feedback had not suppressed."""
        threshold, raw_score = self.candidate.threshold, self.candidate.event.score
        return self.is_event and not self.adjusted_score <= threshold < raw_score


@dataclass(frozen=True)
class VerdictDescriptor:
    """What a verdict's interval showed. It is stored so that feedback outlives the video.

    `query` is the query that the verdict answers; if empty, it applies to every query. `margin` is
    the interval's raw margin over the threshold.
    """

    query: str
    margin: float
    descriptor: EventDescriptor


@dataclass(frozen=True)
class BackgroundSample:
    """A snippet below the threshold. Those with the lowest `sampling_key` form the reservoir.

    `object_features` is the vector of one of its objects, or None.
    """

    sampling_key: float
    video: str
    seconds: float
    margin: float
    embedding: Array
    object_features: Array | None = None

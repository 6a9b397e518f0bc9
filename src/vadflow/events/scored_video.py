"""A video before and after scoring. The latter is the input of event extraction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from vadflow.core.events import Event
from vadflow.core.tracks import Array, Timeline, Track
from vadflow.methods.interface import Footage
from vadflow.storage.files import get_stat_signature
from vadflow.video.index import VideoIndex
from vadflow.video.metadata import VideoMetadata


@dataclass(frozen=True, kw_only=True)
class EncodedVideo:
    """One video whose features are in the cache.

    Attributes:
        path: The file, with a `#N` suffix for a secondary video stream.
        scene: The key of its baseline and thresholds in the model.
        timeline: The snippets that the model scores.
        load_footage: Opens the cached features. They are loaded on demand because they can hold
            a file descriptor, and a scan has thousands of videos.
        is_stored: Whether the history already has this version of the video.
        previous_hashes: The content hashes of earlier versions of the file, if any.
        previous_events: The events that an earlier scan found in the video, whose ids persist.
    """

    name: str
    path: Path
    index: VideoIndex
    metadata: VideoMetadata
    scene: str
    timeline: Timeline
    load_footage: Callable[[], Footage]
    is_stored: bool = False
    previous_hashes: Sequence[str] = ()
    previous_events: Sequence[Event] = ()

    @property
    def has_previous_version(self) -> bool:
        return bool(self.previous_hashes)

    @property
    def content_hashes(self) -> list[str]:
        """Every hash that the file has had while it grew, the current one last."""
        current = self.index.content_hash
        return [*(previous for previous in self.previous_hashes if previous != current), current]

    def has_unchanged_file(self) -> bool:
        """Return whether its frames can still be decoded. Its features can outlive its file."""
        return get_stat_signature(self.index.path) == self.index.stat_signature

    def add_scores(
        self, track: Track, thresholds: Mapping[str, float], encoder_id: str
    ) -> ScoredVideo:
        values: dict[str, Any] = {
            item.name: getattr(self, item.name) for item in fields(EncodedVideo)
        }
        values["metadata"] = replace(self.metadata, is_partial=track.partial)
        return ScoredVideo(**values, track=track, thresholds=thresholds, encoder_id=encoder_id)


@dataclass(frozen=True, kw_only=True)
class ScoredVideo(EncodedVideo):
    """One video after scoring and before feedback.

    Attributes:
        track: The raw scores.
        thresholds: The detection threshold of each query. A query is a text prompt or an example
            image of a search. Every other model has one query, the empty string.
        encoder_id: Identifies the weights that produced the embeddings; empty if there are none.
        pre_rolls: For joined videos, the seconds that a file repeats, by its first snippet.
        snippet_thresholds: For joined videos, each query's threshold at every snippet.
    """

    track: Track
    thresholds: Mapping[str, float]
    encoder_id: str
    pre_rolls: Mapping[int, float] = field(default_factory=dict)
    snippet_thresholds: Mapping[str, Array] = field(default_factory=dict)

    def get_snippet_thresholds(self, query: str) -> Array:
        """Return the threshold at each snippet. It can differ between joined videos."""
        if self.snippet_thresholds:
            return self.snippet_thresholds[query]
        return np.broadcast_to(self.thresholds[query], len(self.track.score))

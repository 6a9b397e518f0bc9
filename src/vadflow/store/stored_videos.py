"""Loading stored videos with their scores and features, as they were before they were ingested."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vadflow.core.errors import VadflowError
from vadflow.datasets.schema import Dataset, Video
from vadflow.events.scored_video import ScoredVideo
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import Footage
from vadflow.store.event_store import EventStore
from vadflow.store.records import ScoringInfo, SourceFile
from vadflow.store.sources import find_source_index, load_scanned_index
from vadflow.training.feature_set import FeatureSet
from vadflow.video.index import VideoIndex

# Per camera. After an upgrade or a change of encoder no stored video has all features, and a watch
# reports nothing while it encodes them.
MAX_REENCODED_SECONDS = 300
MAX_SHORT_VIDEO_SNIPPETS = 64
MAX_CACHED_SNIPPETS = 2048  # About 60 MB, and the neighbors of a dozen cameras.


class FootageCache:
    """Holds the features of the most recently used short videos in memory.

    A live camera's segment has dozens of neighbors, and so has the next one.
    """

    def __init__(self) -> None:
        self._footage: OrderedDict[tuple[str, str, str], Footage] = OrderedDict()
        self._snippet_count = 0

    def get_or_load_footage(self, source: SourceFile, scoring: ScoringInfo) -> Footage | None:
        """Return None if the features are not in the feature cache. `scoring` must not vary."""
        key = source.path, source.stat_signature, source.cache_key
        if key in self._footage:
            self._footage.move_to_end(key)
            return self._footage[key]
        footage = _load_cached_footage(source, scoring)
        if footage is None or len(footage.timeline) > MAX_SHORT_VIDEO_SNIPPETS:
            return footage
        outputs = {name: np.asarray(output) for name, output in footage.outputs.items()}
        footage = self._footage[key] = replace(footage, outputs=outputs)
        self._snippet_count += len(footage.timeline)
        while self._snippet_count > MAX_CACHED_SNIPPETS:
            _, oldest = self._footage.popitem(last=False)
            self._snippet_count -= len(oldest.timeline)
        return footage


def load_stored_video(
    store: EventStore,
    name: str,
    scoring: ScoringInfo,
    device: str | None = None,
    cache: FootageCache | None = None,
) -> ScoredVideo | None:
    """Return a stored video, or None if its features are unavailable. Its `scene` is empty.

    With a `device`, features that the cache has evicted are extracted again from the file.
    """
    with store.begin_read():
        record, tracks = store.videos.get_record(name), store.videos.get_tracks(name)
    if record is None or tracks is None:
        return None
    source = record.source
    load_footage = cache.get_or_load_footage if cache else _load_cached_footage
    footage = load_footage(source, scoring)
    if footage is None and device:
        footage = _load_footage(_index_source_again(store, source), scoring.recipes, device)
    if footage is None or footage.index is None:
        return None
    if footage.timeline.frame_count != tracks.raw.timeline.frame_count:
        return None
    return ScoredVideo(
        name=name,
        path=footage.index.path,
        index=footage.index,
        metadata=record.metadata,
        scene="",
        timeline=tracks.raw.timeline,
        load_footage=lambda: footage,
        is_stored=True,
        previous_hashes=source.content_hashes[:-1],
        track=tracks.raw,
        thresholds=record.thresholds,
        encoder_id=scoring.encoder_id,
    )


def encode_latest_videos(
    store: EventStore, durations: Mapping[str, float], scoring: ScoringInfo, device: str
) -> None:
    """Extract the missing features of the last `MAX_REENCODED_SECONDS` of `durations`, by name.

    Videos are encoded whole, and those whose files are gone are skipped.
    """
    seconds = 0.0
    for name, duration in reversed(list(durations.items())):
        if seconds >= MAX_REENCODED_SECONDS:
            return
        load_stored_video(store, name, scoring, device)
        seconds += duration


def _load_cached_footage(source: SourceFile, scoring: ScoringInfo) -> Footage | None:
    return _load_footage(load_scanned_index(source), scoring.recipes, device=None)


def _index_source_again(store: EventStore, source: SourceFile) -> VideoIndex | None:
    index = find_source_index(store.output_directory, source)
    if index is None or index.content_hash != source.content_hashes[-1]:
        return None
    return source.apply_encoding_settings(index)


def _load_footage(
    index: VideoIndex | None, recipes: Mapping[str, Recipe], device: str | None
) -> Footage | None:
    """Read the features from the cache. With a `device`, extract the missing ones first."""
    if index is None:
        return None
    dataset = Dataset([Video("", index.path, (), "train")])
    videos = FeatureSet(dataset, Recipe(), {"": index}, device=device or "auto")
    try:
        if device:
            videos.extract_missing_features(recipes.values())
        return videos.load_footage("", recipes)
    except VadflowError:
        return None

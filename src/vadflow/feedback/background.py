"""Weighted reservoir sampling of the snippets that raised no event."""

import numpy as np

from vadflow.core.tracks import Array
from vadflow.core.vectors import apply_in_batches
from vadflow.events.scored_video import ScoredVideo
from vadflow.feedback.descriptors import compute_smoothed_embeddings
from vadflow.feedback.margins import compute_margins
from vadflow.feedback.object_features import iterate_object_features
from vadflow.methods.interface import Footage
from vadflow.storage.files import hash_values
from vadflow.store.feedback import MAX_BACKGROUND_SAMPLES
from vadflow.store.records import BackgroundSample

MAX_WEIGHED_SNIPPETS = 5 * MAX_BACKGROUND_SAMPLES
MIN_SAMPLING_WEIGHT = 1e-4


def sample_background(video: ScoredVideo, footage: Footage) -> list[BackgroundSample]:
    """Sample snippets below every threshold, weighted by how fast the embedding changes.

    A uniform sample would show only empty scenes, and any person would then resemble a confirmed
    event. The sample is seeded by the video's content.
    """
    features = footage.features
    if not features.size:
        return []
    query_margins = [
        compute_margins(video.track.select_query(query).score, threshold)
        for query, threshold in video.thresholds.items()
    ]
    margins = np.max(query_margins, 0)
    generator = np.random.default_rng(int(hash_values(video.index.cache_key), 16))
    snippets = np.sort(generator.permutation(np.flatnonzero(margins <= 0))[:MAX_WEIGHED_SNIPPETS])
    if not len(snippets):
        return []

    def measure_change(batch: Array) -> Array:
        following = compute_smoothed_embeddings(features, batch + 1)
        return np.square(following - compute_smoothed_embeddings(features, batch)).sum(1)

    weights = apply_in_batches(measure_change, snippets) + MIN_SAMPLING_WEIGHT
    keys = generator.exponential(len(snippets) / len(margins) / weights)
    selected = np.argsort(keys)[:MAX_BACKGROUND_SAMPLES]
    keys, snippets = keys[selected], snippets[selected]
    embeddings = compute_smoothed_embeddings(features, snippets)
    objects = _sample_objects(footage, snippets, generator)
    seconds = video.track.timeline.seconds
    return [
        BackgroundSample(
            key, video.name, seconds[snippet], margins[snippet], embedding, objects.get(snippet)
        )
        for key, snippet, embedding in zip(keys, snippets, embeddings, strict=True)
    ]


def _sample_objects(
    footage: Footage, snippets: Array, generator: np.random.Generator
) -> dict[int, Array]:
    """Return the features of a random object of each of `snippets` that has any."""
    objects: dict[int, Array] = {}
    for object_snippets, features in iterate_object_features(footage):
        indices = generator.permutation(np.flatnonzero(np.isin(object_snippets, snippets)))
        objects |= dict(zip(object_snippets[indices].tolist(), features[indices], strict=True))
    return objects

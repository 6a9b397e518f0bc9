"""Adding the objects that match a search's queries to its track."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vadflow.core.events import OBJECT_SEPARATOR, OBJECTS_DETAIL
from vadflow.core.tracks import Array, Track
from vadflow.encoders.objects.records import decode_label
from vadflow.video.index import VideoIndex

# A match scores this much less where it is held, so that an event peaks where its box was observed.
HOLD_PENALTY = 1e-4


def rasterize_matches(matches: Array, snippet_count: int) -> tuple[Array, Array]:
    """Return each snippet's best score and the index of that match, or else 0 and -1."""
    indices = np.full(snippet_count, -1)
    for index in np.argsort(matches["score"], kind="stable"):
        indices[matches["start"][index] : matches["stop"][index]] = index
    snippets = np.flatnonzero(indices >= 0)
    best = matches[indices[snippets]]
    scores = np.zeros(snippet_count)
    scores[snippets] = best["score"] - HOLD_PENALTY * (best["peak"] != snippets)
    return scores, indices


def add_object_matches(
    track: Track, matches_by_query: Mapping[str, Array], index: VideoIndex | None
) -> Track:
    """Return `track` with the scores, boxes and classes of the matches of each query.

    A track has one box per snippet, so it encloses the best match of every query.
    """
    snippet_count = len(track.timeline)
    query_scores = dict(track.classes)
    boxes = np.full((snippet_count, 4), np.nan)
    objects = np.full(snippet_count, "", object)
    for query, matches in matches_by_query.items():
        scores, indices = rasterize_matches(matches, snippet_count)
        query_scores[query] = np.maximum(query_scores[query], scores)
        mask = indices >= 0
        best = matches[indices[mask]]
        boxes[mask, :2] = np.fmin(boxes[mask, :2], best["box"][:, :2])
        boxes[mask, 2:] = np.fmax(boxes[mask, 2:], best["box"][:, 2:])
        pairs = zip(objects[mask], map(decode_label, best["labels"]), strict=True)
        objects[mask] = list(map(_join_labels, pairs))
    return replace(
        track,
        score=np.max(list(query_scores.values()), 0),
        classes=query_scores,
        details={OBJECTS_DETAIL: objects},
        boxes=np.rint(boxes * np.tile([index.width, index.height], 2)) if index else None,
    )


def _join_labels(label_lists: Sequence[str]) -> str:
    labels = OBJECT_SEPARATOR.join(label_lists).split(OBJECT_SEPARATOR)
    return OBJECT_SEPARATOR.join(dict.fromkeys(filter(None, labels)))

"""The example of a search for similar footage: an event, or else one moment of a video."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vadflow.core.errors import VadflowError
from vadflow.core.events import Event
from vadflow.core.tracks import Array
from vadflow.core.vectors import l2_normalize
from vadflow.review.search_index import SearchIndex, build_window_timeline
from vadflow.store.event_store import EventStore
from vadflow.store.records import Candidate

MOMENT_SECONDS = 0.01
# The mean over all of a long event would resemble none of its moments.
MAX_SECONDS_FROM_PEAK = 4


class SearchExample(NamedTuple):
    """A moment in seconds of `video`, and the event that peaks then, if there is one.

    `seconds` may lie in a later video of the same recording.
    """

    video: str
    seconds: float
    candidate: Candidate | None

    @property
    def event(self) -> Event | None:
        return self.candidate.event if self.candidate else None


def find_example(
    store: EventStore, video_name: str, seconds: float, other_candidates: Iterable[Candidate]
) -> SearchExample:
    """Return the example at `seconds`. `other_candidates` are events that `store` lacks."""
    candidates = (
        candidate
        for candidate in [*store.events.get_video_candidates(video_name), *other_candidates]
        if (candidate.event.video, round(candidate.event.peak, 3))
        == (video_name, round(seconds, 3))
    )
    return SearchExample(video_name, seconds, next(candidates, None))


def locate_example(store: EventStore, example: SearchExample) -> tuple[str, float]:
    """Return the video that has the example's moment, and the moment's time in that video."""
    video, seconds = example.video, example.seconds
    offsets = store.recordings.find_videos_around(video, seconds, seconds + MOMENT_SECONDS)
    name, offset = next(iter(offsets.items()), (video, 0.0))
    return name, seconds - offset


def compute_example_embedding(index: SearchIndex, example: SearchExample) -> Array:
    """Return the unit embedding of the example's event, or else of the window at its moment.

    Windows are aligned to files, so the one at an event's peak may mostly show what preceded the
    event. An event is therefore the mean of its windows, by overlap, and of its peak's snippets.
    """
    if example.candidate is None:
        name, seconds = locate_example(index.store, example)
        return _pool_windows(index, name, seconds, seconds + MOMENT_SECONDS)
    event, peak_embedding = example.candidate.event, example.candidate.descriptor.embedding
    start = max(event.start, event.peak - MAX_SECONDS_FROM_PEAK)
    end = max(min(event.end, event.peak + MAX_SECONDS_FROM_PEAK), start + MOMENT_SECONDS)
    embedding = _pool_windows(index, example.video, start, end)
    if peak_embedding.shape != embedding.shape:  # An event about a camera's state has none.
        return embedding
    return l2_normalize(embedding + l2_normalize(peak_embedding))


def _pool_windows(index: SearchIndex, video_name: str, start: float, end: float) -> Array:
    """Return the mean direction of the windows in an interval, or else the nearest window's."""
    offsets = index.store.recordings.find_videos_around(video_name, start, end) or {video_name: 0.0}
    embeddings, overlaps = [], []
    for name, offset in offsets.items():
        timeline = index.load_snippet_timeline(name)
        video_embeddings = index.store.search_embeddings.get_embeddings(name)
        if timeline is None or video_embeddings is None:
            raise VadflowError(f"{name} has no footage to use as an example.")
        windows = build_window_timeline(timeline)
        embeddings.append(video_embeddings)
        overlaps.append(
            np.minimum(windows.end_times + offset, end)
            - np.maximum(windows.seconds[:-1] + offset, start)
        )
    seconds = np.concatenate(overlaps)
    rows = np.flatnonzero((seconds > 0) | (seconds == seconds.max()))
    weights = seconds[rows].clip(min=MOMENT_SECONDS)
    return l2_normalize(np.average(l2_normalize(np.concatenate(embeddings)[rows]), 0, weights))

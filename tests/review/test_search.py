"""Searching a history by text and by example."""

import numpy as np
import pytest

import vadflow
from tests.support import write_video
from vadflow.core.tracks import Timeline
from vadflow.core.vectors import l2_normalize
from vadflow.review.search_index import build_window_timeline, compute_search_embeddings
from vadflow.review.service import ReviewService

GRAY, RED = (128, 128, 128), (255, 0, 0)


def write_color_video(path, colors):
    """Show each color for 2 s."""
    frames = (np.full((32, 32, 3), color, np.uint8) for color in np.repeat(colors, 4, axis=0))
    return write_video(path, frames, 2)


def get_intervals(events):
    return sorted((event.video, event.start, event.end) for event in events)


def test_search_embeddings_average_four_snippets_and_never_span_a_gap():
    features = np.random.default_rng(0).normal(size=(3001, 16))
    gaps = np.where(np.arange(3001) == 5, 100.0, 0)
    timeline = Timeline(np.arange(3002) * 8, np.r_[0, np.cumsum(gaps + 0.5)], gaps)
    embeddings = compute_search_embeddings(features, timeline)
    windows = build_window_timeline(timeline)
    assert (windows.seconds[:4].tolist(), windows.end_times[1]) == ([0, 2, 103, 105], 3)
    edges = windows.edges // 8
    for embedding, start, stop in zip(embeddings, edges[:-1], edges[1:], strict=True):
        expected = l2_normalize(l2_normalize(features[start:stop]).mean(0))
        assert l2_normalize(embedding) @ expected > 0.999


def test_text_and_example_search_work_after_the_videos_are_deleted(tmp_path):
    paths = [
        write_color_video(tmp_path / "in/a.mp4", [GRAY, RED, GRAY, GRAY]),
        write_color_video(tmp_path / "in/b.mp4", [GRAY, GRAY, GRAY, GRAY, RED, GRAY]),
    ]
    vadflow.scan(paths, tmp_path / "out", find="a dog")
    for path in paths:
        path.unlink()
    service = ReviewService(tmp_path / "out")
    red_events = service.search.search_text("the  colour red").events
    assert get_intervals(red_events) == [("a.mp4", 2, 4), ("b.mp4", 8, 10)]
    assert get_intervals(service.search.search_similar("a.mp4", 3).events) == [("b.mp4", 8, 10)]
    results = service.search.search_text("a horse")
    assert not results.events
    assert {event.camera for event in results.near_misses} == {"camera 1"}
    with pytest.raises(vadflow.VadflowError, match="Type what to look for"):
        service.search.search_text(" ")


@pytest.mark.parametrize("max_cached_bytes", [0, 2**30])
def test_matches_that_are_adjacent_across_files_are_one_result(
    tmp_path, monkeypatch, max_cached_bytes
):
    monkeypatch.setattr("vadflow.review.search_index.BATCH_BYTES", 1, raising=False)
    monkeypatch.setattr(
        "vadflow.review.search_index.MAX_CACHED_BYTES", max_cached_bytes, raising=False
    )
    colors = [GRAY] * 7 + [RED] * 3 + [GRAY] * 9 + [RED]
    names = [f"ch01_202701031400{8 * index:02}.mp4" for index in range(5)]
    for index, name in enumerate(names):
        write_color_video(tmp_path / "in" / name, colors[4 * index : 4 * index + 4])
    vadflow.scan(tmp_path / "in", tmp_path / "out", find="a dog")
    service = ReviewService(tmp_path / "out")
    red_events = service.search.search_text("the colour red").events
    assert get_intervals(red_events) == [(names[1], 6, 12), (names[4], 6, 8)]
    assert get_intervals(service.search.search_similar(names[1], 11).events) == [(names[4], 6, 8)]

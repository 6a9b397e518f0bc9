"""Interactive search over a whole history, by text or by example.

One pass of dot products over the index makes a shortlist for each camera. The `search` method then
scores only the shortlist. Whole frames and objects each have an index.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from typing import NamedTuple

import numpy as np

from vadflow.core.errors import VadflowError
from vadflow.core.events import OBJECTS_DETAIL, Event
from vadflow.core.tracks import Array, Timeline, Track
from vadflow.encoders.objects.records import decode_label
from vadflow.events.extraction import find_events, find_near_misses, rank_events, to_pixel_box
from vadflow.events.ids import compute_event_id
from vadflow.extraction.recipe import Recipe
from vadflow.feedback.scopes import add_search_detail, format_search_scope
from vadflow.methods.interface import Footage
from vadflow.methods.object_observations import OBSERVATION_DTYPE, shift_rows
from vadflow.methods.search.constants import SCORE_THRESHOLD
from vadflow.methods.search.object_matches import rasterize_matches
from vadflow.methods.search.options import Options as SearchOptions
from vadflow.methods.search.queries import (
    CROP_IMAGE_EMBEDDINGS_KEY,
    CROP_NEGATIVE_EMBEDDINGS_KEY,
    CROP_PROMPT_EMBEDDINGS_KEY,
    IMAGE_EMBEDDINGS_KEY,
    NEGATIVE_EMBEDDINGS_KEY,
    PROMPT_EMBEDDINGS_KEY,
    encode_queries,
)
from vadflow.methods.search.scorer import SearchScorer, compute_median_embedding
from vadflow.review.object_index import ObjectIndex
from vadflow.review.object_search import (
    compute_median_crops,
    find_example_object,
    find_object_matches,
)
from vadflow.review.search_examples import (
    SearchExample,
    compute_example_embedding,
    locate_example,
)
from vadflow.review.search_index import (
    EmbeddingBlock,
    SearchIndex,
    build_window_timeline,
    compute_window_edges,
    find_top_indices,
    find_top_selected_indices,
)
from vadflow.review.search_masks import SearchMasks
from vadflow.review.search_scope import SearchFilter
from vadflow.store.overview import PositionedVideo
from vadflow.store.recordings import TIME_TOLERANCE_SECONDS
from vadflow.video.metadata import VideoMetadata, add_camera_and_time

MAX_RESULT_RUNS = 100
MAX_CHECKED_RUNS = 500  # Runs whose results are all masked do not count toward the limit above.
MAX_NEAR_MISSES = 12
NEAR_MISSES_PER_VIDEO = 3
EXAMPLE_NAME = "this moment"


class SearchResults(NamedTuple):
    """The matches above the threshold and the best ones below it, each by descending score."""

    events: list[Event]
    near_misses: list[Event]


class _Shortlist(NamedTuple):
    """A camera's best windows. `positions` has the video number and the window of each."""

    approximate_scores: Array
    positions: Array
    embeddings: Array


class _VideoScores(NamedTuple):
    """The scores of a video's shortlisted windows, and its objects that match."""

    window_scores: Mapping[int, float]
    object_matches: Array

    @property
    def max_score(self) -> float:
        return max([*self.window_scores.values(), *self.object_matches["score"].tolist()])


class _RunScores(NamedTuple):
    """The window scores of consecutive videos, and their object matches on `snippet_timeline`."""

    track: Track
    snippet_timeline: Timeline
    object_matches: Array


def search_by_text(
    index: SearchIndex,
    objects: ObjectIndex,
    recipe: Recipe,
    prompt: str,
    search_filter: SearchFilter,
) -> SearchResults:
    prompt = " ".join(prompt.split())
    if not prompt:
        raise VadflowError("Type what to look for.")
    if not recipe.supports_text_similarity:
        raise VadflowError(f"This scan's encoder, {recipe.display_name}, cannot encode text.")
    index.load_new_videos()
    objects.load_new_videos()
    options = SearchOptions(find=(prompt,), objects=bool(objects.samples))
    arrays = encode_queries(options, recipe, "cpu")

    def create_estimator(prompt_key: str, negatives_key: str) -> Callable[[EmbeddingBlock], Array]:
        def estimate_scores(block: EmbeddingBlock) -> Array:
            if block.max_negative_similarities is None:
                similarities = block.compute_similarities(arrays[negatives_key])
                block.max_negative_similarities = similarities.max(1)
            return (
                block.compute_similarities(arrays[prompt_key][0]) - block.max_negative_similarities
            )

        return estimate_scores

    scorer = SearchScorer(options, arrays)
    frame_keys = PROMPT_EMBEDDINGS_KEY, NEGATIVE_EMBEDDINGS_KEY
    crop_keys = CROP_PROMPT_EMBEDDINGS_KEY, CROP_NEGATIVE_EMBEDDINGS_KEY
    window_scores = _fit_baselines_and_score_shortlists(
        index, scorer, create_estimator(*frame_keys), search_filter
    )
    object_matches = find_object_matches(
        objects, scorer, create_estimator(*crop_keys), search_filter
    )
    results = _extract_events_and_near_misses(
        index, window_scores, object_matches, prompt, search_filter.masks
    )
    return _name_search(results, prompt)


def search_by_example(
    index: SearchIndex, objects: ObjectIndex, example: SearchExample, search_filter: SearchFilter
) -> SearchResults:
    """Search for `example`, and for the main object in it. The example itself is not returned."""
    index.load_new_videos()
    objects.load_new_videos()
    embedding = compute_example_embedding(index, example)
    queries = {
        camera: embedding - compute_median_embedding(sample.embeddings)
        for camera, sample in index.samples.items()
    }
    options = SearchOptions.model_validate({"like": [EXAMPLE_NAME]})
    scorer = SearchScorer(options, {IMAGE_EMBEDDINGS_KEY: embedding[None]})
    window_scores = _fit_baselines_and_score_shortlists(
        index,
        scorer,
        lambda block: block.compute_similarities(queries[block.camera]),
        search_filter,
    )
    object_matches = _match_example_object(objects, options, example, search_filter)
    results = _extract_events_and_near_misses(
        index, window_scores, object_matches, f"like {EXAMPLE_NAME}", search_filter.masks
    )
    name = f"like {example.video} at {example.seconds:.1f} s"
    return _name_search(_exclude_example(index, results, example), name)


def _exclude_example(
    index: SearchIndex, results: SearchResults, example: SearchExample
) -> SearchResults:
    videos = index.store.overview.get_videos(
        [example.video, *(event.video for events in results for event in events)]
    )

    def is_example(event: Event) -> bool:
        if not {example.video, event.video} <= videos.keys():
            return False
        origin, position = videos[example.video].position, videos[event.video].position
        shift = position.offset.seconds - origin.offset.seconds
        start, end = round(event.start + shift, 3), round(event.end + shift, 3)
        overlaps_event = example.event and start < example.event.end and example.event.start < end
        is_same_time = bool(overlaps_event) or start <= example.seconds <= end
        return position.recording == origin.recording and is_same_time

    return SearchResults(*(list(filterfalse(is_example, events)) for events in results))


def _name_search(results: SearchResults, name: str) -> SearchResults:
    """Mark the results with their search, to which a verdict on one of them is limited."""

    def name_event(event: Event) -> Event:
        event_id = compute_event_id(event.video, format_search_scope(name), event.start)
        return add_search_detail(replace(event, id=event_id), name)

    return SearchResults(*(list(map(name_event, events)) for events in results))


def _match_example_object(
    objects: ObjectIndex,
    options: SearchOptions,
    example: SearchExample,
    search_filter: SearchFilter,
) -> dict[int, Array]:
    median_crops = compute_median_crops(objects)
    video_name, seconds = locate_example(objects.store, example)
    crop = find_example_object(objects.store, video_name, seconds, example.event, median_crops)
    if crop is None:
        return {}
    scorer = SearchScorer(options, {CROP_IMAGE_EMBEDDINGS_KEY: crop[None]})
    scorer.median_crops = median_crops
    return find_object_matches(
        objects,
        scorer,
        lambda block: block.compute_similarities(crop - median_crops.get(block.camera, 0)),
        search_filter,
    )


def _fit_baselines_and_score_shortlists(
    index: SearchIndex,
    scorer: SearchScorer,
    estimate_scores: Callable[[EmbeddingBlock], Array],
    search_filter: SearchFilter,
) -> dict[int, dict[int, float]]:
    """Return the exact scores of each camera's best windows, by video number and then window."""
    scores: dict[int, dict[int, float]] = defaultdict(dict)
    for camera, shortlist in _select_shortlists(index, estimate_scores, search_filter).items():
        sample = index.samples[camera].embeddings
        scorer.fit_baseline([_wrap_as_footage(sample, camera)], is_verified_normal=False)
        exact_scores = scorer(_wrap_as_footage(shortlist.embeddings, camera)).score
        for (number, window), score in zip(
            shortlist.positions.tolist(), exact_scores.tolist(), strict=True
        ):
            scores[number][window] = score
    return scores


def _select_shortlists(
    index: SearchIndex,
    estimate_scores: Callable[[EmbeddingBlock], Array],
    search_filter: SearchFilter,
) -> dict[str, _Shortlist]:
    shortlists: dict[str, _Shortlist] = {}
    for block in index.iterate_blocks():
        is_selected = search_filter.select_videos(block.camera, block.video_numbers)
        if block.camera not in index.samples or not is_selected.any():
            continue
        scores = estimate_scores(block)
        best = find_top_selected_indices(scores, block.repeat_per_embedding(is_selected))
        shortlist = _Shortlist(scores[best], block.locate_windows(best), block.embeddings[best])
        if block.camera in shortlists:
            pairs = zip(shortlists[block.camera], shortlist, strict=True)
            merged = _Shortlist(*map(np.concatenate, pairs))
            best = find_top_indices(merged.approximate_scores)
            shortlist = _Shortlist(*(array[best] for array in merged))
        shortlists[block.camera] = shortlist
    return shortlists


def _extract_events_and_near_misses(
    index: SearchIndex,
    window_scores: Mapping[int, Mapping[int, float]],
    object_matches: Mapping[int, Array],
    label: str,
    masks: SearchMasks,
) -> SearchResults:
    events: list[Event] = []
    near_misses: list[Event] = []
    run_count = 0
    with index.store.begin_read():
        names = index.store.search_embeddings.get_names({*window_scores, *object_matches})
        no_matches = np.empty(0, OBSERVATION_DTYPE)
        scores = {
            name: _VideoScores(
                window_scores.get(number, {}), object_matches.get(number, no_matches)
            )
            for number, name in names.items()
        }
        for run in _select_best_runs(index, scores):
            results = _extract_run_results(_join_scores(index, run, scores), run, label)
            unmasked_events = list(filterfalse(masks.is_event_masked, results.events))
            events += unmasked_events
            near_misses += results.near_misses
            if unmasked_events or not results.events:
                run_count += 1
            if run_count == MAX_RESULT_RUNS:
                break
        unmasked_near_misses = filterfalse(masks.is_event_masked, rank_events(near_misses))
        return SearchResults(rank_events(events), [*islice(unmasked_near_misses, MAX_NEAR_MISSES)])


def _extract_run_results(
    scores: _RunScores, run: Sequence[PositionedVideo], label: str
) -> SearchResults:
    events = find_events(scores.track, SCORE_THRESHOLD, label=label)
    peak_count = NEAR_MISSES_PER_VIDEO * len(run)
    peaks = find_near_misses(scores.track, SCORE_THRESHOLD, peak_count, label=label)
    return SearchResults(
        [_assign_to_video(_add_best_object(item, scores, run[0].metadata), run) for item in events],
        [_assign_to_video(peak, run) for peak in peaks if peak.score],
    )


def _select_best_runs(
    index: SearchIndex, scores: Mapping[str, _VideoScores]
) -> list[list[PositionedVideo]]:
    """Return the best `MAX_CHECKED_RUNS` runs of adjacent videos that may hold a result."""
    peaks = {name: video_scores.max_score for name, video_scores in scores.items()}
    names = [
        name
        for rank, name in enumerate(sorted(peaks, key=lambda name: -peaks[name]))
        if rank < MAX_RESULT_RUNS or peaks[name] > SCORE_THRESHOLD
    ]
    runs: list[list[PositionedVideo]] = []
    previous_end = None
    for video in sorted(
        index.store.overview.get_videos(names).values(),
        key=lambda video: (video.position.recording, video.position.offset.frames),
    ):
        position = video.position
        if previous_end != (position.recording, position.offset.frames):
            runs.append([])
        runs[-1].append(video)
        previous_end = position.recording, position.end.frames
    runs.sort(key=lambda run: -max(peaks[video.name] for video in run))
    return runs[:MAX_CHECKED_RUNS]


def _join_scores(
    index: SearchIndex, run: Sequence[PositionedVideo], scores: Mapping[str, _VideoScores]
) -> _RunScores:
    """Return the scores of consecutive videos. A window outside the shortlist has 0."""
    timelines, window_scores, matches, window_starts, snippet_count = [], [], [], [], 0
    for video in run:
        timeline, video_scores = index.load_snippet_timeline(video.name), scores[video.name]
        if timeline is None:
            continue
        starts = compute_window_edges(timeline)[:-1]
        timelines.append(timeline)
        window_scores += [
            video_scores.window_scores.get(window, 0.0) for window in range(len(starts))
        ]
        matches.append(shift_rows(video_scores.object_matches, snippet_count))
        window_starts.append(starts + snippet_count)
        snippet_count += len(timeline)
    object_matches = np.concatenate(matches)
    object_scores = rasterize_matches(object_matches, snippet_count)[0]
    track = Track(
        Timeline.concatenate(list(map(build_window_timeline, timelines))),
        np.maximum(
            window_scores, np.maximum.reduceat(object_scores, np.concatenate(window_starts))
        ),
    )
    return _RunScores(track, Timeline.concatenate(timelines), object_matches)


def _add_best_object(event: Event, scores: _RunScores, metadata: VideoMetadata) -> Event:
    """Return `event` with the box, the classes and the frame of its best object match, if any."""
    timeline, matches = scores.snippet_timeline, scores.object_matches
    start, stop = timeline.find_snippet_range(event.start, event.end)
    matches = matches[(start <= matches["peak"]) & (matches["peak"] < stop)]
    if not len(matches):
        return event
    best = matches[matches["score"].argmax()]
    frame = int(timeline.edges[best["peak"] : best["peak"] + 2].sum()) // 2
    return replace(
        event,
        frame=frame,
        peak=round(timeline.frame_to_seconds(frame), 3),
        box=to_pixel_box(best["box"] * np.tile([metadata.width, metadata.height], 2)),
        details={OBJECTS_DETAIL: decode_label(best["labels"])},
    )


def _assign_to_video(event: Event, run: Sequence[PositionedVideo]) -> Event:
    """Return an event of a whole `run` as one of the video in which it starts."""
    origin = run[0].position.offset
    start = origin.seconds + event.start + TIME_TOLERANCE_SECONDS
    video = next(video for video in reversed(run) if video.position.offset.seconds <= start)
    offset = video.position.offset - origin
    # The rows of a search result count windows, so the offset in snippets does not apply.
    event = event.rebase(video.name, replace(offset, snippets=0))
    return add_camera_and_time(event, video.metadata)


def _wrap_as_footage(embeddings: Array, camera: str) -> Footage:
    return Footage(Timeline(np.arange(len(embeddings) + 1)), embeddings[:, None], scene=camera)

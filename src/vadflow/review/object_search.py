"""The part of the interactive search that matches objects."""

from collections.abc import Callable

import numpy as np

from vadflow.core.boxes import compute_box_ious
from vadflow.core.events import OBJECT_SEPARATOR, Event
from vadflow.core.tracks import Array
from vadflow.core.vectors import l2_normalize
from vadflow.methods.object_observations import ObjectObservations
from vadflow.methods.search.scorer import SearchScorer, compute_median_embedding
from vadflow.review.object_index import ObjectBlock, ObjectIndex
from vadflow.review.search_index import find_top_indices, find_top_selected_indices
from vadflow.review.search_scope import SearchFilter
from vadflow.store.event_store import EventStore

MIN_EVENT_BOX_IOU = 0.1


def find_object_matches(
    index: ObjectIndex,
    scorer: SearchScorer,
    estimate_scores: Callable[[ObjectBlock], Array],
    search_filter: SearchFilter,
) -> dict[int, Array]:
    """Return each camera's best matches of the only query of `scorer`, by video number."""
    shortlists: dict[str, tuple[Array, Array]] = {}
    for block in index.iterate_blocks():
        if not search_filter.select_videos(block.camera, block.video_numbers).any():
            continue
        numbers, matches = _match_selected_objects(
            block, scorer, estimate_scores(block), search_filter
        )
        if block.camera in shortlists:
            pairs = zip(shortlists[block.camera], (numbers, matches), strict=True)
            numbers, matches = map(np.concatenate, pairs)
        best = find_top_indices(matches["score"])
        shortlists[block.camera] = numbers[best], matches[best]
    return {
        number: matches[numbers == number]
        for numbers, matches in shortlists.values()
        for number in np.unique(numbers).tolist()
    }


def compute_median_crops(index: ObjectIndex) -> dict[str, Array]:
    """Return the median crop embedding of each camera that has crops."""
    return {
        camera: compute_median_embedding(sample.embeddings)
        for camera, sample in index.samples.items()
        if len(sample.embeddings)
    }


def find_example_object(
    store: EventStore,
    video_name: str,
    seconds: float,
    event: Event | None,
    median_crops: dict[str, Array],
) -> Array | None:
    """Return the embedding of the object that `video_name` shows at `seconds`, if it has one.

    That is the one in the box of `event`, which peaks then, or else the least typical one.
    """
    with store.begin_read():
        objects = store.search_objects.get_objects(video_name)
        record, tracks = store.videos.get_record(video_name), store.videos.get_tracks(video_name)
    if not (objects and record and tracks and objects.camera in median_crops):
        return None
    snippet = tracks.raw.timeline.find_snippet_range(seconds, seconds)[0]
    # Only every second snippet is inspected, so the nearest crop may be in the next one.
    is_visible = (objects.crops["start"] <= snippet + 1) & (snippet < objects.crops["stop"])
    if not is_visible.any():
        return None
    embeddings = l2_normalize(objects.embeddings[is_visible])
    priorities = np.linalg.norm(embeddings - median_crops[objects.camera], axis=1)
    frame_size = np.tile([record.metadata.width, record.metadata.height], 2)
    if event and event.box:
        boxes = objects.crops["box"][is_visible] * frame_size
        ious = compute_box_ious(boxes, np.array([event.box]))[:, 0]
        priorities = ious if ious.max() >= MIN_EVENT_BOX_IOU else priorities
    return embeddings[priorities.argmax()]


def _match_selected_objects(
    block: ObjectBlock, scorer: SearchScorer, crop_scores: Array, search_filter: SearchFilter
) -> tuple[Array, Array]:
    """Return the video number and the row of each match that passes `search_filter`."""
    camera, masks = block.camera, search_filter.masks
    is_selected = block.repeat_per_embedding(
        search_filter.select_videos(camera, block.video_numbers)
    )
    is_selected &= ~masks.find_masked_boxes(camera, block.crops["box"])
    numbers, matches = _match_block(
        block, scorer, find_top_selected_indices(crop_scores, is_selected)
    )
    is_masked = masks.find_masked_boxes(camera, matches["box"])
    is_kept = search_filter.select_videos(camera, numbers) & ~is_masked
    moved_numbers, moved_matches = _move_matches_to_crops(
        block, np.flatnonzero(is_selected), numbers[is_masked], matches[is_masked]
    )
    return np.r_[numbers[is_kept], moved_numbers], np.concatenate([matches[is_kept], moved_matches])


def _move_matches_to_crops(
    block: ObjectBlock, crop_indices: Array, numbers: Array, matches: Array
) -> tuple[Array, Array]:
    """Return a copy of each class match at every one of those crops that shows its class then.

    A class's row keeps only one box for an interval. If that box is masked, the class may still
    have been outside the masks, as a person is who walks from an ignored street to the door.
    """
    crops, crop_numbers = block.crops[crop_indices], block.locate_windows(crop_indices)[:, 0]
    has_crops = np.isin(numbers, crop_numbers)
    moved_numbers, moved_matches = [numbers[:0]], [matches[:0]]
    separator = OBJECT_SEPARATOR.encode()
    for number, match in zip(numbers[has_crops], matches[has_crops], strict=True):
        rows = crops[slice(*np.searchsorted(crop_numbers, [number, number + 1]))]
        # A crop's first label is that of its own object.
        is_same_class = np.strings.partition(rows["labels"], separator)[0] == match["labels"]
        rows = rows[
            is_same_class & (match["start"] <= rows["peak"]) & (rows["peak"] < match["stop"])
        ]
        rows["score"], rows["labels"] = match["score"], match["labels"]
        moved_numbers.append(np.full(len(rows), number))
        moved_matches.append(rows)
    return np.concatenate(moved_numbers), np.concatenate(moved_matches)


def _match_block(
    block: ObjectBlock, scorer: SearchScorer, crop_indices: Array
) -> tuple[Array, Array]:
    """Return the video number and the row of each match among the classes and those crops."""
    embeddings = l2_normalize(block.embeddings[crop_indices])
    observations = ObjectObservations(block.classes, block.crops[crop_indices], embeddings)
    rows = np.concatenate([observations.classes, observations.crops])
    rows["score"] = scorer.score_objects(observations, block.camera)[:, 0]
    numbers = np.r_[block.class_video_numbers, block.locate_windows(crop_indices)[:, 0]]
    is_match = rows["score"] > 0
    return numbers[is_match], rows[is_match]

"""Splitting footage into shots, in each of which the view and its illumination are constant."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from vadflow.cameras.identification import (
    SAME_CAMERA_MIN_SIMILARITY,
    cluster_camera_signatures,
    compute_background_signature,
    detect_shots,
)
from vadflow.cameras.tampering import TamperingInterval, find_incident_stop
from vadflow.cameras.view_structure import has_same_geometry
from vadflow.core.tracks import Array, Track, find_true_ranges
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.interface import Footage
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.backgrounds import compute_background_thumbnail
from vadflow.methods.recommended.one_class.text_scorer import TextScorer, TextScores
from vadflow.methods.recommended.one_class.view_switches import find_view_switches

SWITCH_REASON = "the whole picture is changing"


@dataclass(frozen=True)
class Shot:
    """A range of snippets with one camera view.

    Attributes:
        start: The index of its first snippet in the footage that was split.
        footage: The snippets without their embeddings, which are too large to hold for days of
            video. `text_scores` has all that is computed from them.
        view_snippet_count: The length of all shots with this view in the footage that was split.
        background_signature: The unit vector that identifies the view.
        background_thumbnail: The median of its thumbnails.
        camera_signature: That of the longest shot if this is the same view, however it is lit.
        camera_name: The video's scene, or empty if this is not the view of its longest shot.
        text_scores: The zero-shot scores of each snippet.
        content_hash: A hash of the thumbnails, which is independent of the file that holds them.
    """

    start: int
    footage: Footage
    view_snippet_count: int
    background_signature: Array
    background_thumbnail: Array
    camera_signature: Array
    camera_name: str
    text_scores: TextScores
    content_hash: bytes


def split_into_shots(
    footage: Footage, intervals: list[TamperingInterval], text_scorer: TextScorer
) -> list[Shot]:
    """Split `footage` at cuts, switches and tampering `intervals`. The last two are in no shot."""
    thumbnails = np.asarray(footage.outputs[THUMBNAIL_OUTPUT])
    ranges = _find_shot_ranges(footage, thumbnails, intervals)
    lengths = np.diff(ranges).ravel()
    longest = int(lengths.argmax())
    signatures = [compute_background_signature(thumbnails[slice(*bounds)]) for bounds in ranges]
    backgrounds = [compute_background_thumbnail([thumbnails[slice(*bounds)]]) for bounds in ranges]
    is_main_view = [
        has_same_signature(signature, signatures[longest])
        or has_same_geometry(background, backgrounds[longest])
        for signature, background in zip(signatures, backgrounds, strict=True)
    ]
    shots = []
    for index, (start, stop) in enumerate(ranges):
        segment = footage.slice_snippets(start, stop)
        is_main = is_main_view[index]
        shot = Shot(
            start,
            footage=segment.remove_embeddings(),
            view_snippet_count=int(lengths[is_main_view].sum()) if is_main else stop - start,
            background_signature=signatures[index],
            background_thumbnail=backgrounds[index],
            camera_signature=signatures[longest if is_main else index],
            camera_name=footage.scene if is_main else "",
            text_scores=text_scorer.score_features(segment.features),
            content_hash=hashlib.sha256(thumbnails[start:stop].tobytes()).digest(),
        )
        shots.append(shot)
    return shots


def join_shot_tracks(footage: Footage, tracks_by_start: dict[int, Track]) -> Track:
    """Return the track of `footage`, given those of its shots.

    A switch gets the lower of the scores on its two sides, so that it neither starts an event nor
    interrupts one, such as a fire that flares up. Longer ranges between shots score 0.
    """
    snippet_count = len(footage.timeline)
    scores = np.full(snippet_count, np.nan)
    detail_names = next(iter(tracks_by_start.values())).details
    details = {name: np.full(snippet_count, "", object) for name in detail_names}
    details["why"][:] = SWITCH_REASON
    boxes = np.full((snippet_count, 4), np.nan, np.float32)
    for start, track in tracks_by_start.items():
        snippets = slice(start, start + len(track.score))
        scores[snippets] = track.score
        for name, values in track.details.items():
            details[name][snippets] = values
        if track.boxes is not None:
            boxes[snippets] = track.boxes
    for start, stop in find_true_ranges(np.isnan(scores)):
        is_bridged = start and stop - start <= count_nominal_snippets(ONE_CLASS.max_switch_seconds)
        scores[start:stop] = np.nanmin(scores[start - 1 : stop + 1]) if is_bridged else 0
    return Track(footage.timeline, scores, details=details, boxes=boxes if footage.index else None)


def group_shots_by_camera(shots: list[Shot]) -> list[list[Shot]]:
    """Group `shots` by camera name, and the unnamed ones by clustering their signatures."""
    unnamed_signatures = [shot.camera_signature for shot in shots if not shot.camera_name]
    cluster_indices = iter(cluster_camera_signatures(unnamed_signatures))
    groups: dict[str | int, list[Shot]] = defaultdict(list)
    for shot in shots:
        if shot.camera_name:
            groups[shot.camera_name].append(shot)
        else:
            groups[next(cluster_indices)].append(shot)
    return list(groups.values())


def has_same_signature(signature: Array, other_signature: Array) -> bool:
    """Return whether two signatures show the same view without a shift, in similar light."""
    return bool(signature @ other_signature > SAME_CAMERA_MIN_SIMILARITY)


def _find_shot_ranges(
    footage: Footage, thumbnails: Array, intervals: list[TamperingInterval]
) -> list[tuple[int, int]]:
    """Return the half-open snippet range of each shot. There is always at least one."""
    is_steady = np.ones(len(thumbnails), bool)
    for start, stop in find_view_switches(thumbnails):
        is_steady[start:stop] = False
    for interval in intervals:
        stop = find_incident_stop(thumbnails, footage.timeline, interval)
        is_steady[interval.start : stop] = False
    return [
        (offset + start, offset + stop)
        for offset, range_stop in find_true_ranges(is_steady) or [(0, 1)]
        for start, stop in detect_shots(thumbnails[offset:range_stop])
    ]

"""Linking synthetic detections into tracklets."""

import numpy as np
import pytest

from vadflow.core.tracks import Timeline
from vadflow.encoders.objects.records import Detections, pack_detections
from vadflow.tracking.tracker import MAX_MISS_COUNT, build_tracklets

WIDTH, HEIGHT = 0.05, 0.2


def make_detection(left, speed=0, label="person", confidence=0.9):
    box = [left, 0.4, left + WIDTH, 0.4 + HEIGHT]
    arrays = map(np.array, ([confidence], [box], [[speed, 0]]))
    return Detections(np.array([label], object), *arrays)


def track_frames(frames, aspect_ratio=1):
    """Each frame is a list of detections, or None if it was not inspected. They are 1 s apart."""
    no_detections = make_detection(0)[:0]
    records = [
        pack_detections(None if frame is None else Detections.concatenate([no_detections, *frame]))
        for frame in frames
    ]
    edges = np.arange(len(frames) + 1)
    return build_tracklets(np.concatenate(records), Timeline(edges, edges * 1.0), aspect_ratio)


def list_snippet_indices(tracklets):
    return [tracklet.snippet_indices.tolist() for tracklet in tracklets]


def test_crossing_objects_keep_their_identities():
    """Between seconds 2 and 3 they swap positions, so the nearest box is the wrong one."""
    frames = [
        [make_detection(0.1 + 0.15 * second, 0.15), make_detection(0.85 - 0.15 * second, -0.15)]
        for second in range(6)
    ]
    rightward, leftward = track_frames(frames)
    assert np.diff(rightward.centers[:, 0]) == pytest.approx([0.15] * 5, abs=1e-3)
    assert np.diff(leftward.centers[:, 0]) == pytest.approx([-0.15] * 5, abs=1e-3)


def test_tracklet_continues_across_a_missed_detection():
    frames = [[make_detection(0.3 * second, 0.3)] for second in range(4)]
    frames[2] = []
    (tracklet,) = track_frames(frames)
    assert tracklet.snippet_indices.tolist() == [0, 1, 3]
    assert tracklet.interpolate_boxes(np.array([2]))[0, 0] == pytest.approx(0.6, abs=1e-3)


def test_tracklet_ends_at_the_first_of_too_many_misses():
    frames = [[make_detection(0.5)], *[[]] * (MAX_MISS_COUNT + 1), [make_detection(0.5)]]
    first, second = track_frames(frames)
    assert (first.stop, second.start, second.stop) == (1, len(frames) - 1, len(frames))


def test_object_persists_while_no_frame_is_inspected():
    frames = [[make_detection(0.5)], *[None] * 20, [make_detection(0.5)], *[None] * 5]
    (tracklet,) = track_frames(frames)
    assert (tracklet.snippet_indices.tolist(), tracklet.stop) == ([0, 21], len(frames))


def test_only_labels_of_one_category_are_linked():
    labels = "car", "truck", "car", "person"
    tracklets = track_frames([[make_detection(0.5, label=label)] for label in labels])
    assert list_snippet_indices(tracklets) == [[0, 1, 2], [3]]
    assert [tracklet.label for tracklet in tracklets] == ["car", "person"]


def test_low_confidence_detection_continues_a_tracklet_but_starts_none():
    frames = [[make_detection(0.5, confidence=confidence)] for confidence in (0.35, 0.9, 0.35)]
    assert list_snippet_indices(track_frames(frames)) == [[1, 2]]


def test_relative_speed_is_in_body_heights_for_any_aspect_ratio():
    (tracklet,) = track_frames([[make_detection(0.5, speed=0.1)]], aspect_ratio=2)
    assert tracklet.relative_speeds == pytest.approx([0.1 * 2 / HEIGHT], rel=1e-2)


def test_video_without_inspections_has_no_tracklets():
    assert track_frames([None] * 3) == []


def test_next_visitor_does_not_continue_the_tracklet_of_one_who_left():
    visit = [[make_detection(0.4)], []]
    assert len(track_frames([*visit, *[None] * 60, *visit])) == 2

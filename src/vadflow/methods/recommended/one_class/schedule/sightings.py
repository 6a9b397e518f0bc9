"""The people and vehicles in footage that are certain enough to count as visits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vadflow.core.tracks import Array
from vadflow.encoders.objects.records import RECORD_DTYPE
from vadflow.encoders.protocol import DETECTIONS_OUTPUT
from vadflow.methods.interface import Footage
from vadflow.tracking.activity_log import MOTION_CHANNEL, RECORDED_CHANNEL, ActivityLog
from vadflow.tracking.categories import Category
from vadflow.tracking.tracklet import Tracklet

VISITOR_CATEGORIES = Category.PERSON, Category.VEHICLE


@dataclass(frozen=True)
class SightingConstants:
    """Chosen on `ordinary`, where they reject static false detections and cars taken for people."""

    min_confidence: float = 0.8
    min_relative_speed: float = 0.1  # By optical flow, in object sizes per second.
    observation_count: int = 2  # This many observations must pass both,
    max_seconds: float = 10  # within this time, which is shorter than a scorer's context,
    min_relative_shift: float = 0.25  # while a side of the box moves this many object sizes.


SIGHTING = SightingConstants()


class Sighting(NamedTuple):
    """A tracklet, and the ascending snippets in which it certainly moves."""

    tracklet: Tracklet
    snippet_indices: Array


def find_sightings(footage: Footage) -> list[Sighting]:
    sightings = [
        Sighting(tracklet, _find_confirmed_snippets(tracklet))
        for tracklet in footage.build_tracklets()
        if tracklet.category in VISITOR_CATEGORIES
    ]
    return [sighting for sighting in sightings if len(sighting.snippet_indices)]


def get_log_times(footage: Footage) -> Array:
    """Return each snippet's start on the time axis of an `ActivityLog` of `footage`."""
    times = footage.wall_clock_times
    return footage.timeline.seconds[:-1] if times is None else times


def build_activity_log(footage: Footage) -> ActivityLog:
    times = get_log_times(footage)
    snippets = np.column_stack([times, times + footage.timeline.snippet_durations])
    records = np.asarray(footage.outputs[DETECTIONS_OUTPUT]).view(RECORD_DTYPE).ravel()
    # A frame is inspected only if something has moved.
    coverage = {RECORDED_CHANNEL: snippets, MOTION_CHANNEL: snippets[records["is_inspected"]]}
    visits = [
        ActivityLog({sighting.tracklet.category.value: snippets[sighting.snippet_indices]})
        for sighting in find_sightings(footage)
    ]
    return ActivityLog.merge_logs([ActivityLog(coverage), *visits])


def _find_confirmed_snippets(tracklet: Tracklet) -> Array:
    """Return the snippets of each run of observations that satisfies `SIGHTING`."""
    candidates = np.flatnonzero(
        (tracklet.detections.confidences >= SIGHTING.min_confidence)
        & (tracklet.relative_speeds >= SIGHTING.min_relative_speed)
    )
    if len(candidates) < SIGHTING.observation_count:
        return candidates[:0]
    runs = np.lib.stride_tricks.sliding_window_view(candidates, SIGHTING.observation_count)
    boxes = tracklet.detections.boxes * np.tile([tracklet.aspect_ratio, 1], 2)
    shifts = np.ptp(boxes[runs], axis=1).max(1) / tracklet.sizes.max(1)[runs[:, 0]]
    is_brief = np.ptp(tracklet.times[runs], axis=1) <= SIGHTING.max_seconds
    confirmed_runs = runs[is_brief & (shifts >= SIGHTING.min_relative_shift)]
    return tracklet.snippet_indices[np.unique(confirmed_runs)]

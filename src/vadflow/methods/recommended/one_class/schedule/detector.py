"""The cell detector, extended with findings about when people and vehicles appear."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from vadflow.core.tracks import Array, Track
from vadflow.methods.interface import Fitted, Footage, Training
from vadflow.methods.recommended.one_class.cell_detector import CellDetector, fit_cell_detector
from vadflow.methods.recommended.one_class.objects.findings import Finding, add_findings
from vadflow.methods.recommended.one_class.schedule.baseline import ScheduleBaseline
from vadflow.methods.recommended.one_class.schedule.sightings import (
    VISITOR_CATEGORIES,
    build_activity_log,
    find_sightings,
    get_log_times,
)
from vadflow.methods.recommended.one_class.schedule.visits import (
    UnusualTime,
    judge_visit,
    measure_idle_seconds,
)
from vadflow.methods.recommended.options import Options
from vadflow.tracking.activity_log import ActivityLog
from vadflow.tracking.categories import Category

# Only the start of a visit is a finding, so that a visit of any length is one event.
MAX_FINDING_SECONDS = 20

type Visit = tuple[Category, float]  # With its start time.


def fit_schedule_detector(options: Options, training: Training) -> Fitted:
    fitted = fit_cell_detector(options, training)
    baseline = ScheduleBaseline()
    baseline.fit_logs([example.footage for example in training.examples], is_verified_normal=True)
    return replace(fitted, arrays=fitted.arrays | baseline.to_arrays())


class ScheduleDetector(CellDetector):
    """Judges each visit against the baseline, and against the camera's activity before it."""

    def __init__(self, options: Options, fitted: Fitted) -> None:
        super().__init__(options, fitted)
        self._schedule_baseline = ScheduleBaseline.from_arrays(fitted.arrays)
        self._verified_keys: set[tuple[Path, str] | None] = set()

    def fit_baseline(self, normal: Iterable[Footage], is_verified_normal: bool = True) -> None:
        videos = []

        def iter_and_retain_videos() -> Iterator[Footage]:
            for video in normal:
                videos.append(video.remove_embeddings())
                yield video

        super().fit_baseline(iter_and_retain_videos(), is_verified_normal)
        self._schedule_baseline.fit_logs(videos, is_verified_normal)
        if is_verified_normal:
            self._verified_keys |= {_get_video_key(video) for video in videos if video.index}

    def export_baseline(self) -> dict[str, Array]:
        return super().export_baseline() | self._schedule_baseline.to_arrays()

    def import_baseline(self, arrays: Mapping[str, Array]) -> None:
        super().import_baseline(arrays)
        self._schedule_baseline = ScheduleBaseline.from_arrays(arrays)
        self._verified_keys = set()

    def __call__(self, footage: Footage) -> Track:
        track = super().__call__(footage)
        # A finding in verified normal footage would raise the threshold that is calibrated on it.
        if _get_video_key(footage) in self._verified_keys:
            return track
        visits = self._find_unusual_visits(footage)
        if not visits:
            return track
        return add_findings(track, _iter_findings(footage, visits), footage.index)

    def _find_unusual_visits(self, footage: Footage) -> dict[Visit, UnusualTime]:
        log = footage.activity_log or build_activity_log(footage)
        visits = _judge_visits(footage, log, self._schedule_baseline)
        # Without a known scene, only its view shows that `footage` is from a baseline's camera.
        is_scene_known = self._schedule_baseline.has_scene(footage.scene)
        if visits and not is_scene_known and not self.has_baseline(footage):
            return _judge_visits(footage, log, ScheduleBaseline())
        return visits


def _judge_visits(
    footage: Footage, log: ActivityLog, baseline: ScheduleBaseline
) -> dict[Visit, UnusualTime]:
    """Return the unusual visits in `log` that start during `footage`."""
    times, has_clock = get_log_times(footage), footage.wall_clock_times is not None
    unusual_visits = {}
    for category in VISITOR_CATEGORIES:
        start_times = log.get_intervals(category)[:, 0]
        for time in start_times[(start_times >= times.min()) & (start_times <= times.max())]:
            # Later footage is excluded, because a watch may or may not have received it yet.
            earlier = log.clip_times(-np.inf, time).select_nearest_days(time)
            idle_seconds = measure_idle_seconds(earlier, category, time)
            if time == start_times[0]:
                idle_seconds += baseline.measure_unvisited_seconds(footage.scene, category)
            baseline_log = baseline.get_dated_log(footage.scene).select_nearest_days(time)
            combined = ActivityLog.merge_logs([baseline_log, earlier])
            unusual_time = judge_visit(combined, category, time, idle_seconds, has_clock)
            if unusual_time:
                unusual_visits[category, float(time)] = unusual_time
    return unusual_visits


def _iter_findings(footage: Footage, visits: Mapping[Visit, UnusualTime]) -> Iterator[Finding]:
    """Yield a finding for the first object of each of `visits`."""
    times, sightings = get_log_times(footage), find_sightings(footage)
    for (category, start_time), (score, reason) in visits.items():
        is_early = (times >= start_time) & (times < start_time + MAX_FINDING_SECONDS)
        candidates = [
            (indices[is_early[indices]], tracklet)
            for tracklet, indices in sightings
            if tracklet.category == category and is_early[indices].any()
        ]
        if candidates:
            indices, tracklet = min(candidates, key=lambda candidate: candidate[0][0])
            start, stop = int(indices[0]), int(indices[-1]) + 1
            boxes = tracklet.interpolate_boxes(np.arange(start, stop))
            yield Finding(start, stop, score, boxes, reason, tracklet.label)


def _get_video_key(footage: Footage) -> tuple[Path, str] | None:
    return (footage.index.path, footage.index.cache_key) if footage.index else None

"""One camera's baseline of objects, and the scoring of a shot against it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from vadflow.core.events import OBJECTS_DETAIL
from vadflow.core.tracks import Array, Track
from vadflow.methods.boxes import denormalize_boxes
from vadflow.methods.interface import Footage
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.objects.attribution import explain_snippets
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.methods.recommended.one_class.objects.falls import find_falls
from vadflow.methods.recommended.one_class.objects.findings import (
    Finding,
    add_findings,
    build_signal,
)
from vadflow.methods.recommended.one_class.objects.fusion import (
    Evidence,
    fuse_evidence,
    measure_activity,
)
from vadflow.methods.recommended.one_class.objects.rarity import find_rare_objects
from vadflow.methods.recommended.one_class.objects.running import find_runners
from vadflow.methods.recommended.one_class.objects.stop_baseline import StopBaseline
from vadflow.methods.recommended.one_class.objects.subjects import (
    find_absent_subjects,
    find_traffic,
)
from vadflow.methods.recommended.one_class.objects.traffic import TrafficBaseline
from vadflow.methods.recommended.one_class.signal_extraction import Signals
from vadflow.methods.recommended.one_class.signals import (
    TEXT_SIGNAL,
    SignalNormalizer,
    combine_signal_scores,
)
from vadflow.tracking.tracklet import Tracklet


@dataclass(frozen=True)
class ObjectBaseline:
    """What moves and what comes to rest on one camera.

    `seconds` is the equivalent duration of unverified motion that the camera's baseline has seen.
    """

    traffic: TrafficBaseline
    stops: StopBaseline
    seconds: float

    @classmethod
    def fit(cls, shot_signals: Sequence[Signals], is_verified_normal: bool) -> Self:
        """Fit to one camera's shots, with one shot's tracklets in memory at a time."""
        shots = [signals.footage for signals in shot_signals]
        traffic = TrafficBaseline.fit(chain.from_iterable(shot.build_tracklets() for shot in shots))
        tracked_shots = ((shot, shot.build_tracklets()) for shot in shots)
        stops = StopBaseline.fit(tracked_shots, is_verified_normal)
        seconds = sum(
            np.where(signals.motion_mask, 1, OBJECTS.still_footage_weight)
            @ signals.footage.timeline.snippet_durations
            for signals in shot_signals
        )
        weight = OBJECTS.verified_footage_weight if is_verified_normal else 1
        return cls(traffic, stops, weight * float(seconds))

    @classmethod
    def create_for_unknown_camera(cls) -> Self:
        stops = StopBaseline.fit([], is_verified_normal=False)
        return cls(TrafficBaseline.fit([]), stops, OBJECTS.unknown_camera_seconds)

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays to store in a model file, with `prefix` before each key."""
        arrays = self.traffic.to_arrays(prefix) | self.stops.to_arrays(prefix)
        return arrays | {f"{prefix}seconds": np.array([self.seconds])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> Self | None:
        """Invert `to_arrays`, or return None if the model does not use objects."""
        if f"{prefix}seconds" not in arrays:
            return None
        return cls(
            TrafficBaseline.from_arrays(arrays, prefix),
            StopBaseline.from_arrays(arrays, prefix),
            arrays[f"{prefix}seconds"].item(),
        )

    def score_shot(
        self,
        signals: Signals,
        normalizer: SignalNormalizer,
        enabled_signals: Array,
        is_in_baseline: bool,
    ) -> Track:
        """Return the track of the shot behind `signals`, from those and from its tracklets."""
        footage = signals.footage
        tracklets = footage.build_tracklets()
        object_signals = [
            build_signal(footage.timeline, findings)
            for findings in (
                find_rare_objects(tracklets, self.traffic, is_in_baseline),
                find_runners(tracklets, footage.timeline, self.traffic),
                find_falls(tracklets, footage),
            )
        ]
        evidence = self._collect_evidence(
            signals, normalizer, enabled_signals, tracklets, object_signals
        )
        scores, signal_scores = fuse_evidence(evidence)
        reasons, boxes, objects = explain_snippets(
            signals, object_signals, signal_scores, tracklets, normalizer.is_fallback
        )
        track = Track(
            footage.timeline,
            scores,
            details={"why": reasons, OBJECTS_DETAIL: objects},
            boxes=denormalize_boxes(boxes, footage.index) if footage.index else None,
        )
        return add_findings(track, self.stops.find_anomalies(footage, tracklets), footage.index)

    def find_actions(self, footage: Footage) -> Iterator[Finding]:
        """Yield the running and the falls in `footage`, each with its own anomaly score."""
        tracklets = footage.build_tracklets()
        runners = find_runners(tracklets, footage.timeline, self.traffic)
        for finding in chain(runners, find_falls(tracklets, footage)):
            yield replace(
                finding, scores=combine_signal_scores(np.reshape(finding.scores, (-1, 1)))
            )

    def _collect_evidence(
        self,
        signals: Signals,
        normalizer: SignalNormalizer,
        enabled_signals: Array,
        tracklets: Sequence[Tracklet],
        object_signals: Sequence[Track],
    ) -> Evidence:
        cell_scores = normalizer.compute_signal_scores(signals.values) * enabled_signals
        z_scores = normalizer.compute_z_scores(signals.values)
        return Evidence(
            np.column_stack([cell_scores, *(signal.score for signal in object_signals)]),
            boxes=np.array([*signals.boxes, *(signal.boxes for signal in object_signals)]),
            text_log_odds=signals.values[:, TEXT_SIGNAL],
            is_subject_absent=find_absent_subjects(signals.text_reasons, tracklets),
            has_traffic=find_traffic(tracklets, len(signals.values)),
            activity=measure_activity(z_scores, enabled_signals, signals.motion_mask),
            baseline_seconds=self.seconds,
            offset=ONE_CLASS.unknown_camera_score if normalizer.is_fallback else 0,
        )

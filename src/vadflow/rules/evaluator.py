"""Evaluating a camera's rules on consecutive snippets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vadflow.cameras.masks import is_box_masked, rasterize_polygons
from vadflow.cameras.rules import Polygon, Rule
from vadflow.core.boxes import compute_box_ious
from vadflow.core.events import Box, Event
from vadflow.core.tracks import Array, Offset
from vadflow.encoders.objects.records import Detections, unpack_detections
from vadflow.encoders.protocol import DETECTIONS_OUTPUT, THUMBNAIL_OUTPUT
from vadflow.methods.interface import Footage
from vadflow.rules.constants import RULES
from vadflow.rules.object_classes import matches_label
from vadflow.rules.object_tracker import ObjectTracker
from vadflow.rules.prompts import PromptMatches
from vadflow.rules.state import MatchRun, NormalizedBox, RuleState, TrackedObject
from vadflow.rules.visits import Observation, create_visit, is_same_visit, join_visits, merge_visits
from vadflow.rules.zones import is_box_in_zone
from vadflow.tracking.categories import Category, get_category

TIME_TOLERANCE_SECONDS = 0.01


@dataclass(frozen=True)
class BoundRule:
    """A rule with the values that its conditions have in one `Footage`.

    Attributes:
        polygon: Its zone, or None if it has none.
        schedule_mask: Whether each snippet is within its hours and days.
        prompt_matches: The matches of its `find` prompt, or None if it has none.
    """

    rule: Rule
    polygon: Polygon | None
    schedule_mask: Array
    prompt_matches: PromptMatches | None = None


class RuleEvaluator:
    """Finds the visits in `footage`, and updates `state` in place. Events are named `video`."""

    def __init__(
        self, rules: Sequence[BoundRule], footage: Footage, state: RuleState, video: str
    ) -> None:
        assert footage.index
        self._rules, self._footage, self._state, self._video = rules, footage, state, video
        self._frame_size = footage.index.width, footage.index.height
        polygons = footage.index.mask_polygons
        self._mask_raster = rasterize_polygons(polygons) if polygons else None
        self._tracker = ObjectTracker(state, footage.aspect_ratio)
        self._start_times = footage.timeline.seconds.tolist()
        self._end_times = footage.timeline.end_times.tolist()
        self._visits: dict[str, list[Event]] = defaultdict(list)

    def process_snippets(self, start: int, stop: int) -> None:
        """Evaluate the snippets [`start`, `stop`), which must follow those of the state."""
        outputs = self._footage.outputs
        frames = {}
        if DETECTIONS_OUTPUT in outputs:
            frames = unpack_detections(outputs[DETECTIONS_OUTPUT][start:stop])
        for index, thumbnail in enumerate(np.asarray(outputs[THUMBNAIL_OUTPUT][start:stop]), start):
            detections = self._drop_masked_detections(frames.get(index - start))
            self._tracker.process_snippet(self._start_times[index], detections, thumbnail)
            for bound in self._rules:
                if bound.schedule_mask[index]:
                    self._apply_rule(bound, index)

    def get_visits(self, rule: Rule) -> list[Event]:
        """Return the visits so far, in time order. The first may start before the footage."""
        return merge_visits(self._visits[rule.name], rule)

    def _drop_masked_detections(self, detections: Detections | None) -> Detections | None:
        raster = self._mask_raster
        if raster is None or not detections:
            return detections
        boxes = map(self._to_pixel_box, detections.boxes.tolist())
        return detections[
            ~np.array([is_box_masked(box, *self._frame_size, raster) for box in boxes])
        ]

    def _apply_rule(self, bound: BoundRule, index: int) -> None:
        rule, matches = bound.rule, bound.prompt_matches
        objects = list(self._iterate_matching_objects(bound, index))
        if rule.requires_object:
            for item in objects:
                self._extend_run(rule, item.runs, index, item)
        elif objects or (matches and matches.frame_mask[index]):
            self._extend_run(rule, self._state.frame_runs, index, next(iter(objects), None))

    def _iterate_matching_objects(self, bound: BoundRule, index: int) -> Iterator[TrackedObject]:
        rule, time = bound.rule, self._start_times[index]
        for item in self._state.objects:
            if (
                _is_active(item, rule, time)
                and matches_label(rule, item.label)
                and (bound.polygon is None or is_box_in_zone(item.box, bound.polygon))
                and _matches_prompt(item, bound, index)
            ):
                yield item

    def _extend_run(
        self, rule: Rule, runs: dict[str, MatchRun], index: int, item: TrackedObject | None
    ) -> None:
        """Add a matching snippet to the rule's run in `runs`, and record it if it is due."""
        edges = self._footage.timeline.edges[index : index + 2].tolist()
        start = Offset(self._start_times[index], edges[0], index)
        end = Offset(self._end_times[index], edges[1], index + 1)
        run = runs.get(rule.name)
        is_continued = run and start.seconds - run.end_seconds <= RULES.max_gap_seconds
        run = runs[rule.name] = MatchRun(run.start if run and is_continued else start, end.seconds)
        if end.seconds - run.start.seconds < rule.min_seconds - TIME_TOLERANCE_SECONDS:
            return
        frame = sum(edges) // 2
        seconds = float(np.interp(frame, edges, [start.seconds, end.seconds]))
        observation = Observation(seconds, frame)
        if item:
            observation = Observation(seconds, frame, item.label, self._to_pixel_box(item.box))
        visit = create_visit(rule, run.start, end, observation, self._video)
        visits = self._visits[rule.name]
        if visits and is_same_visit(visits[-1], visit):
            visit = join_visits(visits.pop(), visit, rule)
        visits.append(visit)

    def _to_pixel_box(self, box: NormalizedBox) -> Box:
        width, height = self._frame_size
        left, top, right, bottom = box
        return (
            round(left * width),
            round(top * height),
            round(right * width),
            round(bottom * height),
        )


def _is_active(item: TrackedObject, rule: Rule, time: float) -> bool:
    """Return whether `item` is present at `time`, and has moved recently enough."""
    if item.moved_time is None or item.present_time != time:
        return False
    is_person = get_category(item.label) is Category.PERSON
    max_idle_seconds = RULES.max_person_idle_seconds if is_person else RULES.max_idle_seconds
    return time - item.moved_time <= max_idle_seconds + rule.min_seconds


def _matches_prompt(item: TrackedObject, bound: BoundRule, index: int) -> bool:
    matches = bound.prompt_matches
    if matches is None or (bound.rule.requires_object and matches.frame_mask[index]):
        return True
    ious = compute_box_ious(matches.get_boxes(index), np.array([item.box]))
    return bool((ious >= RULES.min_match_iou).any())

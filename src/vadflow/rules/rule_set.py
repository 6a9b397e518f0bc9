"""The rules of all cameras, and binding them to a camera's footage."""

from collections.abc import Mapping, Sequence

import numpy as np

from vadflow.cameras.rules import CameraRules, Polygon, Rule
from vadflow.cameras.schedules import compute_schedule_mask
from vadflow.core.errors import VadflowError, logger
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import DETECTIONS_OUTPUT
from vadflow.events.scored_video import EncodedVideo
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import Footage
from vadflow.rules.evaluator import BoundRule
from vadflow.rules.object_classes import validate_object_names
from vadflow.rules.prompts import PromptMatcher
from vadflow.rules.zones import find_zone
from vadflow.video.wall_clock import compute_wall_clock_times


class RuleSet:
    """The rules of `cameras`, for footage with the outputs of `recipes`.

    Construction raises `VadflowError` if a rule needs an output that `recipes` lacks.
    """

    def __init__(
        self, cameras: Mapping[str, CameraRules], recipes: Mapping[str, Recipe], device: str
    ) -> None:
        self.cameras = cameras
        self._logged_warnings: set[str] = set()
        self._prompt_matchers: dict[str, PromptMatcher] = {}
        for name, camera in cameras.items():
            for rule in camera.rules:
                _validate_model_outputs(name, rule, recipes)
            prompts = tuple(dict.fromkeys(rule.find for rule in camera.rules if rule.find))
            if prompts:
                self._prompt_matchers[name] = PromptMatcher(prompts, recipes["features"], device)

    def has_rules(self, camera_name: str) -> bool:
        return camera_name in self.cameras and bool(self.cameras[camera_name].rules)

    def bind_rules(
        self,
        videos: Sequence[EncodedVideo],
        footage: Footage,
        start: int,
        drawn_zones: Mapping[str, Polygon],
    ) -> tuple[list[BoundRule], list[str]]:
        """Return the rules that apply to `footage`, and a warning for each one that cannot.

        `footage` joins the `videos` of a camera with rules, and is evaluated from snippet `start`.
        """
        name = videos[0].metadata.camera
        camera, matcher = self.cameras[name], self._prompt_matchers.get(name)
        matches = matcher.match_prompts(footage, start) if matcher else {}
        times = _compute_local_times(videos, camera)
        rules, warnings = [], []
        for rule in camera.rules:
            polygon = find_zone(rule.zone, camera.zones, drawn_zones)
            prefix = f"the rule {rule.name!r} of {name} is not applied"
            if rule.zone and polygon is None:
                warnings.append(f"{prefix}, because its zone {rule.zone!r} has been deleted")
            elif rule.has_schedule and times is None:
                warnings.append(
                    f"{prefix} to videos with no time of day, because it has hours or days. "
                    "Name the files like 2026-11-03_22-15-00.mp4"
                )
            else:
                mask = np.ones(len(footage.timeline), bool)
                if times is not None:
                    mask = compute_schedule_mask(times, rule.hours, rule.days)
                rules.append(BoundRule(rule, polygon, mask, matches.get(rule.find)))
        self._log_new_warnings(warnings)
        return rules, warnings

    def _log_new_warnings(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            if warning not in self._logged_warnings:
                logger.warning("Warning: %s.", warning)
                self._logged_warnings.add(warning)


def _compute_local_times(videos: Sequence[EncodedVideo], camera: CameraRules) -> Array | None:
    """Return the time of each snippet on the camera's clock, or None if a video has none."""
    times = [
        compute_wall_clock_times(video.metadata.start_time, video.timeline, camera.timezone)
        for video in videos
    ]
    known_times = [part for part in times if part is not None]
    return np.concatenate(known_times) if len(known_times) == len(times) else None


def _validate_model_outputs(camera_name: str, rule: Rule, recipes: Mapping[str, Recipe]) -> None:
    subject = f"The rule {rule.name!r} of {camera_name}"
    remedy = "Remove the rule, or run it in another scan or watch without --model."
    embedding_recipe, detection_recipe = recipes.get("features"), recipes.get(DETECTIONS_OUTPUT)
    if rule.find and not (embedding_recipe and embedding_recipe.supports_text_similarity):
        raise VadflowError(f"{subject} has `find`, but the model has no text encoder. {remedy}")
    if rule.requires_object:
        if not (detection_recipe and detection_recipe.detector):
            raise VadflowError(f"{subject} matches objects, but the model detects none. {remedy}")
        validate_object_names(camera_name, rule, detection_recipe.detector)

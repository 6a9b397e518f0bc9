"""Matching the `find` prompts of rules, with the `search` method."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vadflow.core.tracks import Array
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import Footage
from vadflow.methods.object_observations import (
    OBSERVATION,
    OBSERVATION_DTYPE,
    has_object_outputs,
    iterate_observations,
)
from vadflow.methods.search.constants import SCORE_THRESHOLD
from vadflow.methods.search.options import Options
from vadflow.methods.search.queries import encode_queries
from vadflow.methods.search.scorer import SearchScorer


@dataclass(frozen=True)
class PromptMatches:
    """`frame_mask` has a value per snippet. `observations` has the matching classes and crops."""

    frame_mask: Array
    observations: Array

    def get_boxes(self, snippet_index: int) -> Array:
        """Return the (N, 4) boxes of the objects that match in a snippet."""
        rows = self.observations
        is_current = (rows["start"] <= snippet_index) & (snippet_index < rows["stop"])
        return rows["box"][is_current].astype(float)


class PromptMatcher:
    """Matches `prompts` against footage whose embeddings come from `recipe`."""

    def __init__(self, prompts: tuple[str, ...], recipe: Recipe, device: str) -> None:
        self._prompts = prompts
        options = Options(find=prompts)
        self._scorer = SearchScorer(options, encode_queries(options, recipe, device))

    def match_prompts(self, footage: Footage, start: int) -> Mapping[str, PromptMatches]:
        """Return each prompt's matches in `footage`. Those before `start` may be left out.

        No camera baseline applies, so a match does not depend on how much video came before it.
        """
        frame_scores = self._scorer(replace(footage, outputs={})).classes
        observations = self._match_objects(footage, start) if has_object_outputs(footage) else {}
        return {
            prompt: PromptMatches(
                frame_scores[prompt] > SCORE_THRESHOLD,
                observations.get(prompt, np.empty(0, OBSERVATION_DTYPE)),
            )
            for prompt in self._prompts
        }

    def _match_objects(self, footage: Footage, start: int) -> dict[str, Array]:
        batches = {prompt: [np.empty(0, OBSERVATION_DTYPE)] for prompt in self._prompts}
        # An observation applies to the snippets after it, for up to `max_hold_seconds`.
        seconds = footage.timeline.seconds
        first = int(np.searchsorted(seconds, seconds[start] - OBSERVATION.max_hold_seconds))
        for observations in iterate_observations(footage, first, len(footage.timeline)):
            rows = np.concatenate([observations.classes, observations.crops])
            scores = self._scorer.score_objects(observations, footage.scene)
            for prompt, prompt_scores in zip(self._prompts, scores.T, strict=True):
                batches[prompt].append(rows[prompt_scores > SCORE_THRESHOLD])
        return {prompt: np.concatenate(rows) for prompt, rows in batches.items()}

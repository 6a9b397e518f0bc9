"""The recipe: a feature-extraction config, which identifies a set of features."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from vadflow.core.tracks import Timeline
from vadflow.encoders.protocol import OBJECT_OUTPUTS, VECTOR_OUTPUT
from vadflow.encoders.settings import EncoderSettings
from vadflow.storage.files import hash_values
from vadflow.video.index import VideoIndex

# Extraction takes hours, so cache keys depend on this number and not on the source code. Increment
# it with any change to what a recipe computes.
RECIPE_VERSION = 2
DEFAULT_SNIPPET_SECONDS = 0.5  # The sampling interval, unless a benchmark prescribes another.


class Recipe(EncoderSettings):
    """One `output` of an encoder per snippet or, with `root`, precomputed features."""

    output: str = VECTOR_OUTPUT
    stride: PositiveInt | Literal["even"] = 16
    seconds: PositiveFloat | None = None
    root: Path | None = None
    name: str = "imported"
    clip: bool = False
    test_crop: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _validate_stride_and_output(self) -> Self:
        if self.stride == "even" and self.root is None:
            raise ValueError("stride: even describes precomputed features, so it requires root")
        if self.output not in self.backend.output_names:
            output_names = ", ".join(self.backend.output_names)
            raise ValueError(f"{self.model} has the outputs {output_names}, not {self.output}")
        return self

    def find_setting_conflict(self) -> str | None:
        """Return an error message if a setting would have no effect.

        This is not a validator, because the recipes of stored models are exempt.
        """
        if self.seconds and self.root:
            return (
                f"`seconds` does not apply to the precomputed features in {self.root}. "
                "Set `seconds: null`, and specify their `stride`."
            )
        default_stride = Recipe.model_fields["stride"].default
        if self.seconds and self.stride != default_stride:
            return (
                f"`stride: {self.stride}` has no effect while `seconds` is {self.seconds:g}. "
                "Set `seconds: null` to sample by frames, "
                f"or `stride: {default_stride}` to sample by time."
            )
        return None

    @property
    def supports_text_similarity(self) -> bool:
        """Whether the features are in the embedding space of the model's text encoder."""
        return self.backend.has_text_encoder and (self.root is None or self.clip)

    @property
    def uses_detector(self) -> bool:
        """Whether extracting `output` runs `detector`."""
        return self.output in OBJECT_OUTPUTS and self.detector is not None

    @property
    def crop_count(self) -> int:
        """The objects are those of the whole frame, whatever `view` is."""
        return 1 if self.output in OBJECT_OUTPUTS else super().crop_count

    def dump_effective_settings(self) -> dict[str, Any]:
        """Return the settings, without `detector` if `output` does not depend on it."""
        return self.model_dump(exclude=None if self.output in OBJECT_OUTPUTS else {"detector"})

    @property
    def encoder_pass_id(self) -> str:
        """An ID that is equal for recipes whose outputs come from the same run of an encoder."""
        sampling = f"{self.seconds:g}s" if self.seconds else f"{self.stride}f"
        model_slug = re.sub(r"\W+", "-", self.model_basename.lower(), flags=re.ASCII).strip("-")
        digest = hash_values(RECIPE_VERSION, self.weights_id, self.seconds, *self.numerics_key)
        if self.output in OBJECT_OUTPUTS:
            return f"objects-{sampling}-{hash_values(digest, self.detector_id)[:8]}"
        return f"{model_slug or 'model'}-{self.view}-{sampling}-{digest[:8]}"

    @property
    def id(self) -> str:
        """The name of the directories that hold these features."""
        if self.root:
            return f"imported-{hash_values(self.root, self.stride)[:8]}"
        if self.output == VECTOR_OUTPUT:
            return self.encoder_pass_id
        return f"{self.encoder_pass_id}-{self.output}"

    @property
    def display_name(self) -> str:
        """The model and its non-default options, as in the `features` column of result tables."""
        if self.root:
            return self.name
        if not self.backend.has_weights:
            return "optical flow"
        if self.output in OBJECT_OUTPUTS:
            return Path(self.detector).name if self.detector else "moving regions"
        model_name = self.model_basename.removesuffix("-quickgelu")
        if self.backend.has_text_encoder and not re.search("clip|lip|coca", model_name, re.I):
            model_name = f"CLIP {model_name}"
        parts = [model_name]
        if self.pretrained_tag and self.pretrained_tag != "openai":
            parts.append(self.pretrained_tag)
        if self.view != "whole":
            parts.append(self.view)
        if self.preset != "default":
            parts.append(self.preset)
        if self.scale != 1:
            parts.append(f"scale {self.scale:.2f}")
        return ", ".join(parts)

    def beside(self, output: str) -> Recipe:
        """Return the recipe of `output` for the same snippets.

        It uses this encoder if that has `output`, and otherwise optical flow.
        """
        if output in OBJECT_OUTPUTS and self.preset == "default":
            # Objects are never encoded in a still image, so training and scans can share them.
            return self.model_copy(update={"output": output, "skip_quiet": True})
        if output in self.backend.output_names:
            return self.model_copy(update={"output": output})
        flow_recipe = Recipe(
            model="motion:flow", output=output, stride=self.stride, seconds=self.seconds
        )
        if self.skips_static_gops:  # Both recipes can then use one decode pass.
            return flow_recipe.model_copy(update={"preset": "fast", "skip_quiet": True})
        return flow_recipe

    def build_snippet_timeline(self, index: VideoIndex) -> Timeline:
        """Return a video's snippets. The first also covers any frames before its sampled ones."""
        timeline = self.build_sampling_timeline(index)
        return index.build_timeline(np.r_[0, timeline.edges[1:]]) if timeline.edges[0] else timeline

    def build_sampling_timeline(self, index: VideoIndex) -> Timeline:
        """Return the frames of each snippet, by `seconds` if that is set and otherwise by `stride`.

        The frames before the first snippet complete the last snippet of the previous video.
        """
        if self.seconds:
            return index.build_timeline_by_seconds(self.seconds)
        return index.build_timeline_by_frames(int(self.stride))

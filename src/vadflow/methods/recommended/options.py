"""The settings of the `recommended` method. The same defaults serve every dataset."""

from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from vadflow.core.settings import UnitInterval
from vadflow.encoders.protocol import (
    GRAYSCALE_OUTPUT,
    MOTION_OUTPUT,
    OBJECT_OUTPUTS,
    PATCHES_OUTPUT,
    THUMBNAIL_OUTPUT,
)
from vadflow.extraction.recipe import DEFAULT_SNIPPET_SECONDS, Recipe
from vadflow.methods.default_prompts import ANOMALY_PROMPTS
from vadflow.methods.interface import MethodOptions, Requirement, ThresholdSource, Training


class Options(MethodOptions):
    """The settings of all three detectors. The field names are keys in configs and model files."""

    learns_from = "any"

    # The weakly supervised detector, used if there are abnormal training videos.
    window_seconds: PositiveFloat = 64  # The maximum window duration.
    smooth_seconds: NonNegativeFloat = 2.4  # The temporal sigma of score smoothing.
    edge: NonNegativeFloat = 2  # Its range sigma, in logits. With 0, the filter is Gaussian.
    cut_similarity: float = 0.35  # The cosine similarity below which a camera cut is assumed.
    whether_weight: NonNegativeFloat = 8  # The scale of the window classifier's logit.
    whether_bias: float = 2.4  # The bias of the window classifier's logit.
    when_weight: NonNegativeFloat = 0.6  # The scale of the snippet localizer's logit.
    when_floor: UnitInterval = 0.1  # The lower bound of the snippet localizer's probability.
    text_weight: NonNegativeFloat = 1  # The weight of the prior from the class descriptions.
    contrast: bool = True  # Whether the localizer sees a snippet's residual from its window.
    motion: bool = True  # Whether the window classifier sees the features' rate of change.
    search: bool = True  # Whether to pseudo-label the windows of long videos without event times.
    cropped: UnitInterval = 0.125  # The fraction of localizer samples with crop augmentation.
    rounds: PositiveInt = 3  # The localizer's self-training rounds.
    dropout: float = Field(default=0.6, ge=0, lt=1)  # The localizer's input dropout.
    steps: PositiveInt = 150  # The localizer's steps per round.
    learning_rate: PositiveFloat = 1e-3
    ridge: PositiveFloat = 0.3  # The window classifier's regularization strength.
    max_windows: PositiveInt = 2000  # The limit on normal and on abnormal training windows.

    # The cell detector, used if all training videos are normal. `motion` enables its motion signal.
    places: bool = True  # Whether to use this detector rather than the embedding detector.
    objects: bool = True  # Whether it detects and judges objects.
    looks: bool = True  # Whether the appearance signal is enabled.
    change: bool = True  # Whether the change signal is enabled.
    alarming: tuple[str, ...] = ANOMALY_PROMPTS  # The text signal's prompts. Empty disables it.
    subject: str = "a person"  # The posture signal's generic prompt.
    everyday: tuple[str, ...] = ()  # Its prompts for normal postures. Empty disables it.

    # The embedding detector, used instead if `places` is false or the features are precomputed.
    neighbours: PositiveInt = 5  # The number of nearest neighbors that are averaged.
    anchor: UnitInterval = 0.8  # The fraction of the anchor snippets' residual to subtract.
    rows_per_scene: PositiveInt = 8192  # The limit on each scene's snippets in the memory bank.

    def needs(self) -> set[Requirement]:
        return {"features", "descriptions", "events"}

    def uses_cell_detector(self, recipe: Recipe, classes: list[str]) -> bool:
        return self.places and len(classes) < 2 and not recipe.root

    def recipes(self, features: Recipe, classes: list[str]) -> dict[str, Recipe]:
        """Return `features`, adapted and extended with spatial outputs for the cell detector.

        That detector needs the full frame, and snippets that are short at any frame rate.
        """
        if not self.uses_cell_detector(features, classes):
            return {"features": features}
        overrides: dict[str, Any] = {"view": "whole"}
        has_default_sampling = features.stride == Recipe().stride and not features.seconds
        if has_default_sampling:
            overrides["seconds"] = DEFAULT_SNIPPET_SECONDS
        recipe = features.model_copy(update=overrides)
        output_names = [PATCHES_OUTPUT, MOTION_OUTPUT, THUMBNAIL_OUTPUT]
        if self.objects:
            output_names += [*OBJECT_OUTPUTS, GRAYSCALE_OUTPUT]
        return {"features": recipe} | {name: recipe.beside(name) for name in output_names}

    def threshold_from(self, training: Training) -> ThresholdSource:
        return "fit" if self.uses_cell_detector(training.recipe, training.classes) else "folds"

"""Choosing the model that a scan's options ask for."""

from vadflow.core.errors import VadflowError
from vadflow.core.names import NORMAL_LABEL
from vadflow.encoders.settings import Preset
from vadflow.extraction.recipe import DEFAULT_SNIPPET_SECONDS, Recipe
from vadflow.methods.interface import Training
from vadflow.methods.recommended.options import Options as RecommendedOptions
from vadflow.methods.search.options import Options as SearchOptions
from vadflow.pipeline.options import ScanOptions
from vadflow.training.fit import train_model
from vadflow.training.model import Model


def load_or_create_scan_model(options: ScanOptions) -> Model:
    """Return the user's model, a search model, or else `recommended` with no camera baselines."""
    if options.model:
        model = Model.load(options.model, options.trust)
        _validate_scene(model, options.scene)
        return model
    detector = options.detector_settings.detector
    recipe = Recipe(seconds=DEFAULT_SNIPPET_SECONDS, skip_quiet=True, detector=detector)
    training = Training([], [NORMAL_LABEL], recipe, device=options.device)
    if options.prompts or options.example_images:
        search_options = SearchOptions(find=options.prompts, like=options.example_images)
        return train_model("search", search_options, training, None)
    return train_model("recommended", RecommendedOptions(), training, None)


def apply_preset(model: Model, preset: Preset | None) -> Model:
    """Return `model` with its features extracted under `preset`, if one is given."""
    recipe = model.card.recipe
    if preset in (None, recipe.preset):
        return model
    changes = {"preset": preset, "skip_quiet": preset == "fast" or recipe.skip_quiet}
    return model.replace_card_fields(recipe=recipe.model_copy(update=changes))


def _validate_scene(model: Model, scene: str) -> None:
    """A model that uses captions accepts any description. Others need a scene that they know."""
    scenes = model.card.training_scenes
    if scene and "captions" not in model.options.needs() and scene.casefold() not in scenes:
        remedy = f"Choose from {', '.join(scenes)}." if scenes else "It knows none."
        raise VadflowError(f"The model does not know the scene {scene!r}. {remedy}")

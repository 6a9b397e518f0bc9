"""The settings of the `search` method."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from vadflow.encoders.protocol import OBJECT_OUTPUTS
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import MethodOptions, Requirement


class Options(MethodOptions):
    """The queries: text prompts in `find`, and paths of example images in `like`.

    With `objects`, they also match the objects in a frame, unless the features are precomputed.
    """

    learns_from = "nothing"

    find: tuple[str, ...] = ()
    like: tuple[Path, ...] = ()
    objects: bool = True

    @model_validator(mode="after")
    def _require_query(self) -> Self:
        if not (self.find or self.like):
            raise ValueError("set `find` to text prompts, or `like` to example images")
        return self

    @property
    def query_labels(self) -> list[str]:
        """The class label of each query, with prompts before images."""
        image_names = [path.name for path in self.like]
        if len(set(image_names)) < len(image_names):
            image_names = [str(path) for path in self.like]
        return [*self.find, *(f"like {name}" for name in image_names)]

    def files(self) -> list[Path]:
        return list(self.like)

    def needs(self) -> set[Requirement]:
        return {"features", "clip_features"} if self.find else {"features"}

    def uses_objects(self, recipe: Recipe) -> bool:
        has_outputs = set(OBJECT_OUTPUTS) <= set(recipe.backend.output_names)
        return self.objects and has_outputs and not recipe.root

    def recipes(self, features: Recipe, classes: list[str]) -> dict[str, Recipe]:
        output_names = OBJECT_OUTPUTS if self.uses_objects(features) else ()
        return {"features": features} | {name: features.beside(name) for name in output_names}

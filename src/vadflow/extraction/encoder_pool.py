"""Encoders that stay loaded from one extraction to the next."""

from collections import defaultdict
from collections.abc import Iterable

from vadflow.encoders.protocol import Encoder
from vadflow.extraction.recipe import Recipe
from vadflow.runtime.devices import select_device_and_reserve_gpu
from vadflow.runtime.memory import trim_heap
lazy from vadflow.encoders.objects.encoder import ObjectEncoder  # It imports torch.


class EncoderPool:
    """Loads each encoder once. Loading one costs more than encoding a live camera's segment."""

    def __init__(self) -> None:
        self._encoders: dict[tuple[str, frozenset[str], str], Encoder] = {}

    def get_or_load_encoders(self, recipes: Iterable[Recipe], device: str) -> dict[str, Encoder]:
        """Return the encoders that compute `recipes`, by `Recipe.encoder_pass_id`."""
        recipes_by_pass: dict[str, list[Recipe]] = defaultdict(list)
        for recipe in recipes:
            recipes_by_pass[recipe.encoder_pass_id].append(recipe)
        encoders = {}
        for pass_id, pass_recipes in recipes_by_pass.items():
            output_names = frozenset(recipe.output for recipe in pass_recipes)
            key = pass_id, output_names, device
            if key not in self._encoders:
                torch_device = select_device_and_reserve_gpu(device)
                self._encoders[key] = pass_recipes[0].load_encoder(torch_device, output_names)
                trim_heap()
            encoders[pass_id] = self._encoders[key]
        return encoders

    def preload_models(self, recipes: Iterable[Recipe], device: str) -> None:
        """Load the encoders now, including the models that would wait for the first motion."""
        for encoder in self.get_or_load_encoders(recipes, device).values():
            if isinstance(encoder, ObjectEncoder):
                encoder.load_models()

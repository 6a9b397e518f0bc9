"""A project's datasets: their listings, experiments, recipes and result paths."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vadflow.core.errors import VadflowError, format_truncated_list
from vadflow.datasets.formats import read_dataset
from vadflow.datasets.schema import Dataset
from vadflow.extraction.recipe import Recipe
from vadflow.methods.compatibility import find_incompatibility, get_model_classes
from vadflow.storage.files import write_text_atomically
from vadflow.video.source_files import split_stream_suffix
from vadflow.workflow.config import load_config
from vadflow.workflow.experiments import Experiment, resolve_experiment
from vadflow.workflow.listing import Listing
from vadflow.workflow.schema import Config

MAX_SUGGESTED_SCENES = 30


class Project:
    """The validated config and its datasets, by name. A dataset is read on first use."""

    def __init__(self, raw_config: Mapping[str, Any]) -> None:
        self.config = load_config(raw_config)
        self._datasets: dict[str, ProjectDataset] = {}

    def __getitem__(self, name: str) -> ProjectDataset:
        if name not in self._datasets:
            self._datasets[name] = ProjectDataset(self.config, name)
        return self._datasets[name]

    def list_default_targets(self) -> list[str]:
        """Return the report of every dataset, except benchmarks that are not downloaded.

        If none remains, return the first dataset's report, whose error says how to get the data.
        """
        names = [
            name
            for name, settings in self.config.datasets.items()
            if settings.format == "sheet" or settings.root.is_dir()
        ]
        if not names:
            names = list(self.config.datasets)[:1]
        return [str(self[name].results_directory / "report.html") for name in names]

    def write_requested_recipes(self) -> None:
        """Record the recipes that this run needs, so that one decoding pass extracts them all."""
        for dataset in self._datasets.values():
            recipe_ids = sorted(dataset.requested_recipe_ids)
            with suppress(OSError):  # Without the file, each recipe takes a separate pass.
                write_text_atomically(dataset.requested_recipes_path, json.dumps(recipe_ids))


class ProjectDataset:
    """One dataset of a project.

    While Snakemake builds its job graph, `requested_recipe_ids` collects the recipes that the
    planned jobs read. Jobs run in other processes, and call `read_requested_recipes`.
    """

    def __init__(self, config: Config, name: str) -> None:
        if name not in config.datasets:
            raise VadflowError(
                f"There is no dataset {name}. Add it under datasets in the config, "
                f"or choose from {', '.join(config.datasets)}."
            )
        self.config = config
        self.name = name
        self.settings = config.datasets[name]
        self.recipe = self.settings.features
        self.results_directory = config.results / name
        self.requested_recipes_path = self.results_directory / "features/.needed.json"
        self.requested_recipe_ids: set[str] = set()
        self._listings: dict[Path | None, Listing] = {}
        if self.results_directory.resolve() == self.settings.root.resolve():
            raise VadflowError(
                f"Results would overwrite {self.results_directory}, which is datasets.{name}.root. "
                "Set results to another directory."
            )

    @property
    def listing(self) -> Listing:
        """The listing for the dataset's default recipe."""
        return self.get_listing(self.recipe.root)

    def get_listing(self, feature_root: Path | None) -> Listing:
        """Return the listing, with each video's precomputed feature files under `feature_root`."""
        if feature_root not in self._listings:
            dataset = read_dataset(self.name, self.settings, feature_root)
            self._check_scenes_exist(dataset)
            self._listings[feature_root] = Listing(dataset, self.settings.shards)
        return self._listings[feature_root]

    def _check_scenes_exist(self, dataset: Dataset) -> None:
        """Raise if this dataset's `scenes` setting names a scene that it does not have.

        Inherited top-level entries are ignored, since they may be meant for other datasets.
        """
        overrides = self.settings.scenes.items() - self.config.scenes.items()
        configured_scenes = {scene for scene, _ in overrides}
        existing_scenes = {video.scene for video in dataset.videos}
        if configured_scenes - existing_scenes and self.settings.exclude:
            # A scene still exists when all of its videos are excluded.
            with suppress(VadflowError):
                unfiltered_settings = self.settings.model_copy(update={"exclude": ()})
                unfiltered_dataset = read_dataset(self.name, unfiltered_settings)
                existing_scenes = {video.scene for video in unfiltered_dataset.videos}
        unknown_scenes = sorted(configured_scenes - existing_scenes)
        if not unknown_scenes:
            return
        choices = format_truncated_list(sorted(existing_scenes - {""}), MAX_SUGGESTED_SCENES)
        remedy = (
            f"Choose from {choices}." if choices else "Its videos have no scenes, so remove it."
        )
        raise VadflowError(
            f"Config, datasets.{self.name}.scenes: the dataset has no scene "
            f"{format_truncated_list(unknown_scenes)}. {remedy}"
        )

    def get_experiment(self, name: str) -> Experiment:
        """Return the experiment's settings on this dataset, without reading the dataset."""
        try:
            return resolve_experiment(self.config, name, self.settings)
        except VadflowError as error:
            if name not in self.config.experiments:
                raise
            raise VadflowError(
                f"On dataset {self.name}, {name} conflicts with the settings that it inherits.\n"
                f"{error}"
            ) from None

    def get_compatible_experiment(self, name: str) -> Experiment:
        """Return the experiment, or raise at planning time if it cannot run on this dataset."""
        experiment = self.get_experiment(name)
        incompatibility = self._find_incompatibility(experiment)
        if incompatibility:
            raise VadflowError(f"On dataset {self.name}, {name} {incompatibility}")
        return experiment

    def _find_incompatibility(self, experiment: Experiment) -> str | None:
        """Return why `experiment` cannot run on this dataset, as text that follows its name."""
        dataset = self.listing.dataset
        try:
            incompatibility = find_incompatibility(experiment.options, experiment.recipe, dataset)
            if incompatibility:
                return incompatibility
            recipes = self.get_experiment_recipes(experiment).values()
        except ValidationError as error:
            reasons = "; ".join(detail["msg"] for detail in error.errors())
            return f"derives an invalid recipe from its `features` settings: {reasons}"
        needs_videos = not all(recipe.root for recipe in recipes)
        if self.recipe.root and needs_videos and not _has_video_files(dataset):
            return (
                f"encodes the videos with {experiment.recipe.model}, and {self.settings.root} has "
                "none. Add the videos, or choose an experiment that uses the precomputed features."
            )
        return None

    def get_classes(self, experiment: Experiment) -> list[str]:
        """Return the class labels of the experiment's model."""
        return get_model_classes(experiment.options, self.listing.dataset)

    def get_experiment_recipes(self, experiment: Experiment) -> dict[str, Recipe]:
        """Return the recipes that the experiment's method reads, by the method's names for them."""
        return experiment.options.recipes(experiment.recipe, self.get_classes(experiment))

    @cached_property
    def recipes_by_id(self) -> dict[str, Recipe]:
        """The recipes of the dataset and of its compatible experiments.

        A job has only a recipe's ID, so this includes experiments that no target needs. Their
        errors, of any type since a method may be a plugin, must not fail the job. An experiment
        that a target does need has already raised its error in `get_compatible_experiment`.
        """
        self.get_listing(self.recipe.root)  # An error in the dataset itself must propagate.
        recipes = {self.recipe.id: self.recipe}
        for name in self.config.experiments:
            with suppress(Exception):
                experiment = self.get_compatible_experiment(name)
                for recipe in experiment.recipe, *self.get_experiment_recipes(experiment).values():
                    recipes.setdefault(recipe.id, recipe)
        return recipes

    def find_recipe_by_weights_id(self, weights_id: str) -> Recipe:
        """Return a recipe whose encoder has `weights_id`.

        `recipes_by_id` is insufficient: the ID of precomputed features does not include the model,
        and cost.csv needs the encoder of an experiment that may be incompatible.
        """
        for recipe in self.recipes_by_id.values():
            with suppress(VadflowError, OSError):
                if recipe.weights_id == weights_id:
                    return recipe
        for name in self.config.experiments:
            with suppress(VadflowError, OSError):
                recipe = self.get_experiment(name).recipe
                if recipe.weights_id == weights_id:
                    return recipe
        raise VadflowError(f"No experiment on dataset {self.name} uses the weights {weights_id}.")

    def read_requested_recipes(self) -> list[Recipe]:
        """Return the recipes that the current run needs, or none if they were not recorded."""
        try:
            recipe_ids = json.loads(self.requested_recipes_path.read_text())
        except OSError, ValueError:
            return []
        recipes = self.recipes_by_id
        return [recipes[recipe_id] for recipe_id in recipe_ids if recipe_id in recipes]

    def get_shard_index_path(self, shard: str) -> Path:
        return self.results_directory / f"index/{shard}.parquet"

    def get_shard_features_path(self, recipe: Recipe, shard: str) -> Path:
        return self.results_directory / "features" / recipe.id / f"{shard}.npy"

    def get_detector_marker_path(self, recipe: Recipe) -> Path:
        return self.results_directory / f"weights/detectors/{recipe.detector_id}.json"

    def get_run_directory(self, experiment_name: str, seed: int) -> Path:
        return self.results_directory / "runs" / experiment_name / f"seed{seed}"


def _has_video_files(dataset: Dataset) -> bool:
    paths = (split_stream_suffix(video.path)[0] for video in dataset.videos if video.path)
    return any(path.exists() for path in paths)

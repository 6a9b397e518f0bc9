"""The input functions of the rules. Each returns paths that the job of a `JobPlan` depends on.

A download's output is a marker file: the downloaded data itself goes to the cache.
"""

from pathlib import Path

from vadflow.datasets.formats import check_split_not_empty
from vadflow.datasets.schema import Split
from vadflow.extraction.recipe import Recipe
from vadflow.workflow.plan import JobPlan


def list_shard_indexes(plan: JobPlan) -> list[Path]:
    return [plan.dataset.get_shard_index_path(shard) for shard in plan.listing.videos_by_shard]


def list_extraction_weight_markers(plan: JobPlan) -> list[Path]:
    """Return the markers of the recipe's encoder and detector, if extraction needs them."""
    recipe = plan.recipe
    if recipe.root or not recipe.backend.has_weights:
        return []
    paths = [_get_encoder_marker_path(plan, recipe)]
    if recipe.uses_detector:
        paths.append(plan.dataset.get_detector_marker_path(recipe))
    return paths


def list_cost_weight_markers(plan: JobPlan) -> list[Path]:
    return [_get_encoder_marker_path(plan, plan.dataset.get_experiment("wsvad_clip").recipe)]


def list_training_weight_markers(plan: JobPlan) -> list[Path]:
    """Return the markers of the text encoder and of the backbones, if the method uses them."""
    experiment = plan.experiment
    paths = []
    if "text" in experiment.options.needs() or experiment.recipe.supports_text_similarity:
        paths.append(_get_encoder_marker_path(plan, experiment.recipe))
    if experiment.options.downloads():
        paths.append(plan.dataset.results_directory / f"weights/{experiment.name}.json")
    return paths


def list_conceptnet_markers(plan: JobPlan) -> list[Path]:
    """Return the ConceptNet marker, if the source is a URL and any label must be looked up."""
    settings = plan.dataset.settings.concepts
    if settings.is_url and set(plan.concept_labels) - settings.listed.keys():
        return [plan.dataset.results_directory / "concepts/download.json"]
    return []


def list_concept_tables(plan: JobPlan) -> list[Path]:
    """Return the concept table for the experiment's threshold, if its method needs concepts."""
    if "concepts" not in plan.experiment.options.needs():
        return []
    threshold = plan.experiment.concepts.threshold
    return [plan.dataset.results_directory / f"concepts/above_{threshold}.csv"]


def request_training_shards(plan: JobPlan) -> list[Path]:
    return _request_recipes_and_list_shards(plan, "train")


def request_test_shards(plan: JobPlan) -> list[Path]:
    check_split_not_empty(plan.dataset.name, plan.listing.test, "test")
    return _request_recipes_and_list_shards(plan, "test")


def list_model_files(plan: JobPlan) -> list[Path]:
    """Return the experiment's model for each seed."""
    return [directory / "model.safetensors" for directory in _list_run_directories(plan)]


def list_score_files(plan: JobPlan) -> list[Path]:
    """Return the experiment's test scores for each seed."""
    return [directory / "scores.parquet" for directory in _list_run_directories(plan)]


def list_table_inputs(plan: JobPlan) -> list[Path]:
    """Return the row, bootstrap resamples and per-scene rows of each experiment in the table."""
    paths = []
    for dataset in plan.table_datasets:
        for name in plan.table.experiments:
            paths += [
                dataset.results_directory / f"rows/{name}.csv",
                dataset.results_directory / f"runs/{name}/resamples.parquet",
                dataset.results_directory / f"runs/{name}/scenes.csv",
            ]
    return paths


def list_result_row_files(plan: JobPlan) -> list[Path]:
    """Return the one file that holds the experiment's row of metrics."""
    return [plan.dataset.results_directory / f"rows/{plan.experiment.name}.csv"]


def list_report_tables(plan: JobPlan) -> list[Path]:
    table_names = plan.dataset.settings.report.tables
    return [plan.dataset.results_directory / f"{name}.csv" for name in table_names]


def list_report_figures(plan: JobPlan) -> list[Path]:
    directory = plan.dataset.results_directory / "figures" / plan.experiment.name
    return [directory / "curves.png", directory / "figure4.png"]


def _get_encoder_marker_path(plan: JobPlan, recipe: Recipe) -> Path:
    return plan.dataset.results_directory / f"weights/encoders/{recipe.weights_id}.json"


def _request_recipes_and_list_shards(plan: JobPlan, split: Split) -> list[Path]:
    """Return the split's feature shards, and add their recipes to `requested_recipe_ids`.

    A method that reads frames itself also depends on the shards' video indexes.
    """
    dataset = plan.dataset
    shards = plan.listing.get_shard_names(split)
    paths = []
    for recipe in dataset.get_experiment_recipes(plan.experiment).values():
        dataset.requested_recipe_ids.add(recipe.id)
        for shard in shards:
            features_path = dataset.get_shard_features_path(recipe, shard)
            paths += [features_path, features_path.with_suffix(".parquet")]
    if "frames" in plan.experiment.options.needs():
        paths += [dataset.get_shard_index_path(shard) for shard in shards]
    return paths


def _list_run_directories(plan: JobPlan) -> list[Path]:
    seeds = plan.dataset.settings.seeds
    return [plan.dataset.get_run_directory(plan.experiment.name, seed) for seed in seeds]

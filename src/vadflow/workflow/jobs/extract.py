"""Writing one shard of features."""

from vadflow.extraction.feature_cache import find_uncached_features
from vadflow.extraction.recipe import Recipe
from vadflow.extraction.shards import write_shard
from vadflow.storage.files import lock_path
from vadflow.storage.parquet import read_parquet
from vadflow.training.feature_set import open_dataset_feature_set
from vadflow.workflow.jobs.index import retry_failures_and_validate_index
from vadflow.workflow.jobs.job import Job


def extract_shard(job: Job) -> None:
    """Pack the shard's features, encoding only the videos that the feature cache lacks."""
    plan = job.plan
    recipe = plan.recipe
    retry_failures_and_validate_index(job, read_parquet(job.inputs["dataset_index"][0]))
    shard_dataset = plan.listing.dataset.select_videos(plan.shard_videos)
    feature_set = open_dataset_feature_set(
        shard_dataset, recipe, plan.project.config.device, job.thread_count
    )
    if not recipe.root:
        # Another recipe's job may be extracting these features too. Wait, and reuse its results.
        with lock_path(plan.dataset.results_directory / "features" / plan.wildcards["shard"]):
            if find_uncached_features(feature_set.video_indexes.values(), [recipe]):
                feature_set.extract_missing_features([recipe, *_find_pending_recipes(job)])
    write_shard(
        job.outputs["features"],
        recipe.id,
        ((name, feature_set.load_stored_features(name, recipe)) for name in feature_set),
    )


def _find_pending_recipes(job: Job) -> list[Recipe]:
    """Return the requested recipes whose shard is missing or stale and can be encoded now."""
    dataset = job.plan.dataset
    index_mtime = job.inputs["shard_index"][0].stat().st_mtime
    pending_recipes = []
    for recipe in dataset.read_requested_recipes():
        shard_path = dataset.get_shard_features_path(recipe, job.plan.wildcards["shard"])
        is_up_to_date = shard_path.exists() and shard_path.stat().st_mtime >= index_mtime
        if is_up_to_date or recipe.root:
            continue
        if recipe.uses_detector and not dataset.get_detector_marker_path(recipe).exists():
            continue
        if recipe.weights_path.exists() or not recipe.backend.has_weights:
            pending_recipes.append(recipe)
    return pending_recipes

"""Extracting uncached features into the cache, and reading cached features."""

from collections.abc import Collection, Iterable

from vadflow.core.errors import VadflowError, logger
from vadflow.encoders.objects.records import MAX_CROPS, RECORD_DTYPE
from vadflow.encoders.protocol import (
    CROPS_OUTPUT,
    DETECTIONS_OUTPUT,
    GRAYSCALE_OUTPUT,
    MOTION_OUTPUT,
    PATCHES_OUTPUT,
)
from vadflow.extraction.cache_writer import MissingFeatures, populate_cache
from vadflow.extraction.encoder_pool import EncoderPool
from vadflow.extraction.recipe import Recipe
from vadflow.extraction.shards import StoredFeatures
from vadflow.storage.cache import hold_cache_lease, reserve_cache_space
from vadflow.storage.feature_cache import read_cache_entry
from vadflow.video.index import VideoIndex

# The cached size of one crop of one snippet, by output name.
BYTES_PER_CROP = {
    PATCHES_OUTPUT: 12_544,
    MOTION_OUTPUT: 4_800,
    GRAYSCALE_OUTPUT: 6_144,
    DETECTIONS_OUTPUT: RECORD_DTYPE.itemsize,
    CROPS_OUTPUT: MAX_CROPS * 1_032,
}
DEFAULT_BYTES_PER_CROP = 1024


@hold_cache_lease()
def extract_features(
    indexes: Iterable[VideoIndex],
    recipes: Collection[Recipe],
    device: str = "auto",
    threads: int | None = None,
    encoder_pool: EncoderPool | None = None,
) -> dict[str, str]:
    """Encode the uncached features, and return an error message by cache key for each failure."""
    missing = find_uncached_features(indexes, recipes)
    if not missing:
        return {}
    reserve_cache_space(estimate_disk_bytes(missing))
    missing_recipes = {recipe.id: recipe for _, lacking in missing for recipe in lacking}.values()
    if encoder_pool is None:  # A watch, which has a pool, would log this for every segment.
        display_names = dict.fromkeys(recipe.display_name for recipe in missing_recipes)
        logger.info("Encoding %d video(s) with %s", len(missing), " and ".join(display_names))
        encoder_pool = EncoderPool()
    encoders = encoder_pool.get_or_load_encoders(missing_recipes, device)
    errors: dict[str, str] = {}
    # Skipping static GOPs changes the decoded frames, so each mode needs a separate decode pass.
    for skips_static_gops in False, True:
        errors |= populate_cache(_filter_by_gop_mode(missing, skips_static_gops), encoders, threads)
    return errors


def _filter_by_gop_mode(missing: MissingFeatures, skips_static_gops: bool) -> MissingFeatures:
    """Return the part of `missing` whose recipes have this value of `skips_static_gops`."""
    filtered = []
    for index, recipes in missing:
        matching = [recipe for recipe in recipes if recipe.skips_static_gops == skips_static_gops]
        if matching:
            filtered.append((index, matching))
    return filtered


def read_cached_features(index: VideoIndex, recipe: Recipe) -> StoredFeatures:
    """Return the features that `extract_features` has cached for a video."""
    entry = read_cache_entry(recipe.id, index.cache_key)
    if entry is None:
        raise VadflowError(f"The features of {index.path} are no longer in the cache. Run again.")
    return StoredFeatures(
        entry.features, recipe.build_snippet_timeline(index), index.is_partial or entry.is_damaged
    )


def find_uncached_features(
    indexes: Iterable[VideoIndex], recipes: Collection[Recipe]
) -> MissingFeatures:
    """Return each distinct video that lacks cached features, with the recipes that it lacks."""
    recipe_by_id = {recipe.id: recipe for recipe in recipes}
    index_by_cache_key = {index.cache_key: index for index in indexes}
    missing = []
    for cache_key, index in index_by_cache_key.items():
        uncached_recipes = [
            recipe
            for recipe_id, recipe in recipe_by_id.items()
            if read_cache_entry(recipe_id, cache_key) is None
        ]
        if uncached_recipes:
            missing.append((index, uncached_recipes))
    return missing


def estimate_disk_bytes(missing: MissingFeatures) -> int:
    """Return the approximate size that the features in `missing` will have in the cache."""
    total_bytes = 0
    for index, recipes in missing:
        for recipe in recipes:
            crop_count = len(recipe.build_snippet_timeline(index)) * recipe.crop_count
            total_bytes += crop_count * BYTES_PER_CROP.get(recipe.output, DEFAULT_BYTES_PER_CROP)
    return total_bytes

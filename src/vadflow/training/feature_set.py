"""Feature sets: the lazily extracted features of a dataset or of unlabeled videos."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vadflow.core.errors import UnusableVideosError, VadflowError, logger
from vadflow.core.settings import validate_settings
from vadflow.datasets.formats import read_dataset
from vadflow.datasets.schema import Dataset, DatasetSource, Video
from vadflow.datasets.sheet import find_table_file
from vadflow.extraction import precomputed
from vadflow.extraction.dataset_index import index_dataset
from vadflow.extraction.encoder_pool import EncoderPool
from vadflow.extraction.feature_cache import extract_features, read_cached_features
from vadflow.extraction.recipe import DEFAULT_SNIPPET_SECONDS, Recipe
from vadflow.extraction.shards import StoredFeatures
from vadflow.methods.compatibility import get_model_classes
from vadflow.methods.interface import Footage, MethodOptions
from vadflow.methods.registry import get_method
from vadflow.storage.cache import hold_cache_lease
from vadflow.storage.files import StrPath, to_absolute_paths
from vadflow.storage.lazy_array import select_first_crop
from vadflow.video.collection import collect_videos, index_videos_by_name
from vadflow.video.index import VideoIndex
from vadflow.video.source_files import FILE_CHANGED_MESSAGE
from vadflow.video.wall_clock import compute_wall_clock_times, infer_recording_start

VideoPaths = StrPath | Iterable[StrPath]


@hold_cache_lease()
def features(
    source: VideoPaths | Dataset,
    *,
    method: str | None = None,
    device: str = "auto",
    fps: float | None = None,
    **settings: Any,
) -> FeatureSet:
    """Extract the features of a dataset, or of unlabeled videos.

    Args:
        source: A dataset directory, or any video files and directories of videos.
        method: A method whose additional outputs are extracted in the same decoding pass.
        device: `auto`, `cpu`, `cuda` or `mps`.
        fps: The frame rate of unlabeled videos that do not declare one.
        **settings: Keys of the config's `features` section, such as `model`, and of a `datasets`
            entry, such as `format` and `trimmed`.
    """
    feature_set = open_feature_set(source, device=device, fps=fps, **settings)
    options = get_method(method).Options() if method else MethodOptions()
    classes = get_model_classes(options, feature_set.dataset)
    feature_set.extract_missing_features(options.recipes(feature_set.recipe, classes).values())
    for name, reason in feature_set.unreadable.items():
        logger.warning("Skipped %s: %s", name, reason)
    return feature_set


def open_feature_set(
    source: VideoPaths | Dataset | FeatureSet,
    *,
    device: str = "auto",
    fps: float | None = None,
    **settings: Any,
) -> FeatureSet:
    """Index the videos of `source` without extracting anything. Arguments are as in `features`."""
    if isinstance(source, FeatureSet):
        return source
    # `root` is a key of both sections. As a keyword, it is the directory of precomputed features.
    dataset_keys = DatasetSource.model_fields.keys() - {"root"}
    dataset_settings = {key: value for key, value in settings.items() if key in dataset_keys}
    recipe_settings = {key: value for key, value in settings.items() if key not in dataset_keys}
    if isinstance(source, Dataset):
        dataset = source
    else:
        paths = to_absolute_paths(source)
        is_dataset = dataset_settings or (len(paths) == 1 and find_table_file(paths[0], "videos"))
        if not is_dataset:
            if "stride" not in recipe_settings:
                recipe_settings.setdefault("seconds", DEFAULT_SNIPPET_SECONDS)
            return open_unlabeled_feature_set(paths, _parse_recipe(recipe_settings), device, fps)
        dataset = _read_dataset_directory(paths, dataset_settings, recipe_settings)
    if fps:
        raise VadflowError(
            f"fps ({fps}) does not apply to a dataset. Use the fps column of its video table."
        )
    return open_dataset_feature_set(dataset, _parse_recipe(recipe_settings), device)


def open_dataset_feature_set(
    dataset: Dataset, recipe: Recipe, device: str = "auto", thread_count: int | None = None
) -> FeatureSet:
    """Index `dataset`. An unusable video raises, because results must cover the entire dataset."""
    precomputed.validate_axis_order(dataset.videos, recipe)
    indexes, index_errors = index_dataset(dataset.videos, recipe, thread_count)
    feature_errors = precomputed.find_feature_errors(dataset.videos, recipe, indexes)
    feature_set = FeatureSet(dataset, recipe, indexes, device=device, thread_count=thread_count)
    feature_set.reject_videos(index_errors | feature_errors)
    return feature_set


def open_unlabeled_feature_set(
    paths: list[Path],
    recipe: Recipe,
    device: str,
    fps: float | None,
    output_directory: Path | None = None,
    scene: str = "",
    base_directory: Path | None = None,
) -> FeatureSet:
    """Index the videos under `paths` as normal training videos of `scene`.

    Unreadable videos are listed in `FeatureSet.unreadable` instead of raising. `output_directory`
    is not searched, and video names are relative to `base_directory` if it is set.
    """
    if recipe.root:
        raise VadflowError(
            f"The precomputed features in {recipe.root} need a dataset that lists their videos. "
            "Pass a dataset directory, or omit `root`."
        )
    collection = collect_videos(paths, output_directory, fps, base_directory)
    scene_key = scene.casefold()
    videos = [
        Video(name, collection.paths[name], (), "train", scene=scene_key, fps=fps)
        for name in collection.indexes
    ]
    return FeatureSet(
        Dataset(videos),
        recipe,
        collection.indexes,
        scene_descriptions={scene_key: scene},
        unreadable=collection.unreadable,
        passed_over=collection.skipped_files,
        strict=False,
        device=device,
    )


def _read_dataset_directory(
    paths: list[Path], dataset_settings: dict[str, Any], recipe_settings: Mapping[str, Any]
) -> Dataset:
    if len(paths) != 1:
        raise VadflowError(
            f"The dataset settings ({', '.join(dataset_settings)}) need exactly one dataset "
            f"directory, got {len(paths)} paths."
        )
    directory = paths[0]
    defaults = {"format": "sheet", "root": directory}
    source = validate_settings(DatasetSource, defaults | dataset_settings)
    return read_dataset(directory.name, source, _parse_recipe(recipe_settings).root)


def _parse_recipe(settings: Mapping[str, Any]) -> Recipe:
    recipe = validate_settings(Recipe, settings)
    conflict = recipe.find_setting_conflict()
    if conflict:
        raise VadflowError(conflict)
    return recipe


@dataclass(repr=False, eq=False)
class FeatureSet(Mapping[str, Footage]):
    """A mapping from video name to `Footage`, which reads features from the cache on access.

    Attributes:
        dataset: The videos and their annotations.
        recipe: The configured feature extraction settings.
        video_indexes: The index of each video that has a readable file.
        shards: The features that the workflow has packed, by recipe id and then by video name.
        scene_descriptions: A text description of normal activity in each scene.
        unreadable: The error message of each video that was removed from the set.
        passed_over: The reason for each file that was skipped because it is not a video.
        strict: Whether an unusable video raises instead of being moved to `unreadable`.
        device: The device on which to run the encoders.
        thread_count: The number of CPU threads for extraction, or None for the default.
        encoder_pool: Keeps the encoders loaded. Without one, each extraction loads its own.
    """

    dataset: Dataset
    recipe: Recipe
    video_indexes: dict[str, VideoIndex] = field(default_factory=dict)
    shards: Mapping[str, Mapping[str, StoredFeatures]] = field(default_factory=dict)
    scene_descriptions: Mapping[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    passed_over: dict[str, str] = field(default_factory=dict)
    strict: bool = True
    device: str = "auto"
    thread_count: int | None = None
    encoder_pool: EncoderPool | None = None

    def __post_init__(self) -> None:
        self._videos = {video.id: video for video in self.dataset.videos}

    def __iter__(self) -> Iterator[str]:
        # The copy allows `reject_videos` to be called during iteration.
        return iter(list(self._videos))

    def __len__(self) -> int:
        return len(self._videos)

    def __contains__(self, name: object) -> bool:
        return name in self._videos

    def __getitem__(self, name: str) -> Footage:
        self.select_videos([self._videos[name]]).extract_missing_features([self.recipe])
        return self.load_footage(name, {"features": self.recipe})

    def __repr__(self) -> str:
        return f"<FeatureSet of {len(self):,} videos: {self.recipe.display_name}>"

    @property
    def train(self) -> FeatureSet:
        """The training split."""
        return replace(self, dataset=self.dataset.get_split("train"))

    @property
    def test(self) -> FeatureSet:
        """The test split."""
        return replace(self, dataset=self.dataset.get_split("test"))

    def select_videos(self, videos: list[Video]) -> FeatureSet:
        """Return a feature set of `videos` only, without the dataset's events and captions."""
        return replace(self, dataset=Dataset(videos))

    def select_names(self, names: Iterable[str]) -> FeatureSet:
        """Like `select_videos`, but by name, and without the indexes of the other videos."""
        videos = [self._videos[name] for name in names]
        indexes = {video.id: self.video_indexes[video.id] for video in videos}
        return replace(self, dataset=Dataset(videos), video_indexes=indexes)

    def extract_missing_features(self, recipes: Collection[Recipe]) -> None:
        """Extract the uncached features of `recipes`, decoding each video once."""
        pending_recipes = [
            recipe for recipe in recipes if not recipe.root and recipe.id not in self.shards
        ]
        if not pending_recipes:
            return
        self.reject_videos(
            {name: "the file is missing" for name in self if name not in self.video_indexes}
        )
        errors = self._extract_features(list(self), pending_recipes)
        # A recorder has overwritten these files, or a copy of them, so they are retried once.
        changed_names = [name for name, error in errors.items() if error == FILE_CHANGED_MESSAGE]
        if changed_names:
            for name in changed_names:
                del errors[name]
            errors |= self._reindex_and_extract(changed_names, pending_recipes)
        self.reject_videos(errors)

    def reject_videos(self, errors: Mapping[str, str]) -> None:
        """Move the videos named in `errors` to `unreadable`, or raise if `strict` is true."""
        if not errors:
            return
        if self.strict:
            raise UnusableVideosError(errors)
        for name, error in errors.items():
            self.unreadable.setdefault(name, error)
            self.video_indexes.pop(name, None)
            del self._videos[name]
        self.dataset = self.dataset.select_videos(list(self._videos.values()))

    def load_stored_features(self, name: str, recipe: Recipe) -> StoredFeatures:
        """Load one video's features from a shard, a precomputed file or the cache."""
        if recipe.id in self.shards:
            return self.shards[recipe.id][name]
        if recipe.root:
            index = self.video_indexes.get(name)
            return precomputed.load_features(self._videos[name], recipe, index)
        return read_cached_features(self.video_indexes[name], recipe)

    def load_footage(
        self, name: str, recipes: Mapping[str, Recipe], options: MethodOptions | None = None
    ) -> Footage:
        """Return a method's input for one video, from the already extracted `recipes`.

        If `recipes` is empty, the result has no features, and `options` defines its snippets.
        """
        scene = self._videos[name].scene
        description = self.scene_descriptions.get(scene, "")
        if not recipes:
            if options is None:
                options = MethodOptions()
            return options.create_frame_input(self.video_indexes[name], scene, description)

        outputs = {key: self.load_stored_features(name, recipe) for key, recipe in recipes.items()}
        first_output = next(iter(outputs.values()))
        is_partial = any(output.is_partial for output in outputs.values())
        if "features" in outputs:
            embeddings = outputs.pop("features").array
            test_crop = _resolve_test_crop(recipes["features"].test_crop, embeddings.shape[1], name)
        else:
            embeddings = np.empty((len(first_output.array), 1, 0))
            test_crop = 0
        index = self.video_indexes.get(name)
        start_time = infer_recording_start(index) if index else ""
        return Footage(
            timeline=first_output.timeline,
            rows=embeddings,
            index=index,
            scene=scene,
            description=description,
            test_crop=test_crop,
            partial=is_partial,
            outputs={key: select_first_crop(output.array) for key, output in outputs.items()},
            wall_clock_times=compute_wall_clock_times(start_time, first_output.timeline),
        )

    def _extract_features(self, names: list[str], recipes: list[Recipe]) -> dict[str, str]:
        """Extract `recipes` for the videos in `names`, and return the error messages by name."""
        indexes = {name: self.video_indexes[name] for name in names}
        errors_by_key = extract_features(
            indexes.values(), recipes, self.device, self.thread_count, self.encoder_pool
        )
        return {
            name: errors_by_key[index.cache_key]
            for name, index in indexes.items()
            if index.cache_key in errors_by_key
        }

    def _reindex_and_extract(self, names: list[str], recipes: list[Recipe]) -> dict[str, str]:
        """Like `_extract_features`, but index the files again first, preserving their masks."""
        videos = [self._videos[name] for name in names]
        paths = {video.id: video.path for video in videos if video.path}
        frame_rates = {video.id: video.fps for video in videos}
        new_indexes, index_errors = index_videos_by_name(paths, frame_rates)
        for name, index in new_indexes.items():
            self.video_indexes[name] = index.copy_encoding_settings(self.video_indexes[name])
        return index_errors | self._extract_features(list(new_indexes), recipes)


def _resolve_test_crop(test_crop: int, crop_count: int, video_name: str) -> int:
    """Return the index of the crop to score, which is 0 for a video with a single crop."""
    if 1 < crop_count <= test_crop:
        raise VadflowError(
            f"features.test_crop is {test_crop}, but {video_name} has {crop_count} crops."
        )
    return test_crop % crop_count

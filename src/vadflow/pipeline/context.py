"""The model, recipes and cameras of one scan or watch, and feature extraction with them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from vadflow.cameras.registry import CameraRegistry
from vadflow.core.errors import logger
from vadflow.datasets.schema import Video
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.events.scored_video import EncodedVideo
from vadflow.extraction.recipe import DEFAULT_SNIPPET_SECONDS, Recipe
from vadflow.extraction.runtime_estimate import format_runtime_estimate
from vadflow.methods.interface import Footage
from vadflow.methods.search.options import Options as SearchOptions
from vadflow.pipeline import cameras
from vadflow.pipeline.model_loading import apply_preset, load_or_create_scan_model
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.rule_validation import validate_rules
from vadflow.pipeline.sampling_phase import PhaseFinder, align_sampling_phases
from vadflow.rules.rule_set import RuleSet
from vadflow.store.records import ScoringInfo
from vadflow.training.feature_set import FeatureSet, open_unlabeled_feature_set
from vadflow.video.metadata import VideoMetadata
from vadflow.video.wall_clock import compute_wall_clock_times, convert_to_timezone
lazy from vadflow.methods.recommended.one_class.cell_detector import CellDetector
lazy from vadflow.methods.recommended.one_class.schedule.detector import ScheduleDetector

# Masks apply before encoding and depend on the camera, which a thumbnail every 15 s identifies.
CAMERA_ID_RECIPE = Recipe(seconds=15).beside(THUMBNAIL_OUTPUT)
# The one-class detector's filters reach 70 snippets to each side. A method that decodes frames
# gets less context, because it encodes that context each time.
CONTEXT_SNIPPETS = 72
FRAME_METHOD_CONTEXT_SNIPPETS = 8


class ScoringContext:
    """The model, recipes and cameras with which a scan or watch scores videos.

    Attributes:
        model: The model, with the requested preset. `trained_preset` is the one that it had.
        queries: The prompts and example images of a search; for any other model, `[""]`.
        recipes: The features that the model needs, plus thumbnails, by output name.
        encoder_id: Identifies the weights behind the embeddings; empty if the model uses none.
        rules: The rules of all cameras.
    """

    def __init__(self, options: ScanOptions, output_directory: Path) -> None:
        self.options, self._output_directory = options, output_directory
        self.cameras = CameraRegistry(options.read_camera_settings(), options.normal)
        validate_rules(options, output_directory)
        model = load_or_create_scan_model(options)
        self.trained_preset = model.card.recipe.preset
        self.model = apply_preset(model, options.preset)
        self.scorer = self.model.create_scorer(options.device)
        self.queries = [""]
        if isinstance(model.options, SearchOptions):
            self.queries = model.options.query_labels

        self._model_recipes = self.model.resolve_recipes(self.open_videos([]))
        sampling = next(iter(self._model_recipes.values()), Recipe(seconds=DEFAULT_SNIPPET_SECONDS))
        self.recipes = self._model_recipes | {THUMBNAIL_OUTPUT: sampling.beside(THUMBNAIL_OUTPUT)}
        embedding_recipe = self._model_recipes.get("features")
        self.encoder_id = embedding_recipe.weights_id if embedding_recipe else ""
        self.rules = RuleSet(self.cameras.settings, self._model_recipes, options.device)

    @property
    def decodes_frames(self) -> bool:
        """Whether the scorer reads the video files, and not their cached features."""
        return not self._model_recipes

    @property
    def context_snippet_count(self) -> int:
        """How many snippets of the adjacent videos the scorer sees on each side."""
        return CONTEXT_SNIPPETS if self._model_recipes else FRAME_METHOD_CONTEXT_SNIPPETS

    @property
    def detects_tampering(self) -> bool:
        """Whether the scorer itself raises an event for a covered or turned camera."""
        method = self.model.card.method
        return method == "recommended" and isinstance(self.scorer.method_scorer, CellDetector)

    @property
    def uses_activity_logs(self) -> bool:
        """Whether the scorer reads `Footage.activity_log`."""
        return self.detects_tampering and isinstance(self.scorer.method_scorer, ScheduleDetector)

    def build_scoring_info(self) -> ScoringInfo:
        if any(self.queries):
            title = ", ".join(f"“{query}”" for query in self.queries)
        elif self.options.model:
            title = f"Scan with {self.model.card.method}"
        else:
            title = "What is unusual"
        fingerprint = self.options.compute_scoring_fingerprint()
        return ScoringInfo(title, self.queries, self.encoder_id, self.recipes, fingerprint)

    def open_videos(
        self,
        paths: list[Path],
        base_directory: Path | None = None,
        find_phase: PhaseFinder | None = None,
    ) -> FeatureSet:
        """Index the videos under `paths`. With `base_directory`, names are relative to it."""
        options = self.options
        videos = open_unlabeled_feature_set(
            paths,
            Recipe(),
            options.device,
            options.fps,
            self._output_directory,
            options.scene,
            base_directory,
        )
        videos = cameras.apply_camera_settings(videos, self.cameras.settings)
        # A method that decodes frames defines its own snippets.
        if paths and self._model_recipes:
            align_sampling_phases(videos, self.recipes[THUMBNAIL_OUTPUT], find_phase)
        return videos

    def log_runtime_estimate(self, *video_sets: FeatureSet) -> None:
        indexes = [index for videos in video_sets for index in videos.video_indexes.values()]
        if self._model_recipes:
            logger.info("%s", format_runtime_estimate(indexes, self.recipes.values()))
        else:
            logger.info("%s", self.model.options.format_runtime_estimate(indexes))

    def encode_videos(self, videos: FeatureSet) -> tuple[FeatureSet, list[EncodedVideo]]:
        """Identify the cameras and extract all `recipes`. Failures move to `videos.unreadable`.

        Return the videos with their scenes and masks, as a set and as a list.
        """
        if self.cameras.masks:
            videos.extract_missing_features([CAMERA_ID_RECIPE])
            camera_names = cameras.identify_cameras(videos, self.cameras, CAMERA_ID_RECIPE)
            cameras.apply_masks(videos, camera_names, self.cameras)
            videos.extract_missing_features(self.recipes.values())
        else:
            videos.extract_missing_features(self.recipes.values())
            thumbnail_recipe = self.recipes[THUMBNAIL_OUTPUT]
            camera_names = cameras.identify_cameras(videos, self.cameras, thumbnail_recipe)
        if not self.options.model:  # A trained model has its own scene names.
            videos = cameras.use_cameras_as_scenes(videos, camera_names)
        return videos, [
            self._build_encoded_video(videos, entry, camera_names[entry.id])
            for entry in videos.dataset.videos
        ]

    def load_scorer_input(self, video: EncodedVideo) -> Footage:
        scene = self.options.scene
        description = scene if video.scene == scene.casefold() else ""
        if not self._model_recipes:
            return self.model.options.create_frame_input(video.index, video.scene, description)
        footage = replace(video.load_footage(), scene=video.scene, description=description)
        timezone = self._get_timezone(video.metadata.camera)
        if timezone is None:
            return footage
        times = compute_wall_clock_times(video.metadata.start_time, footage.timeline, timezone)
        return replace(footage, wall_clock_times=times)

    def _get_timezone(self, camera: str) -> ZoneInfo | None:
        settings = self.cameras.settings.get(camera)
        return settings.timezone if settings else None

    def _build_encoded_video(self, videos: FeatureSet, entry: Video, camera: str) -> EncodedVideo:
        assert entry.path
        index = videos.video_indexes[entry.id]
        footage = videos.load_footage(entry.id, self._model_recipes, self.model.options)
        metadata = VideoMetadata.from_timeline(footage.timeline, footage.partial, index, camera)
        timezone = self._get_timezone(camera)
        if timezone:
            start_time = convert_to_timezone(metadata.start_time, timezone)
            metadata = replace(metadata, start_time=start_time)
        return EncodedVideo(
            name=entry.id,
            path=entry.path,
            index=index,
            metadata=metadata,
            scene=entry.scene,
            timeline=footage.timeline,
            load_footage=partial(videos.load_footage, entry.id, self.recipes),
        )

"""The one-class detector that fits a baseline for each grid cell of each camera."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from vadflow.cameras.identification import SAME_CAMERA_MIN_SIMILARITY, compute_view_similarity
from vadflow.cameras.tampering import TamperingInterval, detect_tampering
from vadflow.cameras.view_structure import has_same_geometry
from vadflow.core.thresholds import (
    CLEAR_EVENT_SCORE,
    DEFAULT_THRESHOLD_KEY,
    MAX_THRESHOLD_KEY,
    MIN_THRESHOLD_KEY,
)
from vadflow.core.tracks import Array, Track
from vadflow.encoders.protocol import PATCHES_OUTPUT, THUMBNAIL_OUTPUT
from vadflow.methods import speed_baseline
from vadflow.methods.interface import Fitted, Footage, Training
from vadflow.methods.one_class_constants import ONE_CLASS, PerSignal
from vadflow.methods.recommended.one_class.backgrounds import (
    find_matching_background,
    fit_background_thumbnails,
)
from vadflow.methods.recommended.one_class.camera_baseline import (
    CameraBaseline,
    CameraBaselineFitter,
)
from vadflow.methods.recommended.one_class.objects.baseline import ObjectBaseline
from vadflow.methods.recommended.one_class.objects.findings import add_findings
from vadflow.methods.recommended.one_class.shots import (
    Shot,
    group_shots_by_camera,
    has_same_signature,
    join_shot_tracks,
    split_into_shots,
)
from vadflow.methods.recommended.one_class.signal_extraction import (
    BlockBaseline,
    Signals,
    compute_signals,
    iter_block_slices,
)
from vadflow.methods.recommended.one_class.signals import SignalNormalizer
from vadflow.methods.recommended.one_class.tampering_events import (
    NormalTampering,
    add_tampering_events,
)
from vadflow.methods.recommended.one_class.text_scorer import (
    TextScorer,
    encode_prompt_groups,
)
from vadflow.methods.recommended.options import Options
from vadflow.runtime.progress import create_progress_bar

SCORE_THRESHOLD = 0.5
ALTERATION_SAMPLE_SIZE = 15  # The number of snippets behind a shot's median patches.


def fit_cell_detector(options: Options, training: Training) -> Fitted:
    """Fit a baseline for each camera, and compute the training videos' out-of-fold scores."""
    prompt_arrays = encode_prompt_groups(options, training.recipe)
    detector = CellDetector(options, Fitted(prompt_arrays, {"cameras": []}))
    videos = [example.footage for example in training.examples]
    detector.fit_baseline(videos)

    arrays = prompt_arrays | detector.normal_tampering.to_arrays()
    for index, baseline in enumerate(detector.baselines):
        arrays |= baseline.to_arrays(f"camera{index}.")
    embedding_recipe = options.recipes(training.recipe, [])["features"]
    metadata = {
        "cameras": [baseline.name for baseline in detector.baselines],
        "features": f"{embedding_recipe.display_name} + optical flow",
        MIN_THRESHOLD_KEY: SCORE_THRESHOLD,
        DEFAULT_THRESHOLD_KEY: SCORE_THRESHOLD,
    }
    if options.objects:  # A real event in the normal footage must not suppress clear events.
        metadata[MAX_THRESHOLD_KEY] = CLEAR_EVENT_SCORE
    out_of_fold_scores = [(video.scene, detector(video)) for video in videos]
    return Fitted(
        arrays, metadata, ["trained on normal footage alone"], left_out=out_of_fold_scores
    )


class CellDetector:
    """Scores each shot against the baseline of the camera that it is from."""

    def __init__(self, options: Options, fitted: Fitted) -> None:
        self.baselines = [
            CameraBaseline.from_arrays(name, fitted.arrays, f"camera{index}.")
            for index, name in enumerate(fitted.facts["cameras"])
        ]
        self.normal_tampering = NormalTampering.from_arrays(fitted.arrays)
        self._text_scorer = TextScorer(options, fitted.arrays)
        self._uses_objects = options.objects
        self._enabled_signals = np.array(
            PerSignal(
                motion=options.motion,
                appearance=options.looks,
                change=options.change,
                text=self._text_scorer.has_anomaly_prompts,
                posture=self._text_scorer.has_posture_prompts,
            )
        )
        self._out_of_fold_tracks: dict[bytes, Track] = {}

    def fit_baseline(self, normal: Iterable[Footage], is_verified_normal: bool = True) -> None:
        """Fit new baselines for the cameras in `normal`, which later gets its out-of-fold scores.

        If `is_verified_normal`, they replace the existing baselines of the same cameras, and what
        looks like tampering in `normal` is no longer an event.
        """
        unique_shots = {}
        for footage in normal:
            intervals = _detect_tampering(footage)
            for shot in split_into_shots(footage, intervals, self._text_scorer):
                unique_shots[shot.content_hash] = shot
            if is_verified_normal:
                for interval in intervals:
                    self.normal_tampering.add_interval(footage, interval)
        shots = list(unique_shots.values())
        shots_by_camera = group_shots_by_camera(shots)
        snippet_count = sum(len(shot.footage.timeline) for shot in shots)
        with create_progress_bar("Fitting baselines", snippet_count, " snippets") as progress_bar:
            new_baselines = [
                self._fit_camera_and_cache_scores(
                    camera_shots, is_verified_normal, progress_bar.update
                )
                for camera_shots in shots_by_camera
            ]
        old_baselines = self.baselines
        if is_verified_normal:
            old_baselines = [old for old in old_baselines if not _is_superseded(old, new_baselines)]
        self.baselines = new_baselines + old_baselines

    def export_baseline(self) -> dict[str, Array]:
        """Return the baselines of all cameras as numeric arrays, for `import_baseline`."""
        arrays = {"camera_count": np.array([len(self.baselines)])}
        arrays |= self.normal_tampering.to_arrays()
        for index, baseline in enumerate(self.baselines):
            prefix = f"camera{index}."
            name_bytes = baseline.name.encode(errors="surrogatepass")
            arrays[f"{prefix}name"] = np.frombuffer(name_bytes, np.uint8)
            arrays |= baseline.to_arrays(prefix)
        # safetensors stores an array's buffer without its strides.
        return {key: np.ascontiguousarray(array) for key, array in arrays.items()}

    def import_baseline(self, arrays: Mapping[str, Array]) -> None:
        """Replace all baselines with those that `export_baseline` returned."""
        prefixes = [f"camera{index}." for index in range(arrays["camera_count"].item())]
        self.baselines = [
            CameraBaseline.from_arrays(
                arrays[f"{prefix}name"].tobytes().decode(errors="surrogatepass"), arrays, prefix
            )
            for prefix in prefixes
        ]
        self.normal_tampering = NormalTampering.from_arrays(arrays)
        self._out_of_fold_tracks = {}

    def has_baseline(self, footage: Footage) -> bool:
        """Return whether every camera view in `footage` has a baseline."""
        shots = split_into_shots(footage, _detect_tampering(footage), self._text_scorer)
        return all(_has_same_view(self._find_most_similar_baseline(shot), shot) for shot in shots)

    def __call__(self, footage: Footage) -> Track:
        intervals = _detect_tampering(footage)
        shots = split_into_shots(footage, intervals, self._text_scorer)
        track = join_shot_tracks(footage, {shot.start: self._score_shot(shot) for shot in shots})
        objects = self._find_most_similar_baseline(shots[0]).objects if len(shots) > 1 else None
        if objects:  # A crowd that scatters changes the exposure, which ends a shot.
            track = add_findings(track, objects.find_actions(footage), footage.index)
        abnormal_intervals = [
            interval
            for interval in intervals
            if not self.normal_tampering.contains_interval(footage, interval)
        ]
        return add_tampering_events(track, footage, abnormal_intervals)

    def _fit_camera_and_cache_scores(
        self, shots: list[Shot], is_verified_normal: bool, report_progress: Callable[[int], object]
    ) -> CameraBaseline:
        """Return the baseline of one camera's `shots`, and cache their out-of-fold scores."""
        fitter = CameraBaselineFitter([shot.footage for shot in shots], is_verified_normal)
        background_thumbnails = fit_background_thumbnails(
            [np.asarray(shot.footage.outputs[THUMBNAIL_OUTPUT]) for shot in shots]
        )
        backgrounds = [_select_background(background_thumbnails, shot) for shot in shots]

        def iter_blocks(shot_index: int) -> Iterator[BlockBaseline]:
            source_snippet_count = shots[shot_index].view_snippet_count
            for block in fitter.iter_out_of_fold_baselines(shot_index, source_snippet_count):
                yield block
                report_progress(int(block.snippets.stop - block.snippets.start))

        shot_signals = [
            compute_signals(
                shot.footage,
                iter_blocks(index),
                fitter.memory_bank,
                shot.text_scores,
                backgrounds[index],
            )
            for index, shot in enumerate(shots)
        ]
        normalizer = SignalNormalizer.from_signals(
            np.concatenate([signals.values for signals in shot_signals]),
            np.concatenate([signals.motion_mask for signals in shot_signals]),
            is_verified_normal,
        )
        objects = (
            ObjectBaseline.fit(shot_signals, is_verified_normal) if self._uses_objects else None
        )
        for shot, signals, background in zip(shots, shot_signals, backgrounds, strict=True):
            shot_normalizer = normalizer.to_altered() if background is None else normalizer
            track = self._build_track(signals, shot_normalizer, objects, is_in_baseline=True)
            self._out_of_fold_tracks[shot.content_hash] = track
        signature_sum = np.sum([shot.camera_signature for shot in shots], 0)
        return CameraBaseline(
            shots[0].camera_name,
            signature_sum / np.linalg.norm(signature_sum),
            background_thumbnails,
            fitter.baseline_speeds,
            fitter.memory_bank,
            normalizer,
            objects,
        )

    def _find_most_similar_baseline(self, shot: Shot) -> CameraBaseline:
        """Return the baseline with the most similar view, preferring those with the shot's name."""
        candidates = self.baselines
        if shot.camera_name and any(baseline.name == shot.camera_name for baseline in candidates):
            candidates = [baseline for baseline in candidates if baseline.name == shot.camera_name]

        def compute_similarity(baseline: CameraBaseline) -> float:
            return float(baseline.background_signature @ shot.background_signature)

        ranked = sorted(candidates, key=compute_similarity, reverse=True)
        return next((baseline for baseline in ranked if _has_same_view(baseline, shot)), ranked[0])

    def _score_shot(self, shot: Shot) -> Track:
        if shot.content_hash in self._out_of_fold_tracks:
            return self._out_of_fold_tracks[shot.content_hash]
        baseline = self._find_most_similar_baseline(shot)
        speeds = baseline.baseline_speeds
        normalizer, objects = baseline.normalizer, baseline.objects
        background = _select_background(baseline.background_thumbnails, shot)
        if not _has_same_view(baseline, shot):
            speeds = speed_baseline.compute_uniform_baseline(speeds)
            normalizer = normalizer.to_fallback()
            objects = ObjectBaseline.create_for_unknown_camera() if objects else None
        elif background is None and _is_view_altered(baseline, shot):
            normalizer = normalizer.to_altered()
        block_slices = iter_block_slices(0, len(shot.footage.timeline))
        blocks = (BlockBaseline(snippets, speeds) for snippets in block_slices)
        signals = compute_signals(
            shot.footage, blocks, baseline.memory_bank, shot.text_scores, background
        )
        return self._build_track(signals, normalizer, objects, is_in_baseline=False)

    def _build_track(
        self,
        signals: Signals,
        normalizer: SignalNormalizer,
        objects: ObjectBaseline | None,
        is_in_baseline: bool,
    ) -> Track:
        if objects:
            return objects.score_shot(signals, normalizer, self._enabled_signals, is_in_baseline)
        return signals.to_track(normalizer, self._enabled_signals)


def _detect_tampering(footage: Footage) -> list[TamperingInterval]:
    return detect_tampering(footage.outputs[THUMBNAIL_OUTPUT], footage.timeline)


def _select_background(background_thumbnails: Array, shot: Shot) -> Array | None:
    index = find_matching_background(background_thumbnails, shot.background_thumbnail)
    return None if index is None else background_thumbnails[index]


def _has_same_view(baseline: CameraBaseline, shot: Shot) -> bool:
    """Return whether `shot` shows the view of `baseline`, in any light and after a nudge."""
    similarity = compute_view_similarity(baseline.background_signature, shot.background_signature)
    return similarity > SAME_CAMERA_MIN_SIMILARITY or any(
        has_same_geometry(background, shot.background_thumbnail)
        for background in baseline.background_thumbnails
    )


def _is_view_altered(baseline: CameraBaseline, shot: Shot) -> bool:
    """Return whether the memory bank lacks the illumination or position of `shot`."""
    if not len(baseline.background_thumbnails):
        return not has_same_signature(baseline.background_signature, shot.background_signature)
    patches = shot.footage.outputs[PATCHES_OUTPUT]
    indices = np.linspace(0, len(shot.footage.timeline) - 1, ALTERATION_SAMPLE_SIZE, dtype=int)
    samples = np.concatenate([np.asarray(patches[index : index + 1]) for index in indices])
    distances = baseline.memory_bank.compute_distances(np.median(samples, 0, keepdims=True))
    return bool(np.median(distances) > ONE_CLASS.min_altered_patch_distance)


def _is_superseded(old: CameraBaseline, new_baselines: list[CameraBaseline]) -> bool:
    """Return whether a new baseline has the name of `old`, or has no name and the same view."""
    return any(
        new.name == old.name
        if new.name
        else has_same_signature(new.background_signature, old.background_signature)
        for new in new_baselines
    )

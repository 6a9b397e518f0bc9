"""One camera's baseline of motion and appearance, and its cross-validated fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from vadflow.core.tracks import Array
from vadflow.encoders.protocol import MOTION_OUTPUT, PATCHES_OUTPUT
from vadflow.methods import speed_baseline
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.interface import Footage
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.appearance import MemoryBank, PatchReservoirSampler
from vadflow.methods.recommended.one_class.objects.baseline import ObjectBaseline
from vadflow.methods.recommended.one_class.signal_extraction import BlockBaseline, iter_block_slices
from vadflow.methods.recommended.one_class.signals import SignalNormalizer


@dataclass(frozen=True)
class CameraBaseline:
    """The model of one camera. If `name` is empty, only its background identifies it.

    `background_thumbnails` has one image per illumination or position that `memory_bank`
    represents. It is empty in models from 0.3.0. `objects` is None in models without objects.
    """

    name: str
    background_signature: Array
    background_thumbnails: Array
    baseline_speeds: Array
    memory_bank: MemoryBank
    normalizer: SignalNormalizer
    objects: ObjectBaseline | None = None

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays to store in a model file, with `prefix` before each key."""
        object_arrays = self.objects.to_arrays(prefix) if self.objects else {}
        return object_arrays | {
            f"{prefix}view": self.background_signature,
            f"{prefix}thumbnails": self.background_thumbnails,
            f"{prefix}speeds": self.baseline_speeds,
            f"{prefix}patches": self.memory_bank.patches,
            f"{prefix}background": self.memory_bank.background,
            f"{prefix}scale": np.stack([self.normalizer.location, self.normalizer.scale]),
        }

    @classmethod
    def from_arrays(cls, name: str, arrays: Mapping[str, Array], prefix: str) -> Self:
        """Invert `to_arrays`. Fold indices are not stored, because only fitting uses them."""
        memory_bank = MemoryBank(
            arrays[f"{prefix}patches"], arrays[f"{prefix}background"], fold_indices=np.empty(0)
        )
        location, scale = arrays[f"{prefix}scale"]
        return cls(
            name,
            background_signature=arrays[f"{prefix}view"],
            background_thumbnails=arrays.get(f"{prefix}thumbnails", np.empty(0, np.uint8)),
            baseline_speeds=arrays[f"{prefix}speeds"],
            memory_bank=memory_bank,
            normalizer=SignalNormalizer(location, scale),
            objects=ObjectBaseline.from_arrays(arrays, prefix),
        )


class CameraBaselineFitter:
    """Fits one camera's baseline in folds, so that each fold can be scored by the others.

    The folds are equally long ranges of the concatenated videos.

    Attributes:
        memory_bank: The patches sampled from all folds.
        baseline_speeds: The baseline speeds of all folds together.
    """

    def __init__(self, videos: list[Footage], is_verified_normal: bool) -> None:
        self._videos = videos
        self._is_verified_normal = is_verified_normal
        self._video_offsets = np.cumsum([0, *(len(video.timeline) for video in videos)])
        self._snippet_count = int(self._video_offsets[-1])
        self._fold_length = _compute_fold_length(self._snippet_count)
        self._fold_speed_sums, self.memory_bank = self._build_speed_sums_and_memory_bank()
        self.baseline_speeds = speed_baseline.compute_baseline_speeds(
            self._fold_speed_sums.sum(0), is_verified_normal
        )
        self._cached_mask_bytes = b""
        self._cached_speeds = self.baseline_speeds

    def iter_out_of_fold_baselines(
        self, video_index: int, source_snippet_count: int
    ) -> Iterator[BlockBaseline]:
        """Yield a baseline for each block of a video, without its fold and the adjacent folds.

        All of the video's folds are excluded as well if `source_snippet_count`, the length of the
        footage that it is a part of, is short.
        """
        blocks = list(self._iter_fold_blocks(video_index))
        max_short_length = min(
            count_nominal_snippets(ONE_CLASS.max_short_video_seconds),
            self._snippet_count * ONE_CLASS.max_held_out_fraction,
        )
        always_excluded = np.zeros(len(self._fold_speed_sums), bool)
        if source_snippet_count <= max_short_length:
            always_excluded[[fold for fold, _ in blocks]] = True
        for fold, snippets in blocks:
            excluded_folds = always_excluded.copy()
            excluded_folds[max(fold - 1, 0) : fold + 2] = True
            yield BlockBaseline(
                snippets, self._compute_out_of_fold_speeds(excluded_folds), excluded_folds
            )

    def _build_speed_sums_and_memory_bank(self) -> tuple[Array, MemoryBank]:
        """Return each fold's speed sums and the memory bank, from one pass over the videos."""
        speed_sums = np.zeros((ONE_CLASS.max_fold_count + 1, 2, *speed_baseline.SPEED_GRID_SHAPE))
        sampler = PatchReservoirSampler(self._compute_background())
        for video_index, video in enumerate(self._videos):
            for fold, snippets in self._iter_fold_blocks(video_index):
                motion = np.asarray(video.outputs[MOTION_OUTPUT][snippets])
                speed_sums[fold] += speed_baseline.compute_weighted_speed_sums(motion)
                sampler.add_patches(np.asarray(video.outputs[PATCHES_OUTPUT][snippets]), fold)
        if not self._is_verified_normal:
            speed_sums = speed_baseline.reweight_speed_sums(speed_sums)
        return speed_sums, sampler.build_memory_bank()

    def _compute_out_of_fold_speeds(self, excluded_folds: Array) -> Array:
        """Return the baseline speeds of the other folds. Consecutive blocks often share them."""
        if excluded_folds.tobytes() != self._cached_mask_bytes:
            sums = np.tensordot(~excluded_folds, self._fold_speed_sums, 1)
            self._cached_speeds = speed_baseline.compute_baseline_speeds(
                sums, self._is_verified_normal
            )
            self._cached_mask_bytes = excluded_folds.tobytes()
        return self._cached_speeds

    def _iter_fold_blocks(self, video_index: int) -> Iterator[tuple[int, slice]]:
        """Yield the fold index and the snippets of each block of a video. No block spans folds."""
        start, stop = self._video_offsets[video_index : video_index + 2]
        snippet_folds = (np.arange(start, stop) / self._fold_length).astype(int)
        for fold in range(snippet_folds[0], snippet_folds[-1] + 1):
            fold_start, fold_stop = np.searchsorted(snippet_folds, [fold, fold + 1]).tolist()
            for snippets in iter_block_slices(fold_start, fold_stop):
                yield fold, snippets

    def _compute_background(self) -> Array:
        """Return each cell's median patch over evenly spaced snippets of all videos."""
        positions = np.linspace(0, self._snippet_count - 1, ONE_CLASS.background_sample_size)
        global_indices = np.unique(positions.astype(int))
        video_indices = np.searchsorted(self._video_offsets, global_indices, "right") - 1
        snippet_indices = global_indices - self._video_offsets[video_indices]
        samples = [
            np.asarray(self._videos[video_index].outputs[PATCHES_OUTPUT][index : index + 1])
            for video_index, index in zip(video_indices, snippet_indices, strict=True)
        ]
        return np.median(np.concatenate(samples), 0).astype(np.float32)


def _compute_fold_length(snippet_count: int) -> float:
    """Return the snippets per fold: the target, adjusted to keep the fold count within bounds."""
    target_length = count_nominal_snippets(ONE_CLASS.target_fold_seconds)
    min_length = max(snippet_count / ONE_CLASS.max_fold_count, 1)
    max_length = snippet_count / ONE_CLASS.min_fold_count
    return max(min_length, min(target_length, max_length))

"""Measurement of the anomaly signals against a camera baseline, with boxes and explanations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from vadflow.core.tracks import Array, Track
from vadflow.encoders.protocol import (
    MOTION_OUTPUT,
    PATCH_GRID_SIZE,
    PATCH_QUANTIZATION_STEP,
    PATCHES_OUTPUT,
    THUMBNAIL_OUTPUT,
)
from vadflow.methods import speed_baseline
from vadflow.methods.boxes import denormalize_boxes, find_peak_boxes
from vadflow.methods.interface import Footage
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.appearance import MemoryBank, compute_squared_norms
from vadflow.methods.recommended.one_class.backgrounds import find_unchanged_cells
from vadflow.methods.recommended.one_class.signals import (
    APPEARANCE_SIGNAL,
    CHANGE_SIGNAL,
    MOTION_SIGNAL,
    PROMPT_SIGNALS,
    SIGNAL_COUNT,
    SignalNormalizer,
    combine_signal_scores,
    stack_and_smooth_signals,
    subtract_distance_drift,
)
from vadflow.methods.recommended.one_class.text_scorer import TextScores

# Spatial outputs are read from disk in blocks of this size, to bound memory use.
BLOCK_SNIPPETS = 256

APPEARANCE_REASON = "looks unusual here"
CHANGE_REASON = "more commotion than usual"
POSTURE_REASON = "an unusual posture"
UNKNOWN_CAMERA_REASON = "a view that was not learnt"


class BlockBaseline(NamedTuple):
    """The baseline against which a block of consecutive snippets is scored.

    `excluded_folds` is a mask of the folds whose memory bank patches must be ignored.
    """

    snippets: slice
    baseline_speeds: Array
    excluded_folds: Array | None = None


def iter_block_slices(start: int, stop: int) -> Iterator[slice]:
    """Split the range from `start` to `stop` into slices of at most `BLOCK_SNIPPETS`."""
    for block_start in range(start, stop, BLOCK_SNIPPETS):
        yield slice(block_start, min(block_start + BLOCK_SNIPPETS, stop))


@dataclass(frozen=True)
class Signals:
    """The unnormalized signals of one shot.

    Attributes:
        footage: The shot's snippets.
        values: (snippets, signals), smoothed over time.
        motion_mask: (snippets,), true where something moves.
        boxes: (signals, snippets, 4), as fractions of the frame. NaN where a signal has no box.
        motion_reasons: (snippets,), the explanations of the motion signal.
        text_reasons: (snippets,), the explanations of the text signal.
    """

    footage: Footage
    values: Array
    motion_mask: Array
    boxes: Array
    motion_reasons: Array
    text_reasons: Array

    def to_track(self, normalizer: SignalNormalizer, enabled_signals: Array) -> Track:
        """Combine the signals in the mask `enabled_signals` into one score per snippet."""
        signal_scores = normalizer.compute_signal_scores(self.values) * enabled_signals
        reasons, boxes = self.explain_scores(signal_scores, normalizer.is_fallback)
        index = self.footage.index
        return Track(
            self.footage.timeline,
            combine_signal_scores(signal_scores, normalizer.is_fallback),
            details={"why": reasons},
            boxes=denormalize_boxes(boxes, index) if index else None,
        )

    def explain_scores(self, signal_scores: Array, is_unknown_camera: bool) -> tuple[Array, Array]:
        """Return the reason and the box of each snippet's highest-scoring signal.

        If that signal has no box, the appearance signal's is used.
        """
        top_signals = signal_scores.argmax(1)
        reasons = np.choose(
            top_signals,
            [
                self.motion_reasons,
                APPEARANCE_REASON,
                CHANGE_REASON,
                self.text_reasons,
                POSTURE_REASON,
            ],
        )
        if is_unknown_camera:
            reasons[signal_scores.max(1) < ONE_CLASS.unknown_camera_score] = UNKNOWN_CAMERA_REASON
        boxes = self.boxes[top_signals, np.arange(len(top_signals))]
        return reasons, np.where(np.isnan(boxes), self.boxes[APPEARANCE_SIGNAL], boxes)


def compute_signals(
    footage: Footage,
    blocks: Iterable[BlockBaseline],
    memory_bank: MemoryBank,
    text_scores: TextScores,
    background_thumbnail: Array | None,
) -> Signals:
    """Measure all signals of `footage`, whose snippets `blocks` must cover.

    The appearance signal ignores the cells whose pixels equal those of `background_thumbnail`.
    """
    extractor = _SignalExtractor(footage, memory_bank)
    for block in blocks:
        extractor.measure_motion(block)
        extractor.measure_appearance_and_change(block)
    return extractor.build_signals(text_scores, background_thumbnail)


class _SignalExtractor:
    """Collects the per-snippet measurements of one shot, block by block."""

    def __init__(self, footage: Footage, memory_bank: MemoryBank) -> None:
        snippet_count = len(footage.timeline)
        self._footage = footage
        self._memory_bank = memory_bank
        self._max_speed_ratios = np.zeros(snippet_count)
        self._motion_mask = np.zeros(snippet_count, bool)
        self._motion_reasons = np.empty(snippet_count, object)
        self._distances = np.empty((snippet_count, PATCH_GRID_SIZE, PATCH_GRID_SIZE), np.float32)
        # Entry i is the mean squared patch difference between snippets i - 1 and i.
        self._transition_sizes = np.zeros(snippet_count + 1)
        self._boxes = np.full((SIGNAL_COUNT, snippet_count, 4), np.nan, np.float32)

    def measure_motion(self, block: BlockBaseline) -> None:
        snippets = block.snippets
        motion = np.asarray(self._footage.outputs[MOTION_OUTPUT][snippets])
        ratios = speed_baseline.compute_speed_ratios(motion, block.baseline_speeds)
        self._max_speed_ratios[snippets] = ratios.max((1, 2))
        self._motion_mask[snippets] = speed_baseline.detect_motion(motion)
        self._motion_reasons[snippets] = speed_baseline.explain_motion_anomalies(
            motion, block.baseline_speeds, ratios
        )
        self._boxes[MOTION_SIGNAL, snippets] = find_peak_boxes(ratios)

    def measure_appearance_and_change(self, block: BlockBaseline) -> None:
        snippets = block.snippets
        # The snippet before the block is read too, for the transition into the block.
        read_start = max(snippets.start - 1, 0)
        stored_patches = self._footage.outputs[PATCHES_OUTPUT][read_start : snippets.stop]
        extended_patches = np.asarray(stored_patches).astype(np.float32)
        patches = extended_patches[snippets.start - read_start :]
        self._distances[snippets] = self._memory_bank.compute_distances(
            patches, block.excluded_folds
        )

        transitions = slice(read_start + 1, snippets.stop)
        change_grids = _compute_dequantized_mean_squares(np.diff(extended_patches, axis=0))
        self._transition_sizes[transitions] = change_grids.mean((1, 2))
        if len(change_grids):
            self._boxes[CHANGE_SIGNAL, transitions] = _find_smoothed_peak_boxes(change_grids)

        # Prompts describe the full frame, so their box is the foreground.
        foreground_grids = _compute_dequantized_mean_squares(patches - self._memory_bank.background)
        self._boxes[PROMPT_SIGNALS, snippets] = _find_smoothed_peak_boxes(foreground_grids)

    def build_signals(self, text_scores: TextScores, background_thumbnail: Array | None) -> Signals:
        """Apply the filters that span blocks, once all blocks have been measured."""
        distances = subtract_distance_drift(self._distances)
        if background_thumbnail is not None:
            # Through attention, a change anywhere can move the patch of an unchanged cell.
            thumbnails = np.asarray(self._footage.outputs[THUMBNAIL_OUTPUT])
            is_unchanged = find_unchanged_cells(thumbnails, background_thumbnail)
            np.minimum(distances, 0, out=distances, where=is_unchanged)
        self._boxes[APPEARANCE_SIGNAL] = find_peak_boxes(distances)
        k = ONE_CLASS.appearance_top_k
        top_k_distances = np.partition(distances.reshape(len(distances), -1), -k)[:, -k:].mean(1)

        # A snippet's change is the smaller of its two transitions, so a single jump is ignored.
        transition_sizes = self._transition_sizes
        transition_sizes[[0, -1]] = transition_sizes[[1, -2]]
        changes = np.minimum(transition_sizes[:-1], transition_sizes[1:])

        values = stack_and_smooth_signals(
            [
                np.log(self._max_speed_ratios + ONE_CLASS.motion_log_offset),
                np.log(top_k_distances + ONE_CLASS.appearance_log_offset),
                np.log(changes + ONE_CLASS.change_log_offset),
                text_scores.anomaly_log_odds,
                text_scores.posture_margins,
            ]
        )
        return Signals(
            self._footage,
            values,
            self._motion_mask,
            self._boxes,
            self._motion_reasons,
            text_scores.reasons,
        )


def _compute_dequantized_mean_squares(differences: Array) -> Array:
    """Return the dequantized mean square of patch `differences` along the last axis."""
    return compute_squared_norms(differences) * PATCH_QUANTIZATION_STEP**2 / differences.shape[-1]


def _find_smoothed_peak_boxes(grids: Array) -> Array:
    """Return peak boxes after a 3 x 3 blur, so that a large region outweighs one outlier patch."""
    blurred = uniform_filter(grids, (0, 3, 3), mode="nearest")
    return find_peak_boxes(blurred - np.median(blurred, (1, 2), keepdims=True))

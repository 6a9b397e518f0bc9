"""The sampler of image encoders for `skip_quiet`. It emits only changed frames and patches."""

import numpy as np

from vadflow.core.tracks import Array, Timeline
from vadflow.encoders.crop_sampler import (
    MAX_CROPS_PER_CHUNK,
    MAX_FAST_CHUNK_FRAMES,
    MAX_FAST_CHUNK_FULL_FRAMES,
    CropSampler,
)
from vadflow.encoders.protocol import InputChunk
from vadflow.encoders.settings import EncoderSettings
from vadflow.video.change_detection import compute_change_mask
from vadflow.video.crops import ResizeConfig
from vadflow.video.frames import DOWNSCALED_HEIGHT, DOWNSCALED_WIDTH, Frame
from vadflow.video.index import VideoIndex

# By preset: a frame is fully encoded if a larger fraction of its patches has changed.
MAX_PARTIAL_FRAME_FRACTION = {"default": 0.1, "fast": 0.6}
# Through attention, reused patch tokens retain information about objects that were near them. One
# full frame refreshes them once motion has covered more than REFRESH_MIN_CUMULATIVE_FRACTION of the
# image and the changed fraction has dropped below REFRESH_MAX_CHANGED_FRACTION.
REFRESH_MIN_CUMULATIVE_FRACTION = 0.15
REFRESH_MAX_CHANGED_FRACTION = 0.03
MAX_SNIPPETS_PER_CHUNK = 600


class ChangeGatedSampler(CropSampler):
    """Detects changes on downscaled frames, and crops only the frames that have changed.

    A chunk holds either full frames only, or one full frame followed by partial frames, of which
    only the changed patches are encoded.
    """

    def __init__(
        self,
        index: VideoIndex,
        snippets: Timeline,
        settings: EncoderSettings,
        resize_config: ResizeConfig,
    ) -> None:
        super().__init__(index, snippets, settings, resize_config)
        # The patch grid is aligned with the downscaled frame only if the frame is not cropped.
        self._max_partial_fraction = (
            MAX_PARTIAL_FRAME_FRACTION[settings.preset] if settings.view == "whole" else 0
        )
        grid_size = resize_config.size // resize_config.patch_size
        self._patch_tops = np.arange(grid_size) * DOWNSCALED_HEIGHT // grid_size
        self._patch_lefts = np.arange(grid_size) * DOWNSCALED_WIDTH // grid_size
        self._changed_masks: list[Array] = []
        # Each patch's downscaled pixels at the time when it was last encoded.
        self._reference_yuv = np.empty(0)
        self._previous_yuv = np.empty(0)
        # The union of the changed masks since the last full frame.
        self._cumulative_mask = np.zeros((grid_size, grid_size), bool)

    def process_frame(self, frame: Frame) -> list[InputChunk]:
        changed_mask = self._select_patches_to_encode(frame)
        chunks: list[InputChunk] = []
        if self._repeat_counts and not changed_mask.any():
            self._repeat_counts[-1] += 1
        else:
            chunks += self._pop_chunks_before_frame(is_full_frame=bool(changed_mask.all()))
            self._append_frame_and_update_reference(frame, changed_mask)
        if frame.frame_index == self.frame_indices[-1]:
            chunks += self._pop_chunks()
        return chunks

    def _select_patches_to_encode(self, frame: Frame) -> Array:
        """Return a (grid, grid) mask: the changed patches, or all if a full frame is due."""
        if not self._changed_masks or sum(self._repeat_counts) >= MAX_SNIPPETS_PER_CHUNK:
            return np.ones_like(self._cumulative_mask)
        changed_mask = self._detect_changed_patches(frame)
        if self._needs_full_frame(changed_mask.mean()):
            return np.ones_like(changed_mask)
        return changed_mask

    def _detect_changed_patches(self, frame: Frame) -> Array:
        """Return a (grid, grid) mask of the patches that differ from their last encoded pixels."""
        # The frames of a skipped GOP share one array.
        is_repeated_frame = frame.downscaled_yuv is self._previous_yuv
        self._previous_yuv = frame.downscaled_yuv
        if not is_repeated_frame:
            pixel_mask = compute_change_mask(self._reference_yuv, frame.downscaled_yuv)
            if pixel_mask.any():
                patch_row_mask = np.maximum.reduceat(pixel_mask, self._patch_tops, axis=0)
                return np.maximum.reduceat(patch_row_mask, self._patch_lefts, axis=1)
        return np.zeros_like(self._cumulative_mask)

    def _needs_full_frame(self, changed_fraction: float) -> bool:
        """Return whether the next frame, with `changed_fraction` changed, must be fully encoded."""
        partial_fractions = [mask.mean() for mask in self._changed_masks if not mask.all()]
        # The + 1 counts the full frame that precedes the partial frames.
        is_chunk_full = (
            len(partial_fractions) + 1 >= MAX_FAST_CHUNK_FRAMES
            or sum(partial_fractions) + 1 >= MAX_FAST_CHUNK_FULL_FRAMES
        )
        has_motion_stopped = (
            changed_fraction < REFRESH_MAX_CHANGED_FRACTION
            and self._cumulative_mask.mean() > REFRESH_MIN_CUMULATIVE_FRACTION
        )
        return bool(
            changed_fraction > self._max_partial_fraction
            or (changed_fraction > 0 and is_chunk_full)
            or has_motion_stopped
        )

    def _pop_chunks_before_frame(self, is_full_frame: bool) -> list[InputChunk]:
        """Remove and return the pending frames that cannot be in one chunk with the next frame."""
        has_partial_frames = len(self._changed_masks) > 1 and not self._changed_masks[-1].all()
        if not is_full_frame:
            # The most recent full frame stays pending, as the reference of the partial frames.
            return [] if has_partial_frames else self._pop_chunks(retained_frame_count=1)
        if (
            has_partial_frames
            or self._count_pending_crops() >= MAX_CROPS_PER_CHUNK
            or sum(self._repeat_counts) >= MAX_SNIPPETS_PER_CHUNK
        ):
            return self._pop_chunks()
        return []

    def _append_frame_and_update_reference(self, frame: Frame, changed_mask: Array) -> None:
        """Add `frame` to the pending frames, and update the reference of its changed patches."""
        self._pending_crops.append(self._crop_frame(frame))
        self._repeat_counts.append(1)
        self._changed_masks.append(changed_mask)
        if changed_mask.all():
            self._reference_yuv = frame.downscaled_yuv
            self._cumulative_mask = np.zeros_like(changed_mask)
            return
        patch_heights = np.diff(self._patch_tops, append=DOWNSCALED_HEIGHT)
        patch_widths = np.diff(self._patch_lefts, append=DOWNSCALED_WIDTH)
        pixel_mask = changed_mask.repeat(patch_heights, 0).repeat(patch_widths, 1)
        self._reference_yuv = np.where(pixel_mask, frame.downscaled_yuv, self._reference_yuv)
        self._cumulative_mask = self._cumulative_mask | changed_mask

    def _pop_chunks(self, retained_frame_count: int = 0) -> list[InputChunk]:
        """Remove all but the last `retained_frame_count` frames, and return 0 or 1 chunks."""
        frame_count = len(self._pending_crops) - retained_frame_count
        if not frame_count:
            return []
        changed_mask = np.stack(self._changed_masks[:frame_count]).reshape(frame_count, 1, -1)
        chunk = InputChunk(
            np.stack(self._pending_crops[:frame_count]),
            self._repeat_counts[:frame_count],
            None if changed_mask.all() else changed_mask,
        )
        del self._pending_crops[:frame_count]
        del self._repeat_counts[:frame_count]
        del self._changed_masks[:frame_count]
        return [chunk]


def create_image_sampler(
    index: VideoIndex, snippets: Timeline, settings: EncoderSettings, resize_config: ResizeConfig
) -> CropSampler:
    """Return the sampler that `settings.skip_quiet` selects."""
    sampler_class = ChangeGatedSampler if settings.skip_quiet else CropSampler
    return sampler_class(index, snippets, settings, resize_config)

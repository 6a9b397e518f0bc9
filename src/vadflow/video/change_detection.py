"""Noise-adaptive frame differencing on the images of `Frame.downscaled_yuv`."""

import numpy as np

from vadflow.core.tracks import Array

# A pixel has changed if its luma differs by this many times the noise estimate, clamped to these
# 8-bit intensities.
NOISE_MULTIPLIER = 9
MIN_LUMA_THRESHOLD = 5
MAX_LUMA_THRESHOLD = 20
# A minimum that ignores the faint shadows of people outside the view, which reach 9 in `ordinary`.
SALIENT_LUMA_THRESHOLD = 10
CHROMA_THRESHOLD_MULTIPLIER = 2  # Chroma is stored more coarsely than luma.
# (block rows, block height, block columns, block width) of every second image row.
NOISE_BLOCK_SHAPE = (8, 10, 12, 20)

OVERLAY_HEIGHT = 20  # The top and bottom eighth of the image, in pixels.
OVERLAY_COUNT_DECAY = 0.9
OVERLAY_COUNT_THRESHOLD = 2.2
MAX_OVERLAY_PIXELS = 500
# The mask is dilated because the digits next to the seconds also change, but less often.
OVERLAY_DILATION_X = 12
OVERLAY_DILATION_Y = 3


def compute_change_mask(
    previous: Array, current: Array, min_threshold: int = MIN_LUMA_THRESHOLD
) -> Array:
    """Return the (160, 240) mask of pixels that differ between two (3, 160, 240) YUV images.

    Isolated pixels are not filtered out, so that a small figure is detected.
    """
    differences = np.maximum(previous, current) - np.minimum(previous, current)
    noise = np.median(differences[0, ::2].reshape(NOISE_BLOCK_SHAPE).mean((1, 3)))
    luma_threshold = int(np.clip(NOISE_MULTIPLIER * noise, min_threshold, MAX_LUMA_THRESHOLD))
    chroma_threshold = CHROMA_THRESHOLD_MULTIPLIER * luma_threshold
    chroma_differences = np.maximum(differences[1], differences[2])
    return (differences[0] > luma_threshold) | (chroma_differences > chroma_threshold)


class ChangeDetector:
    """Frame differencing that masks timestamp overlays.

    An overlay consists of the pixels in the top or bottom `OVERLAY_HEIGHT` rows that change
    repeatedly.
    """

    def __init__(self, min_threshold: int = MIN_LUMA_THRESHOLD) -> None:
        self._min_threshold = min_threshold
        self._change_counts: Array = np.zeros(())
        self._is_monitored: Array = np.ones((), bool)

    def has_changed(self, previous: Array, current: Array, update_mask: bool = False) -> bool:
        """Return whether any pixel outside the overlay mask differs between the two images.

        With `update_mask`, this pair of images first updates the overlay mask.
        """
        change_mask = compute_change_mask(previous, current, self._min_threshold)
        if update_mask:
            self._update_overlay_mask(change_mask)
        return bool((change_mask & self._is_monitored).any())

    def _update_overlay_mask(self, change_mask: Array) -> None:
        self._change_counts = OVERLAY_COUNT_DECAY * self._change_counts + change_mask
        self._change_counts[OVERLAY_HEIGHT:-OVERLAY_HEIGHT] = 0
        self._is_monitored = np.ones(change_mask.shape, bool)
        overlay_pixels = np.argwhere(self._change_counts > OVERLAY_COUNT_THRESHOLD)
        for y, x in overlay_pixels[:MAX_OVERLAY_PIXELS]:
            y_range = slice(max(y - OVERLAY_DILATION_Y, 0), y + OVERLAY_DILATION_Y + 1)
            x_range = slice(max(x - OVERLAY_DILATION_X, 0), x + OVERLAY_DILATION_X + 1)
            self._is_monitored[y_range, x_range] = False

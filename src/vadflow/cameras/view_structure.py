"""Comparing the geometry of grayscale thumbnails, whatever their illumination.

Infrared light changes the sign and the strength of an edge, but not its position or orientation.
`images` is always a (count, height, width) array.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage  # SciPy is slow to import.

from vadflow.core.memoization import memoize_arrays
from vadflow.core.tracks import Array

# Gradients below this many intensity levels per pixel are mostly noise and quantization.
MIN_EDGE_GRADIENT = 0.7
# Wider gradients are shading, such as the falloff of an infrared lamp.
SHADING_WINDOW_PIXELS = 5
MAX_BORDER_INTENSITY = 16
# The intensities of a black border, in full and in limited range, and of an ignored area.
FILL_INTENSITIES = (0, 16, 128)
# A shift of up to this many pixels of a thumbnail, 1/16 of its width, is the same view.
MAX_NUDGE_PIXELS = 2
# Below this similarity, two images are unrelated.
MIN_STRUCTURE_SIMILARITY = 0.3
# A larger shift counts only if it increases the similarity by this much. The similarity without it
# can be high, because a pan maps a horizontal edge onto itself.
MIN_PAN_SIMILARITY_GAIN = 0.12
# Overlays, borders and the outlines of ignored areas remain visible over a covered lens, so the
# strongest pixels do not count.
DETAIL_PERCENTILE = 75
MIN_GEOMETRY_SIMILARITY = 0.4  # Above this, two images clearly show the same view.
# A camera was nudged if a shift increases the similarity by this much.
MIN_NUDGE_SIMILARITY_GAIN = 0.15
# Changes of illumination are log ratios of intensities. A smaller change of brightness may be the
# exposure responding to a large object.
MIN_BRIGHTNESS_CHANGE = 0.2
MIN_TONE_CHANGE = 0.04  # Of a pixel, beyond the change of brightness.
MIN_CHANGED_PIXEL_FRACTION = 0.65  # An object rarely covers this much.
LOG_INTENSITY_OFFSET = 16
# Two images are nearly identical unless this fraction of the pixels differs by more than the noise.
MIN_DIFFERING_PIXEL_FRACTION = 0.08
MAX_NOISE_INTENSITY = 2
MEMOIZED_COMPARISON_COUNT = 4096  # The latest minute of a dozen busy cameras.


class StructureMatch(NamedTuple):
    """The highest similarity of each image to a reference, within and beyond a nudge."""

    nudged_similarity: Array
    panned_similarity: Array

    @property
    def is_same_view(self) -> Array:
        return (self.nudged_similarity >= MIN_STRUCTURE_SIMILARITY) & (
            self.panned_similarity < self.nudged_similarity + MIN_PAN_SIMILARITY_GAIN
        )


@memoize_arrays(MEMOIZED_COMPARISON_COUNT)
def match_structure(reference: Array, images: Array) -> StructureMatch:
    """Cross-correlate the edge orientations of `images` with those of the image `reference`."""
    is_excluded = _find_filled_areas(reference, images)
    fields = _compute_orientation_fields(images, is_excluded)
    reference_fields = _compute_orientation_fields(reference[None], is_excluded)
    height, width = fields.shape[1:]
    spectra, reference_spectra = np.fft.fft2([fields, reference_fields], (2 * height, 2 * width))
    similarities = np.fft.ifft2(spectra * reference_spectra.conj()).real
    y_shifts, x_shifts = (np.abs(np.fft.fftfreq(2 * n, 1 / (2 * n))) for n in (height, width))
    is_nudge = np.maximum.outer(y_shifts, x_shifts).round() <= MAX_NUDGE_PIXELS
    return StructureMatch(similarities[:, is_nudge].max(1), similarities[:, ~is_nudge].max(1))


def has_same_geometry(image: Array, other_image: Array) -> bool:
    """Return whether two images clearly show the same view, in any light and after a nudge."""
    match = match_structure(image, other_image[None])
    return bool(match.is_same_view[0] and match.nudged_similarity[0] >= MIN_GEOMETRY_SIMILARITY)


def find_differing_pairs(images: Array, other_images: Array) -> Array:
    """Return the indices of the pairs of images that are not nearly identical. This is fast."""
    differences = np.maximum(images, other_images) - np.minimum(images, other_images)
    fractions = np.mean(differences > MAX_NOISE_INTENSITY, (1, 2))
    return np.flatnonzero(fractions >= MIN_DIFFERING_PIXEL_FRACTION)


def detect_global_changes(images: Array, other_images: Array) -> Array:
    """Return a mask of the pairs of images that differ in illumination, or by a nudge."""
    is_changed = np.zeros(len(images), bool)
    indices = find_differing_pairs(images, other_images)
    if len(indices):
        pairs = images[indices], other_images[indices]
        is_changed[indices] = _detect_illumination_changes(*pairs) | _detect_nudges(*pairs)
    return is_changed


def compute_unshifted_similarities(images: Array, other_images: Array) -> Array:
    """Return the similarity of the edges of each pair of images. One side may be a single image."""
    fields, other_fields = map(_compute_orientation_fields, (images, other_images))
    return (fields * other_fields.conj()).real.sum((1, 2))


def compute_details(images: Array) -> Array:
    """Return each image's amount of fine detail, in intensity levels. Smooth shading has none."""
    pixels = images.astype(np.float32)
    x_curvatures = np.abs(np.diff(pixels[:, 1:-1], 2, axis=2))
    y_curvatures = np.abs(np.diff(pixels[:, :, 1:-1], 2, axis=1))
    return np.percentile((x_curvatures + y_curvatures) / 2, DETAIL_PERCENTILE, (1, 2))


def crop_borders(reference: Array, images: Array) -> tuple[Array, Array]:
    """Return `reference` and `images` without the black borders of `reference`."""
    is_picture = reference > MAX_BORDER_INTENSITY
    rows, columns = np.flatnonzero(is_picture.any(1)), np.flatnonzero(is_picture.any(0))
    if len(rows) < len(reference) / 2 or len(columns) < reference.shape[1] / 3:
        return reference, images  # The image is dark rather than framed.
    area = np.s_[..., rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return reference[area], images[area]


def compute_contrasts(images: Array) -> Array:
    """Return each image's intensity range without its darkest and brightest 10% of pixels."""
    sorted_pixels = np.sort(images.reshape(len(images), -1), 1, kind="stable")
    pixel_count = sorted_pixels.shape[1]
    return np.ptp(sorted_pixels[:, pixel_count // 10 : pixel_count * 9 // 10], 1)


def _compute_orientation_fields(images: Array, is_excluded: Array | None = None) -> Array:
    """Return each image's edges as complex numbers with twice their angle, scaled to unit norm.

    Doubling the angle makes an edge equal to its inverse. The mean is subtracted, because most
    scenes have mainly horizontal and vertical edges. The result omits the outermost pixels, and is
    0 in the mask `is_excluded`, which has the result's shape.
    """
    pixels = images.astype(np.float32)
    x_steps = pixels[:, :, 2:] - pixels[:, :, :-2]
    y_steps = pixels[:, 2:] - pixels[:, :-2]
    x_gradients = (x_steps[:, :-2] + 2 * x_steps[:, 1:-1] + x_steps[:, 2:]) / 8
    y_gradients = (y_steps[:, :, :-2] + 2 * y_steps[:, :, 1:-1] + y_steps[:, :, 2:]) / 8
    gradients = x_gradients + 1j * y_gradients
    gradients -= ndimage.uniform_filter(gradients, SHADING_WINDOW_PIXELS, axes=(1, 2))
    weights = np.ones(gradients.shape, bool) if is_excluded is None else ~is_excluded
    pixel_counts = np.maximum(weights.sum((1, 2), np.float32, keepdims=True), 1)
    magnitudes = np.abs(gradients) * weights
    mean_magnitudes = magnitudes.sum((1, 2), keepdims=True) / pixel_counts
    saturation = np.maximum(mean_magnitudes / 2, MIN_EDGE_GRADIENT)
    fields = weights * gradients**2 / (magnitudes**2 + saturation**2)
    fields -= weights * fields.sum((1, 2), keepdims=True) / pixel_counts
    return fields / (np.linalg.norm(fields, axis=(1, 2), keepdims=True) + 1e-6)


def _find_filled_areas(reference: Array, images: Array) -> Array:
    """Return, per image, a mask of the borders and ignored areas, and of the pixels near them.

    Their outlines are the same in every view. The masks omit the outermost pixels.
    """
    is_filled = (images == reference) & np.isin(reference, FILL_INTENSITIES)
    # Three equal pixels in a row or a column are rarely a coincidence.
    is_filled = ndimage.minimum_filter1d(is_filled, 3, 1) | ndimage.minimum_filter1d(
        is_filled, 3, 2
    )
    return ndimage.maximum_filter(is_filled, SHADING_WINDOW_PIXELS + 2, axes=(1, 2))[:, 1:-1, 1:-1]


def _detect_nudges(images: Array, other_images: Array) -> Array:
    """Return a mask of the pairs of images that match much better after a small shift."""
    similarities = compute_unshifted_similarities(images, other_images)
    min_similarities = np.maximum(similarities + MIN_NUDGE_SIMILARITY_GAIN, MIN_GEOMETRY_SIMILARITY)
    is_nudged = np.zeros(len(images), bool)
    for index in np.flatnonzero(min_similarities < 1):
        match = match_structure(images[index], other_images[index, None])
        is_nudged[index] = match.nudged_similarity[0] >= min_similarities[index]
    return is_nudged


def _detect_illumination_changes(images: Array, other_images: Array) -> Array:
    """Return a mask of the pairs of images in which most pixels change their brightness or tone."""
    log_ratios = np.log(
        (images.astype(np.float32) + LOG_INTENSITY_OFFSET)
        / (other_images.astype(np.float32) + LOG_INTENSITY_OFFSET)
    )
    is_picture = (images != other_images) | ~np.isin(images, FILL_INTENSITIES)
    # Without the lower bound, one object on a background of a fill intensity would be all pixels.
    pixel_counts = np.maximum(is_picture.sum((1, 2)), images[0].size / 2)
    tone_changes = np.abs(log_ratios - np.median(log_ratios, (1, 2), keepdims=True))
    changed_counts = np.maximum(
        np.sum(np.abs(log_ratios) > MIN_BRIGHTNESS_CHANGE, (1, 2)),
        np.sum(is_picture & (tone_changes > MIN_TONE_CHANGE), (1, 2)),
    )
    return changed_counts > MIN_CHANGED_PIXEL_FRACTION * pixel_counts

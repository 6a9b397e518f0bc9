"""The fitted constants of the `recommended` method's one-class detectors.

The `context` method also uses those of the speed baseline, through `speed_baseline`.
"""

# `PerSignal` is immutable, so it is safe as a dataclass default.
# ruff: noqa: RUF009

from dataclasses import dataclass
from typing import NamedTuple


class PerSignal(NamedTuple):
    """One value for each signal, in the column order of a (snippets, signals) array."""

    motion: float
    appearance: float
    change: float
    text: float
    posture: float


@dataclass(frozen=True)
class OneClassConstants:
    """The constants that determine one-class scores. Changing one can change a saved model's.

    The cell detector was designed on UCSD Ped1's odd-numbered test clips and on all of `urfall`,
    `falls`, `crimes` and `fights`, and Ped1's even-numbered test clips took no part
    (docs/results.md). Which dataset decided each value is not recorded, nor is the data behind
    the `embedding_` constants.

    `count_nominal_snippets` converts the durations in seconds. Filter sizes that are defined by
    adjacent snippets are in snippets. Speeds are in the unit of `dequantize_velocities`.
    """

    # Speed baseline.
    speed_weight_exponent: int = 4  # The baseline is a mean weighted by this power of the speed.
    speed_blur_sigma_cells: float = 3
    speed_resolution: float = 0.1  # Optical flow cannot distinguish slower speeds.
    # A cell's baseline in any direction is at least this fraction of that in its fastest one.
    min_direction_speed_fraction: float = 0.4
    # Multiples of `speed_resolution` that are added to the baseline.
    verified_speed_margin: float = 1
    unverified_speed_margin: float = 2
    # The speed sums of unverified video are divided by this power of their weight.
    fold_reweighting_exponent: float = 0.8
    # A snippet has motion if at least `min_moving_cells` cells reach `min_moving_speed`.
    min_moving_speed: float = 0.15
    min_moving_cells: int = 3
    # These two only select an event's explanation. A cell is static if its baseline is below the
    # first multiple of `speed_resolution`, and too fast above the second multiple of its baseline.
    static_cell_speed_factor: float = 2.5
    overspeed_factor: float = 1.2

    # Patch memory bank.
    patches_per_cell: int = 256
    neighborhood_radius_cells: int = 1  # A patch is also compared with those of cells this near.
    max_patch_distance: float = 2  # The distance between unrelated patches.
    background_sample_size: int = 200  # The number of snippets behind each cell's median patch.

    # Cross-validation folds, which are consecutive ranges of one camera's snippets.
    min_fold_count: int = 10
    max_fold_count: int = 64
    target_fold_seconds: float = 10
    # A video this short shows the same people throughout, so all of it is held out together,
    # unless it exceeds this fraction of the camera's snippets.
    max_short_video_seconds: float = 60
    max_held_out_fraction: float = 2 / 3

    # Signal extraction. The first three signals are log(measurement + offset).
    motion_log_offset: float = 0.5
    appearance_log_offset: float = 0.3
    change_log_offset: float = 0.01
    appearance_top_k: int = 2  # The appearance signal averages this many highest patch distances.
    median_filter_snippets: int = 3
    smoothing_sigma_snippets: float = 1

    # Drift is the rolling minimum of a signal or a patch distance over this window.
    drift_window_seconds: float = 32.5
    min_drift_video_seconds: float = 12  # The signals of a shorter video are not corrected.
    signal_drift_offset: float = 1  # Added to the drift of a z-score, before clipping it at 0.
    distance_drift_weight: float = 0.7  # The fraction of a patch distance's drift to subtract.
    distance_drift_smoothing_snippets: int = 3

    # Signal normalization.
    # The lower bounds of the scales, however static a camera's normal video is.
    min_signal_scales: PerSignal = PerSignal(0.08, 0.05, 0.15, 0.4, 0.4)
    scale_prior_seconds: float = 8  # With only this much data, the lower bounds are doubled.
    # The lower bounds for a camera without a baseline, which are the scales of a busy one.
    fallback_signal_scales: PerSignal = PerSignal(0.4, 0.12, 0.35, 0.4, 0.4)
    min_motion_seconds: float = 4  # With less motion, static snippets are used too.
    motion_erosion_snippets: int = 5

    # Signal scores and their sum.
    z_score_margin: float = 1  # A signal's score is softplus(z - margin).
    # The text score is at most softplus(slope * (log-odds + offset)).
    text_cap_slope: float = 2
    text_cap_offset: float = 1
    compression_scale: float = 4  # A visual signal's score s becomes scale * log1p(s / scale).
    signal_weights: PerSignal = PerSignal(1, 1, 1, 2.25, 2.25)
    # A camera view without a baseline is slightly anomalous, but far too little for an event.
    unknown_camera_score: float = 0.75
    half_saturation_score: float = 4  # The sum of signal scores that gives a final score of 0.5.

    # Switches, in which the whole image changes but not the view. These and the next three groups
    # were chosen on simulated infrared, nudges and overlays.
    switch_lag_snippets: int = 3  # Snippets this far apart are compared, so that a fade counts.
    switch_window_snippets: int = 4  # The images before and after a switch are medians of these.
    max_switch_pause_seconds: float = 3  # Changes this close belong together, around dark frames.
    max_switch_seconds: float = 8

    # An altered view has an illumination or position that the memory bank does not represent.
    min_background_seconds: float = 120  # With less, most passers-by would look unusual in it.
    # A shot that matches no background thumbnail is altered above this median distance between its
    # background and the memory bank.
    min_altered_patch_distance: float = 0.1
    max_altered_prompt_offset: float = 2  # In logits. A fire raises the text signal by more.

    # Unchanged cells, in intensity levels and pixels of a thumbnail.
    max_unchanged_intensity: float = 2.5
    # An overlay is in this top or bottom fraction of the image, and has pixels that change by more
    # than the noise in this fraction of the snippets. Its other digits are within this size.
    overlay_height_fraction: float = 1 / 8
    max_overlay_noise: float = 1
    min_overlay_change_fraction: float = 0.1
    overlay_size_pixels: tuple[int, int] = (3, 25)

    # Tampering is normal if its images, which are medians over these seconds, are within this mean
    # intensity difference of those of tampering in verified normal footage.
    tampering_image_seconds: float = 3
    max_normal_tampering_difference: float = 12

    # Embedding detector. Its features have any snippet duration, so these are in snippets.
    embedding_window_snippets: int = 64
    embedding_snippets_per_anchor: int = 5  # The most normal fifth of a window are its anchors.
    embedding_smoothing_sigma_snippets: float = 0.7
    # Gives the text margin about the same spread as the distance on normal video.
    embedding_text_weight: float = 16


ONE_CLASS = OneClassConstants()

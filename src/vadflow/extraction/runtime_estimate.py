"""Estimating how long extraction will take. A few decoded samples measure the amount of motion."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vadflow.core.tracks import NOMINAL_FPS
from vadflow.encoders.objects.sampler import DETECTION_INTERVAL_SECONDS, has_displacement
from vadflow.encoders.protocol import OBJECT_OUTPUTS
from vadflow.extraction.cache_writer import MissingFeatures
from vadflow.extraction.feature_cache import estimate_disk_bytes, find_uncached_features
from vadflow.extraction.partitions import find_cached_prefix
from vadflow.extraction.recipe import Recipe
from vadflow.runtime.devices import get_cpu_count, get_gpu_count
from vadflow.runtime.progress import format_approximate_duration
from vadflow.runtime.workers import TaskFinished, stream_task_results
from vadflow.video.change_detection import compute_change_mask
from vadflow.video.index import VideoIndex
from vadflow.video.reader import FrameReader
from vadflow.video.static_gops import MAX_UNDECODED_SECONDS
lazy from vadflow.runtime.compute import has_cpu_feature  # Encoding needs torch anyway.

STARTUP_SECONDS = 5

# Throughput on a slow CPU core, for an encoder of CLIP's size.
DECODED_PIXELS_PER_CORE_SECOND = 4e8
FLOW_SNIPPETS_PER_CORE_SECOND = 80
CROPS_PER_CORE_SECOND = {"default": 2, "fast": 8}
GPU_CROPS_PER_SECOND = 5000
BFLOAT16_SPEEDUP = 2.5
# Per inspected frame on such a core: DETR, and the optical flow and crops of its objects.
DETECTOR_CORE_SECONDS = 0.45
OBJECT_FEATURES_CORE_SECONDS = 0.15
GPU_INSPECTION_SECONDS = 0.05  # An assumption. Frames are inspected singly, with flow on the CPU.
DETECTOR_STARTUP_SECONDS = 6  # Mostly the import of transformers.

FULL_FRAME_CHANGED_FRACTION = 0.1  # A frame with this changed fraction is fully encoded.
KEYFRAME_DECODE_COST = 4  # Relative to other frames.
ACTIVE_DECODE_OVERHEAD = 1.2  # Decoded frames per frame with motion, if static GOPs are skipped.
STATIC_FLOW_COST = 0.3  # The cost of optical flow on a static snippet, relative to one with motion.

SAMPLE_INTERVAL_SECONDS = 60
MIN_SAMPLE_COUNT = 6
MAX_SAMPLE_COUNT = 40
SAMPLE_DURATION_SECONDS = 0.5
SAMPLE_GRID_SIZE = 16
# Multiples of this, modulo 1, are evenly spread and do not alias with a periodic recording.
GOLDEN_RATIO_CONJUGATE = 0.618034


@dataclass(frozen=True)
class _VideoSample:
    """The changed fraction of a frame and the decoding speed, over `SAMPLE_DURATION_SECONDS`."""

    changed_fraction: float
    has_moving_object: bool
    seconds_per_pixel: float


@dataclass(frozen=True)
class _Workload:
    """The fractions of frames that change, are encoded and are inspected, and decoding speed."""

    active_fraction: float
    encoded_fraction: float
    inspected_fraction: float
    seconds_per_pixel: float


def estimate_encoding_seconds(
    recipe: Recipe, snippet_count: float, threads: int, uses_gpu: bool
) -> float:
    """Return the time for optical flow, objects or an encoder of CLIP's size, without decoding."""
    if recipe.output in OBJECT_OUTPUTS:
        return _estimate_object_seconds(recipe, snippet_count, threads, uses_gpu)
    if not recipe.backend.has_weights:
        return snippet_count / (FLOW_SNIPPETS_PER_CORE_SECOND * threads)
    crop_count = snippet_count * recipe.crop_count
    if uses_gpu:
        return crop_count / GPU_CROPS_PER_SECOND
    return crop_count / (CROPS_PER_CORE_SECOND[recipe.preset] * threads)


def _estimate_object_seconds(
    recipe: Recipe, snippet_count: float, threads: int, uses_gpu: bool
) -> float:
    """Return the time to inspect `snippet_count` snippets, in all of which something moves."""
    snippet_seconds = recipe.seconds or int(recipe.stride) / NOMINAL_FPS
    frame_count = snippet_count * min(snippet_seconds / DETECTION_INTERVAL_SECONDS, 1)
    if uses_gpu:
        return frame_count * GPU_INSPECTION_SECONDS
    detector_seconds = DETECTOR_CORE_SECONDS if recipe.detector else 0
    return frame_count * (detector_seconds + OBJECT_FEATURES_CORE_SECONDS) / threads


def estimate_decoding_seconds(pixel_count: float, threads: int) -> float:
    return pixel_count / (DECODED_PIXELS_PER_CORE_SECOND * threads)


def format_runtime_estimate(indexes: Sequence[VideoIndex], recipes: Collection[Recipe]) -> str:
    """Return the videos' count and duration, and the time and disk space for uncached features."""
    hours = sum(index.duration for index in indexes) / 3600
    summary = f"{len(indexes):,} video(s), {hours:.2f} hours."
    missing = find_uncached_features(indexes, recipes)
    if not missing:
        return f"{summary} All of it is already encoded."
    duration = format_approximate_duration(_estimate_extraction_seconds(missing))
    megabytes = estimate_disk_bytes(missing) / 1e6
    return (
        f"{summary} Encoding {len(missing):,} will take about {duration} on this machine, "
        f"and {megabytes:,.1f} MB of disk."
    )


def _estimate_extraction_seconds(missing: MissingFeatures) -> float:
    """Return the time to decode and encode `missing` on this machine."""
    workload = _measure_workload([index for index, _ in missing])
    cpu_speedup = BFLOAT16_SPEEDUP if has_cpu_feature("avx512_bf16") else 1
    cpu_count = get_cpu_count()
    uses_gpu = get_gpu_count() > 0
    seconds = 0.0
    for index, recipes in missing:
        prefix_frame_count, _ = find_cached_prefix(index, recipes)
        uncached_fraction = 1 - prefix_frame_count / index.frame_count
        decoded_fraction = _estimate_relative_decode_cost(
            index, recipes[0], workload.active_fraction
        )
        pixel_count = index.frame_count * index.width * index.height
        decoded_pixel_count = uncached_fraction * decoded_fraction * pixel_count
        seconds += decoded_pixel_count * workload.seconds_per_pixel / cpu_count
        for recipe in {recipe.encoder_pass_id: recipe for recipe in recipes}.values():
            snippet_count = uncached_fraction * len(recipe.build_snippet_timeline(index))
            if not recipe.backend.has_weights:
                snippet_count *= max(workload.active_fraction, STATIC_FLOW_COST * decoded_fraction)
            elif recipe.output in OBJECT_OUTPUTS:
                snippet_count *= workload.inspected_fraction / (1 if uses_gpu else cpu_speedup)
            elif not uses_gpu:
                encoded_fraction = workload.encoded_fraction if recipe.skip_quiet else 1
                snippet_count *= encoded_fraction / cpu_speedup
            seconds += estimate_encoding_seconds(recipe, snippet_count, cpu_count, uses_gpu)
    uses_detector = any(recipe.uses_detector for _, recipes in missing for recipe in recipes)
    if uses_detector and workload.inspected_fraction:
        seconds += DETECTOR_STARTUP_SECONDS
    return STARTUP_SECONDS + seconds


def _estimate_relative_decode_cost(
    index: VideoIndex, recipe: Recipe, active_fraction: float
) -> float:
    """Return the cost of decoding a video for `recipe`, relative to decoding every frame."""
    gop_count = len(index.keyframe_indices)
    if not recipe.skips_static_gops or gop_count <= 1:
        return 1.0
    unskippable_fraction = max(1 - MAX_UNDECODED_SECONDS * gop_count / index.duration, 0)
    keyframe_cost = KEYFRAME_DECODE_COST * gop_count / index.frame_count
    return min(ACTIVE_DECODE_OVERHEAD * active_fraction + unskippable_fraction + keyframe_cost, 1)


def _measure_workload(indexes: list[VideoIndex]) -> _Workload:
    """Measure samples of the videos. Without any sample, assume that every frame changes."""
    results = stream_task_results(_measure_video_samples, _select_sample_keyframes(indexes))
    samples = [item for _, item in results if not isinstance(item, TaskFinished)]
    if not samples:
        return _Workload(1, 1, 1, estimate_decoding_seconds(pixel_count=1, threads=1))
    changed_fractions = np.array([sample.changed_fraction for sample in samples])
    encoded_fractions = np.minimum(changed_fractions / FULL_FRAME_CHANGED_FRACTION, 1)
    return _Workload(
        active_fraction=float((changed_fractions > 0).mean()),
        encoded_fraction=float(encoded_fractions.mean()),
        inspected_fraction=float(np.mean([sample.has_moving_object for sample in samples])),
        seconds_per_pixel=float(np.median([sample.seconds_per_pixel for sample in samples])),
    )


def _select_sample_keyframes(indexes: list[VideoIndex]) -> list[tuple[VideoIndex, list[int]]]:
    """Return the videos to sample and their keyframes, spread evenly over the total duration."""
    end_times = np.cumsum([index.duration for index in indexes])
    total_seconds = end_times[-1]
    if total_seconds < SAMPLE_INTERVAL_SECONDS:
        return []
    sample_count = int(
        np.clip(total_seconds / SAMPLE_INTERVAL_SECONDS, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT)
    )
    sample_times = np.arange(1, sample_count + 1) * GOLDEN_RATIO_CONJUGATE % 1 * total_seconds
    keyframes_by_video: dict[int, set[int]] = defaultdict(set)
    for sample_time in sample_times:
        video_number = int(np.searchsorted(end_times, sample_time))
        index = indexes[video_number]
        frame = (1 - (end_times[video_number] - sample_time) / index.duration) * index.frame_count
        preceding_keyframes = index.keyframe_indices[index.keyframe_indices <= frame]
        keyframes_by_video[video_number].add(preceding_keyframes.max(initial=0))
    return [
        (indexes[video_number], sorted(keyframes))
        for video_number, keyframes in keyframes_by_video.items()
    ]


def _measure_video_samples(
    index: VideoIndex, keyframes: list[int], threads: int
) -> Iterator[_VideoSample]:
    """Decode `SAMPLE_DURATION_SECONDS` from each of `keyframes`. This runs in a worker."""
    frame_indices: list[int] = []
    for keyframe in keyframes:
        end_time = index.frame_times[keyframe] + SAMPLE_DURATION_SECONDS
        frame_indices += [keyframe, int(index.find_frame_indices(end_time))]
    # Samples may overlap, and the reader requires nondecreasing indices.
    frames = filter(
        None, FrameReader(index).read_frames_with_heartbeat(np.maximum.accumulate(frame_indices))
    )
    for start_frame in frames:
        start_time = time.perf_counter()
        end_frame = next(frames)
        elapsed_seconds = time.perf_counter() - start_time
        pixel_count = (end_frame.frame_index - start_frame.frame_index) * index.width * index.height
        if pixel_count and elapsed_seconds:
            pixel_mask = compute_change_mask(start_frame.downscaled_yuv, end_frame.downscaled_yuv)
            cell_height = len(pixel_mask) // SAMPLE_GRID_SIZE
            cells = pixel_mask.reshape(SAMPLE_GRID_SIZE, cell_height, SAMPLE_GRID_SIZE, -1)
            yield _VideoSample(
                changed_fraction=float(cells.any((1, 3)).mean()),
                has_moving_object=bool(cells.any()) and has_displacement(start_frame, end_frame),
                seconds_per_pixel=elapsed_seconds / pixel_count,
            )

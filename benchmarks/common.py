"""Timing, result printing and synthetic inputs for the speed benchmarks."""

import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image

from tests.support import make_video_features, write_video
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import Encoder
from vadflow.extraction.recipe import Recipe
from vadflow.methods.interface import Example, Training
from vadflow.runtime.compute import get_single_core_thread_pool
from vadflow.runtime.devices import get_cpu_count
from vadflow.storage.files import get_cache_path
from vadflow.video.index import INDEX_VERSION

VADFLOW_EXECUTABLE = Path(sys.executable).with_name("vadflow")
UCF_CRIME_CLASSES = (
    "normal,abuse,arrest,arson,assault,burglary,explosion,fighting,road accident,robbery,shooting,"
    "shoplifting,stealing,vandalism"
).split(",")
UCF_CRIME_MEDIAN_SNIPPETS = 138
MIN_VIDEO_SNIPPETS = 7
MAX_VIDEO_SNIPPETS = 4000
FEATURE_POOL_SNIPPETS = 8192
SYNTHETIC_FPS = 30
# The input size and the output width of the default encoder, CLIP ViT-B/16.
IMAGE_SIZE = 224
EMBEDDING_DIM = 512
MEMORY_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Workspace:
    """The input of every benchmark function.

    Attributes:
        directory: A temporary directory that all benchmarks of one run share.
        recipe: The feature extraction settings, which name the encoder.
        video_paths: The values of `--videos`.
    """

    directory: Path
    recipe: Recipe
    video_paths: list[Path]

    def get_synthetic_video(self, width: int, height: int, frame_count: int, seed: int = 0) -> Path:
        """Return the path of a video with motion in every frame. It is written on first use."""
        path = self.directory / f"{width}x{height}-{frame_count}-{seed}.mp4"
        if not path.exists():
            frames = _generate_frames(width, height, frame_count, seed)
            write_video(path, frames, SYNTHETIC_FPS, preset="veryfast")
        return path

    def make_training_input(
        self, video_count: int, crop_count: int = 1, device: str = "cpu"
    ) -> Training:
        """Return random features with UCF-Crime's 14 classes and its long-tailed video lengths."""
        rng = np.random.default_rng(0)
        pool_shape = (FEATURE_POOL_SNIPPETS, crop_count, EMBEDDING_DIM)
        feature_pool = (0.4 * rng.normal(size=pool_shape)).astype(np.float16)
        # Evenly spaced quantiles give the same log-normal distribution at every `video_count`.
        normal_quantiles = np.sort(rng.normal(size=100 * video_count))[50::100]
        lengths = UCF_CRIME_MEDIAN_SNIPPETS * np.exp(rng.permutation(normal_quantiles))
        lengths = np.clip(lengths, MIN_VIDEO_SNIPPETS, MAX_VIDEO_SNIPPETS).astype(int)
        examples = []
        for index, length in enumerate(lengths):
            start = rng.integers(MAX_VIDEO_SNIPPETS)
            features = make_video_features(feature_pool[start : start + length])
            examples.append(Example(features, get_synthetic_labels(index)))
        return Training(examples, UCF_CRIME_CLASSES, self.recipe, device=device)


class CommandUsage(NamedTuple):
    """The wall-clock time of a command, and the peak memory of its process tree."""

    seconds: float
    resident_gb: float
    private_gb: float


def get_synthetic_labels(video_index: int) -> tuple[str, ...]:
    """Return no label for an even `video_index`. Odd ones cycle through the anomaly classes."""
    if video_index % 2 == 0:
        return ()
    anomaly_classes = UCF_CRIME_CLASSES[1:]
    return (anomaly_classes[video_index // 2 % len(anomaly_classes)],)


def time_call[T](function: Callable[..., T], *arguments: Any, **keywords: Any) -> tuple[float, T]:
    """Call `function`, and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start_time, result


def measure_command(*arguments: object, cwd: Path | None = None) -> CommandUsage:
    """Run a command with its output discarded. Exit if it fails."""
    command = list(map(str, arguments))
    peak_resident_bytes = peak_private_bytes = 0
    start_time = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=cwd)
    while process.poll() is None:
        try:
            process_tree = [process, *process.children(recursive=True)]
            usages = [member.memory_info() for member in process_tree]
            resident_bytes = sum(usage.rss for usage in usages)
            shared_bytes = sum(usage.shared for usage in usages)
            peak_resident_bytes = max(peak_resident_bytes, resident_bytes)
            peak_private_bytes = max(peak_private_bytes, resident_bytes - shared_bytes)
            process.wait(MEMORY_POLL_SECONDS)
        except psutil.Error:  # The wait timed out, or a process exited after it was listed.
            continue
    if process.returncode:
        raise SystemExit(f"Exit status {process.returncode} from: {shlex.join(command)}")
    seconds = time.perf_counter() - start_time
    return CommandUsage(seconds, peak_resident_bytes / 1e9, peak_private_bytes / 1e9)


def measure_cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its descendants, including those that have exited."""
    process, total_seconds = psutil.Process(pid), 0.0
    for member in process, *process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total_seconds += times.user + times.system + times.children_user + times.children_system
    return total_seconds


def encode_blank_images(encoder: Encoder, image_count: int) -> None:
    """Run `encoder` on all cores, without any decoding."""
    batch_size = 2
    batch = np.zeros((batch_size, IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
    thread_pool = get_single_core_thread_pool(get_cpu_count())
    list(thread_pool.map(encoder.encode_batch, [batch] * (image_count // batch_size)))


def clear_video_caches() -> None:
    """Delete everything cached about videos, so that the next run hashes and decodes them."""
    for name in "features", "contents", f"index-v{INDEX_VERSION}", "media":
        shutil.rmtree(get_cache_path(name), ignore_errors=True)


def print_comparison(title: str, reference_seconds: float, seconds: float) -> None:
    speedup = reference_seconds / seconds
    print(f"| {title} | {reference_seconds:.3g} s | {seconds:.3g} s | {speedup:.2f}x |", flush=True)


def print_result(title: str, value: str) -> None:
    print(f"| {title} | | {value} | |", flush=True)


def _generate_frames(width: int, height: int, frame_count: int, seed: int) -> Iterator[Array]:
    """Yield a static random texture, with a rectangle of scrolling texture that moves across it."""
    texture = np.random.default_rng(seed).integers(0, 255, (height // 8, width // 8, 3), np.uint8)
    background = np.asarray(
        Image.fromarray(texture).resize((width, height), Image.Resampling.BICUBIC)
    )
    object_rows = slice(height // 4, -height // 4)
    object_width = width // 4
    for frame_index in range(frame_count):
        left = frame_index * width // 200 % (width * 3 // 4)
        scrolled = np.roll(background, 3 * frame_index, 0)
        frame = background.copy()
        frame[object_rows, left : left + object_width] = scrolled[object_rows, :object_width]
        yield frame

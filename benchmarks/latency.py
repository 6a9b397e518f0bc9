"""Measure the time from a person's appearance before a live camera to the webhook's message.

Usage: python -m benchmarks.latency CORRIDOR_VIDEO DIRECTORY [--cameras 4] [--minutes 5]
       [--keyframe-seconds 1] [--preset default]

CORRIDOR_VIDEO is `corridor.mp4` of the `ordinary` dataset, in which people cross a room four
times. Each camera shows those passages in random order, at random times, for a quarter of its time.
The cameras' videos are rendered once into DIRECTORY. mediamtx and the publishers run on the same
cores as the watch.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil
import yaml

from benchmarks.common import VADFLOW_EXECUTABLE
from tests.notifications.target_support import Webhook, run_webhook
from tests.streams.rtsp_support import RtspServer
from vadflow.storage.files import get_cache_path

SOURCE_FPS = 12
WIDTH, HEIGHT, FPS = 1280, 720, 15
BIT_RATE = 2_000_000
# From the first to the last frame in which 0.2% of the pixels differ from the empty room.
PASSAGE_SECONDS = [(1.33, 6.75), (14.75, 20.92), (28.0, 34.75), (43.5, 46.58)]
EMPTY_ROOM_SECONDS = 8.5, 13
MARGIN_SECONDS = 1  # Of the source around a passage, in which the exposure changes.
BUSY_FRACTION = 0.25
MIN_PAUSE_SECONDS = 12  # After a shorter one, a rule's event continues.
CONNECTION_SECONDS = 10  # For the watch to reconnect, once the stream exists.
MAX_START_ERROR_SECONDS = 7
RULE_NAME = "visitor"


class CameraSchedule(NamedTuple):
    """The source's frame for each frame of a camera, and the time of each person's appearance."""

    source_frames: list[int]
    appearance_seconds: list[float]


def plan_camera(seed: int, seconds: float) -> CameraSchedule:
    generator = np.random.default_rng(seed)
    passages: list[tuple[float, float]] = []
    busy_seconds = 0.0
    while busy_seconds < BUSY_FRACTION * seconds:
        start, end = PASSAGE_SECONDS[generator.integers(len(PASSAGE_SECONDS))]
        passages.append((start, end))
        busy_seconds += end - start
    spare_seconds = busy_seconds * (1 / BUSY_FRACTION - 1) - MIN_PAUSE_SECONDS * len(passages)
    spare_shares = generator.dirichlet(np.ones(len(passages) + 1))
    times = list_empty_room_times(spare_seconds * spare_shares[0] + CONNECTION_SECONDS)
    appearances = []
    for (start, end), share in zip(passages, spare_shares[1:], strict=True):
        appearances.append(len(times) / FPS + MARGIN_SECONDS)
        times += np.arange(start - MARGIN_SECONDS, end + MARGIN_SECONDS, 1 / FPS).tolist()
        pause_seconds = MIN_PAUSE_SECONDS + spare_seconds * share
        times += list_empty_room_times(pause_seconds - 2 * MARGIN_SECONDS)
    return CameraSchedule([int(time * SOURCE_FPS) for time in times], appearances)


def list_empty_room_times(seconds: float) -> list[float]:
    """Return source times that play the empty room forward and backward."""
    forward = np.arange(*EMPTY_ROOM_SECONDS, 1 / FPS)
    return np.resize(np.r_[forward, forward[::-1]], round(seconds * FPS)).tolist()


def render_camera(
    source: Path, schedule: CameraSchedule, keyframe_seconds: float, path: Path
) -> None:
    with av.open(source) as container:
        frames = list(container.decode(video=0))
    partial_path = path.with_suffix(".partial.mp4")
    with av.open(partial_path, "w") as container:
        options = {"preset": "superfast", "bf": "0", "sc_threshold": "0"}
        stream = container.add_stream("libx264", FPS, options, width=WIDTH, height=HEIGHT)
        stream.bit_rate, stream.gop_size = BIT_RATE, round(keyframe_seconds * FPS)
        for pts, index in enumerate(schedule.source_frames):
            frame = frames[index].reformat(WIDTH, HEIGHT)
            frame.pts, frame.time_base = pts, 1 / stream.codec_context.framerate
            frame.pict_type = av.video.frame.PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    partial_path.rename(path)


def publish_camera(path: Path, url: str, start_time: float) -> None:
    """Send each frame of `path` at `start_time` plus its timestamp."""
    with av.open(path) as source, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.pts is not None:
                time.sleep(max(start_time + float(packet.pts * packet.time_base) - time.time(), 0))
                packet.stream = stream
                output.mux(packet)


@contextmanager
def run_watch(
    urls: dict[str, str], webhook: Webhook, directory: Path, options: Sequence[str]
) -> Iterator[psutil.Process]:
    """Start a watch with a rule for people, and yield it once it has loaded its models."""
    rules = [{"name": RULE_NAME, "objects": ["person"]}]
    cameras_path, log_path = directory / "cameras.yaml", directory / "watch.log"
    cameras = {name: {"url": url, "rules": list(map(dict, rules))} for name, url in urls.items()}
    cameras_path.write_text(yaml.safe_dump(cameras))
    command = [VADFLOW_EXECUTABLE, "watch", "--cameras", cameras_path, "--out", directory / "out"]
    command += ["--notify", webhook.url, "--cooldown", "0", *options]
    get_cache_path("weights").mkdir(parents=True, exist_ok=True)
    # The features of an earlier run must not be in the cache.
    (directory / "cache").mkdir()
    (directory / "cache" / "weights").symlink_to(get_cache_path("weights"))
    environment = os.environ | {"VADFLOW_CACHE": str(directory / "cache")}
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, stderr=log, env=environment) as process,
    ):
        try:
            while not re.search("^Watching", log_path.read_text(), re.MULTILINE):
                assert process.poll() is None, log_path.read_text()
                time.sleep(0.2)
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def measure_cpu_seconds(process: psutil.Process) -> float:
    """Include its children, both running and finished."""
    return sum(sum(item.cpu_times()[:4]) for item in [process, *process.children()])


def find_latency(webhook: Webhook, camera: str, appearance_time: float) -> float:
    """Return the delay to the first message about an event that starts then, or infinity."""
    delays = [
        request.arrival_time - appearance_time
        for request, message in zip(webhook.requests, webhook.messages, strict=True)
        if (message["kind"], message["camera"]) == ("event", camera)
        and abs(datetime.fromisoformat(message["time"]).timestamp() - appearance_time)
        < MAX_START_ERROR_SECONDS
    ]
    return min((delay for delay in delays if delay > 0), default=np.inf)


def measure_latency(
    videos: dict[str, Path], schedules: dict[str, CameraSchedule], directory: Path, options: list
) -> None:
    with RtspServer(directory) as server, run_webhook() as webhook:
        urls = {name: server.format_url(name) for name in videos}
        with run_watch(urls, webhook, directory, options) as watch, ThreadPoolExecutor() as pool:
            start_time, start_cpu_seconds = time.time(), measure_cpu_seconds(watch)
            list(pool.map(publish_camera, videos.values(), urls.values(), [start_time] * len(urls)))
            cores = (measure_cpu_seconds(watch) - start_cpu_seconds) / (time.time() - start_time)
            memory_bytes = watch.memory_info().rss
    latencies = []
    for name, schedule in schedules.items():
        camera_latencies = [
            find_latency(webhook, name, start_time + seconds)
            for seconds in schedule.appearance_seconds
        ]
        print(f"{name}:", *(f"{latency:.1f}" for latency in camera_latencies))
        latencies += camera_latencies
    print(
        f"{len(latencies)} appearances and {len(webhook.requests)} messages: "
        f"median {np.median(latencies):.1f} s, 90th percentile "
        f"{np.quantile(latencies, 0.9, method='higher'):.1f} s, worst {max(latencies):.1f} s. "
        f"The watch used {cores:.2f} cores and {memory_bytes / 1e9:.1f} GB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corridor_video", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cameras", type=int, default=4)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--keyframe-seconds", type=float, default=1)
    parser.add_argument("--preset", choices=["default", "fast"])
    arguments = parser.parse_args()
    directory, keyframe_seconds = arguments.directory, arguments.keyframe_seconds
    directory.mkdir(parents=True, exist_ok=True)
    videos, schedules = {}, {}
    for seed in range(arguments.cameras):
        name = f"camera{seed}"
        schedules[name] = plan_camera(seed, arguments.minutes * 60)
        videos[name] = directory / f"{name}-{arguments.minutes:g}m-{keyframe_seconds:g}s.mp4"
        if not videos[name].exists():
            render_camera(arguments.corridor_video, schedules[name], keyframe_seconds, videos[name])
    options = ["--preset", arguments.preset] if arguments.preset else []
    run_directory = Path(tempfile.mkdtemp(prefix="run-", dir=directory))
    print(f"The watch's log and history are in {run_directory}", flush=True)
    measure_latency(videos, schedules, run_directory, options)


if __name__ == "__main__":
    main()

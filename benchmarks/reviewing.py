"""The review app on a large history, with synthetic features and scores."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.common import (
    EMBEDDING_DIM,
    FEATURE_POOL_SNIPPETS,
    SYNTHETIC_FPS,
    VADFLOW_EXECUTABLE,
    Workspace,
    measure_cpu_seconds,
    print_result,
    time_call,
)
from tests.support import build_video_indexes
from vadflow.core.tracks import Timeline, Track
from vadflow.encoders.protocol import THUMBNAIL_OUTPUT
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.feedback.loading import load_feedback
from vadflow.methods.interface import Footage
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.ingest import IngestPolicy, ingest_window
from vadflow.pipeline.options import ScanOptions
from vadflow.storage.files import get_stat_signature, hash_values
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.video.index import VideoIndex
from vadflow.video.metadata import VideoMetadata

# One week of video.
FILE_COUNT = 1008
FILE_SECONDS = 600

FIRST_START_TIME = datetime(2027, 1, 1)
CAMERA_NAME = "gate"
SNIPPETS_PER_SECOND = 2
THUMBNAIL_SHAPE = (24, 32)
MEAN_SNIPPETS_BETWEEN_EVENTS = 400
SNIPPETS_PER_EVENT = 8
THRESHOLD = 0.5
MAX_SCORE_NOISE = 0.3
EVENT_SCORE_OFFSET = 0.52

TEXT_ENCODER_WAIT_SECONDS = 15  # The app loads the text encoder in the background.
PAGE_TIMEOUT_MILLISECONDS = 120_000
SEARCH_PROMPTS = ["a person climbing a fence", "a white van"]
VERDICT_COUNT = 100

JsonObject = dict[str, Any]


class AppStartup(NamedTuple):
    """The time from `vadflow review` to the first card, in a browser that was already running."""

    url: str
    seconds: float
    server_cpu_seconds: float
    browser_cpu_seconds: float


class SyntheticCamera:
    """Generates scored videos with random features, and on average one event per 200 s.

    `template_index` provides the index fields that do not depend on the file.
    """

    def __init__(self, template_index: VideoIndex, encoder_id: str, video_seconds: int) -> None:
        self._template_index = template_index
        self._encoder_id = encoder_id
        self._video_seconds = video_seconds
        self._rng = np.random.default_rng(0)
        edges = np.arange(SNIPPETS_PER_SECOND * video_seconds + 1)
        frames_per_snippet = SYNTHETIC_FPS // SNIPPETS_PER_SECOND
        self._timeline = Timeline(edges * frames_per_snippet, edges / SNIPPETS_PER_SECOND)

        noise = 0.02 * self._rng.normal(size=(FEATURE_POOL_SNIPPETS, 1, EMBEDDING_DIM))
        scene_embedding = self._rng.normal(size=EMBEDDING_DIM) / 22  # Its norm is about 1.
        self._feature_pool = (noise + scene_embedding).astype(np.float16)
        self._thumbnail_pool = self._rng.integers(
            255, size=(FEATURE_POOL_SNIPPETS, *THUMBNAIL_SHAPE), dtype=np.uint8
        )
        # An event shifts the first dimension of the embedding by 5 standard deviations.
        self._event_offset = np.zeros(EMBEDDING_DIM)
        self._event_offset[0] = 5 * self._feature_pool[0].std()

    def generate_videos(self, directory: Path, video_count: int) -> Iterator[ScoredVideo]:
        """Yield consecutive videos, and create an empty file in `directory` for each."""
        for video_index in range(video_count):
            start_time = FIRST_START_TIME + timedelta(seconds=video_index * self._video_seconds)
            path = directory / f"{start_time:%Y%m%d%H%M%S}.mp4"
            path.touch()
            index = replace(
                self._template_index,
                path=path,
                content_hash=hash_values(video_index),
                stat_signature=get_stat_signature(path),
            )
            yield self._generate_video(index, start_time)

    def _generate_video(self, index: VideoIndex, start_time: datetime) -> ScoredVideo:
        snippet_count = len(self._timeline)
        is_event_center = self._rng.random(snippet_count) < 1 / MEAN_SNIPPETS_BETWEEN_EVENTS
        is_event = np.convolve(is_event_center, np.ones(SNIPPETS_PER_EVENT), "same") > 0
        scores = MAX_SCORE_NOISE * self._rng.random(snippet_count) + EVENT_SCORE_OFFSET * is_event
        track = Track(self._timeline, scores)

        pool_indices = self._rng.integers(FEATURE_POOL_SNIPPETS, size=snippet_count)
        features = self._feature_pool[pool_indices] + is_event[:, None, None] * self._event_offset
        outputs = {THUMBNAIL_OUTPUT: self._thumbnail_pool[pool_indices]}
        footage = Footage(self._timeline, features, index, outputs=outputs)
        metadata = VideoMetadata.from_timeline(self._timeline, False, index, CAMERA_NAME)
        return ScoredVideo(
            name=index.path.name,
            path=index.path,
            index=index,
            metadata=replace(metadata, start_time=start_time.isoformat()),
            scene="",
            timeline=self._timeline,
            track=track,
            thresholds={"": THRESHOLD},
            encoder_id=self._encoder_id,
            load_footage=lambda: footage,
        )


def measure_review_app(workspace: Workspace) -> None:
    """Time the app's start, its searches and its verdicts, on one week of one camera."""
    with open_review_app(_write_history(workspace)) as startup:
        events = _request_json(f"{startup.url}review")["events"]
        print_result(
            f"From `vadflow review` to the first card, of {len(events):,}",
            f"{startup.seconds:.1f} s",
        )
        _measure_searches(startup.url, events[0])
        _measure_verdicts(startup.url, events[:VERDICT_COUNT])


@contextmanager
def open_review_app(output_directory: Path) -> Iterator[AppStartup]:
    """Start the app, and load its page in Chromium. The app runs until the block ends."""
    command = [VADFLOW_EXECUTABLE, "review", output_directory, "--no-browser"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_time, start_cpu_seconds = time.perf_counter(), measure_cpu_seconds(os.getpid())
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                server.stdout.readline()  # The URL is the second line.
                url = server.stdout.readline().strip()
                page.goto(url)
                page.wait_for_selector(".card", timeout=PAGE_TIMEOUT_MILLISECONDS)
                seconds = time.perf_counter() - start_time
                server_seconds = measure_cpu_seconds(server.pid)
                total_seconds = measure_cpu_seconds(os.getpid()) - start_cpu_seconds
                page.close()
                yield AppStartup(url, seconds, server_seconds, total_seconds - server_seconds)
            finally:
                server.terminate()


def _write_history(workspace: Workspace) -> Path:
    """Write the history of a default watch, and return its output directory."""
    source_directory = workspace.directory / "week"
    output_directory = workspace.directory / "week-out"
    source_directory.mkdir()
    output_directory.mkdir()
    scoring_info = ScoringContext(ScanOptions(), output_directory).build_scoring_info()
    (template_index,) = build_video_indexes(workspace.get_synthetic_video(320, 240, 30))
    camera = SyntheticCamera(template_index, scoring_info.encoder_id, FILE_SECONDS)
    store = EventStore(output_directory)
    with store.begin_write():
        store.metadata.set_scoring_info(scoring_info)
        store.metadata.set_value(MetadataKey.WATCHED_DIRECTORY, str(source_directory))
        feedback = load_feedback(store)
        for video in camera.generate_videos(source_directory, FILE_COUNT):
            ingest_window(store, VideoWindow([video]), feedback, IngestPolicy(min_near_misses=1))
    return output_directory


def _measure_searches(base_url: str, example_event: JsonObject) -> None:
    time.sleep(TEXT_ENCODER_WAIT_SECONDS)
    for prompt in SEARCH_PROMPTS:
        seconds, _ = time_call(_request_json, f"{base_url}search/text", {"prompt": prompt})
        print_result(f"A search for “{prompt}”", f"{seconds:.2f} s")
    body = {"video": example_event["video"], "time": example_event["peak"]}
    seconds, _ = time_call(_request_json, f"{base_url}search/similar", body)
    print_result("More like this", f"{seconds:.2f} s")


def _measure_verdicts(base_url: str, events: Sequence[JsonObject]) -> None:
    """Add alternating verdicts to `events`, and time each one together with the new ranking."""
    durations = []
    for index, event in enumerate(events):
        body = {key: event[key] for key in ("video", "start", "end")}
        body["isTruePositive"] = index % 2 == 0
        verdict_seconds, _ = time_call(_request_json, f"{base_url}verdicts/add", body)
        ranking_seconds, _ = time_call(_request_json, f"{base_url}review")
        durations.append(verdict_seconds + ranking_seconds)
    print_result(
        f"A verdict and the new ranking: the slowest of {len(events)}", f"{max(durations):.2f} s"
    )


def _request_json(url: str, body: JsonObject | None = None) -> JsonObject:
    """Send a GET, or a POST of `body`, to the local app. Proxy settings do not apply to it."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


BENCHMARKS = [measure_review_app]

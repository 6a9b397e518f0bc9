"""Killing a watch on a live camera. VADFLOW_TEST_KILL_COUNT=20 runs the long version."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest

import vadflow
from tests.pipeline import live_kill_driver
from tests.pipeline.recorder_support import RED_BOX_FILTER, render_gray_video
from tests.pipeline.watch_support import TIMEOUT_SECONDS
from tests.streams.rtsp_support import RtspServer, requires_mediamtx
from tests.support import REPOSITORY_ROOT
from vadflow.pipeline.live_loop import LiveWatchLoop
from vadflow.store.event_store import EventStore

KILL_COUNT = int(os.environ.get("VADFLOW_TEST_KILL_COUNT", "3"))
FPS = 5
SPEED = 8


def list_red_box_centers(path):
    """Return the middle of each second that is entirely red."""
    with av.open(path) as container:
        pixels = [frame.to_ndarray(format="rgb24")[48, 64] for frame in container.decode()]
    is_red = [red > 2 * int(green) for red, green, _ in pixels]
    starts = range(0, len(is_red) - FPS + 1, FPS)
    return [start / FPS + 0.5 for start in starts if all(is_red[start : start + FPS])]


def list_event_intervals(store, video_name):
    """Return the events of a video's recording, in seconds of that video."""
    intervals = []
    for name, offset in store.recordings.find_videos_around(video_name, -60, 60).items():
        events = store.events.get_video_events(name)
        intervals += [(offset + event.start, offset + event.end) for event in events]
    return intervals


@requires_mediamtx
def test_killed_watch_scores_every_recorded_frame_and_delivers_every_event(
    gray_scene, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    video_filter = RED_BOX_FILTER.replace("gte(t,8)*lt(t,12)", "lt(mod(t,10),3)")
    video_path = render_gray_video(Path("a.mkv"), FPS, "-g", str(FPS), video_filter=video_filter)
    with RtspServer(tmp_path) as server:
        server.publish_file(video_path, "gate", SPEED)
        url = server.format_url("gate")
        subprocess.run(
            [
                sys.executable,
                live_kill_driver.__file__,
                url,
                gray_scene.model_path,
                str(KILL_COUNT),
            ],
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(REPOSITORY_ROOT)},
            timeout=KILL_COUNT * TIMEOUT_SECONDS,
            check=True,
        )

    store = EventStore(tmp_path / "out")
    segments_directory = store.output_directory / "segments"

    deadline = time.monotonic() + TIMEOUT_SECONDS

    def interrupt_when_done(_loop):
        names = {path.name for path in segments_directory.rglob("*.mp4")}
        is_scored = names == {Path(name).name for name in store.videos.get_sources()}
        if is_scored and not store.events.get_pending_events():
            raise KeyboardInterrupt
        if time.monotonic() > deadline:
            pytest.fail("A segment was not scored, or an event was not delivered.")

    monkeypatch.setattr(LiveWatchLoop, "_refresh_outputs", interrupt_when_done)
    with pytest.raises(KeyboardInterrupt):
        vadflow.watch(url, "out", on_event="cat >> calls", model=gray_scene.model_path)

    names = store.videos.get_sources()
    red_times = [
        (name, seconds)
        for name in names
        for seconds in list_red_box_centers(segments_directory / name)
    ]
    assert red_times
    for name, seconds in red_times:
        assert any(start <= seconds <= end for start, end in list_event_intervals(store, name))
    event_ids = {event.id for name in names for event in store.events.get_video_events(name)}
    delivered_ids = {json.loads(line)["id"] for line in Path("calls").read_text().splitlines()}
    assert event_ids <= delivered_ids

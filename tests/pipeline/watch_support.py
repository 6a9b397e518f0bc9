"""Helpers for the tests of a watch's loop."""

import subprocess
import time
from datetime import datetime

from tests.support import run_ffmpeg

TIMEOUT_SECONDS = 60
RED_FILTER = "drawbox=x=iw/8:y=ih/8:w=iw*3/4:h=ih*3/4:c=red:t=fill:enable='gte(t,1)*lt(t,3)'"


class FakeClock:
    """A clock that moves only when `now` is assigned."""

    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_process_running(pid):
    """Return False also for a zombie, which a container without an init process never reaps."""
    result = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return result.stdout.strip()[:1] not in ("", "Z")


def render_short_video(path, has_event=False):
    """Write 4 s of gray frames. The name is in the metadata, so that no file is a copy."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f"color=gray:s=128x96:r=4:d=4,{RED_FILTER if has_event else 'null'}"
    metadata = "-metadata", f"title={path.name!a}"
    run_ffmpeg("-f", "lavfi", "-i", source, "-pix_fmt", "yuv420p", *metadata, path)
    return path


def format_recorder_name(channel, timestamp):
    return f"{channel}_{datetime.fromtimestamp(timestamp):%Y%m%d%H%M%S}.mp4"

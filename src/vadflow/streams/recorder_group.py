"""Starting and stopping the recorders of all live cameras, and waiting for their segments."""

import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.recorder import CameraRecorder
from vadflow.streams.segments import create_private_directory

# A recorder that is blocked for longer is abandoned. The next start recovers its open segment.
STOP_TIMEOUT_SECONDS = 3


class RecorderGroup:
    """A context manager that records `cameras`, each in its own thread."""

    def __init__(self, cameras: Sequence[LiveCamera]) -> None:
        self._has_new_segment = threading.Event()
        self.recorders = [CameraRecorder(camera, self._has_new_segment.set) for camera in cameras]

    def __enter__(self) -> Self:
        for recorder in self.recorders:
            create_private_directory(recorder.camera.directory)
        for recorder in self.recorders:
            recorder.start_recording()
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        for recorder in self.recorders:
            recorder.request_stop()
        for recorder in self.recorders:
            recorder.wait_until_stopped(max(deadline - time.monotonic(), 0))

    def wait_for_segment(self, timeout_seconds: float) -> None:
        """Return once a segment has ended since the last `list_unscored_segments`."""
        self._has_new_segment.wait(timeout_seconds)

    def list_unscored_segments(self) -> list[Path]:
        self._has_new_segment.clear()
        return [path for item in self.recorders for path in item.list_unscored_segments()]

    def list_onset_segments(self) -> list[Path]:
        """Return each camera's latest segment in which something has just appeared."""
        return [item.onset_segment for item in self.recorders if item.onset_segment]

    def release_segments(self, paths: Collection[Path]) -> None:
        for recorder in self.recorders:
            recorder.release_segments(paths)

"""A live camera's baseline is refitted in another process, while its segments are scored."""

import psutil
import pytest

from tests.pipeline.cut_recordings import cut_recording
from tests.pipeline.test_file_boundaries import FPS, render_pedestrian_recording
from tests.pipeline.watch_support import wait_until
from vadflow.pipeline.incremental import IncrementalScanner
from vadflow.pipeline.options import ScanOptions
from vadflow.runtime.workers import BackgroundTask
from vadflow.store.event_store import EventStore

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")
CUT_SECONDS = 32, 46, 48, 50  # The checkpoints are at 30 s and 45 s.


class LiveWatch:
    """Scores one segment at a time, and exposes the task of the running fit."""

    def __init__(self, directory, monkeypatch):
        video = render_pedestrian_recording(directory / "whole.mp4", 52)
        cut_frames = [seconds * FPS for seconds in CUT_SECONDS]
        self._files = iter(cut_recording(video, cut_frames, directory / "segments"))
        (directory / "out").mkdir()
        self._store, self.tasks = EventStore(directory / "out"), []
        monkeypatch.setattr("vadflow.pipeline.background_fitting.BackgroundTask", self._start_task)
        self._scanner = IncrementalScanner(
            ScanOptions(), directory / "segments", self._store, False, is_live=True
        )

    def _start_task(self, *arguments):
        self.tasks.append(BackgroundTask(*arguments))
        return self.tasks[-1]

    def score_next_segment(self):
        """Return the stored baseline's fitted seconds and its patches."""
        (result,) = self._scanner.process_files([next(self._files).path])
        assert self._store.videos.get_record(result.name)
        ((baseline_id,),) = self._store._database.fetch_all("SELECT id FROM baselines")
        parameters = self._store.baselines.get_parameters(baseline_id)
        fitted_seconds = self._store.baselines.get_progress(baseline_id).fitted_seconds
        return fitted_seconds, b"".join(parameters[key].tobytes() for key in sorted(parameters))


@pytest.mark.parametrize("is_killed", [False, True])
def test_scoring_continues_during_a_fit(tmp_path, monkeypatch, caplog, is_killed):
    watch = LiveWatch(tmp_path, monkeypatch)
    first_fit = watch.score_next_segment()
    assert first_fit[0] == 30
    assert watch.score_next_segment() == first_fit
    assert watch.score_next_segment() == first_fit
    (task,) = watch.tasks
    process = psutil.Process(task._worker.process.pid)
    process.suspend()
    assert watch.score_next_segment() == first_fit

    process.kill() if is_killed else process.resume()
    wait_until(task._worker.connection.poll)
    fitted_seconds, parameters = watch.score_next_segment()
    assert fitted_seconds == pytest.approx(50, abs=1)  # Files are cut at keyframes.
    assert (parameters == first_fit[1]) == is_killed
    assert ("was not refitted" in caplog.text) == is_killed
    assert not process.is_running()

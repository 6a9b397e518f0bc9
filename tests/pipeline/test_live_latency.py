"""What a live watch keeps out of its scoring thread. The video is synthetic, with no server."""

import math
import os
import shutil

import pytest

from tests.pipeline.recorder_support import read_event_rows
from tests.pipeline.watch_support import wait_until
from vadflow.cameras.masks import freeze_polygons
from vadflow.feedback.loading import load_feedback
from vadflow.feedback.placement import VerdictLocator
from vadflow.feedback.verdicts import Verdict, add_verdict
from vadflow.operations.retention import RetentionPolicy
from vadflow.pipeline import output_refresher, segment_priority
from vadflow.pipeline.live_loop import LiveWatchLoop
from vadflow.pipeline.options import ScanOptions
from vadflow.storage import cache
from vadflow.storage.files import get_cache_path, write_bytes_atomically
from vadflow.store.event_store import EventStore
from vadflow.streams.recorder_group import RecorderGroup

FULL_FRAME = [[0, 0], [1, 0], [1, 1], [0, 1]]


class FakeRecorder:
    onset_segment = None

    def __init__(self):
        self.paths = []

    def list_unscored_segments(self):
        return list(self.paths)

    def release_segments(self, paths):
        self.paths = [path for path in self.paths if path not in paths]


class FakeLiveWatch:
    """Each segment lasts 20 s, and has an event from 8 s to 12 s."""

    def __init__(self, directory, scene):
        self._source_directory, self._scene = directory / "in", scene
        self._source_directory.mkdir()
        self.store, self.recorder = EventStore(directory / "out"), FakeRecorder()
        self.store.output_directory.mkdir()
        group, options = RecorderGroup([]), ScanOptions(model=scene.model_path)
        arguments = options, self._source_directory, self.store, None, RetentionPolicy()
        self.loop = LiveWatchLoop(*arguments, group)
        group.recorders = [self.recorder]

    def record_segment(self, start_seconds, directory=""):
        path = self._source_directory / directory / format_segment_name(start_seconds)
        path.parent.mkdir(exist_ok=True)
        shutil.copy(self._scene.anomalous_path, path)
        self.recorder.paths.append(path)
        return path.name

    def score_segment(self, start_seconds):
        self.record_segment(start_seconds)
        return self.loop.poll_once()

    def add_verdict(self, segment_seconds, start, end, is_true_positive):
        verdict = Verdict(format_segment_name(segment_seconds), start, end, is_true_positive)
        add_verdict(self.store.output_directory / "verdicts.csv", verdict)


def format_segment_name(start_seconds):
    minutes, seconds = divmod(start_seconds, 60)
    return f"gate_2027010314{minutes:02}{seconds:02}.mkv"


@pytest.fixture
def watch(tmp_path, gray_scene):
    watch = FakeLiveWatch(tmp_path, gray_scene)
    yield watch
    watch.loop._cache_pruner.stop_process()
    watch.loop._output_writer._worker.stop_process()


def test_output_files_and_cache_eviction_use_other_processes(
    watch, empty_cache, monkeypatch, caplog
):
    monkeypatch.setattr(output_refresher, "write_outputs", None)
    monkeypatch.setattr(cache, "prune_cache", None)
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "0.005")
    old_path = get_cache_path("features/kind/old")
    write_bytes_atomically(old_path, bytes(5_000_000))
    os.utime(old_path, (0, 0))

    (event,) = watch.score_segment(0).events
    wait_until((watch.store.output_directory / "report.html").exists)
    assert [row["id"] for row in read_event_rows(watch.store.output_directory)] == [event.id]
    wait_until(lambda: not cache.is_cache_reservation_low())
    assert not old_path.exists()
    assert "Error" not in caplog.text


def test_segment_places_only_the_verdicts_that_can_reach_it(watch, monkeypatch):
    watch.score_segment(0)
    watch.add_verdict(0, 1, 2, is_true_positive=False)
    watch.add_verdict(1200, 8, 12, is_true_positive=False)
    assert len(watch.score_segment(600).events) == 1

    placed_verdicts, list_intervals = [], VerdictLocator.list_intervals

    def record_placement(locator, verdict, names):
        placed_verdicts.append(verdict)
        return list_intervals(locator, verdict, names)

    monkeypatch.setattr(VerdictLocator, "list_intervals", record_placement)
    monkeypatch.setattr(watch.loop, "_run_maintenance", lambda: None)
    assert len(watch.score_segment(900).events) == 1
    assert placed_verdicts == []
    assert watch.score_segment(1200).events == []
    assert [verdict.video for verdict in placed_verdicts] == [format_segment_name(1200)]


def test_cached_feedback_follows_edits_and_verdicts_that_pass_the_last_segment(watch):
    watch.score_segment(0)
    watch.add_verdict(0, 47, 53, is_true_positive=False)
    watch.add_verdict(0, 1, 2, is_true_positive=False)
    assert len(watch.score_segment(20).events) == 1
    assert watch.score_segment(40).events == []

    watch.add_verdict(0, 1, 2, is_true_positive=True)
    feedback_cache = watch.loop._runner.get_or_create_scanner()._feedback_cache
    assert list(feedback_cache.load_real_verdicts()) == [format_segment_name(0)]
    assert [example.intervals for example in feedback_cache._feedback.examples] == [
        example.intervals for example in load_feedback(watch.store).examples
    ]


def test_removed_mask_rescores_one_segment_per_poll_and_only_if_no_new_one_waits(
    watch, monkeypatch
):
    watch.store.cameras.set_masks("gate", freeze_polygons([FULL_FRAME]))
    names = [watch.record_segment(seconds) for seconds in (0, 600)]
    result = watch.loop.poll_once()
    assert (result.videos, result.events) == (names, [])

    watch.store.cameras.set_masks("gate", ())
    with monkeypatch.context() as patch:
        patch.setattr(watch.recorder, "release_segments", lambda _: None)
        assert watch.score_segment(1200).videos == [format_segment_name(1200)]

    backlog_counts = []

    def record_backlog(_video):
        backlog_counts.append(watch.store.retention.sample_pending_files(1)[1])

    monkeypatch.setattr(watch.loop, "_report_video", record_backlog)
    results = [watch.loop.poll_once() for _ in range(3)]
    assert [result.videos for result in results] == [names[:1], names[1:], []]
    assert [len(result.events) for result in results] == [1, 1, 0]
    assert backlog_counts == [0, 0]


def test_camera_with_an_onset_is_scored_first(watch, monkeypatch):
    monkeypatch.setattr(segment_priority, "MAX_WAIT_SECONDS", math.inf)
    segments = [(0, "yard"), (100, "porch"), (200, "gate"), (220, "gate")]
    yard, porch, *gate = (f"{name}/{watch.record_segment(start, name)}" for start, name in segments)
    watch.recorder.onset_segment = watch.recorder.paths[-1]
    assert watch.loop.poll_once().videos == gate
    assert len(watch.recorder.paths) == 2

    monkeypatch.setattr(segment_priority, "MAX_WAIT_SECONDS", 0)
    assert watch.loop.poll_once().videos == [yard, porch]
    assert not watch.recorder.paths

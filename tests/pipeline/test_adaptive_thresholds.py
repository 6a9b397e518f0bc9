"""Adaptive thresholds in a scan and a watch, with injected scores and durations scaled down."""

import numpy as np
import pytest

import vadflow
from tests.pipeline.cut_recordings import format_recorder_name
from tests.pipeline.recorder_support import read_event_rows
from tests.support import run_ffmpeg
from vadflow.core.tracks import Track
from vadflow.events.adaptive_threshold import ADAPTIVE_THRESHOLD
from vadflow.feedback.verdicts import Verdict, add_verdict
from vadflow.methods.recommended.one_class.cell_detector import CellDetector
from vadflow.pipeline.peak_history import load_peak_sample
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")

NOISE_SCORE = 0.595
# By second of the recording. Each recurring false alarm is followed by a lower local maximum.
SCORES = {
    **dict.fromkeys(range(38, 300, 20), NOISE_SCORE),
    **dict.fromkeys(range(42, 300, 20), 0.45),
    138: 0.7,
    158: 0.9,
}


@pytest.fixture(autouse=True)
def _inject_scores_and_scale_durations(monkeypatch):
    def score_by_clock(_, footage):
        seconds = footage.wall_clock_times % 3600
        return Track(footage.timeline, np.array([SCORES.get(int(item), 0.0) for item in seconds]))

    monkeypatch.setattr(CellDetector, "__call__", score_by_clock)
    monkeypatch.setitem(vars(ADAPTIVE_THRESHOLD), "incident_seconds", 15)
    monkeypatch.setitem(vars(ADAPTIVE_THRESHOLD), "full_range_seconds", 60)


def record_video(directory, start_seconds, end_seconds):
    directory.mkdir(exist_ok=True)
    path = directory / format_recorder_name(start_seconds)
    source = f"smptebars=s=64x48:r=2:d={end_seconds - start_seconds}"
    run_ffmpeg("-y", "-f", "lavfi", "-i", source, "-pix_fmt", "yuv420p", "-qp", "0", path)
    return path


def read_thresholds(output_directory):
    records = EventStore(output_directory).videos.get_records()
    return [records[name].thresholds[""] for name in sorted(records)]


def read_peak_sample(output_directory):
    """Return the sorted (time, score) pairs and the duration of the only camera's sample."""
    store = EventStore(output_directory)
    (baseline_id,) = store._database.list_distinct_values("score_peaks", "baseline")
    sample = load_peak_sample(store, baseline_id)
    return sorted(zip(sample.times // 1, sample.scores.round(3), strict=True)), sample.duration


def list_expected_peaks(start_seconds, end_seconds):
    times = [time for time in range(38, end_seconds, 20) if time >= start_seconds]
    return [(time, SCORES[time]) for time in times if SCORES[time] < 0.8]


def test_scan_raises_threshold_unless_verdicts_mark_the_events_real(tmp_path):
    paths = [record_video(tmp_path / "in", start, start + 60) for start in (0, 60, 120)]
    result = vadflow.scan(tmp_path / "in", tmp_path / "out")
    assert [event.score for event in result.events] == pytest.approx([0.9, 0.7])
    assert read_thresholds(tmp_path / "out") == [0.6] * 3
    assert (
        "The threshold of gate is 0.6, because its footage exceeds the target of 1 false alarm(s) "
        "per hour at 0.5."
    ) in result.account
    assert read_peak_sample(tmp_path / "out") == (list_expected_peaks(0, 180), 180)

    add_verdict(tmp_path / "out/verdicts.csv", Verdict(paths[0].name, 30, 150, True))
    assert read_peak_sample(tmp_path / "out") == (list_expected_peaks(150, 180), 180)
    vadflow.scan(tmp_path / "in", tmp_path / "out")
    assert read_thresholds(tmp_path / "out") == [0.5] * 3


def test_watch_raises_threshold_for_new_files_and_counts_each_peak_once(tmp_path, monkeypatch):
    output_directory, reported = tmp_path / "out", []
    # The second file grows. The third starts between a peak and its lower local maximum.
    for start, end in (0, 60), (60, 90), (60, 120), (120, 200), (200, 220):
        record_video(tmp_path / "in", start, end)
        reported += vadflow.watch(tmp_path / "in", output_directory, once=True).events
    assert read_thresholds(output_directory) == [0.5, 0.5, 0.6, 0.6]
    assert [event.score for event in reported] == pytest.approx([NOISE_SCORE] * 5 + [0.7, 0.9])
    assert {row["id"] for row in read_event_rows(output_directory)} == {
        item.id for item in reported
    }
    (note,) = EventStore(output_directory).metadata.get_value(MetadataKey.NOTES)
    assert note.startswith("the threshold of gate is 0.6,")
    assert read_peak_sample(output_directory) == (list_expected_peaks(0, 220), 220)

    monkeypatch.setitem(vars(ADAPTIVE_THRESHOLD), "history_seconds", 100)
    record_video(tmp_path / "in", 220, 230)
    vadflow.watch(tmp_path / "in", output_directory, once=True)
    assert read_peak_sample(output_directory) == (list_expected_peaks(130, 230), 100)
    assert EventStore(output_directory).score_peaks.get_peaks(format_recorder_name(60)) is None


def test_watch_continues_scan_and_lower_threshold_adds_no_event_to_old_files(tmp_path):
    record_video(tmp_path / "in", 0, 130)
    assert vadflow.scan(tmp_path / "in", tmp_path / "out").events == []
    record_video(tmp_path / "in", 130, 190)
    result = vadflow.watch(tmp_path / "in", tmp_path / "out", once=True)
    assert [event.score for event in result.events] == pytest.approx([0.7, 0.9])

    name = record_video(tmp_path / "in", 190, 210).name
    result = vadflow.watch(tmp_path / "in", tmp_path / "out", once=True, false_alarms_per_hour=900)
    assert [(event.video, event.start) for event in result.events] == [(name, 8), (name, 12)]
    assert read_thresholds(tmp_path / "out") == [0.6, 0.6, 0.3]
    assert len(read_event_rows(tmp_path / "out")) == 4
    (note,) = EventStore(tmp_path / "out").metadata.get_value(MetadataKey.NOTES)
    assert note.startswith("the threshold of gate is 0.3,")


def test_clear_event_in_normal_footage_does_not_suppress_another(tmp_path):
    normal_path = record_video(tmp_path / "normal", 150, 170)
    record_video(tmp_path / "in", 135, 165)
    result = vadflow.scan(tmp_path / "in", tmp_path / "out", normal=normal_path)
    assert [event.score for event in result.events] == pytest.approx([0.9])
    assert read_thresholds(tmp_path / "out") == [0.8]


@pytest.mark.parametrize(("uses_objects", "expected_threshold"), [(True, 0.8), (False, 0.9)])
def test_trained_model_with_objects_stores_its_max_threshold(
    uses_objects, expected_threshold, recipe, tmp_path, monkeypatch
):
    def score_constant(_, footage):
        return Track(footage.timeline, np.full(len(footage.timeline), 0.9))

    monkeypatch.setattr(CellDetector, "__call__", score_constant)
    features = vadflow.features([record_video(tmp_path, 0, 10)], model=recipe.model)
    vadflow.fit(features, objects=uses_objects).save(tmp_path / "model")
    assert vadflow.Model.load(tmp_path / "model").card.get_threshold() == expected_threshold

"""`watch --once`, mostly on synthetic pedestrians among whom a runner is the event."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import av
import pytest
from filelock import FileLock

import vadflow
from tests.pipeline.recorder_support import RUNNER, copy_to_recorder, read_event_rows, run_command
from tests.support import generate_scene_frames, run_ffmpeg, write_video
from tests.synthetic_scene import (
    FPS,
    PEDESTRIAN_TOP_Y,
    generate_pedestrians,
    render_pedestrian_frames,
    write_pedestrian_video,
)
from vadflow.extraction import feature_cache
from vadflow.pipeline import poller, watch_loop
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore
from vadflow.store.migrations import FORMAT_VERSION

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")

TS_PACKET_SIZE = 188


@pytest.fixture
def recorder_directory(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def watch_once(recorder_directory, output_directory, pedestrian_model):
    return partial(
        vadflow.watch, recorder_directory, output_directory, once=True, model=pedestrian_model
    )


@pytest.fixture(scope="module")
def transport_stream(tmp_path_factory):
    """The bytes of a 20 s MPEG-TS file, with events at about 6.5 s and 16.5 s."""
    frames = render_pedestrian_frames(20, [*generate_pedestrians(20, 1), RUNNER, (15, 5, 20)])
    path = tmp_path_factory.mktemp("stream") / "complete.ts"
    return write_video(path, frames, FPS, preset="ultrafast", qp="10").read_bytes()


def truncate_stream(data, fraction):
    return data[: int(len(data) // TS_PACKET_SIZE * fraction) * TS_PACKET_SIZE]


def read_thresholds(output_directory):
    records = EventStore(output_directory).videos.get_records()
    return {name: record.thresholds[""] for name, record in records.items()}


def read_background_positions(output_directory):
    samples = EventStore(output_directory).feedback.get_background_samples()
    return sorted((sample.video, sample.seconds) for sample in samples)


def test_watch_scores_only_new_files_and_retains_events_of_deleted_files(
    pedestrian_videos, recorder_directory, pedestrian_model
):
    output_directory = recorder_directory / "out"
    watch_once = partial(
        vadflow.watch, recorder_directory, output_directory, once=True, model=pedestrian_model
    )
    normal_path = copy_to_recorder(pedestrian_videos[0], recorder_directory, 0)
    runner_path = copy_to_recorder(pedestrian_videos[4], recorder_directory, 4)
    result = watch_once()
    assert result.videos == [normal_path.name, runner_path.name]
    (event,) = result.events
    assert (event.video, event.time[:18]) == (runner_path.name, "2027-01-03T14:04:0")

    runner_path.unlink()
    new_path = copy_to_recorder(pedestrian_videos[5], recorder_directory, 5)
    assert watch_once().videos == [new_path.name]
    assert watch_once().videos == []
    event_videos = {row["video"] for row in read_event_rows(output_directory)}
    assert event_videos == {runner_path.name, new_path.name}
    service = ReviewService(output_directory)
    assert service.find_video_index(event.video) is None
    media = service.get_review().history.media[event.id]
    clip_start, clip_end = media.span
    assert clip_start <= event.start < event.end <= clip_end
    with av.open(media.clip_path) as clip:
        assert len(list(clip.decode())) / FPS == pytest.approx(clip_end - clip_start, abs=0.2)
    assert media.snapshot_path.name in (output_directory / "report.html").read_text()


def test_watch_without_model_compares_each_camera_with_its_own_video(
    pedestrian_videos, recorder_directory, output_directory
):
    for minute in range(5):
        copy_to_recorder(pedestrian_videos[minute], recorder_directory, minute)
    runners = [(start, 8, PEDESTRIAN_TOP_Y) for start in range(-3, 9)]
    path = recorder_directory / "ch02_20270103140030.mp4"
    write_pedestrian_video(path, 10, runners, background_seed=1)
    events = vadflow.watch(recorder_directory, output_directory, once=True).events
    assert [(event.video, event.camera) for event in events] == [
        ("ch01_20270103140400.mp4", "ch01")
    ]


def test_watch_with_uncalibrated_model_gives_the_thresholds_and_events_of_scan(
    recorder_directory, output_directory, recipe, tmp_path
):
    normal_path = write_video(tmp_path / "normal.mp4", generate_scene_frames(1))
    model = vadflow.fit(vadflow.features(normal_path, model=recipe.model), "knn")
    model_path = tmp_path / "uncalibrated.safetensors"
    model.replace_card_fields(calibration=None).save(model_path)
    arguments = recorder_directory, "--model", model_path, "--out"
    for name, frame_count in ("a.mp4", 80), ("b.mp4", 88), ("c.mp4", 96):
        write_video(recorder_directory / name, generate_scene_frames(1, frame_count))
    write_video(recorder_directory / "d.mp4", generate_scene_frames(1, anomaly_range=(16, 96)))

    assert run_command("watch", "--once", *arguments, output_directory).exit_code == 0
    assert run_command("scan", *arguments, tmp_path / "scan").exit_code == 0
    thresholds = read_thresholds(output_directory)
    assert thresholds == read_thresholds(tmp_path / "scan")
    assert (len(thresholds), len(set(thresholds.values()))) == (4, 1)
    rows = read_event_rows(output_directory)
    assert rows == read_event_rows(tmp_path / "scan")
    assert (rows[0]["video"], rows[0]["end"]) == ("d.mp4", "6.0")

    # A later file's threshold pools the stored scores too.
    write_video(recorder_directory / "e.mp4", generate_scene_frames(2, 48))
    assert run_command("watch", "--once", *arguments, output_directory).exit_code == 0
    assert run_command("scan", *arguments, tmp_path / "scan").exit_code == 0
    expected_threshold = read_thresholds(tmp_path / "scan")["e.mp4"]
    assert expected_threshold != thresholds["a.mp4"]
    assert read_thresholds(output_directory) == thresholds | {"e.mp4": expected_threshold}


def test_watch_defers_a_growing_file_and_reports_each_event_once(
    watch_once, transport_stream, recorder_directory, output_directory, monkeypatch
):
    path = recorder_directory / "a.ts"
    path.write_bytes(truncate_stream(transport_stream, 1 / 3))
    longer_stream = truncate_stream(transport_stream, 3 / 5)
    with monkeypatch.context() as patch:
        patch.setattr(poller, "SETTLE_SECONDS", 60)
        patch.setattr(poller.time, "sleep", lambda _: path.write_bytes(longer_stream))
        result = watch_once()
    assert (result.videos, result.unfinished) == ([], ["a.ts"])
    assert path.read_bytes() == longer_stream

    (first_event,) = watch_once().events
    path.write_bytes(transport_stream)
    (second_event,) = watch_once().events
    assert (first_event.peak, second_event.peak) == pytest.approx((6.5, 16.5), abs=2)
    event_ids = sorted(row["id"] for row in read_event_rows(output_directory))
    assert event_ids == sorted([first_event.id, second_event.id])


def test_dismissed_event_is_reported_once_the_grown_file_raises_it(
    watch_once, transport_stream, recorder_directory, output_directory
):
    output_directory.mkdir()
    verdicts_path = output_directory / "verdicts.csv"
    verdicts_path.write_text("video,start,end,verdict\na.ts,3,11,false\n")
    path = recorder_directory / "a.ts"
    path.write_bytes(truncate_stream(transport_stream, 3 / 5))
    assert watch_once().events == []
    verdicts_path.unlink()
    path.write_bytes(transport_stream)
    result = watch_once(on_event="exit 1")
    assert [event.peak for event in result.events] == pytest.approx([6.5, 16.5], abs=2)
    assert result.waiting == 2


def test_growing_file_enters_background_sample_once_and_follows_a_rename(
    watch_once, transport_stream, recorder_directory, output_directory
):
    path = recorder_directory / "a.ts"
    path.write_bytes(truncate_stream(transport_stream, 3 / 5))
    assert watch_once().videos == ["a.ts"]
    path.write_bytes(transport_stream)
    assert watch_once().videos == ["a.ts"]
    track = EventStore(output_directory).videos.get_tracks("a.ts").raw
    is_background = track.score <= read_thresholds(output_directory)["a.ts"]
    expected_seconds = track.timeline.seconds[:-1][is_background].tolist()
    assert 20 < len(expected_seconds) < len(track.score) == 40
    expected = [("a.ts", seconds) for seconds in expected_seconds]
    assert read_background_positions(output_directory) == expected

    path.rename(path.with_name("b.ts"))
    assert watch_once().videos == []
    expected = [("b.ts", seconds) for seconds in expected_seconds]
    assert read_background_positions(output_directory) == expected


def test_watch_follows_a_renamed_file_and_archives_an_overwritten_one(
    watch_once, pedestrian_videos, recorder_directory, output_directory
):
    path = copy_to_recorder(pedestrian_videos[4], recorder_directory, 0)
    (old_event,) = watch_once().events
    service = ReviewService(output_directory)
    service.verdicts.add_verdict(old_event.video, old_event.start, old_event.end, True)
    path = path.rename(path.with_name("ring.mp4"))
    assert watch_once().videos == []
    shutil.copy(pedestrian_videos[5], path)
    (new_event,) = watch_once().events
    review = service.get_review()
    assert {event.id: event.video for event in review.events} == {
        old_event.id: "ring.mp4 (overwritten 1)",
        new_event.id: "ring.mp4",
    }
    assert list(review.event_verdicts) == [old_event.id]


def test_unreadable_file_is_deferred_then_reported_once_then_retried_when_changed(
    pedestrian_videos, pedestrian_model, recorder_directory, output_directory, monkeypatch
):
    path = copy_to_recorder(pedestrian_videos[4], recorder_directory, 0)
    path.write_bytes(path.read_bytes()[:2000])
    options = "--out", output_directory, "--model", pedestrian_model, "--once"
    run_watch = partial(run_command, "watch", recorder_directory, *options)

    assert "still being written" in run_watch().stderr
    monkeypatch.setattr(watch_loop, "INCOMPLETE_FILE_SECONDS", 0)
    assert [run_watch().exit_code, run_watch().exit_code] == [1, 0]
    service = ReviewService(output_directory)
    assert list(service.get_review().history.unreadable) == [path.name]
    shutil.copy(pedestrian_videos[4], path)
    assert "1 new event(s) in 1 new video(s)" in run_watch().stdout
    assert service.get_review().history.unreadable == {}


def test_hook_receives_event_on_stdin_and_is_retried_until_it_succeeds(
    watch_once, pedestrian_videos, recorder_directory, output_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = recorder_directory / "$(touch injected) `touch injected`;'.mp4"
    shutil.copy(pedestrian_videos[4], path)
    command = "test -e ready && cat >> calls"
    assert watch_once(on_event=command).waiting == 1
    Path("ready").touch()
    monkeypatch.delattr(feature_cache, "populate_cache")
    assert [watch_once(on_event=command).waiting for _ in range(2)] == [0, 0]
    (call,) = map(json.loads, Path("calls").read_text().splitlines())
    assert (call["path"], call["id"]) == (str(path), read_event_rows(output_directory)[0]["id"])
    assert Path(call["clip"]).exists()
    assert not Path("injected").exists()


def test_watch_continues_a_scan_and_raises_for_conflicting_use_of_its_history(
    watch_once, pedestrian_videos, pedestrian_model, recorder_directory, output_directory
):
    copy_to_recorder(pedestrian_videos[4], recorder_directory, 0)
    vadflow.scan(recorder_directory, output_directory, model=pedestrian_model)
    new_path = copy_to_recorder(pedestrian_videos[5], recorder_directory, 1)
    assert watch_once().videos == [new_path.name]
    assert len(read_event_rows(output_directory)) == 2

    with pytest.raises(vadflow.VadflowError, match="which a scan would replace"):
        vadflow.scan(recorder_directory, output_directory, model=pedestrian_model)
    with pytest.raises(vadflow.VadflowError, match="another search or model"):
        watch_once(model=None)
    other_directory = pedestrian_videos[0].parent
    with pytest.raises(vadflow.VadflowError, match="another directory"):
        vadflow.watch(other_directory, output_directory, once=True, model=pedestrian_model)
    with (
        FileLock(output_directory / ".vadflow-watch"),
        pytest.raises(vadflow.VadflowError, match="Another watch"),
    ):
        watch_once()
    with closing(sqlite3.connect(output_directory / "history.sqlite")) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(vadflow.VadflowError, match=f"format version {FORMAT_VERSION + 1}"):
        watch_once()


def test_watch_scores_each_video_stream_of_a_file(
    watch_once, pedestrian_videos, recorder_directory
):
    inputs = "-i", pedestrian_videos[0], "-i", pedestrian_videos[4]
    run_ffmpeg(*inputs, "-map", "0", "-map", "1", "-c", "copy", recorder_directory / "both.mkv")
    assert [event.video for event in watch_once().events] == ["both.mkv#2"]
    assert watch_once().videos == []

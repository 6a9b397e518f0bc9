"""Files that overlap, grow, reuse names or share a camera name give each event exactly once."""

import shutil

import pytest

import vadflow
from tests.pipeline.cut_recordings import (
    RecordedFile,
    cut_recording,
    format_recorder_name,
    watch_arriving_files,
)
from tests.pipeline.recorder_support import read_event_rows
from tests.pipeline.test_file_boundaries import render_pedestrian_recording, render_red_recording
from tests.support import build_video_indexes, run_ffmpeg
from vadflow.methods.context.options import Options as ContextOptions
from vadflow.methods.interface import Example, Training
from vadflow.pipeline import context
from vadflow.review.service import ReviewService
from vadflow.training.fit import train_model


@pytest.fixture
def recorder_directory(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watch_once(recorder_directory, gray_scene, tmp_path):
    def run_watch(**options):
        options = {"model": gray_scene.model_path} | options
        return vadflow.watch(recorder_directory, tmp_path / "out", once=True, **options)

    return run_watch


@pytest.fixture(scope="module")
def red_stream(tmp_path_factory):
    """The bytes of a 30 s transport stream with an event from 4 s to 8 s."""
    path = tmp_path_factory.mktemp("stream") / "red.ts"
    return render_red_recording(path, 30, (4, 8)).read_bytes()


def truncate_stream(data):
    return data[: len(data) // 188 // 2 * 188]


@pytest.mark.parametrize("first_name", ["current.ts", "gate_20270103140000.tmp.ts"])
def test_file_that_grows_and_is_then_renamed_raises_no_second_event(
    watch_once, recorder_directory, red_stream, first_name, tmp_path, empty_cache
):
    path = recorder_directory / first_name
    path.write_bytes(truncate_stream(red_stream))
    (event,) = watch_once().events
    shutil.rmtree(empty_cache)
    path.write_bytes(red_stream)
    path = path.rename(path.with_name("gate_20270103140000.ts"))
    result = watch_once()
    assert (result.videos, result.events) == ([path.name], [])
    (row,) = read_event_rows(tmp_path / "out")
    assert (row["id"], row["video"], row["time"]) == (event.id, path.name, "2027-01-03T14:00:04")


def test_mask_that_is_drawn_while_a_file_grows_raises_no_second_event(
    watch_once, recorder_directory, red_stream, tmp_path
):
    path = recorder_directory / "gate_20270103140000.ts"
    path.write_bytes(truncate_stream(red_stream))
    (event,) = watch_once().events
    ReviewService(tmp_path / "out").areas.set_masks("gate", [[[0.3, 0.3], [0.4, 0.3], [0.4, 0.4]]])
    path.write_bytes(red_stream)
    watch_once()
    rows = read_event_rows(tmp_path / "out")
    assert [(row["id"], row["video"]) for row in rows] == [(event.id, path.name)]


def test_ring_buffer_that_overwrites_a_neighbor_keeps_both_events(
    watch_once, recorder_directory, tmp_path
):
    def write_segment(number, red_seconds):
        source = render_red_recording(tmp_path / f"{number}.mp4", 10, red_seconds)
        tag = f"creation_time=2026-11-03T14:00:{number}0Z"
        path = recorder_directory / f"ring{number % 2}.mp4"
        run_ffmpeg("-y", "-i", source, "-c", "copy", "-metadata", tag, path)
        return watch_once().events

    events = [*write_segment(1, (2, 4)), *write_segment(2, (0, 0)), *write_segment(3, (6, 8))]
    assert [event.time[11:19] for event in events] == ["14:00:12", "14:00:36"]
    rows = sorted(read_event_rows(tmp_path / "out"), key=lambda row: row["time"])
    assert [(row["id"], row["video"], float(row["start"])) for row in rows] == [
        (events[0].id, "ring1.mp4 (overwritten 1)", 2),
        (events[1].id, "ring1.mp4", 6),
    ]


@pytest.mark.parametrize("separator", ["_", "/"])
def test_event_does_not_continue_on_another_camera_of_the_same_scene(
    watch_once, recorder_directory, separator, tmp_path
):
    for name, red_seconds in (
        (f"front{separator}20270103140000.mp4", (7, 10)),
        (f"back{separator}20270103140010.mp4", (0, 3)),
    ):
        (recorder_directory / name).parent.mkdir(exist_ok=True)
        render_red_recording(recorder_directory / name, 10, red_seconds)
    events = watch_once(scene="gate").events
    assert [(event.start, event.end) for event in events] == [(7, 10), (0, 3)]


@pytest.mark.parametrize(("red_seconds", "expected"), [((8, 12), (8, 16)), ((7, 8), (7, 12))])
def test_event_that_a_pre_roll_repeats_is_one_event(gray_scene, red_seconds, expected, tmp_path):
    """The second file repeats the last 4 s of the first, so the event's `end` includes them."""
    (tmp_path / "files").mkdir()
    files = []
    for offset in 0, 6:
        path = tmp_path / "files" / format_recorder_name(offset)
        render_red_recording(path, 10, [seconds - offset for seconds in red_seconds])
        files.append(RecordedFile(path, offset))
    (event,) = vadflow.scan(path.parent, tmp_path / "scan", model=gray_scene.model_path).events
    assert (event.start, event.end) == expected
    assert len(watch_arriving_files(files, tmp_path, model=gray_scene.model_path)) == 1


def test_long_event_is_notified_once_after_its_dismissal_is_undone(
    gray_scene, tmp_path, monkeypatch
):
    monkeypatch.setattr(context, "CONTEXT_SNIPPETS", 2)
    path = render_red_recording(tmp_path / "red.mp4", 50, (2, 50))
    files = cut_recording(path, range(100, 500, 100), tmp_path / "files")
    verdicts_path = tmp_path / "out/verdicts.csv"
    verdicts_path.parent.mkdir()
    verdicts_path.write_text(f"video,start,end,verdict\n{files[0].path.name},0,50,false\n")
    assert watch_arriving_files(files[:2], tmp_path, model=gray_scene.model_path) == []
    verdicts_path.unlink()
    assert len(watch_arriving_files(files[2:], tmp_path, model=gray_scene.model_path)) == 1


def test_lens_that_is_covered_twice_in_one_incident_is_notified_once(gray_scene, tmp_path):
    def cover_lens_twice(frame, frame_index):
        return frame // 64 if 78 <= frame_index < 117 or 221 <= frame_index < 273 else frame

    model = vadflow.Model.load(gray_scene.model_path)
    calibration = model.card.calibration.model_copy(update={"min_threshold": 100})
    model.replace_card_fields(calibration=calibration).save(tmp_path / "model")
    path = render_pedestrian_recording(tmp_path / "a.mp4", 92, transform_frame=cover_lens_twice)
    files = cut_recording(path, [130, 871], tmp_path / "files")
    calls = watch_arriving_files(files, tmp_path, model=tmp_path / "model")
    assert [call["start"] for call in calls] == [pytest.approx(7.8, abs=0.5)]


def test_method_that_decodes_frames_scores_a_file_whose_predecessor_is_deleted(
    watch_once, recorder_directory, backbones, recipe, tmp_path
):
    path = render_red_recording(recorder_directory / format_recorder_name(0), 4, (0, 0))
    options = ContextOptions(backbones=backbones, samplings=1, epochs=1, min_steps=1)
    (index,) = build_video_indexes(path)
    training = Training([Example(options.create_frame_input(index, "", ""))], ["normal"], recipe)
    train_model("context", options, training, 1).save(tmp_path / "model")
    watch_once(model=tmp_path / "model")
    path.unlink()
    path = render_red_recording(recorder_directory / format_recorder_name(4), 4, (1, 2))
    assert watch_once(model=tmp_path / "model").videos == [path.name]

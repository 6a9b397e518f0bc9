"""Where a recorder cuts its files changes no event, in a scan or in a watch."""

import shutil
from functools import partial

import numpy as np
import pytest

import vadflow
from tests.pipeline.cut_recordings import (
    choose_cut_frames,
    cut_recording,
    format_recorder_name,
    read_recording_intervals,
    watch_arriving_files,
)
from tests.pipeline.recorder_support import read_event_rows
from tests.support import run_ffmpeg, write_video
from tests.synthetic_scene import (
    FPS,
    PEDESTRIAN_TOP_Y,
    generate_pedestrians,
    generate_texture,
    render_pedestrian_frames,
)
from vadflow.extraction import feature_cache
from vadflow.pipeline import context, scoring
from vadflow.review.service import ReviewService

SNIPPET_SECONDS = 0.5
# Not a multiple of a snippet, so a cut also shifts the frames that are sampled.
KEYFRAME_INTERVAL_FRAMES = 13
RED_SECONDS = 17, 33


def render_red_recording(path, seconds=60, red_seconds=RED_SECONDS):
    """Write gray video with a red box during `red_seconds`, and a keyframe every second."""
    red_box = "drawbox=x=16:y=12:w=96:h=72:c=red:t=fill:enable='gte(t,{})*lt(t,{})'"
    source = f"color=gray:s=128x96:r=10:d={seconds},{red_box.format(*red_seconds)}"
    keyframes = "-g", "10", "-sc_threshold", "0", "-bf", "0"
    run_ffmpeg("-f", "lavfi", "-i", source, "-pix_fmt", "yuv420p", *keyframes, path)
    return path


def render_pedestrian_recording(path, seconds, runner_starts=(), transform_frame=None):
    runners = [(start, 8, PEDESTRIAN_TOP_Y) for start in runner_starts]
    pedestrians = generate_pedestrians(seconds, 0) + runners
    frames = render_pedestrian_frames(seconds, pedestrians, transform_frame=transform_frame)
    return write_recording(path, frames)


def write_recording(path, frames):
    keyframes = f"keyint={KEYFRAME_INTERVAL_FRAMES}:scenecut=0"
    return write_video(
        path, frames, FPS, preset="ultrafast", crf="10", **{"x264-params": keyframes}
    )


def assert_equal_within_a_snippet(actual, expected):
    assert len(actual) == len(expected), (actual, expected)
    np.testing.assert_allclose(actual, expected, atol=SNIPPET_SECONDS + 1e-3)


def scan_and_watch(path, cut_frames, directory, **options):
    """Return the intervals that a scan and a watch find. Each must be notified exactly once."""
    files = cut_recording(path, cut_frames, directory / "files")
    vadflow.scan(directory / "files", directory / "scan", **options)
    calls = watch_arriving_files(files, directory, **options)
    event_ids = [row["id"] for row in read_event_rows(directory / "out")]
    assert sorted(call["id"] for call in calls) == sorted(event_ids)
    return [read_recording_intervals(directory / name, files) for name in ("scan", "out")]


@pytest.fixture(scope="module")
def red_files(tmp_path_factory):
    """A minute in 10 s files, with one event that touches three of them."""
    directory = tmp_path_factory.mktemp("red")
    path = render_red_recording(directory / "red.mp4")
    return cut_recording(path, range(100, 600, 100), directory / "files")


@pytest.fixture(scope="module")
def pedestrian_recording(tmp_path_factory):
    """70 s of pedestrians, with groups of runners from 34 s and from 55 s."""
    path = tmp_path_factory.mktemp("recording") / "pedestrians.mp4"
    return render_pedestrian_recording(path, 70, [34, 35, 36, 55, 56, 57, 59, 61])


@pytest.mark.usefixtures("tiny_default_encoder")
@pytest.mark.parametrize("uses_model", [False, True])
def test_random_cuts_of_a_synthetic_recording_change_no_event(
    pedestrian_recording, pedestrian_model, uses_model, tmp_path
):
    options = {"model": pedestrian_model} if uses_model else {}
    expected = scan_and_watch(pedestrian_recording, [], tmp_path / "uncut", **options)
    for intervals in expected:
        np.testing.assert_allclose(intervals, [(35, 38), (55, 63)], atol=1.5)
    for seed in range(2):
        generator = np.random.default_rng([seed, uses_model])
        cut_frames = choose_cut_frames(pedestrian_recording, generator)
        assert len(cut_frames) >= 2
        actual = scan_and_watch(pedestrian_recording, cut_frames, tmp_path / str(seed), **options)
        for intervals, expected_intervals in zip(actual, expected, strict=True):
            assert_equal_within_a_snippet(intervals, expected_intervals)


@pytest.mark.usefixtures("tiny_default_encoder")
def test_random_cuts_of_a_real_recording_change_no_event(shared, tmp_path):
    """A crowd walks on a lawn, and runs from 22.6 s. The keyframes are 23 frames apart."""
    path, source = tmp_path / "lawn.mp4", shared / "data/crowd/videos/lawn/02.mp4"
    run_ffmpeg("-i", source, "-preset", "ultrafast", "-g", "23", "-sc_threshold", "0", path)
    expected = scan_and_watch(path, [], tmp_path / "uncut")
    for intervals in expected:
        assert [start for start, _ in intervals] == [pytest.approx(22.6, abs=1.5)]
    for seed in range(2):
        cut_frames = choose_cut_frames(path, np.random.default_rng(seed), max_seconds=15)
        actual = scan_and_watch(path, cut_frames, tmp_path / str(seed))
        for intervals, expected_intervals in zip(actual, expected, strict=True):
            assert_equal_within_a_snippet(intervals, expected_intervals)


def test_event_across_three_files_is_listed_once_under_the_first(red_files, gray_scene, tmp_path):
    (event,) = vadflow.scan(red_files[0].path.parent, tmp_path, model=gray_scene.model_path).events
    assert (event.video, event.start, event.end) == (red_files[1].path.name, 7, 23)
    assert (event.time, event.rows) == ("2027-01-03T14:00:17", (14, 46))


def test_open_event_grows_and_keeps_its_id(red_files, gray_scene, tmp_path):
    states = []

    def record_state(_):
        rows = read_event_rows(tmp_path / "out")
        states.append([(row["id"], float(row["start"]), float(row["end"])) for row in rows])

    (call,) = watch_arriving_files(red_files, tmp_path, record_state, model=gray_scene.model_path)
    assert states == [[], *([(call["id"], 7, end)] for end in (10, 20, 23, 23, 23))]
    media = ReviewService(tmp_path / "out").get_review().history.media[call["id"]]
    assert media.span == (5, 25)


@pytest.mark.parametrize("command", ["scan", "watch"])
def test_event_longer_than_the_scored_window_stays_one_event(
    red_files, gray_scene, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(scoring, "MAX_CHUNK_SECONDS", 10)
    monkeypatch.setattr(context, "CONTEXT_SNIPPETS", 2)
    if command == "scan":
        vadflow.scan(red_files[0].path.parent, tmp_path / "out", model=gray_scene.model_path)
    else:
        assert len(watch_arriving_files(red_files, tmp_path, model=gray_scene.model_path)) == 1
    assert read_recording_intervals(tmp_path / "out", red_files) == [RED_SECONDS]


def test_event_gets_a_clip_although_the_previous_file_is_deleted(red_files, gray_scene, tmp_path):
    def delete_file(file):
        (tmp_path / "in" / file.path.name).unlink()

    (call,) = watch_arriving_files(
        red_files[:2], tmp_path, delete_file, model=gray_scene.model_path
    )
    assert ReviewService(tmp_path / "out").get_review().history.media[call["id"]].span == (5, 10)


def test_event_stays_open_after_its_files_and_the_cache_are_deleted(
    red_files, gray_scene, tmp_path, empty_cache
):
    def delete_file_and_cache(file):
        (tmp_path / "in" / file.path.name).unlink()
        shutil.rmtree(empty_cache)

    model = gray_scene.model_path
    assert (
        len(watch_arriving_files(red_files[1:4], tmp_path, delete_file_and_cache, model=model)) == 1
    )
    assert read_recording_intervals(tmp_path / "out", red_files) == [RED_SECONDS]


@pytest.mark.parametrize(("order", "call_count"), [([3, 2, 1], 1), ([1, 3, 2], 2)])
def test_late_file_joins_the_events_around_it(red_files, gray_scene, order, call_count, tmp_path):
    files = [red_files[index] for index in order]
    calls = watch_arriving_files(files, tmp_path, model=gray_scene.model_path)
    assert read_recording_intervals(tmp_path / "out", red_files) == [RED_SECONDS]
    assert [row["id"] for row in read_event_rows(tmp_path / "out")] == [calls[0]["id"]]
    assert len(calls) == call_count


@pytest.mark.parametrize(
    "names",
    [
        [format_recorder_name(seconds) for seconds in (10, 23, 36)],
        ["a.mp4", "b.mp4", "c.mp4"],
        [format_recorder_name(10 * number, camera=f"ch0{number}") for number in (1, 2, 3)],
    ],
    ids=["gaps", "no times", "other cameras"],
)
def test_files_that_are_not_adjacent_keep_separate_events(red_files, gray_scene, names, tmp_path):
    (tmp_path / "in").mkdir()
    for file, name in zip(red_files[1:4], names, strict=True):
        shutil.copy(file.path, tmp_path / "in" / name)
    expected = list(zip(names, [7, 0, 0], [10, 10, 3], strict=True))
    for result in (
        vadflow.scan(tmp_path / "in", tmp_path / "scan", model=gray_scene.model_path),
        vadflow.watch(tmp_path / "in", tmp_path / "watch", once=True, model=gray_scene.model_path),
    ):
        assert sorted((event.video, event.start, event.end) for event in result.events) == expected


def test_verdict_on_a_later_file_decides_the_event_that_reaches_it(red_files, gray_scene, tmp_path):
    (tmp_path / "verdicts.csv").write_text(
        f"video,start,end,verdict\n{red_files[2].path.name},2,8,real\n"
    )
    (event,) = vadflow.scan(red_files[0].path.parent, tmp_path, model=gray_scene.model_path).events
    service = ReviewService(tmp_path)
    assert [item.id for item in service.get_review().events] == [event.id]
    assert service.get_review().event_verdicts[event.id].video == red_files[2].path.name

    (tmp_path / "verdicts.csv").unlink()
    service.verdicts.add_verdict(event.video, event.start, event.end, is_true_positive=False)
    assert (
        vadflow.scan(red_files[0].path.parent, tmp_path, model=gray_scene.model_path).events == []
    )


def cover_lens(frame, frame_index):
    return frame // 64 if frame_index >= 130 else frame


def turn_camera(frame, frame_index):
    return generate_texture(7) if frame_index >= 130 else frame


@pytest.mark.usefixtures("tiny_default_encoder")
@pytest.mark.parametrize(
    ("transform_frame", "reason"), [(cover_lens, "covered"), (turn_camera, "turned")]
)
def test_tampering_between_two_files_is_an_event_on_the_same_camera(
    transform_frame, reason, tmp_path
):
    path = render_pedestrian_recording(tmp_path / "a.mp4", 26, transform_frame=transform_frame)
    for name, intervals in zip(["scan", "out"], scan_and_watch(path, [130], tmp_path), strict=True):
        (row,) = read_event_rows(tmp_path / name)
        assert (intervals[0][0], row["camera"]) == (pytest.approx(13, abs=1), "gate")
        assert reason in row["why"]


def test_van_that_appears_between_two_files_is_the_event_that_it_is_within_one(tmp_path):
    """This uses pretrained CLIP, since only its appearance gives the van away."""

    def park_van(frame, frame_index):
        if frame_index >= 845:
            frame[60:110, 100:210] = 250
            frame[66:84, 175:205] = frame[102:120, 112:130] = frame[102:120, 180:198] = 10
        return frame

    frames = render_pedestrian_frames(100, transform_frame=park_van)
    path = write_recording(tmp_path / "a.mp4", frames)
    expected = scan_and_watch(path, [], tmp_path / "uncut")
    actual = scan_and_watch(path, [845], tmp_path / "cut")
    for intervals, expected_intervals in zip(actual, expected, strict=True):
        assert [start for start, _ in intervals] == [pytest.approx(84.5, abs=1.5)]
        assert_equal_within_a_snippet(intervals, expected_intervals)


def test_watch_reports_a_covered_lens_that_its_model_does_not_detect(gray_scene, tmp_path):
    model = vadflow.Model.load(gray_scene.model_path)
    calibration = model.card.calibration.model_copy(update={"min_threshold": 100})
    model.replace_card_fields(calibration=calibration).save(tmp_path / "model")
    path = render_pedestrian_recording(tmp_path / "a.mp4", 28, transform_frame=cover_lens)
    files = cut_recording(path, [130, 247], tmp_path / "files")
    (call,) = watch_arriving_files(files, tmp_path, model=tmp_path / "model")
    assert (call["label"], call["time"]) == ("camera covered", "2027-01-03T14:00:13")


def test_cut_shifts_no_snippet_and_a_rescan_of_fewer_files_encodes_nothing(
    pedestrian_recording, gray_scene, tmp_path, monkeypatch
):
    files = cut_recording(pedestrian_recording, [39, 104], tmp_path / "in")
    scan = partial(vadflow.scan, tmp_path / "in", tmp_path / "out", model=gray_scene.model_path)
    tracks = scan().scores
    later_edges = [
        round(file.offset_seconds + seconds, 3)
        for file in files
        for seconds in tracks[file.path.name].timeline.seconds[1:-1]
    ]
    # The snippets at 4 s and 10.5 s are the first of their files, so they start at the cuts.
    assert later_edges == [edge / 2 for edge in range(1, 140) if edge not in (8, 21)]

    files[0].path.unlink()
    monkeypatch.delattr(feature_cache, "populate_cache")
    assert list(scan().scores) == [file.path.name for file in files[1:]]


@pytest.mark.usefixtures("tiny_default_encoder")
@pytest.mark.parametrize(("gap_seconds", "expected"), [(60, ["camera covered"]), (7200, [])])
def test_lens_that_is_covered_during_a_short_gap_is_an_event(gap_seconds, expected, tmp_path):
    path = render_pedestrian_recording(tmp_path / "a.mp4", 19, transform_frame=cover_lens)
    clear, covered = cut_recording(path, [130], tmp_path / "files")
    later_path = covered.path.rename(covered.path.with_name(format_recorder_name(13 + gap_seconds)))
    events = vadflow.scan(tmp_path / "files", tmp_path / "scan").events
    calls = watch_arriving_files([clear, covered._replace(path=later_path)], tmp_path)
    assert [event.label for event in events] == [call["label"] for call in calls] == expected
    assert all((event.video, event.start) == (later_path.name, 0) for event in events)

"""The cell detector, end to end, on synthetic videos of pedestrians.

A pedestrian is a tuple of start time in seconds, speed in pixels per frame, and top y coordinate.
"""

import csv
from itertools import chain

import cv2
import numpy as np
import pytest
from PIL import Image

import vadflow
from tests.support import build_video_indexes, run_ffmpeg, write_video
from tests.synthetic_scene import (
    FPS,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    PEDESTRIAN_TOP_Y,
    generate_pedestrians,
    render_pedestrian_frames,
    write_pedestrian_video,
)
from vadflow.encoders.motion import dequantize_velocities
from vadflow.extraction.feature_cache import extract_features, read_cached_features
from vadflow.extraction.recipe import Recipe

FAST_PEDESTRIAN = (8, 7, PEDESTRIAN_TOP_Y)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory, recipe):
    """A model file, in the same directory as its 80 seconds of normal training video."""
    directory = tmp_path_factory.mktemp("normal")
    for seed in range(4):
        write_pedestrian_video(directory / f"{seed}.mp4", 20, generate_pedestrians(20, seed))
    path = directory / "model"
    vadflow.fit(vadflow.features(directory, model=recipe.model), alarming=()).save(path)
    return path


def write_query_video(path, extra_pedestrians=(), **render_options):
    """Write 20 seconds of normal pedestrians that are not in the training videos."""
    pedestrians = [*generate_pedestrians(20, 9), *extra_pedestrians]
    return write_pedestrian_video(path, 20, pedestrians, **render_options)


def test_motion_output_matches_rendered_speed(tmp_path):
    video = write_pedestrian_video(tmp_path / "a.mp4", 4, [(0, 3, PEDESTRIAN_TOP_Y)])
    (index,) = build_video_indexes(video)
    recipe = Recipe(seconds=0.5).beside("motion")
    assert not extract_features([index], [recipe])
    velocities = dequantize_velocities(np.asarray(read_cached_features(index, recipe).array))[4, 0]
    # The cell at the pedestrian's center in frame 22, the middle of snippet 4.
    center_cell = ((PEDESTRIAN_TOP_Y + 12) // 4, (22 * 3 + 6) // 4)
    assert velocities[center_cell] == pytest.approx((3, 0), abs=0.6)
    assert not velocities[: PEDESTRIAN_TOP_Y // 4 - 3].any()


@pytest.mark.parametrize(
    ("pedestrian", "expected_reason"),
    [
        (FAST_PEDESTRIAN, "faster than usual here"),
        ((8, 2, 20), "movement where there is usually none"),
        ((8, -2, PEDESTRIAN_TOP_Y), "an unusual direction here"),
    ],
    ids=["speed", "location", "direction"],
)
def test_motion_anomaly_is_detected_localized_and_explained(
    model_path, tmp_path, pedestrian, expected_reason
):
    video = write_query_video(tmp_path / "new.mp4", [pedestrian])
    event = vadflow.scan(video, tmp_path / "output", model=model_path).events[0]
    start, speed, top_y = pedestrian
    assert (event.why, event.camera) == (expected_reason, "camera 1")
    crossing_seconds = (FRAME_WIDTH - 12) / abs(speed) / FPS
    assert start - 0.5 <= event.start < event.end <= start + crossing_seconds + 1
    initial_center_x = 6 if speed > 0 else FRAME_WIDTH - 6
    center_x = initial_center_x + (event.peak - start) * FPS * speed
    left, top, right, bottom = event.box
    assert left - 10 < center_x < right + 10
    assert top_y - 12 <= top < bottom <= top_y + 36


def add_flicker(frame, frame_index):
    return frame * (1 + 0.1 * np.sin(2.1 * frame_index))


def add_noise(frame, frame_index):
    return frame + np.random.default_rng(frame_index).normal(0, 4, frame.shape)


def add_camera_shake(frame, frame_index):
    translation = np.c_[np.eye(2), np.random.default_rng(frame_index).uniform(-2, 2, 2)]
    size = (FRAME_WIDTH, FRAME_HEIGHT)
    return cv2.warpAffine(frame, translation, size, borderMode=cv2.BORDER_REFLECT)


def add_timestamp_overlay(frame, frame_index):
    text = f"14:{frame_index // FPS:02d}"
    return cv2.putText(frame, text, (4, 14), cv2.FONT_HERSHEY_PLAIN, 1, 255)


def add_lighting_change(frame, frame_index):
    return frame * (0.6 if frame_index > 100 else 1)


@pytest.mark.parametrize(
    "transform_frame",
    [None, add_flicker, add_noise, add_camera_shake, add_timestamp_overlay, add_lighting_change],
)
def test_motion_signal_is_robust_to_image_artifacts(model_path, tmp_path, transform_frame):
    model = vadflow.Model.load(model_path)
    # The test encoder has random weights, so its patch features are not robust to artifacts.
    settings = model.card.settings | {"looks": False, "change": False}
    motion_model = model.replace_card_fields(settings=settings)
    pedestrians = [*generate_pedestrians(2, 9), (16, 7, PEDESTRIAN_TOP_Y)]
    video = write_pedestrian_video(
        tmp_path / "a.mp4", 20, pedestrians, transform_frame=transform_frame
    )
    scores = motion_model.score(video)["a.mp4"].score
    assert scores[32:39].max() > 0.45 > 0.35 > scores[:30].max()


def test_threshold_is_calibrated_on_all_training_video(model_path, tmp_path):
    calibration = vadflow.Model.load(model_path).card.calibration
    assert calibration.pooled_table.normal_hours * 3600 == pytest.approx(80)
    assert not vadflow.scan(model_path.parent, tmp_path, model=model_path).events


def test_model_file_of_one_camera_is_under_5_mb(model_path):
    assert model_path.stat().st_size < 5e6


def test_scan_without_model_fits_a_baseline_per_camera(tmp_path):
    """With the pretrained CLIP: one camera is mostly empty, and on the other everyone is fast."""
    input_directory = tmp_path / "input"
    output_directory = tmp_path / "output"
    y = PEDESTRIAN_TOP_Y
    write_pedestrian_video(input_directory / "x/1.mp4", 30, [(2, 3, y), (20, 3.1, y)])
    write_pedestrian_video(input_directory / "y/2.mp4", 16, [(0, 2.9, y), (11, 8, y)])
    fast_pedestrians = [(start, 8, y) for start in range(-4, 10)]
    write_pedestrian_video(input_directory / "x/3.mp4", 10, fast_pedestrians, background_seed=1)

    result = vadflow.scan(input_directory, output_directory)

    assert result.cameras == {"x/1.mp4": "y", "x/3.mp4": "camera 1", "y/2.mp4": "y"}
    (event,) = result.events
    assert (event.video, event.start) == ("y/2.mp4", pytest.approx(11, abs=0.5))
    assert 0 < len(result.closest) <= 12
    assert max(near_miss.score for near_miss in result.closest) <= 0.5 < event.score

    (row,) = csv.DictReader((output_directory / "events.csv").read_text().splitlines())
    expected_header = (
        "video,label,start,end,score,id,camera,time,peak,left,top,right,bottom,why,objects"
    )
    assert ",".join(row) == expected_header
    assert row["id"] == event.id == vadflow.scan(input_directory, output_directory).events[0].id

    left, top, right, _ = event.box
    outline_pixel = ((left + right) // 2, top - 3)
    snapshot_paths = output_directory.glob("report_files/*.jpg")
    colors = [Image.open(path).getpixel(outline_pixel) for path in snapshot_paths]
    assert any(red > 200 and blue < 90 for red, _, blue in colors)


def test_motion_in_a_masked_area_does_not_change_scores(model_path, tmp_path):
    cameras_path = tmp_path / "cameras.yaml"
    cameras_path.write_text(
        "Gate: {files: '*NEW*', ignore: [[[0, 0], [1, 0], [1, 0.35], [0, 0.35]]]}\n"
        "roof: {files: r*}"
    )

    def compute_scores(*pedestrians):
        frames = render_pedestrian_frames(16, pedestrians)
        video = write_video(tmp_path / "new.mp4", frames, FPS, qp="0")
        result = vadflow.scan(video, tmp_path / "output", model=model_path, cameras=cameras_path)
        assert result.cameras == {"new.mp4": "Gate"}
        assert "No video matches the files of roof." in result.account
        return result.scores["new.mp4"].score

    empty_scores = compute_scores()
    assert np.array_equal(empty_scores, compute_scores((2, 7, 20)))
    assert compute_scores((2, 7, PEDESTRIAN_TOP_Y)).max() > 0.5 > empty_scores.max()


@pytest.mark.parametrize(
    ("cameras_yaml", "message"),
    [
        ("gate: {files: *ch01*}", "in quotes"),
        ("gate: {file: a}", "gate.file: unknown key"),
        ("gate: {files: a, ignore: [[[0, 0], [640, 0], [640, 40]]]}", "640 is not between 0 and 1"),
        ("gate: {files: a}\ngate: {files: b}", "gate twice"),
        ("a: {files: '*'}\nb: {files: '*.mp4'}", "matches the cameras a and b"),
        ("", "must list cameras"),
    ],
)
def test_scan_raises_on_invalid_cameras_file(model_path, tmp_path, cameras_yaml, message):
    cameras_path = tmp_path / "cameras.yaml"
    cameras_path.write_text(cameras_yaml)
    with pytest.raises(vadflow.VadflowError, match=message):
        vadflow.scan(model_path.parent, tmp_path / "output", model=model_path, cameras=cameras_path)


def test_report_warns_about_a_camera_without_baseline(model_path, tmp_path):
    video = write_pedestrian_video(
        tmp_path / "other.mp4", 20, generate_pedestrians(20, 1), background_seed=5
    )
    result = vadflow.scan(video, tmp_path / "without_normal", model=model_path)
    assert "has no baseline for the camera in other.mp4" in result.report.read_text()

    normal_video = write_pedestrian_video(
        tmp_path / "normal.mp4", 40, generate_pedestrians(40, 2), background_seed=5
    )
    result = vadflow.scan(video, tmp_path / "with_normal", model=model_path, normal=normal_video)
    assert not result.events
    assert "has no baseline" not in result.report.read_text()


def test_covered_camera_is_an_event(model_path, tmp_path):
    def cover_camera(frame, frame_index):
        return frame if frame_index < 8 * FPS else np.zeros_like(frame)

    video = write_query_video(tmp_path / "new.mp4", transform_frame=cover_camera)
    events = vadflow.scan(video, tmp_path / "output", model=model_path).events
    assert len([event for event in events if event.start < 9 and event.end >= 18]) == 1


def test_summary_reports_a_view_change(model_path, tmp_path):
    frames = chain(render_pedestrian_frames(12), render_pedestrian_frames(12, background_seed=5))
    video = write_video(tmp_path / "turned.mp4", frames, FPS)
    summary = vadflow.scan(video, tmp_path / "output", model=model_path).account
    assert "The view changes within turned.mp4 (at 12 s)." in summary


def test_remuxed_duplicate_does_not_change_the_baseline(model_path, tmp_path):
    model = vadflow.Model.load(model_path)
    video = write_query_video(tmp_path / "a.mp4", [FAST_PEDESTRIAN])
    duplicate = tmp_path / "b.mkv"
    run_ffmpeg("-i", video, "-c", "copy", duplicate)

    def compute_scores(*videos):
        feature_set = vadflow.features(videos, model=model.card.recipe.model)
        scorer = model.create_scorer()
        videos = scorer.extract_and_iter_video_features(feature_set)
        scorer.fit_baseline((footage for _, footage in videos), is_verified_normal=False)
        return scorer.score_videos(feature_set)["a.mp4"].score

    assert np.array_equal(compute_scores(video), compute_scores(video, duplicate))


def test_scanned_video_is_excluded_from_normal_videos(model_path, tmp_path):
    video = write_query_video(tmp_path / "input/today.mp4", [FAST_PEDESTRIAN])
    write_pedestrian_video(tmp_path / "input/before.mp4", 40, generate_pedestrians(40, 3))
    result = vadflow.scan(video, tmp_path / "output", model=model_path, normal=video.parent)
    assert result.events[0].why == "faster than usual here"
    assert "Left out of the normal footage, because it is scanned: today.mp4." in result.account

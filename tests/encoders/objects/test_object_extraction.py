"""The object outputs of synthetic videos: which frames are inspected, and what they contain."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support import build_video_indexes, extract_feature_array, run_ffmpeg, write_video
from tests.synthetic_objects import Sprite, render_sprite_frames
from tests.synthetic_scene import FPS
from vadflow.encoders.objects import detector
from vadflow.encoders.objects.records import unpack_crops, unpack_detections
from vadflow.extraction import partitions
from vadflow.extraction.feature_cache import estimate_disk_bytes, extract_features
from vadflow.pipeline.sampling_phase import align_sampling_phases
from vadflow.training.feature_set import open_unlabeled_feature_set

SECONDS = 6
SPEED = 20  # Pixels per second, in a frame of 240 x 160.
WALKER = Sprite("person", [(0, 20, 60), (SECONDS, 20 + SPEED * SECONDS, 60)], (20, 50))
ALL_INSPECTED_SNIPPETS = [0, 2, 4, 6, 8, 10]


@pytest.fixture(scope="module")
def walker_path(tmp_path_factory):
    frames = render_sprite_frames(SECONDS, [WALKER])
    path = tmp_path_factory.mktemp("walker") / "walker.mp4"
    return write_video(path, frames, FPS, preset="ultrafast", crf="10", g=str(FPS))


@pytest.fixture
def detections_recipe(recipe):
    return recipe.model_copy(update={"seconds": 0.5}).beside("detections")


def extract_detections(path, recipe, **index_fields):
    (index,) = build_video_indexes(path)
    index = replace(index, **index_fields)
    output = extract_feature_array(index, recipe)
    assert len(output) == len(recipe.build_snippet_timeline(index))
    return unpack_detections(output)


def list_labels(detections_by_snippet):
    return {index: list(item.labels) for index, item in detections_by_snippet.items()}


def add_noise(frame, frame_index):
    noise = np.random.default_rng(frame_index).normal(0, 6, frame.shape)
    return (frame + noise).clip(0, 255).astype(np.uint8)


def add_clock(frame, frame_index):
    text = f"2027-01-03 14:00:{7 + frame_index // FPS:02}"
    return cv2.putText(frame, text, (4, 12), cv2.FONT_HERSHEY_PLAIN, 0.7, (255, 255, 255))


@pytest.mark.parametrize("edit_frame", [lambda frame, _: frame, add_noise], ids=["still", "noise"])
def test_video_without_motion_never_loads_the_detector(
    edit_frame, detections_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(detector, "load_detector", None)
    parked_car = Sprite("car", [(0, 50, 50), (SECONDS, 50, 50)])
    frames = enumerate(render_sprite_frames(SECONDS, [parked_car]))
    frames = (edit_frame(frame, frame_index) for frame_index, frame in frames)
    path = write_video(tmp_path / "still.mp4", frames, FPS, preset="ultrafast")
    assert extract_detections(path, detections_recipe) == {}


def test_clock_overlay_is_not_inspected(detections_recipe, tmp_path):
    frames = enumerate(render_sprite_frames(15, []))
    frames = (add_clock(frame, frame_index) for frame_index, frame in frames)
    path = write_video(tmp_path / "clock.mp4", frames, FPS, preset="ultrafast")
    assert extract_detections(path, detections_recipe) == {}


def test_boxes_and_velocities_match_the_sprite(walker_path, detections_recipe):
    detections = extract_detections(walker_path, detections_recipe)
    assert list_labels(detections) == {index: ["person"] for index in ALL_INSPECTED_SNIPPETS}
    for index, item in detections.items():
        left = 20 + SPEED * (index + 0.5) / 2
        expected_box = [left, 60, left + 20, 110]
        assert item.boxes[0] * [240, 160, 240, 160] == pytest.approx(expected_box, abs=3)
        assert item.velocities[0] * [240, 160] == pytest.approx([SPEED, 0], abs=0.15 * SPEED)


def test_without_a_detector_a_moving_region_is_unclassified(walker_path, detections_recipe):
    recipe = detections_recipe.model_copy(update={"detector": None})
    labels = list_labels(extract_detections(walker_path, recipe))
    assert labels == {index: ["object"] for index in ALL_INSPECTED_SNIPPETS}


def test_masked_motion_is_not_inspected(walker_path, detections_recipe):
    mask = ((0, 0.2), (1, 0.2), (1, 0.9), (0, 0.9))
    assert extract_detections(walker_path, detections_recipe, mask_polygons=(mask,)) == {}


def test_cut_files_inspect_the_same_frames(walker_path, detections_recipe, tmp_path):
    frames, cut_frame = list(render_sprite_frames(SECONDS, [WALKER])), round(2.5 * FPS)
    for name, part in ("00", frames[:cut_frame]), ("02", frames[cut_frame:]):
        path = tmp_path / f"ch01_202701031400{name}.mp4"
        write_video(path, part, FPS, preset="ultrafast", crf="10")
    videos = open_unlabeled_feature_set([tmp_path], detections_recipe, "cpu", None)
    align_sampling_phases(videos, detections_recipe)
    indexes = [videos.video_indexes[name] for name in sorted(videos)]
    outputs = [extract_feature_array(index, detections_recipe) for index in indexes]
    actual = unpack_detections(np.concatenate(outputs))
    expected = extract_detections(walker_path, detections_recipe)
    assert list(actual) == list(expected) == ALL_INSPECTED_SNIPPETS
    for index, item in expected.items():
        assert actual[index].boxes == pytest.approx(item.boxes, abs=0.004)


@pytest.mark.usefixtures("empty_cache")
def test_partitions_inspect_the_same_frames(walker_path, detections_recipe, monkeypatch):
    monkeypatch.setattr(partitions, "MIN_PARTITION_SECONDS", 2)
    assert len(partitions.find_partition_keyframes(*build_video_indexes(walker_path), 0)) == 2
    labels = list_labels(extract_detections(walker_path, detections_recipe))
    assert labels == {index: ["person"] for index in ALL_INSPECTED_SNIPPETS}


@pytest.mark.parametrize(
    ("video_filter", "expected_snippets", "expected_velocity"),
    [
        ("transpose=clock", ALL_INSPECTED_SNIPPETS, [0, SPEED / 240]),
        ("fps=1", [1, 2, 3, 4, 5], None),
        ("trim=end_frame=1", [], None),
        ("setpts='PTS+gte(T,3)*100/TB'", ALL_INSPECTED_SNIPPETS, [SPEED / 240, 0]),
    ],
    ids=["portrait", "one_fps", "one_frame", "gap"],
)
def test_unusual_video_is_inspected_once_per_second(
    video_filter, expected_snippets, expected_velocity, walker_path, detections_recipe, tmp_path
):
    path = tmp_path / "edited.mkv"
    run_ffmpeg("-i", walker_path, "-vf", video_filter, "-vsync", "vfr", "-crf", "10", path)
    detections = extract_detections(path, detections_recipe)
    assert list(detections) == expected_snippets
    for item in detections.values():
        assert item.labels[0] == "person"
        if expected_velocity:
            assert item.velocities[0] == pytest.approx(expected_velocity, abs=0.02)


def test_fast_preset_inspects_motion_between_skipped_gops(detections_recipe, tmp_path):
    walker = Sprite("person", [(8, 20, 60), (11, 20 + 3 * SPEED, 60)], (20, 50))
    frames = render_sprite_frames(20, [walker])
    path = write_video(tmp_path / "a.mp4", frames, FPS, preset="ultrafast", g=str(2 * FPS))
    fast_recipe = detections_recipe.model_copy(update={"preset": "fast", "skip_quiet": True})
    expected = {16: ["person"], 18: ["person"], 20: ["person"]}
    labels = list_labels(extract_detections(path, fast_recipe))
    assert labels == list_labels(extract_detections(path, detections_recipe))
    assert expected.items() <= labels.items()


def test_ten_crop_view_gives_one_output_for_the_whole_frame(walker_path, detections_recipe):
    recipe = detections_recipe.model_copy(update={"view": "ten_crop"})
    (index,) = build_video_indexes(walker_path)
    assert not extract_features([index], [recipe.beside(name) for name in ("vector", "crops")])
    crops = extract_feature_array(index, recipe.beside("crops"))
    assert crops.shape[:2] == (2 * SECONDS, 1)
    assert unpack_crops(crops[:, 0]).snippet_indices.tolist() == ALL_INSPECTED_SNIPPETS
    assert estimate_disk_bytes([(index, [recipe])]) == extract_feature_array(index, recipe).nbytes

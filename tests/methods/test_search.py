"""Search by text prompt and by example image. The scans use the pretrained CLIP."""

import numpy as np
import pytest
from PIL import Image

import vadflow
from tests.support import generate_scene_frames, make_video_features, write_video
from vadflow.methods.search import queries
from vadflow.methods.search.options import Options
from vadflow.methods.search.scorer import SearchScorer


@pytest.fixture(scope="module")
def video_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("search")
    write_video(directory / "normal.mp4", generate_scene_frames(1, 64))
    write_video(directory / "red.mp4", generate_scene_frames(1, 96, anomaly_range=(32, 64)))
    return directory


def test_absent_prompt_gives_near_misses_and_no_events(video_directory, tmp_path):
    result = vadflow.scan(video_directory, tmp_path, find="a dog on a skateboard")
    assert not result.events
    assert {near_miss.video for near_miss in result.closest} == {"normal.mp4", "red.mp4"}
    assert len((tmp_path / "events.csv").read_text().splitlines()) == 1


def test_example_image_finds_match_with_box_around_the_change(video_directory, tmp_path):
    image_path = tmp_path / "example.png"
    Image.fromarray(next(generate_scene_frames(2, anomaly_range=(0, 1)))).save(image_path)
    (event,) = vadflow.scan(video_directory, tmp_path / "output", like=image_path).events
    assert (event.video, event.start, event.end) == ("red.mp4", 2, 4)
    assert (event.label, event.why) == ("like example.png", "looks like example.png")
    assert event.box == pytest.approx((8, 8, 56, 40), abs=6)


def test_invalid_example_image_raises(video_directory, tmp_path):
    image_path = tmp_path / "notes.png"
    image_path.write_text("not an image")
    with pytest.raises(vadflow.VadflowError, match="cannot be read as an image"):
        vadflow.scan(video_directory, tmp_path / "output", like=image_path)


def make_camera_features(scene, baseline_logit, final_logit):
    """Return unit vectors (x, y) whose logit 10 * (x - y) changes only in the last snippet."""
    logits = np.r_[[baseline_logit] * 2000, final_logit]
    angles = np.arccos(logits / 10 / 2**0.5) - np.pi / 4
    return make_video_features(np.stack([np.cos(angles), np.sin(angles)], 1), scene)


def test_scores_are_relative_to_each_camera_baseline():
    arrays = {
        queries.PROMPT_EMBEDDINGS_KEY: np.array([[10, 0]]),
        queries.NEGATIVE_EMBEDDINGS_KEY: np.array([[0, 10]]),
        queries.NEGATIVE_MASK_KEY: np.ones((1, 1)),
    }
    scorer = SearchScorer(Options(find=["x"]), arrays)
    cameras = [
        make_camera_features("similar", baseline_logit=1.5, final_logit=2),
        make_camera_features("dissimilar", baseline_logit=-7, final_logit=-3),
        make_camera_features("matching", baseline_logit=-4, final_logit=0.5),
    ]
    scorer.fit_baseline(cameras, is_verified_normal=False)
    similar, dissimilar, matching = (scorer(camera).score for camera in cameras)
    assert similar.max() < dissimilar[-1] < 0.5 < matching[-1]

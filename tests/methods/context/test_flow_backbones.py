"""The context-aware detector on synthetic videos, with the default `clip-flow` backbones."""

import numpy as np
import pytest
import torch

import vadflow
from tests.support import write_video
from vadflow.core.errors import VadflowError
from vadflow.core.settings import validate_settings
from vadflow.datasets.schema import Dataset
from vadflow.extraction.recipe import Recipe
from vadflow.methods.compatibility import find_incompatibility
from vadflow.methods.context import snippet_inputs
from vadflow.methods.context.flow_predictor import MAX_RELATIVE_SPEED, FlowPredictor
from vadflow.methods.context.options import Options
from vadflow.methods.context.pooling import (
    compute_log1p_rolling_mean,
    find_representative_steps,
    pool_top_errors,
)
from vadflow.training.feature_set import open_feature_set

FPS = 10
FRAMES_PER_STEP = 5
FRAME_WIDTH = 240
OBJECT_TOP = 96
OBJECT_HEIGHT = 32
OBJECT_WIDTH = 24


def generate_texture(seed, min_intensity, height, width):
    """Return a grayscale image (height, width, 1) of random 4 x 4 tiles."""
    shape = (height // 4, width // 4, 1)
    tiles = np.random.default_rng(seed).integers(min_intensity, min_intensity + 90, shape, np.uint8)
    return tiles.repeat(4, 0).repeat(4, 1)


def generate_frames(seconds, velocity=1, anomaly_seconds=range(0), anomaly_velocity=None):
    """Yield frames of a textured object that moves sideways, in pixels per frame, and wraps."""
    background = generate_texture(0, 20, 160, FRAME_WIDTH)
    object_layer = np.zeros_like(background)
    object_layer[OBJECT_TOP : OBJECT_TOP + OBJECT_HEIGHT, :OBJECT_WIDTH] = generate_texture(
        1, 160, OBJECT_HEIGHT, OBJECT_WIDTH
    )
    left = 0
    for frame_index in range(FPS * seconds):
        left += anomaly_velocity if frame_index // FPS in anomaly_seconds else velocity
        foreground = np.roll(object_layer, left, 1)
        yield np.where(foreground, foreground, background).repeat(3, 2)


@pytest.fixture(scope="module")
def render_video(tmp_path_factory):
    """A function that returns the path of a video from `generate_frames`, written once per name."""
    directory = tmp_path_factory.mktemp("flow")

    def render_once(name, seconds, **motion):
        path = directory / f"{name}.mp4"
        if not path.exists():
            write_video(path, generate_frames(seconds, **motion), FPS)
        return path

    return render_once


@pytest.fixture(scope="module")
def model(render_video, recipe):
    normal = open_feature_set(render_video("normal", 60), model=recipe.model)
    return vadflow.fit(normal, "context", gamma=0.1, min_steps=40, batch_size=4)


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    model.save(path)
    return path


@pytest.mark.parametrize("velocity", [4, -1], ids=["too fast", "wrong direction"])
def test_sustained_abnormal_motion_is_detected_localized_and_explained(
    model_path, render_video, tmp_path, velocity
):
    video = render_video(
        f"anomaly{velocity}", 24, anomaly_seconds=range(10, 16), anomaly_velocity=velocity
    )
    result = vadflow.scan(video, tmp_path / "out", model=model_path)
    event = result.events[0]
    assert 9.5 <= event.start <= 11.5
    assert 15.5 <= event.end <= 19.5
    # By step 28, a predictor of no change would have no error on this motion.
    (track,) = result.scores.values()
    assert track.score[28:32].min() > track.score[6:20].max()
    assert set(track.details["why"][28:32]) == {"movement that was not predicted"}
    normal_frame_count = 10 * FPS  # The object moves one pixel in each of these frames.
    for step in range(28, 32):
        left, top, right, bottom = track.boxes[step]
        anomaly_frame_count = FRAMES_PER_STEP * step + 3 - normal_frame_count
        object_left = normal_frame_count + velocity * anomaly_frame_count
        expected_center = (object_left + OBJECT_WIDTH // 2) % FRAME_WIDTH
        assert OBJECT_TOP - 16 <= top < bottom <= OBJECT_TOP + OBJECT_HEIGHT + 16
        assert abs((left + right) / 2 - expected_center) < OBJECT_WIDTH


def test_only_steps_dominated_by_prediction_error_have_boxes(model, render_video):
    balanced_model = model.replace_card_fields(settings=model.card.settings | {"gamma": 0.5})
    (track,) = balanced_model.score(render_video("uneventful", 20)).values()
    is_context = track.details["raised_by"] == "context"
    assert 0 < is_context.mean() < 1
    assert np.array_equal(np.isnan(track.boxes[:, 0]), is_context)
    assert all(reason.startswith("looks more like") for reason in track.details["why"][is_context])


def test_fit_baseline_adapts_speeds_without_modifying_model(model, render_video):
    baseline_videos = open_feature_set(render_video("fast_baseline", 20, velocity=4))
    test_videos = open_feature_set(render_video("fast_test", 12, velocity=4))
    scorer = model.create_scorer("cpu")

    def compute_median_error():
        ((_, footage),) = scorer.extract_and_iter_video_features(test_videos)
        return np.median(scorer.method_scorer.compute_raw_scores(footage).components[:, 1])

    initial_error = compute_median_error()
    videos = scorer.extract_and_iter_video_features(baseline_videos)
    scorer.fit_baseline(footage for _, footage in videos)
    assert compute_median_error() < initial_error - 0.5
    assert model.create_scorer("cpu").method_scorer.input_provider.baseline_speeds[""].max() < 2


def test_camera_name_preserves_scores_and_new_scene_warns_of_missing_baseline(
    model_path, render_video, tmp_path
):
    video = render_video("uneventful", 20)
    cameras_path = tmp_path / "cameras.yaml"
    cameras_path.write_text("gate: {files: '*'}")

    def scan_scores(**options):
        result = vadflow.scan(video, tmp_path / "out", model=model_path, **options)
        return list(result.scores[video.name].score)

    assert scan_scores() == scan_scores(cameras=cameras_path)
    assert "add --normal" not in (tmp_path / "out/report.html").read_text()
    scan_scores(scene="A quiet lane")
    assert "add --normal" in (tmp_path / "out/report.html").read_text()


def test_scores_are_causal_and_independent_of_batch_size(model, render_video, monkeypatch):
    scorer = model.create_scorer("cpu")
    ((_, footage),) = scorer.extract_and_iter_video_features(
        open_feature_set(render_video("uneventful", 20))
    )
    expected = scorer(footage).score
    assert scorer(footage.slice_snippets(0, 15)).score == pytest.approx(expected[:15], abs=1e-3)
    monkeypatch.setattr(snippet_inputs, "SNIPPETS_PER_BATCH", 7)
    assert scorer(footage).score == pytest.approx(expected, abs=1e-3)


def test_latent_interpolates_between_nearest_velocity_bins():
    angle = np.pi / 8  # Halfway between the rightward bin and the next one.
    velocities = torch.tensor(
        [[0, 0], [0, MAX_RELATIVE_SPEED], [-50, 0], [9 * np.cos(angle), -9 * np.sin(angle)]],
        dtype=torch.float32,
    )
    latents = FlowPredictor().compute_latents(velocities).reshape(4, 7, 8)
    expected = np.zeros((4, 7, 8))
    expected[1, 6, 2] = 1
    expected[2, 6, 4] = 1
    expected[3, 6, [0, 7]] = 0.5
    assert latents.numpy() == pytest.approx(expected, abs=1e-5)


def test_prediction_error_is_equation_2_over_all_velocity_bins():
    torch.manual_seed(0)
    predictor = FlowPredictor()
    states = torch.randn(3, 24)
    one_hot_latents = torch.eye(56)
    latents = torch.stack([one_hot_latents[5], one_hot_latents[40], torch.zeros(56)])
    expected = []
    for prediction, latent in zip(predictor.predict(states[:2]), latents[:2], strict=True):
        denominator = sum((prediction @ candidate).exp() for candidate in one_hot_latents)
        expected.append(-torch.log((prediction @ latent).exp() / denominator))
    expected.append(torch.tensor(0.0))  # A static cell has no error.
    errors = predictor.compute_prediction_errors(latents, states)
    torch.testing.assert_close(errors, torch.stack(expected))


@pytest.mark.parametrize(
    ("top_fraction", "expected"), [(0.01, [9, 19]), (0.2, [8.5, 18.5]), (1, [4.5, 14.5])]
)
def test_pool_top_errors_averages_highest_cells(top_fraction, expected):
    errors = np.arange(20.0).reshape(2, 2, 5)
    assert list(pool_top_errors(errors, top_fraction)) == expected


def test_compute_window_log_means_averages_preceding_steps():
    log_means = compute_log1p_rolling_mean(np.array([6.0, 0, 0, 3]), 3)
    assert np.expm1(log_means) == pytest.approx([6, 3, 2, 1])


def test_find_representative_steps_returns_latest_step_at_or_above_mean():
    assert list(find_representative_steps(np.array([1.0, 9, 1, 1, 1]), 3)) == [0, 1, 1, 1, 4]


def test_option_defaults_depend_on_backbones():
    for backbones in "clip-resnet", "paper", {"predictive": "mine.pth"}:
        options = Options(backbones=backbones, epochs=3)
        assert (options.step_seconds, options.dpc_learning_rate, options.epochs) == (1, 3e-5, 3)
    assert Options(**Options().model_dump()) == Options(backbones="clip-flow") == Options()


def test_mixing_flow_with_other_backbones_raises():
    with pytest.raises(VadflowError, match="flow cannot be mixed"):
        validate_settings(Options, {"backbones": {"predictive": "flow"}})


def test_precomputed_features_are_incompatible(tmp_path):
    message = find_incompatibility(Options(), Recipe(root=tmp_path, clip=True), Dataset([]))
    assert "reads the videos themselves" in message

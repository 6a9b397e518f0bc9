"""Tampering detection on thumbnails of half a second each."""

import cv2
import numpy as np
import pytest

from tests.synthetic_scene import generate_texture
from vadflow.cameras.tampering import COVERED_LABEL, TURNED_LABEL, detect_tampering
from vadflow.core.tracks import Timeline

PANORAMA = generate_texture(0, width=480).astype(float)
Y, X = np.mgrid[:160, :240]
VIGNETTE = 1 - ((X - 120) ** 2 + (Y - 80) ** 2) / 30000


def crop_view(left=0):
    return PANORAMA[:, left : left + 240]


def render_noise(index, mean=15):
    return np.random.default_rng(index).normal(mean, 10, X.shape)


def render_hand(index):
    return render_noise(index, 70) + 50 * np.sin(X / 70 + Y / 110 + index / 3)


def render_infrared(index):
    if index < 4:
        return np.full(X.shape, 255 * (index == 3))
    return (220 - 0.7 * crop_view()) * VIGNETTE + render_noise(index, 0)


def build_thumbnails(*parts):
    """Each part is a snippet count, and a function from the index within the part to a frame."""
    frames = [render(index) for count, render in parts for index in range(count)]
    frames = np.clip(frames, 0, 255).astype(np.uint8)
    return np.array([cv2.resize(frame, (32, 24), interpolation=cv2.INTER_AREA) for frame in frames])


def detect_incidents(thumbnails):
    timeline = Timeline(np.arange(len(thumbnails) + 1) * 15)
    return [(interval.start, interval.label) for interval in detect_tampering(thumbnails, timeline)]


CLEAR = (40, lambda _: crop_view())
TAMPERINGS = {
    "black": (lambda _: 0 * X, 40, COVERED_LABEL),
    "noisy": (render_noise, 40, COVERED_LABEL),
    "dim": (lambda index: 0.04 * crop_view() + render_noise(index), 40, COVERED_LABEL),
    "hand": (render_hand, 40, COVERED_LABEL),
    "glare": (lambda _: 0.15 * crop_view() + 225 * VIGNETTE**0.3, 40, COVERED_LABEL),
    "turned": (lambda _: crop_view(240), 40, TURNED_LABEL),
    "panned": (lambda _: crop_view(45), 40, TURNED_LABEL),
    "panned slowly": (lambda index: crop_view(min(12 * index, 120)), 42, TURNED_LABEL),
}


@pytest.mark.parametrize("name", TAMPERINGS)
@pytest.mark.parametrize("has_fixed_areas", [False, True])
def test_tampering_is_one_interval(name, has_fixed_areas):
    render, expected_start, expected_label = TAMPERINGS[name]
    thumbnails = build_thumbnails(CLEAR, (70, render))
    if has_fixed_areas:
        thumbnails[:, :5, :12] = 128
        thumbnails[:, :, :2] = thumbnails[:, :, -2:] = 0
    assert detect_incidents(thumbnails) == [(expected_start, expected_label)]


@pytest.mark.parametrize(
    "part",
    [
        (60, render_infrared),
        (60, lambda _: crop_view(10)),
        (60, lambda _: 0.3 * crop_view()),
        (60, lambda _: np.where((X < 100) & (Y > 60), 240, crop_view())),
        (4, render_noise),
        (12, lambda _: crop_view(240)),
    ],
    ids=["infrared", "nudge", "dusk", "van", "brief darkness", "passing truck"],
)
def test_other_changes_are_not_tampering(part):
    assert detect_incidents(build_thumbnails(CLEAR, part, CLEAR)) == []


@pytest.mark.parametrize("render", [render_noise, render_hand])
def test_uncovering_is_not_tampering(render):
    assert detect_incidents(build_thumbnails(CLEAR, (80, render), CLEAR)) == [(40, COVERED_LABEL)]


def test_moving_camera_is_not_turned():
    assert detect_incidents(build_thumbnails((80, lambda index: crop_view(index * 37 % 240)))) == []


def test_intervals_depend_only_on_nearby_footage():
    turned = (70, lambda _: crop_view(240))
    thumbnails = build_thumbnails(CLEAR, (8, render_hand), turned, CLEAR)
    expected = [(40, COVERED_LABEL), (118, TURNED_LABEL)]
    assert detect_incidents(thumbnails) == expected
    for stop in [41, 45, 46, 50, 62, 90, 119, 137, 138]:
        assert detect_incidents(thumbnails[:stop]) == expected[: (stop >= 46) + (stop >= 138)]
    assert detect_incidents(thumbnails[58:148]) == [(60, TURNED_LABEL)]

"""Box geometry, compared with torchvision's."""

import numpy as np
import pytest
import torch
from torchvision import ops

from vadflow.core import boxes


def generate_boxes(seed, count):
    corners = np.sort(np.random.default_rng(seed).random((count, 2, 2)), axis=1)
    return corners.reshape(count, 4)


def test_centers_and_sizes_equal_torchvision():
    corners = generate_boxes(0, 20)
    actual = np.hstack([boxes.compute_box_centers(corners), boxes.compute_box_sizes(corners)])
    assert actual == pytest.approx(ops.box_convert(torch.tensor(corners), "xyxy", "cxcywh").numpy())


def test_ious_and_coverages_equal_torchvision():
    first, second = generate_boxes(0, 20), generate_boxes(1, 30)
    ious = ops.box_iou(torch.tensor(first), torch.tensor(second)).numpy()
    assert 0 < np.count_nonzero(ious) < ious.size
    assert boxes.compute_box_ious(first, second) == pytest.approx(ious)
    areas, other_areas = (ops.box_area(torch.tensor(item)).numpy() for item in (first, second))
    intersections = ious * (areas[:, None] + other_areas) / (1 + ious)
    expected_coverages = intersections / areas[:, None]
    assert boxes.compute_box_coverages(first, second) == pytest.approx(expected_coverages)


@pytest.mark.parametrize("compute", [boxes.compute_box_ious, boxes.compute_box_coverages])
def test_empty_arrays_and_zero_area_boxes_are_accepted(compute):
    point = np.full((1, 4), 0.5)
    assert compute(point, point).tolist() == [[0]]
    assert compute(np.empty((0, 4)), point).shape == (0, 1)
    assert compute(point, np.empty((0, 4))).shape == (1, 0)

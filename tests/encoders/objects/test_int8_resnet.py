"""The 8-bit backbone against the float32 one that it replaces."""

import numpy as np
import pytest
import timm
import torch
from timm.models.resnet import Bottleneck, ResNet
from torch import nn

from tests.synthetic_objects import Sprite, render_sprite_frames
from vadflow.encoders.clip.int8 import is_int8_supported
from vadflow.encoders.objects.int8_resnet import Int8ResNet, draw_calibration_image, is_plain_resnet


def to_pixels(image):
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 64 - 2
    return pixels.contiguous(memory_format=torch.channels_last)


def remove_batch_norms(module):
    """Give each convolution a bias instead, as folding does."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.BatchNorm2d):
                setattr(parent, name, nn.Identity())
            elif isinstance(child, nn.Conv2d):
                child.bias = nn.Parameter(torch.randn(child.out_channels) / 10)
    return module.requires_grad_(False)


def create_resnet(**options):
    torch.manual_seed(0)
    resnet = ResNet(Bottleneck, (2, 2, 1, 2), channels=(8, 16, 24, 32), **options)
    del resnet.global_pool, resnet.fc
    return remove_batch_norms(resnet)


@pytest.mark.skipif(not is_int8_supported(), reason="this CPU has no int8 kernels")
@pytest.mark.parametrize("width", [240, 75])
def test_features_match_float32(width):
    resnet = create_resnet()
    (frame,) = render_sprite_frames(0.1, [Sprite("person", [(0, 20, 60), (1, 50, 60)])])
    pixels = to_pixels(frame[:, :width])
    expected = resnet.forward_features(pixels)
    (actual,) = Int8ResNet(resnet, to_pixels(draw_calibration_image()))(pixels)
    assert (actual - expected).norm() < 0.15 * expected.norm()


def test_other_architectures_are_not_replaced():
    assert is_plain_resnet(create_resnet())
    assert not is_plain_resnet(create_resnet(output_stride=16))
    assert not is_plain_resnet(create_resnet(cardinality=2, base_width=128))
    assert not is_plain_resnet(create_resnet(avg_down=True))
    assert not is_plain_resnet(remove_batch_norms(timm.create_model("test_resnet")))

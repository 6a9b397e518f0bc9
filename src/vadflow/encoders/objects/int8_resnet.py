"""A detector's ResNet backbone with int8 convolutions, for x86 CPUs.

Activations stay in uint8 from the first stage to the last, at fixed scales. A scale is the value of
one quantization step. The scales come from a synthetic image, so a frame's result depends on no
other frame and on no stored data.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from vadflow.core.tracks import Array
from vadflow.encoders.clip.int8 import quantize_weight

STAGE_NAMES = "layer1", "layer2", "layer3", "layer4"
MAX_ACTIVATION = 255
CALIBRATION_SIZE = 256, 384
CALIBRATION_DISC_COUNT = 1500
# The headroom over the calibration image's largest activations. It was chosen for agreement with
# float32 on a frame from each of 12 real cameras.
RANGE_MARGIN = 1.8
MAX_PACKED_SHAPE_COUNT = 4


class _Int8Convolution:
    """A convolution and a ReLU from uint8 to uint8, with the scales folded into its weights."""

    def __init__(
        self, weight: Tensor, bias: Tensor, output_scale: float, stride: Sequence[int] = (1, 1)
    ) -> None:
        """`weight` must already be multiplied by the scale of its input."""
        self._weight, self._weight_scales = quantize_weight(weight / output_scale)
        self._bias = bias / output_scale
        self._geometry = list(stride), [weight.shape[-1] // 2] * 2, [1, 1], 1
        # oneDNN's layout depends on the input's shape, and it would reorder any other on each call.
        self._get_arguments = lru_cache(MAX_PACKED_SHAPE_COUNT)(self._pack_arguments)

    def apply_to(self, x: Tensor) -> Tensor:
        weight, parameters = self._get_arguments(x.shape)
        return torch.ops.onednn.qconv2d_pointwise(x, 1.0, 0, *weight, *parameters, "relu", [], None)

    def add_to_residual(self, x: Tensor, residual: Tensor) -> Tensor:
        """Return `relu(convolution(x) + residual)`, which overwrites `residual`."""
        weight, parameters = self._get_arguments(x.shape)
        return torch.ops.onednn.qconv2d_pointwise.binary(
            x, 1.0, 0, *weight, residual, *parameters, 1.0, 0, "sum", None, "relu", [], None
        )

    def _pack_arguments(self, input_shape: torch.Size) -> tuple[tuple, tuple]:
        scales = self._weight_scales
        packed = torch.ops.onednn.qconv_prepack(
            self._weight, scales, 1.0, 0, *self._geometry, list(input_shape)
        )
        zero_points = torch.zeros(len(scales), dtype=torch.long)
        return (packed, scales, zero_points), (self._bias, *self._geometry, 1.0, 0, None)


class _Int8Bottleneck(nn.Module):
    """timm's `Bottleneck`. `x` is its input for the calibration image."""

    def __init__(self, block: Any, x: Tensor, input_scale: float, output_scale: float) -> None:
        super().__init__()
        conv1, conv2, conv3 = block.conv1, block.conv2, block.conv3
        first_output = conv1(x).relu()
        first_scale, second_scale = map(_compute_scale, ([first_output], [conv2(first_output)]))
        self._first = _Int8Convolution(conv1.weight * input_scale, conv1.bias, first_scale)
        self._second = _Int8Convolution(
            conv2.weight * first_scale, conv2.bias, second_scale, conv2.stride
        )
        self._stride = conv2.stride[0]
        self._has_projection = block.downsample is not None
        weight, bias = conv3.weight * second_scale, conv3.bias
        if self._has_projection:
            # The projection's output is signed, so it is summed within one convolution.
            projection = block.downsample[0]
            weight = torch.cat([weight, projection.weight * input_scale], dim=1)
            bias = bias + projection.bias
        self._third = _Int8Convolution(weight, bias, output_scale)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self._second.apply_to(self._first.apply_to(x))
        if not self._has_projection:
            return self._third.add_to_residual(hidden, x)
        joined = torch.cat([hidden, x[..., :: self._stride, :: self._stride]], dim=1)
        return self._third.apply_to(joined.contiguous(memory_format=torch.channels_last))


class Int8ResNet(nn.Module):
    """timm's ResNet with folded batch norms. It returns a list of only the last feature map."""

    @torch.inference_mode()
    def __init__(self, resnet: Any, calibration_pixels: Tensor) -> None:
        super().__init__()
        self._stem = nn.Sequential(resnet.conv1, resnet.maxpool, nn.ReLU())
        self._blocks = nn.Sequential()
        x = self._stem(calibration_pixels)
        self._input_scale = scale = _compute_scale([x])
        for name in STAGE_NAMES:
            blocks, activations = getattr(resnet, name), [x]
            for block in blocks:
                activations.append(block(activations[-1]))
            # The blocks of a stage add to one residual, so they share a scale.
            stage_scale = _compute_scale(activations[1:])
            for block, block_input in zip(blocks, activations[:-1], strict=True):
                self._blocks.append(_Int8Bottleneck(block, block_input, scale, stage_scale))
                scale = stage_scale
            x = activations[-1]
        self._output_scale = scale

    def forward(self, pixels: Tensor) -> list[Tensor]:
        steps = self._stem(pixels) / self._input_scale
        quantized = steps.round_().clamp_(max=MAX_ACTIVATION).short().byte()
        quantized = quantized.contiguous(memory_format=torch.channels_last)
        return [self._blocks(quantized) * self._output_scale]


def is_plain_resnet(module: nn.Module) -> bool:
    """Return whether `module` has the layers that `Int8ResNet` implements, and no others."""
    stages = [list(getattr(module, name, ())) for name in STAGE_NAMES]
    layers = [layer for layer in module.modules() if not any(layer.children())]
    convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
    return (
        all(stage and {type(block) for block in stage} == {Bottleneck} for stage in stages)
        and all(stage[0].downsample for stage in stages)  # Only a projection changes the scale.
        and set(map(type, layers)) <= {nn.Conv2d, nn.Identity, nn.ReLU, nn.MaxPool2d}
        and all(layer.groups == 1 and layer.dilation == (1, 1) for layer in convolutions)
    )


def draw_calibration_image() -> Array:
    """Return a "dead leaves" image: overlapping discs, which have a natural image's statistics."""
    generator = np.random.RandomState(0)  # Only the legacy generator guarantees its values.
    height, width = CALIBRATION_SIZE
    image = np.zeros((height, width, 3), np.uint8)
    for rank in range(1, CALIBRATION_DISC_COUNT):
        color = np.clip(generator.uniform(0, 255) + generator.normal(0, 30, 3), 0, 255)
        center = generator.randint(width), generator.randint(height)
        cv2.circle(image, center, round(height / rank**0.65), color.tolist(), -1, cv2.LINE_AA)
    return image


def _compute_scale(activations: Sequence[Tensor]) -> float:
    return max(float(x.max()) for x in activations) * RANGE_MARGIN / MAX_ACTIVATION

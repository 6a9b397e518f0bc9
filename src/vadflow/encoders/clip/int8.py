"""CLIP's image tower with int8 matrix products, for x86 CPUs.

A few outlier channels in CLIP are far larger than the rest, and would use up the 8-bit range. So
the residual stream and each head's values are first rotated, which spreads the outliers over all
channels and changes no output. This needs no calibration data, and a token's result depends on no
other frame.
"""

import os
from collections.abc import Mapping

import torch
from torch import Tensor

from vadflow.encoders.clip.towers import AttentionFunction, ClipWeights, ImageTower, TokenSelector
from vadflow.encoders.settings import EncoderSettings
from vadflow.runtime.compute import CPU, has_cpu_feature
from vadflow.runtime.fast_paths import check_fast_path
from vadflow.runtime.memory import trim_heap

# AVX2 adds pairs of products in 16 bits, which weights of the full int8 range could overflow.
MAX_QUANTIZED_WEIGHT = 63
DEFAULT_ZERO_POINT = 128
GELU_ZERO_POINT = 32  # GELU's outputs are never far below 0.
MIN_SCALE = 1e-20  # Prevents division by zero.
BLOCK_KEY_PREFIX = "visual.transformer.resblocks."

# oneDNN's packed weights, with the scale and the zero point of each output channel.
PackedInt8Weight = tuple[Tensor, Tensor, Tensor]


def should_use_int8(settings: EncoderSettings, device: torch.device) -> bool:
    """Return whether `settings` allow 8-bit arithmetic, and `device` supports it."""
    allows_int8 = settings.precision == "auto" and settings.preset == "fast"
    return allows_int8 and device.type == "cpu" and is_int8_supported()


def is_int8_supported() -> bool:
    """Return whether int8 matrix products give correct results with this CPU and torch build."""

    def matches_reference() -> bool:
        generator = torch.Generator().manual_seed(0)
        inputs = torch.randint(256, (2, 4, 32), generator=generator).byte()
        weight = torch.randint(
            -MAX_QUANTIZED_WEIGHT, MAX_QUANTIZED_WEIGHT + 1, (48, 32), generator=generator
        )
        scales = torch.linspace(0.5, 2, 48)
        packed_weight = _pack_int8_weight(weight.to(torch.int8), scales)
        actual = _apply_int8_linear(inputs, DEFAULT_ZERO_POINT, packed_weight)
        expected = (inputs.float() - DEFAULT_ZERO_POINT) @ weight.float().T * scales
        return torch.allclose(actual, expected)

    return has_cpu_feature("avx2") and check_fast_path("int8 matrix products", matches_reference)


class Int8ImageTower(ImageTower):
    """An `ImageTower` with per-channel quantized weights and per-token quantized activations."""

    def __init__(self, clip_weights: ClipWeights, scale: float = 1) -> None:
        head_dim = len(clip_weights.state_dict["visual.proj"]) // clip_weights.image_head_count
        self._rotation = _create_mean_preserving_rotation(head_dim)
        self._quantized_weights: dict[str, PackedInt8Weight] = {}
        super().__init__(clip_weights, CPU, torch.float32, scale)
        self.batch_size = 1  # A larger one is no faster per frame, and a lone frame is padded.
        # In the last block only the keys and values are computed for every token, so its other
        # layers stay in float32.
        self._quantize_linear_weights(self.weights, "last.kv.")
        trim_heap()

    def _select_and_convert_tower_weights(
        self, state_dict: Mapping[str, Tensor], key_prefix: str
    ) -> dict[str, Tensor]:
        """Also rotate the blocks, and quantize all but the last.

        This is done block by block, because float32 copies of all would take 0.5 GB for ViT-B.
        """
        convert_weights = super()._select_and_convert_tower_weights
        other_tensors = {
            key: tensor
            for key, tensor in state_dict.items()
            if not key.startswith(BLOCK_KEY_PREFIX)
        }
        weights = convert_weights(other_tensors, key_prefix)
        block_count = sum(
            key.startswith(BLOCK_KEY_PREFIX) and key.endswith("ln_1.bias") for key in state_dict
        )
        for block_index in range(block_count):
            block = _rotate_block(state_dict, f"{BLOCK_KEY_PREFIX}{block_index}.", self._rotation)
            weights |= convert_weights(block, key_prefix)
            if block_index < block_count - 1:
                self._quantize_linear_weights(weights, f"{block_index}.")
        # Any view of the memory-mapped file would keep all of its pages resident.
        return {name: tensor.clone() for name, tensor in weights.items()}

    def _quantize_linear_weights(self, weights: dict[str, Tensor], prefix: str) -> None:
        """Move the linear layers' weights under `prefix` from `weights` to the quantized ones."""
        for name in list(weights):
            if name.startswith(prefix) and name.endswith("weight") and weights[name].ndim == 2:
                self._quantized_weights[name] = _pack_int8_weight(
                    *quantize_weight(weights.pop(name))
                )

    def apply_layer_norm(self, x: Tensor, layer_name: str) -> Tensor:
        """Apply a layer norm. The residual stream is rotated from `ln_pre` to `ln_post`."""
        if layer_name == "ln_post":
            x = _rotate_channels(x, self._rotation.T)
        x = super().apply_layer_norm(x, layer_name)
        if layer_name == "ln_pre":
            x = _rotate_channels(x, self._rotation)
        return x

    def _compute_embeddings_and_tokens(
        self, x: Tensor, output_selector: TokenSelector, attention_function: AttentionFunction
    ) -> tuple[Tensor, Tensor]:
        embeddings, tokens = super()._compute_embeddings_and_tokens(
            x, output_selector, attention_function
        )
        return embeddings, _rotate_channels(tokens, self._rotation.T)

    def apply_linear(self, x: Tensor, layer_prefix: str) -> Tensor:
        """Apply a linear layer. For a quantized one, each token of `x` gets a separate scale."""
        weight = self._quantized_weights.get(f"{layer_prefix}weight")
        if weight is None:
            return super().apply_linear(x, layer_prefix)
        zero_point = GELU_ZERO_POINT if "c_proj" in layer_prefix else DEFAULT_ZERO_POINT
        positive_scales = x.amax(-1, True) / (255 - zero_point)
        negative_scales = x.amin(-1, True) / -zero_point
        token_scales = torch.maximum(positive_scales, negative_scales) + MIN_SCALE
        # Adding 0.5 makes the truncation round. torch converts to uint8 through int16 several
        # times faster than directly.
        offset = torch.tensor(zero_point + 0.5)
        quantized = torch.addcmul(offset, x, 1 / token_scales).short().byte()
        output = _apply_int8_linear(quantized, zero_point, weight)
        return torch.addcmul(self.weights[f"{layer_prefix}bias"], output, token_scales, out=output)


def quantize_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return `weight` (outputs, ...) in symmetric int8, and the scale of each output channel."""
    rows = weight.flatten(1)
    scales = rows.abs().amax(1).clamp_min_(MIN_SCALE) / MAX_QUANTIZED_WEIGHT
    return (rows / scales[:, None]).round_().to(torch.int8).view(weight.shape), scales


def _pack_int8_weight(quantized: Tensor, scales: Tensor) -> PackedInt8Weight:
    # By default oneDNN caches a kernel for every number of changed patches, and grows for hours.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    zero_points = torch.zeros(len(scales), dtype=torch.long)
    return torch.ops.onednn.qlinear_prepack(quantized, None), scales, zero_points


def _apply_int8_linear(quantized: Tensor, zero_point: int, weight: PackedInt8Weight) -> Tensor:
    """Return `(quantized - zero_point) @ weight.T` in float32, for uint8 `quantized`."""
    return torch.ops.onednn.qlinear_pointwise(
        quantized, 1.0, zero_point, *weight, None, 1.0, 0, torch.float32, "none", [], ""
    )


def _create_mean_preserving_rotation(size: int) -> Tensor:
    """Return a fixed random rotation that preserves means, so that it commutes with LayerNorm."""
    matrices = torch.randn(2, size, size, generator=torch.Generator().manual_seed(0))
    matrices[:, :, 0] = 1
    source_basis, target_basis = torch.linalg.qr(matrices).Q
    return source_basis @ target_basis.T


def _rotate_channels(x: Tensor, rotation: Tensor) -> Tensor:
    """Rotate each group of `len(rotation)` channels in the last axis of `x`."""
    return (x.reshape(-1, len(rotation)) @ rotation).view(x.shape)


def _rotate_output_channels(weight: Tensor, rotation: Tensor) -> Tensor:
    """Rotate each group of `len(rotation)` rows of `weight` (outputs, inputs)."""
    return (rotation.T @ weight.unflatten(0, (-1, len(rotation)))).flatten(0, 1)


def _rotate_block(
    state_dict: Mapping[str, Tensor], block: str, rotation: Tensor
) -> dict[str, Tensor]:
    """Return tensors for the key prefix `block` that compute the same on a rotated stream."""
    attention_layers = f"{block}ln_1.", f"{block}attn.in_proj_", f"{block}attn.out_proj."
    mlp_layers = f"{block}ln_2.", f"{block}mlp.c_fc.", f"{block}mlp.c_proj."
    return {
        **_fold_norm_and_rotate_sublayer(state_dict, attention_layers, rotation, is_attention=True),
        **_fold_norm_and_rotate_sublayer(state_dict, mlp_layers, rotation, is_attention=False),
    }


def _fold_norm_and_rotate_sublayer(
    state_dict: Mapping[str, Tensor],
    key_prefixes: tuple[str, str, str],
    rotation: Tensor,
    is_attention: bool,
) -> dict[str, Tensor]:
    """Return a sublayer's rotated tensors, with its norm's affine folded into its input layer.

    `key_prefixes` are those of its layer norm, its input layer and its output layer.
    """
    norm_prefix, input_prefix, output_prefix = key_prefixes
    norm_weight = state_dict[f"{norm_prefix}weight"]
    norm_bias = state_dict[f"{norm_prefix}bias"]
    input_weight = state_dict[f"{input_prefix}weight"]
    input_bias = state_dict[f"{input_prefix}bias"] + input_weight @ norm_bias
    input_weight = _rotate_channels(input_weight * norm_weight, rotation)
    output_weight = state_dict[f"{output_prefix}weight"]
    if is_attention:
        value_rows = slice(2 * len(norm_weight), None)
        input_weight[value_rows] = _rotate_output_channels(input_weight[value_rows], rotation)
        input_bias[value_rows] = _rotate_channels(input_bias[value_rows], rotation)
        output_weight = _rotate_channels(output_weight, rotation)
    return {
        f"{norm_prefix}weight": torch.ones_like(norm_weight),
        f"{norm_prefix}bias": torch.zeros_like(norm_bias),
        f"{input_prefix}weight": input_weight,
        f"{input_prefix}bias": input_bias,
        f"{output_prefix}weight": _rotate_output_channels(output_weight, rotation),
        f"{output_prefix}bias": _rotate_channels(state_dict[f"{output_prefix}bias"], rotation),
    }

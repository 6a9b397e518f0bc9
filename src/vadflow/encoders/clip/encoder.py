"""The `Encoder` implementation of the optimized CLIP."""

import torch

from vadflow.core.tracks import Array, Timeline
from vadflow.encoders.change_gated_sampler import create_image_sampler
from vadflow.encoders.clip.int8 import Int8ImageTower, should_use_int8
from vadflow.encoders.clip.towers import ClipWeights, ImageTower
from vadflow.encoders.crop_sampler import CropSampler
from vadflow.encoders.patches import build_image_outputs
from vadflow.encoders.protocol import EncoderOutputs
from vadflow.encoders.settings import EncoderSettings
from vadflow.runtime.compute import select_encoder_dtype
from vadflow.video.crops import ResizeConfig
from vadflow.video.index import VideoIndex


class ClipEncoder:
    """An image encoder that can also encode only the changed patches of consecutive frames."""

    def __init__(
        self, settings: EncoderSettings, weights: ClipWeights, device: torch.device
    ) -> None:
        self.settings = settings
        self.device = device
        self.tower = _create_image_tower(settings, weights, device)
        self.batch_size = self.tower.batch_size
        self.resize_config = ResizeConfig(self.tower.image_size, patch_size=self.tower.patch_size)

    def create_sampler(self, index: VideoIndex, snippets: Timeline) -> CropSampler:
        return create_image_sampler(index, snippets, self.settings, self.resize_config)

    def encode_batch(self, inputs: Array) -> EncoderOutputs:
        return build_image_outputs(*self.tower.encode_with_patches(torch.from_numpy(inputs)))

    def encode_changed_patches(self, inputs: Array, changed_mask: Array) -> EncoderOutputs:
        """Approximate `encode_batch` for consecutive frames, from their changed patches."""
        return build_image_outputs(*self.tower.encode_changed_patches(inputs, changed_mask))


def _create_image_tower(
    settings: EncoderSettings, weights: ClipWeights, device: torch.device
) -> ImageTower:
    """Return the int8 tower if the settings and the CPU allow it, or else the float tower."""
    if should_use_int8(settings, device):
        return Int8ImageTower(weights, settings.scale)
    dtype = select_encoder_dtype(device, settings.precision)
    return ImageTower(weights, device, dtype, settings.scale)

"""An object detector from the Hugging Face Hub or a directory, run by transformers."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
lazy import transformers

from vadflow.core.tracks import Array
from vadflow.encoders.objects import detector_files
from vadflow.encoders.objects.records import Detections
from vadflow.runtime.compute import select_encoder_dtype
from vadflow.runtime.memory import trim_heap
lazy from vadflow.encoders.objects import int8_resnet  # timm is slow to import.

MIN_CONFIDENCE = 0.3
BATCH_NORM_EPSILON = 1e-5  # The frozen batch norms of transformers do not store theirs.


class ObjectDetector:
    """Any model that `AutoModelForObjectDetection` loads."""

    def __init__(
        self, name: str, device: torch.device, precision: str = "auto", use_int8: bool = False
    ) -> None:
        self._processor, module = _load_processor_and_module(name)
        _fold_batch_norms(module)
        self._module = module.to(device, memory_format=torch.channels_last)
        self._device = device
        self._dtype = select_encoder_dtype(device, precision)
        if use_int8:
            self._quantize_backbone()
        trim_heap()

    @torch.inference_mode()
    def detect_objects(self, image: Array) -> Detections:
        """Return the objects in a uint8 (height, width, 3) `image`, with zero velocities."""
        pixels = self._preprocess_image(image)
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32):
            outputs = self._module(pixel_values=pixels)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        (result,) = self._processor.post_process_object_detection(outputs, MIN_CONFIDENCE)
        class_names = self._module.config.id2label
        labels = [class_names[index].lower() for index in result["labels"].tolist()]
        return Detections(
            np.array(labels, object),
            confidences=result["scores"].cpu().numpy(),
            boxes=result["boxes"].clamp(0, 1).cpu().numpy(),
            velocities=np.zeros((len(labels), 2), np.float32),
        )

    def _preprocess_image(self, image: Array) -> torch.Tensor:
        # A model that was trained at one fixed size has a height in its config.
        has_fixed_size = bool(self._processor.size.get("height"))
        inputs = self._processor(
            image, do_resize=has_fixed_size, input_data_format="channels_last", return_tensors="pt"
        )
        return inputs.pixel_values.to(self._device, memory_format=torch.channels_last)

    def _quantize_backbone(self) -> None:
        """Run DETR's ResNet in 8 bits. Other architectures read several of its feature maps."""
        if self._module.config.model_type != "detr":
            return
        backbone = self._module.model.backbone
        if int8_resnet.is_plain_resnet(backbone.model):
            calibration_pixels = self._preprocess_image(int8_resnet.draw_calibration_image())
            backbone.model = int8_resnet.Int8ResNet(backbone.model, calibration_pixels)


def load_detector(
    name: str, device: torch.device, precision: str = "auto", use_int8: bool = False
) -> ObjectDetector:
    """Download the detector `name` if necessary, and load it."""
    return ObjectDetector(name, device, precision, use_int8)


def _load_processor_and_module(name: str) -> tuple[Any, Any]:
    directory = detector_files.fetch_detector(name)  # With a name, transformers queries the hub.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with detector_files.guard_detector_loading(name):
        processor = transformers.AutoImageProcessor.from_pretrained(
            directory, trust_remote_code=False
        )
        module, loading_info = transformers.AutoModelForObjectDetection.from_pretrained(
            directory, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        if loading_info["missing_keys"]:  # transformers initializes those randomly.
            raise ValueError(f"its checkpoint lacks {min(loading_info['missing_keys'])}")
    return processor, module.eval().requires_grad_(False)


def _fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, which saves a third of the time."""
    for parent in list(module.modules()):
        for (_, convolution), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and "FrozenBatchNorm" in type(norm).__name__:
                statistics: Any = norm
                convolution.weight, convolution.bias = nn.utils.fuse_conv_bn_weights(
                    convolution.weight,
                    convolution.bias,
                    statistics.running_mean,
                    statistics.running_var,
                    BATCH_NORM_EPSILON,
                    statistics.weight,
                    statistics.bias,
                )
                setattr(parent, name, nn.Identity())

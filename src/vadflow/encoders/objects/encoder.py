"""The encoder of the `detections` and `crops` outputs."""

from collections.abc import Collection
from functools import cached_property
from threading import Lock

import numpy as np
import torch

from vadflow.core.tracks import Array, Timeline
from vadflow.core.vectors import l2_normalize
from vadflow.encoders.clip.int8 import should_use_int8
from vadflow.encoders.objects import detector
from vadflow.encoders.objects.crops import CROPS, extract_square_crop, select_crop_boxes
from vadflow.encoders.objects.records import Detections, pack_crops, pack_detections
from vadflow.encoders.objects.regions import add_motion
from vadflow.encoders.objects.sampler import ObjectSampler
from vadflow.encoders.protocol import (
    CROPS_OUTPUT,
    DETECTIONS_OUTPUT,
    VECTOR_OUTPUT,
    EncoderOutputs,
    ImageEncoder,
)
from vadflow.encoders.registry import OPEN_CLIP_BACKEND
from vadflow.encoders.settings import EncoderSettings
from vadflow.video.index import VideoIndex

NO_DETECTIONS = Detections(np.empty(0, object), np.empty(0), np.empty((0, 4)), np.empty((0, 2)))


class ObjectEncoder:
    """Runs the detector on a frame, and the image encoder on crops of a few of its objects.

    Both models are loaded when they are first needed, so a still video costs neither.
    """

    batch_size = 1  # Videos differ in shape.

    def __init__(
        self, settings: EncoderSettings, device: torch.device, output_names: Collection[str]
    ) -> None:
        self.device = device
        self._settings = settings
        self._loading_lock = Lock()
        self._has_crops = CROPS_OUTPUT in output_names

    def create_sampler(self, index: VideoIndex, snippets: Timeline) -> ObjectSampler:
        return ObjectSampler(index, snippets, self._settings.preset == "fast")

    def encode_batch(self, inputs: Array) -> EncoderOutputs:
        (item,) = inputs
        image = item["image"]
        detections = None
        if image.size:
            detections = add_motion(
                self._detect_objects(image), image, item["earlier_image"], item["elapsed_seconds"]
            )
        outputs = {DETECTIONS_OUTPUT: pack_detections(detections)[None]}
        if self._has_crops:
            boxes = NO_DETECTIONS.boxes
            if detections:
                boxes = select_crop_boxes(detections, image.shape[1] / image.shape[0])
            outputs[CROPS_OUTPUT] = pack_crops(boxes, self._encode_crops(image, boxes))[None]
        return outputs

    @cached_property
    def _detector(self) -> detector.ObjectDetector | None:
        name = self._settings.detector
        if not name:
            return None
        use_int8 = should_use_int8(self._settings, self.device)
        return detector.load_detector(name, self.device, self._settings.precision, use_int8)

    def load_models(self) -> None:
        with self._loading_lock:
            # Loading this takes 0.4 GB temporarily, which must not add to the detector's memory.
            _ = self._has_crops and self._crop_encoder
            _ = self._detector

    def _detect_objects(self, image: Array) -> Detections:
        self.load_models()
        return self._detector.detect_objects(image) if self._detector else NO_DETECTIONS

    @cached_property
    def _crop_encoder(self) -> ImageEncoder:
        return load_crop_encoder(self._settings, self.device)

    @cached_property
    def _embedding_dim(self) -> int:
        clip_dim = _read_optimized_clip_dim(self._settings)
        if clip_dim:
            return clip_dim
        blank_image = np.zeros((32, 32, 3), np.uint8)
        return int(self._encode_crops(blank_image, np.array([[0, 0, 1, 1]])).shape[1])

    def _encode_crops(self, image: Array, boxes: Array) -> Array:
        if not len(boxes):
            return np.empty((0, self._embedding_dim))
        with self._loading_lock:
            encoder = self._crop_encoder
        size = encoder.resize_config.size
        crops = np.stack([extract_square_crop(image, box, size) for box in boxes])
        return l2_normalize(encoder.encode_batch(crops)[VECTOR_OUTPUT])


def load_crop_encoder(settings: EncoderSettings, device: torch.device) -> ImageEncoder:
    """Load the image encoder with the fast preset, and at a lower resolution if it allows one."""
    changes = {"preset": "fast", "scale": CROPS.scale if _read_optimized_clip_dim(settings) else 1}
    encoder: ImageEncoder = settings.backend.module.load_encoder(
        settings.model_copy(update=changes), device, [VECTOR_OUTPUT]
    )
    return encoder


def _read_optimized_clip_dim(settings: EncoderSettings) -> int | None:
    """Return the embedding dimension, or None if the optimized CLIP does not run the model."""
    backend = settings.backend
    weights = backend.module.fetch_weights(settings) if backend is OPEN_CLIP_BACKEND else None
    return int(weights.state_dict["visual.proj"].shape[1]) if weights else None

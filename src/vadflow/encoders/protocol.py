"""The interfaces of encoders.

Encoding has two stages. A `FrameSampler` runs in a decoder process and reduces frames to encoder
inputs. The `Encoder` then maps batches of those inputs to named outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from vadflow.core.tracks import Array, Timeline
from vadflow.video.crops import ResizeConfig
from vadflow.video.frames import Frame
from vadflow.video.index import VideoIndex

if TYPE_CHECKING:
    import torch

VECTOR_OUTPUT = "vector"  # One embedding of the full image. Every image encoder has this output.
PATCHES_OUTPUT = "patches"  # A low-dimensional embedding per grid cell. See `patches`.
MOTION_OUTPUT = "motion"  # A velocity per grid cell. See `motion`.
THUMBNAIL_OUTPUT = "thumbnail"  # A small grayscale image, which is used to identify the camera.
GRAYSCALE_OUTPUT = "grayscale"  # A larger one, in which a left object is visible.
DETECTIONS_OUTPUT = "detections"  # The classes, boxes and velocities of objects. See `objects`.
CROPS_OUTPUT = "crops"  # The embeddings of a few of those objects.
OBJECT_OUTPUTS = (DETECTIONS_OUTPUT, CROPS_OUTPUT)

PATCH_GRID_SIZE = 14
PATCH_QUANTIZATION_STEP = 1 / 25  # The value of one unit of the int8 `patches` output.

EncoderOutputs = dict[str, Array]


@dataclass(frozen=True)
class InputChunk:
    """Encoder inputs for consecutive sampled frames.

    `inputs` has shape (frames, crops, ...). `repeat_counts` is the number of snippets that each
    frame represents. `changed_mask` (frames, crops, patches) is True for the patches that differ
    from the previous frame.
    """

    inputs: Array
    repeat_counts: list[int]
    changed_mask: Array | None = None


class FrameSampler(Protocol):
    """Converts frames to encoder inputs. It is pickled to a worker, so it must hold no model."""

    frame_indices: Array  # The required frames, ascending and unique.

    def process_frame(self, frame: Frame) -> list[InputChunk]:
        """Consume the next frame of `frame_indices`, and return the chunks that are complete.

        The call for the last frame must return all buffered inputs.
        """
        ...


class Encoder(Protocol):
    """A frozen model that maps its sampler's inputs to named outputs."""

    device: torch.device
    batch_size: int

    def create_sampler(self, index: VideoIndex, snippets: Timeline) -> FrameSampler: ...

    def encode_batch(self, inputs: Array) -> EncoderOutputs:
        """Return outputs that have one entry per input. This method must be thread-safe."""
        ...


class ImageEncoder(Encoder, Protocol):
    """An encoder whose inputs are uint8 images of shape (batch, size, size, 3)."""

    resize_config: ResizeConfig


class TextTower(Protocol):
    """A frozen text encoder for prompt learning. Gradients flow to its input embeddings."""

    output_dim: int
    token_dim: int
    max_token_count: int

    def embed_tokens(self, tokens: Sequence[int]) -> torch.Tensor: ...

    def encode_tokens(self, token_sequences: Sequence[Sequence[int]]) -> torch.Tensor: ...

    def __call__(self, prefix: torch.Tensor, suffixes: Sequence[torch.Tensor]) -> torch.Tensor:
        """Return the features (texts, output_dim) of the embedded texts `prefix + suffix`."""
        ...

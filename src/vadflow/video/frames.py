"""Converting decoded frames and image files to SDR images in display orientation."""

import io
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageDraw, ImageOps

from vadflow.core.tracks import Array
from vadflow.video.hdr import is_hdr, tone_map_frame
from vadflow.video.source_files import convert_read_errors

Orientation = Image.Transpose
# Keyed by the signs of the top-left 2 x 2 block of a display matrix, in row-major order.
ORIENTATION_BY_MATRIX_SIGNS: dict[tuple[int, ...], Orientation] = {
    (-1, 0, 0, 1): Orientation.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Orientation.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Orientation.ROTATE_180,
    (0, -1, 1, 0): Orientation.ROTATE_90,
    (0, 1, -1, 0): Orientation.ROTATE_270,
    (0, 1, 1, 0): Orientation.TRANSPOSE,
    (0, -1, -1, 0): Orientation.TRANSVERSE,
}
AXIS_SWAPPING_ORIENTATIONS = (
    Orientation.ROTATE_90,
    Orientation.ROTATE_270,
    Orientation.TRANSPOSE,
    Orientation.TRANSVERSE,
)

DOWNSCALED_WIDTH = 240
DOWNSCALED_HEIGHT = 160
MASK_COLOR = "gray"

# Reused across frames, because initializing a reformatter costs more than one conversion.
_REFORMATTER_BY_MODE: dict[str, VideoReformatter] = defaultdict(VideoReformatter)


def read_orientation(frame: av.VideoFrame) -> Orientation | None:
    """Return the transform of the frame's display matrix, rounded to a multiple of 90 degrees."""
    matrix_data = frame.side_data.get("DISPLAYMATRIX")
    if matrix_data is None:
        return None
    block = np.frombuffer(bytes(matrix_data), np.int32)[[0, 1, 3, 4]].astype(float)
    is_diagonal = np.abs(block[[0, 3]]).sum() >= np.abs(block[[1, 2]]).sum()
    signs = np.sign(block) * ([1, 0, 0, 1] if is_diagonal else [0, 1, 1, 0])
    return ORIENTATION_BY_MATRIX_SIGNS.get(tuple(signs.astype(int).tolist()))


@dataclass
class Frame:
    """A decoded frame whose pixel conversions are lazy, with orientation and masks applied.

    If `is_duplicate` is true, `source` is an earlier frame that replaces one that was not decoded.
    Copies made with `dataclasses.replace` use the same `downscaled_cache`.
    """

    frame_index: int
    source: av.VideoFrame | Image.Image
    orientation: int | None = None
    mask_polygons: tuple[tuple[tuple[float, float], ...], ...] = ()
    is_duplicate: bool = False
    downscaled_cache: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def image(self) -> Image.Image:
        """The frame as an RGB image."""
        source = self.source
        if isinstance(source, Image.Image):
            image = source
        elif is_hdr(source):
            image = Image.fromarray(tone_map_frame(source))
        else:
            image = Image.fromarray(source.to_ndarray(format="rgb24", threads=1))
        return self._apply_orientation_and_masks(image)

    @property
    def downscaled_gray(self) -> Array:
        """The (160, 240) grayscale image, which FFmpeg produces much faster than `image`."""
        return self._get_downscaled_planes("L", "gray")[0]

    @property
    def downscaled_yuv(self) -> Array:
        """The (3, 160, 240) luma and chroma planes."""
        return self._get_downscaled_planes("YCbCr", "yuv444p")

    def _get_downscaled_planes(self, pillow_mode: str, pixel_format: str) -> Array:
        if pillow_mode not in self.downscaled_cache:
            self.downscaled_cache[pillow_mode] = self._downscale_planes(pillow_mode, pixel_format)
        return self.downscaled_cache[pillow_mode]

    def _downscale_planes(self, pillow_mode: str, pixel_format: str) -> Array:
        """Return (planes, 160, 240) in the format that Pillow and FFmpeg know by these names."""
        source = self.source
        size = (DOWNSCALED_WIDTH, DOWNSCALED_HEIGHT)
        if isinstance(source, Image.Image) or is_hdr(source):
            bands = self.image.convert(pillow_mode).resize(size, Image.Resampling.BOX).split()
            return np.stack([np.asarray(band) for band in bands])
        width, height = size[::-1] if self.orientation in AXIS_SWAPPING_ORIENTATIONS else size
        downscaled = _REFORMATTER_BY_MODE[pillow_mode].reformat(
            source, width, height, pixel_format, interpolation="AREA", threads=1
        )
        planes = np.ascontiguousarray(downscaled.to_ndarray()).reshape(-1, height, width)
        if self.orientation is None and not self.mask_polygons:
            return planes
        images = [self._apply_orientation_and_masks(Image.fromarray(plane)) for plane in planes]
        return np.stack([np.asarray(image) for image in images])

    def _apply_orientation_and_masks(self, image: Image.Image) -> Image.Image:
        if self.orientation is not None:
            image = image.transpose(Orientation(self.orientation))
        if self.mask_polygons:
            image = image.copy()
        for polygon in self.mask_polygons:
            vertices = [(x * image.width, y * image.height) for x, y in polygon]
            ImageDraw.Draw(image).polygon(vertices, fill=MASK_COLOR, outline=MASK_COLOR)
        return image


def open_image_file(path: Path) -> Image.Image:
    """Return the undecoded image at `path`.

    Raises `VadflowError` if the file cannot be read, so that `OSError` always means corrupt data.
    """
    with convert_read_errors():
        data = path.read_bytes()
    return Image.open(io.BytesIO(data))


def read_image_file(path: Path) -> Image.Image:
    """Return the image at `path` as 8-bit RGB, with its EXIF orientation applied."""
    with open_image_file(path) as stored_image:
        image = ImageOps.exif_transpose(stored_image)
    if image.mode.startswith("I;16"):  # Pillow would clip 16-bit values at 255, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")

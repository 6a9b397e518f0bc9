"""Worker tasks that encode JPEG snapshots and H.264 previews, yielding None as a heartbeat."""

import io
import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image

from vadflow.core.tracks import Array
from vadflow.video.frames import Frame
from vadflow.video.hdr import is_hdr
from vadflow.video.index import VideoIndex
from vadflow.video.reader import FrameReader

SNAPSHOT_SIDE_PIXELS = 320
SNAPSHOT_JPEG_QUALITY = 80
PREVIEW_SIDE_PIXELS = 640
PREVIEW_FPS = 10
PREVIEW_SUFFIX = ".mp4"
MAX_PREVIEW_BITS_PER_SECOND = 600_000  # At `PREVIEW_SIDE_PIXELS`. It scales with the area.
# Every phone decodes the baseline profile, and without B-frames two previews can be concatenated.
H264_OPTIONS = {
    "preset": "superfast",
    "tune": "zerolatency",
    "profile": "baseline",
    "crf": "25",
    "g": "30",
    "x264-params": "stitchable=1",
    # Without these tags, a player guesses the color matrix from the frame size.
    "colorspace": "smpte170m",
    "color_range": "tv",
}
MP4_INDEX_BASE_BYTES = 2048
MP4_INDEX_BYTES_PER_FRAME = 32

_REFORMATTER = VideoReformatter()


def warm_up_worker(threads: int) -> Iterator[None]:
    """Do nothing, so that an idle worker has already imported this module."""
    yield None


def encode_snapshots_with_heartbeat(
    index: VideoIndex, frame_indices: list[int], threads: int
) -> Iterator[bytes | None]:
    """Yield a JPEG file for each of the ascending `frame_indices`."""
    size = _compute_output_size(index, SNAPSHOT_SIDE_PIXELS)
    for image in FrameReader(index, threads).read_unmasked_images_with_heartbeat(
        np.array(frame_indices)
    ):
        if image is None:
            yield None
            continue
        buffer = io.BytesIO()
        image.resize(size).save(buffer, "JPEG", quality=SNAPSHOT_JPEG_QUALITY)
        yield buffer.getvalue()


def encode_previews_with_heartbeat(
    index: VideoIndex,
    spans: list[tuple[float, float]],
    threads: int,
    max_side_pixels: int = PREVIEW_SIDE_PIXELS,
) -> Iterator[bytes | None]:
    """Yield an MP4 file for each of the ascending, disjoint (start, end) `spans` in seconds."""
    indices_by_span = [_select_frame_indices(index, span) for span in spans]
    frames = FrameReader(index, threads).read_frames_with_heartbeat(np.concatenate(indices_by_span))
    size = _compute_output_size(index, max_side_pixels)
    for frame_indices in indices_by_span:
        preview = yield from _encode_mp4(frames, len(frame_indices), size, max_side_pixels)
        yield preview


def extend_preview_with_heartbeat(
    index: VideoIndex,
    span: tuple[float, float],
    saved_path: Path,
    saved_frame_count: int,
    threads: int,
) -> Iterator[bytes | None]:
    """Yield the MP4 file of `span`, whose first `saved_frame_count` frames are at `saved_path`.

    Only the missing frames are decoded and encoded, unless the saved file cannot be continued.
    """
    new_indices = _select_frame_indices(index, span)[saved_frame_count:]
    frames = FrameReader(index, threads).read_frames_with_heartbeat(new_indices)
    size = _compute_output_size(index, PREVIEW_SIDE_PIXELS)
    continuation = yield from _encode_mp4(frames, len(new_indices), size, PREVIEW_SIDE_PIXELS)
    preview = _concatenate_previews(saved_path, saved_frame_count, continuation)
    if preview is None:
        yield from encode_previews_with_heartbeat(index, [span], threads)
    else:
        yield preview


def count_preview_frames(start: float, end: float) -> int:
    # Rounding keeps a floating-point error from adding a frame.
    return max(math.ceil(round((end - start) * PREVIEW_FPS, 6)), 1)


def _select_frame_indices(index: VideoIndex, span: tuple[float, float]) -> Array:
    return index.find_frame_indices(span[0] + np.arange(count_preview_frames(*span)) / PREVIEW_FPS)


def _open_mp4(buffer: io.BytesIO, frame_count: int) -> OutputContainer:
    """Open an MP4 file whose index precedes its frames, so that it plays while it downloads.

    The index's space is reserved, because the `faststart` flag needs a file on disk.
    """
    index_bytes = MP4_INDEX_BASE_BYTES + MP4_INDEX_BYTES_PER_FRAME * frame_count
    return av.open(buffer, "w", "mp4", container_options={"moov_size": str(index_bytes)})


def _encode_mp4(
    frames: Iterator[Frame | None], frame_count: int, size: tuple[int, int], max_side_pixels: int
) -> Generator[None, None, bytes]:
    """Return an MP4 file of the next `frame_count` frames of `frames`."""
    bit_rate = round(MAX_PREVIEW_BITS_PER_SECOND * (max_side_pixels / PREVIEW_SIDE_PIXELS) ** 2)
    options = H264_OPTIONS | {"maxrate": str(bit_rate), "bufsize": str(2 * bit_rate)}
    buffer = io.BytesIO()
    with _open_mp4(buffer, frame_count) as container:
        stream = container.add_stream("libx264", PREVIEW_FPS, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.thread_count = 1  # Scoring needs the other cores.
        for pts in range(frame_count):
            frame = next(frames)
            while frame is None:
                yield None
                frame = next(frames)
            output_frame = _convert_frame_to_yuv(frame, size)
            output_frame.pts = pts
            output_frame.time_base = Fraction(1, PREVIEW_FPS)
            container.mux(stream.encode(output_frame))
            yield None
        container.mux(stream.encode(None))
    return buffer.getvalue()


def _concatenate_previews(saved_path: Path, saved_frame_count: int, preview: bytes) -> bytes | None:
    """Return the saved MP4 file followed by `preview`, without re-encoding either.

    Return None if the saved one is damaged, or has another frame count or other codec parameters.
    """
    buffer = io.BytesIO()
    with (
        suppress(av.FFmpegError),
        av.open(saved_path, "r") as saved,
        av.open(io.BytesIO(preview), "r") as new,
    ):
        packets = [packet for packet in saved.demux() if packet.size and not packet.is_corrupt]
        template = new.streams.video[0]
        if (
            len(packets) != saved_frame_count
            or saved.streams.video[0].codec_context.extradata != template.codec_context.extradata
        ):
            return None
        packets += [packet for packet in new.demux() if packet.size]
        with _open_mp4(buffer, len(packets)) as container:
            stream = container.add_stream_from_template(template)
            for pts, packet in enumerate(packets):
                packet.stream, packet.time_base = stream, Fraction(1, PREVIEW_FPS)
                packet.pts = packet.dts = pts
                packet.duration = 1
                container.mux(packet)
        return buffer.getvalue()
    return None


def _compute_output_size(index: VideoIndex, max_side_pixels: int) -> tuple[int, int]:
    """Return the display size limited to `max_side_pixels`, even as video encoders require."""
    half_scale = min(max_side_pixels / max(index.width, index.height), 1) / 2
    width = 2 * max(round(index.width * half_scale), 1)
    height = 2 * max(round(index.height * half_scale), 1)
    return width, height


def _convert_frame_to_yuv(frame: Frame, size: tuple[int, int]) -> av.VideoFrame:
    """Return `frame` at `size`, in the pixel format and colors that `H264_OPTIONS` declares.

    FFmpeg is much faster than Pillow, so it resizes the frames that need no other conversion.
    """
    source = frame.source
    if isinstance(source, Image.Image) or frame.orientation is not None or is_hdr(source):
        source = av.VideoFrame.from_image(frame.image.resize(size, Image.Resampling.BILINEAR))
    output_frame = _REFORMATTER.reformat(
        source,
        *size,
        "yuv420p",
        dst_colorspace=Colorspace.ITU601,
        dst_color_range=ColorRange.MPEG,
        threads=1,
    )
    output_frame.pict_type = PictureType.NONE  # The encoder would copy the source's keyframes.
    return output_frame

"""Helpers that encode numbered frames as a camera does, and cut them into segments."""

from fractions import Fraction

import av
import numpy as np
from pydantic import SecretStr

from tests.support import generate_numbered_frames
from vadflow.streams.keyframes import KeyframeDecoder
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.packet_timing import TICKS_PER_SECOND, ReceivedPacket, assign_timestamps
from vadflow.streams.segmenter import Segmenter
from vadflow.streams.segments import create_private_directory

FPS = 10
START_TIME = 1_790_000_000
ENCODERS = {
    "h264": ("libx264", "yuv420p", {"x264-params": "scenecut=0"}),
    "hevc": ("libx265", "yuv420p", {"x265-params": "scenecut=0:open-gop=0:log-level=none"}),
    "mjpeg": ("mjpeg", "yuvj420p", {}),
    "mpeg4": ("mpeg4", "yuv420p", {"sc_threshold": "1000000000"}),
}


def encode_packets(codec, frame_numbers, scale=1, gop_size=FPS, has_global_header=False):
    """Return numbered frames as a camera sends them, and the out-of-band parameter sets."""
    name, pixel_format, options = ENCODERS[codec]
    encoder = av.CodecContext.create(name, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 128 * scale, 64 * scale, pixel_format
    encoder.time_base, encoder.gop_size, encoder.options = Fraction(1, FPS), gop_size, options
    if has_global_header:
        encoder.flags |= av.codec.context.Flags.global_header
    images, packets = list(generate_numbered_frames(max(frame_numbers) + 1)), []
    for number in frame_numbers:
        pixels = np.ascontiguousarray(images[number].repeat(scale, 0).repeat(scale, 1))
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = number
        packets += encoder.encode(frame)
    received = [
        ReceivedPacket(
            bytes(packet),
            packet.is_keyframe,
            START_TIME + packet.pts / FPS,
            packet.pts * TICKS_PER_SECOND // FPS,
        )
        for packet in [*packets, *encoder.encode(None)]
    ]
    return received, encoder.extradata or b""


def create_segmenter(output_directory, paths):
    camera = LiveCamera("gate", SecretStr(""), output_directory / "segments/gate")
    create_private_directory(camera.directory)
    return Segmenter(camera, paths.append, has_backlog=lambda: False)


def write_segments(output_directory, codec, packets, parameter_sets=b""):
    paths = []
    create_segmenter(output_directory, paths).write_packets(
        assign_timestamps(packets, 2), KeyframeDecoder(codec, parameter_sets), lambda: None
    )
    return paths

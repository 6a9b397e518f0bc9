"""Decoding a live stream's keyframes, and making each decodable by itself."""

from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from vadflow.core.tracks import Array
from vadflow.streams.packet_timing import TICKS_PER_SECOND, TimedPacket
from vadflow.video.container import MAX_SIDE_PIXELS
from vadflow.video.frames import DOWNSCALED_HEIGHT, DOWNSCALED_WIDTH

# The codecs whose parameter sets may be in the session's description, in the stream, or in both.
PARAMETER_SET_CODECS = {"h264", "hevc", "mpeg4"}
# Every frame of these codecs is a keyframe, so only one per interval is decoded.
INTRA_CODECS = {"mjpeg"}
INTRA_INTERVAL_SECONDS = 0.95


class VideoFormat(NamedTuple):
    """What a segment's header declares, and must therefore not change within it."""

    codec: str
    width: int
    height: int


class Keyframe(NamedTuple):
    """`data` starts with its parameter sets. `image` is (3, 160, 240) YUV planes."""

    data: bytes
    video_format: VideoFormat
    image: Array


class KeyframeDecoder:
    """Decodes one connection's keyframes. `parameter_sets` are from the session's description."""

    def __init__(self, codec: str, parameter_sets: bytes) -> None:
        self._codec, self._parameter_sets = codec, parameter_sets
        self._decoder = av.CodecContext.create(codec, "r")
        self._decoder.thread_count = 1
        self._decoder.options = {"max_pixels": str(MAX_SIDE_PIXELS**2)}
        self._reformatter = VideoReformatter()
        self._next_intra_pts = 0.0

    def decode_keyframe(self, packet: TimedPacket) -> Keyframe | None:
        """Return None if the packet is corrupt, or follows the last one too closely to matter."""
        if self._codec in INTRA_CODECS and packet.pts < self._next_intra_pts:
            return None
        self._next_intra_pts = packet.pts + INTRA_INTERVAL_SECONDS * TICKS_PER_SECOND
        try:
            data = self._add_parameter_sets(packet.data)
            frames = [*self._decoder.decode(av.Packet(data)), *self._decoder.decode(None)]
        except av.FFmpegError:
            return None
        finally:
            self._decoder.flush_buffers()
        if not (frames and isinstance(frames[0], av.VideoFrame)):
            return None
        frame = frames[0]
        downscaled = self._reformatter.reformat(
            frame, DOWNSCALED_WIDTH, DOWNSCALED_HEIGHT, "yuv444p", interpolation="AREA", threads=1
        )
        image = np.array(downscaled.to_ndarray()).reshape(3, DOWNSCALED_HEIGHT, DOWNSCALED_WIDTH)
        return Keyframe(data, VideoFormat(self._codec, frame.width, frame.height), image)

    def _add_parameter_sets(self, data: bytes) -> bytes:
        if self._codec not in PARAMETER_SET_CODECS:
            return data
        extractor = av.BitStreamFilterContext("extract_extradata", self._codec)
        for packet in extractor.filter(av.Packet(data)):
            if packet.has_sidedata("new_extradata"):
                self._parameter_sets = bytes(packet.get_sidedata("new_extradata"))
                return data
        return self._parameter_sets + data

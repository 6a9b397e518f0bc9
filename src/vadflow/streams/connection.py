"""Reading a camera's video packets over RTSP. No error that leaves this module has the URL."""

import errno
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import av
from pydantic import SecretStr

from vadflow.streams.keyframes import KeyframeDecoder
from vadflow.streams.packet_timing import TICKS_PER_SECOND, ReceivedPacket

OPEN_TIMEOUT_SECONDS = 12
READ_TIMEOUT_SECONDS = 5  # PyAV raises after up to twice as long.
INPUT_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "fpsprobesize": "0",  # The frame rate is not needed, and measuring it delays the start.
    "tls_verify": "0",  # Cameras have self-signed certificates.
}
MP4_CODECS = {"av1", "h264", "hevc", "mjpeg", "mpeg4", "vp9"}
CLOSED_REASON = "it closed the connection"
TIMEOUT_REASON = "it is not responding"
REASON_BY_ERROR_TYPE: dict[type[Exception], str] = {
    av.HTTPUnauthorizedError: "it rejected the user name or password",
    av.HTTPForbiddenError: "it denied access to the stream",
    av.HTTPNotFoundError: "it has no stream at the URL's path",
    av.ExitError: TIMEOUT_REASON,
    av.EOFError: CLOSED_REASON,
    av.InvalidDataError: "its response is not valid RTSP",
    TimeoutError: TIMEOUT_REASON,
    ConnectionRefusedError: "it refused the connection",
    ConnectionError: CLOSED_REASON,
}


class StreamError(Exception):
    """A connection failed or ended. The message is a clause that completes "because"."""


class AuthenticationError(StreamError):
    """The camera rejected the credentials."""


class Connection(NamedTuple):
    """An open stream. Iterating `packets` raises `StreamError` when the connection fails."""

    packets: Iterator[ReceivedPacket]
    decoder: KeyframeDecoder
    reorder_depth: int


@contextmanager
def open_connection(url: SecretStr) -> Iterator[Connection]:
    """Yield the first video stream at `url`. Raise `StreamError` if it cannot be opened."""
    timeouts = OPEN_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS
    with _convert_errors(OPEN_TIMEOUT_SECONDS):
        container = av.open(
            url.get_secret_value(), "r", format="rtsp", options=INPUT_OPTIONS, timeout=timeouts
        )
    with container:
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None:
            raise StreamError("its stream has no video that can be decoded")
        context = stream.codec_context
        codec = context.codec.canonical_name
        if codec not in MP4_CODECS:
            raise StreamError(f"its codec {codec} is not supported; set it to H.264")
        decoder = KeyframeDecoder(codec, context.extradata or b"")
        yield Connection(_iter_packets(container, stream), decoder, context.reorder_depth)


def _iter_packets(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[ReceivedPacket]:
    scale = float(stream.time_base or 0) * TICKS_PER_SECOND
    with _convert_errors():
        for packet in container.demux(stream):
            if packet.size:
                pts = None if packet.pts is None else round(packet.pts * scale)
                yield ReceivedPacket(bytes(packet), packet.is_keyframe, time.time(), pts)
    raise StreamError(CLOSED_REASON)


@contextmanager
def _convert_errors(timeout_seconds: float = math.inf) -> Iterator[None]:
    """PyAV's exceptions contain the URL, so they are not chained."""
    deadline = time.monotonic() + timeout_seconds
    try:
        yield
    except av.FFmpegError as error:
        if time.monotonic() >= deadline:  # FFmpeg reports an interrupted request as invalid data.
            raise StreamError(TIMEOUT_REASON) from None
        reasons = (text for kind, text in REASON_BY_ERROR_TYPE.items() if isinstance(error, kind))
        # FFmpeg reports a failed name lookup or TLS handshake as an I/O error.
        cause = "check the host name, and rtsp or rtsps" if error.errno == errno.EIO else None
        reason = next(reasons, f"the connection failed ({cause or error.strerror})")
        is_rejected = isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)
        raise (AuthenticationError if is_rejected else StreamError)(reason) from None

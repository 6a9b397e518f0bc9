"""Demuxing and decoding one video stream with PyAV, tolerating corrupt data."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import dropwhile
from pathlib import Path
from types import TracebackType
from typing import Self

import av

from vadflow.core.errors import VadflowError
from vadflow.video.source_files import SourceReader

MAX_SIDE_PIXELS = 8192
NOT_VIDEO_MESSAGE = "it is not a readable video"
NO_DECODABLE_FRAMES_MESSAGE = "none of its frames can be decoded"
PLAYLIST_FORMATS = {"concat", "dash", "hls", "imf"}
TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg can render a text file as a video.
# In order of preference. Apple's tag has the local UTC offset and is preserved by editing.
CREATION_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date_recorded")
MPEGTS_SEEK_MARGIN_SECONDS = 1

# Returns whether the frame with this PTS is needed.
type PtsFilter = Callable[[int | None], bool]


class VideoContainer:
    """One video stream in the first `byte_count` bytes of a file, which may still be growing.

    `stream_number` counts the file's video streams from 1. `init_segment` is the header of a file
    that is an MP4 fragment. An I/O error raises `VadflowError`, and does not count as damage.
    """

    def __init__(
        self,
        path: Path,
        byte_count: int,
        stream_number: int | None = None,
        threads: int = 1,
        init_segment: bytes = b"",
    ) -> None:
        self._reader = SourceReader(path, byte_count, init_segment)
        with ExitStack() as stack:
            stack.callback(self._reader.close)
            self.file = stack.enter_context(_open_input(self._reader))
            self._reader.raise_read_error()
            self.video_streams = {
                number: stream
                for number, stream in enumerate(self.file.streams.video, 1)
                if _is_decodable_video_stream(stream)
            }
            self._validate_format_and_stream(stream_number)
            self._exit_stack = stack.pop_all()
        self.stream = self.video_streams[stream_number or min(self.video_streams)]
        self.decoder = self.stream.codec_context
        self.decoder.thread_type = "AUTO"
        self.decoder.thread_count = threads
        self.has_demux_error = False
        self._has_decode_error = False
        self.max_packet_end_seconds = 0.0  # Over the demuxed packets of all streams.

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        exception_type: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._exit_stack.close()

    @property
    def is_damaged(self) -> bool:
        """Whether any part of the stream has failed to demux or decode so far."""
        return self.has_demux_error or self._has_decode_error

    def read_creation_time_tag(self) -> str:
        """Return the text of the tag that holds the recording time, or an empty string."""
        items = [*self.stream.metadata.items(), *self.file.metadata.items()]
        tags = {name.lower(): text for name, text in items}
        return next((tags[name] for name in CREATION_TIME_TAGS if name in tags), "")

    def probe_stream_sizes(self) -> dict[int, tuple[int, int]]:
        """Return (width, height) by stream number, main stream first, excluding cover images.

        The main stream is the largest, with ties broken by the default disposition. With several
        video streams this method consumes packets, so the container cannot decode frames afterward.
        """
        streams = self._find_multi_frame_streams()
        sizes = {
            number: (stream.codec_context.width, stream.codec_context.height)
            for number, stream in streams.items()
        }

        def get_sort_key(number: int) -> tuple[int, bool]:
            width, height = sizes[number]
            is_default = streams[number].disposition & av.stream.Disposition.default
            return -width * height, not is_default

        return {number: sizes[number] for number in sorted(streams, key=get_sort_key)}

    def iter_packets(self) -> Iterator[av.Packet]:
        """Yield the non-empty packets of the video stream, up to the first demuxing error."""
        # MPEG-TS flags a packet as corrupt where two recordings were concatenated without loss.
        is_corrupt_flag_reliable = self.file.format.name != "mpegts"
        for packet in self._demux_packets():
            if packet.pts is not None and packet.time_base:
                end_pts = packet.pts + (packet.duration or 0)
                end_seconds = end_pts * packet.time_base.numerator / packet.time_base.denominator
                self.max_packet_end_seconds = max(self.max_packet_end_seconds, end_seconds)
            if packet.size and packet.stream_index == self.stream.index:
                self.has_demux_error |= packet.is_corrupt and is_corrupt_flag_reliable
                yield packet

    def decode_frames(self, is_needed: PtsFilter | None = None) -> Iterator[av.VideoFrame]:
        """Yield frames in display order, skipping non-reference frames that `is_needed` rejects."""
        return self.decode_packets(self.iter_packets(), is_needed)

    def decode_packets(
        self, packets: Iterator[av.Packet], is_needed: PtsFilter | None = None
    ) -> Iterator[av.VideoFrame]:
        """Like `decode_frames`, for `packets` that come from `iter_packets`."""
        for packet in packets:
            if is_needed:
                self.decoder.skip_frame = "DEFAULT" if is_needed(packet.pts) else "NONREF"
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)  # Flushes the decoder.

    def decode_from_keyframe(
        self, keyframe_pts: int, is_needed: PtsFilter | None
    ) -> Iterator[av.VideoFrame]:
        """Seek forward to the keyframe at `keyframe_pts`, then decode as `decode_frames` does."""
        if self.file.format.name != "mpegts":
            self.file.seek(keyframe_pts, stream=self.stream)
            return self.decode_frames(is_needed)
        # MPEG-TS has no keyframe index, so seek to an earlier time and discard packets.
        seek_pts = keyframe_pts - int(MPEGTS_SEEK_MARGIN_SECONDS / (self.stream.time_base or 1))
        self.file.seek(max(seek_pts, (self.stream.start_time or 0) - 1), stream=self.stream)

        def is_before_keyframe(packet: av.Packet) -> bool:
            return packet.pts is None or packet.pts < keyframe_pts or not packet.is_keyframe

        return self.decode_packets(dropwhile(is_before_keyframe, self.iter_packets()), is_needed)

    def _validate_format_and_stream(self, stream_number: int | None) -> None:
        if self.file.format.name in PLAYLIST_FORMATS:
            raise VadflowError(
                f"{NOT_VIDEO_MESSAGE} (it is a playlist; pass the files that it lists)"
            )
        if not self.video_streams:
            raise VadflowError(f"{NOT_VIDEO_MESSAGE} (it has no video stream that can be decoded)")
        if stream_number and stream_number not in self.video_streams:
            raise VadflowError(f"it has no video stream {stream_number}")

    def _find_multi_frame_streams(self) -> dict[int, av.VideoStream]:
        """Return the video streams with more than one packet, or all of them if there are none."""
        if len(self.video_streams) == 1:
            return self.video_streams
        packet_counts: Counter[int] = Counter()
        for packet in self._demux_packets():
            if packet.size:
                packet_counts[packet.stream_index] += 1
            if all(packet_counts[stream.index] > 1 for stream in self.video_streams.values()):
                break
        streams = {
            number: stream
            for number, stream in self.video_streams.items()
            if packet_counts[stream.index] > 1
        }
        return streams or self.video_streams

    def _demux_packets(self) -> Iterator[av.Packet]:
        try:
            for packet in self.file.demux():
                self._reader.raise_read_error()
                yield packet
        except av.FFmpegError, IndexError:
            self.has_demux_error = True
        self._reader.raise_read_error()

    def _decode_packet(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = self.decoder.decode(packet)
        except av.FFmpegError:
            self._has_decode_error = True
            return []
        for frame in frames:
            validate_frame_size(frame.width, frame.height)
            self._has_decode_error |= frame.is_corrupt
        return frames


def validate_frame_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        raise VadflowError(
            f"its frame size of {width} x {height} exceeds the limit of {MAX_SIDE_PIXELS} pixels "
            "per side; downscale the video"
        )


def _open_input(reader: SourceReader) -> av.container.InputContainer:
    # A playlist with a video's extension must not make FFmpeg open other URLs.
    options = {"protocol_whitelist": "file", "max_pixels": str(MAX_SIDE_PIXELS**2)}
    try:
        return av.open(reader, "r", options=options)
    except av.FFmpegError as error:
        reader.raise_read_error()
        raise VadflowError(f"{NOT_VIDEO_MESSAGE} ({error.strerror})") from None


def _is_decodable_video_stream(stream: av.VideoStream) -> bool:
    if not stream.codec_context or stream.codec_context.name in TEXT_CODECS:
        return False
    return not stream.disposition & av.stream.Disposition.attached_pic

"""Writing one segment as an MP4 file that is readable even if this process is killed."""

import os
from datetime import datetime, timedelta
from pathlib import Path

import av

from vadflow.streams.keyframes import VideoFormat
from vadflow.streams.packet_timing import TICKS_PER_SECOND, TIME_BASE, TimedPacket
from vadflow.streams.segments import FILE_MODE, create_private_directory, format_segment_path

FRAGMENT_SECONDS = 0.5
# The file consists of fragments, until closing it makes it an ordinary MP4.
MUXER_OPTIONS = {
    "movflags": "hybrid_fragmented+delay_moov",
    "frag_duration": str(round(FRAGMENT_SECONDS * 1e6)),
    "flush_packets": "1",
}


class SegmentFile:
    """An open segment, which starts with the keyframe `first_packet`.

    Attributes:
        measured_start_time: The POSIX time of the first frame, by the least delayed packet.
        length_seconds: The duration of the packets so far.
    """

    def __init__(self, path: Path, video_format: VideoFormat, first_packet: TimedPacket) -> None:
        self.path, self.video_format = path, video_format
        self.measured_start_time, self.length_seconds = first_packet.arrival_time, 0.0
        self._start_pts = first_packet.pts
        path.touch(FILE_MODE, exist_ok=False)
        self._container = av.open(path, "w", format="mp4", options=MUXER_OPTIONS)
        codec, width, height = video_format
        self._stream = self._container.add_mux_stream(
            codec, width=width, height=height, time_base=TIME_BASE
        )

    @property
    def has_written_fragment(self) -> bool:
        """Whether the muxer has written video to the file, which fails if the disk is full."""
        return self.length_seconds > 2 * FRAGMENT_SECONDS

    def measure_offset_seconds(self, packet: TimedPacket) -> float:
        return (packet.pts - self._start_pts) / TICKS_PER_SECOND

    def write_packet(self, packet: TimedPacket) -> None:
        output = av.Packet(packet.data)
        output.stream, output.time_base = self._stream, TIME_BASE
        output.pts, output.dts = packet.pts - self._start_pts, packet.dts - self._start_pts
        output.duration, output.is_keyframe = packet.duration, packet.is_keyframe
        self._container.mux_one(output)
        offset_seconds = self.measure_offset_seconds(packet)
        end_seconds = offset_seconds + packet.duration / TICKS_PER_SECOND
        self.length_seconds = max(self.length_seconds, end_seconds)
        start_time = packet.arrival_time - offset_seconds
        self.measured_start_time = min(self.measured_start_time, start_time)

    def close(self) -> None:
        self._container.close()


def publish_segment(partial_path: Path, start: datetime) -> Path:
    """Give a closed segment its final name, and return it. No other segment is replaced."""
    path = format_segment_path(partial_path.parent, start)
    while path.exists():
        start += timedelta(seconds=1)
        path = format_segment_path(partial_path.parent, start)
    with partial_path.open("rb") as file:
        os.fsync(file.fileno())
    create_private_directory(path.parent)
    return partial_path.rename(path)


def has_decodable_frame(path: Path) -> bool:
    """Return whether an interrupted segment got as far as its first fragment."""
    try:
        with av.open(path, format="mp4") as container:
            return bool(container.streams.video) and any(container.decode(video=0))
    except OSError, MemoryError:
        raise  # The file may be intact.
    except av.FFmpegError:
        return False

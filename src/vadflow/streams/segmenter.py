"""Cutting one camera's packets into segments."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from vadflow.core.errors import logger
from vadflow.streams.connection import StreamError
from vadflow.streams.keyframes import Keyframe, KeyframeDecoder
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.packet_timing import TICKS_PER_SECOND, TimedPacket
from vadflow.streams.segment_clock import SegmentClock
from vadflow.streams.segment_file import SegmentFile, has_decodable_frame, publish_segment
from vadflow.streams.segment_policy import SegmentPolicy
from vadflow.streams.segments import (
    create_private_directory,
    find_partial_segments,
    format_partial_path,
)

MAX_ADVISED_KEYFRAME_SECONDS = 4.5
MAX_KEYFRAME_SECONDS = 120


class Segmenter:
    """Writes the segments of `camera`, and passes each one's path to `on_segment`.

    `has_backlog` returns whether the scoring is behind.
    """

    def __init__(
        self,
        camera: LiveCamera,
        on_segment: Callable[[Path], None],
        has_backlog: Callable[[], bool],
    ) -> None:
        self._camera, self._directory = camera, camera.directory
        self._on_segment, self._has_backlog = on_segment, has_backlog
        self._clock, self.policy = SegmentClock(), SegmentPolicy()
        self._segment: SegmentFile | None = None
        self._is_continuation = self._has_logged_keyframe_interval = False
        self._keyframe_pts = 0

    def recover_segments(self) -> None:
        """Publish what a killed process or a failed write left unfinished."""
        for path, start in find_partial_segments(self._directory).items():
            if has_decodable_frame(path):
                self._on_segment(publish_segment(path, start))
            else:
                path.unlink()

    def write_packets(
        self, packets: Iterable[TimedPacket], decoder: KeyframeDecoder, on_write: Callable[[], None]
    ) -> None:
        """Write one connection's packets from its first keyframe on, and end the last segment.

        `on_write` is called after each packet that follows data which has reached the disk.
        """
        self._is_continuation, self._keyframe_pts = False, 0
        try:
            for packet in packets:
                self._write_packet(packet, decoder)
                if self._segment and self._segment.has_written_fragment:
                    on_write()
        finally:
            self._finish_segment()

    def _write_packet(self, packet: TimedPacket, decoder: KeyframeDecoder) -> None:
        keyframe = decoder.decode_keyframe(packet) if packet.is_keyframe else None
        self._check_keyframe_interval(packet, keyframe)
        if keyframe:
            packet = replace(packet, data=keyframe.data)
            if self._should_end_segment(packet, keyframe):
                self._finish_segment()
            self._segment = self._segment or self._open_segment(packet, keyframe)
        if self._segment:
            self._segment.write_packet(packet)

    def _check_keyframe_interval(self, packet: TimedPacket, keyframe: Keyframe | None) -> None:
        """A segment can start and end only at a keyframe."""
        seconds = (packet.pts - self._keyframe_pts) / TICKS_PER_SECOND
        if keyframe:
            self._keyframe_pts = packet.pts
        elif seconds > MAX_KEYFRAME_SECONDS:
            raise StreamError(f"it sent no decodable keyframe for {MAX_KEYFRAME_SECONDS} s")
        is_long = keyframe and self._segment and seconds > MAX_ADVISED_KEYFRAME_SECONDS
        if is_long and not self._has_logged_keyframe_interval:
            self._has_logged_keyframe_interval = True
            logger.info(
                "Note: %s sent keyframes %.0f s apart, which delays its events by up to as long. "
                "Set the camera's keyframe (I-frame) interval to 1 or 2 s.",
                self._camera.name,
                seconds,
            )

    def _should_end_segment(self, packet: TimedPacket, keyframe: Keyframe) -> bool:
        seconds = self._segment.measure_offset_seconds(packet) if self._segment else 0
        is_due = self.policy.should_end_segment(keyframe.image, seconds, self._has_backlog())
        return is_due or bool(self._segment and self._segment.video_format != keyframe.video_format)

    def _open_segment(self, packet: TimedPacket, keyframe: Keyframe) -> SegmentFile:
        create_private_directory(self._directory)
        start_time = self._clock.choose_start_time(packet.arrival_time, self._is_continuation)
        path = format_partial_path(self._directory, self._to_local_time(start_time))
        return SegmentFile(path, keyframe.video_format, packet)

    def _finish_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment is None:
            return
        segment.close()
        if not segment.length_seconds:
            return  # Its first write failed.
        start_time = self._clock.choose_start_time(
            segment.measured_start_time, self._is_continuation
        )
        path = publish_segment(segment.path, self._to_local_time(start_time))
        self._clock.record_segment(start_time, segment.length_seconds)
        self._is_continuation = True
        self._on_segment(path)

    def _to_local_time(self, posix_time: int) -> datetime:
        return datetime.fromtimestamp(posix_time, UTC).astimezone(self._camera.timezone)

"""Giving a live stream's packets the valid, increasing timestamps that MP4 requires.

RTP carries only presentation times. The first packet has none, and they jump when the camera sets
its clock. Times here are in ticks of `TIME_BASE`.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice, pairwise, takewhile
from statistics import median_low

TICKS_PER_SECOND = 90_000
TIME_BASE = Fraction(1, TICKS_PER_SECOND)
DEFAULT_FRAME_TICKS = TICKS_PER_SECOND // 25
DURATION_SAMPLE_COUNT = 9
LOOKAHEAD_PACKET_COUNT = 6  # FFmpeg has buffered these while it probed the stream.
MIN_REORDER_DEPTH = 2  # A camera can turn on B-frames in mid-stream.
MAX_REORDER_FRAMES = 16
# A timestamp that advances this much further than the arrival time has jumped.
MAX_LEAD_SECONDS = 5


@dataclass(frozen=True)
class ReceivedPacket:
    """One encoded frame. `arrival_time` is a POSIX time, and `pts` may be missing or wrong."""

    data: bytes
    is_keyframe: bool
    arrival_time: float
    pts: int | None


@dataclass(frozen=True)
class TimedPacket:
    """One encoded frame on a timeline without jumps."""

    data: bytes
    is_keyframe: bool
    arrival_time: float
    pts: int
    dts: int
    duration: int


def assign_timestamps(
    packets: Iterable[ReceivedPacket], reorder_depth: int
) -> Iterator[TimedPacket]:
    """Yield every packet with repaired timestamps. A pause that really happened stays a gap."""
    iterator = iter(packets)
    leading_packets = list(islice(iterator, LOOKAHEAD_PACKET_COUNT))
    timeline = _Timeline(leading_packets, max(reorder_depth, MIN_REORDER_DEPTH))
    yield from map(timeline.append_packet, chain(leading_packets, iterator))


class _Timeline:
    """Starts at 0. A packet's DTS is the PTS that is `reorder_depth` earlier in display order."""

    def __init__(self, leading_packets: list[ReceivedPacket], reorder_depth: int) -> None:
        known_pts = sorted({packet.pts for packet in leading_packets if packet.pts is not None})
        steps = [later - earlier for earlier, later in pairwise(known_pts)]
        duration = median_low(steps or [DEFAULT_FRAME_TICKS])
        untimed_count = len(list(takewhile(lambda packet: packet.pts is None, leading_packets)))
        self._offset = untimed_count * duration - min(known_pts, default=0)
        self._durations = deque([duration], DURATION_SAMPLE_COUNT)
        self._undecoded_pts = [index * duration for index in range(-reorder_depth, 0)]
        self._dts, self._max_pts = -(reorder_depth + 1) * duration, -duration
        self._arrival_time = leading_packets[0].arrival_time if leading_packets else 0.0

    def append_packet(self, packet: ReceivedPacket) -> TimedPacket:
        duration = median_low(self._durations)
        pts = max(self._map_pts(packet, duration), self._dts + 1)
        dts = max(heapq.heappushpop(self._undecoded_pts, pts), self._dts + 1)
        self._durations.append(dts - self._dts)
        self._dts, self._max_pts = dts, max(self._max_pts, pts)
        self._arrival_time = packet.arrival_time
        return TimedPacket(packet.data, packet.is_keyframe, packet.arrival_time, pts, dts, duration)

    def _map_pts(self, packet: ReceivedPacket, duration: int) -> int:
        next_pts = self._max_pts + duration
        if packet.pts is None or packet.pts + self._offset in self._undecoded_pts:
            return next_pts
        pts = packet.pts + self._offset
        waited_seconds = max(packet.arrival_time - self._arrival_time, 0)
        max_step = max(
            (waited_seconds + MAX_LEAD_SECONDS) * TICKS_PER_SECOND, MAX_REORDER_FRAMES * duration
        )
        if self._dts < pts <= self._max_pts + max_step:
            return pts
        self._offset = next_pts - packet.pts
        return next_pts

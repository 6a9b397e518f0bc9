"""What the packets of a video stream show without being decoded."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import av
import numpy as np

from vadflow.core.tracks import Array
from vadflow.video.timestamps import MAX_REORDER_FRAMES, compute_max_reorder_distance


class PacketRecord(NamedTuple):
    """The properties of a packet, without its data. Times are in ticks."""

    pts: int | None
    dts: int | None
    duration: int
    is_keyframe: bool
    is_discarded: bool  # An edit list excludes its frame from the video.
    size: int
    checksum: int


@dataclass(frozen=True)
class PacketTable:
    """The `VideoIndex` arrays of a stream whose packets map one-to-one to displayed frames.

    `last_frame_ticks` is the duration of the last frame, or 0 if it is unknown.
    """

    pts: Array
    keyframe_indices: Array
    packet_signatures: Array
    last_frame_ticks: int


def record_packets(
    packets: Iterable[av.Packet], records: list[PacketRecord]
) -> Iterator[av.Packet]:
    """Yield each of `packets` after appending its properties to `records`."""
    for packet in packets:
        records.append(
            PacketRecord(
                packet.pts,
                packet.dts,
                packet.duration or 0,
                packet.is_keyframe,
                packet.is_discard,
                packet.size,
                zlib.crc32(packet),
            )
        )
        yield packet


def build_packet_table(records: Sequence[PacketRecord], can_reorder: bool) -> PacketTable | None:
    """Return the table of all of a stream's packets, in display order.

    Return None unless each packet is certain to be one frame, displayed in PTS order.
    `can_reorder` is whether the stream declares that frames may be stored out of order.
    """
    has_unusable_packet = any(record.pts is None or record.is_discarded for record in records)
    if has_unusable_packet or not records[0].is_keyframe:
        return None
    stored_pts = np.array([record.pts for record in records])
    sorted_pts = np.unique(stored_pts)
    keyframe_positions = np.flatnonzero([record.is_keyframe for record in records])
    keyframe_pts = stored_pts[keyframe_positions]
    reorder_distance = compute_max_reorder_distance(stored_pts)
    is_consistently_ordered = (
        len(sorted_pts) == len(stored_pts)
        and sorted_pts[0] == stored_pts[0]
        and reorder_distance <= (MAX_REORDER_FRAMES if can_reorder else 0)
        and (np.maximum.accumulate(stored_pts)[keyframe_positions] == keyframe_pts).all()
    )
    if not is_consistently_ordered:
        return None
    signatures = np.array([(record.size, record.checksum) for record in records], np.uint32)
    return PacketTable(
        sorted_pts,
        np.searchsorted(sorted_pts, keyframe_pts),
        signatures[np.argsort(stored_pts)],
        # MP4 stores intervals between decoding times, which do not match reordered frames.
        last_frame_ticks=0 if can_reorder else records[-1].duration,
    )


def list_lost_lead_timestamps(
    records: Sequence[PacketRecord], first_frame_pts: int | None
) -> Array:
    """Return the timestamps of the packets up to and including that of the first decoded frame.

    `records` are the packets that the decoder consumed to produce that frame. The timestamps are in
    ticks, with NaN where one is missing.
    """
    is_first_frame = [
        record.pts is not None and record.pts == first_frame_pts for record in records
    ]
    if not any(is_first_frame):
        is_first_frame = [record.is_keyframe for record in records]
    position = int(np.argmax(is_first_frame))
    # An edit list that ends its discarded range at a B-frame keeps packets that are stored earlier.
    has_edited_start = any(record.is_discarded for record in records[:position])
    leading = records[position if has_edited_start else 0 : position + 1]
    has_dts = all(record.dts is not None for record in leading)
    return np.array([record.dts if has_dts else record.pts for record in leading], float)

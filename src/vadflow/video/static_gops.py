"""Skipping the decoding of static GOPs.

A GOP (group of pictures) is a keyframe and the frames that depend on it. It is static if the next
keyframe shows no change, and its packets are not much larger than those of the neighboring GOPs.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from vadflow.core.tracks import Array
from vadflow.video.change_detection import SALIENT_LUMA_THRESHOLD, ChangeDetector
from vadflow.video.cursor import FrameCursor
from vadflow.video.frames import Frame
from vadflow.video.index import VideoIndex

# The longest interval without a decoded frame, regardless of the keyframe interval.
MAX_UNDECODED_SECONDS = 2.9
PROBE_INTERVAL_SECONDS = 0.4
NEIGHBOR_GOP_RADIUS = 15
PACKET_SIZE_OFFSET_BYTES = 300  # Damps the size ratios of very small packets.
BASELINE_RATIO_QUANTILE = 0.75
MAX_RATIO_OVER_BASELINE = 2


def skip_static_gops(
    cursor: FrameCursor, lookahead: FrameCursor, frame_indices: Array
) -> Iterator[Frame | None]:
    """Yield a frame for each of the ascending `frame_indices`, and None as a heartbeat.

    In a static GOP, the frames are duplicates of an earlier decoded frame. `lookahead` decodes the
    next keyframe without advancing `cursor`.
    """
    index = cursor.index
    change_detector = ChangeDetector(SALIENT_LUMA_THRESHOLD)
    gop_edges = np.append(index.keyframe_indices, index.frame_count)
    gop_indices = np.searchsorted(gop_edges, frame_indices, "right") - 1
    keyframe: Frame | None = None
    next_keyframe: Frame | None = None
    is_changing = False
    for gop_frame_indices in np.split(frame_indices, np.flatnonzero(np.diff(gop_indices)) + 1):
        gop_index = int(np.searchsorted(gop_edges, gop_frame_indices[0], "right")) - 1
        gop_start = int(gop_edges[gop_index])
        gop_stop = int(gop_edges[gop_index + 1])
        if next_keyframe and next_keyframe.frame_index == gop_start:
            keyframe = next_keyframe
        else:
            previous_keyframe = keyframe
            keyframe = yield from cursor.decode_frame_with_heartbeat(gop_start)
            is_changing = previous_keyframe is not None and change_detector.has_changed(
                previous_keyframe.downscaled_yuv, keyframe.downscaled_yuv, update_mask=True
            )
        next_keyframe = None
        # While the scene keeps changing, a lookahead would only decode each keyframe twice.
        if (
            not is_changing
            and gop_stop < index.frame_count
            and _has_typical_packet_sizes(index, gop_edges, gop_index)
        ):
            next_keyframe = yield from lookahead.decode_frame_with_heartbeat(gop_stop)
            is_changing = not lookahead.is_at_intra_frame or change_detector.has_changed(
                keyframe.downscaled_yuv, next_keyframe.downscaled_yuv, update_mask=True
            )
        if next_keyframe and not is_changing:
            is_changing = yield from _read_static_gop_and_detect_change(
                cursor, keyframe, gop_frame_indices, gop_stop, change_detector
            )
        else:
            yield from cursor.decode_frames(gop_frame_indices)


def _read_static_gop_and_detect_change(
    cursor: FrameCursor,
    keyframe: Frame,
    frame_indices: Array,
    gop_stop: int,
    change_detector: ChangeDetector,
) -> Generator[Frame | None, None, bool]:
    """Yield the frames of a static GOP, and return whether a change was detected in it.

    A long GOP is decoded, and probed for changes, until at most `MAX_UNDECODED_SECONDS` remain.
    After a change, the rest of the GOP is decoded too.
    """
    frame_times = cursor.index.frame_times
    probed_frame = keyframe
    has_changed = False
    for frame_index in frame_indices:
        probe_time = frame_times[probed_frame.frame_index]
        if not has_changed and frame_times[gop_stop] - probe_time <= MAX_UNDECODED_SECONDS:
            yield replace(probed_frame, frame_index=frame_index, is_duplicate=True)
            continue
        frame = yield from cursor.decode_frame_with_heartbeat(frame_index)
        if not has_changed and frame_times[frame_index] - probe_time >= PROBE_INTERVAL_SECONDS:
            probed_frame = frame
            has_changed = change_detector.has_changed(keyframe.downscaled_yuv, frame.downscaled_yuv)
        yield frame
    return has_changed


def _has_typical_packet_sizes(index: VideoIndex, gop_edges: Array, gop_index: int) -> bool:
    """Return whether a GOP's packet sizes show no sign of a brief event between the keyframes.

    Encoders allocate bytes in a repeating pattern, so each packet is compared with those at the
    same offset in the neighboring GOPs.
    """
    frame_offsets = np.arange(1, gop_edges[gop_index + 1] - gop_edges[gop_index])
    neighbors = np.arange(
        max(gop_index - NEIGHBOR_GOP_RADIUS, 0),
        min(gop_index + NEIGHBOR_GOP_RADIUS + 1, len(gop_edges) - 1),
    )
    neighbors = neighbors[gop_edges[neighbors + 1] - gop_edges[neighbors] > len(frame_offsets)]
    frame_indices = gop_edges[neighbors, None] + frame_offsets
    packet_sizes = index.packet_signatures[frame_indices, 0] + PACKET_SIZE_OFFSET_BYTES
    max_ratios = (packet_sizes / np.median(packet_sizes, 0)).max(1, initial=1)
    # At a constant bit rate the sizes fluctuate, so only a large excess is significant.
    ratio_limit = MAX_RATIO_OVER_BASELINE * np.quantile(max_ratios, BASELINE_RATIO_QUANTILE)
    return bool(max_ratios[neighbors == gop_index][0] <= ratio_limit)

"""Building the index of a video. It runs in a worker process and yields None as a heartbeat."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISDIR

import av
import numpy as np
from av.video.frame import PictureType

from vadflow.core.errors import VadflowError
from vadflow.core.tracks import Array
from vadflow.storage.files import get_stat_signature
from vadflow.video.container import (
    NO_DECODABLE_FRAMES_MESSAGE,
    VideoContainer,
    validate_frame_size,
)
from vadflow.video.frames import (
    AXIS_SWAPPING_ORIENTATIONS,
    Orientation,
    open_image_file,
    read_image_file,
    read_orientation,
)
from vadflow.video.hdr import is_hdr
from vadflow.video.index import PROBE_VERSION, VideoIndex
from vadflow.video.index_cache import is_index_outdated, load_index_by_hash
from vadflow.video.mp4_fragments import is_fragment_truncated, read_init_segment
from vadflow.video.packets import (
    PacketRecord,
    PacketTable,
    build_packet_table,
    list_lost_lead_timestamps,
    record_packets,
)
from vadflow.video.source_files import (
    FILE_CHANGED_MESSAGE,
    convert_read_errors,
    hash_content_with_heartbeat,
    list_frame_files,
    split_stream_suffix,
)
from vadflow.video.timestamps import (
    FrameTiming,
    create_constant_rate_timing,
    repair_timestamps,
)

# Assumed for videos that declare no frame rate.
DEFAULT_IMAGE_SEQUENCE_FPS = 24.0
DEFAULT_STREAM_FPS = 25.0

SEEKABLE_FORMATS = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "mpegts"}
SEEKABLE_CODECS = {"h264", "hevc", "vp9"}

BROWSER_SUFFIX_CODEC_PAIRS = {
    (".mp4", "h264"),
    (".m4v", "h264"),
    (".webm", "vp8"),
    (".webm", "vp9"),
}
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
BROWSER_ORIENTATIONS = (None, Orientation.ROTATE_90, Orientation.ROTATE_180, Orientation.ROTATE_270)
MAX_BROWSER_TIME_ERROR_SECONDS = 0.2

MPEGTS_PACKET_SIZES = (188, 192, 204)
# A file is truncated if it is shorter than declared by more than both of these.
TRUNCATION_TOLERANCE_SECONDS = 0.25
TRUNCATION_TOLERANCE_FRAMES = 2

HEARTBEAT_INTERVAL_PACKETS = 1000
HEARTBEAT_INTERVAL_FRAMES = 50
EMPTY_ARRAY = np.empty(0, np.int64)


@dataclass(frozen=True)
class _Source:
    """The content to probe. The fields are those of `VideoIndex`."""

    path: Path
    stat_signature: str
    hashed_size: int
    init_segment: bytes = b""

    def open_container(self, stream_number: int | None, threads: int = 1) -> VideoContainer:
        return VideoContainer(
            self.path, self.hashed_size, stream_number, threads, self.init_segment
        )


@dataclass(frozen=True)
class _StreamProperties:
    """The properties of a stream that its headers and its first frame determine."""

    format_name: str
    codec: str
    pixel_format: str
    display_size: tuple[int, int]
    orientation: Orientation | None
    is_hdr: bool
    is_interlaced: bool
    is_only_video_stream: bool
    is_raw: bool  # An elementary stream without a container, and so without timestamps.
    declared_fps: float  # 0 if the stream declares none.
    seconds_per_tick: float
    creation_time_tag: str
    can_reorder_frames: bool
    lost_lead_seconds: float
    is_start_damaged: bool  # The first frames are lost, or lack the frames that they refer to.


@dataclass(frozen=True)
class _FrameList:
    """The frames of a stream in display order. `packet_table` is None if they were decoded."""

    pts: Array  # NaN where it is missing.
    keyframe_indices: Array
    is_partial: bool
    packet_table: PacketTable | None = None


def probe_video(path: Path, threads: int) -> Iterator[VideoIndex | None]:
    """Yield heartbeats and then the index of `path`, which may have a `#number` stream suffix."""
    file_path, stream_number = split_stream_suffix(path)
    stat_signature = get_stat_signature(file_path)
    with convert_read_errors():
        stat = file_path.stat()
        if S_ISDIR(stat.st_mode):
            source = _Source(file_path, stat_signature, len(list_frame_files(file_path)))
            index = yield from _probe_image_sequence(source, stream_number)
        else:
            source = _Source(file_path, stat_signature, stat.st_size, read_init_segment(file_path))
            index = yield from _probe_video_file(source, stream_number, threads)
        yield from verify_source_unchanged(index)
    yield index


def verify_source_unchanged(index: VideoIndex) -> Iterator[None]:
    """Raise `VadflowError` if the indexed content has changed. Appended data is allowed."""
    if get_stat_signature(index.path) == index.stat_signature:
        return
    if not index.path.exists():
        raise VadflowError(FILE_CHANGED_MESSAGE)
    content_hash = yield from hash_content_with_heartbeat(index.path, index.hashed_size)
    if content_hash != index.content_hash:
        raise VadflowError(FILE_CHANGED_MESSAGE)


def _probe_image_sequence(
    source: _Source, stream_number: int | None
) -> Generator[None, None, VideoIndex]:
    content_hash = yield from hash_content_with_heartbeat(source.path, source.hashed_size)
    cached = load_index_by_hash(source.path, stream_number, source.stat_signature, content_hash)
    return cached or _index_image_sequence(source, content_hash)


def _index_image_sequence(source: _Source, content_hash: str) -> VideoIndex:
    image_paths = list_frame_files(source.path)[: source.hashed_size]
    if not image_paths:
        raise VadflowError("the directory contains no JPEG, PNG, TIFF or BMP frames")
    display_size = None
    readable_count = 0
    for image_path in image_paths:
        try:
            with open_image_file(image_path) as image:
                validate_frame_size(*image.size)
            if display_size is None:
                display_size = read_image_file(image_path).size
        except OSError:
            continue
        readable_count += 1
    if display_size is None:
        raise VadflowError(NO_DECODABLE_FRAMES_MESSAGE)
    timing = create_constant_rate_timing(len(image_paths), DEFAULT_IMAGE_SEQUENCE_FPS)
    return VideoIndex(
        path=source.path,
        stat_signature=source.stat_signature,
        content_hash=content_hash,
        hashed_size=source.hashed_size,
        stream_number=0,
        other_streams=[],
        codec="images",
        width=display_size[0],
        height=display_size[1],
        orientation=None,
        is_partial=readable_count < len(image_paths),
        is_browser_playable=False,
        fallback_fps=DEFAULT_IMAGE_SEQUENCE_FPS,
        is_fps_assumed=True,
        gaps=[],
        frame_times=timing.frame_times,
        pts=EMPTY_ARRAY,
        keyframe_indices=EMPTY_ARRAY,
        packet_signatures=EMPTY_ARRAY,
    )


def _probe_video_file(
    source: _Source, stream_number: int | None, threads: int
) -> Generator[None, None, VideoIndex]:
    """Index one stream from its packets if possible, and otherwise by decoding every frame.

    Opening a container costs more than demuxing a short file, so it is opened once if possible.
    """
    with ExitStack() as stack:
        # It is opened first, so that a file that is not a video is not hashed.
        container = stack.enter_context(source.open_container(stream_number))
        content_hash = yield from hash_content_with_heartbeat(source.path, source.hashed_size)
        cached = load_index_by_hash(source.path, stream_number, source.stat_signature, content_hash)
        if cached and not is_index_outdated(cached):
            return cached
        stream_sizes = container.probe_stream_sizes()
        stream_number = stream_number or next(iter(stream_sizes))
        if len(container.video_streams) > 1:
            container = stack.enter_context(source.open_container(stream_number))
        records: list[PacketRecord] = []
        packets = record_packets(container.iter_packets(), records)
        properties = _read_stream_properties(container, packets, records)
        if cached and not (cached.init_segment or cached.gaps):  # Its frame times are still valid.
            return _update_stream_properties(cached, properties)
        frames = yield from _list_frames_by_demuxing(
            source, container, properties, packets, records
        )
    if frames is None:
        frames = yield from _list_frames_by_decoding(source, stream_number, threads)
    return _build_file_index(source, content_hash, stream_number, stream_sizes, properties, frames)


def _update_stream_properties(index: VideoIndex, properties: _StreamProperties) -> VideoIndex:
    """Return an index of an earlier `PROBE_VERSION` with the properties that it lacks."""
    return replace(
        index,
        is_partial=index.is_partial or properties.is_start_damaged,
        is_raw_stream=properties.is_raw,
        lost_lead_seconds=properties.lost_lead_seconds,
        probe_version=PROBE_VERSION,
    )


def _build_file_index(
    source: _Source,
    content_hash: str,
    stream_number: int,
    stream_sizes: dict[int, tuple[int, int]],
    properties: _StreamProperties,
    frames: _FrameList,
) -> VideoIndex:
    packet_table = frames.packet_table
    timing = _compute_frame_timing(frames, properties)
    is_fps_assumed = not (properties.declared_fps or timing.has_usable_pts)
    is_browser_playable = (
        packet_table is not None
        and not source.init_segment
        and _is_browser_playable(source.path, properties, frames.pts, timing)
    )
    return VideoIndex(
        path=source.path,
        stat_signature=source.stat_signature,
        content_hash=content_hash,
        hashed_size=source.hashed_size,
        stream_number=stream_number,
        other_streams=[
            [number, *size] for number, size in stream_sizes.items() if number != stream_number
        ],
        codec=properties.codec,
        width=properties.display_size[0],
        height=properties.display_size[1],
        orientation=properties.orientation,
        is_partial=frames.is_partial or (packet_table is None and properties.is_start_damaged),
        is_browser_playable=is_browser_playable,
        fallback_fps=DEFAULT_STREAM_FPS if is_fps_assumed else None,
        is_fps_assumed=is_fps_assumed,
        gaps=list(timing.gaps.items()),
        frame_times=timing.frame_times,
        pts=packet_table.pts if packet_table else EMPTY_ARRAY,
        keyframe_indices=packet_table.keyframe_indices if packet_table else EMPTY_ARRAY,
        packet_signatures=packet_table.packet_signatures if packet_table else EMPTY_ARRAY,
        # The tag of an initialization segment is the start of its first fragment only.
        creation_time_tag="" if source.init_segment else properties.creation_time_tag,
        is_raw_stream=properties.is_raw,
        # A packet table includes the undecodable frames.
        lost_lead_seconds=0 if packet_table else properties.lost_lead_seconds,
        init_segment=source.init_segment,
    )


def _read_stream_properties(
    container: VideoContainer, packets: Iterator[av.Packet], records: list[PacketRecord]
) -> _StreamProperties:
    """Decode `packets` up to the first frame. `records` receives each packet that is consumed."""
    can_reorder_frames = bool(container.decoder.reorder_depth)
    stream = container.stream
    creation_time_tag = container.read_creation_time_tag()
    validate_frame_size(container.decoder.width, container.decoder.height)
    frame = next(container.decode_packets(packets), None)
    if frame is None:
        raise VadflowError(NO_DECODABLE_FRAMES_MESSAGE)
    orientation = read_orientation(frame)
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    height = frame.height
    if orientation in AXIS_SWAPPING_ORIENTATIONS:
        width, height = height, width
    is_raw = bool(container.file.format.flags & av.format.Flags.no_timestamps.value)
    declared_fps = float(container.decoder.framerate or 0)
    if not is_raw:  # FFmpeg reports an arbitrary stream rate if a raw stream's codec has none.
        declared_fps = float(stream.guessed_rate or stream.average_rate or declared_fps)
    seconds_per_tick = float(stream.time_base or 0)
    lead_timestamps = list_lost_lead_timestamps(records, frame.pts) * seconds_per_tick
    lost_lead_seconds = _measure_lost_lead(lead_timestamps, declared_fps, is_raw)
    lacks_references = not records[0].is_keyframe and frame.pict_type != PictureType.I
    return _StreamProperties(
        format_name=container.file.format.name,
        codec=container.decoder.codec.canonical_name,
        pixel_format=frame.format.name,
        display_size=(width, height),
        orientation=orientation,
        is_hdr=is_hdr(frame),
        is_interlaced=frame.interlaced_frame,
        is_only_video_stream=len(container.video_streams) == 1,
        is_raw=is_raw,
        declared_fps=declared_fps,
        seconds_per_tick=seconds_per_tick,
        creation_time_tag=creation_time_tag,
        can_reorder_frames=can_reorder_frames,
        lost_lead_seconds=lost_lead_seconds,
        is_start_damaged=lost_lead_seconds > 0 or lacks_references,
    )


def _measure_lost_lead(timestamps: Array, declared_fps: float, is_raw: bool) -> float:
    """Return the seconds from the first to the last of `timestamps`, excluding gaps."""
    fps = declared_fps or DEFAULT_STREAM_FPS
    if is_raw or len(timestamps) == 1:
        return (len(timestamps) - 1) / fps
    timing = repair_timestamps(timestamps, fps, keyframe_indices=EMPTY_ARRAY)
    return float(timing.frame_times[-2]) - sum(timing.gaps.values())


def _supports_packet_indexing(properties: _StreamProperties) -> bool:
    # In MPEG-TS, each field of an interlaced frame may be a separate packet.
    if properties.format_name == "mpegts" and properties.is_interlaced:
        return False
    return properties.format_name in SEEKABLE_FORMATS and properties.codec in SEEKABLE_CODECS


def _list_frames_by_demuxing(
    source: _Source,
    container: VideoContainer,
    properties: _StreamProperties,
    packets: Iterator[av.Packet],
    records: list[PacketRecord],
) -> Generator[None, None, _FrameList | None]:
    """Consume `packets`, which completes `records`. Return None if the stream must be decoded."""
    may_have_wrong_header = bool(source.init_segment) and container.is_damaged
    if may_have_wrong_header or not _supports_packet_indexing(properties):
        return None
    for _ in packets:
        if len(records) % HEARTBEAT_INTERVAL_PACKETS == 0:
            yield None
    if container.has_demux_error or container.stream.frames not in (0, len(records)):
        return None
    if _is_truncated(source, container, len(records)):
        return None
    table = build_packet_table(records, properties.can_reorder_frames)
    if table is None:
        return None
    return _FrameList(table.pts, table.keyframe_indices, is_partial=False, packet_table=table)


def _list_frames_by_decoding(
    source: _Source, stream_number: int, threads: int
) -> Generator[None, None, _FrameList]:
    frame_pts: list[float] = []
    keyframe_indices = []
    with source.open_container(stream_number, threads) as container:
        for frame in container.decode_frames():
            if frame.key_frame:
                keyframe_indices.append(len(frame_pts))
            frame_pts.append(np.nan if frame.pts is None else frame.pts)
            if len(frame_pts) % HEARTBEAT_INTERVAL_FRAMES == 0:
                yield None
        is_partial = container.is_damaged or _is_truncated(source, container, len(frame_pts))
    return _FrameList(np.array(frame_pts, float), np.array(keyframe_indices), is_partial)


def _is_truncated(source: _Source, container: VideoContainer, frame_count: int) -> bool:
    """Return whether a fully demuxed container is shorter than it declares."""
    if source.init_segment:  # The declared duration may be that of all fragments together.
        return is_fragment_truncated(source.path, source.hashed_size)
    format_name = container.file.format.name
    if format_name == "mpegts":  # It declares no duration, but consists of fixed-size packets.
        return all(source.hashed_size % packet_size for packet_size in MPEGTS_PACKET_SIZES)
    if format_name == "avi":
        declared_seconds = container.stream.frames * float(container.stream.time_base or 0)
    else:
        declared_seconds = (container.file.duration or 0) / av.time_base
    if container.max_packet_end_seconds <= 0:
        return False
    tolerance = max(
        TRUNCATION_TOLERANCE_SECONDS, TRUNCATION_TOLERANCE_FRAMES * declared_seconds / frame_count
    )
    return container.max_packet_end_seconds < declared_seconds - tolerance


def _compute_frame_timing(frames: _FrameList, properties: _StreamProperties) -> FrameTiming:
    pts = frames.pts
    if properties.is_raw and not properties.declared_fps:
        return create_constant_rate_timing(len(pts), DEFAULT_STREAM_FPS)
    if properties.format_name == "avi":  # AVI assigns timestamps in decoding order.
        pts = np.sort(pts)
    timestamps = (pts - np.nan_to_num(pts[0])) * properties.seconds_per_tick
    last_frame_ticks = frames.packet_table.last_frame_ticks if frames.packet_table else 0
    return repair_timestamps(
        timestamps,
        properties.declared_fps or DEFAULT_STREAM_FPS,
        frames.keyframe_indices,
        last_frame_ticks * properties.seconds_per_tick,
    )


def _is_browser_playable(
    path: Path, properties: _StreamProperties, pts: Array, timing: FrameTiming
) -> bool:
    """Return whether browsers display the same frames at the same times as vadflow."""
    time_errors = np.abs(pts * properties.seconds_per_tick - timing.frame_times[:-1])
    return bool(
        properties.is_only_video_stream
        and (path.suffix.lower(), properties.codec) in BROWSER_SUFFIX_CODEC_PAIRS
        and properties.pixel_format in BROWSER_PIXEL_FORMATS
        and not properties.is_hdr
        and properties.orientation in BROWSER_ORIENTATIONS
        and time_errors.max() < MAX_BROWSER_TIME_ERROR_SECONDS
    )

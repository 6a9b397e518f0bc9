"""Finding the stored videos that new ones are adjacent to, and linking them into a recording."""

from collections.abc import Collection, Iterator, Sequence
from uuid import uuid4

from vadflow.cameras.continuity import (
    CLOCK_CHANGE_SECONDS,
    MAX_OVERLAP_SECONDS,
    is_continuation,
    to_timestamp,
)
from vadflow.core.tracks import Offset
from vadflow.store.event_store import EventStore
from vadflow.store.records import VideoPosition, VideoRecord
from vadflow.video.metadata import VideoMetadata


def iter_adjacent_earlier_videos(
    store: EventStore, metadata: VideoMetadata
) -> Iterator[tuple[VideoRecord, VideoPosition]]:
    """Yield the stored videos that end where a video with `metadata` starts."""
    for time_range in _iter_time_ranges(metadata, 0):
        positions = store.recordings.find_videos_by_end_time(metadata.camera, *time_range)
        for name, position in positions.items():
            record = store.videos.get_record(name)
            if record and is_continuation(record.metadata, metadata):
                yield record, position


def find_predecessor(store: EventStore, name: str, metadata: VideoMetadata) -> str | None:
    """Return the stored video that the video `name` continues, if no other one continues it."""
    for record, position in iter_adjacent_earlier_videos(store, metadata):
        end_seconds = position.end.seconds
        followers = store.recordings.find_videos(position.recording, end_seconds, end_seconds + 1)
        if record.name != name and next(iter(followers), name) == name:
            return record.name
    return None


def find_successor(store: EventStore, name: str, metadata: VideoMetadata) -> str | None:
    """Return the stored video that continues the video `name`, and no other one."""
    recordings = store.recordings
    for time_range in _iter_time_ranges(metadata, metadata.length):
        positions = recordings.find_videos_by_start_time(metadata.camera, *time_range)
        for other_name, position in positions.items():
            start_seconds = position.offset.seconds
            leaders = recordings.find_videos(position.recording, start_seconds - 1, start_seconds)
            if other_name == name or next(reversed(leaders), name) != name:
                continue
            if is_continuation(metadata, _get_metadata(store, other_name)):
                return other_name
    return None


def link_videos(
    store: EventStore,
    names: Sequence[str],
    lengths: Sequence[Offset],
    unchanged: Collection[str] = (),
) -> None:
    """Give consecutive stored videos their positions, and join the recordings on each side.

    The videos in `unchanged` have the length and start time with which they were last linked.
    """
    recordings = store.recordings
    recording, offset = _find_start(store, names[0])
    for name, length in zip(names, lengths, strict=True):
        previous = recordings.get_position(name)
        if previous and previous.length != length:
            _detach_followers(store, previous)
        if previous:
            recordings.move_videos(previous, recording, offset)
        if name not in unchanged:
            position = VideoPosition(recording, offset, length)
            recordings.set_position(name, position, _get_metadata(store, name))
        offset += length
    successor = find_successor(store, names[-1], _get_metadata(store, names[-1]))
    first = recordings.get_position(successor) if successor else None
    if first:
        recordings.move_videos(first, recording, offset)


def _find_start(store: EventStore, name: str) -> tuple[str, Offset]:
    """Return the recording that the video `name` belongs to, and the offset at which it starts."""
    predecessor = find_predecessor(store, name, _get_metadata(store, name))
    previous = store.recordings.get_position(predecessor) if predecessor else None
    if previous:
        return previous.recording, previous.end
    position = store.recordings.get_position(name)
    return (position.recording, position.offset) if position else (uuid4().hex, Offset())


def _detach_followers(store: EventStore, position: VideoPosition) -> None:
    """Make the videos after `position` a recording of their own."""
    end_seconds = position.end.seconds
    followers = store.recordings.find_videos(position.recording, end_seconds, end_seconds + 1)
    if followers:
        store.recordings.move_videos(next(iter(followers.values())), uuid4().hex, Offset())


def _iter_time_ranges(metadata: VideoMetadata, seconds: float) -> Iterator[tuple[float, float]]:
    """Yield the ranges of timestamps that can be adjacent to the time `seconds` in a video."""
    start_timestamp = to_timestamp(metadata.start_time)
    if start_timestamp is None:
        return
    for clock_change in 0, -CLOCK_CHANGE_SECONDS, CLOCK_CHANGE_SECONDS:
        timestamp = start_timestamp + seconds + clock_change
        yield timestamp - MAX_OVERLAP_SECONDS, timestamp + MAX_OVERLAP_SECONDS


def _get_metadata(store: EventStore, name: str) -> VideoMetadata:
    record = store.videos.get_record(name)
    assert record
    return record.metadata

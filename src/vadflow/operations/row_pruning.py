"""Deleting the history's rows of segments whose files are gone.

The rows under events and verdicts stay. Each run of them becomes a recording of its own, so an old
day looks like one from a recorder that records only on motion.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from uuid import uuid4

from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.placement import VerdictLocator
from vadflow.feedback.verdicts import read_valid_verdicts
from vadflow.operations.policy import SECONDS_PER_DAY
from vadflow.store.event_store import EventStore
from vadflow.store.records import VideoPosition

RETRY_SECONDS = SECONDS_PER_DAY


def prune_video_rows(
    store: EventStore, names: Collection[str], real_videos: Collection[str], clock_seconds: float
) -> None:
    """Take `names` off the queue in one transaction, and delete the rows that nothing needs."""
    verdict_videos = _find_verdict_videos(store)
    with store.begin_write():
        positions = {
            name: position for name in names if (position := store.recordings.get_position(name))
        }
        kept = _find_event_videos(store, positions) | verdict_videos | set(real_videos)
        postponed = (_find_temporarily_needed_videos(store, positions) & positions.keys()) - kept
        pruned = positions.keys() - kept - postponed
        for name in sorted(pruned, key=lambda name: positions[name].offset.seconds):
            _delete_video(store, name)
        store.retention.cancel_pruning(names)
        store.retention.schedule_pruning(dict.fromkeys(postponed, clock_seconds + RETRY_SECONDS))
        store.overview.update_stale_parts()


def _delete_video(store: EventStore, name: str) -> None:
    position = store.recordings.get_position(name)
    assert position
    store.videos.delete_video(name)
    store.recordings.detach_earlier_videos(position, uuid4().hex)


def _find_verdict_videos(store: EventStore) -> set[str]:
    """Return the videos that verdicts name. A false verdict needs its video too."""
    verdicts, _ = read_valid_verdicts(store.output_directory / VERDICTS_FILENAME)
    with store.begin_read():
        matches, _ = VerdictLocator(store, ()).match_videos(verdicts)
    return {name for names in matches for name in names}


def _find_event_videos(store: EventStore, positions: Mapping[str, VideoPosition]) -> set[str]:
    """Return those of `positions` in which an event starts, or into which one continues."""
    names: set[str] = set()
    starts_by_recording: dict[str, dict[str, float]] = defaultdict(dict)
    for name, position in positions.items():
        starts_by_recording[position.recording][name] = position.offset.seconds
    for recording, starts in starts_by_recording.items():
        for first, end in store.retention.list_event_spans(recording, max(starts.values())):
            names.update(name for name, start in starts.items() if first <= start < end)
    return names


def _find_temporarily_needed_videos(store: EventStore, names: Collection[str]) -> set[str]:
    """Return the videos behind the thresholds, and each camera's latest, which identifies it."""
    records = map(store.videos.get_latest_camera_record, store.videos.list_cameras())
    return store.retention.find_videos_with_peaks(names) | {item.name for item in records if item}

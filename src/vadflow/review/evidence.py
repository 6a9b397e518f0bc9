"""Saving a snapshot and a clip of everything that is marked real, before its files are deleted.

Each interval is first described in the history, which is fast. Its clips are then cut from that
description alone, so a failure can be retried after a scan has replaced the history's videos.
"""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

from vadflow.cameras.continuity import to_timestamp
from vadflow.core.errors import VadflowError, logger
from vadflow.core.events import Event
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.loading import load_feedback, remove_undone_events, save_feedback
from vadflow.feedback.matching import covers_event
from vadflow.feedback.placement import VerdictLocator
from vadflow.feedback.scopes import SEARCH_PREFIX, normalize_scope
from vadflow.feedback.stored_intervals import build_search_candidate
from vadflow.feedback.verdicts import Verdict, read_valid_verdicts
from vadflow.review.evidence_clips import save_evidence_clips
from vadflow.review.verdict_videos import get_stream_suffix
from vadflow.storage.files import get_stat_signature, hash_values, lock_path
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import CLIP_PADDING_SECONDS, EVIDENCE_DIRECTORY, RealInterval
from vadflow.store.records import VideoRecord
from vadflow.store.sources import find_sources_around

# A watch rescores its latest footage, so an event can change until this much has followed it.
SETTLE_SECONDS = 120
# A missing neighbor is no longer expected once the camera has a file from this much later.
MAX_LATE_FILE_SECONDS = 3600
RETRY_DELAY_SECONDS = 300

# The `time.monotonic` before which an interval that failed twice is skipped, by its id.
# Each command opens its own store, and so tries every interval at least once.
_retry_times: WeakKeyDictionary[EventStore, dict[str, float]] = WeakKeyDictionary()


class BackgroundPreserver:
    """Stores new verdicts' descriptors and clips in one thread, which is joined at exit."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._executor = ThreadPoolExecutor(1, "preserve-real-events")
        self._lock = threading.Lock()
        self._latest_run: Future[None] | None = None

    def request_run(self) -> None:
        """Queue a run, in place of any that has not started."""
        with self._lock:
            if self._latest_run:
                self._latest_run.cancel()
            self._latest_run = self._executor.submit(self._run_and_log_errors)

    def wait_until_idle(self) -> None:
        with self._lock:
            if self._latest_run:
                self._latest_run.result()

    def _run_and_log_errors(self) -> None:
        try:
            persist_feedback(self._store)
            preserve_real_events(self._store)
        except (VadflowError, OSError) as error:
            logger.warning("Cannot save the clips of the events that are marked real: %s", error)
        except Exception:  # The executor would discard it.
            logger.exception("Cannot save the clips of the events that are marked real.")


def persist_feedback(store: EventStore) -> None:
    """Bring the stored descriptors and missed events up to date with verdicts.csv."""
    try:
        feedback = load_feedback(store)
        save_feedback(store, feedback)
        remove_undone_events(store, feedback)
    except VadflowError as error:
        # The next verdict, scan or watch stores the descriptor.
        logger.warning("The verdict is saved, but its descriptor is not: %s", error)


def preserve_real_events(store: EventStore) -> None:
    """Save what is missing of each real interval's snapshot and clip.

    An interval that cannot be saved is logged once, and retried by later calls. Invalid rows of
    verdicts.csv are skipped. If nothing has changed, no video is opened and nothing is written.
    """
    verdicts_path = store.output_directory / VERDICTS_FILENAME
    real_verdicts = _read_real_verdicts(verdicts_path, get_stat_signature(verdicts_path))
    if not real_verdicts:
        return
    with store.begin_read():
        finished_keys = store.evidence.get_finished_verdict_keys()
        unfinished = [verdict for key, verdict in real_verdicts.items() if key not in finished_keys]
        locator = VerdictLocator(store, ())
        video_names, _ = locator.match_videos(unfinished)
        intervals = [
            _describe_interval(store, locator, locator.resolve_times(verdict, names), record)
            for verdict, names in zip(unfinished, video_names, strict=True)
            if names and (record := store.videos.get_record(names[0]))
        ]
    store.evidence.update_intervals(intervals)
    for interval_id in store.evidence.list_unsaved_ids():
        if time.monotonic() >= _retry_times.get(store, {}).get(interval_id, 0):
            _save_clips_or_schedule_retry(store, interval_id)


@lru_cache(maxsize=1)
def _read_real_verdicts(path: Path, stat_signature: str) -> dict[str, Verdict]:
    """Return the valid, real rows by their key. `stat_signature` invalidates the cache."""
    verdicts, _ = read_valid_verdicts(path)
    return {verdict.row_key: verdict for verdict in verdicts if verdict.is_true_positive}


def _save_clips_or_schedule_retry(store: EventStore, interval_id: str) -> None:
    with lock_path(store.output_directory / EVIDENCE_DIRECTORY / interval_id):
        evidence = store.evidence.get_evidence(interval_id)
        assert evidence is not None
        error = save_evidence_clips(store, evidence)
    if error and error == evidence.error:
        _retry_times.setdefault(store, {})[interval_id] = time.monotonic() + RETRY_DELAY_SECONDS
    elif error:
        logger.warning(
            "%s at %g s is marked real, but its clip cannot be saved in full: %s.",
            evidence.interval.video,
            evidence.interval.start,
            error.rstrip("."),
        )


def _describe_interval(
    store: EventStore, locator: VerdictLocator, verdict: Verdict, record: VideoRecord
) -> RealInterval:
    stored_events = _find_covered_events(store, locator.list_intervals(verdict, [record.name]))
    if not stored_events and verdict.scope.startswith(SEARCH_PREFIX):
        candidate = build_search_candidate(store, verdict, record.name)
        stored_events = [candidate.event] if candidate else []
    offsets = {
        event.id: store.recordings.measure_offset(event.video, record.name)
        for event in stored_events
    }
    events = [event.rebase(record.name, offsets[event.id]) for event in stored_events]
    start = min([verdict.start, *(event.start for event in events)])
    end = max([verdict.end, *(event.end for event in events)])
    padded_span = start - CLIP_PADDING_SECONDS, end + CLIP_PADDING_SECONDS
    content_hashes = record.source.content_hashes
    # It omits the name, which a recorder may give to other footage.
    span_text = f"{verdict.start:.3f} {verdict.end:.3f} {normalize_scope(verdict.scope)}".rstrip()
    interval_id = hash_values(content_hashes[0], get_stream_suffix(record.name), span_text)
    return RealInterval(
        id=interval_id,
        verdict_keys=[verdict.row_key],
        video=record.name,
        content_hashes=content_hashes,
        metadata=record.metadata,
        start=start,
        end=end,
        events=events,
        event_offsets={event_id: offset.seconds for event_id, offset in offsets.items()},
        sources=find_sources_around(store, record.name, *padded_span),
        is_settled=_is_settled(store, record, *padded_span),
    )


def _find_covered_events(store: EventStore, intervals: Sequence[Verdict]) -> list[Event]:
    """Return the events that have a verdict's exact interval, or else all that it covers.

    `intervals` has the verdict in the time of each video whose events it can overlap.
    """
    covered_events, exact_matches = [], []
    for interval in intervals:
        for event in store.events.get_video_events(interval.video):
            if covers_event(interval, event):
                covered_events.append(event)
                if interval.has_interval(event.start, event.end):
                    exact_matches.append(event)
    return exact_matches or covered_events


def _is_settled(store: EventStore, record: VideoRecord, start: float, end: float) -> bool:
    """Return whether no further file is expected to add to an interval, or to change its events."""
    recordings, name = store.recordings, record.name
    if all(
        recordings.find_videos_around(name, seconds, seconds + 1)
        for seconds in (start, end + SETTLE_SECONDS)
    ):
        return True
    timestamp = to_timestamp(record.metadata.start_time)
    if timestamp is None:
        return False
    min_timestamp = timestamp + end + MAX_LATE_FILE_SECONDS
    return recordings.has_video_after(record.metadata.camera, min_timestamp)

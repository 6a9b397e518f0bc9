"""Finding the video of each verdict: in the history, or in the evidence of an earlier scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vadflow.core.errors import VadflowError
from vadflow.core.names import VERDICTS_FILENAME, VideoNameResolver
from vadflow.feedback.placement import VerdictLocator
from vadflow.feedback.time_of_day import resolve_time_of_day
from vadflow.feedback.verdicts import Verdict
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import Evidence, RealInterval
from vadflow.video.metadata import VideoMetadata


@dataclass(frozen=True)
class LocatedVerdict:
    """A verdict under its video's name. An unknown video has no `metadata`.

    If a scan has dropped the video from the history, `archived_intervals` are its real intervals.
    """

    verdict: Verdict
    metadata: VideoMetadata | None
    archived_intervals: Sequence[RealInterval] = ()


def get_stream_suffix(video: str) -> str:
    """Return what distinguishes the names of one file's streams, which have the same hash."""
    return video.partition("#")[2]


def locate_latest_verdicts(
    store: EventStore, verdicts: Sequence[Verdict], evidence: Sequence[Evidence]
) -> list[LocatedVerdict]:
    """Return the latest verdict per interval of each video.

    A hand-written row appears twice if a later scan has other footage under its video's name.
    Raise `VadflowError` if a row's name is ambiguous.
    """
    with store.begin_read():
        video_names, errors = VerdictLocator(store, ()).match_videos(verdicts)
        records = [store.videos.get_record(names[0]) if names else None for names in video_names]
        archives = _group_archived_intervals(store, evidence)
    if errors:
        raise VadflowError(errors[0])
    latest: dict[tuple[str, str], LocatedVerdict] = {}
    for verdict, record in zip(verdicts, records, strict=True):
        matches = [
            LocatedVerdict(
                _rename_video(verdict, archive[-1].video, archive[-1].metadata),
                archive[-1].metadata,
                archive,
            )
            for archive in archives
            if _applies_to_archive(verdict, archive, has_stored_video=record is not None)
        ]
        if record:
            matches.append(
                LocatedVerdict(
                    _rename_video(verdict, record.name, record.metadata), record.metadata
                )
            )
        for match in matches or [LocatedVerdict(verdict, None)]:
            latest[match.verdict.key, match.metadata.content_hash if match.metadata else ""] = match
    return list(latest.values())


def _rename_video(verdict: Verdict, video: str, metadata: VideoMetadata) -> Verdict:
    return replace(resolve_time_of_day(verdict, metadata), video=video, hash_prefix="")


def _group_archived_intervals(
    store: EventStore, evidence: Sequence[Evidence]
) -> list[list[RealInterval]]:
    """Return the intervals of each video that has evidence, but is no longer in the history."""
    groups: dict[tuple[str, str], list[RealInterval]] = {}
    for item in evidence:
        interval = item.interval
        if not _is_in_history(store, interval):
            key = interval.content_hashes[0], get_stream_suffix(interval.video)
            groups.setdefault(key, []).append(interval)
    return list(groups.values())


def _is_in_history(store: EventStore, interval: RealInterval) -> bool:
    content_hash, source = interval.metadata.content_hash, store.videos.get_source(interval.video)
    has_same_name = source is not None and content_hash in source.content_hashes
    return has_same_name or bool(store.videos.find_sources_by_hash(content_hash))


def _applies_to_archive(
    verdict: Verdict, archive: Sequence[RealInterval], has_stored_video: bool
) -> bool:
    if any(verdict.row_key in interval.verdict_keys for interval in archive):
        return True
    if has_stored_video:
        return False
    interval = archive[-1]
    if not verdict.hash_prefix:
        resolver = VideoNameResolver([interval.video])
        return resolver.resolve_name(verdict.video, VERDICTS_FILENAME) is not None
    return get_stream_suffix(verdict.video) == get_stream_suffix(interval.video) and any(
        content_hash.startswith(verdict.hash_prefix) for content_hash in interval.content_hashes
    )

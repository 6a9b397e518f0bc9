"""Placing verdicts on the videos and windows whose events they can decide.

An event belongs to the video in which it starts, so a verdict also concerns neighboring videos.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vadflow.cameras.continuity import is_continuation, to_timestamp
from vadflow.core.errors import VadflowError
from vadflow.events.scored_video import ScoredVideo
from vadflow.events.window import VideoWindow
from vadflow.feedback.matching import VerdictMatcher
from vadflow.feedback.time_of_day import resolve_time_of_day
from vadflow.feedback.verdicts import Verdict
from vadflow.store.event_store import EventStore
from vadflow.video.metadata import VideoMetadata


class VerdictLocator:
    """Finds verdicts' videos among the stored ones and those of `windows`, which are pending.

    A pending video replaces any stored video of the same name.
    """

    def __init__(self, store: EventStore, windows: Sequence[VideoWindow]) -> None:
        self._store, self._windows = store, windows
        self._pending: dict[str, tuple[int, ScoredVideo]] = {
            video.name: (window_index, video)
            for window_index, window in enumerate(windows)
            for video in window.videos
        }
        self._pending_hashes = {
            name: video.content_hashes for name, (_, video) in self._pending.items()
        }

    def match_videos(self, verdicts: Sequence[Verdict]) -> tuple[list[list[str]], list[str]]:
        """Return the videos that each verdict names, the best match first, and any errors."""
        content_hashes: dict[str, Sequence[str]] = {}
        for verdict in verdicts:
            content_hashes |= self._store.videos.find_content_hashes(
                verdict.video, verdict.hash_prefix
            )
        matcher = VerdictMatcher(content_hashes | self._pending_hashes)
        matches, errors = [], []
        for verdict in verdicts:
            try:
                matches.append(self._drop_other_footage(verdict, matcher.find_video_names(verdict)))
            except VadflowError as error:
                matches.append([])
                errors.append(str(error))
        return matches, errors

    def find_pending_window(self, name: str) -> tuple[VideoWindow, ScoredVideo] | None:
        if name not in self._pending:
            return None
        window_index, video = self._pending[name]
        return self._windows[window_index], video

    def resolve_times(self, verdict: Verdict, names: Sequence[str]) -> Verdict:
        """Return `verdict` with times of day converted to seconds of the first of `names`."""
        if not (verdict.time_of_day and names):
            return verdict
        pending = self._pending.get(names[0])
        video = pending[1] if pending else self._store.videos.get_record(names[0])
        return resolve_time_of_day(verdict, video.metadata) if video else verdict

    def has_footage(self, verdict: Verdict, name: str) -> bool:
        """Return whether `verdict` overlaps the video `name` or another video of its recording."""
        if name not in self._pending:
            return bool(self._store.recordings.find_videos_around(name, verdict.start, verdict.end))
        lengths = {window.name: window.length.seconds for window in self._windows}
        return any(
            verdict.start < start + lengths[window_name] and start < verdict.end
            for window_name, start in self._iter_window_starts(name, 0, verdict)
        )

    def list_intervals(self, verdict: Verdict, names: Sequence[str]) -> list[Verdict]:
        """Return `verdict` in the time of each video that can have an event which overlaps it."""
        verdict = self.resolve_times(verdict, names)
        intervals: dict[str, Verdict] = {}
        for name in names:
            starts = {name: 0.0} | self._find_stored_neighbors(verdict, name)
            for neighbor, start in list(starts.items()):
                starts |= dict(self._iter_window_starts(neighbor, start, verdict))
            for neighbor, start in starts.items():
                intervals.setdefault(neighbor, shift_verdict(verdict, neighbor, start))
        return list(intervals.values())

    def _drop_other_footage(self, verdict: Verdict, names: list[str]) -> list[str]:
        """Return `names` without those that only have the same bytes as the verdict's video.

        A still scene or a looped clip gives equal bytes at other times and on other cameras.
        """
        if len(names) < 2 or names[0] != verdict.video:
            return names
        videos = self._store.overview.get_videos(names)
        metadata = {name: video.metadata for name, video in videos.items()} | {
            name: self._pending[name][1].metadata for name in names if name in self._pending
        }
        return [name for name in names if _may_be_copy(metadata.get(name), metadata.get(names[0]))]

    def _find_stored_neighbors(self, verdict: Verdict, name: str) -> dict[str, float]:
        """Return when each video starts that the verdict overlaps, or whose event it overlaps."""
        position = self._store.recordings.get_position(name)
        if position is None:
            return {}
        origin = position.offset.seconds
        starts = self._store.recordings.find_videos_around(name, verdict.start, verdict.end)
        return starts | {
            other: offset_seconds - origin
            for other, offset_seconds in self._store.events.find_videos_with_events_reaching(
                position.recording, origin + verdict.start
            ).items()
        }

    def _iter_window_starts(
        self, name: str, start_seconds: float, verdict: Verdict
    ) -> Iterator[tuple[str, float]]:
        """Yield the pending window of the video `name`, and the later ones that `verdict` reaches.

        Each comes with its start in the verdict's time, in which `name` is at `start_seconds`.
        """
        if name not in self._pending:
            return
        first_index, _ = self._pending[name]
        start_seconds -= self._windows[first_index].offsets[name].seconds
        previous = None
        for window in self._windows[first_index:]:
            if previous and not (
                start_seconds < verdict.end
                and is_continuation(previous.videos[-1].metadata, window.videos[0].metadata)
            ):
                return
            yield window.name, start_seconds
            start_seconds += window.length.seconds
            previous = window


def _may_be_copy(metadata: VideoMetadata | None, original: VideoMetadata | None) -> bool:
    """Return False if both start times are known, and they or the cameras differ."""
    if not (metadata and original and metadata.start_time and original.start_time):
        return True
    is_same_time = to_timestamp(metadata.start_time) == to_timestamp(original.start_time)
    return is_same_time and metadata.camera == original.camera


def shift_verdict(verdict: Verdict, video: str, start_seconds: float) -> Verdict:
    """Return `verdict` in the time of `video`, which starts at `start_seconds` of its own."""
    return replace(
        verdict,
        video=video,
        start=verdict.start - start_seconds,
        end=verdict.end - start_seconds,
        time_of_day=None,
    )

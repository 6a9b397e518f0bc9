"""Recording each camera's `ActivityLog` in a scan or watch, for `Footage.activity_log`.

A scorer sees only seconds of context, and a watch's baseline only a sample. The log covers weeks.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vadflow.events.scored_video import EncodedVideo
from vadflow.methods.interface import Footage
from vadflow.pipeline.context import ScoringContext
from vadflow.pipeline.scoring import RecordingChunk, slice_with_context
from vadflow.store.activity_logs import ActivityLogRepository, StoredLog
from vadflow.tracking.activity_log import ActivityLog
lazy from vadflow.methods.recommended.one_class.schedule.sightings import build_activity_log

type LogKey = tuple[str, bool]  # A camera, and whether its videos have a clock.


class ActivityRecorder:
    """Adds videos to their cameras' logs. Its changes are in memory until `save_logs`."""

    def __init__(self, context: ScoringContext) -> None:
        self._context = context
        self._unsaved_logs: dict[LogKey, StoredLog] = {}

    def record_chunks(self, chunks: Sequence[RecordingChunk]) -> list[RecordingChunk]:
        """Build a scan's logs, and return `chunks` with them. Undated videos are in list order."""
        if not self._context.uses_activity_logs:
            return list(chunks)
        dated_logs, undated_logs = defaultdict(list), {}
        for chunk in chunks:
            video, log = chunk.videos[0], build_activity_log(chunk.load_padded_input(self._context))
            key = _get_log_key(video)
            if video.metadata.start_time:
                dated_logs[key].append(log)
                continue
            previous = self._unsaved_logs[key].log if key in self._unsaved_logs else ActivityLog()
            undated_logs[video.name] = previous.append_undated(log)
            self._unsaved_logs[key] = StoredLog(undated_logs[video.name], video.index.content_hash)
        for key, logs in dated_logs.items():
            self._unsaved_logs[key] = StoredLog(ActivityLog.merge_logs(logs), "")

        def get_log(video: EncodedVideo) -> ActivityLog:
            return undated_logs.get(video.name) or self._unsaved_logs[_get_log_key(video)].log

        return [replace(chunk, activity_log=get_log(chunk.videos[0])) for chunk in chunks]

    def record_range(
        self,
        repository: ActivityLogRepository,
        video: EncodedVideo,
        footage: Footage,
        snippet_range: tuple[int, int],
    ) -> Footage:
        """Add a watch's new snippets, which start in `video`. Return `footage` with the log."""
        if not self._context.uses_activity_logs:
            return footage
        key = _get_log_key(video)
        previous, latest_hash = repository.get_log(*key)
        # A sighting can be confirmed by the snippets that follow it.
        padded = slice_with_context(footage, *snippet_range, self._context.context_snippet_count)
        is_latest_video = video.has_previous_version and latest_hash in video.content_hashes
        if video.metadata.start_time or is_latest_video:
            log = ActivityLog.merge_logs([previous, build_activity_log(padded)])
        elif video.has_previous_version:  # It is in the log already, at an unknown position.
            return footage
        else:
            log = previous.append_undated(build_activity_log(padded))
        self._unsaved_logs[key] = StoredLog(log, video.index.content_hash)
        return replace(footage, activity_log=log)

    def save_logs(self, repository: ActivityLogRepository) -> None:
        """Call it in the transaction that stores the recorded videos."""
        for key, stored in self._unsaved_logs.items():
            repository.set_log(*key, stored)
        self.discard_unsaved_logs()

    def discard_unsaved_logs(self) -> None:
        self._unsaved_logs.clear()


def _get_log_key(video: EncodedVideo) -> LogKey:
    return video.metadata.camera, bool(video.metadata.start_time)

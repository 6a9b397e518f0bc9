"""The health of an output directory, for `vadflow status`, the app and the digest."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from vadflow.events.media import EventMedia
from vadflow.operations.camera_status import CameraStatus, format_age, load_camera_statuses
from vadflow.operations.disk import DiskSpace, format_size, measure_disk_space
from vadflow.operations.liveness import WatchRuns, probe_watch
from vadflow.operations.policy import SECONDS_PER_DAY
from vadflow.operations.retention import format_shortage
from vadflow.store.event_store import EventStore
from vadflow.store.file_states import FileStatus
from vadflow.store.metadata import MetadataKey
from vadflow.store.retention import RetentionState
from vadflow.streams.segments import SEGMENTS_DIRECTORY

type RunMode = Literal["scan", "watch", "once"]

# A first start downloads the models, and one long file can take minutes to score.
MAX_POLL_AGE_SECONDS = 900
MAX_DELIVERY_SECONDS = 300
MAX_LIVE_BACKLOG_SECONDS = 120
MAX_DIRECTORY_BACKLOG_SECONDS = 1800
# A scheduled `--once` run is overdue after this multiple of its longest interval, plus the margin.
MAX_RUN_INTERVAL_RATIO = 2
RUN_INTERVAL_MARGIN_SECONDS = 600
MIN_RUN_INTERVAL_COUNT = 2  # With fewer, the schedule is unknown and counts as daily.
# Retention frees space only after the reserve is used, so a problem starts well below it.
MIN_RESERVE_FRACTION = 0.5
DROP_REPORT_SECONDS = SECONDS_PER_DAY
SHORTAGE_REPORT_SECONDS = 3600
MAX_LISTED_FILES = 3


@dataclass(frozen=True)
class HealthReport:
    """The field names are the keys of `vadflow status --json`. Times are POSIX times.

    Attributes:
        problems: Complete sentences, including those of each camera. Empty if all is well.
        mode: What last wrote the history: a scan, a continuous watch, or `watch --once`.
        backlog_count: How many files wait to be scored, including those of no known camera.
        unreadable_count: How many files and directories could not be read.
        undelivered_count: How many messages and `--on-event` calls have not succeeded yet,
            for the targets of the latest watch.
        free_bytes: The free space on the fuller of the history's and the segments' disks.
        keep_days: The retention policy of the latest watch, as is `max_disk_bytes`.
    """

    problems: list[str]
    mode: RunMode
    is_running: bool
    last_poll_time: float | None
    cameras: list[CameraStatus]
    backlog_count: int
    unreadable_count: int
    undelivered_count: int
    segment_bytes: int
    free_bytes: int
    keep_days: float | None
    max_disk_bytes: int | None

    @property
    def is_healthy(self) -> bool:
        return not self.problems


def build_health_report(
    store: EventStore, now: float, *, check_deliveries: bool = True
) -> HealthReport:
    """Return the health at the POSIX time `now`. It writes nothing, and lists no directory.

    Without `check_deliveries`, undelivered notifications are counted but are no problem.
    """
    runs = probe_watch(store.output_directory)
    disks = _measure_disks(store.output_directory)
    with store.begin_read():
        poll_time = store.streams.get_last_poll_time()
        mode = _get_mode(store, runs, poll_time)
        cameras, backlog = load_camera_statuses(store, now, runs.is_running)
        state = store.retention.get_state()
        unreadable_count, file_problems = _check_files(store)
        undelivered_count, delivery_problems = _check_deliveries(store, runs, now)
        segment_bytes = sum(store.retention.get_segment_bytes().values())
    problems = _check_watch(mode, runs, poll_time, now)
    problems += [f"{camera.name}: {camera.problem}." for camera in cameras if camera.problem]
    if runs.is_running and backlog.oldest_time is not None:
        is_live = any(camera.is_live for camera in cameras)
        problems += _check_backlog(backlog.file_count, now - backlog.oldest_time, is_live)
    problems += file_problems
    if check_deliveries:
        problems += delivery_problems
    problems += [*_check_retention(state, now), *_check_disks(disks)]
    return HealthReport(
        problems=problems,
        mode=mode,
        is_running=runs.is_running,
        last_poll_time=poll_time,
        cameras=cameras,
        backlog_count=backlog.file_count,
        unreadable_count=unreadable_count,
        undelivered_count=undelivered_count,
        segment_bytes=segment_bytes,
        free_bytes=min(disk.free_bytes for disk in disks.values()),
        keep_days=state.keep_days,
        max_disk_bytes=state.max_disk_bytes,
    )


def _get_mode(store: EventStore, runs: WatchRuns, poll_time: float | None) -> RunMode:
    if not (
        runs.is_running or poll_time or store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY)
    ):
        return "scan"
    return "once" if runs.once else "watch"


def _check_watch(mode: RunMode, runs: WatchRuns, poll_time: float | None, now: float) -> list[str]:
    if mode == "scan":
        return []
    if runs.is_running:
        age = now - max([poll_time or 0, *runs.start_times[-1:]])
        if not runs.start_times or age <= MAX_POLL_AGE_SECONDS:
            return []
        return [f"The watch is running, but has not polled for {format_age(age)}. See its log."]
    if mode == "watch":
        return ["No watch is running. Start `vadflow watch`, or its service."]
    # A run that fails before its poll does not count.
    age = now - (poll_time or runs.start_times[0])
    intervals = [later - earlier for earlier, later in pairwise(runs.start_times)]
    if len(intervals) < MIN_RUN_INTERVAL_COUNT:
        intervals.append(SECONDS_PER_DAY)
    if age <= MAX_RUN_INTERVAL_RATIO * max(intervals) + RUN_INTERVAL_MARGIN_SECONDS:
        return []
    return [f"`vadflow watch --once` has not polled for {format_age(age)}. Check its cron job."]


def _check_backlog(file_count: int, age: float, is_live: bool) -> list[str]:
    if age <= (MAX_LIVE_BACKLOG_SECONDS if is_live else MAX_DIRECTORY_BACKLOG_SECONDS):
        return []
    return [f"Scoring is {format_age(age)} behind, with {file_count:,} file(s) waiting."]


def _check_files(store: EventStore) -> tuple[int, list[str]]:
    """A watch's corrupt file is counted, but is no problem, because no action would clear it."""
    reasons = store.metadata.get_value(MetadataKey.UNREADABLE, {})
    files = store.file_states.get_unreadable_files()
    count = len(reasons | files)
    corrupt_signatures = {
        file.stat_signature
        for file in store.file_states.list_failed_files()
        if file.status == FileStatus.CORRUPT
    }
    reasons |= {
        name: file.reason
        for name, file in files.items()
        if file.stat_signature not in corrupt_signatures
    }
    problems = [f"Not scanned: {name}: {reason.rstrip('.?')}." for name, reason in reasons.items()]
    if len(problems) > MAX_LISTED_FILES:
        omitted_count = len(problems) - MAX_LISTED_FILES
        problems[MAX_LISTED_FILES:] = [f"{omitted_count:,} more file(s) could not be scanned."]
    return count, problems


def _check_deliveries(store: EventStore, runs: WatchRuns, now: float) -> tuple[int, list[str]]:
    """While a watch runs, a notification is a problem only once it is overdue."""
    targets = store.notifications.get_enabled_targets()
    event_ids = store.retention.list_pending_event_ids(targets)
    count, times = len(event_ids), [now]
    if targets.has_urls:
        count += store.notifications.count_messages()
        times.append(store.retention.get_oldest_message_time() or now)
    times += [_get_snapshot_time(store.output_directory, event_id) for event_id in event_ids[:1]]
    if not count or (runs.is_running and now - min(times) <= MAX_DELIVERY_SECONDS):
        return count, []
    return count, [f"{count:,} notification(s) are undelivered. The watch's log says why."]


def _get_snapshot_time(output_directory: Path, event_id: str) -> float:
    """Return about when an event was found, which the history does not record, or else 0."""
    media = EventMedia.from_event_id(output_directory, event_id, (0, 0))
    try:
        return media.snapshot_path.stat().st_mtime
    except OSError:
        return 0


def _check_retention(state: RetentionState, now: float) -> list[str]:
    problems = [state.error] if state.error else []
    if state.drop_time is not None and abs(now - state.drop_time) < DROP_REPORT_SECONDS:
        problems.append(
            f"{state.dropped_count:,} segment(s) were deleted before they were scored, the last "
            f"{format_age(now - state.drop_time)} ago. Raise --max-disk, or free disk space."
        )
    if state.shortage_time is not None and abs(now - state.shortage_time) < SHORTAGE_REPORT_SECONDS:
        problems.append(format_shortage(state.shortage_age_seconds))
    return problems


def _measure_disks(output_directory: Path) -> dict[Path, DiskSpace]:
    """Return the space for the history, and for the segments if they are on another disk."""
    directories = [output_directory / SEGMENTS_DIRECTORY, output_directory]
    by_device = {path.stat().st_dev: path for path in directories if path.is_dir()}
    return {path: measure_disk_space(path) for path in by_device.values()}


def _check_disks(disks: dict[Path, DiskSpace]) -> list[str]:
    return [
        f"Only {format_size(disk.free_bytes)} is free on the disk of {path}. Free some space."
        for path, disk in disks.items()
        if disk.free_bytes < MIN_RESERVE_FRACTION * disk.reserved_bytes
    ]

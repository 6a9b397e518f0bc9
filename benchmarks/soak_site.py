"""One simulated installation: a recorder, its watch, and the file systems that they use.

It mounts file systems, so it must run in a private mount namespace.
"""

import random
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.soak_recorder import CAMERAS, FILE_SECONDS, PERIOD_SECONDS, START_TIME, Recorder
from benchmarks.soak_watch import PollReport, WatchProcess, WatchSettings
from vadflow.store.event_store import EventStore

TMPFS_BYTES = 2**40  # Only a limit. Memory is allocated as files are written.
EVENT_SECONDS_RANGE = 6, 14
MAX_EVENT_DELAY_SECONDS = 4
DELIVERY_TIMEOUT_SECONDS = 120
WAIT_INTERVAL_SECONDS = 0.02


class Site:
    """The recorder writes to a tmpfs, which the watch reads through a bind mount.

    The cache has its own tmpfs, and so has the history until `move_history_to_disk`.

    Attributes:
        fault_counts: How often each fault has occurred, by description.
        call_counts_at_kills: The number of hook calls that had been logged at each kill.
        outage_count: How often the mount was missing for long enough to be reported.
    """

    def __init__(self, directory: Path, model: str, seed: int) -> None:
        self.directory, self.random = directory, random.Random(seed)
        self.recorder = Recorder(directory / "recorder")
        self.cache_mount = directory / "cache"
        self.settings = WatchSettings(
            model,
            source_directory=directory / "recordings",
            output_directory=directory / "out",
            cache_directory=self.cache_mount / "vadflow",
            calls_path=directory / "calls.jsonl",
            log_path=directory / "watch.log",
        )
        self.store = EventStore(self.settings.output_directory)
        self.fault_counts: Counter[str] = Counter()
        self.call_counts_at_kills: list[int] = []
        self.outage_count = 0
        self.is_history_on_tmpfs = True
        self._watch: WatchProcess | None = None
        for path in self.recorder.directory, self.cache_mount, self.settings.output_directory:
            path.mkdir(parents=True)
            _run_command(
                "mount", "-t", "tmpfs", "-o", f"size={TMPFS_BYTES},nr_inodes=0", "soak", path
            )
        self.settings.source_directory.mkdir()
        self.settings.calls_path.touch()
        self.mount_recordings()

    @property
    def timestamp(self) -> float:
        return START_TIME.timestamp() + self.recorder.seconds

    def get_or_start_watch(self) -> WatchProcess:
        self._watch = self._watch or WatchProcess(self.settings)
        return self._watch

    def poll(self, may_fail: bool = False) -> PollReport:
        watch = self.get_or_start_watch()
        watch.start_poll(self.timestamp)
        report = watch.finish_poll()
        if report.error and not may_fail:
            raise SystemExit(f"A poll failed without an injected fault: {report.error}")
        return report

    def kill_watch(self) -> bool:
        """Return whether the kill interrupted a poll."""
        was_polling = self.get_or_start_watch().kill()
        self._watch = None
        time.sleep(WAIT_INTERVAL_SECONDS)  # A hook that had just started may still log its call.
        self.call_counts_at_kills.append(self.count_hook_calls())
        return was_polling

    def stop_watch(self) -> None:
        """Stop the watch, once it has delivered its events."""
        if self._watch is None:
            return
        deadline = time.monotonic() + DELIVERY_TIMEOUT_SECONDS
        while self.store.events.get_pending_events() and time.monotonic() < deadline:
            time.sleep(10 * WAIT_INTERVAL_SECONDS)
        self._watch.wait_for_exit()
        self._watch = None

    def count_hook_calls(self) -> int:
        return self.settings.calls_path.read_bytes().count(b"\n")

    def record_with_events(self) -> None:
        """Record one file per camera. The cameras take turns to have one event per period."""
        for index, camera in enumerate(CAMERAS):
            turn_seconds = index * PERIOD_SECONDS / len(CAMERAS)
            delay_seconds = (turn_seconds - self.recorder.seconds) % PERIOD_SECONDS
            if delay_seconds < FILE_SECONDS:
                delay_seconds += self.random.uniform(0, MAX_EVENT_DELAY_SECONDS)
                duration = self.random.uniform(*EVENT_SECONDS_RANGE)
                self.recorder.plant_event(camera, delay_seconds, duration)
        self.recorder.record_files()

    def mount_recordings(self) -> None:
        _run_command("mount", "--bind", self.recorder.directory, self.settings.source_directory)

    def unmount_recordings(self) -> None:
        _run_command("umount", "--lazy", self.settings.source_directory)

    def move_history_to_disk(self) -> None:
        self.stop_watch()
        directory = self.settings.output_directory
        copy = shutil.copytree(directory, self.directory / "out-copy")
        _run_command("umount", directory)
        copy.replace(directory)
        self.is_history_on_tmpfs = False


def set_free_bytes(mount_point: Path, free_bytes: int) -> None:
    """Resize a tmpfs, so that writing more than `free_bytes` to it fails with ENOSPC."""
    size_bytes = shutil.disk_usage(mount_point).used + free_bytes
    _run_command("mount", "-o", f"remount,size={size_bytes}", mount_point)


def _run_command(*arguments: object) -> None:
    subprocess.run(list(map(str, arguments)), check=True)

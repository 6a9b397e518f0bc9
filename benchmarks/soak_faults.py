"""The faults of the soak benchmark. The cameras record, and have events, throughout each."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import time_call
from benchmarks.soak_recorder import FILE_SECONDS
from benchmarks.soak_site import TMPFS_BYTES, WAIT_INTERVAL_SECONDS, Site, set_free_bytes
from vadflow.pipeline.watch_loop import LOST_SOURCE_SECONDS

# A disk first fills up in the middle of a poll's writes, and then has no space at all.
MAX_FREE_BYTES = 1_000_000


def inject_faults(site: Site, kill_count: int) -> None:
    """Inject each kind of fault. The history's disk fills up only while it is a tmpfs."""
    site.poll()
    site.record_with_events()
    poll_seconds, _ = time_call(site.poll)
    _delete_cache(site, poll_seconds)
    _unmount_recordings(site, poll_seconds)
    _fill_disk(site, site.cache_mount, "cache")
    if site.is_history_on_tmpfs:
        _fill_disk(site, site.settings.output_directory, "history")
    _kill_during_hook_call(site)
    for _ in range(kill_count):
        _kill_at_random_time(site, poll_seconds)


def _record_and_poll(site: Site) -> None:
    site.record_with_events()
    site.poll()


def _start_poll_and_wait_randomly(site: Site, max_seconds: float) -> None:
    site.record_with_events()
    site.get_or_start_watch().start_poll(site.timestamp)
    time.sleep(site.random.uniform(0, max_seconds))


def _run_during_poll(site: Site, poll_seconds: float, inject_fault: Callable[[], None]) -> None:
    _start_poll_and_wait_randomly(site, poll_seconds)
    inject_fault()
    site.get_or_start_watch().finish_poll()


def _kill_at_random_time(site: Site, poll_seconds: float) -> None:
    _start_poll_and_wait_randomly(site, poll_seconds)
    was_polling = site.kill_watch()
    site.fault_counts["kills during a poll" if was_polling else "kills between polls"] += 1
    site.poll()


def _kill_during_hook_call(site: Site) -> None:
    watch, call_count = site.get_or_start_watch(), site.count_hook_calls()
    while site.count_hook_calls() == call_count:
        site.record_with_events()
        watch.start_poll(site.timestamp)
        while not watch.has_report() and site.count_hook_calls() == call_count:
            time.sleep(WAIT_INTERVAL_SECONDS)
        if watch.has_report():
            watch.finish_poll()
    site.kill_watch()
    site.fault_counts["kills during a hook call"] += 1
    site.poll()


def _delete_cache(site: Site, poll_seconds: float) -> None:
    cache_directory = site.settings.cache_directory
    _run_during_poll(site, poll_seconds, lambda: shutil.rmtree(cache_directory, ignore_errors=True))
    site.fault_counts["deleted caches"] += 1
    _record_and_poll(site)


def _unmount_recordings(site: Site, poll_seconds: float) -> None:
    _run_during_poll(site, poll_seconds, site.unmount_recordings)
    site.poll()
    for _ in range(LOST_SOURCE_SECONDS // FILE_SECONDS):
        _record_and_poll(site)
    site.mount_recordings()
    site.outage_count += 1
    site.fault_counts["lost mounts"] += 1
    site.poll()


def _fill_disk(site: Site, mount_point: Path, name: str) -> None:
    errors = []
    for free_bytes in site.random.randrange(MAX_FREE_BYTES), 0:
        set_free_bytes(mount_point, free_bytes)
        site.record_with_events()
        errors.append(site.poll(may_fail=True).error)
    if not any(errors):
        raise SystemExit(f"No poll failed while {mount_point} was full.")
    set_free_bytes(mount_point, TMPFS_BYTES)
    site.fault_counts[f"full {name} disks"] += 1
    site.poll()

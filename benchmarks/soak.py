"""Replay a month of four cameras in 10 s files through `watch`, with faults, and time it.

Usage: python -m benchmarks.soak [--days N] [--replayed-fraction F] [--kills N] [--seed N]

The video is synthetic, and the encoder is a tiny CLIP with random weights. The first and the last
minutes go through the real pipeline, and the time between them is cloned. The exit status is 1 if
an event is lost, duplicated or unexpected. It needs Linux, `unshare`, Chromium, and 0.25 GB of
temporary disk space per day.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import EMBEDDING_DIM, Workspace, print_result
from benchmarks.soak_checks import check_site
from benchmarks.soak_cloning import DAY_SECONDS, clone_until, record_templates
from benchmarks.soak_costs import (
    add_verdicts,
    measure_app_startup,
    measure_watch_costs,
    print_costs,
)
from benchmarks.soak_faults import inject_faults
from benchmarks.soak_recorder import FILE_SECONDS, PERIOD_SECONDS
from benchmarks.soak_site import Site
from tests.support import REPOSITORY_ROOT, TINY_CLIP_CONFIG, write_random_clip_model

LAST_REPLAY_SECONDS = 5 * PERIOD_SECONDS  # The end of the last day, for the costs and the faults.
REPLAY_BATCH_SECONDS = 10 * PERIOD_SECONDS
VERDICT_COUNT = 300
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]
# On a busy machine, the threads of these libraries spin, which would count as CPU time.
SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument(
        "--replayed-fraction",
        type=float,
        default=0,
        help="how much of the time between the faults to replay instead of cloning, from 0 to 1",
    )
    parser.add_argument(
        "--kills", type=int, default=4, help="at random times, on both the first and the last day"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", type=Path, help=argparse.SUPPRESS)  # In the namespace.
    return parser


def measure_soak(_: Workspace) -> None:
    """Run the soak with its default options."""
    if status := run_in_mount_namespace([]):
        raise SystemExit(status)


def run_in_mount_namespace(options: list[str]) -> int:
    """Run the soak where it may mount file systems, which vanish with it. Return its status."""
    with tempfile.TemporaryDirectory(prefix="vadflow-soak-") as directory:
        command = [sys.executable, "-m", "benchmarks.soak", "--directory", directory, *options]
        environment = os.environ | SINGLE_THREAD_ENVIRONMENT
        return subprocess.call([*UNSHARE_COMMAND, *command], cwd=REPOSITORY_ROOT, env=environment)


def run_soak(arguments: argparse.Namespace) -> list[str]:
    """Print the results, and return the discrepancies.

    Two sites are timed side by side: one at the end of its first day, one at the end of its last.
    """
    clip_config = TINY_CLIP_CONFIG | {"embed_dim": EMBEDDING_DIM}
    model = write_random_clip_model(arguments.directory / "clip", clip_config)
    site = Site(arguments.directory / "last-day", model, arguments.seed)
    reference_site = Site(arguments.directory / "first-day", model, arguments.seed)
    _log_stage("Replaying the first minutes, with faults")
    record_templates(site)
    inject_faults(site, arguments.kills)
    _log_stage(f"Advancing to day {arguments.days}")
    _advance_to_last_minutes(site, arguments.days, arguments.replayed_fraction)
    _log_stage("Advancing a second site to the end of day 1")
    record_templates(reference_site)
    _advance_to_last_minutes(reference_site, 1, 0)

    _log_stage("Timing both sites")
    sites = {"first day": reference_site, f"day {arguments.days}": site}
    costs = measure_watch_costs(sites)
    for title, timed_site in sites.items():
        costs[title] |= measure_app_startup(timed_site)
    _log_stage("Replaying the last minutes, with faults")
    inject_faults(site, arguments.kills)
    _record_quiet_video(site, arguments.days * DAY_SECONDS)
    site.stop_watch()
    problems = check_site(site)

    _log_stage("Timing with verdicts")
    title = f"day {arguments.days} with {add_verdicts(site, VERDICT_COUNT)} verdicts"
    costs |= measure_watch_costs({title: site})
    costs[title] |= measure_app_startup(site)
    print_costs(costs)
    return problems


def _advance_to_last_minutes(site: Site, day_count: int, replayed_fraction: float) -> None:
    recorder, stop_seconds = site.recorder, day_count * DAY_SECONDS - LAST_REPLAY_SECONDS
    replay_stop_seconds = recorder.seconds + replayed_fraction * (stop_seconds - recorder.seconds)
    site.move_history_to_disk()
    while recorder.seconds < replay_stop_seconds - REPLAY_BATCH_SECONDS:
        site.record_with_events()
        recorder.record_files(REPLAY_BATCH_SECONDS - FILE_SECONDS)
        site.poll()
    last_event_end = max(event.end for event in recorder.planted_events)
    period_count = int(max(last_event_end + FILE_SECONDS, recorder.seconds - 1) // PERIOD_SECONDS)
    _record_quiet_video(site, (period_count + 1) * PERIOD_SECONDS)
    clone_until(site, max(stop_seconds, recorder.seconds))


def _record_quiet_video(site: Site, stop_seconds: int) -> None:
    """Record without new events until `stop_seconds`, and at least until every event has ended."""
    recorder = site.recorder
    while recorder.seconds < max(stop_seconds, *(event.end for event in recorder.planted_events)):
        recorder.record_files()
    site.poll()


def _log_stage(description: str) -> None:
    print(f"{time.strftime('%X')} {description}", file=sys.stderr)


def main() -> None:
    parser = create_parser()
    arguments = parser.parse_args()
    if arguments.days < 1 or arguments.kills < 0 or not 0 <= arguments.replayed_fraction <= 1:
        parser.error("Expected --days >= 1, --kills >= 0, and 0 <= --replayed-fraction <= 1.")
    if arguments.directory is None:
        sys.exit(run_in_mount_namespace(sys.argv[1:]))
    # The app and the checks must not use the developer's cache.
    os.environ["VADFLOW_CACHE"] = str(arguments.directory / "app-cache")
    print_result("The soak's input", "synthetic video, and a tiny CLIP with random weights")
    sys.exit("\n".join(run_soak(arguments)) or 0)


BENCHMARKS = [measure_soak]

if __name__ == "__main__":
    main()

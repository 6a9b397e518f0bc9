"""The CPU time of a watch and of the app, on histories of different ages."""

import os
from collections.abc import Mapping
from statistics import mean, median

import psutil

from benchmarks.common import measure_cpu_seconds, print_result
from benchmarks.reviewing import open_review_app
from benchmarks.soak_checks import STATUS_LABELS, read_event_rows
from benchmarks.soak_recorder import CAMERAS
from benchmarks.soak_site import Site
from benchmarks.soak_watch import WatchProcess
from vadflow.core.names import HISTORY_FILENAME, VERDICTS_FILENAME
from vadflow.feedback.verdicts import HASH_PREFIX_LENGTH, Verdict, add_verdict
from vadflow.pipeline.watch_loop import POLL_INTERVAL_SECONDS
from vadflow.store.records import VerdictDescriptor

POLL_COUNT = 5
SINGLE_RUN_COUNT = 3
IDLE_POLL_COUNT = 10
APP_START_COUNT = 3

NEW_FILE = "A new file in a running watch (CPU s)"
OUTPUT_REFRESH = "A refresh of the output files (CPU s)"
NEW_FILE_WITH_REFRESH = "A new file, if the outputs are refreshed after each poll (CPU s)"
SINGLE_RUN = "`watch --once` with one new file per camera (CPU s)"
IDLE_POLL = "Idle polls (% of a core)"
WATCH_MEMORY = "The watch's resident memory (MB)"
HISTORY_SIZE = f"{HISTORY_FILENAME} (MB)"

type Samples = dict[str, float]  # By the title of the measurement.


def measure_watch_costs(sites: Mapping[str, Site]) -> dict[str, Samples]:
    """Return each site's median costs. The sites take turns, so that they share any other load."""
    samples: dict[str, list[Samples]] = {title: [] for title in sites}
    for site in sites.values():
        _measure_poll(site)  # The first poll loads the model and the baselines.
    for measure, count in (
        (_measure_poll, POLL_COUNT),
        (_measure_idle_watch, 1),
        (_measure_single_run, SINGLE_RUN_COUNT),
    ):
        for _ in range(count):
            for title, site in sites.items():
                samples[title].append(measure(site))
    return {title: _compute_medians(items) for title, items in samples.items()}


def measure_app_startup(site: Site) -> Samples:
    samples = []
    for _ in range(APP_START_COUNT):
        with open_review_app(site.settings.output_directory) as startup:
            samples.append(
                {
                    "The app's first card: server (CPU s)": startup.server_cpu_seconds,
                    "The app's first card: browser (CPU s)": startup.browser_cpu_seconds,
                    "The app's first card (wall-clock s)": startup.seconds,
                }
            )
    return _compute_medians(samples)


def add_verdicts(site: Site, max_count: int) -> int:
    """Mark events as real and false in turn, and return how many.

    A clone has no cached features, so each verdict takes its descriptor from its event.
    """
    store = site.store
    rows = [row for row in read_event_rows(site) if row["label"] not in STATUS_LABELS]
    rows = site.random.sample(rows, min(max_count, len(rows)))
    descriptors = {}
    for index, row in enumerate(rows):
        candidates = store.events.get_video_candidates(row["video"])
        candidate = next(item for item in candidates if item.event.id == row["id"])
        event = candidate.event
        hash_prefix = store.videos.get_source(event.video).content_hashes[-1][:HASH_PREFIX_LENGTH]
        verdict = Verdict(event.video, event.start, event.end, index % 2 == 0, "", "", hash_prefix)
        add_verdict(store.output_directory / VERDICTS_FILENAME, verdict)
        margin = event.score - candidate.threshold
        descriptors[verdict.key] = VerdictDescriptor(candidate.query, margin, candidate.descriptor)
    store.feedback.update_descriptors(descriptors)
    return len(rows)


def print_costs(costs: Mapping[str, Samples]) -> None:
    """Print each measurement for each history. A ratio is to the first history."""
    reference_title, reference = next(iter(costs.items()))
    for name, reference_value in reference.items():
        cells = [f"{reference_title}: {reference_value:,.2f}"]
        cells += [
            f"{title}: {samples[name]:,.2f} ({samples[name] / reference_value:.2f}x)"
            for title, samples in costs.items()
            if title != reference_title and name in samples
        ]
        print_result(name, "; ".join(cells))
    print_result("Load average over the last 5 minutes", f"{os.getloadavg()[1]:.1f}")


def _measure_poll(site: Site) -> Samples:
    site.recorder.record_files()
    cpu_seconds, output_seconds = _time_poll(site)
    return {
        NEW_FILE: (cpu_seconds - output_seconds) / len(CAMERAS),
        OUTPUT_REFRESH: output_seconds,
        NEW_FILE_WITH_REFRESH: cpu_seconds / len(CAMERAS),
    }


def _measure_idle_watch(site: Site) -> Samples:
    cpu_seconds = mean(_time_poll(site)[0] for _ in range(IDLE_POLL_COUNT))
    return {
        IDLE_POLL: 100 * cpu_seconds / POLL_INTERVAL_SECONDS,
        WATCH_MEMORY: psutil.Process(site.get_or_start_watch().pid).memory_info().rss / 1e6,
        HISTORY_SIZE: (site.settings.output_directory / HISTORY_FILENAME).stat().st_size / 1e6,
    }


def _measure_single_run(site: Site) -> Samples:
    site.stop_watch()
    site.recorder.record_files()
    watch = WatchProcess(site.settings, once=True)
    watch.start_poll(site.timestamp)
    report = watch.finish_poll()
    cpu_seconds = measure_cpu_seconds(watch.pid)
    if watch.wait_for_exit():
        raise SystemExit(f"`watch --once` failed: {report.error} See {site.settings.log_path}.")
    return {SINGLE_RUN: cpu_seconds}


def _time_poll(site: Site) -> tuple[float, float]:
    """Return the CPU seconds of a poll, and the part of them that refreshed the output files."""
    pid = site.get_or_start_watch().pid
    start_seconds = measure_cpu_seconds(pid)
    report = site.poll()
    return measure_cpu_seconds(pid) - start_seconds, report.output_seconds


def _compute_medians(samples: list[Samples]) -> Samples:
    names = dict.fromkeys(name for item in samples for name in item)
    return {name: median(item[name] for item in samples if name in item) for name in names}

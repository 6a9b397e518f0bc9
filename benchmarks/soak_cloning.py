"""Fast-forwarding a site, by cloning the files and rows that the real pipeline produced.

A cloned file is a hard link, and its rows are its template's with another name, time and hash.
Each camera has one cloned event per hour, which counts as already notified.
"""

import hashlib
import os
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.soak_recorder import (
    CAMERAS,
    FILE_SECONDS,
    PERIOD_SECONDS,
    START_TIME,
    PlantedEvent,
    format_video_name,
)
from benchmarks.soak_site import Site
from vadflow.core.names import EVENT_MEDIA_DIRECTORY, HISTORY_FILENAME
from vadflow.events.ids import assign_default_id
from vadflow.storage.cache import (
    DEFAULT_CACHE_LIMIT_GB,
    EVICTABLE_DIRECTORY_PREFIXES,
    RESERVATION_FILENAME,
)
from vadflow.storage.files import get_stat_signature, parse_change_time
from vadflow.store.events import MAX_WATCH_NEAR_MISSES
from vadflow.video.wall_clock import format_wall_clock_time

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
# The starts of the two periods that are cloned. The second has an event in each camera.
QUIET_TEMPLATE_SECONDS = PERIOD_SECONDS
EVENT_TEMPLATE_SECONDS = 2 * PERIOD_SECONDS
EVENT_PERIOD_OFFSET_SECONDS = 1800  # In each hour.
# The last clones keep their templates' hashes, so that the next real files can load them.
CONTEXT_SECONDS = 2 * PERIOD_SECONDS
SQLITE_CACHE_KIB = 500_000


class _Template(NamedTuple):
    """The rows of a video that the real pipeline has stored."""

    number: int
    name: str
    stat_signature: str
    content_hash: str
    source: str
    metadata: str
    thresholds: str
    curves: str


class _Clone(NamedTuple):
    """A file that starts at `start`, and repeats the one that starts at `template_start`."""

    camera: str
    start: int
    template_start: int
    name: str


def record_templates(site: Site) -> None:
    """Replay a site's first periods, which `clone_until` repeats."""
    for index, camera in enumerate(CAMERAS):
        site.recorder.plant_event(camera, EVENT_TEMPLATE_SECONDS + 25 + index, 8 + 2 * index)
    site.recorder.record_files(EVENT_TEMPLATE_SECONDS + PERIOD_SECONDS)
    site.poll()


def clone_until(site: Site, stop_seconds: int) -> None:
    """Extend the recorder's tree, the history and the cache. The site must be between periods."""
    site.stop_watch()
    start_seconds = site.recorder.seconds
    _clone_videos(site, start_seconds, stop_seconds)
    with site.store.begin_write():
        _clone_events(site, start_seconds, stop_seconds)
        _clone_near_misses(site, start_seconds, stop_seconds)
        site.store.overview.update_stale_parts()
        site.store.metadata.increment_revision()
    file_count = (stop_seconds - start_seconds) // FILE_SECONDS * len(CAMERAS)
    _clone_cache_entries(site.settings.cache_directory, file_count)
    site.recorder.seconds = stop_seconds
    site.recorder.cloned_file_count += file_count


def _iter_clones(start_seconds: int, stop_seconds: int) -> Iterator[_Clone]:
    for start, camera in product(range(start_seconds, stop_seconds, FILE_SECONDS), CAMERAS):
        has_event = 0 <= start % HOUR_SECONDS - EVENT_PERIOD_OFFSET_SECONDS < PERIOD_SECONDS
        period_start = EVENT_TEMPLATE_SECONDS if has_event else QUIET_TEMPLATE_SECONDS
        template_start = period_start + start % PERIOD_SECONDS
        yield _Clone(camera, start, template_start, format_video_name(camera, start))


def _clone_videos(site: Site, start_seconds: int, stop_seconds: int) -> None:
    path = site.settings.output_directory / HISTORY_FILENAME
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
            f"PRAGMA cache_size = -{SQLITE_CACHE_KIB}"
        )
        for day_start in range(start_seconds, stop_seconds, DAY_SECONDS):
            clones = list(_iter_clones(day_start, min(day_start + DAY_SECONDS, stop_seconds)))
            signatures = _link_files(site.recorder.directory, clones)
            _insert_rows(connection, clones, signatures, stop_seconds - CONTEXT_SECONDS)
            connection.commit()
        connection.execute(
            "UPDATE baselines SET observed_seconds = ?1, fitted_seconds = ?1", [stop_seconds]
        )
        connection.commit()
        connection.execute("PRAGMA journal_mode = WAL")


def _link_files(directory: Path, clones: list[_Clone]) -> dict[str, str]:
    """Create the files, and return their stat signatures by name.

    A link changes its inode's ctime, so each group of links starts with a copy of its template.
    """
    groups = defaultdict(list)
    for clone in clones:
        groups[format_video_name(clone.camera, clone.template_start)].append(clone.name)
    for parent in {os.path.dirname(clone.name) for clone in clones}:
        (directory / parent).mkdir(parents=True, exist_ok=True)
    signatures = {}
    for template_name, names in groups.items():
        copy_path = shutil.copy(directory / template_name, directory / names[0])
        for name in names[1:]:
            os.link(copy_path, f"{directory}/{name}")
        signatures |= dict.fromkeys(names, get_stat_signature(copy_path))
    return signatures


def _insert_rows(
    connection: sqlite3.Connection,
    clones: list[_Clone],
    signatures: dict[str, str],
    context_start: int,
) -> None:
    keys = {(clone.camera, clone.template_start) for clone in clones}
    templates = {key: _read_template(connection, format_video_name(*key)) for key in keys}
    (last_number,) = connection.execute("SELECT max(number) FROM videos").fetchone()
    for number, clone in enumerate(clones, last_number + 1):
        template, signature = templates[clone.camera, clone.template_start], signatures[clone.name]
        content_hash = template.content_hash
        if clone.start < context_start:
            content_hash = hashlib.sha256(clone.name.encode()).hexdigest()
        source, metadata = (
            text.replace(template.name, clone.name)
            .replace(template.stat_signature, signature)
            .replace(template.content_hash, content_hash)
            for text in (template.source, template.metadata)
        )
        directory, _, filename = clone.name.rpartition("/")
        start_time = START_TIME + timedelta(seconds=clone.start)
        shift_seconds = clone.start - clone.template_start
        connection.execute(
            "INSERT INTO videos (number, name, camera, stat_signature, content_hash, source, stem) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (number, clone.name, clone.camera, signature, content_hash, source, filename[:-4]),
        )
        connection.execute(
            "INSERT INTO video_summaries VALUES (?, json_set(?, '$.start_time', ?), ?, ?)",
            (number, metadata, start_time.isoformat(), template.thresholds, template.curves),
        )
        connection.execute("INSERT INTO video_hashes VALUES (?, ?)", (number, content_hash))
        connection.execute(
            "INSERT INTO video_arrays SELECT ?, embedding_dim, tracks, search_embeddings "
            "FROM video_arrays WHERE video = ?",
            (number, template.number),
        )
        connection.execute(
            "INSERT INTO video_positions SELECT ?1, camera, start_timestamp + ?2, recording, "
            "offset_seconds + ?2, offset_frames + ?3 * length_frames, "
            "offset_snippets + ?3 * length_snippets, length_seconds, length_frames, "
            "length_snippets FROM video_positions WHERE video = ?4",
            (number, shift_seconds, shift_seconds // FILE_SECONDS, template.number),
        )
        connection.execute(
            "INSERT INTO watched_files VALUES (?, ?, ?, ?, 'scored', '', ?, 0, NULL)",
            (
                *(directory.encode(), filename.encode()),
                *(signature, parse_change_time(signature), start_time.timestamp()),
            ),
        )


def _read_template(connection: sqlite3.Connection, name: str) -> _Template:
    query = (
        f"SELECT {', '.join(_Template._fields)} FROM videos "
        "JOIN video_summaries ON video = number WHERE name = ?"
    )
    return _Template(*connection.execute(query, [name]).fetchone())


def _clone_events(site: Site, start_seconds: int, stop_seconds: int) -> None:
    template_events = site.recorder.planted_events[: len(CAMERAS)]
    for period_start in range(start_seconds, stop_seconds, PERIOD_SECONDS):
        if period_start % HOUR_SECONDS != EVENT_PERIOD_OFFSET_SECONDS:
            continue
        for clone in _iter_clones(period_start, period_start + PERIOD_SECONDS):
            _clone_candidates(site, clone, is_event=True)
        shift = period_start - EVENT_TEMPLATE_SECONDS
        site.recorder.planted_events += [
            PlantedEvent(event.camera, event.start + shift, event.end + shift, is_cloned=True)
            for event in template_events
        ]


def _clone_near_misses(site: Site, start_seconds: int, stop_seconds: int) -> None:
    """Fill the history's quota of near misses, as a few hours of a real watch do."""
    count = 0
    for clone in _iter_clones(start_seconds, stop_seconds - CONTEXT_SECONDS):
        count += _clone_candidates(site, clone, is_event=False)
        if count >= MAX_WATCH_NEAR_MISSES:
            return


def _clone_candidates(site: Site, clone: _Clone, is_event: bool) -> int:
    """Copy the template's events or near misses with their media, and return how many."""
    repository = site.store.events
    media_directory = site.settings.output_directory / EVENT_MEDIA_DIRECTORY
    template_name = format_video_name(clone.camera, clone.template_start)
    start_time = (START_TIME + timedelta(seconds=clone.start)).isoformat()
    copies = []
    for stored in repository.get_stored_candidates([template_name]):
        if stored.is_event != is_event:
            continue
        original = stored.candidate.event
        time = format_wall_clock_time(start_time, original.start)
        event = assign_default_id(replace(original, video=clone.name, time=time))
        copies.append(replace(stored, candidate=replace(stored.candidate, event=event)))
        for suffix in (".jpg", ".mp4") if stored.media_span else ():
            os.link(*(media_directory / f"{item.id}{suffix}" for item in (original, event)))
    repository.replace_candidates(copies, removed_ids=())
    return len(copies)


def _clone_cache_entries(cache_directory: Path, video_count: int) -> None:
    """Add one file per video to each cache directory, up to the cache's default size limit."""
    template_paths = {
        path.parent: path
        for prefix in EVICTABLE_DIRECTORY_PREFIXES
        for path in cache_directory.glob(f"{prefix}*/**/[!.]*")
        if path.is_file() and prefix != "media"
    }.values()
    video_bytes = sum(path.stat().st_size for path in template_paths)
    video_count = min(video_count, int(DEFAULT_CACHE_LIMIT_GB * 1e9 / video_bytes))
    for template_path in template_paths:
        copy_path = shutil.copy(template_path, template_path.with_name("clone"))
        os.utime(copy_path, (0, 0))  # The clones are evicted first.
        for index in range(video_count):
            os.link(copy_path, f"{copy_path}-{index}")
    (cache_directory / RESERVATION_FILENAME).unlink(missing_ok=True)

"""`vadflow export`: clips of events, a page that plays them, and a table that describes them."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from vadflow.core.errors import VadflowError, format_truncated_list, logger
from vadflow.core.events import OBJECT_SEPARATOR
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.review.clip_sources import ClipOrigin, ClipSource, ClipSourceFinder
from vadflow.review.export_selection import ExportItem, select_export_items
from vadflow.storage.cache import hold_cache_lease
from vadflow.storage.csv import write_csv
from vadflow.storage.files import StrPath, hash_file, to_absolute_paths, write_text_atomically
from vadflow.storage.staging import stage_directory_or_zip
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import CLIP_PADDING_SECONDS
from vadflow.video.clips import write_clips
from vadflow.video.wall_clock import format_wall_clock_time

TABLE_FILENAME = "clips.csv"
PAGE_FILENAME = "index.html"
TEMPLATE_PATH = Path(__file__).with_name("export.html")
COLUMNS = (
    "clip id camera time start end verdict label note clip_time clip_start clip_end "
    "source source_sha256 clip_sha256 remark source_checksums objects"
).split()
MAX_CAMERA_NAME_LENGTH = 40
MIN_REPORTED_GAP_SECONDS = 0.5
ORIGIN_REMARKS = {
    ClipOrigin.EVIDENCE: (
        "The source is gone, so this is the clip that was saved when it was marked real. The "
        "source's hash is from that time."
    ),
    ClipOrigin.PREVIEW: (
        "The source is gone, so this is the smaller clip that was kept of it. The source's hash "
        "is from when it was scanned."
    ),
}

type TableRow = dict[str, Any]


@hold_cache_lease()
def export(folder: StrPath, to: StrPath, events: Sequence[str] = ()) -> Path:
    """Export events from the output directory `folder` to a new directory or .zip file, `to`.

    `events` lists event ids. By default, everything that is marked real is exported.
    """
    output_directory, destination = to_absolute_paths([folder, to])
    store = EventStore(output_directory)
    evidence = store.evidence.list_evidence()
    event_ids = [events] if isinstance(events, str) else events
    items = select_export_items(store, evidence, event_ids)
    with stage_directory_or_zip(destination) as staging_directory:
        rows = _write_clips_and_build_rows(
            ClipSourceFinder(store, evidence), items, staging_directory
        )
        if not any(row.get("clip") for row in rows):
            videos = format_truncated_list(list(dict.fromkeys(item.video for item in items)))
            raise VadflowError(
                f"No clip could be cut from {videos}. Check that the videos are where they were "
                f"scanned, and the names and times in {output_directory / VERDICTS_FILENAME}."
            )
        write_csv(staging_directory / TABLE_FILENAME, COLUMNS, rows)
        template = jinja2.Template(TEMPLATE_PATH.read_text(encoding="utf-8"), autoescape=True)
        html = template.render(rows=rows, table_filename=TABLE_FILENAME)
        write_text_atomically(staging_directory / PAGE_FILENAME, html)
    return destination


def _write_clips_and_build_rows(
    finder: ClipSourceFinder, items: list[ExportItem], directory: Path
) -> list[TableRow]:
    """Write each item's clip to `directory`, and return one table row per item."""
    paths = [directory / _format_clip_name(number, item) for number, item in enumerate(items, 1)]
    sources = {
        path: finder.find_clip_source(
            item.video, item.metadata.content_hash, item.start, item.end, CLIP_PADDING_SECONDS
        )
        for path, item in zip(paths, items, strict=True)
        if item.metadata
    }
    errors = _copy_or_encode_clips({path: source for path, source in sources.items() if source})
    hash_source_file = cache(hash_file)
    rows = []
    for path, item in zip(paths, items, strict=True):
        row, source = _build_item_columns(item), sources.get(path)
        if source and path not in errors:
            row |= _build_clip_columns(item, source, path, hash_source_file)
        else:
            path.unlink(missing_ok=True)
            reason = errors.get(path, "the footage of this span is not there")
            row["remark"] = f"There is no clip, because {reason}."
            logger.warning("%s at %g s has no clip, because %s.", item.video, item.start, reason)
        rows.append(row)
    return rows


def _copy_or_encode_clips(sources: Mapping[Path, ClipSource]) -> dict[Path, str]:
    """Write each source's frames to its path, and return the error of each path that failed."""
    requests = []
    for path, source in sources.items():
        if source.origin is ClipOrigin.EVIDENCE and source.frame_range.is_whole_file:
            shutil.copyfile(source.frame_range.index.path, path)  # Encoding it would lose quality.
        else:
            requests.append((source.frame_range, path))
    return write_clips(requests)


def _format_clip_name(number: int, item: ExportItem) -> str:
    """Return a name of ASCII letters, digits and hyphens, which needs no escaping anywhere."""
    camera = item.metadata.camera[:MAX_CAMERA_NAME_LENGTH] if item.metadata else ""
    local_time = item.wall_clock_time[: len("YYYY-MM-DDThh:mm:ss")].replace("T", " ")
    return "-".join(re.findall(r"[A-Za-z0-9]+", f"{number:03} {camera} {local_time}")) + ".mp4"


def _build_item_columns(item: ExportItem) -> TableRow:
    row: TableRow = {
        "source": item.video,
        "time": item.wall_clock_time,
        "start": round(item.start, 3),
        "end": round(item.end, 3),
    }
    if item.metadata:
        row |= {"camera": item.metadata.camera, "source_sha256": item.metadata.content_hash}
    if item.event:
        row |= {"id": item.event.id, "label": item.event.label}
        row["objects"] = OBJECT_SEPARATOR.join(item.event.objects)
    if item.verdict:
        row["verdict"] = "real" if item.verdict.is_true_positive else "false"
        row["note"] = item.verdict.note
        row["label"] = item.verdict.label or row.get("label", "")
    return row


def _build_clip_columns(
    item: ExportItem, source: ClipSource, path: Path, hash_source_file: Callable[[Path], str]
) -> TableRow:
    start_time = item.metadata.start_time if item.metadata else ""
    row = {
        "clip": path.name,
        "clip_time": format_wall_clock_time(start_time, source.start),
        "clip_start": round(source.start, 3),
        "clip_end": round(source.end, 3),
        "clip_sha256": hash_file(path),
        "remark": " ".join(_list_clip_warnings(item, source)),
    }
    hashes = _find_source_hashes(source, hash_source_file)
    if item.video in hashes:
        row["source_sha256"] = hashes[item.video]
    # This is the format of sha256sum, which can therefore check it.
    row["source_checksums"] = "\n".join(f"{value}  {name}" for name, value in hashes.items())
    return row


def _find_source_hashes(
    source: ClipSource, hash_source_file: Callable[[Path], str]
) -> dict[str, str]:
    """Return the SHA-256 of each source by name. A file that has grown is hashed again."""
    hashes = {summary.name: summary.content_hash for summary in source.sources}
    for name, index in source.source_indexes.items():
        if index.path.is_file() and index.path.stat().st_size != index.hashed_size:
            hashes[name] = hash_source_file(index.path)
    return hashes


def _list_clip_warnings(item: ExportItem, source: ClipSource) -> list[str]:
    warnings = [ORIGIN_REMARKS[source.origin]] if source.origin in ORIGIN_REMARKS else []
    if max(source.start - item.start, item.end - source.end) > MIN_REPORTED_GAP_SECONDS:
        warnings.append("It shows only a part of the event.")
    gap_seconds = source.end - source.start - source.frame_range.relative_frame_times[-1]
    if gap_seconds > MIN_REPORTED_GAP_SECONDS:
        warnings.append(
            f"The source has no footage for {gap_seconds:.0f} s in this span, which the clip skips."
        )
    if any(summary.is_partial for summary in source.sources):
        warnings.append("The source is damaged, so some frames may be missing.")
    for fps in {summary.assumed_fps for summary in source.sources} - {None}:
        warnings.append(f"The source states no frame rate, so {fps} fps was assumed.")
    if any(summary.is_image_directory for summary in source.sources):
        warnings.append(
            "The source is a directory of images, and its hash is of their bytes, joined in order."
        )
    return warnings

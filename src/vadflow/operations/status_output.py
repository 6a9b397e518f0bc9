"""The output of `vadflow status`: the health report and the sizes of files, as text or JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.core.names import HISTORY_FILENAME
from vadflow.operations.camera_status import CameraStatus, format_age
from vadflow.operations.disk import format_size
from vadflow.operations.event_media import measure_event_media
from vadflow.operations.health import HealthReport, build_health_report
from vadflow.operations.liveness import probe_watch
from vadflow.storage.files import get_stat_signature, parse_file_size
from vadflow.store.event_store import EventStore
from vadflow.store.evidence import EVIDENCE_DIRECTORY

TABLE_HEADER = "Camera", "State", "Last footage", "Backlog", "Segments", "Event media"


@dataclass(frozen=True)
class Status:
    """A health report at the POSIX `time`, with the sizes that need a directory listing.

    `media_bytes` is by camera. Its key "" has the files of events that are no longer stored.
    """

    time: float
    health: HealthReport
    media_bytes: Counter[str]
    evidence_bytes: int
    history_bytes: int


def load_status(output_directory: Path, now: float) -> Status:
    """Raise `VadflowError` if no scan or watch has written to `output_directory`."""
    history_path = output_directory / HISTORY_FILENAME
    if not output_directory.is_dir():
        raise VadflowError(
            f"{output_directory} is not a directory. Give the --out directory of a scan or a watch."
        )
    if not (history_path.exists() or probe_watch(output_directory).is_running):
        raise VadflowError(
            f"{output_directory} has no readable {HISTORY_FILENAME}. "
            "Give the --out directory of a scan or a watch."
        )
    store = EventStore(output_directory, read_only=True)
    health = build_health_report(store, now)
    media = measure_event_media(output_directory)
    cameras = store.retention.get_event_cameras(media)
    media_bytes: Counter[str] = Counter()
    for event_id, size_bytes in media.items():
        media_bytes[cameras.get(event_id, "")] += size_bytes
    return Status(
        now,
        health,
        media_bytes,
        evidence_bytes=_sum_sizes((output_directory / EVIDENCE_DIRECTORY).glob("*")),
        history_bytes=_sum_sizes(output_directory.glob(f"{HISTORY_FILENAME}*")),
    )


def format_status_json(status: Status) -> str:
    values = {"is_healthy": status.health.is_healthy, **asdict(status.health)}
    for camera in values["cameras"]:
        camera["media_bytes"] = status.media_bytes[camera["name"]]
    values["media_bytes"] = status.media_bytes.total() + status.evidence_bytes
    values["history_bytes"] = status.history_bytes
    return json.dumps(values, indent=2)


def format_status_text(status: Status) -> str:
    health = status.health
    rows = [_format_camera_row(camera, status) for camera in health.cameras]
    table = _align_columns([TABLE_HEADER, *rows]) if rows else ["No camera has any footage yet."]
    summary = _align_columns(
        [
            ("Watch:", _describe_watch(health, status.time)),
            ("Files:", f"{health.backlog_count:,} waiting, {health.unreadable_count:,} unreadable"),
            ("Notifications:", f"{health.undelivered_count:,} undelivered"),
            ("Disk:", _describe_disk(status)),
            ("Retention:", _describe_policy(health)),
        ]
    )
    verdict = ["Unhealthy:" if health.problems else "Healthy."]
    verdict += [f"  - {problem}" for problem in health.problems]
    text = "\n\n".join("\n".join(lines) for lines in (table, summary, verdict))
    return text.encode(errors="backslashreplace").decode()  # A path need not be UTF-8.


def _sum_sizes(paths: Iterable[Path]) -> int:
    return sum(parse_file_size(get_stat_signature(path)) or 0 for path in paths)


def _format_camera_row(camera: CameraStatus, status: Status) -> list[str]:
    return [
        camera.name,
        _describe_camera_state(camera, status.health),
        _describe_last_footage(camera, status),
        f"{camera.backlog_count:,}",
        format_size(camera.segment_bytes) if camera.is_live or camera.segment_bytes else "-",
        format_size(status.media_bytes[camera.name]),
    ]


def _describe_camera_state(camera: CameraStatus, health: HealthReport) -> str:
    if camera.problem:
        return "offline"
    if camera.is_live:
        return "connected" if health.is_running else "stopped"
    return "scanned" if health.mode == "scan" else "files"


def _describe_last_footage(camera: CameraStatus, status: Status) -> str:
    time = camera.last_footage_time
    if camera.last_footage:
        text = f"{datetime.fromisoformat(camera.last_footage):%Y-%m-%d %H:%M:%S}"
    else:
        text = "none" if time is None and camera.is_live else "no time of day"
    if time is None or status.health.mode == "scan":
        return text
    return f"{text} ({'' if camera.is_live else 'written '}{format_age(status.time - time)} ago)"


def _describe_watch(health: HealthReport, now: float) -> str:
    if health.mode == "scan":
        return "none, because this is the output of a scan"
    text = "running" if health.is_running else "not running"
    if health.mode == "once":
        text += " (--once)"
    if health.last_poll_time is not None:
        text += f", last polled {format_age(now - health.last_poll_time)} ago"
    return text


def _describe_disk(status: Status) -> str:
    sizes = {
        "free": status.health.free_bytes,
        "of segments": status.health.segment_bytes,
        "of event media": status.media_bytes.total() + status.evidence_bytes,
        "of history": status.history_bytes,
    }
    return ", ".join(f"{format_size(size)} {name}" for name, size in sizes.items())


def _describe_policy(health: HealthReport) -> str:
    if health.max_disk_bytes is None:
        return "not applied yet" if health.is_running else "none"
    limits = ["no age limit" if health.keep_days is None else f"{health.keep_days:g} day(s)"]
    if any(camera.is_live for camera in health.cameras):
        limits.append(f"at most {format_size(health.max_disk_bytes)} of segments")
    return ", ".join(limits)


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]

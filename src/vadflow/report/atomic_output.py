"""Replacing a directory's report, events and scores together, without losing a user's edits."""

import itertools
import json
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vadflow.core.errors import VadflowError, logger
from vadflow.core.names import (
    EVENTS_FILENAME,
    REPORT_FILENAME,
    REPORT_FILES_DIRECTORY,
    SCORES_FILENAME,
)
from vadflow.storage.files import hash_file, lock_path, write_text_atomically

STAGING_DIRECTORY_NAME = ".vadflow-draft"
# Holds the hash of events.csv as it was written, so that a later edit can be detected.
MANIFEST_PATH = f"{REPORT_FILES_DIRECTORY}/vadflow-receipt.json"
MEDIA_URL_PATTERN = re.compile(rf"{REPORT_FILES_DIRECTORY}/(vadflow-[\w.-]+)")


def ensure_writable_directory(directory: Path) -> None:
    """Create `directory`, and raise now, not after hours of scoring, if it is not writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for path in (directory, directory / REPORT_FILES_DIRECTORY):
            if path.exists():
                tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise VadflowError(
            f"Nothing can be written to {directory} ({error.strerror}). "
            "Choose another --out directory."
        ) from None


@contextmanager
def stage_output_files(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory. Its files move to `output_directory` if the block succeeds."""
    staging_directory = output_directory / STAGING_DIRECTORY_NAME
    with lock_path(staging_directory):
        shutil.rmtree(staging_directory, ignore_errors=True)  # A killed run may have left one.
        (staging_directory / REPORT_FILES_DIRECTORY).mkdir(parents=True)
        try:
            yield staging_directory
            manifest = {EVENTS_FILENAME: hash_file(staging_directory / EVENTS_FILENAME)}
            write_text_atomically(staging_directory / MANIFEST_PATH, json.dumps(manifest))
            with _defer_stop_signals():
                _back_up_edited_events(staging_directory, output_directory)
                _move_staged_files_and_prune_media(staging_directory, output_directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _move_staged_files_and_prune_media(staging_directory: Path, output_directory: Path) -> None:
    """Move the media, then the outputs, and then delete the media that is no longer used.

    A media file's name determines its content, so the old report stays valid until it is replaced.
    The new report may also refer to files that were published earlier, and so are not staged.
    """
    (output_directory / REPORT_FILES_DIRECTORY).mkdir(exist_ok=True)
    staged_paths = sorted(staging_directory.glob(f"{REPORT_FILES_DIRECTORY}/*"))
    for filename in (SCORES_FILENAME, EVENTS_FILENAME, REPORT_FILENAME):
        if (staging_directory / filename).exists():
            staged_paths.append(staging_directory / filename)
    used_filenames = {path.name for path in staged_paths}
    if REPORT_FILENAME in used_filenames:
        html = (staging_directory / REPORT_FILENAME).read_text(encoding="utf-8")
        used_filenames.update(MEDIA_URL_PATTERN.findall(html))
    for path in staged_paths:
        path.replace(output_directory / path.relative_to(staging_directory))
    for path in output_directory.glob(f"{REPORT_FILES_DIRECTORY}/vadflow-*"):
        if path.name not in used_filenames:
            path.unlink()


def _back_up_edited_events(staging_directory: Path, output_directory: Path) -> None:
    """Copy the existing events.csv, unless it matches the manifest or the staged file."""
    events_path = output_directory / EVENTS_FILENAME
    if not events_path.exists():
        return
    unedited_hashes = [hash_file(staging_directory / EVENTS_FILENAME)]
    with suppress(OSError, ValueError, KeyError):
        manifest = json.loads((output_directory / MANIFEST_PATH).read_text())
        unedited_hashes.append(manifest[EVENTS_FILENAME])
    if hash_file(events_path) in unedited_hashes:
        return
    paths = (output_directory / f"events-edited-{number}.csv" for number in itertools.count(1))
    backup_path = next(path for path in paths if not path.exists())
    shutil.copy2(events_path, backup_path)
    logger.warning(
        "The existing %s may contain your edits, so it was copied to %s.",
        EVENTS_FILENAME,
        backup_path,
    )


@contextmanager
def _defer_stop_signals() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread runs signal handlers.
        return
    pending_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda number, _: pending_signals.append(number)
        )
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        for pending_signal in pending_signals:
            signal.raise_signal(pending_signal)

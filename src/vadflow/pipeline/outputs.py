"""The last step of the pipeline: events.csv, scores.parquet and report.html, from the store."""

from dataclasses import replace
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.core.names import EVENTS_FILENAME, REPORT_FILENAME, SCORES_FILENAME
from vadflow.core.tracks import Track
from vadflow.datasets.sheet import find_table_file
from vadflow.events.score_file import is_vadflow_score_file
from vadflow.pipeline.score_output import write_score_file
from vadflow.report.atomic_output import ensure_writable_directory
from vadflow.report.events_csv import write_events_csv
from vadflow.report.html import write_report
from vadflow.review.page_builder import build_report_page
from vadflow.review.state import Review, load_history_contents, load_review
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

OUTPUT_FILENAMES = EVENTS_FILENAME, REPORT_FILENAME, SCORES_FILENAME


def validate_output_directory(directory: Path) -> None:
    """Create `directory`. Raise `VadflowError` if writing there would replace someone's files."""
    videos_table = find_table_file(directory, "videos") if directory.is_dir() else None
    if videos_table:
        raise VadflowError(
            f"{directory} holds a dataset ({videos_table.name}), whose events.csv is its ground "
            "truth. Choose another --out directory."
        )
    existing = [directory / name for name in OUTPUT_FILENAMES if (directory / name).exists()]
    if existing:
        is_workflow_run = (directory / "model.safetensors").exists()
        if is_workflow_run or not is_vadflow_score_file(directory / SCORES_FILENAME):
            raise VadflowError(f"{existing[0]} is not from a scan. Choose another --out directory.")
    ensure_writable_directory(directory)


def write_outputs(
    store: EventStore, staging_directory: Path, max_score_seconds: float = float("inf")
) -> tuple[Review, dict[str, Track]]:
    """Write the output files to `staging_directory`. Return the review and the scores loaded.

    scores.parquet covers each camera's latest `max_score_seconds`, in whole videos. With a limit,
    only the scores that have changed since it was last written are loaded.
    """
    store.overview.update_stale_parts()
    # A scan's staged store has no masks, and the app may have saved some during the scan.
    masks = EventStore(store.output_directory).cameras.get_masks()
    with store.begin_read():
        review = load_review(store, replace(load_history_contents(store), masks=masks))
        detail_columns = store.metadata.get_value(MetadataKey.DETAIL_COLUMNS, [])
        page = build_report_page(review)
    scores = write_score_file(store, staging_directory, max_score_seconds)
    write_events_csv(staging_directory / EVENTS_FILENAME, page, detail_columns)
    write_report(staging_directory, store.output_directory, page)
    return review, scores

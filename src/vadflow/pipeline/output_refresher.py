"""Keeping a watch's output files, and what it derives from verdicts.csv, up to date."""

import time

from vadflow.core.errors import logger
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.loading import build_feedback, save_feedback
from vadflow.feedback.verdicts import Verdict, read_valid_verdicts
from vadflow.pipeline.outputs import OUTPUT_FILENAMES, write_outputs
from vadflow.report.atomic_output import stage_output_files
from vadflow.review.evidence import preserve_real_events
from vadflow.storage.files import get_stat_signature
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

MAX_OUTPUT_TIME_FRACTION = 0.1  # Of a running watch's time, for rewriting the output files.
MAX_SCORE_FILE_SECONDS = 24 * 3600  # Per camera in scores.parquet. The history has all scores.


class OutputRefresher:
    """Each method does nothing if its inputs have not changed since it last succeeded."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._verdicts_path = store.output_directory / VERDICTS_FILENAME
        self._saved_verdicts_signature = ""
        self._saved_verdicts: set[Verdict] = set()
        self._logged_verdict_errors: set[str] = set()
        self._preserved_revision: list[int | str] = []
        self._next_output_time = 0.0

    def save_changed_verdicts(self) -> None:
        """Log new errors in verdicts.csv, and describe new verdicts while their videos exist."""
        signature = get_stat_signature(self._verdicts_path)
        if signature == self._saved_verdicts_signature:
            return
        verdicts, errors = read_valid_verdicts(self._verdicts_path)
        new_verdicts = [verdict for verdict in verdicts if verdict not in self._saved_verdicts]
        feedback = build_feedback(self._store, new_verdicts)
        errors += feedback.errors
        for error in errors:
            if error not in self._logged_verdict_errors:
                logger.warning("Ignored: %s", error)
        self._logged_verdict_errors = set(errors)
        save_feedback(self._store, feedback)
        self._saved_verdicts_signature = signature
        if feedback.examples or not new_verdicts:  # A history without scores places no verdict.
            self._saved_verdicts = set(verdicts)

    def preserve_evidence(self) -> None:
        revision = self._get_revision()
        if revision != self._preserved_revision:
            preserve_real_events(self._store)
            self._preserved_revision = revision

    def write_output_files(self, force: bool) -> None:
        """Without `force`, the writes are rate-limited."""
        store, start_time = self._store, time.monotonic()
        if not force and start_time < self._next_output_time:
            return
        revision = [*self._get_revision(), store.file_states.count_skipped_files()]
        files_exist = all((store.output_directory / name).exists() for name in OUTPUT_FILENAMES)
        if files_exist and store.metadata.get_value(MetadataKey.OUTPUTS_REVISION) == revision:
            return
        if store.videos.get_latest_record() is None:
            return
        try:
            with stage_output_files(store.output_directory) as staging_directory:
                write_outputs(store, staging_directory, MAX_SCORE_FILE_SECONDS)
            store.metadata.set_value(MetadataKey.OUTPUTS_REVISION, revision)
        finally:
            elapsed_seconds = time.monotonic() - start_time
            self._next_output_time = start_time + elapsed_seconds / MAX_OUTPUT_TIME_FRACTION

    def _get_revision(self) -> list[int | str]:
        return [self._store.metadata.get_revision(), get_stat_signature(self._verdicts_path)]

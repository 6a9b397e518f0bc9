"""Changing verdicts.csv from the review app.

An edit reads only the file and the rows of the history around its target, so it does not depend on
the history's revision or on a loaded review.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.verdict_changes import (
    KEY_COLUMNS,
    Cells,
    RowChange,
    append_row,
    find_conflicts,
    find_row,
    remove_rows,
    revert_changes,
    update_row,
)
from vadflow.feedback.verdicts import (
    TIME_TOLERANCE_SECONDS,
    Verdict,
    VerdictRow,
    edit_verdicts,
    format_verdict_cells,
    format_verdict_value,
)
from vadflow.review.evidence import BackgroundPreserver, persist_feedback
from vadflow.review.verdict_targets import (
    VerdictTarget,
    build_verdict,
    list_deciding_keys,
    locate_rows,
    rebase_to_first_video,
    resolve_event_target,
    resolve_marked_target,
)
from vadflow.storage.csv_editor import CsvEditor
from vadflow.store.event_store import EventStore


@dataclass(frozen=True)
class VerdictEdit:
    """New text for some of the columns `verdict`, `label` and `note`.

    Attributes:
        expected: The text that the client based its values on. Other columns are not checked.
        row_key: The row that the client displayed, or "" if it displayed none.
    """

    values: Cells
    expected: Cells
    row_key: str = ""


@dataclass(frozen=True)
class EditResult:
    """The target's current verdict. If any column `conflicts`, nothing was written."""

    verdict: Verdict | None
    changes: Sequence[RowChange] = ()
    conflicts: Sequence[str] = ()


class VerdictEditor:
    """Adds, updates and removes verdicts. Each change is on disk when its method returns."""

    def __init__(self, store: EventStore, evidence_preserver: BackgroundPreserver) -> None:
        self._store, self._evidence_preserver = store, evidence_preserver
        self._path = store.output_directory / VERDICTS_FILENAME

    def add_verdict(
        self,
        video: str,
        start: float,
        end: float,
        is_true_positive: bool,
        label: str = "",
        note: str = "",
        event_id: str = "",
    ) -> None:
        """Set a verdict without a version check, and store its descriptor before returning."""
        values = {"verdict": format_verdict_value(is_true_positive), "label": label, "note": note}
        target = resolve_event_target(self._store, video, start, end, event_id)
        self._write_edit(target, VerdictEdit(values, expected={}))
        persist_feedback(self._store)
        self._evidence_preserver.request_run()

    def edit_event_verdict(
        self,
        video: str,
        start: float,
        end: float,
        event_id: str,
        search: str,
        edit: VerdictEdit,
        rule: str = "",
    ) -> EditResult:
        """Apply `edit` to the verdict on a stored event, a result of `search` or a `rule` event."""
        target = resolve_event_target(self._store, video, start, end, event_id, search, rule)
        result = self._write_edit(target, edit)
        self._evidence_preserver.request_run()
        return result

    def mark_incident(
        self, video: str, start: float, end_video: str, end: float, texts: Cells
    ) -> EditResult:
        """Mark the footage between two positions as real. `texts` may have a label and a note."""
        target = resolve_marked_target(self._store, video, start, end_video, end)
        edit = VerdictEdit({**texts, "verdict": "real"}, expected=dict.fromkeys(texts, ""))
        result = self._write_edit(target, edit)
        self._evidence_preserver.request_run()
        return result

    def remove_verdict(self, row_key: str, expected: Cells) -> EditResult:
        """Delete a row, unless its cells differ from `expected`."""
        with edit_verdicts(self._path) as (editor, rows):
            row = find_row(rows, row_key)
            conflicts = find_conflicts(row, expected, {}) if row else []
            if row and conflicts:
                return EditResult(row.verdict, conflicts=conflicts)
            changes = remove_rows(editor, rows, row_key)
        self._handle_removal()
        return EditResult(None, changes)

    def undo_changes(self, changes: Sequence[RowChange]) -> list[str]:
        """Revert one edit's `changes`. If a column has changed since, only return its name."""
        with edit_verdicts(self._path) as (editor, rows):
            conflicts = revert_changes(editor, rows, changes)
        self._handle_removal()
        return conflicts

    def _handle_removal(self) -> None:
        if self._store.feedback.get_verdict_events():
            persist_feedback(self._store)  # Otherwise an undone incident would stay listed.
        self._evidence_preserver.request_run()

    def _write_edit(self, target: VerdictTarget, edit: VerdictEdit) -> EditResult:
        values = {column: text.strip() for column, text in edit.values.items()}
        with edit_verdicts(self._path) as (editor, rows):
            intervals = locate_rows(self._store, rows, target)
            deciding_keys = list_deciding_keys(intervals, target)
            row = find_row(rows, edit.row_key)
            if row is None and deciding_keys:
                row = find_row(rows, deciding_keys[-1])
            if row is None:
                return self._append_verdict(editor, target, values)
            conflicts = find_conflicts(row, edit.expected, values)
            if conflicts:
                return EditResult(row.verdict, conflicts=conflicts)
            interval = intervals.get(row.verdict.row_key)
            if values.get("verdict") == "real" and _is_bulk_dismissal(interval, target):
                return self._append_verdict(editor, target, values)
            result = self._update_verdict(editor, row, interval, target, values)
            if values.get("verdict") == "false":
                other_keys = [key for key in deciding_keys if key != row.verdict.row_key]
                changes = [*result.changes, *_mark_rows_false(editor, rows, other_keys)]
                result = replace(result, changes=changes)
            return result

    def _append_verdict(
        self, editor: CsvEditor, target: VerdictTarget, values: Cells
    ) -> EditResult:
        if "verdict" not in values:  # The row whose text was edited has been deleted.
            return EditResult(None, conflicts=["verdict"])
        verdict = _apply_values(build_verdict(self._store, target, True), values)
        cells = format_verdict_cells(self._path, verdict)
        return EditResult(verdict, append_row(editor, verdict.row_key, cells))

    def _update_verdict(
        self,
        editor: CsvEditor,
        row: VerdictRow,
        interval: Verdict | None,
        target: VerdictTarget,
        values: Cells,
    ) -> EditResult:
        """Update `row`, which is `interval` in seconds of the target's video."""
        verdict, cells = row.verdict, dict[str, str | float](values)
        is_dismissal = target.event is not None and values.get("verdict") == "false"
        # A false verdict needs more overlap than a real one to decide an event.
        if interval and is_dismissal and not target.is_decided_by(_apply_values(interval, values)):
            start, end = min(interval.start, target.start), max(interval.end, target.end)
            union = VerdictTarget(target.video, start, end, verdict.scope)
            verdict = build_verdict(self._store, rebase_to_first_video(self._store, union), False)
            verdict = replace(verdict, label=row.verdict.label, note=row.verdict.note)
            new_cells = format_verdict_cells(self._path, verdict)
            cells |= {
                name: new_cells[name] for name in new_cells if name in KEY_COLUMNS - {"scope"}
            }
        changes = update_row(editor, row, verdict.row_key, cells)
        return EditResult(_apply_values(verdict, values), changes)


def _apply_values(verdict: Verdict, values: Cells) -> Verdict:
    value = values.get("verdict", format_verdict_value(verdict.is_true_positive))
    label, note = values.get("label", verdict.label), values.get("note", verdict.note)
    return replace(verdict, is_true_positive=value == "real", label=label, note=note)


def _is_bulk_dismissal(interval: Verdict | None, target: VerdictTarget) -> bool:
    """Return whether a hand-written false row exceeds `target`, so that it must not become real."""
    if interval is None or interval.is_true_positive or interval.hash_prefix:
        return False
    return max(target.start - interval.start, interval.end - target.end) > TIME_TOLERANCE_SECONDS


def _mark_rows_false(
    editor: CsvEditor, rows: Sequence[VerdictRow], row_keys: Sequence[str]
) -> list[RowChange]:
    """Dismiss an event's superseded rows, which would otherwise still be exported as real."""
    changes = []
    for row in filter(None, (find_row(rows, row_key) for row_key in row_keys)):
        changes += update_row(editor, row, row.verdict.row_key, {"verdict": "false"})
    return changes

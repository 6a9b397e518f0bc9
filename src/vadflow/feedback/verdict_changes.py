"""Reversible changes to rows of verdicts.csv, with optimistic concurrency control per cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vadflow.feedback.verdicts import VerdictRow, format_verdict_value
from vadflow.storage.csv_editor import CellValues, CsvEditor, get_unescaped_cell

# These make up `Verdict.row_key`, so finding a row by its key has already compared them.
KEY_COLUMNS = frozenset({"video", "start", "end", "content", "scope"})

type Cells = Mapping[str, str]


@dataclass(frozen=True)
class RowChange:
    """The record of one change, from which it can be reverted.

    Attributes:
        row_key: The row's key after the change, or before it if the row was deleted.
        before: The previous text of the changed cells, or None if the row was added.
        after: Their new text, without `KEY_COLUMNS`, or None if the row was deleted.
    """

    row_key: str
    before: Cells | None
    after: Cells | None


def get_cells(row: VerdictRow) -> dict[str, str]:
    """Return the text of every named column, with the verdict as `real` or `false`."""
    cells = {column: get_unescaped_cell(row.row, column) for column in row.row.cells if column}
    return cells | {"verdict": format_verdict_value(row.verdict.is_true_positive)}


def find_row(rows: Sequence[VerdictRow], row_key: str) -> VerdictRow | None:
    """Return the last row with this key, which takes precedence over the others."""
    return next((row for row in reversed(rows) if row.verdict.row_key == row_key), None)


def find_conflicts(row: VerdictRow, expected: Cells, values: Cells) -> list[str]:
    """Return the columns of `expected` whose text is neither as expected nor as in `values`."""
    cells = get_cells(row)
    return [
        column
        for column, text in expected.items()
        if cells.get(column, "") not in (text, values.get(column))
    ]


def append_row(editor: CsvEditor, row_key: str, cells: CellValues) -> list[RowChange]:
    editor.append_row(cells)
    return [RowChange(row_key, None, _drop_key_columns(cells))]


def update_row(
    editor: CsvEditor, row: VerdictRow, row_key: str, values: CellValues
) -> list[RowChange]:
    """Write those of `values` that differ. `row_key` is the key that the row has afterwards."""
    cells = get_cells(row)
    changed = {column: value for column, value in values.items() if cells.get(column, "") != value}
    if not changed:
        return []
    editor.update_row(row.row, changed)
    before = {column: cells.get(column, "") for column in changed}
    return [RowChange(row_key, before, _drop_key_columns(changed))]


def remove_rows(editor: CsvEditor, rows: Sequence[VerdictRow], row_key: str) -> list[RowChange]:
    """Delete every row with this key, so that no superseded duplicate takes effect."""
    matches = [row for row in rows if row.verdict.row_key == row_key]
    for row in matches:
        editor.remove_row(row.row)
    return [RowChange(row_key, get_cells(row), None) for row in matches]


def revert_changes(
    editor: CsvEditor, rows: Sequence[VerdictRow], changes: Sequence[RowChange]
) -> list[str]:
    """Revert all of `changes`, or if that would overwrite newer text, return the columns of it."""
    targets = [(change, find_row(rows, change.row_key)) for change in changes]
    conflicts = [column for target in targets for column in _find_revert_conflicts(*target)]
    if conflicts:
        return list(dict.fromkeys(conflicts))
    for change, row in targets:
        if row and change.before is None:
            editor.remove_row(row.row)
        elif row and change.before:
            editor.update_row(row.row, change.before)
        elif change.before:
            editor.append_row(change.before)
    return []


def _find_revert_conflicts(change: RowChange, row: VerdictRow | None) -> list[str]:
    if row is None:
        was_updated = change.before is not None and change.after is not None
        return ["verdict"] if was_updated else []
    if change.after is None:
        return ["verdict"]
    if change.before is None:  # Deleting the row would also delete cells that were filled since.
        empty_cells = dict.fromkeys(_drop_key_columns(get_cells(row)), "")
        return find_conflicts(row, {**empty_cells, **change.after}, {})
    return find_conflicts(row, change.after, change.before)


def _drop_key_columns(cells: CellValues) -> dict[str, str]:
    return {column: str(value) for column, value in cells.items() if column not in KEY_COLUMNS}

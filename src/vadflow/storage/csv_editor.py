"""Editing cells of a user's CSV file while preserving every other byte."""

import fcntl
import io
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.storage.csv import (
    FORMULA_PREFIXES,
    CsvRow,
    RawTable,
    is_header_row,
    iter_records,
    read_raw_table,
)
from vadflow.storage.csv_syntax import (
    RawRecord,
    format_number_cell,
    format_text_cell,
    tokenize_record,
)
from vadflow.storage.files import read_utf8_text, replace_atomically

BYTE_ORDER_MARK = "\ufeff"

CellValues = Mapping[str, str | float]


def is_csv_blank(path: Path) -> bool:
    """Return whether the file is missing or contains only empty cells."""
    try:
        return not read_utf8_text(path).strip(' ,;|"\t\r\n')
    except FileNotFoundError:
        return True


def get_unescaped_cell(row: CsvRow, column: str) -> str:
    """Return the text that was passed to `CsvEditor`, even if it was apostrophes and a formula."""
    text = row[column]
    return text.removeprefix("'") if text.lstrip("'").startswith(FORMULA_PREFIXES) else text


class CsvEditor:
    """An editable in-memory copy of the CSV file `path`, for which `read_csv` returned `rows`.

    New cells follow the file's separator, decimal separator, line terminator and column order.
    Records that are not among `rows`, such as malformed ones, are preserved.
    """

    def __init__(
        self,
        path: Path,
        required_columns: Sequence[str],
        optional_columns: Sequence[str],
        rows: Sequence[CsvRow],
    ) -> None:
        if is_csv_blank(path):
            columns = [*required_columns, *optional_columns]
            text = ",".join(columns) + "\n"
            table = RawTable(text, 0, ",", columns)
        else:
            table = read_raw_table(path, required_columns)
            text = path.read_bytes().decode()
        self._columns, self._separator = list(table.columns), table.separator
        self._preamble, body = _split_preamble(text, table.header_line_index)
        self._records_by_line, self._headers = _tokenize_table(body, table)
        self._appended_records: list[RawRecord] = []
        self._line_terminator = self._headers[0].line_terminator or "\n"
        self._decimal_separator = _select_decimal_separator(rows, self._separator)
        self.row_count = len(rows)
        self.is_modified = False

    def append_row(self, cells: CellValues) -> None:
        last_record = self._list_records()[-1]
        if not last_record.line_terminator:
            last_record.line_terminator = self._line_terminator
        record = RawRecord([""] * len(self._columns), self._line_terminator)
        self._appended_records.append(record)
        self.row_count += 1
        self._set_cells(record, cells)

    def update_row(self, row: CsvRow, cells: CellValues) -> None:
        self._set_cells(self._records_by_line[row.line_number], cells)

    def remove_row(self, row: CsvRow) -> None:
        del self._records_by_line[row.line_number]
        self.row_count -= 1
        self.is_modified = True

    def format_text(self) -> str:
        """Return the file's complete text, with the edits applied."""
        return self._preamble + "".join(
            self._separator.join(record.cells) + record.line_terminator
            for record in self._list_records()
        )

    def _list_records(self) -> list[RawRecord]:
        return [*self._records_by_line.values(), *self._appended_records]

    def _set_cells(self, record: RawRecord, cells: CellValues) -> None:
        """Set cells of `record`. A missing column is added, unless its value is empty."""
        for column, value in cells.items():
            if column not in self._columns:
                if value == "":
                    continue
                self._columns.append(column)
                for header in self._headers:
                    self._set_cell(header, column, column)
            self._set_cell(record, column, value)

    def _set_cell(self, record: RawRecord, column: str, value: str | float) -> None:
        if isinstance(value, str):
            text = format_text_cell(value)
        else:
            text = format_number_cell(value, self._separator, self._decimal_separator)
        index = self._columns.index(column)
        while len(record.cells) <= index:
            record.cells.append("")
        record.cells[index] = text
        self.is_modified = True


@contextmanager
def edit_csv(
    path: Path,
    required_columns: Sequence[str],
    optional_columns: Sequence[str],
    read_rows: Callable[[Path], list[CsvRow]],
) -> Iterator[tuple[CsvEditor, list[CsvRow]]]:
    """Yield an editor and the file's rows under an exclusive lock, then save atomically.

    `read_rows` returns a file's valid rows, and raises `VadflowError` if it is no valid table. An
    edit is rejected unless it returns the expected number of rows for the edited text.
    """
    resolved_path = path.resolve()
    resolved_path.parent.mkdir(parents=True, exist_ok=True)
    with _lock_directory(resolved_path.parent) as directory_descriptor:
        rows = read_rows(path)
        editor = CsvEditor(path, required_columns, optional_columns, rows)
        yield editor, rows
        if not editor.is_modified:
            return
        with replace_atomically(resolved_path) as temp_path:
            temp_path.write_bytes(editor.format_text().encode(errors="backslashreplace"))
            try:
                if len(read_rows(temp_path)) != editor.row_count:
                    raise VadflowError("Shorten the text, or close any unclosed quote in the file.")
            except VadflowError as error:
                cause = str(error).replace(str(temp_path), path.name)
                raise VadflowError(
                    f"{path} was not modified, because the edit would make it invalid. {cause}"
                ) from None
            with suppress(OSError):  # The file may be new, or on a file system without modes.
                shutil.copymode(resolved_path, temp_path)
        with suppress(OSError):  # Some network file systems cannot sync a directory.
            os.fsync(directory_descriptor)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[int]:
    """Lock `directory` exclusively, and yield its file descriptor.

    Unlike `lock_path`, this also excludes processes that use a different cache directory.
    """
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _split_preamble(text: str, header_line_index: int) -> tuple[str, str]:
    """Split `text` before the header line. A byte order mark belongs to the first part."""
    byte_order_mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    lines = io.StringIO(text.removeprefix(byte_order_mark), newline="").readlines()
    return byte_order_mark + "".join(lines[:header_line_index]), "".join(lines[header_line_index:])


def _tokenize_table(body: str, table: RawTable) -> tuple[dict[int, RawRecord], list[RawRecord]]:
    """Return the records of `body` by `CsvRow.line_number`, and the headers among them.

    The reader determines where each record ends, so that both agree on malformed text.
    """
    lines = io.StringIO(body, newline="").readlines()
    records_by_line, headers, start = {}, [], 0
    for stop, cells in iter_records(table):
        if start >= len(lines):
            break
        record = tokenize_record("".join(lines[start:stop]), table.separator)
        records_by_line[table.header_line_index + stop] = record
        # Concatenated tables repeat their header.
        stripped_cells = [cell.strip() for cell in cells or ()]
        if start == 0 or (any(stripped_cells) and is_header_row(stripped_cells, table)):
            headers.append(record)
        start = stop
    return records_by_line, headers


def _select_decimal_separator(rows: Sequence[CsvRow], separator: str) -> str:
    if rows and rows[0].decimal_separator:
        return rows[0].decimal_separator
    # Spreadsheets separate cells with semicolons in locales that use a decimal comma.
    return "," if separator == ";" else "."

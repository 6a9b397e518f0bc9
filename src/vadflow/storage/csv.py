"""Reading user-edited CSV and Excel tables, and writing CSV without formula injection."""

import csv
import difflib
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.storage import number_parser
from vadflow.storage.excel import EXCEL_TIME_PATTERN, convert_excel_time, read_worksheets_as_csv
from vadflow.storage.files import read_utf8_text, write_text_atomically

# A spreadsheet evaluates a cell that starts with one of these, unless an apostrophe precedes it.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
SEPARATORS = ",;\t|"
MAX_HEADER_SEARCH_LINES = 50
MAX_HEADER_LENGTH = 100_000
# An unknown column that is this similar to a missing optional column is reported as a typo.
MIN_TYPO_SIMILARITY = 0.8
END_SENTINEL = "\uffff"


@dataclass(frozen=True)
class RawTable:
    """An unparsed table.

    Attributes:
        text: The file's text from the header line on.
        header_line_index: The number of lines above the header.
        separator: The character between cells.
        columns: The normalized column names.
    """

    text: str
    header_line_index: int
    separator: str
    columns: list[str]


def normalize_column_name(text: str) -> str:
    """Return a column name in snake case: `Start Frame` and `startFrame` become `start_frame`."""
    name = re.sub(r"[\s_-]+", "_", text.strip().strip('"').strip().lower())
    return re.sub(r"^(start|end)frame$", r"\1_frame", name)


def read_raw_table(path: Path, required_columns: Sequence[str]) -> RawTable:
    """Return the table with `required_columns`, from a CSV file or exactly one Excel worksheet."""
    if path.suffix.lower() == ".xlsx":
        text_by_worksheet = read_worksheets_as_csv(path)
    else:
        text_by_worksheet = {"": read_utf8_text(path)}
    tables = {}
    for worksheet_name, text in text_by_worksheet.items():
        table = _find_table(text, required_columns)
        if table:
            tables[worksheet_name] = table
    if not tables:
        raise VadflowError(
            f"{path} needs a header row with the columns {', '.join(required_columns)}."
        )
    if len(tables) > 1:
        raise VadflowError(
            f"{path} has the required columns on the worksheet tabs {' and '.join(tables)}. "
            "Keep one such worksheet in each file."
        )
    (table,) = tables.values()
    for name in table.columns:
        if name and table.columns.count(name) > 1:
            raise VadflowError(f"{path} has two columns named {name}. Remove one.")
    return table


def _find_table(text: str, required_columns: Sequence[str]) -> RawTable | None:
    """Return the table from the first line that has `required_columns`, with any separator."""
    lines = text.split("\n", MAX_HEADER_SEARCH_LINES)[:MAX_HEADER_SEARCH_LINES]
    for line_index, line in enumerate(lines):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=separator), [])
            columns = [normalize_column_name(cell) for cell in cells]
            if set(required_columns) <= set(columns):
                return RawTable(text.split("\n", line_index)[-1], line_index, separator, columns)
    return None


@dataclass(frozen=True, slots=True)
class CsvRow:
    """One table row, indexed by column name. A missing cell is an empty string.

    `location` is "PATH, row N", for error messages. The `parse_` methods raise a `VadflowError`
    for a negative or malformed value.
    """

    location: str
    cells: dict[str, str]
    decimal_separator: str = "."

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def line_number(self) -> int:
        """The 1-based number of the row's last line."""
        return int(self.location.rpartition(" ")[2])

    def make_error(self, message: str) -> VadflowError:
        return VadflowError(f"{self.location}: {message}")

    def parse_integer(self, column: str) -> int:
        return self._parse_non_negative(column, number_parser.parse_integer)

    def parse_float(self, column: str) -> float:
        return self._parse_non_negative(column, number_parser.parse_float)

    def parse_seconds(self, column: str) -> float:
        return self._parse_non_negative(column, number_parser.parse_seconds)

    def _parse_non_negative[Number: (int, float)](
        self, column: str, parse: Callable[[str, str], Number]
    ) -> Number:
        try:
            value = parse(convert_excel_time(self[column]), self.decimal_separator)
        except ValueError as error:
            raise self.make_error(f"{column} is {self[column]!r}{error}") from None
        if value < 0:
            raise self.make_error(f"{column} is {self[column]!r}. It cannot be negative.")
        return value


def read_csv(
    path: Path,
    required_columns: Sequence[str],
    optional_columns: Sequence[str] = (),
    on_row_error: Callable[[VadflowError], None] | None = None,
) -> list[CsvRow]:
    """Return the non-empty data rows of a CSV or Excel file. Additional columns are allowed.

    A malformed row raises or, with `on_row_error`, is passed to it as an error and omitted.
    """
    table = read_raw_table(path, required_columns)
    known_columns = [*required_columns, *optional_columns]
    missing_columns = [name for name in optional_columns if name not in table.columns]
    for name in sorted(set(table.columns) - set(known_columns)):
        suggestions = difflib.get_close_matches(name, missing_columns, 1, MIN_TYPO_SIMILARITY)
        if suggestions:
            raise VadflowError(
                f"{path} has a column {name!r}. Name it {suggestions[0]!r}, or give it a less "
                "similar name."
            )
    rows = []
    for row_or_error in _parse_rows(path, table, required_columns):
        if isinstance(row_or_error, CsvRow):
            rows.append(row_or_error)
        elif on_row_error:
            on_row_error(row_or_error)
        else:
            raise row_or_error
    cells = [row[name] for row in rows for name in known_columns]
    _check_excel_times_unambiguous(path, cells)
    decimal_separator = number_parser.infer_decimal_separator(cells, table.separator)
    return [replace(row, decimal_separator=decimal_separator) for row in rows]


def _check_excel_times_unambiguous(path: Path, cells: list[str]) -> None:
    """Raise if the Excel time cells look like `m:ss` values that Excel interpreted as `h:mm`."""
    times = [convert_excel_time(cell) for cell in cells if EXCEL_TIME_PATTERN.fullmatch(cell)]
    if times and all(time.endswith(":00") for time in times):
        raise VadflowError(
            f"{path} has times such as {max(times)}, all in whole minutes. Excel interprets "
            "1:02 as one hour and two minutes, so they may be 60 times too large. "
            "Write them in seconds, or format the cells as text and enter them again."
        )


def _parse_rows(
    path: Path, table: RawTable, required_columns: Sequence[str]
) -> Iterator[CsvRow | VadflowError]:
    """Yield each row of `table` or its error, skipping empty rows and header rows."""
    for line_number, raw_cells in iter_records(table):
        location = f"{path}, row {table.header_line_index + line_number}"
        if raw_cells is None:
            yield VadflowError(f"{location} has an unclosed quote. Close or remove it.")
            continue
        cells = [_unescape_formula(cell.strip()) for cell in raw_cells]
        if not any(cells) or is_header_row(cells, table):
            continue
        row = CsvRow(location, dict(zip(table.columns, cells, strict=False)))
        empty_column = next((name for name in required_columns if not row[name]), None)
        if any(cells[len(table.columns) :]):
            yield row.make_error(f"too many cells. Quote text that contains {table.separator!r}.")
        elif empty_column:
            yield row.make_error(f"{empty_column} is empty. Enter a value, or delete the row.")
        else:
            yield row


def iter_records(table: RawTable) -> Iterator[tuple[int, list[str] | None]]:
    """Yield each record's last line number and cells.

    A line with an unclosed quote has None for its cells, and parsing resumes on the next line.
    """
    # csv.reader silently extends an unclosed quote to the end of the input. That is detected by
    # the sentinel ending up inside a cell instead of in a row by itself.
    lines = io.StringIO(f"{table.text}\n{END_SENTINEL}").readlines()
    line_number = 0
    while line_number < len(lines):
        line_offset = line_number
        reader = csv.reader(lines[line_offset:], delimiter=table.separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                if cells == [END_SENTINEL]:
                    return
                if cells and END_SENTINEL in cells[-1]:
                    break
                if _has_stray_quote(lines[line_number : line_offset + reader.line_num], table):
                    break
                line_number = line_offset + reader.line_num
                yield line_number, cells
        line_number += 1
        yield line_number, None


def _has_stray_quote(record_lines: list[str], table: RawTable) -> bool:
    """Return whether a multi-line record ends its quote at the opening quote of a later cell."""
    if len(record_lines) == 1:
        return False
    lines = [re.sub(r'" +', '"', line) for line in record_lines]
    try:
        list(csv.reader(lines, delimiter=table.separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return False


def is_header_row(cells: list[str], table: RawTable) -> bool:
    """Return whether `cells` is the header, which recurs in concatenated tables."""
    column_names = [name for name in table.columns if name]
    non_empty_cells = [cell for cell in cells if cell]
    # Comparing the first cell avoids normalizing every cell of every data row.
    return (
        normalize_column_name(non_empty_cells[0]) == column_names[0]
        and list(map(normalize_column_name, non_empty_cells)) == column_names
    )


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_PREFIXES) else cell


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file atomically, escaping text that a spreadsheet would evaluate as a formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    write_text_atomically(path, buffer.getvalue())

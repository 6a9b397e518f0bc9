"""verdicts.csv: a reviewer's true/false labels on intervals of video.

The `content` cell holds `v1:` and a hash prefix. `v1:` is the format version, and it also stops a
spreadsheet from parsing a hash such as 12e345 as a number. Rows without it are version 1.
The `scope` column is added when the first row needs it.
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from vadflow.core.errors import VadflowError
from vadflow.core.names import normalize_label, strip_video_suffix
from vadflow.feedback.scopes import normalize_scope, parse_scope
from vadflow.storage.csv import CsvRow, read_csv
from vadflow.storage.csv_editor import (
    CellValues,
    CsvEditor,
    edit_csv,
    get_unescaped_cell,
    is_csv_blank,
)
from vadflow.storage.files import check_format_version

FORMAT_VERSION = 1
REQUIRED_COLUMNS = "video", "start", "end", "verdict"
OPTIONAL_COLUMNS = "label", "note", "content"
VERSION_PREFIX_PATTERN = re.compile(r"v(\d+):", re.IGNORECASE)
CONTENT_PATTERN = re.compile(r"(v\d+:[0-9a-f]+|[0-9a-f]{8,})?", re.IGNORECASE)
HASH_PREFIX_LENGTH = 16
TIME_TOLERANCE_SECONDS = 0.001
SECONDS_PER_DAY = 86400
# A spreadsheet parses `true` and `false` as booleans, and saves them in its own language.
TRUE_SPELLINGS = "real true yes y 1 wahr vrai verdadero verdadeiro vero waar prawda истина".split()
FALSE_SPELLINGS = ["false alarm", *"false no n 0 falsch faux falso onwaar fałsz ложь".split()]


@dataclass(frozen=True)
class Verdict:
    """A label on the interval from `start` to `end`, in seconds from the video's beginning.

    Attributes:
        hash_prefix: The start of the video's content hash. It is empty in hand-written rows.
        scope: The search or the rule that the verdict is restricted to, if any.
        row_key: The `key` of the row as it is written. It survives a change of video or times, so
            the store and the app identify the row by it.
        location: "PATH, row N", for error messages.
        time_of_day: `start` and `end` in seconds since midnight, if the cells can be read so.
    """

    video: str
    start: float
    end: float
    is_true_positive: bool
    label: str = ""
    note: str = ""
    hash_prefix: str = ""
    scope: str = ""
    row_key: str = field(default="", compare=False)
    location: str = field(default="", compare=False)
    time_of_day: tuple[float, float] | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        """Identifies the video, the interval and the scope."""
        key = f"{self.hash_prefix} {self.video} {self.start:.3f} {self.end:.3f}"
        return f"{key} {normalize_scope(self.scope)}" if self.scope else key

    def has_interval(self, start: float, end: float) -> bool:
        return max(abs(self.start - start), abs(self.end - end)) < TIME_TOLERANCE_SECONDS


class VerdictRow(NamedTuple):
    """A valid row of the file, and the verdict that it holds."""

    row: CsvRow
    verdict: Verdict


def read_verdicts(path: Path) -> list[Verdict]:
    """Return the verdicts in file order. Of the rows with the same key, only the last counts."""
    rows, errors = _parse_file(path)
    if errors:
        raise errors[0]
    return _keep_last_per_key(verdict for _, verdict in rows)


def read_valid_verdicts(path: Path) -> tuple[list[Verdict], list[str]]:
    """Return the verdicts of the valid rows, as `read_verdicts` does, and the error messages.

    A file that cannot be read as a table has no verdicts and one error.
    """
    try:
        rows, errors = _parse_file(path)
    except VadflowError as error:
        return [], [str(error)]
    except OSError as error:
        return [], [f"{path} cannot be read ({error.strerror}). Check its permissions."]
    return _keep_last_per_key(verdict for _, verdict in rows), [str(error) for error in errors]


@contextmanager
def edit_verdicts(path: Path) -> Iterator[tuple[CsvEditor, list[VerdictRow]]]:
    """Yield an editor and the valid rows under a lock, then sync. Invalid rows are preserved."""
    with edit_csv(path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS, _read_valid_rows) as (editor, rows):
        yield editor, [VerdictRow(row, _parse_verdict(row)) for row in rows]


def format_verdict_cells(path: Path, verdict: Verdict) -> CellValues:
    """Return the cells of `verdict`. Raise `VadflowError` if it has no video or no valid span."""
    if not (verdict.video.strip() and 0 <= verdict.start < verdict.end < math.inf):
        raise VadflowError(
            f"Cannot add a verdict on {verdict.video!r} from {verdict.start:g} s to "
            f"{verdict.end:g} s to {path}. It needs a video name, and 0 <= start < end."
        )
    return {
        "video": verdict.video,
        "start": verdict.start,
        "end": verdict.end,
        "verdict": format_verdict_value(verdict.is_true_positive),
        # Missing columns are added in this order. A row with an unquoted comma overflows into the
        # first of them, and stays invalid only if that is `content`.
        "content": f"v{FORMAT_VERSION}:{verdict.hash_prefix}" if verdict.hash_prefix else "",
        "label": verdict.label.strip(),
        "note": verdict.note.strip(),
        "scope": verdict.scope,
    }


def format_verdict_value(is_true_positive: bool) -> str:
    return "real" if is_true_positive else "false"


def add_verdict(path: Path, verdict: Verdict) -> None:
    """Append a row, or overwrite the verdict, label and note of the rows with its interval."""
    cells = format_verdict_cells(path, verdict)
    with edit_verdicts(path) as (editor, rows):
        matches = _find_rows(rows, verdict)
        for row, _ in matches:
            editor.update_row(row, {name: cells[name] for name in ("verdict", "label", "note")})
        if not matches:
            editor.append_row(cells)


def _keep_last_per_key(verdicts: Iterable[Verdict]) -> list[Verdict]:
    verdicts_by_key: dict[str, Verdict] = {}
    for verdict in verdicts:
        verdicts_by_key.pop(verdict.key, None)
        verdicts_by_key[verdict.key] = verdict
    return list(verdicts_by_key.values())


def _parse_file(path: Path) -> tuple[list[VerdictRow], list[VadflowError]]:
    """Return the valid rows and the others' errors. Raise if the file is no valid table."""
    if is_csv_blank(path):
        return [], []
    errors: list[VadflowError] = []
    rows = read_csv(path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS, errors.append)
    matches = (VERSION_PREFIX_PATTERN.match(row["content"]) for row in rows)
    version = max((int(match[1]) for match in matches if match), default=1)
    check_format_version(path, version, FORMAT_VERSION)
    valid_rows = []
    for row in rows:
        try:
            valid_rows.append(VerdictRow(row, _parse_verdict(row)))
        except VadflowError as error:
            errors.append(error)
    return valid_rows, errors


def _read_valid_rows(path: Path) -> list[CsvRow]:
    return [row for row, _ in _parse_file(path)[0]]


def _parse_verdict(row: CsvRow) -> Verdict:
    spelling = normalize_label(row["verdict"])
    if spelling not in TRUE_SPELLINGS and spelling not in FALSE_SPELLINGS:
        raise row.make_error(f"verdict is {row['verdict']!r}. Write real or false.")
    if not CONTENT_PATTERN.fullmatch(row["content"]):
        raise row.make_error(
            f"content is {row['content']!r}, which is not a hash. If it belongs to the label or "
            "the note, put that text in double quotes. Otherwise empty the cell."
        )
    start, end = row.parse_seconds("start"), row.parse_seconds("end")
    time_of_day = _parse_time_of_day(row, start, end)
    if end <= start:
        if time_of_day is None or time_of_day[1] <= SECONDS_PER_DAY:
            raise row.make_error(f"the end ({end:g}) must come after the start ({start:g}).")
        start, end = time_of_day
    verdict = Verdict(
        row["video"],
        start,
        end,
        is_true_positive=spelling in TRUE_SPELLINGS,
        label=get_unescaped_cell(row, "label"),
        note=get_unescaped_cell(row, "note"),
        hash_prefix=VERSION_PREFIX_PATTERN.sub("", row["content"], 1).lower(),
        scope=parse_scope(row["scope"]),
        location=row.location,
        time_of_day=time_of_day,
    )
    return replace(verdict, row_key=verdict.key)


def _parse_time_of_day(row: CsvRow, start: float, end: float) -> tuple[float, float] | None:
    """Return the times as `h:mm:ss` or `h:mm` since midnight, or None if they are neither."""
    colon_count = row["start"].count(":")
    if not colon_count or row["end"].count(":") != colon_count:
        return None
    if colon_count == 1:  # It was parsed as m:ss.
        start, end = 60 * start, 60 * end
    if start >= SECONDS_PER_DAY:
        return None
    crosses_midnight = colon_count == 2 and start - end > SECONDS_PER_DAY / 2
    return start, end + SECONDS_PER_DAY if crosses_midnight else end


def _find_rows(rows: list[VerdictRow], target: Verdict) -> list[VerdictRow]:
    """Return the rows with the interval and scope of `target`, under any spelling of its name."""
    spellings = _normalize_name(target.video), _normalize_name(strip_video_suffix(target.video))

    def is_match(verdict: Verdict) -> bool:
        shorter_hash, longer_hash = sorted([verdict.hash_prefix, target.hash_prefix], key=len)
        return (
            verdict.has_interval(target.start, target.end)
            and _normalize_name(verdict.video) in spellings
            and longer_hash.startswith(shorter_hash)
            and normalize_scope(verdict.scope) == normalize_scope(target.scope)
        )

    return [row for row in rows if is_match(row.verdict)]


def _normalize_name(name: str) -> str:
    return name.strip().casefold().replace("\\", "/").removeprefix("./")

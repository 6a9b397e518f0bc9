"""Lossless tokenizing of CSV text, and formatting of single cells.

The standard `csv` module discards quotes, spaces and line terminators, so it cannot round-trip.
"""

import re
from dataclasses import dataclass

from vadflow.storage.csv import FORMULA_PREFIXES


@dataclass
class RawRecord:
    """One row's cells, including their quotes and spaces, and its line terminator."""

    cells: list[str]
    line_terminator: str


def tokenize_record(text: str, separator: str) -> RawRecord:
    """Split the text of one record. Joining the result gives `text`, even if it is malformed."""
    body = text.removesuffix("\n").removesuffix("\r")
    escaped_separator = re.escape(separator)
    cell_pattern = rf'((?: *"(?:[^"]|"")*+")?[^{escaped_separator}]*){escaped_separator}'
    return RawRecord(re.findall(cell_pattern, body + separator), text[len(body) :])


def format_text_cell(text: str) -> str:
    """Return `text` with a formula escaped, and quoted if necessary.

    Every possible separator causes quoting, because a spreadsheet may assume a different one.
    """
    if text.lstrip("'").startswith(FORMULA_PREFIXES):
        text = f"'{text}"
    if re.search(r'[,;|\t"\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def format_number_cell(value: float, separator: str, decimal_separator: str) -> str:
    """Return `value` with at most 6 decimals, quoted if it contains `separator`."""
    text = f"{value:.6f}".rstrip("0").rstrip(".")
    if text[-4:-3] == ".":
        text += "0"  # In 1.234, the period could be read as a thousands separator.
    text = text.replace(".", decimal_separator)
    return f'"{text}"' if separator in text else text

"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

import pandas as pd

# A spreadsheet runs a cell that starts with one of these, unless it is a plain number or a bare sign.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-]((\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?)?")


def safe_cell(value: object) -> str:
    """The value as text, behind an apostrophe if it could run as a formula. A gap is empty."""
    text = "" if value is None or value is pd.NA or value != value else str(value)
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def write_rows(stream: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Header and data alike. Open a file with newline="" for this."""
    # csv quotes a carriage return only if the line end has one, and unquoted it would start a new row.
    cells = ([safe_cell(value).replace("\r\n", "\n").replace("\r", "\n") for value in row] for row in rows)
    csv.writer(stream, lineterminator="\n").writerows(cells)

"""Reading CSV and its relatives, and writing CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import pandas as pd

from gasvm_gpu.files.blocks import DIVIDER, Contents, Record, row_of
from gasvm_gpu.files.cells import folded
from gasvm_gpu.files.layout import Layout
from gasvm_gpu.files.source import SEPARATOR, Source

_SEPARATORS = "\t;|, "  # the earlier wins a tie
_SAMPLE_CHARACTERS = 100_000
_NUMERAL = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")
# A spreadsheet runs a cell that starts with one of these, unless it is a plain number or a bare sign.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-]((\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?)?")


def read(source: Source) -> Contents:
    skipped = source.options.skip_rows or 0
    lines = islice(source.lines(), skipped, None)
    head = list(islice(lines, 12))
    head += islice(lines, min(200, _SAMPLE_CHARACTERS // max(map(len, [" ", *head]))))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None  # Excel's own hint
    head = ["\n", *head[1:]] if declared else head
    separator = source.options.separator or (declared[1] if declared else _likeliest_separator(head, source.needed))
    source.decimal.semicolons = separator == ";"
    return Layout(split_lines(chain(head, lines), separator, skipped, source), source).contents()


def split_lines(lines: Iterable[str], separator: str, skipped: int, source: Source) -> Iterator[Record]:
    """The rows. For speed, `csv` is spared a line that has no quotes, or has them only round its first cell."""
    numbered = enumerate(_evenly_spaced(lines) if separator == " " else lines, skipped + 1)
    plain = re.compile(rf'(?:"([^"{re.escape(separator)}]++)")?+([^"]*+)')
    started, is_noticed = list[str](), False

    def next_line() -> Any:
        """A row's first line, or one that a quote joins to it. None makes the reader fail at the end of the file."""
        return started.pop() if started else next(numbered, (0, None))[1]

    # Not strict, which would refuse a space after a closing quote
    reader = csv.reader(iter(next_line, ""), delimiter=separator, skipinitialspace=True)
    for line, text in numbered:
        if separator != " " and DIVIDER not in text and (found := plain.fullmatch(text)):
            yield line, "".join(found.groups("")).replace(separator, DIVIDER)
            continue
        started.append(text)
        try:
            cells = next(reader)
        except csv.Error as error:
            cause = f"a quote is never closed, or a field is longer than {csv.field_size_limit():,} characters"
            raise source.error(f"{cause}; mend the line, or check ", SEPARATOR, line=line) from error
        row, n_marks = row_of(cells) if cells else text, len(cells) - 1
        last = line + row.count("\n")
        # Two stray quotes in a column make a cell of all that is between them, and the row keeps its length.
        if last > line and not is_noticed and any(0 < c.count("\n") * n_marks <= c.count(separator) for c in cells):
            is_noticed, way_out = True, "if they are rows of their own, delete that quote"
            source.notices.add(f"lines {line} to {last} are read as one row, since a quote joins them; {way_out}")
        yield line, row


def _evenly_spaced(lines: Iterable[str]) -> Iterator[str]:
    """For a table parted by blanks. NumPy writes its header as a comment; further down, a comment is only that."""
    at_top = True
    for line in lines:
        text = line.replace("\t", " ").strip()
        is_comment = text.startswith("# ")
        yield (text if not is_comment else text[2:] if at_top else "") + "\n"
        at_top = at_top and (is_comment or not text)


def _likeliest_separator(head: list[str], needed: tuple[str, ...]) -> str:
    lines = [line for line in head if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if lines and [folded(lines[0].strip().strip('"'))] == [folded(name) for name in needed]:
        return "\t"  # a single column, in which a comma or a space belongs to the value
    usable = {separator: score for separator in _SEPARATORS if (score := _misfit(lines, separator))}
    return min(usable, key=usable.__getitem__, default=",")


def _misfit(lines: list[str], separator: str) -> tuple[int, float, float] | None:
    """Rows of an odd length, rows that another separator is left in, and the share of cells that are not numbers."""
    texts = _evenly_spaced(lines) if separator == " " else lines
    try:
        rows = list(csv.reader(texts, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None
    rows = [row for row in rows if any(row)]
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths or (lengths.total() < len(rows) / 2 and len(rows[-1]) == 1):
        return None
    usual = lengths.most_common(1)[0][1]
    others = re.compile(f"[{_SEPARATORS.replace(separator, '').replace(' ', '')}]")
    words = [[cell for cell in row[:200] if not _NUMERAL.fullmatch(cell)] for row in rows]
    mixed = sum(any(others.search(cell) for cell in row) for row in words) / len(rows)
    share_of_words = sum(map(len, words)) / sum(len(row[:200]) for row in rows)
    # Spaces that leave commas in every row have split sentences, however evenly.
    return len(lines) if separator == " " and mixed > 0.5 else len(rows) - usual, mixed, share_of_words


def safe_cell(value: object) -> str:
    """The value as text, behind an apostrophe if it could run as a formula. A gap is empty."""
    text = "" if value is None or value is pd.NA or value != value else str(value)
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def write_rows(stream: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Header and data alike. Open a file with newline="" for this."""
    # csv quotes a carriage return only if the line end has one, and unquoted it would start a new row.
    cells = ([safe_cell(value).replace("\r\n", "\n").replace("\r", "\n") for value in row] for row in rows)
    csv.writer(stream, lineterminator="\n").writerows(cells)

"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from gasvm_gpu.files.blocks import Contents, Record, Unsplit
from gasvm_gpu.files.cells import folded
from gasvm_gpu.files.layout import Layout
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import SEPARATOR, Source

_SEPARATORS = "\t;|, "  # the earlier wins a tie
_SAMPLE_CHARACTERS = 100_000
_LONG_LINE = 400
_NUMERAL = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")


def read_delimited(source: Source) -> Contents:
    skipped = source.options.skip_rows or 0
    lines = islice(source.lines(), skipped, None)
    head = list(islice(lines, 12))
    head += islice(lines, min(200, _SAMPLE_CHARACTERS // max(map(len, [" ", *head]))))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None  # Excel's own hint
    head = ["\n", *head[1:]] if declared else head
    separator = source.options.separator or (declared[1] if declared else _likeliest_separator(head, source.needed))
    source.decimal.semicolons = separator == ";"
    contents = Layout(split_lines(chain(head, lines), separator, skipped, source), source).contents()
    if not source.streaming and not contents.transposed:
        check_shape(source.n_lines - skipped - 1, len(contents.header), source.name)
    return contents


def split_lines(lines: Iterable[str], separator: str, skipped: int, source: Source) -> Iterator[Record]:
    line, is_noticed, unsplit = skipped + 1, False, None

    def for_reader() -> Iterator[str]:
        nonlocal unsplit
        for text in _prepared(lines, separator):
            starts_long_row = len(text) > _LONG_LINE and line > skipped + reader.line_num
            unsplit = _unsplit(text, separator) if starts_long_row else None
            yield text if unsplit is None else "\n"
        if line <= skipped + reader.line_num:  # the last row outlasts the file
            raise csv.Error

    # Not strict, which would refuse a space after a closing quote
    reader = csv.reader(for_reader(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            last, n_marks = skipped + reader.line_num, len(cells) - 1
            # Two stray quotes in a column make a cell of all that is between them, and the row keeps its length.
            if last > line and not is_noticed and any(0 < c.count("\n") * n_marks <= c.count(separator) for c in cells):
                is_noticed, way_out = True, "if they are rows of their own, delete that quote"
                source.notices.add(f"lines {line} to {last} are read as one row, since a quote joins them; {way_out}")
            yield line, cells if unsplit is None else unsplit
            line = last + 1
    except csv.Error as error:
        cause = f"a quote is never closed, or a field is longer than {csv.field_size_limit():,} characters"
        raise source.error(f"{cause}; mend the line, or check ", SEPARATOR, line=line) from error


def _unsplit(text: str, separator: str) -> Unsplit | None:
    """R and GEO put quotes round a row's name alone."""
    if text.startswith('"'):
        name, closing, others = text[1:].partition('"' + separator)
        text = name + separator + others if closing and separator not in name else text
    if '"' in text or separator == " ":
        return None
    cells = Unsplit(text.removesuffix("\n"), separator)
    return cells if len(cells) > len(text) / 50 else None


def _prepared(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Among spaces, NumPy writes the header as a comment. Below the first row, a comment is only that."""
    at_top = True
    for line in lines:
        if separator != " ":
            yield "\n" if line.isspace() and separator not in line else line
            continue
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
    try:
        rows = list(csv.reader(_prepared(lines, separator), delimiter=separator, skipinitialspace=True))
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

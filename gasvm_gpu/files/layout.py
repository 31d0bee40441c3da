"""From the rows of a text file or a sheet to the table that lies among them."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, dropwhile, islice, takewhile, tee
from statistics import median

import numpy as np

from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.files.blocks import DIVIDER, Block, Contents, Record, joined, text_blocks
from gasvm_gpu.files.cells import Form, read_numerals, text_of
from gasvm_gpu.files.columns import numbered_name
from gasvm_gpu.files.header import find_start, orange_rows, stacked_names
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import HEADER, SEPARATOR, SKIP_ROWS, TRANSPOSE, Source
from gasvm_gpu.files.transposing import transposed
from gasvm_gpu.wording import counted, quoted

_SAMPLE_CELLS = 50_000
_FOOTER_ROWS = 10
_COMMENT = re.compile(r"\s*#(\s|#|[^\W\d]{2,}\b|$)")  # not the id #17, nor #N/A
_TOTAL = re.compile(
    r"(?i)((grand |sub-?|column |overall )?tota(ls?|le|al)( \w+)?|sum(me|a|ma)?|somme|gesamt\w*"
    r"|average|avg|mean|median)( ?\(.*\))?\W*"
)


class Layout:
    """`records` start below the rows that the user has asked to skip. Messages call each a "line" or a "row"."""

    def __init__(self, records: Iterator[Record], source: Source, noun: str = "line") -> None:
        self.source, self.noun, self.notice = source, noun, source.notices.add
        self.records, ahead = tee(dropwhile(lambda record: not record[1].strip(), records))
        filled = (record for record in ahead if not record[1].isspace())
        if not (head := list(islice(filled, 12))):
            if skipped := source.options.skip_rows:
                raise source.error(f"is empty below {noun} {skipped}; check ", SKIP_ROWS)
            raise source.error("is empty; export it again")
        check_shape(1, widest := max(row.count(DIVIDER) + 1 for _, row in head), source.name)
        self.head = [*head, *islice(filled, min(200, _SAMPLE_CELLS // widest))]  # the first that are not blank
        self.rows = [list(map(text_of, row.split(DIVIDER))) for _, row in self.head]

    def contents(self) -> Contents:
        is_turned = self.source.options.transpose or self._has_features_in_rows()
        return transposed(self.grid(), self.source) if is_turned else self._table()

    def _has_features_in_rows(self) -> bool:
        """A later file that is laid out so. Numbers, such as wavelengths, could be ids by chance."""
        features = set(self.source.features)
        leading = list({min(found) for row in self.rows if (found := features.intersection(row[:2]))})
        if len(leading) <= max(1, len(self.rows) / 3) or any(len(features.intersection(row)) > 2 for row in self.rows):
            return False
        if are_words := bool((read_numerals(leading)[1] == Form.WORD).all()):
            self.notice("the model's features are in the rows, so the file is read as with ", TRANSPOSE)
        return are_words

    def _table(self) -> Contents:
        rows, places = self.rows, [f"{self.noun} {line}" for line, _ in self.head]
        named, data = find_start(rows, places, self.source)
        self._skip(top := data if named is None else named)
        if data > top + 1:
            more = f"{counted(data - top - 1, self.noun)} of units, types or further names, from {places[top + 1]}"
            self.notice(f"the header goes on for {more}; they are not data")
        usual = Counter(map(len, rows[data:] or rows[-1:])).most_common(1)[0][0]
        if named is None:
            header, fewest = [""] * usual, max(_extent(row) for row in rows[top:] if len(row) == usual)
        else:
            header = self._names(stacked_names(rows, named, data), rows[data:], places[top])
            fewest = usual if header[usual : usual + 1] == [""] else _extent(header)  # beyond a gap are notes
        if not self.source.streaming:
            check_shape(self.source.n_lines - self.head[top][0], len(header), self.source.name)
        body = self._body(data, len(header), fewest, None if named is None else self.head[top][1].rstrip())
        contents = Contents(tuple(header), text_blocks(body, len(header), self.noun))
        declared = orange_rows(rows[top + 1 : data])
        return _with_roles(contents, *declared) if declared else contents

    def grid(self) -> Block:
        """The whole of a table that has a feature in each row, with its header as the first."""
        later = self.rows[len(self.rows) // 2 :]
        extent = Counter(map(_extent, later)).most_common(1)[0][0]
        filled = median(sum(map(bool, row)) for row in later)
        are_titles = (2 * sum(map(bool, row)) < filled or _extent(row) < extent - 1 for row in self.rows[:-1])
        self._skip(top := 0 if self.source.options.skip_rows is not None else len(list(takewhile(bool, are_titles))))
        (line, header), cells = self.head[top], self.rows[top]
        first = ["", *cells] if _extent(cells) == extent - 1 and len(cells) < len(later[-1]) else cells  # as R has it
        width = max(extent, _extent(first))
        check_shape(self.source.n_lines, width, self.source.name)
        body = self._body(top + 1, width, width, header.rstrip())
        return joined(text_blocks(chain([(line, _fitted(first, width))], body), width, self.noun))

    def _skip(self, n_rows: int) -> None:
        if n_rows:
            start = quoted(" ".join(filter(None, self.rows[0])))
            skipped = f"skipped {counted(n_rows, self.noun)} above the table, starting {start}; "
            self.notice(skipped, SKIP_ROWS, " sets how many")

    def _names(self, header: list[str], data: list[list[str]], place: str) -> list[str]:
        header = [header[0].removeprefix("# ").strip(), *header[1:]]  # NumPy writes them as a comment
        width, source = len(header) + 1, self.source
        if any(len(row) != width for row in data) or 2 * sum(bool(row[-1]) for row in data) <= len(data):
            return header
        # R writes no name above its row names. The label may lack one too, or a value may hold the separator.
        firsts = [row[0] for row in data]
        forms = read_numerals(firsts)[1]
        counts_rows = firsts == [str(number + 1) for number in range(len(firsts))]
        are_row_names = counts_rows or (forms == Form.WORD).all() or (len(data) >= 10 and (forms <= Form.WHOLE).all())
        if are_row_names and len(set(firsts)) == len(firsts) > 1:
            return ["", *header]
        unnamed = [number for number in (1, width) if str(source.target) in (str(number), numbered_name(number))]
        if source.options.header or unnamed:
            is_last = unnamed == [width] and not source.options.header
            self.notice(f"{place} has a name too few; the {'last' if is_last else 'first'} column gets none")
            return [*header, ""] if is_last else ["", *header]
        raise InputError(
            f"{source.name}, {place}: {counted(width - 1, 'name')} above rows of {width} fields; ",
            *("if the label has no name, give ", Setting("target", 1), " or ", Setting("target", width)),
            *("; if the first column holds row names, give ", HEADER, "; or quote values that hold the separator"),
        )

    def _body(self, start: int, width: int, fewest: int, header: str | None) -> Iterator[Record]:
        """The rows of data from `head[start]` on, each with `width` cells. One with `fewest` or more is filled up."""
        last_above, noun = self.head[start - 1][0] if start else 0, self.noun
        records = self._filled(dropwhile(lambda record: record[0] <= last_above, self.records), width)
        # In a label file, a name alone is a sample without a label, and a note or a total is a sample too many.
        for line, row in records if self.source.is_label_file else self._without_footer(records, width):
            if row.rstrip() == header:
                self.notice(f"skipped {noun} {line}, which repeats the header")
                continue
            if row.count(DIVIDER) + 1 == width:
                yield line, row
                continue
            cells, is_comment = row.split(DIVIDER), _COMMENT.match(row)
            is_name = self.source.is_label_file and _extent(cells) == 1 and not is_comment
            if is_name or (len(cells) >= fewest and _extent(cells) <= width):
                yield line, _fitted(cells, width)
            elif len(cells) > width and not cells[width].strip():
                self.notice("skipped notes to the right of the table, beyond an empty column")
                yield line, _fitted(cells, width)
            elif row and not is_comment:
                fix = "put quotes round a value that holds the separator" if len(cells) > width else "complete the row"
                cause = f"{noun} {line}: {counted(len(cells), 'field')} where the table has {width} columns"
                raise InputError(f"{self.source.name}, {cause}; {fix}, or check ", SEPARATOR, " and ", SKIP_ROWS)

    def _filled(self, records: Iterator[Record], width: int) -> Iterator[Record]:
        """An empty row between others shifts the predictions against the user's rows, so it is pointed out."""
        first, is_due = None, self.source.streaming
        for line, row in records:
            if not row.isspace():  # "" is kept: a lone pair of quotes is how a table of one column has a gap
                if first and is_due:
                    is_due = False
                    self.notice(f"rows with every cell empty get no prediction; the first is {self.noun} {first}")
                yield line, row
            elif DIVIDER in row or width == 1:
                first = first or line

    def _without_footer(self, records: Iterator[Record], width: int) -> Iterator[Record]:
        held = deque(islice(records, 5 * _FOOTER_ROWS))
        for record in records:
            held.append(record)
            yield held.popleft()
        for _ in range(_FOOTER_ROWS):
            if len(held) < 2 or not _is_footer([row for _, row in held], width):
                break
            line, row = held.pop()
            note = quoted(row.replace(DIVIDER, " ").strip())
            self.notice(f"skipped {self.noun} {line}, a total or a note below the table: {note}")
        yield from held


def _with_roles(contents: Contents, types: list[str], roles: list[str]) -> Contents:
    def having(cells: list[str], *words: str) -> list[int]:
        marks = {*words, *(word[0] for word in words)}
        return [place for place, cell in enumerate(cells[: len(contents.header)]) if marks.intersection(cell.split())]

    nominal, target = frozenset(having(types, "discrete")), min(having(roles, "class"), default=None)
    ignored = {"the file marks them so": having(roles, "meta", "ignore", "weight")}
    return replace(contents, nominal=nominal, target=target, ignored=ignored)


def _extent(cells: Sequence[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def _fitted(cells: Sequence[str], width: int) -> str:
    return DIVIDER.join([*cells, *[""] * width][:width])


def _is_footer(rows: list[str], width: int) -> bool:
    """Whether the last of them is."""
    above, cells = rows[:-1], rows[-1].split(DIVIDER)
    filled = [cell.strip() for cell in cells if cell.strip()]
    forms = read_numerals(filled)[1]
    words = {cell for cell in compress(filled, forms == Form.WORD) if cell.strip("-")}
    if not words or any(not words.isdisjoint(map(str.strip, row.split(DIVIDER))) for row in above):
        return False
    if all(map(_TOTAL.fullmatch, words)):  # "average" and "total" can be categories, too
        leads = filled[0] in words and (len(filled) < width or "tot" in filled[0].lower())
        return leads or _has_odd_number([row for row in rows if row.count(DIVIDER) + 1 == len(cells)])
    is_remark = len(filled) == 1 and " " in filled[0] and bool(cells[0].strip()) and width > 1
    # If the first column holds such text anyway, this is a row with gaps.
    is_unusual = len(cells) < width or sum(" " in row.split(DIVIDER)[0].strip() for row in above) < len(above) / 2
    return filled[0] in ("```", "\x1a") or (is_remark and is_unusual)


def _has_odd_number(rows: list[str]) -> bool:
    """In the last row: one far larger than those above, as a sum is, or a fraction below whole numbers, as a mean."""
    values = np.abs([read_numerals([cell.strip() for cell in row.split(DIVIDER)])[0] for row in rows])
    last, others = values[-1], np.nan_to_num(values[:-1])
    return len(others) >= 5 and ((last > 2 * others.max(axis=0)) | (last % 1 > 0) & ~(others % 1).any(axis=0)).any()

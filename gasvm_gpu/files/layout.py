"""From the rows of a text file or a sheet to the table that lies among them: its header, its data and its footer."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, compress, dropwhile, islice, takewhile, tee, zip_longest

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError, Setting, counted, quoted
from gasvm_gpu.files.blocks import DIVIDER, Block, Contents, Record, joined, text_blocks
from gasvm_gpu.files.cells import Form, are_in_order, folded, read_numerals, text_of
from gasvm_gpu.files.columns import LABEL_NAMES, numbered_name
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import HEADER, NO_HEADER, SEPARATOR, SKIP_ROWS, TRANSPOSE, Source
from gasvm_gpu.files.transposing import transposed

_SAMPLE_CELLS = 50_000
_FOOTER_ROWS = 10
_COMMENT = re.compile(r"\s*#(\s|#|[^\W\d]{2,}\b|$)")  # not the id #17, nor #N/A
_TOTAL = re.compile(
    r"(?i)((grand |sub-?|column |overall )?tota(ls?|le|al)( \w+)?|sum(me|a|ma)?|somme|gesamt\w*"
    r"|average|avg|mean|median)( ?\(.*\))?\W*"
)
_USUAL_NAMES = (*LABEL_NAMES, "category", "group", "type", "id", "sample")
_ORANGE_TYPE = re.compile(r"continuous|discrete|numeric|string|text|time|[cdst]")
_ORANGE_ROLES = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S*)( |$))*")
_YEAR = re.compile(r"(19|20)\d\d")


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
        """Whether rows start with the model's features. Only words count: a wavelength may equal an id by chance."""
        features = set(self.source.features)
        leading = list({min(found) for row in self.rows if (found := features.intersection(row[:2]))})
        if len(leading) <= max(1, len(self.rows) / 3) or any(len(features.intersection(row)) > 2 for row in self.rows):
            return False
        if are_words := bool((read_numerals(leading)[1] == Form.WORD).all()):
            self.notice("the model's features are in the rows, so the file is read as with ", TRANSPOSE)
        return are_words

    def _table(self) -> Contents:
        rows, places = self.rows, [f"{self.noun} {line}" for line, _ in self.head]
        named, data = _find_start(rows, places, self.source)
        self._skip(top := data if named is None else named)
        if data > top + 1:
            more = f"{counted(data - top - 1, self.noun)} of units, types or further names, from {places[top + 1]}"
            self.notice(f"the header goes on for {more}; they are not data")
        usual = Counter(map(len, rows[data:] or rows[-1:])).most_common(1)[0][0]
        if named is None:
            header, fewest = [""] * usual, max(_extent(row) for row in rows[top:] if len(row) == usual)
        else:
            header = self._names(_stacked_names(rows, named, data), rows[data:], places[top])
            fewest = usual if header[usual : usual + 1] == [""] else _extent(header)  # beyond a gap are notes
        if not self.source.streaming:
            check_shape(self.source.n_lines - self.head[top][0], len(header), self.source.name)
        body = self._body(data, len(header), fewest, None if named is None else self.head[top][1].rstrip())
        contents = Contents(tuple(header), text_blocks(body, len(header), self.noun))
        declared = _orange_rows(rows[top + 1 : data])
        return _with_roles(contents, *declared) if declared else contents

    def grid(self) -> Block:
        """The whole of a table that has a feature in each row, with its header as the first."""
        later = self.rows[len(self.rows) // 2 :]
        extent = Counter(map(_extent, later)).most_common(1)[0][0]
        filled = np.median([sum(map(bool, row)) for row in later])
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
        """Without empty rows. One between others shifts the predictions against the user's rows, so it is noted."""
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


def _find_start(rows: list[list[str]], places: list[str], source: Source) -> tuple[int | None, int]:
    """Where the header and the data are among `rows`, the first that are not blank. `places` name them in messages."""
    sample, has_header = _Sample(rows), source.options.header
    at_top = source.options.skip_rows is not None  # the user has skipped all that is above the table
    first = 0 if at_top else sample.first_table_row()
    if has_header is False:
        return None, first
    needed, features = set(map(folded, source.needed)), "\0".join(["", *source.features, ""])
    for place, row in enumerate(rows[: 1 if at_top else first + 5] if source.features else []):
        # Some of a spectrum's wavelengths, in a run, would pass for data.
        is_named = needed <= set(map(folded, row)) or (len(row) >= 5 and "\0".join(["", *row, ""]) in features)
        if is_named and (sample.has_words_for_numbers(place) or not sample.repeats_categories(place)):
            return place, sample.after_header(place)
    if wordy := list(takewhile(sample.could_be_names, range(first, len(rows)))):
        # A row of group names above, or of units below, has fewer different cells than the names have.
        header = first if at_top else max(wordy, key=lambda place: len(set(rows[place]) - {""}))
        return header, sample.after_header(header)
    verdict = has_header or sample.is_header(first)
    if verdict is None and len(rows[first]) == sample.width:
        doubt = "this could be a header or data, as it mixes names and numbers"
        raise InputError(f"{source.name}, {places[first]}: {doubt}; say which with ", HEADER, " or ", NO_HEADER)
    if not verdict:
        source.notices.add(f"{places[first]} is read as data, not as column names; ", HEADER, " overrides that")
    elif not has_header and sample.is_number[first].any():
        reading = f"{places[first]} is read as column names, although it holds numbers"
        source.notices.add(f"{reading}; ", NO_HEADER, " overrides that")
    return (first, sample.after_header(first)) if verdict else (None, first)


class _Sample:
    """The first rows, and which of their cells and columns hold numbers or words."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows = rows
        # Whatever is above the data is short, so the later rows show what the data is like.
        self.body = range(len(rows) // 2, len(rows))
        self.width = Counter(len(rows[place]) for place in self.body).most_common(1)[0][0]
        cells = [cell for row in rows for cell in [*row, *[""] * (self.width - len(row))][: self.width]]
        self.values, forms = (each.reshape(len(rows), -1) for each in read_numerals(cells))
        self.is_number, self.is_word = forms >= Form.PADDED, forms == Form.WORD
        numbers, words = self.is_number[self.body].sum(axis=0), self.is_word[self.body].sum(axis=0)
        self.numeric: NDArray[np.bool_] = numbers > words
        self.textual: NDArray[np.bool_] = ~self.numeric & (words > 0)

    def below(self, place: int, column: int) -> list[str]:
        return [row[column] for row in self.rows[place + 1 :] if len(row) > column]

    def first_table_row(self) -> int:
        """Past any titles, export details and comments, which fill fewer cells than the rows of the table."""
        filled = [sum(map(bool, row)) for row in self.rows]
        usual = float(np.median([filled[place] for place in self.body]))
        for place, row in enumerate(self.rows[:-1]):
            fits = len(row) == self.width
            is_comment = row[0].startswith(("#", "```")) and not fits
            is_sparse = filled[place] <= usual / 2 or (filled[place] <= 2 and filled[place] < usual - 1)
            is_data = is_sparse and not self.is_word[place, self.numeric].any() and self.repeats_categories(place)
            belongs = fits and (is_data or (not row[0] and all(row[1:])))  # as an index's header
            is_note = self.is_word[place].any() and is_sparse and not belongs
            # A sentence that the separator has cut into some other number of pieces than the header below it
            is_cut = not fits and len(self.rows[place + 1]) == self.width and self.has_words_for_numbers(place + 1)
            if not (is_comment or is_note or is_cut or self._header_follows(place, filled)):
                return place
        return len(self.rows) - 1

    def has_words_for_numbers(self, place: int) -> bool:
        return bool(self.is_word[place, self.numeric].sum() > self.is_number[place, self.numeric].sum())

    def could_be_names(self, place: int) -> bool:
        """A column "spam" may hold the value "spam", but a row of data does not have a new word for every number."""
        words = {self.rows[place][column] for column in np.flatnonzero(self.numeric & self.is_word[place])}
        all_words = len(words) > 1 and not self.is_number[place, self.numeric].any()
        return all_words or (self.has_words_for_numbers(place) and not self.repeats_categories(place))

    def repeats_categories(self, place: int) -> bool:
        """Its cells occur again further down their columns, as values do and names do not."""
        row, columns = self.rows[place], np.flatnonzero(self.textual & self.is_word[place])[:50]
        n_copies = self.rows[place + 1 :].count(row)  # a header may be repeated
        return sum(self.below(place, column).count(row[column]) > n_copies for column in columns) > len(columns) / 3

    def after_header(self, header: int) -> int:
        """Past the rows of units, types, questions or further names that follow it."""
        below = self.rows[header + 1 : header + 3]
        is_qualtrics = len(below) == 2 and below[1][0].startswith('{"ImportId"')
        if _orange_rows(below) or is_qualtrics:
            return header + 3
        place = header + 1
        while place + 1 < len(self.rows) and self._describes_columns(place):
            place += 1
        return place

    def _describes_columns(self, place: int) -> bool:
        if self.repeats_categories(place):
            return False
        if self.is_number[place].any():
            return self._is_axis(place)
        row, n_words = self.rows[place], int(self.is_word[place, self.numeric].sum())
        is_unit = "".join(row[self.numeric.argmax() :][:1]).startswith(("(", "[")) or set(row) == {"", "-"}
        if n_words > 1 or (n_words and is_unit):
            return True
        for column in np.flatnonzero(self.textual & self.is_word[place])[:50]:
            values = Counter(self.below(place, column))
            if row[column] in values:
                return False
            n_words += values.total() >= 10 and len(values) <= values.total() / 4  # a new word among a few categories
        return n_words > 1

    def is_header(self, place: int) -> bool | None:
        """For a row that has no more words than numbers above the numeric columns. None if it could be either."""
        row = self.rows[place]
        column = len(row) - 1 if folded(row[-1]) in _USUAL_NAMES else 0 if folded(row[0]) in _USUAL_NAMES else None
        if column is not None and row[column] not in self.below(place, column):
            return True
        if not self.numeric.any():
            return not self.repeats_categories(place) and not self.is_number[place].any()
        if len(self.rows) == place + 1:
            return False
        numbered = [cell for cell, is_number in zip(row, self.is_number[place], strict=False) if is_number]
        if len(numbered) >= 3 and numbered == [str(number) for number in range(len(numbered))]:
            return row not in self.rows[place + 1 :] and not self.repeats_categories(place)  # as pandas numbers them
        years = [column for column, cell in enumerate(row[: self.width]) if _YEAR.fullmatch(cell)]
        below = (cell for column in years for cell in self.below(place, column))
        if len(set(numbered)) == len(numbered) == len(years) >= 2 and not any(map(_YEAR.fullmatch, below)):
            return True
        odd_word = bool(self.is_word[place, self.numeric].any())
        new_words = bool(self.is_word[place, self.textual].any()) and not self.repeats_categories(place)
        in_order = [self._is_in_order(other) for other in (place, *self.body[:5])]
        if in_order[0] and not any(in_order[1:]) and (odd_word or new_words or len(numbered) >= 12):
            # Wavelengths or years, beside the name of an id or a label. A word among them may be a stray value.
            beside = not self.is_word[place, 1:-1].any() if odd_word else len(self.rows) > 10
            return True if beside or len(numbered) >= 12 else None
        return None if odd_word and not (numbered and self.repeats_categories(place)) else False

    def _is_in_order(self, place: int) -> bool:
        return self.is_number[place].sum() > 2 and are_in_order(self.values[place])

    def _is_axis(self, place: int) -> bool:
        """Wavelengths below wavenumbers: numbers in order and of another size, above rows that are not in order."""
        below = range(place + 1, len(self.rows))
        if self.is_number[place].sum() < 8 or not self._is_in_order(place) or len(below) < 5:
            return False
        middle, data = np.nanmedian(self.values[place]), self.values[below][:, self.is_number[place]]
        is_apart = min((data <= middle).mean(), (data >= middle).mean()) < 0.1
        return is_apart and sum(map(self._is_in_order, below)) <= len(below) / 10

    def _header_follows(self, place: int, filled: list[int]) -> bool:
        """In a narrow table, details such as "Rows,150" look like data until the real header comes."""
        later = range(place + 1, min(place + 10, self.body.start + 1))
        full = (row for row in later if self.is_word[row].all() and filled[place] < filled[row] == self.width)
        headers = (self.has_words_for_numbers(row) and not self.repeats_categories(row) for row in full)
        return filled[place] <= 2 and self.is_word[place].any() and any(headers)


def _stacked_names(rows: list[list[str]], named: int, data: int) -> list[str]:
    """A name for each column from a header of several rows. A merged cell has its text in its first column and row."""
    body = rows[data:]
    names, upper = rows[named], rows[named - 1] if named and sum(map(bool, rows[named - 1])) > 1 else []
    if not body or len(set(names) - {""}) == len(names):
        return names
    used = [2 * sum(map(bool, column)) > len(body) for column in zip_longest(*body, [""] * len(names))]
    upper = upper if len(upper) == len(names) else [""] * len(names)
    for lower in (row for row in rows[named + 1 : data] if len(row) == len(names)):
        spanned = zip(names, names[1:], lower[1:], used[1:], strict=False)
        if any(low and is_used and name in ("", before) for before, name, low, is_used in spanned):
            upper, names = names, [low or name for name, low in zip(names, lower, strict=True)]
    names = [name or (up if is_used else "") for name, up, is_used in zip(names, upper, used, strict=False)]
    groups: Iterator[str] = accumulate(upper, lambda before, cell: cell or before)
    repeated = {name for name, count in Counter(names).items() if name and count > 1}
    pairs = zip(groups, names, strict=True)
    return [f"{group} {name}".strip() if name in repeated and name != group else name for group, name in pairs]


def _orange_rows(below: list[list[str]]) -> tuple[list[str], list[str]] | None:
    """The types and the roles of the columns, if the two rows below a header give them as Orange does."""
    if len(below) < 2 or not any(map(_ORANGE_TYPE.fullmatch, below[0])):
        return None
    types, roles = below[:2]
    are_types = all(_ORANGE_TYPE.fullmatch(cell) or not cell or " " in cell for cell in types)  # or lists of values
    are_letters = all(len(cell) == 1 for cell in types + roles)  # which may be data
    return (types, roles) if are_types and not are_letters and all(map(_ORANGE_ROLES.fullmatch, roles)) else None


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
    """Whether the last of `rows` is a total or a note below the table."""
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

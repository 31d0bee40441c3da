"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, takewhile, zip_longest

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError
from gasvm_gpu.files.cells import Form, are_in_order, folded, read_numerals
from gasvm_gpu.files.columns import LABEL_NAMES
from gasvm_gpu.files.source import HEADER, NO_HEADER, Source

_USUAL_NAMES = (*LABEL_NAMES, "category", "group", "type", "id", "sample")
_ORANGE_TYPE = re.compile(r"continuous|discrete|numeric|string|text|time|[cdst]")
_ORANGE_ROLES = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S*)( |$))*")
_YEAR = re.compile(r"(19|20)\d\d")


def find_start(rows: list[list[str]], places: list[str], source: Source) -> tuple[int | None, int]:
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


def orange_rows(below: list[list[str]]) -> tuple[list[str], list[str]] | None:
    """The types and the roles of the columns, if the two rows below a header give them as Orange does."""
    if len(below) < 2 or not any(map(_ORANGE_TYPE.fullmatch, below[0])):
        return None
    types, roles = below[:2]
    are_types = all(_ORANGE_TYPE.fullmatch(cell) or not cell or " " in cell for cell in types)  # or lists of values
    are_letters = all(len(cell) == 1 for cell in types + roles)  # which may be data
    return (types, roles) if are_types and not are_letters and all(map(_ORANGE_ROLES.fullmatch, roles)) else None


def stacked_names(rows: list[list[str]], named: int, data: int) -> list[str]:
    """A header may take several rows: a merged cell has its text in the first of its columns and rows."""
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


class _Sample:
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
        """Titles, export details and comments fill fewer cells than the rows of the table."""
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
        if orange_rows(below) or (len(below) == 2 and below[1][0].startswith('{"ImportId"')):  # the latter is Qualtrics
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

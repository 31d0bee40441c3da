"""What every format's reader yields: runs of rows, whose columns can be had as text or as numbers."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError, Setting, listed, quoted
from gasvm_gpu.files.cells import CURRENCY, GAPS, USUAL_GAPS, Form, are_gaps, read_numerals, text_of, words_of
from gasvm_gpu.files.columns import numbered_name, spare_name
from gasvm_gpu.files.source import DecimalMark, Source

BLOCK_CELLS = 2**19
_BLANKS = "\0" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_COMMA, _POINT = (Setting("decimal", repr(mark), f"--decimal {mark}") for mark in ",.")
# A row travels as one string, since Arrow splits it far more quickly than Python makes a string of each cell.
DIVIDER = "\x1f"  # between its cells. Python counts it as white space, so a row of empty cells is blank
Record = tuple[int, str]  # the line on which a row starts, from 1, and the row


@dataclass(frozen=True, eq=False)
class Block:
    """Columns of text, and after them those of `frame`, which come with their types. There may be none of either."""

    cells: pa.Array  # trimmed; a cell's place is the sum of its row's start and its column's, so turning costs nothing
    index: pd.Index  # (rows,): where each row is in the file
    row_starts: NDArray[np.intp]
    column_starts: NDArray[np.intp]
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of_rows(cls, cells: pa.Array, index: pd.Index, width: int) -> "Block":
        return cls(cells, index, np.arange(len(index)) * width, np.arange(width))

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, index: pd.Index | None = None) -> "Block":
        index = pd.RangeIndex(1, len(frame) + 1, name="row") if index is None else index
        return replace(cls.of_rows(pa.array([], pa.large_string()), index, 0), frame=frame.set_axis(index))

    @property
    def width(self) -> int:
        """The number of columns of text, without those of `frame`."""
        return len(self.column_starts)

    def text(self, position: int) -> pd.Series:
        if position < self.width:
            return pd.Series(self.columns([position]).to_numpy(zero_copy_only=False), self.index, dtype=object)
        words = words_of(self.frame.iloc[:, position - self.width].astype(object), known=GAPS)
        return pd.Series(words.per_row(np.array(words.distinct, object), ""), self.index, dtype=object)

    def n_filled(self, position: int) -> int:
        if position < self.width:
            return pc.sum(pc.not_equal(self.columns([position]), "")).as_py()
        return self.frame.iloc[:, position - self.width].count()

    def columns(self, positions: Sequence[int] | NDArray[np.intp], rows: Any = slice(None)) -> pa.Array:
        """The cells of these columns of text, one column after another."""
        return self.cells.take(np.add.outer(self.column_starts[positions], self.row_starts[rows]).ravel())

    def numbers(self, position: int, source: Source) -> pd.Series:
        return self.typed([position], (), source)[position]

    def typed(self, positions: Sequence[int], as_text: Collection[int], source: Source) -> pd.DataFrame:
        """Columns labelled by position: numbers where every cell is one or a gap, and otherwise text."""
        if not (stored := [position for position in positions if position >= self.width]):
            return self._parsed(positions, as_text, source)
        frame = self.frame.iloc[:, np.array(stored) - self.width].set_axis(stored, axis=1)
        texts = [place for place, dtype in frame.dtypes.items() if dtype in ("object", "str") and place not in as_text]
        if amounts := [place for place in texts if _are_amounts(frame[place])]:
            starts, n_rows = np.zeros(max(amounts) + 1, np.intp), len(frame)  # the other columns share a run of gaps
            starts[amounts] = n_rows * np.arange(1, len(amounts) + 1)
            cells = pa.array([*[""] * n_rows, *chain.from_iterable(map(self.text, amounts))], pa.large_string())
            origin = copy(source)
            if self.width:  # after text, these columns are from a label file, which has its own decimal mark
                origin.decimal = DecimalMark(source.options.decimal)
            frame[amounts] = Block(cells, self.index, np.arange(n_rows), starts)._parsed(amounts, (), origin)
        if own := [position for position in positions if position < self.width]:
            return pd.concat([self._parsed(own, as_text, source), frame], axis=1)[list(positions)]
        return frame

    def _parsed(self, positions: Sequence[int], as_text: Collection[int], source: Source) -> pd.DataFrame:
        candidates = np.array([position for position in positions if position not in as_text], dtype=np.intp)
        values, forms = self._numerals(candidates)
        self._settle_marks(candidates, values, forms, source)
        pure = ~(forms == Form.WORD).any(axis=1) & ~_are_codes(forms)
        whole = pure & (forms == Form.WHOLE).all(axis=1)
        whole[whole] = ((np.abs(counts := values[whole]) < 2**53) & (counts == counts.round())).all(axis=1)
        self._notice_currencies(candidates[pure], forms[pure], source)
        words = {position: self._words(position, USUAL_GAPS) for position in positions if position in as_text}
        for row in np.flatnonzero(~pure):
            column = self._words(candidates[row])
            respelt = (forms[row] >= Form.WHOLE) & np.isfinite(values[row])
            if not _are_codes(forms[row]) and 4 * respelt.sum() > (forms[row] == Form.WORD).sum():
                # The words stay, so that the encoding can report them with their rows.
                column[respelt] = [text_of(value) for value in values[row, respelt].tolist()]
            words[candidates[row]] = column
        parts = [
            pd.DataFrame(values[whole].T.astype(np.int64), self.index, candidates[whole], copy=False),
            pd.DataFrame(values[pure & ~whole].T, self.index, candidates[pure & ~whole], copy=False),
            pd.DataFrame(words, self.index),
        ]
        return pd.concat(parts, axis=1)[list(positions)]

    def _words(self, position: int, gaps: tuple[str, ...] = GAPS) -> NDArray[np.object_]:
        column = self.columns([position])
        return pc.if_else(are_gaps(column, gaps), None, column).to_pandas().to_numpy(object, True)

    def _numerals(self, positions: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        """Each cell's value and its Form, both (positions, rows)."""
        n_rows = len(self.index)
        values, forms = np.empty((len(positions), n_rows)), np.empty((len(positions), n_rows), dtype=np.int8)
        step = max(1, BLOCK_CELLS // n_rows)

        def read(start: int) -> None:
            part = slice(start, start + step)
            values[part].ravel()[:], forms[part].ravel()[:] = read_numerals(self.columns(positions[part]))

        with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:  # Arrow lets go of the interpreter
            list(pool.map(read, range(0, len(positions), step)))
        return values, forms

    def _notice_currencies(self, positions: NDArray[np.intp], forms: NDArray[np.int8], source: Source) -> None:
        firsts = self.cells.take(self.row_starts[(forms > Form.GAP).argmax(axis=1)] + self.column_starts[positions])
        for position in positions[pc.match_substring_regex(firsts, CURRENCY).to_numpy(False)]:
            signs = pc.extract_regex(self.columns([position]), f"(?P<sign>{CURRENCY})").drop_null().field(0)
            if len(signs := sorted(signs.unique().to_pylist())) > 1:
                source.notices.add(f"column {position + 1} mixes {listed(signs)}, and the amounts are not converted")

    def _settle_marks(self, positions: NDArray[Any], values: NDArray[Any], forms: NDArray[Any], source: Source) -> None:
        if (decimal := source.decimal).given == ".":
            forms[forms == Form.COMMA] = Form.WORD
        own_lead = _comma_lead(forms)
        decimal.commas_lead_by += int(own_lead.sum())
        decimal.columns_with_commas |= set(positions[own_lead > 0].tolist())
        unsure = (forms >= Form.POINT_OR_THOUSANDS).any(axis=1) & (_is_mostly_numbers(forms))
        file_lead = decimal.commas_lead_by
        if not decimal.given and not file_lead and (own_lead[unsure] == 0).any():
            file_lead = int(_comma_lead(self._numerals(np.setdiff1d(np.arange(self.width), positions))[1]).sum())
        leads = np.where(own_lead == 0, file_lead, own_lead)
        leads = np.full_like(leads, {",": 1, ".": -1}[decimal.given]) if decimal.given else leads
        are_plain = (leads < (not decimal.semicolons)) & (forms != Form.COMMA_OR_THOUSANDS).all(axis=1)
        for row in np.flatnonzero(unsure & ~are_plain):
            lead = leads[row]
            thousands = forms[row] == (Form.POINT_OR_THOUSANDS if lead > 0 else Form.COMMA_OR_THOUSANDS)
            if not lead and (thousands.any() or decimal.semicolons):
                first = int((forms[row] >= Form.POINT_OR_THOUSANDS).argmax())
                cell, place = quoted(self.text(positions[row]).iloc[first]), f"{self.index.name} {self.index[first]}"
                doubt = f"{place}, column {positions[row] + 1}: the mark in {cell} could mean decimals or thousands"
                if thousands.any() or (forms[row] == Form.WHOLE).any():
                    raise InputError(f"{source.name}, {doubt}; name the decimal mark with ", _COMMA, " or ", _POINT)
                source.notices.add(f"{doubt}; it is read as decimals, and ", _COMMA, " overrides that")
                decimal.semicolons = False  # said once
            values[row, thousands] = (values[row, thousands] * 1000).round()


@dataclass(frozen=True)
class Contents:
    header: tuple[str, ...]  # "" for a column without a name
    blocks: Iterator[Block]
    nominal: frozenset[int] = frozenset()  # columns that the file declares to be categories
    target: int | None = None  # the column that the file declares to be the label
    ignored: dict[str, list[int]] = field(default_factory=dict)  # columns that are not features, by the reason
    transposed: bool = False  # the reader has seen to it that the samples are in the rows
    non_samples: tuple[str, ...] = ()  # the columns of numbers that it has left out for that
    namesakes: tuple[str, ...] = ()  # features whose rows had one name, and that only their order tells apart
    samples: int | None = None  # the column of the samples' names
    annotations: tuple[int, ...] = ()  # columns that describe them: a target, groups or an order, but never features
    targets: tuple[int, ...] | None = None  # those of them that a default target is among, if no feature can be it
    weights: dict[int, str] = field(default_factory=dict)  # by line, of the rows read so far that declare one

    @cached_property
    def names(self) -> list[str]:
        """The header, with a name for every column that has none."""
        taken = set(self.header)
        return [name or spare_name(numbered_name(number), taken) for number, name in enumerate(self.header, 1)]

    def annotated(self, columns: Mapping[str, list[str]]) -> "Contents":
        block, width = joined(self.blocks), len(self.header)
        added = pd.DataFrame(columns, block.index, dtype=object)
        block = replace(block, frame=pd.concat([block.frame.reindex(block.index), added], axis=1))
        annotations = (*self.annotations, *range(width, width + len(columns)))
        return replace(self, header=(*self.header, *columns), blocks=iter([block]), annotations=annotations)


def joined(blocks: Iterable[Block]) -> Block:
    first, *others = blocks = list(blocks)
    if not others:
        return first
    index = first.index.append([block.index for block in others])
    whole = Block.of_rows(pa.concat_arrays([block.cells for block in blocks]), index, first.width)
    return replace(whole, frame=pd.concat([block.frame for block in blocks]))


def row_of(cells: Sequence[str]) -> str:
    row = DIVIDER.join(cells)
    return row if row.count(DIVIDER) < len(cells) else DIVIDER.join(cell.replace(DIVIDER, " ") for cell in cells)


def text_blocks(records: Iterator[Record], width: int, row_noun: str) -> Iterator[Block]:
    """Records of `width` cells each, gathered into blocks."""
    while batch := dict(islice(records, max(1, BLOCK_CELLS // width))):
        cells = pc.split_pattern(pa.array(batch.values(), pa.large_string()), DIVIDER).flatten()
        yield Block.of_rows(pc.utf8_trim(cells, _BLANKS), pd.Index(np.array(list(batch)), name=row_noun), width)


def _are_amounts(column: pd.Series) -> bool:
    """Whether a typed file's column of text holds numbers that are written as 1,234.50 or $12."""
    words = words_of(column.dropna().iloc[:1000], known=GAPS)
    numerals = read_numerals(words.distinct)[1] >= Form.WHOLE
    return bool(2 * words.counts[numerals].sum() > words.counts.sum() and np.isnan(words.numbers()[numerals]).any())


def _are_codes(forms: NDArray[np.int8]) -> NDArray[np.bool_]:
    return (forms == Form.PADDED).any(axis=-1) & (forms <= Form.WHOLE).all(axis=-1)


def _is_mostly_numbers(forms: NDArray[np.int8]) -> NDArray[np.bool_]:
    return 4 * (forms >= Form.PADDED).sum(axis=1) > (forms == Form.WORD).sum(axis=1)


def _comma_lead(forms: NDArray[np.int8]) -> NDArray[np.intp]:
    return ((forms == Form.COMMA).sum(axis=1) - (forms == Form.POINT).sum(axis=1)) * _is_mostly_numbers(forms)

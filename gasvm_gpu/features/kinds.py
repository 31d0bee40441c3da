"""Deciding what each column is, without looking at the labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import Notices, counted, listed, quoted
from gasvm_gpu.features.table import Table, infinity_error
from gasvm_gpu.files.cells import CURRENCY, DATE, TRUTH, ZERO_PADDED, Words, bare, folded, words_of

MAX_CATEGORIES = 64
NUMBER_KINDS = ("numeric", "boolean")
LEFT_OUT = {
    "constant": "the same value in every row",
    "empty": "no values",
    "id": "unique ids, which say nothing about new rows",
    "date": "dates or times; to use them, turn them into numbers such as an age",
    "text": "free text",
}
KINDS = (*NUMBER_KINDS, "categorical", *LEFT_OUT)

_MANY_VALUES, _FEW_LETTERS = 20, 8


@dataclass(unsafe_hash=True)  # never changed, but a frozen one is slow to make by the thousand
class Feature:
    """One of the user's columns, as it was in training."""

    name: str
    kind: str  # one of KINDS
    missing: int = 0  # gaps, stray words included
    strays: int = 0  # words in a numeric column
    low: float = 0.0
    high: float = 1.0
    fill: float = 0.0  # the median, which stands in for a gap
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """Its number of matrix columns."""
        return len(self.categories) if len(self.categories) > 2 else int(self.kind not in LEFT_OUT)


class Profile(NamedTuple):
    """Of a column as it comes, before any preprocessing. Categories count by their codes."""

    low: float
    median: float
    high: float
    gaps: float  # a share of the rows
    commonest: float  # the share of the commonest value
    small: float = 0.0  # the first, fifth and ninth deciles of the absolute values other than 0, if known
    usual: float = 0.0
    large: float = 0.0


def fit_features(table: Table, categorical: Sequence[int], notices: Notices) -> list[Feature]:
    """One for each column."""
    declared = np.isin(np.arange(table.n_columns), categorical)
    plain = table.is_numeric & ~declared
    features: dict[int, Feature] = {}
    for block in table.blocks(np.flatnonzero(plain)):
        places, kinds = block.tolist(), np.where(table.dtype_kinds[block] == "b", "boolean", "numeric").tolist()
        fitted = _number_features([table.column_names[place] for place in places], kinds, table.numbers(block))
        features.update(zip(places, fitted, strict=True))
    for position in np.flatnonzero(~plain).tolist():
        features[position] = _word_feature(table, position, declared[position], notices)
    return [features[position] for position in range(table.n_columns)]


def numbers_at(table: Table, positions: NDArray[np.intp], notices: Notices, features: Sequence[Feature] = ()) -> Floats:
    """(rows, positions): a copy, however the columns are stored. `features` are those that they were in training."""
    if (plain := table.is_numeric[positions]).all():
        return table.numbers(positions)
    values = np.empty((table.n_rows, len(positions)))
    values[:, plain] = table.numbers(positions[plain])
    for place in np.flatnonzero(~plain).tolist():
        values[:, place] = _numbers_among_words(table, positions[place], notices, features[place] if features else None)
    return values


def number_blocks(table: Table, features: Sequence[Feature]) -> Iterator[tuple[NDArray[np.intp], Floats]]:
    """The positions and values of the columns that are numbers, some at a time. `features` were fitted on `table`."""
    for block in table.blocks(np.flatnonzero([feature.kind in NUMBER_KINDS for feature in features])):
        yield block, numbers_at(table, block, Notices.silent(), [features[place] for place in block.tolist()])


def _numbers_among_words(table: Table, position: int, notices: Notices, feature: Feature | None) -> Floats:
    """A word is a gap, but yes and no are numbers where the feature ran from 0 to 1."""
    words, is_known = words_of(table.column(position)), feature and feature.strays  # training has reported such words
    numbers = words.numbers()
    if feature and (feature.low, feature.high) == (0, 1) and not is_known:
        for code in np.flatnonzero(np.isnan(numbers)):
            numbers[code] = TRUTH.get(words.distinct[code].casefold(), np.nan)
    column = words.per_row(numbers, np.nan)
    if np.isinf(numbers).any():
        raise infinity_error(table, int(np.isinf(column).argmax()), position)
    if len(rows := np.flatnonzero(np.isnan(column) & (words.codes >= 0))) and not is_known:
        examples = ", ".join(f"{quoted(words.distinct[words.codes[row]])} at {table.row_name(row)}" for row in rows[:3])
        found = f"column {quoted(table.name(position))} is numeric but has {counted(len(rows), 'other value')}"
        notices.add(f"{found}, read as missing: {examples}{', ...' if len(rows) > 3 else ''}")
    return column


def _number_features(names: list[str], kinds: list[str], numbers: Floats) -> Iterator[Feature]:
    ordered = np.sort(numbers, axis=0).T  # gaps go last
    gaps = np.isnan(ordered).sum(axis=1)
    last = np.maximum(len(numbers) - gaps - 1, 0)
    lows, highs, below, above = ordered[np.arange(len(ordered)), [0 * last, last, last // 2, (last + 1) // 2]]
    medians = np.clip(below / 2 + above / 2, lows, highs)
    figures = (each.tolist() for each in (gaps, lows, highs, medians))
    for name, kind, missing, low, high, median in zip(names, kinds, *figures, strict=True):
        if low < high:
            yield Feature(name, kind, missing, low=low, high=high, fill=median)
        else:
            yield Feature(name, "constant" if low == high else "empty", missing)


def _word_feature(table: Table, position: int, declared: bool, notices: Notices) -> Feature:
    name, column = table.name(position), table.column(position)
    if column.dtype.kind in "mM" and not declared:
        return Feature(name, "date", int(column.isna().sum()))
    words = words_of(column)
    missing = int((words.codes < 0).sum())
    if not words.distinct:
        return Feature(name, "empty", missing)
    if not declared and not isinstance(column.dtype, pd.CategoricalDtype):
        is_boolean = len(words.distinct) > 1 and all(word.casefold() in ("true", "false") for word in words.distinct)
        if is_boolean or _mostly_numbers(words):
            values = _numbers_among_words(table, position, notices, Feature(name, "boolean") if is_boolean else None)
            (feature,) = _number_features([name], ["boolean" if is_boolean else "numeric"], values[:, None])
            return replace(feature, strays=feature.missing - missing)
    kind = "categorical" if declared else _word_kind(words)
    if not declared and kind != "date" and len(words.distinct) > _MANY_VALUES / 2 and _are_amounts(words):
        found = f"column {quoted(name)} seems to hold numbers written as text, such as {quoted(words.distinct[0])}"
        notices.add(f"{found}; make them plain numbers, without units")
        kind = "text" if kind == "id" else kind
    elif kind == "categorical" and not declared and len(words.distinct) > _MANY_VALUES and _are_digits(words):
        found = f"column {quoted(name)} is read as {len(words.distinct):,} codes, since it has leading zeros"
        notices.add(f"{found}; if it is a measurement, write it without them")
    if kind != "categorical":
        return Feature(name, kind, missing)
    usual = set(usual_spellings(words, notices, name))  # the slips are matched to them loosely
    ranked = sorted(zip((-words.counts).tolist(), words.distinct, strict=True))
    by_frequency = [word for _, word in ranked if word in usual]
    if len(by_frequency) == 1 and not missing:  # one word among gaps is a ticked box
        return Feature(name, "constant")
    if len(by_frequency) > MAX_CATEGORIES:
        found = f"column {quoted(name)} has {len(by_frequency):,} categories, such as {listed(by_frequency[:3])}"
        notices.add(f"{found}; the {MAX_CATEGORIES} most frequent are told apart and the rest count as one")
    return Feature(name, kind, missing, categories=tuple(sorted(by_frequency[:MAX_CATEGORIES])))


def _mostly_numbers(words: Words) -> bool:
    """Measurements with stray words, as against codes such as 007 or categories such as 2, 3, 4, "5more"."""
    counts, is_number = words.counts, ~np.isnan(words.numbers())
    if words.matching(ZERO_PADDED).any() and words.matching(r"^\d+$")[is_number].all():
        return False
    number_rows, word_rows = counts[is_number].sum(), counts[~is_number].sum()
    if word_rows < number_rows and word_rows <= max(2, counts.sum() / 10):
        return True
    return is_number.sum() > max(_MANY_VALUES / 2, 2 * (~is_number).sum())


def _are_digits(words: Words) -> bool:
    return bool(words.matching(ZERO_PADDED).any() and words.matching(r"^\d+$").mean() > 0.5)


def _are_amounts(words: Words) -> bool:
    """Such as 12 kg, 3.5mm, $1,200.50 and 40%, but not the seat 12A or the ward 3rd."""
    number = rf"^({CURRENCY})?[^\pL\pN]*\d[\d ]*"
    return bool(words.matching(rf"{number}(([.,]\d+)+\D{{0,8}}| \D{{1,8}}|[%°]\D?|(k?g|[cmk]m|mg|ml))$").mean() > 0.5)


def _word_kind(words: Words) -> str:
    counts = words.counts
    n_distinct, n_present = len(counts), counts.sum()
    if counts[words.matching(DATE)].sum() >= 0.8 * n_present:
        return "date"
    length = np.mean([len(word.split()) for word in words.distinct[:1000]])
    if n_distinct > n_present * (0.5 if n_distinct > _MANY_VALUES else 0.9) and n_distinct > 3:
        return "text" if length >= 3 else "id"
    # Stock remarks repeat, but unlike the answers to a question many of them occur once.
    if length >= 4 and n_distinct >= 5 and (counts == 1).mean() >= 0.4:
        return "text"
    return "categorical"


def left_out_notices(features: list[Feature]) -> Iterator[str]:
    left_out = [feature for feature in features if feature.kind in LEFT_OUT]
    for kind, reason in LEFT_OUT.items():
        if names := [feature.name for feature in left_out if feature.kind == kind]:
            subject = f"column {listed(names)} is" if len(names) == 1 else f"columns {listed(names)} are"
            yield f"{subject} left out: {reason}"


def usual_spellings(words: Words, notices: Notices, column: str) -> list[str]:
    """For each distinct word, the word that it stands for.

    YES, Yes, yes. and 'yes' are one word, and so is a rare y in a column of Y and N. Genotypes such as AA and Aa, or
    the letters of an alphabet, are not.
    """
    counts = words.counts
    vocabulary = set(map(folded, words.distinct))
    n_words, are_answers = len(vocabulary), vocabulary in ({"y", "n"}, {"t", "f"}, {"m", "f"})
    commonest: dict[str, int] = {}
    spellings = list(words.distinct)
    merged, apart = [], []
    for code in np.argsort(-counts, kind="stable").tolist():
        word = words.distinct[code]
        common = commonest.setdefault(folded(word), code)
        if common == code or (len(word) == 1 and n_words > _FEW_LETTERS):
            continue
        pair = f"{quoted(word)} ({counted(counts[code], 'row')}) and {quoted(words.distinct[common])}"
        could_be_slip = len(word) > 2 or folded(word) == "no" or (len(word) == 1 and n_words == 2)
        is_genotype = folded(word)[::2] == folded(word)[1::2]
        is_word = n_words > 1 and not is_genotype and (len(folded(word)) > 2 or folded(word) in ("no", "ok"))
        is_same = is_word or are_answers or bare(word) == bare(words.distinct[common])
        if is_same or (could_be_slip and counts[code] <= counts[common] / 3):
            spellings[code] = words.distinct[common]
            merged.append(pair)
        else:
            apart.append(pair)
    for pairs, outcome in ((merged, "are read as one"), (apart, "are kept apart; spell them alike if they are one")):
        if pairs:
            notices.add(f"in column {quoted(column)}, {'; '.join(pairs[:3])} {outcome}")
    return spellings

"""Rows that are copies or blends of others, as oversampling leaves them. Across a split they are simply recalled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from gasvm_gpu.features.table import Table

_BEYOND_CHANCE = 3  # times as many repeats as chance explains
_NEGLIGIBLE = 0.02  # of each class: recalling so few cannot move a score by more
_LARGEST_SET = 0.2  # of the rows. A larger set, such as all the blank rows, fits in no fold and is a kind of case
_FEW_DISTINCT, _OFTEN = 20, 3
_FIRST_COLUMNS = 16  # these alone tell the rows of most tables apart

_PROBES, _NEIGHBOURS, _BLEND_COLUMNS, _BLEND_ROWS = 24, 100, 64, 20_000
_STRAIGHT, _NEARLY_STRAIGHT = 1e-5, 1e-3  # 1 + an angle's cosine. In six columns or more, even the second is no chance
_DIRECTIONS = 1e5  # on a grid of rounded values that allows a step fewer, rows line up by chance
_MANY_BLENDS = 0.2


def copied_rows(table: Table, y: NDArray[Any]) -> NDArray[np.intp] | None:
    """(rows,): a code that equal rows share. None if the table repeats no more rows than its coarse values explain.

    In a coarse table new rows will repeat the old ones too, so there a repeat across a split is fair.
    """
    n_rows, hashes = table.n_rows, row_hashes(table, until_distinct=True)
    if pd.Index(hashes).is_unique:
        return None
    codes = pd.factorize(hashes)[0]
    sizes, labels = np.bincount(codes), pd.factorize(y)[0]
    if len(sizes) < min(_FEW_DISTINCT, n_rows / _OFTEN):
        return None
    codes = pd.factorize(np.where(sizes[codes] > max(_LARGEST_SET * n_rows, _OFTEN), -1 - np.arange(n_rows), codes))[0]
    repeated = pd.Index(codes * (labels.max() + 1) + labels).duplicated()
    if (np.bincount(labels, repeated) <= _NEGLIGIBLE * np.bincount(labels)).all():
        return None
    first = ~pd.Index(codes).duplicated()
    relabelled = np.count_nonzero(~first & ~repeated)  # a copy keeps its label, so these met by chance
    return codes if repeated.sum() > _BEYOND_CHANCE * (relabelled + _chance_pairs(table, first)) else None


def row_hashes(table: Table, until_distinct: bool = False) -> NDArray[np.uint64]:
    """(rows,): equal for equal rows. `until_distinct` spares the later columns once all rows differ."""
    hashes = np.zeros(table.n_rows, np.uint64)
    for block in _hashed_columns(table):
        hashes += block.sum(axis=1, dtype=np.uint64)
        if until_distinct and pd.Index(hashes).is_unique:
            break
    return hashes


def copies_among(test: Table, test_y: NDArray[Any], train: Table, train_y: NDArray[Any]) -> NDArray[np.bool_]:
    """(test rows,): those that repeat a training row and its label, unless coarse values explain that."""
    known, hashes = row_hashes(train), row_hashes(test)
    repeats = np.isin(hashes, known)
    copied = pd.MultiIndex.from_arrays([hashes, test_y]).isin(pd.MultiIndex.from_arrays([known, train_y]))
    chance = _chance_pairs(train, ~pd.Index(known).duplicated()) * 2 * test.n_rows / train.n_rows
    return copied & (copied.sum() > _BEYOND_CHANCE * (np.count_nonzero(repeats & ~copied) + chance))


def _hashed_columns(table: Table) -> Iterator[NDArray[np.uint64]]:
    """(rows, some columns), each column hashed in its own way. Text that never repeats is an id, and is left out."""
    numeric = np.flatnonzero(table.is_numeric)
    for block in (*table.blocks(numeric[:_FIRST_COLUMNS]), *table.blocks(numeric[_FIRST_COLUMNS:])):
        yield _hashed(np.nan_to_num(table.numbers(block) + 0.0, nan=np.inf).view(np.uint64), block)
    for position in np.flatnonzero(~table.is_numeric).tolist():
        codes, distinct = pd.factorize(table.column(position).astype(str))
        if len(distinct) < table.n_rows:
            yield _hashed(codes.astype(np.uint64)[:, None], np.array([position]))


def _hashed(cells: NDArray[np.uint64], positions: NDArray[np.intp]) -> NDArray[np.uint64]:
    return pd.util.hash_array((cells ^ pd.util.hash_array(positions)).ravel()).reshape(cells.shape)


def _chance_pairs(table: Table, distinct: NDArray[np.bool_]) -> float:
    """The pairs of equal rows to be expected if each column were drawn on its own from the distinct rows' values."""
    pairs = table.n_rows * (table.n_rows - 1) / 2
    for block in _hashed_columns(table):
        for column in block[distinct].T:
            pairs *= np.square(np.unique(column, return_counts=True)[1] / len(column)).sum()
            if pairs < 0.01:
                return 0.0
    return pairs


def blended_classes(table: Table, labels: NDArray[np.int32]) -> list[int]:
    """The classes in which many rows lie on the line between two others, where SMOTE and ADASYN put theirs.

    Some class must be free of such rows. Otherwise it is the columns that depend on each other.
    """
    members = {label: np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) >= _PROBES)}
    if len(members) < 2 or not len(numeric := np.flatnonzero(table.is_numeric)[:_BLEND_COLUMNS]):
        return []
    columns, shares = table.select(numeric), {}
    for label, rows in members.items():
        some = columns.take(rows[:: -(-len(rows) // _BLEND_ROWS)])
        shares[int(label)] = _share_of_blends(some.numbers(np.arange(len(numeric))))
    return [label for label, share in shares.items() if share >= _MANY_BLENDS > 4 * min(shares.values())]


def _share_of_blends(rows: NDArray[np.float64]) -> float:
    with np.errstate(all="ignore"):
        rows = np.nan_to_num(rows / np.ptp(rows, axis=0), posinf=0, neginf=0)  # a column with a gap is left out
    probes = rows[np.linspace(0, len(rows) - 1, _PROBES).astype(np.intp)]
    lengths = cdist(probes, rows)
    lengths[lengths == 0] = np.inf  # an equal row lies in no direction
    nearest = np.argsort(lengths, axis=1)[:, :_NEIGHBOURS]
    steps = rows[nearest] - probes[:, None]  # (probes, neighbours, columns)
    directions = steps / np.take_along_axis(lengths, nearest, axis=1)[..., None]
    bends = 1 + np.array([(each @ each.T).min(axis=0) for each in directions])
    if not (bends < _NEARLY_STRAIGHT).any():
        return 0.0
    jumps = np.diff(np.sort(rows, axis=0), axis=0)
    choices = np.log1p(2 * np.abs(steps) / np.where(jumps > 1e-12, jumps, 1).min(axis=0))
    n_columns = np.count_nonzero(choices > 2, axis=2)
    telling = (n_columns >= 3) & (choices.sum(axis=2) - choices.max(axis=2) > np.log(_DIRECTIONS))
    return float((telling & (bends < np.where(n_columns >= 6, _NEARLY_STRAIGHT, _STRAIGHT))).any(axis=1).mean())

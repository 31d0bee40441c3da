"""One view of a DataFrame, an array or a sparse matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from gasvm_gpu.errors import InputError, Setting, quoted
from gasvm_gpu.files.columns import find_column, find_columns, refuse_duplicates

_BLOCK_CELLS, _BLOCK_COLUMNS, _COPIED_CELLS = 2**22, 2048, 10**7
_RUNS, _RUN_ROWS = 100, 1000


@dataclass(frozen=True, eq=False)
class Table:
    values: Any  # (rows, columns): a DataFrame, a numeric array or a CSC array
    names: tuple[str, ...] | None
    dtype_kinds: NDArray[np.str_]  # (columns,): NumPy's letter for each column's type

    @classmethod
    def of_numbers(cls, values: Any, names: tuple[str, ...] | None = None) -> "Table":
        """From an array that needs no checks."""
        return cls(values, names, np.full(values.shape[1], values.dtype.kind))

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def n_columns(self) -> int:
        return self.values.shape[1]

    @cached_property
    def is_numeric(self) -> NDArray[np.bool_]:
        """(columns,): stored as numbers or truth values, so that `numbers` can read it."""
        return np.isin(self.dtype_kinds, list("biuf"))

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{position}" for position in range(self.n_columns))

    def name(self, position: int) -> str:
        return self.column_names[position]

    def row_name(self, row: int) -> str:
        """A DataFrame's own label for the row. One that came from a file is indexed by line."""
        if not isinstance(self.values, pd.DataFrame):
            return f"row {row}"
        label = self.values.index[row]
        noun = self.values.index.name if self.values.index.name in ("line", "sample") else "row"
        return f"{noun} {label if isinstance(label, Integral) else quoted(label)}"

    def position(self, column: str | int, what: str) -> int:
        """Where a column is, given its name or its position from 0. `what` is the setting that asks."""
        return find_column(column, self.column_names, Setting(what), "X", base=0)

    def take(self, rows: NDArray[np.integer]) -> "Table":
        values = self.values
        return replace(self, values=values.iloc[rows] if isinstance(values, pd.DataFrame) else values[rows])

    def sampled_rows(self) -> NDArray[np.intp]:
        """All, or of a long table some runs of neighbours: an id, a subject or a series shows only in those."""
        if self.n_rows <= _RUNS * _RUN_ROWS:
            return np.arange(self.n_rows)
        starts = np.linspace(0, self.n_rows - _RUN_ROWS, _RUNS, dtype=np.intp)
        return (starts[:, None] + np.arange(_RUN_ROWS)).ravel()

    def select(self, positions: NDArray[np.intp], names: Sequence[str] = ()) -> "Table":
        values = self.values.iloc[:, positions] if isinstance(self.values, pd.DataFrame) else self.values[:, positions]
        return Table(values, tuple(names or map(self.name, positions.tolist())), self.dtype_kinds[positions])

    def with_numbers(self, positions: NDArray[np.intp], numbers: NDArray[np.float64]) -> "Table":
        """With `numbers` in place of these columns."""
        kept = ~np.isin(np.arange(self.n_columns), positions)
        if isinstance(frame := self.values, pd.DataFrame):  # `isetitem` can put columns of mixed types out of order
            parts = [pd.DataFrame(numbers, frame.index, copy=False), frame.iloc[:, kept]]
            order = np.argsort(np.append(positions, np.flatnonzero(kept)))
            values = pd.concat(parts, axis=1).iloc[:, order].set_axis(frame.columns, axis=1)
        else:
            values = self.numbers(np.arange(self.n_columns))
            values[:, positions] = numbers
        return Table(values, self.names, np.where(kept, self.dtype_kinds, "f"))

    def column(self, position: int) -> pd.Series:
        if isinstance(self.values, pd.DataFrame):
            return self.values.iloc[:, position]
        if sparse.issparse(self.values):
            return pd.Series(self.values[:, [position]].toarray().ravel())
        return pd.Series(self.values[:, position])

    def numbers(self, positions: NDArray[np.intp]) -> NDArray[np.float64]:
        """(rows, positions): a dense copy of numeric columns, with NaN for gaps."""
        values, columns = self.values, as_slice(positions)
        if isinstance(values, pd.DataFrame):
            return values.iloc[:, columns].to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        if sparse.issparse(values):
            return values[:, columns].astype(np.float64).toarray()
        return values[:, columns].astype(np.float64, order="F", copy=isinstance(columns, slice))

    def blocks(self, columns: Sequence[int] | NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
        """`columns` in runs that are small enough to copy. Those of a short table then fit in the cache."""
        step = min(max(1, _BLOCK_CELLS // self.n_rows), _BLOCK_COLUMNS)
        for start in range(0, len(columns), step):
            yield np.asarray(columns[start : start + step], dtype=np.intp)


def as_slice(positions: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """If they are adjacent, since a slice is copied much faster."""
    return slice(positions[0], positions[-1] + 1) if len(positions) and (np.diff(positions) == 1).all() else positions


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if not isinstance(X, pd.DataFrame) and hasattr(X, "to_pandas"):  # Polars, Arrow and cuDF keep their names
        X = X.to_pandas()
    table = _from_frame(X) if isinstance(X, pd.DataFrame) else _from_array(X)
    _refuse_infinity(table)
    return table


def column_positions(table: Table, columns: Any, setting: str) -> list[int]:
    """Columns given by name, by position, as a range "FIRST:LAST" of either, or as a mask of truth values."""
    if columns is None:
        return []
    columns = [columns] if np.isscalar(columns) else list(columns)
    if len(columns) == table.n_columns and all(isinstance(column, bool | np.bool_) for column in columns):
        return np.flatnonzero(columns).tolist()
    return list(chain.from_iterable(find_columns(columns, table.column_names, Setting(setting), "X", base=0)))


def infinity_error(table: Table, row: int, position: int) -> InputError:
    cause = f"column {quoted(table.name(position))} contains infinity at {table.row_name(row)}"
    return InputError(f"{cause}; replace it with a number or a missing value")


def _from_frame(frame: pd.DataFrame) -> Table:
    if 0 in frame.shape:
        _checked(np.empty(frame.shape))
    columns, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    names = tuple(map(str, columns)) if all(isinstance(name, str) for name in columns) else None
    refuse_duplicates(names or (), "X")
    if np.dtype(object) in set(dtypes):
        frame = frame.infer_objects()
        dtypes = frame.dtypes.tolist()
    table = Table(frame, names, np.array([dtype.kind for dtype in dtypes]))
    if "c" in table.dtype_kinds:
        name = table.name(int(np.argmax(table.dtype_kinds == "c")))
        raise InputError(f"Complex data not supported: split column {quoted(name)} into two real columns")
    return table


def consolidated(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas may hold each column apart, which slows every slice. A copy joins them, and NumPy makes one faster."""
    if not 0 < frame.size < _COPIED_CELLS:
        return frame
    dtype, *others = set(frame.dtypes.tolist())
    if others or dtype not in (np.float64, np.float32, np.int64):
        return frame.copy()
    return pd.DataFrame(frame.to_numpy(), frame.index, frame.columns, copy=False).__finalize__(frame)


def _from_array(X: Any) -> Table:
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    values = _checked(X)
    if sparse.issparse(values):
        values = sparse.csc_array(values)
    elif values.dtype.kind not in "biuf":
        # NumPy turns every number in a list of mixed rows into text.
        return _from_frame(pd.DataFrame(np.array(X, dtype=object) if isinstance(X, list | tuple) else values))
    return Table.of_numbers(values)


def _checked(X: Any) -> Any:
    try:
        return check_array(X, accept_sparse=["csc", "csr"], dtype=None, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from error


def _refuse_infinity(table: Table) -> None:
    suspects = np.flatnonzero(table.dtype_kinds == "f")
    if sparse.issparse(table.values):
        suspects = np.searchsorted(table.values.indptr, np.flatnonzero(np.isinf(table.values.data)), "right") - 1
    for block in table.blocks(suspects):
        infinite = np.isinf(table.numbers(block))
        if infinite.any():
            row, column = np.argwhere(infinite)[0]
            raise infinity_error(table, row, block[column])

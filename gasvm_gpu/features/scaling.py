"""Scalings that one outlier or a heavy tail cannot squeeze. Each follows the encoding's min-max, column by column."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats

SCALINGS = ("minmax", "robust", "rank")
N_KNOTS = 21
_DEVIATION = 12**-0.5  # of ranks, so that under either scaling numbers weigh alike against categories
_MOST_ROWS = 20_000  # that a scaling is fitted on
_CELLS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Scaling:
    """robust is (asinh((x - median) / spread) - shift) / unit. rank runs in straight lines between quantiles."""

    name: str = "minmax"
    columns: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # those with over two values
    parameters: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # (those four, or the quantiles, columns)

    @classmethod
    def fit(cls, name: str, matrix: Floats) -> Self:
        if name == "minmax":
            return cls()
        ordered = np.sort(matrix[:: -(-len(matrix) // _MOST_ROWS)], axis=0)
        columns = np.flatnonzero(np.count_nonzero(np.diff(ordered, axis=0), axis=0) > 1).astype(np.int64)
        # Rows of their own, so that a column's sums do not depend on which others are there.
        return cls(name, columns, (_robust if name == "robust" else _knots)(ordered.T[columns]))

    def apply(self, matrix: Floats) -> Floats:
        """Works in place."""
        width = max(1, min(len(self.columns), _CELLS_AT_ONCE // 64))
        for first in range(0, len(self.columns), width):
            columns, parameters = self.columns[first : first + width], self.parameters[:, first : first + width]
            segments = rank_segments(parameters) if self.name == "rank" else None
            for start in range(0, len(matrix), _CELLS_AT_ONCE // width):
                block = matrix[start : start + _CELLS_AT_ONCE // width]
                values = block[:, columns]
                block[:, columns] = _ranked(values, *segments) if segments else _tamed(values, *parameters)
        return matrix

    def is_sound(self, n_columns: int) -> bool:
        """Whether stored arrays can be this scaling's."""
        n_parameters = {"minmax": 0, "robust": 4, "rank": N_KNOTS}.get(self.name)
        if self.columns.ndim != 1 or self.parameters.shape != (n_parameters, len(self.columns)):
            return False
        inside = self.columns.dtype == np.int64 and ((self.columns >= 0) & (self.columns < n_columns)).all()
        divisors = self.parameters[[1, 3]] if self.name == "robust" else 1.0
        return bool(inside and np.isfinite(self.parameters).all() and np.all(divisors > 0))


def rank_segments(knots: Floats) -> tuple[Floats, Floats, Floats]:
    """Each line's start, width and rise, (knots - 1, columns). Equal knots share their mean rank."""
    ranks = np.array([(knots < knot).sum(axis=0) + (knots <= knot).sum(axis=0) for knot in knots])
    widths = np.diff(knots, axis=0)
    return knots[:-1], np.where(widths > 0, widths, 1.0), np.diff(ranks, axis=0) / (2 * (N_KNOTS - 1))


def _knots(ordered: Floats) -> Floats:
    return np.ascontiguousarray(ordered[:, np.rint(np.linspace(0, ordered.shape[1] - 1, N_KNOTS)).astype(int)].T)


def _ranked(values: Floats, starts: Floats, widths: Floats, rises: Floats) -> Floats:
    ranks = np.zeros_like(values)
    for start, width, rise in zip(starts, widths, rises, strict=True):
        ranks += np.clip(values - start, 0, width) / width * rise
    return ranks


def _robust(ordered: Floats) -> Floats:
    """The spread is the median of the distances from the median that are not zero, so a sparse column has one."""
    n_columns, n_rows = ordered.shape
    median = ordered[:, n_rows // 2]
    distances = np.sort(np.abs(ordered - median[:, None]), axis=1)
    spread = np.maximum(distances[np.arange(n_columns), ((distances == 0).sum(axis=1) + n_rows) // 2], 1e-250)
    tamed = np.arcsinh((ordered - median[:, None]) / spread[:, None])
    return np.array([median, spread, tamed.mean(axis=1), np.maximum(tamed.std(axis=1), 1e-6) / _DEVIATION])


def _tamed(values: Floats, median: Floats, spread: Floats, shift: Floats, unit: Floats) -> Floats:
    return (np.arcsinh((values - median) / spread) - shift) / unit

"""Scalings that one outlier or a heavy tail cannot squeeze. Each follows the encoding's min-max, column by column.

`xp` is NumPy, or CuPy for a scaling whose arrays are on the GPU.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats

SCALINGS = ("minmax", "robust", "rank")
N_KNOTS = 21
_DEVIATION = 12**-0.5  # of ranks, so that under either scaling numbers weigh alike against categories
_MOST_ROWS = 20_000  # that a scaling is fitted on
_CELLS_AT_ONCE, _CELLS_ON_DEVICE = 1 << 15, 1 << 23
_SURELY_SQUARED = 1e150


@dataclass(frozen=True, eq=False)
class Scaling:
    """robust is (asinh((x - median) / spread) - shift) / unit. rank runs in straight lines between quantiles."""

    name: str = "minmax"
    columns: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # those with over two values
    parameters: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # (those four, or the quantiles, columns)

    @classmethod
    def fit(cls, name: str, matrix: Floats, xp: Any = np) -> Self:
        if name == "minmax":
            return cls()
        rows, columns, parameters = matrix[:: -(-len(matrix) // _MOST_ROWS)], [], []
        width = 1 + (_CELLS_AT_ONCE if xp is np else _CELLS_ON_DEVICE) // len(rows)
        for first in range(0, max(rows.shape[1], 1), width):
            # Rows of their own, so that a column's sums do not depend on which others are there.
            ordered = xp.asarray(rows[:, first : first + width]).T.copy()
            ordered.sort()
            has_three = ((ordered > ordered[:, :1]) & (ordered < ordered[:, -1:])).any(axis=1)
            columns.append(first + xp.flatnonzero(has_three).astype(np.int64))
            parameters.append((_robust if name == "robust" else _knots)(xp, ordered[has_three]))
        return cls(name, xp.concatenate(columns), xp.concatenate(parameters, axis=1))

    def apply(self, matrix: Floats, xp: Any = np) -> Floats:
        """Works in place."""
        at_once = _CELLS_AT_ONCE if xp is np else _CELLS_ON_DEVICE
        width, scaled = max(1, min(len(self.columns), at_once // 64)), _ranked if self.name == "rank" else _tamed
        for first in range(0, len(self.columns), width):
            columns, parameters = self.columns[first : first + width], self.parameters[:, first : first + width]
            terms = rank_segments(parameters, xp) if self.name == "rank" else parameters
            for start in range(0, len(matrix), at_once // width):
                block = matrix[start : start + at_once // width]
                block[:, columns] = scaled(xp, block.take(columns, axis=1), *terms)
        return matrix

    def is_sound(self, n_columns: int) -> bool:
        """Whether stored arrays can be this scaling's."""
        n_parameters = {"minmax": 0, "robust": 4, "rank": N_KNOTS}.get(self.name)
        if self.columns.ndim != 1 or self.parameters.shape != (n_parameters, len(self.columns)):
            return False
        inside = self.columns.dtype == np.int64 and ((self.columns >= 0) & (self.columns < n_columns)).all()
        divisors = self.parameters[[1, 3]] if self.name == "robust" else 1.0
        return bool(inside and np.isfinite(self.parameters).all() and np.all(divisors > 0))


def rank_segments(knots: Floats, xp: Any = np) -> tuple[Floats, Floats, Floats]:
    """Each line's start, width and rise, (knots - 1, columns). Equal knots share their mean rank."""
    is_above = (knots[:, None] > knots).view(np.int8)
    ranks = is_above.sum(axis=1, dtype=np.int8) - is_above.sum(axis=0, dtype=np.int8)
    widths = knots[1:] - knots[:-1]
    return knots[:-1], xp.where(widths > 0, widths, 1.0), (ranks[1:] - ranks[:-1]) / (2 * (N_KNOTS - 1))


def _knots(xp: Any, ordered: Floats) -> Any:
    return ordered[:, xp.asarray(np.rint(np.linspace(0, ordered.shape[1] - 1, N_KNOTS)).astype(int))].T.copy()


def _ranked(xp: Any, values: Floats, starts: Floats, widths: Floats, rises: Floats) -> Any:
    line = (values >= starts[1:, None]).view(np.int8).sum(axis=0, dtype=np.int8)
    own = line.astype(np.intp) * values.shape[1] + xp.arange(values.shape[1])
    below, width = xp.concatenate([0 * rises[:1], xp.cumsum(rises[:-1], axis=0)]), widths.take(own)
    return below.take(own) + xp.minimum(xp.maximum(values - starts.take(own), 0), width) / width * rises.take(own)


def _robust(xp: Any, ordered: Floats) -> Any:
    """The spread is the median of the distances from the median that are not zero, so a sparse column has one."""
    n_columns, n_rows = ordered.shape
    median = ordered[:, n_rows // 2]
    distances = xp.sort(abs(ordered - median[:, None]))
    spread = xp.maximum(distances[xp.arange(n_columns), ((distances == 0).sum(axis=1) + n_rows) // 2], 1e-250)
    tamed = _tamed(xp, ordered, median[:, None], spread[:, None])
    return xp.stack([median, spread, tamed.mean(axis=1), xp.maximum(tamed.std(axis=1), 1e-6) / _DEVIATION])


def _tamed(xp: Any, values: Floats, median: Floats, spread: Floats, shift: Any = 0.0, unit: Any = 1.0) -> Any:
    """Through a logarithm, which takes a third of the time of NumPy's arcsinh."""
    sizes = abs(values := (values - median) / spread)
    roots = xp.maximum(xp.sqrt(xp.minimum(sizes, _SURELY_SQUARED) ** 2 + 1), sizes)
    return (xp.copysign(xp.log(sizes + roots), values) - shift) / unit

"""Cells so far from the rest of their column that they would set its scale, such as 999999 for a missing value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.kinds import number_blocks
from gasvm_gpu.features.table import Table
from gasvm_gpu.targets.measurements import usual_range
from gasvm_gpu.wording import listed, quoted

_FAR = 20  # the gap before an outlier, in spans of the other values
_FEW = 0.03  # of the rows, at either end
_SIEVED_ROWS = 5000


@dataclass(frozen=True)
class Outlier:
    position: int
    row: int
    value: float
    low: float  # of the other values
    high: float


def outliers(table: Table, encoding: Encoding) -> list[Outlier]:
    """The farthest cell of each column that has any, the farthest first. `encoding` was fitted on `table`."""
    found = []
    for positions, numbers in number_blocks(table, encoding.features):
        for place in _stretched(numbers):
            low, high = usual_range((column := numbers[:, place])[~np.isnan(column)], _FAR)
            row = int(np.nanargmax(np.abs(column / 2 - low / 4 - high / 4)))  # halved, so that nothing overflows
            if not low <= column[row] <= high:
                found.append(Outlier(int(positions[place]), row, float(column[row]), float(low), float(high)))
    return sorted(found, key=lambda each: -abs(each.value - each.low) / (each.high - each.low))


def outlier_notices(table: Table, encoding: Encoding) -> list[str]:
    if not (found := outliers(table, encoding)):
        return []
    first, others = found[0], [table.name(each.position) for each in found[1:]]
    return [
        f"column {quoted(table.name(first.position))} has {first.value:.10g} at {table.row_name(first.row)}, far from "
        f"its other values ({first.low:.6g} to {first.high:.6g}); correct or empty it if it is an error or a code for "
        "a missing value" + (f". There are such cells in {listed(others, 3)} too" if others else "")
    ]


def _stretched(numbers: Floats) -> NDArray[np.intp]:
    """The columns whose span is many times that of their bulk: a quick sieve."""
    ordered = np.sort(numbers[:: len(numbers) // _SIEVED_ROWS + 1] / 2, axis=0)
    counts, columns = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(numbers.shape[1])
    spared = np.minimum(np.ceil(_FEW * counts).astype(np.intp), counts // 2)
    bulk = ordered[counts - 1 - spared, columns] - ordered[spared, columns]
    span = np.fmax.reduce(numbers) / 2 - np.fmin.reduce(numbers) / 2
    return np.flatnonzero((bulk > 0) & (span / _FAR > bulk))

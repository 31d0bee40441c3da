"""Each selected column's share of a row's decision value: its Shapley value against a typical row.

This is Baseline Shapley (Sundararajan and Najmi, "The many Shapley values for model explanation"). The typical row is
turned into the given one, a column at a time, and a column's share is the change that it makes, averaged over the
orders of the columns. In every order the changes add up to the whole, so they do in a sample of the orders too.
"""

from collections import Counter
from dataclasses import replace
from itertools import accumulate, permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.progress import status
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.preprocessing import Preprocessing
from gasvm_gpu.files.columns import spare_name
from gasvm_gpu.model.fitted import FittedModel

_MOST_EXACT = 7  # columns, for which all orders are taken
_DECISIONS, _FEWEST_ORDERS = 160, 8  # for each row, with more columns
_VALUES_PER_BLOCK = 10**8  # of the kernel: about a second's work
_BLOCK_ROWS = 64, 4096


class TypicalRow:
    """Each number at its training median, and each category the commonest among the support vectors."""

    def __init__(self, model: FittedModel) -> None:
        # Features describe the columns after preprocessing, so values in their terms must not go through it again.
        self._model = replace(model, encoding=replace(model.encoding, preprocessing=Preprocessing()))
        features, vectors = model.selected, model.machine.vectors
        self.owners = np.repeat(np.arange(len(features)), [each.width for each in features])  # of the matrix's columns
        self.values: dict[str, Any] = {each.name: each.fill for each in features}
        self.values |= {each.name: each.categories[0] for each in features if each.categories}
        for place, feature in enumerate(features):
            if feature.categories:
                own = self.owners == place
                centre = vectors[:, own].sum(axis=0) / max(len(vectors), 1)
                distances = np.square(self.matrix({feature.name: feature.categories})[:, own] - centre).sum(axis=1)
                self.values[feature.name] = feature.categories[distances.argmin()]
        self.encoded = self.matrix({})

    def matrix(self, changed: dict[str, Any]) -> Floats:
        """A row for each of the values that `changed` gives a column, or else one."""
        frame = pd.DataFrame(self.values | changed, index=None if changed else [0])
        return self._model.matrix(frame, Notices.silent()) if self.values else np.zeros((1, 0))


def explain(model: FittedModel, X: Any, notices: Notices | None = None, rows_before: int = 0) -> pd.DataFrame:
    """A column for each selected one, and last the typical row's decision value. `rows_before` is for the progress."""
    matrix, typical, names = model.matrix(X, notices), TypicalRow(model), [each.name for each in model.selected]
    steps, parts = _steps(len(names)), [np.zeros((0, len(names) + 1))]
    work = 1 + len({subset for subset, _ in steps}) * sum(model.machine.vectors.shape)
    size = int(np.clip(_VALUES_PER_BLOCK // work, *_BLOCK_ROWS))
    is_long = rows_before or len(matrix) > 2 * size
    with status(model.settings if is_long else replace(model.settings, verbose=0), len(matrix)) as show:
        for start in range(0, len(matrix), size):
            parts.append(_shares(model, matrix[start : start + size], typical, steps))
            done = start + len(parts[-1])
            show(f"Reasons for {rows_before + done:,} of {rows_before + len(matrix):,} rows", done)
    names.append(spare_name("baseline", names))
    return pd.DataFrame(np.concatenate(parts), X.index if isinstance(X, pd.DataFrame) else None, names)


def _steps(n_columns: int) -> dict[tuple[int, int], float]:
    """For a subset of the columns, as bits, and one more column: the share of the orders that take that step.

    A sampled order is also taken backwards, which is exact wherever no more than two columns interact.
    """
    if n_columns <= _MOST_EXACT:
        orders: list[Any] = list(permutations(range(n_columns)))
    else:
        random, n_orders = np.random.default_rng(0), max(_FEWEST_ORDERS, _DECISIONS // n_columns)
        orders = [random.permutation(n_columns).tolist() for _ in range(n_orders // 2)]
        orders += [order[::-1] for order in orders]
    counts: Counter[tuple[int, int]] = Counter()
    for order in orders:
        counts.update(zip(accumulate((1 << column for column in order), initial=0), order, strict=False))
    return {step: count / len(orders) for step, count in counts.items()}


def _shares(model: FittedModel, matrix: Floats, typical: TypicalRow, steps: dict[tuple[int, int], float]) -> Floats:
    """(rows, selected columns + 1). Of more than two classes, each row's predicted one is explained."""
    n_columns, is_unusual = len(typical.values), matrix != typical.encoded

    def decisions(rows: Floats) -> Floats:
        return model.machine.decision_function(rows).reshape(len(rows), -1)

    whole = decisions(matrix)
    explained: NDArray[np.intp] = whole.argmax(axis=1)
    values = {0: decisions(typical.encoded)[0, explained], 2**n_columns - 1: whole.max(axis=1)}  # by subset
    shares = np.zeros((len(matrix), n_columns))
    for (subset, column), weight in steps.items():
        rows, larger = np.flatnonzero(is_unusual[:, typical.owners == column].any(axis=1)), subset | 1 << column
        if larger not in values:
            values[larger] = values[subset].copy()
            if len(rows):
                is_given = np.array([larger >> each & 1 for each in range(n_columns)], bool)[typical.owners]
                mixed = decisions(np.where(is_given, matrix[rows], typical.encoded))
                values[larger][rows] = mixed[np.arange(len(rows)), explained[rows]]
        shares[rows, column] += weight * (values[larger] - values[subset])[rows]
    return np.column_stack([shares, values[0]])

"""What a row has besides its features. `targets/` has the kinds of outcome; this is a plain view of any of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.settings import CLASSIFICATION
from gasvm_gpu.features.table import Table
from gasvm_gpu.targets import target_of
from gasvm_gpu.targets.classes import encode_labels
from gasvm_gpu.targets.target import WEIGHTS, Target

__all__ = ["WEIGHTS", "Outcomes", "encode_labels", "outcomes_of", "screened"]

_BY_CHANCE = 0.01  # that some column sets rows apart which have nothing in common


@dataclass(frozen=True, eq=False)
class Outcomes:
    target: Target

    @property
    def classes(self) -> NDArray[Any]:
        return self.target.classes

    @property
    def labels(self) -> NDArray[np.int32]:
        return self.target.labels

    @property
    def y(self) -> NDArray[Any]:
        return self.target.y

    @property
    def targets(self) -> Floats | None:
        return self.target.values

    @property
    def weights(self) -> Floats | None:
        """None if all count alike."""
        return self.target.weights if self.target.weighted else None


def outcomes_of(y: Any, n_rows: int, sample_weight: Any = None, task: str = CLASSIFICATION) -> Outcomes:
    return Outcomes(target_of(y, n_rows, sample_weight, task))


def screened(target: Target, table: Table) -> Target:
    """Without outcomes that cannot be right, unless they differ and a column sets their rows apart, as a real kind."""
    result = target.screened()
    odd = result.weights != target.weights
    if len(np.unique(target.y[odd])) < 3:
        return result
    for position in range(table.n_columns):
        ranks = pd.factorize(table.column(position), sort=True)[0]
        share, count = np.mean((ranks >= ranks[odd].min()) & (ranks <= ranks[odd].max())), int(odd.sum())
        if share <= 2 * odd.mean() and table.n_columns * count * share ** (count - 1) < _BY_CHANCE:
            return target
    return result

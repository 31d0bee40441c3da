"""A fitted support vector machine as plain arrays, which predict anywhere."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.engines.cuda.device import cupy, require_gpu
from gasvm_gpu.engines.threads import mapped
from gasvm_gpu.errors import EngineUnavailableError
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import class_decisions, class_pairs

_VALUES_AT_ONCE, _VALUES_FOR_GPU = 1 << 19, 1 << 24  # a GPU takes the latter at once, and is not worth fewer
_RBF = Kernel()


@dataclass(frozen=True, eq=False)
class SupportVectorMachine:
    """One against one. A pair's decision value is positive for its second class.

    A regression has one class, one row of coefficients and one intercept. Its decision value is its prediction.
    """

    gamma: float
    vectors: Floats  # (vectors, columns), class after class
    n_vectors: NDArray[np.int64]  # (classes,)
    coefficients: Floats  # (classes - 1, vectors): a vector's weight against each of the other classes
    intercepts: Floats  # (pairs,)
    kernel: Kernel = _RBF
    lowest: float = -np.inf  # of a decision value: 0 for a target that is never negative
    # Where many rows are predicted. Neither is saved, and without a GPU the host serves.
    n_jobs: int | None = 1
    on_gpu: bool = False

    @property
    def n_classes(self) -> int:
        return len(self.n_vectors)

    def decision_function(self, matrix: Floats) -> Floats:
        return np.concatenate([class_decisions(part, self.n_classes) for part in self.pair_decisions(matrix)])

    def pair_decisions(self, matrix: Floats) -> Iterator[Floats]:
        """The (rows, pairs) decision values, some rows at a time so that memory stays bounded."""
        n_values, width = len(matrix) * len(self.vectors), max(len(self.vectors), self.n_classes**2)
        xp: Any = np
        with suppress(EngineUnavailableError):
            if self.on_gpu and n_values >= _VALUES_FOR_GPU and require_gpu():
                xp = cupy()
        step = max(64, (_VALUES_AT_ONCE if xp is np else _VALUES_FOR_GPU) // width)
        vectors, coefficients, intercepts = map(xp.asarray, (self.vectors, self.coefficients, self.intercepts))

        def decide(rows: Floats) -> Floats:
            terms = self.kernel.matrix(xp.asarray(rows), vectors, self.gamma)
            values = xp.maximum(self._summed(terms, coefficients, xp) + intercepts, self.lowest)
            return values if xp is np else values.get()

        parts = [matrix[start : start + step] for start in range(0, len(matrix), step)]
        return mapped(decide, parts, self.n_jobs if xp is np else 1)

    def linear_weights(self) -> Floats:
        """(pairs, columns): with the linear kernel, a decision value is these times the row, plus the intercept."""
        return self._summed(self.vectors.T, self.coefficients).T

    def norm(self) -> float:
        """Of two classes: the length of the weight vector in the kernel's space."""
        squared = self.coefficients[0] @ (self.decision_function(self.vectors) - self.intercepts[0])
        return float(np.sqrt(max(squared, 0.0)))

    def rescaled(self, centre: float, spread: float, lowest: float) -> Self:
        """The machine whose decision values are `centre` plus `spread` times these, or `lowest` if that is more."""
        intercepts = centre + self.intercepts * spread
        return replace(self, coefficients=self.coefficients * spread, intercepts=intercepts, lowest=lowest)

    def mixed(self, other: Self, weight: float) -> Self:
        """The machine whose decision values are `weight` times the other's, and for the rest these."""
        labels = np.concatenate([np.repeat(np.arange(self.n_classes), each.n_vectors) for each in (self, other)])
        order = np.argsort(labels, kind="stable")
        return replace(
            self,
            vectors=np.concatenate([self.vectors, other.vectors])[order],
            n_vectors=self.n_vectors + other.n_vectors,
            coefficients=np.hstack([(1 - weight) * self.coefficients, weight * other.coefficients])[:, order],
            intercepts=(1 - weight) * self.intercepts + weight * other.intercepts,
        )

    def _summed(self, terms: Floats, coefficients: Floats, xp: Any = np) -> Floats:
        """(rows, vectors) to (rows, pairs): times each pair's coefficients."""
        if self.n_classes == 1:
            return terms @ coefficients.T
        classes = [slice(start, end) for start, end in pairwise([0, *np.cumsum(self.n_vectors).tolist()])]
        first, second = xp.asarray(class_pairs(self.n_classes)).T
        pull = xp.stack([terms[:, own] @ coefficients[:, own].T for own in classes], axis=1)
        return pull[:, first, second - 1] + pull[:, second, first]

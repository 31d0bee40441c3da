"""A fitted support vector machine as plain arrays, which predict anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import class_decisions, class_pairs

_VALUES_AT_ONCE = 1 << 20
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

    @property
    def n_classes(self) -> int:
        return len(self.n_vectors)

    def decision_function(self, matrix: Floats) -> Floats:
        return np.concatenate([*map(self.decided, self.pair_decisions(matrix))])

    def decided(self, values: Floats) -> Floats:
        """From (rows, pairs) to what `decision_function` gives."""
        return values[:, 0] if len(self.intercepts) == 1 else class_decisions(values, self.n_classes)

    def pair_decisions(self, matrix: Floats) -> Iterator[Floats]:
        """The (rows, pairs) decision values, some rows at a time so that memory stays bounded."""
        step = max(64, _VALUES_AT_ONCE // max(len(self.vectors), self.n_classes**2))
        for start in range(0, len(matrix), step):
            kernel = self.kernel.matrix(matrix[start : start + step], self.vectors, self.gamma)
            yield np.maximum(self._summed(kernel) + self.intercepts, self.lowest)

    def linear_weights(self) -> Floats:
        """(pairs, columns): with the linear kernel, a decision value is these times the row, plus the intercept."""
        return self._summed(self.vectors.T).T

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

    def _summed(self, terms: Floats) -> Floats:
        """(rows, vectors) to (rows, pairs): times each pair's coefficients."""
        if self.n_classes == 1:
            return terms @ self.coefficients.T
        classes = [slice(start, end) for start, end in pairwise([0, *np.cumsum(self.n_vectors)])]
        first, second = np.array(class_pairs(self.n_classes)).T
        pull = np.stack([terms[:, own] @ self.coefficients[:, own].T for own in classes], axis=1)
        return pull[:, first, second - 1] + pull[:, second, first]

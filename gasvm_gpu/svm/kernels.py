"""The kernels, with SVC's meanings. Each fast solver has the twin of this table in one function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def _exponents(rows: Floats, others: Floats, gamma: float) -> Floats:
    """-gamma |x - z|^2, as 2 x . z - |x|^2 - |z|^2 from one product. Rounding may lift it above 0."""
    left = np.column_stack([rows, np.square(rows).sum(axis=1), np.ones(len(rows))])
    right = np.column_stack([2 * others, -np.ones(len(others)), -np.square(others).sum(axis=1)])
    return gamma * left @ right.T


def _rbf(rows: Floats, others: Floats, gamma: float) -> Floats:
    """exp(-gamma |x - z|^2)"""
    exponents = _exponents(rows, others, gamma)
    if gamma * np.square(others).sum(axis=1).max(initial=0) > 1e6:  # only then is it worth a pass over the matrix
        np.minimum(exponents, 0, out=exponents)
    return np.exp(exponents, out=exponents)


def _laplace(rows: Floats, others: Floats, gamma: float) -> Floats:
    """exp(-sqrt(gamma) |x - z|), with the Euclidean distance, so that gamma has the RBF kernel's scale."""
    values = _exponents(rows, others, -gamma)
    np.sqrt(np.abs(values, out=values), out=values)
    return np.exp(np.negative(values, out=values), out=values)


class _Formula(NamedTuple):
    matrix: Callable[..., Floats]  # of two sets of rows, and then the parameters that it uses
    uses: tuple[str, ...]
    shift_invariant: bool  # moving all rows by one vector leaves the fitted machine's answers the same
    in_libsvm: bool = True


_KERNELS = {
    "rbf": _Formula(_rbf, ("gamma",), True),
    "linear": _Formula(lambda x, z: x @ z.T, (), True),
    "poly": _Formula(
        lambda x, z, gamma, degree, coef0: (gamma * (x @ z.T) + coef0) ** degree, ("gamma", "degree", "coef0"), False
    ),
    "laplace": _Formula(_laplace, ("gamma",), True, in_libsvm=False),
}
KERNEL_NAMES = tuple(_KERNELS)


@dataclass(frozen=True)
class Kernel:
    """All of a kernel but gamma, which is searched."""

    name: Literal["rbf", "linear", "poly", "laplace"] = "rbf"
    degree: int = 3
    coef0: float = 0.0

    @property
    def uses(self) -> tuple[str, ...]:
        """Those of gamma, degree and coef0 that have an effect."""
        return _KERNELS[self.name].uses

    @property
    def shift_invariant(self) -> bool:
        return _KERNELS[self.name].shift_invariant

    @property
    def in_libsvm(self) -> bool:
        return _KERNELS[self.name].in_libsvm

    def matrix(self, rows: Floats, others: Floats, gamma: float) -> Floats:
        given = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        return _KERNELS[self.name].matrix(rows, others, *(given[name] for name in self.uses))

    def diagonal(self, rows: Floats, gamma: float) -> Floats:
        blocks = np.array_split(rows, len(rows) // 32 + 1)
        return np.concatenate([self.matrix(block, block, gamma).diagonal() for block in blocks])

    @property
    def keywords(self) -> dict[str, Any]:
        """For an SVC or SVR, if the kernel is `in_libsvm`."""
        return {"kernel": self.name, "degree": int(self.degree), "coef0": float(self.coef0)}

    def sklearn_keywords(self, gamma: float) -> dict[str, Any]:
        """Any kernel, for scikit-learn. One that LIBSVM lacks takes the whole matrix's memory."""
        return self.keywords | {"gamma": gamma} if self.in_libsvm else {"kernel": partial(self.matrix, gamma=gamma)}

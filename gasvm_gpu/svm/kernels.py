"""The kernels, with SVC's meanings. Each fast solver has the twin of this table in one function."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def _library(array: Floats) -> Any:
    """NumPy, or CuPy for an array on the GPU."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def _exponents(rows: Floats, others: Floats, gamma: float) -> Floats:
    """-gamma |x - z|^2, as 2 x . z - |x|^2 - |z|^2 from one product. Rounding may lift it above 0."""
    xp = _library(rows)
    left = xp.concatenate([rows, (rows * rows).sum(axis=1)[:, None], xp.ones((len(rows), 1))], axis=1)
    right = xp.concatenate([2 * others, -xp.ones((len(others), 1)), -(others * others).sum(axis=1)[:, None]], axis=1)
    return gamma * left @ right.T


def _rbf(rows: Floats, others: Floats, gamma: float) -> Floats:
    """exp(-gamma |x - z|^2)"""
    xp, exponents = _library(rows), _exponents(rows, others, gamma)
    if (gamma * (others * others).sum(axis=1) > 1e6).any():  # only then is it worth a pass over the matrix
        xp.minimum(exponents, 0, out=exponents)
    return xp.exp(exponents, out=exponents)


def _laplace(rows: Floats, others: Floats, gamma: float) -> Floats:
    """exp(-sqrt(gamma) |x - z|), with the Euclidean distance, so that gamma has the RBF kernel's scale."""
    xp, values = _library(rows), _exponents(rows, others, -gamma)
    xp.sqrt(xp.abs(values, out=values), out=values)
    values *= -1
    return xp.exp(values, out=values)


class _Formula(NamedTuple):
    matrix: Callable[..., Floats]  # of two sets of rows, and then the parameters that it uses
    contrast: Callable[..., Any]  # see `Kernel.contrast`; of the variance, the squared mean, and those parameters
    uses: tuple[str, ...]
    in_libsvm: bool = True


_KERNELS = {
    "rbf": _Formula(_rbf, lambda v, m, gamma: -np.expm1(-2 * gamma * v), ("gamma",)),
    "linear": _Formula(lambda x, z: x @ z.T, lambda v, m: v, ()),
    "poly": _Formula(
        lambda x, z, gamma, degree, coef0: reduce(mul, [gamma * (x @ z.T) + coef0] * degree),  # quicker than pow
        lambda v, m, gamma, degree, coef0: (
            (gamma * (m + v) + abs(coef0)) ** degree - (gamma * m + abs(coef0)) ** degree
        ),
        ("gamma", "degree", "coef0"),
    ),
    "laplace": _Formula(_laplace, lambda v, m, gamma: -np.expm1(-np.sqrt(2 * gamma * v)), ("gamma",), in_libsvm=False),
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
    def in_libsvm(self) -> bool:
        return _KERNELS[self.name].in_libsvm

    def matrix(self, rows: Floats, others: Floats, gamma: float) -> Floats:
        return _KERNELS[self.name].matrix(rows, others, *self._parameters(gamma))

    def contrast(self, gamma: Any, variance: Any, squared_mean: Any) -> Any:
        """K(x, x) - K(x, z) for two typical rows, from the columns' summed variances and squared means."""
        return _KERNELS[self.name].contrast(variance, squared_mean, *self._parameters(gamma))

    def _parameters(self, gamma: Any) -> list[Any]:
        return [gamma if name == "gamma" else getattr(self, name) for name in self.uses]

    @property
    def keywords(self) -> dict[str, Any]:
        """For an SVC or SVR, if the kernel is `in_libsvm`."""
        return {"kernel": self.name, "degree": int(self.degree), "coef0": float(self.coef0)}

"""The kernels, with SVC's meanings. Each fast solver has the twin of `Kernel.matrix` in one function."""

import sys
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_USES = {"rbf": ("gamma",), "linear": (), "poly": ("gamma", "degree", "coef0"), "laplace": ("gamma",)}
KERNEL_NAMES = tuple(_USES)


@dataclass(frozen=True)
class Kernel:
    """All of a kernel but gamma, which is searched."""

    name: Literal["rbf", "linear", "poly", "laplace"] = "rbf"
    degree: int = 3
    coef0: float = 0.0

    @property
    def uses(self) -> tuple[str, ...]:
        """Those of gamma, degree and coef0 that have an effect."""
        return _USES[self.name]

    @property
    def in_libsvm(self) -> bool:
        return self.name != "laplace"

    @property
    def keywords(self) -> dict[str, Any]:
        """For an SVC or SVR, if the kernel is `in_libsvm`."""
        return {"kernel": self.name, "degree": int(self.degree), "coef0": float(self.coef0)}

    def matrix(self, x: Floats, z: Floats, gamma: float) -> Floats:
        """Between two sets of rows, as NumPy's arrays or CuPy's."""
        if self.name == "linear":
            return x @ z.T
        if self.name == "poly":
            return reduce(mul, [gamma * (x @ z.T) + self.coef0] * self.degree)  # quicker than pow
        # -gamma |x - z|^2, as 2 x . z - |x|^2 - |z|^2 from one product. Rounding may lift it above 0.
        xp, squares = np if isinstance(x, np.ndarray) else sys.modules["cupy"], (z * z).sum(axis=1)
        left = xp.concatenate([x, (x * x).sum(axis=1)[:, None], xp.ones((len(x), 1))], axis=1)
        right = xp.concatenate([2 * z, -xp.ones((len(z), 1)), -squares[:, None]], axis=1)
        exponents = gamma * left @ right.T
        if self.name == "laplace":  # -sqrt(gamma) |x - z|, with the Euclidean distance, so that gamma has RBF's scale
            xp.sqrt(xp.abs(exponents, out=exponents), out=exponents)
            exponents *= -1
        elif (gamma * squares > 1e6).any():  # only then is it worth a pass over the matrix
            xp.minimum(exponents, 0, out=exponents)
        return xp.exp(exponents, out=exponents)

    def contrast(self, gamma: Any, variance: Any, squared_mean: Any) -> Any:
        """K(x, x) - K(x, z) for two typical rows, from the columns' summed variances and squared means."""
        if self.name == "linear":
            return variance
        if self.name == "poly":
            own, other = (gamma * product + abs(self.coef0) for product in (squared_mean + variance, squared_mean))
            return own**self.degree - other**self.degree
        exponent = 2 * gamma * variance
        return -np.expm1(-(np.sqrt(exponent) if self.name == "laplace" else exponent))

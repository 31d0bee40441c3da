"""The problem that every fit solves. It has one coefficient b for each row:

    minimise    b'Kb / 2 + p'b + epsilon * sum(|b|)
    subject to  lower <= b <= upper  and  sum(b) = 0

The decision value of a row x is the sum of b[i] K(x, x[i]), plus a bias. A row that is held out has the box [0, 0].
What the solvers call the gradient is the way downhill: -(Kb + p), less epsilon where b is above zero, and plus epsilon
where it is below. At zero a row rises with the first and falls with the second, and a step that reaches zero ends
there, as at a bound. Only regression has an epsilon. A fit ends by LIBSVM's rule: no row that can rise has a gradient
`tol` or more above that of a row that can fall.

As b sums to zero, K[i, j] - (K[i, i] + K[j, j]) / 2 can stand for any kernel: only the bias moves, by half the sum of
b[i] K[i, i]. The fast solvers work on that form, and rely on nothing about it but its zero diagonal. For the RBF kernel
it is K - 1, whose digits float32 keeps where a small gamma puts all of K near 1; for the linear one, -|x - z|^2 / 2.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.svm.kernels import Floats


@dataclass(frozen=True, eq=False)
class Dual:
    """p and the boxes. A row joins a fit on side 0 or 1, by whether its class is the pair's first or second."""

    linear: Floats  # (sides, rows): p
    lower: tuple[float, float]  # of each side; times C and the row's weight, it is the row's bound
    upper: tuple[float, float]
    censored: NDArray[np.bool_] | None = None  # (rows,): the truth is at least the target, so the lower bound is 0

    @classmethod
    def of_classes(cls, n_rows: int) -> Self:
        """With y = -1 on side 0 and +1 on side 1, b is y times the textbook's alpha, and p is -y."""
        return cls(np.repeat([[1.0], [-1.0]], n_rows, axis=1), lower=(-1.0, 0.0), upper=(0.0, 1.0))

    @classmethod
    def of_targets(cls, targets: Floats, censored: NDArray[np.bool_] | None = None) -> Self:
        """b is the textbook's alpha less its alpha*, and p is -y. The sides are alike."""
        return cls(np.stack([-targets, -targets]), lower=(-1.0, -1.0), upper=(1.0, 1.0), censored=censored)

    def boxes(self, sides: NDArray[np.integer], rows: NDArray[np.integer]) -> tuple[Floats, ...]:
        """These rows' lower and upper bounds, where C times the weight is 1."""
        lower = np.take(self.lower, sides)
        return lower if self.censored is None else np.where(self.censored[rows], 0.0, lower), np.take(self.upper, sides)


def pulls(b: Floats, gradient: Floats, lower: Floats, upper: Floats, epsilon: float) -> tuple[Floats, Floats]:
    """From -(Kb + p), each row's gradient for rising and for falling; infinite where its box forbids that."""
    rising = np.where(b < upper, gradient - np.where(b < 0, -epsilon, epsilon), -np.inf)
    return rising, np.where(b > lower, gradient - np.where(b > 0, epsilon, -epsilon), np.inf)

"""The problem that every fit solves, and a dense solver for it. It has one coefficient b for each row:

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

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgetrf, dgetrs  # SciPy's wrappers of these take as long as a small system

from gasvm_gpu.svm.kernels import Floats

_MOST_STEPS = 100
_GAP = 1e-9  # relative to the objective
_RIDGE = 1e-15  # of K's trace. It keeps a step finite where K is singular, and does not move the optimum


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


def solve_dense(
    K: Floats, p: Floats, lower: Floats, upper: Floats, epsilon: float, tol: float, stopped: Callable[[], bool]
) -> tuple[Floats, float, int, bool]:
    """b, the bias, the number of steps, and whether it converged. Some rows must be able to rise, and some to fall.

    This primal-dual interior-point method (Mehrotra, 1992) takes a few dozen factorisations in float64 whatever C is,
    so it serves where C is too large for float32 kernel values. A `K` with fewer columns than rows stands for K K'.
    """
    is_factor = K.shape[1] < len(K)
    times_K, trace = (lambda b: K @ (b @ K), np.square(K).sum()) if is_factor else (K.dot, abs(K.trace()))
    # A row has a variable for each side of zero that its box reaches to, which makes epsilon a linear term.
    side, row = np.nonzero([upper > 0, lower < 0])
    sign, two_sided = 1.0 - 2.0 * side, (lower < 0) & (upper > 0)
    cost, bias = sign * p[row] + epsilon, 0.0
    slack = np.tile(np.where(side, -lower[row], upper[row]) / 2, (2, 1))  # the distances to the box's two ends
    price = np.full(slack.shape, 1 + np.abs(cost + sign * times_K(np.bincount(row, sign * slack[0]))[row]).max())
    bordered = np.pad(K, ((0, int(not is_factor)), (0, 1)), constant_values=1.0)  # by the constraint on the sum

    for n_steps in range(_MOST_STEPS + 1):
        b = np.bincount(row, sign * slack[0])
        values, products = times_K(b), slack * price
        gradient = cost + sign * (values[row] + bias)
        residual = max(np.abs(gradient - price[0] + price[1]).max(), abs(b.sum()) / slack.max())
        gap = products.sum() / (1 + abs(b @ values / 2 + cost @ slack[0]))
        converged = residual < tol and gap < _GAP
        if converged or gap < _GAP**2 or n_steps == _MOST_STEPS or stopped():
            break
        stiffness = (price / slack).sum(axis=0)
        row_stiffness = 1 / np.bincount(row, 1 / stiffness)
        part = sign * row_stiffness[row] / stiffness  # of its row's step
        solve, aim = _factorised(bordered, K.diagonal(), row_stiffness + _RIDGE * trace), np.zeros(slack.shape)
        for reach in (1.0, 0.995):  # the first step only shows how far the products can fall
            pull = aim[0] / slack[0] - aim[1] / slack[1] - gradient
            step = solve(np.bincount(row, part * pull), -b.sum())
            together = two_sided * np.bincount(row, pull) / np.bincount(row, stiffness)  # which leaves b as it is
            slack_step = np.array([[1], [-1]]) * (part * step[row] + together[row])
            price_step = (aim - price * slack_step) / slack - price
            share = reach / max(reach, -(slack_step / slack).min(), -(price_step / price).min())
            next_slack, next_price = slack + share * slack_step, price + share * price_step
            aim = (next_slack * next_price).mean() ** 3 / products.mean() ** 2 - slack_step * price_step
        slack, price, bias = next_slack, next_price, bias + share * step[-1]
    return np.asarray(b, np.float64), float(bias), n_steps, bool(converged)


def _factorised(bordered: Floats, diagonal: Floats, stiffness: Floats) -> Callable[..., Floats]:
    """From the rows' pulls and the change in their sum to Newton's step, which ends with that of the bias."""
    if len(bordered) > len(stiffness):
        np.fill_diagonal(bordered, np.append(diagonal + stiffness, 0.0))
        factors = dgetrf(bordered)[:2]
        return lambda pull, change: dgetrs(*factors, np.append(pull, change))[0]
    # By Woodbury's identity, in time that is linear in the rows.
    scaled, is_bias = bordered.T / stiffness, np.eye(bordered.shape[1])[-1]
    factors = dgetrf(scaled @ bordered + np.diag(1 - is_bias))[:2]

    def solve(pull: Floats, change: float) -> Floats:
        weights = dgetrs(*factors, scaled @ pull - change * is_bias)[0]
        return np.append((pull - bordered @ weights) / stiffness, weights[-1])

    return solve

"""The problem of dual.py by a dense primal-dual interior-point method in float64 (Mehrotra, 1992).

It takes a few dozen factorisations whatever C is, so it serves where C is too large for float32 kernel values.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from gasvm_gpu.svm.kernels import Floats

_MOST_STEPS = 100
_GAP = 1e-9  # relative to the objective
_RIDGE = 1e-15  # of K's trace. It keeps a step finite where K is singular, and does not move the optimum


def solve_dense(
    K: Floats, p: Floats, lower: Floats, upper: Floats, epsilon: float, tol: float, stopped: Callable[[], bool]
) -> tuple[Floats, float, int, bool]:
    """b, the bias, the number of steps, and whether it converged. Some rows must be able to rise, and some to fall."""
    # A row has a variable for each side of zero that its box reaches to, which makes epsilon a linear term.
    side, row = np.nonzero([upper > 0, lower < 0])
    sign, two_sided = 1.0 - 2.0 * side, (lower < 0) & (upper > 0)
    cost, bias = sign * p[row] + epsilon, 0.0
    slack = np.tile(np.where(side, -lower[row], upper[row]) / 2, (2, 1))  # the distances to the box's two ends
    price = np.full(slack.shape, 1 + np.abs(cost + sign * (K @ np.bincount(row, sign * slack[0]))[row]).max())
    system = np.pad(K, (0, 1), constant_values=1.0)
    system[-1, -1], diagonal = 0.0, K.diagonal() + _RIDGE * abs(K.trace())

    for n_steps in range(_MOST_STEPS + 1):
        b = np.bincount(row, sign * slack[0])
        values, products = K @ b, slack * price
        gradient = cost + sign * (values[row] + bias)
        residual = max(np.abs(gradient - price[0] + price[1]).max(), abs(b.sum()) / slack.max())
        gap = products.sum() / (1 + abs(b @ values / 2 + cost @ slack[0]))
        converged = residual < tol and gap < _GAP
        if converged or gap < _GAP**2 or n_steps == _MOST_STEPS or stopped():
            break
        stiffness = (price / slack).sum(axis=0)
        row_stiffness = 1 / np.bincount(row, 1 / stiffness)
        part = sign * row_stiffness[row] / stiffness  # of its row's step
        np.fill_diagonal(system[:-1, :-1], diagonal + row_stiffness)
        factors, aim = lu_factor(system, check_finite=False), np.zeros(slack.shape)
        for reach in (1.0, 0.995):  # the first step only shows how far the products can fall
            pull = aim[0] / slack[0] - aim[1] / slack[1] - gradient
            step = lu_solve(factors, np.append(np.bincount(row, part * pull), -b.sum()), check_finite=False)
            together = two_sided * np.bincount(row, pull) / np.bincount(row, stiffness)  # which leaves b as it is
            slack_step = np.array([[1], [-1]]) * (part * step[row] + together[row])
            price_step = (aim - price * slack_step) / slack - price
            share = reach / max(reach, -(slack_step / slack).min(), -(price_step / price).min())
            next_slack, next_price = slack + share * slack_step, price + share * price_step
            aim = (next_slack * next_price).mean() ** 3 / products.mean() ** 2 - slack_step * price_step
        slack, price, bias = next_slack, next_price, bias + share * step[-1]
    return np.asarray(b, np.float64), float(bias), n_steps, bool(converged)

"""Intervals for figures on held-out rows. Rows of one unit, such as a group, are not independent observations."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from scipy.stats import norm

from gasvm_gpu.core.fitness import Floats

Interval = tuple[float, float]
Members = NDArray[np.bool_]  # (classes, rows): the rows that each class's part of an average is taken over

CONFIDENCE = 0.95
Z = float(norm.ppf(0.5 + CONFIDENCE / 2))


def wilson_interval(rate: float, count: float) -> Interval:
    """SciPy's takes only a whole number of successes, which a rate over rows is not when groups are counted."""
    spread = Z**2 / count
    half_width = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    low, high = ((rate + spread / 2 + side * half_width) / (1 + spread) for side in (-1, 1))
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)


def rate_interval(rate: float, members: Members | Floats, units: NDArray[np.intp]) -> Interval:
    """Wilson's, with Kish's effective number of units. It holds even if a unit's rows are all right or all wrong."""
    weights = sum(np.bincount(units, rows) / rows.sum() for rows in members) / len(members)
    return wilson_interval(rate, 1 / float(np.square(weights).sum()))


def auc_interval(area: float, members: Members, values: Floats, units: NDArray[np.intp]) -> tuple[Interval, bool]:
    """DeLong's variance, summed within units as Obuchowski (1997) does, on the logit scale; and whether it is that.

    `values` is (classes, rows). Where classes are fully apart, or lie in one unit, there is no variance to estimate,
    and the interval is Wilson's, of a rate over the units of the smaller side.
    """
    influences, fewest = np.zeros(units.max() + 1), len(units)
    for rows, value in zip(members, values, strict=True):
        for side, sign in ((rows, 1), (~rows, -1)):
            others, own = np.sort(sign * value[~side]), sign * value[side]
            beaten = (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")) / (2 * len(others))
            n_units = len(np.unique(units[side]))
            own_part = np.bincount(units[side], beaten - beaten.mean(), len(influences)) / len(own)
            influences += own_part * math.sqrt(n_units / max(n_units - 1, 1))
            fewest = min(fewest, n_units)
    error = float(np.linalg.norm(influences)) / len(members)
    if fewest < 2 or error < 1e-12 or not 0 < area < 1:
        return wilson_interval(area, fewest), False
    low, high = expit(logit(area) + np.array([-Z, Z]) * error / (area * (1 - area))).tolist()
    return (low, high), True

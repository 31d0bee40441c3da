"""How far rates and probabilities can be relied on. Rows of one unit, such as a group, count once in an interval."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.targets.class_calibration import SUREST, logistic_fit
from gasvm_gpu.targets.scoring import Interval, Z

THRESHOLDS = np.arange(1, 100) / 100  # of the decision curve
_BIN_ROWS, _MOST_BINS = 15, 10


@dataclass(frozen=True)
class ProbabilityBin:
    """Rows that were given about the same probability."""

    rows: int
    predicted: float  # their mean probability
    observed: float  # the share of them for which it came true
    low: float  # this and `high` are the ends of that share's interval
    high: float


class Reliability:
    """How well probabilities match outcomes: the positive class's, or with more classes each row's largest."""

    def __init__(self, predictions: Any, positive: int, units: NDArray[np.intp]) -> None:
        given, weights = predictions.probabilities, predictions.counts / predictions.counts.mean()
        n_rows, n_classes = given.shape
        outcomes = np.eye(n_classes)[predictions.truth]
        shares = np.average(outcomes, axis=0, weights=weights)  # the baseline gives them to every row
        terms = n_rows * (2 if n_classes == 2 else 1)  # two classes have the same error twice; more are summed
        self.brier, self.baseline_brier = (
            float(weights @ np.square(each - outcomes).sum(axis=1) / terms) for each in (given, shares)
        )
        judged = np.full(n_rows, positive) if n_classes == 2 else given.argmax(axis=1)
        columns = given[np.arange(n_rows), judged], predictions.truth == judged, weights, units
        chance, came_true, weights, units = (each[weights > 0] for each in columns)

        n_bins, self.bins = int(np.clip(n_rows // _BIN_ROWS, 2, _MOST_BINS)), list[ProbabilityBin]()
        place = np.searchsorted(np.quantile(chance, np.arange(1, n_bins) / n_bins), chance)
        for rows in (place == index for index in np.unique(place)):
            mean, share = (float(np.average(each[rows], weights=weights[rows])) for each in (chance, came_true))
            ends = rate_interval(share, (rows * weights)[None], units)
            self.bins.append(ProbabilityBin(int(rows.sum()), mean, share, *ends))
        # The rows whose predicted class is not their likeliest, and what the probabilities expect that to cost.
        lost = shortfalls(predictions.predicted, given)
        self.contradicted, self.accuracy_lost = int(np.count_nonzero(lost)), float(lost.mean())

        # The line of the outcome's log odds on the probability's. For the intercept, the slope is held at 1.
        odds, ones = logit(np.clip(chance, SUREST, 1 - SUREST)), np.ones((1, len(chance)))
        hits, misses = odds[came_true], odds[~came_true]
        self.slope = self.slope_interval = self.intercept = self.intercept_interval = None
        if len(hits) and len(misses):
            self.intercept, self.intercept_interval = _logistic(ones, odds, came_true, weights, units)
            if hits.min() < misses.max() and misses.min() < hits.max():  # or the best slope is infinite
                self.slope, self.slope_interval = _logistic(np.vstack([ones, odds]), 0, came_true, weights, units)
        # (2, thresholds): of acting on the rows that reach a threshold, and on all rows
        self.net_benefit = np.array([_net_benefit(each, came_true, weights) for each in (chance, ones[0])])

    def to_dict(self) -> dict[str, Any]:
        return as_json({name: value for name, value in vars(self).items() if name != "net_benefit"})


def _logistic(
    inputs: Floats, offset: Floats | float, outcome: NDArray[np.bool_], weights: Floats, units: NDArray[np.intp]
) -> tuple[float, Interval]:
    """The last coefficient of a logistic regression on (inputs, rows), with Wald's interval.

    The sandwich variance allows for units and weights, but is too small on few rows, so the larger of it and the
    model's own variance is taken.
    """
    best = logistic_fit(inputs.T, outcome, weights, np.zeros(len(inputs)), offset)
    fitted = expit(best @ inputs + offset)
    inverse = np.linalg.pinv(inputs * weights * fitted * (1 - fitted) @ inputs.T)[-1]
    influences = np.bincount(units, inverse @ inputs * weights * (outcome - fitted))
    value, error = float(best[-1]), math.sqrt(max(influences @ influences, inverse[-1]))
    return value, (value - Z * error, value + Z * error)


def _net_benefit(chance: Floats, outcome: NDArray[np.bool_], weights: Floats) -> Floats:
    """Vickers and Elkin (2006): true positives for each row, less false ones times the threshold's odds."""
    reached = np.searchsorted(THRESHOLDS, chance, "right")
    true, false = (np.bincount(reached, weights * side, 100)[::-1].cumsum()[-2::-1] for side in (outcome, ~outcome))
    return (true - false * THRESHOLDS / (1 - THRESHOLDS)) / weights.sum()


def shortfalls(predicted: NDArray[np.integer], probabilities: Floats) -> Floats:
    """(rows,): how far the predicted class's probability is below the largest."""
    return probabilities.max(axis=1) - probabilities[np.arange(len(predicted)), predicted]


def wilson_interval(rate: float, count: float) -> Interval:
    """SciPy's takes only a whole number of successes, which a rate over rows is not when groups are counted."""
    spread = Z**2 / count
    half_width = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    low, high = ((rate + spread / 2 + side * half_width) / (1 + spread) for side in (-1, 1))
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)


def rate_interval(rate: float, members: NDArray[Any], units: NDArray[np.intp]) -> Interval:
    """Wilson's, with Kish's effective number of units. It holds even if a unit's rows are all right or all wrong."""
    weights = sum(np.bincount(units, rows) / rows.sum() for rows in members) / len(members)
    return wilson_interval(rate, 1 / float(np.square(weights).sum()))


def logit_interval(value: float, error: float, n_units: int) -> Interval | None:
    """Of a share with this standard error, on the logit scale. None where there is no variance to estimate."""
    if n_units < 2 or error < 1e-12 or not 0 < value < 1:
        return None
    return tuple(expit(logit(value) + np.array([-Z, Z]) * error / (value * (1 - value))).tolist())

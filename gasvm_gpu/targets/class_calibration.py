"""What held-out decision values add to a classifier: probabilities, and a threshold for a rate or a probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from gasvm_gpu.core.folds import class_position
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, Setting, counted
from gasvm_gpu.svm.vote import class_pairs

Labels = NDArray[np.integer]  # positions in the sorted classes

# Solvers stop at a tolerance of 0.001, so rows on the margin differ by about that for no reason. A search ranks rows,
# and a threshold is set, by decision values that are rounded to a multiple of this.
RESOLUTION = 2.0**-7
SUREST = 1e-7  # a pair's probability is kept this far from 0 and 1, which keeps the coupling solvable
THRESHOLD_RULES = {"min_sensitivity": "sensitivity", "min_specificity": "specificity", "threshold": "probability"}
_NEVER = 1e100  # a decision value


def positive_class(classes: NDArray[Any], pos_label: object) -> int:
    return 1 if pos_label is None else class_position(classes, pos_label, "pos_label")


@dataclass(frozen=True)
class OperatingPoint:
    measure: str  # "sensitivity", "specificity" or "probability"
    minimum: float
    guarded: int  # 0 or 1: the class whose rows must be got right that often, or that is predicted if that likely

    @classmethod
    def of(cls, settings: Settings, classes: NDArray[Any]) -> Self | None:
        given = [name for name in THRESHOLD_RULES if getattr(settings, name) is not None]
        if not given:
            return None
        first, *others = map(Setting, given)
        if others:
            cause = " each set the one threshold; give one of them, and the report shows both rates"
            raise InputError(first, " and ", others[0], cause)
        if len(classes) != 2:
            cause = f" sets a threshold between two classes, and there are {len(classes)}"
            raise InputError(first, cause, "; merge classes, or leave it out")
        measure, positive = THRESHOLD_RULES[given[0]], positive_class(classes, settings.pos_label)
        return cls(measure, float(getattr(settings, given[0])), 1 - positive if measure == "specificity" else positive)

    def threshold(
        self, values: Floats, labels: Labels, notices: Notices, weights: Floats, repeats: float = 1, caution: float = 0
    ) -> float:
        """From held-out decision values, NaN where there is none. The second class is predicted from it upwards.

        A new row falls below the k-th lowest of n with the chance k / (n + 1); each row is here `repeats` times. From
        the highest value that the minimum allows, the threshold moves on for as long as that costs no row of the other
        class. It stays clear of that value by more than a solver's error, since many rows may share it, as on the
        margin, and the next fit would put them on either side. `caution` raises the minimum by so many standard errors.
        """
        sign, known = 2 * self.guarded - 1, ~np.isnan(values)
        if self.measure == "probability":
            curve = Calibration.fit(values[:, None], labels, 2, weights, repeats)
            rise = sign * logit(self.minimum) - curve.shifts[0]
            return float(rise / curve.slopes[0] if curve.slopes[0] else np.copysign(_NEVER, rise or -sign))
        guarded = np.flatnonzero(known & (labels == self.guarded))
        guarded = guarded[np.argsort(sign * values[guarded])]
        own, others = sign * values[guarded], sign * values[known & (labels != self.guarded)]
        setting, n_rows = Setting(f"min_{self.measure}", self.minimum), round(len(own) / repeats)
        if not (len(own) and len(others)):
            raise InputError(setting, " needs held-out rows of both classes, and the folds give none; add rows")
        counts = weights[guarded]
        missed = 1 - self.minimum - caution * np.sqrt(self.minimum * (1 - self.minimum) / max(n_rows, 1))
        rank = int((np.cumsum(counts) / counts.mean() <= (len(own) + 1) * missed + 1e-9).sum())
        if (n_rows + 1) * (1 - self.minimum) + 1e-9 < 1:
            reach = f"{counted(n_rows, 'row')} of the class can promise only {n_rows / (n_rows + 1):.1%}"
            notices.add(setting, f" may not hold on new rows: {reach}")
        highest = own[np.clip(rank, 1, len(own)) - 1]
        below = others[others < highest - RESOLUTION]
        halfway = (below.max() + own[own > below.max()][0]) / 2 if len(below) else highest
        return float(sign * min(halfway, highest - RESOLUTION))


@dataclass(frozen=True, eq=False)
class Calibration:
    """Platt's sigmoid for each pair of classes, coupled as Wu, Lin and Weng do.

    Given that a row is of one of a pair's classes, it is the second with the chance expit(slope * value + shift).
    """

    slopes: Floats  # (pairs,)
    shifts: Floats  # (pairs,)

    STORED = (("calibration", "slopes", "shifts"),)

    def is_sound(self, n_pairs: int) -> bool:
        return len(self.slopes) == n_pairs

    @classmethod
    def fit(cls, decisions: Floats, labels: Labels, n_classes: int, weights: Floats, repeats: float = 1) -> Self:
        """`decisions` is (rows, pairs), from models that were not trained on the row; NaN where there is none.

        Each row is there `repeats` times.
        """
        sigmoids, weights = [], weights / weights.mean() / repeats
        for values, pair in zip(decisions.T, class_pairs(n_classes), strict=True):
            rows = np.isin(labels, pair) & ~np.isnan(values)
            sigmoids.append(_sigmoid(values[rows], labels[rows] == pair[1], weights[rows]))
        return cls(*np.array(sigmoids).T.copy())

    def probabilities(self, decisions: Floats, n_classes: int) -> Floats:
        """(rows, pairs) to (rows, classes)."""
        second = expit(decisions * self.slopes + self.shifts)
        if n_classes == 2:
            return np.hstack([1 - second, second])
        return coupled(np.clip(second, SUREST, 1 - SUREST), n_classes)


def coupled(second: Floats, n_classes: int) -> Floats:
    """The p with sum 1 that minimises the sum over pairs of (r_ji p_i - r_ij p_j)^2, r_ij being P(i | i or j).

    `second` is (rows, pairs): the chance of each pair's second class.
    """
    i, j = np.array(class_pairs(n_classes)).T
    wins = np.zeros((len(second), n_classes, n_classes))
    wins[:, i, j], wins[:, j, i] = 1 - second, second
    system = np.ones((len(second), n_classes + 1, n_classes + 1))  # the last row and column hold the sum at 1
    system[:, :-1, :-1], system[:, -1, -1] = -wins * wins.transpose(0, 2, 1), 0
    system[:, range(n_classes), range(n_classes)] = np.square(wins).sum(axis=1)
    solution = np.linalg.solve(system, np.eye(n_classes + 1)[None, :, -1:])[:, :-1, 0].clip(min=0)
    return solution / solution.sum(axis=1, keepdims=True)


def _sigmoid(values: Floats, is_second: NDArray[np.bool_], counts: Floats) -> tuple[float, float]:
    """Platt's targets stop short of 0 and 1, so that classes that are fully apart get a finite slope.

    The slope is never negative: values that say nothing give the share of the class.
    """
    n_second, n_first = counts[is_second].sum(), counts[~is_second].sum()
    targets = np.where(is_second, (n_second + 1) / (n_second + 2), 1 / (n_first + 2))
    centre, scale = (float(values.mean()), float(values.std()) or 1.0) if len(values) else (0.0, 1.0)
    terms = np.column_stack([(values - centre) / scale, np.ones(len(values))])
    start, bounds = [0.0, np.log((n_second + 1) / (n_first + 1))], [(0, None), (None, None)]
    slope, shift = logistic_fit(terms, targets, counts, start, method="L-BFGS-B", bounds=bounds, tol=1e-12)
    return slope / scale, shift - slope * centre / scale


def logistic_fit(terms: Floats, targets: Any, weights: Floats, start: Any, offset: Any = 0, **options: Any) -> Floats:
    """The coefficients of the (rows, terms) in the log odds, beside a fixed `offset`. `options` go to `minimize`."""

    def loss(coefficients: Floats) -> tuple[Any, Floats]:
        odds = terms @ coefficients + offset
        return weights @ (np.logaddexp(0, odds) - targets * odds), weights * (expit(odds) - targets) @ terms

    return minimize(loss, start, jac=True, **options).x

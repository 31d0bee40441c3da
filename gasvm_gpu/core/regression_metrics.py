"""How good a regression's predictions for labelled rows are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import t as student

from gasvm_gpu.core.base_metrics import NO_BETTER, NOT_CLEARLY_BETTER, Answers, BaseMetrics, Flaw
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.intervals import CONFIDENCE, Interval
from gasvm_gpu.core.json_types import finite, picked
from gasvm_gpu.core.regression_scoring import RegressionScoring
from gasvm_gpu.core.settings import REGRESSION

COVERAGE = 0.9  # of the prediction intervals that are checked on held-out rows
_WIDEST = 50.0  # on the logarithmic scale; exp of more could overflow


@dataclass(frozen=True, eq=False)
class Estimates(Answers):
    """In the user's units."""

    BY_ROW = ("truth", "predicted", "weights", "bounds")

    truth: Floats  # (rows,)
    predicted: Floats  # (rows,)
    weights: Floats | None = None  # (rows,)
    bounds: Floats | None = None  # (rows, 2): the low and the high end of each prediction interval

    def _score(self, scoring: RegressionScoring) -> float:
        if scoring.name == "r2":
            return math.nan if (r2 := self.figures()["r2"]) is None else r2
        return scoring.of_values(self.truth, self.predicted, self.weights)

    def figures(self) -> dict[str, Any]:
        """R² is None for targets that are all alike, and the others only where every weight is zero."""
        squared, absolute, spread, weight = self.terms().sum(axis=1)
        return {
            "r2": finite(1 - squared / spread) if spread else None,
            "rmse": finite(math.sqrt(squared / weight)) if weight else None,
            "mae": finite(absolute / weight) if weight else None,
        }

    def terms(self) -> Floats:
        """(4, rows), weighted: the squared and the absolute error, the squared distance from the mean, and 1."""
        weights = np.ones(len(self.truth)) if self.weights is None else self.weights
        errors, counted = np.abs(self.predicted - self.truth), self.truth[weights > 0]
        distances = self.truth - self.mean if len(counted) and np.ptp(counted) else np.zeros_like(errors)
        return np.array([errors**2, errors, distances**2, np.ones_like(errors)]) * weights

    @property
    def mean(self) -> float:
        return float(np.average(self.truth, weights=self.weights if np.any(self.weights) else None))


@dataclass(frozen=True)
class MeanBaseline:
    """Always guessing the mean of these rows."""

    mean: float
    r2: float | None
    rmse: float | None
    mae: float | None
    score: float | None


@dataclass(frozen=True)
class Coverage:
    aim: float
    observed: float  # the share of the rows whose target lies in their interval
    width: float  # the intervals' mean


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionMetrics(BaseMetrics):
    task = REGRESSION
    FIGURES = ("r2", "rmse", "mae")

    r2: float | None
    rmse: float | None
    mae: float | None
    coverage: Coverage | None  # None without prediction intervals
    may_be_luck: bool  # neither its squared nor its absolute errors are clearly below those of the best constant
    r2_in_folds: float | None = None  # of pooled folds, the mean of their own

    @property
    def flaws(self) -> list[Flaw]:
        if self.beats_baseline is False:
            scores = f"{self.scoring} is {self.score:z.3g} against {self.baseline.score:z.3g}"
            guess = f"always guessing the mean, {self.baseline.mean:.5g}"
            return [Flaw(NO_BETTER, f"the model does not beat {guess}: {scores}")]
        if self.r2_in_folds is not None and self.r2_in_folds <= 0:  # small or narrow folds do that to a good model too
            reason = (
                f"within a fold the model does not beat always guessing the mean: R² averages {self.r2_in_folds:z.3f}, "
                f"and is {self.r2:z.3f} over all rows together"
            )
            return [Flaw(NO_BETTER if self.may_be_luck else None, reason)]
        if self.may_be_luck:
            ends = "{:z.3f} to {:z.3f}".format(*self.intervals["r2"])
            return [Flaw(NOT_CLEARLY_BETTER, f"the model's lead over guessing may be luck: R² is from {ends}")]
        return []

    def with_folds(self, folds: Sequence[Self]) -> Self:
        known = [fold.r2 for fold in folds if fold.r2 is not None]
        return replace(self, r2_in_folds=float(np.mean(known))) if known else self

    def errorless(self, measure: str) -> float | None:
        name = self.scoring if measure == "score" else measure
        if name in ("r2", "explained_variance", "d2_absolute_error_score"):
            return 1.0
        return 0.0 if name in self.FIGURES or name.startswith("neg_") else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | picked(self, "coverage")


def measure_estimates(
    estimates: Estimates,
    scoring: RegressionScoring,
    units: NDArray[Any] | None = None,
    unit: str = "rows",
    coverage: float = COVERAGE,
) -> RegressionMetrics:
    """`units` names the row or the group that each prediction is for, where they are not all independent."""
    codes = np.arange(len(estimates.truth)) if units is None else pd.factorize(units)[0]
    squared, absolute, spread, weight = (np.bincount(codes, terms).astype(np.float64) for terms in estimates.terms())
    intervals = {}
    if ends := _ratio_interval(squared, spread):
        intervals["r2"] = 1 - ends[1], 1 - ends[0]
    if ends := _ratio_interval(squared, weight):
        intervals["rmse"] = math.sqrt(ends[0]), math.sqrt(ends[1])
    if ends := _ratio_interval(absolute, weight):
        intervals["mae"] = ends
    if scoring.name == "r2" and "r2" in intervals:
        intervals["score"] = intervals["r2"]
    guess = replace(estimates, predicted=np.full(len(codes), estimates.mean))
    median = replace(estimates, predicted=np.full(len(codes), np.median(estimates.truth)))
    of_median = _ratio_interval(absolute, np.bincount(codes, median.terms()[1]).astype(np.float64))
    return RegressionMetrics(
        n_rows=len(codes),
        weighted=estimates.weights is not None,
        scoring=scoring.name,
        score=estimates.score(scoring),
        baseline=MeanBaseline(estimates.mean, **guess.figures(), score=guess.score(scoring)),
        intervals=intervals,
        interval_count=len(weight),
        interval_unit=unit,
        **estimates.figures(),
        coverage=_coverage(estimates, coverage),
        may_be_luck="r2" in intervals and intervals["r2"][0] <= 0 and not (of_median and of_median[1] < 1),
    )


def _ratio_interval(above: Floats, below: Floats) -> Interval | None:
    """Of sum(above) / sum(below), with a term for each unit: the delta method, on the logarithm of the ratio."""
    count = np.count_nonzero(above + below)
    if count < 3 or not 0 < above.sum() < math.inf or not below.sum() > 0:
        return None
    error = np.linalg.norm(above / above.sum() - below / below.sum()) * math.sqrt(count / (count - 1))
    factor = math.exp(min(student.ppf(0.5 + CONFIDENCE / 2, count - 1) * error, _WIDEST))
    ratio = float(above.sum() / below.sum())
    return ratio / factor, ratio * factor


def _coverage(estimates: Estimates, aim: float) -> Coverage | None:
    weights = estimates.terms()[3]
    if estimates.bounds is None or not weights.any():
        return None
    low, high = estimates.bounds.T
    inside = (low <= estimates.truth) & (estimates.truth <= high)
    return Coverage(aim, *(float(np.average(each, weights=weights)) for each in (inside, high - low)))

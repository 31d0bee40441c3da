"""The score and the metrics of a regression's answers.

A search sees standardised targets, and scores that are divided by `unit`. So a feature is worth the same share of the
error whatever the target's units, and whatever the scorer.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t as student
from sklearn.metrics import get_scorer, get_scorer_names

from gasvm_gpu.core.fitness import ErrorMeasure, ErrorMetric, Floats, RowMetric
from gasvm_gpu.core.json_types import finite, picked
from gasvm_gpu.core.problem import Folds
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.targets.scoring import CONFIDENCE, NO_BETTER, Answers, BaseMetrics, Flaw, Interval, Replay, Scoring
from gasvm_gpu.targets.target import TargetScale

_POWERS = {"r2": 0, "neg_mean_squared_error": 2, "neg_root_mean_squared_error": 1, "neg_mean_absolute_error": 1}
_NAMES = tuple(
    name
    for name in get_scorer_names()
    if name in ("r2", "explained_variance") or name.endswith(("_error", "_deviance", "_error_score"))
)
_FOR_CLASSES = ("sklearn.metrics._classification", "sklearn.metrics._ranking")
_UNDEFINED = -10.0  # in units, for predictions that a scorer refuses, as a logarithm does those below zero
COVERAGE = 0.9  # of the prediction intervals that are checked on held-out rows
_WIDEST = 50.0  # on the logarithmic scale; exp of more could overflow


@dataclass(frozen=True)
class Coverage:
    aim: float
    observed: float  # the share of the rows whose target lies in their interval
    width: float  # the intervals' mean


@dataclass(frozen=True, eq=False)
class Estimates(Answers):
    """In the user's units."""

    BY_ROW = (*Answers.BY_ROW, "bounds")
    bounds: Floats | None = None  # (rows, 2): the low and the high end of each prediction interval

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
        errors, counted = np.abs(self.predicted - self.truth), self.truth[self.weights > 0]
        distances = self.truth - self.mean if len(counted) and np.ptp(counted) else np.zeros_like(errors)
        return np.array([errors**2, errors, distances**2, np.ones_like(errors)]) * self.weights

    def coverage(self, aim: float) -> Coverage | None:
        if self.bounds is None or not self.weights.any():
            return None
        low, high = self.bounds.T
        inside = (low <= self.truth) & (self.truth <= high)
        return Coverage(aim, *(float(np.average(each, weights=self.weights)) for each in (inside, high - low)))

    @property
    def mean(self) -> float:
        return float(np.average(self.truth, weights=self.weights if self.weights.any() else None))


class RegressionMetrics(BaseMetrics):
    FIGURES = ("r2", "rmse", "mae")

    def __init__(self, scoring: "RegressionScoring", answers: Estimates, units: NDArray[np.intp], unit: str) -> None:
        super().__init__(scoring, answers, units, unit)
        self.r2, self.rmse, self.mae = answers.figures().values()
        self.coverage = answers.coverage(scoring.coverage)
        mean, median = (
            replace(answers, predicted=np.full(self.n_rows, each)) for each in (answers.mean, np.median(answers.truth))
        )
        self.baseline = SimpleNamespace(mean=answers.mean, **mean.figures(), score=scoring.score(mean))
        squared, absolute, spread, weight = (np.bincount(units, terms) for terms in answers.terms())
        if unexplained := _ratio_interval(squared, spread):
            names = ["r2", "score"] if self.scoring == "r2" else ["r2"]
            self.intervals = dict.fromkeys(names, (1 - unexplained[1], 1 - unexplained[0]))
        if ends := _ratio_interval(squared, weight):
            self.intervals["rmse"] = math.sqrt(ends[0]), math.sqrt(ends[1])
        if ends := _ratio_interval(absolute, weight):
            self.intervals["mae"] = ends
        # Neither its squared nor its absolute errors are clearly below those of the best constant.
        of_median = _ratio_interval(absolute, np.bincount(units, median.terms()[1]))
        self.may_be_luck = unexplained and unexplained[1] >= 1 and not (of_median and of_median[1] < 1)

    @property
    def flaws(self) -> list[Flaw]:
        if self.beats_baseline is False:
            scores = f"{self.scoring} is {self.score:z.3g} against {self.baseline.score:z.3g}"
            guess = f"always guessing the mean, {self.baseline.mean:.5g}"
            return [Flaw(NO_BETTER, f"the model does not beat {guess}: {scores}")]
        in_folds = self.in_folds["r2"].mean if self.in_folds else None
        if in_folds is not None and in_folds <= 0:  # small or narrow folds do that to a good model too
            reason = (
                f"within a fold the model does not beat always guessing the mean: R² averages {in_folds:z.3f}, "
                f"and is {self.r2:z.3f} over all rows together"
            )
            return [Flaw(NO_BETTER if self.may_be_luck else None, reason)]
        return [Flaw.of_luck("R² is from {:z.3f} to {:z.3f}".format(*self.intervals["r2"]))] if self.may_be_luck else []

    def errorless(self, measure: str) -> float | None:
        name = self.scoring if measure == "score" else measure
        if name in ("r2", "explained_variance", "d2_absolute_error_score"):
            return 1.0
        return 0.0 if name in self.FIGURES or name.startswith("neg_") else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | picked(self, "coverage")


class RegressionScoring(Scoring):
    answers_type, metrics_type = Estimates, RegressionMetrics

    def __init__(self, scoring: Any, targets: Floats, weights: Any = None, coverage: float = COVERAGE) -> None:
        by_name, for_classes = isinstance(scoring, str), " is for classes, and the target is a measurement"
        if by_name and scoring not in _NAMES:
            cause = for_classes if scoring in (*get_scorer_names(), "sensitivity_specificity") else " is unknown"
            raise InputError(Setting("scoring", repr(scoring)), f"{cause}; choose from {', '.join(_NAMES)}")
        metric = getattr(scoring, "_score_func", None)  # on whole numbers it would pass any trial
        if getattr(metric, "__module__", "") in _FOR_CLASSES:
            raise InputError(Setting("scoring", scoring), for_classes)
        self.name = scoring if by_name else getattr(scoring, "__name__", repr(scoring))
        self.rule = get_scorer(scoring) if by_name else scoring
        self.searched = Estimates(targets, targets, weights)  # all the rows, with their own targets as the answers
        self.scale = TargetScale.of(targets, self.searched.weights)
        self.coverage = coverage  # of the answers' prediction intervals

    def of(self, answers: Estimates) -> float:
        if self.name == "r2":
            return math.nan if (r2 := answers.figures()["r2"]) is None else r2
        # Weights that only leave rows out need no scorer that takes them, and the largest error has no use for more.
        plain = self.name == "neg_max_error" or np.isin(answers.weights, (0, 1)).all()
        answers = answers[answers.weights > 0] if plain else answers
        return Replay(answers.predicted).scored(self.rule, answers.truth, None if plain else answers.weights)

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        """About how far guessing the mean is from perfection."""
        if self.name in _POWERS:
            return float(self.scale.spread ** _POWERS[self.name])
        gap = self.shrunk(1e-6) - self.shrunk(1.0)  # a deviance refuses a prediction of exactly 0
        return abs(gap) if math.isfinite(gap) and gap else 1.0

    def metric(self, truth: Floats) -> ErrorMetric | RowMetric:
        if self.name in _POWERS:
            return ErrorMetric(ErrorMeasure[self.name.upper()])
        # Restoring may round a target of 0 to just below, which some scorers refuse.
        truth, unit = np.maximum(self.scale.restored(truth), self.searched.truth.min()), self.unit

        def of_candidate(decisions: Floats, folds: Folds) -> float:
            try:
                score = self.of(Estimates(truth[folds.slot_row], self.scale.restored(decisions), folds.score_weights))
            except ValueError:
                if self.name not in _NAMES:
                    raise
                return _UNDEFINED
            return self._finite(score) / unit

        def of_batch(scores: Any, folds: Folds) -> Floats:
            return np.array([of_candidate(decisions[:, 0], folds) for decisions in scores.decisions])

        return RowMetric(of_batch, needs_decisions=True)

    def trial(self, truth: object = None) -> float:
        return self.shrunk(0.5)

    def shrunk(self, shrinkage: float) -> float:
        """The score of the targets themselves, moved this share of the way to their mean."""
        targets = self.searched.truth
        try:
            return self.of(replace(self.searched, predicted=targets + shrinkage * (self.scale.centre - targets)))
        except Exception as error:
            raise self._failure(error) from error

    def answered(self, rows: Any, model: Any, decision: Floats, matrix: Floats | None = None) -> Estimates:
        vouched = matrix is not None and model.calibration and model.calibration.vouches_for(self.coverage)
        return Estimates(rows.y, decision, rows.weights, model.intervals(decision, self.coverage) if vouched else None)


def _ratio_interval(above: NDArray[Any], below: NDArray[Any]) -> Interval | None:
    """Of sum(above) / sum(below), with a term for each unit: the delta method, on the logarithm of the ratio."""
    count = np.count_nonzero(above + below)
    if count < 3 or not 0 < above.sum() < math.inf or not below.sum() > 0:
        return None
    error = np.linalg.norm(above / above.sum() - below / below.sum()) * math.sqrt(count / (count - 1))
    factor = math.exp(min(student.ppf(0.5 + CONFIDENCE / 2, count - 1) * error, _WIDEST))
    ratio = float(above.sum() / below.sum())
    return ratio / factor, ratio * factor

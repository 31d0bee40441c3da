"""From the user's `scoring` to a metric of a regression's pooled held-out rows.

A search sees standardised targets, and scores that are divided by `unit`. So a feature is worth the same share of the
error whatever the target's units, and whatever the scorer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from gasvm_gpu.core.fitness import ErrorMeasure, ErrorMetric, Floats, RowMetric
from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.core.scoring import Trial, UnreadRows, finite_score, scorer_failure
from gasvm_gpu.errors import InputError, Setting

_POWERS = {"r2": 0, "neg_mean_squared_error": 2, "neg_root_mean_squared_error": 1, "neg_mean_absolute_error": 1}
NAMES = tuple(
    name
    for name in get_scorer_names()
    if name in ("r2", "explained_variance") or name.endswith(("_error", "_deviance", "_error_score"))
)
_FOR_CLASSES = ("sklearn.metrics._classification", "sklearn.metrics._ranking")
_UNDEFINED = -10.0  # in units, for predictions that a scorer refuses, as a logarithm does those below zero


@dataclass(frozen=True)
class TargetScale:
    """A standardised target is (y - centre) / spread."""

    centre: float
    spread: float

    @classmethod
    def of(cls, targets: Floats, weights: Floats | None) -> Self:
        centre = float(np.average(targets, weights=weights))
        largest = float(np.abs(targets - centre).max()) or 1.0  # the squares of tiny targets would vanish
        return cls(centre, largest * math.sqrt(np.average(((targets - centre) / largest) ** 2, weights=weights)) or 1.0)

    def standardised(self, targets: Floats) -> Floats:
        return (targets - self.centre) / self.spread

    def restored(self, values: Floats) -> Floats:
        return self.centre + self.spread * values


class _Replay(RegressorMixin, BaseEstimator):
    """Hands a scorer the answers that an engine has already given."""

    def __init__(self, predicted: Floats) -> None:
        self.predicted = predicted

    def predict(self, X: object) -> Floats:
        return self.predicted


@dataclass(frozen=True, eq=False)
class RegressionScoring:
    """A score, larger for better, of predictions in the user's units."""

    name: str
    rule: Callable[..., float]
    targets: Floats  # (rows,): all that are searched
    weights: Floats | None

    @classmethod
    def resolve(cls, scoring: str | Callable[..., float], targets: Floats, weights: Floats | None) -> Self:
        if not isinstance(scoring, str):
            metric = getattr(scoring, "_score_func", None)  # on whole numbers it would pass any trial
            if getattr(metric, "__module__", "") in _FOR_CLASSES:
                raise InputError(Setting("scoring", scoring), " is for classes, and the target is a measurement")
            return cls(getattr(scoring, "__name__", repr(scoring)), scoring, targets, weights)
        if scoring not in NAMES:
            known = scoring in (*get_scorer_names(), "sensitivity_specificity")
            cause = "is for classes, and the target is a measurement" if known else "is unknown"
            raise InputError(Setting("scoring", repr(scoring)), f" {cause}; choose from {', '.join(NAMES)}")
        return cls(scoring, get_scorer(scoring), targets, weights)

    def of_values(self, truth: Floats, predicted: Floats, weights: Floats | None) -> float:
        # Weights that only leave rows out need no scorer that takes them, and the largest error has no use for more.
        if weights is not None and (self.name == "neg_max_error" or np.isin(weights, (0, 1)).all()):
            truth, predicted, weights = truth[weights > 0], predicted[weights > 0], None
        weighing = {} if weights is None else {"sample_weight": weights}
        return float(self.rule(_Replay(predicted), UnreadRows(len(truth)), truth, **weighing))

    @cached_property
    def scale(self) -> TargetScale:
        return TargetScale.of(self.targets, self.weights)

    @cached_property
    def unit(self) -> float:
        """A search's score times this is the user's. It is about how far guessing the mean is from perfection."""
        if self.name in _POWERS:
            return float(self.scale.spread ** _POWERS[self.name])
        gap = self.shrunk(1e-6) - self.shrunk(1.0)  # a deviance refuses a prediction of exactly 0
        return abs(gap) if math.isfinite(gap) and gap else 1.0

    def metric(self, standardised: Floats) -> ErrorMetric | RowMetric:
        """The form that a search uses, on a problem with these targets."""
        if self.name in _POWERS:
            return ErrorMetric(ErrorMeasure[self.name.upper()])
        # Restoring may round a target of 0 to just below, which some scorers refuse.
        truth, unit = np.maximum(self.scale.restored(standardised), self.targets.min()), self.unit

        def of_candidate(decisions: Floats, folds: Folds) -> float:
            try:
                score = self.of_values(truth[folds.slot_row], self.scale.restored(decisions), folds.slot_weight)
            except ValueError:
                if self.name not in NAMES:
                    raise
                return _UNDEFINED
            return finite_score(score, self.name) / unit

        def of_batch(scores: Scores, folds: Folds) -> Floats:
            assert scores.decisions is not None
            return np.array([of_candidate(decisions[:, 0], folds) for decisions in scores.decisions])

        return RowMetric(of_batch, needs_decisions=True)

    def trial(self, truth: object = None) -> Trial:
        """Score answers that go half way to the truth. A scorer that cannot work shows before any fit."""
        return Trial(self.shrunk(0.5), reads_decisions=True)

    def shrunk(self, shrinkage: float) -> float:
        """The score of the targets themselves, moved this share of the way to their mean."""
        predicted = self.targets + shrinkage * (self.scale.centre - self.targets)
        try:
            return self.of_values(self.targets, predicted, self.weights)
        except Exception as error:
            raise scorer_failure(error, self.name) from error

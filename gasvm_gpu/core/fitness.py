"""From confusion counts or errors to a score, and from a score to fitness.

All of it is float64, added in order, with no fused multiply-add, so that the kernels give the same bits.
A ratio with nothing below the line is 0: fitness is never NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats, Folds, Problem, Scores, target_spread, weighted_confusion

WORST_ERROR = 1e30  # stands for a larger sum, and for the NaN of a kernel that overflows


class Measure(IntEnum):
    ACCURACY = 0
    SENSITIVITY_SPECIFICITY = 1  # two classes only
    BALANCED_ACCURACY = 2
    MATTHEWS = 3
    PRECISION = 4
    RECALL = 5
    F1 = 6


class Average(IntEnum):
    """How precision, recall and F1 are taken over the classes."""

    POSITIVE = 0
    MACRO = 1
    WEIGHTED = 2


@dataclass(frozen=True)
class CountMetric:
    """A score that the confusion counts, pooled over the splits, decide."""

    measure: Measure
    average: Average = Average.POSITIVE
    positive: int = 1

    def of(self, scores: Scores, problem: Problem, folds: Folds) -> Floats:
        if folds.slot_weight is None:
            return self.of_counts(scores.confusion.sum(axis=1))
        assert scores.predictions is not None
        return self.of_counts(weighted_confusion(scores.predictions, problem, folds))

    def of_counts(self, confusion: NDArray[np.integer] | Floats) -> Floats:
        """Counts or summed weights, (candidates, true class, predicted class), to (candidates,)."""
        hits = confusion.diagonal(0, 1, 2).astype(np.float64)
        actual, predicted = _added(confusion.swapaxes(1, 2)), _added(confusion)
        total = _added(actual)
        match self.measure:
            case Measure.ACCURACY:
                return _ratio(_added(hits), total)
            case Measure.SENSITIVITY_SPECIFICITY:
                return _ratio(hits[:, 0], actual[:, 0]) * _ratio(hits[:, 1], actual[:, 1])
            case Measure.BALANCED_ACCURACY:
                return _ratio(_added(_ratio(hits, actual)), _added(actual > 0))
            case Measure.MATTHEWS:
                square = total * total
                spread = (square - _added(predicted * predicted)) * (square - _added(actual * actual))
                return _ratio(_added(hits) * total - _added(actual * predicted), np.sqrt(np.maximum(spread, 0)))
            case Measure.PRECISION:
                per_class = _ratio(hits, predicted)
            case Measure.RECALL:
                per_class = _ratio(hits, actual)
            case Measure.F1:
                per_class = _ratio(2 * hits, actual + predicted)
        match self.average:
            case Average.POSITIVE:
                return per_class[:, self.positive]
            case Average.MACRO:
                return _ratio(_added(per_class), _added(actual + predicted > 0))
            case Average.WEIGHTED:
                return _ratio(_added(per_class * actual), total)


class ErrorMeasure(IntEnum):
    """Named as scikit-learn's scorers are."""

    R2 = 0
    NEG_MEAN_SQUARED_ERROR = 1
    NEG_ROOT_MEAN_SQUARED_ERROR = 2
    NEG_MEAN_ABSOLUTE_ERROR = 3
    CONCORDANCE = 4  # of censored targets, whose two sums are concordant and comparable pairs


@dataclass(frozen=True)
class ErrorMetric:
    """A score that a regression's errors, pooled over the splits, decide. It is in the units of `Problem.targets`."""

    measure: ErrorMeasure

    def of(self, scores: Scores, problem: Problem, folds: Folds) -> Floats:
        assert scores.errors is not None
        squared, absolute = (np.fmin(_added(scores.errors[..., kind]), WORST_ERROR) for kind in (0, 1))
        total = folds.score_weights.sum()
        match self.measure:
            case ErrorMeasure.R2:
                spread = target_spread(problem.truth, folds)
                return _ratio(spread - squared, spread)
            case ErrorMeasure.NEG_MEAN_SQUARED_ERROR:
                return -_ratio(squared, total)
            case ErrorMeasure.NEG_ROOT_MEAN_SQUARED_ERROR:
                return -np.sqrt(_ratio(squared, total))
            case ErrorMeasure.NEG_MEAN_ABSOLUTE_ERROR:
                return -_ratio(absolute, total)
            case ErrorMeasure.CONCORDANCE:
                return _ratio(squared, absolute)


@dataclass(frozen=True)
class RowMetric:
    """A score that needs each held-out row's prediction, and perhaps its decision values. It runs on the host.

    `function` is to honour `Folds.slot_weight`.
    """

    function: Callable[[Scores, Folds], Floats]
    needs_decisions: bool

    def of(self, scores: Scores, problem: Problem, folds: Folds) -> Floats:
        return self.function(scores, folds)


Metric: TypeAlias = CountMetric | ErrorMetric | RowMetric  # `of` gives a score for each candidate


@dataclass(frozen=True)
class Objective:
    metric: Metric
    accuracy_weight: float
    feature_weight: float
    reciprocal: bool  # the paper's feature term; otherwise a penalty in proportion to the cost
    cost_scale: float  # the cost at which the proportional penalty equals feature_weight

    def fitness(self, score: Floats, cost: Floats) -> Floats:
        """`cost` is the summed price of each mask's genes."""
        if self.reciprocal:
            return self.accuracy_weight * score + self.feature_weight / cost
        return self.accuracy_weight * score - self.feature_weight * (cost / self.cost_scale)


def _added(per_class: np.ndarray) -> Floats:
    return np.add.accumulate(per_class, axis=1, dtype=np.float64)[:, -1]


def _ratio(above: Floats, below: Floats | float) -> Floats:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)

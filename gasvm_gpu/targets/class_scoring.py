"""From the user's `scoring` to a score of a classifier's answers, with all splits' held-out rows pooled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from gasvm_gpu.core.fitness import Average, CountMetric, Measure, RowMetric
from gasvm_gpu.core.problem import Floats, Folds, Scores
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.svm.vote import class_decisions
from gasvm_gpu.targets.class_calibration import RESOLUTION, Labels
from gasvm_gpu.targets.class_metrics import Metrics, Predictions, as_decision
from gasvm_gpu.targets.scoring import Replay, Scoring

_NO_VOTES = -1.0  # below the decision value of any class that was trained on
_PER_CLASS = {"precision": Measure.PRECISION, "recall": Measure.RECALL, "f1": Measure.F1}
_FROM_COUNTS = {
    "accuracy": (Measure.ACCURACY, Average.MACRO),
    "balanced_accuracy": (Measure.BALANCED_ACCURACY, Average.MACRO),
    "matthews_corrcoef": (Measure.MATTHEWS, Average.MACRO),
    "sensitivity_specificity": (Measure.SENSITIVITY_SPECIFICITY, Average.MACRO),
    **{name: (measure, Average.POSITIVE) for name, measure in _PER_CLASS.items()},
    **{f"{name}_macro": (measure, Average.MACRO) for name, measure in _PER_CLASS.items()},
    **{f"{name}_weighted": (measure, Average.WEIGHTED) for name, measure in _PER_CLASS.items()},
    **{f"{name}_micro": (Measure.ACCURACY, Average.MACRO) for name in _PER_CLASS},
}
_JACCARDS = "jaccard", "jaccard_macro", "jaccard_micro", "jaccard_weighted"
_LIKELIHOOD_RATIOS = "neg_negative_likelihood_ratio", "positive_likelihood_ratio"
_FROM_ROWS = "average_precision", "roc_auc", "top_k_accuracy", *_JACCARDS, *_LIKELIHOOD_RATIOS


class _ClassReplay(ClassifierMixin, Replay):
    classes_: NDArray[Any]
    decision: Callable[[], Floats]

    def decision_function(self, X: object) -> Floats:
        return self.decision()


class ClassScoring(Scoring):
    metrics_type = Metrics

    def __init__(
        self, scoring: Any, classes: NDArray[Any], positive: int, operating_point: Any = None, weighted: bool = False
    ) -> None:
        """A model may know fewer than these sorted `classes`. With `weighted` rows, a scorer must take weights."""
        self.classes, self.positive, self.operating_point, self.weighted = classes, positive, operating_point, weighted
        self.by_name = isinstance(scoring, str)  # such a scorer sees the positive class as 1, and takes weights
        self._flipped = self.by_name and len(classes) == 2 and positive == 0
        self.name = scoring if self.by_name else getattr(scoring, "__name__", repr(scoring))
        self.rule: CountMetric | Callable[..., float] = scoring
        if self.by_name:
            self.rule = get_scorer(scoring) if scoring in _FROM_ROWS else _count_metric(scoring, len(classes), positive)

    def of_rows(
        self, truth: Labels, predicted: Labels, decision: Callable[[], Floats], weights: Floats | None = None
    ) -> float:
        """`decision` gives what `decision_function` would, and is called only if the scorer wants it."""
        if isinstance(self.rule, CountMetric):
            confusion = np.zeros((1, len(self.classes), len(self.classes)))
            np.add.at(confusion[0], (truth, predicted), 1.0 if weights is None else weights)
            return float(self.rule.of_counts(confusion)[0])
        classes = np.arange(len(self.classes)) if self.by_name else self.classes
        seen = classes[::-1] if self._flipped else classes
        replay = _ClassReplay(seen[predicted])
        replay.classes_, replay.decision = classes, (lambda: -decision()) if self._flipped else decision
        return replay.scored(self.rule, seen[truth], weights)

    def of(self, answers: Predictions) -> float:
        weights = answers.weights if answers.weighted else None
        return self.of_rows(answers.truth, answers.predicted, lambda: answers.ranking, weights)

    def metric(self, truth: Labels) -> CountMetric | RowMetric:
        if isinstance(self.rule, CountMetric):
            return self.rule
        ranking = _RANKINGS.get(self.name) if self.by_name and len(self.classes) == 2 else None

        def of_candidate(scores: Any, folds: Folds, index: int) -> float:
            slots, weights = _for_scorer(folds, self.weighted or self.by_name)

            def decision() -> Floats:
                return class_decisions(_resolved(scores.decisions[index, slots]), len(self.classes))

            own = truth[folds.slot_row[slots]], scores.predictions[index, slots]
            return self._finite(self.of_rows(*own, decision, weights))

        def of_batch(scores: Scores, folds: Folds) -> Floats:
            if not ranking:
                return np.array([of_candidate(scores, folds, index) for index in range(len(scores.converged))])
            assert scores.decisions is not None
            values = _resolved(scores.decisions[..., 0]) * (-1 if self._flipped else 1)
            return ranking(*_by_rank(values, truth[folds.slot_row] != self._flipped, folds.score_weights))

        readings: list[bool] = []
        self.trial(truth, on_decisions=lambda: readings.append(True))
        return RowMetric(of_batch, needs_decisions=bool(readings))

    def trial(self, truth: Labels, on_decisions: Callable[[], None] = lambda: None) -> float:
        """The answers get class k wrong k + 1 times."""
        predicted = truth.copy()
        for label in np.unique(truth):
            predicted[np.flatnonzero(truth == label)[: label + 1]] = (label + 1) % len(self.classes)

        def decision() -> Floats:
            on_decisions()
            return as_decision(predicted, len(self.classes))

        try:
            return self.of_rows(truth, predicted, decision, np.ones(len(truth)) if self.weighted else None)
        except Exception as error:
            raise self._failure(error) from error

    def answers(self, rows: Any, predicted: Labels) -> Predictions:
        return self._among_all(rows, self.classes, as_decision(predicted, len(self.classes)), predicted)

    def answered(self, rows: Any, model: Any, decision: Floats, matrix: Floats | None = None) -> Predictions:
        answers = self._among_all(rows, model.classes, decision, model.predicted(decision))
        if matrix is None or not model.calibration:
            return answers
        probabilities = np.zeros((len(matrix), len(self.classes)))
        probabilities[:, self.classes.searchsorted(model.classes)] = model.probabilities(matrix)
        return replace(answers, probabilities=probabilities)

    def answered_by(self, rows: Any, estimator: Any, X: Any, trained: NDArray[Any]) -> Predictions:
        known = np.unique(trained)
        predicted = pd.Index(known).get_indexer(np.ravel(estimator.predict(X)))
        if (predicted < 0).any():
            raise ValueError("it predicts values that are not among the classes; give a classifier")
        answers = self._among_all(rows, known, _decision(estimator, X, predicted, len(known)), predicted)
        return replace(answers, from_svm=False)

    def _among_all(self, rows: Any, known: NDArray[Any], decision: Floats, predicted: Labels) -> Predictions:
        """From the answers of a model that has only the classes `known`, in whose positions `predicted` is."""
        places, truth = self.classes.searchsorted(known), self.classes.searchsorted(rows.classes)[rows.labels]
        if len(known) < len(self.classes):
            if len(known) == 2:  # as a vote among three, of which the third loses to both
                decision = class_decisions(np.column_stack([decision, np.full((len(decision), 2), -1.0)]), 3)[:, :2]
            own, decision = decision, np.full((len(decision), len(self.classes)), _NO_VOTES)
            decision[:, places] = own
        return Predictions(truth, places[predicted], rows.weights, classes=self.classes, decision=decision)


def _decision(model: Any, X: Any, predicted: NDArray[np.intp], n_classes: int) -> Floats:
    """In the shape of our `decision_function`, from the best that the model has."""
    if n_classes == 2 and hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), np.float64).ravel()
    if hasattr(model, "predict_proba"):
        values = np.asarray(model.predict_proba(X), np.float64)
    elif hasattr(model, "decision_function") and getattr(model, "decision_function_shape", "ovr") == "ovr":
        values = np.asarray(model.decision_function(X), np.float64)
    else:
        values = np.eye(n_classes)[predicted]
    return values[:, 1] - 0.5 if n_classes == 2 else values


def _resolved(decisions: Floats) -> Floats:
    return np.rint(decisions / RESOLUTION) * RESOLUTION


def _for_scorer(folds: Folds, takes_weights: bool) -> tuple[NDArray[np.intp], Floats | None]:
    """The slots to score, and their weights. For a scorer that may take none, slots are kept in proportion to them."""
    if takes_weights or folds.slot_weight is None:
        return np.arange(folds.n_slots), folds.slot_weight
    return np.flatnonzero(np.diff(np.ceil(np.cumsum(folds.slot_weight / folds.slot_weight.max())), prepend=0)), None


def _by_rank(values: Floats, is_positive: NDArray[np.bool_], weights: Floats) -> tuple[Floats, Floats]:
    """The summed weight of the positive and of the negative slots at each of a candidate's values, from its highest.

    `values` and both results are (candidates, slots). Where values tie, the results end in zeros.
    """
    order = np.argsort(-values, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0, axis=1)
    cells = np.empty_like(ranks)  # back in the slots' order, so that no sum depends on how ties were sorted
    np.put_along_axis(cells, order, ranks + values.shape[1] * np.arange(len(values))[:, None], axis=1)

    def summed(side: NDArray[np.bool_]) -> Floats:
        sums = np.bincount(cells.ravel(), np.tile(weights * side, len(values)), values.size)
        return np.asarray(sums, np.float64).reshape(values.shape)

    return summed(is_positive), summed(~is_positive)


def _roc_auc(positives: Floats, negatives: Floats) -> Floats:
    """Rows of one class alone cannot be ranked, and score as chance does."""
    above, pairs = np.cumsum(positives, axis=1) - positives / 2, positives.sum(axis=1) * negatives.sum(axis=1)
    return np.divide((negatives * above).sum(axis=1), pairs, out=np.full(len(pairs), 0.5), where=pairs > 0)


def _average_precision(positives: Floats, negatives: Floats) -> Floats:
    found, flagged = np.cumsum(positives, axis=1), np.cumsum(positives + negatives, axis=1)
    return (positives * found / flagged.clip(1e-300)).sum(axis=1) / found[:, -1].clip(1e-300)


_RANKINGS = {"roc_auc": _roc_auc, "average_precision": _average_precision}


def _count_metric(scoring: str, n_classes: int, positive: int) -> CountMetric:
    named = Setting("scoring", repr(scoring))
    if scoring not in _FROM_COUNTS:
        cause = "needs probabilities or is not for classification" if scoring in get_scorer_names() else "is unknown"
        raise InputError(named, f" {cause}; choose from {', '.join(sorted([*_FROM_COUNTS, *_FROM_ROWS]))}")
    measure, average = _FROM_COUNTS[scoring]
    if n_classes > 2 and average is Average.POSITIVE:
        raise InputError(named, f" is for two classes, and there are {n_classes}; use '{scoring}_macro'")
    if n_classes > 2 and measure is Measure.SENSITIVITY_SPECIFICITY:
        measure = Measure.ACCURACY  # the paper's rule for more than two classes
    return CountMetric(measure, average, positive)

"""From the user's `scoring` to a metric on the pooled held-out rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from gasvm_gpu.core.fitness import Average, CountMetric, Floats, Measure, RowMetric
from gasvm_gpu.core.folds import class_position
from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.svm.vote import class_decisions

Labels = NDArray[np.integer]  # positions in the sorted classes

# Solvers stop at a tolerance of 0.001, so rows on the margin differ by about that for no reason. A search ranks rows,
# and a threshold is set, by decision values that are rounded to a multiple of this.
RESOLUTION = 2.0**-7
_LARGEST_SCORE = 1e100  # fitness stays finite under any weights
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
_FROM_ROWS = (
    "average_precision",
    "jaccard",
    "jaccard_macro",
    "jaccard_micro",
    "jaccard_weighted",
    "neg_negative_likelihood_ratio",
    "positive_likelihood_ratio",
    "roc_auc",
    "top_k_accuracy",
)


class UnreadRows:
    """A scorer's X. The answers are already given, for rows that may be a sample, so it can only be passed on."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows

    def __len__(self) -> int:
        return self._n_rows

    @property
    def shape(self) -> tuple[int]:
        return (self._n_rows,)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise LookupError("a scorer may only pass X on to predict or decision_function, since a search keeps no X")

    __getattr__ = __getitem__ = __array__ = __iter__ = _refuse


class _Replay(ClassifierMixin, BaseEstimator):
    """Hands a scorer the answers that an engine has already given, since a scorer asks an estimator for them."""

    classes_: NDArray[Any]
    predicted: NDArray[Any]
    decision: Callable[[], Floats]

    def predict(self, X: object) -> NDArray[Any]:
        return self.predicted

    def decision_function(self, X: object) -> Floats:
        return self.decision()


@dataclass(frozen=True)
class Trial:
    score: float  # tells apart scorers that look alike, such as two lambdas
    reads_decisions: bool


@dataclass(frozen=True, eq=False)
class Scoring:
    """A score, larger for better, of predictions for labelled rows."""

    name: str
    classes: NDArray[Any]  # as the scorer is to see them
    rule: CountMetric | Callable[..., float]
    flipped: bool = False  # a scorer given by name takes the second class as positive, and the user the first
    weighted: bool = False  # the user gave weights, so a scorer must take them
    rule_name: str = ""  # if the user gave a name, and not a function that may have any
    unit: ClassVar[float] = 1.0  # a search sees the score as it is

    def of_rows(
        self, truth: Labels, predicted: Labels, decision: Callable[[], Floats], weights: Floats | None = None
    ) -> float:
        """`decision` gives what `decision_function` would, and is called only if the scorer wants it."""
        if isinstance(self.rule, CountMetric):
            confusion = np.zeros((1, len(self.classes), len(self.classes)))
            np.add.at(confusion[0], (truth, predicted), 1.0 if weights is None else weights)
            return float(self.rule.of_counts(confusion)[0])
        seen = self.classes[::-1] if self.flipped else self.classes
        replay = _Replay()
        replay.classes_, replay.predicted = self.classes, seen[predicted]
        replay.decision = (lambda: -decision()) if self.flipped else decision
        weighing = {} if weights is None else {"sample_weight": weights}
        return float(self.rule(replay, UnreadRows(len(truth)), seen[truth], **weighing))

    def metric(self, labels: Labels) -> CountMetric | RowMetric:
        """The form that a search uses, on a problem with these labels."""
        if isinstance(self.rule, CountMetric):
            return self.rule

        reads_decisions, ranking = self.trial(labels).reads_decisions, _RANKINGS.get(self.rule_name)

        def of_candidate(scores: Scores, folds: Folds, index: int) -> float:
            predictions, decisions = scores.predictions, scores.decisions
            assert predictions is not None
            slots, weights = for_scorer(folds, self.weighted or bool(self.rule_name))

            def decision() -> Floats:
                assert decisions is not None
                return class_decisions(resolved(decisions[index, slots]), len(self.classes))

            value = self.of_rows(labels[folds.slot_row[slots]], predictions[index, slots], decision, weights)
            return finite_score(value, self.name)

        def of_batch(scores: Scores, folds: Folds) -> Floats:
            if not ranking or len(self.classes) > 2:
                return np.array([of_candidate(scores, folds, index) for index in range(len(scores.converged))])
            assert scores.decisions is not None
            values = resolved(scores.decisions[..., 0]) * (-1 if self.flipped else 1)
            return ranking(*_by_rank(values, labels[folds.slot_row] != self.flipped, folds.score_weights))

        return RowMetric(of_batch, reads_decisions)

    def of_guessing(self, labels: Labels, weights: Floats) -> float:
        """The score of always predicting the largest class."""
        guess = np.full(len(labels), np.bincount(labels, weights).argmax())
        decision = guess - 0.5 if len(self.classes) == 2 else np.eye(len(self.classes))[guess]
        with warnings.catch_warnings(action="ignore"):  # about classes that are never predicted
            return self.of_rows(labels, guess, lambda: decision.astype(np.float64), weights if self.weighted else None)

    def trial(self, labels: Labels) -> Trial:
        """Score answers that get class k wrong k + 1 times. A scorer that cannot work shows before any fit."""
        predicted = labels.copy()
        for label in np.unique(labels):
            predicted[np.flatnonzero(labels == label)[: label + 1]] = (label + 1) % len(self.classes)
        calls = []

        def decision() -> Floats:
            calls.append(True)
            return (
                predicted.astype(np.float64) - 0.5 if len(self.classes) == 2 else np.eye(len(self.classes))[predicted]
            )

        try:
            score = self.of_rows(labels, predicted, decision, np.ones(len(labels)) if self.weighted else None)
        except Exception as error:
            raise scorer_failure(error, self.name) from error
        return Trial(score, bool(calls))


def resolved(decisions: Floats) -> Floats:
    return np.rint(decisions / RESOLUTION) * RESOLUTION


def for_scorer(folds: Folds, takes_weights: bool) -> tuple[NDArray[np.intp], Floats | None]:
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


def finite_score(value: float, name: str) -> float:
    if not abs(value) <= _LARGEST_SCORE:
        raise InputError(
            Setting("scoring", name), f" returned {value}; it must always give a finite number, for any predictions"
        )
    return value


def scorer_failure(error: Exception, name: str) -> InputError:
    if isinstance(error, AttributeError) and "predict_proba" in str(error):
        return InputError(Setting("scoring", name), " needs probabilities, which a search does not have")
    if isinstance(error, TypeError) and "sample_weight" in str(error):
        return InputError(Setting("scoring", name), " takes no sample_weight, and the rows have weights; add it")
    hint = "; wrap a metric in make_scorer" * isinstance(error, TypeError | LookupError)
    return InputError(Setting("scoring", name), f" failed: {type(error).__name__}: {error}{hint}")


def positive_class(classes: NDArray[Any], pos_label: object) -> int:
    return 1 if pos_label is None else class_position(classes, pos_label, "pos_label")


def resolve_scoring(scoring: str | Callable[..., float], classes: NDArray[Any], positive: int) -> Scoring:
    """`positive` is the position of the positive class in `classes`."""
    if not isinstance(scoring, str):
        return Scoring(getattr(scoring, "__name__", repr(scoring)), classes, scoring)
    if scoring in _FROM_ROWS:
        flipped = len(classes) == 2 and positive == 0
        return Scoring(scoring, np.arange(len(classes)), get_scorer(scoring), flipped, rule_name=scoring)
    if scoring not in _FROM_COUNTS:
        cause = "needs probabilities or is not for classification" if scoring in get_scorer_names() else "is unknown"
        raise InputError(
            Setting("scoring", repr(scoring)),
            f" {cause}; choose from {', '.join(sorted([*_FROM_COUNTS, *_FROM_ROWS]))}",
        )
    measure, average = _FROM_COUNTS[scoring]
    if len(classes) > 2 and average is Average.POSITIVE:
        raise InputError(
            Setting("scoring", repr(scoring)),
            f" is for two classes, and there are {len(classes)}; use '{scoring}_macro'",
        )
    if len(classes) > 2 and measure is Measure.SENSITIVITY_SPECIFICITY:
        measure = Measure.ACCURACY  # the paper's rule for more than two classes
    return Scoring(scoring, classes, CountMetric(measure, average, positive))

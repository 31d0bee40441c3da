"""How good a classifier's predictions for labelled rows are."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.targets.class_calibration import Labels, OperatingPoint
from gasvm_gpu.targets.reliability import Reliability, logit_interval, rate_interval, wilson_interval
from gasvm_gpu.targets.scoring import NO_BETTER, Answers, BaseMetrics, Flaw, Interval, spread

OUTCOMES = ("tp", "tn", "fp", "fn")
_RESOLUTION = 1e-4  # of a decision value: the solver stops within 1e-3, so differences far below that are noise
_NEARLY_ALL = 0.95
_SAME_MEASURES = {"roc_auc": "auc", "recall": "sensitivity", "recall_macro": "balanced_accuracy"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictions(Answers):
    """The truth and the predictions are positions in `classes`."""

    BY_ROW = (*Answers.BY_ROW, "decision", "probabilities")
    classes: NDArray[Any]
    decision: Floats  # (rows,), above 0 for classes[1]; with more than two classes, (rows, classes)
    probabilities: Floats | None = None  # (rows, classes), from a calibrated model
    from_svm: bool = True  # another model's scores may be on any scale, so all their digits count

    @property
    def counts(self) -> Floats:
        """(rows,): how much each counts in a rate."""
        return self.weights if self.weights.any() else np.ones(len(self.truth))

    @property
    def accuracy(self) -> float:
        return float(np.average(self.predicted == self.truth, weights=self.counts))

    @property
    def resolution(self) -> float:
        """The least difference in decision values that ranks two rows. A vote shrinks its margins about tenfold."""
        return 0.0 if not self.from_svm else _RESOLUTION if self.decision.ndim == 1 else _RESOLUTION / 10

    @property
    def ranking(self) -> Floats:
        return np.round(self.decision / step) * step if (step := self.resolution) else self.decision

    def guessed(self) -> Self:
        """With the largest class as every answer."""
        guess = np.full(len(self.truth), np.bincount(self.truth, self.counts).argmax())
        return replace(self, predicted=guess, decision=as_decision(guess, len(self.classes)))


def as_decision(predicted: Labels, n_classes: int) -> Floats:
    """Decision values that say no more than the predictions do."""
    return predicted.astype(np.float64) - 0.5 if n_classes == 2 else np.eye(n_classes)[predicted]


@dataclass(frozen=True, eq=False)
class Roc:
    false_positive_rate: Floats  # (points,), rising from 0 to 1
    true_positive_rate: Floats
    thresholds: Floats | None = None  # each point's, as a decision value; None for a mean of curves


class ClassMetrics:
    """One class against the rest. A rate is None without the rows that it is taken over, but precision is then 0."""

    def __init__(self, predictions: Predictions, index: int, ranking: Floats) -> None:
        is_own, is_other_answer = predictions.truth == index, predictions.predicted != index
        outcome = 2 * (is_other_answer == is_own) + is_other_answer  # a position in OUTCOMES
        self.label = predictions.classes.tolist()[index]
        self.tp, self.tn, self.fp, self.fn = np.bincount(outcome, minlength=4).tolist()
        tp, tn, fp, fn = np.bincount(outcome, predictions.counts, minlength=4).tolist()
        self.precision = tp / (tp + fp or 1)
        self.sensitivity = tp / (tp + fn) if tp + fn else None
        self.specificity = tn / (tn + fp) if tn + fp else None
        self.f1 = 2 * tp / (2 * tp + fp + fn or 1)
        self.auc = self.roc = None
        if tp + fn and tn + fp:
            x, y, cuts = roc_curve(is_own, ranking, sample_weight=predictions.counts)
            cuts -= predictions.resolution / 2  # so that they hold for values that are not rounded
            self.auc, self.roc = float(auc(x, y)), Roc(x, y, cuts if index or predictions.decision.ndim == 2 else -cuts)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "roc"}


class Metrics(BaseMetrics):
    """With two classes the rates are the positive class's. With more they are macro averages of `per_class`.

    Rows' weights count in every rate, and not in `confusion` or in TP, TN, FP and FN.
    """

    FIGURES = ("accuracy", "precision", "sensitivity", "specificity", "f1", "auc")

    def __init__(self, scoring: Any, answers: Predictions, units: NDArray[np.intp], unit: str) -> None:
        super().__init__(scoring, answers, units, unit)
        n_classes, guess = len(answers.classes), answers.guessed()
        # (classes, rows): larger for rows that are more like the class
        rankings = answers.ranking.T if answers.decision.ndim == 2 else np.outer((-1, 1), answers.ranking)
        self.classes = tuple(answers.classes.tolist())
        self.positive: int | None = scoring.positive if n_classes == 2 else None  # its position in `classes`
        self.operating_point: OperatingPoint | None = scoring.operating_point
        self.confusion = np.zeros((n_classes, n_classes), np.int64)  # (true class, predicted class)
        np.add.at(self.confusion, (answers.truth, answers.predicted), 1)
        self.per_class = tuple(ClassMetrics(answers, index, ranking) for index, ranking in enumerate(rankings))
        self.positive_class = None if self.positive is None else self.per_class[self.positive]
        self.average = "macro, each class against the rest" if self.positive is None else None
        # As in scikit-learn, a class that is neither present nor predicted has no part in an average.
        seen = [index for index, row in enumerate(self.per_class) if row.tn < self.n_rows]
        averaged = seen if self.positive is None else [self.positive]
        self.accuracy = answers.accuracy
        self.precision, self.sensitivity, self.specificity, self.f1, self.auc = (
            spread(getattr(self.per_class[index], name) for index in averaged).mean for name in self.FIGURES[1:]
        )
        curves = {index: roc for index in averaged if (roc := self.per_class[index].roc)}
        self.roc = _mean_curve([*curves.values()])
        self.calibration = None if answers.probabilities is None else Reliability(answers, scoring.positive, units)
        largest = self.classes[guess.predicted[0]]
        self.baseline = SimpleNamespace(label=largest, accuracy=guess.accuracy, score=scoring.score(guess))

        self.intervals = dict(self._rate_intervals(answers, averaged, units))
        self.accuracy_interval = self.intervals["accuracy"]
        self.auc_by_delong = False  # or else its interval, if it has one, is Wilson's
        if self.auc is not None and not self.weighted:  # DeLong knows no weights
            members = answers.truth == np.array([*curves])[:, None]
            self.intervals["auc"], self.auc_by_delong = auc_interval(self.auc, members, rankings[[*curves]], units)
        if (scored := _SAME_MEASURES.get(self.scoring, self.scoring)) in self.intervals:
            self.intervals["score"] = self.intervals[scored]

    def _rate_intervals(
        self, answers: Predictions, averaged: Sequence[int], units: NDArray[np.intp]
    ) -> Iterator[tuple[str, Interval]]:
        if self.weighted:
            yield "accuracy", rate_interval(self.accuracy, answers.counts[None], units)
        else:
            yield "accuracy", wilson_interval(self.accuracy, self.interval_count)
        for name, rate, among in (
            ("sensitivity", "sensitivity", averaged),
            ("specificity", "specificity", averaged),
            ("balanced_accuracy", "sensitivity", range(len(self.classes))),
        ):
            rates = {index: getattr(self.per_class[index], rate) for index in among}
            if known := {index: value for index, value in rates.items() if value is not None}:
                members = (answers.truth == np.array([*known])[:, None]) == (rate == "sensitivity")
                yield name, rate_interval(float(np.mean([*known.values()])), members * answers.counts, units)

    @property
    def beats_baseline(self) -> bool | None:
        if self.operating_point:  # it gives up score on purpose; any guess has rates that sum to 1
            return None if self.auc is None else (self.sensitivity or 0) + (self.specificity or 0) > 1
        return super().beats_baseline

    @property
    def flaws(self) -> list[Flaw]:
        return list(filter(None, [self._guessing_flaw(), self._one_answer_flaw(), self._probability_flaw()]))

    def _guessing_flaw(self) -> Flaw | None:
        """Whatever the classes' shares and however it guesses, a guess has a balanced accuracy of 1 / classes."""
        rates = [row.sensitivity for row in self.per_class if row.sensitivity is not None]
        (low, high), chance = self.intervals["balanced_accuracy"], 1 / len(rates)
        balanced = f"balanced accuracy is {np.mean(rates):.1%} ({low:.1%} to {high:.1%}) against {chance:.1%}"
        if self.beats_baseline is False and self.operating_point:
            both = f"sensitivity {self.sensitivity:.3f} and specificity {self.specificity:.3f}"
            return Flaw(NO_BETTER, f"at its threshold the model does not beat guessing: {both} sum to no more than 1")
        if self.beats_baseline is False:
            loses = (
                f"the model does not beat always guessing the largest class, {self.baseline.label!r}: "
                f"{self.scoring} is {self.score:.3f} against {self.baseline.score:.3f}"
            )
            if low > chance:
                return Flaw(None, f"{loses}, though it does tell the classes apart: {balanced}")
            return Flaw(NO_BETTER, loses)
        if len(rates) > 1 and low <= chance and self.intervals.get("auc", (0, 1))[0] <= 0.5:
            return Flaw.of_luck(balanced)
        return None

    def _one_answer_flaw(self) -> Flaw | None:
        present = self.confusion[self.confusion.any(axis=1)]
        least_shares = (present / present.sum(axis=1, keepdims=True)).min(axis=0)
        if len(present) < 2 or least_shares[answer := int(least_shares.argmax())] < _NEARLY_ALL:
            return None
        rows = "every row" if least_shares[answer] == 1 else "nearly every row"
        verdict = f"flags {rows}" if answer == self.positive else f"predicts one class for {rows}"
        return Flaw(verdict, f"the model answers {self.classes[answer]!r} for {rows}, whatever its true class")

    def _probability_flaw(self) -> Flaw | None:
        if not (found := self.calibration) or not found.brier > found.baseline_brier > 0:
            return None
        return Flaw(
            "probabilities worse than the base rate",
            "the probabilities are worse than giving every row the classes' shares: the Brier score is "
            f"{found.brier:.3f} against {found.baseline_brier:.3f}",
        )

    def to_dict(self) -> dict[str, Any]:
        positive = self.positive_class
        return {
            **super().to_dict(),
            **picked(self, "classes confusion average per_class"),
            "positive": positive and positive.label,
            **{name: positive and getattr(positive, name) for name in OUTCOMES},
            **(picked(self, "calibration") if self.calibration else {}),
            **({f"min_{point.measure}": point.minimum} if (point := self.operating_point) else {}),
        }


def _mean_curve(curves: list[Roc]) -> Roc | None:
    """Taken at the foot and the top of every step, so that its area is the mean of the areas."""
    if len(curves) < 2:
        return curves[0] if curves else None
    rates = np.unique(np.concatenate([curve.false_positive_rate for curve in curves]))
    heights = np.zeros((len(rates), 2))
    for curve in curves:
        x, y = curve.false_positive_rate, curve.true_positive_rate
        heights += np.column_stack([np.interp(-rates, -x[::-1], y[::-1]), np.interp(rates, x, y)])
    return Roc(np.repeat(rates, 2), heights.ravel() / len(curves))


def auc_interval(area: float, members: NDArray[Any], values: Floats, units: NDArray[np.intp]) -> tuple[Interval, bool]:
    """DeLong's variance, summed within units as Obuchowski (1997) does, on the logit scale; and whether it is that.

    `members` and `values` are (classes, rows). Where classes are fully apart, or lie in one unit, there is no variance
    to estimate, and the interval is Wilson's, of a rate over the units of the smaller side.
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
    delongs = logit_interval(area, float(np.linalg.norm(influences)) / len(members), fewest)
    return delongs or wilson_interval(area, fewest), bool(delongs)

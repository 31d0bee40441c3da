"""How good a classifier's predictions for labelled rows are."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.metrics import auc, roc_curve

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.json_types import picked
from gasvm_gpu.core.settings import CLASSIFICATION
from gasvm_gpu.targets.class_calibration import OperatingPoint
from gasvm_gpu.targets.reliability import Reliability, rate_interval, reliability, wilson_interval
from gasvm_gpu.targets.scoring import NO_BETTER, NOT_CLEARLY_BETTER, Answers, BaseMetrics, Flaw, Interval, Scoring, Z

Labels = NDArray[np.integer]  # positions in the sorted classes
Members = NDArray[np.bool_]  # (classes, rows): the rows that each class's part of an average is taken over
Label = str | int | float | bool
OUTCOMES = ("tp", "tn", "fp", "fn")
_RESOLUTION = 1e-4  # of a decision value: the solver stops within 1e-3, so differences far below that are noise
_NEARLY_ALL = 0.95


@dataclass(frozen=True, eq=False)
class Predictions(Answers):
    """Classes are given by their position in `classes`."""

    BY_ROW = (*Answers.BY_ROW, "decision", "probabilities")

    classes: NDArray[Any]
    truth: Labels  # (rows,)
    predicted: Labels  # (rows,)
    decision: Floats  # (rows,), above 0 for classes[1]; with more than two classes, (rows, classes)
    probabilities: Floats | None = None  # (rows, classes), from a calibrated model
    weights: Floats = None  # type: ignore[assignment]  # (rows,); if left out, ones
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

    def class_rankings(self) -> Floats:
        """(classes, rows): larger for rows that are more like the class."""
        return self.ranking.T if self.decision.ndim == 2 else np.outer((-1, 1), self.ranking)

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


@dataclass(frozen=True, eq=False)
class ClassMetrics:
    """One class against the rest."""

    label: Label
    tp: int
    tn: int
    fp: int
    fn: int
    precision: float  # 0 when the class is never predicted
    sensitivity: float | None  # None when no row has the class
    specificity: float | None  # None when every row has it
    f1: float
    auc: float | None  # None in both of those cases
    roc: Roc | None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "roc"}


@dataclass(frozen=True)
class Baseline:
    """Always guessing the class that most of these rows have."""

    label: Label
    accuracy: float
    score: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Metrics(BaseMetrics):
    """With two classes the rates are the positive class's. With more they are macro averages of `per_class`.

    Rows' weights count in every rate, and not in `confusion` or in TP, TN, FP and FN.
    """

    task = CLASSIFICATION
    FIGURES = ("accuracy", "precision", "sensitivity", "specificity", "f1", "auc")

    classes: tuple[Label, ...]
    positive: int | None  # its position in `classes`; None with more than two classes
    confusion: NDArray[np.int64]  # (true class, predicted class)
    accuracy: float
    precision: float
    sensitivity: float | None
    specificity: float | None
    f1: float
    auc: float | None
    auc_by_delong: bool  # or else its interval, if it has one, is Wilson's
    roc: Roc | None  # with more than two classes, the mean of the classes' curves
    per_class: tuple[ClassMetrics, ...]
    calibration: Reliability | None  # None without probabilities
    operating_point: OperatingPoint | None  # what the threshold was set for

    @property
    def positive_class(self) -> ClassMetrics | None:
        """Its label, and the TP, TN, FP and FN of a two-class result."""
        return None if self.positive is None else self.per_class[self.positive]

    @property
    def average(self) -> str | None:
        return "macro, each class against the rest" if self.positive is None else None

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
            return Flaw(NOT_CLEARLY_BETTER, f"the model's lead over guessing may be luck: {balanced}")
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


def class_metrics(
    predictions: Predictions, scorer: Scoring, positive: int, codes: NDArray[np.intp], **common: Any
) -> Metrics:
    n_rows, n_classes, counts = len(predictions.truth), len(predictions.classes), predictions.counts
    confusion = np.zeros((n_classes, n_classes), np.int64)
    np.add.at(confusion, (predictions.truth, predictions.predicted), 1)
    rankings, weighted = predictions.class_rankings(), predictions.weighted
    per_class = tuple(_against_the_rest(predictions, index, values) for index, values in enumerate(rankings))
    # As in scikit-learn, a class that is neither present nor predicted has no part in an average.
    places = [positive] if n_classes == 2 else [index for index, row in enumerate(per_class) if row.tn < n_rows]
    figures: dict[str, Any] = {
        name: _mean(getattr(per_class[index], name) for index in places) for name in Metrics.FIGURES[1:]
    }
    accuracy, guess = predictions.accuracy, predictions.guessed()
    intervals = _rate_intervals(predictions, places, per_class, codes)
    count, by_delong = int(codes.max()) + 1, False
    intervals["accuracy"] = (
        rate_interval(accuracy, counts[None], codes) if weighted else wilson_interval(accuracy, count)
    )
    if not weighted and (ranked := [index for index in places if per_class[index].roc]):  # DeLong knows no weights
        members = predictions.truth == np.array(ranked)[:, None]
        intervals["auc"], by_delong = auc_interval(figures["auc"], members, rankings[ranked], codes)
    same_measures = {"roc_auc": "auc", "recall": "sensitivity", "recall_macro": "balanced_accuracy"}
    if (scored := same_measures.get(scorer.name, scorer.name)) in intervals:
        intervals["score"] = intervals[scored]
    return Metrics(
        **common,
        score=scorer.score(predictions),
        baseline=Baseline(guess.classes.tolist()[guess.predicted[0]], guess.accuracy, scorer.score(guess)),
        intervals=intervals,
        classes=tuple(predictions.classes.tolist()),
        positive=positive if n_classes == 2 else None,
        confusion=confusion,
        accuracy=accuracy,
        **figures,
        auc_by_delong=by_delong,
        roc=_mean_curve([roc for index in places if (roc := per_class[index].roc)]),
        per_class=per_class,
        calibration=None if predictions.probabilities is None else reliability(predictions, positive, codes),
    )


def _rate_intervals(
    predictions: Predictions, averaged: Sequence[int], per_class: Sequence[ClassMetrics], units: NDArray[np.intp]
) -> dict[str, Interval]:
    intervals = {}
    for name, rate, among in (
        ("sensitivity", "sensitivity", averaged),
        ("specificity", "specificity", averaged),
        ("balanced_accuracy", "sensitivity", range(len(per_class))),
    ):
        if known := {index: value for index in among if (value := getattr(per_class[index], rate)) is not None}:
            members = (predictions.truth == np.array([*known])[:, None]) == (rate == "sensitivity")
            intervals[name] = rate_interval(float(np.mean([*known.values()])), members * predictions.counts, units)
    return intervals


def _against_the_rest(predictions: Predictions, index: int, ranking: Floats) -> ClassMetrics:
    is_own, roc = predictions.truth == index, None
    outcome = 2 * ((predictions.predicted == index) != is_own) + (predictions.predicted != index)  # as in OUTCOMES
    tp, tn, fp, fn = np.bincount(outcome, predictions.counts, minlength=4).tolist()
    if tp + fn and tn + fp:
        *rates, cuts = roc_curve(is_own, ranking, sample_weight=predictions.counts)
        cuts -= predictions.resolution / 2  # so that they hold for values that are not rounded
        roc = Roc(rates[0], rates[1], cuts if index or predictions.decision.ndim == 2 else -cuts)
    return ClassMetrics(
        predictions.classes.tolist()[index],
        **dict(zip(OUTCOMES, np.bincount(outcome, minlength=4).tolist(), strict=True)),
        precision=tp / (tp + fp or 1),
        sensitivity=tp / (tp + fn) if tp + fn else None,
        specificity=tn / (tn + fp) if tn + fp else None,
        f1=2 * tp / (2 * tp + fp + fn or 1),
        auc=float(auc(roc.false_positive_rate, roc.true_positive_rate)) if roc else None,
        roc=roc,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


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

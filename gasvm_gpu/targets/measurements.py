"""Outcomes that are numbers: one machine, fitted to the standardised target, with intervals from held-out errors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import t as student
from sklearn.metrics import get_scorer, get_scorer_names

from gasvm_gpu.core.fitness import ErrorMeasure, ErrorMetric, RowMetric
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.json_types import finite, picked
from gasvm_gpu.core.problem import Floats, Folds
from gasvm_gpu.core.settings import REGRESSION, Settings
from gasvm_gpu.errors import InputError, Notices, Setting, counted, quoted
from gasvm_gpu.targets.scoring import CONFIDENCE, NO_BETTER, Answers, BaseMetrics, Flaw, Interval, Replay, Scoring
from gasvm_gpu.targets.target import HeldOutValues, Target, TargetScale, as_vector, row_weights

_LARGEST_TARGET, _LEAST_RANGE = 1e100, 1e-100  # squares of errors stay finite, and above zero
# Targets are wild if they are few, and a gap of so many spans of the other values parts them from those.
_WILD_SHARE, _WILD_GAP = 0.03, 3
_FEWEST_ROWS, _FEWEST_VALUES = 20, 5  # fewer say too little about what is usual
_FEWEST_SPLIT = 4
_MOST_BINS, _MOST_ERRORS = 10, 10_000  # that intervals are made from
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


@dataclass(frozen=True, eq=False)
class Conformal:
    """Cross-conformal intervals, as wide at each prediction as the held-out errors were there.

    A new row, drawn as the old ones were, misses by at most `reaches[i]` times the mean error at its prediction, with
    the chance `coverages[i]`.
    """

    reaches: Floats  # (points,), rising
    coverages: Floats  # (points,), rising, below 1
    knots: Floats  # (knots,): rising predictions
    mean_errors: Floats  # (knots,): straight lines join them

    STORED = (("conformal", "reaches", "coverages"), ("conformal/errors", "knots", "mean_errors"))

    def is_sound(self, n_pairs: int) -> bool:
        rising = all((np.diff(each) >= 0).all() for each in (self.reaches, self.coverages, self.knots))
        return rising and min(self.reaches[0], self.coverages[0]) >= 0 and self.mean_errors.min() > 0

    @classmethod
    def fit(cls, predicted: Floats, errors: Floats, weights: Floats, n_rows: int) -> Self:
        """`n_rows` counts the distinct rows among the errors. The new row is one more, which may be the worst."""
        knots, mean_errors = _error_curve(predicted, errors, weights, n_rows)
        relative = errors / np.interp(predicted, knots, mean_errors)
        order = np.argsort(relative, kind="stable")
        effective = n_rows * weights.sum() ** 2 / (len(weights) * np.square(weights).sum())  # Kish's
        coverages = np.cumsum(weights[order]) / weights.sum() * effective / (effective + 1)
        kept = np.linspace(len(order) - 1, 0, min(len(order), _MOST_ERRORS)).round().astype(np.intp)[::-1]
        return cls(relative[order[kept]], coverages[kept], knots, mean_errors)

    def vouches_for(self, coverage: float) -> bool:
        return bool(coverage - 1e-12 <= self.coverages[-1])

    def usual_reach(self, coverage: float, lowest: float) -> float | None:
        """Half the width at a middling prediction, if the rows can vouch for the coverage."""
        if not self.vouches_for(coverage):
            return None
        return float(np.ptp(self.around(np.median(self.knots, keepdims=True), coverage).clip(lowest)) / 2)

    def around(self, predicted: Floats, coverage: float) -> Floats:
        """(rows, 2): the low and the high end."""
        named = Setting("coverage", coverage, f"--interval {coverage}")
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise InputError(named, " is no share of the rows; give one between 0 and 1, such as 0.9")
        if not self.vouches_for(coverage):
            most = np.floor(self.coverages[-1] * 1e4) / 1e4
            raise InputError(named, f" is more than the model's training rows can vouch for; ask for {most:g} or less")
        reach = self.reaches[np.searchsorted(self.coverages, coverage - 1e-12)]
        half = reach * np.interp(predicted, self.knots, self.mean_errors)
        return np.column_stack([predicted - half, predicted + half])


def _error_curve(predicted: Floats, errors: Floats, weights: Floats, n_rows: int) -> tuple[Floats, Floats]:
    """The mean prediction and the mean error of bins of equal count. A rise at either end goes on to the last row."""
    n_bins = int(np.clip(np.sqrt(n_rows) / 3, 1, _MOST_BINS))
    edges = np.quantile(predicted, np.arange(1, n_bins) / n_bins)
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    knots, means = (np.bincount(bins, weights * each) / np.bincount(bins, weights) for each in (predicted, errors))
    knots, means = np.sort(knots), np.maximum(means, 0.01 * means.max() or 1.0)  # equal predictions give no slope
    if len(knots) == 1 or not np.diff(knots).all():
        return knots, means
    slopes, ends = np.diff(means) / np.diff(knots), np.array([predicted.min(), predicted.max()])
    outer = means[[0, -1]] + np.maximum(slopes[[0, -1]] * (ends - knots[[0, -1]]), 0)
    return np.sort(np.r_[ends[0], knots, ends[1]]), np.r_[outer[0], means, outer[1]]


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
    """A search sees standardised targets, and scores that are divided by `unit`. So a feature is worth the same share
    of the error whatever the target's units, and whatever the scorer."""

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


@dataclass(frozen=True, eq=False)
class Measurements(Target):
    """A wild target, such as 9999 for a missing value, would decide the scale and every score. It gets weight 0."""

    wild: NDArray[np.bool_]  # (rows,)

    task = REGRESSION
    BY_ROW = (*Target.BY_ROW, "wild")
    calibration = Conformal

    @classmethod
    def of(cls, y: Any, n_rows: int, sample_weight: Any = None) -> Self:
        y, weights = measured_targets(y, n_rows), row_weights(sample_weight, n_rows)
        one_class = np.zeros(1, np.int32), np.zeros(n_rows, np.int32)
        return cls(y, *one_class, weights, sample_weight is not None, np.zeros(n_rows, np.bool_))

    def require_variety(self) -> None:
        if len(counting := self._counting) < 2:
            raise InputError(f"a regression cannot be fitted to {counted(len(counting), 'sample')}; add rows")
        if np.ptp(counting) < _LEAST_RANGE:
            raise InputError(f"the target is constant at {counting[0]:g}, with nothing to predict; choose another")

    def check_folds(self, splits: Sequence[Split], n_folds: int, notices: Notices) -> None:
        if len(self.y) < _FEWEST_SPLIT:
            raise InputError(f"cross-validation of a regression needs at least {_FEWEST_SPLIT} rows; add rows")

    def screened(self) -> Self:
        low, high = usual_range(self._counting)
        wild = (self.weights > 0) & ((self.y < low) | (self.y > high))
        return replace(self, weights=self.weights * ~wild, weighted=True, wild=wild) if wild.any() else self

    @property
    def _counting(self) -> Floats:
        return self.y[self.weights > 0]

    @cached_property
    def values(self) -> Floats:
        """A wild row keeps its place, with another row's target, which upsets no sum and no scorer."""
        return np.where(self.wild, self.y[self.weights.argmax()], self.y)

    @cached_property
    def scale(self) -> TargetScale:  # type: ignore[override]
        return TargetScale.of(self.values, self.weights)

    @property
    def lowest(self) -> float:  # type: ignore[override]
        return 0.0 if self._counting.min() >= 0 else -np.inf

    @property
    def contrasts(self) -> Floats:
        return self.values[:, None]

    def described(self) -> dict[str, Any]:
        return {"values": pd.Series(self.y).agg(["min", "max", "mean", "std"]).to_dict()}

    def warnings(self, row_name: Callable[[int], str]) -> list[str]:
        if not (rows := np.flatnonzero(self.wild).tolist()):
            return []
        cells = ", ".join(f"{self.y[row]:.10g} at {row_name(row)}" for row in rows[:3]) + ", ..." * (len(rows) > 3)
        return [
            f"the target is {cells}, far from its other values, so {counted(len(rows), 'row')} had no part in fits or "
            "scores; correct an error or a code for a missing value, or if it is real, predict the target's logarithm"
        ]

    def settled(self, settings: Settings) -> Settings:
        return settings.meaning(scoring="r2", class_weight=None)

    def scoring(self, settings: Settings, *others: Target) -> RegressionScoring:
        return RegressionScoring(self.settled(settings).scoring, self.values, self.weights)

    def score_of_guessing(self, settings: Settings) -> float:
        scoring = self.scoring(settings)
        return scoring.shrunk(1.0) / scoring.unit

    def calibrated(self, settings: Settings, held_out: HeldOutValues, notices: Notices) -> dict[str, Any]:
        predicted, rows = held_out.values[:, 0], held_out.rows
        errors = np.abs(predicted - self.values[rows])
        return {"calibration": Conformal.fit(predicted, errors, self.weights[rows], len(np.unique(rows)))}


def measured_targets(y: Any, n_rows: int) -> Floats:
    values = as_vector(y, n_rows)
    if values.dtype.kind in "cmM":
        raise InputError(f"the target holds {values.dtype} values, and a regression needs real numbers; convert them")
    targets = np.asarray(pd.to_numeric(values, errors="coerce"), np.float64)
    if len(words := values[np.isnan(targets)]):
        raise InputError(
            f"the target holds text, such as {quoted(words[0])}, and a regression needs numbers; "
            "correct those rows, choose another target, or classify"
        )
    if not (np.abs(targets) <= _LARGEST_TARGET).all():
        raise InputError("Input y contains infinity or a value too large for a target (over 1e100); drop those rows")
    return targets


def usual_range(values: Floats, gap: float = _WILD_GAP) -> tuple[float, float]:
    """Without the wild values. A long tail is not wild: it has no one gap that dwarfs all before it."""
    ordered = np.sort(values) / 2  # so that no difference overflows
    spared, last = int(np.ceil(_WILD_SHARE * len(ordered))), len(ordered) - 1
    gaps = np.diff(ordered) / gap
    tops, bottoms = np.arange(last - spared, last), np.arange(1, spared + 1)
    high = min(tops[gaps[tops] > ordered[tops] - ordered[spared]], default=last)
    low = max(bottoms[gaps[bottoms - 1] > ordered[high] - ordered[bottoms]], default=0)
    if len(ordered) < _FEWEST_ROWS or len(np.unique(ordered[low : high + 1])) < _FEWEST_VALUES:
        low, high = 0, last
    return 2 * ordered[low], 2 * ordered[high]

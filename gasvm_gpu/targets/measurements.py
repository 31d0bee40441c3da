"""Outcomes that are numbers: one machine, fitted to the standardised target, with intervals from held-out errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.settings import REGRESSION, Settings
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.targets.measurement_metrics import RegressionScoring
from gasvm_gpu.targets.scoring import Scoring
from gasvm_gpu.targets.target import HeldOutValues, Target, TargetScale, as_vector, row_weights
from gasvm_gpu.wording import counted, quoted

_LARGEST_TARGET, _LEAST_RANGE = 1e100, 1e-100  # squares of errors stay finite, and above zero
# Targets are wild if they are few, and a gap of so many spans of the other values parts them from those.
_WILD_SHARE, _WILD_GAP = 0.03, 3
_FEWEST_ROWS, _FEWEST_VALUES = 20, 5  # fewer say too little about what is usual
_FEWEST_SPLIT = 4
_MOST_BINS, _MOST_ERRORS = 10, 10_000  # that intervals are made from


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


@dataclass(frozen=True, eq=False)
class Measurements(Target):
    """A wild target, such as 9999 for a missing value, would decide the scale and every score. It gets weight 0."""

    wild: NDArray[np.bool_]  # (rows,)

    task = REGRESSION
    parameter_names = ("epsilon",)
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

    def scoring(self, settings: Settings, *others: Target) -> Scoring:
        return RegressionScoring(self.settled(settings).scoring, self.values, self.weights)

    def score_of_guessing(self, settings: Settings) -> float:
        scoring: Any = self.scoring(settings)
        return scoring.shrunk(1.0) / scoring.unit

    def losses(self, decisions: Floats, rows: NDArray[np.integer]) -> Floats:
        return np.square((decisions[:, 0] - self.values[rows]) / self.scale.spread)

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

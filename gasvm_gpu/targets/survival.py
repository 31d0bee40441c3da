"""Outcomes that are times to an event, of which some are censored: the row was last seen without it.

One machine is fitted to the logarithm of time, and a censored row can only push its prediction up (Shivaswamy, Chu and
Jansche, 2007). Its decision value is a risk: minus the predicted log time.

Concordance, Kaplan-Meier and Cox are written out here because each must take row weights, which those of SciPy,
scikit-survival and statsmodels do not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from gasvm_gpu.core.fitness import ErrorMeasure, ErrorMetric
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import SURVIVAL, Settings
from gasvm_gpu.errors import InputError, Notices, Setting, counted, quoted
from gasvm_gpu.targets.measurements import Measurements
from gasvm_gpu.targets.reliability import logit_interval, wilson_interval
from gasvm_gpu.targets.scoring import NO_BETTER, Answers, BaseMetrics, Flaw, Scoring
from gasvm_gpu.targets.target import HeldOutValues, Target, TargetScale, as_vector, row_weights

Outcomes = NDArray[np.void]  # (rows,), with the fields "event" and "time", as scikit-survival has them

FEWEST_EVENTS = 5  # one for each of the usual folds
_CHANCE = 0.5  # the concordance of giving every row the same risk
_WIDEST_LOG_HAZARD = 300.0  # its exponential, and sums of that, stay finite


def outcomes_of(events: Any, times: Any) -> Outcomes:
    outcomes = np.empty(len(times), [("event", np.bool_), ("time", np.float64)])
    outcomes["event"], outcomes["time"] = events, times
    return outcomes


def checked_outcomes(y: Any, n_rows: int) -> Outcomes:
    """From two fields or columns. The event is the first, unless only the second is yes or no."""
    table = pd.DataFrame(y) if np.ndim(y) in (1, 2) else pd.DataFrame()
    if table.shape[1] != 2:
        raise InputError("y must have an event and a time for each row: a structured array, or a table of two columns")
    given = [as_vector(column, n_rows) for _, column in table.items()]
    given.sort(key=lambda column: (column.dtype != bool, not pd.Series(column).isin([0, 1]).all()))
    events, times = (np.asarray(pd.to_numeric(column, errors="coerce"), np.float64) for column in given)
    for row in np.flatnonzero(~np.isin(events, (0, 1))):
        raise InputError(f"the event is {quoted(given[0][row])} at position {row}; give True, or False if censored")
    for row in np.flatnonzero(~((times >= 0) & (times < np.inf))):
        raise InputError(f"the time is {quoted(given[1][row])} at position {row}; give a number of 0 or more")
    return outcomes_of(events, times)


def risk_sets(y: Outcomes, weights: Floats, factors: Any = 1.0) -> tuple[Floats, NDArray[np.intp], Floats]:
    """The distinct times, each row's place among them, and the hazard at each: its events over the rows still at risk.

    A row at risk counts `factors` times, which makes this Breslow's estimate, and without them Nelson and Aalen's.
    """
    times, place = np.unique(y["time"], return_inverse=True)
    at_risk = np.bincount(place, weights * factors)[::-1].cumsum()[::-1]
    return times, place, np.bincount(place, weights * y["event"]) / at_risk.clip(1e-300)


def kaplan_meier(y: Outcomes, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct times, and the share that is free of the event just after each."""
    times, _, hazards = risk_sets(y, weights)
    return times, np.cumprod(1 - hazards, dtype=np.float64)


class Cox(BaseEstimator):
    """Proportional hazards with Breslow's rule for ties, and the penalty `alpha` |coefficients|² / 2."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Floats, y: Any, sample_weight: Any = None) -> Self:
        y, weights = checked_outcomes(y, len(X)), row_weights(sample_weight, len(X))

        def loss(coefficients: Floats) -> tuple[float, Floats]:
            factors = np.exp(np.clip(X @ coefficients, -_WIDEST_LOG_HAZARD, _WIDEST_LOG_HAZARD))
            _, place, hazards = risk_sets(y, weights, factors)
            likelihood = (weights * y["event"]) @ np.log((factors * hazards[place]).clip(1e-300))
            residuals = weights * (y["event"] - factors * hazards.cumsum()[place])
            return self.alpha * coefficients @ coefficients / 2 - likelihood, self.alpha * coefficients - residuals @ X

        self.coef_ = minimize(loss, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B").x
        return self

    def predict(self, X: Floats) -> Floats:
        return X @ self.coef_


@dataclass(frozen=True, eq=False)
class Hazard:
    """Cox's model of held-out risks. It takes their ranks as normal scores, so that outliers cannot flatten it."""

    times: Floats  # (times,), rising to the end of follow-up
    cumulative: Floats  # (times,): the baseline's hazard
    knots: Floats  # (knots,): rising risks
    factors: Floats  # (knots,): on the baseline, never falling. Risks that say nothing give every row the same curve

    STORED = (("hazard", "times", "cumulative"), ("hazard/risk", "knots", "factors"))

    def is_sound(self, n_pairs: int) -> bool:
        rising = all((np.diff(each) >= 0).all() for each in vars(self).values())
        return rising and min(self.times[0], self.cumulative[0], self.factors[0]) >= 0

    @classmethod
    def fit(cls, risks: Floats, y: Outcomes, weights: Floats) -> Self:
        (knots, place), weights = np.unique(risks, return_inverse=True), weights / weights.mean()
        shares = np.bincount(place, weights) / weights.sum()
        scores = ndtri(np.clip(shares.cumsum() - shares / 2, 1e-6, 1 - 1e-6))
        factors = np.exp(Cox().fit(scores[place, None], y, weights).coef_.clip(0) * scores)
        times, _, hazards = risk_sets(y, weights, factors[place])
        return cls(times, hazards.cumsum(), knots, np.maximum.accumulate(factors))

    def event_free(self, risks: Floats, horizon: Any) -> Floats:
        """(rows,) for one horizon, or (rows, horizons) for several."""
        horizons = np.asarray(horizon, np.float64)
        for late in horizons[~((horizons >= 0) & (horizons <= self.times[-1]))]:
            cause = f" is outside the training rows' follow-up; give a time from 0 to {self.times[-1]:g}"
            raise InputError(Setting("horizon", f"{late:g}", f"--horizon {late:g}"), cause)
        baseline = np.r_[0, self.cumulative][np.searchsorted(self.times, horizons, "right")]
        return np.exp(-np.multiply.outer(np.interp(risks, self.knots, self.factors), baseline))


@dataclass(frozen=True, eq=False)
class Risks(Answers):
    """The truth is `Outcomes`, and a prediction is higher for an earlier event."""

    BY_ROW = (*Answers.BY_ROW, "folds")
    folds: NDArray[np.intp] | None = None  # (rows,): each fold's risks have their own scale, so no pair spans two

    @classmethod
    def pooled(cls, folds: Sequence[Self]) -> Self:
        sizes = [len(each.truth) for each in folds]
        return replace(cls.joined(folds), folds=np.arange(len(folds)).repeat(sizes) if max(sizes) > 1 else None)

    def concordance(self, factors: Any = 1.0) -> tuple[float, Floats]:
        """Harrell's, NaN without a comparable pair, and each row's influence on it.

        A pair weighs the product of its rows' weights, and the `factors` of the row that had the event.
        """
        order = 2 * np.unique(self.truth["time"], return_inverse=True)[1] + ~self.truth["event"]
        ranks = np.unique(self.predicted, return_inverse=True)[1]
        of_events = self.weights * self.truth["event"] * factors
        as_first, as_second = np.zeros((2, 2, len(order)))
        for own in [slice(None)] if self.folds is None else (self.folds == fold for fold in np.unique(self.folds)):
            backwards = order.max() - order[own], ranks.max() - ranks[own]
            as_first[:, own] = of_events[own] * _later_rows(order[own], ranks[own], self.weights[own])
            as_second[:, own] = self.weights[own] * _later_rows(*backwards, of_events[own])
        concordant, comparable = as_first.sum(axis=1)
        if not comparable > 0:
            return np.nan, np.zeros(len(order))
        value = min(float(concordant / comparable), 1.0)
        return value, np.array([1, -value]) @ (as_first + as_second) / comparable

    def censoring_factors(self) -> Floats:
        """Uno's: an event stands for the like pairs that censoring has hidden by its time."""
        times, followed = kaplan_meier(outcomes_of(~self.truth["event"], self.truth["time"]), self.weights)
        return np.r_[1, followed][np.searchsorted(times, self.truth["time"])].clip(1e-12) ** -2


def _later_rows(order: NDArray[np.intp], ranks: NDArray[np.intp], weights: Floats) -> Floats:
    """(2, rows): the weight of the rows that are later in `order` and lower in rank, ties by half; and of all later.

    Two orders first differ at some bit, so the later rows are a few runs of equal leading bits, each sorted by rank.
    """
    sums, span = np.zeros((2, len(order))), ranks.max() + 1
    for bit in range(int(order.max()).bit_length()):
        runs = order >> bit
        keys, own = runs * span + ranks, np.flatnonzero(runs % 2 == 0)
        by_key, start = np.argsort(keys), (runs[own] + 1) * span
        ends = np.searchsorted(keys[by_key], [start, start + ranks[own], start + ranks[own] + 1, start + span])
        before, lower, not_higher, whole = np.r_[0, weights[by_key].cumsum()][ends]
        sums[:, own] += (lower + not_higher) / 2 - before, whole - before
    return sums


class SurvivalMetrics(BaseMetrics):
    FIGURES = ("concordance", "uno_concordance")
    baseline = SimpleNamespace(concordance=_CHANCE, uno_concordance=_CHANCE, score=_CHANCE)

    def __init__(self, scoring: Scoring, answers: Risks, units: NDArray[np.intp], unit: str) -> None:
        """An interval is on the logit scale, from the rows' influences summed within units, as DeLong's is."""
        super().__init__(scoring, answers, units, unit)
        events = answers.truth["event"] & (answers.weights > 0)
        self.n_events, count = int(events.sum()), len(np.unique(units[events]))
        harrells, unos = answers.concordance(), answers.concordance(answers.censoring_factors())
        self.concordance, self.uno_concordance = finite(harrells[0]), finite(unos[0])
        for name, (value, influences) in (("score", harrells), ("concordance", harrells), ("uno_concordance", unos)):
            if not np.isnan(value):
                error = np.linalg.norm(np.bincount(units, influences)) * np.sqrt(count / max(count - 1, 1))
                self.intervals[name] = logit_interval(value, error, count) or wilson_interval(value, count)

    @property
    def flaws(self) -> list[Flaw]:
        if self.beats_baseline is False:
            return [Flaw(NO_BETTER, f"the model does not beat guessing: concordance is {self.score:.3f} against 0.5")]
        if (ends := self.intervals.get("concordance")) and ends[0] <= _CHANCE:
            return [Flaw.of_luck("concordance is from {:.3f} to {:.3f}".format(*ends))]
        return []

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"events": self.n_events}


class Concordance(Scoring):
    name, answers_type, metrics_type = "concordance", Risks, SurvivalMetrics

    def metric(self, truth: Any) -> ErrorMetric:
        return ErrorMetric(ErrorMeasure.CONCORDANCE)

    def trial(self, truth: Any) -> float:
        return _CHANCE

    def of(self, answers: Risks) -> float:
        return answers.concordance()[0]


@dataclass(frozen=True, eq=False)
class Survival(Target):
    risks: Floats  # (rows,): minus the log time

    task = SURVIVAL
    BY_ROW = (*Target.BY_ROW, "risks")
    calibration = Hazard
    C_factor = 1 / 16  # even rows of equal risk have their events far apart, so a smoother fit is better

    @classmethod
    def of(cls, y: Any, n_rows: int, sample_weight: Any = None) -> Self:
        y, weights = checked_outcomes(y, n_rows), row_weights(sample_weight, n_rows)
        times, one_class = y["time"], (np.zeros(1, np.int32), np.zeros(n_rows, np.int32))
        times = np.where(times > 0, times, min(times[times > 0], default=1.0) / 2)
        return cls(y, *one_class, weights, sample_weight is not None, -np.log(times))

    def require_variety(self) -> None:
        if (count := self._n_events) < FEWEST_EVENTS:
            found = f"{counted(count, 'event')} among {counted(len(self.y), 'row')} to train on"
            raise InputError(f"there are too few events: {found}, and a search needs {FEWEST_EVENTS}; add rows")
        if not np.ptp(self.risks[self.weights > 0]):
            raise InputError("every row has the same time, so there is no order to learn; classify the event")

    def check_folds(self, splits: Sequence[Split], n_folds: int, notices: Notices) -> None:
        perfect = (Risks(self.y[test], self.risks[test], self.weights[test]) for _, test in splits)
        if all(np.isnan(each.concordance()[0]) for each in perfect):
            cause = " holds out no event together with a later row, so there is no concordance; give fewer folds"
            raise InputError(Setting("cv"), cause)

    @property
    def values(self) -> Floats:
        return self.risks

    @property
    def keys(self) -> Floats:
        return np.where(self.censored, -1 - self.y["time"], self.y["time"])

    @property
    def censored(self) -> NDArray[np.bool_]:
        return ~self.y["event"]

    @cached_property
    def scale(self) -> TargetScale:  # type: ignore[override]
        """Its spread is negative: solvers see time running upwards, and the user a risk."""
        rising = TargetScale.of(self.values, self.weights)
        return TargetScale(rising.centre, -rising.spread)

    @property
    def contrasts(self) -> Floats:
        """Martingale residuals: the event, less the events to be expected of any row that is followed so long."""
        _, place, hazards = risk_sets(self.y, self.weights)
        return (self.y["event"] - hazards.cumsum()[place])[:, None]

    @property
    def _n_events(self) -> int:
        return int(np.count_nonzero(self.weights[self.y["event"]]))

    @property
    def n_informative(self) -> int:
        """As with classes, more censored rows than events add little."""
        return min(super().n_informative, 2 * self._n_events)

    def described(self) -> dict[str, Any]:
        return Measurements.of(self.y["time"], len(self.y)).described() | {"events": self._n_events}

    def warnings(self, row_name: Callable[[int], str]) -> list[str]:
        if not len(rows := np.flatnonzero(self.y["time"] == 0)):
            return []
        return [
            f"the time is 0 in {counted(len(rows), 'row')}, the first at {row_name(rows[0])}; 0 has no logarithm, so "
            f"fits take it as {np.exp(-self.risks[rows[0]]):.3g}, half the least other time"
        ]

    def settled(self, settings: Settings) -> Settings:
        settings = settings.meaning(scoring=Concordance.name, class_weight=None)
        if settings.scoring != Concordance.name:
            raise InputError(Setting("scoring", repr(settings.scoring)), " is not for survival; give 'concordance'")
        return settings

    def scoring(self, settings: Settings, *others: Target) -> Concordance:
        return Concordance()

    def score_of_guessing(self, settings: Settings) -> float:
        return _CHANCE

    def calibrated(self, settings: Settings, held_out: HeldOutValues, notices: Notices) -> dict[str, Any]:
        rows = held_out.rows
        return {"calibration": Hazard.fit(held_out.values[:, 0], self.y[rows], self.weights[rows])}

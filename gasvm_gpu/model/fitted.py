"""A fitted model as plain data. Estimators, commands and reports read it, and it is what is saved."""

from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import GPU_ENGINES, Settings
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.drift import Drift
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.features.roles import Origin
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.table import Table, as_table, column_positions
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.targets import KINDS, Target

_TYPED_PRECISION = 1e-5  # costs are shown with six digits, and one that is typed back must find its row


@dataclass(frozen=True, eq=False)
class UnseenSplit:
    """Rows to train on, and held-out rows whose outcomes had no part in `support`, but for its size."""

    train: NDArray[np.integer]
    held_out: NDArray[np.integer]
    support: NDArray[np.bool_] | None = None  # (input columns,), unless the winner's serve
    column_weights: Floats | None = None  # an island's own
    is_island: bool = False


@dataclass(frozen=True, eq=False)
class Findings:
    """The columns, C and gamma to be fitted, and the search that found them."""

    C: float
    gamma: float
    support: NDArray[np.bool_]  # (input columns,)
    score: float  # it steered the search, so it is optimistic; NaN if there was no time for one
    fitness: float
    history: pd.DataFrame
    front: pd.DataFrame
    engine: str
    stop: str  # why the search ended
    seed: int
    evaluations: int = 0  # the candidates that were fitted
    scaling: str = "minmax"
    frequency: Floats | None = None  # (input columns,): the share of the islands that chose each, if there were any
    validated: tuple[float, float] = (np.nan, np.nan)  # the score on rows that the search had not seen; its error
    kernel: str = "rbf"
    epsilon: float | None = None  # of a regression, in the target's units
    # Each island of the order that won, cut at the winner's size. Empty if the search had no islands, or had them on a
    # sample of the rows. Only for the final fits that follow the search: a fitted model does not keep them.
    islands: tuple[UnseenSplit, ...] = ()  # their rows are as in `Rows.positions`
    q_values: Floats | None = None  # (input columns,), under max_fdr. NaN for a covariate
    column_weights: Floats | None = None  # (input columns,), selected or not: factors on their squared distances

    def engine_with(self, settings: Settings) -> str:
        """For fits and predictions: the one that is named, or else the one that the search took."""
        return self.engine if settings.engine == "auto" else settings.engine

    def factors(self, encoding: Encoding, support: NDArray[np.bool_] | None = None) -> Floats:
        """On the scaled matrix columns of the selected features, or of these."""
        support = self.support if support is None else support
        weights = np.ones(len(support)) if self.column_weights is None else self.column_weights
        return np.repeat(np.sqrt(weights), support * encoding.widths)


@dataclass(frozen=True, eq=False)
class FittedModel:
    settings: Settings  # settled by the outcomes
    found: Findings
    encoding: Encoding
    classes: NDArray[Any]  # a regression has one, which means nothing
    machine: SupportVectorMachine
    calibration: Any = None  # from held-out decision values; its type is `kind.calibration`
    origin: Origin = field(default_factory=Origin)
    scaling: Scaling = field(default_factory=Scaling)  # of the selected columns
    threshold: float | None = None  # of two classes, the second is predicted from this decision value up; None is 0
    searched: "FittedModel | None" = None  # after a refit on other rows: one whose vectors are of the searched rows

    def __post_init__(self) -> None:
        on_gpu = self.found.engine_with(self.settings) in GPU_ENGINES
        vars(self)["machine"] = replace(self.machine, n_jobs=self.settings.n_jobs, on_gpu=on_gpu)

    @property
    def kind(self) -> type[Target]:
        return KINDS[self.settings.task]

    @property
    def calibrated(self) -> Any:
        """The calibration, for an answer that needs it."""
        if self.calibration is None:
            raise InputError("this needs a calibration, which a refit without all the searched columns could not give")
        return self.calibration

    @property
    def selected(self) -> list[Feature]:
        return list(compress(self.encoding.features, self.found.support))

    def matrix(self, X: Any, notices: Notices | None = None) -> Floats:
        """The selected columns, as the machine takes them. Without `notices`, it warns of rows unlike training."""
        if isinstance(X, pd.DataFrame) and not self.found.support.any():  # an empty panel needs no column
            return np.zeros((len(X), 0))
        table = as_table(X)
        matrix = self.scaling.apply(self.encoding.transform(table, self.found.support, notices))
        matrix *= self.found.factors(self.encoding)
        if notices is None:
            Notices().extend(Drift(self.encoding, self.found.support).add(table).notices())
        return matrix

    def predicted(self, decision: Floats) -> NDArray[np.intp]:
        """Positions in `classes`, from what the machine's `decision_function` gives."""
        return decision.argmax(axis=1) if decision.ndim == 2 else (decision >= (self.threshold or 0)).astype(np.intp)

    def probabilities(self, matrix: Floats) -> Floats:
        parts = self.machine.pair_decisions(matrix)
        return np.concatenate([self.calibration.probabilities(part, len(self.classes)) for part in parts])

    def intervals(self, predicted: Floats, coverage: float) -> Floats:
        """(rows, 2): the low and the high end."""
        return np.maximum(self.calibrated.around(predicted, coverage), self.machine.lowest)

    def findings_at(self, size: int | None, cost: float | None, features: Any = None) -> Findings:
        """With a point of the front as the one to be fitted. With neither a size nor a cost, they are as they were.

        `features` are the user's own columns, for which C and gamma are still to be tuned.
        """
        if features is not None:
            if size is not None or cost is not None:
                raise InputError(Setting("features"), " names the columns itself; give it without a size or a cost")
            if not (support := support_of(self.encoding, features, "features")).any():
                raise InputError(Setting("features"), " is empty; give at least one column")
            return replace(self.found, support=support, validated=(np.nan, np.nan))
        if size is None and cost is None:
            return self.found
        point = _front_row(self.found.front, size, cost)
        C, gamma, score, fitness = (float(point[name]) for name in ("C", "gamma", "optimistic_score", "fitness"))
        support = np.isin([feature.name for feature in self.encoding.features], point["features"])
        found = replace(self.found, C=C, gamma=gamma, support=support, score=score, fitness=fitness)
        epsilon = float(point["epsilon"]) if "epsilon" in point else None
        return replace(found, validated=validated_at(point), epsilon=epsilon)


def support_of(encoding: Encoding, columns: Any, setting: str) -> NDArray[np.bool_]:
    """(input columns,), from the value of a setting that lists some."""
    names = tuple(feature.name for feature in encoding.features)
    header = Table.of_numbers(np.zeros((0, len(names))), names)
    return np.isin(np.arange(len(names)), column_positions(header, columns, setting))


def validated_at(point: pd.Series) -> tuple[float, float]:
    """From a row of the front."""
    return float(point.get("validated_score", np.nan)), float(point.get("validated_error", np.nan))


def _front_row(front: pd.DataFrame, size: int | None, cost: float | None) -> pd.Series:
    """The row with `size` features, or the dearest within `cost`. With costs, the dearest of a size is its best."""
    if size is not None and cost is not None:
        raise InputError("size and cost each choose a point of the front; give one of them")
    if cost is None:
        sizes = sorted(set(front["n_features"].tolist()))
        if not isinstance(size, Integral) or size not in sizes:
            raise InputError(f"the front has no subset of size {size!r}; its sizes are {', '.join(map(str, sizes))}")
        rows = front[front["n_features"] == size]
        return rows.sort_values("winner", kind="stable").iloc[-1]
    if "cost" not in front:
        raise InputError("the search had no feature costs, so its front has none; choose by size")
    costs = front["cost"].to_numpy()
    if not isinstance(cost, Real) or not (affordable := within_cost(costs, float(cost))).any():
        raise InputError(f"the front has no subset that costs {cost} or less; its cheapest costs {costs.min():g}")
    return front[affordable].iloc[-1]


def within_cost(costs: NDArray[np.float64], limit: float) -> NDArray[np.bool_]:
    return costs <= limit * (1 + _TYPED_PRECISION)

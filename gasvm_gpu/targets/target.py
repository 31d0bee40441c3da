"""What every kind of outcome offers to a search and a final fit, and the checks of input that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from gasvm_gpu.core.folds import Split, weighted_folds
from gasvm_gpu.core.problem import Floats, Folds, Problem
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, Setting, counted
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.targets.scoring import Scoring

WEIGHTS = Setting("sample_weight", typed="--weights")
_WEIGHT_LIMIT = 1e12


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

    def restored(self, values: Floats) -> Floats:
        return self.centre + self.spread * values


@dataclass(frozen=True, eq=False)
class HeldOutValues:
    """Decision values from machines that had not seen the row, in the units of the final machine's."""

    values: Floats  # (slots, pairs): NaN where the machine lacked a class of the pair
    rows: NDArray[np.integer]  # (slots,): a row may be held out more than once
    steered: bool = False  # these very folds chose the size, C and gamma, which flatters the values a little


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """The checked outcomes of some rows. A kind with a single machine has one class, which all its rows are of."""

    y: NDArray[Any]  # (rows,), in the user's terms
    classes: NDArray[Any]
    labels: NDArray[np.int32]  # (rows,): positions in `classes`
    weights: Floats  # (rows,): on C and in every score. A row of weight 0 is neither trained on nor scored
    weighted: bool  # otherwise all weights are 1, here and in any other part of the same table

    task: ClassVar[str]  # its name in settings and files
    has_classes: ClassVar[bool] = False  # its outcomes are labels, and not numbers
    C_factor: ClassVar[float] = 1.0  # on the values of C that a search tries first
    parameter_names: ClassVar[tuple[str, ...]] = ("epsilon",)  # those of its machine besides C and gamma
    BY_ROW: ClassVar[tuple[str, ...]] = ("y", "weights")  # its arrays over the rows, besides `labels`
    # The type of `FittedModel.calibration`. Its STORED names each array in a model file, and then that array's rows.
    calibration: ClassVar[Any]
    scale = TargetScale(0.0, 1.0)  # from a solver's decision values to the user's
    lowest = -np.inf  # no decision value of the final machine is below this

    @classmethod
    @abstractmethod
    def of(cls, y: Any, n_rows: int, sample_weight: Any = None) -> Self:
        """They may be all alike, as those of a few test rows may."""

    @abstractmethod
    def require_variety(self) -> None:
        """Refuse outcomes from which nothing can be learnt."""

    @abstractmethod
    def check_folds(self, splits: Sequence[Split], n_folds: int, notices: Notices) -> None:
        """Refuse a search's folds if they can give no score. Each row is in one of `n_folds`."""

    def screened(self) -> Self:
        """With weight 0 for outcomes that cannot be right. `warnings` names them."""
        return self

    def __getitem__(self, rows: NDArray[np.integer]) -> Self:
        """A part has only the classes that occur in it."""
        labels, present = pd.factorize(self.labels[rows], sort=True)
        taken = {name: getattr(self, name)[rows] for name in self.BY_ROW}
        return replace(self, classes=self.classes[present], labels=labels.astype(np.int32), **taken)

    def of_model(self, classes: NDArray[Any], name: str = "X") -> Self:
        """For a fitted model that has these `classes`. `name` is what a message calls the rows."""
        return self

    def require_comparable(self, training: Self) -> None:  # noqa: B027
        """Refuse test rows whose outcomes are in other terms than the training rows'."""

    @property
    def keys(self) -> NDArray[Any]:
        """(rows,): a label or a number, which only equal outcomes share."""
        return self.y

    @property
    def values(self) -> Floats | None:
        """(rows,): what the decision values are to match, if they are numbers of the user's."""
        return None

    @property
    def censored(self) -> NDArray[np.bool_] | None:
        """(rows,): where the truth is only known to be at least the value."""
        return None

    def problem(self, matrix: Any, column_gene: NDArray[np.int32], kernel: Kernel, scale: Any = None) -> Problem:
        """As the engines take it. A part of a table is given the `scale` of the whole."""
        scale = scale or self.scale
        targets = None if self.values is None else (self.values - scale.centre) / scale.spread
        return Problem(matrix, self.labels, len(self.classes), column_gene, kernel, targets, self.censored)

    @property
    def strata(self) -> NDArray[np.int32]:
        """(rows,): folds and samples take the same share of each stratum."""
        return self.labels if self.censored is None else self.censored.astype(np.int32)

    @property
    @abstractmethod
    def contrasts(self) -> Floats:
        """(rows, contrasts): a filter ranks a column by its correlation with each."""

    @property
    def n_informative(self) -> int:
        """How many rows' worth of evidence there is."""
        return int(np.count_nonzero(self.weights))

    @abstractmethod
    def described(self) -> dict[str, Any]:
        """For `gasvm inspect`, in JSON's types."""

    def warnings(self, row_name: Callable[[int], str]) -> list[str]:
        """About the outcomes themselves. `row_name` names a row from its position."""
        return []

    @abstractmethod
    def settled(self, settings: Settings) -> Settings:
        """With the meaning of each "auto" that depends on the outcomes. Settings that do not suit them are refused."""

    def fit_weights(self, settings: Settings) -> Floats:
        """(rows,): each row's factor on C, in every split. A split's own would tell which rows it holds out."""
        return self.weights

    def folds(self, splits: Sequence[Split], settings: Settings) -> Folds:
        return weighted_folds(splits, self.fit_weights(settings), self.weights if self.weighted else None)

    @abstractmethod
    def scoring(self, settings: Settings, *others: "Target") -> Scoring:
        """`others` are rows that it is to measure as well."""

    @abstractmethod
    def score_of_guessing(self, settings: Settings) -> float:
        """Of the best answer that is the same for every row, as a search's score."""

    def losses(self, decisions: Floats, rows: NDArray[np.integer]) -> Floats:
        """From a final machine's (rows, pairs) values to each row's loss: 0 if right, about 1 for a bad guess."""
        assert self.values is not None
        errors = (decisions[:, 0] - self.values[rows]) / self.scale.spread  # a censored truth may be higher
        return np.square(errors if self.censored is None else np.where(self.censored[rows], errors.clip(max=0), errors))

    @staticmethod
    def needs_held_out(settings: Settings) -> bool:
        """Whether the final fit is `calibrated`, and so reads `cv` and the groups."""
        return True

    @abstractmethod
    def calibrated(self, settings: Settings, held_out: HeldOutValues, notices: Notices) -> dict[str, Any]:
        """The fields of `FittedModel` that say how far its decision values can be trusted."""


def row_weights(given: Any, n_rows: int) -> Floats:
    given = 1.0 if given is None else given
    try:
        weights = np.array(np.full(n_rows, given) if np.isscalar(given) else np.asarray(given), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(WEIGHTS, f" must be numbers, one for each row ({error})") from error
    if weights.shape != (n_rows,):
        raise InputError(WEIGHTS, f" has the shape {weights.shape}, but X has {n_rows:,} rows; give one weight a row")
    for row in np.flatnonzero(~((weights == 0) | ((weights >= 1 / _WEIGHT_LIMIT) & (weights <= _WEIGHT_LIMIT)))):
        fault = "negative" if weights[row] < 0 else "missing" if np.isnan(weights[row]) else "out of range"
        raise InputError(WEIGHTS, f" is {fault} at position {row} ({weights[row]:g}); give 0, or from 1e-12 to 1e12")
    if n_rows and not weights.any():
        raise InputError(WEIGHTS, " is zero for every row; at least one weight must be a non-zero number")
    return weights


def as_vector(y: Any, n_rows: int) -> NDArray[Any]:
    if y is None:
        raise InputError("the estimator requires y to be passed, but the target y is None")
    try:
        values = np.asarray(y)
        if isinstance(y, list | tuple) and values.dtype.kind == "U" and pd.isna(np.array(y, dtype=object)).any():
            values = np.array(y, dtype=object)  # NumPy has spelt the gaps as "nan"
        values = column_or_1d(values, warn=True)
    except ValueError as error:
        raise InputError(f"{error} Give one label for each row.") from error
    if len(values) != n_rows:
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: X has {counted(n_rows, 'row')} "
            f"and y has {counted(len(values), 'label')}"
        )
    gaps = np.flatnonzero(pd.isna(values))
    if len(gaps):
        raise InputError(
            f"Input y contains NaN: {counted(len(gaps), 'missing label')}, the first at position {gaps[0]}; "
            "drop the rows that have no label"
        )
    return values

"""What a row has besides its features: a class or a measured target, and perhaps a weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.files.limits import MAX_CLASSES
from gasvm_gpu.wording import counted, listed, quoted

_LARGEST_TARGET, _LEAST_RANGE = 1e100, 1e-100  # squares of errors stay finite, and above zero
_WEIGHT_LIMIT = 1e12
WEIGHTS = Setting("sample_weight", typed="--weights")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Checked. A regression has one class, which all its rows are of."""

    classes: NDArray[Any]
    labels: NDArray[np.int32]  # (rows,)
    targets: NDArray[np.float64] | None  # (rows,), of a regression
    weights: NDArray[np.float64] | None  # (rows,)

    @property
    def y(self) -> NDArray[Any]:
        return self.classes[self.labels] if self.targets is None else self.targets


def outcomes_of(y: Any, n_rows: int, sample_weight: Any = None, task: str = CLASSIFICATION) -> Outcomes:
    if task == REGRESSION:
        classes, labels, targets = np.zeros(1, np.int32), np.zeros(n_rows, np.int32), measured_targets(y, n_rows)
    else:
        (classes, labels), targets = encode_labels(y, n_rows), None
    outcomes = Outcomes(classes, labels, targets, row_weights(sample_weight, n_rows))
    require_variety(outcomes)
    return outcomes


def require_variety(rows: Outcomes) -> None:
    """Refuse rows from which nothing can be learnt."""
    classes, weights = rows.classes, rows.weights
    if rows.targets is not None:
        counting = rows.targets if weights is None else rows.targets[weights > 0]
        if len(counting) < 2:
            raise InputError(f"a regression cannot be fitted to {counted(len(counting), 'sample')}; add rows")
        if np.ptp(counting) < _LEAST_RANGE:
            raise InputError(f"the target is constant at {counting[0]:g}, with nothing to predict; choose another")
    elif len(classes) < 2:
        raise InputError(f"the target has only one class, {listed(classes.tolist())}; a classifier needs at least two")
    elif weights is not None and (idle := classes[np.bincount(rows.labels, weights) == 0].tolist()):
        raise InputError(WEIGHTS, f" is zero for every row of the class {listed(idle)}; drop those rows, or weigh them")


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted classes, in y's own type, and each row's position among them."""
    values = _as_vector(y, n_rows)
    if values.dtype == object:
        values = _of_one_type(values)
    if values.dtype.kind == "f":
        _refuse_continuous(values)
    labels, classes = pd.factorize(values, sort=True)
    classes = classes.astype(values.dtype)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the target has {len(classes):,} classes and the limit is {MAX_CLASSES}; "
            "if it is an id or a measurement, choose another target"
        )
    return classes, labels.astype(np.int32)


def measured_targets(y: Any, n_rows: int) -> NDArray[np.float64]:
    """A regression's, which may be all alike: see `require_variety`."""
    values = _as_vector(y, n_rows)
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


def row_weights(given: Any, n_rows: int) -> NDArray[np.float64] | None:
    if given is None:
        return None
    try:
        weights = np.array(np.full(n_rows, given) if np.isscalar(given) else np.asarray(given), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(WEIGHTS, f" must be numbers, one for each row ({error})") from error
    if weights.shape != (n_rows,):
        raise InputError(WEIGHTS, f" has the shape {weights.shape}, but X has {n_rows:,} rows; give one weight a row")
    for row in np.flatnonzero(~((weights == 0) | ((weights >= 1 / _WEIGHT_LIMIT) & (weights <= _WEIGHT_LIMIT)))):
        fault = "negative" if weights[row] < 0 else "missing" if np.isnan(weights[row]) else "out of range"
        raise InputError(WEIGHTS, f" is {fault} at position {row} ({weights[row]:g}); give 0, or from 1e-12 to 1e12")
    if not weights.any():
        raise InputError(WEIGHTS, " is zero for every row; at least one weight must be a non-zero number")
    return weights


def _as_vector(y: Any, n_rows: int) -> NDArray[Any]:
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


def _of_one_type(values: NDArray[Any]) -> NDArray[Any]:
    kind = pd.api.types.infer_dtype(values)
    if kind == "string":
        return values
    if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
        return np.array(values.tolist())
    types = sorted({type(value).__name__ for value in values})
    raise InputError(f"Unknown label type: y holds {' and '.join(types)} values; make them all text or all numbers")


def _refuse_continuous(values: NDArray[np.floating]) -> None:
    if np.isinf(values).any():
        raise InputError("Input y contains infinity or a value too large for a label; drop those rows")
    fractions = values[values != np.floor(values)]
    if len(fractions):
        raise InputError(
            f"Unknown label type: continuous. The target holds measurements such as {quoted(fractions[0])}, "
            "and a classifier needs classes; choose another target, or fit a regression"
        )

"""The engine on its own: many SVMs cross-validated in one call."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold
from sklearn.utils._param_validation import Interval, StrOptions, validate_params

from gasvm_gpu.core.fitness import ErrorMeasure, ErrorMetric
from gasvm_gpu.core.folds import DEFAULT_FOLDS, ClassWeight, given_splits
from gasvm_gpu.core.problem import Candidates, Problem, weighted_confusion
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, Settings
from gasvm_gpu.core.validation import CONSTRAINTS
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job, Task, has_few_fits, or_raise
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.rows import checked_groups
from gasvm_gpu.features.table import Table, as_table
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.svm.kernels import KERNEL_NAMES, Kernel
from gasvm_gpu.svm.vote import class_decisions
from gasvm_gpu.targets import target_of
from gasvm_gpu.targets.target import Target, TargetScale

_WIDEST_SPAN = 1e15  # squared and summed, it still fits in float32


@dataclass(frozen=True, eq=False)
class BatchScores:
    # (candidates, splits, true class, predicted class), classes in sorted order: rows, or their summed weights
    confusion: NDArray[Any] | None
    converged: NDArray[np.bool_]  # (candidates,): all of its fits converged
    n_iter: NDArray[np.int64]  # (candidates,): summed over splits and class pairs
    predictions: NDArray[Any] | None  # (candidates, rows): each row's label or target when held out
    decision: NDArray[np.float64] | None  # (candidates, rows), or (candidates, rows, classes) for more than two
    # A regression has these in place of `confusion` and `decision`.
    mse: NDArray[np.float64] | None = None  # (candidates, splits): the mean squared error
    mae: NDArray[np.float64] | None = None  # (candidates, splits): the mean absolute error
    r2: NDArray[np.float64] | None = None  # (candidates,): of all splits' held-out rows together


@validate_params(
    {
        "class_weight": [Mapping, StrOptions({"balanced"}), None],
        "kernel": [StrOptions(set(KERNEL_NAMES))],
        **{name: CONSTRAINTS[name] for name in ("cv", "degree", "coef0", "n_jobs")},
        "scale": ["boolean"],
        "tol": [Interval(Real, 1e-9, 1, closed="both")],
        "max_iter": [Interval(Integral, 1, 2**31, closed="left"), None],
    },
    prefer_skip_nested_validation=True,
)
def cross_validate_batch(
    X: Any,
    y: Any,
    C: ArrayLike,
    gamma: ArrayLike | None = None,
    masks: ArrayLike | None = None,
    *,
    epsilon: ArrayLike | None = None,
    kernel: str = "rbf",
    degree: int = 3,
    coef0: float = 0.0,
    sample_weight: ArrayLike | None = None,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    scale: bool = True,
    engine: str = "auto",
    tol: float = 1e-3,
    max_iter: int | None = None,
    C_path: ArrayLike | None = None,
    n_jobs: int | None = None,
    return_predictions: bool = False,
    return_decision: bool = False,
) -> BatchScores:
    """Cross-validate an SVM for each candidate: a C, a gamma and a mask with one entry per column of X.

    With `epsilon` it is `SVR`, on y as it is given. A single C, gamma, epsilon or mask serves every candidate, no mask
    means all columns, and the linear kernel needs no gamma. A number as `cv` gives scikit-learn's folds, unshuffled,
    which are stratified for classes and keep `groups` whole. With `scale` the table is scaled to [0, 1], imputed and
    encoded once, on all rows; without, it must be numbers with no gaps. `sample_weight` multiplies each row's C, and
    weighs it in the confusion and the errors. A fit stops at LIBSVM's rule for `tol`, or after `max_iter` steps.
    On a grid, give its values of C as `C_path`: each is then reached through the smaller ones, which is quicker.
    """
    table, measured = as_table(X), epsilon is not None
    if measured and (class_weight is not None or return_decision):
        raise InputError("class_weight and return_decision are for classes, and epsilon asks for a regression")
    target = target_of(y, table.n_rows, sample_weight, REGRESSION if measured else CLASSIFICATION)
    gamma = 1.0 if gamma is None and kernel == "linear" else gamma
    candidates = _candidates(C, gamma, masks, epsilon if measured else 0, table.n_columns)
    path = np.unique(_numbers("C_path", [] if C_path is None else C_path))
    if C_path is not None and len(lacking := np.setdiff1d(candidates.C, path)):
        raise InputError(f"C_path lacks the value {lacking[0]:g} of C; give every value of the grid, or no path")
    cv = DEFAULT_FOLDS if cv is None else cv
    groups = None if groups is None else checked_groups(groups, table.n_rows)
    if isinstance(cv, Integral) and (measured or groups is not None):
        cv = (KFold if groups is None else GroupKFold if measured else StratifiedGroupKFold)(int(cv))
    folds = target.folds(given_splits(cv, table.values, target.y, groups), Settings(class_weight=class_weight))
    row_slot = np.argsort(folds.slot_row)
    if (return_predictions or return_decision) and not np.array_equal(folds.slot_row[row_slot], range(table.n_rows)):
        raise InputError("predictions and decision values need a cv that holds each row out exactly once")

    problem = table_problem(table, target, scale, kernel=Kernel(cast(Any, kernel), degree, coef0))
    chosen = choose_engine(engine, n_jobs, problem=problem, batch_size=len(candidates))
    keep_classes = not measured and (bool(return_predictions) or target.weighted)
    task = Task(folds, tol, max_iter, keep_classes, bool(return_predictions if measured else return_decision))
    task = replace(task, few_fits=has_few_fits(problem, len(candidates), [folds]), C_path=tuple(path.tolist()))
    (scores,) = or_raise(chosen.answer([Job(problem, candidates, task)]))
    if scores.errors is not None:
        predicted = None if scores.decisions is None else scores.decisions[:, row_slot, 0] + target.scale.centre
        with np.errstate(invalid="ignore"):  # a split may have no weight
            mse, mae = scores.errors.transpose(2, 0, 1) / np.add.reduceat(folds.score_weights, folds.first_slot[:-1])
        r2 = ErrorMetric(ErrorMeasure.R2).of(scores, problem, folds)
        return BatchScores(None, scores.converged, scores.n_iter, predicted, None, mse, mae, r2)
    confusion, labels = scores.confusion, cast(Any, scores.predictions)
    if target.weighted:
        splits = ((labels[:, folds.slots(split)], folds.some_splits([split])) for split in range(folds.n_splits))
        confusion = np.stack([weighted_confusion(own, problem, one) for own, one in splits], axis=1)
    predicted = target.classes[labels[:, row_slot]] if return_predictions else None
    decision = None if scores.decisions is None else class_decisions(scores.decisions, problem.n_classes)[:, row_slot]
    return BatchScores(confusion, scores.converged, scores.n_iter, predicted, decision)


def table_problem(
    table: Table, target: Target, scale: bool = True, notices: Notices | None = None, kernel: Kernel | None = None
) -> Problem:
    """A problem with one gene for each column of the table, whether or not the column carries anything."""
    genes, kernel = np.arange(table.n_columns, dtype=np.int32), kernel or Kernel()
    centred = TargetScale(target.scale.centre, 1.0)  # the bias takes a regression's mean, and digits are saved
    if not scale:
        return target.problem(np.ascontiguousarray(_unscaled(table, kernel), np.float32), genes, kernel, centred)
    encoding = fit_encoding(table)
    if not table.is_numeric.all():  # only text can be read in a way that the caller does not expect
        (notices or Notices()).extend(encoding.notices)
    column_gene = np.repeat(genes, np.maximum(encoding.widths, 1))
    matrix = np.zeros((table.n_rows, len(column_gene)), np.float32)
    matrix[:, encoding.widths[column_gene] > 0] = encoding.transform(table)
    return target.problem(matrix, column_gene, kernel, centred)


def _unscaled(table: Table, kernel: Kernel) -> NDArray[np.float64]:
    """Each column starts at 0, so that float32 keeps more digits. Only the polynomial kernel would notice."""
    check_shape(table.n_rows, table.n_columns, "X")
    for position in np.flatnonzero(~table.is_numeric).tolist():
        raise InputError(f"scale=False needs numbers, and column {table.name(position)!r} holds none; use scale=True")
    numbers = table.numbers(np.arange(table.n_columns))
    numbers = numbers if kernel.name == "poly" else numbers - numbers.min(axis=0)
    for position in np.flatnonzero(~(np.abs(numbers).max(axis=0) <= _WIDEST_SPAN)).tolist():
        raise InputError(f"column {table.name(position)!r} has gaps (NaN) or huge values; use scale=True")
    return numbers


def _candidates(C: ArrayLike, gamma: Any, masks: ArrayLike | None, epsilon: Any, n_columns: int) -> Candidates:
    bits = np.atleast_2d(np.ones(n_columns, np.bool_) if masks is None else _array(masks))
    if bits.ndim != 2 or bits.shape[1] != n_columns or not np.isin(bits, (0, 1)).all():
        raise InputError(f"masks has the shape {bits.shape}; give a truth value for each of X's {n_columns} columns")
    for index in np.flatnonzero(~bits.any(axis=1)):
        raise InputError(f"mask {index} is empty; select at least one column")
    values = _numbers("C", C), _numbers("gamma", gamma), np.arange(len(bits)), _numbers("epsilon", epsilon, least=0)
    if len(set(lengths := list(map(len, values))) - {1}) > 1:
        raise InputError("C, gamma, masks and epsilon have the lengths {}, {}, {} and {}; match them".format(*lengths))
    Cs, gammas, which, epsilons = map(np.array, np.broadcast_arrays(*values))
    return Candidates(Cs, gammas, bits[which].astype(np.bool_), epsilons)


def _numbers(name: str, given: ArrayLike, least: float = 1e-30) -> NDArray[np.float64]:
    values, wanted = np.atleast_1d(_array(given)), f"{name} must be a {'positive ' * (least > 0)}number"
    if values.ndim > 1 or values.dtype.kind not in "iuf":
        raise InputError(f"{wanted} up to 1e30, or a list of them with one for each candidate")
    for value in values[~((values >= least) & (values <= 1e30))]:
        raise InputError(f"{wanted} from {least:g} to 1e30, not {value:g}")
    return values.astype(np.float64)


def _array(given: ArrayLike) -> NDArray[Any]:
    """Ragged lists become objects, which the caller then refuses by name."""
    try:
        return np.asarray(given)
    except ValueError:
        return np.asarray(given, dtype=object)

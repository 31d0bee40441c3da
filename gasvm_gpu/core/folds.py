"""Folds of bare labels, and their class weights. `features/splits.py` decides which folds a table gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import check_cv

from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.core.problem import Floats, Folds
from gasvm_gpu.errors import InputError, Setting

Split = tuple[NDArray[np.integer], NDArray[np.integer]]  # training rows, held-out rows
ClassWeight = Mapping[Any, float] | str | None

DEFAULT_FOLDS = 5  # what cv=None stands for, as in scikit-learn
MAX_SPLIT_ROWS = 1 << 28  # splits times rows: each takes a weight


def weighted_folds(splits: Sequence[Split], factors: Floats, scored: Floats | None = None) -> Folds:
    """`factors` multiply each row's C wherever it is trained on, and `scored` weighs it wherever it is held out."""
    trained = np.array([np.bincount(train, minlength=len(factors)) for train, _ in splits])
    return Folds.of(trained * factors, [test for _, test in splits], scored)


def fixed_weights(class_weight: ClassWeight, classes: NDArray[Any], labels: NDArray[np.int32]) -> ClassWeight:
    """The weights of all these rows, for every split. A split's own would tell which class it holds out."""
    if class_weight is None:
        return None
    return dict(zip(classes.tolist(), class_weights(class_weight, classes, labels).tolist(), strict=True))


def class_weights(class_weight: ClassWeight, classes: NDArray[Any], labels: NDArray[np.int32]) -> NDArray[np.float64]:
    """What `SVC(class_weight=...)` multiplies C by for each class, when it is trained on `labels`."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        counts = np.bincount(labels, minlength=len(classes))
        return len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))
    setting, known = Setting("class_weight"), classes.tolist()
    if not isinstance(class_weight, Mapping):
        raise InputError(setting, f" is {class_weight!r}; give None, 'balanced' or a mapping from class to weight")
    for label, weight in class_weight.items():
        if not (isinstance(weight, Real) and 1e-12 <= float(weight) <= 1e12):
            raise InputError(setting, f" gives class {label!r} the weight {weight!r}; give one from 1e-12 to 1e12")
        # As in SVC, a spare entry is no misspelling if every class has its own: a rare class may be absent here.
        if label not in known and not all(other in class_weight for other in known):
            class_position(classes, label, "class_weight")
    return np.array([class_weight.get(label, 1.0) for label in known], np.float64)


def class_position(classes: NDArray[Any], label: object, what: str) -> int:
    if label not in classes.tolist():
        raise InputError(Setting(what), f" names the class {label!r}, but the classes are {classes.tolist()}")
    return int(classes.tolist().index(label))


def dealt_splits(labels: NDArray[np.int32], groups: NDArray[np.intp] | None, n_folds: int, key: Key) -> list[Split]:
    """Stratified, shuffled folds that keep groups whole: the groups are shuffled, sorted by class, and dealt out."""
    if groups is None:
        groups, group_class = np.arange(len(labels)), labels
    else:
        counts = np.zeros((groups.max() + 1, labels.max() + 1), np.int32)
        np.add.at(counts, (groups, labels), 1)
        group_class = counts.argmax(axis=1).astype(np.int32)
    n_groups = len(group_class)
    _check_size(min(n_folds, n_groups), len(labels))
    order = np.lexsort((key.draws(Stream.FOLDS, np.arange(1), n_groups)[0], group_class))
    fold = (np.argsort(order) % n_folds)[groups]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(n_folds, n_groups))]


def given_splits(cv: Any, X: Any, y: NDArray[Any], groups: ArrayLike | None) -> list[Split]:
    """The splits of a scikit-learn splitter or a list, as they are, with their rows checked."""
    rows, splits = np.arange(len(y)), []
    try:
        for train, test in check_cv(cv, y, classifier=True).split(X, y, groups):
            splits.append((rows[train].ravel(), rows[test].ravel()))
            _check_size(len(splits), len(rows))
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv cannot split these {len(y)} rows: {error}") from error
    if not splits:
        raise InputError("cv gives no splits; a generator can be read only once, so pass a list")
    if not all(train.size and test.size for train, test in splits):
        raise InputError("cv gives a split with no training rows or no held-out rows; each needs both")
    return splits


def _check_size(n_splits: int, n_rows: int) -> None:
    if n_splits * n_rows > MAX_SPLIT_ROWS:
        raise InputError(f"the limit for {n_rows:,} rows is {MAX_SPLIT_ROWS // n_rows:,} splits; give cv fewer")


@dataclass(frozen=True, eq=False)
class Schedule:
    first: Folds
    deal: Callable[[int, int], Folds]  # from a deal's number, such as a generation's, and the number of folds
    given: bool = True  # the first folds are the user's own, or look forward in time
    resampled: bool = False  # otherwise the first folds are kept throughout
    n_folds: int = DEFAULT_FOLDS

    def folds(self, generation: int) -> Folds:
        return self.deal(generation, self.n_folds) if self.resampled and generation else self.first

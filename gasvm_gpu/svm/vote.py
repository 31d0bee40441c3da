"""One against one: a machine for each pair of classes, and their vote."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    """The one-against-one pairs in LIBSVM's order: (0, 1), (0, 2), ..., (1, 2), ..."""
    return list(combinations(range(n_classes), 2))


def pair_numbers(n_classes: int) -> NDArray[np.intp]:
    """(classes, classes): the place in `class_pairs` of any two, in either order."""
    numbers = np.zeros((n_classes, n_classes), np.intp)
    numbers[np.triu_indices(n_classes, 1)] = np.arange(math.comb(n_classes, 2))
    return numbers + numbers.T


def count_votes(decisions: NDArray[np.float64], n_classes: int) -> NDArray[np.int32]:
    """(..., pairs) to (..., classes). The argmax is LIBSVM's prediction: the first class wins a tie."""
    first, second = np.triu_indices(n_classes, 1)
    return _summed_by_class(np.where(decisions < 0, first, second), None, n_classes).astype(np.int32)


def _summed_by_class(classes: NDArray[np.intp], values: NDArray[np.float64] | None, n_classes: int) -> NDArray[Any]:
    """(..., pairs) to (..., classes): the sum of the values that each class has, or their number."""
    shape = classes.shape[:-1]
    cells = classes + n_classes * np.arange(math.prod(shape)).reshape(*shape, 1)
    sums = np.bincount(cells.ravel(), None if values is None else values.ravel(), math.prod(shape) * n_classes)
    return sums.reshape(*shape, n_classes)


def class_decisions(decisions: NDArray[np.float64], n_classes: int) -> NDArray[np.float64]:
    """Pair values as scikit-learn's `decision_function`: (...,) for a single pair, else (..., classes).

    A class's value is its votes plus its summed margins squeezed into (-1/3, 1/3). Where votes tie, the largest
    value is handed to the class that LIBSVM predicts, so that the argmax is always the prediction.
    """
    if n_classes <= 2:
        return decisions[..., 0]
    votes = count_votes(decisions, n_classes)
    first, second = (np.broadcast_to(side, decisions.shape) for side in np.triu_indices(n_classes, 1))
    margins = _summed_by_class(second, decisions, n_classes) - _summed_by_class(first, decisions, n_classes)
    values = votes + margins / (3 * (np.abs(margins) + 1))
    predicted, largest = votes.argmax(-1, keepdims=True), values.argmax(-1, keepdims=True)
    top = np.take_along_axis(values, largest, -1)
    np.put_along_axis(values, largest, np.take_along_axis(values, predicted, -1), -1)
    np.put_along_axis(values, predicted, top, -1)
    return values

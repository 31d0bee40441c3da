"""Harrell's concordance: of the pairs of rows whose order in time is known, the share that is predicted in order."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.problem import Folds

MARGIN = 2.0**-7  # in a search, closer predictions tie: solvers stop at 0.001, and that noise can lean to the truth
_MOST_CELLS = 2**17  # of a block of pairs, which then stays in the cache


def _pairs(times: Floats, censored: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Each row that had the event, beside each row that is known to have outlasted it, a block at a time."""
    events, step = np.flatnonzero(~censored), max(1, _MOST_CELLS // max(1, len(times)))
    for start in range(0, len(events), step):
        own = times[events[start : start + step], None]
        first, later = np.nonzero((times > own) | ((times == own) & censored))
        yield events[start + first], later


def counted_pairs(predicted: Floats, targets: Floats, censored: NDArray[np.bool_], folds: Folds) -> Floats:
    """From (candidates, slots) to each split's weight of concordant and of comparable pairs, (candidates, splits, 2).

    Rows of different splits are not compared, since each split's machine has a bias of its own.
    """
    sums = np.zeros((len(predicted), folds.n_splits, 2))
    for split in range(folds.n_splits):
        slots = folds.slots(split)
        rows, weights = folds.slot_row[slots], folds.score_weights[slots]
        for first, later in _pairs(targets[rows], censored[rows]):
            pair_weights, step = weights[first] * weights[later], max(1, _MOST_CELLS // max(1, len(first)))
            sums[:, split, 1] += pair_weights.sum()
            for start in range(0, len(predicted), step):
                values = predicted[start : start + step, slots]
                gaps = values.take(later, axis=1) - values.take(first, axis=1)
                credits = np.add(gaps > MARGIN, gaps >= -MARGIN, dtype=np.float64) / 2  # a half for a tie
                sums[start : start + step, split, 0] += (credits * pair_weights).sum(axis=1)
    return sums

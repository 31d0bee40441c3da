"""Two filters, which order the genes without a fit: for the first masks to favour, and for the islands to validate.

One finds the columns that shift with the target. Relief (Kira and Rendell, 1992) finds those that matter only together:
it asks which columns part a row from its nearest rows of other classes more than from those of its own. Both work on
small whole numbers, so no thread count or BLAS changes a rank.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.operators import ranking
from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.search.curves import Ranks
from gasvm_gpu.search.stage import Stage

_MOST_ROWS = 1000
_NEIGHBOURS = 10
_BANDS = 3  # into which Relief cuts a target that has no classes
_PICKED, _POOL = 100, 500  # so many columns are picked one by one, from so many
_FEWEST_COLUMNS = 16  # Relief is repeated on the better half of the columns while this many would be left
_LEVELS_PER_DEVIATION, _MOST_DEVIATIONS = 16, 3.5
_COLUMNS_AT_ONCE = 1024  # float32 holds a sum of this many products of levels exactly

Levels = NDArray[np.int8]  # (rows, columns): standardised, rounded, and clipped so that outliers weigh little
# From the table, the target's contrasts and the rows' classes, to the columns from the most promising down.
Filter = Callable[[Levels, Levels, NDArray[np.integer], Clock], NDArray[np.intp]]


def rank_genes(stage: Stage, filters: Sequence[Filter], islands: NDArray[np.bool_], clock: Clock) -> Ranks:
    """(filters, islands, genes), for their price. `islands` has each one's rows; no other has a part in its order."""
    genes, ranks = stage.genes, np.empty((len(filters), len(islands), len(stage.genes)), np.int32)
    for island, own in enumerate(islands):
        rows = np.flatnonzero(own)
        contrasts, classes = stage.target[stage.rows[rows]].contrasts, stage.problem.labels[rows]
        if stage.problem.n_classes == 1:
            classes = np.digitize(contrasts[:, 0], np.quantile(contrasts, np.arange(1, _BANDS) / _BANDS)).astype(
                np.int32
            )
        taken = _balanced_sample(rows, classes, Key(stage.plan.seed, 0))
        table = _levels(stage.problem.matrix, rows[taken], clock), _levels(contrasts, taken, clock), classes[taken]
        for number, order in enumerate(filters):
            best = np.full(len(genes), np.inf)  # of a gene's columns
            np.minimum.at(best, stage.problem.column_gene, np.argsort(order(*table, clock)))
            ranks[number, island] = _ranks(-(best + 1) * genes.prices)
    return ranks


def alone(levels: Levels, contrasts: Levels, classes: NDArray[np.integer], clock: Clock) -> NDArray[np.intp]:
    """Pick the column with the highest t statistic for each contrast in turn, such as each class against the rest.

    Among the first columns, each one's statistic falls with its correlation to the closest that is picked already.
    """
    merits = np.abs(np.hstack([_correlations(contrasts, levels[:, block]) for block in _blocks(levels, clock)]))
    merits /= np.sqrt(np.maximum(1 - merits**2, 1e-6))
    order = np.argsort(np.min([_ranks(own) * len(merits) + turn for turn, own in enumerate(merits)], axis=0))
    pool = order[:_POOL]
    unlike = np.sqrt(np.maximum(1 - np.square(_correlations(levels[:, pool], levels[:, pool])), 1e-6))
    np.fill_diagonal(unlike, -1)
    merits, novelty, picked = merits[:, pool] + 1e-9, np.ones(len(pool)), []
    for turn in range(min(_PICKED, len(pool))):
        picked.append(int((merits[turn % len(merits)] * novelty).argmax()))
        novelty = np.minimum(novelty, unlike[picked[-1]])
    order[: len(pool)] = np.concatenate([pool[picked], np.delete(pool, picked)])
    return order


def together(levels: Levels, contrasts: Levels, classes: NDArray[np.integer], clock: Clock) -> NDArray[np.intp]:
    """Noise columns blur who is a neighbour, so each round drops the worse half and looks again."""
    order, count = np.arange(levels.shape[1]), levels.shape[1]
    while True:
        order[:count] = order[ranking(_relief(levels.take(order[:count], axis=1), classes, clock))]
        count //= 2
        if count < _FEWEST_COLUMNS:
            return order


def _relief(levels: Levels, classes: NDArray[np.integer], clock: Clock) -> Floats:
    n_rows, products = len(levels), np.zeros((len(levels), len(levels)))
    for block in _blocks(levels, clock):
        values = levels[:, block].astype(np.float32)
        products += values @ values.T
    # The squared distance, less what is the same along a row, with the neighbour's position added to break ties.
    distances = (products.diagonal() - 2 * products) * n_rows + np.arange(n_rows)
    np.fill_diagonal(distances, np.inf)
    same = classes[:, None] == classes
    hits, misses = (_nearest(np.where(wanted, distances, np.inf)) for wanted in (same, ~same))
    rows, turns = np.nonzero(np.isfinite(hits) & np.isfinite(misses))
    hit_rows, miss_rows = ((nearest[rows, turns] % n_rows).astype(np.intp) for nearest in (hits, misses))
    weights = []
    for block in _blocks(levels, clock):
        part = levels[:, block]
        own = part[rows]
        weights.append((np.abs(own - part[miss_rows]) - np.abs(own - part[hit_rows])).sum(axis=0, dtype=np.int32))
    return np.concatenate(weights).astype(np.float64)


def _nearest(distances: Floats) -> Floats:
    count = min(_NEIGHBOURS, len(distances))
    return np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)


def _balanced_sample(rows: NDArray[np.intp], classes: NDArray[np.integer], key: Key) -> NDArray[np.intp]:
    """Positions among `rows`. The classes take turns, so a rare one keeps all its rows."""
    if len(rows) <= _MOST_ROWS:
        return np.arange(len(rows))
    shuffled = np.lexsort((key.draws_at(Stream.GUIDE, np.zeros_like(rows), rows), classes))
    turn = np.arange(len(rows)) - np.searchsorted(classes[shuffled], classes[shuffled])
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:_MOST_ROWS]])


def _levels(matrix: NDArray[np.floating], rows: NDArray[np.intp], clock: Clock) -> Levels:
    levels = np.empty((len(rows), matrix.shape[1]), np.int8)
    for block in _blocks(matrix, clock):
        values = matrix[rows, block]
        values -= values.mean(axis=0)
        values *= _LEVELS_PER_DEVIATION / np.sqrt(np.square(values).mean(axis=0)).clip(1e-18)
        levels[:, block] = np.rint(values.clip(*np.array([-1, 1]) * _LEVELS_PER_DEVIATION * _MOST_DEVIATIONS))
    return levels


def _correlations(first: Levels, second: Levels) -> Floats:
    """(columns of the first, columns of the second)"""
    both, count = (first.astype(np.float32), second.astype(np.float32)), len(first)
    sums = [values.sum(axis=0).astype(np.float64) for values in both]
    squares = (np.square(values).sum(axis=0).astype(np.float64) for values in both)
    spreads = [np.sqrt(np.maximum(count * square - total**2, 1)) for square, total in zip(squares, sums, strict=True)]
    return (count * (both[0].T @ both[1]).astype(np.float64) - np.outer(*sums)) / np.outer(*spreads)


def _ranks(scores: Floats) -> NDArray[np.intp]:
    """0 for the highest."""
    return np.argsort(ranking(scores))


def _blocks(matrix: NDArray[np.number], clock: Clock) -> Iterator[slice]:
    for start in range(0, matrix.shape[1], _COLUMNS_AT_ONCE):
        clock.poll()
        yield slice(start, start + _COLUMNS_AT_ONCE)

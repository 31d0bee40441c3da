"""Two filters, which order the genes without a fit: for the first masks to favour, and for the islands to validate.

One finds the columns that shift with the target. Relief (Kira and Rendell, 1992) finds those that matter only together:
it asks which columns part a row from its nearest rows of other classes more than from those of its own. Both work on
small whole numbers, so no thread count or BLAS changes a rank. `xp` is NumPy or CuPy.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits
from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.search.curves import Ranks
from gasvm_gpu.search.stage import Stage

Array = Any  # of `xp`

_MOST_ROWS = 1000
_POSITION, _FARTHEST = 1023, 2**31 - 1  # as bits of an int32
_NEIGHBOURS = 10
_BANDS = 3  # into which Relief cuts a target that has no classes
_PICKED, _POOL = 100, 500  # so many columns are picked one by one, from so many
_FEWEST_COLUMNS = 16  # Relief is repeated on the better half of the columns while this many would be left
_LEVELS_PER_DEVIATION, _MOST_LEVELS = 16, 56
_COLUMNS_AT_ONCE = 1024  # float32 holds a sum of this many products of levels exactly
_CELLS_AT_ONCE = 1 << 18  # that are standardised
_DISTANCES_AT_ONCE = 1 << 18  # islands are ranked together while they have about so many
_CELLS_FOR_DEVICE = 1 << 19  # a smaller table takes less time on the host than its thousands of launches would


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that any of some islands has."""

    xp: Any
    clock: Clock
    levels: Array  # (rows, columns), int8: standardised, rounded, and clipped so that outliers weigh little
    contrasts: Array  # (islands, contrasts, rows): the target's levels, and 0 for a row that the island lacks
    classes: Array  # (islands, rows): -1 for such a row
    given: Array  # (columns,): whether it is in every subset


def rank_genes(
    stage: Stage,
    filters: Sequence[Callable[[Table], Array]],
    islands: Bits,
    clock: Clock,
    xp: Any = np,
    given: Bits | None = None,
) -> Ranks:
    """(filters, islands, genes), for their price. `islands` has each one's rows; no other's label affects its order.

    The `given` genes come first, and the others are ranked by what a linear fit on those leaves of them and the target.
    """
    problem, pooled, ranks = stage.problem, np.asarray(islands.any(axis=0)), []
    xp = xp if problem.matrix.size >= _CELLS_FOR_DEVICE else np
    fixed = np.zeros(len(problem.column_gene), np.bool_) if given is None else given[problem.column_gene]
    known = problem.matrix[:, fixed]
    levels = _levels(xp, problem.matrix, pooled, known, clock)
    levels[:, xp.asarray(np.flatnonzero(fixed))] = _levels(xp, known, pooled, known[:, :0], clock)
    for some in np.array_split(islands, min(len(islands), 1 + len(islands) * len(pooled) ** 2 // _DISTANCES_AT_ONCE)):
        contrasts, classes = map(np.stack, zip(*(_outcomes(stage, own, known, clock) for own in some), strict=True))
        used = np.asarray((classes >= 0).any(axis=0))
        own = map(xp.asarray, (contrasts[..., used], classes[:, used], fixed))
        table = Table(xp, clock, levels[xp.asarray(used[pooled])], *own)
        places = xp.stack([_inverse(xp, order(table)) for order in filters])
        places = places if xp is np else places.get()
        best = np.full((len(filters), len(some), len(stage.genes)), len(fixed), np.int32)  # of a gene's columns
        for of_genes, of_columns in zip(best.reshape(-1, best.shape[2]), np.vstack(places), strict=True):
            np.minimum.at(of_genes, problem.column_gene, (of_columns + 1) * ~fixed)
        ranks.append(_inverse(np, _rising(np, best * stage.genes.prices)))
    return np.concatenate(ranks, axis=1)


def alone(table: Table) -> Array:
    """(islands, columns), best first: the highest t statistic for each contrast in turn, such as each class.

    Among the first columns, each one's statistic falls with its correlation to the closest that is picked already.
    """
    xp, contrasts, has = table.xp, table.contrasts.astype(np.float32), (table.classes >= 0).astype(np.float32)[:, None]
    (n_islands, n_contrasts, n_rows), parts = contrasts.shape, []
    weights = xp.concatenate([has, contrasts], axis=1).reshape(-1, n_rows)
    for block in _blocks(table.levels.shape[1], table.clock):
        values = table.levels[:, block].astype(np.float32)
        products = (weights @ values).reshape(n_islands, 1 + n_contrasts, -1)
        parts.append(xp.concatenate([(has[:, 0] @ (values * values))[:, None], products], axis=1))
    moments, count = xp.concatenate(parts, axis=2).astype(np.float64), has.sum(axis=2).astype(np.float64)
    sums, own_sums = moments[:, 1], contrasts.sum(axis=2).astype(np.float64)
    spreads = xp.maximum(count * moments[:, 0] - sums * sums, 1)
    own_spreads = xp.maximum(count * (contrasts * contrasts).sum(axis=2) - own_sums * own_sums, 1)
    covariances = count[:, None] * moments[:, 2:] - own_sums[..., None] * sums[:, None]
    shared = covariances * covariances / (own_spreads[..., None] * spreads[:, None])
    merits = shared / xp.maximum(1 - shared, 1e-6) + 1e-18  # in proportion to the square of t
    turns = _inverse(xp, _rising(xp, 1 / merits)) * n_contrasts + xp.arange(n_contrasts)[:, None]
    order, each = _rising(xp, turns.min(axis=1)), xp.arange(n_islands)

    pool = each[:, None], order[:, :_POOL]
    merits, sums, spreads = merits.transpose(0, 2, 1)[pool], sums[pool], spreads[pool]
    values = table.levels.T[pool[1]] * has
    products, novelty = values @ values.transpose(0, 2, 1), xp.ones(sums.shape)
    places = xp.arange(sums.size).reshape(sums.shape) + _PICKED
    for turn in range(min(_PICKED, sums.shape[1])):
        pick = each, (merits[..., turn % n_contrasts] * novelty).argmax(axis=1)
        covariances = count * products[pick] - sums[pick][:, None] * sums
        shared = covariances * covariances / (spreads[pick][:, None] * spreads)
        novelty = xp.minimum(novelty, xp.maximum(1 - shared, 1e-6))
        places[pick], novelty[pick] = turn, -1
    order[:, :_POOL] = order[each[:, None], _rising(xp, places)]
    return order


def together(table: Table) -> Array:
    """(islands, columns), best first. Noise blurs who is a neighbour, so each round drops the worse half."""
    xp, count, each = table.xp, table.levels.shape[1], table.xp.arange(len(table.classes))[:, None]
    order, levels, n_given = xp.arange(count) + 0 * each, table.levels[None], int(table.given.sum())
    while True:
        weights = _relief(table, levels)
        lags = (weights.max(axis=1)[:, None] + 1 - weights) * ~table.given[order[:, :count]]  # so given ones stay
        order[:, :count] = order[each, _rising(xp, lags)]
        if (count := (count + n_given) // 2) < _FEWEST_COLUMNS + n_given:
            return order
        levels = xp.ascontiguousarray(table.levels.take(order[:, :count], axis=1).transpose(1, 0, 2))


def _relief(table: Table, levels: Array) -> Array:
    """From (islands or 1, rows, columns) to each column's weight, (islands, columns)."""
    xp, (hits, misses), weights = table.xp, _neighbours(table, levels), []
    for block in _blocks(levels.shape[2], table.clock):
        own = xp.ascontiguousarray(levels[..., block])
        flat, gaps = own.reshape(-1, own.shape[2]), xp.zeros((*table.classes.shape, own.shape[2]), np.int16)
        for hit, miss in zip(hits, misses, strict=True):
            gaps += abs(own - flat.take(miss, axis=0)) - abs(own - flat.take(hit, axis=0))
        weights.append(gaps.sum(axis=1, dtype=np.int32))
    return xp.concatenate(weights, axis=1)


def _neighbours(table: Table, levels: Array) -> tuple[Array, Array]:
    """Each row's nearest of its own class and of others, (turns, islands, rows). Where either lacks, both are equal."""
    xp, classes, (n_tables, n_rows, n_columns) = table.xp, table.classes, levels.shape
    rows, products = xp.arange(n_rows, dtype=np.int32), xp.zeros((n_tables, n_rows, n_rows), np.float32)
    for block in _blocks(n_columns, table.clock):
        values = levels[..., block].astype(np.float32)
        products += values @ values.transpose(0, 2, 1)
    halves = products[:, rows, rows] / 2
    products -= halves[:, None]
    products -= halves[..., None]
    # A distance's bits, ending in the neighbour's position. Flipped, they sort hits first and misses last.
    keys = products.view(np.int32) & (_FARTHEST - _POSITION) | rows
    keys[:, rows, rows] = _FARTHEST
    keys = keys | (classes[:, None] < 0) * np.int32(_FARTHEST)
    keys ^= (classes[..., None] == classes[:, None]) * np.int32(-1) ^ _FARTHEST
    keys.sort()
    hits, misses = (each[..., :_NEIGHBOURS].transpose(2, 0, 1) for each in (keys, keys[..., ::-1]))
    paired, first = (hits < -1) & (misses > 0) & (classes >= 0), n_rows * xp.arange(n_tables)[:, None]
    return first + (hits & _POSITION) * paired, first + (~misses & _POSITION) * paired


def _outcomes(stage: Stage, island: Bits, given: Array, clock: Clock) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
    """One island's part of a `Table`, for all the problem's rows."""
    problem, rows = stage.problem, np.flatnonzero(island)
    contrasts, own = stage.target[stage.rows[rows]].contrasts, problem.labels[rows]
    if not stage.target.has_classes:
        own = np.digitize(contrasts[:, 0], np.quantile(contrasts, np.arange(1, _BANDS) / _BANDS)).astype(np.int32)
    taken = _balanced_sample(rows, own, Key(stage.plan.seed, 0))
    levels, classes = np.zeros((contrasts.shape[1], len(island)), np.int8), np.full(len(island), -1, np.int32)
    levels[:, rows[taken]] = _levels(np, contrasts, taken, given[rows], clock).T
    classes[rows[taken]] = own[taken]
    n_contrasts = problem.n_classes if problem.n_classes > 2 else len(levels)  # the island may lack a class
    return np.resize(levels, (n_contrasts, len(island))), classes


def _balanced_sample(rows: NDArray[np.intp], classes: NDArray[np.integer], key: Key) -> NDArray[np.intp]:
    """Positions among `rows`. The classes take turns, so a rare one keeps all its rows."""
    if len(rows) <= _MOST_ROWS:
        return np.arange(len(rows))
    shuffled = np.lexsort((key.draws_at(Stream.GUIDE, np.zeros_like(rows), rows), classes))
    turn = np.arange(len(rows)) - np.searchsorted(classes[shuffled], classes[shuffled])
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:_MOST_ROWS]])


def _levels(xp: Any, matrix: Array, rows: Array, given: Array, clock: Clock) -> Array:
    """Of what a linear fit on `given` leaves of these rows. A remainder that is only rounding stays small."""
    basis, sizes, _ = np.linalg.svd(given[rows] - given[rows].mean(axis=0, dtype=np.float64), full_matrices=False)
    basis, levels = xp.asarray(basis[:, sizes > 1e-5 * sizes.max(initial=0)]), []
    for block in _blocks(max(matrix.shape[1], 1), clock, 1 + _CELLS_AT_ONCE // len(matrix)):
        values = xp.asarray(matrix[rows, block]).astype(np.float64)
        values -= values.mean(axis=0)
        variances = (values * values).mean(axis=0)
        if basis.size:
            values -= basis @ (basis.T @ values)
            variances = xp.maximum((values * values).mean(axis=0), 1e-6 * variances)
        values *= _LEVELS_PER_DEVIATION / xp.sqrt(xp.maximum(variances, 1e-36))
        levels.append(xp.rint(values.astype(np.float32).clip(-_MOST_LEVELS, _MOST_LEVELS)).astype(np.int8))
    return xp.concatenate(levels, axis=1)


def _rising(xp: Any, keys: Array) -> Array:
    """A stable argsort, as float32, of keys that are not negative. Sorting whole numbers is several times as quick."""
    bits = keys.astype(np.float32).view(np.int32).astype(np.int64)
    return xp.sort(bits << 32 | xp.arange(keys.shape[-1])) & 0xFFFFFFFF


def _inverse(xp: Any, orders: Array) -> Array:
    """From orders to ranks, along the last axis."""
    count, ranks = orders.shape[-1], xp.empty(orders.size, np.int32)
    ranks[orders.reshape(-1, count) + xp.arange(0, orders.size, count)[:, None]] = xp.arange(count, dtype=np.int32)
    return ranks.reshape(orders.shape)


def _blocks(n_columns: int, clock: Clock, width: int = _COLUMNS_AT_ONCE) -> Iterator[slice]:
    for start in range(0, n_columns, width):
        clock.poll()
        yield slice(start, start + width)

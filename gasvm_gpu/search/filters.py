"""Two filters, which order the genes without a fit: for the first masks to favour, and for the islands to validate.

One finds the columns that shift with the target. Relief (Kira and Rendell, 1992) finds those that matter only together:
it asks which columns part a row from its nearest rows of other classes more than from those of its own. Both work on
small whole numbers, so no thread count or BLAS changes a rank. `xp` is NumPy or CuPy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from gasvm_gpu.core.clock import Clock

Array = Any  # of `xp`

_POSITION, _FARTHEST = 1023, 2**31 - 1  # as bits of an int32
_NEIGHBOURS = 10
_PICKED, _POOL = 100, 500  # so many columns are picked one by one, from so many
_FEWEST_COLUMNS = 16  # Relief is repeated on the better half of the columns while this many would be left
_COLUMNS_AT_ONCE = 1024  # float32 holds a sum of this many products of levels exactly


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that any of some islands has."""

    xp: Any
    clock: Clock
    levels: Array  # (islands or 1, rows, columns), int8: standardised, rounded, and clipped so outliers weigh little
    contrasts: Array  # (islands, contrasts, rows): the target's levels, and 0 for a row that the island lacks
    classes: Array  # (islands, rows): -1 for such a row
    given: Array  # (columns,): whether it is in every subset

    @classmethod
    def stacked(cls, tables: Sequence["Table"]) -> "Table":
        """Of different searches. Those with fewer rows are padded with rows that they lack."""
        if len(tables) == 1:
            return tables[0]
        first, ends = tables[0], np.cumsum([len(table.classes) for table in tables]).tolist()
        xp, n_rows = first.xp, max(table.classes.shape[1] for table in tables)
        levels = xp.zeros((ends[-1], n_rows, len(first.given)), np.int8)
        contrasts = xp.zeros((ends[-1], first.contrasts.shape[1], n_rows), np.int8)
        classes = xp.full((ends[-1], n_rows), -1, np.int32)
        for table, end in zip(tables, ends, strict=True):
            own, rows = slice(end - len(table.classes), end), slice(table.classes.shape[1])
            levels[own, rows], classes[own, rows] = table.levels, table.classes
            contrasts[own, :, rows] = table.contrasts
        return cls(xp, first.clock, levels, contrasts, classes, first.given)


def alone(table: Table) -> Array:
    """(islands, columns), best first: the highest t statistic for each contrast in turn, such as each class.

    Among the first columns, each one's statistic falls with its correlation to the closest that is picked already.
    """
    xp, contrasts, has = table.xp, table.contrasts.astype(np.float32), (table.classes >= 0).astype(np.float32)[:, None]
    (n_islands, n_contrasts, n_rows), parts = contrasts.shape, []
    weights = xp.concatenate([has, contrasts], axis=1).reshape(len(table.levels), -1, n_rows)
    for block in blocks(len(table.given), table.clock):
        values = table.levels[..., block].astype(np.float32)
        squares = has.reshape(len(values), -1, n_rows) @ (values * values)
        products = squares.reshape(n_islands, 1, -1), (weights @ values).reshape(n_islands, 1 + n_contrasts, -1)
        parts.append(xp.concatenate(products, axis=1))
    moments, count = xp.concatenate(parts, axis=2).astype(np.float64), has.sum(axis=2).astype(np.float64)
    sums, own_sums = moments[:, 1], contrasts.sum(axis=2).astype(np.float64)
    spreads = xp.maximum(count * moments[:, 0] - sums * sums, 1)
    own_spreads = xp.maximum(count * (contrasts * contrasts).sum(axis=2) - own_sums * own_sums, 1)
    covariances = count[:, None] * moments[:, 2:] - own_sums[..., None] * sums[:, None]
    shared = covariances * covariances / (own_spreads[..., None] * spreads[:, None])
    merits = shared / xp.maximum(1 - shared, 1e-6) + 1e-18  # in proportion to the square of t
    order, each = rising(xp, 1 / merits), xp.arange(n_islands)
    if n_contrasts > 1:
        order = rising(xp, (inverse(xp, order) * n_contrasts + xp.arange(n_contrasts)[:, None]).min(axis=1))
    order = order.reshape(n_islands, -1)

    pool = each[:, None], order[:, :_POOL]
    merits, sums, spreads = merits.transpose(0, 2, 1)[pool], sums[pool], spreads[pool]
    values = table.levels[pool[0] % len(table.levels), :, pool[1]] * has
    novelty = xp.ones(sums.shape)
    places = xp.arange(sums.size).reshape(sums.shape) + _PICKED
    for turn in range(min(_PICKED, sums.shape[1])):
        pick = each, (merits[..., turn % n_contrasts] * novelty).argmax(axis=1)
        covariances = count * (values @ values[pick][..., None])[..., 0] - sums[pick][:, None] * sums
        shared = covariances * covariances / (spreads[pick][:, None] * spreads)
        novelty = xp.minimum(novelty, xp.maximum(1 - shared, 1e-6))
        places[pick], novelty[pick] = turn, -1
    order[:, :_POOL] = order[each[:, None], rising(xp, places)]
    return order


def together(table: Table) -> Array:
    """(islands, columns), best first. Noise blurs who is a neighbour, so each round drops the worse half."""
    xp, count, each = table.xp, len(table.given), table.xp.arange(len(table.classes))[:, None]
    order, levels, n_given = xp.arange(count) + 0 * each, table.levels, int(table.given.sum())
    by_column = xp.ascontiguousarray(levels.transpose(0, 2, 1))
    while True:
        weights = _relief(table, levels)
        lags = (weights.max(axis=1)[:, None] + 1 - weights) * ~table.given[order[:, :count]]  # so given ones stay
        order[:, :count] = order[each, rising(xp, lags)]
        if (count := (count + n_given) // 2) < _FEWEST_COLUMNS + n_given:
            return order
        levels = xp.ascontiguousarray(by_column[each % len(by_column), order[:, :count]].transpose(0, 2, 1))


def _relief(table: Table, levels: Array) -> Array:
    """From (islands or 1, rows, columns) to each column's weight, (islands, columns)."""
    xp, (hits, misses), weights = table.xp, _neighbours(table, levels), []
    for block in blocks(levels.shape[2], table.clock):
        own = xp.ascontiguousarray(levels[..., block])
        flat, gaps = own.reshape(-1, own.shape[2]), xp.zeros((*table.classes.shape, own.shape[2]), np.int16)
        for hit, miss in zip(hits, misses, strict=True):
            gaps += abs(flat.take(miss, axis=0) - own) - abs(flat.take(hit, axis=0) - own)
        weights.append(gaps.sum(axis=1, dtype=np.int32))
    return xp.concatenate(weights, axis=1)


def _neighbours(table: Table, levels: Array) -> tuple[Array, Array]:
    """Each row's nearest of its own class and of others, (turns, islands, rows). Where either lacks, both are equal."""
    xp, classes, (n_tables, n_rows, n_columns) = table.xp, table.classes, levels.shape
    rows = xp.arange(n_rows, dtype=np.int32)
    values = (levels[..., block].astype(np.float32) for block in blocks(n_columns, table.clock))
    products = reduce(iadd, (own @ own.transpose(0, 2, 1) for own in values))
    halves = products[:, rows, rows] / 2
    products -= halves[:, None]
    products -= halves[..., None]
    # A distance's bits, ending in the neighbour's position. Flipped, they sort hits first and misses last.
    keys = products.view(np.int32)  # in place from here on: new memory of this size costs more than the arithmetic
    keys &= _FARTHEST - _POSITION
    keys |= rows
    keys[:, rows, rows] = _FARTHEST
    keys = keys if n_tables == len(classes) else keys.repeat(len(classes), axis=0)
    keys |= (classes[:, None] < 0) * np.int32(_FARTHEST)
    keys ^= _FARTHEST
    keys ^= -(classes[..., None] == classes[:, None]).view(np.int8)
    keys.sort()
    hits, misses = (each[..., :_NEIGHBOURS].transpose(2, 0, 1) for each in (keys, keys[..., ::-1]))
    paired, first = (hits < -1) & (misses > 0) & (classes >= 0), n_rows * xp.arange(n_tables)[:, None]
    return first + (hits & _POSITION) * paired, first + (~misses & _POSITION) * paired


def rising(xp: Any, keys: Array) -> Array:
    """A stable argsort, as float32, of keys that are not negative. Sorting whole numbers is several times as quick."""
    bits = keys.astype(np.float32).view(np.int32).astype(np.int64)
    return xp.sort(bits << 32 | xp.arange(keys.shape[-1])) & 0xFFFFFFFF


def inverse(xp: Any, orders: Array) -> Array:
    """From orders to ranks, along the last axis."""
    count, ranks = orders.shape[-1], xp.empty(orders.size, np.int32)
    ranks[orders.reshape(-1, count) + xp.arange(0, orders.size, count)[:, None]] = xp.arange(count, dtype=np.int32)
    return ranks.reshape(orders.shape)


def blocks(n_columns: int, clock: Clock, width: int = _COLUMNS_AT_ONCE) -> Iterator[slice]:
    for start in range(0, n_columns, width):
        clock.poll()
        yield slice(start, start + width)

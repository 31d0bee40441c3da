"""From a search's stage and islands to the filters' orders of its genes, for many searches at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits
from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.search.curves import Ranks
from gasvm_gpu.search.filters import Array, Table, blocks, inverse, rising
from gasvm_gpu.search.stage import Stage

_MOST_ROWS = 1000
_BANDS = 3  # into which Relief cuts a target that has no classes
_LEVELS_PER_DEVIATION, _MOST_LEVELS = 16, 56
_CELLS_AT_ONCE = 1 << 18  # that are standardised
_ROOM_ON_HOST, _ROOM_ON_DEVICE = 1 << 18, 1 << 24  # for the distances of the islands that are ranked together
_CELLS_FOR_DEVICE = 1 << 21  # fewer take less time on the host than loading CuPy's kernels and launching them would


def library_for(n_cells: int, xp: Any) -> Any:
    return xp if n_cells >= _CELLS_FOR_DEVICE else np


@dataclass(frozen=True, eq=False)
class Ranking:
    """A search's request for ranks, (filters, islands, genes), for their price.

    The `given` genes come first, and the others are ranked by what a linear fit on those leaves of them and the target.
    """

    stage: Stage
    filters: tuple[Callable[[Table], Array], ...]
    islands: Bits  # each one's rows; no other's label affects its order
    given: Bits

    @cached_property
    def kind(self) -> Any:
        """Those of one kind have `Table`s that can be stacked."""
        problem = self.stage.problem
        return self.filters, self.stage.target.task, problem.n_classes, self.given[problem.column_gene].tobytes()

    def tables(self, clock: Clock, xp: Any) -> Iterator[Table]:
        """Islands share one only if the rows are few. None may have more rows than a neighbour's key can number."""
        matrix, islands, pooled = self.stage.problem.matrix, self.islands, np.asarray(self.islands.any(axis=0))
        fixed = self.given[self.stage.problem.column_gene]
        known = matrix[:, fixed]
        # A device rounds its sums in another way, so the batch has no say in where these are taken.
        levels = xp.asarray(_levels(library_for(matrix.size, xp), matrix, pooled, known, clock))
        if fixed.any():
            levels[:, xp.asarray(np.flatnonzero(fixed))] = xp.asarray(_levels(np, known, pooled, known[:, :0], clock))
        for some in np.array_split(islands, min(len(islands), 1 + len(islands) * len(pooled) ** 2 // _ROOM_ON_HOST)):
            outcomes = (_outcomes(self.stage, own, known, clock) for own in some)
            contrasts, classes = map(np.array, zip(*outcomes, strict=True))
            used = np.asarray((classes >= 0).any(axis=0))
            own = map(xp.asarray, (contrasts[..., used], classes[:, used], fixed))
            yield Table(xp, clock, levels[xp.asarray(used[pooled])][None], *own)

    def of_genes(self, places: NDArray[np.int32]) -> Ranks:
        """From the columns' places, by each gene's best."""
        genes, column_gene = self.stage.genes, self.stage.problem.column_gene
        best = np.full((*places.shape[:2], len(genes)), len(column_gene), np.int32)
        for of_genes, of_columns in zip(best.reshape(-1, len(genes)), np.concatenate(places), strict=True):
            np.minimum.at(of_genes, column_gene, of_columns + 1)
        return inverse(np, rising(np, best * ~self.given * genes.prices))


def rank_genes(requests: Sequence[Ranking], clock: Clock, xp: Any = np) -> list[Ranks]:
    xp, places = library_for(sum(each.stage.problem.matrix.size for each in requests), xp), defaultdict(list)
    for owners, tables in _stacks(requests, clock, xp):
        stacked = Table.stacked(tables)
        found = xp.stack([inverse(xp, order(stacked)) for order in owners[0].filters])
        ends = np.cumsum([len(table.classes) for table in tables])
        for request, own in zip(owners, np.split(found if xp is np else found.get(), ends[:-1], axis=1), strict=True):
            places[request].append(own)
    return [request.of_genes(np.concatenate(places[request], axis=1)) for request in requests]


def _stacks(requests: Sequence[Ranking], clock: Clock, xp: Any) -> Iterator[tuple[list[Ranking], list[Table]]]:
    """Runs of like tables that have room together, with the request of each."""
    owners, tables, room, taken = list[Ranking](), list[Table](), _ROOM_ON_HOST if xp is np else _ROOM_ON_DEVICE, 0
    for request in requests:
        for table in request.tables(clock, xp):
            taken += (size := table.classes.size * sum(table.levels.shape[1:]))
            if owners and (taken > room or request.kind != owners[0].kind):
                yield owners, tables
                owners, tables, taken = [], [], size
            owners.append(request)
            tables.append(table)
    yield owners, tables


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
    for block in blocks(max(matrix.shape[1], 1), clock, 1 + _CELLS_AT_ONCE // len(matrix)):
        values = xp.asarray(matrix[rows, block]).astype(np.float64)
        values -= values.mean(axis=0)
        variances = (values * values).mean(axis=0)
        if basis.size:
            values -= basis @ (basis.T @ values)
            variances = xp.maximum((values * values).mean(axis=0), 1e-6 * variances)
        values *= _LEVELS_PER_DEVIATION / xp.sqrt(xp.maximum(variances, 1e-36))
        levels.append(xp.rint(values.astype(np.float32).clip(-_MOST_LEVELS, _MOST_LEVELS)).astype(np.int8))
    return xp.concatenate(levels, axis=1)

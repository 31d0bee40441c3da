"""The best subset at each size, or at each cost.

A population that has settled never visits small subsets, so they are looked for after the search: by walks that drop
or add a gene at a time, and then by trying each point's neighbours. All are scored on the last generation's folds.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Genes
from gasvm_gpu.core.problem import Folds, Problem
from gasvm_gpu.engines.evaluator import Evaluator
from gasvm_gpu.search.strategy import Point, assessed

Mask = NDArray[np.bool_]  # (genes,)

_EVERY_SIZE_UP_TO = 20
_SIZES = (*range(1, _EVERY_SIZE_UP_TO + 1), 25, 30, 40, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
_LARGEST_FOR_ALL = 12  # the front goes at least this far, or half as far again as the winner
_FORWARD_SIZES = 6  # beyond this, dropping from the winner does better than adding to nothing
_SHARE, _FEWEST, _MOST = 0.2, 16, 1000  # of the search's chromosomes
_WALKS_SHARE = 0.6  # of the budget; the neighbours get what the walks leave
_SMOOTH_C, _SMOOTH_GAMMA = 4.0, 0.5  # where the walk from nothing starts; gamma is over the summed variance
_TUNING = ((1.0, 4.0), (1.0, 0.25), (4.0, 1.0), (0.25, 1.0), (0.125, 4.0), (8.0, 0.25))  # factors for C and gamma
_TRIFLE = 1e-3  # added to a change of score, so that cost decides among steps that change nothing


def front_budget(n_searched: int) -> int:
    """The chromosomes that the front may score after a search of so many. A tiny search still gets a few sizes."""
    return min(max(int(_SHARE * n_searched), min(n_searched, _FEWEST)), _MOST)


class Front:
    """`points` can be read at any time, so an `explore` that is cut short leaves a shorter front."""

    def __init__(self, evaluator: Evaluator, winner: Point, by_cost: bool) -> None:
        self._evaluator, self._genes = evaluator, evaluator.plan.layout.genes
        self._winner, self._by_cost = winner, by_cost
        self._scored: dict[tuple[bytes, str], Point] = {}
        self._folds: Folds
        self._left: int

    def points(self) -> tuple[list[Point], Point]:
        """The smallest or cheapest first, and the winner, which is among them whatever its neighbours score."""
        winner = self._scored.get(self._winner.key, self._winner)
        best = {self._level(winner): winner}
        for point in sorted(self._scored.values(), key=lambda point: -point.score):
            best.setdefault(self._level(point), point)
        points: list[Point] = []
        record = -np.inf
        for _, point in sorted(best.items()):
            if not self._by_cost or point.score > record or point is winner:  # a higher cost must buy something
                points.append(point)
                record = max(record, point.score)
        return points, winner

    def explore(self, folds: Folds, budget: int) -> None:
        """Score at most `budget` chromosomes."""
        self._folds, self._left = folds, budget
        genes, winner, size = self._genes, self._winner, self._size(self._winner.mask)
        largest = min(max(_LARGEST_FOR_ALL, size * 3 // 2), genes.max_size)
        sizes = [target for target in _SIZES if target <= largest]
        down = [target for target in sizes if target < size][: budget // 2][::-1]
        up = [target for target in sizes if target > size]
        forward = sizes[: _LARGEST_FOR_ALL if self._by_cost else min(_FORWARD_SIZES, len(down))]
        width = max(1, int(_WALKS_SHARE * budget) // max(1, len(down) + len(up) + len(forward)))

        worth = _relevance(self._evaluator.problem, genes) / genes.costs
        wanted = np.argsort(-worth, kind="stable")
        wanted = wanted if self._by_cost else wanted[np.argsort(~winner.mask[wanted], kind="stable")]
        start = self._point(genes.required, _SMOOTH_C, _SMOOTH_GAMMA) if genes.required.any() else None
        self._assess([winner, *([start] if start and down else [])])
        self._walk(self.points()[1], down, wanted[::-1], width, adding=False)
        self._walk(self.points()[1], up, wanted, width, adding=True)
        self._walk(start, forward, wanted, width, adding=True)
        rounds = (False, True, False, True, False)
        for done, swapping in enumerate(rounds):
            points, kept = self.points()
            use = np.sum([point.mask for point in points], axis=0)
            pool = wanted[np.argsort(-use[wanted], kind="stable")]
            lines = [
                self._swapped(point, pool, min(largest, _EVERY_SIZE_UP_TO)) if swapping else self._tuned(point)
                for point in points
                if swapping or point is not kept
            ]
            in_turn = filter(None, chain.from_iterable(zip_longest(*lines)))
            self._assess(islice(self._fresh(in_turn), self._left // (len(rounds) - done)))

    def _walk(
        self, point: Point | None, targets: Sequence[int], order: NDArray[np.intp], width: int, adding: bool
    ) -> None:
        """Go to each size in turn by the best of `width` steps. None starts from no gene at all.

        Genes are tried in `order`, but one that did well in a step is tried first in the next.
        """
        genes, promise = self._genes, np.zeros(len(self._genes))
        for target in targets:
            mask = point.mask if point else genes.required
            distance = (target - self._size(mask)) * (1 if adding else -1)
            if distance <= 0:  # a group has carried the walk past it
                continue
            movable = ~mask & (genes.sizes <= genes.max_size - self._size(mask)) if adding else mask & ~genes.required
            queue = order[movable[order]]
            queue = queue[np.argsort(-promise[queue], kind="stable")]
            n_at_once = int(np.searchsorted(np.cumsum(genes.sizes[queue]), distance))
            base = _flipped(mask, queue[:n_at_once])
            choices = queue[n_at_once:][: 1 if n_at_once else width]  # after a leap, one gene makes no odds
            masks = {gene: step for gene in choices.tolist() if self._allowed(step := _flipped(base, gene))}
            steps = [self._with_mask(point, step) for step in masks.values()]
            self._assess(steps)
            found = {gene: self._scored.get(step.key) for gene, step in zip(masks, steps, strict=True)}
            if not (scored := {gene: step for gene, step in found.items() if step}):
                return
            scores, moved = np.array([step.score for step in scored.values()]), list(scored)
            promise[moved] = scores - np.median(scores)
            before = point.score if point and np.isfinite(point.score) else scores.min()
            rate = (np.maximum(scores - before if adding else before - scores, 0) + _TRIFLE) / genes.costs[moved]
            point = scored[moved[np.lexsort((-scores, -rate if adding else rate))[0]]]

    def _tuned(self, point: Point) -> Iterator[Point]:
        reach = point.gamma * self._spread(point.mask)
        for C_factor, gamma_factor in _TUNING:
            yield self._point(point.mask, point.C * C_factor, reach * gamma_factor)

    def _swapped(self, point: Point, pool: NDArray[np.intp], largest: int) -> Iterator[Point]:
        """With a gene of the pool added or put in another's place, and with one dropped."""
        if self._size(point.mask) > largest:
            return
        leaving = pool[(point.mask & ~self._genes.required)[pool]][::-1].tolist()
        entering = pool[~point.mask[pool]][:_MOST].tolist()
        added, dropped = ([[gene] for gene in genes] for genes in (entering, leaving))
        swaps = ([one, other] for one in entering for other in leaving)
        for change in filter(None, chain.from_iterable(zip_longest(added, dropped, swaps))):
            if self._allowed(mask := _flipped(point.mask, change)) and self._size(mask) <= largest:
                yield self._with_mask(point, mask)

    def _with_mask(self, point: Point | None, mask: Mask) -> Point:
        """Gamma follows the columns' spread, so that the kernel reaches as far as before."""
        if point is None:
            return self._point(mask, _SMOOTH_C, _SMOOTH_GAMMA)
        return self._point(mask, point.C, point.gamma * self._spread(point.mask))

    def _point(self, mask: Mask, C: float, reach: float) -> Point:
        """Unscored, and within the search's ranges. `reach` is gamma times the summed variance."""
        layout, spread = self._evaluator.plan.layout, self._spread(mask)
        unit = spread if layout.relative_gamma else 1.0
        gamma = layout.gamma.clip(reach / spread * unit) / unit
        return Point(layout.C.clip(C), gamma, mask, epsilon=self._winner.epsilon)

    def _fresh(self, points: Iterable[Point]) -> Iterator[Point]:
        seen = set(self._scored)
        for point in points:
            if (key := point.key) not in seen:
                seen.add(key)
                yield point

    def _assess(self, points: Iterable[Point]) -> None:
        if batch := list(islice(self._fresh(points), self._left)):
            self._scored.update((point.key, point) for point in assessed(self._evaluator, batch, self._folds))
            self._left -= len(batch)

    def _allowed(self, mask: Mask) -> bool:
        return 0 < self._size(mask) <= self._genes.max_size

    def _size(self, mask: Mask) -> int:
        return int(self._genes.sizes[mask].sum())

    def _spread(self, mask: Mask) -> float:
        return float(self._genes.variances[mask].sum())

    def _level(self, point: Point) -> float:
        return cost_of(self._genes, point.mask) if self._by_cost else self._size(point.mask)


def cost_of(genes: Genes, mask: Mask) -> float:
    """Rounded, so that sums which are equal but for floating point are one cost."""
    return float(f"{genes.costs[mask].sum():.12g}")


def _relevance(problem: Problem, genes: Genes) -> NDArray[np.float64]:
    """The largest F statistic among each gene's columns. It only orders what is tried."""
    from sklearn.feature_selection import f_classif, f_regression  # slow to import, and most searches do without

    with warnings.catch_warnings(action="ignore"):  # a column may be constant within the classes, or in a sample
        statistic = f_classif if problem.targets is None else f_regression
        by_column = np.nan_to_num(statistic(problem.matrix, problem.truth)[0], posinf=1e30)
    relevance = np.zeros(len(genes))
    np.maximum.at(relevance, problem.column_gene, by_column)
    return relevance


def _flipped(mask: Mask, genes: int | list[int] | NDArray[np.intp]) -> Mask:
    changed = mask.copy()
    changed[genes] ^= True
    return changed

"""The validated score against subset size, for an order of the genes on each island."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Genes, sum_selected
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.driver.steps import Batch, Steps
from gasvm_gpu.engines.protocols import Job
from gasvm_gpu.search.islands import Islands
from gasvm_gpu.search.planning import NARROW
from gasvm_gpu.search.pooling import side_by_side
from gasvm_gpu.search.stage import USUAL, Stage

Ranks = NDArray[np.int32]  # (islands, genes): 0 for the gene that an island would take first
Sizes = NDArray[np.int64]  # rising, in features

_ALL = 1 << 62
# Orders are compared at a few sizes, and the best is measured at all that a front offers.
_FEW_SIZES = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 50, 100, 200, 500, 2000, _ALL)
_FRONT_SIZES = (*range(1, 21), 25, 30, 40, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, _ALL)


@dataclass(frozen=True, eq=False)
class Order:
    stage: Stage
    ranks: Ranks
    sizes: Sizes  # at which it is validated

    @staticmethod
    def of(stage: Stage, ranks: Ranks, up_to_all: bool = False) -> "Order":
        """Orders differ little at large sizes, where fits cost most, and not at all with every gene."""
        genes = stage.genes
        most = _ALL if up_to_all else min(NARROW, genes.sizes.sum() - 1)
        sizes = [size for size in _FEW_SIZES if min(size, genes.max_size) <= most]
        return Order(stage, ranks, possible_sizes(genes, sizes or [1]))


@dataclass(frozen=True, eq=False)
class Curve(Order):
    prices: Floats  # (sizes,): of the islands' subsets, on average
    scores: Floats  # (islands, sizes, USUAL), as `Islands.scores` gives them


def validate(islands: Islands, orders: Sequence[Order]) -> Steps[list[Curve]]:
    """Fit the first genes of each island's order on its rows, and score them on its fold. All go in one batch."""
    masks = [[leading(order.stage.genes, ranks, order.sizes) for ranks in order.ranks] for order in orders]
    jobs = [
        Job(order.stage.problem, order.stage.candidates(own, USUAL), task)
        for order, subsets in zip(orders, masks, strict=True)
        for own, task in zip(subsets, order.stage.tasks(len(order.sizes) * len(USUAL), islands.splits), strict=True)
    ]
    answers, curves = (yield Batch(jobs)), []
    for number, (order, subsets) in enumerate(zip(orders, masks, strict=True)):
        own = side_by_side(answers[number * len(islands) : (number + 1) * len(islands)])
        scores = islands.scores(order.stage, own).reshape(len(islands), -1, len(USUAL))
        prices = np.mean([sum_selected(order.stage.genes.prices, each) for each in subsets], axis=0)
        curves.append(Curve(order.stage, order.ranks, order.sizes, prices, scores))
    return curves


def extended(islands: Islands, curve: Curve) -> Steps[Curve]:
    """To every size of the front."""
    if not len(missing := np.setdiff1d(front_sizes(curve.stage.genes), curve.sizes)):
        return curve
    (more,) = yield from validate(islands, [Order(curve.stage, curve.ranks, missing)])
    sizes, prices = np.r_[curve.sizes, more.sizes], np.r_[curve.prices, more.prices]
    rising, scores = sizes.argsort(), np.hstack([curve.scores, more.scores])
    return replace(curve, sizes=sizes[rising], prices=prices[rising], scores=scores[:, rising])


def possible_sizes(genes: Genes, sizes: Sequence[int]) -> Sizes:
    return np.unique(np.clip(sizes, max(genes.sizes[genes.required].sum(), genes.sizes.min()), genes.max_size))


def front_sizes(genes: Genes) -> Sizes:
    width = int(np.quantile(genes.sizes, 0.75, method="higher"))  # of a band: the usual sizes skip most counts
    return possible_sizes(genes, [*_FRONT_SIZES, *range(width, 11 * width, width)])


def leading(genes: Genes, ranks: NDArray[np.integer], sizes: Sizes) -> Bits:
    """(sizes, genes): the required genes, then the others in order, passing over a group that does not fit."""
    order, masks = np.lexsort((ranks, ~genes.required)), np.zeros((len(sizes), len(genes)), np.bool_)
    filled = np.cumsum(genes.sizes[order])
    for mask, size, count in zip(masks, sizes, np.searchsorted(filled, sizes, side="right"), strict=True):
        mask[order[:count]], room = True, size - (filled[count - 1] if count else 0)
        for gene in order[count:] if room else ():
            if genes.sizes[gene] <= room:
                mask[gene], room = True, room - genes.sizes[gene]
    return masks


def consensus(ranks: Ranks) -> NDArray[np.intp]:
    """Each gene's rank by its summed log rank, in which being first on one island outweighs being last on one."""
    return np.argsort(np.argsort(np.log(ranks + 2.0).sum(axis=0), kind="stable"))

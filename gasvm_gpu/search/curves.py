"""The validated score against subset size, for an order of the genes on each island, and the rule that chooses a point.

1. A point's merit is its mean score on the held-out folds, less the price of its size.
2. On a narrow table that price is the fitness's. On a wide one it is the same for each doubling.
3. The defaults are the first curve, the first hyperparameters and, on a wide table, 100 features, or all of a spectrum.
4. Leaving a default costs half a standard error, and for the size most of a row for each doubling or halving.
5. The highest merit wins.
6. The score that is reported is this whole rule's, with each fold in turn left out of the choice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Genes, sum_selected
from gasvm_gpu.core.problem import Floats, Scores
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Batch, Steps
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.search.planning import MANY_DECISIONS, NARROW
from gasvm_gpu.search.stage import Hyperparameters, Islands, Stage

Ranks = NDArray[np.int32]  # (islands, genes): 0 for the gene that an island would take first
Sizes = NDArray[np.int64]  # rising, in features

_ALL = 1 << 62
# Orders are compared at a few sizes, and the best is measured at all that a front offers.
_FEW_SIZES = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 50, 100, 200, 500, 2000, _ALL)
_FRONT_SIZES = (*range(1, 21), 25, 30, 40, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, _ALL)
_PRICE_OF_DOUBLING = 0.004
_CAUTION, _GAIN = 0.5, 0.25  # in standard errors
_WILD = 2.0  # this far below the chosen score, or this many times its size; no rate can be
_ROWS_PER_DOUBLING = 0.7  # few rows favour some small subset by luck, and it does worse on new ones


@dataclass(frozen=True, eq=False)
class Order:
    stage: Stage
    ranks: Ranks
    sizes: Sizes  # it is validated at each,
    choices: Sequence[Hyperparameters]  # with each of these
    weights: Floats | None = None  # (islands, genes)
    finders: NDArray[np.intp] | slice = field(default_factory=lambda: slice(None))  # islands whose folds had no part
    tol: float = Task.tol

    @staticmethod
    def of(stage: Stage, ranks: Ranks, up_to_all: bool = False) -> "Order":
        """Orders differ little at large sizes, where fits cost most, and not at all with every gene."""
        genes = stage.genes
        most = _ALL if up_to_all else min(NARROW, genes.sizes.sum() - 1)
        sizes = [size for size in _FEW_SIZES if min(size, genes.max_size) <= most]
        return Order(stage, ranks, possible_sizes(genes, sizes or [1]), stage.usual)

    def jobs(self, islands: Islands) -> tuple[list[Job], Floats]:
        """One for each island, and the mean price of their subsets of each size."""
        stage, count = self.stage, len(self.sizes) * len(self.choices)
        masks, tasks = leading(stage.genes, self.ranks, self.sizes), stage.validating(count, islands.splits, self.tol)
        prices = sum_selected(stage.genes.prices, all_masks := masks.reshape(-1, len(stage.genes)))
        if self.weights is None:
            joined = stage.candidates(all_masks, self.choices)
            parts = [(stage.problem, joined[start : start + count]) for start in range(0, len(joined), count)]
        else:
            views = zip(map(stage.weighted, self.weights, masks.max(axis=1)), masks, strict=True)
            parts = [(view.problem, view.candidates(own, self.choices)) for view, own in views]
        jobs = [Job(*part, task) for part, task in zip(parts, tasks, strict=True)]
        return jobs, prices.reshape(len(islands), -1).mean(axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve(Order):
    prices: Floats  # (sizes,): of the islands' subsets, on average
    scores: Floats  # (islands, sizes, choices), as `Islands.scores` gives them
    steering: Floats  # likewise

    @property
    def order(self) -> Order:
        return Order(*(getattr(self, each.name) for each in fields(Order)))


def validate(islands: Islands, orders: Sequence[Order]) -> Steps[list[Curve]]:
    """Fit the first genes of each island's order on its rows, and score them on its fold."""
    if len(orders) > 1 and islands.folds.n_slots * orders[0].stage.problem.n_pairs > MANY_DECISIONS:
        return (yield from validate(islands, orders[:1])) + (yield from validate(islands, orders[1:]))
    asked = [order.jobs(islands) for order in orders]
    answers, curves = iter((yield Batch([job for jobs, _ in asked for job in jobs])) if orders else ()), []
    for order, (_, prices) in zip(orders, asked, strict=True):
        both = islands.scores(order.stage, Scores.joined(islice(answers, len(islands)), by_split=True))
        scores, steering = (each.reshape(len(islands), len(order.sizes), -1) for each in both)
        curves.append(Curve(**vars(order), prices=prices, scores=scores, steering=steering))
    return curves


def extended(islands: Islands, curve: Curve, kept: list[int]) -> Steps[Curve]:
    """To every size of the front, with the `kept` of its choices."""
    if not len(missing := np.setdiff1d(front_sizes(curve.stage.genes), curve.sizes, assume_unique=True)):
        return curve
    order = replace(curve.order, choices=[curve.choices[choice] for choice in kept])
    (more,) = yield from validate(islands, [replace(order, sizes=missing)])
    rising = np.append(curve.sizes, missing).argsort()
    arrays: Any = {name: np.append(getattr(curve, name), getattr(more, name))[rising] for name in ("sizes", "prices")}
    for name in ("scores", "steering"):
        arrays[name] = np.hstack([getattr(curve, name)[..., kept], getattr(more, name)])[:, rising]
    return replace(more, **arrays)


def possible_sizes(genes: Genes, sizes: Sequence[int]) -> Sizes:
    least = int(max(genes.sizes[genes.required].sum(), genes.sizes.min()))
    return np.array(sorted({min(max(size, least), genes.max_size) for size in sizes}), np.int64)


def front_sizes(genes: Genes) -> Sizes:
    width = int(np.sort(genes.sizes)[len(genes) * 3 // 4])  # of a band: the usual sizes skip most counts
    return possible_sizes(genes, [*_FRONT_SIZES, *range(width, 11 * width, width)])


def leading(genes: Genes, ranks: NDArray[np.integer], sizes: Sizes) -> Bits:
    """(..., sizes, genes): the required genes, then the others in order, passing over a group that does not fit."""
    all_ranks, optional = ranks.reshape(-1, len(genes)), genes.sizes * ~genes.required
    places = all_ranks + np.arange(0, ranks.size, len(genes))[:, None]
    in_order, rooms = np.empty(ranks.size, np.int32), (sizes - genes.sizes[genes.required].sum()).astype(np.int32)
    in_order[places] = optional
    filled = in_order.reshape(places.shape).cumsum(axis=1, dtype=np.int32).take(places)  # once the gene is in
    masks = (filled[:, None] <= rooms[:, None]) | genes.required
    for island, size in np.ndindex(masks.shape[:2]) if optional.max() > 1 else ():
        mask, room = masks[island, size], rooms[size] - optional[masks[island, size]].sum()
        for gene in all_ranks[island].argsort() if room else ():
            if not mask[gene] and optional[gene] <= room:
                mask[gene], room = True, room - optional[gene]
    return masks.reshape(*ranks.shape[:-1], len(sizes), len(genes))


def consensus(ranks: Ranks) -> NDArray[np.intp]:
    """Each gene's rank by its summed log rank, in which being first on one island outweighs being last on one."""
    return np.argsort(np.argsort(np.log(ranks + 2.0).sum(axis=0), kind="stable"))


class Choice(NamedTuple):
    curve: int
    size: int  # the positions of each
    hyperparameters: int
    merit: float


@dataclass(frozen=True, eq=False)
class Rule:
    islands: Islands
    by_doubling: bool  # on a wide table, a price for each feature would forbid the hundreds that may be needed

    @classmethod
    def of(cls, settings: Settings, stage: Stage, islands: Islands) -> Self:
        unpriced = settings.feature_weight == "auto" and settings.feature_costs is None
        return cls(islands, unpriced and stage.genes.sizes.sum() > NARROW and not stage.plan.objective.reciprocal)

    def choose(self, curves: Sequence[Curve]) -> Choice:
        error, choices = self.error(curves), []
        for number, curve in enumerate(curves):
            merits = self.merits(curve, error, is_default=number == 0)
            size, hyperparameters = np.unravel_index(merits.argmax(), merits.shape)
            choices.append(Choice(number, int(size), int(hyperparameters), float(merits.max())))
        return max(choices, key=lambda choice: choice.merit)

    def merits(self, curve: Curve, error: float, is_default: bool = True) -> Floats:
        """(sizes, hyperparameters)"""
        scores, objective = curve.steering.mean(axis=0), curve.stage.plan.objective
        scores = scores - _CAUTION * error * ((np.arange(scores.shape[1]) > 0) * 1 + (not is_default))
        if not self.by_doubling:
            return objective.fitness(scores, curve.prices[:, None])
        usual = curve.stage.genes.max_size if curve.stage.is_spectrum else NARROW
        doublings = np.log2(curve.sizes / usual)[:, None]
        scores = scores - _ROWS_PER_DOUBLING / self.islands.n_evidence * np.abs(doublings)
        return objective.accuracy_weight * scores - _PRICE_OF_DOUBLING * doublings

    def error(self, curves: Sequence[Curve]) -> float:
        """The standard error at the highest point."""
        scores = np.hstack([curve.steering.reshape(len(curve.steering), -1) for curve in curves])
        return float(self.islands.error(scores[:, scores.mean(axis=0).argmax()], curves[0].stage.is_rate))

    def has_stalled(self, curves: Sequence[Curve]) -> bool:
        """Whether the last curve, of the latest vote, brought no gain."""
        return self.choose(curves).merit <= self.choose(curves[:-1]).merit + _GAIN * self.error(curves)

    def selection_bias(self, curves: Sequence[Curve]) -> float:
        """By how much the choice scores better than one that is made without the fold that then scores it."""

        def scores_at(choice: Choice) -> Floats:
            return curves[choice.curve].scores[:, choice.size, choice.hyperparameters]

        def tamed(curve: Curve) -> Floats:
            # One fold's wild errors scatter the other folds' shares of a pooled R², so that some would seem to win.
            means = curve.steering.mean(axis=0)
            return np.where(means < chosen - _WILD * max(1.0, abs(chosen)), means, curve.steering)

        if len(self.islands) == 1:
            return 0.0
        chosen = scores_at(self.choose(curves)).mean()
        curves = [replace(curve, steering=tamed(curve)) for curve in curves]
        unseen = [
            scores_at(self.choose([replace(curve, steering=curve.steering[others]) for curve in curves]))[island]
            for island, others in enumerate(self.islands.apart)
        ]
        return float(max(0.0, chosen - np.mean(unseen)))

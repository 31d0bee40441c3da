"""The genetic algorithm: one population, scored on all the searched rows."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Genes, Layout, Population
from gasvm_gpu.core.operators import initialise, ranking
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Folds
from gasvm_gpu.engines.breeder import Snapshot
from gasvm_gpu.engines.evaluator import Evaluator, OutOfTime
from gasvm_gpu.engines.protocols import Plan, Request
from gasvm_gpu.errors import Setting
from gasvm_gpu.search.front import Front, front_budget
from gasvm_gpu.search.guidance import gene_places, guided_density
from gasvm_gpu.search.strategy import (
    GRACE_SECONDS,
    Generation,
    History,
    Outcome,
    Point,
    Search,
    State,
    assessed,
    fittest,
)

_GUIDANCE_SHARE = 0.5  # of max_time, at most
# On new rows, a gene that the voters are split over helps more often than it harms. Where costs are to be saved, it
# needs a majority all the same.
_QUORUM, _PRICED_QUORUM = 0.35, 0.5
_TOLERATED_ERRORS = 2  # standard errors by which the consensus may trail the fittest
_FIRST_FEW = 4
_TIME_MARGIN = 4  # a few chromosomes say little about the length of the slowest
_RIVALS, _ADDED_GENES = 6, 4
_UNTUNED = "not tuned at all, and has no score"


class GeneticStrategy:
    time_share = 1.0

    def __init__(self, search: Search, state: State | None) -> None:
        evaluator = self.evaluator = search.evaluator
        plan = _guided(search) if search.settings.initial_density == "auto" and not state else evaluator.plan
        with evaluator.meter.paused():
            self._breeder = evaluator.breeder(plan)
        self._search, self._layout = search, plan.layout
        self._champion: Population  # (1, words): the fittest chromosome of all generations
        self._early_best: Point | None = None
        self._front: Front | None = None
        if state:
            self._breeder.restore(Snapshot(state["population"], state["fitness"]))
            self._champion = state["champion"]
        elif search.settings.max_time is not None:
            self._early_best = _best_of_first_few(evaluator, plan, search.schedule.first)

    def ask(self, history: History) -> Sequence[Request]:
        return [Request(self._breeder.generation(len(history)), self._search.schedule.folds(len(history)))]

    def tell(self, history: History, answers: Sequence[Any]) -> Generation:
        summary = self._breeder.take(answers[0])
        if not history or summary.best_fitness > fittest(history).best_fitness:
            self._champion = summary.best
        return Generation.of(len(history) + 1, summary, self._layout)

    def state(self) -> State:
        return {"champion": self._champion, **vars(self._breeder.snapshot())}

    def conclude(self, history: History) -> None:
        pass  # `winner` scores at most two chromosomes

    def winner(self, history: History) -> Point:
        search = self._search
        if not history:
            outcome = "the best of the chromosomes scored by then" if self._early_best else _UNTUNED
            ending = f" ran out within the first generation, so the model is {outcome}; allow more time"
            search.notices.add(Setting("max_time"), ending)
            return self._early_best or _untuned(self._layout)
        row, best = fittest(history), self._champion  # with fixed folds all generations compare
        if search.schedule.resampled:
            last = self._breeder.snapshot()
            with suppress(OutOfTime), search.evaluator.meter.allowing(grace=GRACE_SECONDS):
                return consensus_or_fittest(search.evaluator, search.schedule.folds(len(history) - 1), last)
            row, best = history[-1], last.population[[last.fitness.argmax()]]
        return replace(_decoded(self._layout, best), score=row.best_score, fitness=row.best_fitness)

    def finalists(self, winner: Point) -> Bits:
        """The winner, its fittest rivals, and the winner with more genes: more rows can make use of weaker columns."""
        last, genes = self._breeder.snapshot(), self._layout.genes
        population = self._layout.masks(last.population[ranking(last.fitness)])
        wanted = np.argsort(-population.mean(axis=0), kind="stable")
        added = np.arange(len(genes)) == wanted[~winner.mask[wanted]][:_ADDED_GENES, None]
        larger = winner.mask | np.concatenate([added, np.logical_or.accumulate(added)])
        rivals = _distinct(population)[:_RIVALS]
        return _distinct(np.concatenate([winner.mask[None], rivals, larger[larger @ genes.sizes <= genes.max_size]]))

    def explore(self, history: History, winner: Point) -> None:
        budget = front_budget(self._search.evaluator.plan.breeding.population_size * len(history))
        self._front_of(winner).explore(self._search.schedule.folds(len(history) - 1), budget)

    def outcome(self, winner: Point) -> Outcome:
        return Outcome(*self._front_of(winner).points())

    def _front_of(self, winner: Point) -> Front:
        by_cost = self._search.settings.feature_costs is not None
        self._front = self._front or Front(self._search.evaluator, winner, by_cost)
        return self._front


def consensus_or_fittest(evaluator: Evaluator, folds: Folds, last: Snapshot) -> Point:
    """With new folds each generation the fittest is partly the luckiest, so the better half's consensus wins.

    A population that has not settled, or has settled in two places, may have a consensus that trails by more than
    luck explains. Then the fittest wins after all.
    """
    plan, voters = evaluator.plan, ranking(last.fitness)[: (len(last.fitness) + 1) // 2]
    both = np.concatenate([consensus(plan.layout, last.population[voters]), last.population[voters[:1]]])
    agreed, best = assessed(evaluator, plan.layout.decode(both), folds)
    error = math.sqrt(max(best.score * (1 - best.score), 0.0) / folds.n_slots)  # none for a score that is no rate
    luck = plan.objective.accuracy_weight * _TOLERATED_ERRORS * error
    return agreed if agreed.fitness >= best.fitness - luck else best


def consensus(layout: Layout, voters: Population) -> Population:
    """The median of each parameter, and the genes that reach the quorum."""
    bits, length = layout.unpack(voters), layout.parameter_bits
    fields = [bits[:, start : start + length] for start in range(0, layout.mask_start, length)]
    medians = [field[np.lexsort(field.T)[len(field) // 2]] for field in fields]
    mask = _most_wanted(layout.genes, bits[:, layout.mask_start :].mean(axis=0))
    return layout.pack(np.concatenate([*medians, mask])[None])


def _guided(search: Search) -> Plan:
    """The plan, with first masks that favour promising genes unless ranking them takes too much of max_time."""
    plan, meter, problem = search.evaluator.plan, search.evaluator.meter, search.evaluator.problem
    with suppress(OutOfTime), meter.allowing(_GUIDANCE_SHARE):
        place = gene_places(len(plan.layout.genes), problem, search.schedule.first, Key(plan.seed, 0), meter.poll)
        density = guided_density(plan.layout.genes, place)
        return replace(plan, breeding=replace(plan.breeding, initial_density=density))
    return plan


def _best_of_first_few(evaluator: Evaluator, plan: Plan, folds: Folds) -> Point | None:
    """Score generation 0 a few at a time for as long as it may not end in time, so that time is not spent in vain."""
    candidates = plan.layout.decode(initialise(plan.layout, plan.breeding, Key(plan.seed, 0)))
    scored, started = list[Point](), time.monotonic()
    with suppress(OutOfTime):
        while len(scored) < len(candidates):
            end = len(scored) + max(_FIRST_FEW, len(scored) // 2)
            with evaluator.meter.allowing(grace=GRACE_SECONDS):
                scored += assessed(evaluator, candidates[len(scored) : end], folds)
            needed = _TIME_MARGIN * (time.monotonic() - started) * len(candidates) / len(scored)
            if not 0 < evaluator.meter.seconds_left <= needed:
                break
    return max(scored, key=lambda point: point.fitness, default=None)


def _untuned(layout: Layout) -> Point:
    mask = _most_wanted(layout.genes, np.ones(len(layout.genes)))
    middle = np.arange(layout.parameter_bits) == layout.parameter_bits - 1
    return _decoded(layout, layout.pack(np.concatenate([*[middle] * len(layout.fields), mask])[None]))


def _decoded(layout: Layout, chromosome: Population) -> Point:
    one = layout.decode(chromosome)
    epsilon = None if layout.epsilon is None else float(one.epsilon[0])
    return Point(float(one.C[0]), float(one.gamma[0]), one.masks[0], epsilon=epsilon)


def _most_wanted(genes: Genes, shares: NDArray[np.float64]) -> Bits:
    """The required genes and those with a quorum, as far as they fit; never none."""
    quorum = _PRICED_QUORUM if genes.surcharge else _QUORUM
    order = np.lexsort((-shares, ~genes.required))
    mask = np.zeros(len(genes), np.bool_)
    mask[order] = (shares[order] > quorum) & (np.cumsum(genes.sizes[order]) <= genes.max_size)
    mask[order[0]] = True
    return mask


def _distinct(masks: Bits) -> Bits:
    return masks[np.sort(np.unique(np.packbits(masks, axis=1), axis=0, return_index=True)[1])]

"""Generations on the host: many searches' islands are bred together, and only new chromosomes are fitted."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core import operators
from gasvm_gpu.core.chromosome import Population, sum_selected
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.engines.requests import Evolve, Snapshot, Summary

_MOST_BITS = 1 << 23  # that are bred at once, unless one search has more: each takes several bytes meanwhile
_OUTCOME = np.dtype([("fitness", np.float64), ("score", np.float64), ("converged", np.bool_)])


def bred(requests: Sequence[Evolve]) -> dict[Evolve, Population]:
    """Each request's chromosomes, (islands, size, words). Searches under the same rules share NumPy's calls."""
    alike = defaultdict(list)
    for request in requests:
        alike[_rules(request)].append(request)
    populations: dict[Evolve, Population] = {}
    for group in alike.values():
        plan = group[0].plan
        step = max(1, _MOST_BITS // (len(group[0].tasks) * plan.breeding.population_size * plan.layout.n_bits))
        for start in range(0, len(group), step):
            part = group[start : start + step]
            populations.update(zip(part, _bred_together(part), strict=True))
    return populations


def _rules(request: Evolve) -> Hashable:
    """All that breeding depends on, but for the seed, the generation's number and the values in its arrays."""
    layout, genes = request.plan.layout, request.plan.layout.genes
    breeding = tuple(vars(replace(request.plan.breeding, initial_density=0.0)).values())
    source = _parents(request).fitness.shape if request.number else request.densities.shape
    return source, breeding, layout.mask_start, genes.max_size, genes.sizes.tobytes(), genes.required.tobytes()


def _bred_together(requests: Sequence[Evolve]) -> Iterator[Population]:
    first, layout, breeding = requests[0], requests[0].plan.layout, requests[0].plan.breeding
    numbers = np.array([request.number for request in requests], np.uint64)
    key = Key(np.concatenate([request.seeds for request in requests]), numbers.repeat(len(first.tasks)))
    if first.number:
        parents = [_parents(request) for request in requests]
        population = np.concatenate([each.population for each in parents]).reshape(-1, layout.n_words)
        children = operators.breed(population, np.stack([each.fitness for each in parents]), layout, breeding, key)
    else:
        children = operators.initialise(layout, breeding, key, np.concatenate([r.densities for r in requests]))
    return iter(children.reshape(len(requests), len(first.tasks), -1, layout.n_words))


def _parents(request: Evolve) -> Snapshot:
    assert request.parents is not None
    return request.parents if isinstance(request.parents, Snapshot) else request.parents.snapshot()


@dataclass(frozen=True, eq=False)
class HostEvolved:
    summary: Summary
    n_fitted: int
    tasks: Sequence[Task]
    population: Population  # (islands, size, words)
    outcomes: NDArray[np.void]  # (islands, size)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.population, self.outcomes["fitness"].copy())


class Generation:
    """One search's chromosomes while they are scored. They are numbered island after island, and then the parents."""

    def __init__(self, request: Evolve, population: Population) -> None:
        self.request, self._population = request, population
        n_islands, size, _ = population.shape
        keys, self._outcomes = _keys(population, np.arange(n_islands)), np.zeros(n_islands * size, _OUTCOME)
        if isinstance(parents := request.parents, HostEvolved):
            kept = np.flatnonzero([now is before for now, before in zip(request.tasks, parents.tasks, strict=True)])
            keys += _keys(parents.population[kept], kept)
            self._outcomes = np.concatenate([self._outcomes, parents.outcomes[kept].ravel()])
        last_equal = dict(zip(keys, range(len(keys)), strict=True))
        self._source = np.array([last_equal[key] for key in keys[: n_islands * size]])
        is_new = (self._source == np.arange(n_islands * size)).reshape(n_islands, size)
        # For each island, the numbers of the chromosomes that need a fit.
        self.unscored = [np.flatnonzero(own) + island * size for island, own in enumerate(is_new)]

    def candidates(self, numbers: NDArray[np.intp]) -> Candidates:
        layout = self.request.plan.layout
        return layout.decode(self._population.reshape(-1, layout.n_words)[numbers])

    def record(
        self, numbers: NDArray[np.intp], candidates: Candidates, score: Floats, converged: NDArray[np.bool_]
    ) -> None:
        plan, outcomes = self.request.plan, self._outcomes
        cost = sum_selected(plan.layout.genes.prices, candidates.masks)
        outcomes["fitness"][numbers] = plan.objective.fitness(score, cost)
        outcomes["score"][numbers], outcomes["converged"][numbers] = score, converged

    def evolved(self) -> HostEvolved:
        """Once every unscored chromosome is recorded."""
        outcomes, population = self._outcomes[self._source], self._population
        best = int(outcomes["fitness"].argmax())
        summary = Summary(
            best=population.reshape(len(outcomes), -1)[[best]],
            best_fitness=float(outcomes["fitness"][best]),
            best_score=float(outcomes["score"][best]),
            mean_fitness=float(outcomes["fitness"].mean()),
            n_unconverged=int(np.count_nonzero(~outcomes["converged"])),
        )
        n_fitted, tasks = sum(map(len, self.unscored)), tuple(self.request.tasks)
        return HostEvolved(summary, n_fitted, tasks, population, outcomes.reshape(population.shape[:2]))


def _keys(population: Population, islands: NDArray[np.intp]) -> list[bytes]:
    """Equal for equal chromosomes of one island."""
    keys = np.empty((*population.shape[:2], population.shape[2] + 1), np.uint32)
    keys[..., 0], keys[..., 1:] = islands[:, None], population
    return keys.view(f"V{4 * keys.shape[2]}").ravel().tolist()

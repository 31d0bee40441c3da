"""Generations on the host: many searches' islands are bred together, and only new chromosomes are fitted."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core import operators
from gasvm_gpu.core.chromosome import Bits, Population, sum_selected
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.philox import Key
from gasvm_gpu.engines.protocols import Evolve, Evolved, Snapshot, Summary

_OUTCOME = np.dtype([("fitness", np.float64), ("score", np.float64), ("converged", np.bool_)])


def bred(requests: Sequence[Evolve]) -> dict[Evolve, Population]:
    """Each request's chromosomes, (islands, size, words). Searches under the same rules share NumPy's calls."""
    alike = defaultdict(list)
    for request in requests:
        alike[_rules(request)].append(request)
    return {request: own for group in alike.values() for request, own in zip(group, _bred_together(group), strict=True)}


def _rules(request: Evolve) -> Hashable:
    """All that breeding depends on, but for the seed, the generation's number and the values in its arrays."""
    layout, genes = request.plan.layout, request.plan.layout.genes
    breeding = tuple(vars(replace(request.plan.breeding, initial_density=0.0)).values())
    source = _parents(request).fitness.shape if request.number else request.densities.shape
    return source, breeding, layout.mask_start, genes.max_size, genes.sizes.tobytes(), genes.required.tobytes()


def _bred_together(requests: Sequence[Evolve]) -> Population:
    first, layout, breeding = requests[0], requests[0].plan.layout, requests[0].plan.breeding
    numbers = np.array([request.number for request in requests], np.uint64)
    key = Key(np.concatenate([request.seeds for request in requests]), numbers.repeat(len(first.tasks)))
    if first.number:
        parents = [_parents(request) for request in requests]
        population = parents[0].population if len(parents) == 1 else np.concatenate([p.population for p in parents])
        population = population.reshape(-1, layout.n_words)
        children = operators.breed(population, np.stack([each.fitness for each in parents]), layout, breeding, key)
    else:
        children = operators.initialise(layout, breeding, key, np.concatenate([r.densities for r in requests]))
    return children.reshape(len(requests), len(first.tasks), -1, layout.n_words)


def _parents(request: Evolve) -> Snapshot:
    assert request.parents is not None
    return request.parents if isinstance(request.parents, Snapshot) else request.parents.snapshot()


class Generation:
    """One search's chromosomes while they are scored. They are numbered island after island, and then the parents."""

    def __init__(self, request: Evolve, population: Population) -> None:
        self.request, self._population = request, population
        n_islands, size, n_words = population.shape
        self.chromosomes = population.reshape(-1, n_words)
        keys, self._outcomes = _keys(population, range(n_islands)), np.zeros(n_islands * size, _OUTCOME)
        if isinstance(request.parents, Evolved):
            (parents, outcomes), kept = request.parents.chromosomes, np.flatnonzero(request.keeps_scores)
            keys += _keys(parents, kept.tolist())
            self._outcomes = np.concatenate([self._outcomes, outcomes[kept].ravel()])
        last_equal = dict(zip(keys, range(len(keys)), strict=True))
        self._source = np.array([last_equal[key] for key in keys[: n_islands * size]])
        is_new = (self._source == np.arange(n_islands * size)).reshape(n_islands, size)
        # For each island, the numbers of the chromosomes that need a fit.
        self.unscored = [np.flatnonzero(own) + island * size for island, own in enumerate(is_new)]

    def record(self, numbers: NDArray[np.intp], masks: Bits, score: Floats, converged: NDArray[np.bool_]) -> None:
        plan, outcomes = self.request.plan, self._outcomes
        outcomes["fitness"][numbers] = plan.objective.fitness(score, sum_selected(plan.layout.genes.prices, masks))
        outcomes["score"][numbers], outcomes["converged"][numbers] = score, converged

    def evolved(self) -> Evolved:
        """Once every unscored chromosome is recorded."""
        outcomes, population = self._outcomes[self._source], self._population
        best = int(outcomes["fitness"].argmax())
        summary = Summary(
            best=self.chromosomes[[best]],
            best_fitness=float(outcomes["fitness"][best]),
            best_score=float(outcomes["score"][best]),
            mean_fitness=float(outcomes["fitness"].mean()),
            n_unconverged=int(np.count_nonzero(~outcomes["converged"])),
        )
        outcomes, n_fitted = outcomes.reshape(population.shape[:2]), sum(map(len, self.unscored))
        snapshot = Snapshot(population, outcomes["fitness"].copy())
        return Evolved(summary, n_fitted, tuple(self.request.tasks), (population, outcomes), lambda: snapshot)


def _keys(population: Population, islands: Iterable[int]) -> list[tuple[int, bytes]]:
    """Equal for equal chromosomes of one island. A digest is far smaller than a wide chromosome, and as sure."""
    return [(island, blake2b(words, digest_size=16).digest()) for island in islands for words in population[island]]

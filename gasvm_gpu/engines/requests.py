"""What a search asks of an engine, and what it gets back: `Scores` for a `Job`, and `Evolved` for an `Evolve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Population
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.protocols import Job, Plan, Task


@dataclass(frozen=True, eq=False)
class Summary:
    """Of a scored generation, over all of its islands."""

    best: Population  # (1, words): the fittest chromosome, the earlier one on a tie
    best_fitness: float
    best_score: float
    mean_fitness: float
    n_unconverged: int  # chromosomes, fitted now or earlier, with a fit that reached the step limit


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A scored generation, on the host."""

    population: Population  # (islands, size, words)
    fitness: Floats  # (islands, size)


class Evolved(Protocol):
    """A scored generation. It stays where the engine scores it, and only that engine takes it as `parents`."""

    @property
    def summary(self) -> Summary: ...

    @property
    def n_fitted(self) -> int:
        """Chromosomes that were fitted: repeats, and copies of a parent that kept its score, do not count."""

    def snapshot(self) -> Snapshot: ...


@dataclass(frozen=True, eq=False)
class Evolve:
    """One generation of all the islands of one search: breed it, score it and sum it up."""

    problem: Problem
    plan: Plan
    # One for each island: its inner folds and tol. The evaluator adds what the metric reads. Where a task is the same
    # object as in the parents' request, a copy of a parent keeps that parent's score.
    tasks: Sequence[Task]
    number: int  # generation 0 is drawn, and later ones are bred from `parents`
    parents: Evolved | Snapshot | None = None  # a `Snapshot` when a search resumes
    # (islands, kinds, genes): each gene's chance in generation 0, the kinds taking turns. None is the plan's.
    density: Floats | None = None

    @property
    def densities(self) -> Floats:
        """(islands, kinds, genes), whether or not `density` is given."""
        density = self.plan.breeding.initial_density if self.density is None else self.density
        return density * np.ones((len(self.tasks), 1, len(self.plan.layout.genes)))

    @property
    def seeds(self) -> NDArray[np.uint64]:
        """(islands,)"""
        return np.array([island_seed(self.plan.seed, island) for island in range(len(self.tasks))], np.uint64)


def island_seed(seed: int, island: int) -> int:
    return (seed + ((island + 1) << 32)) % 2**64


Request: TypeAlias = Job | Evolve
Answer: TypeAlias = Scores | Evolved | Exception


def or_raise(answers: list[Answer]) -> list[Any]:
    """For a caller that wants all of its answers or none."""
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return answers

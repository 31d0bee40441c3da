"""A breeder holds a population where its engine works on it. This one, in NumPy, is the twin of cuda/breeder.py."""

from typing import Any, Protocol

import numpy as np

from gasvm_gpu.core import operators
from gasvm_gpu.core.chromosome import Population
from gasvm_gpu.core.philox import Key
from gasvm_gpu.engines.protocols import Assessed, Plan
from gasvm_gpu.engines.requests import Snapshot, Summary

__all__ = ["Breeder", "HostBreeder", "Snapshot", "Summary"]


class Breeder(Protocol):
    def generation(self, number: int) -> Any:
        """Generation 0, or the children of the assessed one, drawn with `Key(seed, number)`. It is for a `Request`."""

    def take(self, answer: Any) -> Summary:
        """Take the evaluator's answer, which makes the latest generation the assessed one."""

    def snapshot(self) -> Snapshot: ...

    def restore(self, snapshot: Snapshot) -> None: ...


class HostBreeder:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._latest: Population
        self._assessed: Snapshot

    def generation(self, number: int) -> Population:
        rules = self._plan.layout, self._plan.breeding, Key(self._plan.seed, number)
        if number:
            self._latest = operators.breed(self._assessed.population, self._assessed.fitness, *rules)
        else:
            self._latest = operators.initialise(*rules)
        return self._latest

    def take(self, answer: Assessed) -> Summary:
        self._assessed, best = Snapshot(self._latest, answer.fitness), int(answer.fitness.argmax())
        return Summary(
            best=self._latest[best : best + 1].copy(),
            best_fitness=float(answer.fitness[best]),
            best_score=float(answer.score[best]),
            mean_fitness=float(answer.fitness.mean()),
            n_unconverged=int(np.count_nonzero(~answer.converged)),
        )

    def snapshot(self) -> Snapshot:
        return self._assessed

    def restore(self, snapshot: Snapshot) -> None:
        self._assessed = snapshot

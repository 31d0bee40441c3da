"""A user's own strategy. A copy takes the place of each island's genetic algorithm."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gasvm_gpu.core.chromosome import Bits, Field, Layout, Population
from gasvm_gpu.core.operators import ranking, repair
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.driver.steps import Batch, State, Steps
from gasvm_gpu.engines.protocols import Snapshot, Summary, island_seed
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.search.curves import Ranks
from gasvm_gpu.search.populations import InnerFolds, Populations
from gasvm_gpu.search.stage import USUAL, Stage


@dataclass(frozen=True, eq=False)
class Space:
    """What a strategy is told about its island."""

    n_features: int  # the length of a mask. A group of columns counts once, and an unusable column not at all
    ranking: NDArray[np.intp]  # positions in a mask, the most promising first
    population_size: int  # how many candidates to ask for at once, as a hint
    rng: np.random.Generator  # draw from this alone, and a seed repeats and a checkpoint resumes


class Strategy(Protocol):
    """What `strategy=` takes. Its fittest candidates vote for the columns, and the usual validation follows."""

    def start(self, space: Space) -> None: ...

    def ask(self) -> tuple[ArrayLike, ...]:
        """Masks of the shape (candidates, n_features), C and gamma; in a regression, epsilon may follow.

        Each parameter is one number, or one for each mask, in the units of its range. Values are clipped to the
        ranges, and masks are made to obey the constraints.
        """

    def tell(self, fitness: Floats) -> None:
        """For each candidate just asked for. Higher is better."""


class _Island:
    """It holds the fittest so far, since a strategy need not keep them among what it asks for."""

    def __init__(self, stage: Stage, strategy: Strategy, number: int, order: NDArray[np.intp]) -> None:
        self._layout, self._size = stage.plan.layout, stage.plan.breeding.population_size
        self._strategy, self._seed = deepcopy(strategy), island_seed(stage.plan.seed, number)
        self.fittest, self.fitness = np.zeros((0, self._layout.n_words), np.uint32), np.zeros(0)
        self.told = np.zeros(0)
        self._strategy.start(Space(len(order), order.copy(), self._size, np.random.default_rng(self._seed)))

    def ask(self, number: int) -> Population:
        layout = self._layout
        masks, *parameters = _checked(self._strategy.ask(), layout)
        fields = map(_encoded, layout.fields, parameters, [layout.parameter_bits] * len(parameters))
        return repair(layout.pack(np.hstack([*fields, masks])), np.arange(len(masks)), layout, Key(self._seed, number))

    def tell(self, asked: Population, fitness: Floats) -> None:
        self._strategy.tell(fitness.copy())
        self.told, fitness = np.r_[self.told, fitness], np.r_[self.fitness, fitness]
        kept = ranking(fitness)[: self._size]
        self.fittest, self.fitness = np.concatenate([self.fittest, asked])[kept], fitness[kept]


class OwnPopulations(Populations):
    def __init__(self, stage: Stage, folds: InnerFolds, filters: Ranks, strategy: Strategy) -> None:
        super().__init__(stage, folds, filters, guided=False)
        self._islands = [_Island(stage, strategy, number, order) for number, order in enumerate(self._order)]

    def advance(self, number: int) -> Steps[Summary]:
        stage, folds, asked = self.stage, self._folds(number), [island.ask(number) for island in self._islands]
        jobs = list(map(stage.job, map(stage.plan.layout.decode, asked), folds))
        answers = yield Batch(jobs)
        scores = list(map(stage.score, answers, folds))
        fitness = [stage.fitness(own, job.candidates.masks) for own, job in zip(scores, jobs, strict=True)]
        for island, population, own in zip(self._islands, asked, fitness, strict=True):
            island.tell(population, own)
        everyone, score, pooled = np.concatenate(asked), np.concatenate(scores), np.concatenate(fitness)
        self.n_scored, best = self.n_scored + len(everyone), int(pooled.argmax())
        n_unconverged = sum(int(np.count_nonzero(~answer.converged)) for answer in answers)
        return Summary(everyone[[best]], float(pooled[best]), float(score[best]), float(pooled.mean()), n_unconverged)

    def snapshot(self) -> Snapshot:
        size = min(len(island.fitness) for island in self._islands)
        parts = ((island.fittest[:size], island.fitness[:size]) for island in self._islands)
        return Snapshot(*map(np.array, zip(*parts, strict=True)))

    def state(self) -> State:
        return {"told": [island.told for island in self._islands]}

    def restore(self, state: State) -> None:
        """Tells each copy the same fitness again, so that a strategy needs no way to store itself."""
        for island, told in zip(self._islands, state["told"], strict=True):
            number = 0
            while len(rest := told[len(island.told) :]):
                if len(rest) < len(asked := island.ask(number)):
                    raise InputError(Setting("strategy"), " asks for other candidates than before the checkpoint")
                island.tell(asked, rest[: len(asked)])
                number += 1
        self.n_scored = sum(map(len, state["told"]))


def _checked(asked: Any, layout: Layout) -> list[NDArray[Any]]:
    n_genes, names = len(layout.genes), ("C", "gamma", "epsilon")[: len(layout.fields)]
    if not (isinstance(asked, tuple | list) and 3 <= len(asked) <= 1 + len(names)):
        raise InputError(Setting("strategy"), f": ask must return (masks, {', '.join(names)})")
    masks = _numbers("masks", asked[0])
    if masks.ndim != 2 or masks.shape[1] != n_genes or not len(masks) or not np.isin(masks, (0, 1)).all():
        wanted = f"give truth values of the shape (candidates, {n_genes})"
        raise InputError(Setting("strategy"), f" asked for masks of the shape {masks.shape}; {wanted}")
    checked: list[NDArray[Any]] = [masks > 0]
    for name, given in zip(names, [*asked[1:], USUAL[0].epsilon], strict=False):
        values = _numbers(name, given)
        if values.shape not in ((), (len(masks),)) or not (values > 0).all():
            wanted = f"give a positive number, or {len(masks)} of them"
            raise InputError(Setting("strategy"), f" asked for {name} of the shape {values.shape}; {wanted}")
        checked.append(np.broadcast_to(values, len(masks)))
    return checked


def _numbers(name: str, given: Any) -> Floats:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(Setting("strategy"), f" asked for {name} that cannot be read as an array: {error}") from error


def _encoded(field: Field, values: Floats, n_bits: int) -> Bits:
    shares = ((np.log2(values) if field.exponential else values) - field.low) / (field.high - field.low or 1.0)
    numbers = np.rint(shares.clip(0, 1) * (2**n_bits - 1)).astype(np.uint64)
    return (numbers[:, None] >> np.arange(n_bits, dtype=np.uint64)) & 1 > 0

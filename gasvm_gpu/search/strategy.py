"""What a way of searching is given, what it must offer, and the history that it leaves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Layout
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Schedule
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.breeder import Summary
from gasvm_gpu.engines.evaluator import Evaluator
from gasvm_gpu.engines.protocols import Request
from gasvm_gpu.errors import Notices


@dataclass(frozen=True)
class Generation:
    """A row of `history_`, and what a callback is given. All but the mean describe the fittest chromosome."""

    generation: int  # from 1
    best_fitness: float
    mean_fitness: float
    best_score: float  # it steers the search, so it is optimistic about new rows
    n_features: int
    C: float
    gamma: float
    n_unconverged: int  # chromosomes with a fit that reached the step limit

    @classmethod
    def of(cls, number: int, summary: Summary, layout: Layout) -> "Generation":
        best = layout.decode(summary.best)
        fitness = summary.best_fitness, summary.mean_fitness, summary.best_score
        size = int(layout.genes.sizes[best.masks[0]].sum())
        return cls(number, *fitness, size, float(best.C[0]), float(best.gamma[0]), summary.n_unconverged)


History = list[Generation]
Callback = Callable[[Generation], object]  # a true result stops the search


class Stop(StrEnum):
    GENERATIONS = "max_generations"
    PATIENCE = "patience"
    TIME = "max_time"
    NO_GAIN = "no_gain"  # in the validated score
    CALLBACK = "callback"
    INTERRUPT = "interrupt"


def fittest(history: History) -> Generation:
    """The first generation to reach the highest fitness."""
    return max(history, key=lambda row: row.best_fitness)


def limit_reached(history: History, max_generations: int, patience: int | None) -> Stop | None:
    if len(history) >= max_generations:
        return Stop.GENERATIONS
    if history and patience is not None and len(history) - fittest(history).generation >= patience:
        return Stop.PATIENCE
    return None


# Past max_time, this long is left for what decides the winner.
GRACE_SECONDS = 2.0

State = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Search:
    settings: Settings
    evaluator: Evaluator  # with the problem, the plan and the clock
    schedule: Schedule
    notices: Notices


@dataclass(frozen=True, eq=False)
class Point:
    """A candidate, and how it did."""

    C: float
    gamma: float
    mask: NDArray[np.bool_]  # (genes,)
    score: float = np.nan
    fitness: float = np.nan
    epsilon: float | None = None  # in a regression

    @property
    def key(self) -> tuple[bytes, str]:
        """Equal for points that differ only by rounding."""
        return np.packbits(self.mask).tobytes(), f"{self.C:.6g} {self.gamma:.6g} {self.epsilon or 0:.6g}"


@dataclass(frozen=True, eq=False)
class Outcome:
    """The front, smallest or cheapest first, with the winner among its points."""

    points: list[Point]
    winner: Point
    validated: Floats | None = None  # (points, 2): the score on rows that the search had not seen, and its error
    frequency: Floats | None = None  # (genes,): the share of the islands that chose each
    islands: Sequence[tuple[Folds, NDArray[np.bool_]]] = ()  # each one's split, and its own mask of the winner's size


class Strategy(Protocol):
    """Random numbers follow from the seed and the generation, so `state` is all that a resumed search needs.

    The time limit or Ctrl-C may cut `conclude` and `explore` short. What they have found by then is kept.
    """

    evaluator: Evaluator  # for what it asks
    time_share: float  # of the time for the generations and `conclude`, what the generations may take

    def ask(self, history: History) -> Sequence[Request]:
        """The next generation, or nothing if more would not help."""

    def tell(self, history: History, answers: Sequence[Any]) -> Generation:
        """Take the evaluator's answers, and give the generation's row."""

    def state(self) -> State:
        """As of the last `tell`."""

    def conclude(self, history: History) -> None:
        """The work between the last generation and the winner."""

    def winner(self, history: History) -> Point:
        """It may be asked when time has run out, even before the first generation."""

    def finalists(self, winner: Point) -> Bits:
        """After a search on a sample: the masks that meet again on more rows."""

    def explore(self, history: History, winner: Point) -> None:
        """Score the other points of the front."""

    def outcome(self, winner: Point) -> Outcome: ...


def points_of(layout: Layout, candidates: Candidates, *scores: Floats) -> list[Point]:
    """With a score and a fitness for each, or with neither."""
    figures = [each.tolist() for each in scores] or [[np.nan] * len(candidates)] * 2
    epsilon = [] if layout.epsilon is None else [candidates.epsilon.tolist()]
    return list(map(Point, candidates.C.tolist(), candidates.gamma.tolist(), candidates.masks, *figures, *epsilon))


def assessed(evaluator: Evaluator, candidates: Candidates | Sequence[Point], folds: Folds) -> list[Point]:
    if not isinstance(candidates, Candidates):
        names = ("C", "gamma", "mask", "epsilon")[: 3 + (candidates[0].epsilon is not None)]
        candidates = Candidates(*(np.array([getattr(point, name) for point in candidates]) for name in names))
    answer = evaluator.assess(candidates, folds)
    return points_of(evaluator.plan.layout, candidates, answer.score, answer.fitness)


def generation_row(history: History, summaries: Sequence[Summary], layout: Layout) -> Generation:
    """Of several populations of one size, as if they were one."""
    best = max(summaries, key=lambda summary: summary.best_fitness)
    mean = float(np.mean([summary.mean_fitness for summary in summaries]))
    n_unconverged = sum(summary.n_unconverged for summary in summaries)
    return Generation.of(len(history) + 1, replace(best, mean_fitness=mean, n_unconverged=n_unconverged), layout)

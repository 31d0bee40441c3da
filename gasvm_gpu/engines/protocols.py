"""What passes between a strategy, the evaluator and a scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Layout
from gasvm_gpu.core.fitness import Floats, Metric, Objective
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores

STEP_LIMIT = 10_000_000  # per fit, when no budget is given: LIBSVM's own guard against a fit that never ends
FEW_FITS = 4096  # in five folds, about the chromosomes that a large card runs at once


# A scorer calls it on the caller's thread several times a second, and at the end, with the number of two-class fits
# finished since the last call. Whatever it raises, like Ctrl-C, abandons the batch and leaves the scorer usable.
Poll = Callable[[int], None]


def ignore(n_fits: int) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Task:
    """How candidates are to be scored."""

    folds: Folds
    tol: float = 1e-3  # LIBSVM's stopping rule
    max_iter: int | None = None  # a budget of steps for each fit; it turns seeding from the fold before off
    keep_predictions: bool = False
    keep_decisions: bool = False
    # The request has too few fits to fill a card, so `cuda` gives each a block, and seeds none from the fold before.
    # That changes last digits: it follows from the whole request, before any cache, and never from a batch cut from it.
    few_fits: bool = False
    # Rising values of C. On `cpu`, a candidate with one of them is reached through the smaller ones on the same split,
    # so those that differ only in C share that work. It changes last digits, and `max_iter` turns it off.
    C_path: tuple[float, ...] = ()

    def for_metric(self, metric: Metric) -> "Task":
        """The same, but keeping all that `metric.of` reads."""
        predictions, decisions = metric.reads(self.folds)
        return replace(self, keep_predictions=predictions, keep_decisions=decisions)


def has_few_fits(problem: Problem, n_candidates: int, folds: Sequence[Folds]) -> bool:
    """`Task.few_fits` for a search that asks at once for so many candidates on each of these folds."""
    return problem.n_pairs * n_candidates * sum(each.n_splits for each in folds) <= FEW_FITS


@dataclass(frozen=True, eq=False)
class Job:
    """Candidates to be cross-validated on one table. The jobs of a batch may differ in everything."""

    problem: Problem
    candidates: Candidates
    task: Task

    @property
    def fits_per_candidate(self) -> int:
        return self.task.folds.n_splits * self.problem.n_pairs

    @property
    def n_fits(self) -> int:
        return len(self.candidates) * self.fits_per_candidate

    def blank_scores(self) -> Scores:
        task = self.task
        return Scores.blank(len(self.candidates), self.problem, task.folds, task.keep_predictions, task.keep_decisions)


class Scorer(Protocol):
    """A candidate's scores depend on it, the problem and the task alone: not on the batch, threads or memory.

    What a scorer has prepared for a `Problem` or for `Folds` lasts as long as that object does.
    """

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]: ...


class ByProblem:
    """A scorer made of one scorer for each problem, whose `score_alike` takes jobs that differ only in their folds."""

    def __init__(self, make: Callable[[Problem], Any]) -> None:
        self._make, self._scorers = make, WeakKeyDictionary[Problem, Any]()

    def of(self, problem: Problem) -> Any:
        if problem not in self._scorers:
            self._scorers[problem] = self._make(replace(problem))  # a copy, since the scorer must not keep its key
        return self._scorers[problem]

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        groups, scores = dict[Any, list[Job]](), dict[Job, Scores]()
        for job in jobs:
            settings = (value for name, value in vars(job.task).items() if name != "folds")
            groups.setdefault((job.problem, *settings), []).append(job)
        for alike in groups.values():
            scores.update(zip(alike, self.of(alike[0].problem).score_alike(alike, poll), strict=True))
        return [scores[job] for job in jobs]


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides the course of a search, besides the problem and the folds."""

    layout: Layout
    breeding: Breeding
    objective: Objective
    seed: int  # below 2^64
    C_path: tuple[float, ...] = ()  # for every `Task` that is scored under this plan
    shortcuts = True  # still read by evaluation/fold.py and search/preparation.py


@dataclass(frozen=True, eq=False)
class Request:
    """What a strategy asks to have scored."""

    candidates: Any  # `Candidates`, or a breeder's packed population, which may be on the device
    folds: Folds


@dataclass(frozen=True, eq=False)
class Assessed:
    """The answer to a request from the host. Every array has the shape (candidates,)."""

    fitness: Floats
    score: Floats
    converged: NDArray[np.bool_]

"""What passes between a strategy, the evaluator and a scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Layout
from gasvm_gpu.core.fitness import Floats, Objective
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores

STEP_LIMIT = 10_000_000  # per fit, when no budget is given: LIBSVM's own guard against a fit that never ends
FEW_FITS = 4096  # in five folds, about the chromosomes that a large card runs at once


def _ignore(n_finished: int) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Task:
    """How candidates are to be scored."""

    folds: Folds
    tol: float = 1e-3  # LIBSVM's stopping rule
    max_iter: int | None = None  # a budget of steps for each fit; it turns seeding from the fold before off
    keep_predictions: bool = False
    keep_decisions: bool = False
    # Called on the caller's thread several times a second, and at the end, with the number of candidates finished
    # since the last call. Whatever it raises, like Ctrl-C, abandons the batch and leaves the scorer usable.
    poll: Callable[[int], None] = _ignore
    # The request has too few fits to fill a card, so `cuda` gives each a block, and seeds none from the fold before.
    # That changes last digits: it follows from the whole request, before any cache, and never from a batch cut from it.
    few_fits: bool = False
    # Savings of the `cpu` solver that change last digits, and no stopping rule. Without them a seed gives the results
    # of the first release.
    shortcuts: bool = False
    # Rising values of C. On `cpu`, a candidate with one of them is reached through the smaller ones on the same split,
    # so those that differ only in C share that work. It changes last digits, and `max_iter` turns it off.
    C_path: tuple[float, ...] = ()


class Scorer(Protocol):
    """A candidate's scores depend on it, the problem and the task alone: not on the batch, threads or memory."""

    problem: Problem

    def score(self, candidates: Candidates, task: Task) -> Scores: ...


Jobs = Sequence[tuple[Candidates, Task]]  # the tasks differ only in their folds and `poll`


def score_together(scorer: Scorer, jobs: Jobs) -> list[Scores]:
    """What `score` gives for each job. A scorer with a method of this name works on them all at once."""
    together = getattr(scorer, "score_together", None)
    return together(jobs) if together else [scorer.score(*job) for job in jobs]


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides the course of a search, besides the problem and the folds."""

    layout: Layout
    breeding: Breeding
    objective: Objective
    seed: int  # below 2^64
    shortcuts: bool = False  # this and the next are for every `Task` that is scored under this plan
    C_path: tuple[float, ...] = ()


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

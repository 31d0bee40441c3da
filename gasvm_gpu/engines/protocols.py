"""What a search asks of an engine, and what it gets back: `Scores` for a `Job`, and `Evolved` for an `Evolve`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Layout, Population
from gasvm_gpu.core.fitness import Metric, Objective, RowMetric
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Candidates, Floats, Folds, Problem, Scores, counted_pairs, summed_errors
from gasvm_gpu.engines.fast_solver import LOOSE_TOL
from gasvm_gpu.svm.vote import count_votes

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
    keep_coefficients: bool = False
    # Too few fits are asked for at once to fill a card, so `cuda` seeds none, and can give each a block. That changes
    # last digits, so a search decides it from its own request alone: see `has_few_fits`.
    few_fits: bool = False
    # Rising values of C. On `cpu`, a candidate with one of them is reached through the smaller ones on the same split,
    # so those that differ only in C share that work. It changes last digits, and `max_iter` turns it off.
    C_path: tuple[float, ...] = ()

    @property
    def allows_seeding(self) -> bool:
        """Whether a fit may start from that of the split before, which trained on its held-out rows.

        Within the tolerance it then leans towards their labels. So it must converge closely, and nobody may rank them.
        """
        return self.max_iter is None and self.tol < LOOSE_TOL and not (self.keep_decisions or self.keep_coefficients)

    def for_metric(self, metric: Metric) -> "Task":
        """The same, but keeping all that `metric.of` reads. Engines count in integers, so weights need predictions."""
        predictions = isinstance(metric, RowMetric) or self.folds.slot_weight is not None
        decisions = isinstance(metric, RowMetric) and metric.needs_decisions
        is_same = (predictions, decisions) == (self.keep_predictions, self.keep_decisions)
        return self if is_same else replace(self, keep_predictions=predictions, keep_decisions=decisions)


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

    def part(self, which: slice | list[int] | NDArray[np.integer]) -> "Job":
        return type(self)(self.problem, self.candidates[which], self.task)

    def blank_scores(self) -> Scores:
        """Ready to be filled: nothing counted, nothing failed, and a value never written stands out."""
        problem, task, count, classifies = self.problem, self.task, len(self.candidates), self.problem.targets is None
        splits, slots, n_classes = (count, task.folds.n_splits), (count, task.folds.n_slots), problem.n_classes
        return Scores(
            confusion=np.zeros((*splits, n_classes, n_classes), np.int32),
            converged=np.ones(count, np.bool_),
            n_iter=np.zeros(count, np.int64),
            predictions=np.full(slots, -1, np.int32) if task.keep_predictions and classifies else None,
            decisions=np.full((*slots, problem.n_pairs), np.nan) if task.keep_decisions else None,
            errors=None if classifies else np.full((*splits, 2), np.nan),
            coefficients=np.zeros((*splits, max(1, n_classes - 1), problem.n_rows)) if task.keep_coefficients else None,
            biases=np.zeros((*splits, problem.n_pairs)) if task.keep_coefficients else None,
        )

    def scores_of(self, decisions: Floats, fitted: Scores | None = None) -> Scores:
        """All that follows from the decision values, (candidates, slots, pairs). `fitted` has what the solver knows."""
        problem, folds, scores = self.problem, self.task.folds, fitted or self.blank_scores()
        if problem.targets is not None and problem.censored is not None:
            scores = replace(scores, errors=counted_pairs(decisions[..., 0], problem.targets, problem.censored, folds))
        elif problem.targets is not None:
            scores = replace(scores, errors=summed_errors(decisions[..., 0], problem.targets, folds))
        else:
            predictions = count_votes(decisions, problem.n_classes).argmax(axis=2).astype(np.int32)
            cells = np.arange(len(decisions))[:, None], folds.slot_split, problem.labels[folds.slot_row], predictions
            np.add.at(scores.confusion, cells, 1)
            scores = replace(scores, predictions=predictions if self.task.keep_predictions else None)
        return replace(scores, decisions=decisions if self.task.keep_decisions else None)


class Scorer(Protocol):
    """A candidate's scores depend on it, the problem and the whole task alone: not on the batch, threads or memory.

    What a scorer has prepared for a `Problem` or for `Folds` lasts as long as that object does.
    """

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]: ...


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides the course of a search, besides the problem and the folds."""

    layout: Layout
    breeding: Breeding
    objective: Objective
    seed: int  # below 2^64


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


@dataclass(frozen=True, eq=False)
class Evolved:
    """A scored generation. It stays where the engine scores it, and only that engine takes it as `parents`."""

    summary: Summary
    n_fitted: int  # chromosomes: repeats, and copies of a parent that kept its score, do not count
    tasks: tuple[Task, ...]
    chromosomes: Any  # with their scores, in the engine's own form
    snapshot: Callable[[], Snapshot]


@dataclass(frozen=True, eq=False)
class Evolve:
    """One generation of all the islands of one search: breed it, score it and sum it up."""

    problem: Problem
    plan: Plan
    tasks: Sequence[Task]  # for each island, its inner folds and tol. The evaluator adds what the metric reads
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

    @property
    def keeps_scores(self) -> NDArray[np.bool_]:
        """(islands,): a copy of a parent keeps that parent's score where the task is still the same object."""
        before = self.parents.tasks if isinstance(self.parents, Evolved) else [None] * len(self.tasks)
        return np.array([now is earlier for now, earlier in zip(self.tasks, before, strict=True)])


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

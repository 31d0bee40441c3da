"""What a scorer is asked to do, and the plan that a search breeds by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gasvm_gpu.core.chromosome import Layout
from gasvm_gpu.core.concordance import counted_pairs
from gasvm_gpu.core.fitness import Floats, Metric, Objective
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores, summed_errors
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
        problem, task, shape = self.problem, self.task, (len(self.candidates), self.task.folds.n_splits)
        scores = Scores.blank(shape[0], problem, task.folds, task.keep_predictions, task.keep_decisions)
        if not task.keep_coefficients:
            return scores
        coefficients = np.zeros((*shape, max(1, problem.n_classes - 1), problem.n_rows))
        return replace(scores, coefficients=coefficients, biases=np.zeros((*shape, problem.n_pairs)))

    def scores_of(self, decisions: Floats) -> Scores:
        """All that follows from the decision values, (candidates, slots, pairs)."""
        problem, folds, scores = self.problem, self.task.folds, self.blank_scores()
        if problem.targets is not None and problem.censored is not None:
            scores = replace(scores, errors=counted_pairs(decisions[..., 0], problem.targets, problem.censored, folds))
        elif problem.targets is not None:
            scores = replace(scores, errors=summed_errors(decisions[..., 0], problem.targets, folds))
        else:
            predictions = count_votes(decisions, problem.n_classes).argmax(axis=2).astype(np.int32)
            slot_split = np.repeat(np.arange(folds.n_splits), np.diff(folds.first_slot))
            cells = np.arange(len(decisions))[:, None], slot_split, problem.labels[folds.slot_row], predictions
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

"""Scoring a batch with a solver that knows nothing of batches: LIBSVM, cuML, or the dense one in float64."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Scores
from gasvm_gpu.engines.protocols import Job, Poll
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.svm.vote import class_pairs


class PairFit:
    """A candidate's machine for one pair of classes in one split, in the terms of svm/dual.py."""

    def __init__(self, job: Job, index: int, split: int, first: int, second: int) -> None:
        problem, folds, dual = job.problem, job.task.folds, job.problem.dual
        self.problem, self.task, self.weights = problem, job.task, folds.weights[split]
        self.C, self.gamma = float(job.candidates.C[index]), float(job.candidates.gamma[index])
        self.epsilon = 0.0 if problem.targets is None else float(job.candidates.epsilon[index])
        self.columns = np.flatnonzero(job.candidates.masks[index, problem.column_gene])
        self.rows = np.flatnonzero((self.weights > 0) & ((problem.labels == first) | (problem.labels == second)))
        self.held_out = folds.slot_row[folds.slots(split)]
        self.sides = (problem.labels[self.rows] == second).astype(np.intp)
        self.lower, self.upper = (self.C * self.weights[self.rows] * end for end in dual.boxes(self.sides, self.rows))
        self.p = dual.linear[self.sides, self.rows]
        # A solver sets the rest. It starts as what `Scores` prescribes where there is nothing to fit.
        sole_class = -1.0 if self.lower.any() else 1.0
        self.bias = sole_class if problem.targets is None else 0.0
        self.b, self.decisions = np.zeros(len(self.rows)), np.full(len(self.held_out), self.bias)
        self.n_iter, self.converged = 0, True

    def points(self, rows: NDArray[np.integer]) -> NDArray[np.float64]:
        return self.problem.matrix[rows[:, None], self.columns].astype(np.float64)


# It is given those fits of one split that have rows on both sides, and may leave off once the batch is abandoned.
Solver = Callable[[list[PairFit], Callable[[], bool]], None]


def score_by_pairs(solve: Solver, jobs: Sequence[Job], poll: Poll, n_threads: int) -> list[Scores]:
    """A thread takes one split of one candidate at a time. The one that ends a candidate counts its votes."""
    scores = {job: job.blank_scores() for job in jobs}
    work = [(job, at) for job in scores for at in np.ndindex(len(job.candidates), job.task.folds.n_splits)]
    solved = defaultdict[tuple[Job, int], dict[int, list[PairFit]]](dict)  # by candidate, and then by split
    lock, abandoned = threading.Lock(), threading.Event()

    def solve_split(item: int) -> None:
        job, (index, split) = work[item]
        fits = [PairFit(job, index, split, *pair) for pair in class_pairs(max(2, job.problem.n_classes))]
        if trainable := [fit for fit in fits if fit.lower.any() and fit.upper.any()]:
            solve(trainable, abandoned.is_set)
        with lock:
            solved[job, index][split] = fits
            if len(solved[job, index]) == job.task.folds.n_splits:
                put(scores[job], [index], _scores(job.part([index]), solved.pop((job, index))))

    try:
        for_each(len(work), solve_split, n_threads, poll, [job.problem.n_pairs for job, _ in work])
    finally:
        abandoned.set()
    return [scores[job] for job in jobs]


def _scores(job: Job, by_split: dict[int, list[PairFit]]) -> Scores:
    """Of a job with one candidate."""
    scores, decisions = job.blank_scores(), np.empty((1, job.task.folds.n_slots, job.problem.n_pairs))
    for split, fits in by_split.items():
        for pair, (first, second) in enumerate(class_pairs(max(2, job.problem.n_classes))):
            fit = fits[pair]
            decisions[0, job.task.folds.slots(split), pair] = fit.decisions
            scores.n_iter[0] += fit.n_iter
            scores.converged[0] &= fit.converged
            if scores.coefficients is not None and scores.biases is not None:
                scores.coefficients[0, split, np.where(fit.sides, first, second - 1), fit.rows] = fit.b
                scores.biases[0, split, pair] = fit.bias
    return job.scores_of(decisions, scores)


def put(whole: Scores, candidates: Sequence[int] | NDArray[np.integer], part: Scores) -> None:
    """Write `part` into these candidates' scores."""
    for name, values in vars(whole).items():
        if values is not None:
            values[candidates] = getattr(part, name)

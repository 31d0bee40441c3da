"""Scoring a batch with a solver that knows nothing of batches: LIBSVM, cuML, or the dense one in float64.

Every engine leaves to the last those candidates whose C is too large for float32 kernel values. Rounding moves a
decision value by about 1e-7 times C times the kernel's contrast, and spectra want that product near 1e7.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.protocols import Job, Poll, ignore
from gasvm_gpu.engines.threads import for_each, libraries
from gasvm_gpu.svm.dual import solve_dense
from gasvm_gpu.svm.kernels import Floats
from gasvm_gpu.svm.vote import class_pairs

MOST_FOR_FLOAT32 = 2.0**15  # of that product. The RBF kernel's contrast is at most 1, so the usual grid is within it
MOST_ROWS = 3000  # in a split's training; the time grows with their cube

_MOMENTS = WeakKeyDictionary[Problem, Floats]()  # (2, columns): each one's variance and squared mean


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


def needs_float64(job: Job) -> NDArray[np.bool_]:
    """For each candidate. A budget of steps is the fast solvers' own, so a job that has one stays with them."""
    problem, candidates, none = job.problem, job.candidates, np.zeros(len(job.candidates), np.bool_)
    most_contrast = problem.kernel.contrast(1.0, np.inf, 0.0)
    if job.task.max_iter is not None or candidates.C.max(initial=1.0) * most_contrast <= MOST_FOR_FLOAT32:
        return none
    if (moments := _MOMENTS.get(problem)) is None:
        matrix = problem.matrix
        moments = _MOMENTS[problem] = np.array([matrix.var(axis=0), matrix.mean(axis=0) ** 2], np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        with_all_columns = candidates.C * problem.kernel.contrast(candidates.gamma, *moments.sum(axis=1))
        if not (with_all_columns > MOST_FOR_FLOAT32).any():
            return none
        own = ((candidates.masks[:, problem.column_gene] * each).sum(axis=1) for each in moments)
        too_large = candidates.C * problem.kernel.contrast(candidates.gamma, *own) > MOST_FOR_FLOAT32
    return too_large if np.count_nonzero(job.task.folds.weights, axis=1).max() <= MOST_ROWS else none


def score_by_precision(
    score: Callable[[Sequence[Job], Poll], list[Scores]], jobs: Sequence[Job], poll: Poll, n_threads: int
) -> list[Scores]:
    """What an engine's own `score` gives, but for the candidates that need float64."""
    chosen = [needs_float64(job) for job in jobs]
    if not any(own.any() for own in chosen):
        return score(jobs, poll)
    scores = [job.blank_scores() for job in jobs]
    for scorer, wanted in (score, False), (partial(score_densely, n_threads=n_threads), True):
        shares = [np.flatnonzero(own == wanted) for own in chosen]
        parts = scorer([job.part(share) for job, share in zip(jobs, shares, strict=True)], poll)
        for whole, share, part in zip(scores, shares, parts, strict=True):
            put(whole, share, part)
    return scores


def score_densely(jobs: Sequence[Job], poll: Poll = ignore, n_threads: int = 1) -> list[Scores]:
    """With whole kernel matrices in float64."""
    with libraries().limit(limits=1):  # so that the last digits do not depend on the machine's cores
        return score_by_pairs(_solve, jobs, poll, n_threads)


def _solve(fits: list[PairFit], abandoned: Callable[[], bool]) -> None:
    # Equal rows get equal values only if they are one row of the product.
    test, copies = np.unique(fits[0].points(fits[0].held_out), axis=0, return_inverse=True)
    for fit in fits:
        if abandoned():
            return
        train, kernel = fit.points(fit.rows), partial(fit.problem.kernel.matrix, gamma=fit.gamma)
        is_low_rank = fit.problem.kernel.name == "linear" and 2 * train.shape[1] < len(train)
        dual = train if is_low_rank else kernel(train, train), fit.p, fit.lower, fit.upper, fit.epsilon
        fit.b, fit.bias, fit.n_iter, fit.converged = solve_dense(*dual, fit.task.tol, abandoned)
        fit.decisions = (kernel(test, train) @ fit.b + fit.bias)[copies]

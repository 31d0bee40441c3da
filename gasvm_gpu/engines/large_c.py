"""Scoring in float64 those candidates whose C is too large for an engine's float32 kernel values.

Rounding moves a decision value by about 1e-7 times C times the kernel's contrast. Spectra want that product near 1e7.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.protocols import Job, Poll
from gasvm_gpu.engines.threads import for_each, libraries
from gasvm_gpu.svm.interior_point import solve_dense
from gasvm_gpu.svm.kernels import Floats
from gasvm_gpu.svm.vote import class_pairs

MOST_FOR_FLOAT32 = 2.0**15  # of that product. The RBF kernel's contrast is at most 1, so the usual grid is within it
MOST_ROWS = 3000  # in a split's training; the time grows with their cube

_MOMENTS = WeakKeyDictionary[Problem, Floats]()  # (2, columns): each one's variance and squared mean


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
    chosen = [needs_float64(job).nonzero()[0] for job in jobs]
    if not any(map(len, chosen)):
        return score(jobs, poll)
    rest = [np.delete(np.arange(len(job.candidates)), own) for job, own in zip(jobs, chosen, strict=True)]
    parts = score([job.part(own) for job, own in zip(jobs, rest, strict=True)], poll)
    scores = [put(job.blank_scores(), own, part) for job, own, part in zip(jobs, rest, parts, strict=True)]
    work = [(job, index, whole) for job, own, whole in zip(jobs, chosen, scores, strict=True) for index in own.tolist()]
    stopped = threading.Event()

    def score_one(item: int) -> None:
        job, index, whole = work[item]
        put(whole, [index], dense_scores(job.part([index]), stopped.is_set))

    try:
        with libraries().limit(limits=1):  # so that the last digits do not depend on the machine's cores
            for_each(len(work), score_one, n_threads, poll, [job.fits_per_candidate for job, _, _ in work])
    finally:
        stopped.set()
    return scores


def put(whole: Scores, candidates: Sequence[int] | NDArray[np.integer], part: Scores) -> Scores:
    """Write `part` into these candidates' scores."""
    for name, values in vars(whole).items():
        if values is not None:
            values[candidates] = getattr(part, name)
    return whole


def dense_scores(job: Job, stopped: Callable[[], bool], solve: Callable[..., Any] = solve_dense) -> Scores:
    """Of one candidate, with its whole kernel matrices in float64."""
    problem, one, folds = job.problem, job.candidates, job.task.folds
    dual, labels = problem.dual, problem.labels
    matrix = problem.matrix[:, one.masks[0, problem.column_gene]].astype(np.float64)
    epsilon, fitted = 0.0 if problem.targets is None else one.epsilon[0], job.blank_scores()
    decisions = np.empty((1, folds.n_slots, problem.n_pairs))
    for split, weights in enumerate(folds.weights):
        # Equal rows get equal values only if they are one row of the product.
        test, copies = np.unique(matrix[folds.slot_row[folds.slots(split)]], axis=0, return_inverse=True)
        for pair, (first, second) in enumerate(class_pairs(max(2, problem.n_classes))):
            rows = np.flatnonzero((weights > 0) & np.isin(labels, (first, second)))
            sides, train = (labels[rows] == second).astype(np.intp), matrix[rows]
            lower, upper = (one.C[0] * weights[rows] * ends for ends in dual.boxes(sides, rows))
            b, bias = np.zeros(len(rows)), 0.0 if problem.targets is not None else -1.0 if lower.any() else 1.0
            if lower.any() and upper.any() and not stopped():
                K, p = problem.kernel.matrix(train, train, one.gamma[0]), dual.linear[sides, rows]
                b, bias, n_steps, converged = solve(K, p, lower, upper, epsilon, job.task.tol, stopped)
                fitted.n_iter[0] += n_steps
                fitted.converged[0] &= converged
            values = problem.kernel.matrix(test, train, one.gamma[0]) @ b + bias
            decisions[0, folds.slots(split), pair] = values[copies]
            if fitted.coefficients is not None and fitted.biases is not None:
                fitted.coefficients[0, split, np.where(sides, first, second - 1), rows] = b
                fitted.biases[0, split, pair] = bias
    return job.scores_of(decisions, fitted)

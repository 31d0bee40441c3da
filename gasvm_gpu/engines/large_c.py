"""Scoring in float64 those candidates whose C is too large for an engine's float32 kernel values.

Rounding moves a decision value by about 1e-7 times C times the kernel's contrast. Spectra want that product near 1e7.
"""

from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.pair_fits import PairFit, put, score_by_pairs
from gasvm_gpu.engines.protocols import Job, Poll, ignore
from gasvm_gpu.engines.threads import libraries
from gasvm_gpu.svm.dual import solve_dense
from gasvm_gpu.svm.kernels import Floats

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
        dual = kernel(train, train), fit.p, fit.lower, fit.upper, fit.epsilon
        fit.b, fit.bias, fit.n_iter, fit.converged = solve_dense(*dual, fit.task.tol, abandoned)
        fit.decisions = (kernel(test, train) @ fit.b + fit.bias)[copies]

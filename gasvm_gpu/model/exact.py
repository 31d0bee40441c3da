"""A final fit to convergence: by scikit-learn where that is quick, and otherwise by the `cpu` solver."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.engines.large_c import needs_float64
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.model.examples import Examples, Parameters, Solution
from gasvm_gpu.model.machine import SupportVectorMachine

# LIBSVM cannot be interrupted, and past either of these it can take minutes where our solver takes seconds.
LIBSVM_MOST_ROWS, _LIBSVM_MOST_WORK = 4000, 200_000_000  # the work is steps times rows
_PAIRS_PER_THREAD = 8  # in a batch: each holds a copy of its rows


def _job(examples: Examples, parameters: Parameters) -> Job:
    """The rows stay in float64, as the model keeps them: huge coefficients would multiply any rounding."""
    C, gamma, epsilon = np.array([[parameters.C], [parameters.gamma], [parameters.epsilon]], np.float64)
    task = Task(Folds.of(examples.weights[None], [np.zeros(0, np.int32)]), keep_coefficients=True)
    return Job(examples.problem(parameters.kernel), Candidates(C, gamma, np.ones((1, 1), np.bool_), epsilon), task)


def fit_by_libsvm(examples: Examples, parameters: Parameters) -> SupportVectorMachine | None:
    """None if it would take more than a moment, if rows are censored, or if C is too large for float32."""
    job = _job(examples, parameters)
    if len(examples) > LIBSVM_MOST_ROWS or job.problem.censored is not None or needs_float64(job)[0]:
        return None
    max_iter = _LIBSVM_MOST_WORK // (len(examples) * max(1, len(examples.members) - 1))
    scores: Any = SklearnScorer(1).score([replace(job, task=replace(job.task, max_iter=max_iter))])[0]
    return examples.machine_of(parameters, scores.coefficients[0, 0], scores.biases[0, 0]) if scores.converged else None


def fit_by_our_solver(
    examples: Examples, parameters: Parameters, n_threads: int, poll: Callable[[int], None]
) -> SupportVectorMachine:
    """`poll` is told how many more pairs have ended. What it raises abandons the fit."""
    from gasvm_gpu.engines.cpu.scorer import CpuScorer  # which imports Numba

    pairs, solutions = examples.pairs, []
    scorer, at_once = CpuScorer(min(n_threads, len(pairs))), _PAIRS_PER_THREAD * n_threads
    for start in range(0, len(pairs), at_once):
        rows = [np.concatenate([examples.members[label] for label in pair]) for pair in pairs[start : start + at_once]]
        fitted: Any = scorer.score([_job(examples[own], parameters) for own in rows], poll)
        for own, scores in zip(rows, fitted, strict=True):
            solutions.append(Solution(own, scores.coefficients.ravel(), scores.biases.item()))
    return examples.machine(parameters, solutions)

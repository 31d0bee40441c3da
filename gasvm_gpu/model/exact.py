"""A final fit to convergence: by scikit-learn where that is quick, and otherwise by the `cpu` solver."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.engines.large_c import needs_float64
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.engines.sklearn import sign_of, unfitted_svm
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
    if len(examples) > LIBSVM_MOST_ROWS or examples.target.censored is not None:
        return None
    if needs_float64(_job(examples, parameters))[0]:
        return None
    n_classes = len(examples.members)
    max_iter = _LIBSVM_MOST_WORK // (len(examples) * max(1, n_classes - 1))
    epsilon = None if examples.targets is None else parameters.epsilon
    model = unfitted_svm(
        parameters.kernel, parameters.gamma, epsilon, C=parameters.C, cache_size=400, max_iter=max_iter
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(examples.matrix, examples.labels if examples.targets is None else examples.targets, examples.weights)
    if model.fit_status_:
        return None
    sign = sign_of(model)
    n_vectors = np.bincount(examples.labels[model.support_], minlength=n_classes).astype(np.int64)
    arrays = examples.matrix[model.support_], n_vectors, sign * model.dual_coef_, sign * model.intercept_
    return SupportVectorMachine(parameters.gamma, *arrays, parameters.kernel)


def fit_by_our_solver(
    examples: Examples, parameters: Parameters, n_threads: int, poll: Callable[[int], None]
) -> SupportVectorMachine:
    """`poll` is told how many more pairs have ended. What it raises abandons the fit."""
    from gasvm_gpu.engines.cpu.scorer import CpuScorer  # which imports Numba

    pairs, solutions = examples.pairs, []
    scorer, at_once = CpuScorer(min(n_threads, len(pairs))), _PAIRS_PER_THREAD * n_threads
    for start in range(0, len(pairs), at_once):
        rows = [np.concatenate([examples.members[label] for label in pair]) for pair in pairs[start : start + at_once]]
        for own, scores in zip(
            rows, scorer.score([_job(examples[own], parameters) for own in rows], poll), strict=True
        ):
            assert scores.coefficients is not None and scores.biases is not None
            solutions.append(Solution(own, scores.coefficients.ravel(), scores.biases.item()))
    return examples.machine(parameters, solutions)

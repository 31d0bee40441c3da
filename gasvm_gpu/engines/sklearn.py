"""The `sklearn` engine: one SVC or SVR per candidate and split. The other engines are tested against it."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR

from gasvm_gpu.core.problem import Scores
from gasvm_gpu.engines.pair_fits import PairFit, score_by_pairs, score_by_precision
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, ignore
from gasvm_gpu.svm.vote import class_pairs

_CACHE_MIB = 200  # scikit-learn's default
_FAR = 1e6  # above any prediction of a standardised target


class SklearnScorer:
    def __init__(self, n_threads: int, kernel_bytes: int | None = None) -> None:
        self._n_threads = n_threads
        self._cache_mib = min(_CACHE_MIB, (kernel_bytes or math.inf) / n_threads / 2**20)

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        by_libsvm = partial(score_by_pairs, self._solve, n_threads=self._n_threads)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is returned as data
            return score_by_precision(by_libsvm, jobs, poll, self._n_threads)

    def _solve(self, fits: list[PairFit], abandoned: Callable[[], bool]) -> None:
        """One model has all of them: its pairs are those of the classes that it saw."""
        one = fits[0]
        model, rows = self._fitted(one)
        sign = -1.0 if len(fits) > 1 else 1.0  # with several pairs SVC keeps LIBSVM's sign, which favours the first
        decide = model.decision_function if one.problem.targets is None else model.predict
        values = decide(one.points(one.held_out)) if len(one.held_out) else np.empty(0)
        coefficients = np.zeros((len(model.dual_coef_), one.problem.n_rows))
        np.add.at(coefficients.T, rows[model.support_], model.dual_coef_.T)
        for pair, (first, second) in enumerate(class_pairs(len(coefficients) + 1)):
            fit = fits[pair]
            fit.b = sign * coefficients[np.where(fit.sides, first, second - 1), fit.rows]
            fit.bias, fit.decisions = sign * model.intercept_[pair], sign * values.reshape(-1, len(fits))[:, pair]
            fit.n_iter, fit.converged = np.ravel(model.n_iter_)[pair], model.fit_status_ == 0

    def _fitted(self, fit: PairFit) -> tuple[SVC | SVR, np.ndarray]:
        """On all of the split's training rows, which it also returns."""
        problem, kernel, rows = fit.problem, fit.problem.kernel, np.flatnonzero(fit.weights)
        # A kernel that LIBSVM lacks is given as a function, which takes the whole matrix's memory.
        settings = kernel.keywords if kernel.in_libsvm else {"kernel": partial(kernel.matrix, gamma=fit.gamma)}
        settings |= {"C": fit.C, "gamma": fit.gamma, "tol": fit.task.tol, "max_iter": fit.task.max_iter or STEP_LIMIT}
        model = SVC(decision_function_shape="ovo", **settings) if problem.targets is None else SVR(**settings)
        model.random_state = 0  # nothing is random, but a fit would draw from NumPy's global generator
        model.cache_size, model.epsilon, y, weights = self._cache_mib, fit.epsilon, problem.truth[rows], fit.weights
        if problem.censored is not None:
            # A tube's loss is the mean of the absolute errors to its two walls, and here one may be far off.
            y = np.concatenate([y - fit.epsilon, np.where(problem.censored[rows], _FAR, y + fit.epsilon)])
            model.epsilon, rows, weights = 0.0, np.tile(rows, 2), weights / 2
        return model.fit(fit.points(rows), y, weights[rows]), rows

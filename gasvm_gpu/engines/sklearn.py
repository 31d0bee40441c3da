"""The `sklearn` engine: one SVC or SVR per candidate and split. The other engines are tested against it."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR

from gasvm_gpu.core.problem import Scores
from gasvm_gpu.engines.large_c import put, score_by_precision
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, ignore
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.svm.kernels import Floats, Kernel
from gasvm_gpu.svm.vote import class_pairs

_CACHE_MIB = 200  # scikit-learn's default
_FAR = 1e6  # above any prediction of a standardised target


def _unfitted_svm(kernel: Kernel, epsilon: float | None, **settings: Any) -> SVC | SVR:
    """An SVR if there is an epsilon."""
    # A kernel that LIBSVM lacks is given as a function, which takes the whole matrix's memory.
    settings |= kernel.keywords if kernel.in_libsvm else {"kernel": partial(kernel.matrix, gamma=settings["gamma"])}
    model = SVC(decision_function_shape="ovo", **settings) if epsilon is None else SVR(epsilon=epsilon, **settings)
    model.random_state = 0  # nothing is random, but a fit would draw from NumPy's global generator
    return model


def _sign_of(model: SVC | SVR) -> float:
    """From its values to ours. With more than two classes SVC keeps LIBSVM's sign, which favours a pair's first."""
    return -1.0 if len(model.intercept_) > 1 else 1.0


class SklearnScorer:
    def __init__(self, n_threads: int, kernel_bytes: int | None = None) -> None:
        self._n_threads = n_threads
        self._cache_mib = min(_CACHE_MIB, (kernel_bytes or math.inf) / n_threads / 2**20)

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        return score_by_precision(self._score, jobs, poll, self._n_threads)

    def _score(self, jobs: Sequence[Job], poll: Poll) -> list[Scores]:
        scores = [job.blank_scores() for job in jobs]
        work = [(job, at, own) for job, own in zip(jobs, scores, strict=True) for at in range(len(job.candidates))]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is returned as data
            sizes = [job.fits_per_candidate for job, _, _ in work]
            for_each(len(work), lambda item: self._score_one(*work[item]), self._n_threads, poll, sizes)
        return scores

    def _score_one(self, job: Job, index: int, scores: Scores) -> None:
        job = job.part([index])
        problem, task, one, fitted = job.problem, job.task, job.candidates, job.blank_scores()
        matrix = problem.matrix[:, one.masks[0, problem.column_gene]].astype(np.float64)
        pairs, decisions = np.array(class_pairs(problem.n_classes) or [(0, 0)]), []
        epsilon, max_iter = None if problem.targets is None else one.epsilon[0], task.max_iter or STEP_LIMIT
        settings = {"C": one.C[0], "tol": task.tol, "cache_size": self._cache_mib, "max_iter": max_iter}
        for split, weights in enumerate(task.folds.weights):
            train, test = np.flatnonzero(weights), matrix[task.folds.slot_row[task.folds.slots(split)]]
            observed = train if problem.censored is None else train[~problem.censored[train]]
            present = np.isin(pairs, problem.labels[observed])
            trained, constants = present.all(axis=1), np.where(present[:, 0], -1.0, 1.0) * (epsilon is None)
            decisions.append(np.tile(constants, (len(test), 1)))
            if fitted.biases is not None:
                fitted.biases[0, split] = constants
            if trained.any():
                model = _unfitted_svm(problem.kernel, epsilon, gamma=one.gamma[0], **settings)
                if problem.censored is None:
                    model.fit(matrix[train], problem.truth[train], weights[train])
                else:  # a tube's loss is the mean of the absolute errors to its two walls, and here one may be far off
                    y, width = problem.truth[train], one.epsilon[0]
                    walls, train = [y - width, np.where(problem.censored[train], _FAR, y + width)], np.tile(train, 2)
                    model.epsilon = 0.0
                    model.fit(matrix[train], np.concatenate(walls), weights[train] / 2)
                fitted.n_iter[0] += np.sum(model.n_iter_)
                fitted.converged[0] &= model.fit_status_ == 0
                if fitted.coefficients is not None and fitted.biases is not None:
                    fitted.biases[0, split, trained] = _sign_of(model) * model.intercept_
                    _spread(model, train[model.support_], problem.labels, fitted.coefficients[0, split])
                if len(test):
                    values: Floats = model.decision_function(test) if epsilon is None else model.predict(test)
                    decisions[-1][:, trained] = _sign_of(model) * values.reshape(len(test), -1)
        put(scores, [index], job.scores_of(np.concatenate(decisions)[None], fitted))


def _spread(model: SVC | SVR, vectors: NDArray[np.intp], labels: NDArray[np.int32], coefficients: Floats) -> None:
    """From its layout, which has only the classes and rows that it trained on, to the table's."""
    classes, own = getattr(model, "classes_", np.zeros(2, int)), labels[vectors]
    for rank, values in enumerate(model.dual_coef_):
        other = np.where(classes[rank] < own, classes[rank], classes[rank + 1] - 1).clip(0)
        np.add.at(coefficients, (other, vectors), _sign_of(model) * values)

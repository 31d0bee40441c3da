"""The `sklearn` engine: one SVC or SVR per candidate and split. The other engines are tested against it."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR

from gasvm_gpu.core.problem import Scores, summed_errors
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, ignore
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.svm.vote import class_pairs

_CACHE_MIB = 200  # scikit-learn's default


class SklearnScorer:
    def __init__(self, n_threads: int, kernel_bytes: int | None = None) -> None:
        self._n_threads = n_threads
        self._cache_mib = min(_CACHE_MIB, (kernel_bytes or math.inf) / n_threads / 2**20)

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        scores = [job.blank_scores() for job in jobs]
        work = [(job, at, own) for job, own in zip(jobs, scores, strict=True) for at in range(len(job.candidates))]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is returned as data
            sizes = [job.fits_per_candidate for job, _, _ in work]
            for_each(len(work), lambda item: self._score_one(*work[item]), self._n_threads, poll, sizes)
        return scores

    def _score_one(self, job: Job, index: int, scores: Scores) -> None:
        problem, candidates, folds, targets = job.problem, job.candidates, job.task.folds, job.problem.targets
        matrix = problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(np.float64)
        predicted = np.empty(folds.n_slots)
        for split, weights in enumerate(folds.weights):
            slots = folds.slots(split)
            train, test = np.flatnonzero(weights), folds.slot_row[slots]
            present = np.unique(problem.labels[train])
            model = None
            if len(present) > (targets is None):
                y = problem.labels if targets is None else targets
                model = self._model(job, index).fit(matrix[train], y[train], sample_weight=weights[train])
                scores.converged[index] &= model.fit_status_ == 0
                scores.n_iter[index] += np.sum(model.n_iter_)
            untrained = present[0] if len(present) else 0
            predictions = model.predict(matrix[test]) if model else np.full(len(test), untrained)
            if targets is None:
                np.add.at(scores.confusion[index, split], (problem.labels[test], predictions), 1)
            predicted[slots] = predictions
            if scores.predictions is not None:
                scores.predictions[index, slots] = predictions
            if scores.decisions is not None:
                scores.decisions[index, slots] = (
                    _pair_decisions(model, matrix[test], present, problem.n_classes)
                    if targets is None
                    else predictions[:, None]
                )
        if scores.errors is not None and targets is not None:
            scores.errors[index] = summed_errors(predicted, targets, folds)

    def _model(self, job: Job, index: int) -> SVC | SVR:
        candidates, task = job.candidates, job.task
        settings = job.problem.kernel.keywords | {
            "C": candidates.C[index],
            "gamma": candidates.gamma[index],
            "tol": task.tol,
            "cache_size": self._cache_mib,
            "max_iter": STEP_LIMIT if task.max_iter is None else task.max_iter,
        }
        model = (
            SVC(decision_function_shape="ovo", **settings)
            if job.problem.targets is None
            else SVR(epsilon=candidates.epsilon[index], **settings)
        )
        model.random_state = 0  # nothing is random, but a fit would draw from NumPy's global generator
        return model


def _pair_decisions(
    svc: SVC | None, rows: NDArray[np.float64], present: NDArray[np.int32], n_classes: int
) -> NDArray[np.float64]:
    pairs = np.array(class_pairs(n_classes))
    trained = np.isin(pairs, present)
    decisions = np.tile(np.where(trained[:, 0], -1.0, 1.0), (len(rows), 1))
    if svc:
        values = svc.decision_function(rows)
        # With more than two classes SVC keeps LIBSVM's sign, which favours a pair's first class.
        decisions[:, trained.all(axis=1)] = values[:, None] if values.ndim == 1 else -values
    return decisions

"""Other ways to make the same fits of classes, each at its defaults. Each gives a workload's predictions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.svm import SVC

from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Task


def _fits(work: Job) -> Iterator[tuple[float, float, Any, Any, Any]]:
    """C, gamma, the training rows, their labels and the new rows, for each candidate and split."""
    problem, folds = work.problem, work.task.folds
    for C, gamma, mask in zip(work.candidates.C, work.candidates.gamma, work.candidates.masks, strict=True):
        matrix = problem.matrix[:, mask[problem.column_gene]].astype(np.float64)
        for split, train in enumerate(folds.weights > 0):
            yield (
                float(C),
                float(gamma),
                matrix[train],
                problem.labels[train],
                matrix[folds.slot_row[folds.slots(split)]],
            )


def _svc(C: float, gamma: float, train: Any, labels: Any, test: Any) -> Any:
    return SVC(C=C, gamma=gamma, tol=Task.tol, max_iter=STEP_LIMIT).fit(train, labels).predict(test)


def _libsvm(C: float, gamma: float, train: Any, labels: Any, test: Any) -> Any:
    from libsvm.svmutil import svm_predict, svm_train

    # A sparse matrix is converted by compiled code, and a dense one row by row in Python.
    model = svm_train(labels, sparse.csr_matrix(train), f"-q -c {C!r} -g {gamma!r} -e {Task.tol} -m 200")
    return np.array(svm_predict([], sparse.csr_matrix(test), model, "-q")[0], np.int32)


def _intelex(C: float, gamma: float, train: Any, labels: Any, test: Any) -> Any:
    from sklearnex import config_context, svm

    with config_context(allow_sklearn_after_onedal=False):
        model = svm.SVC(C=C, gamma=gamma, tol=Task.tol, n_jobs=1).fit(train, labels)
        assert hasattr(model, "_onedal_estimator"), "the fit was handed to scikit-learn"
        return model.predict(test)


def _predictions(fit: Callable[..., Any], n_jobs: int, work: Job) -> Any:
    parts = joblib.Parallel(n_jobs)(joblib.delayed(fit)(*each) for each in _fits(work))
    return np.concatenate(parts).reshape(len(work.candidates), -1)


PEERS: dict[str, Callable[[Job], Any]] = {
    "SVC on all cores": partial(_predictions, _svc, -1),
    "LIBSVM": partial(_predictions, _libsvm, 1),
    "intelex": partial(_predictions, _intelex, 1),
}

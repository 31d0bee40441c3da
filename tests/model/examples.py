"""Rows for a final fit, and scikit-learn's model of them."""

import numpy as np
from sklearn.svm import SVC, SVR

from gasvm_gpu.model.examples import Examples
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import count_votes
from gasvm_gpu.targets.classes import Classes
from gasvm_gpu.targets.measurements import Measurements
from gasvm_gpu.targets.target import TargetScale
from tests.tables import planted

KERNELS = [Kernel(), Kernel("linear"), Kernel("poly", 2, 1.0)]


def examples_from(matrix, labels, weights, targets=None):
    target = Classes.of(labels, len(matrix)) if targets is None else Measurements.of(targets, len(matrix))
    return Examples(matrix, target, weights, TargetScale(0.0, 1.0))


def examples_of(n_rows, n_classes, seed=0):
    """With weights. One class stands for a regression."""
    X, y = planted(n_rows, 3, n_classes, seed)
    random = np.random.default_rng(seed + 100)
    targets = np.sin(X[:, 0]) + X[:, 1] * (1 + X[:, 2]) / 2 + random.normal(0, 0.2, n_rows) if n_classes == 1 else None
    return examples_from(X, y, random.uniform(0.2, 1, n_rows) * (1 + 2 * (y == 1)), targets)


def reference(examples, parameters, tol=1e-5):
    settings = parameters.kernel.keywords | {"C": parameters.C, "gamma": parameters.gamma, "tol": tol}
    if examples.target.values is None:
        return SVC(**settings).fit(examples.matrix, examples.labels, examples.weights)
    return SVR(epsilon=parameters.epsilon, **settings).fit(examples.matrix, examples.target.values, examples.weights)


def voted(machine, matrix):
    return count_votes(np.concatenate([*machine.pair_decisions(matrix)]), machine.n_classes).argmax(axis=1)

"""Small problems, and what SVC and SVR make of them. They are called here, not through the `sklearn` engine."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.svm import SVC, SVR

from gasvm_gpu.core.folds import class_weights, weighted_folds
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.pair_fits import score_by_pairs
from gasvm_gpu.engines.protocols import Job, Task, ignore
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import class_pairs
from tests.svm.reference import solve

TOL = 1e-5  # well below the default, so that decision values can be held to CLOSE
CLOSE = 2e-3


class NumpyScorer:
    """The plain SMO solver as a `Scorer`, for small problems. It takes no budget of steps."""

    def score(self, jobs, poll=ignore):
        def plain(fits, abandoned):
            for fit in fits:
                train, kernel = fit.points(fit.rows), fit.problem.kernel
                K = kernel.matrix(train, train, fit.gamma)
                fit.b, fit.bias = solve(K, fit.p, fit.lower, fit.upper, fit.task.tol, fit.epsilon)
                fit.decisions = kernel.matrix(fit.points(fit.held_out), train, fit.gamma) @ fit.b + fit.bias

        return score_by_pairs(plain, jobs, ignore, 1)


def candidates_of(*rows):
    """Each row is (C, gamma, mask)."""
    C, gamma, masks = zip(*rows, strict=True)
    return Candidates(np.array(C, float), np.array(gamma, float), np.array(masks, bool))


# Every row at its bound; a few free rows; a nearly singular kernel matrix; most rows free.
CANDIDATES = candidates_of((0.05, 0.5, [1, 1, 1]), (8, 2, [0, 1, 0]), (300, 0.2, [1, 1, 1]), (50, 20, [1, 1, 0]))
# LIBSVM solves these under every kernel. Sums of the first C are exact: rounding could pick among optimal biases.
MILD = candidates_of((0.0625, 0.5, [1, 1, 1]), (8, 1, [0, 1, 0]), (60, 0.1, [1, 1, 1]), (2, 1.5, [1, 1, 0]))
KERNELS = Kernel(), Kernel("linear"), Kernel("poly"), Kernel("poly", degree=2, coef0=1.0)


@dataclass
class Bound:
    """A scorer, for one job at a time on one problem."""

    scorer: object
    problem: Problem

    def score(self, candidates, task, poll=ignore):
        return self.scorer.score([Job(self.problem, candidates, task)], poll)[0]


def with_epsilon(candidates):
    return replace(candidates, epsilon=np.resize([0.1, 0.0, 0.02, 0.4], len(candidates)))


@dataclass(frozen=True, eq=False)
class Case:
    problem: Problem
    splits: list
    class_weight: object = None

    @classmethod
    def of(cls, *class_sizes, shift=0.2, n_splits=3):
        """Four columns in three genes. The classes overlap, and their rows are shuffled."""
        random = np.random.default_rng(0)
        labels = random.permutation(np.repeat(np.arange(len(class_sizes), dtype=np.int32), class_sizes))
        matrix = (random.random((len(labels), 4)) + shift * labels[:, None]).astype(np.float32)
        problem = Problem(matrix, labels, len(class_sizes), np.array([0, 1, 1, 2], np.int32))
        return cls(problem, list(StratifiedKFold(n_splits).split(matrix, labels)))

    def with_matrix(self, matrix):
        return replace(self, problem=replace(self.problem, matrix=matrix))

    def with_kernel(self, kernel):
        return replace(self, problem=replace(self.problem, kernel=kernel))

    def task(self, **settings):
        labels, classes = self.problem.labels, np.arange(self.problem.n_classes)
        by_class = np.array([class_weights(self.class_weight, classes, labels[train]) for train, _ in self.splits])
        folds = weighted_folds(self.splits, np.ones(len(labels)))
        folds = replace(folds, weights=folds.weights * by_class[:, labels])  # each split is balanced as by SVC
        return Task(folds, **{"tol": TOL, "keep_predictions": True, "keep_decisions": True, **settings})

    def svc(self, candidates):
        """Predictions (candidates, slots) and decision values (candidates, slots, pairs)."""
        answers = [[self._fit(candidates, k, *split) for split in self.splits] for k in range(len(candidates))]
        return (np.array([np.concatenate([fit[part] for fit in fits]) for fits in answers]) for part in (0, 1))

    def _fit(self, candidates, index, train, test):
        problem = self.problem
        X, y = problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(np.float64), problem.labels
        present, pairs = np.unique(y[train]), np.array(class_pairs(problem.n_classes))
        decisions = np.tile(np.where(np.isin(pairs[:, 0], present), -1.0, 1.0), (len(test), 1))
        if len(present) == 1:
            return np.full(len(test), present[0]), decisions
        settings = {"tol": TOL / 10, "class_weight": self.class_weight, "decision_function_shape": "ovo"}
        settings |= svm_settings(problem.kernel)
        svc = SVC(C=candidates.C[index], gamma=candidates.gamma[index], **settings).fit(X[train], y[train])
        values = svc.decision_function(X[test])
        decisions[:, np.isin(pairs, present).all(axis=1)] = values[:, None] if len(present) == 2 else -values
        return svc.predict(X[test]), decisions

    def assert_like_svc(self, scores, candidates, close=CLOSE):
        """Returns SVC's decision values."""
        predictions, decisions = self.svc(candidates)
        assert scores.converged.all()
        assert_allclose(scores.decisions, decisions, rtol=close, atol=close, equal_nan=False)
        clear = (np.abs(decisions) > 2 * close).all(axis=2)
        assert_array_equal(scores.predictions[clear], predictions[clear])

        counted = np.zeros_like(scores.confusion)
        split = np.concatenate([np.full(len(test), number) for number, (_, test) in enumerate(self.splits)])
        truth = self.problem.labels[np.concatenate([test for _, test in self.splits])]
        np.add.at(counted, (np.arange(len(candidates))[:, None], split, truth, scores.predictions), 1)
        assert_array_equal(scores.confusion, counted)
        return decisions


@dataclass(frozen=True, eq=False)
class Regression:
    problem: Problem
    folds: Folds

    @classmethod
    def of(cls, n_rows, kernel=KERNELS[0], n_splits=3, weighted=False):
        """Four columns in three genes, and a curved, noisy target."""
        random = np.random.default_rng(0)
        matrix = random.random((n_rows, 4)).astype(np.float32)
        targets = np.sin(4 * matrix[:, 0]) + 2 * matrix[:, 1] * matrix[:, 2] + random.normal(0, 0.2, n_rows)
        problem = Problem(matrix, np.zeros(n_rows, np.int32), 1, np.array([0, 1, 1, 2], np.int32), kernel, targets)
        trains, tests = zip(*KFold(n_splits, shuffle=True, random_state=0).split(matrix), strict=True)
        weights = random.choice([0, 0.3, 1, 4], n_rows) if weighted else None
        trained = np.array([np.isin(np.arange(n_rows), train) for train in trains])
        return cls(problem, Folds.of(trained * weights if weighted else trained, tests, weights))

    def task(self, **settings):
        return Task(self.folds, **{"tol": TOL, "keep_predictions": True, "keep_decisions": True, **settings})

    def assert_like_svr(self, scores, candidates, close=CLOSE):
        problem, folds, y = self.problem, self.folds, self.problem.targets
        assert scores.converged.all() and scores.predictions is None and not scores.confusion.any()
        for index, split in np.ndindex(len(candidates), folds.n_splits):
            X = problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(np.float64)
            C, gamma, epsilon = (values[index] for values in candidates.parameters)
            train, test = folds.weights[split] > 0, folds.slot_row[folds.slots(split)]
            svr = SVR(C=C, gamma=gamma, epsilon=epsilon, tol=TOL / 10, **svm_settings(problem.kernel))
            svr.fit(X[train], y[train], sample_weight=folds.weights[split, train])
            predicted = scores.decisions[index, folds.slots(split), 0]
            assert_allclose(predicted, svr.predict(X[test]), rtol=close, atol=close, equal_nan=False)
            residuals, weights = predicted - y[test], folds.score_weights[folds.slots(split)]
            assert_allclose(scores.errors[index, split], [weights @ residuals**2, weights @ abs(residuals)], rtol=1e-12)


def svm_settings(kernel):
    return {"kernel": kernel.name, "degree": kernel.degree, "coef0": kernel.coef0}


def assert_same(scores, others):
    """To the bit."""
    assert scores.decisions is None or np.isfinite(scores.decisions).all()
    for field in fields(scores):
        assert_array_equal(getattr(scores, field.name), getattr(others, field.name), err_msg=field.name)

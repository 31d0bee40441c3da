"""Fits whose C is too large for float32 kernel values."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from gasvm_gpu import GASVMRegressor
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines import pair_fits
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.svm.dual import solve_dense
from tests.engines.reference import KERNELS, MILD, Case, Regression, assert_same, candidates_of, with_epsilon


def scored(job, engine="cpu", n_threads=1, **poll):
    return choose_engine(engine, n_threads).scorer().score([job], **poll)[0]


def spectra(n_rows=80):
    """The target lies along a direction that has a hundred-millionth of the variance."""
    random = np.random.default_rng(0)
    factors, loadings = random.normal(size=(n_rows, 5)), random.normal(size=(5, 30))
    X = (0.5 + 0.1 * (factors * np.logspace(0, -4, 5)) @ loadings).astype(np.float32)
    return X, factors[:, -1] + random.normal(0, 0.05, n_rows)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_the_dense_solver_gives_the_values_of_svc_and_svr(kernel, monkeypatch):
    monkeypatch.setattr(pair_fits, "MOST_FOR_FLOAT32", 0.0)
    case = replace(Case.of(21, 18, 23).with_kernel(kernel), class_weight={0: 2.5})
    train, test = case.splits[1]
    case.splits[1] = train[case.problem.labels[train] != 1], test
    case.assert_like_svc(scored(Job(case.problem, MILD[1:], case.task())), MILD[1:])
    regression, candidates = Regression.of(40, kernel, weighted=True), with_epsilon(MILD)[1:]
    regression.assert_like_svr(scored(Job(regression.problem, candidates, regression.task())), candidates)


@pytest.mark.parametrize("engine", ["cpu", "sklearn"])
def test_a_huge_c_finds_the_faint_direction_and_the_least_absolute_errors(engine):
    (X, y), train, test = spectra(), np.arange(80) < 60, np.arange(60, 80)
    problem = Problem(X, np.zeros(80, np.int32), 1, np.zeros(30, np.int32), KERNELS[1], y)
    task = Task(Folds.of(train[None], [np.arange(80)]), keep_decisions=True)
    scores = scored(Job(problem, Candidates(np.array([1e9]), np.ones(1), np.ones((1, 1), bool)), task), engine)
    errors = np.abs(scores.decisions.ravel() - y)
    assert scores.converged.all() and errors[test].mean() < 0.1
    # With so little penalty it is a linear programme, on the five directions that the rows have.
    A = np.column_stack([np.linalg.svd(X - X.mean(axis=0))[0][train, :5], np.ones(60)])
    bounds = [(None, None)] * 6 + [(0, None)] * 120
    least = linprog([0] * 6 + [1] * 120, A_eq=np.hstack([A, np.eye(60), -np.eye(60)]), b_eq=y[train], bounds=bounds)
    assert_allclose(errors[train].sum(), least.fun, rtol=0.1)


@pytest.mark.parametrize("C", [1e5, 1e7])
def test_a_long_linear_fit_through_its_columns_is_that_of_the_whole_matrix(C):
    problem = Case.of(200, 150).problem
    X, y = np.round(4 * problem.matrix.astype(float)), 2.0 * problem.labels - 1  # many rows lie on the margin
    fits = [
        solve_dense(K, -y, np.minimum(C * y, 0), np.maximum(C * y, 0), 0.0, 1e-3, lambda: False) for K in (X, X @ X.T)
    ]
    assert all(converged for *_, converged in fits)
    assert_allclose(*(X @ (b @ X) + bias for b, bias, *_ in fits), atol=2e-3)


def test_a_batch_of_both_kinds_scores_each_as_it_does_alone():
    case, finished = Case.of(21, 18, 23), []
    candidates = candidates_of(*((C, 2.0, [1, 1, 1]) for C in (1e8, 2**15, 1e6, 1)))
    job = Job(case.problem, candidates, case.task(keep_coefficients=True))
    assert_array_equal(pair_fits.needs_float64(job), [True, False, True, False])
    alone = Scores.joined(scored(replace(job, candidates=candidates[[at]])) for at in range(4))
    assert_same(scored(job, n_threads=2, poll=finished.append), alone)
    assert alone.converged.all() and sum(finished) == job.n_fits


def test_equal_rows_of_a_fold_get_equal_values():
    case = Case.of(40, 33)
    case = case.with_matrix(np.round(case.problem.matrix))
    job = Job(case.problem, candidates_of((1e7, 1.0, [1, 1, 1])), case.task())
    rows = case.problem.matrix[job.task.folds.slot_row[job.task.folds.slots(0)]]
    assert len(set(scored(job).decisions[0, job.task.folds.slots(0), 0])) <= len(np.unique(rows, axis=0)) < len(rows)


def test_the_final_fit_carries_a_huge_c():
    X, y = spectra()
    settings = {"population_size": 4, "max_generations": 1, "random_state": 0, "n_jobs": 1}
    model = GASVMRegressor(kernel="linear", C_range=(1e7, 1e8), **settings).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.95

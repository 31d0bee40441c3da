"""A regression in which some targets are only lower bounds, held against the plain solver."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gasvm_gpu.core.problem import counted_pairs
from gasvm_gpu.engines import pair_fits
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job
from tests.engines.reference import CLOSE, KERNELS, MILD, Regression, with_epsilon
from tests.svm.reference import solve

CANDIDATES = with_epsilon(MILD)[1:]


def job_of(kernel=KERNELS[0], share=0.4, **settings):
    case = Regression.of(70, kernel, weighted=True)
    problem = replace(case.problem, censored=np.random.default_rng(1).random(70) < share)
    return Job(problem, CANDIDATES, case.task(**settings))


def plain_decisions(job):
    problem, folds, decisions = job.problem, job.task.folds, np.empty((len(CANDIDATES), job.task.folds.n_slots))
    for index, split in np.ndindex(len(CANDIDATES), folds.n_splits):
        X = problem.matrix[:, CANDIDATES.masks[index, problem.column_gene]].astype(float)
        K, upper = problem.kernel.matrix(X, X, CANDIDATES.gamma[index]), CANDIDATES.C[index] * folds.weights[split]
        b, bias = solve(K, -problem.targets, -upper * ~problem.censored, upper, 1e-5, CANDIDATES.epsilon[index])
        decisions[index, folds.slots(split)] = K[folds.slot_row[folds.slots(split)]] @ b + bias
    return decisions


@pytest.mark.parametrize("kernel", KERNELS[:2], ids=str)
@pytest.mark.parametrize("way", ["cpu", "sklearn", "C_path", "float64"])
def test_values_coefficients_and_counts_are_the_plain_solvers(kernel, way, monkeypatch):
    if way == "float64":
        monkeypatch.setattr(pair_fits, "MOST_FOR_FLOAT32", 0.0)
    job = job_of(kernel, keep_coefficients=True, C_path=(0.5, 2.0, 8.0, 60.0) * (way == "C_path"))
    seeded = replace(job, task=replace(job.task, keep_decisions=False, keep_coefficients=False))
    scores, counts = choose_engine("sklearn" if way == "sklearn" else "cpu", 1).scorer().score([job, seeded])
    expected, problem = plain_decisions(job), job.problem
    assert scores.converged.all() and counts.decisions is None
    assert_allclose(scores.decisions[..., 0], expected, atol=CLOSE)
    assert scores.coefficients[..., problem.censored].min() > -1e-9
    assert_allclose(
        counts.errors, counted_pairs(expected, problem.targets, problem.censored, job.task.folds), rtol=0.02
    )


@pytest.mark.parametrize("engine", ["cpu", "sklearn"])
def test_with_every_row_censored_there_is_no_fit(engine):
    (scores,) = choose_engine(engine, 1).scorer().score([job_of(share=1.0, keep_coefficients=True)])
    assert not scores.decisions.any() and not scores.coefficients.any()

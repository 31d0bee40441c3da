"""The linear kernel on tables that are long enough for sweeps."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.engines.protocols import Job
from gasvm_gpu.svm.kernels import Kernel
from tests.engines.reference import Case, Regression, candidates_of, with_epsilon
from tests.engines.test_held_out_labels import job_of, noise

LINEAR = Kernel("linear")
CANDIDATES = candidates_of((0.0625, 1, [1, 1, 1]), (1, 1, [0, 1, 0]), (8, 1, [1, 1, 1]))


def scores_of(case, candidates, **settings):
    return CpuScorer(1).score([Job(case.problem, candidates, case.task(**settings))])[0]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("class_sizes", [(601, 302), (411, 93, 502)], ids=str)
@pytest.mark.parametrize("settings", [{}, {"C_path": (0.0625, 1.0, 8.0)}], ids=str)
def test_classes_are_svcs(class_sizes, class_weight, settings):
    case = replace(Case.of(*class_sizes).with_kernel(LINEAR), class_weight=class_weight)
    cold = scores_of(case, CANDIDATES[1:], **settings)
    case.assert_like_svc(cold, CANDIDATES[1:])
    seeded = scores_of(case, CANDIDATES[1:], keep_decisions=False, **settings)
    assert (seeded.predictions == cold.predictions).mean() > 0.998


@pytest.mark.parametrize("weighted", [False, True])
def test_a_regression_is_svrs(weighted):
    case, candidates = Regression.of(803, LINEAR, weighted=weighted), with_epsilon(CANDIDATES)
    case.assert_like_svr(scores_of(case, candidates), candidates)


def test_columns_far_from_zero_give_the_same_values():
    case = Case.of(500, 400).with_kernel(LINEAR)
    near = np.rint(64 * case.problem.matrix) / 64  # so that float32 holds the far ones exactly
    values = (scores_of(case.with_matrix(near + shift), CANDIDATES[1:]).decisions for shift in (0, 4096))
    assert_allclose(*values, atol=2e-3)


def test_sweeps_leave_smo_fewer_steps_than_there_are_support_vectors_to_set():
    scores = scores_of(Case.of(1500, 1500).with_kernel(LINEAR), CANDIDATES[:1], keep_coefficients=True, tol=0.1)
    assert scores.converged.all() and scores.n_iter[0] < np.count_nonzero(scores.coefficients) / 10


@pytest.mark.parametrize("shares", [(0.6, 0.4), (0.5, 0.4, 0.1), None], ids=str)
@pytest.mark.parametrize("tol", [1e-3, 0.1])
def test_a_folds_values_stay_when_its_labels_are_shuffled(shares, tol):
    problems, fold = [noise(0, shares, LINEAR, 1000, counts=False) for _ in range(2)], slice(400, 600)
    np.random.default_rng(1).shuffle(problems[1].truth[fold])
    jobs = [job_of(problem, (0.03, 1.0), tol=tol) for problem in problems]
    assert_allclose(*(each.decisions[:, fold] for each in CpuScorer(1).score(jobs)), rtol=0, atol=1e-9)

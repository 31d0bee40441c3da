"""Coefficients, the Laplace kernel, censored times and a C too large for float32, on the GPU engines."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gasvm_gpu.core.problem import Folds, counted_pairs
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.protocols import Job, Task, or_raise
from gasvm_gpu.errors import InputError
from gasvm_gpu.svm.kernels import Kernel
from tests.engines.cuda.test_scorer import seeded
from tests.engines.reference import (
    CANDIDATES,
    CLOSE,
    KERNELS,
    MILD,
    Case,
    NumpyScorer,
    Regression,
    assert_same,
    candidates_of,
    with_epsilon,
)

CASES = {"two classes": Case.of(15, 12), "four classes": Case.of(9, 7, 10, 6), "regression": Regression.of(27)}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(params=["cuda", "cuml"])
def engine(request):
    request.getfixturevalue({"cuda": "gpu", "cuml": "cuml_library"}[request.param])
    return choose_engine(request.param, n_jobs=1)


@each_case
@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[3]], ids=str)
def test_coefficients_and_biases_are_scikit_learns_even_with_no_row_held_out(engine, case, kernel):
    problem, candidates = replace(case.problem, kernel=kernel), with_epsilon(MILD)[[3]]
    whole = Task(Folds.of(np.ones((1, problem.n_rows)), [np.zeros(0, int)]), 1e-6, keep_coefficients=True)
    jobs = [Job(problem, candidates, task) for task in (case.task(keep_coefficients=True, tol=1e-6), whole)]
    for ours, theirs in zip(or_raise(engine.answer(jobs)), choose_engine("sklearn", 1).answer(jobs), strict=True):
        assert_allclose(ours.coefficients, theirs.coefficients, atol=CLOSE)
        assert_allclose(ours.biases, theirs.biases, atol=CLOSE)


@each_case
def test_the_laplace_kernel_gives_the_numpy_solvers_values_or_is_refused(engine, case):
    candidates = with_epsilon(MILD) if isinstance(case, Regression) else MILD
    job = Job(replace(case.problem, kernel=Kernel("laplace")), candidates[1:], case.task())
    (answer,) = engine.answer([job])
    if engine.name == "cuml":
        assert isinstance(answer, InputError) and "no laplace kernel" in str(answer)
    else:
        assert_allclose(answer.decisions, NumpyScorer().score([job])[0].decisions, atol=CLOSE)


def survival(share, **settings):
    """Its times are rounded, so that some tie."""
    case = Regression.of(70, **settings)
    censored = np.random.default_rng(1).random(70) < share
    return replace(case, problem=replace(case.problem, targets=case.problem.targets.round(1), censored=censored))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("warm", [False, True], ids=["cold", "seeded"])
def test_censored_rows_are_fitted_as_by_the_numpy_solver_and_their_pairs_counted(gpu, weighted, warm):
    case, scorer = survival(0.4, weighted=weighted), CudaScorer()
    job = Job(case.problem, with_epsilon(CANDIDATES)[1:], seeded(case) if warm else case.task())
    (scores,), (expected,) = scorer.score([job]), NumpyScorer().score([job])
    assert scores.converged.all() and scorer.tally["newton_steps"] > 0
    assert_allclose(scores.decisions, expected.decisions, atol=CLOSE, rtol=CLOSE)
    pairs = counted_pairs(scores.decisions[..., 0], case.problem.targets, case.problem.censored, case.folds)
    assert_allclose(scores.errors, pairs, rtol=1e-12)


def test_with_every_row_censored_there_is_nothing_to_fit_or_cuml_refuses(engine):
    case = survival(1.0)
    (answer,) = engine.answer([Job(case.problem, with_epsilon(MILD), case.task())])
    if engine.name == "cuml":
        assert isinstance(answer, InputError) and "censored" in str(answer)
    else:
        assert answer.converged.all() and not answer.decisions.any() and not answer.errors.any()


def test_a_c_too_large_for_float32_is_solved_as_on_the_host_and_the_others_as_if_alone(engine):
    case, finished = CASES["two classes"], []
    job = Job(case.problem, candidates_of((1e8, 2, [1, 1, 1]), (4, 2, [1, 1, 1])), case.task())
    mixed, alone = engine.answer([job, replace(job, candidates=job.candidates[1:])], finished.append)
    assert_same(mixed.part(slice(1)), choose_engine("sklearn", 1).answer([job])[0].part(slice(1)))
    assert_same(mixed.part(slice(1, 2)), alone)
    assert sum(finished) == 3 * job.fits_per_candidate

"""A held-out row's label has no part in its decision value. The tables are noise, where only a leak can score."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.model_selection import KFold

from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job, Task
from tests.engines.reference import KERNELS

ENGINES = ["cpu", "cuda", "sklearn"]
C_PATH = (1e-4, 0.03, 1.0, 30.0)
SETTINGS = pytest.mark.parametrize("settings", [{}, {"tol": 0.1}, {"C_path": C_PATH}], ids=str)
TARGETS = pytest.mark.parametrize("shares", [(0.8, 0.2), (0.5, 0.3, 0.2), None], ids=str)


@pytest.fixture(params=ENGINES)
def scorer(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return choose_engine(request.param, n_jobs=1).scorer()


def noise(seed, shares, kernel=KERNELS[0], n_rows=150, counts=True):
    """Without the classes' shares, it is a regression."""
    random = np.random.default_rng(seed)
    matrix = (random.poisson(2, (n_rows, 2)) / 8 if counts else random.random((n_rows, 2))).astype(np.float32)
    labels = random.choice(len(shares or [1]), n_rows, p=shares).astype(np.int32)
    targets = None if shares else random.normal(size=n_rows)
    return Problem(matrix, labels, len(shares or [1]), np.arange(2, dtype=np.int32), kernel, targets)


def job_of(problem, C=C_PATH, gamma=1.0, **settings):
    trains, tests = zip(*KFold(5).split(problem.matrix), strict=True)
    folds = Folds.of(np.array([np.isin(np.arange(problem.n_rows), train) for train in trains]), tests)
    candidates = Candidates(np.array(C), np.full(len(C), gamma), np.ones((len(C), 2), bool), np.full(len(C), 0.1))
    return Job(problem, candidates, Task(folds, **{"keep_decisions": True, **settings}))


@TARGETS
@SETTINGS
@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_equal_rows_of_a_fold_get_equal_values(scorer, shares, settings, kernel):
    job = job_of(noise(0, shares, kernel), **settings)
    keys = np.column_stack([np.arange(150) // 30, job.problem.matrix])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    decisions = scorer.score([job])[0].decisions
    assert (job.problem.truth != job.problem.truth[first[group]]).sum() > 10
    assert_array_equal(decisions, decisions[:, first[group]])


@TARGETS
@SETTINGS
def test_a_folds_values_stay_when_its_labels_are_shuffled(scorer, shares, settings):
    problems, fold = [noise(0, shares, counts=False) for _ in range(2)], slice(60, 90)
    np.random.default_rng(1).shuffle(problems[1].truth[fold])
    original, shuffled = (
        each.decisions[:, fold] for each in scorer.score([job_of(p, C_PATH[:2], **settings) for p in problems])
    )
    assert_allclose(shuffled, original, rtol=0, atol=1e-9)


@pytest.mark.parametrize("shares", [(0.8, 0.2), None], ids=str)
@pytest.mark.filterwarnings("ignore:An input array is constant")
@SETTINGS
def test_values_do_not_rank_the_labels(scorer, shares, settings):
    jobs = [job_of(noise(seed, shares), **settings) for seed in range(12)]
    ranked = [
        [spearmanr(values[at : at + 30, 0], job.problem.truth[at : at + 30]).statistic for values in scores.decisions]
        for job, scores in zip(jobs, scorer.score(jobs), strict=True)
        for at in range(0, 150, 30)
    ]
    assert abs(np.nanmean(ranked, axis=0)).max() < 0.1  # three standard errors


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("C", "gamma"), [(1e-5, 1.0), (1.0, 1e-5), (1.0, 1e9)])
def test_a_machine_whose_values_are_all_near_zero_is_right_by_chance(scorer, n_classes, C, gamma):
    problems = [noise(seed, [1 / n_classes] * n_classes, counts=False) for seed in range(12)]
    for problem in problems:
        problem.labels[:] = np.arange(150) % n_classes
    counts = sum(
        each.confusion[0] for each in scorer.score([job_of(p, [C], gamma, keep_decisions=False) for p in problems])
    )
    assert abs(counts.sum(axis=0).trace() / counts.sum() - 1 / n_classes) < 0.05

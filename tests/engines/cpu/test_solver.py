"""What is particular to the `cpu` solver. The suite for all engines holds it against SVC on small problems."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC, SVR

from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.engines.cpu import allocation
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.errors import InputError
from gasvm_gpu.svm.reference import pulls
from tests.engines.reference import (
    CANDIDATES,
    KERNELS,
    MILD,
    Case,
    Regression,
    assert_same,
    candidates_of,
    svm_settings,
    with_epsilon,
)

ALL = [1, 1, 1]
SHAPES = pytest.mark.parametrize("class_sizes", [(150, 131), (70, 33, 52, 17)], ids=str)
EITHER_WAY = pytest.mark.parametrize("shortcuts", [False, True])


def scores_of(case, candidates=CANDIDATES, n_threads=1, shortcuts=False, **settings):
    return CpuScorer(case.problem, n_threads, **settings).score(candidates, case.task(shortcuts=shortcuts))


def widened(case):
    """With 150 columns, of which the last gene has all but three: enough for the whole matrix of distances."""
    noise = 0.1 * np.random.default_rng(1).random((case.problem.n_rows, 146), np.float32)
    matrix, genes = np.hstack([case.problem.matrix, noise]), np.append(case.problem.column_gene, np.full(146, 2))
    return replace(case, problem=replace(case.problem, matrix=matrix, column_gene=genes))


@pytest.mark.parametrize("start", ["cold", "from other splits", "from smaller Cs"])
@given(st.integers(2, 70), st.integers(2, 70), st.floats(-5, 15), st.floats(-15, 5))
def test_a_fit_meets_the_optimality_conditions_on_an_exact_kernel_matrix(start, n_first, n_second, log_C, log_gamma):
    case, C, gamma = Case.of(n_first, n_second, n_splits=2), 2**log_C, 2**log_gamma
    labels = np.sort(case.problem.labels)
    problem = replace(case.problem, labels=labels)
    n_others, scorer = 8 * (start == "from other splits"), CpuScorer(problem, 1)
    weights = np.vstack([np.random.default_rng(0).random((n_others, len(labels))) < 0.8, np.ones(len(labels))])
    task = Task(Folds.of(weights, [np.zeros(0, np.int32)] * len(weights)), shortcuts=start != "cold")
    path = tuple(C / 3.0 ** np.arange(9, -1, -1)) if start == "from smaller Cs" else ()
    scorer.score(candidates_of((C, gamma, ALL)), replace(task, C_path=path))
    beta = scorer._spaces[0].fit.beta[: len(labels)]
    if path:  # the bound is a product of the rises
        beta = np.where(np.isclose(abs(beta), C, rtol=1e-12, atol=0), np.sign(beta) * C, beta)

    y = 2.0 * labels - 1
    gradient = y - rbf_kernel(problem.matrix.astype(float), gamma=gamma) @ beta
    lower, upper = np.minimum(C * y, 0), np.maximum(C * y, 0)
    assert ((lower <= beta) & (beta <= upper)).all()
    assert abs(beta.sum()) < 1e-9 * C
    rounding = 2e-7 * np.linalg.norm(beta) * min(1.0, gamma)  # of the kernel's entries to float32
    assert gradient[beta < upper].max() - gradient[beta > lower].min() < task.tol + rounding


@given(st.integers(1, 90), st.floats(-5, 10), st.floats(-15, 3), st.floats(0, 1))
def test_a_regression_meets_the_optimality_conditions_on_an_exact_kernel_matrix(n_rows, log_C, log_gamma, epsilon):
    problem, C, gamma = Regression.of(n_rows + 2).problem, 2**log_C, 2**log_gamma
    task = Task(Folds.of(np.ones((1, problem.n_rows)), [np.zeros(0, np.int32)]))
    candidate = replace(candidates_of((C, gamma, ALL)), epsilon=np.array([epsilon]))
    beta, _ = CpuScorer(problem, 1).coefficients(candidate, task)

    gradient = problem.targets - rbf_kernel(problem.matrix.astype(float), gamma=gamma) @ beta
    rising, falling = pulls(beta, gradient, -C, C, epsilon)
    assert abs(beta).max() <= C and abs(beta.sum()) < 1e-9 * C
    assert rising.max() - falling.min() < task.tol + 2e-7 * np.linalg.norm(beta) * min(1.0, gamma)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_a_regressions_coefficients_and_bias_are_for_the_kernel_itself(kernel):
    problem = Regression.of(50, kernel).problem
    task = Task(Folds.of(np.ones((1, 50)), [np.zeros(0, np.int32)]), tol=1e-6)
    candidate = replace(candidates_of((4, 0.7, [0, 1, 1])), epsilon=np.array([0.1]))
    beta, bias = CpuScorer(problem, 1).coefficients(candidate, task)
    X = problem.matrix[:, 1:].astype(float)
    svr = SVR(C=4, gamma=0.7, epsilon=0.1, tol=1e-7, **svm_settings(kernel)).fit(X, problem.targets)
    assert_allclose(kernel.matrix(X, X, 0.7) @ beta + bias, svr.predict(X), atol=1e-4)


def test_the_newton_phase_ends_a_nearly_singular_fit_in_a_fraction_of_svcs_steps():
    case = Case.of(100, 100, n_splits=2)
    scores = scores_of(case, candidates_of((2**15, 0.5, ALL)))
    X, y = case.problem.matrix, case.problem.labels
    svc_steps = sum(SVC(C=2**15, gamma=0.5).fit(X[train], y[train]).n_iter_[0] for train, _ in case.splits)
    assert scores.converged.all() and scores.n_iter[0] < svc_steps / 20


def test_smo_finishes_a_fit_whose_free_rows_outgrow_the_basis(monkeypatch):
    monkeypatch.setattr(allocation, "MAX_BASIS", 80)
    case, candidates = Case.of(150, 131), candidates_of((300, 6, ALL), (50, 20, ALL))
    case.assert_like_svc(scores_of(case, candidates), candidates)


@SHAPES
@EITHER_WAY
def test_the_smallest_kernel_cache_gives_the_same_bits(class_sizes, shortcuts):
    case = widened(Case.of(*class_sizes))
    assert_same(scores_of(case, shortcuts=shortcuts, kernel_bytes=1), scores_of(case, shortcuts=shortcuts))


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_the_shortcuts_give_svcs_values(kernel):
    case, candidates = widened(Case.of(40, 33, 17)).with_kernel(kernel), CANDIDATES if kernel.name == "rbf" else MILD
    case.assert_like_svc(scores_of(case, candidates, shortcuts=True), candidates)


def coarse(case, levels=3):
    return case.with_matrix(np.round(case.problem.matrix * levels) / levels)


@SHAPES
@pytest.mark.parametrize("class_weight", [None, {0: 2.5}])
def test_equal_rows_are_solved_as_one_and_give_svcs_values(class_sizes, class_weight):
    case = replace(coarse(Case.of(*class_sizes)), class_weight=class_weight)
    problem, scorer = case.problem, CpuScorer(case.problem, 1)
    case.assert_like_svc(scorer.score(MILD, case.task(shortcuts=True)), MILD)
    distinct = np.unique(np.column_stack([problem.labels, problem.matrix[:, 1:3]]), axis=0)
    for max_iter, labels in (None, distinct[:, 0].astype(int)), (50, problem.labels):
        scorer.score(MILD[1:2], case.task(shortcuts=True, max_iter=max_iter))
        assert_array_equal(scorer._spaces[0].selection.rows.class_size, np.bincount(labels))


def test_rows_whose_hashes_collide_are_not_merged():
    case = coarse(Case.of(60, 51))
    matrix = case.problem.matrix.copy()
    matrix[:, 0] = 1e12  # which leaves no trace of the other columns in a float32 sum
    candidates = MILD[[0, 2, 3]]
    scores = scores_of(case.with_matrix(matrix), candidates, shortcuts=True)
    case.with_matrix(matrix * np.float32([0, 1, 1, 1])).assert_like_svc(scores, candidates)


def test_the_shortcuts_give_svrs_values():
    case, candidates = Regression.of(120), with_epsilon(CANDIDATES)
    case.assert_like_svr(scores_of(case, candidates, shortcuts=True), candidates)


@pytest.mark.parametrize("absent_class", [None, 1])
def test_with_shortcuts_rows_that_no_split_uses_might_as_well_not_be_there(absent_class):
    case = Case.of(70, 33, 52, 17)
    problem, used = case.problem, np.flatnonzero((np.arange(172) % 3 > 0) & (case.problem.labels != absent_class))
    part = replace(problem, matrix=problem.matrix[used], labels=problem.labels[used])
    alone = Case(part, list(StratifiedKFold(3).split(used, part.labels)))
    among = Case(problem, [(used[train], used[test]) for train, test in alone.splits])
    assert_same(scores_of(among, shortcuts=True), scores_of(alone, shortcuts=True))
    among.assert_like_svc(scores_of(among, shortcuts=True), CANDIDATES)


def test_splits_that_are_voted_on_one_at_a_time_agree_with_svc(monkeypatch):
    monkeypatch.setattr(allocation, "_FITS_BYTES", 1)
    case = Case.of(30, 21, 17, 25)
    case.assert_like_svc(scores_of(case), CANDIDATES)


@SHAPES
@EITHER_WAY
@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_what_is_kept_from_the_chromosome_before_changes_no_bit(class_sizes, shortcuts, kernel):
    case = widened(coarse(Case.of(*class_sizes))).with_kernel(kernel)
    candidates = candidates_of(*product((0.1, 4, 200), (0.02, 0.5), (ALL, [1, 1, 0], [0, 1, 1])))
    fresh = Scores.joined(scores_of(case, candidates[at : at + 1], 1, shortcuts) for at in range(len(candidates)))
    for n_threads in (1, 3):
        assert_same(scores_of(case, candidates, n_threads, shortcuts), fresh)


def test_the_short_cuts_of_the_vote_give_the_full_count():
    case = Case.of(*[16] * 7, shift=0.05)
    scorer = CpuScorer(case.problem, 1)
    short, full = (scorer.score(CANDIDATES, case.task(keep_decisions=keep)) for keep in (False, True))
    assert (full.predictions != case.problem.labels[case.task().folds.slot_row]).mean() > 0.5
    assert_array_equal(short.predictions, full.predictions)


def test_a_problem_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(allocation, "free_bytes", lambda: 2**20)
    with pytest.raises(InputError, match=r"needs \d+\.\d MiB on 2 threads, and 1\.0 MiB is free"):
        CpuScorer(Case.of(3000, 3000).problem, 2)


def test_the_kernel_cache_stays_within_its_budget_on_many_rows():
    case = Case.of(20_000, 20_000)
    rows, _ = allocation.sorted_rows(case.problem)
    shelves = allocation.shelves_for(rows, [case.task().folds], 1)
    kernel = allocation.allocate_workspace(rows, case.problem.kernel, shelves, 8 << 20).kernel
    assert 7 << 20 < kernel.cache.nbytes + kernel.own_blocks.nbytes + kernel.distances.nbytes < 9 << 20


@EITHER_WAY
@pytest.mark.parametrize("class_sizes", [(70, 30), (33, 59), (40, 40)], ids=str)
def test_with_balanced_weights_and_every_row_at_its_bound_the_bias_is_svcs(class_sizes, shortcuts):
    case, candidates = replace(Case.of(*class_sizes), class_weight="balanced"), candidates_of((0.1, 0.01, ALL))
    case = coarse(case, 2) if shortcuts else case
    case.assert_like_svc(scores_of(case, candidates, shortcuts=shortcuts), candidates)


@SHAPES
@pytest.mark.parametrize("n_threads", [1, 3])
def test_jobs_scored_together_get_the_scores_and_the_progress_that_they_get_alone(class_sizes, n_threads):
    scorer, finished = CpuScorer(Case.of(*class_sizes).problem, n_threads), [[], [], []]
    cases = [Case.of(*class_sizes, n_splits=n_splits) for n_splits in (2, 5, 3)]
    cases[2] = replace(cases[2], splits=[(train[::2], test[::3]) for train, test in cases[2].splits[:1]])
    tasks = [case.task(shortcuts=True) for case in cases]
    parts = CANDIDATES, CANDIDATES[:0], CANDIDATES[1:]
    jobs = [(part, replace(task, poll=each.append)) for part, task, each in zip(parts, tasks, finished, strict=True)]
    for scores, part, task in zip(scorer.score_together(jobs), parts, tasks, strict=True):
        assert_same(scores, scorer.score(part, task))
    assert list(map(sum, finished)) == list(map(len, parts))

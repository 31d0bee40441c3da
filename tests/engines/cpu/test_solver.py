"""What is particular to the `cpu` solver. The suite for all engines holds it against SVC on small problems."""

import gc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC, SVR

from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.cpu import allocation
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.errors import InputError
from gasvm_gpu.svm.dual import pulls
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import class_pairs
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
SEEDED_OR_NOT = pytest.mark.parametrize("keep_decisions", [False, True])


def scores_of(case, candidates=CANDIDATES, n_threads=1, keep_decisions=True, **settings):
    job = Job(case.problem, candidates, case.task(keep_decisions=keep_decisions))
    return CpuScorer(n_threads, **settings).score([job])[0]


def coefficients(problem, candidate, task):
    (scores,) = CpuScorer(1).score([Job(problem, candidate, replace(task, keep_coefficients=True))])
    return scores.coefficients.ravel(), scores.biases.item()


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
    n_others, scorer = 8 * (start == "from other splits"), CpuScorer(1)
    weights = np.vstack([np.random.default_rng(0).random((n_others, len(labels))) < 0.8, np.ones(len(labels))])
    task = Task(Folds.of(weights, [np.zeros(0, np.int32)] * len(weights)))
    path = tuple(C / 3.0 ** np.arange(9, -1, -1)) if start == "from smaller Cs" else ()
    scorer.score([Job(problem, candidates_of((C, gamma, ALL)), replace(task, C_path=path))])
    beta = scorer._idle[0].space.fit.beta[: len(labels)]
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
    beta, _ = coefficients(problem, candidate, task)

    gradient = problem.targets - rbf_kernel(problem.matrix.astype(float), gamma=gamma) @ beta
    rising, falling = pulls(beta, gradient, -C, C, epsilon)
    assert abs(beta).max() <= C and abs(beta.sum()) < 1e-9 * C
    assert rising.max() - falling.min() < task.tol + 2e-7 * np.linalg.norm(beta) * min(1.0, gamma)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_a_regressions_coefficients_and_bias_are_for_the_kernel_itself(kernel):
    problem = Regression.of(50, kernel).problem
    task = Task(Folds.of(np.ones((1, 50)), [np.zeros(0, np.int32)]), tol=1e-6)
    candidate = replace(candidates_of((4, 0.7, [0, 1, 1])), epsilon=np.array([0.1]))
    beta, bias = coefficients(problem, candidate, task)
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
@SEEDED_OR_NOT
def test_the_smallest_kernel_cache_gives_the_same_bits(class_sizes, keep_decisions):
    case = widened(Case.of(*class_sizes))
    assert_same(
        scores_of(case, keep_decisions=keep_decisions, kernel_bytes=1), scores_of(case, keep_decisions=keep_decisions)
    )


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_a_wide_mask_gives_svcs_values(kernel):
    case, candidates = widened(Case.of(40, 33, 17)).with_kernel(kernel), CANDIDATES if kernel.name == "rbf" else MILD
    case.assert_like_svc(scores_of(case, candidates), candidates)


def coarse(case, levels=3):
    return case.with_matrix(np.round(case.problem.matrix * levels) / levels)


@SHAPES
@pytest.mark.parametrize("class_weight", [None, {0: 2.5}])
def test_equal_rows_are_solved_as_one_and_give_svcs_values(class_sizes, class_weight):
    case = replace(coarse(Case.of(*class_sizes)), class_weight=class_weight)
    problem, scorer = case.problem, CpuScorer(1)
    case.assert_like_svc(scores_of(case, MILD), MILD)
    distinct = np.unique(np.column_stack([problem.labels, problem.matrix[:, 1:3]]), axis=0)
    scorer.score([Job(problem, MILD[1:2], case.task())])
    class_sizes = scorer._idle[0].space.selection.class_size[: problem.n_classes]
    assert_array_equal(class_sizes, np.bincount(distinct[:, 0].astype(int)))


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_equal_rows_share_their_coefficient_by_weight(kernel):
    problem = coarse(Case.of(60, 51), 1).with_kernel(kernel).problem
    weights = np.random.default_rng(0).choice([0, 0.5, 2], problem.n_rows)
    task = Task(Folds.of(weights[None], [np.zeros(0, np.int32)]), tol=1e-6)
    beta, bias = coefficients(problem, candidates_of((2, 0.7, ALL)), task)
    X, trained = problem.matrix.astype(float), weights > 0
    svc = SVC(C=2, gamma=0.7, tol=1e-7, **svm_settings(kernel)).fit(
        X[trained], problem.labels[trained], weights[trained]
    )
    assert (abs(beta) <= 2 * weights * (1 + 1e-12)).all()
    assert_allclose(kernel.matrix(X, X, 0.7) @ beta + bias, svc.decision_function(X), atol=1e-4)


def test_rows_whose_hashes_collide_are_not_merged():
    case = coarse(Case.of(60, 51))
    matrix = case.problem.matrix.copy()
    matrix[:, 0] = 1e12  # which leaves no trace of the other columns in a float32 sum
    candidates = MILD[[0, 2, 3]]
    scores = scores_of(case.with_matrix(matrix), candidates)
    case.with_matrix(matrix * np.float32([0, 1, 1, 1])).assert_like_svc(scores, candidates)


def test_nearly_singular_regressions_give_svrs_values():
    case, candidates = Regression.of(120), with_epsilon(CANDIDATES)
    case.assert_like_svr(scores_of(case, candidates), candidates)


@pytest.mark.parametrize("absent_class", [None, 1])
def test_rows_that_no_split_uses_might_as_well_not_be_there(absent_class):
    case = Case.of(70, 33, 52, 17)
    problem, used = case.problem, np.flatnonzero((np.arange(172) % 3 > 0) & (case.problem.labels != absent_class))
    part = replace(problem, matrix=problem.matrix[used], labels=problem.labels[used])
    alone = Case(part, list(StratifiedKFold(3).split(used, part.labels)))
    among = Case(problem, [(used[train], used[test]) for train, test in alone.splits])
    assert_same(scores_of(among), scores_of(alone))
    among.assert_like_svc(scores_of(among), CANDIDATES)


def test_splits_that_are_voted_on_one_at_a_time_agree_with_svc(monkeypatch):
    monkeypatch.setattr(allocation, "_FITS_BYTES", 1)
    case = Case.of(30, 21, 17, 25)
    case.assert_like_svc(scores_of(case), CANDIDATES)


@SHAPES
@SEEDED_OR_NOT
@pytest.mark.parametrize("kernel", KERNELS[:3], ids=str)
def test_what_is_kept_from_the_chromosome_before_changes_no_bit(class_sizes, keep_decisions, kernel):
    case = widened(coarse(Case.of(*class_sizes))).with_kernel(kernel)
    candidates = candidates_of(*product((0.1, 4, 200), (0.02, 0.5), (ALL, [1, 1, 0], [0, 1, 1])))
    fresh = Scores.joined(scores_of(case, candidates[at : at + 1], 1, keep_decisions) for at in range(len(candidates)))
    for n_threads in (1, 3):
        assert_same(scores_of(case, candidates, n_threads, keep_decisions), fresh)


@pytest.mark.parametrize("class_sizes", [(60, 51), [16] * 7], ids=str)
def test_seeding_and_the_short_cuts_of_the_vote_give_the_full_count(class_sizes):
    case = Case.of(*class_sizes, shift=0.05)
    short, full = (scores_of(case, keep_decisions=keep) for keep in (False, True))
    assert (full.predictions != case.problem.labels[case.task().folds.slot_row]).mean() > 0.3
    assert_array_equal(short.predictions, full.predictions)


@SHAPES
def test_a_loose_fit_predicts_nearly_the_same_in_fewer_steps(class_sizes):
    case = Case.of(*class_sizes)
    loose, tight = CpuScorer(1).score([Job(case.problem, MILD, case.task(tol=tol)) for tol in (0.1, 1e-3)])
    assert loose.converged.all() and (loose.predictions == tight.predictions).mean() > 0.97
    assert loose.n_iter.sum() < tight.n_iter.sum()


def test_a_problem_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(allocation, "free_bytes", lambda: 2**20)
    with pytest.raises(InputError, match=r"needs \d+\.\d MiB on 2 threads, and 1\.0 MiB is free"):
        scores_of(Case.of(3000, 3000), n_threads=2)


def test_the_kernel_cache_stays_within_its_budget_on_many_rows():
    case = Case.of(20_000, 20_000)
    table, splits = allocation.table_of(case.problem), allocation.splits_of(case.task().folds, case.problem)
    kernel = allocation.Memory(8 << 20, 1).with_room_for(allocation.Sizes.of(table, splits, 1)).kernel
    assert 7 << 20 < kernel.cache.nbytes + kernel.class_blocks.nbytes + kernel.distances.nbytes < 9 << 20


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("class_sizes", [(70, 30), (33, 59), (40, 40)], ids=str)
def test_with_balanced_weights_and_every_row_at_its_bound_the_bias_is_svcs(class_sizes, merged):
    case, candidates = replace(Case.of(*class_sizes), class_weight="balanced"), candidates_of((0.1, 0.01, ALL))
    case = coarse(case, 2) if merged else case
    case.assert_like_svc(scores_of(case, candidates), candidates)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_jobs_that_differ_in_everything_get_the_bits_that_they_get_alone(n_threads):
    cases = [Case.of(150, 131, n_splits=5), widened(Case.of(9, 7)), coarse(Case.of(70, 33, 52, 17))]
    cases += [Case.of(*[8] * 9, n_splits=2).with_kernel(KERNELS[2]), Regression.of(90, KERNELS[1], weighted=True)]
    settings = [{}, {"keep_decisions": False}, {"tol": 0.1}, {"max_iter": 20}, {"C_path": (0.0625, 2.0, 8.0)}]
    jobs = [Job(case.problem, with_epsilon(MILD), case.task(**each)) for case in cases for each in settings]
    jobs.append(replace(jobs[0], candidates=MILD[:0]))
    jobs, finished = [jobs[at] for at in np.random.default_rng(0).permutation(len(jobs))], []
    for job, scores in zip(jobs, CpuScorer(n_threads).score(jobs, finished.append), strict=True):
        assert_same(scores, *CpuScorer(1).score([job]))
    assert sum(finished) == sum(job.n_fits for job in jobs)


@SHAPES
@pytest.mark.parametrize("gamma", [1e12, 1e13, 1e30])
def test_a_job_whose_kernel_overflows_harms_no_other(class_sizes, gamma):
    spoilt, sound = Case.of(200, 210, 90).with_kernel(KERNELS[2]), Case.of(*class_sizes)
    jobs = [Job(spoilt.problem, candidates_of((1, gamma, ALL)), spoilt.task(max_iter=3000))]
    jobs.append(Job(sound.problem, CANDIDATES, sound.task()))
    assert_same(CpuScorer(1).score(jobs)[1], scores_of(sound))


def test_what_is_prepared_for_a_problem_goes_with_it():
    case, scorer = Case.of(9, 7), CpuScorer(1)
    scorer.score([Job(case.problem, MILD, case.task())])
    assert len(scorer._known) == 1
    del case
    gc.collect()
    assert not scorer._known


@pytest.mark.parametrize("engine", ["cpu", "sklearn"])
@pytest.mark.parametrize("class_sizes", [(45, 38), (21, 18, 23), None], ids=str)
def test_the_laplace_kernel_gives_the_values_of_its_precomputed_matrix(engine, class_sizes):
    kernel, candidate = Kernel("laplace"), with_epsilon(candidates_of((8, 1.7, ALL)))
    case = coarse(Case.of(*class_sizes), 5).with_kernel(kernel) if class_sizes else Regression.of(60, kernel)
    problem, task = case.problem, case.task()
    (scores,) = choose_engine(engine, 1).scorer().score([Job(problem, candidate, task)])
    K = np.exp(-np.sqrt(1.7) * cdist(problem.matrix, problem.matrix))
    train, test = task.folds.weights[1] > 0, task.folds.slot_row[task.folds.slots(1)]
    svm = SVC(decision_function_shape="ovo") if class_sizes else SVR(epsilon=0.1)
    svm.set_params(kernel="precomputed", C=8, tol=1e-6).fit(K[train][:, train], problem.truth[train])
    values = (svm.decision_function if class_sizes else svm.predict)(K[test][:, train])
    expected = values[:, None] if values.ndim == 1 else -values
    assert_allclose(scores.decisions[0, task.folds.slots(1)], expected, atol=1e-4)


@pytest.mark.parametrize("engine", ["cpu", "sklearn"])
@pytest.mark.parametrize("kernel", [*KERNELS, Kernel("laplace")], ids=str)
@pytest.mark.parametrize("class_sizes", [(45, 38), (21, 18, 23, 12), None], ids=str)
def test_the_coefficients_give_the_decision_values_though_a_split_lacks_a_class(engine, kernel, class_sizes):
    case = coarse(Case.of(*class_sizes)).with_kernel(kernel) if class_sizes else Regression.of(60, kernel)
    problem, task, candidates = case.problem, case.task(keep_coefficients=True), with_epsilon(MILD[1:])
    task.folds.weights[1, problem.labels == 1] = 0
    (scores,) = choose_engine(engine, 1).scorer().score([Job(problem, candidates, task)])
    for index, split in np.ndindex(len(candidates), 3):
        X, slots = (
            problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(float),
            task.folds.slots(split),
        )
        K, b = (
            kernel.matrix(X[task.folds.slot_row[slots]], X, candidates.gamma[index]),
            scores.coefficients[index, split],
        )
        for pair, (first, second) in enumerate(class_pairs(problem.n_classes) or [(0, 1)]):
            own = b[second - 1] * (problem.labels == first) + b[first] * (problem.labels == second)
            values = K @ own + scores.biases[index, split, pair]
            assert_allclose(values, scores.decisions[index, slots, pair], atol=1e-3)

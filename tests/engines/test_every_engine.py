"""One suite for all engines. With no GPU, `cuda` runs on the emulator and `cuml` on its stand-in."""

import os
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.model_selection import ShuffleSplit, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from bench.datasets import PAPER_SETS, read_set, scaled_problem
from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.core.settings import ENGINE_NAMES
from gasvm_gpu.engines.agreement import trial
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.evaluation import speed as benchmark
from gasvm_gpu.evaluation.speed import Workload
from gasvm_gpu.svm.dual import Dual
from gasvm_gpu.svm.vote import count_votes
from tests.emulator.fixtures import has_real_gpu
from tests.engines.reference import CANDIDATES, CLOSE, Bound, Case, NumpyScorer, assert_same, candidates_of
from tests.tables import planted, quick, result

ALL = [1, 1, 1]


@pytest.fixture(params=ENGINE_NAMES)
def engine(request):
    if fixture := {"cuda": "gpu", "cuml": "cuml_library"}.get(request.param):
        request.getfixturevalue(fixture)
    return choose_engine(request.param, n_jobs=1)


def check(engine, case, candidates=CANDIDATES):
    scores = Bound(engine.scorer(), case.problem).score(candidates, case.task())
    return scores, case.assert_like_svc(scores, candidates)


@pytest.mark.parametrize("class_sizes", [(45, 38), (21, 18, 23)], ids=str)
def test_predictions_and_decision_values_are_svcs(engine, class_sizes):
    scores, _ = check(engine, Case.of(*class_sizes))
    assert (scores.n_iter > 0).all()


@pytest.mark.parametrize("class_sizes", [(45, 38), (21, 18, 23)], ids=str)
def test_decision_values_are_the_numpy_solvers(engine, class_sizes):
    case = replace(Case.of(*class_sizes), class_weight={0: 0.5, 1: 2.0})
    ours, plain = (Bound(make(), case.problem).score(CANDIDATES, case.task()) for make in (engine.scorer, NumpyScorer))
    assert_allclose(ours.decisions, plain.decisions, rtol=CLOSE, atol=CLOSE, equal_nan=False)


@pytest.mark.parametrize("engine", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("class_sizes", [(45, 38), (21, 18, 23)], ids=str)
def test_the_fast_solvers_take_any_linear_term_and_boxes_as_data(engine, class_sizes, monkeypatch):
    linear = np.random.default_rng(0).normal(size=(2, sum(class_sizes)))
    monkeypatch.setattr(Problem, "dual", Dual(linear, lower=(-1.0, -0.25), upper=(0.5, 2.0)))
    case, candidates = Case.of(*class_sizes), candidates_of((0.3, 2, ALL), (8, 0.5, ALL), (50, 20, [1, 1, 0]))
    ours, plain = (Bound(make(), case.problem).score(candidates, case.task()) for make in (engine.scorer, NumpyScorer))
    assert ours.converged.all()
    assert_allclose(ours.decisions, plain.decisions, rtol=CLOSE, atol=CLOSE, equal_nan=False)


def test_counts_are_the_same_whatever_else_is_asked_for(engine):
    case = Case.of(14, 17, 12)
    scorer = Bound(engine.scorer(), case.problem)
    plain = scorer.score(CANDIDATES, case.task(keep_predictions=False, keep_decisions=False))
    assert_same(plain, replace(scorer.score(CANDIDATES, case.task(keep_decisions=False)), predictions=None))
    assert_array_equal(plain.confusion, scorer.score(CANDIDATES, case.task()).confusion)  # from cold, in other steps


def test_the_first_class_wins_a_tied_vote(engine):
    case = Case.of(12, 13, 11, 14, 10, shift=0, n_splits=2)
    scores, decisions = check(engine, case, candidates_of((20, 2, ALL)))
    votes = count_votes(decisions, 5)
    leaders = votes == votes.max(axis=2, keepdims=True)
    tied = (leaders.sum(axis=2) > 1) & (np.abs(decisions) > 2 * CLOSE).all(axis=2)
    assert tied.sum() >= 3
    assert_array_equal(scores.predictions[tied], leaders.argmax(axis=2)[tied])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.2, 1: 5.0, 2: 1.0}], ids=["balanced", "given"])
def test_class_weights_are_svcs(engine, class_weight):
    case, candidates = replace(Case.of(31, 8, 16), class_weight=class_weight), CANDIDATES
    if (engine.name, class_weight) == ("cuml", "balanced"):
        # With every row at its bound any bias in an interval is optimal, and cuML's rounding picks its own.
        task, (_, expected) = case.task(), case.svc(CANDIDATES[:1])
        shifts = Bound(engine.scorer(), case.problem).score(CANDIDATES[:1], task).decisions - expected
        assert all(np.ptp(shifts[0, task.folds.slots(split)], axis=0).max() < CLOSE for split in range(3))
        candidates = CANDIDATES[1:]
    check(engine, case, candidates)


@pytest.mark.parametrize(("n_classes", "absent"), [(2, [0]), (2, [1]), (3, [0]), (3, [1]), (3, [0, 2])], ids=str)
def test_a_fold_may_lack_a_class_and_the_next_is_unharmed(engine, n_classes, absent):
    case = Case.of(*[14] * n_classes)
    train, test = case.splits[1]
    case.splits[1] = train[~np.isin(case.problem.labels[train], absent)], test
    check(engine, case, CANDIDATES[1:3])


@pytest.mark.parametrize("class_sizes", [(30, 27), (20, 17, 19)], ids=str)
def test_splits_need_not_partition_the_rows(engine, class_sizes):
    case, rows = Case.of(*class_sizes), np.arange(sum(class_sizes))
    overlapping = ShuffleSplit(2, train_size=0.5, test_size=0.3, random_state=0).split(rows)
    bootstrap = np.random.default_rng(0).choice(rows, len(rows)), rows[::2]
    disjoint = [(rows[:20], rows[:1]), (rows[20:], rows)]
    check(engine, replace(case, splits=[*overlapping, bootstrap, *disjoint]), CANDIDATES[1:3])


def test_one_training_row_of_each_class_is_enough(engine):
    check(engine, Case.of(2, 2, n_splits=2))


def test_a_budget_bounds_each_fit_and_is_reported(engine):
    case = Case.of(21, 18, 23)
    scorer = Bound(engine.scorer(), case.problem)
    cut_short = scorer.score(CANDIDATES, case.task(max_iter=3))
    assert not cut_short.converged.any() and np.isfinite(cut_short.decisions).all()
    assert cut_short.n_iter.tolist() == [3 * len(case.splits) * case.problem.n_pairs] * len(CANDIDATES)
    case.assert_like_svc(scorer.score(CANDIDATES, case.task(max_iter=2**31 - 1)), CANDIDATES)


@pytest.mark.parametrize("max_iter", [10, 150])
def test_a_fit_with_a_budget_knows_nothing_of_its_held_out_labels(engine, max_iter):
    """The fold before trains on them. Here the held-out rows trade places, and so labels, among themselves."""
    case = Case.of(45, 38)
    task, held_out = case.task(max_iter=max_iter), case.splits[1][1]
    matrix = case.problem.matrix.copy()
    matrix[held_out] = matrix[held_out[::-1]]
    original, traded = (
        Bound(engine.scorer(), problem).score(CANDIDATES, task).decisions[:, task.folds.slots(1)]
        for problem in (case.problem, case.with_matrix(matrix).problem)
    )
    assert_allclose(traded[:, ::-1], original, rtol=0, atol=1e-9, equal_nan=False)


def test_noise_with_the_largest_c_converges(engine):
    case, candidates = Case.of(40, 40, shift=0), candidates_of(*((2**15, 2.0**power, ALL) for power in (-6, -1, 3)))
    scores = Bound(engine.scorer(), case.problem).score(candidates, case.task(tol=1e-3))
    predictions, _ = case.svc(candidates)
    assert scores.converged.all()
    assert (scores.predictions == predictions).mean(axis=1).min() >= 0.97


def test_equal_rows_with_opposite_labels_converge(engine):
    case = Case.of(30, 30)
    matrix, labels = case.problem.matrix.copy(), case.problem.labels
    matrix[np.flatnonzero(labels == 1)[::2]] = matrix[np.flatnonzero(labels == 0)[::-2]]
    check(engine, case.with_matrix(matrix))


def test_constant_columns_give_the_majority_class(engine):
    case = Case.of(32, 17)
    matrix = case.problem.matrix * np.float32([1, 0, 0, 1])
    candidates = candidates_of((1, 1, [0, 1, 0]), (2**15, 1, [0, 1, 0]), (4, 1, ALL))
    scores, _ = check(engine, case.with_matrix(matrix), candidates)
    assert not scores.predictions[:2].any()


def test_extreme_parameters_give_finite_values(engine):
    case = Case.of(15, 12)
    candidates = candidates_of((1e-30, 1e-30, ALL), (1e-30, 1e30, ALL), (1e6, 1e30, ALL), (1e6, 1e-30, ALL))
    scores = Bound(engine.scorer(), case.problem).score(candidates, case.task(tol=1e-3))
    assert scores.converged.all() and np.isfinite(scores.decisions).all()


@pytest.mark.parametrize("class_sizes", [(35, 28), (14, 17, 12)], ids=str)
def test_scores_do_not_depend_on_the_batch_or_its_order(engine, class_sizes):
    case = Case.of(*class_sizes)
    scorer, task = Bound(engine.scorer(), case.problem), case.task()
    alone = [scorer.score(CANDIDATES[index : index + 1], task) for index in range(len(CANDIDATES))]
    order = np.array([3, 1, 2, 0, 2])
    together = Bound(choose_engine(engine.name, n_jobs=2).scorer(), case.problem).score(CANDIDATES[order], task)
    assert_same(together, Scores.joined(alone[index] for index in order))


def test_a_scorer_takes_new_folds(engine):
    before, after = Case.of(14, 17, 12, n_splits=2), Case.of(14, 17, 12, n_splits=4)
    scorer = Bound(engine.scorer(), before.problem)
    scorer.score(CANDIDATES[:2], before.task())
    after.assert_like_svc(scorer.score(CANDIDATES[:2], after.task()), CANDIDATES[:2])


def test_an_empty_batch_has_empty_scores(engine):
    case = Case.of(9, 8)
    scores = Bound(engine.scorer(), case.problem).score(CANDIDATES[:0], case.task())
    assert scores.confusion.shape == (0, 3, 2, 2) and scores.decisions.shape == (0, 17, 1)


def test_poll_counts_fits_and_can_stop_a_batch_without_harm(engine):
    def interrupt(n_finished):
        raise KeyboardInterrupt

    case, finished = Case.of(14, 17, 12), []
    scorer = Bound(engine.scorer(), case.problem)
    expected = scorer.score(CANDIDATES, case.task(), finished.append)
    assert sum(finished) == len(CANDIDATES) * 3 * 3
    with pytest.raises(KeyboardInterrupt):
        scorer.score(CANDIDATES[::-1], case.task(), interrupt)
    assert_same(scorer.score(CANDIDATES, case.task()), expected)


def test_the_trial_that_auto_relies_on_passes(engine):
    """Emulating the solvers of 512 threads would take a minute. The scorer's own tests give them smaller problems."""
    assert trial(engine, None if has_real_gpu() else next(iter(engine.variants), None)).fault is None


def test_a_whole_search_repeats_and_its_score_is_svcs(engine):
    (X, y), cv = planted(n_rows=40), StratifiedKFold(2)
    model, again = (quick(engine=engine.name, cv=cv, resample_folds=False).fit(X, y) for _ in range(2))
    assert result(model) == result(again)
    assert model.support_[:2].any()
    predictions = cross_val_predict(SVC(C=model.C_, gamma=model.gamma_), minmax_scale(X)[:, model.support_], y, cv=cv)
    assert model.search_score_ == pytest.approx((predictions == y).mean())


@pytest.mark.parametrize(("engine", "count"), [("cpu", 40), ("cuda", 8)], indirect=["engine"])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_scikit_learns_own_tables_agree_with_svc(engine, count, name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    workload = Workload.standard(scaled_problem(X[y < 4][:570], y[y < 4][:570]), count)
    scores = Bound(engine.scorer(), workload.problem).score(
        workload.candidates, Task(workload.task.folds, keep_predictions=True)
    )
    assert scores.converged.all()
    assert benchmark.check(scores, benchmark.run_loop(workload)[0])[1]


@pytest.mark.parametrize("engine", ["cuda", "cuml", "cpu"], indirect=True)
@pytest.mark.parametrize("name", PAPER_SETS)
def test_the_standard_workload_agrees_with_svc(engine, name, data_dir):
    if os.environ.get("GASVM_FULL_WORKLOAD") != "1" and not (engine.name == "cuda" and has_real_gpu()):
        pytest.skip("it takes minutes; set GASVM_FULL_WORKLOAD=1")
    workload = Workload.standard(scaled_problem(*read_set(name)), 60)
    task = Task(workload.task.folds, keep_predictions=True)
    # A few fits would take SVC minutes, or never end. Their candidates are only required to converge.
    svc = Bound(choose_engine("sklearn").scorer(), workload.problem).score(
        workload.candidates, replace(task, max_iter=10**6, keep_decisions=True)
    )
    scores = Bound(choose_engine(engine.name).scorer(), workload.problem).score(workload.candidates, task)
    assert scores.converged.all() and svc.converged.sum() >= 45
    assert benchmark.check(scores.part(svc.converged), svc.decisions[svc.converged])[1]

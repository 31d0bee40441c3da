from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from gasvm_gpu import GASVMClassifier, evaluate
from gasvm_gpu.core.folds import weighted_folds
from gasvm_gpu.core.problem import Candidates, Problem
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.evaluation import speed
from gasvm_gpu.evaluation.speed import Workload, check, job_steps, run_loop, time_job
from gasvm_gpu.features.rows import labelled_rows
from tests.tables import planted

MATRIX = np.random.default_rng(0).random((40, 4), np.float32)
PROBLEM = Problem(MATRIX, (3 * MATRIX[:, 1]).astype(np.int32), 3, np.arange(4, dtype=np.int32))
SMALL = {"population_size": 4, "max_generations": 1, "engine": "cpu", "n_jobs": 1, "kernel": "rbf"}


def test_a_smaller_draw_is_the_start_of_a_larger_one_and_no_mask_is_empty():
    few, many = (Workload.standard(PROBLEM, count).candidates for count in (5, 200))
    assert (few.C.tolist(), few.masks.tolist()) == (many.C[:5].tolist(), many.masks[:5].tolist())
    assert many.masks.any(axis=1).all()


def test_the_loop_is_scikit_learns_cross_validation_on_the_selected_columns():
    work = Workload.standard(PROBLEM, 3)
    splits = [(np.flatnonzero(row), np.flatnonzero(row == 0)) for row in work.task.folds.weights]
    expected = [
        cross_val_predict(SVC(C=C, gamma=gamma), MATRIX[:, mask], PROBLEM.labels, cv=splits)[work.task.folds.slot_row]
        for C, gamma, mask in zip(work.candidates.C, work.candidates.gamma, work.candidates.masks, strict=True)
    ]
    agreement, holds = check(replace(work.blank_scores(), predictions=np.array(expected)), run_loop(work)[0])
    assert (agreement.overall, holds) == (1, True)


def test_a_class_of_one_row_is_left_to_the_sklearn_engine():
    work = Workload.standard(replace(PROBLEM, labels=np.r_[3, PROBLEM.labels[1:]].astype(np.int32), n_classes=4), 2)
    assert check(choose_engine("cpu", 1).answer([work.answered()])[0], run_loop(work)[0])[1]


def test_only_a_row_on_the_boundary_may_differ():
    """Trained on 0 and 1, the boundary is at 0.5. The held-out rows are 0.5 and 0.9."""
    matrix, labels = np.array([[0], [1], [0.5], [0.9]], np.float32), np.array([0, 1, 0, 1], np.int32)
    folds = weighted_folds([(np.array([0, 1]), np.array([2, 3]))], np.ones(len(labels)))
    candidate = Candidates(np.ones(1), np.ones(1), np.ones((1, 1), bool))
    work = Workload(Problem(matrix, labels, 2, np.zeros(1, np.int32)), candidate, Task(folds)).answered()
    same = work.scores_of(svc := run_loop(work)[0])
    outcomes = [check(replace(same, predictions=same.predictions ^ flipped), svc) for flipped in ([1, 0], [0, 1])]
    assert [(agreement.overall, holds) for agreement, holds in outcomes] == [(0.5, True), (0.5, False)]


def test_a_regression_agrees_within_a_hundredth_of_the_targets_deviation():
    work = Workload.standard(replace(PROBLEM, labels=0 * PROBLEM.labels, n_classes=1, targets=MATRIX[:, 0] * 1.0), 2)
    svc = run_loop(work)[0]
    assert [check(work.answered().scores_of(svc + error), svc)[1] for error in (0.009, 0.011)] == [True, False]


def test_the_jobs_are_a_users_own_searches_and_evaluation():
    (X, y), settings = planted(n_rows=40), Settings(**SMALL)
    searches, evaluation = (
        drive(job_steps(name, size, labelled_rows(X, y), settings), settings, Controls())
        for name, size in (("searches", 2), ("evaluation", 10))
    )
    assert searches == [GASVMClassifier(random_state=seed, **SMALL).fit(X, y).search_score_ for seed in range(2)]
    assert evaluation.ga.accuracy.mean == evaluate(GASVMClassifier(**SMALL), X, y).ga.accuracy.mean


@pytest.mark.parametrize(("limit", "share"), [(1000, 1), (50, 0.1), (3, 0.01)])
def test_a_job_grows_within_its_time_and_is_scaled_up(monkeypatch, limit, share):
    """On a clock by which each search takes a second."""
    now = [0.0]

    def timeit(run, number):
        now[0] += run.args[0]
        return run.args[0]

    monkeypatch.setattr(speed, "job_steps", lambda name, size, *more: size)
    monkeypatch.setattr(speed, "timeit", timeit)
    monkeypatch.setattr(speed, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    assert time_job("searches", None, None, Settings(), limit) == {"seconds": 200, "share": share}
    assert now[0] <= limit


def test_a_job_that_is_past_its_time_is_abandoned():
    timing = time_job("search", choose_engine("cpu", 1), labelled_rows(*planted(n_rows=60)), Settings(), 0)
    assert timing == {"seconds": None, "share": None}

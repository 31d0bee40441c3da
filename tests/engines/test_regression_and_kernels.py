"""SVR, the linear and polynomial kernels, and row weights, on each engine."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from gasvm_gpu.core.chromosome import Field
from gasvm_gpu.core.fitness import Average, CountMetric, ErrorMeasure, ErrorMetric, Measure, Objective
from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Evolve, Job, Task
from tests.engines.cuda.plans import plan_of
from tests.engines.reference import CANDIDATES, KERNELS, MILD, Bound, Case, Regression, assert_same, with_epsilon

ENGINES = ("cpu", "cuda", "cuml", "sklearn")
TUBES = with_epsilon(MILD)


@pytest.fixture(params=ENGINES)
def engine(request):
    if fixture := {"cuda": "gpu", "cuml": "cuml_library"}.get(request.param):
        request.getfixturevalue(fixture)
    return choose_engine(request.param, n_jobs=1)


@pytest.fixture
def scorer_of(engine):
    return lambda case: Bound(engine.scorer(), case.problem)


@pytest.mark.parametrize("kernel", KERNELS[1:], ids=str)
@pytest.mark.parametrize("class_sizes", [(35, 28), (14, 17, 12)], ids=str)
def test_each_kernel_gives_svcs_values(scorer_of, class_sizes, kernel):
    case = Case.of(*class_sizes).with_kernel(kernel)
    case.assert_like_svc(scorer_of(case).score(MILD, case.task()), MILD)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_kernel_gives_svrs_values_and_errors(scorer_of, kernel, weighted):
    case = Regression.of(61, kernel, weighted=weighted)
    case.assert_like_svr(scorer_of(case).score(TUBES, case.task()), TUBES)


def test_hard_regressions_give_svrs_values(scorer_of):
    case, candidates = Regression.of(70), with_epsilon(CANDIDATES)
    case.assert_like_svr(scorer_of(case).score(candidates, case.task()), candidates)


def test_a_tube_that_holds_every_row_predicts_the_middle_of_their_range(scorer_of):
    case = Regression.of(20)
    scores = scorer_of(case).score(replace(TUBES[:1], epsilon=np.array([50.0])), case.task())
    for split, weights in enumerate(case.folds.weights):
        trained = case.problem.targets[weights > 0]
        assert_allclose(scores.decisions[0, case.folds.slots(split)], (trained.min() + trained.max()) / 2, atol=1e-5)


def test_a_split_that_trains_on_no_row_predicts_zero_and_one_row_its_target(scorer_of):
    case = Regression.of(9)
    case = replace(case, folds=Folds.of([np.zeros(9), np.eye(9)[4]], [np.arange(2), np.arange(2)]))
    predicted = scorer_of(case).score(TUBES[:1], case.task()).decisions.ravel()
    assert_allclose(predicted, np.repeat([0, case.problem.targets[4]], 2), atol=1e-6)


@pytest.mark.parametrize("keep_decisions", [False, True])
def test_errors_do_not_depend_on_the_batch(scorer_of, keep_decisions):
    case = Regression.of(45)
    scorer, task = scorer_of(case), case.task(keep_decisions=keep_decisions)
    together = scorer.score(TUBES, task)
    assert_same(together, Scores.joined(scorer.score(TUBES[index : index + 1], task) for index in range(len(TUBES))))
    assert_allclose(together.errors, scorer.score(TUBES, case.task()).errors, atol=15 * task.tol)  # 15 slots each


def test_a_regression_with_a_budget_knows_nothing_of_its_held_out_targets(scorer_of):
    case = Regression.of(45)
    slots, targets = case.folds.slots(1), case.problem.targets.copy()
    targets[case.folds.slot_row[slots]] += 3
    original, shifted = (
        scorer_of(each).score(TUBES, case.task(max_iter=12)).decisions[:, slots]
        for each in (case, replace(case, problem=replace(case.problem, targets=targets)))
    )
    assert_allclose(shifted, original, rtol=0, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (CountMetric(Measure.MATTHEWS), metrics.matthews_corrcoef),
        (CountMetric(Measure.RECALL, Average.MACRO), metrics.balanced_accuracy_score),
        (ErrorMetric(ErrorMeasure.R2), metrics.r2_score),
        (ErrorMetric(ErrorMeasure.NEG_MEAN_ABSOLUTE_ERROR), lambda *y, **w: -metrics.mean_absolute_error(*y, **w)),
    ],
)
def test_a_populations_scores_weigh_the_held_out_rows(engine, metric, expected):
    plan, regression = plan_of(3, 3, objective=Objective(metric, 1.0, 0.0, False, 1.0)), isinstance(metric, ErrorMetric)
    plan = replace(plan, layout=replace(plan.layout, epsilon=Field(0.01, 0.5, False) if regression else None))
    case = Regression.of(24, n_splits=2) if regression else Case.of(8, 9, 7, n_splits=2)
    problem, folds = case.problem, replace(case.task().folds, slot_weight=np.random.default_rng(0).random(24))
    task = Task(folds, max_iter=10**6)  # so that no fit is seeded, whatever is kept
    generation = engine.answer([Evolve(problem, plan, [task], 0)])[0].snapshot()
    task = replace(task, keep_predictions=True, keep_decisions=True)
    (scores,) = engine.answer([Job(problem, plan.layout.decode(generation.population[0]), task)])
    y, answers = (problem.targets, scores.decisions) if regression else (problem.labels, scores.predictions)
    right = [expected(y[folds.slot_row], each, sample_weight=folds.slot_weight) for each in answers]
    # Unless decision values are kept, `cpu` reads them off its gradient. Only counts are the same to the bit.
    assert_allclose(generation.fitness[0], right, atol=1e-6 if regression and engine.name == "cpu" else 1e-12)

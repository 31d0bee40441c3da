"""Generations on the device, against those on the host."""

from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu.core.chromosome import Field
from gasvm_gpu.core.fitness import Average, CountMetric, ErrorMeasure, ErrorMetric, Measure, Objective, RowMetric
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.cuda.workspace import TUNING
from gasvm_gpu.engines.protocols import Evolve, Job
from gasvm_gpu.errors import InputError
from tests.engines.cuda.plans import (
    MadeUp,
    assert_same_generation,
    first_of,
    following,
    on_device,
    on_host,
    plan_of,
    run_beside_host,
)
from tests.engines.reference import MILD, Case, Regression, assert_same


def from_rows(scores, folds):
    return scores.predictions.mean(axis=1) + scores.decisions.sum(axis=(1, 2))


R2 = ErrorMetric(ErrorMeasure.R2)
PLANS = {
    "the paper's": plan_of(24, 51),
    "negative fitness": plan_of(
        70, 40, objective=Objective(CountMetric(Measure.MATTHEWS), 1, 0.3, False, 17), mask_mutation_rate=None
    ),
    "tournament": plan_of(
        9, 30, objective=Objective(CountMetric(Measure.F1, Average.WEIGHTED), 0.9, 0.1, False, 3.3), tournament=True
    ),
    "a metric on the host": plan_of(12, 20, objective=Objective(RowMetric(from_rows, True), 1.0, 0.1, True, 1.0)),
    "more chromosomes than can differ": plan_of(4, 700, parameter_bits=1),
    "one chromosome": plan_of(3, 1, n_elites=0),
}


def all_searches():
    return [first_of(plan, 1 + number % 3) for number, plan in enumerate(PLANS.values())]


def test_searches_of_every_kind_in_one_batch_take_the_hosts_course_with_as_many_fits(gpu):
    run_beside_host(all_searches(), 6)


def test_thirty_thousand_chromosomes_take_the_hosts_course(gpu):
    run_beside_host([first_of(plan_of(8, 30_001, parameter_bits=5, n_elites=50))], 2)


def test_little_memory_scores_in_parts(gpu):
    run_beside_host([first_of(plan_of(200, 100), 2), all_searches()[3]], 2, on_device(solver := MadeUp(budget=20_000)))
    assert len(solver.batches) > 10


def test_a_new_task_forgets_its_islands_scores_and_a_snapshot_resumes_beside_a_new_search(gpu):
    first = first_of(PLANS["more chromosomes than can differ"], 2)
    answers = []
    for evaluator in on_device(), on_host(MadeUp()):
        (second,) = following([first], evaluator.answer([first]))
        renewed = replace(second, tasks=[first.tasks[0], replace(first.tasks[1])])
        answers.append(evaluator.answer([second, renewed, replace(second, parents=second.parents.snapshot()), first]))
    for pair in zip(*answers, strict=True):
        assert_same_generation(*pair)
    assert answers[0][0].n_fitted < answers[0][1].n_fitted < answers[0][2].n_fitted


def test_an_abandoned_generation_can_be_asked_for_again(gpu):
    def stop(n_fits):
        raise TimeoutError

    evaluator, first = on_device(), [first_of(PLANS["the paper's"])]
    second = following(first, evaluator.answer(first))
    (expected,) = evaluator.answer(second)
    with pytest.raises(TimeoutError):
        evaluator.answer(second, stop)
    assert_same_generation(*evaluator.answer(second), expected)


def real_search(case, seed=0, n_islands=2, metric=None, size=4, **settings):
    regression = isinstance(case, Regression)
    metric = metric or (R2 if regression else CountMetric(Measure.BALANCED_ACCURACY))
    plan = replace(plan_of(3, size, objective=Objective(metric, 1.0, 0.1, False, 3.0), n_elites=1), seed=seed)
    plan = replace(plan, layout=replace(plan.layout, epsilon=Field(0.01, 0.5, False) if regression else None))
    settings = {"tol": 0.01, "keep_predictions": False, "keep_decisions": False, **settings}
    return Evolve(case.problem, plan, [case.task(**settings) for _ in range(n_islands)], 0)


def test_real_fits_of_classes_and_measurements_take_the_hosts_course(gpu):
    weighted = real_search(Case.of(7, 6, 8, n_splits=2))
    tasks = [replace(t, folds=replace(t.folds, slot_weight=np.linspace(0.1, 3, 21))) for t in weighted.tasks]
    searches = [replace(weighted, tasks=tasks), real_search(Regression.of(24, n_splits=2, weighted=True))]
    searches.append(real_search(Case.of(12, 11), metric=RowMetric(from_rows, True)))
    run_beside_host(searches, 2, on_device(CudaScorer()), on_host(CudaScorer()))


@pytest.mark.parametrize("n_searches", [1, 20])
@pytest.mark.parametrize("metric", [None, RowMetric(from_rows, True)], ids=["on the device", "on the host"])
def test_a_generation_takes_a_few_launches_and_waits_whatever_the_searches(emulator, n_searches, metric):
    cases = [Case.of(6 + seed % 4, 5, *[4] * (seed % 2), n_splits=2) for seed in range(n_searches)]
    searches = [real_search(case, seed, 5, metric, 3, few_fits=True) for seed, case in enumerate(cases)]
    emulator.multiprocessors = 132
    evaluator = on_device(CudaScorer())
    searches = following(searches, evaluator.answer(searches))
    emulator.reset_counters()
    assert all(evolved.n_fitted for evolved in evaluator.answer(searches))
    assert (emulator.counters.launches, emulator.counters.synchronisations) == (9, 3 if metric else 2)
    assert metric or emulator.counters.downloaded_bytes == 80 + n_searches * (32 + 4)  # the tally and the summaries


def test_every_build_of_the_solver_and_a_job_still_share_a_generations_launches_and_waits(emulator):
    tiers = [replace(tier, max_rows=rows) for tier, rows in zip(TUNING.tiers, (12, 16, np.inf), strict=True)]
    emulator.shared_bytes_per_block = 23_000  # enough for 32 rows in the largest block, and not for 64
    cases = [Case.of(n_rows, n_rows, n_splits=2, shift=1) for n_rows in (5, 8, 10, 30)]
    solver = CudaScorer(replace(TUNING, tiers=tuple(tiers), slice_cycles=2**60))
    assert len({solver.prepare(case.problem).block.tier for case in cases}) == 4
    searches = [real_search(case, n_islands=1, size=2, few_fits=True, tol=0.5) for case in cases]
    searches = following(searches, on_device(solver).answer(searches))
    job = Job(cases[0].problem, MILD, cases[0].task())
    emulator.reset_counters()
    scores, *evolved = on_device(solver).answer([job, *searches])
    assert (emulator.counters.launches, emulator.counters.synchronisations) == (15, 3)
    assert_same(scores, *solver.score([job]))
    assert_same_generation(evolved[0], *on_device(solver).answer(searches[:1]))


def test_a_table_or_a_population_too_large_for_the_card_fails_alone(emulator):
    small, failing = real_search(Case.of(8, 7)), RowMetric(lambda scores, folds: 1 / 0, False)
    searches = [real_search(Case.of(4000, 4000)), small, real_search(Case.of(8, 7), metric=failing)]
    (expected,) = on_device(CudaScorer()).answer([small])
    emulator.free_bytes = 1 << 20
    for more in [], [real_search(Case.of(8, 7), size=100_000)]:
        large, evolved, raised, *crowded = on_device(CudaScorer()).answer(searches + more)
        assert all(isinstance(each, InputError) and "MiB on the GPU" in str(each) for each in (large, *crowded))
        assert isinstance(raised, ZeroDivisionError)
        assert_same_generation(evolved, expected)


def test_work_grows_far_slower_than_the_square_of_the_population(emulator):
    def loaded_bytes(size):
        evaluator, first = on_device(), [first_of(plan_of(24, size, parameter_bits=1))]
        second = following(first, evaluator.answer(first))
        emulator.reset_counters()
        evaluator.answer(second)
        return emulator.counters.global_loaded_bytes

    assert loaded_bytes(4000) < 8 * 1.5 * loaded_bytes(500)

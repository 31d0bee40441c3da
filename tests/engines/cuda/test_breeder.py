from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

from gasvm_gpu.core.chromosome import Field
from gasvm_gpu.core.fitness import Average, CountMetric, ErrorMeasure, ErrorMetric, Measure, Objective, RowMetric
from gasvm_gpu.engines.cuda import breeder as device_breeder
from gasvm_gpu.engines.cuda import genetics
from gasvm_gpu.engines.cuda.breeder import DeviceEvaluator
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.evaluator import Evaluator, OutOfTime
from gasvm_gpu.engines.protocols import ByProblem, Request
from tests.engines.cuda.plans import MadeUpScorer, Wrapped, folds_of, plan_of
from tests.engines.reference import MILD, Case, Regression
from tests.tables import Evolution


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


def evaluator_of(scorer, plan, kind=DeviceEvaluator):
    return kind(ByProblem(lambda problem: scorer), scorer.problem, plan)


def start(plan):
    scorer = MadeUpScorer(len(plan.layout.genes))
    return Evolution(evaluator_of(Wrapped(scorer), plan)), scorer


def n_scored(scorer):
    count = sum(map(len, scorer.batches))
    scorer.batches.clear()
    return count


def assert_same_generation(device, host):
    assert_array_equal(device.population, host.population, strict=True)
    assert device.fitness.tobytes() == host.fitness.tobytes()


def run_beside_host(plan, n_generations):
    """Checks that both breeders take one course, and returns the device's scorer and the host's."""
    (device, scorer), host_scorer = start(plan), MadeUpScorer(len(plan.layout.genes))
    host, folds = Evolution(Evaluator(host_scorer, host_scorer.problem, plan)), folds_of()
    for generation in range(n_generations):
        summary, expected = device.step(generation, folds), host.step(generation, folds)
        assert_same_generation(device.snapshot(), host.snapshot())
        assert_array_equal(summary.best, expected.best, strict=True)
        assert (summary.best_fitness, summary.best_score) == (expected.best_fitness, expected.best_score)
        assert summary.n_unconverged == expected.n_unconverged
        assert summary.mean_fitness == pytest.approx(expected.mean_fitness, rel=1e-13)  # added in another order
    return scorer, host_scorer


@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_a_search_takes_the_host_breeders_course_with_as_many_fits(gpu, plan):
    scorer, host_scorer = run_beside_host(plan, 8)
    assert n_scored(scorer) == n_scored(host_scorer)


def test_a_hundred_thousand_chromosomes_take_the_host_breeders_course(gpu):
    scorer, host_scorer = run_beside_host(plan_of(8, 100_001, parameter_bits=5, n_elites=50), 2)
    assert n_scored(scorer) == n_scored(host_scorer)


def test_a_regression_takes_the_host_breeders_course_with_an_epsilon_gene(gpu):
    case, plan = Regression.of(24, n_splits=2), plan_of(3, 6, objective=Objective(R2, 1.0, 0.1, False, 3.0))
    plan = replace(plan, layout=replace(plan.layout, epsilon=Field(0.01, 0.5, False)))
    device, host = (
        Evolution(evaluator_of(CudaScorer(case.problem), plan, kind)) for kind in (DeviceEvaluator, Evaluator)
    )
    for generation in range(2):
        assert device.step(generation, case.folds).best_score == host.step(generation, case.folds).best_score > 0
        assert_same_generation(device.snapshot(), host.snapshot())


def test_whether_fits_are_few_follows_from_the_whole_request_and_no_cache_or_cut(emulator, monkeypatch):
    plan, folds, seen = plan_of(12, 40), folds_of(), []
    monkeypatch.setattr("gasvm_gpu.engines.evaluator.FEW_FITS", 2 * 40)
    emulator.free_bytes = 300_000
    evaluator = evaluator_of(scorer := Wrapped(MadeUpScorer(12)), plan)
    score = scorer.host.score_one
    monkeypatch.setattr(scorer.host, "score_one", lambda *job: seen.append(job[1].few_fits) or score(*job))
    monkeypatch.setattr(evaluator, "batch_size", lambda task: 14)
    request = Request(evaluator.breeder(plan).generation(0), folds)
    evaluator.answer([request])
    assert seen == [True] * 3
    evaluator.answer([request, request])  # the first is in the cache, but with the scores of cold fits
    assert seen[3:] == [False] * 12


def test_islands_on_the_device_and_candidates_on_the_host_share_the_solvers_launches(emulator):
    case, plan = Case.of(12, 11, n_splits=2), plan_of(3, 4)
    evaluator, host = (evaluator_of(CudaScorer(case.problem), plan, kind) for kind in (DeviceEvaluator, Evaluator))
    plans, folds = (
        [replace(plan, seed=seed) for seed in range(2)],
        [Case.of(12, 11, n_splits=n).task().folds for n in (2, 3)],
    )
    courses = []
    for each in evaluator, host:
        breeders = [each.breeder(own) for own in plans]
        requests = [Request(breeder.generation(0), own) for breeder, own in zip(breeders, folds, strict=True)]
        curve, *answers = each.answer([Request(MILD, folds[1]), *requests])
        best = [breeder.take(answer).best_fitness for breeder, answer in zip(breeders, answers, strict=True)]
        courses.append([*curve.fitness, *best])
    assert courses[0] == courses[1]
    assert (
        evaluator.scorer.of(evaluator.problem).tally.jobs_finished == 3 * evaluator.meter.n_candidates > 3 * 8
    )  # in its last part


def test_chromosomes_with_equal_hashes_are_told_apart(gpu, monkeypatch):
    defines = tuple((name, 1 if name == "HASH_BITS" else value) for name, value in genetics.PROGRAM.defines)
    monkeypatch.setattr(genetics, "PROGRAM", replace(genetics.PROGRAM, defines=defines))
    scorer, host_scorer = run_beside_host(PLANS["negative fitness"], 8)
    assert n_scored(scorer) == n_scored(host_scorer)


@pytest.mark.parametrize("cache_bytes", [0, 500, 4000])
def test_a_small_cache_costs_fits_and_changes_nothing_else(gpu, monkeypatch, cache_bytes):
    monkeypatch.setattr(device_breeder, "CACHE_BYTES", cache_bytes)
    monkeypatch.setattr(device_breeder, "_AMPLE_BYTES", 1)
    scorer, host_scorer = run_beside_host(plan_of(5, 60, parameter_bits=3, mask_mutation_rate=0.2), 15)
    assert n_scored(scorer) > n_scored(host_scorer)


def test_little_free_memory_scores_in_parts(emulator):
    emulator.free_bytes = 300_000
    scorer, _ = run_beside_host(plan_of(200, 500), 2)  # a generation's masks alone take a third of the memory
    assert len(scorer.batches) > 20


def test_the_cache_lasts_until_the_folds_change(gpu):
    breeder, scorer = start(plan_of(40, 30))
    folds = folds_of()
    breeder.step(0, folds)
    assert n_scored(scorer) == 30
    breeder.step(0, folds)
    assert not scorer.batches
    breeder.step(0, folds_of())
    assert n_scored(scorer) == 30


def test_an_abandoned_generation_leaves_the_snapshot_and_can_be_resumed(gpu):
    plan, folds = PLANS["the paper's"], folds_of()
    (first, _), (second, _) = start(plan), start(plan)
    first.step(0, folds)
    before, first.evaluator.meter.max_time = first.snapshot(), 1e-9
    with pytest.raises(OutOfTime):
        first.step(1, folds)
    assert_same_generation(first.snapshot(), before)
    first.evaluator.meter.max_time = None
    second.breeder.restore(before)
    first.step(1, folds)
    second.step(1, folds)
    assert_same_generation(second.snapshot(), first.snapshot())


def test_the_clock_is_polled_between_the_calls_of_a_users_slow_scorer(gpu):
    def slow(scores, folds):
        calls.append(len(scores.converged))
        evolution.evaluator.meter.max_time = 1e-9 if len(calls) == 3 else None
        return from_rows(scores, folds)

    calls, (evolution, _) = [], start(plan_of(12, 20, objective=Objective(RowMetric(slow, True), 1.0, 0.1, True, 1.0)))
    with pytest.raises(OutOfTime):
        evolution.step(0, folds_of())
    assert calls == [1, 1, 1]


def cost_of_a_generation(card, plan):
    """What the emulator counts in a generation, outside the scorer."""

    class Uncounted(Wrapped):
        def score_on_device(self, candidates, task, poll):
            counters = replace(card.counters)
            scores = super().score_on_device(candidates, task, poll)
            card.counters = counters
            return scores

    breeder, folds = Evolution(evaluator_of(Uncounted(MadeUpScorer(len(plan.layout.genes))), plan)), folds_of()
    breeder.step(0, folds)
    card.reset_counters()
    breeder.step(1, folds)
    return card.counters


def test_only_a_count_and_a_summary_come_back(emulator):
    plan = plan_of(24, 1000)
    cost = cost_of_a_generation(emulator, plan)
    assert (cost.uploaded_bytes, cost.downloaded_bytes) == (0, 4 + 32 + 4 * plan.layout.n_words)
    assert cost.synchronisations == 2
    assert cost.launches <= 12


@pytest.mark.parametrize("n_genes", [1, 24])
def test_work_grows_far_slower_than_the_square_of_the_population(emulator, n_genes):
    small, large = (
        cost_of_a_generation(emulator, plan_of(n_genes, size, parameter_bits=1, n_elites=size // 2)).global_loaded_bytes
        for size in (500, 4000)
    )
    assert large < 8 * 2 * small

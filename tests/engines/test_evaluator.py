from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu.core import operators
from gasvm_gpu.core.fitness import CountMetric, Measure, Objective
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines import evaluator as evaluating
from gasvm_gpu.engines.evaluator import Evaluator, OutOfTime
from gasvm_gpu.engines.protocols import Job, Plan, Task
from tests.core.layouts import make_breeding, make_layout
from tests.tables import Evolution, FormulaScorer

PROBLEM = Problem(np.zeros((2, 4)), np.arange(2), 2, np.arange(4))
TASK = Task(Folds.of(np.ones((1, 2)), [np.arange(2)]))
OBJECTIVE = Objective(CountMetric(Measure.ACCURACY), 0.8, 0.2, True, 1.0)
# 60 different chromosomes, so most of the 50 in a generation have been seen before.
PLAN = Plan(make_layout(4, 1), make_breeding(population_size=50, n_elites=1, mask_mutation_rate=0.2), OBJECTIVE, 3)


class Counting(FormulaScorer):
    """Lists what it fits. Candidates with the larger C do not converge."""

    def __init__(self):
        self.fitted = []

    def score_job(self, job, poll):
        candidates = job.candidates
        self.fitted += zip(candidates.C, candidates.gamma, map(tuple, candidates.masks), strict=True)
        return replace(super().score_job(job, poll), converged=candidates.C < 1)


def run(plan=PLAN, n_generations=6):
    scorer = Counting()
    evolution = Evolution(Evaluator(scorer, PROBLEM, plan))
    return (
        evolution,
        scorer,
        [(evolution.step(number, TASK.folds), evolution.snapshot()) for number in range(n_generations)],
    )


def fitnesses(course):
    return [snapshot.fitness.tolist() for _, snapshot in course]


@pytest.mark.parametrize("parameter_bits", [1, 32])
def test_each_chromosome_has_its_own_fitness_and_the_summary_describes_them(parameter_bits):
    plan = replace(PLAN, layout=make_layout(4, parameter_bits))
    for summary, snapshot in run(plan)[2]:
        candidates = plan.layout.decode(snapshot.population)
        score = Counting().score([Job(PROBLEM, candidates, TASK)])[0].confusion[:, 0, 0, 0] / 1000
        fitness = 0.8 * score + 0.2 / candidates.masks.sum(axis=1)
        best = fitness.argmax()
        assert np.array_equal(snapshot.fitness, fitness)
        assert np.array_equal(summary.best, snapshot.population[[best]])
        assert (summary.best_fitness, summary.best_score) == (fitness[best], score[best])
        assert summary.mean_fitness == pytest.approx(fitness.mean())
        assert summary.n_unconverged == np.sum(candidates.C >= 1)


def test_generations_come_from_the_operators_keyed_by_seed_and_generation():
    first, second = (snapshot for _, snapshot in run(n_generations=2)[2])
    assert np.array_equal(first.population, operators.initialise(PLAN.layout, PLAN.breeding, Key(3, 0)))
    children = operators.breed(first.population, first.fitness, PLAN.layout, PLAN.breeding, Key(3, 1))
    assert np.array_equal(second.population, children)


def test_no_chromosome_is_fitted_twice_on_the_same_folds():
    _, scorer, course = run()
    distinct = np.unique(np.concatenate([snapshot.population for _, snapshot in course]), axis=0)
    assert len(scorer.fitted) == len(set(scorer.fitted)) == len(distinct)


def test_new_folds_empty_the_cache():
    evolution, scorer, course = run(n_generations=1)
    n_fitted = len(scorer.fitted)
    evolution.step(0, Folds.of(np.ones((1, 2)), [np.array([1, 1])]))
    assert len(scorer.fitted) == 2 * n_fitted
    assert evolution.snapshot().fitness.tolist() != fitnesses(course)[0]


def test_a_small_cache_and_small_batches_cost_fits_but_change_no_result(monkeypatch):
    _, roomy, expected = run()
    monkeypatch.setattr(evaluating, "CACHE_BYTES", 1000)
    monkeypatch.setattr(evaluating, "_BATCH_BYTES", 300)
    evolution, cramped, course = run()
    assert fitnesses(course) == fitnesses(expected)
    assert len(cramped.fitted) > len(roomy.fitted)
    assert len(evolution.evaluator._caches[0, True][1]) <= 5


def test_an_abandoned_generation_leaves_the_one_before_from_which_another_breeder_goes_on():
    evolution, _, course = run(n_generations=1)
    evolution.evaluator.meter.max_time = 1e-9
    with pytest.raises(OutOfTime):
        evolution.step(1, TASK.folds)
    assert evolution.snapshot() is course[0][1]
    other = Evolution(Evaluator(Counting(), PROBLEM, PLAN))
    other.breeder.restore(evolution.snapshot())
    other.step(1, TASK.folds)
    assert other.snapshot().fitness.tolist() == fitnesses(run(n_generations=2)[2])[1]


def test_decoded_candidates_are_fitted_once_too_and_counted():
    evaluator = Evaluator(scorer := Counting(), PROBLEM, PLAN)
    candidates = Candidates(np.array([1.0, 2.0, 1.0, 1.0]), np.ones(4), np.eye(4, dtype=bool)[[0, 0, 0, 1]])
    scores = [evaluator.assess(candidates, TASK.folds).score for _ in range(2)]
    assert len(scorer.fitted) == evaluator.meter.n_candidates == 3
    assert (
        scores[0].tolist()
        == scores[1].tolist()
        == (scorer.score([Job(PROBLEM, candidates, TASK)])[0].confusion[:, 0, 0, 0] / 1000).tolist()
    )

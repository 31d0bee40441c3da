"""The evaluator on the host, with a formula in place of the SVMs."""

from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu.core import operators
from gasvm_gpu.core.fitness import CountMetric, Measure, Objective, RowMetric
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines import evaluator as evaluating
from gasvm_gpu.engines.protocols import Evolve, Job, Plan, Task, has_few_fits, island_seed
from gasvm_gpu.errors import InputError
from tests.core.layouts import make_breeding, make_layout
from tests.engines.cuda.plans import on_host
from tests.tables import FormulaScorer

TASKS = [Task(Folds.of(np.ones((1, 2)), [np.array(rows)])) for rows in ([0, 1], [1, 1], [0, 0])]
OBJECTIVE = Objective(CountMetric(Measure.ACCURACY), 0.8, 0.2, True, 1.0)
# 60 different chromosomes, so most of the 50 on an island have been seen before.
PLAN = Plan(make_layout(4, 1), make_breeding(population_size=50, n_elites=1, mask_mutation_rate=0.2), OBJECTIVE, 3)
ADAPTIVE = make_breeding(population_size=7, tournament=True, uniform_crossover=True, mask_mutation_rate=None)


def first(plan=PLAN, tasks=TASKS, density=None):
    n_genes = len(plan.layout.genes)
    return Evolve(Problem(np.zeros((2, n_genes)), np.arange(2), 2, np.arange(n_genes)), plan, tasks, 0, None, density)


JOB = Job(first().problem, Candidates(np.arange(1.0, 5), np.ones(4), np.eye(4, dtype=bool)), TASKS[0])


class Counting(FormulaScorer):
    """Counts what it fits. Candidates with the larger C do not converge, and a table of five columns is refused."""

    n_fitted = n_calls = 0

    def score(self, jobs, poll=lambda n_fits: None):
        if any(len(job.problem.column_gene) == 5 for job in jobs):
            raise InputError("too large")
        self.n_fitted += sum(len(job.candidates) for job in jobs)
        self.n_calls += 1
        scores = super().score(jobs, poll)
        return [replace(each, converged=job.candidates.C < 1) for job, each in zip(jobs, scores, strict=True)]


def courses(requests, n_generations=4, scorer=None):
    """For each search, its `Evolved` of each generation."""
    evaluator, answers = on_host(scorer or Counting()), []
    for _ in range(n_generations):
        answers.append(evaluator.answer(requests))
        requests = [replace(r, number=r.number + 1, parents=a) for r, a in zip(requests, answers[-1], strict=True)]
    return list(zip(*answers, strict=True))


def bits(course):
    return [(each.snapshot().population.tobytes(), each.snapshot().fitness.tobytes()) for each in course]


@pytest.mark.parametrize("parameter_bits", [1, 32])
def test_each_chromosome_has_its_islands_fitness_and_the_summary_describes_them_all(parameter_bits):
    request = first(replace(PLAN, layout=make_layout(4, parameter_bits)))
    for evolved in courses([request])[0]:
        snapshot, summary = evolved.snapshot(), evolved.summary
        candidates = [request.plan.layout.decode(population) for population in snapshot.population]
        jobs = [Job(request.problem, each, task) for each, task in zip(candidates, TASKS, strict=True)]
        score = np.array([scores.confusion[:, 0, 0, 0] / 1000 for scores in Counting().score(jobs)])
        fitness = 0.8 * score + 0.2 / np.array([each.masks.sum(axis=1) for each in candidates])
        best = np.unravel_index(fitness.argmax(), fitness.shape)
        assert np.array_equal(snapshot.fitness, fitness)
        assert np.array_equal(summary.best, snapshot.population[best][None])
        assert (summary.best_fitness, summary.best_score) == (fitness[best], score[best])
        assert summary.mean_fitness == pytest.approx(fitness.mean())
        assert summary.n_unconverged == sum(np.sum(each.C >= 1) for each in candidates)


@pytest.mark.parametrize("breeding", [PLAN.breeding, ADAPTIVE])
def test_each_island_breeds_as_it_would_alone_from_its_own_seed_and_density(breeding):
    layout, density = make_layout(30, max_size=9), np.random.default_rng(0).random((3, 2, 30))
    request = first(replace(PLAN, layout=layout, breeding=breeding), density=density)
    parents, children = (evolved.snapshot() for evolved in courses([request], 2)[0])
    for island, (population, fitness) in enumerate(zip(parents.population, parents.fitness, strict=True)):
        seed, own = island_seed(3, island), replace(breeding, initial_density=density[island])
        assert np.array_equal(population, operators.initialise(layout, own, Key(seed, 0)))
        bred = operators.breed(population, fitness, layout, breeding, Key(seed, 1))
        assert np.array_equal(children.population[island], bred)


def test_searches_of_any_shapes_share_a_call_of_the_scorer_and_take_the_course_that_they_take_alone():
    wide = replace(PLAN, layout=make_layout(70, 9), breeding=ADAPTIVE)
    requests = [first(), first(wide, TASKS[:1]), first(replace(PLAN, seed=4)), first(wide)]
    requests.append(replace(first(), number=7, parents=courses([first()], 1)[0][0].snapshot()))
    together = courses(requests, scorer=(scorer := Counting()))
    assert scorer.n_calls == 4
    assert list(map(bits, together)) == [bits(courses([request])[0]) for request in requests]


def test_neither_a_repeat_nor_a_parents_copy_is_fitted_unless_the_task_is_new():
    ((parents, children),) = courses([first()], 2, scorer := Counting())
    before, now = ([set(island.ravel()) for island in each.snapshot().population] for each in (parents, children))
    assert parents.n_fitted == sum(map(len, before))
    assert children.n_fitted == sum(map(len, map(set.difference, now, before))) == scorer.n_fitted - parents.n_fitted
    renewed = replace(first(tasks=[replace(TASKS[0]), *TASKS[1:]]), number=1, parents=parents)
    assert courses([renewed], 1)[0][0].n_fitted == children.n_fitted + len(now[0] & before[0])


def test_a_search_goes_on_from_a_snapshot_as_if_it_had_not_stopped():
    (whole,) = courses([first()])
    assert bits(courses([replace(first(), number=2, parents=whole[1].snapshot())], 2)[0]) == bits(whole[2:])


@pytest.mark.parametrize("limit", [0, 300])
def test_small_batches_change_no_result(monkeypatch, limit):
    requests = [first(), first(replace(PLAN, seed=4))]
    expected = list(map(bits, courses(requests)))
    monkeypatch.setattr(evaluating, "BATCH_BYTES", limit)
    monkeypatch.setattr(operators, "_WORDS_AT_ONCE", limit)
    scorer = Counting()
    assert list(map(bits, courses(requests, scorer=scorer))) == expected
    assert scorer.n_calls > 50
    scores, none = on_host(scorer).answer([JOB, replace(JOB, candidates=JOB.candidates[:0])])
    assert np.array_equal(scores.confusion, scorer.score([JOB])[0].confusion) and not len(none.confusion)


def test_a_request_that_fails_gets_its_exception_and_loses_no_other():
    failing = replace(OBJECTIVE, metric=RowMetric(lambda scores, folds: 1 / 0, False))
    requests = [first(replace(PLAN, objective=failing)), JOB, first(replace(PLAN, layout=make_layout(5))), first()]
    raised, scores, refused, evolved = on_host(Counting()).answer(requests)
    assert isinstance(raised, ZeroDivisionError) and isinstance(refused, InputError)
    assert np.array_equal(scores.confusion, Counting().score([JOB])[0].confusion)
    assert bits([evolved]) == bits(courses([first()], 1)[0])


def test_what_poll_raises_passes_through():
    def poll(n_fits):
        raise InputError("out of time")

    with pytest.raises(InputError, match="out of time"):
        on_host(Counting()).answer([first(), JOB], poll)


def test_poll_counts_the_fits_and_is_called_between_the_calls_of_a_users_scorer():
    def slow(scores, folds):
        events.append(None)
        return np.zeros(len(scores.converged))

    events, plan = [], replace(PLAN, objective=replace(OBJECTIVE, metric=RowMetric(slow, False)))
    (evolved,) = on_host(Counting()).answer([first(plan, TASKS[:1])], events.append)
    assert events == [evolved.n_fitted, *[None, 0] * -(-evolved.n_fitted // 16)]


def test_fits_are_few_by_all_that_a_search_asks_for_at_once():
    folds = [task.folds for task in TASKS]
    assert has_few_fits(JOB.problem, 1365, folds) and not has_few_fits(JOB.problem, 1366, folds)

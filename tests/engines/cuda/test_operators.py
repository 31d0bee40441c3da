"""The genetic algorithm's kernels against their twins in core/."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_max_ulp

from gasvm_gpu.core.chromosome import Field
from gasvm_gpu.core.fitness import Average, CountMetric, ErrorMeasure, ErrorMetric, Measure, Objective
from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.engines.evaluator import bred
from gasvm_gpu.engines.protocols import Plan, Snapshot, Task
from tests.emulator import Order
from tests.engines.cuda.plans import ACCURACY, SEED, MadeUp, breeding_of, first_of, layout_of, on_device, plan_of

LAYOUTS = {
    "one gene": layout_of(1, parameter_bits=1),
    "one required gene": layout_of(1, n_required=1),
    "a full word": layout_of(2, parameter_bits=15),
    "widest fields": layout_of(33, parameter_bits=32),
    "fields across a word": layout_of(61, parameter_bits=17),
    "epsilon across a word": replace(layout_of(9, parameter_bits=23), epsilon=Field(0.01, 1, False)),
    "epsilon in a word of its own": replace(layout_of(1, parameter_bits=32), epsilon=Field(0.01, 1, False)),
    "room for one": layout_of(40, room=0),
    "groups, required and trimmed": layout_of(90, parameter_bits=16, n_required=5, largest_gene=4, room=9),
    "more words than lanes": layout_of(1100, n_required=3, room=400),
}
PROBLEM = first_of(plan_of(3, 1)).problem
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def check_breeding(layout, breeding, fitness=None, n_islands=2, density=None):
    first = replace(first_of(Plan(layout, breeding, ACCURACY, SEED), n_islands), density=density)
    population = bred([first])[first]
    if fitness is None:
        fitness = np.random.default_rng(0).normal(0.5, 0.4, population.shape[:2]).round(1)  # ties, and some below zero
    later = replace(first, number=9, parents=Snapshot(population, np.resize(fitness, population.shape[:2])))
    for evolved, expected in zip(on_device().answer([first, later]), (population, bred([later])[later]), strict=True):
        assert_array_equal(evolved.snapshot().population, expected, strict=True)


@each_layout
def test_every_option_breeds_numpys_bits(gpu, layout):
    for tournament, uniform, rate in product([False, True], [False, True], [0.05, None]):
        breeding = breeding_of(11, tournament=tournament, uniform_crossover=uniform, mask_mutation_rate=rate)
        check_breeding(layout, breeding)


@each_layout
@pytest.mark.parametrize("rate", [0, 1])
def test_rates_of_never_and_always_breed_numpys_bits(gpu, layout, rate):
    rates = dict.fromkeys(["initial_density", "crossover_rate", "parameter_mutation_rate", "mask_mutation_rate"], rate)
    check_breeding(layout, breeding_of(20, **rates))


@each_layout
def test_each_genes_own_chances_start_numpys_bits(gpu, layout):
    chances = np.random.default_rng(0).random((2, 3, len(layout.genes))).round(1)
    check_breeding(layout, breeding_of(11), density=chances)


@each_layout
def test_scattered_masks_start_numpys_bits(gpu, layout):
    check_breeding(layout, breeding_of(31, n_guided=3, mask_mutation_rate=None, uniform_crossover=True))


@pytest.mark.parametrize(("size", "n_elites"), [(1, 0), (1, 1), (2, 0), (33, 1), (33, 33), (1025, 70)])
def test_any_size_and_number_of_elites_breeds_numpys_bits(gpu, size, n_elites):
    check_breeding(layout_of(10), breeding_of(size, n_elites=n_elites))


@pytest.mark.parametrize("fitness", [[0.0] * 9, [-2.5] * 9, [0.0] * 8 + [1e-300], [-0.0, 0.0, 1e300] * 3])
def test_a_flat_or_lopsided_wheel_breeds_numpys_bits(gpu, fitness):
    check_breeding(layout_of(30), breeding_of(9, n_elites=5), np.array(fitness))


def test_twenty_thousand_genes_breed_numpys_bits(gpu):
    layout = layout_of(20_000, n_required=2, largest_gene=3, room=50)
    check_breeding(layout, breeding_of(5, mask_mutation_rate=None, uniform_crossover=True))


@pytest.mark.parametrize("order", [Order.FORWARD, Order.REVERSE])
def test_the_order_of_threads_changes_nothing(emulator, order):
    emulator.order = order
    check_breeding(LAYOUTS["groups, required and trimmed"], breeding_of(600, n_elites=40), n_islands=1)


@each_layout
@pytest.mark.parametrize(("exponential", "relative"), [(False, True), (True, False)])
def test_decoding_matches_numpy(gpu, layout, exponential, relative):
    C, gamma = (replace(field, exponential=exponential) for field in (layout.C, layout.gamma))
    layout = replace(layout, C=C, gamma=gamma, relative_gamma=relative)
    (evolved,) = on_device(solver := MadeUp()).answer([first_of(Plan(layout, breeding_of(30), ACCURACY, SEED))])
    decoded, expected = solver.batches[0][0].candidates, layout.decode(evolved.snapshot().population[0])
    assert_array_equal(decoded.masks, expected.masks, strict=True)
    for values, reference in zip(decoded.parameters, expected.parameters, strict=True):
        assert np.isfinite(values).all()
        assert_array_max_ulp(values, reference, 2 if exponential else 0)  # each exp2 may be one off


def scores_on_device(metrics, problem, folds, **arrays):
    """What the device makes of these results of 150 different chromosomes, under each metric."""
    solver = MadeUp()
    scores = Scores(None, np.ones(150, bool), np.zeros(150))
    solver.scores, results = lambda job: scores, solver.results(scores, **arrays)
    solver.results = lambda scores: results
    first = replace(first_of(plan_of(3, 150, parameter_bits=30)), problem=problem, tasks=[Task(folds)])
    searches = [replace(first, plan=replace(first.plan, objective=Objective(m, 1.0, 0.0, False, 1.0))) for m in metrics]
    return [evolved.snapshot().fitness[0] for evolved in on_device(solver).answer(searches)]


@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_every_count_metric_gives_numpys_bits(gpu, n_classes):
    random = np.random.default_rng(n_classes)
    confusion = random.integers(0, 10 ** random.integers(1, 9, (150, 1, 1, 1)), (150, 3, n_classes, n_classes))
    confusion *= random.random((150, 1, n_classes, 1)) < 0.8  # classes with no rows
    confusion *= random.random((150, 1, 1, n_classes)) < 0.8  # classes never predicted
    confusion[0] = 0
    weights = confusion[:, :1] * random.random(confusion[:, :1].shape)
    metrics = [CountMetric(*each) for each in product(Measure, Average, [0, 1])]
    problem, folds = replace(PROBLEM, n_classes=n_classes), Folds.of(np.ones((3, 6)), np.arange(6).reshape(3, 2))
    for arrays in {"confusion": confusion.astype(np.int32)}, {"weighted_confusion": weights}:
        for metric, score in zip(metrics, scores_on_device(metrics, problem, folds, **arrays), strict=True):
            assert score.tobytes() == metric.of_counts(next(iter(arrays.values())).sum(axis=1)).tobytes(), metric


@pytest.mark.parametrize("targets", [np.arange(21.0), np.ones(21)], ids=["spread", "equal"])
def test_every_error_metric_gives_numpys_bits(gpu, targets):
    random, metrics = np.random.default_rng(0), list(map(ErrorMetric, ErrorMeasure))
    errors = np.exp(random.normal(0, 5, (150, 7, 2)))
    errors[0, 3], errors[1, 2] = np.nan, np.inf
    problem = replace(PROBLEM, targets=targets)
    folds = Folds.of(np.ones((7, 21)), np.arange(21).reshape(7, 3), random.random(21))
    scores = Scores(None, None, None, errors=errors)
    for metric, score in zip(metrics, scores_on_device(metrics, problem, folds, errors=errors), strict=True):
        assert score.tobytes() == metric.of(scores, problem, folds).tobytes()

"""The breeder's kernels against their twins in core/."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_max_ulp

from gasvm_gpu.core import operators as host
from gasvm_gpu.core.chromosome import Field
from gasvm_gpu.core.fitness import Average, CountMetric, ErrorMeasure, ErrorMetric, Measure
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.engines.cuda import genetics, operators
from gasvm_gpu.engines.cuda.transfer import to_device, to_host, upload
from tests.emulator import Order
from tests.engines.cuda.plans import SEED, breeding_of, layout_of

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
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def on_device(layout, breeding, generation):
    key = genetics.Key(np.uint64(SEED), np.uint32(generation))
    return genetics.Layout.of(layout), genetics.Breeding.of(breeding, layout), key


def check_breeding(layout, breeding, fitness=None):
    population = host.initialise(layout, breeding, Key(SEED, 0))
    assert_array_equal(operators.initialise(*on_device(layout, breeding, 0)).get(), population, strict=True)
    if fitness is None:
        fitness = np.random.default_rng(0).normal(0.5, 0.4, len(population)).round(1)  # ties, and some below zero
    children = operators.breed(upload(population), upload(fitness), *on_device(layout, breeding, 9))
    assert_array_equal(children.get(), host.breed(population, fitness, layout, breeding, Key(SEED, 9)), strict=True)


@each_layout
def test_every_option_breeds_numpys_bits(gpu, layout):
    for tournament, uniform, rate in product([False, True], [False, True], [0.05, None]):
        breeding = breeding_of(21, tournament=tournament, uniform_crossover=uniform, mask_mutation_rate=rate)
        check_breeding(layout, breeding)


@each_layout
@pytest.mark.parametrize("rate", [0, 1])
def test_rates_of_never_and_always_breed_numpys_bits(gpu, layout, rate):
    rates = dict.fromkeys(["initial_density", "crossover_rate", "parameter_mutation_rate", "mask_mutation_rate"], rate)
    check_breeding(layout, breeding_of(40, **rates))


@each_layout
def test_each_genes_own_chances_start_numpys_bits(gpu, layout):
    chances = np.random.default_rng(0).random((3, len(layout.genes))).round(1)
    check_breeding(layout, breeding_of(11, initial_density=chances))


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
    check_breeding(LAYOUTS["groups, required and trimmed"], breeding_of(600, n_elites=40))


@pytest.mark.parametrize(("size", "n_wanted"), [(31, 31), (1024, 1), (2500, 2500), (33_000, 100)])
def test_ranking_is_a_stable_sort(gpu, size, n_wanted):
    fitness = np.random.default_rng(size).integers(-50, 50, size) / 7
    assert_array_equal(operators.ranking(upload(fitness), n_wanted).get(), host.ranking(fitness)[:n_wanted])


@each_layout
@pytest.mark.parametrize(("exponential", "relative"), [(False, True), (True, False)])
def test_decoding_matches_numpy(gpu, layout, exponential, relative):
    C, gamma = (replace(field, exponential=exponential) for field in (layout.C, layout.gamma))
    layout = replace(layout, C=C, gamma=gamma, relative_gamma=relative)
    population = host.initialise(layout, breeding_of(30), Key(SEED, 0))
    population[0] = layout.pack(np.ones((1, layout.n_bits), np.bool_))
    positions = np.array([29, 0, 7, 7, *range(10, 25)], np.int32)
    decoded = to_host(operators.decode(upload(population), upload(positions), genetics.Layout.of(layout)))
    expected = layout.decode(population[positions])
    assert_array_equal(decoded.masks, expected.masks, strict=True)
    for values, reference in zip(decoded.parameters, expected.parameters, strict=True):
        assert np.isfinite(values).all()
        assert_array_max_ulp(values, reference, 2 if exponential else 0)  # each exp2 may be one off


@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_every_count_metric_gives_numpys_bits(gpu, n_classes):
    random = np.random.default_rng(n_classes)
    confusion = random.integers(0, 10 ** random.integers(1, 9, (150, 1, 1, 1)), (150, 3, n_classes, n_classes))
    confusion *= random.random((150, 1, n_classes, 1)) < 0.8  # classes with no rows
    confusion *= random.random((150, 1, 1, n_classes)) < 0.8  # classes never predicted
    confusion[0] = 0
    weights = confusion[:, :1] * random.random(confusion[:, :1].shape)
    for measure, average, positive in product(Measure, Average, [0, 1]):
        metric = CountMetric(measure, average, positive)
        score = operators.of_counts(upload(confusion.astype(np.int32)), metric).get()
        assert score.tobytes() == metric.of_counts(confusion.sum(axis=1)).tobytes(), metric
        score = operators.of_counts(upload(weights), metric).get()
        assert score.tobytes() == metric.of_counts(weights[:, 0]).tobytes(), metric


@pytest.mark.parametrize("measure", ErrorMeasure)
def test_every_error_metric_gives_numpys_bits(gpu, measure):
    random = np.random.default_rng(0)
    errors, spread = np.exp(random.normal(0, 5, (150, 7, 2))), random.uniform(0, 99, 150)
    errors[0, 3], errors[1, 2], spread[2] = np.nan, np.inf, 0
    scores = Scores(np.zeros((150, 7, 1, 1), np.int32), np.ones(150, bool), np.zeros(150), None, None, errors, spread)
    folds, metric = Folds.of(np.ones((7, 21)), np.arange(21).reshape(7, 3), random.random(21)), ErrorMetric(measure)
    assert (
        operators.of_errors(to_device(scores), folds, metric).get().tobytes()
        == metric.of(scores, None, folds).tobytes()
    )

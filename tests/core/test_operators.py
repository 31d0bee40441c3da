import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gasvm_gpu.core import operators
from gasvm_gpu.core.operators import breed, initialise, ranking, repair, roulette, tournament
from gasvm_gpu.core.philox import Key, Stream
from tests.core.layouts import bits_of, make_breeding, make_layout

KEY = Key(0, 1)


def repaired_bits(bits, layout, key):
    return layout.unpack(repair(layout.pack(bits), np.arange(len(bits)), layout, key))


def assert_drawn_in_proportion(drawn, weights):
    counts, weights = np.bincount(drawn, minlength=len(weights)), np.array(weights, float)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], weights[weights > 0] / weights.sum() * len(drawn)).pvalue > 0.001


def assert_rate(events, rate):
    assert stats.binomtest(int(events.sum()), events.size, rate).pvalue > 0.001


def cross(parents, breeding, key):
    layout, rows = make_layout(parents.shape[1] - 8), np.arange(len(parents))
    words = layout.pack(parents)
    return layout.unpack(operators.cross(words, words[rows ^ 1], rows, layout, breeding, key))


def mutate(bits, layout, breeding, key):
    return layout.unpack(operators.mutate(layout.pack(bits), np.arange(len(bits)), layout, breeding, key))


def opposite_parents(n_pairs, n_bits):
    return np.tile([[False], [True]], (n_pairs, n_bits))


def test_the_first_generation_has_fair_parameter_bits_and_masks_of_the_given_density():
    layout = make_layout(200, 20)
    bits = layout.unpack(initialise(layout, make_breeding(population_size=500, initial_density=0.1), KEY))
    assert_rate(bits[:, :40], 0.5)
    assert_rate(bits[:, 40:], 0.1)


def test_the_first_masks_take_turns_at_each_genes_own_chances():
    layout, chances = make_layout(3), np.array([[1, 0.25, 0], [0, 1, 0.6]])
    masks = layout.masks(initialise(layout, make_breeding(population_size=1001, initial_density=chances), KEY))
    for (kind, gene), chance in np.ndenumerate(chances):
        assert_rate(masks[kind::2, gene], chance)


@pytest.mark.parametrize(("n_genes", "sizes"), [(40, [6, 12]), (15, [6, 7]), (1, [1, 1])])
def test_masks_after_the_guided_ones_have_a_few_genes_of_which_any_pair_is_as_likely(n_genes, sizes):
    layout, breeding = make_layout(n_genes), make_breeding(population_size=4004, initial_density=1.0, n_guided=4)
    bits = layout.unpack(initialise(layout, breeding, KEY))
    guided, scattered = bits[:4, 8:], bits[4:, 8:]
    assert guided.all() and scattered.sum(axis=1).tolist() == sizes * 2000
    assert_rate(bits[4:, :8], 0.5)
    if n_genes > 1:
        assert_drawn_in_proportion(np.nonzero(scattered)[1], [1] * n_genes)
        together = np.mean([size * (size - 1) / n_genes / (n_genes - 1) for size in sizes])
        for pair in [0, 1], [0, -1], [-2, -1]:
            assert_rate(scattered[:, pair].all(axis=1), together)


def test_a_large_population_of_small_masks_takes_memory_by_its_words_and_few_draws(monkeypatch):
    n_blocks, blocks = [], Key.blocks
    monkeypatch.setattr(Key, "blocks", lambda *given: (n_blocks.append((own := blocks(*given)).size // 4), own)[1])
    rules = {"tournament": True, "uniform_crossover": True, "mask_mutation_rate": None}
    layout, breeding = make_layout(10_000), make_breeding(population_size=20_000, n_guided=0, **rules)
    tracemalloc.start()
    children = breed(initialise(layout, breeding, KEY), np.zeros(20_000), layout, breeding, KEY)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * children.nbytes and sum(n_blocks) < 20_000 * 40  # a chromosome has 313 words


@pytest.mark.parametrize(
    ("fitness", "weights"),
    [
        ([0.1, 0.0, 0.3, 0.6], [1, 0, 3, 6]),
        ([-1.0, 0.0, 2.0], [0, 1, 3]),
        ([0.0, 0.0, 0.0], [1, 1, 1]),
        ([-2.0, -2.0], [1, 1]),
        ([1e-310, 3e-310], [1, 3]),
        ([-1e106, 1e106, 0.0], [0, 2, 1]),
    ],
)
def test_the_wheel_draws_in_proportion_to_shifted_fitness(fitness, weights):
    assert_drawn_in_proportion(roulette(np.array(fitness), 20_000, KEY), weights)


def test_the_wheel_stops_where_whole_numbers_say():
    tickets = [2**31, 2**32, 2**30]
    draws = KEY.draws(Stream.SELECT, np.arange(50), 2).tolist()
    spins = [(high * 2**32 + low) % sum(tickets) for low, high in draws]
    expected = [(spin >= tickets[0]) + (spin >= tickets[0] + tickets[1]) for spin in spins]
    assert roulette(np.array([0.4, 0.8, 0.2]), 50, KEY).tolist() == expected


def test_a_tournament_gives_the_best_of_three():
    # Of 4^3 draws, k^3 - (k - 1)^3 have the k-th from the bottom as their best.
    assert_drawn_in_proportion(tournament(np.array([0.2, -5.0, 0.9, 0.3]), 20_000, KEY), [7, 1, 37, 19])


def test_the_first_drawn_wins_a_tied_tournament():
    first = KEY.draws(Stream.SELECT, np.arange(50), 1)[:, 0].tolist()
    assert tournament(np.zeros(6), 50, KEY).tolist() == [draw * 6 >> 32 for draw in first]


def test_the_earlier_chromosome_ranks_first_on_a_tie():
    assert ranking(np.array([0.5, 0.9, 0.5, 0.9, -1])).tolist() == [1, 3, 0, 2, 4]


def test_one_point_crossover_swaps_the_tails_at_any_inner_cut():
    children = cross(opposite_parents(5000, 9), make_breeding(crossover_rate=1.0), KEY)
    assert np.array_equal(children[0::2], ~children[1::2])
    assert np.array_equal(children[0::2], np.sort(children[0::2], axis=1))
    assert_drawn_in_proportion(children[0::2].sum(axis=1), [0, *[1] * 8, 0])


def test_uniform_crossover_swaps_each_bit_by_a_coin_of_its_own():
    children = cross(opposite_parents(3000, 70), make_breeding(crossover_rate=1.0, uniform_crossover=True), KEY)
    assert np.array_equal(children[0::2], ~children[1::2])
    assert_rate(children[0::2], 0.5)
    assert np.abs(np.corrcoef(children[0::2].T) - np.eye(70)).max() < 0.1


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("rate", [0.0, 0.7])
def test_pairs_cross_at_the_given_rate(uniform, rate):
    children = cross(opposite_parents(5000, 40), make_breeding(crossover_rate=rate, uniform_crossover=uniform), KEY)
    assert_rate(children[0::2].any(axis=1), rate)


@pytest.mark.parametrize("uniform", [False, True])
def test_crossover_neither_makes_nor_loses_a_bit(uniform):
    parents = np.random.default_rng(0).random((40, 50)) < 0.5
    children = cross(parents, make_breeding(uniform_crossover=uniform), KEY)
    assert np.array_equal(children.reshape(20, 2, 50).sum(axis=1), parents.reshape(20, 2, 50).sum(axis=1))


@pytest.mark.parametrize(("parameter_rate", "mask_rate"), [(0.02, 0.3), (0.0, 1.0), (1.0, 0.0)])
def test_mutation_flips_each_bit_at_its_rate(parameter_rate, mask_rate):
    bits = np.random.default_rng(0).random((2000, 38)) < 0.3
    breeding = make_breeding(parameter_mutation_rate=parameter_rate, mask_mutation_rate=mask_rate)
    flipped = mutate(bits, make_layout(30), breeding, KEY) != bits
    assert_rate(flipped[:, :8], parameter_rate)
    assert_rate(flipped[:, 8:], mask_rate)


@pytest.mark.parametrize(("n_on", "n_off", "drop", "add"), [(10, 490, 1 / 20, 1 / 980), (1, 2, 1 / 8, 1 / 8)])
def test_scaled_mutation_drops_and_adds_half_a_gene_but_spares_small_masks(n_on, n_off, drop, add):
    bits = np.tile(np.arange(8 + n_on + n_off) < 8 + n_on, (2000, 1))
    flipped = mutate(bits, make_layout(n_on + n_off), make_breeding(mask_mutation_rate=None), KEY) != bits
    assert_rate(flipped[:, 8 : 8 + n_on], drop)
    assert_rate(flipped[:, 8 + n_on :], add)


def test_repair_adds_the_required_genes_and_leaves_a_valid_chromosome_alone():
    layout = make_layout(4, required=[1], max_size=3)
    repaired = repaired_bits(bits_of("1010 0110 0000", "1010 0110 1001", "0001 1000 0110"), layout, KEY)
    assert np.array_equal(repaired, bits_of("1010 0110 0100", "1010 0110 1101", "0001 1000 0110"))


def test_an_empty_mask_gets_any_one_gene():
    masks = repaired_bits(np.zeros((5000, 13), bool), make_layout(5), KEY)[:, 8:]
    assert (masks.sum(axis=1) == 1).all()
    assert_drawn_in_proportion(masks.argmax(axis=1), [1] * 5)


def test_a_large_mask_is_trimmed_without_favour():
    masks = repaired_bits(
        np.tile(bits_of("0000 0000 111011"), (3000, 1)), make_layout(6, required=[0], max_size=3), KEY
    )[:, 8:]
    assert masks[:, 0].all()
    assert (masks.sum(axis=1) == 3).all()
    assert_drawn_in_proportion(np.nonzero(masks[:, 1:])[1], [1, 1, 0, 1, 1])


@given(st.lists(st.integers(1, 4), min_size=2, max_size=40), st.integers(0, 1), st.integers(0, 5), st.booleans())
def test_every_bred_chromosome_obeys_the_constraints(sizes, n_required, slack, adaptive):
    cap = sum(sizes[:n_required]) + max(sizes[n_required:]) + slack
    layout = make_layout(len(sizes), sizes=sizes, required=range(n_required), max_size=cap)
    breeding = make_breeding(
        population_size=21,
        tournament=adaptive,
        uniform_crossover=adaptive,
        mask_mutation_rate=None if adaptive else 0.4,
    )
    first = initialise(layout, breeding, Key(slack, 0))
    masks = layout.masks(np.concatenate([first, breed(first, np.arange(21.0), layout, breeding, Key(slack, 1))]))
    assert len(masks) == 42
    assert masks[:, :n_required].all()
    assert ((masks @ sizes >= 1) & (masks @ sizes <= cap)).all()


def test_the_elites_pass_on_unchanged_and_the_parents_are_left_alone():
    layout, breeding = make_layout(40), make_breeding(population_size=5, n_elites=2, mask_mutation_rate=0.5)
    parents = initialise(layout, breeding, KEY)
    before = parents.copy()
    children = breed(parents, np.array([0.1, 0.7, 0.2, 0.9, 0.3]), layout, breeding, KEY)
    assert np.array_equal(children[:2], before[[3, 1]])
    assert not (children[2:, None] == before).all(axis=2).any()
    assert np.array_equal(parents, before)


def test_without_crossover_and_mutation_children_copy_the_chosen_parents():
    layout = make_layout(40)
    breeding = make_breeding(population_size=4, crossover_rate=0, parameter_mutation_rate=0, mask_mutation_rate=0)
    parents = initialise(layout, breeding, KEY)
    assert np.array_equal(breed(parents, np.array([0, 0, 1.0, 0]), layout, breeding, KEY), parents[[2] * 4])

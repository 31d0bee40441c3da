from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu.core.fitness import Objective, RowMetric
from gasvm_gpu.core.problem import Folds, Problem
from gasvm_gpu.engines.breeder import Snapshot
from gasvm_gpu.engines.evaluator import Evaluator
from gasvm_gpu.engines.protocols import Plan
from gasvm_gpu.search.strategies.genetic import consensus, consensus_or_fittest
from tests.core.layouts import bits_of, make_breeding, make_layout
from tests.tables import FormulaScorer


def agreed(layout, *voters):
    return layout.unpack(consensus(layout, layout.pack(bits_of(*voters))))


def test_the_consensus_takes_the_median_of_each_parameter_and_the_wanted_genes():
    voters = "1110 0001 1100", "0001 1111 1010", "1000 0011 1101"  # C: 7, 8, 1; gamma: 8, 15, 12
    assert np.array_equal(agreed(make_layout(4), *voters), bits_of("1110 0011 1100"))


@pytest.mark.parametrize(("surcharge", "expected"), [(0, "00 1100"), (1, "00 1000")])
def test_two_voters_in_five_are_a_quorum_unless_costs_are_to_be_saved(surcharge, expected):
    layout, masks = make_layout(4, 1), ("1100", "1100", "1010", "1000", "1000")
    layout = replace(layout, genes=replace(layout.genes, surcharge=surcharge))
    assert np.array_equal(agreed(layout, *("00" + mask for mask in masks)), bits_of(expected))


def test_without_a_quorum_the_most_wanted_gene_is_taken():
    masks = "1000", "0010", "0010", "0001", "0100", "1000", "0010", "0001", "0100"
    assert np.array_equal(agreed(make_layout(4, 1), *("00" + mask for mask in masks)), bits_of("00 0010"))


def test_majorities_that_do_not_fit_together_are_cut_to_the_cap():
    masks = "1101", "1101", "1011", "0111", "0111"  # each voter fits, and each gene has a majority
    layout = make_layout(4, 1, required=[3], max_size=3)
    assert np.array_equal(agreed(layout, *("00" + mask for mask in masks)), bits_of("00 1101"))


@pytest.mark.parametrize(
    ("best", "of_consensus", "weight", "expected"),
    [(0.8, 0.73, 1, "110"), (0.8, 0.71, 1, "100"), (0.8, 0.73, 5, "110"), (-3, -3.01, 1, "100"), (-3, -3, 1, "110")],
)
def test_a_consensus_wins_unless_it_trails_the_fittest_by_two_standard_errors(best, of_consensus, weight, expected):
    """A hit rate of 0.8 on 100 rows has a standard error of 0.04."""
    in_turn = iter([of_consensus, best])
    metric = RowMetric(lambda scores, folds: np.array([next(in_turn)]), needs_decisions=False)
    layout = make_layout(3, 1)
    population = layout.pack(bits_of("00 001", "00 110", "00 100", "00 001", "00 110"))
    last = Snapshot(population, np.array([-9, -2, -1, -9, -1.2]))
    problem = Problem(np.zeros((100, 3)), np.arange(100) % 2, 2, np.arange(3))
    folds = Folds.of(np.ones((1, 100)), [np.arange(100)])
    plan = Plan(layout, make_breeding(), Objective(metric, weight, 0.0, False, 1.0), 0)
    winner = consensus_or_fittest(Evaluator(FormulaScorer(), problem, plan), folds, last)
    assert np.array_equal(winner.mask, bits_of(expected)[0])
    assert winner.score == (best if expected == "100" else of_consensus)

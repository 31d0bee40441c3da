from types import SimpleNamespace as Stub

import numpy as np
import pytest
from scipy.stats import PermutationMethod, wilcoxon

from gasvm_gpu.evaluation.fold_results import compare, signed_rank_p, stability


def folds(*repeats, n_rows=100):
    def tuned(score, row):
        return Stub(metrics=Stub(score=score), held_out=Stub(rows=[row % n_rows]))

    return [
        Stub(repeat=repeat, ga=tuned(score, row), grid=tuned(0.5, row))
        for repeat, scores in enumerate(repeats)
        for row, score in enumerate(scores)
    ]


def test_repeating_the_same_folds_does_not_make_a_gap_more_significant():
    wins = [0.51, 0.52, 0.53, 0.54, 0.55, 0.56]
    assert compare(folds(wins)) == (2 / 2**6, None)
    assert compare(folds(wins, wins, wins)) == (2 / 2**6, "the median over the repeats")


def test_a_splitter_that_tests_a_row_twice_gets_a_note():
    wins = [0.51, 0.52, 0.53, 0.54, 0.55, 0.56]
    assert compare(folds(wins, n_rows=3))[1] == "the folds share test rows, which makes p too small"


def test_folds_without_a_score_are_left_out_of_the_test():
    p, note = compare(folds([0.6, None, 0.7]))
    assert p == 2 / 2**2 and "too few" in note
    assert compare(folds([None, None])) == (1, "no fold has a score, so p is given as 1")


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ([[1, 0, 1], [1, 0, 1]], 1),
        ([[1, 1], [1, 1]], 1),
        ([[1, 0], [0, 1]], -1),
        ([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]], 1 - (1 / 6) / (1 / 4)),
        ([[1, 0]], None),
    ],
)
def test_stability_matches_cases_worked_by_hand(chosen, expected):
    assert stability(np.array(chosen, bool)) == pytest.approx(expected)


def test_random_subsets_have_a_stability_near_zero():
    assert stability(np.random.default_rng(0).random((50, 200)) < 0.2) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 14, 30])
def test_the_signed_rank_test_is_scipys_with_ties_too(count):
    random = np.random.default_rng(count)
    for gaps in random.normal(0.5, 1, count), random.choice([-2.0, -1, 1, 2, 3], count):
        method = PermutationMethod() if 1 < count < 14 else "auto"
        assert signed_rank_p(gaps) == pytest.approx(wilcoxon(gaps, method=method).pvalue)

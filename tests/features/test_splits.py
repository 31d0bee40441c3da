import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.splits import holdout_split, inner_splits, outer_splits


def rows_of(y, groups=None, order=None):
    return labelled_rows(np.zeros((len(y), 1)), y, groups=groups, order=order)


@given(st.lists(st.integers(10, 60), min_size=2, max_size=6), st.floats(0.05, 0.6), st.integers(0, 99))
def test_the_held_out_share_holds_for_the_whole_and_for_each_class(sizes, share, seed):
    y = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes)), sizes))
    (train, test), _ = holdout_split(rows_of(y), share, seed)
    assert sorted([*train, *test]) == list(range(len(y)))
    assert abs(len(test) - share * len(y)) <= 1
    assert (np.abs(np.bincount(y[test], minlength=len(sizes)) - share * np.array(sizes)) <= 1).all()


def test_a_class_of_one_or_two_rows_stays_with_the_search():
    (_, test), _ = holdout_split(rows_of([0, 1, 1] + [2] * 10), 0.5, 0)
    assert test.min() >= 3


def test_held_out_groups_are_whole():
    groups = np.arange(60) % 10
    (train, test), _ = holdout_split(rows_of(np.arange(60) // 7 % 2, groups), 0.2, 0)
    assert len(set(groups[test])) == 2 and not set(groups[test]) & set(groups[train])


@given(st.integers(0, 999), st.booleans())
def test_with_times_every_split_looks_forward_and_cuts_no_moment_or_group(seed, grouped):
    random = np.random.default_rng(seed)
    times = random.integers(0, 40, 200)
    rows = rows_of(np.arange(200) % 2, (times + random.integers(0, 2, 200)) // 2 if grouped else None, times)
    last, _ = holdout_split(rows, 0.2, seed)
    (outer,), _ = outer_splits(rows, 3, 1, seed, Notices())
    assert len(outer) == 3 and times[last[1]].max() == times[outer[-1][1]].max() == times.max()
    inner = [(last[0][train], last[0][test]) for train, test in inner_splits(rows[last[0]], 2, 0)]
    for train, test in [last, *outer, *inner]:
        assert times[train].max() < times[test].min()
        assert not grouped or not set(rows.groups[train]) & set(rows.groups[test])


@pytest.mark.parametrize(
    ("groups", "order", "message"),
    [
        (None, [5] * 6, "all have the same time"),
        ([0, 1] * 3, range(6), "nothing to train on"),
        (None, ["2024-01-31", "1/2/2024"] * 3, "'1/2/2024' at row 1"),
        (None, ["2024-01-31", "today"] * 3, "row 1: 'today' cannot be put in order"),
        (None, [1, 2, np.nan, 4, 5, 6], "no value in 1 row, the first at row 2"),
        ([0, 0, 1, 1, 2, 2], None, "no class has three groups"),
    ],
)
def test_rows_that_cannot_be_held_out_are_refused(groups, order, message):
    with pytest.raises(InputError, match=message):
        holdout_split(rows_of([0, 0, 1, 1, 0, 0], groups, order), 0.3, 0)


def test_fewer_groups_than_folds_give_a_fold_for_each_with_a_notice():
    with pytest.warns(SearchWarning, match="too few groups for 10 outer folds, so there are 4"):
        (splits,), words = outer_splits(rows_of(np.arange(24) % 2, np.arange(24) // 6), 10, 1, 0, Notices())
    assert len(splits) == 4 and words.startswith("4 ")


@pytest.mark.parametrize(
    "order",
    [
        ["2024-03-01T00", "2024-01-13T09", "2024-02-01T10", "2024-01-13T08"],
        ["01/03/2024 00:00", "13/01/2024 09:00", "01/02/2024 10:00", "13/01/2024 08:00"],
        ["2024-03-01 00:00+01", "2024-01-13 09:00+01", "2024-02-01 10:00+01", "2024-01-13 10:00+03"],
    ],
)
def test_an_order_may_be_spelt_as_in_a_file(order):
    assert rows_of([0, 1, 0, 1], order=order).times.tolist() == [3, 1, 2, 0]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut
from sklearn.utils.class_weight import compute_class_weight

from gasvm_gpu.core.folds import class_weights, dealt_splits, given_splits, weighted_folds
from gasvm_gpu.core.philox import Key
from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.features.rows import checked_groups
from gasvm_gpu.targets import Classes

CLASSES = np.array(["a", "b", "c"])
LABELS = np.array([0, 0, 0, 1, 1, 2], np.int32)
X = np.zeros((6, 1))


@given(st.lists(st.integers(1, 30), min_size=2, max_size=5), st.integers(2, 10), st.integers(0, 9))
def test_dealt_folds_share_out_the_rows_and_each_class_evenly(class_sizes, n_folds, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    splits = dealt_splits(labels, None, n_folds, Key(seed, 0))
    rows = list(range(len(labels)))
    assert len(splits) == min(n_folds, len(labels))
    assert sorted(np.concatenate([test for _, test in splits])) == rows
    assert all(sorted([*train, *test]) == rows for train, test in splits)
    counts = np.array([np.bincount(labels[test], minlength=len(class_sizes)) for _, test in splits])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


@pytest.mark.parametrize("n_groups", [2, 3, 17])
def test_dealt_folds_keep_groups_whole(n_groups):
    generator = np.random.default_rng(0)
    labels, groups = generator.integers(3, size=90), generator.integers(n_groups, size=90)
    splits = dealt_splits(labels, groups, 5, Key(0, 0))
    assert len(splits) == min(5, n_groups)
    assert all(len(train) and len(test) and not set(groups[train]) & set(groups[test]) for train, test in splits)


def test_the_deal_follows_the_seed_and_the_generation():
    labels = np.arange(40) % 2
    deals = [tuple(dealt_splits(labels, None, 2, key)[0][1]) for key in (Key(0, 0), Key(0, 0), Key(1, 0), Key(0, 1))]
    assert deals[0] == deals[1]
    assert len(set(deals)) == 3


@pytest.mark.parametrize("weight", [None, "balanced", {"b": 3}, {"a": 0.5, "b": 1, "c": 2, "absent here": 9}])
def test_class_weights_equal_scikit_learns(weight):
    expected = compute_class_weight(weight, classes=CLASSES, y=CLASSES[LABELS])
    assert class_weights(weight, CLASSES, LABELS) == pytest.approx(expected)


@pytest.mark.parametrize("weight", [0, -1, np.nan, np.inf, 1e300, "2"])
def test_a_class_weight_out_of_bounds_is_refused(weight):
    with pytest.raises(InputError, match="class_weight gives class 'a' the weight"):
        class_weights({"a": weight}, CLASSES, LABELS)


def test_a_misspelt_class_is_refused_with_the_classes():
    with pytest.raises(InputError, match=r"'B', but the classes are \['a', 'b', 'c'\]"):
        class_weights({"B": 2}, CLASSES, LABELS)


def test_a_rows_weight_counts_its_repeats():
    splits = [(np.array([0, 0, 1, 3]), np.array([5, 2])), (np.array([2, 4, 5]), np.array([2]))]
    weighted = weighted_folds(splits, np.arange(1.0, 7))
    assert weighted.weights == pytest.approx(np.array([[2, 2, 0, 4, 0, 0], [0, 0, 3, 0, 5, 6]]))
    assert [weighted.slot_row[weighted.slots(split)].tolist() for split in range(2)] == [[5, 2], [2]]


def test_given_splits_may_be_lists_or_masks():
    ((train, test),) = given_splits([([4, 0, 0], LABELS == 1)], X, LABELS, None)
    assert (train.tolist(), test.tolist()) == ([4, 0, 0], [3, 4])


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (KFold(7), "cannot split these 6 rows"),
        (GroupKFold(2), "groups"),
        ([([0, 6], [1])], "out of bounds"),
        ([([0.5], [1])], "cannot split"),
        ([0, 1, 0, 1, 0, 1], "cannot split"),
        ([([0, 3], [])], "no held-out rows"),
        ([], "no splits"),
    ],
)
def test_unusable_splits_are_refused_with_the_cause(cv, message):
    with pytest.raises(InputError, match=message):
        given_splits(cv, X, LABELS, None)


def test_more_splits_than_memory_allows_are_refused(monkeypatch):
    monkeypatch.setattr("gasvm_gpu.core.folds.MAX_SPLIT_ROWS", 24)
    with pytest.raises(InputError, match="the limit for 6 rows is 4 splits"):
        given_splits(LeaveOneOut(), X, LABELS, None)
    with pytest.raises(InputError, match="the limit for 6 rows is 4 splits"):
        dealt_splits(LABELS, None, 5, Key(0, 0))


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "X has 3 rows"), (["a", None, "b"], "no value at position 1"), ([7, 7, 7], "the same group")],
)
def test_unusable_groups_are_refused_with_the_cause(groups, message):
    with pytest.raises(InputError, match=message):
        checked_groups(groups, 3)


def test_a_small_class_draws_a_warning_and_too_few_rows_an_error():
    with pytest.warns(SearchWarning, match=r"rough: 'b' \(2\), 'c' \(1\)"):
        Classes.of(CLASSES[LABELS], 6).check_folds((), 3, Notices())
    with pytest.raises(InputError, match="two classes with two rows"):
        Classes.of([0, 0, 0, 1, 2], 5).check_folds((), 2, Notices())

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.feature_selection import f_classif

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.philox import Key
from gasvm_gpu.search import filters
from tests.search.conftest import stage_of
from tests.tables import planted

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")


def ranks(X, y, which=(filters.alone, filters.together), rows=None, **settings):
    """Each gene's best among the filters."""
    rows = np.ones(len(y), bool) if rows is None else rows
    return filters.rank_genes(stage_of(X, y, **settings), which, rows[None], Clock()).min(axis=(0, 1))


def test_columns_that_shift_and_columns_that_matter_only_together_come_first():
    X = np.random.default_rng(0).normal(size=(300, 100))
    y = X[:, 40] * X[:, 77] > 0
    X[:, 9] += 0.6 * y
    assert ranks(X, y)[[9, 40, 77]].max() < 5


def test_relief_sets_the_ten_nearest_misses_against_the_ten_nearest_hits(monkeypatch):
    monkeypatch.setattr(filters, "_COLUMNS_AT_ONCE", 4)
    X, y = planted(45, 9, n_classes=3)
    levels, expected = np.rint(12 * X).clip(-56, 56), np.zeros(9)
    for row, distances in enumerate(cdist(levels, levels, "sqeuclidean")):
        others = [other for other in np.argsort(distances, kind="stable") if other != row]
        for sign, same in ((-1, True), (1, False)):
            nearest = [other for other in others if (y[other] == y[row]) == same][:10]
            expected += sign * np.abs(levels[nearest] - levels[row]).sum(axis=0)
    assert filters._relief(levels.astype(np.int8), y, Clock()).tolist() == expected.tolist()


def test_rows_that_are_only_held_out_have_no_say():
    X, y = planted(80, 40)
    trained, leaking = np.arange(80) < 50, X.copy()
    leaking[50:, 20] = 100 * y[50:]
    assert ranks(leaking, y, rows=trained).tolist() == ranks(X, y, rows=trained).tolist()


def test_a_gene_is_as_promising_as_its_best_column():
    X, y = planted(200, 6)
    assert ranks(X[:, ::-1], y, feature_groups=[[0, 1], [2, 4], [3, 5]])[2] == 0


def test_a_rare_class_keeps_all_its_rows_in_the_sample():
    labels = (np.arange(5000) % 100 == 0).astype(np.int32)
    rows = filters._balanced_sample(np.arange(5000), labels, Key(0, 0))
    assert np.bincount(labels[np.unique(rows)]).tolist() == [950, 50]


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [0, 0, 1, 1, 2]])
def test_tiny_classes_are_ranked_without_a_warning(y):
    X = np.column_stack([np.ones(len(y)), y, np.arange(len(y)) % 2])
    with np.errstate(all="raise"):
        assert sorted(ranks(X, np.array(y), [filters.together], cv=2)) == [0, 1]


def test_classes_take_turns_and_a_copy_of_a_column_waits():
    X, y = planted(90, 20, n_classes=3, shift=0)
    X[:, 3] += 6 * (y == 0)
    X[:, 4:8] = X[:, [3]] + 0.01 * X[:, 4:8]
    X[:, 9] += 2 * (y == 1)
    X[:, 11] += 2 * (y == 2)
    first = ranks(X, y, [filters.alone]).argsort()[:3].tolist()
    assert first[0] in range(3, 8) and first[1:] == [9, 11]


def test_the_first_column_is_the_one_with_the_highest_f_statistic():
    X, y = planted(90, 30, shift=1.0)
    assert ranks(X, y, [filters.alone]).argmin() == f_classif(X, y)[0].argmax()

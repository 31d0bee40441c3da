from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.feature_selection import f_classif

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.philox import Key
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.search import filters, ranking
from tests.search.conftest import stage_of
from tests.tables import planted

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
BOTH = filters.alone, filters.together


def request(X, y, islands, which=BOTH, given=None, **settings):
    stage = stage_of(X, y, **settings)
    return ranking.Ranking(stage, tuple(which), islands, np.zeros(len(stage.genes), bool) if given is None else given)


def ranked(*requests, xp=np):
    return ranking.rank_genes(requests, Clock(), xp)


def ranks(X, y, which=BOTH, rows=None, given=None, **settings):
    """Each gene's best among the filters."""
    rows = np.ones(len(y), bool) if rows is None else rows
    return ranked(request(X, y, rows[None], which, given, **settings))[0].min(axis=(0, 1))


def test_columns_that_shift_and_columns_that_matter_only_together_come_first():
    X = np.random.default_rng(0).normal(size=(300, 100))
    y = X[:, 40] * X[:, 77] > 0
    X[:, 9] += 0.6 * y
    assert ranks(X, y)[[9, 40, 77]].max() < 5


def test_relief_sets_the_ten_nearest_misses_against_the_ten_nearest_hits(monkeypatch):
    monkeypatch.setattr(filters, "blocks", partial(filters.blocks, width=4))
    X, y = planted(45, 9, n_classes=3)
    levels, expected = np.rint(12 * X).clip(-56, 56), np.zeros(9)
    for row, distances in enumerate(cdist(levels, levels, "sqeuclidean")):
        others = [other for other in np.argsort(distances, kind="stable") if other != row]
        for sign, same in ((-1, True), (1, False)):
            nearest = [other for other in others if (y[other] == y[row]) == same][:10]
            expected += sign * np.abs(levels[nearest] - levels[row]).sum(axis=0)
    table = filters.Table(np, Clock(), levels.astype(np.int8)[None], None, y[None], None)
    assert filters._relief(table, table.levels)[0].tolist() == expected.tolist()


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
    rows = ranking._balanced_sample(np.arange(5000), labels, Key(0, 0))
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


def test_an_order_depends_on_no_held_out_label_and_not_on_which_islands_are_ranked_together(monkeypatch):
    X, y = planted(60, 70, n_classes=3)
    islands = np.arange(60) % 4 != np.arange(4)[:, None]
    (expected,) = ranked(request(X, y, islands))
    (changed,) = ranked(request(X, np.where(islands[0], y, (y + 1) % 3), islands))
    assert (changed[:, 0] == expected[:, 0]).all() and (changed[:, 1] != expected[:, 1]).any()
    monkeypatch.setattr(ranking, "_ROOM_ON_HOST", 1)
    assert (ranked(request(X, y, islands))[0] == expected).all()


def test_given_genes_come_first_and_what_they_explain_counts_for_nothing():
    X = np.random.default_rng(0).normal(size=(300, 60))
    y, given = X[:, 5] + 0.4 * X[:, 30] > 0, np.arange(60) == 5
    X[:, 6], X[:, 7] = X[:, 5] + 0.3 * X[:, 6], 2 * X[:, 5]
    assert set(ranks(X, y, [filters.alone]).argsort()[:3]) & {5, 7}
    for which in (filters.alone, filters.together):
        assert ranks(X, y, [which], given=given).argsort()[:2].tolist() == [5, 30]


def test_a_device_ranks_a_table_of_more_rows_than_an_island_samples_as_the_host_does(monkeypatch, emulator):
    monkeypatch.setattr(ranking, "_CELLS_FOR_DEVICE", 0)
    long = request(*planted(1400, 20, shift=0.1), np.arange(1400) % 4 != np.arange(3)[:, None])
    assert (ranked(long, xp=cupy())[0] == ranked(long)[0]).all()


def unequal_requests():
    """In their rows and islands, and then in their classes, given genes and columns."""
    shapes = [(60, 70, 3, 2), (9, 70, 3, 2), (45, 70, 3, 2), (60, 70, 2, 2), (60, 70, 2, 0), (50, 20, 2, 0)]
    return [
        request(
            *planted(n_rows, n_columns, n_classes=n_classes),
            np.arange(n_rows) % 4 != np.arange(2 + number % 3)[:, None],
            given=np.arange(n_columns) < n_given,
            cv=2,
        )
        for number, (n_rows, n_columns, n_classes, n_given) in enumerate(shapes)
    ]


@pytest.mark.parametrize("cells_for_device", [0, 5000])
def test_searches_that_share_a_device_get_the_ranks_that_each_gets_alone(monkeypatch, emulator, cells_for_device):
    monkeypatch.setattr(ranking, "_CELLS_FOR_DEVICE", cells_for_device)
    requests = unequal_requests()
    assert [len(tables) for _, tables in ranking._stacks(requests, Clock(), np)] == [3, 1, 1, 1]
    for together, each in zip(ranked(*requests, xp=cupy()), requests, strict=True):
        assert (together == ranked(each)[0]).all()
    assert emulator.counters.uploaded_bytes

"""Targets that are pure noise must score at chance, however the rows depend on each other."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from gasvm_gpu import evaluate
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, Settings
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.features.reading import read_dataset
from gasvm_gpu.features.rows import labelled_rows, training_rows
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.files.source import ReadOptions
from tests.tables import quick, with_holdout

RECALLING = {"gamma_range": (20.0, 40.0), "C_range": (8.0, 64.0), "max_generations": 1, "initial_density": 1.0}


def visits(seed=0, noise=0.15, most=0, n_columns=8, measured=False):
    """Shuffled: five rows for each of 100 patients, or from 1 to `most`."""
    random = np.random.default_rng(seed)
    patient = random.permutation(np.repeat(range(100), random.integers(1, most + 1, 100) if most else 5))
    X = random.normal(size=(100, n_columns))[patient] + noise * random.normal(size=(len(patient), n_columns))
    y = random.normal(size=100)[patient]
    return pd.DataFrame(X).add_prefix("x"), y + 0.3 * random.normal(size=len(y)) if measured else (y > 0) * 1, patient


def series(memory=1.0):
    values = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(600, 7)), axis=0)
    return pd.DataFrame(values[:, :6]).add_prefix("x"), values[:, 6]


def rows_of(X, y, groups=None, **settings):
    task = REGRESSION if y.dtype.kind == "f" else CLASSIFICATION
    return labelled_rows(X, y, Settings(task=task, **settings), groups)


def recalled(X, y, cv):
    """The R² of nearest neighbours. At chance it is below 0."""
    return cross_val_score(KNeighborsRegressor(2), X, y, cv=cv).mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "kind",
    [{}, {"noise": 0.3}, {"most": 9}, {"most": 9, "noise": 0.25}, {"measured": True}, {"n_columns": 50, "noise": 0.7}],
    ids=str,
)
def test_visits_without_an_id_cannot_be_recalled(kind, seed):
    X, y, _ = visits(seed, **kind)
    assert recalled(X, y, KFold(5)) > 0.5
    assert recalled(X, y, inner_splits(rows_of(X, y), 5, 0)) < 0


def test_visits_that_overlap_are_refused_until_the_user_decides():
    X, y, patient = visits(noise=0.5)
    with pytest.raises(InputError, match=r"overlap.*groups.*independent_rows=True"):
        rows_of(X, y)
    assert rows_of(X, y, independent_rows=True).units is None
    assert rows_of(X, y, cv=KFold(3)).units is None
    assert rows_of(X, y, patient // 2).groups.tolist() == (patient // 2).tolist()


@pytest.mark.parametrize("name", ["patient_id", "Subject No.", "mouse_id", "who"])
@pytest.mark.parametrize("spelling", [int, "P{}".format], ids=["numbers", "words"])
def test_an_id_makes_the_groups_and_is_no_feature(name, spelling):
    X, y, patient = visits(noise=5)
    training = training_rows(rows_of(X.assign(**{name: list(map(spelling, patient))}), y))
    assert training.units.tolist() == pd.factorize(patient)[0].tolist()
    assert [feature.width for feature in training.encoding.features] == [1] * 8 + [0]


def test_a_column_that_repeats_the_users_groups_is_no_feature():
    X, y, patient = visits()
    assert not training_rows(rows_of(X.assign(who=patient), y, patient)).encoding.features[-1].width


def test_a_measurement_that_is_taken_once_makes_the_groups_and_stays_a_feature():
    X, y, patient = visits(noise=5)
    training = training_rows(rows_of(X.assign(height=np.random.default_rng(1).normal(170, 9, 100)[patient]), y))
    assert training.units.max() == 99 and training.encoding.features[-1].width


@pytest.mark.parametrize("memory", [1.0, 0.9, 0.75])
def test_a_series_is_split_forward(memory):
    for train, test in inner_splits(rows_of(*series(memory)), 5, 0):
        assert train.max() < test.min()


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", None])
def test_a_shuffled_series_is_put_in_order_by_its_dates(spelling):
    (X, y), days = series(), pd.date_range("2020-01-01", periods=600)
    order = np.random.default_rng(0).permutation(600)
    X = X.assign(day=days.strftime(spelling) if spelling else days)
    assert rows_of(X.iloc[order], y[order]).times.tolist() == order.tolist()


def test_a_series_that_changes_class_once_is_refused():
    with pytest.raises(InputError, match="only early or late"):
        rows_of(series()[0], np.arange(600) // 300)


def independent_tables():
    random = np.random.default_rng(0)
    X, y = make_blobs(500, 5, centers=10, cluster_std=0.3, random_state=0)
    yield "clusters", X, y % 2
    yield "sorted by class", X[np.argsort(y % 2)], np.sort(y % 2)
    yield "a small cluster for each class", *make_blobs(500, 5, centers=40, cluster_std=0.2, random_state=0)
    X, y = make_friedman1(500, 6, random_state=0)
    yield "sorted by target", X[y.argsort()], np.sort(y)
    yield "sorted by a column", X[X[:, 3].argsort()], y[X[:, 3].argsort()]
    yield "a fine pattern", X[:, :2], np.floor(6 * X[:, :2]).sum(axis=1).astype(int) % 2
    yield "dated", pd.DataFrame(X).assign(day=pd.date_range("2020-01-01", periods=500)), y
    births = pd.Timestamp("1940-01-01") + pd.to_timedelta(20_000 * X[:, 3], "D")
    yield "a date of birth", pd.DataFrame(X).add_prefix("x").assign(birth=births), y + 20 * X[:, 3]
    yield "the target in another unit", np.c_[X, (145 * y.round(1)).round()], y.round(1)
    age, code = random.integers(20, 80, 500), random.integers(30, size=500)
    yield "a strong whole measurement", np.c_[X, age], (age > 50) * 1
    yield "a strong category", pd.DataFrame(X).assign(code=list(map("c{}".format, code))), code % 2
    switches = random.integers(2, size=(500, 7))
    yield "switches that act together", np.c_[switches, X[:, :2]], switches[:, :4].sum(axis=1) % 2
    grid = np.mgrid[:25, :25].reshape(2, -1).T / 8
    yield "a grid", grid, np.sin(grid).sum(axis=1)


@pytest.mark.parametrize("table", list(independent_tables()), ids=lambda table: table[0])
def test_independent_rows_are_left_alone(table):
    assert rows_of(*table[1:]).dependence is None


def test_of_the_public_tables_only_the_vowels_speakers_are_kept_together(data_dir):
    found = {}
    for path in (path for part in ("paper", "more", "regression") for path in sorted((data_dir / part).iterdir())):
        if "costs" not in path.name:
            task = REGRESSION if path.parent.name == "regression" else CLASSIFICATION
            dataset = read_dataset(path, ReadOptions(), {}, task=task)
            if dependence := labelled_rows(dataset.X, dataset.y, Settings(task=task)).dependence:
                found[path.name] = dependence.id_column
    assert found == {"vowel.csv": "speaker"}


@pytest.mark.parametrize("name", ["vowel", "sonar"])
def test_a_public_table_is_not_refused_as_a_bare_array_or_in_part(data_dir, name):
    table = pd.read_csv(data_dir / "paper" / f"{name}.csv")
    for part in (table, *(table.sample(frac=0.8, random_state=seed) for seed in range(8))):
        rows = rows_of(part.iloc[:, :-1].to_numpy(), part.iloc[:, -1].to_numpy())
        assert rows.groups is not None or name == "sonar"


def test_every_score_of_noise_is_at_chance_and_the_user_is_told():
    (X, y, _), model = visits(), quick(engine="cpu", independent_rows=False, **RECALLING)
    with pytest.warns(SearchWarning, match="small clusters"):
        assert model.fit(X, y).search_score_ < 0.65
        assert with_holdout(model, X, y).holdout.metrics.accuracy < 0.7
        assert evaluate(model, X, y, cv=3).ga.pooled.accuracy < 0.65
    assert model.set_params(independent_rows=True).fit(X, y).search_score_ > 0.9


def test_of_two_groups_each_is_predicted_from_the_other():
    X, y = make_blobs(80, 3, centers=2, random_state=0)
    with pytest.warns(SearchWarning) as caught:
        result = evaluate(quick(), X, y, cv=2, groups=np.arange(80) // 40)
    assert any("only one group" in str(each.message) for each in caught)
    assert sorted(fold.ga.held_out.rows.tolist() for fold in result.folds) == [list(range(40)), list(range(40, 80))]

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, minmax_scale
from sklearn.svm import SVC

from gasvm_gpu.errors import InputError
from tests.tables import named, planted, quick

X, y = planted(60, 6)
FRAME, SPLITS = named(X), list(KFold(2, shuffle=True, random_state=0).split(X))
WIDER = named(planted(n_columns=9)[0]), planted()[1]


@pytest.fixture(scope="module")
def fitted():
    return quick(population_size=10, max_generations=2, initial_density=0.8, cv=SPLITS).fit(FRAME, y)


def test_each_row_has_the_score_of_its_subset_and_the_winner_is_one(fitted):
    assert fitted.front_["n_features"].tolist() == [1, 2, 3, 4, 5, 6]
    for row in fitted.front_.itertuples():
        matrix = minmax_scale(FRAME[list(row.features)])
        guess = cross_val_predict(SVC(C=row.C, gamma=row.gamma), matrix, y, cv=SPLITS)
        assert (len(row.features), row.optimistic_score) == (row.n_features, pytest.approx(np.mean(guess == y)))
    (winner,) = fitted.front_.query("winner").itertuples()
    assert (winner.C, winner.gamma, winner.features) == (fitted.C_, fitted.gamma_, (*fitted.get_feature_names_out(),))


@pytest.mark.parametrize("ranges", [{}, {"gamma_range": (0.25, 0.5), "C_range": (100, 200)}])
def test_every_point_obeys_the_constraints_and_the_ranges(batches, ranges):
    limits = {"keep_features": ["c"], "feature_groups": [["a", "e", "f"], ["b", "i"]], "max_features": 6}
    model = quick(population_size=50, max_generations=10, **limits, **ranges).fit(*WIDER)
    assert model.front_["n_features"].tolist() == [1, 2, 3, 4, 5, 6]
    for subset in map(set, model.front_["features"]):
        assert "c" in subset
        assert all(subset >= set(group) or not subset & set(group) for group in limits["feature_groups"])
    masks = np.concatenate([candidates.masks for candidates, _ in batches])
    assert masks[:, 2].all() and (masks @ [3, 2, 1, 1, 1, 1] <= 6).all()
    assert model.front_["C"].between(*model.C_range).all()
    assert not ranges or model.front_["gamma"].between(*model.gamma_range).all()


def test_with_costs_a_dearer_point_scores_higher(batches):
    costs = dict(zip("abcdefghi", [50, 1, 1, 1, 2, 30, 1, 1, 1], strict=True))
    table = quick(population_size=100, max_generations=10, feature_costs=costs).fit(*WIDER).front_
    assert table["cost"].tolist() == [sum(map(costs.get, subset)) for subset in table["features"]]
    assert (table["cost"].diff().dropna() > 0).all()
    assert len(table) > 1 and (table.query("not winner")["optimistic_score"].diff().dropna() > 0).all()


def test_a_resumed_search_has_the_unbroken_ones_front(batches, tmp_path):
    quick(population_size=20, max_generations=2).fit(*WIDER, checkpoint=tmp_path / "run")
    unbroken = quick(population_size=20, max_generations=5).fit(*WIDER).front_
    for _ in range(2):  # the second time, no generation is left
        resumed = quick(population_size=20, max_generations=5).fit(*WIDER, checkpoint=tmp_path / "run")
        pd.testing.assert_frame_equal(resumed.front_, unbroken, check_exact=True)


@pytest.mark.parametrize("whole_array", [False, True])
def test_refit_trains_a_point_on_new_rows(fitted, whole_array):
    point, (rows, labels) = fitted.front_.iloc[1], planted(40, 6, seed=1)
    new = 3 * named(rows)
    few = new[list(point["features"])]
    model = copy.deepcopy(fitted).refit(new.to_numpy() if whole_array else few.iloc[:, ::-1], labels, size=2)
    expected = make_pipeline(MinMaxScaler(), SVC(C=point["C"], gamma=point["gamma"])).fit(few, labels)
    np.testing.assert_allclose(model.decision_function(few), expected.decision_function(few), atol=5e-3)
    assert (*model.get_feature_names_out(),) == point["features"]
    assert (model.search_score_, model.n_features_in_) == (point["optimistic_score"], 6)

    model.refit(FRAME, y, size=int(fitted.support_.sum()))
    np.testing.assert_array_equal(model.decision_function(FRAME), fitted.decision_function(FRAME))


def test_a_cost_takes_the_dearest_point_within_it(batches):
    model = quick(population_size=50, feature_costs=np.arange(1, 10) / 3).fit(*WIDER)
    cheap, dear = model.front_.iloc[0], model.front_.iloc[1]
    for limit, point in ((float(f"{dear['cost']:.6g}"), dear), (dear["cost"] - 0.01, cheap)):
        assert (*model.refit(*WIDER, cost=limit).get_feature_names_out(),) == point["features"]
    with pytest.raises(InputError, match=r"no subset that costs 0\.1 or less; its cheapest costs"):
        model.refit(*WIDER, cost=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 7}, "no subset of size 7; its sizes are 1, 2, 3, 4, 5, 6"),
        ({"cost": 3}, "no feature costs"),
        ({"size": 1, "cost": 3}, "give one of them"),
        ({"size": 6, "X": FRAME.drop(columns="f")}, "missing the column 'f'"),
        ({"size": 1, "y": y + 1}, "'2' is not among the model's classes"),
    ],
)
def test_a_refused_refit_leaves_the_model_as_it_was(fitted, arguments, message):
    before = fitted.decision_function(FRAME)
    with pytest.raises(InputError, match=message):
        fitted.refit(**{"X": FRAME, "y": y} | arguments)
    np.testing.assert_array_equal(fitted.decision_function(FRAME), before)

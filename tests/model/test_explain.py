from dataclasses import replace
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gasvm_gpu import GASVMSurvival, load
from gasvm_gpu.base_estimator import model_of
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.features.scaling import SCALINGS
from gasvm_gpu.model import explain
from gasvm_gpu.svm.kernels import KERNEL_NAMES
from tests.tables import measured, named, planted, quick, quick_regressor

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def keeping(X, **settings):
    return {"population_size": 2, "max_generations": 1, "keep_features": list(X), "C_range": (2, 8)} | settings


def mixed(n_classes=2, n_numbers=3):
    """With gaps, and two columns of categories whose commonest is not the first."""
    X, y = planted(61, n_numbers, n_classes, shift=0.8)
    random, X = np.random.default_rng(0), named(X)
    X["colour"] = random.choice(["blue", "green", "red"], 61, p=[0.15, 0.15, 0.7])
    X["smoker"] = random.choice(["no", "yes"], 61, p=[0.2, 0.8])
    X.loc[[0, 5], ["a", "colour"]] = None
    return X, y, X.median(numeric_only=True).to_dict() | {"colour": "red", "smoker": "yes"}


def shapley(decide, row, typical):
    """By the definition, over every subset, from tables in the user's own terms."""
    names, n = list(typical), len(typical)
    subsets = [frozenset(each) for size in range(n + 1) for each in combinations(names, size)]
    table = pd.DataFrame([typical | {name: row[name] for name in subset} for subset in subsets])
    value = dict(zip(subsets, decide(table), strict=True))
    gains = ([(value[s | {name}] - value[s]) / comb(n - 1, len(s)) for s in subsets if name not in s] for name in names)
    return [sum(each) / n for each in gains] + [value[frozenset()]]


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_few_columns_get_their_exact_shapley_values(n_classes, kernel):
    (X, y, typical), scaling = mixed(n_classes), SCALINGS[(n_classes + KERNEL_NAMES.index(kernel)) % 3]
    model = quick(**keeping(X, kernel=kernel, scaling=scaling, coef0=0.5)).fit(X, y)
    explained = model.explain(X)
    assert list(explained) == [*X, "baseline"]
    for row, predicted in enumerate(model.predict(X[:4])):
        place = predicted if n_classes > 2 else ...
        expected = shapley(lambda table, place=place: model.decision_function(table)[:, place], X.iloc[row], typical)
        assert_allclose(explained.iloc[row], expected, atol=1e-6)
    assert_allclose(explained.sum(axis=1), model.decision_function(X).reshape(len(X), -1).max(axis=1), atol=1e-9)
    assert not explained["colour"][X["colour"] == "red"].any()


def test_many_columns_come_close_and_a_row_does_not_depend_on_the_others(monkeypatch, capsys):
    X, y, typical = mixed(n_numbers=8)
    model = quick(**keeping(X, gamma_range=(0.3, 0.6))).fit(X, y)
    explained = model.explain(X.set_axis(X.index + 100))
    expected = np.array([shapley(model.decision_function, X.iloc[row], typical) for row in range(5)])
    assert np.linalg.norm(explained[:5] - expected) < 0.05 * np.linalg.norm(expected[:, :-1])
    assert explained.index[0] == 100
    assert_allclose(model.set_params(verbose=1).explain(X[7:8]), explained[7:8], atol=1e-9)
    assert not capsys.readouterr().err
    monkeypatch.setattr(explain, "_BLOCK_ROWS", (9, 9))
    assert_allclose(model.explain(X), explained, atol=1e-9)
    assert "61 of 61 rows" in capsys.readouterr().err


def test_a_linear_models_shares_are_its_weights_times_the_distance_from_the_median():
    X, y = planted(60, 30)
    model = quick(**keeping(range(30), kernel="linear")).fit(X, y)
    expected = model.coef_ * (X - np.median(X, axis=0)) / np.ptp(X, axis=0)
    assert_allclose(model.explain(X).iloc[:, :-1], expected, atol=1e-9)


def test_a_regression_is_explained_in_its_units_down_to_its_floor():
    X, y = measured()
    X, y = named(X), np.maximum(y - 100, 0)
    model = quick_regressor(**keeping(X)).fit(X, y)
    explained, predicted = model.explain(X), model.predict(X)
    assert predicted.min() == 0
    for row in (predicted.argmin(), predicted.argmax()):
        assert_allclose(explained.iloc[row], shapley(model.predict, X.iloc[row], X.median().to_dict()), atol=1e-9)


def test_after_preprocessing_the_shares_are_those_of_the_preprocessed_columns():
    X, y = planted(41, 8)
    X, kept = named(X), ["a", "b", "e"]
    model = quick(**keeping(kept, max_features=3, preprocess="snv")).fit(X, y)
    by_hand = X.sub(X.mean(axis=1), axis=0).div(X.std(axis=1), axis=0)
    plain = quick(**keeping(kept, max_features=3)).fit(by_hand, y)
    plain.C_, plain.gamma_ = model.C_, model.gamma_
    pd.testing.assert_frame_equal(model.explain(X), plain.refit(by_hand, y).explain(by_hand), atol=1e-3)


def test_the_users_own_baseline_column_keeps_its_name():
    X, y = planted(n_columns=2)
    X = pd.DataFrame(X, columns=["baseline", "b"])
    explained = quick(**keeping(X)).fit(X, y).explain(X)
    assert explained.nunique().to_dict() == {"baseline": len(X), "b": len(X), "baseline_": 1}


@pytest.mark.parametrize("path", ["model", "format_2/classifier", "format_2/regressor"])
def test_models_of_earlier_formats_are_explained(path):
    model, X = load(FIXTURES / f"{path}.gasvm"), pd.read_csv(FIXTURES / "rows.csv").eval("square = size ** 2 / 9")
    decisions = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(model.explain(X).sum(axis=1), decisions.reshape(len(X), -1).max(axis=1), atol=1e-9)


def test_a_model_of_no_column_has_only_a_baseline():
    X, y = planted()
    model = model_of(quick().fit(named(X), y))
    machine = replace(model.machine, vectors=model.machine.vectors[:, :0])
    empty = estimator_of(replace(model, machine=machine, found=replace(model.found, support=np.zeros(5, bool))))
    assert_allclose(empty.explain(named(X)), empty.decision_function(named(X))[:, None])


def test_a_risk_is_explained_under_column_weights():
    X, y, typical = mixed()
    outcomes = np.rec.fromarrays([np.arange(61) % 4 > 0, np.exp(y + X["b"] / 3)], names=["event", "time"])
    model = model_of(GASVMSurvival(**keeping(X, engine="cpu", cv=2, random_state=0)).fit(X, outcomes))
    weighted = replace(model, found=replace(model.found, column_weights=np.linspace(0.5, 1.5, 5)))
    model = estimator_of(weighted).refit(X, outcomes)
    assert np.ptp(model.column_weights_) > 0.5
    assert_allclose(model.explain(X).iloc[1], shapley(model.predict, X.iloc[1], typical), atol=1e-6)

"""Columns that fit the searched rows by luck must not reach a threshold, a probability or an interval."""

import pickle
from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu import GASVMClassifier, GASVMRegressor, load, save
from gasvm_gpu.cli import run

ROWS, COLUMNS, DRAWS = 80, 400, 6
QUICK = {"max_generations": 2, "max_features": 20, "scaling": "minmax", "n_jobs": 1}


def noise(seed):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(ROWS + 600, COLUMNS))).add_prefix("x")
    return X[:ROWS], X[ROWS:]


@cache
def searched(strategy, seed):
    model = GASVMClassifier(strategy=strategy, min_sensitivity=0.9, probability=True, random_state=seed, **QUICK)
    return model.fit(noise(seed)[0], np.arange(ROWS) % 2)


def as_fitted(model, X, y, path):
    return model


def loaded_at_another_size(model, X, y, path):
    save(model, path / "wide.gasvm")
    return load(path / "wide.gasvm").refit(X, y, size=15)


def on_own_features(model, X, y, path):
    return model.refit(X, y, features=X.corrwith(pd.Series(y)).abs().nlargest(10).index.tolist())


def by_the_command(model, X, y, path):
    save(model, path / "wide.gasvm")
    X.assign(target=y).to_csv(path / "wide.csv", index=False)
    files = [str(path / name) for name in ("wide.gasvm", "wide.csv", "refitted.gasvm")]
    assert run(["refit", *files[:2], "--target", "target", "--size", "15", "--out", files[2]]) == 0
    return load(files[2])


@pytest.mark.parametrize(
    ("strategy", "then"),
    [
        ("genetic", as_fitted),
        *(("auto", each) for each in (as_fitted, loaded_at_another_size, on_own_features, by_the_command)),
    ],
)
def test_on_noise_sensitivity_holds_and_probabilities_stay_near_the_base_rate(strategy, then, tmp_path):
    y, found, brier = np.arange(ROWS) % 2, [], []
    for seed in range(DRAWS):
        X, new = noise(seed)
        model = then(deepcopy(searched(strategy, seed)), X, y, tmp_path)
        found.append(model.predict(new).mean())
        brier.append(0.25 + np.square(model.predict_proba(new)[:, 1] - 0.5).mean())
    assert np.mean(found) > 0.84  # the error of the mean of six draws is 0.02
    assert np.mean(brier) < 0.27


def test_intervals_hold_on_a_wide_table():
    inside = []
    for seed in range(DRAWS):
        X, new = noise(seed)
        y, truth = (part.iloc[:, :10].sum(axis=1).to_numpy() for part in (X, new))
        low, high = GASVMRegressor(random_state=seed, **QUICK).fit(X, y).predict_interval(new).T
        inside.append(((low <= truth) & (truth <= high)).mean())
    assert 0.87 < np.mean(inside) < 0.95


def test_a_refit_on_the_same_rows_and_only_the_chosen_columns_keeps_the_honest_calibration():
    (X, new), before = noise(0), searched("auto", 0)
    after = deepcopy(before).refit(X.loc[:, before.support_].round(4), np.arange(ROWS) % 2)
    assert after.threshold_ == before.threshold_
    np.testing.assert_allclose(after.predict_proba(new), before.predict_proba(new), atol=0.01)


def test_a_refit_on_new_rows_calibrates_on_the_chosen_columns(recwarn):
    found = []
    for seed in range(DRAWS):
        new, model = noise(seed)[1], deepcopy(searched("auto", seed))
        model.refit(new.loc[:, model.support_][:300], np.arange(300) % 2)
        found.append(model.predict(new[300:]).mean())
    assert 0.84 < np.mean(found) < 0.98
    assert any("takes these rows as new to the search" in str(each.message) for each in recwarn)


@pytest.mark.parametrize(("rows", "changes"), [(50, {}), (ROWS, {"min_sensitivity": 0.7})])
def test_a_refit_that_could_only_leak_is_refused(rows, changes):
    model = deepcopy(searched("auto", 0)).set_params(**changes)
    with pytest.raises(ValueError, match="lack columns that the search chose among"):
        model.refit(noise(0)[0].loc[:, model.support_][:rows], np.arange(rows) % 2)


@pytest.mark.parametrize("stored", ["file", "pickle"])
def test_the_searched_rows_are_still_known_after_refits_on_new_ones(stored, tmp_path, recwarn):
    (X, new), model, y = noise(0), deepcopy(searched("auto", 0)), np.arange(ROWS) % 2
    X, new = X.loc[:, model.support_], new.loc[:, model.support_]
    model.refit(new[:ROWS], y).refit(new[-ROWS:], y)
    save(model, tmp_path / "m.gasvm")
    model = load(tmp_path / "m.gasvm") if stored == "file" else pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="lack columns that the search chose among"):
        model.refit(X, y)


def test_a_regression_that_could_only_leak_predicts_without_intervals(tmp_path):
    X, new = noise(0)
    y = X.iloc[:, :10].sum(axis=1)
    model = GASVMRegressor(random_state=0, **QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="only predicts"):
        save(model.refit(X.loc[:, model.support_][:50], y[:50]), tmp_path / "m.gasvm")
    np.testing.assert_array_equal(load(tmp_path / "m.gasvm").predict(new), model.predict(new))
    with pytest.raises(ValueError, match="a refit without all the searched columns"):
        model.predict_interval(new)

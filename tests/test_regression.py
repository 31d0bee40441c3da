import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from gasvm_gpu import GASVMRegressor, cross_validate_batch, load, save
from gasvm_gpu.errors import InputError
from tests.tables import UNEQUAL_TO_REPEATS, measured, named, quick_regressor, result

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
X, y = measured()
WEIGHTS = np.resize([0.5, 3, 1, 0, 2], len(y))
CV = KFold(3, shuffle=True, random_state=0)


def svr_of(model, spread):
    """For the target as it is given."""
    return SVR(C=model.C_ * spread, gamma=model.gamma_, epsilon=model.epsilon_, kernel=model.kernel_, tol=1e-6)


@parametrize_with_checks(
    [quick_regressor(population_size=2, max_generations=1, initial_density=1.0, epsilon_range=(1e-3, 1e-2))],
    expected_failed_checks=lambda estimator: UNEQUAL_TO_REPEATS,
)
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error", "neg_mean_absolute_percentage_error"])
def test_the_model_its_score_and_its_intervals_are_those_of_svr_in_the_users_units(scoring, weights):
    columns = {"keep_features": [0, 1], "max_features": 2}  # none is chosen, so intervals come from these very folds
    model = quick_regressor(scoring=scoring, cv=CV, max_generations=1, **columns).fit(X, y, sample_weight=weights)
    spread, matrix = np.sqrt(np.cov(y, aweights=weights, ddof=0)), minmax_scale(X)[:, model.support_]
    svr, weighing = svr_of(model, spread), {"sample_weight": weights}
    assert_allclose(model.predict(X), svr.fit(matrix, y, **weighing).predict(matrix), atol=0.01 * spread)
    held_out = cross_val_predict(svr, matrix, y, cv=CV, params=weighing)
    scorer = metrics.get_scorer(scoring)
    expected = scorer._sign * scorer._score_func(y, held_out, **weighing)
    scores = model.search_score_, model.front_.query("winner")["optimistic_score"].item()
    assert scores == pytest.approx([expected] * 2, rel=0.01)
    low, high = model.predict_interval(X, 0.8).T
    assert_allclose((low + high) / 2, model.predict(X))
    inside = np.abs(held_out - y) <= (high - low) / 2 + 0.005 * spread
    assert 0.8 < np.average(inside, weights=weights) < 0.87


@pytest.mark.parametrize("scoring", ["neg_root_mean_squared_error", "neg_median_absolute_error"])
@pytest.mark.parametrize("strategy", ["genetic", "auto"])
def test_the_targets_units_change_nothing_but_the_answers_units(strategy, scoring):
    small, large = (quick_regressor(strategy=strategy, scoring=scoring).fit(X, y * unit) for unit in (2**-20, 2**20))
    assert_array_equal(small.support_, large.support_)
    assert small.support_[:2].all()
    for name in ("epsilon_", "search_score_", "validated_score_"):
        assert_allclose(getattr(small, name) * 2**40, getattr(large, name))
    assert_allclose(small.predict_interval(X) * 2**40, large.predict_interval(X))


def test_a_range_for_epsilon_is_in_the_targets_units():
    model = quick_regressor(epsilon_range=(2, 3)).fit(X, y)
    assert 2 <= model.epsilon_ <= 3 and model.front_["epsilon"].between(2, 3).all()


def test_a_scorer_that_refuses_some_predictions_only_loses_those_candidates():
    counts = np.maximum(scale(y), 0).round(1) * 50
    model = quick_regressor(scoring="neg_mean_poisson_deviance", epsilon_range=(0.01, 25)).fit(X, counts)
    assert np.isfinite(model.history_).all(axis=None)


def test_a_sampled_search_is_of_the_sampled_targets_and_weights():
    rows, targets = measured(400)
    spoilt, weights = np.where(np.arange(400) % 2, targets, 1000 - targets), np.arange(400) % 2
    model = quick_regressor(sample_size=150, keep_features=[0, 1]).fit(rows, spoilt, sample_weight=weights)
    assert min(model.history_["best_score"].max(), model.search_score_, model.score(rows, targets)) > 0.7


def test_files_pickles_checkpoints_and_refits_keep_the_model(tmp_path):
    frame, settings = named(X), {"kernel": "poly", "degree": 2, "coef0": 1.0, "max_generations": 3}
    model = quick_regressor(**settings).fit(frame, y)
    save(model, tmp_path / "model")
    resumed = quick_regressor(**settings)
    resumed.fit(frame, y, checkpoint=tmp_path / "run", callback=bool).fit(frame, y, checkpoint=tmp_path / "run")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model)).refit(frame, y), resumed):
        assert (type(twin), twin.epsilon_, result(twin)) == (GASVMRegressor, model.epsilon_, result(model))
        assert_array_equal(twin.predict_interval(frame), model.predict_interval(frame))
    with pytest.raises(InputError, match="the data differs"):
        resumed.fit(frame, y[::-1], checkpoint=tmp_path / "run")
    point = model.front_.iloc[0]
    assert model.refit(frame, y, size=int(point["n_features"])).epsilon_ == point["epsilon"]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"y": np.full(len(y), 2.5)}, "constant at 2.5"),
        ({}, {"y": np.resize(["low", "high"], len(y))}, "holds text, such as 'low'"),
        ({}, {"y": np.where(y > 100, np.nan, y)}, "contains NaN"),
        ({}, {"X": X[:3], "y": y[:3]}, "at least 4 rows"),
        ({}, {"sample_weight": -WEIGHTS}, "sample_weight is negative"),
        ({}, {"sample_weight": 0 * WEIGHTS}, "sample_weight is zero for every row"),
        ({"scoring": "accuracy"}, {}, "scoring='accuracy' is for classes"),
        ({"scoring": metrics.make_scorer(metrics.accuracy_score)}, {"y": y.round()}, "is for classes"),
        ({"scoring": "neg_mean_squared_log_error"}, {"y": -y}, "scoring=neg_mean_squared_log_error failed"),
        ({"epsilon_range": (0, 1)}, {}, "epsilon_range is"),
        ({"epsilon_range": (500, 900)}, {}, "epsilon_range starts above the target's deviation"),
    ],
)
def test_bad_input_is_refused_by_name(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        quick_regressor(**settings).fit(**({"X": X, "y": y} | arguments))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_batch_is_svr_on_the_target_as_it_is_given(kernel):
    shared, epsilons, far = {"C": 30, "gamma": 0.2, "kernel": kernel, "degree": 2, "coef0": 1}, [0, 4.0], y + 1e9
    found = cross_validate_batch(
        X, far, **shared, epsilon=epsilons, sample_weight=WEIGHTS, cv=3, scale=False, return_predictions=True
    )
    for index, epsilon in enumerate(epsilons):
        svr = SVR(**shared, epsilon=epsilon, tol=1e-6)
        expected = cross_val_predict(svr, X, y, cv=KFold(3), params={"sample_weight": WEIGHTS})
        assert_allclose(found.predictions[index] - 1e9, expected, atol=0.01 * y.std())
        splits = [(y[test], expected[test], WEIGHTS[test]) for _, test in KFold(3).split(X)]
        for name, rule in (("mse", metrics.mean_squared_error), ("mae", metrics.mean_absolute_error)):
            assert_allclose(getattr(found, name)[index], [rule(a, b, sample_weight=w) for a, b, w in splits], rtol=0.01)
        assert found.r2[index] == pytest.approx(metrics.r2_score(y, expected, sample_weight=WEIGHTS), abs=1e-3)

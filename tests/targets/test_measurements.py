import numpy as np
import pandas as pd
import pytest

from gasvm_gpu import GASVMRegressor, evaluate, load, save, to_onnx
from gasvm_gpu.core.settings import REGRESSION, Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.targets import target_of
from gasvm_gpu.targets.measurements import Conformal


def half_width(conformal, coverage):
    return float(np.ptp(conformal.around(np.zeros(1), coverage)) / 2)


def of_errors(errors, weights=None):
    count = len(errors)
    return Conformal.fit(np.zeros(count), errors, np.ones(count) if weights is None else weights, count)


def screened(y):
    return target_of(y, len(y), task=REGRESSION).screened()


def quick(**settings):
    return GASVMRegressor(max_generations=2, random_state=0, **settings)


def test_the_reach_is_the_error_of_the_textbooks_rank():
    conformal = of_errors(np.random.default_rng(0).permutation(np.arange(1.0, 40)))
    widths = [half_width(conformal, share) for share in (0.5, 0.9, 0.91, 0.975)]
    assert widths == pytest.approx([20, 36, 37, 39])  # ceil(40 * share)
    np.testing.assert_allclose(conformal.around(np.array([100.0]), 0.9), [[64, 136]])
    with pytest.raises(InputError, match=r"coverage=0.99 is more than .* ask for 0.975 or less"):
        half_width(conformal, 0.99)


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.1, np.nan, "0.9"])
def test_a_coverage_that_is_no_share_is_refused(coverage):
    with pytest.raises(InputError, match="between 0 and 1"):
        half_width(of_errors(np.arange(99.0)), coverage)


def test_heavy_rows_set_the_width_and_many_rows_are_thinned():
    errors = np.linspace(0, 1, 50_000)
    conformal = of_errors(errors, errors)
    assert (len(conformal.reaches), half_width(conformal, 0.81)) == (10_000, pytest.approx(0.9, abs=1e-3))


@pytest.mark.parametrize("spread", [np.ones_like, np.exp, lambda x: np.exp(-x), lambda x: 0.2 + np.abs(x)])
def test_coverage_holds_in_each_fifth_whatever_the_shape_of_the_errors(spread):
    random = np.random.default_rng(0)
    predicted, new = random.normal(size=600), np.sort(random.normal(size=20_000))
    conformal = Conformal.fit(predicted, spread(predicted) * np.abs(random.normal(size=600)), np.ones(600), 600)
    (low, high), truth = conformal.around(new, 0.9).T, new + spread(new) * random.normal(size=len(new))
    inside = (low <= truth) & (truth <= high)
    assert 0.87 < inside.mean() < 0.93
    assert inside.reshape(5, -1).mean(axis=1).min() > 0.8


@pytest.mark.parametrize("cells", [[9999], [-999], [9999, 9999, 9999], [250, -1e60]])
def test_wild_targets_change_neither_the_scale_nor_the_range_of_epsilon(cells):
    clean = np.random.default_rng(0).uniform(20, 40, 200)
    target, expected = screened(np.r_[cells, clean]), screened(clean)
    assert np.flatnonzero(target.weights == 0).tolist() == list(range(len(cells)))
    assert (target.scale.centre, target.scale.spread, target.lowest) == pytest.approx((clean.mean(), clean.std(), 0))
    assert target.scale.spread == pytest.approx(expected.scale.spread)


@pytest.mark.parametrize(
    "y",
    [
        np.random.default_rng(0).lognormal(0, 1.5, 500),
        np.r_[np.zeros(490), np.linspace(100, 900, 10)],
        np.r_[np.linspace(0, 1, 450), np.linspace(100, 101, 50)],
    ],
)
def test_a_long_tail_a_mostly_zero_target_and_a_second_mode_are_not_wild(y):
    assert not screened(y).weighted


def test_far_targets_that_a_column_explains_are_real():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.random(300), "kind": np.where(np.arange(300) % 50, "flat", "palace")})
    y = (1 + X["size"]) * np.where(X["kind"] == "palace", 30, 1)
    assert not labelled_rows(X, y, Settings(task=REGRESSION)).target.weighted
    assert (labelled_rows(X[["size"]], y, Settings(task=REGRESSION)).target.weights == 0).sum() == 6


def test_one_wild_target_is_named_and_leaves_the_clean_tables_scores():
    random = np.random.default_rng(2)
    X = pd.DataFrame(random.uniform(size=(700, 4)))
    y = (20 + 10 * X[0] + 8 * np.sin(3 * X[1]) + random.normal(size=700)).to_numpy()
    others = np.arange(200) != 17
    clean, wild = quick().fit(X[:200], y[:200], sample_weight=others), np.where(others, y[:200], 9999)
    with pytest.warns(UserWarning, match="the target is 9999 at row 17"):
        model = quick().fit(X[:200], wild)
    with pytest.warns(UserWarning, match="the target is 9999 at row 17"):
        result = evaluate(quick(), X[:200].to_numpy(), wild, cv=2)
    expected = clean.score(X[200:], y[200:])
    assert model.score(X[200:], y[200:]) == pytest.approx(expected, abs=0.03)
    assert model.validated_score_ == pytest.approx(clean.validated_score_)
    assert result.ga.pooled.r2 == pytest.approx(expected, abs=0.03)


def test_a_target_that_is_never_negative_gets_no_negative_answer_anywhere(tmp_path):
    random = np.random.default_rng(2)
    X = random.normal(size=(2300, 2))
    y = np.exp(X[:, 0] + 0.7 * X[:, 1] + 0.3 * random.normal(size=2300))
    save(quick(kernel="linear").fit(X[:300], y[:300]), tmp_path / "skewed.gasvm")
    model = load(tmp_path / "skewed.gasvm")
    predicted, bounds = model.predict(X[300:]), model.predict_interval(X[300:])
    assert predicted.min() == bounds.min() == 0  # a straight line would go on below zero
    assert quick(kernel="linear").fit(X[:300], y[:300] - 1).predict(X[300:]).min() < -1

    session = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(model).SerializeToString())
    inputs = {each.name: X[300:, [int(each.name[1:])]] for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, inputs)[0], predicted, atol=1e-9)

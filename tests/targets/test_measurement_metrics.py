import numpy as np
import pytest
from sklearn import metrics

from gasvm_gpu.targets.measurements import Estimates, RegressionScoring


def measured(estimates, units=None, scoring="r2"):
    return RegressionScoring(scoring, estimates.truth).measure(estimates, units)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_are_scikit_learns(weighted):
    truth, noise, weights = np.random.default_rng(0).uniform(1, 9, (3, 50))
    predicted, weights = truth + noise - 5, weights if weighted else None
    bounds = predicted[:, None] + [-2, 2]
    found = measured(Estimates(truth, predicted, weights, bounds), scoring="neg_median_absolute_error")
    mean = np.full(50, np.average(truth, weights=weights))
    for result, answers in ((found, predicted), (found.baseline, mean)):
        rules = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
        expected = [rule(truth, answers, sample_weight=weights) for rule in (*rules, metrics.median_absolute_error)]
        assert [result.r2, result.rmse, result.mae, -result.score] == pytest.approx(expected)
    assert found.coverage.observed == pytest.approx(np.average(np.abs(noise - 5) <= 2, weights=weights))
    assert (found.warning is None) == (found.score > found.baseline.score)


def test_the_intervals_hold_the_true_figures_about_as_often_as_they_claim():
    random, hits = np.random.default_rng(0), []
    for _ in range(200):
        signal, noise = random.normal(size=(2, 80))
        intervals = measured(Estimates(2 * signal + noise, 2 * signal)).intervals
        truths = {"r2": 0.8, "rmse": 1.0, "mae": np.sqrt(2 / np.pi)}
        hits.append([intervals[name][0] < truth < intervals[name][1] for name, truth in truths.items()])
    assert np.mean(hits, axis=0) == pytest.approx([0.95] * 3, abs=0.04)


def test_copies_within_a_group_do_not_narrow_an_interval():
    truth, predicted = np.random.default_rng(0).normal(size=(2, 30))
    tiled = measured(Estimates(np.tile(truth, 4), np.tile(predicted, 4)), np.tile(np.arange(30), 4))
    assert tiled.intervals["rmse"] == pytest.approx(measured(Estimates(truth, predicted)).intervals["rmse"])


def test_rows_with_one_target_have_errors_but_no_r2():
    found = measured(Estimates(np.full(3, 0.1), np.array([0.1, 0.1, 3.1]))).to_dict()
    assert (found["r2"], found["score"], found["r2_interval"], found["mae"]) == (None, None, None, pytest.approx(1))

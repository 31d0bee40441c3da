import json

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.reliability import THRESHOLDS, Reliability


def judged(truth, chance, weights=None, units=None, positive=1):
    truth, chance = np.asarray(truth) * 1, np.asarray(chance)
    given = {"decision": chance - 0.5, "probabilities": np.c_[1 - chance, chance]}
    answers = Predictions(truth, (chance > 0.5) * 1, weights, classes=np.arange(2), **given)
    return Reliability(answers, positive, np.arange(len(truth)) if units is None else units)


def drawn(n_rows, slope=1.0, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    odds = random.normal(0, 2, n_rows)
    return random.random(n_rows) < expit(slope * odds + shift), expit(odds)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_slope_is_scikit_learns_and_the_intercept_matches_the_number_of_positives(weighted):
    truth, chance = drawn(400, 0.5, -0.7)
    weights = np.arange(400.0) % 4 if weighted else np.ones(400)
    found, odds = judged(truth, chance, weights), logit(chance)
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(odds[:, None], truth, weights)
    assert found.slope == pytest.approx(fit.coef_.item(), abs=1e-5)
    assert found.intercept == pytest.approx(brentq(lambda a: weights @ (expit(a + odds) - truth), -9, 9), abs=1e-5)
    other = judged(truth, chance, weights, positive=0)
    assert (other.slope, -other.intercept) == pytest.approx((found.slope, found.intercept), abs=1e-5)


def test_the_intervals_hold_the_truth_as_often_as_they_say():
    found = [judged(*drawn(100, seed=seed)) for seed in range(300)]
    assert 0.92 <= np.mean([each.slope_interval[0] < 1 < each.slope_interval[1] for each in found]) <= 0.99
    assert 0.92 <= np.mean([each.intercept_interval[0] < 0 < each.intercept_interval[1] for each in found]) <= 0.99


def test_a_row_that_is_tested_again_narrows_no_interval():
    truth, chance = drawn(600)
    once, again = judged(truth, chance), judged(np.tile(truth, 3), np.tile(chance, 3), units=np.tile(range(600), 3))
    assert np.ptp(again.slope_interval) == pytest.approx(np.ptp(once.slope_interval), rel=0.1)
    assert again.bins[4].low == pytest.approx(once.bins[4].low)


def test_the_band_is_wilsons_interval_of_each_bin():
    for each in judged(*drawn(90)).bins:
        ends = binomtest(round(each.rows * each.observed), each.rows).proportion_ci(method="wilson")
        assert (each.low, each.high) == pytest.approx(tuple(ends))


def test_net_benefit_of_a_case_worked_by_hand():
    benefit = judged([1, 1, 0, 0, 0], [0.9, 0.2, 0.6, 0.2, 0.1]).net_benefit
    at = dict(zip(THRESHOLDS.tolist(), benefit.T.tolist(), strict=True))
    assert at[0.2] == pytest.approx([(2 - 2 / 4) / 5, (2 - 3 / 4) / 5])
    assert at[0.5] == pytest.approx([(1 - 1) / 5, (2 - 3) / 5])
    assert at[0.95][0] == 0


@pytest.mark.parametrize(("truth", "has_intercept"), [([0, 0, 1, 1], True), ([1, 1, 1, 1], False)])
def test_outcomes_that_are_fully_parted_have_no_slope(truth, has_intercept):
    found = json.loads(json.dumps(judged(truth, [0, 0.3, 0.8, 1]).to_dict(), allow_nan=False))
    assert found["slope"] is found["slope_interval"] is None and (found["intercept"] is not None) == has_intercept

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest, norm

from gasvm_gpu.targets.class_metrics import auc_interval
from tests.targets.test_class_metrics import measured

RANDOM = np.random.default_rng(0)
TRUTH = (np.arange(70) < 25).astype(int)
VALUES = (RANDOM.normal(size=70) + 1.2 * TRUTH - 0.6).round(1)


def test_independent_rows_get_wilsons_and_delongs():
    found = measured(TRUTH, VALUES)
    for key, hits in (("sensitivity", VALUES[:25] >= 0), ("specificity", VALUES[25:] < 0)):
        assert found.intervals[key] == pytest.approx(binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson"))
    assert list(found.accuracy_interval) == found.to_dict()["accuracy_interval"]
    wins = (np.sign(VALUES[:25, None] - VALUES[25:]) + 1) / 2
    area, error = wins.mean(), np.sqrt(wins.mean(axis=1).var(ddof=1) / 25 + wins.mean(axis=0).var(ddof=1) / 45)
    assert found.intervals["auc"] == pytest.approx(expit(norm.interval(0.95, logit(area), error / (area - area**2))))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_five_equal_visits_of_a_patient_are_worth_one(n_classes):
    truth = np.arange(70) % n_classes
    values = VALUES + truth if n_classes == 2 else RANDOM.normal(size=(70, 3)) + np.eye(3)[truth]
    visits = np.repeat(truth, 5), np.repeat(values, 5, axis=0), "balanced_accuracy"
    once, grouped = measured(truth, values, "balanced_accuracy"), measured(*visits, units=np.arange(350) // 5)
    assert len(once.intervals) == 6
    for key, interval in once.intervals.items():
        assert grouped.intervals[key] == pytest.approx(interval)
        assert np.ptp(measured(*visits).intervals[key]) < np.ptp(interval) / 2


def test_the_auc_interval_covers_the_truth_in_groups_that_hold_both_classes():
    random, units, covered = np.random.default_rng(1), np.arange(160) // 4, []
    for _ in range(200):
        truth = (random.random(160) < random.choice([0.1, 0.9], 40)[units]).astype(int)
        values = truth + np.sqrt(0.5) * (random.normal(size=40)[units] + random.normal(size=160))
        area = np.mean(values[truth == 1, None] > values[truth == 0])
        (low, high), _ = auc_interval(area, truth[None] == 1, values[None], units)
        covered.append(low <= norm.cdf(np.sqrt(0.5)) <= high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_classes_that_are_fully_apart_still_get_a_wide_interval():
    assert measured(TRUTH, TRUTH - 0.5).intervals["auc"] == pytest.approx((25 / (25 + 1.96**2), 1), abs=1e-4)

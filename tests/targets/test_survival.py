from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from gasvm_gpu.core.problem import Folds, counted_pairs
from gasvm_gpu.targets import target_of
from gasvm_gpu.targets.survival import Concordance, Cox, Hazard, Risks, kaplan_meier, outcomes_of


def followed(risks, seed=0, digits=9):
    """Times whose hazard is exp(risk), of which about a third are censored."""
    random = np.random.default_rng(seed)
    times, ends = random.exponential(np.exp(-risks)), random.exponential(2.5, len(risks))
    return outcomes_of(times <= ends, np.minimum(times, ends).round(digits))


def tied(seed=0, n_rows=60):
    random = np.random.default_rng(seed)
    risks = random.normal(size=n_rows).round(1)
    return Risks(followed(risks, seed + 1, 1), risks, random.integers(0, 4, n_rows).astype(float))


def by_pairs(answers, factors):
    (event, time), risk, sums = (answers.truth["event"], answers.truth["time"]), answers.predicted, np.zeros(2)
    for i, j in product(range(len(risk)), repeat=2):
        if event[i] and (time[j] > time[i] or (time[j] == time[i] and not event[j])):
            credit = 1 if risk[i] > risk[j] else 0.5 if risk[i] == risk[j] else 0
            sums += factors[i] * answers.weights[i] * answers.weights[j] * np.array([credit, 1])
    return sums[0] / sums[1]


@pytest.mark.parametrize("seed", range(3))
def test_harrells_and_unos_concordance_count_every_pair_with_its_ties_and_weights(seed):
    answers = tied(seed)
    repeated = answers.truth.repeat(answers.weights.astype(int))
    censoring = stats.ecdf(stats.CensoredData.right_censored(repeated["time"], repeated["event"])).sf
    found = Concordance().measure(answers)
    assert found.concordance == pytest.approx(by_pairs(answers, np.ones(60)))
    factors = censoring.evaluate(answers.truth["time"] - 0.01).clip(1e-9) ** -2
    assert found.uno_concordance == pytest.approx(by_pairs(answers, factors))


def test_a_search_counts_the_same_pairs_within_each_split():
    answers, halves = tied(), [np.arange(25), np.arange(25, 60)]
    folds = Folds.of(np.ones((2, 60)), halves, answers.weights)
    (sums,) = counted_pairs(-answers.predicted[None], answers.truth["time"], ~answers.truth["event"], folds)
    assert sums[:, 0] / sums[:, 1] == pytest.approx([by_pairs(answers[half], np.ones(60)) for half in halves])


def test_the_interval_holds_the_true_concordance_and_counts_a_group_once():
    def drawn(seed, n_rows):
        risks = np.random.default_rng(seed + 10_000).normal(size=n_rows)
        return Risks(followed(risks, seed), risks)

    truth = Concordance().of(drawn(0, 50_000))
    ends = np.array([Concordance().measure(drawn(seed, 60)).intervals["concordance"] for seed in range(300)])
    assert 0.92 < ((ends[:, 0] < truth) & (truth < ends[:, 1])).mean() < 0.98
    rows = np.arange(60).repeat(3)
    assert Concordance().measure(drawn(0, 60)[rows], rows).intervals["concordance"] == pytest.approx(ends[0])


def test_pooled_folds_are_not_compared_with_each_other():
    one = tied()
    pooled = Risks.pooled([one, Risks(one.truth, 5 + 3 * one.predicted, one.weights)])
    assert Concordance().of(pooled) == pytest.approx(Concordance().of(one))


def test_rows_without_an_event_have_no_concordance():
    found = Concordance().measure(Risks(outcomes_of(False, [1.0, 2.0]), np.arange(2.0))).to_dict()
    assert (found["concordance"], found["concordance_interval"], found["verdicts"]) == (None, None, [])


def test_kaplan_meier_is_scipys_of_repeated_rows():
    answers = tied()
    repeated = answers.truth.repeat(answers.weights.astype(int))
    expected = stats.ecdf(stats.CensoredData.right_censored(repeated["time"], ~repeated["event"])).sf
    times, shares = kaplan_meier(answers.truth, answers.weights)
    np.testing.assert_allclose(shares, expected.evaluate(times), atol=1e-12)


def test_cox_maximises_breslows_partial_likelihood():
    answers = tied()
    X, y, weights = np.column_stack([answers.predicted, np.arange(60) % 2]), answers.truth, answers.weights

    def loss(beta):
        at_risk = (y["time"] >= y["time"][:, None]) @ (weights * np.exp(X @ beta))
        return beta @ beta - (weights * y["event"]) @ (X @ beta - np.log(at_risk + 1e-300))

    np.testing.assert_allclose(Cox(2.0).fit(X, y, weights).coef_, optimize.minimize(loss, [0, 0]).x, atol=1e-4)


def test_chances_match_the_true_ones_whatever_the_scale_of_the_risk():
    risks = np.random.default_rng(5).normal(size=5000)
    hazard, new = Hazard.fit(7 + risks / 30, followed(risks), np.ones(5000)), np.array([-1.0, 0, 1])
    expected = np.exp(-np.outer(np.exp(new), [0, 0.5, 2]))
    np.testing.assert_allclose(hazard.event_free(7 + new / 30, [0, 0.5, 2]), expected, atol=0.025)
    with pytest.raises(ValueError, match="outside the training rows' follow-up"):
        hazard.event_free(new, 1000)


def test_equal_risks_give_every_row_the_curve_of_all():
    y = followed(np.zeros(500))
    chances = Hazard.fit(np.ones(500), y, np.ones(500)).event_free(np.array([0.0, 5]), 1)
    of_all = stats.ecdf(stats.CensoredData.right_censored(y["time"], ~y["event"])).sf.evaluate(1)
    assert chances == pytest.approx([float(of_all)] * 2, abs=0.002)


def test_a_column_that_only_shortens_follow_up_does_not_look_like_a_risk():
    random = np.random.default_rng(0)
    entry, times = random.normal(size=4000), random.exponential(size=4000)
    ends = np.exp(entry)
    target = target_of(outcomes_of(times <= ends, np.minimum(times, ends)), 4000, task="survival")
    assert abs(np.corrcoef(entry, target.values)[0, 1]) > 0.25
    assert abs(np.corrcoef(entry, target.contrasts[:, 0])[0, 1]) < 0.05


def test_the_two_fields_may_come_in_either_order_and_as_a_table():
    y = followed(np.zeros(30))
    for given in (y[["time", "event"]], pd.DataFrame({"days": y["time"], "died": y["event"] * 1}), y.tolist()):
        np.testing.assert_array_equal(target_of(given, 30, task="survival").y, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.arange(8.0), "an event and a time for each row"),
        (None, "an event and a time for each row"),
        (outcomes_of(True, [1, 2, -3, 4, 5, 6, 7, 8]), "the time is '?-3.* at position 2"),
        (pd.DataFrame({"status": [0, 1, 2, 1] * 2, "time": range(3, 11)}), "the event is '?2.* at position 2"),
        (outcomes_of([1, 0] * 4, range(8)), "4 events among 8 rows"),
        (outcomes_of(True, [3] * 8), "the same time"),
    ],
)
def test_outcomes_that_cannot_be_learnt_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        target_of(y, 8, task="survival")

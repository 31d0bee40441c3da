import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.evidence.shuffles import Shuffles
from gasvm_gpu.features.rows import labelled_rows, training_rows

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=60), "age": RANDOM.normal(size=60), "site": RANDOM.choice([*"uvw"], 60)})
Y = RANDOM.permutation(60) % 2


def sources(y=Y, groups=None, order=None, weights=None, **settings):
    settings = Settings(random_state=0, independent_rows=True, **settings)
    training = training_rows(labelled_rows(X, y, settings, groups, order, weights), settings)
    shuffles = Shuffles(training, settings, training.encoding.transform(training.table))
    return np.array([shuffles.sources(number, 60) for number in range(20)])


def test_each_shuffle_is_another_permutation():
    drawn = sources()
    assert (np.sort(drawn) == np.arange(60)).all() and len(np.unique(drawn, axis=0)) == 20


def test_groups_of_unequal_sizes_exchange_their_outcomes_whole():
    groups = RANDOM.permutation(np.arange(20).repeat([2, 4] * 10))
    for donors in groups[sources(groups % 2, groups)]:
        pairs = np.unique([groups, donors], axis=1)
        assert pairs.shape == (2, 20) and sorted(pairs[1]) == list(range(20)) and (donors != groups).any()


@pytest.mark.parametrize("order", [None, np.arange(60)])
def test_outcomes_that_vary_within_groups_stay_there(order):
    groups = np.arange(60) % 6
    drawn = sources(groups=groups, order=order)
    assert (groups[drawn] == groups).all() and (Y[drawn] != Y).any(axis=1).all()


def test_in_time_order_each_is_another_shift():
    times = RANDOM.permutation(60)
    shifts = (times[sources(order=times)] - times) % 60
    assert (shifts == shifts[:, :1]).all() and len({*shifts[:, 0], 0}) == 21


def test_outcomes_stay_among_like_covariates():
    site, age = X["site"].to_numpy(), X["age"].to_numpy()
    assert (site[sources(covariates=["site"])] == site).all()
    assert 0 < np.abs(age[sources(covariates=["age"])] - age).mean() < np.abs(age[sources()] - age).mean() / 2


def test_a_row_without_weight_keeps_its_outcome():
    assert (sources(weights=np.arange(60) >= 5)[:, :5] == np.arange(5)).all()

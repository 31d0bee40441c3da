import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.errors import SearchWarning
from gasvm_gpu.features.drift import Drift, profiled, profiles_of
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.table import as_table
from tests.tables import quick, quick_regressor


def mixes(n_rows, seed):
    random = np.random.default_rng(seed)
    columns = {
        "cement": random.uniform(100, 540, n_rows),
        "age": random.choice([1, 3, 7, 14, 28, 28, 28, 56, 90, 365], n_rows),
        "ash": random.uniform(20, 200, n_rows) * (random.random(n_rows) < 0.4),
        "tail": random.lognormal(0, 1.5, n_rows),
        "site": random.choice(["north", "south", "west"], n_rows),
    }
    return pd.DataFrame(columns)


TRAINING, NEW = mixes(400, 0), mixes(200, 1)
ENCODING = profiled(fit_encoding(as_table(TRAINING)), as_table(TRAINING))
CHANGES = [
    ("cement", NEW.cement / 1000, "is about"),
    ("cement", NEW.cement * 1000, "is about"),
    ("cement", NEW.cement + 600, "is about"),
    ("age", NEW.age / 7, "is about"),
    ("cement", np.nan, "is empty"),
    ("cement", 300, "has the same value"),
    ("site", NEW.site.replace("west", "east"), "has categories not seen in training, such as 'east'"),
]
ONLY_WITH_PROFILES = [("ash", NEW.ash / 1000, "is about"), ("ash", NEW.ash / 2.2, "is about"), ("site", "west", "has")]


def notices(X, encoding=ENCODING):
    return Drift(encoding).add(as_table(X)).notices()


def test_a_profile_is_as_worked_by_hand():
    (profile,) = profiles_of(np.array([[0], [0], [-4], [2], [8], [np.nan], [0], [0]]))
    assert profile == pytest.approx((-4, 0, 8, 1 / 8, 4 / 7, 2, 4, 8))


@pytest.mark.parametrize(("name", "values", "how"), CHANGES + ONLY_WITH_PROFILES)
def test_a_changed_column_is_named_and_no_other(name, values, how):
    (notice,) = notices(NEW.assign(**{name: values}))
    assert [column for column in NEW if repr(column) in notice] == [name]
    assert f"{name!r} {how}" in notice


@pytest.mark.parametrize(("name", "values", "how"), CHANGES)
def test_a_model_without_profiles_notices_what_it_can(name, values, how):
    earlier = replace(ENCODING, profiles=None)
    assert f"{name!r} {how}" in notices(NEW.assign(**{name: values}), earlier)[0]
    assert not notices(NEW, earlier)


@pytest.mark.parametrize("n_rows", [1, 3, 12, 40, 200])
def test_rows_like_the_training_rows_draw_no_notice(n_rows):
    assert not any(notices(mixes(n_rows, seed)) for seed in range(1, 30))


@pytest.mark.parametrize("factor", [1000, 1 / 1000])
def test_one_row_is_enough_for_a_thousandfold(factor):
    assert "'cement'" in notices(NEW[:1].assign(cement=300 * factor))[0]


def test_chunks_are_judged_together():
    X, drift = mixes(9000, 2).sort_values(["site", "age"]), Drift(ENCODING)
    assert notices(X[:250])
    for start in range(0, len(X), 250):
        drift.add(as_table(X[start : start + 250]))
    assert not drift.notices() and len(drift.sample) <= 2000


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba", "predict_interval"])
def test_each_answer_gives_one_warning_for_all_columns(method):
    y, kept = TRAINING.cement + TRAINING.age, {"keep_features": ["cement", "age"], "max_generations": 1}
    if method == "predict_interval":
        model = quick_regressor(**kept).fit(TRAINING, y)
    else:
        model = quick(probability=True, **kept).fit(TRAINING, y > y.median())
    answer = getattr(pickle.loads(pickle.dumps(model)), method)
    with pytest.warns(SearchWarning, match="'cement' is empty; 'age' is about") as caught:
        answer(NEW.assign(cement=np.nan, age=NEW.age / 7))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        answer(NEW)


def test_after_a_derivative_the_empty_column_is_named_and_not_its_neighbours():
    X = pd.DataFrame(np.random.default_rng(0).random((60, 15))).add_prefix("nm")
    model = quick(preprocess="derivative:5", keep_features=["nm6"]).fit(X, X.nm7 > X.nm5)
    with pytest.warns(SearchWarning, match=r"column 'nm7' is empty\. "):
        model.predict(X.assign(nm7=np.nan))

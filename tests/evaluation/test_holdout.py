import json

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.holdout import SHUFFLES, Fold
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.model import training
from tests.evaluation.fixtures import searches, timeless  # noqa: F401
from tests.tables import found_by, named, planted, quick, with_holdout

X, y = planted(60)


def reference(result, train, rows):
    chosen = result.found.support
    svm = make_pipeline(MinMaxScaler(), SVC(C=result.found.C, gamma=result.found.gamma)).fit(
        X[train][:, chosen], y[train]
    )
    return pytest.approx(svm.decision_function(X[rows][:, chosen]), abs=1e-6)


def test_the_winner_is_measured_without_the_held_out_rows_and_then_refitted_with_them():
    result = with_holdout(quick(), X, y)
    held = result.holdout.rows
    train = np.setdiff1d(range(60), held)
    alone = quick().fit(X[train], y[train])
    assert (len(held), result.found.C, result.found.gamma) == (12, alone.C_, alone.gamma_)
    assert result.holdout.predictions.decision == reference(result, train, held)
    assert estimator_of(result.model).decision_function(X) == reference(result, np.arange(60), np.arange(60))
    shown = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (shown["generations"], shown["evaluations"]) == (3, found_by(alone).evaluations)
    assert shown["holdout"]["accuracy"] == alone.score(X[held], y[held])


@pytest.mark.filterwarnings("ignore:the table is large")
def test_the_notice_of_a_large_table_is_about_the_model_that_is_delivered(monkeypatch):
    monkeypatch.setattr(training, "EXACT_MOST_PAIR_ROWS", 50)
    result = with_holdout(quick(gamma_range=(50, 100), final_fit="auto"), *planted(200))
    (notice,) = [notice for notice in result.notices if "the table is large" in notice]
    assert f"with {len(result.model.machine.vectors)} vectors" in notice and len(result.model.machine.vectors) > 160


def test_the_users_test_rows_are_never_trained_on():
    result = with_holdout(quick(), X[:45], y[:45], test=(X[45:], y[45:]))
    assert result.holdout.predictions.decision == reference(result, np.arange(45), np.arange(45, 60))
    assert estimator_of(result.model).decision_function(X) == reference(result, np.arange(45), np.arange(60))


def test_with_no_hold_out_no_accuracy_is_reported():
    result = with_holdout(quick(), X, y, holdout=0)
    assert result.to_dict()["holdout"] is None and result.found.C == quick().fit(X, y).C_


def test_an_order_holds_out_the_last_rows_and_the_search_looks_forward(searches):  # noqa: F811
    result = with_holdout(quick(), X, y, order=np.datetime64("2024-12-31") - np.arange(60))
    assert result.holdout.rows.tolist() == list(range(12))
    assert [train.min() > test.max() for train, test in searches[0][0]["cv"]] == [True, True]
    assert result.model.settings.cv == 2


def test_importance_singles_out_the_column_that_decides_and_shuffles_a_text_column_whole():
    table = named(X[:, 2:]).assign(colour=np.where(y, "red", ["green", "green", "blue", "blue"] * 15))
    table = table[["a", "colour", "b"]]
    with pytest.warns(UserWarning, match="colour"):
        result = with_holdout(quick(keep_features=list(table)), table, y, holdout=0.4)
    assert result.importance[0].name == "colour" and result.importance[0].mean == pytest.approx(0.5, abs=0.15)
    assert [feature.mean for feature in result.importance[1:]] == [0, 0]


def test_an_unseeded_search_resumes_with_the_same_rows_held_out(tmp_path):
    model, path = quick(random_state=None), tmp_path / "run"
    stopped = with_holdout(model, X, y, checkpoint=path, callback=lambda row: True)
    resumed = with_holdout(model, X, y, checkpoint=path)
    assert timeless(resumed) == timeless(with_holdout(quick(random_state=stopped.provenance.seed), X, y))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": (X[:4, :3], y[:4])}, "has 3 features"),
        ({"test": (X[:4], y[:3])}, "each needs one label"),
        ({"test": (X[:2], ["no", "yes"])}, "label both in the same way"),
        ({"test": (X[:2], y[:2], [99, 3]), "groups": np.arange(60) // 2}, "group '3', which is trained on"),
    ],
)
def test_a_bad_hold_out_is_refused_before_the_search(arguments, message, searches):  # noqa: F811
    with pytest.raises(InputError, match=message):
        with_holdout(quick(), X, y, **arguments)
    assert not searches


def test_importance_stops_when_time_runs_out_and_keeps_what_it_has(monkeypatch):
    model, notices, polls = with_holdout(quick(keep_features=[0, 1, 2]), X, y).model, Notices.silent(), []

    def poll(clock):
        polls.append(clock)
        if len(polls) > 1 + SHUFFLES:
            raise OutOfTime

    monkeypatch.setattr(Clock, "poll", poll)
    rows = labelled_rows(X, y, model.settings)
    fold = Fold(model.settings, rows, rows, rows.target.scoring(model.settings), notices)
    found = fold.importance(model, notices, Clock(100))
    assert [each.name for each in found if each.mean is not None] == ["x0"] and len(found) == len(model.selected)
    assert polls[0].max_time < 100 and "no time to measure the importance" in next(iter(notices))

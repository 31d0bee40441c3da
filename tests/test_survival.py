"""Survival from end to end, in Python and on the command line."""

import json
import pickle
import shlex
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import LeaveOneOut

from gasvm_gpu import (
    GASVMClassifier,
    GASVMRegressor,
    GASVMSurvival,
    evaluate,
    load,
    permutation_test,
    q_values,
    read_table,
    save,
    to_onnx,
)
from gasvm_gpu.cli import run
from gasvm_gpu.errors import SearchWarning
from gasvm_gpu.targets.survival import Risks
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.svm.reference import solve
from tests.targets.test_survival import followed
from tests.test_docs import DOCS, SCALED_DOWN, code_blocks

QUICK = {"population_size": 8, "max_generations": 2, "engine": "cpu", "n_jobs": 1, "random_state": 0}
FLAGS = ["--target", "days", "--event", "died", "--population", "8", "--generations", "2", "--jobs", "1", "--seed", "0"]


def patients(n_rows=200, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed + 100).normal(size=(n_rows, 6))).add_prefix("x")
    return X, followed(true_risk(X), seed)


def true_risk(X):
    return (1.2 * X["x0"] - X["x1"]).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return GASVMSurvival(**QUICK).fit(*patients(400))


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = patients()
    whole = X.assign(died=np.where(y["event"], "yes", "no"), days=y["time"])
    whole.to_csv("trial.csv", index=False)
    return whole


def answer(capsys, *arguments):
    assert run([*arguments, "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def test_it_finds_the_columns_and_ranks_new_rows_nearly_as_the_true_risk_does(fitted):
    X, y = patients(3000, 1)
    assert fitted.support_[:2].all() and fitted.support_.sum() <= 4
    assert fitted.score(X, y) > Risks(y, true_risk(X)).concordance()[0] - 0.02
    assert fitted.validated_score_ == pytest.approx(fitted.score(X, y), abs=0.05)


def test_chances_of_being_free_of_the_event_are_near_the_true_ones():
    """One draw of 400 rows misses by up to 0.07 even with the true risks, so the mean of several is judged."""
    new, errors = patients(900, 9)[0], []
    truth = np.exp(-0.5 * np.exp(true_risk(new)))
    for seed in range(6):
        chances = GASVMSurvival(**QUICK).fit(*patients(400, seed)).predict_survival(new, 0.5)
        errors.append((chances - truth)[np.argsort(chances)].reshape(3, -1).mean(axis=1))
    assert np.abs(np.mean(errors, axis=0)).max() < 0.04


@pytest.mark.parametrize(("final_fit", "error"), [("exact", 0.01), ("low_rank", 0.15)])
def test_the_final_fit_is_the_reference_solvers_with_one_sided_boxes(final_fit, error):
    (X, y), weights = patients(120), np.arange(120) % 3 + 0.5
    plain = {"scaling": "minmax", "kernel": "rbf", "final_fit": final_fit, "strategy": "genetic"}
    model = GASVMSurvival(**QUICK, **plain, C_range=(1, 4)).fit(X, y, sample_weight=weights)
    matrix, logs = model._fitted().matrix(X), np.log(y["time"])
    centre, spread = np.average(logs, weights=weights), np.sqrt(np.cov(logs, aweights=weights, ddof=0))
    K = np.exp(-model.gamma_ * np.square(matrix[:, None] - matrix).sum(axis=2))
    upper = model.C_ * weights
    b, bias = solve(K, (centre - logs) / spread, -upper * y["event"], upper, 1e-6, model.epsilon_ / spread)
    assert np.abs(model.predict(X) + centre + spread * (K @ b + bias)).mean() < error * spread


def test_files_pickles_onnx_and_reasons_give_the_same_risks(fitted, tmp_path):
    X = patients(30, 2)[0]
    save(fitted, tmp_path / "m.gasvm")
    for twin in (load(tmp_path / "m.gasvm"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(twin.predict_survival(X, [0.2, 1]), fitted.predict_survival(X, [0.2, 1]))
    np.testing.assert_allclose(fitted.explain(X).sum(axis=1), fitted.predict(X), atol=1e-8)
    session = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(fitted).SerializeToString())
    (risks,) = session.run(None, {each.name: X[[each.name]].to_numpy() for each in session.get_inputs()})
    np.testing.assert_allclose(risks, fitted.predict(X), atol=1e-6)


def test_a_search_that_is_stopped_and_resumed_ends_as_one_that_is_not(tmp_path):
    (X, y), groups = patients(), np.arange(200) // 2
    model = GASVMSurvival(**QUICK, feature_costs=[1, 2, 1, 1, 1, 9])
    whole = deepcopy(model).fit(X, y, groups)
    deepcopy(model).fit(X, y, groups, tmp_path / "run", lambda row: True)
    np.testing.assert_array_equal(model.fit(X, y, groups, tmp_path / "run").predict(X), whole.predict(X))
    y["event"][0] ^= True
    with pytest.raises(ValueError, match="another run"):
        model.fit(X, y, groups, tmp_path / "run")


def test_a_search_on_a_sample_keeps_the_censoring():
    model = GASVMSurvival(**QUICK, sample_size=150).fit(*patients(600))
    assert model.search_score_ == pytest.approx(model.score(*patients(2000, 1)), abs=0.05)


@pytest.mark.parametrize("protocol", ["nested", "paper"])
def test_an_evaluation_balances_events_and_has_cox_beside_it(protocol, tmp_path):
    X, y = patients()
    result, again = (
        evaluate(GASVMSurvival(**QUICK), X, y, 3, protocol, checkpoint=tmp_path / "run", baselines=["cox"])
        for _ in range(2)
    )
    assert np.ptp([fold.ga.metrics.n_events for fold in result.folds]) <= 1
    best = Risks(y, true_risk(X)).concordance()[0]
    assert [each.concordance.mean for each in result.methods.values()] == pytest.approx([best] * 3, abs=0.05)
    assert again.to_dict()["ga"] == result.to_dict()["ga"]


@pytest.mark.parametrize("engine", ["sklearn", "cuda"])
def test_every_engine_gives_a_search_the_cpus_score(engine, request):
    if engine == "cuda":
        request.getfixturevalue("emulator")
    settings = QUICK | {"strategy": "genetic", "population_size": 4, "max_generations": 1, "cv": 2, "C_range": (1, 4)}
    ours, other = (GASVMSurvival(**settings | {"engine": each}).fit(*patients(40)) for each in ("cpu", engine))
    assert other.engine_ == engine and other.search_score_ == pytest.approx(ours.search_score_, abs=0.01)


def test_permutations_and_q_values_find_the_real_columns_and_no_others():
    (X, y), model = patients(150), GASVMSurvival(**QUICK)
    tested = permutation_test(model, X, y, n_permutations=19)
    assert tested.p_value == 0.05 and np.mean(tested.null_scores) == pytest.approx(0.5, abs=0.04)
    q = q_values(model, X, y)
    assert list(q.index[q < 0.1]) == ["x0", "x1"]


def test_covariates_are_kept_and_the_gain_over_them_is_measured():
    (X, y), model = patients(), GASVMSurvival(**QUICK, covariates=["x0", "x5"])
    result = evaluate(model, X, y, cv=3)
    best, alone = (Risks(y, risks).concordance()[0] for risks in (true_risk(X), X["x0"].to_numpy()))
    assert all({"x0", "x1", "x5"} <= set(fold.ga.selected) for fold in result.folds)
    assert result.differences["covariates"]["concordance"].mean == pytest.approx(best - alone, abs=0.04)


def test_a_time_of_zero_is_stated_and_settings_that_cannot_serve_are_refused():
    X, y = patients(40)
    y["time"][7] = 0
    with pytest.warns(SearchWarning, match="the time is 0 in 1 row"):
        assert np.isfinite(GASVMSurvival(**QUICK).fit(X, y).predict(X)).all()
    for settings, message in (({"cv": LeaveOneOut()}, "no concordance"), ({"scoring": "r2"}, "not for survival")):
        with pytest.raises(ValueError, match=message):
            GASVMSurvival(**QUICK, **settings).fit(X, y)


def test_the_commands_search_predict_and_refit(table, capsys):
    X, y = patients(100, 1)
    X.assign(died=y["event"] * 1, days=y["time"]).to_csv("new.csv", index=False)
    found = answer(capsys, "search", "trial.csv", *FLAGS, "--test", "new.csv", "--out", "m.gasvm", "--results", "out")
    model = load("m.gasvm")
    assert found["holdout"]["concordance"] == pytest.approx(model.score(X, y))
    assert pd.read_csv("out/at_risk.csv")[["events", "at_risk_0"]].sum().tolist() == [y["event"].sum(), 100]
    X.assign(status=y["event"], days=y["time"]).to_csv("renamed.csv", index=False)
    predicted = answer(capsys, "predict", "m.gasvm", "renamed.csv", "--event", "status", "--horizon", "0.5")
    assert predicted["metrics"]["uno_concordance"] == pytest.approx(found["holdout"]["uno_concordance"])
    np.testing.assert_allclose(predicted["output"]["event_free_at_0.5"], model.predict_survival(X, 0.5))
    answer(capsys, "refit", "m.gasvm", "new.csv", "--out", "n.gasvm")
    np.testing.assert_allclose(load("n.gasvm").predict(X), model.refit(X, y).predict(X), atol=0.01)
    assert answer(capsys, "inspect", "new.csv", *FLAGS[:4])["events"] == y["event"].sum()


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("days", -1.0, "the time is negative in 1 row"), ("died", "lost", "is not yes or no in 1 row")],
)
def test_a_bad_cell_is_refused_by_its_line(table, column, cell, message, capsys):
    table.loc[10, column] = cell
    table.to_csv("trial.csv", index=False)
    assert run(["search", "trial.csv", *FLAGS]) != 0
    said = " ".join(capsys.readouterr().err.split())
    assert message in said and "line 12" in said


@pytest.mark.parametrize(("target", "task"), [("died", None), ("days", "regression")])
def test_one_half_of_the_outcome_is_not_read_in_silence(table, target, task):
    with pytest.warns(SearchWarning, match="read them with target='days' and event='died'"):
        X, y = read_table("trial.csv", target, task=task)
    model = (GASVMRegressor if task else GASVMClassifier)(**QUICK)
    with pytest.warns(SearchWarning, match="look like a time and its event"):
        model.fit(X, y)
    with pytest.warns(SearchWarning, match="look like a time and its event"):
        evaluate(model, X, y, cv=2)


def test_the_manuals_case_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, (X, y) = (DOCS / "survival.md").read_text(encoding="utf-8"), patients(80)
    X.assign(event=y["event"] * 1, time=365 * y["time"]).to_csv("whas500.csv", index=False)
    for _, command, *arguments in map(shlex.split, "".join(code_blocks(page, "sh")).splitlines()):
        assert run([command, *arguments, *SCALED_DOWN.get(command, [])]) == 0, capsys.readouterr().err
    assert list(pd.read_csv("risks.csv")) == ["risk", "event_free_at_365"]
    exec("".join(code_blocks(page, "python")), names := {})
    assert np.corrcoef(names["risks"], names["one_year"])[0, 1] < -0.8

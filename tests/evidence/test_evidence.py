import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, ttest_ind

import gasvm_gpu
from bench import evidence as tables
from gasvm_gpu import GASVMClassifier, GASVMRegressor, evaluate, permutation_test, q_values
from gasvm_gpu.cli import run
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation import significance
from gasvm_gpu.evidence import repeats
from tests.evaluation.fixtures import small_grid  # noqa: F401

QUICK = {"population_size": 4, "max_generations": 1, "kernel": "rbf", "engine": "cpu", "n_jobs": 1, "random_state": 0}
FLAGS = ["--population=4", "--generations=1", "--kernel=rbf", "--engine=cpu", "--jobs=1", "--seed=0"]


def table(shift, n_rows=80, width=10, seed=1):
    y = np.arange(n_rows) % 3 == 0
    X = tables.columns(np.random.default_rng(seed), n_rows, width)
    X[["x0", "x1"]] += shift * y[:, None]
    return X, y * 1


def batches():
    """The batch shifts every column and the outcome."""
    random = np.random.default_rng(2)
    batch = random.integers(2, size=120)
    y = (random.random(120) < 0.15 + 0.7 * batch) * 1
    X = pd.DataFrame(random.normal(size=(120, 20)) + np.outer(batch, random.normal(size=20))).add_prefix("x")
    return X.assign(batch=np.array(["A", "B"])[batch]), y


def panel(X, y, kind=GASVMClassifier, **settings):
    return set(X.columns[q_values(kind(**QUICK, **settings), X, y) <= 0.1])


def test_a_signal_beats_every_shuffle_and_the_score_is_the_searchs_own():
    X, y = table(3)
    model = GASVMClassifier(**QUICK)
    test = permutation_test(model, X, y, 19)
    assert test.p_value == 1 / 20 and test.null_scores.shape == (19,) and not hasattr(model, "support_")
    assert test.score == pytest.approx(model.fit(X, y).validated_score_)


def test_what_a_covariate_explains_is_no_finding():
    X, y = batches()
    test = permutation_test(GASVMClassifier(**QUICK, covariates=["batch"]), X, y, 19)
    assert test.p_value == (1 + (test.null_scores >= test.score - 1e-12).sum()) / 20 > 0.05
    assert np.median(test.null_scores) > 0.75
    assert len(panel(X, y)) > 10 and not panel(X, y, covariates=["batch"])


def test_permutations_resume_without_a_seed_and_refuse_other_data(tmp_path, monkeypatch):
    (X, y), path, searched = table(1, 40), tmp_path / "kept", []
    model, score = GASVMClassifier(**QUICK | {"random_state": None}), significance.chosen_score
    first = permutation_test(model, X, y, 19, checkpoint=path)
    monkeypatch.setattr(significance, "chosen_score", lambda *given: searched.append(1) or score(*given))
    assert (permutation_test(model, X, y, 21, checkpoint=path).null_scores[:19] == first.null_scores).all()
    assert len(searched) == 2
    with pytest.raises(InputError, match="the data differs"):
        permutation_test(model, X, 1 - y, 19, checkpoint=path)


def test_processes_give_the_same_scores(monkeypatch):
    monkeypatch.setattr(repeats, "_SEARCHES_PER_PROCESS", 5)
    X, y = table(1, 40)
    one, two = (permutation_test(GASVMClassifier(**QUICK | {"n_jobs": n}), X, y, 19) for n in (1, 2))
    np.testing.assert_array_equal(one.null_scores, two.null_scores)


def test_too_little_for_a_claim_is_refused_with_what_it_needs():
    (X, y), model = table(1), GASVMClassifier(**QUICK)
    with pytest.raises(InputError, match=r"n_permutations is 10.* 19 or more"):
        permutation_test(model, X, y, 10)
    with pytest.raises(InputError, match=r"at least 10 groups.*Here 4 can"):
        permutation_test(model, X, y, groups=np.arange(80) % 6)
    with pytest.raises(InputError, match=r"at least 20 rows.*Here 12 can"):
        q_values(model, X[:18], y[:18])


def test_the_panel_is_about_that_of_t_tests():
    X, y, true, _ = tables.shifted(np.random.default_rng(0))
    X = X.iloc[:, :-5]
    theirs = set(X.columns[false_discovery_control(ttest_ind(X[y == 0], X[y == 1]).pvalue) <= 0.1])
    ours = panel(X, y)
    assert len(ours & true) >= 0.75 * len(theirs & true) > 5 and len(ours - true) <= 3


def test_a_pair_is_found_that_matters_only_jointly():
    X, y, true, _ = tables.pair(np.random.default_rng(0))
    assert true <= panel(X, y) and not true & tables.t_test_panel(X, y)
    assert "a" in panel(X, y, covariates=["b"])


def test_a_category_is_found_for_a_measurement():
    X, _ = table(0)
    y = 2 * X["x8"].isin(["a", "d"]) + np.random.default_rng(3).normal(size=80)
    assert "x8" in panel(X, y, GASVMRegressor)


def test_the_model_has_the_panel_and_keeps_its_q_values():
    X, y = table(2)
    model = GASVMClassifier(**QUICK, max_fdr=0.1, covariates=["x9"], probability=True).fit(X, y)
    q = q_values(model, X, y)
    assert {"x0", "x1", "x9"} <= set(model.get_feature_names_out()) == {*q.index[q <= 0.1], "x9"}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).q_values_, q)
    assert model.set_params(max_features=2).fit(X, y).support_[[0, 1]].sum() == 1


def test_a_panel_of_noise_is_not_validated_by_the_rows_that_chose_it():
    models = (GASVMClassifier(**QUICK, max_fdr=0.99, max_features=20) for _ in range(6))
    y, scores = np.arange(40) % 2, []
    for seed, model in enumerate(models):
        with warnings.catch_warnings(action="ignore"):
            model.fit(np.random.default_rng(seed).normal(size=(40, 300)), y)
        scores += [(model.validated_score_, model.search_score_)] * int(model.support_.sum() > 3)
    validated, optimistic = np.mean(scores, axis=0)
    assert validated < 0.62 and optimistic > 0.75


@pytest.mark.parametrize("kind", [GASVMClassifier, GASVMRegressor])
def test_an_empty_panel_gives_a_model_that_guesses(kind, tmp_path):
    X, y = table(0)
    with pytest.warns(UserWarning, match="no column is within max_fdr=0.1"):
        gasvm_gpu.save(kind(**QUICK, max_fdr=0.1).fit(X, y), tmp_path / "model")
    model = gasvm_gpu.load(tmp_path / "model")
    assert not model.support_.any() and model.transform(X).shape == (80, 0)
    assert model.predict(X) == pytest.approx(np.zeros(80), abs=0.34)


@pytest.mark.usefixtures("small_grid")
@pytest.mark.filterwarnings("ignore:no column is within")
def test_evaluate_gives_the_gain_over_the_covariates():
    result = evaluate(GASVMClassifier(**QUICK, covariates=["x9"]), *table(3), cv=4)
    assert result.differences["covariates"]["score"].low > 0
    assert {fold.baselines["covariates"].selected for fold in result.folds} == {("x9",)}
    gain = evaluate(GASVMClassifier(**QUICK, covariates=["batch"], max_fdr=0.01), *batches(), cv=3).differences
    assert gain["covariates"]["score"].low <= 0 <= gain["covariates"]["score"].high


def test_the_command_gives_all_three_in_json_and_on_the_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table(3)
    X.assign(y=y).to_csv("rows.csv", index=False)
    flags = "--covariates x9 --permutations 19 --q-values --json --report page.html --results out --checkpoint kept"
    assert run(["search", "rows.csv", *FLAGS, *flags.split()]) == 0
    printed = capsys.readouterr()
    result, page = json.loads(printed.out), (tmp_path / "page.html").read_text(encoding="utf-8")
    assert result["permutation_test"]["p_value"] == 0.05 and "search 20/20" in printed.err
    assert result["q_values"]["x0"] < 0.1 and result["q_values"]["x9"] is None
    gain = result["covariate_gain"]
    assert gain["low"] < gain["gain"] == result["holdout"]["score"] - gain["covariates"] < gain["high"]
    assert all(words in page for words in ("p = 0.05", "covariates alone", "q-value", "Shuffled outcomes"))
    assert len(pd.read_csv("out/permutations.csv")) == 19


def test_the_command_saves_and_uses_an_empty_panel(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table(0)
    X.assign(y=y).to_csv("rows.csv", index=False)
    flags = "--max-fdr 0.02 --probability --out model --report page.html --results out"
    assert run(["search", "rows.csv", *FLAGS, *flags.split()]) == 0
    assert "no column is within --max-fdr 0.02" in capsys.readouterr().err
    assert run(["inspect", "model"]) == run(["predict", "model", "rows.csv", "--out", "answers.csv"]) == 0
    assert len(pd.read_csv("answers.csv").iloc[:, -1].drop_duplicates()) == 1


def test_the_command_refuses_too_few_rows_before_it_searches(tmp_path, capsys):
    X, y = table(1, 18)
    X.assign(y=y).to_csv(path := tmp_path / "rows.csv", index=False)
    for flag, needed in (("--q-values", "at least 20 rows"), ("--permutations=5", "--permutations is 5")):
        assert run(["search", str(path), flag]) == 2
        printed = capsys.readouterr()
        assert needed in printed.err and not printed.out

import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu import GASVMClassifier, load, read_table
from gasvm_gpu.base_estimator import model_of
from tests.cli.conftest import TINY, loans_frame


def test_json_holds_the_promised_keys(gasvm, loans):
    result = gasvm("search", loans, *TINY, "--json").json
    assert {"engine", "C", "gamma", "selected", "search_score", "fitness", "evaluations", "seconds"} <= set(result)
    assert result["data"]["classes"] == loans_frame()["outcome"].value_counts().to_dict()
    assert result["generations"] == 2
    confusion = np.array(result["holdout"]["confusion"])
    assert confusion.sum() == 16
    assert result["holdout"]["accuracy"] == confusion.trace() / 16


def test_with_no_holdout_it_finds_what_the_estimator_finds(gasvm, loans):
    result = gasvm("search", loans, *TINY, "--ignore", "id", "--holdout", "0", "--json").json
    model = GASVMClassifier(population_size=6, max_generations=2, cv=2, engine="cpu", random_state=0)
    model.fit(*read_table(loans, ignore="id"))
    assert (result["C"], result["gamma"], result["holdout"]) == (model.C_, model.gamma_, None)
    assert result["selected"] == model.get_feature_names_out().tolist()


def test_notices_come_once_and_before_the_progress(gasvm, loans):
    result = gasvm("search", loans, *TINY)
    assert result.status == 0
    assert result.err.count("warning: column 'id' is left out") == 1
    assert result.err.index("left out") < result.err.index("generation 1/2")
    assert "accuracy" in result.out.lower()


def test_quiet_keeps_only_the_warnings(gasvm, loans):
    lines = gasvm("search", loans, *TINY, "--quiet", "--json").err.splitlines()
    assert lines
    assert all(line.startswith("warning: ") for line in lines)


def test_flags_reach_the_estimator_with_columns_numbered_as_in_the_file(gasvm, loans):
    Path("costs.csv").write_text("feature,cost\nid,9\nIncome,2\nregion,1\nnoise,1\nplan,0.5\n")
    flags = "--preset paper --patience none --C-range 2^-1,8 --mutation-rate 0.1 --resample-folds --ignore 1"
    flags += " --keep-features 2 --categorical-features 5 --feature-groups region,4 --feature-costs costs.csv"
    assert gasvm("search", loans, *TINY, *flags.split(), "--out", "m", "--json").status == 0
    expected = GASVMClassifier.paper(
        **dict(population_size=6, max_generations=2, cv=2, engine="cpu", n_jobs=1, random_state=0),  # noqa: C408
        patience=None,
        C_range=(0.5, 8.0),
        mutation_rate=0.1,
        resample_folds=True,
        keep_features=["income"],
        categorical_features=["plan"],
        feature_groups=[["region", "noise"]],
        feature_costs={"income": 2, "region": 1, "noise": 1, "plan": 0.5},
    )
    assert load("m").get_params() == expected.get_params()


@pytest.mark.parametrize(
    ("labels", "typed"), [((-1, 1), ("-1", "+1")), (("<=50K", ">50K, more"),) * 2, ((False, True), ("false", "TRUE"))]
)
def test_typed_labels_take_the_type_of_the_files(gasvm, labels, typed):
    frame = loans_frame()
    frame.assign(outcome=frame["outcome"].map(dict(zip(["bad", "good"], labels, strict=True)))).to_parquet("t")
    weights = f"--class-weight={typed[0]}=5,{typed[1]}=1.5"
    result = gasvm("search", "t", *TINY, weights, f"--pos-label={typed[0]}", "--out", "m", "--json").json
    model = load("m")
    first, second = model.classes_.tolist()
    assert (str(first), str(second)) == tuple(map(str, labels))
    assert model.class_weight == {first: 5, second: 1.5}
    assert model.pos_label == result["holdout"]["positive"] == first


def test_a_name_with_a_comma_is_one_column(gasvm):
    loans_frame().rename(columns={"noise": "weight, kg"}).to_csv("t.csv", index=False)
    data = gasvm("inspect", "t.csv", "--ignore", "weight, kg", "--ignore", "1, plan", "--json").json
    assert [column["name"] for column in data["columns"]] == ["income", "region"]


def test_a_test_file_is_measured_and_not_trained_on(gasvm, loans):
    test = loans_frame(30, seed=1).assign(income=lambda frame: frame["income"] + 100)
    test.iloc[:, ::-1].to_csv("test.csv", index=False)
    result = gasvm("search", loans, *TINY, "--test", "test.csv", "--out", "m", "--json").json
    model = load("m")
    assert result["holdout"]["accuracy"] == np.mean(model.predict(test) == test["outcome"])
    assert model_of(model).encoding.features[1].high == loans_frame()["income"].max()


def test_groups_and_order_are_not_features(gasvm):
    loans_frame().assign(client=np.arange(80) // 4, day=np.arange(80)).to_csv("t.csv", index=False)
    grouped = gasvm("search", "t.csv", *TINY, "--groups", "client", "--ignore", "day", "--json").json
    assert (grouped["data"]["target"], grouped["holdout"]["interval_unit"]) == ("outcome", "groups")
    ordered = gasvm("search", "t.csv", *TINY, "--order-by", "day", "--ignore", "client", "--json").json
    last = loans_frame()["outcome"].iloc[-16:].value_counts().sort_index().tolist()
    assert np.sum(ordered["holdout"]["confusion"], axis=1).tolist() == last


def test_report_and_results_are_written(gasvm, loans):
    assert gasvm("search", loans, *TINY, "--report", "r.html", "--results", "new/results").status == 0
    assert "<html" in Path("r.html").read_text()
    assert any(len(pd.read_csv(path)) == 16 for path in Path("new/results").glob("*.csv"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--population 1", "--population must be a whole number in the range [2, inf)"),
        ("--crossover-rate many", "--crossover-rate must be a number in the range [0.0, 1.0], not 'many'"),
        ("--engine gpu", "--engine must be one of"),
        ("--seed -1", "--seed must be a whole number"),
        ("--cv 1", "--cv must be a whole number"),
        ("--n-elites 6", "--n-elites 6 leaves no room for children in --population 6"),
        ("--C-range 5", "--C-range is '5'; give LOW,HIGH"),
        ("--C-range 5,1", "--C-range is (5.0, 1.0)"),
        ("--gamma-range -2^0.5,1", "--gamma-range is"),
        ("--scoring bogus", "--scoring 'bogus' is unknown"),
        ("--target outcom", "did you mean 'outcome'?"),
        ("--keep-features 6", "column 'outcome' is the target"),
        ("--keep-features 7", "numbered from 1 to 6"),
        ("--pos-label god", "--pos-label: no class 'god'; did you mean 'good'?"),
        ("--class-weight bad", "--class-weight is 'bad'"),
        ("--holdout 20", "--holdout 20 must be at least 0 and below 1"),
        ("--holdout 0.3 --test t.csv", "cannot go with --test"),
        ("--example iris", "either a FILE or --example"),
        ("--out missing/m", "cannot write missing/m"),
        ("--out m --checkpoint ./m", "--checkpoint m would overwrite --out m"),
        ("--out link", "--out link would overwrite the input"),
        ("--report hard", "--report hard would overwrite the input"),
        ("--results link/inside", "is a file"),
    ],
)
def test_bad_input_is_refused_before_the_search(gasvm, loans, flags, message):
    Path("link").symlink_to(loans)
    os.link(loans, "hard")
    result = gasvm("search", loans, *TINY, *flags.split())
    assert message in result.refusal
    assert "generation" not in result.err


def test_results_may_not_land_beside_an_input_that_they_could_replace(gasvm, loans):
    assert "a folder of its own" in gasvm("search", loans, *TINY, "--results", loans.parent).refusal


def test_a_full_disk_keeps_the_earlier_model_and_still_shows_the_result(gasvm, loans, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("m").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    result = gasvm("search", loans, *TINY, "--out", "m", "--json")
    assert (result.status, Path("m").read_text()) == (2, "earlier")
    assert result.err.endswith("error: cannot write m: No space left on device\n")
    assert '"selected"' in result.out


@pytest.mark.parametrize("share", [-0.1, 1])
def test_a_hold_out_that_is_no_share_is_refused(gasvm, loans, share):
    assert "must be at least 0 and below 1" in gasvm("search", loans, "--holdout", share).refusal

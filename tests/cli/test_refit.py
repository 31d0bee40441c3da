from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from gasvm_gpu import load, read_table
from gasvm_gpu.features.reading import example_dataset
from tests.cli.conftest import TINY, loans_frame


def test_it_is_the_same_winner_trained_on_the_new_rows(gasvm, model):
    new = loans_frame(60, seed=2).assign(income=lambda frame: frame["income"] * 3)
    new.loc[:9, "region"] = "east"
    new[["outcome", "region", "income"]].to_csv("new.csv", index=False)
    result = gasvm("refit", model, "new.csv", "--out", "m")
    assert (result.status, result.err) == (0, "")

    before, after = load(model), load("m")
    matrix = np.column_stack([minmax_scale(new["income"]), pd.get_dummies(new["region"])])
    expected = SVC(C=before.C_, gamma=before.gamma_).fit(matrix, new["outcome"]).decision_function(matrix)
    np.testing.assert_allclose(after.decision_function(new), expected, atol=1e-2)
    assert after.feature_names_in_.tolist() == before.feature_names_in_.tolist()
    assert gasvm("predict", "m", "new.csv", "--json").json["metrics"]["rows"] == 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": "good"}, "no row of the class 'bad'"),
        ({"outcome": "ugly"}, "'ugly' is not among the training classes"),
        ({"income": ["low", "high"] * 40}, "'income' was numeric in training"),
        ({"income": 1, "region": "north"}, "every selected column is constant"),
    ],
)
def test_rows_that_do_not_fit_the_model_are_refused(gasvm, model, change, message):
    loans_frame().assign(**change).to_csv("new.csv", index=False)
    assert message in gasvm("refit", model, "new.csv", "--out", "m").refusal


def test_a_size_or_a_cost_takes_that_point_of_the_front(gasvm, loans):
    Path("costs.csv").write_text("feature,cost\nincome,10\nregion,1\nnoise,2\nplan,4\n")
    front = gasvm("search", loans, *TINY, "--feature-costs", "costs.csv", "--out", "m", "--json").json["front"]
    cheapest = front[0]
    assert len(front) > 1 and 0 <= cheapest["score"] <= 1
    pd.read_csv(loans)[[*cheapest["features"], "outcome"]].to_csv("few.csv", index=False)
    chosen = gasvm("refit", "m", "few.csv", "--cost", cheapest["cost"], "--out", "cheap", "--json").json
    assert (chosen["selected"], chosen["C"], chosen["gamma"]) == (
        cheapest["features"],
        cheapest["C"],
        cheapest["gamma"],
    )

    size = front[-1]["n_features"]
    assert gasvm("refit", "cheap", loans, "--size", size, "--out", "dear").status == 0
    X, y = read_table(loans)
    twin = load("m").refit(X, y, size=size)
    np.testing.assert_array_equal(load("dear").decision_function(X), twin.decision_function(X))
    assert "no subset of size 9" in gasvm("refit", "m", loans, "--size", 9, "--out", "none").refusal


def test_groups_reach_the_calibration(gasvm):
    frame = loans_frame().assign(id=[f"L-{row // 4}" for row in range(80)])
    frame.to_csv("grouped.csv", index=False)
    flags, only_income = ["grouped.csv", "--groups", "id", "--out"], ["--keep-features", "income", "--max-features", 1]
    assert gasvm("search", *flags, "m", *TINY, "--probability", *only_income).status == 0
    assert gasvm("refit", "m", *flags, "again").status == gasvm("refit", "m", flags[0], "--out", "mixed").status == 0
    searched, again, mixed = (load(path).predict_proba(frame) for path in ("m", "again", "mixed"))
    assert np.array_equal(again, searched) and not np.array_equal(mixed, searched)
    assert "kept groups whole, by column 'id', and these do not" in gasvm("refit", "m", flags[0], "--out", "x").err


def test_a_search_in_time_order_is_calibrated_in_time_order_again(gasvm):
    frame = loans_frame().assign(day=pd.date_range("2024-01-01", periods=80)[::-1])
    frame.to_csv("dated.csv", index=False)
    flags = ["--target", "outcome", "--order-by", "7", "--probability", "--min-sensitivity", "0.8"]
    assert gasvm("search", "dated.csv", *flags, "--out", "m", *TINY).status == 0
    assert gasvm("refit", "m", "dated.csv", "--out", "again").status == 0
    assert np.array_equal(load("again").predict_proba(frame), load("m").predict_proba(frame))
    assert load("again").threshold_ == load("m").threshold_
    loans_frame().to_csv("undated.csv", index=False)
    assert "--order-by" in gasvm("refit", "m", "undated.csv", "--out", "none").refusal


def test_a_threshold_on_the_probability_replaces_the_earlier_rule_and_is_saved(gasvm, loans):
    flags = ["--keep-features", "income", "--max-features", 1, "--pos-label", "bad"]
    assert gasvm("search", loans, *TINY, *flags, "--min-sensitivity", 0.9, "--out", "m").status == 0
    assert "--threshold" in gasvm("refit", "m", loans, "--threshold", 20, "--out", "wary").refusal
    assert gasvm("refit", "m", loans, "--threshold", 0.2, "--out", "wary").status == 0
    result = gasvm("predict", "wary", loans, "--json").json
    output = pd.DataFrame(result["output"])
    assert ((output["prediction"] == "bad") == (output["probability_bad"] >= 0.2)).all()
    assert output["probability_bad"].between(0.2, 0.5).any() and result["metrics"]["min_probability"] == 0.2


@pytest.mark.parametrize(("example", "spelling"), [("iris", str.upper), ("digits", int)])
def test_an_examples_labels_are_matched_as_loosely_as_a_files(gasvm, example, spelling):
    dataset = example_dataset(example)
    table = dataset.X.iloc[:150, 2:4].assign(label=dataset.y.map(spelling))
    table.to_csv("own.csv", index=False)
    classes = sorted(set(table["label"]))
    assert gasvm("search", "own.csv", *TINY, "--task", "classification", "--independent-rows", "--out", "m").status == 0
    assert gasvm("refit", "m", "--example", example, "--out", "again", "--json").json["classes"] == classes

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from gasvm_gpu import GASVMClassifier, load, save
from gasvm_gpu.files import blocks
from tests.cli.conftest import TINY, loans_frame


@pytest.fixture
def new():
    return loans_frame(50, seed=1)


def table(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), dtype=str, keep_default_na=False)


def test_only_the_selected_columns_are_needed_in_any_order(gasvm, model, new):
    new[["region", "income"]].to_csv("new.csv", index=False, sep=";", decimal=",")
    result = gasvm("predict", model, "new.csv")
    assert result.out.splitlines() == ["prediction", *load(model).predict(new)]
    assert "accuracy" not in result.err.lower()


def test_ids_decisions_and_metrics_hold_across_runs_of_rows(gasvm, model, new, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 60)
    new.assign(id=[f"{row:03}" for row in range(50)]).to_csv("new.csv", index=False)
    result = gasvm("predict", model, "new.csv", "--id", "id", "--decision", "--out", "out.csv", "--json").json
    written, fitted = pd.read_csv("out.csv", dtype={"id": str}), load(model)
    assert written["id"].tolist() == [f"{row:03}" for row in range(50)]
    np.testing.assert_allclose(written["decision"], fitted.decision_function(new), atol=1e-9)
    assert result["counts"] == written["prediction"].value_counts().to_dict()
    assert result["metrics"]["confusion"] == confusion_matrix(new["outcome"], fitted.predict(new)).tolist()
    assert result["metrics"]["auc"] == pytest.approx(roc_auc_score(new["outcome"], written["decision"]))


def test_metrics_stay_off_standard_output(gasvm, model, new):
    new.to_csv("new.csv", index=False)
    result = gasvm("predict", model, "new.csv")
    assert len(result.out.splitlines()) == 51
    assert "accuracy" in result.err.lower()


def test_gaps_unseen_categories_and_unknown_labels_still_get_a_line(gasvm, model, new):
    new.loc[0, "income"], new.loc[1, "region"], new.loc[2, "outcome"], new.loc[3, "outcome"] = None, "east", "", "ugly"
    new.rename(columns={"outcome": "truth"}).to_csv("new.csv", index=False)
    result = gasvm("predict", model, "new.csv", "--target", "truth", "--pos-label", "bad", "--json")
    assert result.json["output"] == {"prediction": load(model).predict(new).tolist()}
    assert (result.json["metrics"]["rows"], result.json["metrics"]["positive"]) == (48, "bad")
    assert "'east' at line 3" in result.err
    assert "'ugly' at line 5" in result.err


def test_a_file_without_a_header_is_laid_out_as_in_training(gasvm, model, new):
    new.drop(columns="outcome").to_csv("new.csv", index=False, header=False)
    assert table(gasvm("predict", model, "new.csv"))["prediction"].tolist() == load(model).predict(new).tolist()


def test_many_classes_get_a_decision_column_each(gasvm):
    assert gasvm("search", "--example", "iris", *TINY, "--out", "m", "--json").status == 0
    output = table(gasvm("predict", "m", "--example", "iris", "--decision")).set_index("prediction").astype(float)
    assert output.idxmax(axis=1).tolist() == [f"decision_{label}" for label in output.index]
    assert set(output.index) == {"setosa", "versicolor", "virginica"}


@pytest.mark.parametrize(("labels", "written"), [(["=1+1", "@x"], {"'=1+1", "'@x"}), ([-1, 1], {"-1", "1"})])
def test_labels_and_ids_cannot_run_as_formulas(gasvm, new, labels, written):
    y = np.where(new["income"] > 50, *labels)
    save(
        GASVMClassifier(population_size=4, max_generations=1, engine="cpu", random_state=0).fit(new[["income"]], y),
        "m",
    )
    new.assign(prediction="=cmd()").to_csv("new.csv", index=False)
    output = table(gasvm("predict", "m", "new.csv", "--id", "prediction"))
    assert set(output["prediction"]) == written
    assert set(output["prediction_id"]) == {"'=cmd()"}


def test_a_missing_column_is_named(gasvm, model, new):
    new.rename(columns={"income": "incme"}).to_csv("new.csv", index=False)
    refusal = gasvm("predict", model, "new.csv").refusal
    assert "new.csv is missing the column 'income'" in refusal
    assert "'incme'" in refusal


def test_a_late_bad_row_leaves_the_earlier_output_whole(gasvm, model, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 600)
    Path("new.csv").write_text(loans_frame(600).to_csv(index=False) + "1,2,3,4,5,6,7,8\n")
    Path("out.csv").write_text("earlier")
    assert "line 602" in gasvm("predict", model, "new.csv", "--out", "out.csv").refusal
    assert Path("out.csv").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 2


def test_no_output_replaces_the_table_or_the_model(gasvm, model, loans):
    for taken in (model, loans):
        assert "would overwrite the input" in gasvm("predict", model, loans, "--out", taken).refusal


def test_swapped_arguments_are_refused(gasvm, model, loans):
    assert "not a gasvm model" in gasvm("predict", loans, model).refusal


def test_a_calibrated_model_gives_probabilities_and_takes_a_threshold(gasvm, loans):
    assert gasvm("search", loans, *TINY, "--probability", "--keep-features", "income", "--out", "m").status == 0
    expected = load("m").predict_proba(pd.read_csv(loans))
    plain = gasvm("predict", "m", loans, "--json").json["output"]
    np.testing.assert_array_equal(np.column_stack([plain["probability_bad"], plain["probability_good"]]), expected)
    low = np.quantile(expected[:, 0], 0.1)
    wary = gasvm("predict", "m", loans, "--threshold", low, "--pos-label", "bad", "--json").json
    flagged = np.where(expected[:, 0] >= low, "bad", "good").tolist()
    assert wary["output"]["prediction"] == flagged != plain["prediction"]
    assert wary["metrics"]["tp"] + wary["metrics"]["fp"] == flagged.count("bad")
    assert "from 0 to 1" in gasvm("predict", "m", loans, "--threshold", 20).refusal


def test_a_threshold_needs_probabilities_and_two_classes(gasvm, model, loans):
    assert "search with --probability" in gasvm("predict", model, loans, "--threshold", 0.5).refusal
    assert gasvm("search", "--example", "iris", *TINY, "--probability", "--out", "m").status == 0
    assert "for two classes" in gasvm("predict", "m", "--example", "iris", "--threshold", 0.5).refusal


def test_control_characters_reach_a_file_but_not_standard_output(gasvm, model):
    loans_frame(3).assign(id="a\x1b[2J\x9bb").to_csv("new.csv", index=False)
    assert gasvm("predict", model, "new.csv", "--id", "id").out.count("a\\x1b[2J\\x9bb,") == 3
    assert gasvm("predict", model, "new.csv", "--id", "id", "--out", "out.csv").status == 0
    assert pd.read_csv("out.csv")["id"].tolist() == ["a\x1b[2J\x9bb"] * 3


def test_groups_count_once_towards_the_intervals(gasvm, model):
    visits = loans_frame(20, seed=3)
    visits.to_csv("once.csv", index=False)
    pd.concat([visits] * 4).to_csv("visits.csv", index=False)
    once = gasvm("predict", model, "once.csv", "--json").json["metrics"]
    grouped = gasvm("predict", model, "visits.csv", "--groups", "id", "--id", "plan", "--json").json["metrics"]
    assert (grouped["rows"], grouped["interval_count"], grouped["interval_unit"]) == (80, 20, "groups")
    for key in ("accuracy", "sensitivity", "specificity", "auc"):
        assert grouped[f"{key}_interval"] == pytest.approx(once[f"{key}_interval"])


def test_a_threshold_leads_the_report_and_labels_against_their_probabilities_are_explained(gasvm, loans):
    flags = ["--keep-features", "income", "--max-features", "1", "--probability", "--min-sensitivity", "0.98"]
    assert "% sensitivity and " in gasvm("search", loans, *TINY, *flags, "--out", "m").out.splitlines()[1]
    result = gasvm("predict", "m", loans, "--out", "out.csv")
    rows = pd.read_csv("out.csv")
    n_rows = ((rows["prediction"] == "good") & (rows["probability_good"] < 0.5)).sum()
    assert n_rows > 1 and f"warning: in {n_rows} rows the prediction is not the likeliest class" in result.err
    assert "likeliest" not in gasvm("predict", "m", loans, "--threshold", "0.5").err


def test_reasons_name_the_leading_columns_and_their_values_and_add_up(gasvm, model, new, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 60)
    new.loc[0, ["income", "region"]] = None
    new.rename(columns={"id": "baseline"}).to_csv("new.csv", index=False)
    output = pd.DataFrame(gasvm("predict", model, "new.csv", "--reasons", 1, "--decision", "--json").json["output"])
    shares = load(model).explain(new).drop(columns="baseline")
    assert output["reason_1"].tolist() == shares.abs().idxmax(axis=1).tolist()
    assert set(output["reason_1"]) == {"income", "region"}
    assert output["value_1"].tolist() == ["", *(new.at[row, name] for row, name in output["reason_1"][1:].items())]
    np.testing.assert_allclose(output[["share_1", "other_shares", "baseline"]].sum(axis=1), output["decision"])
    every = table(gasvm("predict", model, "new.csv", "--reasons", 9, "--id", "baseline"))
    assert " ".join(every).startswith("baseline_id prediction reason_1 value_1 share_1 reason_2 value_2 share_2 other")
    assert "--reasons" in gasvm("predict", model, "new.csv", "--reasons", 0).err

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gasvm_gpu import load
from gasvm_gpu.cli import run
from tests.cli.conftest import TINY, loans_frame
from tests.evaluation.fixtures import small_grid  # noqa: F401

KEPT = [*TINY, "--keep-features", "size,area", "--max-features", "2"]


def houses(n_rows=70, seed=0):
    random = np.random.default_rng(seed)
    size, area = random.uniform(40, 140, n_rows).round(1), random.choice(["centre", "edge", "farm"], n_rows)
    price = 3000 * size + 80_000 * (area == "centre") + random.normal(0, 9000, n_rows)
    columns = {"size": size, "area": area, "noise": random.random(n_rows), "w": random.integers(0, 4, n_rows)}
    return pd.DataFrame(columns | {"price": price.round(2)})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The training rows, new ones with dressed prices, and a linear, weighted model."""
    folder, new = tmp_path_factory.mktemp("houses"), houses(40, 1)
    rows, later, model = (str(folder / name) for name in ("houses.csv", "new.csv", "houses.gasvm"))
    houses().to_csv(rows, index=False)
    new.assign(price=new["price"].map("${:,.2f}".format)).to_csv(later, index=False)
    assert run(["search", rows, *KEPT, "--kernel", "linear", "--weights", "w", "--out", model, "--json"]) == 0
    return rows, later, model


def test_a_search_finds_the_task_and_measures_in_the_targets_units(gasvm, files):
    views = ["--report", "page.html", "--results", "out", "--out", "model", "--weights", "w", "--kernel", "linear"]
    done, new = gasvm("search", files[0], *KEPT, "--test", files[1], "--json", *views), houses(40, 1)
    result, predicted = done.json, load("model").predict(new)
    assert (result["task"], result["data"]["task"], result["kernel"]) == ("regression", "regression", "linear")
    assert "is the target of a regression" in done.err
    rules = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
    for name, rule in rules.items():
        low, high = result["holdout"][f"{name}_interval"]
        assert low < result["holdout"][name] < high
        assert result["holdout"][name] == pytest.approx(rule(new["price"], predicted, sample_weight=new["w"]))
    assert result["holdout"]["baseline"]["mean"] == pytest.approx(np.average(new["price"], weights=new["w"]))
    weights = {each["column"]: each["weight"] for each in result["weights"]}
    assert weights["size"] == pytest.approx(3000 * np.ptp(houses()["size"]), rel=0.1)
    assert weights["area = centre"] - weights["area = farm"] == pytest.approx(80_000, rel=0.15)
    page = Path("page.html").read_text("utf-8")
    assert all(title in page for title in ("Predicted against observed", "Residuals", "area = centre"))
    np.testing.assert_allclose(pd.read_csv("out/predictions.csv")["prediction"], predicted)


def test_the_terminal_speaks_of_a_regression_in_time_order(gasvm, files):
    done = gasvm("search", files[0], *TINY, "--order-by", "noise", "--ignore", "w", "--kernel", "poly,rbf")
    assert all(words in done.out for words in ("R² on held-out rows", "RMSE", "epsilon", "for guessing"))
    assert "class" not in done.out


def test_predict_gives_intervals_and_metrics(gasvm, files):
    _, later, model = files
    done, new = gasvm("predict", model, later, "--interval", "0.8", "--weights", "w"), houses(40, 1)
    table = pd.read_csv(io.StringIO(done.out))
    np.testing.assert_allclose(table[["low", "high"]], load(model).predict_interval(new, 0.8))
    inside = np.average(new["price"].between(table["low"], table["high"]), weights=new["w"])
    assert f"hold the target of {inside:.1%}" in " ".join(done.err.split())
    new.assign(price=["sold", "", *new["price"][2:]]).to_csv("gaps.csv", index=False)
    result = gasvm("predict", model, "gaps.csv", "--json").json
    assert (result["rows"], result["unknown_labels"], result["metrics"]["rows"]) == (40, 1, 38)


def test_refit_takes_the_searchs_weights_and_inspect_shows_either_file(gasvm, files):
    _, later, model = files
    assert gasvm("refit", model, later, "--out", "again", "--json").json["task"] == "regression"
    new = houses(40, 1)
    expected = load(model).refit(new, new["price"], sample_weight=new["w"]).predict_interval(new)
    np.testing.assert_allclose(load("again").predict_interval(new), expected)
    assert all(words in gasvm("inspect", "again").out for words in ("epsilon", "90% interval", "area = edge"))
    assert "a measurement from" in gasvm("inspect", later, "--weights", "w").out


def test_evaluate_compares_with_svr_and_goes_on_from_its_checkpoint(gasvm, files):
    command = ["evaluate", files[0], *KEPT, "--folds", "2", "--weights", "w", "--baselines", "linear"]
    command += ["--scoring", "neg_mean_absolute_error", "--checkpoint", "kept"]
    result = gasvm(*command, "--json").json
    assert min(method["r2"]["mean"] for method in (result["ga"], result["grid"], result["baselines"]["linear"])) > 0.8
    grid = result["folds"][0]["grid"]
    assert (grid["n_features"], grid["score"]) == (3, -grid["mae"])
    assert 0.2 < grid["search_score"] / grid["score"] < 5
    again = gasvm(*command, "--report", "page.html", "--results", "out")
    assert "from the checkpoint" in again.err and "RMSE" in again.out
    assert pd.read_csv("out/folds.csv")["grid_rmse"][0] == pytest.approx(grid["rmse"])
    assert "support vector regression" in Path("out/methods.txt").read_text("utf-8")


def test_weights_reach_the_figures_of_classes_from_a_column_or_from_arff(gasvm):
    frame = loans_frame()[["noise", "plan", "income", "outcome"]].assign(income=lambda rows: rows["income"] // 40)
    frame.to_csv("loans.csv", index=False)
    head = "@relation r\n@attribute noise real\n@attribute income real\n@attribute outcome {bad,good}\n@data\n"
    lines = (f"{row.noise},{row.income},{row.outcome},{{{row.plan}}}\n" for row in frame.itertuples())
    Path("loans.arff").write_text(head + "".join(lines))
    figures = gasvm("search", "loans.csv", *TINY, "--weights", "plan", "--json", "--results", "out").json["holdout"]
    assert gasvm("search", "loans.arff", *TINY, "--json").json["holdout"] == figures
    held = pd.read_csv("out/predictions.csv")
    truth, guess, weights = held["true_class"] == "good", held["prediction"] == "good", frame["plan"][held["row"] - 2]
    rules = {"accuracy": metrics.accuracy_score, "sensitivity": metrics.recall_score, "f1": metrics.f1_score}
    for name, rule in rules.items():
        assert figures[name] == pytest.approx(rule(truth, guess, sample_weight=weights))
    assert figures["accuracy"] != pytest.approx(np.mean(truth == guess))
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(truth, held["decision"], sample_weight=weights))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--probability"], "--probability is for classification"),
        (["--pos-label", "1"], "--pos-label is for classification"),
        (["--class-weight", "balanced"], "--class-weight is for classification"),
        (["--scoring", "f1"], "--scoring 'f1' is for classes"),
        (["--task", "regression", "--target", "area"], "holds text in 70 rows"),
        (["--task", "classification"], "a classifier needs classes"),
        (["--target", "area", "--epsilon-range", "1,2"], "--epsilon-range is for regression"),
        (["--weights", "area"], "--weights column 'area' has no number"),
        (["--weights", "price", "--target", "price"], "is the target"),
        (["--kernel", "rbf,sigmoid"], "--kernel must be auto, rbf, laplace, poly or linear"),
    ],
)
def test_a_search_refuses_by_name(gasvm, files, flags, message):
    assert message in gasvm("search", files[0], *TINY, *flags).refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--interval", "90"], "--interval 90.0 is no share"),
        (["--interval", "0.999"], "can vouch for"),
        (["--pos-label", "1"], "--pos-label does not apply"),
        (["--threshold", "0"], "--threshold does not apply"),
        (["--task", "classification"], "does not fit this model"),
    ],
)
def test_predict_refuses_by_name(gasvm, files, flags, message):
    assert message in gasvm("predict", files[2], files[1], *flags).refusal


def test_a_classifier_has_no_intervals(gasvm, model, loans):
    assert "--interval does not apply" in gasvm("predict", model, loans, "--interval", "0.9").refusal

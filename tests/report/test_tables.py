import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gasvm_gpu import evaluate
from gasvm_gpu.report.files import write_results
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.report.conftest import LABELS
from tests.tables import planted, quick

DOCUMENTED = set(re.findall(r"`(\w+)\.csv`", (Path(__file__).parents[2] / "docs/reports.md").read_text("utf-8")))


def written(result, folder):
    write_results(result, folder)
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    assert {path.stem for path in folder.glob("*.svg")} == {path.stem for path in folder.glob("*.png")} >= {"roc"}
    assert "Huang" in (folder / "methods.txt").read_text("utf-8")
    assert set(tables) <= DOCUMENTED
    return tables


def test_a_searchs_figures_follow_from_its_predictions_and_no_name_runs_as_a_formula(searched, tmp_path):
    tables = written(searched.result, tmp_path)
    rows, shown = tables["predictions"], tables["metrics"].set_index("measure")["value"]
    truth, positive = rows["true_class"], rows["true_class"] == LABELS[1]
    assert truth.tolist() == searched.y[rows["row"]].tolist()
    assert shown["accuracy"] == pytest.approx(metrics.accuracy_score(truth, rows["prediction"]))
    assert shown["f1"] == pytest.approx(metrics.f1_score(truth, rows["prediction"], pos_label=LABELS[1]))
    assert shown["auc"] == pytest.approx(metrics.roc_auc_score(positive, rows["decision"]))
    assert shown["auc"] == pytest.approx(metrics.auc(*tables["roc"].iloc[:, 1:3].to_numpy().T))
    cut = tables["roc"].iloc[3]
    assert cut["true_positive_rate"] == pytest.approx((rows["decision"][positive] >= cut["threshold"]).mean())
    assert tables["confusion"]["rows"].tolist() == metrics.confusion_matrix(truth, rows["prediction"]).ravel().tolist()
    chances = np.average(tables["calibration"]["predicted"], weights=tables["calibration"]["rows"])
    assert chances == pytest.approx(rows[f"probability_{LABELS[1]}"].mean())
    acted = rows[f"probability_{LABELS[1]}"] >= 0.4
    benefit = tables["decision_curve"].set_index("threshold")["net_benefit"][0.4]
    assert benefit == pytest.approx((acted & positive).mean() - (acted & ~positive).mean() * 0.4 / 0.6)
    names = tables["features"]["feature"].tolist()
    assert "'=1+1" in names and "=1+1" not in names


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_an_evaluation_has_each_row_once_a_repeat_with_its_fold_and_both_answers(tmp_path):
    X, y = planted(n_classes=3)
    tables = written(evaluate(quick(population_size=2, max_generations=1), X, y, cv=2, repeats=2), tmp_path)
    rows, folds = tables["predictions"], tables["folds"].set_index(["repeat", "fold"])
    assert [sorted(part["row"]) for _, part in rows.groupby("repeat")] == [list(range(48))] * 2
    for method, prefix in (("ga", ""), ("grid", "grid_")):
        answers = rows[f"{prefix}prediction"]
        assert answers.tolist() == rows.filter(regex=f"^{prefix}decision_").to_numpy().argmax(axis=1).tolist()
        hits = (answers == y[rows["row"]]).groupby([rows["repeat"], rows["fold"]]).mean()
        np.testing.assert_allclose(hits, folds[f"{method}_accuracy"])

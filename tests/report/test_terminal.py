import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from gasvm_gpu import evaluate
from gasvm_gpu.evaluation.results import FrontPoint
from gasvm_gpu.report.content import Column, RecordTable
from gasvm_gpu.report.terminal import print_blocks, print_metrics, print_result
from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.class_scoring import ClassScoring
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.report.conftest import NAMES
from tests.tables import named, planted, quick, with_holdout


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(result):
        print_result(result)
        return capsys.readouterr().out

    return show


def test_names_stay_text_and_lines_fit(shown, searched):
    text = shown(searched.result)
    assert all(name in text for name in NAMES[:4]) and "幅\\x1b[2J" in text and "\x1b" not in text
    assert max(map(cell_len, text.splitlines())) <= 80


def test_the_answer_gives_the_chosen_score_and_the_cost(shown, searched):
    result, words = searched.result, " ".join(shown(searched.result).split())
    metrics = result.holdout.metrics
    assert f"{metrics.score:.1%} balanced accuracy on held-out rows, against 50.0% for guessing" in words
    assert "The 95% interval is {:.1%} to {:.1%}.".format(*metrics.intervals["score"]) in words
    cost = sum(result.model.settings.feature_costs[name] for name in result.selected)
    assert f"They cost {cost:g}, against 10.5 for all." in words


def test_an_evaluation_gives_the_mean_cost_and_both_methods_scores(shown):
    X, y = planted(n_columns=3)
    costs = {"a": 1, "b": 10, "c": 100}
    result = evaluate(quick(scoring="f1", feature_costs=costs), named(X), y, cv=2)
    words = " ".join(shown(result).split())
    cost = np.mean([sum(map(costs.get, fold.ga.selected)) for fold in result.folds])
    assert f"They cost {cost:g} on average, against 111 for all." in words
    assert f"{result.ga.score.mean:.3f} F1 on held-out" in words and f"Grid 3 {result.grid.score.mean:.3f}" in words


def test_with_no_held_out_rows_the_only_scores_are_marked_optimistic(shown, searched):
    result = searched.result
    text = shown(replace(result, holdout=None, importance=(), front=FrontPoint.all_of(result.model)))
    assert "not measured" in text and "optimistic" in text and "Held" not in text
    assert "optimistic" not in shown(result)


def test_many_classes_fit_the_terminal(shown, twelve_classes):
    text = shown(twelve_classes)
    assert "Commonest errors" in text and max(map(cell_len, text.splitlines())) <= 80


def test_always_answering_negative_shows_high_accuracy_no_precision_and_the_warning():
    classes, truth = np.array(["no", "yes"]), np.repeat([0, 1], [95, 5])
    answers = Predictions(truth, np.zeros(100, int), classes=classes, decision=np.full(100, -1.0))
    print_metrics(answers, ClassScoring("accuracy", classes, 1).measure(answers), stream := io.StringIO())
    words = " ".join(stream.getvalue().split())
    for part in ("95.0% accuracy", "Precision 0.0%", "does not beat always guessing", "TP 0 FN 5", "FP 0 TN 95"):
        assert part in words


def test_a_name_that_the_terminal_cannot_encode_is_escaped_and_a_long_table_is_cut():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_blocks([RecordTable([{"name": "幅"}] * 5, [Column.text("Name", "name")], limit=2)], stream)
    stream.seek(0)
    assert stream.read().split("\n")[1:4] == ["\\u5e45", "\\u5e45", "... and 3 more, which --json lists"]


def test_a_score_that_is_the_auc_is_not_given_twice(shown):
    words = " ".join(shown(evaluate(quick(scoring="roc_auc"), *planted(), cv=2)).split())
    assert "AUC on held-out rows" in words and " AUC 0." not in words


def test_neighbours_in_a_spectrum_are_shown_as_a_range(shown):
    X, y = planted(n_columns=12)
    table = pd.DataFrame(X, columns=[f"nm{400 + 10 * place}" for place in range(12)])
    result = with_holdout(quick(bands=4, keep_features=["nm430"], max_features=3), table, y)
    for text in (shown(result), shown(result.model)):
        assert "nm430 to nm450" in text and "nm440" not in text

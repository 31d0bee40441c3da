"""Figures as files and on the user's axes, the notebook's view, and the paragraph on the methods."""

import re
from dataclasses import replace
from unittest.mock import patch
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import config_context
from sklearn.metrics import auc
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gasvm_gpu import GASVMClassifier, GASVMRegressor, evaluate, plots
from gasvm_gpu.errors import InputError
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation import baselines
from gasvm_gpu.report import figures
from gasvm_gpu.report.methods import REFERENCES, methods_text
from gasvm_gpu.report.reports import report_of
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.report.conftest import NAMES
from tests.tables import named, planted, quick, with_holdout

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
X, Y = planted(n_columns=5)


@pytest.fixture(scope="module")
def evaluation():
    model = make_pipeline(StandardScaler(), quick(keep_features=NAMES, probability=True, min_specificity=0.8, cv=3))
    table, groups = named(X).set_axis(NAMES, axis=1), np.arange(48) // 2
    with patch.multiple(baselines, GRID_C=np.ones(1), GRID_GAMMA=np.ones(1)):
        return evaluate(model, table, Y, 2, groups=groups, baselines={"_$a^$": "linear"})


def test_plots_draw_the_results_own_figures_on_the_given_axes(evaluation):
    roc, folds, features, calibration = Figure().subplots(4)
    assert plots.plot_roc(evaluation, roc) is roc
    assert auc(*roc.lines[-2].get_data()) == pytest.approx(evaluation.ga.pooled.auc)
    assert f"_$a^$, AUC {evaluation.baselines['_$a^$'].pooled.auc:.3f}" in [
        text.get_text() for text in roc.legend_.texts
    ]
    assert plots.plot_folds(evaluation, folds).lines[-1].get_ydata().tolist() == evaluation.figures("ga", "score")
    assert [bar.get_width() for bar in plots.plot_features(evaluation, features).patches] == [1] * 5
    assert plots.plot_calibration(evaluation, calibration).get_title() == "Calibration"


def test_a_regression_has_its_own_plots_and_methods():
    model = GASVMRegressor(strategy="genetic", population_size=2, max_generations=1, cv=2, engine="sklearn")
    result, (fit, misses) = evaluate(model, X, X[:, 0], 2, baselines=["linear"]), Figure().subplots(2)
    observed, predicted = plots.plot_predicted(result, fit).lines[-1].get_data()
    assert sorted(observed) == sorted(X[:, 0])
    np.testing.assert_allclose(plots.plot_residuals(result, misses).lines[1].get_ydata(), observed - predicted)
    text = cited(methods_text(result))
    assert "ridge regression" in text and not re.search("class|stratified|Wilson|AUC", text)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_file_keeps_names_as_text_and_carries_a_caveat(evaluation):
    files = figures.files(report_of(evaluation).plots["features"], "optimistic")
    assert {*NAMES[:4], "幅\\x1b[2J", "optimistic"} <= set(ElementTree.fromstring(files["svg"]).itertext())
    assert files["png"].startswith(b"\x89PNG")


def test_a_model_has_its_course_and_front_and_says_what_needs_held_out_rows(searched):
    model, axes = estimator_of(searched.result.model), Figure().subplots(2)
    assert (
        plots.plot_convergence(model, axes[0]).lines[-1].get_ydata().tolist() == model.history_["best_fitness"].tolist()
    )
    assert plots.plot_front(model, axes[1]).lines[-1].get_xdata().tolist() == model.front_["cost"].tolist()
    with pytest.raises(InputError, match="give the result of evaluate"):
        plots.plot_roc(model)
    with pytest.raises(InputError, match="this is a dict"):
        plots.plot_roc({})


def test_a_notebook_gets_the_report_with_styles_of_its_own_and_names_as_text(searched, evaluation):
    model = estimator_of(searched.result.model)
    for result, html in ((model, model._repr_mimebundle_()["text/html"]), (evaluation, evaluation._repr_html_())):
        assert report_of(result).headline in html and "&lt;script&gt;" in html and "<script" not in html
        assert re.search(r"<style>\s*\.gasvm-report \{", html) and not re.search(r":root|\bbody", html)
    assert "sk-" in quick()._repr_html_()
    with config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


def cited(text):
    paragraph, _, references = text.partition("\n\nReferences\n\n")
    mentions = set(re.findall(r"[A-Z]\w+(?: and \w+| et al\.)?, \d{4}", paragraph))
    assert sorted(REFERENCES[words] for words in mentions) == references.splitlines()
    return paragraph


def test_the_methods_of_an_evaluation_say_what_it_did(evaluation):
    text = cited(methods_text(evaluation))
    done = "48 rows|2 stratified folds|3 folds that kept groups|StandardScaler()|logistic|Nadeau|Platt|Obuchowski"
    assert all(part in text for part in [*done.split("|"), "specificity of at least 80%", "population_size = 6"])
    assert not re.search("forest|optimistic|weighted|populations", text)
    paper = cited(methods_text(evaluate(quick(), X, Y, 2, "paper")))
    assert "optimistic" in paper and "accuracy on the test rows" in paper and "nested" not in paper


def test_the_methods_of_a_search_say_what_it_did():
    ordered = with_holdout(quick(class_weight="balanced"), X, Y, order=np.arange(48))
    text = cited(methods_text(ordered))
    assert re.search("given 38 rows.*last 10 rows.*3 generations.*forward-chaining.*inversely.*again on all rows", text)
    assert f"C = {ordered.found.C:.5g}" in text and not re.search("Platt|threshold|Nadeau|Obuchowski|sample of", text)
    whole = cited(methods_text(with_holdout(quick(sample_size=50), *planted(120, n_classes=3), holdout=0)))
    assert re.search("sample of the rows.*3 classes.*not measured", whole) and not re.search(
        "Wilson|trained again", whole
    )


def test_the_plain_algorithms_methods_claim_no_validated_choice():
    model = GASVMClassifier(population_size=4, max_generations=1, engine="sklearn", random_state=0)
    on_test_rows = evaluate(model, X, Y, 2, "paper")
    for result in (on_test_rows, with_holdout(model.set_params(strategy="genetic"), X, Y)):
        assert not re.search("Laplace|Separate populations", methods_text(result))


def test_the_defaults_rivals_are_in_the_methods_and_column_weights_in_the_report():
    model = GASVMClassifier(population_size=4, max_generations=1, engine="sklearn", random_state=0)
    result = with_holdout(model, X, Y)
    assert re.search("RBF kernel.*Brier score.*Radhakrishnan.*Laplace and linear", cited(methods_text(result)))
    given = with_holdout(model.set_params(scoring="accuracy", kernel="rbf", column_weights=None), X, Y)
    assert not re.search("Brier|Radhakrishnan|Laplace", methods_text(given))
    assert "scoring" in given.provenance.changed and "scoring" not in result.provenance.changed
    weighted = replace(given.model, found=replace(given.found, column_weights=np.arange(5.0)))
    (table,) = (block for block in report_of(weighted).blocks if getattr(block, "csv", "") == "features")
    assert {row["feature"]: row["column_weight"] for row in table.records} == {x: int(x[1:]) for x in given.selected}

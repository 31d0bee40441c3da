import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from gasvm_gpu import evaluate
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.evaluation.baselines import USUAL, _logistic
from gasvm_gpu.evaluation.fold_results import Difference, difference
from gasvm_gpu.report.files import write_results
from gasvm_gpu.report.terminal import print_result
from tests.evaluation.fixtures import searches, small_grid, timeless  # noqa: F401
from tests.tables import measured, named, planted, quick

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
TINY, FOLDS = quick(population_size=2, max_generations=1), StratifiedKFold(3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_estimator_scores_as_in_scikit_learn_on_the_same_folds(n_classes):
    (X, y), rivals = planted(60, n_classes=n_classes, shift=1), {"knn": KNeighborsClassifier(3), "svc": SVC()}
    result = json.loads(json.dumps(evaluate(TINY, X, y, FOLDS, baselines=rivals).to_dict(), allow_nan=False))
    for name, rival in rivals.items():
        expected = cross_val_score(rival, X, y, cv=FOLDS)
        assert result["baselines"][name]["accuracy"]["mean"] == pytest.approx(expected.mean())
        gaps = [fold["ga"]["accuracy"] for fold in result["folds"]] - expected
        t = stats.ttest_1samp(gaps, 0).statistic / np.sqrt(1 + 3 * 20 / 40)
        assert result["differences"][name]["accuracy"]["p"] == pytest.approx(2 * stats.t.sf(abs(t), 2))
        assert not hasattr(rival, "classes_")
    areas = cross_val_score(rivals["knn"], X, y, cv=FOLDS, scoring="roc_auc_ovr")
    assert result["baselines"]["knn"]["auc"]["mean"] == pytest.approx(areas.mean())


def test_the_corrected_test_by_hand():
    """Gaps of 1, 2 and 3 have the deviation 1, and t with two degrees of freedom has 4.303 at 97.5%."""
    found = difference([2, 4, None, 6], [1, 2, 0, 3], 2 / 3)
    assert (found.mean, found.low, found.high) == pytest.approx((2, 2 - 4.303, 2 + 4.303), abs=1e-3)
    assert found.p == pytest.approx(1 - 2 / np.sqrt(6))
    assert difference([0.5, 0.7], [0.5, 0.7], 1) == Difference(0, p=1)
    assert difference([0.3, 0.8], [0.2, 0.7], 1).p is difference([1], [0], 1).p is None


def test_the_linear_baseline_is_tuned_on_the_training_rows_with_the_models_folds_and_weights():
    (X, y), inner, weights = planted(60, 20, shift=0.7), StratifiedKFold(2), {0: 1, 1: 2}
    model, split = clone(TINY).set_params(cv=inner, class_weight=weights), (np.arange(40), np.arange(40, 60))
    fit = evaluate(model, X, y, [split], baselines=["linear"]).folds[0].baselines["linear"]
    grid = GridSearchCV(LogisticRegression(class_weight=weights), {"C": np.logspace(-3, 2, 6)}, cv=inner)
    grid.fit(scale(X[:40]), y[:40])
    assert fit.tuned == pytest.approx(grid.best_params_)
    expected = grid.decision_function((X[40:] - X[:40].mean(axis=0)) / X[:40].std(axis=0))
    np.testing.assert_allclose(fit.held_out.predictions.decision, expected, atol=1e-2)


def test_text_gaps_seeds_a_threshold_and_repeats_reach_every_view(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gasvm_gpu.report.content.Report.plots", {})  # drawing is slow
    X, y = planted(80, 3, shift=1)
    X, model = named(X).assign(site=["u", "v", None, "w"] * 20), clone(TINY).set_params(min_sensitivity=0.9)
    arguments = {
        "cv": 2,
        "repeats": 2,
        "baselines": {"=tree": ExtraTreeClassifier(max_depth=2), "logit": LogisticRegression()},
    }
    with pytest.warns(SearchWarning, match="'=tree' fails on the table's text or gaps"):
        result = evaluate(model, X, y, **arguments, checkpoint=tmp_path / "kept")
    assert timeless(result) == timeless(evaluate(model, X, y, **arguments, checkpoint=tmp_path / "kept"))
    assert result.baselines["logit"].sensitivity.mean > 0.85
    print_result(result)
    assert "By specificity, the genetic search (GA) is" in capsys.readouterr().out
    write_results(result, tmp_path)
    rows, repeats = pd.read_csv(tmp_path / "predictions.csv"), pd.read_csv(tmp_path / "repeats.csv")
    hits = (rows["logit_prediction"] == rows["true_class"]).groupby(rows["repeat"]).mean()
    assert repeats.query("method == 'logit'")["accuracy"].tolist() == pytest.approx(hits.tolist())


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("name", ["lasso", "pls", "forest", "boosting"])
def test_a_usual_baseline_learns(name, task):
    X, y = planted(40, shift=4)
    fit, points = USUAL[task][name](X, y)
    (model,) = fit(points[-1:], X, y, None, 0)
    assert np.abs(model.predict(X) - y).mean() < 0.2


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("lasso", lambda alpha: Lasso(alpha, tol=1e-12)),
        ("pls", lambda n_components: PLSRegression(n_components, scale=False)),
    ],
)
def test_a_path_has_scikit_learns_model_at_each_point_with_weights_as_repeats(name, peer):
    (X, y), repeats = measured(40, 8), np.arange(40) % 3
    fit, points = USUAL["regression"][name](X, y)
    for point, model in zip(points, fit(points, X, y, 1.0 * repeats, 0), strict=True):
        expected = peer(**point).fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict(X)
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_lasso_counts_its_columns_and_pls_takes_the_class_with_the_largest_indicator(n_classes):
    (X, y), split = planted(90, 24, n_classes, shift=3), (np.arange(60), np.arange(60, 90))
    result = evaluate(TINY, named(X), np.array(list("uvw"))[y], [split], baselines=["lasso", "pls"])
    lasso, pls = result.folds[0].baselines.values()
    assert {"a", "b"} <= set(lasso.selected) and len(lasso.selected) < 12 and lasso.metrics.accuracy > 0.9
    assert result.to_dict()["baselines"]["lasso"]["n_features"]["mean"] == len(lasso.selected)
    expected = PLSRegression(**pls.tuned).fit(X[:60], np.eye(n_classes)[y[:60]]).predict(X[60:]).argmax(axis=1)
    np.testing.assert_array_equal(pls.held_out.predictions.predicted, expected)


@pytest.mark.filterwarnings("error")
def test_the_logistic_baselines_take_C_and_the_penalty_under_the_names_that_scikit_learn_has_for_them():
    X, y = planted(40)
    sparse = _logistic(0.2, lasso=True).fit(X, y)
    slopes, used = 0.2 * X.T @ (y - sparse.predict_proba(X)[:, 1]), sparse.coef_[0] != 0
    assert slopes[used] == pytest.approx(np.sign(sparse.coef_[0, used]), abs=0.05) and 0 < used.sum() < 5
    model = _logistic(0.1).fit(X, y)
    gradient = X.T @ (y - model.predict_proba(X)[:, 1])  # at the optimum, C times this is the coefficients
    assert model.coef_[0] == pytest.approx(0.1 * gradient, abs=1e-2)


def test_a_baseline_that_takes_no_weights_is_fitted_without_and_scored_with_them():
    (X, y), weights, split = planted(shift=0.5), np.arange(48) + 1.0, (np.arange(30), np.arange(30, 48))
    with pytest.warns(SearchWarning, match="'knn' takes no weights"):
        result = evaluate(TINY, X, y, [split], baselines={"knn": KNeighborsClassifier()}, sample_weight=weights)
    expected = KNeighborsClassifier().fit(X[:30], y[:30]).score(X[30:], y[30:], weights[30:])
    assert result.baselines["knn"].accuracy.mean == pytest.approx(expected)


@pytest.mark.parametrize(
    ("baselines", "message"),
    [
        (["forrest"], "did you mean 'forest'"),
        ([SVC()], "needs a name for each"),
        (SVC(), "needs a name for each"),
        ({"grid": SVC()}, "other than 'ga' and 'grid'"),
        ({"a": SVC}, "'a' is no estimator"),
        ({"a": SVC(C=-1)}, "'a' failed in fold 1"),
        ({"a": LinearRegression()}, "give a classifier"),
    ],
)
def test_a_faulty_baseline_is_refused_before_any_search(baselines, message, searches):  # noqa: F811
    with pytest.raises(InputError, match=message):
        evaluate(TINY, *planted(), baselines=baselines)
    assert not searches


def test_a_pipeline_is_fitted_inside_each_fold_and_names_its_columns(tmp_path):
    X, y = planted(60, 20, shift=0.5)
    X, pipeline = named(X).set_axis(np.arange(60) + 100), make_pipeline(SelectKBest(k=4), TINY)
    result = evaluate(pipeline, X, y, FOLDS, checkpoint=tmp_path / "kept")
    for fold, (train, test) in zip(result.folds, FOLDS.split(X, y), strict=True):
        alone = clone(pipeline).set_params(gasvmclassifier__random_state=fold.seed).fit(X.iloc[train], y[train])
        np.testing.assert_allclose(fold.ga.held_out.predictions.decision, alone.decision_function(X.iloc[test]))
        assert fold.ga.selected == tuple(alone.get_feature_names_out())
        assert fold.ga.held_out.row_ids.tolist() == (test + 100).tolist()
    with pytest.raises(InputError, match="the pipeline was"):
        evaluate(make_pipeline(PCA(2), TINY), X, y, FOLDS, checkpoint=tmp_path / "kept")
    with pytest.raises(InputError, match="Pipeline that ends in one"):
        evaluate(make_pipeline(TINY, SVC()), X, y)


class Doubling(BaseEstimator):
    """As imbalanced-learn's RandomOverSampler."""

    def fit_resample(self, X, y):
        self.sample_indices_ = np.r_[np.arange(len(y)), np.flatnonzero(y == 1)]
        return X[self.sample_indices_], y[self.sample_indices_]


def test_a_sampler_acts_on_the_training_rows_alone_and_its_copies_keep_their_groups(searches):  # noqa: F811
    X, y = planted(60)
    result = evaluate(make_pipeline(Doubling(), TINY), X, y, 2, groups=np.arange(60) // 2)
    assert [(len(rows), len(set(groups))) for _, rows, groups in searches] == [(45, 15)] * 2
    assert (result.ga.pooled.n_rows, result.folds[0].n_train) == (60, 30)

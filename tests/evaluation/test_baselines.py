import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from gasvm_gpu import evaluate
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.evaluation.baselines import _usual
from gasvm_gpu.evaluation.fold_results import Difference, difference
from gasvm_gpu.report.tables import write_results
from gasvm_gpu.report.terminal import print_result
from tests.evaluation.fixtures import searches, small_grid, timeless  # noqa: F401
from tests.tables import named, planted, quick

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
    assert "By specificity, the GA is" in capsys.readouterr().out
    write_results(result, tmp_path)
    rows, repeats = pd.read_csv(tmp_path / "predictions.csv"), pd.read_csv(tmp_path / "repeats.csv")
    hits = (rows["logit_prediction"] == rows["true_class"]).groupby(rows["repeat"]).mean()
    assert repeats.query("method == 'logit'")["accuracy"].tolist() == pytest.approx(hits.tolist())


@pytest.mark.parametrize("measured", [False, True])
@pytest.mark.parametrize("name", ["forest", "boosting"])
def test_every_point_of_a_usual_grid_is_a_model_that_learns(name, measured):
    (X, y), (make, grid) = planted(40, shift=4), _usual(name, 40, 5, not measured)
    few = {"n_estimators": 5, "random_state": 0} if name == "forest" else {"max_iter": 25}
    assert all(make(**point, **few).fit(X, y).score(X, y) > 0.5 for point in ParameterGrid(grid))


@pytest.mark.filterwarnings("error")
def test_the_logistic_baseline_takes_C_under_the_name_that_scikit_learn_has_for_it():
    (X, y), (make, _) = planted(40), _usual("linear", 40, 5, True)
    model = make(C=0.1).fit(X, y)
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

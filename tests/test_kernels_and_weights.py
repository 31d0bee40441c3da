import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from gasvm_gpu import cross_validate_batch, load, save
from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.targets.class_calibration import OperatingPoint
from tests.tables import planted, quick, result

X, y = planted(60, shift=1.0)
WEIGHTS = np.resize([0.5, 3, 1, 0, 2], 60) * (1 + y)
CV = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize(("kernel", "scoring"), [("rbf", "f1"), ("linear", "jaccard"), ("poly", "accuracy")])
def test_the_model_and_its_score_are_those_of_a_weighted_svc(kernel, scoring, tmp_path):
    shared, weighing = {"kernel": kernel, "degree": 2, "coef0": 1.0, "class_weight": {0: 2}}, {"sample_weight": WEIGHTS}
    save(quick(**shared, scoring=scoring, cv=CV, max_generations=1).fit(X, y, **weighing), tmp_path / "model")
    model = load(tmp_path / "model")
    svc, matrix = SVC(C=model.C_, gamma=model.gamma_, **shared), minmax_scale(X)[:, model.support_]
    held_out = cross_val_predict(svc, matrix, y, cv=CV, params=weighing)
    assert model.search_score_ == pytest.approx(getattr(metrics, f"{scoring}_score")(y, held_out, **weighing))
    assert_allclose(model.decision_function(X), svc.fit(matrix, y, **weighing).decision_function(matrix), atol=0.01)
    assert (model.kernel_, hasattr(model, "coef_")) == (kernel, kernel == "linear")
    assert_allclose(model.refit(X, y).decision_function(X), svc.fit(matrix, y).decision_function(matrix), atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_model_has_svcs_weights(n_classes):
    rows, labels = planted(60, n_classes=n_classes)
    model = quick(kernel="linear", max_generations=1).fit(rows, labels)
    svc = SVC(C=model.C_, kernel="linear").fit(minmax_scale(rows)[:, model.support_], labels)
    assert_allclose(model.coef_, svc.coef_, atol=0.01)


def test_probabilities_and_thresholds_go_by_the_weights():
    fixed = {"cv": CV, "keep_features": [0, 1], "max_features": 2, "C_range": (4, 4), "gamma_range": (1, 1)}
    weights, matrix = 0.4 + 1.2 * y, minmax_scale(X)[:, :2]
    model = quick(**fixed, probability=True).fit(X, y, sample_weight=weights)
    theirs = CalibratedClassifierCV(SVC(C=4, gamma=1), cv=CV, ensemble=False).fit(matrix, y, weights)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(matrix), atol=2e-3)
    values, labels, point = np.arange(18.0)[::-1], np.resize([1, 0], 18), OperatingPoint("sensitivity", 0.7, 1)
    heavy_low = np.where(values == 1, 2, 1)  # three mean weights, which may be missed, then hold only two positives
    assert [point.threshold(values, labels, Notices(), each) for each in (np.ones(len(labels)), heavy_low)] == [
        4.5,
        2.5,
    ]


@pytest.mark.parametrize("strategy", ["genetic", "auto"])
def test_of_several_kernels_the_best_is_kept_and_a_checkpoint_goes_on_with_it(strategy, tmp_path):
    rows = np.random.default_rng(0).normal(size=(80, 2))
    labels, settings, seen = np.hypot(*rows.T) > 1.2, {"strategy": strategy, "max_generations": 2}, []
    alone = quick(**settings).fit(rows, labels)
    both = quick(**settings, kernel=["linear", "rbf"])
    both.fit(rows, labels, checkpoint=tmp_path / "run", callback=lambda row: seen.append(row) or True)
    both.fit(rows, labels, checkpoint=tmp_path / "run", callback=seen.append)
    assert [row.generation for row in seen] == [1, 2]
    assert (both.kernel_, result(both)) == ("rbf", result(alone))
    with pytest.raises(InputError, match="kernel was"):
        alone.fit(rows, labels, checkpoint=tmp_path / "run")


def test_a_batch_weighs_its_fits_and_its_confusion():
    found = cross_validate_batch(X, y, 2.0, kernel="linear", sample_weight=WEIGHTS, cv=CV, return_predictions=True)
    expected = cross_val_predict(
        SVC(C=2, kernel="linear"), minmax_scale(X), y, cv=CV, params={"sample_weight": WEIGHTS}
    )
    assert_array_equal(found.predictions[0], expected)
    splits = [metrics.confusion_matrix(y[t], expected[t], sample_weight=WEIGHTS[t]) for _, t in CV.split(X)]
    assert_allclose(found.confusion[0], splits)


def test_weights_that_would_move_c_far_draw_a_warning():
    with pytest.warns(SearchWarning, match="sample_weight averages 0.001, and multiplies C"):
        quick(max_generations=1).fit(X, y, sample_weight=np.full(60, 0.001))


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({"kernel": "sigmoid"}, None, "kernel"),
        ({"kernel": ["rbf", "sigmoid"]}, None, "kernel is .* list one or more of"),
        ({"kernel": []}, None, "kernel is"),
        ({"degree": 0}, None, "degree"),
        ({"coef0": -1}, None, "coef0"),
        ({}, y, "zero for every row of the class '0'"),
        ({}, [1, 2], "one weight a row"),
        ({"scoring": metrics.make_scorer(lambda truth, guess: 1)}, WEIGHTS, "takes no sample_weight"),
    ],
)
def test_bad_kernels_and_weights_are_refused_by_name(settings, weights, message):
    with pytest.raises(InputError, match=message):
        quick(**settings).fit(X, y, sample_weight=weights)

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from gasvm_gpu import GASVMClassifier, load, save
from gasvm_gpu.base_estimator import model_of
from gasvm_gpu.core.settings import PAPER, Settings
from gasvm_gpu.svm.vote import class_pairs
from gasvm_gpu.targets import target_of
from gasvm_gpu.targets.class_calibration import Calibration, coupled


@pytest.mark.parametrize("n_classes", [3, 26])
def test_coupling_recovers_the_probabilities_that_the_pairs_come_from(n_classes):
    truth = np.random.default_rng(0).dirichlet(np.ones(n_classes), 5)
    first, second = np.array(class_pairs(n_classes)).T
    np.testing.assert_allclose(coupled(truth[:, second] / (truth[:, first] + truth[:, second]), n_classes), truth)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e4])
def test_a_planted_sigmoid_is_found_at_any_scale(scale):
    random = np.random.default_rng(0)
    values = random.normal(size=(20_000, 1))
    labels = (random.random(20_000) < expit(2 * values[:, 0] - 1)).astype(int)
    found = Calibration.fit(values * scale, labels, 2, np.ones(20_000))
    assert (found.slopes[0] * scale, found.shifts[0]) == pytest.approx((2, -1), abs=0.08)


@pytest.mark.parametrize("values", [np.zeros(100), -np.arange(100.0)])
def test_values_that_say_nothing_or_the_opposite_give_the_classs_share(values):
    found = Calibration.fit(values[:, None], (np.arange(100) >= 80).astype(int), 2, np.ones(100))
    np.testing.assert_allclose(found.probabilities(np.array([[-50.0], [50.0]]), 2)[:, 1], 0.2, atol=0.01)


def test_sure_pairs_that_contradict_each_other_give_equal_chances():
    circle = Calibration(np.ones(3), np.zeros(3)).probabilities(np.array([[1e9, -1e9, 1e9]]), 3)
    np.testing.assert_allclose(circle, 1 / 3)


def of_counts(*counts, weights=None):
    return target_of(np.repeat(range(len(counts)), counts), sum(counts), weights)


@pytest.mark.parametrize(
    ("counts", "given", "scoring", "class_weight"),
    [
        ((70, 30), {}, "accuracy", None),
        ((93, 7), {}, "balanced_accuracy", "balanced"),
        ((100, 100, 20), {}, "balanced_accuracy", "balanced"),
        ((50, 50), {"min_sensitivity": 0.9}, "roc_auc", None),
        ((93, 7), {"min_specificity": 0.9}, "roc_auc", "balanced"),
        ((93, 7), {"scoring": "f1"}, "f1", "balanced"),
        ((93, 7), {"scoring": "accuracy"}, "accuracy", None),
        ((93, 7), {"class_weight": None}, "balanced_accuracy", None),
        ((93, 7), {"class_weight": {1: 2}, "scoring": "f1", "min_sensitivity": 0.9}, "f1", {1: 2}),
        ((93, 7), PAPER, "sensitivity_specificity", None),
    ],
)
def test_auto_adapts_and_what_is_given_is_obeyed(counts, given, scoring, class_weight):
    settled = of_counts(*counts).settled(Settings(**given))
    assert (settled.scoring, settled.class_weight) == (scoring, class_weight)
    assert settled.as_given().parameters() == Settings(**given).parameters()


def test_classes_that_the_rows_weights_make_equal_are_not_balanced_again():
    target = of_counts(90, 10, weights=np.repeat([1, 9], [90, 10]))
    np.testing.assert_array_equal(target.fit_weights(Settings()), target.weights)


@pytest.mark.parametrize(("scoring", "expected"), [("accuracy", 0.8), ("auto", 0.5), ("roc_auc", 0.5), ("f1", 0)])
def test_the_score_of_guessing_is_that_of_the_largest_class(scoring, expected):
    assert of_counts(80, 20).score_of_guessing(Settings(scoring=scoring)) == pytest.approx(expected)


def test_a_rare_class_is_found_by_default_with_probabilities_at_its_true_share(tmp_path):
    random = np.random.default_rng(2)
    y, X = (random.random(5000) < 0.07) * 1, random.normal(size=(5000, 5))
    X[:, 2:] += 0.75 * y[:, None]  # the best AUC is 0.82
    model = GASVMClassifier(probability=True, max_generations=2, random_state=0).fit(X[:700], y[:700])
    assert roc_auc_score(y[700:], model.decision_function(X[700:])) > 0.75
    assert model.predict(X[700:])[y[700:] == 1].mean() > 0.55
    assert model.predict_proba(X[700:])[:, 1].mean() == pytest.approx(y[:700].mean(), abs=0.015)

    save(model, tmp_path / "rare.gasvm")
    for copy in (load(tmp_path / "rare.gasvm"), pickle.loads(pickle.dumps(model))):
        assert (copy.scoring, copy.class_weight) == ("auto", "auto")
        assert model_of(copy).settings.meanings == {"scoring": "balanced_accuracy", "class_weight": "balanced"}

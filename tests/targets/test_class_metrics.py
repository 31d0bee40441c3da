import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from gasvm_gpu.targets import Classes
from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.class_scoring import ClassScoring
from gasvm_gpu.targets.reliability import wilson_interval


def measured(truth, decision, scoring="accuracy", positive=1, **counting):
    truth, decision = np.asarray(truth), np.asarray(decision, float)
    classes = np.array(list("abcdef"[: 2 if decision.ndim == 1 else decision.shape[1]]))
    predicted = (decision >= 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)
    predictions = Predictions(truth, predicted, classes=classes, decision=decision)
    return ClassScoring(scoring, classes, positive).measure(predictions, **counting)


@given(st.integers(0, 10_000), st.integers(0, 1))
def test_two_class_metrics_equal_scikit_learns(seed, positive):
    truth = np.arange(40) % 3 // 2
    decision = np.random.default_rng(seed).normal(truth - 0.5).round(1)  # rounded, for ties
    predicted = (decision >= 0).astype(int)
    found = measured(truth, decision, "f1", positive)
    tn, fp, fn, tp = reference.confusion_matrix(truth == positive, predicted == positive).ravel()
    shown = found.to_dict()
    assert [shown[name] for name in ("tp", "tn", "fp", "fn", "positive")] == [tp, tn, fp, fn, "ab"[positive]]
    assert shown["confusion"] == reference.confusion_matrix(truth, predicted).tolist()
    assert (found.accuracy, found.precision, found.sensitivity, found.specificity, found.f1) == pytest.approx(
        (
            reference.accuracy_score(truth, predicted),
            reference.precision_score(truth, predicted, pos_label=positive),
            reference.recall_score(truth, predicted, pos_label=positive),
            reference.recall_score(truth, predicted, pos_label=1 - positive),
            reference.f1_score(truth, predicted, pos_label=positive),
        )
    )
    assert found.score == pytest.approx(found.f1)
    assert found.auc == pytest.approx(reference.roc_auc_score(truth, decision))


@given(st.integers(0, 10_000))
def test_many_class_metrics_are_scikit_learns_macro_averages(seed):
    truth = np.arange(45) % 7 % 4
    decision = (np.random.default_rng(seed).normal(size=(45, 4)) + np.eye(4)[truth]).round(1)
    found = measured(truth, decision)
    each = reference.precision_recall_fscore_support(truth, decision.argmax(axis=1), zero_division=0)[:3]
    ours = [(row.precision, row.sensitivity, row.f1) for row in found.per_class]
    np.testing.assert_allclose(ours, np.transpose(each))
    np.testing.assert_allclose([found.precision, found.sensitivity, found.f1], np.mean(each, axis=1))
    counts = [[[row.tn, row.fp], [row.fn, row.tp]] for row in found.per_class]
    assert counts == reference.multilabel_confusion_matrix(truth, decision.argmax(axis=1)).tolist()
    assert found.auc == pytest.approx(reference.roc_auc_score(np.eye(4)[truth], decision, average="macro"))
    assert reference.auc(found.roc.false_positive_rate, found.roc.true_positive_rate) == pytest.approx(found.auc)
    assert found.positive is None and found.average.startswith("macro")


@pytest.mark.parametrize("hits", [0, 1, 17, 30])
def test_the_interval_is_wilsons(hits):
    expected = binomtest(hits, 30).proportion_ci(method="wilson")
    assert wilson_interval(hits / 30, 30) == pytest.approx(tuple(expected), abs=1e-12)


def test_an_interval_over_groups_is_as_wide_as_their_number_allows():
    truth = np.arange(100) % 2
    found = measured(
        truth, np.where(np.arange(100) < 80, truth, 1 - truth) - 0.5, units=np.arange(100) // 10, unit="groups"
    )
    assert found.intervals["accuracy"] == pytest.approx(tuple(binomtest(8, 10).proportion_ci(method="wilson")))


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "balanced_accuracy", "roc_auc"])
def test_always_answering_negative_on_a_rare_class_is_accurate_and_draws_the_warning(scoring):
    found = measured([1] * 2 + [0] * 198, [-1] * 200, scoring)
    assert (found.accuracy, found.precision, found.baseline.accuracy) == (0.99, 0, 0.99)
    assert "does not beat always guessing the largest class, 'a'" in found.warning


def test_the_verdict_goes_by_the_scoring_and_not_by_accuracy():
    truth, decision = [1] * 2 + [0] * 98, [1] * 7 + [-1] * 93
    assert measured(truth, decision, "accuracy").warning
    assert measured(truth, decision, "balanced_accuracy").warning is None


def test_rows_of_one_class_have_no_auc_and_no_nan():
    found = measured([0, 0, 0], [-1, 1, -2], "roc_auc")
    assert (found.auc, found.roc, found.score, found.sensitivity, found.beats_baseline) == (None,) * 5
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["auc"] is None


def test_a_class_that_the_model_never_saw_is_never_its_answer():
    classes, decision = np.array(["a", "b", "c"]), np.array([-2.0, -0.1, 0.3])
    model = SimpleNamespace(classes=classes[[0, 2]], predicted=lambda values: (values >= 0) * 1)
    found = ClassScoring("accuracy", classes, 1).answered(Classes.of(classes, 3), model, decision)
    assert found.predicted.tolist() == found.decision.argmax(axis=1).tolist() == [0, 0, 2]
    assert (np.diff(found.decision[:, 2]) > 0).all()

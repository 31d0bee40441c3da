import pickle

import numpy as np
import pytest
from sklearn.metrics import recall_score

from gasvm_gpu import evaluate, load, save
from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.targets.class_calibration import OperatingPoint
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.tables import planted, quick

VALUES = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, -5, 0, 1.5, 3.5, np.nan])
LABELS = np.array([1] * 9 + [0] * 4 + [1])
EVEN = np.ones(len(LABELS))


@pytest.mark.parametrize(("minimum", "expected"), [(0.9, 0.5), (0.8, 1.75), (0.7, 1.75), (0.5, 3.75)])
def test_the_threshold_by_hand_and_in_the_mirror(minimum, expected):
    assert OperatingPoint("sensitivity", minimum, 1).threshold(VALUES, LABELS, Notices(), EVEN) == expected
    assert OperatingPoint("specificity", minimum, 0).threshold(-VALUES, 1 - LABELS, Notices(), EVEN) == -expected


def test_caution_asks_for_standard_errors_more():
    point = OperatingPoint("sensitivity", 0.8, 1)  # half an error of nine rows makes it 0.87, which allows one miss
    assert point.threshold(VALUES, LABELS, Notices(), EVEN, caution=0.5) == 0.5


def test_too_few_rows_for_the_promise_draw_a_warning():
    with pytest.warns(SearchWarning, match="9 rows of the class can promise only 90.0%"):
        assert OperatingPoint("sensitivity", 0.99, 1).threshold(VALUES, LABELS, Notices(), EVEN) == 0.5


@pytest.mark.parametrize(
    ("asked", "guarded"),
    [({"min_sensitivity": 0.9}, 1), ({"min_specificity": 0.9}, 0), ({"min_sensitivity": 0.9, "pos_label": 0}, 0)],
)
def test_it_holds_on_new_rows_and_is_saved(asked, guarded, tmp_path):
    new_X, new_y = planted(2000, 2, seed=1, shift=0.6)
    model = quick(max_generations=1, keep_features=[0, 1], C_range=(1, 1), **asked).fit(*planted(400, 2, shift=0.6))
    predicted = model.predict(new_X)
    assert recall_score(new_y, predicted, pos_label=guarded) == pytest.approx(0.9, abs=0.05)
    assert np.array_equal(predicted, model.decision_function(new_X) >= model.threshold_)
    save(model, tmp_path / "model")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(again.predict(new_X), predicted)


def test_each_fold_of_an_evaluation_sets_its_own_and_a_checkpoint_keeps_it(tmp_path):
    (X, y), model = planted(120, shift=0.8), quick(max_generations=1, min_sensitivity=0.9)
    result, again = (evaluate(model, X, y, cv=2, checkpoint=tmp_path / "kept") for _ in range(2))
    for winner in (each for fold in again.folds for each in (fold.ga, fold.grid)):
        answers = winner.held_out.predictions
        assert np.array_equal(answers.predicted, answers.decision >= winner.threshold)
    assert result.ga.pooled.sensitivity > 0.8 > result.ga.pooled.specificity
    with pytest.raises(InputError, match=r"min_sensitivity was 0\.9"):
        evaluate(model.set_params(min_sensitivity=0.8), X, y, cv=2, checkpoint=tmp_path / "kept")


@pytest.mark.parametrize(
    ("n_classes", "asked", "message"),
    [
        (3, {"min_specificity": 0.9}, "min_specificity sets a threshold between two classes, and there are 3"),
        (2, {"min_specificity": 0.9, "min_sensitivity": 0.9}, "give one of them"),
        (2, {"threshold": 0.2, "min_sensitivity": 0.9}, "min_sensitivity and threshold each set"),
        (3, {"threshold": 0.2}, "between two classes"),
        (2, {"threshold": 1}, "threshold.* in the range"),
        (2, {"min_sensitivity": 90}, "min_sensitivity.* in the range"),
    ],
)
def test_an_impossible_request_is_refused_before_the_search(n_classes, asked, message):
    with pytest.raises(InputError, match=message):
        quick(**asked).fit(*planted(n_classes=n_classes), callback=pytest.fail)


def test_a_threshold_stays_clear_of_values_that_differ_only_by_a_solvers_error():
    values = np.r_[-1 + np.random.default_rng(0).uniform(-0.002, 0.002, 180), np.linspace(0, 1, 20)]
    labels = np.r_[np.arange(180) % 6 == 0, np.ones(20)].astype(int)
    assert OperatingPoint("sensitivity", 0.9, 1).threshold(values, labels, Notices(), np.ones(len(labels))) < -1.005
    assert -0.995 < OperatingPoint("specificity", 0.9, 0).threshold(values, labels, Notices(), np.ones(len(labels))) < 0


@pytest.mark.parametrize(("positive", "threshold"), [(1, 0.2), (0, 0.2), (0, 0.7)])
def test_a_threshold_on_the_probability_decides_in_a_saved_model_and_in_an_evaluation(positive, threshold, tmp_path):
    (X, y), model = planted(120, shift=0.8), quick(max_generations=1, threshold=threshold, pos_label=positive)
    save(model.fit(X, y), tmp_path / "m")
    model = load(tmp_path / "m")
    flagged = model.predict(X) == positive
    assert flagged.tolist() == (model.predict_proba(X)[:, positive] >= threshold).tolist()
    assert (flagged != ((model.decision_function(X) > 0) == positive)).any()
    held_out = evaluate(model, X, y, cv=2).folds[0].ga.held_out.predictions
    assert ((held_out.predicted == positive) == (held_out.probabilities[:, positive] >= threshold)).all()


@pytest.mark.parametrize(("minimum", "positive", "answer"), [(0.2, 1, 1), (0.4, 1, 0), (0.7, 0, 0), (0.8, 0, 1)])
def test_values_that_say_nothing_decide_by_the_share_of_the_class(minimum, positive, answer):
    threshold = OperatingPoint("probability", minimum, positive).threshold(
        np.zeros(40), np.arange(40) // 30, Notices(), np.ones(40)
    )
    assert (np.array([-9.0, 9.0]) >= threshold).tolist() == [answer] * 2

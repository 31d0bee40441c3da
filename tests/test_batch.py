from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import ShuffleSplit, StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from gasvm_gpu import cross_validate_batch
from gasvm_gpu.errors import InputError, SearchWarning
from tests.tables import named, planted

X, y = planted()
batch = partial(cross_validate_batch, engine="sklearn", cv=3, tol=1e-6, return_predictions=True, return_decision=True)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"z": 3}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_candidate_is_cross_validated_as_svc_would_be(n_classes, class_weight):
    rows, codes = planted(50, n_classes=n_classes)
    labels, cv = np.array(["z", "b", "k"])[codes], StratifiedKFold(3, shuffle=True, random_state=0)
    Cs, gammas, masks = [0.5, 40], [2.0, 0.3], np.array([[1, 0, 1, 0, 0], [1, 1, 0, 1, 1]], bool)
    scores = batch(rows, labels, C=Cs, gamma=gammas, masks=masks, cv=cv, class_weight=class_weight)
    assert scores.converged.all()
    weights = compute_sample_weight(class_weight, labels)  # of all the rows, not of each fold
    for index, mask in enumerate(masks):
        svc = SVC(C=Cs[index], gamma=gammas[index], tol=1e-6)
        answer = partial(
            cross_val_predict, svc, minmax_scale(rows)[:, mask], labels, cv=cv, params={"sample_weight": weights}
        )
        guess = answer()
        assert np.array_equal(scores.predictions[index], guess)
        counts = [confusion_matrix(labels[test], guess[test]) for _, test in cv.split(rows, labels)]
        assert np.array_equal(scores.confusion[index], counts)
        if not isinstance(class_weight, dict):  # cross_val_predict recodes the labels for this method
            ours, theirs = scores.decision[index], answer(method="decision_function")
            if n_classes > 2:  # where votes tie, ours gives the largest value to the predicted class
                assert np.array_equal(np.unique(labels)[ours.argmax(axis=1)], guess)
                tied = theirs.argmax(axis=1) != ours.argmax(axis=1)
                ours, theirs = (np.where(tied[:, None], np.sort(values), values) for values in (ours, theirs))
            np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("cv", [5, None])
def test_a_number_of_folds_is_scikit_learns_and_keeps_groups_whole(cv):
    groups = np.arange(48) // 3
    for splitter, given in ((StratifiedKFold(5), None), (StratifiedGroupKFold(5), groups)):
        expected = batch(X, y, 1, 1, cv=list(splitter.split(X, y, given)))
        assert np.array_equal(batch(X, y, 1, 1, cv=cv, groups=given).decision, expected.decision)


def test_without_scaling_the_numbers_are_used_as_they_are_even_far_from_zero():
    expected = cross_val_predict(SVC(C=2, gamma=0.1, tol=1e-6), X, y, cv=3, method="decision_function")
    np.testing.assert_allclose(batch(X + 1e8, y, 2, 0.1, scale=False).decision[0], expected, atol=1e-4)


def test_one_value_or_mask_serves_every_candidate():
    spelt_out = batch(X, y, [1, 9], [0.5, 0.5], np.ones((2, 5)))
    assert np.array_equal(batch(X, y, [1, 9], 0.5).decision, spelt_out.decision)
    assert np.array_equal(batch(X, y, 9, 0.5, [True] * 5).decision, spelt_out.decision[1:])


def test_a_path_of_C_in_any_order_gives_svcs_values_in_fewer_steps():
    Cs = 2.0 ** np.arange(9, -3, -1)
    plain, along = (batch(X, y, Cs, 0.5, engine="cpu", C_path=path) for path in (None, Cs))
    np.testing.assert_allclose(along.decision, batch(X, y, Cs, 0.5).decision, atol=2e-3)
    assert along.n_iter.sum() < plain.n_iter.sum()


def test_no_candidates_give_empty_scores():
    scores = batch(X, y, [], [])
    assert (scores.confusion.shape, scores.predictions.shape) == ((0, 3, 2, 2), (0, 48))


def test_a_text_column_and_a_constant_one_each_take_one_place_in_a_mask():
    colour = pd.Series(["red", "green", "blue"] * 16)
    frame = pd.DataFrame({"same": 1, "colour": colour, "unused": X[:, 3], "a": X[:, 0]})
    with pytest.warns(SearchWarning, match="'same' is left out"):
        scores = batch(frame, y, 3, 1, [[1, 1, 0, 1], [1, 0, 0, 0]])
    by_hand = np.column_stack([pd.get_dummies(colour), X[:, 0]])
    np.testing.assert_allclose(scores.decision[0], batch(by_hand, y, 3, 1).decision[0], atol=1e-5)
    assert np.isfinite(scores.decision[1]).all()


def test_a_budget_of_steps_is_reported_as_data_and_rows_only_on_request(recwarn):
    scores = cross_validate_batch(X, y, 100, 1, engine="sklearn", max_iter=2)
    assert (scores.converged.tolist(), scores.n_iter.tolist()) == ([False], [10])
    assert (scores.predictions, scores.decision, list(recwarn)) == (None, None, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"C": C}, "C must be a positive") for C in (0, [1, -1], np.nan, np.inf, "1", [[1]], [1, [2]])),
        ({"C_path": [0, 1]}, "C_path must be a positive"),
        ({"C": [1, 8], "C_path": [1, 4]}, "C_path lacks the value 8"),
        ({"gamma": "scale"}, "gamma must be a positive"),
        ({"C": [1, 2], "gamma": [1, 2, 3]}, "the lengths 2, 3, 1 and 1"),
        ({"masks": [[1, 0]]}, "X's 5 columns"),
        ({"masks": [[1] * 5, [1]]}, "X's 5 columns"),
        ({"masks": [0, 1, 2, 3, 4]}, "a truth value"),
        ({"masks": [[1] * 5, [0] * 5]}, "mask 1 is empty"),
        ({"y": y[1:]}, "47 labels"),
        ({"y": np.ones(48)}, "only one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"X": X * np.inf}, "infinity"),
        ({"X": np.where(X > 3, np.nan, X), "scale": False}, "'x0' has gaps"),
        ({"X": named(X).assign(c="word"), "scale": False}, "column 'c' holds none"),
        ({"groups": [1]}, "one group per row"),
        ({"cv": 25}, "cv cannot split"),
        ({"cv": ShuffleSplit(2)}, "holds each row out exactly once"),
        ({"engine": "gpu"}, "no engine 'gpu'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        batch(**({"X": X, "y": y, "C": 1, "gamma": 1} | arguments))


@pytest.mark.parametrize(("name", "value"), [("tol", 0), ("max_iter", 0), ("n_jobs", 0), ("class_weight", "even")])
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        batch(X, y, 1, 1, **{name: value})


def test_a_huge_C_is_refused_with_its_value_and_an_unscaled_table_obeys_the_limit():
    with pytest.raises(InputError, match=r"C must be a positive number from 1e-30 to 1e30, not 1e\+40"):
        cross_validate_batch(*planted(), [1, 1e40], 1)
    huge = sparse.eye_array(100_000, format="csr")
    with pytest.raises(InputError, match="limit"):
        cross_validate_batch(huge, np.arange(100_000) % 2, 1, 1, scale=False)

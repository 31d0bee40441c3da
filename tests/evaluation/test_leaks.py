"""Pure noise must score near chance, however it was copied, weighted or split."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score
from sklearn.svm import SVC

from gasvm_gpu import cross_validate_batch, evaluate
from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls
from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.evaluation.holdout import search_with_holdout
from gasvm_gpu.features.copies import blended_classes, copied_rows
from gasvm_gpu.features.rows import labelled_rows, training_rows, whole_units
from gasvm_gpu.features.table import as_table
from gasvm_gpu.search.preparation import prepare
from tests.tables import quick

RECALLING = {
    "independent_rows": False,
    "gamma_range": (20.0, 40.0),
    "C_range": (8.0, 64.0),
    "max_generations": 1,
    "initial_density": 1.0,
}


def oversampled(n_small=15, n_large=90):
    random = np.random.default_rng(0)
    source = np.r_[np.arange(n_large), n_large + np.arange(n_large) % n_small]
    return random.random((n_large + n_small, 6))[source], (source >= n_large).astype(np.int32), source


def blended(random, rows, count):
    """SMOTE by hand: each new row is on the way from a real one to one of its five nearest."""
    start = random.integers(len(rows), size=count)
    nearest = np.linalg.norm(rows[start, None] - rows, axis=2).argsort(axis=1)
    end = nearest[np.arange(count), random.integers(1, 6, count)]
    return rows[start] + random.random((count, 1)) * (rows[end] - rows[start])


def with_text(X):
    frame = pd.DataFrame(np.where(X < 0.1, np.nan, X)).add_prefix("x")
    return frame.assign(id=[f"p{row}" for row in range(len(X))], site=np.where(X[:, 0] < 0.5, "a", None))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, with_text])
def test_copies_are_found_in_any_form_of_table(form):
    X, y, source = oversampled()
    assert copied_rows(as_table(form(X)), y).tolist() == source.tolist()


@pytest.mark.parametrize("levels", [[2, 2], [60], [2] * 7, [4, 3, 2, 5], [2] * 12], ids=str)
@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_coarse_table_has_no_copies(levels, noise):
    random = np.random.default_rng(0)
    X = random.integers(levels, size=(400, len(levels)))
    y = (X[:, 0] + X[:, -1] + (random.random(400) < noise)) % 2
    assert copied_rows(as_table(X), y) is None
    assert copied_rows(as_table(pd.get_dummies(pd.DataFrame(X).astype(str))), y) is None or len(levels) > 2


def test_one_stray_copy_and_a_mass_of_blank_rows_leave_the_deal_alone():
    X, y = np.random.default_rng(0).random((200, 4)), np.arange(200) % 2
    X[0], X[100:] = X[2], 0
    assert copied_rows(as_table(X), y) is None


def test_groups_that_share_a_copy_are_joined_unless_too_few_would_be_left():
    groups, copies = np.arange(14) // 2, np.r_[0, 1, 1, 2:13]
    assert whole_units(groups, copies).tolist() == [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert whole_units(groups, (np.arange(14) + 1) // 2) is groups


def test_every_deal_of_a_search_keeps_copies_together():
    X, y, source = oversampled()

    def straddles(settings, generation):
        folds = prepare(training_rows(labelled_rows(X, y)), settings, Notices([].append)).whole.schedule.folds(
            generation
        )
        return np.isin(source[folds.slot_row[folds.slots(0)]], source[folds.weights[0] > 0]).any()

    assert not any(straddles(Settings(random_state=0), generation) for generation in range(3))


def test_oversampled_noise_scores_near_chance_with_one_notice():
    (X, y, _), model = oversampled(), quick(engine="cpu", probability=True, **RECALLING)
    assert cross_val_score(SVC(gamma=30), X, y, cv=KFold(3, shuffle=True, random_state=0)).mean() > 0.95
    result = search_with_holdout(settings_of(model), labelled_rows(X, y), controls=Controls(Notices([].append)))
    metrics = result.holdout.metrics
    assert max(metrics.accuracy, result.found.score) < 0.65
    assert (metrics.interval_count, metrics.interval_unit) == (21, "distinct rows")
    assert result.model.probabilities(result.model.matrix(X))[y == 1, 1].mean() < 0.75
    with pytest.warns(SearchWarning) as caught:
        assert evaluate(model, X, y, cv=3).ga.pooled.accuracy < 0.65
    (notice,) = (str(each.message) for each in caught if "copies" in str(each.message))
    assert "75 in 180; equal rows are kept on one side" in notice


def test_a_users_own_splits_that_part_copies_draw_a_warning():
    X, y, _ = oversampled()
    with pytest.warns(SearchWarning, match="on both sides of a split"):
        quick(cv=KFold(2, shuffle=True, random_state=0), **RECALLING).fit(X, y)


def test_smote_is_refused_and_class_weights_work_in_its_place():
    random = np.random.default_rng(0)
    y, new_y = np.arange(140) % 7 == 0, np.arange(400) % 2 == 0
    X, new_X = (random.normal(size=(len(each), 5)) + 1.0 * each[:, None] for each in (y, new_y))
    filled = np.r_[X, blended(random, X[y], 100)], np.r_[y, [True] * 100]
    with pytest.raises(InputError, match=r"class 'True' lie between two others.*class_weight.*independent_rows"):
        quick(independent_rows=False).fit(*filled)
    misled = quick(keep_features=range(5), independent_rows=True).fit(*filled)
    weighted = quick(keep_features=range(5), class_weight="balanced", scoring="balanced_accuracy").fit(X, y)
    assert weighted.score(new_X, new_y) > misled.score(new_X, new_y) + 0.05
    assert not blended_classes(as_table(X[:, :1] * np.arange(1, 6)), np.arange(140) % 2)


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_balanced_weights_do_not_tell_the_label_that_is_left_out():
    X, y = np.random.default_rng(0).random((12, 3)), np.arange(12) % 2
    assert cross_val_score(SVC(C=0.25, gamma=1e4, class_weight="balanced"), X, y, cv=LeaveOneOut()).mean() == 1
    telling = {"class_weight": "balanced", "C_range": (0.25, 0.26), "gamma_range": (1e4, 2e4), "max_generations": 1}
    batch = cross_validate_batch(X, y, 0.25, 1e4, cv=LeaveOneOut(), class_weight="balanced", engine="sklearn")
    assert batch.confusion.sum(axis=(0, 1)).trace() <= 6
    assert quick(cv=LeaveOneOut(), **telling).fit(X, y).search_score_ <= 0.5
    assert evaluate(quick(engine="cpu", **telling), X, y, cv=list(LeaveOneOut().split(X))[:4]).ga.pooled.accuracy <= 0.5

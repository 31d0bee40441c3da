import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from gasvm_gpu import load, save
from gasvm_gpu.base_estimator import model_of
from gasvm_gpu.errors import InputError
from tests.tables import planted, quick, result

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
X, y = planted(90)


def calibrated(**settings):
    return quick(**{"probability": True, "max_generations": 1, "population_size": 2} | settings)


def test_two_classes_get_scikit_learns_sigmoid_on_out_of_fold_values():
    cv, rare = KFold(3, shuffle=True, random_state=0), y * (np.arange(90) < 40)
    model = calibrated(cv=cv, class_weight="balanced", keep_features=[0, 1], max_features=2)
    model.set_params(C_range=(4, 4), gamma_range=(1, 1)).fit(X, rare)
    weights = dict(enumerate(45 / np.bincount(rare)))
    svc, matrix = SVC(C=model.C_, gamma=model.gamma_, class_weight=weights), minmax_scale(X)[:, model.support_]
    expected = CalibratedClassifierCV(svc, cv=cv, ensemble=False).fit(matrix, rare).predict_proba(matrix)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=2e-3)


def test_many_classes_get_probabilities_near_the_true_ones():
    rows, labels = planted(600, 2, n_classes=4)
    model = calibrated(keep_features=[0, 1], C_range=(4, 4), gamma_range=(2, 2), cv=5).fit(rows, labels)
    new = planted(400, 2, n_classes=4, seed=1)[0]
    centres = 1.5 * np.array([[0, 0], [1, -1], [2, 0], [3, -1]])
    density = np.exp(-np.square(new[:, None] - centres).sum(axis=2) / 2)
    found = model.predict_proba(new)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert np.abs(found - density / density.sum(axis=1, keepdims=True)).mean() < 0.04


def test_copies_and_near_copies_within_a_group_do_not_make_noise_look_certain():
    rows, labels = (np.repeat(part, 4, axis=0) for part in planted(30, shift=0))
    model = calibrated(keep_features=range(5), C_range=(64, 64), gamma_range=(20, 20), cv=5, independent_rows=False)
    assert model.fit(rows, labels).predict_proba(rows).max() < 0.7
    rows = rows + np.random.default_rng(0).normal(0, 1e-6, rows.shape)
    model.set_params(independent_rows=True)
    assert model.fit(rows, labels).predict_proba(rows).max(axis=1).min() > 0.9
    assert model.fit(rows, labels, groups=np.arange(120) // 4).predict_proba(rows).max() < 0.7
    assert model.refit(rows, labels, groups=np.arange(120) // 4).predict_proba(rows).max() < 0.7


def test_a_table_that_memory_cannot_hold_is_refused_before_the_search_with_its_size(monkeypatch):
    monkeypatch.setattr("gasvm_gpu.engines.cpu.allocation.free_bytes", lambda: 2**27)
    monkeypatch.setattr("gasvm_gpu.driver.loop.engine_for", lambda *_: pytest.fail("the search began"))
    with pytest.raises(InputError, match=r"200,000 rows by 2 encoded columns need about 0.40 GiB .* 0.12 GiB is free"):
        quick(final_fit="auto", cv=5).fit(*planted(200_000, 2))


def test_a_low_rank_model_is_calibrated_on_one_split_and_saved_as_any_other(monkeypatch, tmp_path):
    monkeypatch.setattr("gasvm_gpu.model.low_rank.PAIR_LANDMARKS", 32)
    monkeypatch.setattr("gasvm_gpu.model.low_rank.FEWEST_CLASS_LANDMARKS", 8)
    monkeypatch.setattr("gasvm_gpu.model.final_fit._MOST_HELD_OUT", 250)
    monkeypatch.setattr("gasvm_gpu.model.final_fit.is_low_rank", lambda *_: True)  # so both have the one split
    rows, labels = planted(500, 2)
    model = calibrated(keep_features=[0, 1], C_range=(4, 4), gamma_range=(2, 2), final_fit="low_rank")
    save(model.fit(rows, labels), tmp_path / "model")
    assert len(model_of(model).machine.vectors) <= 32
    true_chances = expit(1.5 * (rows[:, 0] - rows[:, 1]) - 2.25)
    ours, exact = load(tmp_path / "model"), model.set_params(final_fit="exact").fit(rows, labels)
    errors = [np.abs(each.predict_proba(rows)[:, 1] - true_chances).mean() for each in (ours, exact)]
    assert errors[0] < errors[1] + 0.005


def test_a_class_of_one_row_is_unlikely_and_breaks_nothing():
    found = calibrated(keep_features=[0, 1]).fit(X, np.where(np.arange(90) == 0, -1, y)).predict_proba(X)
    assert found.shape == (90, 3)
    assert 0 < found[:, 0].mean() < 0.1


def test_it_exists_only_when_asked_for_and_changes_nothing_else():
    plain = calibrated(probability=False).fit(X, y)
    assert not hasattr(plain, "predict_proba")
    assert result(calibrated().fit(X, y)) == result(plain)
    with pytest.raises(NotFittedError, match="probability=False"):
        plain.set_params(probability=True).predict_proba(X)
    assert plain.refit(X, y).predict_proba(X).shape == (90, 2)


@pytest.mark.parametrize(
    "check", ["decision_proba_consistency", "estimators_pickle", "estimators_unfitted", "methods_subset_invariance"]
)
def test_it_passes_scikit_learns_checks_of_predict_proba(check):
    """As with SVC, the likeliest class need not be the predicted one, so check_classifiers_train does not apply."""
    getattr(estimator_checks, f"check_{check}")("GASVMClassifier", calibrated(initial_density=1.0))

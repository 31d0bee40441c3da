import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from gasvm_gpu import evaluate
from gasvm_gpu.evaluation import holdout as front
from gasvm_gpu.evaluation.fold_results import front_levels
from gasvm_gpu.evaluation.results import FrontPoint
from tests.evaluation.fixtures import small_grid, timeless  # noqa: F401
from tests.tables import named, planted, quick, with_holdout

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")


def point(n_features, score, cost=None):
    return FrontPoint(("x",) * n_features, cost, 1.0, 1.0, False, 1.0, score, score)


@pytest.mark.parametrize(("n_classes", "n_test_classes"), [(2, 2), (3, 3), (2, 3)])
def test_each_point_is_trained_on_the_searchs_rows_and_measured_on_the_others(n_classes, n_test_classes):
    (X, y), (new, labels) = planted(n_classes=n_classes), planted(60, n_classes=n_test_classes, seed=1)
    X, new = named(X).assign(same=1.0), named(new).assign(same=1.0)
    model = quick(scoring="f1_macro", class_weight={0: 3}, keep_features=["same"])
    points = with_holdout(model, X, y, test=(new, labels)).front
    assert len(points) == 5
    for each in points:
        columns, svc = list(each.features), SVC(C=each.C, gamma=each.gamma, class_weight={0: 3})
        guess = make_pipeline(MinMaxScaler(), svc).fit(X[columns], y).predict(new[columns])
        expected = np.mean(guess == labels), f1_score(labels, guess, average="macro")
        assert (each.accuracy, each.score) == pytest.approx(expected)


def test_a_large_table_is_measured_on_a_sample(monkeypatch):
    monkeypatch.setattr(front, "MOST_ROWS", 10)
    accuracies = np.array([each.accuracy for each in with_holdout(quick(), *planted(), holdout=0.45).front])
    np.testing.assert_allclose(accuracies * 10, np.round(accuracies * 10))


def test_on_noise_the_fronts_own_scores_are_high_and_the_honest_ones_at_chance():
    levels = evaluate(quick(population_size=40, max_generations=5, engine="cpu"), *planted(80, 200, shift=0), 5).front
    assert np.mean([level.optimistic_score for level in levels]) > 0.65
    assert np.mean([level.score.mean for level in levels]) == pytest.approx(0.5, abs=0.1)


def test_only_sizes_that_every_fold_has_are_averaged():
    levels = front_levels([[point(1, 0.5), point(2, 0.7)], [point(1, 0.7), point(3, 0.9)]])
    assert [(level.n_features, level.score.mean) for level in levels] == [(1, pytest.approx(0.6))]


def test_a_cost_limit_takes_each_folds_dearest_point_within_it():
    levels = front_levels([[point(1, 0.5, 1), point(2, 0.7, 8)], [point(1, 0.6, 2), point(3, 0.9, 5)]])
    found = [(level.cost_limit, level.cost, level.score.mean) for level in levels]
    np.testing.assert_allclose(found, [(2, 1.5, 0.55), (5, 3, 0.7), (8, 6.5, 0.8)])


def test_the_paper_protocol_has_no_rows_left_to_measure_a_front_on():
    assert evaluate(quick(), *planted(), 2, "paper").to_dict()["front"] == []


def test_fronts_and_probabilities_come_back_from_a_checkpoint(tmp_path):
    first, again = (evaluate(quick(probability=True), *planted(), 2, checkpoint=tmp_path / "run") for _ in range(2))
    assert timeless(again) == timeless(first)
    assert [fold.front for fold in again.folds] == [fold.front for fold in first.folds]
    answers = [fold.ga.held_out.predictions for fold in again.folds]
    truth, chances = (np.concatenate([getattr(each, name) for each in answers]) for name in ("truth", "probabilities"))
    calibration = again.ga.pooled.calibration
    assert (calibration.brier, calibration.baseline_brier) == pytest.approx(
        (brier_score_loss(truth, chances[:, 1]), 0.25)
    )
    assert sum(each.rows * each.observed for each in calibration.bins) == pytest.approx(truth.sum())
    assert sum(each.rows * each.predicted for each in calibration.bins) == pytest.approx(chances[:, 1].sum())

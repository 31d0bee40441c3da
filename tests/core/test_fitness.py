import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score, root_mean_squared_error

from gasvm_gpu.core.fitness import Average, CountMetric, ErrorMeasure, ErrorMetric, Measure, Objective
from gasvm_gpu.core.problem import Folds, Problem, Scores, summed_errors

ACCURACY = CountMetric(Measure.ACCURACY)


def test_the_papers_rule_is_sensitivity_times_specificity():
    assert CountMetric(Measure.SENSITIVITY_SPECIFICITY).of_counts(np.array([[[6, 2], [5, 5]]])).tolist() == [0.375]


def test_counts_are_pooled_over_the_splits_and_not_averaged():
    confusion = np.array([[[[1, 0], [0, 0]], [[0, 2], [1, 0]]]])
    scores, folds = Scores(confusion, np.ones(1, bool), np.zeros(1)), Folds.of(np.ones((2, 4)), [[0], [1, 2, 3]])
    assert ACCURACY.of(scores, None, folds).tolist() == [0.25]


@pytest.mark.parametrize("average", Average)
@pytest.mark.parametrize("measure", Measure)
def test_no_table_of_counts_gives_nan_or_leaves_the_range(measure, average):
    tables = np.array(list(np.ndindex(2, 2, 2, 2))).reshape(-1, 2, 2)
    with np.errstate(all="raise"):
        values = CountMetric(measure, average).of_counts(np.concatenate([tables, tables * 10**9]).astype(np.int32))
    assert (np.abs(values) <= 1).all()
    assert values[16:] == pytest.approx(values[:16])


OF_ERRORS = [measure for measure in ErrorMeasure if measure is not ErrorMeasure.CONCORDANCE]


def test_concordance_pools_the_pairs_of_all_splits():
    scores = Scores(None, None, None, errors=np.array([[[1.5, 2], [4.5, 6]], [[0, 0], [0, 0]]]))
    folds = Folds.of(np.ones((2, 2)), [[0], [1]])
    assert ErrorMetric(ErrorMeasure.CONCORDANCE).of(scores, None, folds).tolist() == [0.75, 0]


def regression_scores(targets, predicted):
    """Row 0 is never held out."""
    problem = Problem(np.zeros((7, 1), np.float32), np.zeros(7, np.int32), 1, np.zeros(1, np.int32), targets=targets)
    held_out = [np.array([1, 2]), np.arange(3, 7)]
    folds = Folds.of(np.ones((2, 7)), held_out)
    scores = Scores(None, None, None, errors=summed_errors(predicted[1:], targets, folds)[None])
    return scores, problem, folds


def test_errors_are_pooled_over_the_splits_as_scikit_learn_measures_them():
    targets, predicted = np.random.default_rng(0).normal(size=(2, 7))
    r2, *errors = (ErrorMetric(measure).of(*regression_scores(targets, predicted))[0] for measure in OF_ERRORS)
    peers = r2_score, mean_squared_error, root_mean_squared_error, mean_absolute_error
    assert [r2, *np.negative(errors)] == pytest.approx([peer(targets[1:], predicted[1:]) for peer in peers])


@pytest.mark.parametrize("measure", OF_ERRORS)
def test_predictions_that_are_not_numbers_score_worst_and_never_nan(measure):
    scores = [
        ErrorMetric(measure).of(*regression_scores(np.arange(7.0), np.full(7, x)))[0] for x in (np.nan, np.inf, 1e9)
    ]
    assert np.isfinite(scores).all() and scores[0] == scores[1] < scores[2]


def test_equal_held_out_targets_have_an_r2_of_zero():
    assert ErrorMetric(ErrorMeasure.R2).of(*regression_scores(np.full(7, 0.1), np.ones(7))).tolist() == [0]


def test_the_papers_fitness_adds_the_reciprocal_of_the_cost():
    fitness = Objective(ACCURACY, 0.8, 0.2, True, 99.0).fitness(np.array([0.5, 1.0]), np.array([4.0, 0.5]))
    assert fitness == pytest.approx([0.45, 1.2])


def test_the_linear_penalty_is_in_proportion_to_the_cost():
    fitness = Objective(ACCURACY, 2.0, 0.1, False, 20.0).fitness(np.array([0.5, 0.0]), np.array([4.0, 40.0]))
    assert fitness == pytest.approx([0.98, -0.2])

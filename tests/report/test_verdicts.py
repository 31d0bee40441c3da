"""A useless model is called so beside the headline, in every view, and a useful one is not."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from gasvm_gpu import evaluate
from gasvm_gpu.cli import run
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.fold_results import difference
from gasvm_gpu.report.error_blocks import probability_blocks
from gasvm_gpu.report.measures import MetricsView
from gasvm_gpu.report.methods import methods_text
from gasvm_gpu.targets.class_calibration import OperatingPoint
from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.class_scoring import ClassScoring
from gasvm_gpu.targets.measurements import Estimates
from gasvm_gpu.targets.scoring import NO_BETTER, NOT_CLEARLY_BETTER, spread, validated_verdicts
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.tables import planted, quick, with_holdout
from tests.targets.test_class_metrics import measured
from tests.targets.test_measurement_metrics import measured as measured_errors

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
CLASSES = np.array(["no", "yes"])


def of_answers(answers, scoring="accuracy", **options):
    return ClassScoring(scoring, CLASSES, 1, **options).measure(answers)


def calibrated(truth, decision, chance):
    chances = np.column_stack([1 - chance, chance])
    return Predictions(truth, (decision >= 0) * 1, classes=CLASSES, decision=decision, probabilities=chances)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "f1", "roc_auc"])
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_guess_seldom_escapes_and_a_good_model_is_never_accused(scoring, share):
    random, truth = np.random.default_rng(0), (np.arange(200) < 200 * share) * 1
    assert np.mean([bool(measured(truth, random.normal(size=200), scoring).verdicts) for _ in range(60)]) >= 0.9
    assert not any(measured(truth, random.normal(2 * truth - 1), scoring).verdicts for _ in range(20))


def test_so_too_in_a_regression():
    truth, *noises = np.random.default_rng(0).normal(size=(61, 100))
    assert all(measured_errors(Estimates(truth, 0.05 * noise)).verdicts for noise in noises[:5])
    assert np.mean([bool(measured_errors(Estimates(truth, 0.05 * noise)).verdicts) for noise in noises]) >= 0.9
    assert not any(measured_errors(Estimates(truth, truth + 0.6 * noise)).verdicts for noise in noises)


def test_a_balanced_model_is_of_use_though_the_largest_class_has_more_accuracy():
    truth, decision = [1] * 30 + [0] * 370, [1] * 24 + [-1] * 6 + [1] * 74 + [-1] * 296
    balanced, plain = measured(truth, decision, "balanced_accuracy"), measured(truth, decision)
    assert plain.accuracy < plain.baseline.accuracy
    assert balanced.warning is None and MetricsView(balanced).headline("them").startswith("80.0% balanced accuracy")
    assert not plain.verdicts and "does tell the classes apart" in plain.warning


def test_the_mean_of_the_folds_counts_unless_the_rows_together_are_clearly_explained():
    truth, noise = np.random.default_rng(0).normal(size=(2, 80))
    wild = measured_errors(Estimates(truth, 0.3 * truth + 0.6 * noise))
    good = measured_errors(Estimates(truth, truth + 0.2 * noise))
    assert wild.r2 > 0 and wild.verdicts == [NOT_CLEARLY_BETTER]
    wild.in_folds = good.in_folds = {"r2": spread([measured_errors(Estimates(truth, -0.1 * truth)).r2])}
    assert wild.verdicts == [NO_BETTER]
    assert not good.verdicts and "within a fold" in good.warning


def test_a_method_that_errs_far_more_and_unevenly_is_clearly_worse():
    gap = difference([-1.5, 0.5, 0.3, -0.05, 0.4], [0.95, 0.98, 0.97, 0.93, 0.97], 0.25, errorless=1)
    assert gap.p < 0.01 and gap.low < gap.mean == pytest.approx(-1.03) and gap.mean < gap.high < 0


def test_methods_with_the_same_errors_differ_no_more_often_than_p_allows():
    errors = np.random.default_rng(0).lognormal(sigma=0.5, size=(400, 2, 10))
    gaps = [difference(ours, theirs, 0, errorless=0) for ours, theirs in errors]  # independent folds
    assert 0.025 <= np.mean([gap.p < 0.05 for gap in gaps]) <= 0.075
    assert all((gap.p < 0.05) == (gap.low * gap.high > 0) for gap in gaps)


def test_a_threshold_that_flags_nearly_everybody_is_named():
    truth, decision = np.repeat([1, 0], [30, 100]), np.repeat([2.0, 1.0, -1.0], [30, 96, 4])
    answers = Predictions(truth, (decision > 0) * 1, classes=CLASSES, decision=decision)
    found = of_answers(answers, "roc_auc", operating_point=OperatingPoint("sensitivity", 0.9, 1))
    assert found.beats_baseline and found.verdicts == ["flags nearly every row"]


def test_probabilities_that_are_too_sure_are_named_and_true_ones_draw_no_note():
    random = np.random.default_rng(0)
    decision = random.normal(size=600)
    truth = (random.random(600) < expit(decision + 0.2)) * 1
    assert brier_score_loss(truth, expit(30 * decision)) > truth.var()
    sure = of_answers(calibrated(truth, decision, expit(30 * decision)))
    assert sure.verdicts == ["probabilities worse than the base rate"]
    true, shifted = (of_answers(calibrated(truth, decision, expit(decision + shift))) for shift in (0.2, 2))
    assert true.calibration.contradicted and not true.verdicts
    first = [next(probability_blocks(each)) for each in (true, shifted)]
    assert ["likeliest" in getattr(block, "text", "") for block in first] == [False, True]


def test_digits_below_the_solvers_tolerance_rank_only_another_models_rows():
    truth = np.arange(40) % 2
    answers = Predictions(truth, 0 * truth, classes=CLASSES, decision=-1 + 1e-7 * truth)
    ours, theirs = (of_answers(replace(answers, from_svm=flag), "roc_auc") for flag in (True, False))
    assert (ours.auc, ours.score) == (0.5, 0.5)
    assert theirs.auc == theirs.score == roc_auc_score(truth, answers.decision) == 1


def test_every_view_of_an_evaluation_has_the_verdict():
    result = evaluate(quick(), np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2, cv=2)
    (verdict,) = result.to_dict()["verdicts"]
    assert "better than guessing" in verdict and verdict in repr(result)
    assert f"<h1>{verdict.capitalize()}: " in result._repr_html_()


def test_a_model_without_held_out_rows_goes_by_its_validated_score(searched):
    scores = [(0.5, 0.01), (0.55, 0.04), (0.7, 0.04), (np.nan, np.nan)]
    verdicts = [validated_verdicts(*score, "balanced_accuracy", 2) for score in scores]
    assert verdicts == [[NO_BETTER], [NOT_CLEARLY_BETTER], [], []]
    model = searched.result.model
    html = estimator_of(replace(model, found=replace(model.found, validated=scores[0])))._repr_html_()
    assert "<h1>No better than guessing in validation: " in html


def test_search_and_predict_lead_with_the_verdict(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, file in enumerate(["noise.csv", "new.csv"]):
        rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 2)), columns=["a", "b"])
        rows.assign(label=CLASSES[np.arange(100) % 2]).to_csv(file, index=False)
    flags = ["--engine", "sklearn", "--strategy", "genetic", "--population", "2", "--generations", "1", "--seed", "0"]
    assert run(["search", "noise.csv", *flags, "--out", "model"]) == 0
    assert "better than guessing: " in capsys.readouterr().out.splitlines()[1]
    assert run(["predict", "model", "new.csv"]) == 0
    assert "better than guessing" in capsys.readouterr().err.splitlines()[0]
    assert run(["predict", "model", "new.csv", "--json"]) == 0
    assert "better than guessing" in json.loads(capsys.readouterr().out)["metrics"]["verdicts"][0]


def test_the_methods_name_the_interval_that_was_given_and_the_coupling_of_pairs():
    apart = with_holdout(quick(probability=True), *planted(90, 2, 3, shift=30))
    text = methods_text(apart)
    assert apart.holdout.metrics.auc == 1 and "So did the AUC" in text and "DeLong" not in text
    assert "pairwise coupling (Wu et al., 2004)" in text and "Weng" in text
    mixed = methods_text(with_holdout(quick(probability=True), *planted(120, 2, shift=0.5)))
    assert "DeLong" in mixed and "coupling" not in mixed

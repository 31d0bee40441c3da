"""All that reports and `gasvm predict` do differently for a measured target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.features.roles import numbers_in
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.content import Axis, Block, Paragraph, Plot, Record, Series
from gasvm_gpu.report.formats import MISSING, decimal, in_units, percent, significant, whole
from gasvm_gpu.report.tally import Columns, Mask, Tally
from gasvm_gpu.report.target_view import OWN_COLUMNS, Measure, TargetView
from gasvm_gpu.targets.measurement_metrics import COVERAGE, Estimates, RegressionMetrics, RegressionScoring

_MOST_POINTS = 2000


class MeasurementTally(Tally):
    flags = ("--interval",)
    unusable = "target is no number"

    @staticmethod
    def answer_columns(answers: Estimates) -> Columns:
        bounds = {} if answers.bounds is None else {"low": answers.bounds[:, 0], "high": answers.bounds[:, 1]}
        return {"prediction": answers.predicted, **bounds}

    @staticmethod
    def truth_column(answers: Estimates) -> Columns:
        return {"observed": answers.truth}

    def _answers(self, matrix: Floats) -> tuple[Estimates, Columns]:
        predicted, coverage = self._model.machine.decision_function(matrix), self._given["--interval"]
        bounds = None if coverage is None else self._model.intervals(predicted, coverage)
        answers = Estimates(predicted, predicted, None, bounds)
        return answers, self.answer_columns(answers)

    def _truth(self, labels: pd.Series) -> tuple[Floats, Mask, Mask]:
        truth, is_word = numbers_in(labels)
        return truth, ~np.isnan(truth), is_word

    def _measure(self, answers: Estimates, groups: NDArray[Any] | None, unit: str) -> RegressionMetrics:
        scoring = self._model.settings.scoring
        rule = RegressionScoring.resolve(scoring if isinstance(scoring, str) else "r2", answers.truth)
        return replace(rule, coverage=self._given["--interval"] or COVERAGE).measure(answers, groups, unit)


class MeasurementView(TargetView):
    metrics: RegressionMetrics
    tally = MeasurementTally
    second, guess_name, no_figure = "rmse", "mean", "have one target"
    machine, folds, linear_baseline = "support vector regression", "shuffled", "ridge regression"

    @staticmethod
    def _measures(metrics: RegressionMetrics) -> Mapping[str, Measure]:
        explained = "The share of the target's variance that is explained: 0 is the mean, 1 is perfect"
        return {
            "r2": Measure("R²", "R²", decimal, explained),
            "rmse": Measure("RMSE", "RMSE", in_units, "Root mean squared error, in the target's units"),
            "mae": Measure("MAE", "MAE", in_units, "Mean absolute error, in the target's units"),
        }

    @staticmethod
    def target_in_words(description: Record) -> str:
        low, high, mean, std = (in_units(description["values"][key]) for key in ("min", "max", "mean", "std"))
        return f"a measurement from {low} to {high}, with mean {mean} and deviation {std}"

    @staticmethod
    def model_summary(model: FittedModel) -> tuple[dict[str, Any], dict[str, str]]:
        reach = model.calibration and model.calibration.usual_reach(COVERAGE, model.machine.lowest)
        facts = {"Task": model.settings.task}
        if reach is not None:
            facts[f"{COVERAGE:.0%} interval"] = f"±{significant(reach)} at a middling prediction"
        return {"interval": reach}, facts

    @staticmethod
    def fit_sentences(settings: Record, classes: Sequence[Any], whose: str) -> Iterator[str]:
        yield "The target was standardised for each fit."
        yield f"Prediction intervals came from out-of-fold absolute errors, scaled to their local mean. {OWN_COLUMNS}"

    def interval_sentence(self, pooled: str, counting: str) -> str:
        return f"R², RMSE and MAE{pooled} got 95% intervals by the delta method on a logarithmic scale{counting}."

    @property
    def guess(self) -> str:
        return in_units(self.metrics.baseline.mean)

    @property
    def basis(self) -> str:
        return f"{MISSING}: the rows all have the same target." if self.metrics.r2 is None else ""

    def _context(self, key: str) -> Record:
        return {"mean": self.metrics.baseline.mean}

    def against_guessing(self) -> str:
        if self.leading != ["r2"]:
            return super().against_guessing()
        return f"Always guessing the mean, {self.guess}, gives an RMSE of {in_units(self.metrics.baseline.rmse)}."

    def in_words(self, which_rows: str = "", also: Sequence[str] = ("rmse",)) -> list[Paragraph]:
        return super().in_words(which_rows, also)

    def error_blocks(self, answers: Estimates, methods: Mapping[str, Any], note: str = "") -> list[Block]:
        if not (coverage := self.metrics.coverage):
            return _error_plots(answers, note)
        held = (
            f"The {100 * coverage.aim:g}% prediction intervals, ±{in_units(coverage.width / 2)} on average, hold the "
            f"target of {percent(coverage.observed)} of these rows."
        )
        return [Paragraph(held), *_error_plots(answers, note)]


def _error_plots(estimates: Estimates, note: str) -> list[Block]:
    """Predicted against observed, and the residuals."""
    if estimates.weights.any():  # a wild target has no weight, and is not scored
        estimates = estimates[estimates.weights > 0]
    shown = estimates[np.random.default_rng(0).permutation(len(estimates.truth))[:_MOST_POINTS]]
    shown = shown[np.argsort(shown.predicted)]
    truth, predicted = shown.truth, shown.predicted
    if len(truth) < len(estimates.truth):
        note = f"{note} {whole(len(truth))} of the rows are shown.".strip()
    ends = truth.min(), truth.max()
    fit = [Series(ends, ends, "Perfect", "grey", "dashed"), Series(truth, predicted, style="dots")]
    misses = [
        Series(predicted[[0, -1]], (0, 0), None, "grey", "dashed"),
        Series(predicted, truth - predicted, style="dots"),
    ]
    if shown.bounds is not None:
        for bound, label in zip(shown.bounds.T, (None, "Prediction interval"), strict=True):
            misses.append(Series(predicted, bound - predicted, label, "orange", "faint"))
    shape = "A curve means a pattern that the model misses. A funnel means that errors grow with the prediction."
    return [
        Plot("Predicted against observed", Axis("Observed"), Axis("Predicted"), fit, note, "predicted", half=True),
        Plot("Residuals", Axis("Predicted"), Axis("Observed less predicted"), misses, shape, "residuals", half=True),
    ]

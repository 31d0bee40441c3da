"""All that reports do differently for a measured target."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from gasvm_gpu.report.content import Axis, Block, Paragraph, Plot, Record, Series
from gasvm_gpu.report.formats import decimal, in_units, percent, whole
from gasvm_gpu.report.target_view import OWN_COLUMNS, Columns, Measure, TargetView
from gasvm_gpu.targets.measurement_metrics import Estimates, RegressionMetrics

_MOST_POINTS = 2000


class MeasurementView(TargetView):
    metrics: RegressionMetrics
    MEASURES: ClassVar = {
        "r2": Measure("R²", decimal, "The share of the target's variance that is explained"),
        "rmse": Measure("RMSE", in_units, "Root mean squared error, in the target's units"),
        "mae": Measure("MAE", in_units, "Mean absolute error, in the target's units"),
    }
    guess_name, machine, folds, linear_baseline = "mean", "support vector regression", "shuffled", "ridge regression"

    @staticmethod
    def answer_columns(answers: Estimates) -> Columns:
        bounds = {} if answers.bounds is None else {"low": answers.bounds[:, 0], "high": answers.bounds[:, 1]}
        return {"prediction": answers.predicted, **bounds}

    @staticmethod
    def truth_column(answers: Estimates) -> Columns:
        return {"observed": answers.truth}

    @staticmethod
    def target_in_words(description: Record) -> str:
        low, high, mean, std = (in_units(description["values"][key]) for key in ("min", "max", "mean", "std"))
        return f"a measurement from {low} to {high}, with mean {mean} and deviation {std}"

    @staticmethod
    def fit_sentences(settings: Record, classes: Sequence[Any]) -> Iterator[str]:
        yield "The target was standardised for each fit."
        yield f"Prediction intervals came from out-of-fold absolute errors, scaled to their local mean. {OWN_COLUMNS}"

    def interval_sentence(self, pooled: str, counting: str) -> str:
        return f"R², RMSE and MAE{pooled} got 95% intervals by the delta method on a logarithmic scale{counting}."

    @property
    def guess(self) -> str:
        return in_units(self.metrics.baseline.mean)

    def context(self, key: str) -> Record:
        return {"mean": self.metrics.baseline.mean}

    def error_blocks(self, answers: Estimates, methods: Mapping[str, Any], note: str = "") -> Iterator[Block]:
        if coverage := self.metrics.coverage:
            yield Paragraph(
                f"The {100 * coverage.aim:g}% prediction intervals, ±{in_units(coverage.width / 2)} on average, hold "
                f"the target of {percent(coverage.observed)} of these rows."
            )
        if answers.weights.any():  # a wild target has no weight, and is not scored
            answers = answers[answers.weights > 0]
        if len(answers.truth) > _MOST_POINTS:
            answers = answers[np.random.default_rng(0).permutation(len(answers.truth))[:_MOST_POINTS]]
            note = f"{note} {whole(_MOST_POINTS)} of the rows are shown.".strip()
        answers = answers[np.argsort(answers.predicted)]
        truth, predicted, ends = answers.truth, answers.predicted, (answers.truth.min(), answers.truth.max())
        fit = [Series(ends, ends, "Perfect", "grey", "dashed"), Series(truth, predicted, style="dots")]
        yield Plot("Predicted against observed", Axis("Observed"), Axis("Predicted"), fit, note, "predicted", half=True)
        misses = [Series(predicted[[0, -1]], (0, 0), None, "grey", "dashed")]
        misses.append(Series(predicted, truth - predicted, style="dots"))
        if answers.bounds is not None:
            low, high = answers.bounds.T - predicted
            misses.append(Series(predicted, high, "Prediction interval", "orange", "band", low))
        yield Plot("Residuals", Axis("Predicted"), Axis("Observed less predicted"), misses, name="residuals", half=True)

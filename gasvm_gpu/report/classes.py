"""All that reports do differently for a target that is classes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from itertools import cycle
from typing import Any, ClassVar

import numpy as np

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.report import content
from gasvm_gpu.report.content import Axis, Block, Column, Paragraph, Plot, Record, RecordTable, Series, csv_only
from gasvm_gpu.report.formats import between, decimal, name, percent, whole
from gasvm_gpu.report.target_view import INTERVAL, OWN_COLUMNS, Columns, Measure, TargetView
from gasvm_gpu.targets.class_metrics import OUTCOMES, Metrics, Predictions, Roc
from gasvm_gpu.targets.reliability import THRESHOLDS
from gasvm_gpu.wording import counted, quoted

NOTABLE_LOSS = 0.02  # of accuracy; any SVM and its probabilities disagree on a few rows near the boundary
_MOST_CLASSES_IN_TERMINAL, _MOST_CLASSES_ON_PAGE = 10, 40
# By whether the row is positive, and whether it is predicted to be.
_OUTCOME = {(True, True): "TP", (True, False): "FN", (False, True): "FP", (False, False): "TN"}


class ClassView(TargetView):
    metrics: Metrics
    MEASURES: ClassVar = {
        "auc": Measure("AUC", decimal, "Area under the ROC curve: 0.5 is chance, 1 is perfect"),
        "accuracy": Measure("accuracy", percent, "Rows predicted correctly"),
        "sensitivity": Measure("sensitivity", percent, "Of the positive rows, those predicted so"),
        "specificity": Measure("specificity", percent, "Of the negative rows, those predicted so"),
        "precision": Measure("precision", percent, "Of the rows predicted positive, those that are"),
        "f1": Measure("F1", decimal, "Harmonic mean of precision and sensitivity"),
    }
    guess_name, machine = "largest class", "support vector machine (Cortes and Vapnik, 1995)"
    folds, linear_baseline = "stratified", "L2-penalised logistic regression"

    @staticmethod
    def answer_columns(answers: Predictions) -> Columns:
        """Decision values are `decision_function`'s: of two classes, the one that sorts last is above 0."""
        columns = {"prediction": answers.classes[answers.predicted]}
        for kind, values in (("decision", answers.decision), ("probability", answers.probabilities)):
            if values is not None:
                names = [kind] if values.ndim == 1 else [f"{kind}_{label}" for label in answers.classes.tolist()]
                columns |= zip(names, np.atleast_2d(values.T), strict=True)
        return columns

    @staticmethod
    def truth_column(answers: Predictions) -> Columns:
        return {"true_class": answers.classes[answers.truth]}

    @staticmethod
    def target_in_words(description: Record) -> str:
        return f"with {whole(len(description['classes']))} classes"

    @staticmethod
    def fit_sentences(settings: Record, classes: Sequence[Any]) -> Iterator[str]:
        if (weights := settings["class_weight"]) == "balanced":
            yield "Classes were weighted inversely to their frequencies."
        elif weights is not None:
            yield f"Classes were weighted as {json.dumps(weights, ensure_ascii=False)}."
        if len(classes) > 2:
            yield f"The {len(classes)} classes were separated one against one."
        else:
            positive = settings["pos_label"]
            yield f"The positive class was {quoted(classes[1] if positive is None else positive)}."
        if settings["probability"] or settings["threshold"]:
            coupled = ", and pairs of classes were joined by pairwise coupling (Wu et al., 2004)" * (len(classes) > 2)
            yield f"Probabilities came from a sigmoid fitted to out-of-fold decision values (Platt, 1999){coupled}."
        for rate in ("sensitivity", "specificity"):
            if (minimum := settings[f"min_{rate}"]) is not None:
                yield f"The threshold was set for a {rate} of at least {100 * minimum:g}%, on out-of-fold values."
        if settings["threshold"]:
            yield f"A row was called positive from a probability of {settings['threshold']:g}."
        if any(settings[key] for key in ("probability", "threshold", "min_sensitivity", "min_specificity")):
            yield OWN_COLUMNS

    def interval_sentence(self, pooled: str, counting: str) -> str:
        rates = f"Rates{pooled} got 95% score intervals (Wilson, 1927){counting}"
        if self.metrics.auc_by_delong:
            clustered = "; Obuchowski, 1997" if counting else ""
            return f"{rates}, and the AUC got one on the logit scale (DeLong et al., 1988{clustered})."
        if "auc" in self.metrics.intervals:
            return f"{rates}. So did the AUC, over the smaller class, since its variance could not be estimated."
        return f"{rates}."

    @property
    def guess(self) -> str:
        return quoted(self.metrics.baseline.label)

    @property
    def basis(self) -> str:
        if positive := self.metrics.positive_class:
            return f"The positive class is {quoted(positive.label)}."
        return f"All but accuracy are averages ({self.metrics.average})."

    def context(self, key: str) -> Record:
        return {
            "largest_class": self.metrics.baseline.label,
            "positive_class": self.metrics.positive_class and self.metrics.positive_class.label,
            "average": None if key in ("accuracy", "score") else self.metrics.average,
        }

    @property
    def leading(self) -> list[str]:
        """With an operating point, the rate that was set and then the one that was left free."""
        if point := self.metrics.operating_point:
            return sorted(["sensitivity", "specificity"], key=lambda key: key != point.measure)
        return super().leading

    def guessing(self) -> tuple[float | None, str]:
        if not (point := self.metrics.operating_point):
            return super().guessing()
        if point.measure == "probability":
            found, rule = self.metrics.sensitivity, f"A row is positive from a probability of {100 * point.minimum:g}%"
            return None if found is None else 1 - found, f"{rule}; the guess has the same sensitivity, at random."
        aim = f"a {point.measure} of at least {100 * point.minimum:g}%"
        return 1 - point.minimum, f"The threshold was set on training rows for {aim}; the guess meets that at random."

    def error_blocks(self, answers: Predictions, methods: Mapping[str, Metrics], note: str = "") -> Iterator[Block]:
        metrics, n_classes = self.metrics, len(self.metrics.classes)
        if n_classes <= _MOST_CLASSES_ON_PAGE:
            yield _matrix(metrics, note)
        if n_classes > _MOST_CLASSES_IN_TERMINAL:
            errors = [row for row in _confusion(metrics) if row["rows"] and row["true_class"] != row["predicted_class"]]
            columns = [Column.text("True class", "true_class"), Column.text("Predicted as", "predicted_class")]
            commonest = sorted(errors, key=lambda row: -row["rows"])[:10]
            yield RecordTable(commonest, [*columns, Column.number("Rows", "rows")], "Commonest errors", half=True)
        yield from roc_blocks(methods)
        if n_classes > 2:
            columns = [Column.text("Class", "label"), *(Column.number(key.upper(), key) for key in OUTCOMES)]
            rates = [self.column(key) for key in ("sensitivity", "specificity", "precision", "auc")]
            yield RecordTable(as_json(metrics.per_class), columns + rates, "Each class against the rest", csv="classes")
        yield csv_only("confusion", _confusion(metrics))

    def probability_blocks(self) -> Iterator[Block]:
        if not (found := self.metrics.calibration):
            return
        if found.accuracy_lost > NOTABLE_LOSS:
            yield Paragraph(f"In {counted(found.contradicted, 'row')} the prediction is not the likeliest class.")
        rows: list[Record] = [
            {"label": "Brier score", "value": found.brier, "ends": None},
            {"label": "Calibration slope", "value": found.slope, "ends": found.slope_interval},
            {"label": "Calibration intercept", "value": found.intercept, "ends": found.intercept_interval},
        ]
        columns = [Column.text("Measure", "label"), Column.number("Result", "value", decimal)]
        note = (
            f"The base rate's Brier score is {decimal(found.baseline_brier)}; lower is better. A slope below 1 means "
            "that the probabilities are too extreme, and an intercept below 0 that they are too high."
        )
        yield RecordTable(rows, [*columns, Column.number(INTERVAL, "ends", partial(between, show=decimal))], note=note)
        _, x, y, low, high = zip(*map(astuple, found.bins), strict=True)
        series = [Series((0, 1), (0, 1), "Perfect", "grey", "dashed"), Series(x, high, INTERVAL, "blue", "band", low)]
        series.append(Series(x, y, "Model", style="joined"))
        whose = quoted(positive.label) if (positive := self.metrics.positive_class) else "the likeliest class"
        axes = Axis(f"Probability of {whose}", "unit"), Axis("Share that came true", "unit")
        yield Plot("Calibration", *axes, series, name="calibration", half=True)
        yield csv_only("calibration", map(vars, found.bins))
        if positive:
            yield from _decision_curve(found.net_benefit)


def _decision_curve(benefits: Floats) -> Iterator[Block]:
    ours, of_all = np.where(benefits < -0.25 * benefits.max(), np.nan, benefits)  # large losses would flatten the rest
    series = [Series((0, 1), (0, 0), "Act on none", "grey", "dashed")]
    series += [Series(THRESHOLDS, of_all, "Act on all", "orange", "faint"), Series(THRESHOLDS, ours, "Model")]
    axes = Axis("Probability from which to act", "unit"), Axis("Net benefit")
    yield Plot("Decision curve", *axes, series, "The model helps where it is highest.", "decision_curve", half=True)
    records = content.records_of(threshold=THRESHOLDS, net_benefit=benefits[0], of_all=benefits[1])
    yield csv_only("decision_curve", records)


def _matrix(metrics: Metrics, note: str) -> RecordTable:
    """Of two classes, the positive comes first. More head their columns by name if all are short, or else by number."""
    labels = headings = dict(enumerate(map(name, metrics.classes)))
    if (positive := metrics.positive) is not None:
        headings = {positive: "Predicted positive", 1 - positive: "Predicted negative"}
        labels = {index: f"{labels[index]} ({heading.split()[1]})" for index, heading in headings.items()}
    elif max(map(len, labels.values())) > 3:
        headings = {index: str(index + 1) for index in labels}
        labels = {index: f"{index + 1}. {label}" for index, label in labels.items()}

    def column(predicted: int) -> Column:
        def show(row: Record) -> str:
            count, outcome = row["counts"][predicted], _OUTCOME[row["index"] == positive, predicted == positive]
            return f"{outcome} {whole(count)}" if positive is not None else whole(count) if count else "."

        def shade(row: Record) -> float:
            return row["counts"][predicted] / max(row["counts"].sum(), 1) * (1 if row["index"] == predicted else -1)

        return Column(headings[predicted], show, shade=shade)

    size = len(labels)
    return RecordTable(
        [{"index": index, "class": label, "counts": metrics.confusion[index]} for index, label in labels.items()],
        [Column.text("True class", "class"), *map(column, headings)],
        "Confusion matrix",
        f"{'A column for each predicted class. ' * (size > 2)}{note}".strip(),
        limit=size,
        half=size <= 6,
        terminal=size <= _MOST_CLASSES_IN_TERMINAL,
    )


def _confusion(metrics: Metrics) -> Iterator[Record]:
    for (truth, predicted), count in np.ndenumerate(metrics.confusion):
        record = {"true_class": metrics.classes[truth], "predicted_class": metrics.classes[predicted], "rows": count}
        if metrics.positive is not None:
            record["outcome"] = _OUTCOME[truth == metrics.positive, predicted == metrics.positive]
        yield record


def roc_blocks(methods: Mapping[str, Metrics]) -> list[Block]:
    """A curve for each method. A lone method with more than two classes gets one for each class as well."""
    first = next(iter(methods.values()))
    curves = [(method, metrics.auc, metrics.roc) for method, metrics in methods.items() if metrics.roc]
    series = [Series((0, 1), (0, 1), "Chance", "grey", "dashed")]
    if len(methods) == 1 and first.positive is None:
        for index, roc in enumerate(row.roc for row in first.per_class if row.roc):
            label = None if index else "Each class"
            series.append(Series(roc.false_positive_rate, roc.true_positive_rate, label, "grey", "faint"))
    for (method, auc, roc), colour in reversed(list(zip(curves, cycle(content.COLOURS), strict=False))):
        x, y = roc.false_positive_rate, roc.true_positive_rate
        series.append(Series(x, y, method, colour, detail=f", AUC {decimal(auc)}"))
    if first.operating_point and first.specificity is not None:
        series.append(Series([1 - first.specificity], [first.sensitivity or 0], "At the threshold", "red", "rings"))
    axes = Axis("False positive rate (1 - specificity)", "unit"), Axis("Sensitivity", "unit")
    records = (record for method, _, roc in curves for record in _roc_records(method, roc))
    return [Plot("ROC curve", *axes, series, name="roc", half=True), csv_only("roc", records)] if curves else []


def _roc_records(method: str, roc: Roc) -> Iterator[Record]:
    rates = {key: getattr(roc, key) for key in ("false_positive_rate", "true_positive_rate")}
    method = method.lower() if method in ("GA", "Grid", "Model") else method
    return content.records_of(method=method, **rates, threshold=roc.thresholds)

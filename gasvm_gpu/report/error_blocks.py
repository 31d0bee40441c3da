"""A model's answers for some rows beside the truth: as columns, and as tables and plots of where it errs."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from functools import partial
from itertools import chain, cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import counted, quoted
from gasvm_gpu.report import content
from gasvm_gpu.report.content import Axis, Block, Column, Paragraph, Plot, Record, RecordTable, Series, csv_only
from gasvm_gpu.report.formats import between, decimal, in_units, name, percent, whole
from gasvm_gpu.report.measures import INTERVAL, MEASURES
from gasvm_gpu.targets.class_metrics import OUTCOMES, Metrics, Predictions
from gasvm_gpu.targets.measurements import Estimates, RegressionMetrics
from gasvm_gpu.targets.reliability import THRESHOLDS
from gasvm_gpu.targets.survival import Risks, kaplan_meier

NOTABLE_LOSS = 0.02  # of accuracy; any SVM and its probabilities disagree on a few rows near the boundary
_MOST_CLASSES_IN_TERMINAL, _MOST_CLASSES_ON_PAGE = 10, 40
# By whether the row is positive, and whether it is predicted to be.
_OUTCOME = {(True, True): "TP", (True, False): "FN", (False, True): "FP", (False, False): "TN"}
_RISK_GROUPS: dict[str, content.Colour] = {"Low risk": "blue", "Middle risk": "orange", "High risk": "red"}
_MOST_POINTS, _COUNTED_TIMES = 2000, 5

Columns = dict[str, NDArray[Any]]


def answer_columns(answers: Predictions | Estimates | Risks) -> Columns:
    """Decision values are `decision_function`'s: of two classes, the one that sorts last is above 0."""
    if isinstance(answers, Risks):
        return {"risk": answers.predicted}
    if isinstance(answers, Estimates):
        bounds = {} if answers.bounds is None else {"low": answers.bounds[:, 0], "high": answers.bounds[:, 1]}
        return {"prediction": answers.predicted, **bounds}
    columns = {"prediction": answers.classes[answers.predicted]}
    for kind, values in (("decision", answers.decision), ("probability", answers.probabilities)):
        if values is not None:
            names = [kind] if values.ndim == 1 else [f"{kind}_{label}" for label in answers.classes.tolist()]
            columns |= zip(names, np.atleast_2d(values.T), strict=True)
    return columns


def truth_columns(answers: Predictions | Estimates | Risks) -> Columns:
    if isinstance(answers, Risks):
        return {"time": answers.truth["time"], "event": answers.truth["event"] * 1}
    if isinstance(answers, Estimates):
        return {"observed": answers.truth}
    return {"true_class": answers.classes[answers.truth]}


def error_blocks(answers: Any, methods: Mapping[str, Any], note: str = "") -> Iterator[Block]:
    """`methods` has the metrics to plot together, by their labels. The first are those of `answers`."""
    metrics = next(iter(methods.values()))
    if isinstance(answers, Predictions):
        return _class_errors(metrics, methods, note)
    if answers.weights.any():  # a wild target has no weight, and is not scored
        answers = answers[answers.weights > 0]
    return _risk_groups(answers, note) if isinstance(answers, Risks) else _measurement_errors(answers, metrics, note)


def _class_errors(metrics: Metrics, methods: Mapping[str, Metrics], note: str) -> Iterator[Block]:
    n_classes = len(metrics.classes)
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
        rates = [MEASURES[key].column(key) for key in ("sensitivity", "specificity", "precision", "auc")]
        yield RecordTable(as_json(metrics.per_class), columns + rates, "Each class against the rest", csv="classes")
    yield csv_only("confusion", _confusion(metrics))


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
    first, curves, points = next(iter(methods.values())), list[Series](), list[Iterator[Record]]()
    with_curves = ((method, metrics.auc, metrics.roc) for method, metrics in methods.items() if metrics.roc)
    for (method, auc, roc), colour in zip(with_curves, cycle(content.COLOURS), strict=False):
        x, y = roc.false_positive_rate, roc.true_positive_rate
        curves.append(Series(x, y, method, colour, detail=f", AUC {decimal(auc)}"))
        key = method.lower() if method in ("GA", "Grid", "Model") else method
        rates = {"false_positive_rate": x, "true_positive_rate": y}
        points.append(content.records_of(method=key, **rates, threshold=roc.thresholds))
    series = [Series((0, 1), (0, 1), "Chance", "grey", "dashed")]
    if len(methods) == 1 and first.positive is None:
        for index, roc in enumerate(row.roc for row in first.per_class if row.roc):
            label = None if index else "Each class"
            series.append(Series(roc.false_positive_rate, roc.true_positive_rate, label, "grey", "faint"))
    series += reversed(curves)  # ours on top
    if first.operating_point and first.specificity is not None:
        series.append(Series([1 - first.specificity], [first.sensitivity or 0], "At the threshold", "red", "rings"))
    axes = Axis("False positive rate (1 - specificity)", "unit"), Axis("Sensitivity", "unit")
    return [Plot("ROC curve", *axes, series, name="roc", half=True), csv_only("roc", chain(*points))] if curves else []


def probability_blocks(metrics: Any) -> Iterator[Block]:
    if not (found := getattr(metrics, "calibration", None)):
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
    whose = quoted(positive.label) if (positive := metrics.positive_class) else "the likeliest class"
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


def _measurement_errors(answers: Estimates, metrics: RegressionMetrics, note: str) -> Iterator[Block]:
    if coverage := metrics.coverage:
        yield Paragraph(
            f"The {100 * coverage.aim:g}% prediction intervals, ±{in_units(coverage.width / 2)} on average, hold "
            f"the target of {percent(coverage.observed)} of these rows."
        )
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


def _risk_groups(answers: Risks, note: str) -> Iterator[Block]:
    """Kaplan-Meier curves of the rows' thirds by risk, and the numbers at risk."""
    third = np.searchsorted(np.quantile(answers.predicted, [1 / 3, 2 / 3]), answers.predicted)
    ends = np.linspace(0, answers.truth["time"].max(), _COUNTED_TIMES, endpoint=False)
    marks = {f"at_risk_{time:g}": time for time in (float(f"{end:.2g}") for end in ends)}
    series, counts, points = list[Series](), list[Record](), list[Record]()
    for index in np.unique(third):
        (label, colour), own = list(_RISK_GROUPS.items())[index], answers[third == index]
        times, shares = kaplan_meier(own.truth, own.weights)
        series.append(Series(np.r_[0, times.repeat(2)], np.r_[1, shares].repeat(2)[:-1], label, colour))
        points += ({"group": label, "time": x, "event_free": y} for x, y in zip(times, shares, strict=True))
        at_risk = {key: np.count_nonzero(own.truth["time"] >= time) for key, time in marks.items()}
        counts.append({"group": label, "events": np.count_nonzero(own.truth["event"]), **at_risk})
    axes, note = (Axis("Time"), Axis("Free of the event", "unit")), f"Thirds of the rows, by risk. {note}".strip()
    yield Plot("Kaplan-Meier curves", *axes, series, note, "survival", half=True)
    columns = [Column.text("Group", "group"), Column.number("Events", "events")]
    columns += [Column.number(f"At {time:g}", key) for key, time in marks.items()]
    yield RecordTable(counts, columns, "Numbers at risk", csv="at_risk", half=True)
    yield csv_only("survival", points)

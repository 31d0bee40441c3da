"""All that reports and `gasvm predict` do differently for a target that is classes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.identity import described
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.roles import match_labels
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report import content
from gasvm_gpu.report.content import Axis, Block, Column, Export, Paragraph, Plot, Record, RecordTable, Series
from gasvm_gpu.report.formats import MISSING, decimal, name, percent, whole
from gasvm_gpu.report.tally import Columns, Mask, Tally
from gasvm_gpu.report.target_view import OWN_COLUMNS, Measure, TargetView
from gasvm_gpu.targets.class_calibration import OperatingPoint, positive_class
from gasvm_gpu.targets.class_metrics import OUTCOMES, Metrics, Predictions, Roc, measure, shortfalls
from gasvm_gpu.targets.class_scoring import ClassScoring
from gasvm_gpu.wording import counted, listed, quoted

_UNKNOWN = -2  # from match_labels
_NOTABLE_LOSS = 0.02  # of accuracy; any SVM and its probabilities disagree on a few rows near the boundary
_MOST_CLASSES_IN_TERMINAL = 10
_MOST_CLASSES_ON_PAGE = 40
_COMMONEST_ERRORS = 10
# By whether the row is positive, and whether it is predicted to be.
_OUTCOME = {(True, True): "TP", (True, False): "FN", (False, True): "FP", (False, False): "TN"}
_CLASS_COLOURS: tuple[content.Colour, ...] = ("orange", "green", "purple", "red", "teal")


class ClassTally(Tally):
    """The user's --threshold, a probability, takes the place of the model's own rule."""

    flags = ("--decision", "--threshold", "--pos-label")
    unusable = "label the model does not know and cannot get right"

    def __init__(self, model: FittedModel, notices: Notices, given: Mapping[str, Any]) -> None:
        super().__init__(model, notices, given)
        self._threshold, label, trained = given["--threshold"], given["--pos-label"], model.settings.pos_label
        if self._threshold is not None:
            _check_threshold(model, self._threshold)
        self._positive = positive_class(model.classes, trained if label is None else label)
        self._counts, self._n_contradicted, self._lost = np.zeros(len(model.classes), np.int64), 0, 0.0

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

    def _answers(self, matrix: Floats) -> tuple[Predictions, Columns]:
        model, decision = self._model, self._model.machine.decision_function(matrix)
        predicted, chances = model.predicted(decision), model.probabilities(matrix) if model.calibration else None
        if chances is not None and self._threshold is not None:
            predicted = np.where(chances[:, self._positive] >= self._threshold, self._positive, 1 - self._positive)
        elif chances is not None:
            self._n_contradicted += int(np.count_nonzero(lost := shortfalls(predicted, chances)))
            self._lost += lost.sum()
        self._counts += np.bincount(predicted, minlength=len(self._counts))
        answers = Predictions(model.classes, predicted, predicted, decision, chances)
        columns = self.answer_columns(answers)
        decisions = {key: columns.pop(key) for key in list(columns) if key.startswith("decision")}
        return answers, columns | decisions if self._given["--decision"] else columns

    def _truth(self, labels: pd.Series) -> tuple[NDArray[Any], Mask, Mask]:
        truth = match_labels(labels, self._model.classes)
        return truth, truth >= 0, truth == _UNKNOWN

    def finish(self) -> tuple[Any, Any]:
        if self._lost > _NOTABLE_LOSS * self._n_rows:
            has_threshold = self._model.threshold is not None
            self._notices.add(_not_likeliest(self._n_contradicted, len(self._counts), has_threshold))
        return super().finish()

    def _measure(self, answers: Predictions, groups: NDArray[Any] | None, unit: str) -> Metrics:
        classes, settings = self._model.classes, self._model.settings
        scoring = settings.scoring if isinstance(settings.scoring, str) else "accuracy"
        own_rule = self._model.threshold is not None and self._threshold is None
        if point := OperatingPoint.of(settings, classes) if own_rule else None:  # --pos-label may swap its two rates
            point = replace(point, measure="sensitivity" if point.guarded == self._positive else "specificity")
        return measure(
            answers, ClassScoring.resolve(scoring, classes, self._positive), self._positive, groups, unit, point
        )

    def to_dict(self) -> dict[str, Any]:
        counts = dict(zip(map(str, self._model.classes.tolist()), self._counts.tolist(), strict=True))
        return super().to_dict() | {"counts": counts}


def _check_threshold(model: FittedModel, threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold {threshold:g} is not a probability; give one from 0 to 1")
    if model.calibration is None:
        raise InputError("--threshold needs probabilities, and this model has none; search with --probability")
    if len(model.classes) > 2:
        raise InputError(f"--threshold is for two classes, and this model has {len(model.classes)}; leave it out")


def _not_likeliest(n_rows: int, n_classes: int, has_threshold: bool) -> str:
    cause = "the model's threshold" if has_threshold else "the SVM's vote, with any class weights"
    way_out = "give gasvm predict --threshold 0.5" if n_classes == 2 else "take the largest probability"
    return (
        f"in {counted(n_rows, 'row')} the prediction is not the likeliest class, since it follows {cause}; "
        f"for the likeliest, {way_out}"
    )


class ClassView(TargetView):
    metrics: Metrics
    tally = ClassTally
    second, guess_name, no_figure = "auc", "largest class", "are all of one class"
    machine = "support vector machine (Cortes and Vapnik, 1995)"
    folds, linear_baseline = "stratified", "L2-penalised logistic regression"

    @staticmethod
    def _measures(metrics: Metrics) -> Mapping[str, Measure]:
        one, other = ("positive", "negative") if metrics.positive_class else ("in a class", "outside a class")
        rates = {
            "accuracy": "Rows predicted correctly",
            "precision": f"Of the rows predicted {one}, those that truly are",
            "sensitivity": f"Of the rows that are {one}, those predicted so",
            "specificity": f"Of the rows that are {other}, those predicted so",
        }
        return {
            **{key: Measure(key.title(), key, percent, meaning) for key, meaning in rates.items()},
            "f1": Measure("F1", "F1", decimal, "Harmonic mean of precision and sensitivity"),
            "auc": Measure("AUC", "AUC", decimal, "Area under the ROC curve: 0.5 is chance, 1 is perfect"),
        }

    @staticmethod
    def target_in_words(description: Record) -> str:
        return f"with {whole(len(description['classes']))} classes"

    @staticmethod
    def model_summary(model: FittedModel) -> tuple[dict[str, Any], dict[str, str]]:
        return {"classes": described(model.classes)}, {"Classes": listed(described(model.classes), 30)}

    @staticmethod
    def fit_sentences(settings: Record, classes: Sequence[Any], whose: str) -> Iterator[str]:
        if (weights := settings["class_weight"]) == "balanced":
            yield "Classes were weighted inversely to their frequencies."
        elif weights is not None:
            yield f"Classes were weighted as {json.dumps(weights, ensure_ascii=False)}."
        if len(classes) > 2:
            yield f"The {len(classes)} classes were separated one against one."
        else:
            positive = settings["pos_label"]
            yield f"The positive class was {quoted(classes[1] if positive is None else positive)}."
        if settings["probability"]:
            coupled = ", one for each pair of classes, and were joined by pairwise coupling (Wu et al., 2004)"
            sigmoids = "sigmoids" if len(classes) > 2 else "a sigmoid"
            yield (
                f"Probabilities came from {sigmoids} fitted to out-of-fold decision values (Platt, 1999)"
                f"{coupled if len(classes) > 2 else ''}."
            )
        for rate in ("sensitivity", "specificity"):
            if (minimum := settings[f"min_{rate}"]) is not None:
                yield (
                    f"The decision threshold of {whose} was set for a {rate} of at least {100 * minimum:g}%, on "
                    "out-of-fold values of its training rows."
                )
        if any(settings[key] for key in ("probability", "min_sensitivity", "min_specificity")):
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
            text = f"The positive class is {quoted(positive.label)}."
        else:
            text = f"Precision, sensitivity, specificity, F1 and AUC are averages ({self.metrics.average})."
        return text if self.metrics.auc is not None else f"{text} {MISSING}: the rows {self.no_figure}."

    def _context(self, key: str) -> Record:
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

    def against_guessing(self) -> str:
        if not (point := self.metrics.operating_point):
            return super().against_guessing()
        return (
            f"The threshold was set for a {point.measure} of at least {percent(point.minimum)}, on out-of-fold values "
            f"of the training rows. Guessing at random would reach that with {percent(1 - point.minimum)} "
            f"{self.leading[1]}."
        )

    def guessing_highlights(self) -> list[content.Highlight]:
        return [] if self.metrics.operating_point else super().guessing_highlights()

    def error_blocks(self, answers: Predictions, methods: Mapping[str, Metrics], note: str = "") -> list[Block]:
        """The confusion matrix with the ROC curve beside it, then each class where there are more than two."""
        metrics, n_classes = self.metrics, len(self.metrics.classes)
        pooling = "All folds' decision values are pooled, so the area differs from the mean of the folds' AUCs."
        return [
            *([_matrix(metrics, note)] if n_classes <= _MOST_CLASSES_ON_PAGE else []),
            *([_commonest_errors(metrics)] if n_classes > _MOST_CLASSES_IN_TERMINAL else []),
            *roc_blocks(methods, note and pooling),
            *([_per_class(metrics)] if n_classes > 2 else []),
            Export("confusion", _confusion_records(metrics)),
        ]

    def probability_blocks(self) -> list[Block]:
        metrics, positive = self.metrics, self.metrics.positive_class
        if not (found := metrics.calibration):
            return []
        brier = (
            f"The Brier score is {decimal(found.brier)}, against {decimal(found.baseline_brier)} for giving every row "
            "the classes' shares; lower is better."
        )
        if found.accuracy_lost > _NOTABLE_LOSS:
            brier += (
                f" Note that {_not_likeliest(found.contradicted, len(metrics.classes), bool(metrics.operating_point))}."
            )
        x, y = [each.predicted for each in found.bins], [each.observed for each in found.bins]
        series = [Series((0, 1), (0, 1), "Perfect", "grey", "dashed"), Series(x, y, "Model", "blue", "joined")]
        axes = Axis("Mean probability", "unit"), Axis("Share that came true", "unit")
        shares = (
            Column.number("Mean probability", "predicted", percent),
            Column.number("Came true", "observed", percent),
        )
        whose = quoted(positive.label) if positive else "their likeliest class"
        note = f"The rows are grouped by the probability of {whose}."
        records, columns = list(map(vars, found.bins)), [Column.number("Rows", "rows"), *shares]
        return [
            Paragraph(brier),
            Plot("Calibration", *axes, series, name="calibration", half=True),
            RecordTable(records, columns, note=note, csv="calibration", half=True),
        ]


def _predicted_column(heading: str, index: int, positive: int | None) -> Column:
    def show(record: Record) -> str:
        count = record["counts"][index]
        if positive is None:
            return whole(count) if count else "."
        return f"{_OUTCOME[record['index'] == positive, index == positive]} {whole(count)}"

    def shade(record: Record) -> float:
        share = record["counts"][index] / max(record["counts"].sum(), 1)
        return share if record["index"] == index else -share

    return Column(heading, show, group="Predicted", shade=shade)


def _matrix(metrics: Metrics, note: str) -> RecordTable:
    """Of two classes, the positive comes first. More head their columns by name if all are short, or else by number."""
    labels = headings = dict(enumerate(map(name, metrics.classes)))
    if metrics.positive is not None:
        headings = {metrics.positive: "positive", 1 - metrics.positive: "negative"}
        labels = {index: f"{labels[index]} ({side})" for index, side in headings.items()}
        note = f"TP and TN are true positives and negatives; FP and FN are false ones. {note}".strip()
    elif max(map(len, labels.values())) > 3:
        headings = {index: str(index + 1) for index in labels}
        labels = {index: f"{index + 1}. {label}" for index, label in labels.items()}
    predicted = [_predicted_column(heading, index, metrics.positive) for index, heading in headings.items()]
    return RecordTable(
        [{"index": index, "class": label, "counts": metrics.confusion[index]} for index, label in labels.items()],
        [Column.text("True class", "class"), *predicted],
        "Confusion matrix",
        note,
        limit=len(labels),
        dense=len(labels) > 6,
        half=len(labels) <= 6,
        terminal=len(labels) <= _MOST_CLASSES_IN_TERMINAL,
    )


def _confusion_records(metrics: Metrics) -> Iterator[Record]:
    for (truth, predicted), count in np.ndenumerate(metrics.confusion):
        record = {"true_class": metrics.classes[truth], "predicted_class": metrics.classes[predicted], "rows": count}
        if metrics.positive is not None:
            record["outcome"] = _OUTCOME[truth == metrics.positive, predicted == metrics.positive]
        yield record


def _commonest_errors(metrics: Metrics) -> RecordTable:
    errors = [row for row in _confusion_records(metrics) if row["rows"] and row["true_class"] != row["predicted_class"]]
    errors.sort(key=lambda row: -row["rows"])
    pair = Column.text("True class", "true_class"), Column.text("Predicted as", "predicted_class")
    return RecordTable(
        errors[:_COMMONEST_ERRORS], [*pair, Column.number("Rows", "rows")], "Commonest errors", half=True
    )


def _per_class(metrics: Metrics) -> RecordTable:
    rates = ("precision", "sensitivity", "specificity")
    columns = [
        Column.text("Class", "label"),
        *(Column.number(key.upper(), key) for key in OUTCOMES),
        *(Column.number(key.title(), key, percent, short=f"{key[:4].title()}.") for key in rates),
        *(Column.number(key.upper(), key, decimal) for key in ("f1", "auc")),
    ]
    records = [row.to_dict() for row in metrics.per_class]
    lacking = any(row.auc is None for row in metrics.per_class)
    note = f"{MISSING}: none of these rows has the class, or all have." if lacking else ""
    return RecordTable(records, columns, "Each class against the rest", note, csv="classes")


def roc_blocks(methods: Mapping[str, Metrics], note: str = "") -> list[Block]:
    """A curve for each method. A lone method with more than two classes gets one for each class as well."""
    first = next(iter(methods.values()))
    curves = [(method, metrics.auc, metrics.roc) for method, metrics in methods.items() if metrics.roc]
    if not curves:
        return [Paragraph("There is no ROC curve or AUC: the rows are all of one class.", terminal=False, half=True)]
    series = [Series((0, 1), (0, 1), "Chance", "grey", "dashed")]
    if len(methods) == 1 and first.positive is None:
        series += _class_curves(first)
    for (method, auc, roc), colour in reversed(list(zip(curves, cycle(content.COLOURS), strict=False))):
        x, y = roc.false_positive_rate, roc.true_positive_rate
        series.append(Series(x, y, f"{method}, AUC {decimal(auc)}", colour))
    if first.operating_point and first.specificity is not None:
        series.append(Series([1 - first.specificity], [first.sensitivity or 0], "At the threshold", "red", "rings"))
    whose = f"Average: {first.average}." if first.average else ClassView(first).basis
    axes = Axis("False positive rate (1 - specificity)", "unit"), Axis("Sensitivity", "unit")
    records = (
        record
        for method, _, roc in curves
        for record in _roc_records(method.lower() if method in ("GA", "Grid", "Model") else method, roc)
    )
    return [Plot("ROC curve", *axes, series, f"{whose} {note}".strip(), "roc", half=True), Export("roc", records)]


def _roc_records(method: str, roc: Roc) -> Iterator[Record]:
    cuts = repeat(None) if roc.thresholds is None else roc.thresholds
    for x, y, cut in zip(roc.false_positive_rate, roc.true_positive_rate, cuts, strict=False):
        yield {"method": method, "false_positive_rate": x, "true_positive_rate": y, "threshold": cut}


def _class_curves(metrics: Metrics) -> Iterator[Series]:
    curves = [(row.label, row.roc) for row in metrics.per_class if row.roc]
    for index, (label, roc) in enumerate(curves):
        x, y = roc.false_positive_rate, roc.true_positive_rate
        if len(curves) <= len(_CLASS_COLOURS):
            yield Series(x, y, name(label), _CLASS_COLOURS[index], "faint")
        else:
            yield Series(x, y, "Each class" if index == 0 else None, "grey", "faint")

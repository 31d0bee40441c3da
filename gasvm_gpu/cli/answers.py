"""A saved model's answers for a table, a chunk at a time, and their metrics where its rows have labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.cli.commands import Predict
from gasvm_gpu.cli.inputs import label_from
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.errors import InputError, Message, Notices
from gasvm_gpu.features import roles
from gasvm_gpu.features.drift import Drift
from gasvm_gpu.features.roles import EVENT, GROUPS, ID, Cells
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.columns import TARGET
from gasvm_gpu.model.explain import explain
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.error_blocks import NOTABLE_LOSS, Columns, answer_columns
from gasvm_gpu.targets.class_calibration import OperatingPoint, positive_class
from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.class_scoring import ClassScoring
from gasvm_gpu.targets.measurement_metrics import COVERAGE, Estimates, RegressionScoring
from gasvm_gpu.targets.reliability import shortfalls
from gasvm_gpu.targets.scoring import Scoring
from gasvm_gpu.targets.survival import Concordance, Risks, outcomes_of
from gasvm_gpu.targets.target import WEIGHTS
from gasvm_gpu.wording import counted, quoted

_UNKNOWN = -2  # from match_labels

Mask = NDArray[np.bool_]


class Tally(ABC):
    unusable: ClassVar[str]  # completes "rows whose ...", of a label that cannot be scored

    def __init__(self, model: FittedModel, flags: Predict, notices: Notices) -> None:
        self._model, self._flags, self._notices = model, flags, notices
        self._labelled: list[Any] = []
        self._cells = {GROUPS: list[pd.Series](), WEIGHTS: list[pd.Series]()}  # of the labelled rows
        self._n_rows, self._n_unknown, self._first_unknown = 0, 0, ""

    @abstractmethod
    def _answers(self, matrix: Floats) -> tuple[Any, Columns]:
        """The answers, whose truth is yet to be filled in, and those of their columns that were asked for."""

    @abstractmethod
    def _truth(self, cells: Cells) -> tuple[NDArray[Any], Mask, Mask]:
        """Each row's truth, whether it has one, and whether its label is of no use."""

    @abstractmethod
    def _scoring(self, answers: Any) -> Scoring: ...

    def tables(self, chunks: Iterable[tuple[pd.DataFrame, Cells]]) -> Iterator[pd.DataFrame]:
        """The output for each chunk. After the last, a notice if the rows were unlike those of training."""
        model = replace(self._model, settings=replace(self._model.settings, verbose=1))  # for the reasons' progress
        drift = Drift(replace(model.encoding, named=True), model.found.support)
        for rows, cells in chunks:
            if drift.features:  # an empty panel has none
                drift.add(as_table(rows))
            answers, columns = self._answers(model.matrix(rows, self._notices))
            if self._flags.reasons:
                columns |= _reasons(explain(model, rows, self._notices, self._n_rows), rows, self._flags.reasons)
            self._n_rows += len(rows)
            if TARGET in cells:
                self._keep(answers, cells)
            if ID in cells:
                name = str(cells[ID].name)
                columns = {f"{name}_id" if name in columns else name: cells[ID].to_numpy()} | columns
            yield pd.DataFrame(columns)
        self._notices.extend(drift.notices() if drift.features else ())

    def finish(self) -> tuple[Any, Any]:
        """The labelled rows' answers and their metrics, or None for both. It lets go of the rows."""
        origin, add = self._model.origin, self._notices.add
        if self._n_unknown:
            rows = counted(self._n_unknown, "row")
            add(f"the metrics leave out {rows} whose {self.unusable}, such as {self._first_unknown}")
        if not self._labelled:
            return None, None
        answers, self._labelled = self._labelled[0].joined(self._labelled), []
        if weights := self._cells[WEIGHTS]:
            answers = replace(answers, weights=roles.read_weights(pd.concat(weights), Message(WEIGHTS)))
        elif origin.weights:
            add(f"the metrics count all rows alike; to weigh them by {quoted(origin.weights)}, give --weights")
        groups = roles.read_groups(pd.concat(self._cells[GROUPS]), "--groups") if self._cells[GROUPS] else None
        if groups is None and origin.groups:
            add(f"the intervals take each row as independent; if some share a {quoted(origin.groups)}, give --groups")
        return answers, self._scoring(answers).measure(answers, groups, "rows" if groups is None else "groups")

    def to_dict(self) -> dict[str, Any]:
        _, metrics = self.finish()
        if metrics and metrics.warning:
            self._notices.add(metrics.warning)
        counts = {"rows": self._n_rows, "unknown_labels": self._n_unknown}
        return {"task": self._model.settings.task, **counts, "metrics": metrics and metrics.to_dict()}

    def _keep(self, answers: Any, cells: Cells) -> None:
        truth, known, unknown = self._truth(cells)
        if len(strays := cells[TARGET][unknown]) and not self._n_unknown:
            self._first_unknown = f"{quoted(strays.iloc[0])} at {strays.index.name} {strays.index[0]}"
        self._n_unknown += len(strays)
        if known.any():
            self._labelled.append(replace(answers, truth=truth)[known])
            for role in self._cells.keys() & cells.keys():
                self._cells[role].append(cells[role][known])


def _reasons(explained: pd.DataFrame, rows: pd.DataFrame, n_reasons: int) -> Columns:
    names, shares = explained.columns[:-1], explained.to_numpy()[:, :-1]
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")
    values, shares = (np.take_along_axis(each, order, 1) for each in (rows[names].to_numpy(object), shares))
    parts = {"reason": names.to_numpy()[order], "value": np.where(pd.isna(values), "", values), "share": shares}
    columns = {f"{key}_{rank + 1}": parts[key][:, rank] for rank in range(min(n_reasons, len(names))) for key in parts}
    return columns | {"other_shares": shares[:, n_reasons:].sum(axis=1), "baseline": explained.to_numpy()[:, -1]}


class ClassTally(Tally):
    """The user's --threshold, a probability, takes the place of the model's own rule."""

    unusable = "label the model does not know and cannot get right"

    def __init__(self, model: FittedModel, flags: Predict, notices: Notices) -> None:
        super().__init__(model, flags, notices)
        self._threshold, label = flags.threshold, model.settings.pos_label
        if flags.pos_label is not None:
            label = label_from(flags.pos_label, model.classes.tolist(), "--pos-label")
        if self._threshold is not None:
            if not 0 <= self._threshold <= 1:
                raise InputError(f"--threshold {self._threshold:g} is not a probability; give one from 0 to 1")
            if model.calibration is None:
                raise InputError("--threshold needs probabilities, and this model has none; search with --probability")
            if (count := len(model.classes)) > 2:
                raise InputError(f"--threshold is for two classes, and this model has {count}; leave it out")
        self._positive = positive_class(model.classes, label)
        self._counts, self._n_contradicted, self._lost = np.zeros(len(model.classes), np.int64), 0, 0.0

    def _answers(self, matrix: Floats) -> tuple[Predictions, Columns]:
        model, decision = self._model, self._model.machine.decision_function(matrix)
        predicted, chances = model.predicted(decision), model.probabilities(matrix) if model.calibration else None
        if chances is not None and self._threshold is not None:
            predicted = np.where(chances[:, self._positive] >= self._threshold, self._positive, 1 - self._positive)
        elif chances is not None:
            self._n_contradicted += int(np.count_nonzero(lost := shortfalls(predicted, chances)))
            self._lost += lost.sum()
        self._counts += np.bincount(predicted, minlength=len(self._counts))
        answers = Predictions(predicted, predicted, classes=model.classes, decision=decision, probabilities=chances)
        columns = answer_columns(answers)
        decisions = {key: columns.pop(key) for key in list(columns) if key.startswith("decision")}
        return answers, columns | decisions if self._flags.decision else columns

    def _truth(self, cells: Cells) -> tuple[NDArray[Any], Mask, Mask]:
        truth = roles.match_labels(cells[TARGET], self._model.classes)
        return truth, truth >= 0, truth == _UNKNOWN

    def finish(self) -> tuple[Any, Any]:
        if self._lost > NOTABLE_LOSS * self._n_rows:
            cause = "SVM's vote, with any class weights" if self._model.threshold is None else "model's threshold"
            way_out = "give gasvm predict --threshold 0.5" if len(self._counts) == 2 else "take the largest probability"
            self._notices.add(
                f"in {counted(self._n_contradicted, 'row')} the prediction is not the likeliest class, since it "
                f"follows the {cause}; for the likeliest, {way_out}"
            )
        return super().finish()

    def _scoring(self, answers: Predictions) -> Scoring:
        classes, settings = self._model.classes, self._model.settings
        scoring = settings.scoring if isinstance(settings.scoring, str) else "accuracy"
        own_rule = self._model.threshold is not None and self._threshold is None
        point = OperatingPoint.of(settings, classes) if own_rule else None
        if point and point.measure != "probability":  # --pos-label may swap its two rates
            point = replace(point, measure="sensitivity" if point.guarded == self._positive else "specificity")
        return ClassScoring(scoring, classes, self._positive, operating_point=point)

    def to_dict(self) -> dict[str, Any]:
        counts = dict(zip(map(str, self._model.classes.tolist()), self._counts.tolist(), strict=True))
        return super().to_dict() | {"counts": counts}


class MeasurementTally(Tally):
    unusable = "target is no number"

    def _answers(self, matrix: Floats) -> tuple[Estimates, Columns]:
        predicted, coverage = self._model.machine.decision_function(matrix), self._flags.interval
        bounds = None if coverage is None else self._model.intervals(predicted, coverage)
        answers = Estimates(predicted, predicted, bounds=bounds)
        return answers, answer_columns(answers)

    def _truth(self, cells: Cells) -> tuple[Floats, Mask, Mask]:
        truth, is_word = roles.numbers_in(cells[TARGET])
        return truth, ~np.isnan(truth), is_word

    def _scoring(self, answers: Estimates) -> Scoring:
        scoring = self._model.settings.scoring
        name = scoring if isinstance(scoring, str) else "r2"
        return RegressionScoring(name, answers.truth, coverage=self._flags.interval or COVERAGE)


class SurvivalTally(Tally):
    unusable = "time is no number from 0, or whose event is not yes or no"

    def _answers(self, matrix: Floats) -> tuple[Risks, Columns]:
        risks, horizons = self._model.machine.decision_function(matrix), self._flags.horizon or ()
        chances = {f"event_free_at_{time:g}": self._model.calibrated.event_free(risks, time) for time in horizons}
        return Risks(outcomes_of(False, risks), risks), {"risk": risks, **chances}

    def _truth(self, cells: Cells) -> tuple[NDArray[Any], Mask, Mask]:
        times, is_word = roles.numbers_in(cells[TARGET])
        if EVENT not in cells:
            self._notices.add("the table has times but no event column, so there are no metrics; give --event")
            return times, np.zeros_like(is_word), np.zeros_like(is_word)
        known = (times >= 0) & ~np.isnan(events := roles.events_in(cells[EVENT]))
        return outcomes_of(events == 1, times), known, is_word | (~known & ~np.isnan(times))

    def _scoring(self, answers: Risks) -> Scoring:
        return Concordance()


TALLIES: dict[str, type[Tally]] = {CLASSIFICATION: ClassTally, REGRESSION: MeasurementTally, SURVIVAL: SurvivalTally}

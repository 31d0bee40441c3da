"""The commands that take a saved model: `gasvm predict`, `gasvm refit` and `gasvm export`."""

import io
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.cli.commands import Export, Predict, Refit
from gasvm_gpu.cli.inputs import check_outputs, label_from, read_options
from gasvm_gpu.cli.inspect import model_summary
from gasvm_gpu.cli.status import print_json, tell, told
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.core.validation import checked
from gasvm_gpu.errors import InputError, Message, Notices, Setting, counted, listed, quoted
from gasvm_gpu.features import roles
from gasvm_gpu.features.drift import Drift
from gasvm_gpu.features.matching import Matcher
from gasvm_gpu.features.reading import Dataset, example_dataset
from gasvm_gpu.features.roles import EVENT, GROUPS, ID, ORDER_BY, Cells, Given
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.atomic import replacing
from gasvm_gpu.files.columns import TARGET, find_columns
from gasvm_gpu.files.delimited import write_rows
from gasvm_gpu.model.explain import explain
from gasvm_gpu.model.file import read_model, write_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.model.refit import for_refit
from gasvm_gpu.report.error_blocks import NOTABLE_LOSS, Columns, answer_columns
from gasvm_gpu.report.formats import printable
from gasvm_gpu.report.terminal import print_metrics, print_result
from gasvm_gpu.targets.class_calibration import OperatingPoint, positive_class
from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.class_scoring import ClassScoring
from gasvm_gpu.targets.classes import known_labels
from gasvm_gpu.targets.measurements import COVERAGE, Estimates, RegressionScoring
from gasvm_gpu.targets.reliability import shortfalls
from gasvm_gpu.targets.scoring import Scoring
from gasvm_gpu.targets.survival import Concordance, Risks, outcomes_of
from gasvm_gpu.targets.target import WEIGHTS

Mask = NDArray[np.bool_]

_UNKNOWN = -2  # from match_labels
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ONLY_FOR = {"decision": CLASSIFICATION, "threshold": CLASSIFICATION, "pos_label": CLASSIFICATION}
_ONLY_FOR |= {"interval": REGRESSION, "horizon": SURVIVAL, "event": SURVIVAL}


def predict(flags: Predict) -> None:
    model, options, notices = _opened_model(flags), read_options(flags), told()
    tally = _TALLIES[model.settings.task](model, flags, notices)
    given = {ID: flags.id, TARGET: flags.target, GROUPS: flags.groups, WEIGHTS: flags.weights}
    if flags.file:
        matcher = Matcher(model.encoding, model.origin, model.found.support, not model.kind.has_classes, given)
        tables = tally.tables(matcher.chunks(flags.file, options, notices))
    else:
        dataset = _example(model, str(flags.example), given)
        tables = tally.tables([(dataset.X, {TARGET: dataset.y})])
    if flags.json:
        if flags.out:
            _write_csv(tables, flags.out)
        output = None if flags.out else pd.concat(tables).to_dict("list")
        return print_json({**tally.to_dict(), "output": output})
    with suppress(BrokenPipeError):  # as with `| head`: the reader has all that it wants
        _write_csv(tables, flags.out)
        labelled, metrics = tally.finish()
        if metrics:
            print_metrics(labelled, metrics, sys.stderr)


def _write_csv(tables: Iterable[pd.DataFrame], out: Path | None) -> None:
    """In UTF-8, to `out` once all rows have been read, or else to standard output as they come.

    Standard output may reach a terminal, even through a pipe, so there control characters are shown as escapes.
    """
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as stream:
        for number, table in enumerate(tables):
            text = io.StringIO()
            if number == 0:
                write_rows(text, [table.columns])
            write_rows(text, zip(*(column.tolist() for _, column in table.items()), strict=True))
            shown = text.getvalue()
            if not out or stream.isatty():
                shown = _CONTROLS.sub(lambda found: printable(found[0]), shown)
            unwritten = memoryview(shown.encode())
            while unwritten:  # standard output may be unbuffered, and then takes only what fits
                unwritten = unwritten[stream.write(unwritten) :]
            stream.flush()


class Tally(ABC):
    """A model's answers for a table, a chunk at a time, and their metrics where its rows have labels."""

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


_TALLIES: dict[str, type[Tally]] = {CLASSIFICATION: ClassTally, REGRESSION: MeasurementTally, SURVIVAL: SurvivalTally}


def refit(flags: Refit) -> None:
    from gasvm_gpu.base_estimator import retrained  # the search's code, which would slow `predict`

    earlier, notices = _opened_model(flags), told()
    origin, settings, features = earlier.origin, earlier.settings, None
    if flags.features:
        names = origin.columns or [feature.name for feature in earlier.encoding.features]
        places = find_columns(flags.features, names, "--features", str(flags.model))
        features = [names[place] for each in places for place in each]
    found = earlier.findings_at(flags.size, flags.cost, features)
    if flags.threshold is not None:  # in place of any earlier rule
        settings = checked(replace(settings, threshold=flags.threshold, min_sensitivity=None, min_specificity=None))

    calibrates = earlier.kind.needs_held_out(settings)
    order = flags.order_by or (origin.order if calibrates or features else None)
    if calibrates and not (isinstance(settings.cv, int | None) or flags.groups or order):
        notices.add("the search had its own splits, and these are shuffled; consider --groups or --order-by")
    given = {TARGET: flags.target, GROUPS: flags.groups, ORDER_BY: order, WEIGHTS: flags.weights}
    dataset = _to_refit_on(replace(earlier, found=found, settings=settings), flags, given)
    notices.extend(dataset.notices, f"{dataset.name}: ")
    if earlier.kind.has_classes:  # before rows of one class are refused as unfit for a search
        known_labels(dataset.y.to_numpy(), earlier.classes, dataset.name)
    reading = replace(settings, independent_rows=True) if flags.independent_rows else for_refit(settings, features)
    rows = labelled_rows(dataset.X, dataset.y, reading, dataset.groups, dataset.order, dataset.weights)

    cv = settings.cv if isinstance(settings.cv, int) else None  # a model file holds no splitter
    model = retrained(earlier, replace(settings, cv=cv), found, rows, notices, bool(features), dataset.name)
    weights = (flags.weights or origin.weights) if rows.target.weighted else None
    origin = replace(origin, groups=origin.groups or flags.groups, order=origin.order or order, weights=weights)
    write_model(model := replace(model, settings=settings, origin=origin), flags.out)
    if flags.json:
        return print_json({"rows": len(rows), **model_summary(model)})
    print(f"Refitted on {len(rows):,} rows. None was held out, so there is no new estimate of accuracy.\n")
    print_result(model)


def _to_refit_on(model: FittedModel, flags: Refit, given: Given) -> Dataset:
    origin, support, options = replace(model.origin, groups=None), model.found.support, read_options(flags)
    if flags.file is None:
        example = _example(model, str(flags.example), given)
        codes = roles.match_labels(example.y, model.classes)  # loosely, as a file's are
        return replace(example, y=example.y.astype(object).where(codes < 0, model.classes[codes]).infer_objects())
    matcher = Matcher(model.encoding, origin, support, not model.kind.has_classes, given)
    if model.kind.needs_held_out(model.settings):  # its folds may choose among all the columns again
        with suppress(InputError):
            wider = replace(matcher, selected=support | model.encoding.usable)
            return wider.dataset(flags.file, options, model.classes)
    return matcher.dataset(flags.file, options, model.classes)


def export(flags: Export) -> None:
    from gasvm_gpu import load, to_onnx

    check_outputs([flags.model], onnx=flags.onnx)
    proto = to_onnx(load(flags.model))
    with replacing(flags.onnx) as stream:
        stream.write(proto.SerializeToString())
    inputs, outputs = ([value.name for value in values] for values in (proto.graph.input, proto.graph.output))
    tell(f"wrote {flags.onnx}, with {counted(len(inputs), 'input')} ({listed(inputs)}) and outputs {listed(outputs)}")


def _opened_model(flags: Predict | Refit) -> FittedModel:
    check_outputs([flags.model, flags.file, flags.labels], out=flags.out)
    model = read_model(flags.model)
    own = model.settings.task
    for name, task in _ONLY_FOR.items():
        if task != own and getattr(flags, name, None) is not None:
            raise InputError(Setting(name), f" does not apply to this {own} model; leave it out")
    if flags.task not in (None, own):
        raise InputError(f"--task {flags.task} does not fit this model, whose task is {own}; search anew")
    return replace(model, origin=replace(model.origin, event=flags.event or model.origin.event))


def _example(model: FittedModel, name: str, given: Given) -> Dataset:
    if any(given.values()):
        raise InputError("an --example is used as it is; flags that name a column need a FILE")
    dataset = example_dataset(name)
    inputs = model.encoding.inputs(model.found.support)
    X = dataset.X.iloc[:, model.encoding.positions(as_table(dataset.X), inputs)]
    return replace(dataset, X=X.set_axis([each.name for each in compress(model.encoding.features, inputs)], axis=1))
